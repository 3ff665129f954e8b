"""The three-way merge: making a recorded change on a draft that may have moved on since."""

from collections.abc import Collection, Mapping, Sequence

from treehold._errors import Conflict, ConflictError, ConflictKind
from treehold._fs.capabilities import dictates_modes
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind, Move, same_content, same_entry
from treehold._objects.renames import Relocation
from treehold._paths.names import depth, enclosing, join, parent, self_and_ancestors
from treehold._plan.merge_entry import merge_text
from treehold._plan.mutable_tree import MutableTree, Node
from treehold._results.skipped import Reason
from treehold._text.merge import MAX_MERGE_BYTES

_NEW_DIRECTORY = Entry(Kind.DIRECTORY, 0o755)
_IN_THE_WAY = (
    Reason.NOT_EMPTY,
    Reason.IGNORED,
    Reason.OVERSIZE,
    Reason.SPECIAL,
    Reason.UNREADABLE,
    Reason.NO_ROOM,
)
_EXPLANATIONS = {
    ConflictKind.BOTH_MODIFIED: "was changed again since",
    ConflictKind.BOTH_CREATED: "was made again since, differently",
    ConflictKind.MODIFIED_AND_DELETED: "was changed or deleted since",
    ConflictKind.STRUCTURAL: "has become a file or a directory that is in the way",
    ConflictKind.IN_USE: "is open for writing in another program",
}


def describe_conflicts(conflicts: Sequence[Conflict], explanations: Mapping[ConflictKind, str]) -> str:
    named = "; ".join(f"{each.path} {explanations[each.kind]}" for each in conflicts[:10])
    return named + (f"; and {len(conflicts) - 10} more" if len(conflicts) > 10 else "")


def conflict_error(action: str, conflicts: Mapping[str, ConflictKind], hint: str) -> ConflictError:
    listed = [Conflict(path, conflicts[path]) for path in sorted(conflicts)]
    return ConflictError(
        f"cannot {action}: {describe_conflicts(listed, _EXPLANATIONS)}. Nothing was written.",
        listed,
        hint=hint,
    )


class DeltaApplier:
    """Collects `conflicts` and `skipped`. With a conflict, the draft is good for nothing more."""

    def __init__(self, tree: MutableTree) -> None:
        self.conflicts: dict[str, ConflictKind] = {}
        self.skipped: dict[str, Reason] = {}
        self._tree = tree
        self._blocked: set[str] = set()

    def possible(self, moves: Sequence[Move], deltas: Sequence[Delta]) -> list[Move]:
        """The moves whose entries are still there, with nothing unsaved in their way."""
        sides = {delta.path: delta for delta in deltas}
        sources = {move.source for move in moves}
        kept = []
        for move in moves:
            if move.source not in sides or move.destination not in sides:
                continue
            node, wanted = self._tree.node(move.source), sides[move.destination].after
            if node is None or wanted is None or node.entry.kind is not wanted.kind:
                continue
            occupant, recorded = self._tree.entry(move.destination), sides[move.destination].before
            if (
                occupant is None
                or occupant.is_saved
                or (recorded and recorded.is_saved)
                or enclosing(move.destination, sources)
            ):
                kept.append(move)
        return kept

    def apply(
        self,
        deltas: Sequence[Delta],
        moves: Sequence[Move] = (),
        *,
        keep: Collection[str] = (),
        directories: Mapping[str, Entry] | None = None,
    ) -> None:
        """Take each path from its `before` to its `after`, but remove or overwrite nothing in `keep`.

        `directories` says what to make a missing parent like.
        """
        deltas = self._writable(deltas)
        base = {path: before for path, before, _ in deltas if before is not None}
        wanted = {path: after for path, _, after in deltas if after is not None}
        relocation = Relocation(moves)
        self._blocked = set()
        continued: dict[str, Entry] = {}
        carried: dict[str, Node] = {}
        for path in sorted(base, key=depth, reverse=True):
            moved = relocation.forward(path)
            if moved in wanted and wanted[moved].kind is base[path].kind:
                continued[moved] = base[path]
                if path in relocation.destinations:
                    carried[moved] = self._tree.detach(path)
            elif path in keep and self._tree.entry(path) is not None:
                self._skip(path, Reason.ONLY_COPY)
            else:
                self._remove(path, base[path], wanted.get(path))
        for path in sorted(wanted, key=depth):
            if path in carried:
                self._attach(path, carried[path], directories or {})
            if self._blocked and enclosing(path, self._blocked):
                if path not in continued and self.skipped.get(path) in _IN_THE_WAY and wanted[path].is_saved:
                    self.skipped[path] = Reason.BLOCKED
            elif path in keep and path in continued:
                self._skip(path, Reason.ONLY_COPY)
            elif path in continued:
                self._modify(path, continued[path], wanted[path])
            else:
                self._create(path, wanted[path], directories or {})

    def _writable(self, deltas: Sequence[Delta]) -> Sequence[Delta]:
        """One read-only mount must not keep the others from going back."""
        layout = self._tree.source.layout
        if layout.read_only in (frozenset(), layout.mount_points):
            return deltas
        fixed = {each.path for each in deltas if layout.mount_of(each.path) in layout.read_only}
        self.skipped |= dict.fromkeys(fixed, Reason.READ_ONLY)
        return [each for each in deltas if each.path not in fixed]

    def _remove(self, path: str, old: Entry, replacement: Entry | None) -> None:
        current = self._current(path, old, replacement)
        if current is None:
            return
        if not old.is_saved:
            self._skip(path, None if old.is_internal else Reason(old.exclusion or ""))
        elif old.is_directory and current.is_directory:
            self._remove_directory(path, is_replaced=replacement is not None)
        elif same_entry(current, old) or (same_content(current, old) and self._mode_means_nothing(path)):
            if self._is_free(path, old):
                self._tree.detach(path)
        elif not same_content(current, replacement):
            self._clash(path, ConflictKind.MODIFIED_AND_DELETED, old)

    def _mode_means_nothing(self, path: str) -> bool:
        node = self._tree.node(path)
        return bool(node and node.origin and dictates_modes(self._tree.source.filesystem, node.origin))

    def _remove_directory(self, path: str, *, is_replaced: bool) -> None:
        current = self._tree.entry(path)
        if current is not None and current.exclusion is ExclusionReason.UNREADABLE:
            return self._skip(path, Reason.UNREADABLE)
        left = [join(path, name) for name in self._tree.names(path)]
        if not left:
            self._tree.detach(path)
        elif is_replaced and any(self._is_somebodys_work(child) for child in left):
            self._clash(path, ConflictKind.STRUCTURAL)
        else:
            self._skip(path, Reason.NOT_EMPTY)

    def _is_somebodys_work(self, path: str) -> bool:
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
            self._clash(path, ConflictKind.BOTH_CREATED, new)

    def _attach(self, path: str, node: Node, directories: Mapping[str, Entry]) -> None:
        if self._tree.entry(path) is None and self._make_parents(path, directories):
            self._tree.attach(path, node)
        else:
            self._clash(path, ConflictKind.BOTH_CREATED)

    def _modify(self, path: str, old: Entry, new: Entry) -> None:
        if not (old.is_saved and new.is_saved):
            return self._modify_omitted(path, old, new)
        if same_entry(old, new):
            return None
        current = self._current(path, old, new)
        if current is None or current.kind is not new.kind:
            if not new.is_directory:
                kind = ConflictKind.BOTH_MODIFIED if current else ConflictKind.MODIFIED_AND_DELETED
                self._clash(path, kind, old, new)
            return None
        merged = (
            current
            if same_content(old, new) or same_content(current, new)
            else self._merge(path, current, old, new)
        )
        if merged is None or len({old.mode, new.mode, current.mode}) == 3:
            return self._clash(path, ConflictKind.BOTH_MODIFIED, old, new)
        if same_content(merged, current) or self._is_free(path, old):
            self._tree.put(path, merged.with_mode(new.mode if current.mode == old.mode else current.mode))
        return None

    def _merge(self, path: str, current: Entry, old: Entry, new: Entry) -> Entry | None:
        if same_content(current, old):
            return new
        # Two versions of a settings file may merge cleanly and still be wrong, and nobody would see the diff.
        if current.kind is not Kind.FILE or ExclusionReason.KEPT_ASIDE in (old.exclusion, new.exclusion):
            return None
        if current.size > MAX_MERGE_BYTES or not (current := self._tree.save_entry(path) or current).id:
            return None
        return merge_text(self._tree.trees.buffer, old, current, new)

    def _modify_omitted(self, path: str, old: Entry, new: Entry) -> None:
        """Its content is left alone. But a `chmod` that made it unreadable can be taken back."""
        current = self._tree.entry(path)
        if current is None and new.is_saved and not new.is_directory:
            return self._create(path, new, {})
        exclusions = [side.exclusion for side in (old, new) if not side.is_saved and side.exclusion]
        if Delta(path, old, new).is_lockout and current is not None and current.mode == old.mode:
            self._tree.put(path, current.with_mode(new.mode))
        elif old == new or old.is_internal:
            return
        self.skipped[path] = Reason(exclusions[0])

    def _current(self, path: str, *compared: Entry | None) -> Entry | None:
        """What is there now. If it is ignored or oversize, it is read only if it could be equal."""
        current = self._tree.entry(path)
        if current is None or current.id or current.is_directory:
            return current
        could_match = any(other and other.id and other.size == current.size for other in compared)
        return self._tree.save_entry(path) if could_match or current.kind is Kind.SYMLINK else current

    def _make_parents(self, path: str, directories: Mapping[str, Entry]) -> bool:
        missing = []
        for above in self_and_ancestors(parent(path)):
            entry = self._tree.entry(above)
            if entry is not None and not entry.is_directory:
                self._clash(above, ConflictKind.STRUCTURAL)
                return False
            if entry is not None:
                break
            missing.append(above)
        for above in reversed(missing):
            self._tree.put(above, directories.get(above, _NEW_DIRECTORY))
        return True

    def _is_free(self, path: str, old: Entry) -> bool:
        """What a program writes to a file that it has open would be lost if the file were replaced."""
        node = self._tree.node(path)
        if old.kind is not Kind.FILE or node is None or node.origin is None:
            return True
        if not self._tree.source.is_being_written(node.origin):
            return True
        if old.exclusion is ExclusionReason.KEPT_ASIDE:
            self._skip(path, Reason.IN_USE)
        else:
            self._clash(path, ConflictKind.IN_USE)
        return False

    def _clash(self, path: str, kind: ConflictKind, *sides: Entry) -> None:
        if any(side.exclusion is ExclusionReason.KEPT_ASIDE for side in sides):
            self._skip(path, Reason.CHANGED_SINCE)
        else:
            self.conflicts.setdefault(path, kind)
            self._blocked.add(path)

    def _skip(self, path: str, reason: Reason | None) -> None:
        self._blocked.add(path)
        if reason is not None:
            self.skipped[path] = reason
