"""Turning the differences between two snapshots into records of history.

An *interval* is a stretch of time, such as the body of `Workspace.record`, whose outside changes belong to a step.
`attribution.py` decides which open interval has each change. An interval's record has the extra detail that undo
needs. Other changes belong to nobody.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import IgnoreStatus
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import DiskView
from treehold._errors import TreeholdError
from treehold._fs.capabilities import born_ns
from treehold._fs.protocol import FileSystem
from treehold._objects.diff import flatten
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind, Move, kind_of, same_entry
from treehold._paths.names import ROOT, enclosing, is_repository_name, is_within, parent, relocate, split
from treehold._snapshot.attribution import attribute_changes
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, Recording, RecordKind, RecordRow
from treehold._store.tables.steps import Interval, StepRow


class NewRecord(NamedTuple):
    """A record that is not in the store yet."""

    row: RecordRow
    body: RecordBody
    interval: Interval | None
    """The interval that it belongs to, if any."""


def interval_record(step: StepRow, interval: Interval, *, uncertain: bool) -> RecordRow:
    """Return the row of a record for changes that were made during an interval of a step."""
    return RecordRow(
        RecordKind.OUTSIDE,
        step.number,
        step.author,
        changed=True,
        uncertain=uncertain,
        interval=interval.claim,
        recording=step.recording,
    )


class OutsideChangeRecorder:
    """Makes the records of outside changes. The write lock must be held while it is used."""

    def __init__(
        self,
        filesystem: FileSystem,
        store: Store,
        new_disk_cache: Callable[[], DiskCache],
        recording: Recording,
    ) -> None:
        self._filesystem = filesystem
        self._store = store
        self._new_disk_cache = new_disk_cache
        self._recording = recording

    def build_records(self, old_tree: Entry, deltas: list[Delta]) -> list[NewRecord]:
        """Return the records for the deltas from `old_tree` to the disk: one for each owner of some of them.

        The caller adds them to the store.
        """
        deltas = list(filter(_is_worth_recording, deltas))
        if not deltas:
            return []
        intervals = self._store.steps.intervals()
        placeholders = {path for each in intervals if each.evidence for path in each.evidence.placeholders}
        if placeholders:
            deltas = [
                delta
                for delta in deltas
                if delta.path not in placeholders or not is_absent_or_empty(self._filesystem, delta.path)
            ]
            if not deltas:
                return []

        records = []
        find_moves = functools.partial(_renames_by_identity, self._filesystem)
        for interval, own_deltas, is_overlapping in attribute_changes(deltas, intervals, find_moves):
            if interval is None:
                record = self._unowned_record(own_deltas)
            else:
                record = self.record_of(interval, old_tree, own_deltas, is_overlapping=is_overlapping)
            if record is not None:
                records.append(record)
        return records

    def record_of(
        self, interval: Interval, old_tree: Entry, deltas: list[Delta], *, is_overlapping: bool = False
    ) -> NewRecord | None:
        """Return the record of some deltas that belong to an interval, or None if there is nothing to record."""
        step = self._store.steps.get(interval.step)
        if step is None:
            return self._unowned_record(deltas)

        # The interval's own saved files are recorded when it ends, by `record_saved_files`.
        deltas = [delta for delta in deltas if delta.path not in interval.saved]
        moves = _renames_by_identity(self._filesystem, deltas)
        deltas = _drop_uncovered_by_renames(deltas, moves)
        deltas = self._expand_newly_ignored(old_tree, deltas)
        body = RecordBody(deltas, moves, self._files_moved_in(deltas, moves, interval.began_ns))
        has_died = not self._store.locks.is_claimed(interval.claim)
        row = interval_record(step, interval, uncertain=has_died or interval.is_uncertain)
        row.changed = any(map(body.concerns_undo, deltas))
        row.overlapping = is_overlapping
        return NewRecord(row, body, interval)

    def save_ignored_files(self, tree: Entry, paths: Iterable[str]) -> dict[str, Entry | None]:
        """Save those of these files that `tree` omits, so that an interval can tell what becomes of them.

        Return the saved entries by their real paths, with None for a file that is absent. Files that are too
        large, or cannot be read, are left out.
        """
        disk = self._new_disk_cache()
        saved: dict[str, Entry | None] = {}
        for given_path in paths:
            with contextlib.suppress(TreeholdError, OSError):
                path = resolve_links(DiskView(self._filesystem), given_path, disk.layout, follow_last=True)
                known = disk.trees.lookup(tree, path)
                if known is None or known.is_saved or known.is_internal:
                    continue
                entry = disk.entry(path)
                if entry is None:
                    saved[path] = None
                elif entry.kind is Kind.FILE and _fits_size_limit(disk, path, entry):
                    entry = disk.save_entry(path)
                    if entry.id:
                        saved[path] = entry
        disk.trees.buffer.flush()
        return saved

    def record_saved_files(self, interval: Interval, *, uncertain: bool) -> None:
        """Record what has become of the files that `save_ignored_files` saved for an interval."""
        if not interval.saved:
            return
        step = self._store.steps.get(interval.step)
        if step is None:
            return
        disk = self._new_disk_cache()
        deltas = []
        for path, before in interval.saved.items():
            with contextlib.suppress(TreeholdError, OSError):
                after = disk.entry(path)
                if after is not None and not after.is_directory:
                    after = disk.save_entry(path)
                if not same_entry(before, after):
                    deltas.append(Delta(path, before, after))
        if deltas:
            disk.trees.buffer.flush()
            row = interval_record(step, interval, uncertain=uncertain or interval.is_background)
            row.is_of_saved_files = True
            self._store.records.add(row, RecordBody(deltas, moves=[]))

    def _unowned_record(self, deltas: list[Delta]) -> NewRecord | None:
        """Return the record for changes that belong to no step. It says nothing of omitted entries."""
        changes = [delta for delta in deltas if delta.is_change]
        if not changes:
            return None
        row = RecordRow(RecordKind.OUTSIDE, step=None, author=None, changed=True, recording=self._recording)
        return NewRecord(row, RecordBody(changes, moves=[]), interval=None)

    def _expand_newly_ignored(self, old_tree: Entry, deltas: list[Delta]) -> list[Delta]:
        """Replace the delta of each saved path that has become ignored with the real changes at and beneath it.

        Otherwise a step could hide what it did to saved files by also adding them to `.gitignore`.
        """
        expanded = []
        disk = None
        for delta in deltas:
            if not _has_become_ignored(delta):
                expanded.append(delta)
                continue
            if disk is None:
                disk = self._new_disk_cache()
            # A delta's directories are shallow, so the children have to come from the tree.
            old_subtree = self._store.trees.lookup(old_tree, delta.path) or delta.before
            assert old_subtree is not None
            for path, before in flatten(self._store.trees, old_subtree, delta.path):
                if before.is_saved:
                    inner = Delta(path, before, _save_despite_ignore(disk, path, before))
                    if inner.is_change or not inner.is_known:
                        expanded.append(inner)
        if disk is not None:
            disk.trees.buffer.flush()
        return expanded

    def _files_moved_in(self, deltas: list[Delta], moves: list[Move], began_ns: int) -> list[str]:
        """Return the added files that are older than the interval.

        They were moved in from somewhere that is not saved, so they may exist nowhere else.
        """
        old_ids = {delta.before.id for delta in deltas if delta.before is not None}
        move_destinations = {move.destination for move in moves}
        moved_in = []
        for path, _, after in deltas:
            if after is None or after.kind is not Kind.FILE or not after.id or after.id in old_ids:
                continue
            if enclosing(path, move_destinations):
                continue
            with contextlib.suppress(OSError):
                stat = self._filesystem.stat(path)
                # One that was written since may be a saved file that was renamed and then edited.
                is_untouched = stat.links == 1 and stat.mtime_ns < began_ns
                if is_untouched and 0 < born_ns(self._filesystem, path) < began_ns:
                    moved_in.append(path)
        return moved_in


def is_absent_or_empty(filesystem: FileSystem, path: str) -> bool:
    """Return whether there is nothing at a path but, at most, an empty directory or an empty file."""
    try:
        stat = filesystem.stat(path)
        kind = kind_of(stat.mode)
        if kind is Kind.DIRECTORY:
            return not filesystem.scan(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return kind is Kind.FILE and stat.size == 0


def _is_worth_recording(delta: Delta) -> bool:
    """Return whether a delta belongs in history.

    The first scan of a region does not, and nor does a saved entry that only becomes ignored or visible.
    """
    for entry in (delta.before, delta.after):
        if entry is not None and entry.exclusion is ExclusionReason.NOT_REACHED:
            return False
    return delta.is_change or not delta.is_known


def _has_become_ignored(delta: Delta) -> bool:
    """Return whether a saved entry has given way to an ignored one of the same kind, which is not saved."""
    _, before, after = delta
    if before is None or after is None or before.kind is not after.kind:
        return False
    return before.is_saved and after.exclusion is ExclusionReason.IGNORED and not after.id


def _fits_size_limit(disk: DiskCache, path: str, entry: Entry) -> bool:
    limit = disk.coverage.options_at(path).max_file_size
    return limit is None or entry.size <= limit


def _save_despite_ignore(disk: DiskCache, path: str, before: Entry) -> Entry | None:
    """Return the entry that a newly ignored path would have now, had it stayed covered.

    The `ignore` option and the size limit still apply.
    """
    try:
        entry = disk.entry(path)
    except TreeholdError:
        return Entry(before.kind, before.mode, exclusion=ExclusionReason.UNREADABLE)
    if entry is None:
        return None
    if entry.id:
        return entry.with_exclusion(before.exclusion)
    if entry.is_directory:
        return Entry(entry.kind, entry.mode) if before.is_directory else entry
    is_excluded = disk.coverage.status_of(path, is_directory=False) is IgnoreStatus.EXCLUDED
    if not is_excluded and _fits_size_limit(disk, path, entry):
        with contextlib.suppress(TreeholdError):
            saved = disk.save_entry(path)
            return saved.with_exclusion(before.exclusion) if saved.id else saved
    return entry


def _drop_uncovered_by_renames(deltas: list[Delta], moves: list[Move]) -> list[Delta]:
    """Drop the additions inside an omitted directory that a rename has made covered. Those files are not new."""
    omitted_directories = {
        path
        for path, before, _ in deltas
        if before is not None and before.is_directory and not before.is_saved
    }
    revealed = set()
    for source, destination in moves:
        for path in omitted_directories:
            if is_within(path, source):
                revealed.add(relocate(path, source, destination))
    if not revealed:
        return deltas

    move_destinations = {move.destination for move in moves}

    def was_only_revealed(delta: Delta) -> bool:
        is_addition = delta.before is None and delta.path not in move_destinations
        return is_addition and enclosing(parent(delta.path), revealed) is not None

    return [delta for delta in deltas if not was_only_revealed(delta)]


def _renames_by_identity(filesystem: FileSystem, deltas: list[Delta]) -> list[Move]:
    """Return the renames of omitted entries, found by their identities.

    Their content was never saved, so renaming them back is all that undo can do for them. A rename from or to a
    `.git` is left out.
    """
    departed = {}
    for path, before, after in deltas:
        if before is not None and before.identity and (after is None or after.identity != before.identity):
            departed[before.identity] = path
    if not departed:
        return []

    arrivals = _paths_by_identity(filesystem, deltas)
    removed = {delta.path for delta in deltas if delta.after is None}
    added = {delta.path for delta in deltas if delta.before is None}
    destination_of: dict[str, str] = {}
    destinations: set[str] = set()
    for identity, source in departed.items():
        new_paths = arrivals.get(identity)
        if new_paths is None or source in new_paths:
            continue
        own_move = Move(source, new_paths[0])
        move = _outermost_move(own_move, removed, added)
        if destination_of.get(move.source) == move.destination:
            continue  # another entry in that directory has shown the same rename
        if move.source in destination_of or move.destination in destinations:
            move = own_move  # the directory's entries went to different directories, or came from several
        if not any(is_repository_name(split(path)[1]) for path in move):
            destination_of[move.source] = move.destination
            destinations.add(move.destination)
    return [Move(source, destination) for source, destination in destination_of.items()]


def _paths_by_identity(filesystem: FileSystem, deltas: list[Delta]) -> dict[str, list[str]]:
    """Group the changed paths that exist by their identities. Hard links share one."""
    paths: dict[str, list[str]] = {}
    for path, _, after in deltas:
        if after is not None:
            with contextlib.suppress(OSError):
                identity = after.identity or filesystem.identify(path)
                paths.setdefault(identity, []).append(path)
    return paths


def _outermost_move(move: Move, removed: set[str], added: set[str]) -> Move:
    """Return the rename of the outermost directory that explains a move, or else the move itself.

    An entry that kept its name, in a directory that went while another came, moved with that directory.
    """
    while True:
        old_parent, old_name = split(move.source)
        new_parent, new_name = split(move.destination)
        if old_name != new_name or old_parent == ROOT or old_parent not in removed or new_parent not in added:
            return move
        move = Move(old_parent, new_parent)
