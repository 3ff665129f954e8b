"""The parts of an open workspace, wired together."""

import contextlib
import copy
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from treehold._context.mounts import Mounted, layout_of, store_directory
from treehold._context.options import (
    DEFAULT_POLL_INTERVAL,
    DEFAULT_WALK_CAP,
    Options,
    Watch,
    capture_options,
    listed_limits,
)
from treehold._errors import TreeholdError, UnavailableError, errors_at
from treehold._fs.capabilities import host_roots
from treehold._fs.mounted import MountedFileSystem
from treehold._fs.protocol import FileSystem
from treehold._history.history_writer import Attribution, HistoryWriter
from treehold._paths.names import ROOT, PathArgument
from treehold._policy.approvals import Approvals
from treehold._policy.authorizer import Authorizer
from treehold._policy.policy import Policy, Rules
from treehold._policy.quota import Limits, Quota
from treehold._search.summaries import Summaries
from treehold._snapshot.roots import Roots, add_mounts
from treehold._snapshot.snapshotter import Snapshotter
from treehold._store.store import Store
from treehold._store.tables.records import Recording, RecordKind
from treehold._store.tables.steps import Interval
from treehold._writer.cleanup import remove_on_host
from treehold._writer.writer import Writer

if TYPE_CHECKING:
    from treehold._index.index import Index
    from treehold._watch.thread import WatcherThread


STEP_VARIABLE = "TREEHOLD_STEP"
_inside: "ContextVar[tuple[tuple[Core, str], ...]]" = ContextVar("treehold_inside", default=())


class Claim:
    """A claim that ends when its workspace is closed, or when nothing refers to it any more."""

    def __init__(self, core: "Core", claim: str) -> None:
        self.release = weakref.finalize(self, core.store.locks.claim(claim))
        core.endings.add(self)


class Core:
    def __init__(self, mounts: Mapping[str, Mounted], store: PathArgument | None, options: Options) -> None:
        self.mounts = mounts
        self.note_step: Callable[[int], None] | None = None
        self._owner: Core | None = None
        self.author = options.get("author")
        self.recording = Recording(options.get("recording", Recording.FULL))
        self.poll_interval = options.get("poll_interval", DEFAULT_POLL_INTERVAL)
        self.keeps_index = options.get("index", True)
        self.summaries = Summaries()
        self.progress = options.get("progress")
        self.endings: weakref.WeakSet[Claim] = weakref.WeakSet()
        self.watcher: WatcherThread | None = None
        self._scratch: tuple[str, Callable[[], object]] | None = None
        self._starting = threading.Lock()
        self.store = Store(store_directory(store, mounts))
        try:
            self._wire(options)
            self._prepare()
        except BaseException:
            self.store.close()
            raise
        if self.watched(Watch.ALWAYS):
            self.following()

    def _wire(self, options: Options) -> None:
        store = self.store
        if not self.mounts.keys() <= set(store.state.get().points):
            add_mounts(store, self.mounts)
        self.layout = layout = layout_of(self.mounts, store.state.get().points, store.directory)
        backends = {point: each.backend for point, each in self.mounts.items()}
        self.filesystem: FileSystem = (
            backends[ROOT] if layout.mount_points == {ROOT} else MountedFileSystem(layout, backends)
        )
        self.authorizer = Authorizer(layout, Policy().with_rules(options.get("authorizer")), self.author)
        self.quota = Quota(listed_limits(options.get("limits")))
        self.writer = Writer(self.filesystem, store, self.progress)
        self.snapshotter = Snapshotter(
            self.filesystem,
            layout,
            Roots(self.filesystem, layout, backends, store),
            store,
            recover=self.writer.recover,
            is_swept=lambda batch: batch in self.writer.cleaned_up,
            verify_contents=options.get("verify_contents", False),
            recording=self.recording,
            progress=self.progress,
        )
        self.ledger = HistoryWriter(store, self.snapshotter, self.writer, self.quota)

    def derived(
        self,
        author: str | None,
        authorizer: Rules | Approvals | None,
        limits: Limits | Sequence[Limits] | None,
        note_step: Callable[[int], None] | None,
    ) -> "Core":
        """It shares all but who is acting, and what they may do."""
        twin = copy.copy(self)
        twin._owner, twin.author, twin.note_step = (
            self.owner,
            author or self.author,
            note_step or self.note_step,
        )
        twin.authorizer = Authorizer(self.layout, self.authorizer.policy.with_rules(authorizer), twin.author)
        if limits:
            twin.quota = Quota([*self.quota.limits, *listed_limits(limits)])
            twin.ledger = HistoryWriter(self.store, self.snapshotter, self.writer, twin.quota)
        return twin

    def authorizer_for(self, author: str | None) -> Authorizer:
        return self.authorizer if author is None else Authorizer(self.layout, self.authorizer.policy, author)

    @property
    def owner(self) -> "Core":
        """The one that it was derived from, which has the threads and the scratch directory."""
        return self._owner or self

    def close(self) -> None:
        if self._owner is not None:
            return
        if self.watcher is not None:
            self.watcher.stop()
        for ending in list(self.endings):
            ending.release()
        with contextlib.closing(self.store):
            if self.writer.cleaned_up:
                with contextlib.suppress(TreeholdError), self.store.write_lock():
                    self.writer.end_cleaned_up()
        if self._scratch is not None:
            self._scratch[1]()

    @functools.cached_property
    def index(self) -> "Index":
        from treehold._index.index import Index

        return Index(self.store) if self._owner is None else self._owner.index

    def checkouts_directory(self) -> str:
        """A store in memory has them in a temporary directory, which goes with it."""
        if self.store.directory is not None:
            return os.path.join(self.store.directory, "checkouts")
        if self._owner is not None:
            return self._owner.checkouts_directory()
        with self._starting:
            if self._scratch is None:
                import tempfile

                place = os.path.realpath(tempfile.mkdtemp(prefix="treehold-checkouts-"))
                self._scratch = place, weakref.finalize(self, _remove_scratch, place, os.getpid())
            return self._scratch[0]

    def following(self) -> "WatcherThread":
        from treehold._watch.thread import WatcherThread

        if self._owner is not None:
            return self._owner.following()
        with self._starting:
            if self.watcher is None or self.watcher.is_inherited:
                self.watcher = WatcherThread(self, has_feeds=self.watcher is None)
            return self.watcher

    def watch_of(self, point: str) -> Watch:
        return (
            Watch(self.mounts[point].options.get("watch", Watch.NEVER))
            if point in self.mounts
            else Watch.NEVER
        )

    def watched(self, watch: Watch) -> list[str]:
        return sorted(point for point in self.mounts if self.watch_of(point) is watch)

    def walk_cap(self, point: str) -> int:
        return self.mounts[point].options.get("walk_cap", DEFAULT_WALK_CAP) if point in self.mounts else 1

    def path(self, path: PathArgument) -> str:
        return self.layout.normalize(path)

    def paths(self, paths: PathArgument | Iterable[PathArgument] | None) -> set[str] | None:
        return self.layout.normalize_all(paths)

    @contextlib.contextmanager
    def inside(self, step: str) -> Iterator[None]:
        """Note that the code of this thread or task is running within a step."""
        mine = self.owner, step
        _inside.set((*_inside.get(), mine))
        try:
            yield
        finally:
            # Not `reset`: a block may be left in another context than it was entered in.
            _inside.set(tuple(each for each in _inside.get() if each is not mine))

    def enclosing_step(self) -> int | None:
        """The step that this code runs inside: a `record()` of this handle, or a parent process's `run`."""
        names = [step for core, step in reversed(_inside.get()) if core is self.owner]
        step, _, root = os.environ.get(STEP_VARIABLE, "").partition(":")
        names += [step] if self.layout.hosts.get(root) == ROOT else []
        recording = {f"s{each.step}": each.step for each in self._live_intervals()} if names else {}
        return next((recording[name] for name in names if name in recording), None)

    def attribution(self, kind: RecordKind, label: str | None, author: str | None = None) -> Attribution:
        """A mutation is part of the step that it runs inside, or else of a recording that may be its author's."""
        author, parent = author or self.author, self.enclosing_step()
        if parent is None and kind not in (RecordKind.UNDO, RecordKind.REDO):
            steps = (self.store.steps.get(each.step) for each in reversed(self._live_intervals()))
            parent = next((step.number for step in steps if step and author in (None, step.author)), None)
        if author is None and parent is not None and (outer := self.store.steps.get(parent)):
            author = outer.author
        return Attribution(kind, label, author, parent, self.recording, self.note_step)

    def _live_intervals(self) -> list[Interval]:
        return [each for each in self.store.steps.intervals() if self.store.locks.is_claimed(each.claim)]

    def _prepare(self) -> None:
        is_new = False
        for point, (backend, options, may_be_made) in self.mounts.items():
            state = self.store.mount(point)
            if capture_options(stored := state.get().options, options) != stored:
                with self.store.transaction(durable=True):
                    state.update(options=capture_options(state.get().options, options))
            if state.get().identity is None:
                is_new = True
                if may_be_made and not options.get("read_only"):
                    with errors_at(root := host_roots(backend)[0]):
                        os.makedirs(root, exist_ok=True)
        if is_new:
            with contextlib.suppress(UnavailableError):
                self.snapshotter.roots.check()


def _remove_scratch(directory: str, process: int) -> None:
    if os.getpid() == process:
        with contextlib.suppress(OSError):
            remove_on_host(directory)
