"""Checkpoints, diffs, steps and history: the methods that leave the tree as it is."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator

import msgspec

from treehold._arguments import check_count, check_text
from treehold._context.resources import Core
from treehold._errors import CorruptStoreError, InvalidArgumentError
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import check_label, find_step, latest_revision, resolve_revision
from treehold._history.sync import sync_after_action
from treehold._instructions.conversation import Conversation
from treehold._objects.diff import omissions
from treehold._objects.entry import Entry, ExclusionReason
from treehold._paths.names import PathArgument, Paths, is_within
from treehold._posix.system import clock_ns
from treehold._results.changeset import ChangeSet
from treehold._results.file_change import MAX_TEXT_BYTES
from treehold._results.history import Checkpoint, Record, Revision, Step
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.checkpoints import Origin
from treehold._store.tables.records import Recording, RecordKind, RecordRow
from treehold._store.tables.steps import Interval, StepKind, StepRow
from treehold._workspace.status import MountStatus, Status

_LATEST = "\0latest"


class History:
    _core: Core
    _present: ResultBuilder

    def checkpoint(self, label: str | None = None, /) -> Checkpoint:
        """Save the tree as it is now. The checkpoint is durable when this returns."""
        check_label(label)
        try:
            return self._checkpoint(label)
        except CorruptStoreError:
            self._core.snapshotter.mark_store_suspect()
            return self._checkpoint(label)

    def _checkpoint(self, label: str | None) -> Checkpoint:
        with self._core.snapshotter.locked_snapshot(complete=True) as now:
            omitted = self._present.omitted(now.tree)  # now, so that it outlives the workspace
            row = self._core.ledger.checkpoint(now, label, Origin.MANUAL, self._core.author)
        return self._present.checkpoint(row, omitted)

    def checkpoints(self, *, limit: int | None = None) -> list[Checkpoint]:
        """All of them or the newest `limit`, oldest first."""
        check_count("limit", limit)
        return [self._present.checkpoint(row) for row in self._core.store.checkpoints.all(limit)]

    def diff(
        self,
        old: Revision = _LATEST,
        new: Revision = None,
        /,
        *,
        step: str | Step | None = None,
        paths: Paths = None,
        max_text_bytes: int = MAX_TEXT_BYTES,
    ) -> ChangeSet:
        """From `old` to `new`, or else what one `step` changed.

        `old` defaults to the latest checkpoint or the start of the latest step, whichever is newer.
        """
        check_count("max_text_bytes", -1 if max_text_bytes is None else max_text_bytes)
        store, named = self._core.store, self._core.paths(paths)
        if step is not None:
            if old != _LATEST:
                raise InvalidArgumentError("give either a step or revisions.")
            self._core.snapshotter.catch_up()
            return self._present.step_changes(find_step(store, step).number, named, max_text_bytes)
        revisions = latest_revision(store) if old == _LATEST else old, new
        stored = [
            None if revision is None else resolve_revision(store, revision).tree for revision in revisions
        ]
        before, after = stored
        if before is None or after is None:
            now = self._core.snapshotter.snapshot().tree
            before, after = before or now, after or now
        return self._present.difference(before, after, named, max_text_bytes)

    def status(self) -> Status:
        """What has changed lately, what is not covered, how each mount is watched, and which steps are recording.

        While there is nothing to compare with, it does not make the first walk.
        """
        core, store = self._core, self._core.store
        with core.snapshotter.write_lock():
            since, now = latest_revision(store), core.snapshotter.mask_unavailable(store.state.get().latest)
        if since is not None or core.snapshotter.tracker is not None or not self._unreached(now):
            now = core.snapshotter.snapshot().tree
        changes = self._present.difference(
            now if since is None else resolve_revision(store, since).tree, now, None, MAX_TEXT_BYTES
        )
        recording = (store.steps.get(number) for number in {each.step: 0 for each in store.steps.intervals()})
        return Status(
            since,
            changes,
            self._present.omitted(now),
            tuple(map(self._present.step, filter(None, recording))),
            msgspec.structs.asdict(store.state.get().options),
            self._mounts(now),
        )

    def _unreached(self, tree: Entry) -> set[str | None]:
        """The mounts that have not been covered yet."""
        trees, layout = self._core.store.trees, self._core.layout
        paths = [
            path for path, exclusion in omissions(trees, tree) if exclusion is ExclusionReason.NOT_REACHED
        ]
        unseen = {
            point for point in layout.mount_points if not ((top := trees.lookup(tree, point)) and top.id)
        }
        return {*unseen, *(mount for path in paths if (mount := layout.mount_of(path)))}

    def _mounts(self, tree: Entry) -> tuple[MountStatus, ...]:
        core, unreached, doubts = self._core, self._unreached(tree), self._core.snapshotter.walk_reasons()
        return tuple(
            MountStatus(
                point,
                point not in core.snapshotter.roots.unavailable,
                point not in unreached,
                core.watch_of(point),
                doubts.get(point),
            )
            for point in sorted(core.layout.mount_points)
        )

    @contextlib.contextmanager
    def record(
        self,
        *,
        author: str | None = None,
        label: str | None = None,
        step: str | Step | None = None,
        conversation: Conversation | None = None,
        save: Paths = None,
    ) -> Iterator[Step]:
        """Make everything that changes in the tree meanwhile one step, or more of the given `step`.

        The files in `save` are covered meanwhile even if they are ignored.
        """
        with (
            self._recording(author, label, step, conversation, save) as recorded,
            self._core.inside(recorded.id),
        ):
            yield recorded

    def abandon(self, step: str | Step, /) -> None:
        """End the intervals of a step whose real ends were missed. What changed in them is uncertain."""
        store, number = self._core.store, find_step(self._core.store, step).number
        with self._core.snapshotter.locked_snapshot() as now, store.transaction(durable=True):
            for interval in (each for each in store.steps.intervals() if each.step == number):
                records = [
                    each for each in store.records.of_steps([number]) if each.interval == interval.claim
                ]
                for record in records:
                    store.records.save(msgspec.structs.replace(record, uncertain=True))
                self._core.snapshotter.close_interval(
                    interval, now, uncertain=bool(records or interval.saved)
                )

    @contextlib.contextmanager
    def _recording(
        self,
        author: str | None,
        label: str | None,
        step: str | Step | None,
        conversation: Conversation | None,
        save: Paths,
    ) -> Iterator[Step]:
        named = self._core.paths(save)
        check_text("author", author)
        check_text("label", label)
        store = self._core.store
        claim = "interval-" + os.urandom(8).hex()
        with contextlib.ExitStack() as alive:
            alive.callback(store.locks.claim(claim))
            with (
                self._core.snapshotter.locked_snapshot(complete=True) as now,
                store.transaction(durable=True),
            ):
                row = (
                    self._new_step(author, label, now) if step is None else self._step_to_extend(step, author)
                )
                if step is None and (
                    note := self._core.note_step if conversation is None else conversation._note_step
                ):
                    note(row.number)
                saved = self._core.snapshotter.recorder.save_ignored_files(now.tree, named) if named else {}
                interval = store.steps.open_interval(
                    Interval(row.number, claim, now.heads, clock_ns(), saved)
                )
            result = self._present.step(row)
            try:
                yield result
            finally:
                with self._core.snapshotter.locked_snapshot() as now:
                    self._core.snapshotter.close_interval(interval, now, uncertain=False)
                self._present.complete(result, row.number)
                sync_after_action(self._core)

    def steps(self, *, limit: int | None = None) -> list[Step]:
        """All of them or the newest `limit`, oldest first. A step that is part of another names its `parent`."""
        check_count("limit", limit)
        self._core.snapshotter.catch_up()
        kinds = frozenset(StepKind)
        return [
            self._present.step(row)
            for row in self._core.store.steps.all(limit)
            if row.kind in kinds and row.recording != Recording.OFF
        ]

    def history(
        self,
        *,
        after: int | None = None,
        before: int | None = None,
        limit: int | None = None,
        path: PathArgument | None = None,
        by: str | None = None,
        step: str | Step | None = None,
        kinds: Iterable[RecordKind | str] | None = None,
    ) -> list[Record]:
        """Records, oldest first. With a `limit`: the first ones past `after`, or else the last ones."""
        for name, value in (("after", after), ("before", before), ("limit", limit)):
            check_count(name, value)
        check_text("by", by)
        store, wanted = self._core.store, _record_kinds(kinds)
        named = None if path is None else self._core.path(path)
        family = None if step is None else set(store.steps.with_descendants(find_step(store, step).number))
        self._core.snapshotter.catch_up()

        def matches(row: RecordRow) -> bool:
            if row.recording == Recording.OFF:
                return False
            if (
                row.kind not in wanted
                or by not in (None, row.author)
                or not (family is None or row.step in family)
            ):
                return False
            return named is None or any(
                is_within(each.path, named) for each in store.records.body(row.sequence).deltas
            )

        rows = itertools.islice(
            filter(matches, store.records.scan(after, before, backward=after is None)), limit
        )
        return [self._present.record(row) for row in sorted(rows, key=lambda row: row.sequence)]

    def _new_step(self, author: str | None, label: str | None, now: Snapshot) -> StepRow:
        store, parent = self._core.store, self._core.enclosing_step()
        outer = None if parent is None else store.steps.get(parent)
        author = author or self._core.author or (outer.author if outer else None)
        return store.steps.add(
            StepRow(
                StepKind.RECORDING,
                author,
                label,
                parent,
                now.tree,
                now.tree,
                now.heads,
                now.heads,
                recording=self._core.recording,
            )
        )

    def _step_to_extend(self, step: str | Step, author: str | None) -> StepRow:
        row = find_step(self._core.store, step)
        if row.kind != StepKind.RECORDING:
            raise InvalidArgumentError(f"{step} was not made by record() or run, so it cannot be extended.")
        if (author or self._core.author) not in (None, row.author):
            raise InvalidArgumentError(f"{step} belongs to another author.")
        return row


def _record_kinds(kinds: Iterable[RecordKind | str] | None) -> frozenset[RecordKind]:
    try:
        return frozenset(
            map(RecordKind, RecordKind if kinds is None else [kinds] if isinstance(kinds, str) else kinds)
        )
    except (ValueError, TypeError):
        raise InvalidArgumentError(f"kinds must be among {', '.join(RecordKind)}, not {kinds!r}.") from None
