"""Sharing a few inotify instances among all the feeds of a process.

By default the kernel gives each user only 128 instances. Sharing just one would have every workspace walk its tree
whenever the kernel's queue overflows, so there are several.
"""

import contextlib
import os
import select
import sys
import threading
from collections.abc import Callable

from inotify_simple import Event, INotify, flags

from treehold._posix.mount_table import MOUNT_TABLE
from treehold._posix.poller import start_polling, stop_polling

assert sys.platform == "linux"  # This also tells a type checker for another system to skip the rest.

_MAX_INSTANCES = 8
_MAX_QUEUED_EVENTS = 16384
"""How many events a feed may fall behind by. It is the default length of the kernel's own queue."""
_OVERFLOW = Event(wd=-1, mask=flags.Q_OVERFLOW, cookie=0, name="")


class _Instance:
    """An inotify instance, and the queues that its events are dealt out to.

    `lock` guards the watches, the queues' contents and all reading. Whoever holds it waits for nothing else.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.queues: set[InotifyQueue] = set()
        # The kernel gives a directory one watch, even if several feeds ask for it.
        self.queues_by_watch: dict[int, set[InotifyQueue]] = {}
        self._mount_change_count = 0
        with contextlib.ExitStack() as descriptors:
            # Mounting something over a directory makes no event, but it does change the mount table.
            mount_table = descriptors.enter_context(open(MOUNT_TABLE, "rb"))
            self._mount_changes = select.poll()
            self._mount_changes.register(mount_table, select.POLLPRI)
            self.inotify = descriptors.enter_context(INotify(nonblocking=True))
            start_polling(self.inotify.fileno(), self._on_input)
            self.descriptors = descriptors.pop_all()

    def count_mount_changes(self) -> int:
        """Return a number that grows whenever the mount table has changed. The lock must be held."""
        if self._mount_changes.poll(0):
            self._mount_change_count += 1
        return self._mount_change_count

    def deal_out_events(self) -> set["InotifyQueue"]:
        """Read the kernel's queue to its end, and return the queues that got events. The lock must be held."""
        receivers: set[InotifyQueue] = set()
        try:
            for event in self.inotify.read(timeout=0):
                queues = self.queues if event.wd < 0 else self.queues_by_watch.get(event.wd, ())
                for queue in queues:
                    queue._put(event)
                receivers.update(queues)
        except BaseException:
            # Ctrl+C in one workspace's call may have dropped the events of any other.
            for queue in self.queues:
                queue._put(_OVERFLOW)
            raise
        return receivers

    def _on_input(self) -> None:
        with self.lock:
            receivers = self.deal_out_events()
        for queue in receivers:
            queue._on_events()


class InotifyQueue:
    """One feed's watches and events, as if it had an instance to itself. One thread at a time may use it."""

    def __init__(self, on_events: Callable[[], None]) -> None:
        """Join an instance. `on_events` is called from any thread when there are events, and must return at once."""
        self._on_events = on_events
        self._events: list[Event] = []
        self._watches: set[int] = set()
        with _instances_lock:
            self._instance = _choose_instance()
            with self._instance.lock:
                self._instance.queues.add(self)
                self._mount_change_count = self._instance.count_mount_changes()

    def add_watch(self, fd: int, mask: int) -> int:
        """Watch an open entry, and return the watch's number. Every queue must give the same mask."""
        instance = self._instance
        with instance.lock:
            watch: int = instance.inotify.add_watch(f"/proc/self/fd/{fd}", mask)
            instance.queues_by_watch.setdefault(watch, set()).add(self)
        self._watches.add(watch)
        return watch

    def remove_watch(self, watch: int) -> None:
        """Take no more events of a watch, and release it unless another queue has it too."""
        instance = self._instance
        self._watches.discard(watch)
        with instance.lock:
            instance.queues_by_watch[watch].discard(self)
            if not instance.queues_by_watch[watch]:
                del instance.queues_by_watch[watch]
                with contextlib.suppress(OSError):  # The kernel drops a watch when its directory is deleted.
                    instance.inotify.rm_watch(watch)

    def have_mounts_changed(self) -> bool:
        """Return whether anything has been mounted or unmounted since the last call."""
        previous_count = self._mount_change_count
        with self._instance.lock:
            self._mount_change_count = self._instance.count_mount_changes()
        return self._mount_change_count != previous_count

    def take_events(self) -> list[Event]:
        """Return every event so far. One with a negative watch number stands for events that were dropped."""
        with self._instance.lock:
            receivers = self._instance.deal_out_events()
            events = self._events
            self._events = []
        for queue in receivers - {self}:
            queue._on_events()
        return events

    def close(self) -> None:
        """Release every watch, and the instance if no other queue uses it."""
        for watch in list(self._watches):
            self.remove_watch(watch)
        instance = self._instance
        with _instances_lock:
            with instance.lock:
                instance.queues.remove(self)
            if not instance.queues:
                _instances.remove(instance)
                stop_polling(instance.inotify.fileno())
                instance.descriptors.close()

    def _put(self, event: Event) -> None:
        if len(self._events) < _MAX_QUEUED_EVENTS:
            self._events.append(event)
        elif len(self._events) == _MAX_QUEUED_EVENTS:
            self._events.append(_OVERFLOW)


_instances_lock = threading.Lock()
_instances: list[_Instance] = []


def _choose_instance() -> _Instance:
    """Return a new instance if there may be another, and otherwise the one with the fewest queues."""
    if len(_instances) < _MAX_INSTANCES:
        try:
            _instances.append(_Instance())
        except OSError:
            if not _instances:
                raise
    return min(_instances, key=lambda instance: len(instance.queues))


def _close_instances_in_child() -> None:
    """Close every instance in a forked child. If it read from one, it would steal its parent's events."""
    global _instances_lock
    _instances_lock = threading.Lock()
    while _instances:
        _instances.pop().descriptors.close()


os.register_at_fork(after_in_child=_close_instances_in_child)
