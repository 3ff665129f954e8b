"""What all the handles on one open workspace share: its store, filesystem, snapshotter and writer."""

import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from treehold._context.mounts import ResolvedMount, layout_of, store_directory
from treehold._context.options import (
    DEFAULT_POLL_INTERVAL,
    DEFAULT_WALK_CAP,
    Options,
    Watch,
    capture_options,
    protection_options,
)
from treehold._errors import TreeholdError, UnavailableError, errors_at
from treehold._fs.capabilities import host_roots, keeps_root_open
from treehold._fs.mounted import MountedFileSystem
from treehold._fs.protocol import FileSystem
from treehold._objects.entry import Entry
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, PathArgument
from treehold._results.skipped import Reason, Skipped
from treehold._snapshot.roots import Roots, add_mounts
from treehold._snapshot.snapshotter import Snapshotter
from treehold._store.store import Store
from treehold._store.tables.records import Recording, RecordRow
from treehold._threads.call_order import CallOrder

if TYPE_CHECKING:
    from treehold._index.index import Index
    from treehold._index.summaries import Summaries
    from treehold._protect.protector import Protector
    from treehold._snapshot.checkout_tracker import CheckoutTrackers
    from treehold._writer.writer import Writer


class Watcher(Protocol):
    """What the layers beneath `_watch` need from the watcher."""

    def wake(self) -> None:
        """Have the watcher check the store for new history now."""

    def announce(self, path: str, reason: Reason, incomplete: tuple[Skipped, ...] = ()) -> None:
        """Tell the event streams that they may have missed changes beneath a path."""

    def stop(self) -> None:
        """End every event stream, and end the background work."""


class UnstartedStream(Protocol):
    """An async event stream that has been made, and has not been used yet."""

    def _start_now(self) -> object:
        """Start it in this thread."""


class Claim:
    """A lock that shows other processes that something is alive.

    It is released when its workspace is closed, or when nothing refers to it any more.
    """

    def __init__(self, resources: "Resources", name: str) -> None:
        self.release = weakref.finalize(self, resources.store.locks.claim(name))
        resources.claims.add(self)


class Resources:
    """The parts of an open workspace that do not depend on who is acting.

    The parts that most commands do without are imported and made on first use, to keep start-up quick.

    Attributes:
        mounts: The mounts that the caller gave, by their mount points.
        watcher: The watcher, once something has needed one.
        call_order: The order of the awaited calls.
        unstarted_streams: They are started before the workspace closes, so that their events can still be read.
        checkout_trackers: The feeds of the checkouts, if the workspace has a feed itself.
        on_close: What the layers above have asked to be called when the workspace closes.
        startup_lock: Held while a part that is made on first use is being made.
    """

    def __init__(
        self, mounts: Mapping[str, ResolvedMount], store: PathArgument | None, options: Options
    ) -> None:
        """Open the store, and enter the mounts and their options in it."""
        self.mounts = mounts
        self.recording = Recording(options.get("recording", Recording.FULL))
        self.poll_interval = options.get("poll_interval", DEFAULT_POLL_INTERVAL)
        self.keeps_index = options.get("index", True)
        self.progress = options.get("progress")
        self.claims: weakref.WeakSet[Claim] = weakref.WeakSet()
        self.watcher: Watcher | None = None
        self.call_order = CallOrder()
        self.unstarted_streams: weakref.WeakSet[UnstartedStream] = weakref.WeakSet()
        self.on_close: set[Callable[[], None]] = set()
        self.startup_lock = threading.Lock()
        self.checkout_trackers = self._new_checkout_trackers()
        self._writer: Writer | None = None
        self._scratch_directory: str | None = None
        self._remove_scratch: Callable[[], object] | None = None
        self._open_roots = contextlib.ExitStack()

        self.store = Store(store_directory(store, mounts))
        try:
            for mount in mounts.values():
                if keeps_root_open(mount.backend):
                    self._open_roots.callback(mount.backend._keep_root_open())
            self._connect_parts(verify_contents=options.get("verify_contents", False))
            self._save_capture_options()
            self._save_protection_options(options)
            self._attach_new_roots()
        except BaseException:
            self.store.close()
            self._open_roots.close()
            raise

    @property
    def writer(self) -> "Writer":
        """The one writer. The write lock must be held."""
        if self._writer is None:
            from treehold._writer.writer import Writer

            self._writer = Writer(self.filesystem, self.store, self.progress)
        return self._writer

    @property
    def recoveries(self) -> Sequence[RecordRow]:
        """The recovery records that the writer has added to history."""
        return () if self._writer is None else self._writer.recoveries

    @functools.cached_property
    def summaries(self) -> "Summaries":
        """What each stored directory holds, for searches."""
        from treehold._index.summaries import Summaries

        return Summaries()

    @functools.cached_property
    def index(self) -> "Index":
        """The search index."""
        from treehold._index.index import Index

        return Index(self.store)

    @functools.cached_property
    def protector(self) -> "Protector":
        """What saves ignored data for a step."""
        from treehold._protect.protector import Protector

        return Protector(self.filesystem, self.layout, self.store, self.snapshotter, self._watched_backends)

    def record_data(self) -> Entry | None:
        """Record what has become of the ignored data, if a step is protecting it. The write lock must be held.

        Return the tree with that data in it, or None if no step is protecting it.
        """
        return self.protector.record_changes() if self.store.is_protecting() else None

    def checkouts_directory(self) -> str:
        """Return the directory that holds checkouts. For a store in memory it is a temporary one."""
        if self.store.directory is not None:
            return os.path.join(self.store.directory, "checkouts")
        with self.startup_lock:
            if self._scratch_directory is None:
                import tempfile

                directory = os.path.realpath(tempfile.mkdtemp(prefix="treehold-checkouts-"))
                self._remove_scratch = weakref.finalize(self, _remove_scratch, directory, os.getpid())
                self._scratch_directory = directory
            return self._scratch_directory

    def watch_mode(self, point: str) -> Watch:
        """Return how a mount is watched."""
        if point not in self.mounts:
            return Watch.NEVER
        return Watch(self.mounts[point].options.get("watch", Watch.NEVER))

    def mounts_watched(self, mode: Watch) -> list[str]:
        """Return the points of the mounts that are watched in this mode."""
        return sorted(point for point in self.mounts if self.watch_mode(point) is mode)

    def walk_cap(self, point: str) -> int:
        """Return how many entries of a mount one bounded pass may take."""
        if point not in self.mounts:
            return 1
        return self.mounts[point].options.get("walk_cap", DEFAULT_WALK_CAP)

    def close(self) -> None:
        """Stop the watcher, release every claim, and close the store and the roots."""
        for stream in list(self.unstarted_streams):
            with contextlib.suppress(TreeholdError):  # Its first use raises this again.
                stream._start_now()
        if self.watcher is not None:
            self.watcher.stop()
        for function in list(self.on_close):
            function()
        if "protector" in vars(self):
            self.protector.close()
        if self.checkout_trackers is not None:
            self.checkout_trackers.close()
        for claim in list(self.claims):
            claim.release()
        with self._open_roots, contextlib.closing(self.store):
            if self._writer is not None and self._writer.cleaned_up:
                with contextlib.suppress(TreeholdError), self.store.write_lock():
                    self.writer.drop_finished_batches()
        if self._remove_scratch is not None:
            self._remove_scratch()

    def _connect_parts(self, *, verify_contents: bool) -> None:
        store = self.store
        if not self.mounts.keys() <= set(store.state.get().points):
            add_mounts(store, self.mounts)
        self.layout = layout_of(self.mounts, store.state.get().points, store.directory)

        backends = {point: mount.backend for point, mount in self.mounts.items()}
        self.filesystem: FileSystem
        if self.layout.mount_points == {ROOT}:
            self.filesystem = backends[ROOT]
        else:
            self.filesystem = MountedFileSystem(self.layout, backends)

        self.snapshotter = Snapshotter(
            self.filesystem,
            self.layout,
            Roots(self.filesystem, self.layout, backends, store),
            store,
            recover=self._recover,
            is_cleaned_up=self._is_cleaned_up,
            verify_contents=verify_contents,
            recording=self.recording,
            progress=self.progress,
            record_data=self.record_data,
        )

    def _recover(self, layout: Layout, unavailable: Collection[str]) -> None:
        if self._writer is not None or self.store.journal.phases():
            self.writer.recover(layout, unavailable)

    def _is_cleaned_up(self, batch: str) -> bool:
        return self._writer is not None and batch in self._writer.cleaned_up

    def _new_checkout_trackers(self) -> "CheckoutTrackers | None":
        # Only Linux has feeds that miss nothing.
        if sys.platform != "linux" or not self.mounts_watched(Watch.ALWAYS):
            return None
        from treehold._snapshot.checkout_tracker import CheckoutTrackers

        return CheckoutTrackers()

    def _save_capture_options(self) -> None:
        for point, mount in self.mounts.items():
            state = self.store.mount(point)
            stored = state.get().options
            if capture_options(stored, mount.options) != stored:
                with self.store.transaction(durable=True):
                    # They are read again, because another process may have changed them meanwhile.
                    state.update(options=capture_options(state.get().options, mount.options))

    def _save_protection_options(self, options: Options) -> None:
        state = self.store.state
        stored = state.get().protection
        if protection_options(stored, options) != stored:
            with self.store.transaction(durable=True):
                state.update(protection=protection_options(state.get().protection, options))

    def _watched_backends(self) -> dict[str, FileSystem]:
        return {point: self.mounts[point].backend for point in self.mounts_watched(Watch.ALWAYS)}

    def _attach_new_roots(self) -> None:
        """Note the identity of each root that the store has not seen, making its directory if need be."""
        new_mounts = [
            mount for point, mount in self.mounts.items() if self.store.mount(point).get().identity is None
        ]
        for mount in new_mounts:
            if mount.may_be_made and not mount.options.get("read_only"):
                root = host_roots(mount.backend)[0]
                with errors_at(root):
                    os.makedirs(root, exist_ok=True)
        if new_mounts:
            with contextlib.suppress(UnavailableError):
                self.snapshotter.roots.check()


def _remove_scratch(directory: str, owner_pid: int) -> None:
    from treehold._writer.cleanup import remove_on_host

    # A forked child inherits the finalizer, and must leave its parent's checkouts alone.
    if os.getpid() == owner_pid:
        with contextlib.suppress(OSError):
            remove_on_host(directory)
