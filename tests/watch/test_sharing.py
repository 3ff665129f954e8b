"""Many watched workspaces in one process: what they share, and that none can hold up the rest."""

import contextlib
import errno
import gc
import itertools
import os
import queue
import resource
import shutil
import threading
import time
import types

import pytest

from treehold import IncompleteScan, Workspace
from treehold._index import background
from treehold._snapshot.dirty_set import DirtySet
from treehold._snapshot.watcher_ipc import ask_watcher
from treehold._watch import rescan

from support.filesystems import Watched
from support.processes import in_a_child, open_descriptors, start, wait
from support.trees import make
from support.watching import PATIENCE, FaultyFeedFileSystem, assert_up_to_date, linux_only, next_event


@pytest.fixture
def new_root(tmp_path):
    roots = []

    def make_root():
        roots.append(tmp_path / f"root{len(roots)}")
        make(roots[-1], {"d/f": b"1"})
        return roots[-1]

    return make_root


def opened(source, **options):
    """Open a watched workspace without the periodic rescan, which would hide what the feed misses."""
    return Workspace.open(source, **{"watch": "always", "poll_interval": 1000} | options)


def assert_hears(root, events, name="new"):
    make(root, {name: b"1"})
    assert next_event(events).changes.paths == [name]


@pytest.mark.slow
@in_a_child
def test_200_workspaces_take_under_20_threads_and_leave_nothing_behind(new_root):
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard_limit < 2048:
        pytest.skip("a process may not open enough files here")
    resource.setrlimit(resource.RLIMIT_NOFILE, (2048, hard_limit))
    before = open_descriptors()
    with contextlib.ExitStack() as stack:
        workspaces = [stack.enter_context(opened(new_root())) for _ in range(200)]
        streams = [ws.events(debounce=0) for ws in workspaces]
        for ws in workspaces:
            make(ws.root, {f"d/{ws.root.name}": b"2"})
        for ws, events in zip(workspaces, streams, strict=True):
            assert next_event(events).changes.paths == [f"d/{ws.root.name}"]
        # A loaded machine can look like a stall, for which a pool adds threads for a moment.
        wait_for_threads(lambda count: count < 20)
        assert len(open_descriptors() - before) < 200 * 6 + 50
    assert threading.enumerate() == [threading.current_thread()]
    assert open_descriptors() <= before


@in_a_child
def test_the_streams_of_drafts_share_their_threads_too(new_root):
    with Workspace.open(new_root()) as ws:
        drafts = [ws.begin(f"draft{number}") for number in range(25)]
        streams = [draft.events(debounce=0) for draft in drafts]
        wait_for_threads(lambda count: count < 20)
        with drafts[0].checkout() as directory:
            assert_hears(directory, streams[0])
        drafts[1].discard()
        assert list(streams[1]) == []


def wait_for_threads(is_few_enough):
    """Wait for threads to end, until few enough are left."""
    deadline = time.monotonic() + PATIENCE
    while not is_few_enough(threading.active_count()):
        assert time.monotonic() < deadline, f"these threads are left: {threading.enumerate()}"
        with contextlib.suppress(RuntimeError):  # It has yet to start, or is the only one.
            threading.enumerate()[-1].join(0.1)


@pytest.mark.slow
@in_a_child
def test_workspaces_that_are_stuck_hold_up_no_other_and_their_threads_end_afterwards(new_root):
    reached = queue.Queue()
    released = threading.Event()

    def block(name, path, *_):
        if (name, path) == ("read", "stuck") and not released.is_set():
            reached.put(path)
            released.wait()

    with contextlib.ExitStack() as stack:
        stuck = [stack.enter_context(opened(Watched(new_root(), block))) for _ in range(12)]
        streams = [ws.events(debounce=0) for ws in stuck]
        stack.callback(released.set)
        for ws in stuck:
            make(ws.root, {"stuck": b"1"})
        for _ in stuck:
            reached.get(timeout=PATIENCE)
        with opened(new_root()) as healthy, healthy.events() as events:
            assert_hears(healthy.root, events)
            assert ask_watcher(str(healthy.storage().directory)) is not None
        released.set()
        assert [next_event(events).changes.paths for events in streams] == [["stuck"]] * len(stuck)
        wait_for_threads(lambda count: count <= 10)


@linux_only
def test_a_feed_whose_callback_is_stuck_holds_up_no_other_on_its_instance(new_root, monkeypatch):
    monkeypatch.setattr("treehold._posix.feeds.inotify_queue._MAX_INSTANCES", 1)
    reached = threading.Event()
    released = threading.Event()

    class Stuck(Watched):
        def open_feed(self, notify):
            def block(path, notice):
                if path == "stuck":
                    reached.set()
                    released.wait(PATIENCE * 2)
                notify(path, notice)

            return super().open_feed(block)

    with opened(Stuck(new_root())) as stuck, opened(new_root()) as healthy:
        stuck.checkpoint()
        events = healthy.events()
        make(stuck.root, {"stuck": b"1"})
        try:
            assert reached.wait(PATIENCE)
            assert_hears(healthy.root, events)
        finally:
            released.set()


@linux_only
@in_a_child
def test_a_feed_that_falls_behind_is_the_only_one_on_its_instance_to_overflow(new_root, monkeypatch):
    monkeypatch.setattr("treehold._posix.feeds.inotify_queue._MAX_INSTANCES", 1)
    monkeypatch.setattr("treehold._posix.feeds.inotify_queue._MAX_QUEUED_EVENTS", 50)
    with opened(filesystem := FaultyFeedFileSystem(new_root())) as noisy, opened(new_root()) as quiet:
        noisy_events = noisy.events()
        quiet_events = quiet.events()
        with filesystem.feed._lock:
            make(noisy.root, {str(n): b"1" for n in range(60)})
        make(quiet.root, {"a": b"1"})
        assert next_event(noisy_events, IncompleteScan).reason == "overflow"
        assert quiet_events.get(PATIENCE).changes.paths == ["a"]
        assert_up_to_date(noisy, noisy.root)


@linux_only
@in_a_child
def test_an_interrupt_in_one_workspace_loses_no_change_of_another_on_its_instance(new_root, monkeypatch):
    def read_and_be_interrupted(timeout):
        del instance.inotify.read
        assert instance.inotify.read(timeout)
        raise KeyboardInterrupt

    monkeypatch.setattr("treehold._posix.feeds.inotify_queue._MAX_INSTANCES", 1)
    monkeypatch.setattr("treehold._posix.feeds.inotify_queue.start_polling", lambda *_: None)
    monkeypatch.setattr("treehold._posix.feeds.inotify_queue.stop_polling", lambda *_: None)
    with opened(filesystem := FaultyFeedFileSystem(new_root())) as first, opened(new_root()) as other:
        first.events().close()
        other.events().close()
        instance = filesystem.feed._queue._instance
        with first._context.resources.watcher._lock, other._context.resources.watcher._lock:
            make(other.root, {"a": b"1"})
            instance.inotify.read = read_and_be_interrupted
            with pytest.raises(KeyboardInterrupt):
                first.checkpoint()
        assert other.exists("a", at=other.checkpoint())


@pytest.mark.parametrize("inner", [".", "d"])
@in_a_child
def test_closing_one_of_two_workspaces_on_a_directory_leaves_the_watch_of_the_other(new_root, inner):
    with contextlib.ExitStack() as stack:
        root = new_root()
        # There are more of them than instances, so some share one.
        workspaces = [opened(root / inner, store=":memory:") for _ in range(10)]
        kept = stack.enter_context(opened(root))
        events = kept.events()
        for ws in workspaces:
            ws.checkpoint()
        for ws in workspaces:
            ws.close()
        assert_hears(root, events, "d/new")


@linux_only
@in_a_child
def test_a_feed_is_trusted_even_when_the_kernel_has_no_instance_left(new_root, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    with opened(new_root()) as first:
        first.checkpoint()
        monkeypatch.setattr("inotify_simple.INotify.__init__", refuse)
        with opened(new_root()) as second, second.events() as events:
            assert second.status().mounts[0].walks_because is None
            assert_hears(second.root, events)


def test_a_root_that_has_gone_keeps_no_other_workspace_from_being_watched(new_root):
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            ws = stack.enter_context(opened(new_root()))
            ws.checkpoint()
            shutil.rmtree(ws.root)
        with opened(new_root()) as ws, ws.events() as events:
            assert_hears(ws.root, events)


def test_a_forked_child_watches_with_threads_of_its_own(new_root):
    def child():
        with opened(other_root) as other, other.events() as events:
            assert_hears(other_root, events)

    other_root = new_root()
    with opened(new_root()) as ws, ws.events() as events:
        assert wait(start(child)) == 0
        assert_hears(ws.root, events)
        assert ask_watcher(str(ws.storage().directory)) is not None


@pytest.mark.slow
@in_a_child
def test_a_workspace_that_nobody_closed_stops_its_watching_when_it_is_collected(new_root):
    ws = opened(new_root())
    ws.checkpoint()
    store = str(ws.storage().directory)
    del ws
    gc.collect()
    wait_for_threads(lambda count: count == 1)
    assert ask_watcher(store) is None


@in_a_child
def test_only_two_workspaces_build_their_indexes_at_once_and_the_rest_follow(new_root, monkeypatch):
    def start_builder(_store):
        builders.append(background.start_worker(["-c", "import sys; sys.stdin.read()"]))
        return builders[-1]

    builders = []
    monkeypatch.setattr(background, "start_builder", start_builder)
    monkeypatch.setattr(background, "QUIET_SECONDS", 0)
    with contextlib.ExitStack() as stack:
        indexers = []
        for _ in range(5):
            ws = stack.enter_context(Workspace.open(new_root()))
            ws.checkpoint()
            indexer = background.Indexer(ws._context.resources.index)
            indexers.append(stack.enter_context(contextlib.closing(indexer)))
        for expected in (2, 4, 5):
            for indexer in indexers:
                indexer.tick()
            assert len(builders) == expected
            for builder in builders:
                builder.stdin.close()
                builder.wait()


@in_a_child
def test_the_rescans_of_many_workspaces_share_one_budget(ws, monkeypatch):
    monkeypatch.setattr(rescan, "_open_rescans", set())
    clock = types.SimpleNamespace(monotonic=lambda: 0, thread_time=itertools.count().__next__)
    monkeypatch.setattr(rescan, "time", clock)  # Each pass takes one second.
    rescans = [rescan.PeriodicRescan(ws._context.resources, DirtySet()) for _ in range(200)]
    rescans[0].run(lambda: False)
    assert len(rescans) / rescans[0].due_at < 0.04
    for other in rescans[1:]:
        other.close()
    rescans[0].run(lambda: False)
    assert rescans[0].due_at == 150
