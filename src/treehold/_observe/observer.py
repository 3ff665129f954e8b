"""Bringing the last known tree up to date, and recording what changed and whose change it was."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from treehold._errors import CorruptStoreError, DiskFullError, UnavailableError, about
from treehold._fs.protocol import FileSystem
from treehold._observe.attribution import Attributor
from treehold._observe.live import Live
from treehold._observe.progress import Meter, ProgressHandler
from treehold._observe.root import Root
from treehold._observe.rules import Coverage
from treehold._observe.walk import Walk
from treehold._paths.names import ROOT, outermost
from treehold._store.compare import differences
from treehold._store.entries import UNSEEN, Entry
from treehold._store.journal import Phase
from treehold._store.records import Recording
from treehold._store.state import Heads
from treehold._store.store import Store
from treehold._store.trees import TreeBuilder, TreeCache, Trees

_MAX_CATCH_UP = 500
_WHEN_FULL = 64 << 10


class Observation(NamedTuple):
    tree: Entry
    heads: Heads


class Observer:
    def __init__(
        self,
        filesystem: FileSystem,
        store: Store,
        *,
        stores: frozenset[str],
        recover: Callable[[], None],
        is_swept: Callable[[str], bool],
        verify_contents: bool,
        recording: Recording,
        progress: ProgressHandler | None,
    ) -> None:
        """`stores` are the paths of stores inside the tree. `recover` ends batches that were cut off."""
        self.root = Root(filesystem, store)
        self._filesystem = filesystem
        self._store = store
        self._stores = stores
        self._recover = recover
        self._is_swept = is_swept
        self._verify_contents = verify_contents
        self._attributor = Attributor(filesystem, store, self.live, recording)
        self._progress = progress

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Hold the turn, on a root that is there and that no batch has left half written."""
        with self._store.turn():
            self.root.check()
            self._recover()
            yield

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Keep batches from landing."""
        self.root.check()
        is_abandoned = not all(
            map(self._is_swept, self._store.journal.phases())
        ) and not self._store.locks.is_held("turn")
        while True:
            if is_abandoned:
                with self.turn():
                    pass
            with self._store.tree_lock(shared=True):
                # A batch is landing only under the exclusive lock, so one that is now has died.
                if not (is_abandoned := Phase.LANDING in self._store.journal.phases().values()):
                    yield
                    return

    def coverage(self) -> Coverage:
        return Coverage(self._filesystem, self._store.state.get().options, self._stores)

    def live(self) -> Live:
        coverage, space = self.coverage(), self._store.database.space
        # A plan saves what it must in any case. What it merely looks at need not take the last of the room.
        coverage.room = _WHEN_FULL if space is not None and space.is_tight() else None
        return Live(self._filesystem, self._store, coverage)

    @contextlib.contextmanager
    def observed(self, *, whole: bool = False) -> Iterator[Observation]:
        """Look at the whole tree, and hold the turn while the caller acts on it. The walk holds no lock.

        Unless it must be `whole`, large new files are omitted when the store has no room for them.
        """
        with self.reading():
            mark = self._store.state.mark()
        tree, coverage, trees = self._walk(whole)
        with self.turn():
            touched = self._store.state.touched_since(mark)
            if touched is None or ROOT in touched or len(touched) > _MAX_CATCH_UP:
                tree, coverage, trees = self._walk(whole)
            elif touched:
                live = self.live()
                for path in outermost(touched):
                    live.deep(path)
                tree, trees = live.trees.graft(tree, live.seen), live.trees
            now = Observation(tree, coverage.heads())
            try:
                self._accept(now, trees)
            except CorruptStoreError:
                self._distrust()
                tree, coverage, trees = self._walk(whole)
                self._accept(now := Observation(tree, coverage.heads()), trees)
            for interval in self._store.steps.intervals():
                if not self._store.locks.is_claimed(interval.claim):
                    with self._store.transaction():
                        self._store.steps.close_interval(interval, *now, uncertain=True)
            yield now

    def observe(self) -> Observation:
        with self.observed() as now:
            return now

    def settle(self) -> None:
        """Wait for the batch in flight, and end the batches and intervals whose processes have died."""
        with contextlib.suppress(UnavailableError, DiskFullError):  # history can be read without root or room
            if not all(self._store.locks.is_claimed(each.claim) for each in self._store.steps.intervals()):
                self.observe()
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
        self._accept(now := Observation(tree, live.coverage.heads()), live.trees)
        return now

    def distrust(self) -> None:
        """Have the next walk read every file, and replace each damaged object that it comes upon."""
        with self._store.turn():
            self._distrust()

    def _distrust(self) -> None:
        self._store.state.update(is_suspect=True)

    def _walk(self, whole: bool) -> tuple[Entry, Coverage, TreeBuilder]:
        try:
            return self._walk_once(None)
        except DiskFullError:
            if whole:
                raise
            return self._walk_once(_WHEN_FULL)

    def _walk_once(self, room: int | None) -> tuple[Entry, Coverage, TreeBuilder]:
        state = self._store.state.get()
        is_thorough = self._verify_contents or state.is_suspect
        coverage, trees = self.coverage(), self._store.builder(mend=is_thorough)
        coverage.room = room
        meter = Meter(self._progress, "scanning", sum(state.latest.totals) if state.latest.totals else None)
        walk = Walk(self._filesystem, self._store, coverage, trees, meter, trust=not is_thorough)
        with about(None):
            tree = walk.run(ROOT, self._filesystem.stat(ROOT), coverage.above_root)
        assert tree is not None
        trees.intake.flush()
        meter.finish()
        if state.is_suspect:
            self._mended(tree)
        return tree, coverage, trees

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

    def _accept(self, now: Observation, trees: TreeBuilder) -> None:
        latest = self._store.state.get().latest
        if now.tree == latest:
            return
        deltas = list(differences(trees, latest, now.tree))
        trees.intake.settle()
        record = self._attributor.record_of(latest, deltas)
        with self._store.transaction():
            trees.intake.flush()
            self._store.state.update(latest=now.tree)
            self._store.state.touch(delta.path for delta in deltas)
            if record is not None and (step := self._store.records.add(*record).step) is not None:
                self._store.steps.reach(step, *now)
