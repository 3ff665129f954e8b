"""Waiting for events, and for a watcher's lines."""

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
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only inotify is trusted")


def next_event(events, kind=ChangeEvent):
    """Passing over those of other kinds."""
    while not isinstance(event := events.get(timeout=PATIENCE), kind):
        assert event is not None, f"no {kind.__name__} came"
    return event


def state(ws, revision):
    """Everything that a revision holds and omits."""
    return {
        each.path: (each.kind, each.mode, each.omitted, not each.omitted and _content(ws, each, revision))
        for each in ws.tree(at=revision)
    }


def _content(ws, info, revision):
    if info.kind == "file":
        return ws.read_bytes(info.path, at=revision)
    return info.kind == "symlink" and ws.read_link(info.path, at=revision)


def assert_up_to_date(ws, root):
    """A checkpoint holds what a fresh handle, which reads everything, finds."""
    ours = state(ws, ws.checkpoint())
    with Workspace.open(root, store=":memory:", verify_contents=True) as fresh:
        assert ours == state(fresh, fresh.checkpoint())


class Meddled(LocalFileSystem):
    """Its notices can be dropped, and made up."""

    is_deaf = False

    def open_feed(self, notify):
        self.notify = notify
        self.feed = super().open_feed(lambda *notice: self.is_deaf or notify(*notice))
        return self.feed


class Watcher:
    def __init__(self, process):
        self.process, self._lines = process, queue.Queue()
        threading.Thread(
            target=lambda: [*map(self._lines.put, process.stdout), self._lines.put(None)]
        ).start()

    def event(self):
        line = self._lines.get(timeout=PATIENCE)
        return line and json.loads(line)

    def paths(self):
        while (event := self.event())["event"] != "change":
            pass
        return [each["path"] for each in event["changes"]]

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE)


@contextlib.contextmanager
def watching(root, *arguments):
    command = [*TREEHOLD, "-C", root, "watch", "--json", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    try:
        watcher = Watcher(process)
        assert watcher.event()["event"] == "ready"
        yield watcher
    finally:
        process.kill()
        process.wait()
