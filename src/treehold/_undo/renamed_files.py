"""Finding the files that a step edited and that have been renamed since, so that undo can follow them.

`_history/follow_renames.py` does the following. This module decides which files to ask it about.
"""

import contextlib
import stat
from collections.abc import Collection, Iterator
from functools import cached_property

from treehold._fs.capabilities import born_ns
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem
from treehold._history.follow_renames import RenameHistory
from treehold._objects.diff import diff_trees, flatten
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind, is_saved_file
from treehold._paths.names import enclosing
from treehold._store.store import Store
from treehold._store.tables.records import RecordKind, RecordRow
from treehold._undo.select_steps import Selection

NewPaths = dict[int, dict[str, str]]
"""For each record, by its sequence number: the new path of each file that it edited and that was renamed."""

_CLOCK_LAG_NS = 20_000_000
"""How far the clock that stamps files may be behind the one that stamps steps."""


def is_file_edit(delta: Delta) -> bool:
    """Return whether a delta changes the content or the mode of a regular file that stays one."""
    _, before, after = delta
    if before is None or after is None:
        return False
    return before.kind is Kind.FILE and after.kind is Kind.FILE and delta.is_change


def missing_files(filesystem: FileSystem, selection: Selection) -> list[tuple[RecordRow, str]]:
    """Return each selected record with each path that it edited and that no longer holds a file."""
    edits = [
        (record, delta.path)
        for record, body in selection.joined
        for delta in body.deltas
        if is_file_edit(delta)
    ]
    paths = {path for _, path in edits}
    missing = {path for path in paths if _is_missing(filesystem, path)}
    return [(record, path) for record, path in edits if path in missing]


def _is_missing(filesystem: FileSystem, path: str) -> bool:
    try:
        found = stat_or_none(filesystem, path)
    except OSError:
        return False
    return found is None or not stat.S_ISREG(found.mode)


def _is_unreached(entry: Entry | None) -> bool:
    return entry is not None and entry.exclusion is ExclusionReason.NOT_REACHED


class RenamedFiles:
    """Tells the other names of the files that records edited.

    Use one for a single undo, under the write lock. It knows a rename only once a snapshot has recorded it.
    """

    def __init__(self, store: Store, filesystem: FileSystem) -> None:
        self._store = store
        self._filesystem = filesystem
        self._history = RenameHistory(store, by_content=True)
        self._former_names: dict[int, dict[str, list[str]]] = {}
        self._unrecorded: dict[int, _UnrecordedFiles] = {}

    def new_paths(self, selection: Selection, paths: Collection[str] | None) -> NewPaths:
        """Return where the missing files will be by the time that the undo reaches the records that edited them.

        Args:
            selection: What is being undone.
            paths: The paths that the undo is limited to, or None.
        """
        # Newer records are reversed first, so their renames will have been reversed too.
        reversed_too = frozenset(
            record.sequence
            for record, body in zip(selection.records, selection.bodies, strict=True)
            if paths is None or any(enclosing(delta.path, paths) for delta in body.deltas)
        )
        new_paths: NewPaths = {}
        for record, path in missing_files(self._filesystem, selection):
            new_path = self._follow(record, path, without=reversed_too)
            if new_path is not None and new_path != path:
                new_paths.setdefault(record.sequence, {})[path] = new_path
        return new_paths

    def other_names(self, record: RecordRow, delta: Delta) -> list[str]:
        """Return the other paths by which a caller could mean the file that a delta edited.

        These are its path now, if it has been renamed; and, in an undo that followed it, its path before that.
        """
        if not is_file_edit(delta):
            return []
        names = self._names_before_undo(record, delta.path)
        if _is_missing(self._filesystem, delta.path):
            new_path = self._follow(record, delta.path)
            if new_path is not None:
                return [*names, new_path]
        return names

    def with_old_names(self, paths: Collection[str], selection: Selection) -> set[str]:
        """Return the named paths, and the paths that history has for the renamed files among them."""
        named = set(paths)
        for record, body in selection.joined:
            for delta in body.deltas:
                names = [delta.path, *self.other_names(record, delta)]
                if len(names) > 1 and any(enclosing(name, paths) for name in names):
                    named.add(delta.path)
                    # A redo puts the original edit back in effect only at the paths that it lists.
                    named.update(self._names_before_undo(record, delta.path))
        return named

    def _names_before_undo(self, record: RecordRow, path: str) -> list[str]:
        """If a record is an undo that followed a file to `path`, return the paths that it followed it from."""
        if record.kind != RecordKind.UNDO:
            return []
        if record.sequence not in self._former_names:
            self._former_names[record.sequence] = self._find_former_names(record)
        by_current_path = self._former_names[record.sequence]
        if not by_current_path:
            return []
        current_path = self._follow(record, path) or path
        return [name for name in by_current_path.get(current_path, ()) if name != path]

    def _find_former_names(self, undo: RecordRow) -> dict[str, list[str]]:
        """Return the paths that the records which an undo reversed have for renamed files, by their paths now."""
        records = self._store.records
        undone = [sequence for sequence, by in records.all_reversals() if by == undo.sequence]
        names: dict[str, list[str]] = {}
        for sequence in undone:
            for record in records.scan(sequence - 1, sequence + 1, backward=False):
                for path, _, _ in filter(is_file_edit, records.body(sequence).deltas):
                    current_path = self._follow(record, path)
                    if current_path is not None and current_path != path:
                        names.setdefault(current_path, []).append(path)
        return names

    def _follow(self, record: RecordRow, path: str, without: frozenset[int] = frozenset()) -> str | None:
        if record.sequence not in self._unrecorded:
            self._unrecorded[record.sequence] = _UnrecordedFiles(
                self._store, self._filesystem, self._history, record
            )
        unrecorded = self._unrecorded[record.sequence]
        return self._history.follow(path, record.sequence, without=without, unrecorded=unrecorded)


class _UnrecordedFiles:
    """The files that are newer than a record's step, in directories that no snapshot had reached by then.

    An edit does not walk the tree, and the first snapshot records no additions. So if an edit came before
    the first snapshot, only a file's times can tell whether it was there already.
    """

    def __init__(
        self, store: Store, filesystem: FileSystem, history: RenameHistory, record: RecordRow
    ) -> None:
        self._store = store
        self._filesystem = filesystem
        self._history = history
        self._record = record

    def additions(self) -> Iterator[Delta]:
        """Yield an addition for each of the files, with the content that it had when it was first seen."""
        step = None if self._record.step is None else self._store.steps.get(self._record.step)
        if step is None:
            return
        trees = self._store.trees
        first_changes = self._history.first_changes(self._record.sequence)
        latest = self._store.last_known_tree()
        for top, before, _ in diff_trees(trees, step.after, latest):
            subtree = trees.lookup(latest, top) if _is_unreached(before) else None
            if subtree is None:
                continue
            for path, entry in flatten(trees, subtree, top):
                is_unchanged_file = is_saved_file(entry) and path not in first_changes
                if is_unchanged_file and self._is_newer(path, int(step.time * 1e9)):
                    yield Delta(path, None, entry)

        # The times of a file that has changed since say nothing. But an undo can be the first to change a file
        # only by following a rename to it, and so that undo has checked them.
        records = self._store.records.scan(self._record.sequence, backward=False)
        undos = {row.sequence for row in records if row.kind == RecordKind.UNDO}
        for path, (sequence, delta) in first_changes.items():
            if sequence in undos and is_file_edit(delta) and _is_unreached(trees.lookup(step.after, path)):
                yield Delta(path, None, delta.before)

    def appeared_with_removal(self, path: str, removed: str, sequence: int) -> bool:
        """Return False if a stored tree shows a file beside the removed one, or the removal without the file."""
        trees = self._store.trees
        for tree_sequence, tree in self._later_trees:
            entry = trees.lookup(tree, path)
            if not is_saved_file(trees.lookup(tree, removed)):
                if _is_unreached(entry):
                    return False
            elif tree_sequence < sequence and is_saved_file(entry):
                return False
        return True

    @cached_property
    def _later_trees(self) -> list[tuple[int, Entry]]:
        """The trees of the later checkpoints and steps, each with the number of the last record before that."""
        found = [(row.sequence, row.tree) for row in self._store.checkpoints.all()]
        for step in self._store.steps.all():
            found += [(step.sequence, step.before), (step.sequence, step.after)]
        return [(sequence, tree) for sequence, tree in found if sequence >= self._record.sequence]

    def _is_newer(self, path: str, time_ns: int) -> bool:
        """Return whether a file was written or renamed after a time, and is not known to have been made before.

        An edit replaces its file, so the edited file counts as made by the step.
        """
        with contextlib.suppress(OSError):
            if self._filesystem.stat(path).ctime_ns >= time_ns:
                return not 0 < born_ns(self._filesystem, path) < time_ns - _CLOCK_LAG_NS
        return False
