"""Turning the differences between two observations into a record, and deciding whose it is."""

import contextlib
from collections.abc import Callable, Iterable

from treehold._errors import TreeholdError
from treehold._fs.protocol import FileSystem, born_ns
from treehold._observe.live import Live
from treehold._observe.renames import find_renames, without_unveiled
from treehold._observe.rules import Verdict
from treehold._observe.views import DiskView, resolve
from treehold._paths.names import enclosing
from treehold._store.compare import flatten
from treehold._store.entries import Cover, Delta, Entry, Kind, Move, same
from treehold._store.records import Body, Recording, RecordKind, RecordRow
from treehold._store.steps import Interval
from treehold._store.store import Store


class Attributor:
    def __init__(
        self, filesystem: FileSystem, store: Store, live: Callable[[], Live], recording: Recording
    ) -> None:
        self._filesystem = filesystem
        self._store = store
        self._live = live
        self._recording = recording

    def record_of(self, old: Entry, deltas: list[Delta]) -> tuple[RecordRow, Body] | None:
        """`deltas` lead from the tree `old` to now."""
        deltas = list(filter(_is_news, deltas))
        intervals = self._store.steps.intervals() if deltas else []
        step = self._store.steps.get(intervals[-1].step) if intervals else None
        if step is None:
            changes = [delta for delta in deltas if delta.is_change]
            row = RecordRow(RecordKind.OUTSIDE, None, None, True, recording=self._recording)
            return (row, Body(changes, [])) if changes else None
        deltas = [each for each in deltas if each.path not in intervals[-1].saved]
        moves = find_renames(self._filesystem, deltas)
        deltas = self._with_veiled(old, without_unveiled(deltas, moves))
        body = Body(deltas, moves, self._brought_in(deltas, moves, intervals[-1].began_ns))
        row = RecordRow(
            RecordKind.OUTSIDE,
            step.number,
            step.author,
            any(map(body.matters, deltas)),
            recording=step.recording,
        )
        row.interval = intervals[-1].claim
        row.uncertain = not self._store.locks.is_claimed(intervals[-1].claim)
        row.overlapping = any(interval.step != step.number for interval in intervals)
        return row, body

    def followed(self, tree: Entry, paths: Iterable[str]) -> dict[str, Entry | None]:
        """Save those of these files that `tree` omits, so that an interval can tell what becomes of them."""
        live, found = self._live(), dict[str, Entry | None]()
        for named in paths:
            with contextlib.suppress(TreeholdError, OSError):
                path = resolve(DiskView(self._filesystem), named, live.layout, follow_last=True)
                known, limit = live.trees.lookup(tree, path), live.coverage.options_at(path).max_file_size
                if known is None or known.is_saved or known.is_internal:
                    continue
                if (entry := live.entry(path)) is None:
                    found[path] = None
                elif (
                    entry.kind is Kind.FILE and (limit is None or entry.size <= limit) and live.saved(path).id
                ):
                    found[path] = live.saved(path)
        live.trees.intake.flush()
        return found

    def record_followed(self, interval: Interval, *, uncertain: bool) -> None:
        if not interval.saved or (step := self._store.steps.get(interval.step)) is None:
            return
        live, deltas = self._live(), []
        for path, before in interval.saved.items():
            with contextlib.suppress(TreeholdError, OSError):
                entry = live.entry(path)
                after = entry if entry is None or entry.is_directory else live.saved(path)
                deltas += [Delta(path, before, after)] * (not same(before, after))
        if deltas:
            live.trees.intake.flush()
            row = RecordRow(
                RecordKind.OUTSIDE, step.number, step.author, True, uncertain, recording=step.recording
            )
            self._store.records.add(row, Body(deltas, []))

    def _with_veiled(self, old: Entry, deltas: list[Delta]) -> list[Delta]:
        """A step cannot hide what it did to saved files by also making them ignored."""
        result, live = [], None
        for delta in deltas:
            path, before, after = delta
            if (
                before
                and after
                and before.is_saved
                and after.cover is Cover.IGNORED
                and not after.id
                and before.kind is after.kind
            ):
                live = live or self._live()
                whole = self._store.trees.lookup(old, path) or before
                looked = (
                    Delta(inner, was, _saved_now(live, inner, was))
                    for inner, was in flatten(self._store.trees, whole, path)
                    if was.is_saved
                )
                result += [each for each in looked if each.is_change or not each.is_known]
            else:
                result.append(delta)
        if live is not None:
            live.trees.intake.flush()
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


def _saved_now(live: Live, path: str, was: Entry) -> Entry | None:
    try:
        entry = live.entry(path)
    except TreeholdError:
        return Entry(was.kind, was.mode, cover=Cover.UNREADABLE)
    if entry is None or entry.id:
        return entry and entry.with_cover(was.cover)
    if entry.is_directory:
        return Entry(entry.kind, entry.mode) if was.is_directory else entry
    limit = live.coverage.options_at(path).max_file_size
    is_excluded = live.coverage.verdict_on(path, False) is Verdict.EXCLUDED
    if not is_excluded and (limit is None or entry.size <= limit):
        with contextlib.suppress(TreeholdError):
            saved = live.saved(path)
            return saved.with_cover(was.cover) if saved.id else saved
    return entry


def _is_news(delta: Delta) -> bool:
    """The first look at a region is not, nor is a saved entry becoming ignored or visible."""
    if any(side is not None and side.cover is Cover.NOT_REACHED for side in (delta.before, delta.after)):
        return False
    return delta.is_change or not delta.is_known
