"""Applying recorded deltas to a tree that may have changed since they were recorded.

Undo, restore and commit all end here. Only the paths of the deltas are read, so the tree is never walked.
A path that has changed since is merged by the rule in `merge_entry.py`.
"""

from collections.abc import Collection, Mapping, Sequence

from treehold._errors import Conflict, ConflictError, ConflictKind
from treehold._fs.capabilities import dictates_modes
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind, Move, same_content, same_entry
from treehold._objects.renames import Relocation
from treehold._paths.names import depth, enclosing, join, parent, self_and_ancestors
from treehold._plan.merge_entry import merge_entry
from treehold._plan.mutable_tree import MutableTree, Node
from treehold._results.skipped import Reason

_NEW_DIRECTORY = Entry(Kind.DIRECTORY, 0o755)
_MAX_CONFLICTS_NAMED = 10
_OBSTACLES = (
    Reason.NOT_EMPTY,
    Reason.IGNORED,
    Reason.OVERSIZE,
    Reason.SPECIAL,
    Reason.UNREADABLE,
    Reason.NO_ROOM,
)
"""An entry that is left for one of these reasons blocks the entry that was to replace it."""
_EXPLANATIONS = {
    ConflictKind.BOTH_MODIFIED: "was changed again since",
    ConflictKind.BOTH_CREATED: "was made again since, differently",
    ConflictKind.MODIFIED_AND_DELETED: "was changed or deleted since",
    ConflictKind.STRUCTURAL: "has become a file or a directory that is in the way",
    ConflictKind.IN_USE: "is open for writing in another program",
}


def describe_conflicts(conflicts: Sequence[Conflict], explanations: Mapping[ConflictKind, str]) -> str:
    """Return the part of an error message that names the first few conflicts and counts the rest."""
    named = conflicts[:_MAX_CONFLICTS_NAMED]
    clauses = [f"{conflict.path} {explanations[conflict.kind]}" for conflict in named]
    if len(conflicts) > len(named):
        clauses.append(f"and {len(conflicts) - len(named)} more")
    return "; ".join(clauses)


def conflict_error(action: str, conflicts: Mapping[str, ConflictKind], hint: str) -> ConflictError:
    """Return the error for an undo, a redo or a restore that met conflicts."""
    listed = [Conflict(path, conflicts[path]) for path in sorted(conflicts)]
    return ConflictError(
        f"cannot {action}: {describe_conflicts(listed, _EXPLANATIONS)}. Nothing was written.",
        listed,
        hint=hint,
    )


class DeltaApplier:
    """Applies deltas to a mutable tree, and collects what it could not apply.

    In its methods, `old` and `new` are the two sides of a delta, and `current` is what the tree holds.

    Attributes:
        conflicts: The paths that could not be merged. If there is one, the tree must be thrown away.
        skipped: The paths that were left as they are, and why.
    """

    def __init__(self, tree: MutableTree) -> None:
        self.conflicts: dict[str, ConflictKind] = {}
        self.skipped: dict[str, Reason] = {}
        self._tree = tree
        # The paths that this call of `apply` skipped or found in conflict. Nothing is put at or beneath them.
        self._blocked: set[str] = set()

    def possible_moves(self, moves: Sequence[Move], deltas: Sequence[Delta]) -> list[Move]:
        """Return the moves whose sources are still there, and that would overwrite nothing unsaved."""
        delta_at = {delta.path: delta for delta in deltas}
        sources = {move.source for move in moves}
        possible = []
        for move in moves:
            if move.source not in delta_at or move.destination not in delta_at:
                continue
            _, replaced, wanted = delta_at[move.destination]
            current = self._tree.entry(move.source)
            if current is None or wanted is None or current.kind is not wanted.kind:
                continue
            occupant = self._tree.entry(move.destination)
            if (
                occupant is None
                or occupant.is_saved
                or (replaced is not None and replaced.is_saved)
                or enclosing(move.destination, sources)
            ):
                possible.append(move)
        return possible

    def apply(
        self,
        deltas: Sequence[Delta],
        moves: Sequence[Move] = (),
        *,
        keep: Collection[str] = (),
        directories: Mapping[str, Entry] | None = None,
    ) -> None:
        """Take each path from its delta's `before` to its `after`.

        Args:
            deltas: The changes. They must list every path at either end of a move.
            moves: The entries to rename, with all that they hold, rather than remove and make again.
            keep: Paths that must not be removed or overwritten, because they may hold an only copy.
            directories: What to make a missing parent directory like, by its path.
        """
        deltas = self._without_read_only(deltas)
        old_entries = {path: before for path, before, _ in deltas if before is not None}
        new_entries = {path: after for path, _, after in deltas if after is not None}
        directories = directories or {}
        relocation = Relocation(moves)
        self._blocked = set()

        # First, from the bottom up, take out what is removed or moved. Both of these are by the new paths.
        surviving: dict[str, Entry] = {}
        detached: dict[str, Node] = {}
        for path in sorted(old_entries, key=depth, reverse=True):
            new_path = relocation.forward(path)
            if new_path in new_entries and new_entries[new_path].kind is old_entries[path].kind:
                surviving[new_path] = old_entries[path]
                if path in relocation.destinations:
                    detached[new_path] = self._tree.detach(path)
            elif path in keep and self._tree.entry(path) is not None:
                self._skip(path, Reason.ONLY_COPY)
            else:
                self._remove(path, old_entries[path], new_entries.get(path))

        # Then, from the top down, put in what is moved, modified or created.
        for path in sorted(new_entries, key=depth):
            new = new_entries[path]
            if path in detached:
                self._attach(path, detached[path], directories)
            if self._blocked and enclosing(path, self._blocked):
                if path not in surviving and self.skipped.get(path) in _OBSTACLES and new.is_saved:
                    self.skipped[path] = Reason.BLOCKED
            elif path not in surviving:
                self._create(path, new, directories)
            elif path in keep:
                self._skip(path, Reason.ONLY_COPY)
            else:
                self._modify(path, surviving[path], new)

    def _without_read_only(self, deltas: Sequence[Delta]) -> Sequence[Delta]:
        """Skip the deltas in read-only mounts, so that one such mount does not hold up the others.

        If every mount is read-only, nothing is skipped, and the whole operation is refused later.
        """
        layout = self._tree.source.layout
        if layout.read_only in (frozenset(), layout.mount_points):
            return deltas
        read_only = {delta.path for delta in deltas if layout.mount_of(delta.path) in layout.read_only}
        self.skipped |= dict.fromkeys(read_only, Reason.READ_ONLY)
        return [delta for delta in deltas if delta.path not in read_only]

    def _remove(self, path: str, old: Entry, replacement: Entry | None) -> None:
        current = self._current(path, old, replacement)
        if current is None:
            return
        if not old.is_saved:
            self._skip(path, None if old.is_internal else Reason(old.exclusion or ""))
        elif old.is_directory and current.is_directory:
            self._remove_directory(path, is_replaced=replacement is not None)
        elif same_entry(current, old) or (same_content(current, old) and self._disk_dictates_mode(path)):
            if self._check_not_in_use(path, old):
                self._tree.detach(path)
        elif not same_content(current, replacement):
            self._add_conflict(path, ConflictKind.MODIFIED_AND_DELETED, old)

    def _disk_dictates_mode(self, path: str) -> bool:
        """Return whether a different mode may be the disk's doing, rather than somebody's change."""
        node = self._tree.node(path)
        if node is None or node.origin is None:
            return False
        return dictates_modes(self._tree.source.filesystem, node.origin)

    def _remove_directory(self, path: str, *, is_replaced: bool) -> None:
        """Remove a directory if it is empty by now."""
        current = self._tree.entry(path)
        if current is not None and current.exclusion is ExclusionReason.UNREADABLE:
            self._skip(path, Reason.UNREADABLE)
            return
        children = [join(path, name) for name in self._tree.names(path)]
        if not children:
            self._tree.detach(path)
        elif is_replaced and any(self._is_later_work(child) for child in children):
            self._add_conflict(path, ConflictKind.STRUCTURAL)
        else:
            self._skip(path, Reason.NOT_EMPTY)

    def _is_later_work(self, path: str) -> bool:
        """Return whether an entry that is left in a directory is an ordinary one that somebody has added."""
        entry = self._tree.entry(path)
        return entry is not None and entry.exclusion is None and path not in self._blocked

    def _create(self, path: str, new: Entry, directories: Mapping[str, Entry]) -> None:
        current = self._current(path, new)
        if not new.is_saved:
            if current is None and new.exclusion is not ExclusionReason.STORE:
                self._skip(path, Reason.SPECIAL if new.kind is Kind.SPECIAL else Reason.UNRECOVERABLE)
        elif current is None:
            if self._make_parents(path, directories):
                self._tree.put(path, new)
        elif not (same_entry(current, new) or (current.is_directory and new.is_directory)):
            self._add_conflict(path, ConflictKind.BOTH_CREATED, new)

    def _attach(self, path: str, node: Node, directories: Mapping[str, Entry]) -> None:
        """Put a moved entry at its destination."""
        if self._tree.entry(path) is None and self._make_parents(path, directories):
            self._tree.attach(path, node)
        else:
            self._add_conflict(path, ConflictKind.BOTH_CREATED)

    def _modify(self, path: str, old: Entry, new: Entry) -> None:
        """Merge the change from `old` to `new`, which are of one kind, into what the tree holds."""
        if not (old.is_saved and new.is_saved):
            self._modify_omitted(path, old, new)
            return
        if same_entry(old, new):
            return
        current = self._current(path, old, new)
        if current is None or current.kind is not new.kind:
            if not new.is_directory:
                kind = ConflictKind.BOTH_MODIFIED if current else ConflictKind.MODIFIED_AND_DELETED
                self._add_conflict(path, kind, old, new)
            return
        # Two versions of a settings file may merge cleanly and still be wrong, and nobody would see the diff.
        is_kept_aside = ExclusionReason.KEPT_ASIDE in (old.exclusion, new.exclusion)
        merged = merge_entry(
            self._tree.trees.buffer,
            base=old,
            ours=current,
            theirs=new,
            by_line=lambda: not is_kept_aside and self._tree.source.coverage.merges_by_line(path),
            save_ours=lambda: self._tree.save_entry(path),
        )
        if merged is None:
            self._add_conflict(path, ConflictKind.BOTH_MODIFIED, old, new)
        elif same_content(merged, current) or self._check_not_in_use(path, old):
            self._tree.put(path, merged)

    def _modify_omitted(self, path: str, old: Entry, new: Entry) -> None:
        """Leave alone the content of an entry that one side omits, but reverse a `chmod` that made it unreadable."""
        current = self._tree.entry(path)
        if current is None and new.is_saved and not new.is_directory:
            self._create(path, new, directories={})
            return
        if old.is_saved and self._is_moved_back_intact(path, new):
            return
        changes_readability = Delta(path, old, new).changes_readability
        if (
            new.exclusion is ExclusionReason.KEPT_ASIDE
            and new.id
            and not (old.is_saved or changes_readability)
        ):
            self._replace_omitted(path, old, new)
            return
        if Delta(path, new, old).is_overwritten:
            self.skipped[path] = Reason.UNRECOVERABLE
            return
        if changes_readability and current is not None and current.mode == old.mode:
            self._tree.put(path, current.with_mode(new.mode))
        elif old == new or old.is_internal:
            return
        omitted = new if old.is_saved else old
        self.skipped[path] = Reason(omitted.exclusion or "")

    def _is_moved_back_intact(self, path: str, omitted: Entry) -> bool:
        """Return whether the file that has just been moved to a path has the `stat` of an omitted entry."""
        node = self._tree.node(path)
        if node is None or node.origin is None or node.origin == path or node.entry.mode != omitted.mode:
            return False
        stat = self._tree.source.stats.get(node.origin)
        return stat is not None and (stat.size, stat.mtime_ns) == (omitted.size, omitted.modified)

    def _replace_omitted(self, path: str, old: Entry, new: Entry) -> None:
        """Put back a kept-aside file that a step made too large to save, unless it has changed again since."""
        current = self._tree.entry(path)
        if current is None or same_entry(self._current(path, new), new):
            return
        stat = self._tree.source.stats.get(path)
        if (
            current.kind is not Kind.FILE
            or stat is None
            or (stat.size, stat.mtime_ns) != (old.size, old.modified)
        ):
            self._skip(path, Reason.CHANGED_SINCE)
        elif old.exclusion in (ExclusionReason.UNREADABLE, ExclusionReason.NO_ROOM):
            self._skip(path, Reason(old.exclusion))
        elif self._check_not_in_use(path, new):
            self._tree.put(path, new)

    def _current(self, path: str, *compared: Entry | None) -> Entry | None:
        """Return what is at a path now. An ignored or oversize file is read only if it could equal one of these."""
        current = self._tree.entry(path)
        if current is None or current.id or current.is_directory:
            return current
        could_match = any(other and other.id and other.size == current.size for other in compared)
        if could_match or current.kind is Kind.SYMLINK:
            return self._tree.save_entry(path)
        return current

    def _make_parents(self, path: str, directories: Mapping[str, Entry]) -> bool:
        """Make the missing directories above a path. Return False, with a conflict, if a file is in the way."""
        missing = []
        for ancestor in self_and_ancestors(parent(path)):
            entry = self._tree.entry(ancestor)
            if entry is None:
                missing.append(ancestor)
            elif entry.is_directory:
                break
            else:
                self._add_conflict(ancestor, ConflictKind.STRUCTURAL)
                return False
        for ancestor in reversed(missing):
            self._tree.put(ancestor, directories.get(ancestor, _NEW_DIRECTORY))
        return True

    def _check_not_in_use(self, path: str, old: Entry) -> bool:
        """Return whether an entry may be replaced or removed. If not, note a skip or a conflict.

        What a program writes to a file that it has open would be lost if the file were replaced.
        """
        node = self._tree.node(path)
        if old.kind is not Kind.FILE or node is None or node.origin is None:
            return True
        if not self._tree.source.is_being_written(node.origin):
            return True
        if old.exclusion is ExclusionReason.KEPT_ASIDE:
            self._skip(path, Reason.IN_USE)
        else:
            self._add_conflict(path, ConflictKind.IN_USE)
        return False

    def _add_conflict(self, path: str, kind: ConflictKind, *sides: Entry) -> None:
        """Note a conflict. If one of the delta's `sides` is a kept-aside file, only skip the path."""
        if any(side.exclusion is ExclusionReason.KEPT_ASIDE for side in sides):
            self._skip(path, Reason.CHANGED_SINCE)
        else:
            self.conflicts.setdefault(path, kind)
            self._blocked.add(path)

    def _skip(self, path: str, reason: Reason | None) -> None:
        """Leave a path as it is. Without a reason, it is not reported."""
        self._blocked.add(path)
        if reason is not None:
            self.skipped[path] = reason
