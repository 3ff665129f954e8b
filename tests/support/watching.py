"""Helpers for the tests of change feeds, event streams and `treehold watch`."""

import contextlib
import json
import queue
import signal
import subprocess
import sys
import threading

import pytest

from treehold import ChangeEvent, LocalFileSystem, Workspace

from .processes import TREEHOLD

PATIENCE = 30
"""How many seconds a test waits for something that must happen."""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only inotify is trusted")


@contextlib.contextmanager
def in_background(work, *, stop=None):
    """Run `work` in a thread during the block. At the end call `stop`, wait for it, and raise what it raised.

    An exception in a bare `threading.Thread` is only printed, and the test goes on to pass.
    """
    errors = []

    def run():
        try:
            work()
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        if stop is not None:
            stop()
        thread.join(PATIENCE)
        if errors:
            raise errors[0]
    assert not thread.is_alive(), "the background thread did not end"


def next_event(events, kind=ChangeEvent):
    """Wait for the next event of one kind, passing over those of other kinds."""
    while True:
        event = events.get(timeout=PATIENCE)
        assert event is not None, f"no {kind.__name__} came"
        if isinstance(event, kind):
            return event


def revision_state(ws, revision):
    """Return everything that a revision holds and omits."""
    return {
        info.path: (info.kind, info.mode, info.omitted, _content(ws, info, revision))
        for info in ws.tree(at=revision)
    }


def _content(ws, info, revision):
    if info.omitted:
        return None
    if info.kind == "file":
        return ws.read_bytes(info.path, at=revision)
    if info.kind == "symlink":
        return ws.read_link(info.path, at=revision)
    return None


def assert_up_to_date(ws, root):
    """Check that a checkpoint holds what a fresh handle, which reads every file, finds."""
    ours = revision_state(ws, ws.checkpoint())
    with Workspace.open(root, store=":memory:", verify_contents=True) as fresh:
        assert ours == revision_state(fresh, fresh.checkpoint())


class FaultyFeedFileSystem(LocalFileSystem):
    """A disk whose notices are dropped while `drops_notices` is set, and can be made up with `notify`."""

    drops_notices = False

    def open_feed(self, notify):
        """Open the real feed, behind a filter."""

        def forward(path, notice):
            if not self.drops_notices:
                notify(path, notice)

        self.notify = notify
        self.feed = super().open_feed(forward)
        return self.feed


class Watcher:
    """A running `treehold watch --json`."""

    def __init__(self, process):
        self.process = process
        self._lines = queue.Queue()

    def read_output(self):
        """Queue each line that the process prints, and then None."""
        try:
            for line in self.process.stdout:
                self._lines.put(line)
        finally:
            self._lines.put(None)

    def event(self):
        """Wait for the next event, and return it, or None at the end of the output."""
        line = self._lines.get(timeout=PATIENCE)
        return None if line is None else json.loads(line)

    def paths(self):
        """Wait for the next change event, and return its paths."""
        while True:
            event = self.event()
            if event["event"] == "change":
                return [change["path"] for change in event["changes"]]

    def stop(self):
        """Interrupt the process as Ctrl+C does, and return its exit status."""
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE)


@contextlib.contextmanager
def watching(root, *arguments, wait=True):
    """Run `treehold watch` during the block, which begins once it is ready unless `wait` is False."""
    command = [*TREEHOLD, "-C", root, "watch", "--json", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    watcher = Watcher(process)

    def kill():
        process.kill()
        process.wait()

    with in_background(watcher.read_output, stop=kill):
        if wait:
            assert watcher.event()["event"] == "ready"
        yield watcher
