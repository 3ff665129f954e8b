"""From a stretch of history to the events that a subscriber asked for."""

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
from treehold._watch.events import ChangeEvent, CheckpointEvent, Event, IncompleteScan, as_discovery


class Position(NamedTuple):
    """The last record, the last checkpoint and the last event of any conversation."""

    sequence: int
    checkpoint: int
    conversation: int = 0

    @classmethod
    def now(cls, store: Store) -> "Position":
        # In this order, so that no checkpoint is ahead of the records that it follows.
        checkpoint = store.checkpoints.last_number()
        return cls(store.records.last_sequence(), checkpoint, store.conversations.last_number())


class Span(NamedTuple):
    """One batch. Its content stays in the store until it is asked for."""

    after: Position
    through: Position
    closed: BatchEnd
    merges: bool = True
    """Whether its records are one event for as long as their author stays the same."""


class Filter:
    def __init__(
        self,
        path: str,
        glob: str | Sequence[str] | None,
        effects: Effect | str | Iterable[Effect | str] | None,
    ) -> None:
        self.path = path
        self._globs = None if glob is None else Globs(glob_list("glob", glob, ()))
        try:
            self._effects = set(
                map(Effect, Effect if effects is None else [effects] if isinstance(effects, str) else effects)
            )
        except (ValueError, TypeError):
            raise InvalidArgumentError(
                f"effects must be among {', '.join(Effect)}, not {effects!r}."
            ) from None

    def concerns(self, path: str, *, or_beneath: bool = False) -> bool:
        if not is_within(path, self.path):
            return or_beneath and is_within(self.path, path)
        if self._globs is None:
            return True
        state = self._globs.reach(parts(relocate(path, self.path, ROOT)))
        if path == self.path and not or_beneath:
            state = self._globs.reach([split(path)[1]])
        return self._globs.matches(state) or (or_beneath and self._globs.can_go_on(state))

    def passes(self, change: FileChange) -> bool:
        return change.effect in self._effects and any(
            map(self.concerns, (change.path, change.moved_from or change.path))
        )


class EventReader:
    def __init__(self, store: Store, present: ResultBuilder, wanted: Filter) -> None:
        self._store = store
        self._present = present
        self._wanted = wanted

    def read(self, span: Span) -> Iterator[Event]:
        store, (after, through, closed, merges) = self._store, span
        numbers = range(after.checkpoint + 1, through.checkpoint + 1)
        checkpoints = filter(None, map(store.checkpoints.get, numbers))
        waiting, read = next(checkpoints, None), 0
        for _, group in itertools.groupby(
            store.records.scan(after.sequence, through.sequence + 1, backward=False),
            _source if merges else lambda row: row.sequence,
        ):
            rows = list(group)
            while waiting is not None and waiting.sequence < rows[0].sequence:
                yield CheckpointEvent(self._present.checkpoint(waiting))
                waiting, read = next(checkpoints, None), read + 1
            try:
                if changes := self._changes(rows):
                    steps = dict.fromkeys(f"s{row.step}" for row in rows if row.step is not None)
                    yield ChangeEvent(changes, rows[0].author, tuple(steps), closed)
            except CorruptStoreError:
                yield IncompleteScan(self._wanted.path, Reason.UNREADABLE)
        while waiting is not None:
            yield CheckpointEvent(self._present.checkpoint(waiting))
            waiting, read = next(checkpoints, None), read + 1
        for row in store.conversations.between(after.conversation, through.conversation):
            if row.kind == EventKind.DISCOVERED and not row.is_inherited:
                event = as_discovery(row)
                if self._wanted.concerns(event.path) and all(
                    map(self._present.authorizer.may_read, (event.path, row.text))
                ):
                    yield event
        kept = store.records.count_between(after.sequence, through.sequence)
        if read < len(numbers) or kept < through.sequence - after.sequence:
            yield IncompleteScan(self._wanted.path, Reason.COMPACTED)

    def _changes(self, rows: list[RecordRow]) -> ChangeSet:
        moves: list[Move] = []

        def deltas_of(row: RecordRow) -> list[Delta]:
            body = self._store.records.body(row.sequence)
            moves.extend(body.moves)
            return body.deltas

        changes = self._present.changes(compose_deltas(map(deltas_of, rows)), moves, skipped={})
        return ChangeSet(tuple(filter(self._wanted.passes, changes)), (), ())


def _source(row: RecordRow) -> object:
    return row.author, row.kind == RecordKind.OUTSIDE
