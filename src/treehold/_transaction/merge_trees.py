"""The three-way merge of stored trees. Its cost follows what the draft changed."""

from collections.abc import Iterable, Iterator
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
    same_content,
    same_entry,
)
from treehold._objects.renames import MoveFinder, Relocation, Renames
from treehold._objects.tree import TreeBuilder, Trees
from treehold._paths.names import ROOT, is_within, join
from treehold._plan.merge_entry import merge_text
from treehold._store.tables.transactions import StoredConflict, TransactionRow
from treehold._transaction.graft import placed

_Sides = tuple[str, Entry | None, Entry | None, Entry | None]
"""A path, with its entry in the base, the parent and the draft."""


class Merged(NamedTuple):
    tree: Entry
    """It has the parent's side of each dispute."""
    conflicts: list[StoredConflict]


def merge_trees(
    trees: TreeBuilder, row: TransactionRow, parent: Entry, renames: Renames, *, by_line: bool
) -> Merged:
    """`parent` must know every path that the draft changed. `renames` are the parent's."""
    merger = _Merger(trees, row.base, parent, row.tree, by_line)
    merger.lift_omitted(row.moves)
    merger.uphold(each for each in row.conflicts if each.is_standing)
    merger.follow_moves(renames, Relocation(row.moves).forward)
    return merger.merged()


def are_equal(trees: Trees, one: Entry | None, other: Entry | None) -> bool:
    """At every depth, as far as both are known."""
    return not any(delta.is_change for delta in diff_trees(trees, one, other))


def is_drafted(delta: Delta) -> bool:
    """Whether a difference between base and draft is the draft's doing. An omitted entry can have been moved."""
    is_half_known = any(side is None or side.is_saved for side in (delta.before, delta.after))
    return delta.is_change or (is_half_known and not delta.is_known)


def _is_work(delta: Delta) -> bool:
    return delta.is_change or (not delta.is_known and delta.after is not None and delta.after.is_saved)


class _Merger:
    def __init__(self, trees: TreeBuilder, base: Entry, parent: Entry, draft: Entry, by_line: bool) -> None:
        self._trees = trees
        self._base, self._parent, self._draft = base, parent, draft
        self._by_line = by_line
        self._conflicts: list[StoredConflict] = []
        self._carried: dict[str, tuple[str, Entry]] = {}

    def lift_omitted(self, moves: list[Move]) -> None:
        """What is omitted cannot be compared. If the draft moved it, it is taken out now and put down at the end."""
        trees, forward = self._trees, Relocation(moves).forward
        in_base: dict[str, Entry | None] = {}
        in_draft: dict[str, Entry | None] = {}
        for source, _ in moves:
            for path, _ in omissions(trees, trees.lookup(self._base, source) or UNSEEN, source):
                parent, place = trees.lookup(self._parent, path), forward(path)
                if place and (draft := trees.lookup(self._draft, place)) and not draft.id:
                    # If the parent has saved it by now, that is the version which the draft moved.
                    in_base[path] = in_draft[place] = parent if parent and parent.id else None
                    if parent and not parent.id:
                        self._carried[path] = place, parent
        self._base, self._draft = trees.graft(self._base, in_base), trees.graft(self._draft, in_draft)
        self._parent = trees.graft(self._parent, dict.fromkeys(self._carried))

    def uphold(self, standing: Iterable[StoredConflict]) -> None:
        """What a rebase left in conflict stays so until the sides are equal."""
        lookup, settled, replanted = self._trees.lookup, {}, {}
        for conflict in standing:
            parent, draft = (
                lookup(self._parent, conflict.parent_path),
                lookup(self._draft, conflict.draft_path),
            )
            if (conflict.parent and not parent) or (conflict.draft and not draft):
                # It may have been moved. With its old base back, the merge will find out.
                replanted[conflict.parent_path] = conflict.base
                continue
            is_about_mode = is_saved_directory(conflict.parent) and is_saved_directory(conflict.draft)
            if same_entry(parent, draft) if is_about_mode else are_equal(self._trees, parent, draft):
                continue
            self._conflicts.append(replace(conflict, parent=parent, draft=draft))
            for path in conflict.paths:
                base = lookup(self._base, path)
                settled[path] = (
                    base.shallow() if base and is_about_mode and is_saved_directory(draft) else base
                )
        self._draft = placed(self._trees, self._draft, settled, self._base)
        self._base = placed(self._trees, self._base, replanted, self._base)

    def follow_moves(self, parent_renames: Renames, draft_renames: Renames) -> None:
        """Carry each edit to where the other side moved its file. What is left is then a plain deletion."""
        trees, lookup = self._trees, self._trees.lookup
        drafted = list(diff_trees(trees, self._base, self._draft))
        has_rival = any(
            before is None
            and is_saved_file(after)
            and is_saved_file(theirs := lookup(self._parent, path))
            and theirs != after
            for path, before, after in drafted
        )
        lost = [
            (path, base, parent, draft)
            for path, base, draft in drafted
            if base is not None and is_saved_file(base) and not same_entry(base, draft)
            if not same_entry(base, parent := lookup(self._parent, path))
            if is_saved_file(parent) != is_saved_file(draft) or (has_rival and not is_saved_file(parent))
        ]
        if not lost:
            return
        by_parent = MoveFinder(trees.objects, diff_trees(trees, self._base, self._parent), parent_renames)
        by_draft = MoveFinder(trees.objects, drafted, draft_renames)
        in_parent: dict[str, Entry | None] = {}
        in_draft: dict[str, Entry | None] = {}
        for path, base, parent, draft in lost:
            parent_path = path if is_saved_file(parent) else by_parent.destination(path)
            draft_path = path if is_saved_file(draft) else by_draft.destination(path)
            if parent_path is None or draft_path is None or len({path, parent_path, draft_path}) == 3:
                continue
            place = draft_path if parent_path == path else parent_path
            stayer = self._parent if parent_path == path else self._draft
            if parent_path != draft_path and not same_entry(lookup(stayer, place), lookup(self._base, place)):
                continue  # the side that edited it has something of its own there
            parent, draft = lookup(self._parent, parent_path), lookup(self._draft, draft_path)
            if (merged := self._merge_file(base, parent, draft)) is None:
                kind = ConflictKind.BOTH_MODIFIED
                self._conflicts.append(
                    StoredConflict(place, kind, base, parent, draft, parent_path, draft_path, path)
                )
                in_draft[draft_path] = lookup(self._base, draft_path)
                in_parent[parent_path] = base if parent_path == path else parent
            else:
                in_parent[parent_path] = merged if parent_path == place else base
                in_draft[draft_path] = merged if draft_path == place else base
        self._parent, self._draft = trees.graft(self._parent, in_parent), trees.graft(self._draft, in_draft)

    def merged(self) -> Merged:
        changes: dict[str, Entry | None] = {}
        stack: list[_Sides] = [(ROOT, self._base, self._parent, self._draft)]
        while stack:
            path, base, parent, draft = sides = stack.pop()
            if (
                parent is not None
                and draft is not None
                and is_saved_directory(parent)
                and is_saved_directory(draft)
            ):
                mode = _three_way(base.mode if base and base.is_directory else None, parent.mode, draft.mode)
                if mode is None:
                    self._conflict(sides, ConflictKind.BOTH_MODIFIED if base else ConflictKind.BOTH_CREATED)
                elif mode != parent.mode:
                    changes[path] = Entry(Kind.DIRECTORY, mode)
                stack += self._children(*sides)
            elif any(map(_is_work, diff_trees(self._trees, base, draft))):
                outcome = self._directory(*sides) if is_saved_directory(base) else self._entry(*sides)
                if isinstance(outcome, ConflictKind):
                    self._conflict(sides, outcome)
                else:
                    changes[path] = outcome
        return Merged(self._put_down(self._trees.graft(self._parent, changes)), self._conflicts)

    def _put_down(self, tree: Entry) -> Entry:
        arrivals = {}
        for place, entry in self._carried.values():
            if (occupant := self._trees.lookup(tree, place)) is None:
                arrivals[place] = entry
            elif not any(is_within(place, each.path) for each in self._conflicts):
                self._conflict((place, None, occupant, entry), ConflictKind.BOTH_CREATED)
        return self._trees.graft(tree, arrivals)

    def _children(
        self, path: str, base: Entry | None, parent: Entry | None, draft: Entry | None
    ) -> Iterator[_Sides]:
        child, read = self._trees.child, self._trees.read
        old, new = (
            read(side.id).entries if side and is_saved_directory(side) else {} for side in (base, draft)
        )
        for name in old.keys() | new.keys():
            if old.get(name) != new.get(name):
                yield join(path, name), child(base, name), child(parent, name), child(draft, name)

    def _directory(
        self, path: str, base: Entry | None, parent: Entry | None, draft: Entry | None
    ) -> Entry | ConflictKind | None:
        """One side, at least, has removed or replaced it."""
        if is_saved_directory(parent):
            return ConflictKind.STRUCTURAL if self._has_work(base, parent) else draft
        if is_saved_directory(draft):
            return ConflictKind.STRUCTURAL if self._has_work(base, draft) else parent
        return parent if _agree(parent, draft) else ConflictKind.STRUCTURAL

    def _has_work(self, base: Entry | None, side: Entry | None) -> bool:
        """Whether a side did more in a directory than remove things. What cannot be compared any more counts."""
        return any(
            delta.after is not None and (_is_work(delta) or (delta.before is not None and is_drafted(delta)))
            for delta in diff_trees(self._trees, base, side)
        )

    def _entry(
        self, path: str, base: Entry | None, parent: Entry | None, draft: Entry | None
    ) -> Entry | ConflictKind | None:
        if _agree(parent, draft):
            return parent
        if _agree(base, parent):
            return draft
        if base is None:
            return ConflictKind.BOTH_CREATED
        if parent is None or draft is None:
            return ConflictKind.MODIFIED_AND_DELETED
        return self._merge_file(base, parent, draft) or ConflictKind.BOTH_MODIFIED

    def _merge_file(self, base: Entry | None, parent: Entry | None, draft: Entry | None) -> Entry | None:
        if not (base and parent and draft and all(map(is_saved_file, (base, parent, draft)))):
            return None
        if (mode := _three_way(base.mode, parent.mode, draft.mode)) is None:
            return None
        if same_content(base, parent) or same_content(parent, draft):
            return draft.with_mode(mode)
        if same_content(base, draft):
            return parent.with_mode(mode)
        merged = merge_text(self._trees.buffer, base, parent, draft) if self._by_line else None
        return merged and merged.with_mode(mode)

    def _conflict(self, sides: _Sides, kind: ConflictKind) -> None:
        path, base, parent, draft = sides
        self._conflicts.append(StoredConflict(path, kind, base, parent, draft, path, path, path))


def _agree(one: Entry | None, other: Entry | None) -> bool:
    return Delta(ROOT, one, other).is_known and same_entry(one, other)


def _three_way(base: int | None, parent: int, draft: int) -> int | None:
    return parent if draft in (base, parent) else draft if parent == base else None
