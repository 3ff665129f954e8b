"""Finding the files that a step edited and that have been renamed since, so that undo can follow them.

`_history/follow_renames.py` does the following. This module decides which files to ask it about.
"""

import contextlib
import stat
from collections.abc import Collection, Iterator

from treehold._fs.capabilities import born_ns
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem
from treehold._history.follow_renames import RenameHistory
from treehold._objects.diff import diff_trees, flatten
from treehold._objects.entry import Delta, ExclusionReason, Kind, is_saved_file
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


class RenamedFiles:
    """Tells the other names of the files that records edited.

    Use one for a single undo, under the write lock. It knows a rename only once a snapshot has recorded it.
    """

    def __init__(self, store: Store, filesystem: FileSystem) -> None:
        self._store = store
        self._filesystem = filesystem
        self._history = RenameHistory(store, by_content=True)
        self._former_names: dict[int, dict[str, list[str]]] = {}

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
        return self._history.follow(
            path, record.sequence, without=without, unrecorded=lambda: self._unrecorded_additions(record)
        )

    def _unrecorded_additions(self, record: RecordRow) -> Iterator[Delta]:
        """Yield the files that are newer than a record's step, in directories that no snapshot had reached by then.

        An edit does not walk the tree, and the first snapshot records no additions. So if an edit came before
        the first snapshot, only a file's times can tell whether it was there already.
        """
        step = None if record.step is None else self._store.steps.get(record.step)
        if step is None:
            return
        trees = self._store.trees
        latest = self._store.state.get().latest
        for top, before, _ in diff_trees(trees, step.after, latest):
            if before is None or before.exclusion is not ExclusionReason.NOT_REACHED:
                continue
            subtree = trees.lookup(latest, top)
            if subtree is None:
                continue
            for path, entry in flatten(trees, subtree, top):
                is_new = is_saved_file(entry) and self._is_newer(path, int(step.time * 1e9))
                if is_new and not self._history.has_changed(path, after=record.sequence):
                    yield Delta(path, None, entry)

    def _is_newer(self, path: str, time_ns: int) -> bool:
        """Return whether a file was written or renamed after a time, and is not known to have been made before.

        An edit replaces its file, so the edited file counts as made by the step.
        """
        with contextlib.suppress(OSError):
            if self._filesystem.stat(path).ctime_ns >= time_ns:
                return not 0 < born_ns(self._filesystem, path) < time_ns - _CLOCK_LAG_NS
        return False
