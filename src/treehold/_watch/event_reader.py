"""Turning a span of history into the events that a subscriber asked for."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from treehold._errors import CorruptStoreError, InvalidArgumentError
from treehold._history.result_builder import ResultBuilder
from treehold._objects.diff import compose_deltas
from treehold._objects.entry import Delta, Move
from treehold._paths.glob import Globs, glob_list
from treehold._paths.names import ROOT, is_within, parts, relocate, split
from treehold._results.changeset import ChangeSet
from treehold._results.file_change import Effect, FileChange
from treehold._results.skipped import Reason
from treehold._store.store import Store
from treehold._store.tables.conversations import EventKind
from treehold._store.tables.records import RecordKind, RecordRow
from treehold._watch.debounce import BatchEnd
from treehold._watch.events import (
    ChangeEvent,
    CheckpointEvent,
    Event,
    IncompleteScan,
    InstructionsDiscovered,
    as_discovery,
)


class Position(NamedTuple):
    """A point in history: the numbers of the last record, checkpoint and conversation event."""

    sequence: int = 0
    checkpoint: int = 0
    conversation: int = 0

    @classmethod
    def now(cls, store: Store) -> "Position":
        """Return the end of a store's history."""
        # The checkpoint is read first, so that it is never ahead of the records that it follows.
        checkpoint = store.checkpoints.last_number()
        return cls(store.records.last_lasting_sequence(), checkpoint, store.conversations.last_number())


class Span(NamedTuple):
    """The bounds of one batch in history. Its content stays in the store until it is asked for."""

    after: Position
    through: Position
    closed: BatchEnd
    merge_records: bool = True
    """Whether consecutive records by one author make a single event, rather than one each."""


class EventFilter:
    """Which changes a stream reports.

    Attributes:
        path: Only changes at or beneath it are reported.
        patterns: The globs that a path must match, starting at `path`. None lets every path pass.
        effects: The effects that are reported.
    """

    def __init__(
        self,
        path: str,
        glob: str | Sequence[str] | None,
        effects: Effect | str | Iterable[Effect | str] | None,
    ) -> None:
        self.path = path
        self.patterns = None if glob is None else glob_list("glob", glob, ())
        self._globs = None if self.patterns is None else Globs(self.patterns)
        self.effects = _parse_effects(effects)

    def matches_path(self, path: str, *, or_beneath: bool = False) -> bool:
        """Return whether a path passes or, with `or_beneath`, whether something beneath it might."""
        if not is_within(path, self.path):
            return or_beneath and is_within(self.path, path)
        if self._globs is None:
            return True
        names = parts(relocate(path, self.path, ROOT))
        if path == self.path and not or_beneath:
            names = [split(path)[1]]  # a stream on one file matches the globs against its name
        state = self._globs.state_of(names)
        return self._globs.matches(state) or (or_beneath and self._globs.can_match_beneath(state))

    def matches_change(self, change: FileChange) -> bool:
        """Return whether a change passes. For a move, it is enough that either path does."""
        if change.effect not in self.effects:
            return False
        if self.matches_path(change.path):
            return True
        return change.moved_from is not None and self.matches_path(change.moved_from)


def _parse_effects(effects: Effect | str | Iterable[Effect | str] | None) -> set[Effect]:
    if effects is None:
        return set(Effect)
    try:
        names = [effects] if isinstance(effects, str) else effects
        return {Effect(name) for name in names}
    except (ValueError, TypeError):
        raise InvalidArgumentError(f"effects must be among {', '.join(Effect)}, not {effects!r}.") from None


class EventReader:
    """Reads one subscriber's events from the store, under that subscriber's filter and permissions."""

    def __init__(self, store: Store, results: ResultBuilder, event_filter: EventFilter) -> None:
        self._store = store
        self._results = results
        self._filter = event_filter

    def read(self, span: Span) -> Iterator[Event]:
        """Yield a span's events, reading each only when it is asked for.

        Changes and checkpoints come in the order of history, except that a checkpoint in the middle of a merged
        change comes after it. Discoveries follow. Last comes an `IncompleteScan`, if compaction has dropped any
        of the span.
        """
        checkpoint_numbers = range(span.after.checkpoint + 1, span.through.checkpoint + 1)
        if self._store.scope.parts:
            checkpoint_numbers = range(0)  # A draft has no checkpoints.
        checkpoints = filter(None, map(self._store.checkpoints.get, checkpoint_numbers))
        checkpoint = next(checkpoints, None)
        checkpoints_found = 0
        for rows in self._record_groups(span):
            while checkpoint is not None and checkpoint.sequence < rows[0].sequence:
                yield CheckpointEvent(self._results.checkpoint(checkpoint))
                checkpoints_found += 1
                checkpoint = next(checkpoints, None)
            if event := self._change_event(rows, span.closed):
                yield event
        while checkpoint is not None:
            yield CheckpointEvent(self._results.checkpoint(checkpoint))
            checkpoints_found += 1
            checkpoint = next(checkpoints, None)

        yield from self._discoveries(span)

        records_found = self._store.records.count_between(span.after.sequence, span.through.sequence)
        records_expected = span.through.sequence - span.after.sequence
        if checkpoints_found < len(checkpoint_numbers) or records_found < records_expected:
            yield IncompleteScan(self._filter.path, Reason.COMPACTED)

    def _record_groups(self, span: Span) -> Iterator[list[RecordRow]]:
        """Yield the records of a span, in groups that each make one event."""

        def group_key(row: RecordRow) -> object:
            if span.merge_records:
                return row.author, row.kind == RecordKind.OUTSIDE
            return row.sequence

        rows = self._store.records.scan(
            span.after.sequence, span.through.sequence + 1, backward=False, with_superseded=True
        )
        for _, group in itertools.groupby((row for row in rows if not row.has_data), group_key):
            yield list(group)

    def _change_event(self, rows: list[RecordRow], closed: BatchEnd) -> ChangeEvent | IncompleteScan | None:
        """Return the event for a group of records, or None if no change in them passes the filter."""
        try:
            changes = self._net_changes(rows)
        except CorruptStoreError:
            return IncompleteScan(self._filter.path, Reason.UNREADABLE)
        if not changes:
            return None
        unique_steps = dict.fromkeys(f"s{row.step}" for row in rows if row.step is not None)
        return ChangeEvent(changes, rows[0].author, tuple(unique_steps), closed)

    def _net_changes(self, rows: list[RecordRow]) -> ChangeSet:
        moves: list[Move] = []

        def deltas_of_each_record() -> Iterator[list[Delta]]:
            # Bodies can be large, so they are loaded one at a time, and their moves collected in passing.
            for row in rows:
                body = self._store.records.body(row.sequence)
                moves.extend(body.moves)
                yield body.deltas

        deltas = compose_deltas(deltas_of_each_record())
        changes = self._results.changes(deltas, moves, skipped={})
        return ChangeSet(tuple(filter(self._filter.matches_change, changes)), (), ())

    def _discoveries(self, span: Span) -> Iterator[InstructionsDiscovered]:
        """Yield the instruction files that conversations discovered in a span, if the subscriber may read them."""
        may_read = self._results.authorizer.may_read
        for row in self._store.conversations.between(span.after.conversation, span.through.conversation):
            if row.kind == EventKind.DISCOVERED and not row.is_inherited:
                event = as_discovery(row)
                resolved_path = row.text
                if self._filter.matches_path(event.path) and may_read(event.path) and may_read(resolved_path):
                    yield event
