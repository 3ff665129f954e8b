"""Bringing the last known tree up to date, and recording what changed and whose change it was."""

import contextlib
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from treehold._errors import CorruptStoreError, DiskFullError, UnavailableError
from treehold._fs.protocol import FileSystem
from treehold._observe import remote
from treehold._observe.attribution import Attributor
from treehold._observe.live import Live
from treehold._observe.mounts import as_last_known, veiled
from treehold._observe.progress import ProgressHandler
from treehold._observe.root import Roots
from treehold._observe.rules import Coverage
from treehold._observe.shadow import Known, shadowed
from treehold._observe.survey import Survey
from treehold._observe.watches import NOT_WATCHED
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, parent
from treehold._store.compare import differences
from treehold._store.entries import UNSEEN, Delta, Entry
from treehold._store.journal import Phase
from treehold._store.records import Recording
from treehold._store.state import CaptureOptions, Heads
from treehold._store.steps import Interval
from treehold._store.store import Store
from treehold._store.trees import TreeBuilder, TreeCache, Trees

if TYPE_CHECKING:
    from treehold._observe.tracker import Tracker

_MAX_CATCH_UP = 500
_WHEN_FULL = 64 << 10


class Observation(NamedTuple):
    tree: Entry
    heads: Heads


class Observer:
    def __init__(
        self,
        filesystem: FileSystem,
        layout: Layout,
        roots: Roots,
        store: Store,
        *,
        recover: Callable[[Layout, Collection[str]], None],
        is_swept: Callable[[str], bool],
        verify_contents: bool,
        recording: Recording,
        progress: ProgressHandler | None,
    ) -> None:
        """`recover` ends batches that were cut off."""
        self.roots = roots
        self.tracker: Tracker | None = None
        self._filesystem = filesystem
        self._layout = layout
        self._store = store
        self._recover = recover
        self._is_swept = is_swept
        self._verify_contents = verify_contents
        self.attributor = Attributor(filesystem, store, self.live, recording)
        self._progress = progress
        self._answer: remote.Answer | None = None

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Hold the turn, on a root that is there and that no batch has left half written."""
        with self._store.turn():
            self.roots.check()
            self._recover(self._layout, self.roots.unavailable)
            yield

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Keep batches from landing."""
        self.roots.check()
        is_abandoned = not all(map(self._is_swept, self._unended())) and not self._store.locks.is_held("turn")
        while True:
            if is_abandoned:
                with self.turn():
                    pass
            with self._store.tree_lock(shared=True):
                # A batch is landing only under the exclusive lock, so one that is now has died.
                if not (is_abandoned := Phase.LANDING in self._unended().values()):
                    yield
                    return

    def _unended(self) -> dict[str, Phase]:
        return self._store.journal.phases(self.roots.unavailable)

    def options(self) -> dict[str, CaptureOptions]:
        return {point: self._store.mount(point).get().options for point in self._layout.points}

    def coverage(self) -> Coverage:
        return Coverage(self._filesystem, self._layout, self.options())

    def live(self) -> Live:
        coverage, space = self.coverage(), self._store.database.space
        # A plan saves what it must in any case. What it merely looks at need not take the last of the room.
        coverage.room = _WHEN_FULL if space is not None and space.is_tight() else None
        return Live(self._filesystem, self._store, coverage)

    @contextlib.contextmanager
    def observed(self, *, whole: bool = False, by_hints: bool = False) -> Iterator[Observation]:
        """Bring the whole tree up to date, and hold the turn while the caller acts on it. Looking holds no lock.

        Unless it must be `whole`, large new files are omitted when the store has no room for them.
        `by_hints` looks only at what feeds name, trusted or not, and leaves saves that are under way for later.
        """
        with contextlib.ExitStack() as turn:
            try:
                now = self._observe(turn, None, by_hints)
            except DiskFullError:
                if whole:
                    raise
                turn.close()
                now = self._observe(turn, _WHEN_FULL, by_hints)
            except CorruptStoreError:
                turn.close()
                self.distrust()
                now = self._observe(turn, None, by_hints)
            now = now._replace(tree=self.veiled(now.tree))
            for interval in () if by_hints and self.doubts() else self._store.steps.intervals():
                if not self._store.locks.is_claimed(interval.claim):
                    self.close_interval(interval, now, uncertain=True)
            yield now

    def close_interval(self, interval: Interval, now: Observation, *, uncertain: bool) -> None:
        """The turn must be held."""
        with self._store.transaction(durable=True):
            if any(each.claim == interval.claim for each in self._store.steps.intervals()):
                self.attributor.record_followed(interval, uncertain=uncertain)
                self._store.steps.close_interval(interval, *now, uncertain=uncertain)

    def doubts(self) -> Mapping[str, str]:
        """Why each mount that has to be walked has to be."""
        if self.tracker is not None and self.tracker.is_alive:
            doubts = self.tracker.watches.doubts()
        else:
            doubts = (
                dict.fromkeys(self._layout.points, NOT_WATCHED)
                if self._answer is None
                else self._answer.doubts
            )
        return (
            dict.fromkeys(self._layout.points, "verify_contents is on") if self._verify_contents else doubts
        )

    def is_fed(self) -> bool:
        """Whether a feed that has finished its first walk, here or in another process, spares observation one."""
        if self.tracker is not None and self.tracker.is_alive:
            return self.tracker.first_record is not None and not self.doubts()
        return self._ask_watcher() is not None and not self.doubts()

    def veiled(self, tree: Entry) -> Entry:
        """The last known tree keeps what an unavailable mount held, but nobody may take that for the present."""
        if unavailable := self.roots.unavailable:
            tree = veiled(trees := self._store.builder(), self._layout.points, tree, unavailable)
            trees.intake.flush()
        return tree

    def observe(self) -> Observation:
        with self.observed() as now:
            return now

    def settle(self) -> None:
        """Wait for the batch in flight, and end the batches and intervals whose processes have died."""
        with contextlib.suppress(UnavailableError, DiskFullError):  # history can be read without root or room
            if not all(self._store.locks.is_claimed(each.claim) for each in self._store.steps.intervals()):
                self.observe()
            elif self.tracker is not None and self.tracker.is_alive:
                with self.observed(by_hints=True):
                    pass
            else:
                with self.turn():
                    pass

    def accept_seen(self, live: Live) -> Observation:
        """Record the outside changes among the paths that a plan looked at. The turn must be held."""
        try:
            tree = live.trees.graft(self._store.state.get().latest, live.seen)
        except CorruptStoreError:
            self._store.state.update(latest=UNSEEN, is_suspect=True)
            tree = live.trees.graft(UNSEEN, live.seen)
        return self.accept(Observation(tree, live.coverage.heads()), live.trees, live.seen)[0]

    def distrust(self) -> None:
        """Have the next walk read every file, and replace each damaged object that it comes upon."""
        with self._store.turn():
            self._store.state.update(is_suspect=True)

    def look_again(self, paths: Collection[str]) -> None:
        """The disk differs here from what has just been observed, so a feed may have missed more. Takes no turn."""
        with self._store.transaction():
            for directory in set(map(parent, paths)):
                self._store.fingerprints.forget(directory, recursive=False)
            self._store.state.touch([ROOT])

    def _observe(self, turn: contextlib.ExitStack, room: int | None, by_hints: bool) -> Observation:
        tracker = self.tracker if self.tracker is not None and self.tracker.is_alive else None
        with contextlib.nullcontext() if tracker is None else tracker.observing():
            with self.reading():
                mark, is_suspect = self._store.state.mark(), self._store.state.get().is_suspect
            survey = self._survey(tracker, room, is_suspect or (self._verify_contents and not by_hints))
            if tracker is not None:
                tracker.look(survey, self.roots.unavailable, by_hints=by_hints)
            elif not survey.is_thorough and (answer := self._ask_watcher()) is not None:
                mark, survey.heads = answer.mark, answer.heads
                survey.look(answer.doubts.keys())
            else:
                survey.look([ROOT])
            turn.enter_context(self.turn())
            touched = self._store.state.touched_since(mark)
            if touched is None or ROOT in touched or len(touched) > _MAX_CATCH_UP:
                # A compaction may have taken objects that the first look had stored.
                survey, touched = self._survey(tracker, room, survey.is_thorough), {ROOT}
            survey.look(touched)
            tree = survey.tree(latest := self._store.state.get().latest)
            if is_suspect:
                survey.trees.intake.flush()
                self._mended(tree)
            elif (
                tracker is not None
                and (unfinished := tracker.unfinished(survey.trees, latest, tree))
                and by_hints
            ):
                tree = survey.trees.graft(tree, unfinished)
            now, deltas = self.accept(Observation(tree, survey.heads), survey.trees)
            if tracker is not None:
                tracker.caught_up(deltas, is_whole=room is None)
            return now

    def _ask_watcher(self) -> remote.Answer | None:
        self._answer = answer = remote.ask(self._store.directory)
        return answer

    def _survey(self, tracker: "Tracker | None", room: int | None, thorough: bool) -> Survey:
        watches = None if tracker is None else tracker.watches
        return Survey(
            self._filesystem,
            self._store,
            self.coverage,
            watches,
            self._progress,
            thorough=thorough,
            room=room,
        )

    def _mended(self, tree: Entry) -> None:
        """If the last known tree is still damaged, what changed since cannot be told: this look is a first one."""
        with self._store.transaction():
            try:
                deque(
                    differences(
                        Trees(self._store.objects, TreeCache()), self._store.state.get().latest, tree
                    ),
                    0,
                )
            except CorruptStoreError:
                self._store.state.update(latest=UNSEEN)
            self._store.state.update(is_suspect=False)

    def accept(
        self, now: Observation, trees: TreeBuilder, seen: Mapping[str, Entry | None] | None = None
    ) -> tuple[Observation, list[Delta]]:
        """Make a tree the last known one, and record how it differs. The turn must be held."""
        latest = self._store.state.get().latest
        now = now._replace(
            tree=as_last_known(trees, self._layout.points, now.tree, latest, self.roots.unavailable)
        )
        deltas, known = (
            list(differences(trees, latest, now.tree)),
            Known(latest, self._store.state.get().shadow),
        )
        try:
            shadow = shadowed(trees, known, now.tree, deltas, seen or {})
        except CorruptStoreError:
            shadow = None
        if (now.tree, shadow) == known:
            return now, []
        trees.intake.settle()
        record = self.attributor.record_of(latest, deltas)
        with self._store.transaction():
            trees.intake.flush()
            self._store.state.update(latest=now.tree, shadow=shadow)
            self._store.state.touch(delta.path for delta in deltas)
            if record is not None and (step := self._store.records.add(*record).step) is not None:
                self._store.steps.reach(step, *now)
        return now, deltas
