"""Filling in the paths that a revision's tree had not reached, from the records that came after it.

An edit reads only the paths that it needs, so until the first walk a step's trees know little. The first later
record that names such a path says what was there. A restore deletes whatever is taken for absent, so a path stays
unknown wherever there is a reason for doubt:

- Only a step shows that a path was absent. A file that merely appeared may have been renamed from an unseen one.
- Nothing is learned past a gap in the records, because the dropped ones may have named the path first.
- Nothing is learned from a record whose contents are not kept, nor from later ones about the same paths.
- A name that the revision's tree lists is never absent, and nor is a mount point or a directory above one.

What another program did to a path before treehold first saw it is in no record, and counts as older than the revision.
"""

import contextlib

from treehold._cache import LruCache
from treehold._errors import CorruptStoreError, DiskFullError
from treehold._objects.diff import omissions
from treehold._objects.entry import UNSEEN, Delta, Entry, ExclusionReason, is_saved_directory
from treehold._paths.names import ROOT, enclosing, parent, self_and_ancestors, split
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, Recording, RecordRow
from treehold._store.tables.scope import WORKSPACE

_MAX_REMEMBERED_TREES = 1000
_is_partial_by_id: LruCache[bytes, bool] = LruCache(_MAX_REMEMBERED_TREES)
"""An id is a hash of the content, so one cache serves every store."""


def backfill(store: Store, tree: Entry, sequence: int) -> Entry:
    """Return a revision's tree, with what the records after `sequence` say of the paths that it had not reached.

    No write lock is needed. The new trees are stored, but no row names them, so the next compaction deletes them.
    They are also put in the tree cache, which serves a reader that such a compaction overtakes.
    """
    try:
        if not _is_partial(store, tree):
            return tree
        with store.gc_lock(shared=True):
            found = _Backfill(store, tree, sequence).find()
            if not found:
                return tree
            trees = store.builder()
            filled = trees.graft(tree, found)
            with contextlib.suppress(DiskFullError):  # History must stay readable on a full disk.
                trees.buffer.flush()
            return filled
    except CorruptStoreError:
        return tree  # Damage to later history must not hide what the revision itself holds.


def _is_partial(store: Store, tree: Entry) -> bool:
    """Return whether a tree has a part that no scan had reached."""
    if not tree.id:
        return _is_unreached(tree)
    is_partial = _is_partial_by_id.get(tree.id)
    if is_partial is None:
        is_partial = any(reason is ExclusionReason.NOT_REACHED for _, reason in omissions(store.trees, tree))
        _is_partial_by_id.put(tree.id, is_partial)
    return is_partial


class _Backfill:
    """One pass over the records after a revision, oldest first."""

    def __init__(self, store: Store, tree: Entry, sequence: int) -> None:
        self._store = store.with_scope(WORKSPACE)
        self._trees = store.trees
        self._tree = tree
        self._sequence = sequence
        # This is read before the records, so that they include every change that led to it.
        self._state = store.state.get()
        self._mount_paths = {path for point in self._state.points for path in self_and_ancestors(point)}
        self._found: dict[str, Entry | None] = {}
        # Later records say nothing about the revision at these paths, or beneath them.
        self._closed: set[str] = set()
        # Directories that a step removed after listing them whole, so that no name in them has gone unseen.
        self._emptied: set[str] = set()

    def find(self) -> dict[str, Entry | None]:
        """Return the entry of each unreached path that the records tell of. Directories are shallow."""
        last = self._store.records.last_sequence()
        position = self._sequence
        for record in self._store.records.scan(position, last + 1, backward=False):
            if not self._store.records.are_neighbours(position, record.sequence):
                break
            position = record.sequence
            self._read(record)
        if self._store.records.are_neighbours(position, last + 1):
            # A directory that no record names is still as it was.
            for directory in {parent(path) for path in self._found if path != ROOT}:
                self._learn_from_tree(self._state.latest, directory, may_be_absent=False)
        # Grafting would make up a mode for a directory that is still unknown, and a restore would apply it.
        return {path: entry for path, entry in self._found.items() if self._has_known_ancestors(path)}

    def _read(self, record: RecordRow) -> None:
        """Learn what a record says of the paths that it is the first to name."""
        body = self._store.records.body(record.sequence)
        if record.recording != Recording.FULL:
            self._closed.update(delta.path for delta in body.deltas)
            return

        if record.step is None:
            for path, before, _ in body.deltas:
                if before is not None and self._is_open(path):
                    self._found[path] = before
        else:
            step = self._store.steps.get(record.step)
            if step is not None and step.sequence >= self._sequence:
                self._closed.update(_arrivals_of_unsaved(body))
                # Unlike the deltas, the step's tree has the directories above them, and says which are ignored.
                for delta in body.deltas:
                    self._learn_from_tree(step.before, delta.path, may_be_absent=True)
                    if self._is_removed_whole(step.before, delta):
                        self._emptied.add(delta.path)

        for delta in body.deltas:
            if delta.path in self._emptied and not self._is_unknown(delta.path):
                continue
            # A directory that comes or goes takes along the names in it that nobody has seen.
            if not _stays_a_directory(delta) or self._is_open(delta.path):
                self._closed.add(delta.path)

    def _learn_from_tree(self, later: Entry, path: str, *, may_be_absent: bool) -> None:
        """Take a path and the directories above it from a later tree, wherever they are still unknown."""
        if not self._is_unknown(path) or enclosing(path, self._closed):
            return
        for ancestor in reversed(list(self_and_ancestors(path))):
            entry = self._trees.lookup(later, ancestor)
            if _is_unreached(entry):
                return
            if self._is_unknown(ancestor):
                if entry is not None:
                    self._found[ancestor] = entry.shallow()
                elif may_be_absent and not self._has_existed(ancestor):
                    self._found[ancestor] = None
            was_emptied = ancestor in self._emptied and (entry is None or not entry.is_directory)
            if not (is_saved_directory(entry) or was_emptied):
                return

    def _is_removed_whole(self, tree_before: Entry, delta: Delta) -> bool:
        """Return whether a delta removes a directory whose every name was known."""
        if delta.before is None or not delta.before.is_directory:
            return False
        if delta.after is not None and delta.after.is_directory:
            return False
        directory = self._trees.lookup(tree_before, delta.path) or UNSEEN
        return is_saved_directory(directory) and self._trees.read(directory.id).absent is None

    def _is_unknown(self, path: str) -> bool:
        return path not in self._found and _is_unreached(self._trees.lookup(self._tree, path))

    def _is_open(self, path: str) -> bool:
        return self._is_unknown(path) and not enclosing(path, self._closed)

    def _has_existed(self, path: str) -> bool:
        """Return whether an unreached path is known to have been there, because it was listed or is mounted."""
        if path in self._mount_paths or path == ROOT:
            return True
        directory_path, name = split(path)
        directory = self._trees.lookup(self._tree, directory_path) or UNSEEN
        return bool(directory.id) and name in self._trees.read(directory.id).entries

    def _has_known_ancestors(self, path: str) -> bool:
        return path == ROOT or not any(map(self._is_unknown, self_and_ancestors(parent(path))))


def _arrivals_of_unsaved(body: RecordBody) -> set[str]:
    """Return the new paths that hold older content, which a restore could not put back where it came from."""
    unsaved = {path for path, before, _ in body.deltas if before is not None and not before.is_saved}
    arrivals = {*body.brought_in, *(move.destination for move in body.moves if move.source in unsaved)}
    added = {delta.path for delta in body.deltas if delta.before is None}
    return {ancestor for path in arrivals for ancestor in self_and_ancestors(path) if ancestor in added}


def _stays_a_directory(delta: Delta) -> bool:
    return all(
        side is not None and side.is_directory and side.is_saved for side in (delta.before, delta.after)
    )


def _is_unreached(entry: Entry | None) -> bool:
    return entry is not None and entry.exclusion is ExclusionReason.NOT_REACHED
