"""Turning the differences between two observations into a record, and deciding whose it is."""

import contextlib
from collections.abc import Callable, Iterable

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import IgnoreStatus
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import DiskView
from treehold._errors import TreeholdError
from treehold._fs.capabilities import born_ns
from treehold._fs.protocol import FileSystem
from treehold._objects.diff import flatten
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind, Move, same_entry
from treehold._paths.names import ROOT, enclosing, is_repository_name, is_within, parent, relocate, split
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, Recording, RecordKind, RecordRow
from treehold._store.tables.steps import Interval


class OutsideChangeRecorder:
    def __init__(
        self, filesystem: FileSystem, store: Store, disk: Callable[[], DiskCache], recording: Recording
    ) -> None:
        self._filesystem = filesystem
        self._store = store
        self._disk = disk
        self._recording = recording

    def record_of(self, old: Entry, deltas: list[Delta]) -> tuple[RecordRow, RecordBody] | None:
        """`deltas` lead from the tree `old` to now."""
        deltas = list(filter(_is_news, deltas))
        intervals = self._store.steps.intervals() if deltas else []
        step = self._store.steps.get(intervals[-1].step) if intervals else None
        if step is None:
            changes = [delta for delta in deltas if delta.is_change]
            row = RecordRow(RecordKind.OUTSIDE, None, None, True, recording=self._recording)
            return (row, RecordBody(changes, [])) if changes else None
        deltas = [each for each in deltas if each.path not in intervals[-1].saved]
        moves = _renames_by_identity(self._filesystem, deltas)
        deltas = self._with_veiled(old, _without_unmasked(deltas, moves))
        body = RecordBody(deltas, moves, self._brought_in(deltas, moves, intervals[-1].began_ns))
        row = RecordRow(
            RecordKind.OUTSIDE,
            step.number,
            step.author,
            any(map(body.concerns_undo, deltas)),
            recording=step.recording,
        )
        row.interval = intervals[-1].claim
        row.uncertain = not self._store.locks.is_claimed(intervals[-1].claim)
        row.overlapping = any(interval.step != step.number for interval in intervals)
        return row, body

    def save_ignored_files(self, tree: Entry, paths: Iterable[str]) -> dict[str, Entry | None]:
        """Save those of these files that `tree` omits, so that an interval can tell what becomes of them."""
        disk, found = self._disk(), dict[str, Entry | None]()
        for named in paths:
            with contextlib.suppress(TreeholdError, OSError):
                path = resolve_links(DiskView(self._filesystem), named, disk.layout, follow_last=True)
                known, limit = disk.trees.lookup(tree, path), disk.coverage.options_at(path).max_file_size
                if known is None or known.is_saved or known.is_internal:
                    continue
                if (entry := disk.entry(path)) is None:
                    found[path] = None
                elif (
                    entry.kind is Kind.FILE
                    and (limit is None or entry.size <= limit)
                    and disk.save_entry(path).id
                ):
                    found[path] = disk.save_entry(path)
        disk.trees.buffer.flush()
        return found

    def record_saved_files(self, interval: Interval, *, uncertain: bool) -> None:
        if not interval.saved or (step := self._store.steps.get(interval.step)) is None:
            return
        disk, deltas = self._disk(), []
        for path, before in interval.saved.items():
            with contextlib.suppress(TreeholdError, OSError):
                entry = disk.entry(path)
                after = entry if entry is None or entry.is_directory else disk.save_entry(path)
                deltas += [Delta(path, before, after)] * (not same_entry(before, after))
        if deltas:
            disk.trees.buffer.flush()
            row = RecordRow(
                RecordKind.OUTSIDE, step.number, step.author, True, uncertain, recording=step.recording
            )
            self._store.records.add(row, RecordBody(deltas, []))

    def _with_veiled(self, old: Entry, deltas: list[Delta]) -> list[Delta]:
        """A step cannot hide what it did to saved files by also making them ignored."""
        result, disk = [], None
        for delta in deltas:
            path, before, after = delta
            if (
                before
                and after
                and before.is_saved
                and after.exclusion is ExclusionReason.IGNORED
                and not after.id
                and before.kind is after.kind
            ):
                disk = disk or self._disk()
                whole = self._store.trees.lookup(old, path) or before
                looked = (
                    Delta(inner, was, _saved_now(disk, inner, was))
                    for inner, was in flatten(self._store.trees, whole, path)
                    if was.is_saved
                )
                result += [each for each in looked if each.is_change or not each.is_known]
            else:
                result.append(delta)
        if disk is not None:
            disk.trees.buffer.flush()
        return result

    def _brought_in(self, deltas: list[Delta], moves: list[Move], began_ns: int) -> list[str]:
        """The added files that are older than the interval: they were moved in from where we do not look."""
        known, carried = (
            {before.id for _, before, _ in deltas if before},
            {move.destination for move in moves},
        )
        paths = []
        for path, _, after in deltas:
            if (
                after
                and after.kind is Kind.FILE
                and after.id
                and after.id not in known
                and not enclosing(path, carried)
            ):
                with contextlib.suppress(OSError):
                    found = self._filesystem.stat(path)
                    # One that was written since may be a saved file that was renamed and then edited.
                    if (
                        found.links == 1
                        and found.mtime_ns < began_ns
                        and 0 < born_ns(self._filesystem, path) < began_ns
                    ):
                        paths.append(path)
        return paths


def _saved_now(disk: DiskCache, path: str, was: Entry) -> Entry | None:
    try:
        entry = disk.entry(path)
    except TreeholdError:
        return Entry(was.kind, was.mode, exclusion=ExclusionReason.UNREADABLE)
    if entry is None or entry.id:
        return entry and entry.with_exclusion(was.exclusion)
    if entry.is_directory:
        return Entry(entry.kind, entry.mode) if was.is_directory else entry
    limit = disk.coverage.options_at(path).max_file_size
    is_excluded = disk.coverage.status_of(path, False) is IgnoreStatus.EXCLUDED
    if not is_excluded and (limit is None or entry.size <= limit):
        with contextlib.suppress(TreeholdError):
            saved = disk.save_entry(path)
            return saved.with_exclusion(was.exclusion) if saved.id else saved
    return entry


def _is_news(delta: Delta) -> bool:
    """The first look at a region is not, nor is a saved entry becoming ignored or visible."""
    if any(
        side is not None and side.exclusion is ExclusionReason.NOT_REACHED
        for side in (delta.before, delta.after)
    ):
        return False
    return delta.is_change or not delta.is_known


def _without_unmasked(deltas: list[Delta], moves: list[Move]) -> list[Delta]:
    """What an omitted directory held is not new just because a rename has brought it into view."""
    omitted = {
        path
        for path, before, _ in deltas
        if before is not None and before.is_directory and not before.is_saved
    }
    unveiled = {
        relocate(path, source, destination)
        for source, destination in moves
        for path in omitted
        if is_within(path, source)
    }
    ends = {move.destination for move in moves}
    if not unveiled:
        return deltas
    return [
        each
        for each in deltas
        if each.before or each.path in ends or not enclosing(parent(each.path), unveiled)
    ]


def _renames_by_identity(filesystem: FileSystem, deltas: list[Delta]) -> list[Move]:
    left = {
        before.identity: path
        for path, before, after in deltas
        if before is not None and before.identity and (after is None or after.identity != before.identity)
    }
    if not left:
        return []
    arrived: dict[str, list[str]] = {}
    for path, _, after in deltas:
        if after is not None:
            with contextlib.suppress(OSError):
                arrived.setdefault(after.identity or filesystem.identify(path), []).append(path)
    removed = {path for path, _, after in deltas if after is None}
    added = {path for path, before, _ in deltas if before is None}
    moves: dict[str, str] = {}
    destinations: set[str] = set()
    for identity, source in left.items():
        places = arrived.get(identity, [source])
        if source not in places:
            move = _outermost(Move(source, places[0]), removed, added)
            if moves.get(move.source) == move.destination:
                continue
            if move.source in moves or move.destination in destinations:
                move = Move(source, places[0])
            if not any(is_repository_name(split(end)[1]) for end in move):
                moves[move.source] = move.destination
                destinations.add(move.destination)
    return [Move(*ends) for ends in moves.items()]


def _outermost(move: Move, removed: set[str], added: set[str]) -> Move:
    """An entry that kept its name, in a directory that went while another came, moved with that directory."""
    while True:
        (old_parent, old_name), (new_parent, new_name) = split(move.source), split(move.destination)
        if old_name != new_name or old_parent == ROOT or old_parent not in removed or new_parent not in added:
            return move
        move = Move(old_parent, new_parent)
