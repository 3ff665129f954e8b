"""Bringing the last known tree up to date, and recording what changed and whose change it was."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from treehold._errors import CorruptStoreError, UnavailableError, about
from treehold._fs.protocol import FileSystem
from treehold._observe.live import Live
from treehold._observe.progress import Meter, ProgressHandler
from treehold._observe.renames import find_renames, without_unveiled
from treehold._observe.root import Root
from treehold._observe.rules import Coverage
from treehold._observe.walk import Walk
from treehold._paths.names import ROOT, outermost
from treehold._store.compare import differences
from treehold._store.entries import UNSEEN, Cover, Delta, Entry
from treehold._store.journal import Phase
from treehold._store.records import Body, Recording, RecordKind, RecordRow
from treehold._store.state import Heads
from treehold._store.store import Store
from treehold._store.trees import TreeBuilder, TreeCache, Trees

_MAX_CATCH_UP = 500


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
        self._verify_contents = verify_contents
        self._recording = recording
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
        while True:
            if self._has_abandoned_batch():
                with self.turn():
                    pass
            with self._store.tree_lock(shared=True):
                # A batch is landing only under the exclusive lock, so one that is now has died.
                if Phase.LANDING not in self._store.journal.phases().values():
                    yield
                    return

    def coverage(self) -> Coverage:
        return Coverage(self._filesystem, self._store.state.get().options, self._stores)

    def live(self) -> Live:
        return Live(self._filesystem, self._store, self.coverage())

    @contextlib.contextmanager
    def observed(self) -> Iterator[Observation]:
        """Look at the whole tree, and hold the turn while the caller acts on it. The walk holds no lock."""
        with self.reading():
            mark = self._store.state.mark()
        tree, coverage, trees = self._walk()
        with self.turn():
            touched = self._store.state.touched_since(mark)
            if touched is None or ROOT in touched or len(touched) > _MAX_CATCH_UP:
                tree, coverage, trees = self._walk()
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
                tree, coverage, trees = self._walk()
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
        with contextlib.suppress(UnavailableError):  # history can be read without the root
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

    def _has_abandoned_batch(self) -> bool:
        return any(not self._store.locks.is_claimed(batch) for batch in self._store.journal.phases())

    def _walk(self) -> tuple[Entry, Coverage, TreeBuilder]:
        state = self._store.state.get()
        is_thorough = self._verify_contents or state.is_suspect
        coverage, trees = self.coverage(), self._store.builder(mend=is_thorough)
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
        with self._store.transaction():
            trees.intake.flush()
            self._store.state.update(latest=now.tree)
            self._store.state.touch(delta.path for delta in deltas)
            self._record([delta for delta in deltas if _is_news(delta)], now)

    def _record(self, deltas: list[Delta], now: Observation) -> None:
        changed = any(delta.is_change for delta in deltas)
        intervals = self._store.steps.intervals()
        step = self._store.steps.get(intervals[-1].step) if intervals else None
        if step is None:
            if changed:
                body = Body([delta for delta in deltas if delta.is_change], [])
                self._store.records.add(
                    RecordRow(RecordKind.OUTSIDE, None, None, changed, recording=self._recording), body
                )
        elif deltas:
            moves = find_renames(self._filesystem, deltas)
            body = Body(without_unveiled(deltas, moves), moves)
            changed = changed or bool(body.moves) or any(delta.is_lockout for delta in deltas)
            row = RecordRow(RecordKind.OUTSIDE, step.number, step.author, changed, recording=step.recording)
            row.uncertain = not self._store.locks.is_claimed(intervals[-1].claim)
            row.overlapping = any(interval.step != step.number for interval in intervals)
            self._store.records.add(row, body)
            self._store.steps.reach(step.number, *now)


def _is_news(delta: Delta) -> bool:
    """The first look at a region is not, nor is a saved entry becoming ignored or visible."""
    if any(side is not None and side.cover is Cover.NOT_REACHED for side in (delta.before, delta.after)):
        return False
    return delta.is_change or not delta.is_known
