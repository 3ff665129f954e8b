"""The three-way merge of a transaction's stored trees: the base, the parent and the draft.

Its cost follows what the draft changed. The parent's other changes are listed only to search for a renamed file.
A file that both sides changed is merged by the rule in `_plan/merge_entry.py`.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from treehold._errors import ConflictKind
from treehold._objects.diff import diff_trees, omissions
from treehold._objects.entry import (
    UNSEEN,
    Delta,
    Entry,
    Kind,
    Move,
    is_saved_directory,
    is_saved_file,
    same_entry,
)
from treehold._objects.renames import Relocation, RenameDetector, Renames
from treehold._objects.tree import TreeBuilder
from treehold._paths.names import ROOT, is_within, join
from treehold._plan.merge_entry import merge_entry, merge_mode
from treehold._store.tables.transactions import StoredConflict, TransactionRow
from treehold._transaction.graft import graft_with_parents


class _Sides(NamedTuple):
    """A path, with its entry in each of the three trees."""

    path: str
    base: Entry | None
    parent: Entry | None
    draft: Entry | None


class MergeResult(NamedTuple):
    """The outcome of a merge."""

    tree: Entry
    """The merged tree. It has the parent's side of each conflict."""
    conflicts: list[StoredConflict]
    """What could not be merged."""


def merge_trees(
    trees: TreeBuilder,
    row: TransactionRow,
    parent: Entry,
    parent_renames: Renames,
    *,
    by_line: Callable[[str], bool],
) -> MergeResult:
    """Merge a draft into its parent.

    Args:
        trees: Where trees are read and built.
        row: The transaction, with its base and its draft.
        parent: The parent's tree. It must not omit any path that the draft changed.
        parent_renames: The moves that history has recorded in the parent since the base.
        by_line: Returns whether to merge the text file at a path if both sides changed it, or call it a conflict.
    """
    merger = _Merger(trees, base=row.base, parent=parent, draft=row.tree, by_line=by_line)
    merger.set_aside_moved_omissions(row.moves)
    merger.keep_standing_conflicts(conflict for conflict in row.conflicts if conflict.is_standing)
    merger.merge_renamed_files(parent_renames, Relocation(row.moves).forward)
    return merger.merge_by_path()


def is_draft_change(delta: Delta) -> bool:
    """Return whether a difference between a base and a draft is the draft's doing.

    Besides plain changes, that includes an omitted entry on just one side, because the draft can move those.
    """
    if delta.is_known:
        return delta.is_change
    return any(side is None or side.is_saved for side in (delta.before, delta.after))


def _needs_merging(delta: Delta) -> bool:
    """Return whether a delta is a change, or puts something saved in place of something omitted."""
    if delta.is_known:
        return delta.is_change
    return delta.after is not None and delta.after.is_saved


def _are_known_equal(one: Entry | None, other: Entry | None) -> bool:
    """Return whether two entries are equal, and neither is omitted."""
    return Delta(ROOT, one, other).is_known and same_entry(one, other)


class _Merger:
    """One merge, in four phases that must run in order.

    Each of the first three deals with a special case, and rewrites this object's copies of the three trees so that
    the last phase, which compares path by path, finds nothing special there.
    """

    def __init__(
        self, trees: TreeBuilder, *, base: Entry, parent: Entry, draft: Entry, by_line: Callable[[str], bool]
    ) -> None:
        self._trees = trees
        self._base = base
        self._parent = parent
        self._draft = draft
        self._by_line = by_line
        self._conflicts: list[StoredConflict] = []
        # For each omitted entry of the parent that the draft moved, by its old path: its new path, and itself.
        self._set_aside: dict[str, tuple[str, Entry]] = {}

    # Phase 1: omitted entries that the draft moved

    def set_aside_moved_omissions(self, moves: list[Move]) -> None:
        """Take out the omitted entries that the draft moved. They cannot be compared, and are put back last."""
        trees = self._trees
        relocation = Relocation(moves)
        base_changes: dict[str, Entry | None] = {}
        draft_changes: dict[str, Entry | None] = {}
        for source, _ in moves:
            for path, _ in omissions(trees, trees.lookup(self._base, source) or UNSEEN, source):
                new_path = relocation.forward(path)
                if new_path is None:
                    continue
                draft = trees.lookup(self._draft, new_path)
                if draft is None or draft.id:
                    continue
                parent = trees.lookup(self._parent, path)
                if parent is not None and parent.id:
                    # The parent has saved it by now, so that is the version which the draft moved.
                    base_changes[path] = draft_changes[new_path] = parent
                else:
                    base_changes[path] = draft_changes[new_path] = None
                    if parent is not None:
                        self._set_aside[path] = (new_path, parent)
        self._base = trees.graft(self._base, base_changes)
        self._draft = trees.graft(self._draft, draft_changes)
        self._parent = trees.graft(self._parent, dict.fromkeys(self._set_aside))

    def _put_back_moved_omissions(self, tree: Entry) -> Entry:
        """Return the merged tree with the entries that were set aside, at their new paths."""
        moved = {}
        for new_path, entry in self._set_aside.values():
            occupant = self._trees.lookup(tree, new_path)
            if occupant is None:
                moved[new_path] = entry
            elif not any(is_within(new_path, conflict.path) for conflict in self._conflicts):
                sides = _Sides(new_path, base=None, parent=occupant, draft=entry)
                self._add_conflict(sides, ConflictKind.BOTH_CREATED)
        return self._trees.graft(tree, moved)

    # Phase 2: conflicts that a rebase left

    def keep_standing_conflicts(self, standing: Iterable[StoredConflict]) -> None:
        """Report again each conflict that a rebase left, unless its sides have become equal."""
        trees = self._trees
        draft_changes: dict[str, Entry | None] = {}
        base_changes: dict[str, Entry | None] = {}
        for conflict in standing:
            parent = trees.lookup(self._parent, conflict.parent_path)
            draft = trees.lookup(self._draft, conflict.draft_path)
            if (conflict.parent and not parent) or (conflict.draft and not draft):
                # It may have been moved. With its old base back, the later phases will find out.
                base_changes[conflict.parent_path] = conflict.base
                continue

            is_about_mode = is_saved_directory(conflict.parent) and is_saved_directory(conflict.draft)
            if is_about_mode:
                are_equal = same_entry(parent, draft)
            else:
                are_equal = not any(delta.is_change for delta in diff_trees(trees, parent, draft))
            if are_equal:
                continue

            self._conflicts.append(replace(conflict, parent=parent, draft=draft))
            # Hide the draft's side from the later phases. If only a mode is in conflict, children still merge.
            for path in conflict.paths:
                base = trees.lookup(self._base, path)
                if base is not None and is_about_mode and is_saved_directory(draft):
                    base = base.shallow()
                draft_changes[path] = base
        self._draft = graft_with_parents(trees, self._draft, draft_changes, model=self._base)
        self._base = graft_with_parents(trees, self._base, base_changes, model=self._base)

    # Phase 3: files that were renamed

    def merge_renamed_files(self, parent_renames: Renames, draft_renames: Renames) -> None:
        """Merge each edit into the file at its new path. At the old path, a plain deletion is then left."""
        trees = self._trees
        draft_deltas = list(diff_trees(trees, self._base, self._draft))
        candidates = self._possibly_renamed(draft_deltas)
        if not candidates:
            return
        in_parent = RenameDetector.for_files(diff_trees(trees, self._base, self._parent), trees.objects)
        in_draft = RenameDetector.for_files(draft_deltas, trees.objects)

        parent_changes: dict[str, Entry | None] = {}
        draft_changes: dict[str, Entry | None] = {}
        for path, base, parent, draft in candidates:
            parent_path = path if is_saved_file(parent) else in_parent.destination(path, parent_renames)
            draft_path = path if is_saved_file(draft) else in_draft.destination(path, draft_renames)
            if parent_path is None or draft_path is None:
                continue
            new_path = self._agreed_path(path, parent_path, draft_path)
            if new_path is None:
                continue

            parent = trees.lookup(self._parent, parent_path)
            draft = trees.lookup(self._draft, draft_path)
            merged = self._merge_file(new_path, base, parent, draft)
            if merged is None:
                kind = ConflictKind.BOTH_MODIFIED
                self._conflicts.append(
                    StoredConflict(
                        new_path, kind, base, parent, draft, parent_path, draft_path, base_path=path
                    )
                )
                draft_changes[draft_path] = trees.lookup(self._base, draft_path)
                parent_changes[parent_path] = base if parent_path == path else parent
            else:
                parent_changes[parent_path] = merged if parent_path == new_path else base
                draft_changes[draft_path] = merged if draft_path == new_path else base
        self._parent = trees.graft(self._parent, parent_changes)
        self._draft = trees.graft(self._draft, draft_changes)

    def _possibly_renamed(self, draft_deltas: list[Delta]) -> list[_Sides]:
        """Return the files of the base that both sides changed, and that a rename could explain the loss of."""
        # A file that both sides lost matters only if they may have renamed it to the same path.
        both_added_a_file = any(self._is_added_differently(delta) for delta in draft_deltas)
        candidates = []
        for path, base, draft in draft_deltas:
            if not is_saved_file(base) or same_entry(base, draft):
                continue
            parent = self._trees.lookup(self._parent, path)
            if same_entry(base, parent):
                continue
            is_lost_on_one_side = is_saved_file(parent) != is_saved_file(draft)
            if is_lost_on_one_side or (both_added_a_file and not is_saved_file(parent)):
                candidates.append(_Sides(path, base, parent, draft))
        return candidates

    def _is_added_differently(self, delta: Delta) -> bool:
        """Return whether the draft added a file where the parent has another one."""
        if delta.before is not None or not is_saved_file(delta.after):
            return False
        parent = self._trees.lookup(self._parent, delta.path)
        return is_saved_file(parent) and parent != delta.after

    def _agreed_path(self, base_path: str, parent_path: str, draft_path: str) -> str | None:
        """Return the path that a renamed file is to end up at, or None if the sides do not allow one."""
        if parent_path == draft_path:
            return parent_path
        if parent_path == base_path:
            new_path = draft_path
            editing_side = self._parent
        elif draft_path == base_path:
            new_path = parent_path
            editing_side = self._draft
        else:
            return None
        # The side that only edited the file may have put something of its own at the new path.
        is_free = same_entry(
            self._trees.lookup(editing_side, new_path), self._trees.lookup(self._base, new_path)
        )
        return new_path if is_free else None

    # Phase 4: path by path

    def merge_by_path(self) -> MergeResult:
        """Merge every path at which the draft differs from the base, and return the result."""
        changes: dict[str, Entry | None] = {}
        stack = [_Sides(ROOT, self._base, self._parent, self._draft)]
        while stack:
            sides = stack.pop()
            path, base, parent, draft = sides
            if parent and draft and is_saved_directory(parent) and is_saved_directory(draft):
                base_mode = base.mode if base and base.is_directory else None
                mode = merge_mode(base_mode, parent.mode, draft.mode)
                if mode is None:
                    self._add_conflict(
                        sides, ConflictKind.BOTH_MODIFIED if base else ConflictKind.BOTH_CREATED
                    )
                elif mode != parent.mode:
                    changes[path] = Entry(Kind.DIRECTORY, mode)
                stack += self._changed_children(sides)
            elif any(map(_needs_merging, diff_trees(self._trees, base, draft))):
                if is_saved_directory(base):
                    outcome = self._merge_removed_directory(base, parent, draft)
                else:
                    outcome = self._merge_leaf(path, base, parent, draft)
                if isinstance(outcome, ConflictKind):
                    self._add_conflict(sides, outcome)
                else:
                    changes[path] = outcome
        tree = self._put_back_moved_omissions(self._trees.graft(self._parent, changes))
        return MergeResult(tree, self._conflicts)

    def _changed_children(self, directory: _Sides) -> Iterator[_Sides]:
        """Yield the children of a directory that differ between the base and the draft."""
        path, base, parent, draft = directory
        child = self._trees.child
        in_base = self._saved_children(base)
        in_draft = self._saved_children(draft)
        for name in in_base.keys() | in_draft.keys():
            if in_base.get(name) != in_draft.get(name):
                yield _Sides(join(path, name), child(base, name), child(parent, name), child(draft, name))

    def _saved_children(self, entry: Entry | None) -> dict[str, Entry]:
        return self._trees.read(entry.id).entries if entry and is_saved_directory(entry) else {}

    def _merge_removed_directory(
        self, base: Entry | None, parent: Entry | None, draft: Entry | None
    ) -> Entry | ConflictKind | None:
        """Return what becomes of a directory that at least one side has removed or replaced."""
        if is_saved_directory(parent):
            return ConflictKind.STRUCTURAL if self._did_more_than_remove(base, parent) else draft
        if is_saved_directory(draft):
            return ConflictKind.STRUCTURAL if self._did_more_than_remove(base, draft) else parent
        return parent if _are_known_equal(parent, draft) else ConflictKind.STRUCTURAL

    def _did_more_than_remove(self, base: Entry | None, side: Entry | None) -> bool:
        """Return whether a side added or changed anything in a directory. What it has since omitted counts too."""
        for delta in diff_trees(self._trees, base, side):
            if delta.after is None:
                continue
            if _needs_merging(delta) or (delta.before is not None and is_draft_change(delta)):
                return True
        return False

    def _merge_leaf(
        self, path: str, base: Entry | None, parent: Entry | None, draft: Entry | None
    ) -> Entry | ConflictKind | None:
        """Return what becomes of a path whose children need no merging: an entry, nothing, or a conflict."""
        if _are_known_equal(parent, draft):
            return parent
        if _are_known_equal(base, parent):
            return draft
        if base is None:
            return ConflictKind.BOTH_CREATED
        if parent is None or draft is None:
            return ConflictKind.MODIFIED_AND_DELETED
        return self._merge_file(path, base, parent, draft) or ConflictKind.BOTH_MODIFIED

    def _merge_file(
        self, path: str, base: Entry | None, parent: Entry | None, draft: Entry | None
    ) -> Entry | None:
        """Return the merged file, or None if the changes conflict or these are not three saved files."""
        if base is None or parent is None or draft is None:
            return None
        if not all(is_saved_file(side) for side in (base, parent, draft)):
            return None
        return merge_entry(
            self._trees.buffer, base, ours=parent, theirs=draft, by_line=lambda: self._by_line(path)
        )

    def _add_conflict(self, sides: _Sides, kind: ConflictKind) -> None:
        path, base, parent, draft = sides
        self._conflicts.append(StoredConflict.at(path, kind, base, parent, draft))
