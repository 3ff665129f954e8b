import asyncio
import shutil
import threading

import pytest

from treehold import (
    AsyncWorkspace,
    ChangeEvent,
    CheckpointEvent,
    Edit,
    IncompleteScan,
    MemoryFileSystem,
    Notice,
    TreeholdError,
    Workspace,
)
from treehold._watch import subscription
from treehold._watch.debounce import Debouncer

from support.processes import cli
from support.trees import contents, effects, make, reasons
from support.watching import PATIENCE, FaultyFeedFileSystem, in_background, linux_only, next_event


@pytest.fixture
def ws(root):
    make(root, {".gitignore": b"deps/\n*.log\n", "a": b"one\n", "src/m.py": b"", "deps/x": b""})
    with Workspace.open(root, watch="always", author="me") as workspace:
        yield workspace


def test_events_tell_whose_change_it_was_and_what_it_was(root, ws):
    with ws.events() as events:
        step = ws.replace("a", "one", "two").step
        event = next_event(events)
        assert (event.author, event.steps, event.closed) == ("me", (step.id,), "quiet")
        assert "-one\n+two\n" in event.changes[0].diff
        make(root, {"a": b"three\n"})
        event = next_event(events)
        assert event.author is None
        assert "-two\n+three\n" in event.changes[0].diff
        with ws.record(author="shell"):
            make(root, {"b": b"1"})
        assert next_event(events).author == "shell"


@pytest.mark.parametrize("recording", ["full", "off"])
def test_other_processes_are_heard_without_a_feed(root, recording):
    make(root, {"a": b"one\n"})
    with Workspace.open(root, recording=recording) as ws, ws.events(debounce=0) as events:
        cli(root, "replace", "--author", "other", "one", "two")
        cli(root, "checkpoint", "theirs")
        ws.write_text("a", "three\n")
        theirs, checkpoint, ours = (events.get(timeout=PATIENCE) for _ in range(3))
        assert (theirs.author, theirs.closed, checkpoint.checkpoint.label) == ("other", "disabled", "theirs")
        assert "+three" in ours.changes[0].diff


def test_filters(root, ws):
    filters = [{"path": "src"}, {"glob": "**/*.py"}, {"effects": ["deleted", "moved"]}, {"path": "a"}]
    streams = [ws.events(debounce=60, **each) for each in filters]
    ws.apply([Edit.write_text("src/n.txt", "n"), Edit.write_text("top.py", "t"), Edit.move("a", "b")])
    assert [each.drain()[0].changes.paths for each in streams] == [["src/n.txt"], ["top.py"], ["b"], ["b"]]
    for bad in ({"effects": ["x"]}, {"glob": "{"}, {"glob": 3}, {"debounce": -1}, {"path": ".."}):
        with pytest.raises(TreeholdError):
            ws.events(**bad)


def test_what_is_no_change_makes_no_event(root, ws):
    with ws.events(debounce=0) as events:
        (root / "a").read_bytes()
        make(root, {"a": b"one\n", "x.log": b"1", "deps/x": b"1"})
        ws.write_text("marker", "1")
        assert next_event(events).changes.paths == ["marker"]
        assert events.drain() == []


@linux_only
@pytest.mark.usefixtures("steady_mounts")
def test_reads_and_ignored_paths_do_not_open_a_batch(root, ws):
    with ws.events(debounce=60) as events:
        (root / "a").read_bytes()
        make(root, {"x.log": b"1", "deps/x": b"1", "src/deps/new/y": b"1"})
        watcher = ws._context.resources.watcher
        with watcher._lock:
            watcher._tracker.watches.flush()
            watcher._process_notices()
            assert not events._subscription.debouncer.is_open
            make(root, {"a": b"2"})
            watcher._tracker.watches.flush()
            watcher._process_notices()
            assert events._subscription.debouncer.is_open


@linux_only
def test_a_burst_is_one_event_with_the_final_content(root, ws):
    with ws.events(debounce=60) as events:
        for n in range(5):
            make(root, {"a": b"%d\n" % n, f"new/deep/{n}": b"x"})
            ws.checkpoint()
        assert events.get(timeout=0) is None
        events.close()
        event, *rest = events
    assert event.changes.paths == ["a", "new", "new/deep", *(f"new/deep/{n}" for n in range(5))]
    assert "-one\n+4\n" in event.changes[0].diff
    assert event.closed == "interrupted"
    assert [type(each) for each in rest] == [CheckpointEvent] * 5


def test_writes_that_never_stop_are_still_reported(root, ws):
    with ws.events(debounce=0.1) as events:
        for n in range(PATIENCE * 100):
            make(root, {"a": b"%d" % n})
            if event := events.get(timeout=0.01):
                break
        assert event.changes.paths == ["a"]


def test_a_save_by_rename_is_one_modification(root, ws):
    with ws.events(debounce=0.5) as events:
        make(root, {"a.tmp": b"two\n"})
        (root / "a.tmp").rename(root / "a")
        assert effects(next_event(events).changes) == {"a": "modified"}


@linux_only
def test_a_file_is_held_while_it_is_being_saved(root, ws):
    with ws.events(debounce=60), ws.events(debounce=0) as events:  # the first stream's cap is the longer
        with open(root / "a", "wb", buffering=0) as file:
            assert events.get(timeout=0.2) is None
            file.write(b"t")
            assert events.get(timeout=0.1) is None
            file.write(b"wo\n")
        assert "-one\n+two\n" in next_event(events).changes[0].diff


@linux_only
def test_quick_saves_never_show_an_empty_file(root, ws):
    with ws.events(debounce=60), ws.events(debounce=0) as events:
        for n in range(300):
            make(root, {"a": b"%d\n" % n})
        while "+299\n" not in (change := next_event(events).changes[0]).diff:
            assert change.lines_added == 1


@pytest.mark.parametrize("stays_open", [False, True])
def test_a_file_that_really_is_emptied_is_reported(root, ws, stays_open):
    with ws.events(debounce=0) as events, open(root / "a", "wb") as file:
        if not stays_open:
            file.close()
        assert next_event(events).changes[0].lines_removed == 1


def test_where_closing_is_not_told_an_empty_file_waits_a_moment(monkeypatch):
    monkeypatch.setattr("treehold._snapshot.change_tracker.EMPTY_FILE_DELAY", 30)
    with (
        Workspace(filesystem := MemoryFileSystem(), watch="always") as ws,
        ws.events(debounce=60),
        ws.events(debounce=0) as events,
    ):
        filesystem.create("a", [], 0o644)
        assert events.get(timeout=0.1) is None
        filesystem.create("b", [b"1\n"], 0o644)
        filesystem.exchange("a", "b")
        while "a" not in (changes := next_event(events).changes).paths:
            pass
        assert (changes[0].effect, changes[0].lines_added) == ("added", 1)


def test_what_changed_before_the_feed_started_is_reported(root):
    make(root, {"a": b"1"})
    cli(root, "checkpoint")
    make(root, {"a": b"2"})
    with Workspace.open(root, watch="always") as ws:
        ws.status()
        with ws.events() as events:
            assert effects(next_event(events).changes) == {"a": "modified"}


def test_a_root_that_goes_is_reported_and_so_is_what_changed_while_it_was_away(root):
    with Workspace.open(root, watch="always", poll_interval=0.01) as ws, ws.events() as events:
        root.rename(away := root.with_name("away"))
        assert next_event(events, IncompleteScan).reason == "unavailable"
        make(away, {"a": b"1"})
        away.rename(root)
        assert next_event(events).changes.paths == ["a"]


@linux_only
def test_replaying_the_events_gives_the_real_tree(root):
    make(root, {"out/a": b"1\n"})
    with Workspace(filesystem := FaultyFeedFileSystem(root), watch="always") as ws, Workspace() as replica:
        replica.write_text("out/a", "1\n")
        with ws.events(debounce=0) as events:
            make(root, {"n/e/w/f": b"1\n"})
            shutil.rmtree(root / "out")
            filesystem.drops_notices = True
            make(root, {"out/b": b"2\n"})
            filesystem.notify(".", Notice.LOST)
        told = list(events)
        for event in told:
            if isinstance(event, ChangeEvent):
                replica.patch(event.changes.patch())
        files = {each.path: replica.read_bytes(each.path) for each in replica.tree() if each.kind == "file"}
    assert files == contents(root)
    assert IncompleteScan(".", "overflow") in told


def test_a_slow_consumer_costs_no_memory_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(subscription, "_MAX_QUEUED", 5)
    with Workspace() as ws, ws.events(debounce=0) as events:
        for n in range(40):
            ws.write_text(f"{n:02}", "1")
            ws._context.resources.watcher.interrupt(events._subscription)
        assert len(events._subscription._queue) == 5
        assert [next_event(events).changes.paths for _ in range(40)] == [[f"{n:02}"] for n in range(40)]


def test_what_compaction_took_from_a_slow_consumer_is_reported():
    with Workspace() as ws, ws.events() as events:
        ws.write_text("a", "1")
        ws.compact(keep_steps=0, keep_days=0)
        assert events.drain() == [IncompleteScan(".", "compacted")]


def test_closing_the_workspace_ends_a_waiting_iterator(ws):
    events = ws.events(debounce=60)
    told = []
    with in_background(lambda: told.extend(events)):  # which checks that the thread ends
        ws.write_text("last", "1")
        ws.close()
    assert events.get() is None
    assert [(each.changes.paths, each.closed) for each in told] == [(["last"], "disconnected")]


def test_async_streams(root):
    async def main():
        async with AsyncWorkspace.open(root, watch="always") as ws, ws.events() as events:
            assert await events.get(timeout=0.01) is None
            waiting = asyncio.create_task(events.get())
            await asyncio.sleep(0)
            waiting.cancel()
            make(root, {"a": b"1"})
            async for event in events:
                assert event.changes.paths == ["a"]
                await events.close()
            return event

    assert asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_the_repr_of_a_stream_shows_its_settings_and_whether_it_is_closed(ws):
    with ws.events() as events:
        assert repr(events) == "<Events '.' debounce=0.1>"
    assert repr(events) == "<Events '.' debounce=0.1 (closed)>"
    with ws.events("src", debounce=0, glob="*.py", effects=["moved", "added"]) as events:
        assert repr(events) == "<Events 'src' debounce=0 glob=['*.py'] effects=['added', 'moved']>"


def test_the_repr_of_an_async_stream_does_not_start_it(root):
    async def main():
        async with AsyncWorkspace.open(root) as ws:
            events = ws.events(debounce=2)
            assert repr(events) == "<AsyncEvents (not started)>"
            async with events:
                assert repr(events) == "<AsyncEvents '.' debounce=2>"
            assert repr(events) == "<AsyncEvents '.' debounce=2 (closed)>"

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_an_after_action_pass_finds_outside_changes_and_says_when_it_falls_short(root):
    make(root, {"a": b"1", "b": b"1"})
    with Workspace.open(root, watch="after-action", walk_cap=3) as ws, ws.events(debounce=0) as events:
        ws.write_text("c", "1")
        make(root, {"a": b"2"})
        assert [event.changes.paths for event in events.drain()] == [["c"]]
        for name in "de":
            ws.write_text(name, "1")
        told = events.drain()
        assert [event.changes.paths for event in told if isinstance(event, ChangeEvent)] == [
            ["d"],
            ["a"],
            ["e"],
        ]
        scans = [reasons(event.incomplete) for event in told if isinstance(event, IncompleteScan)]
        assert scans == [{"c": "stopped_after", ".": "not_reached"}] * 2
        assert ws.sync().taken == ("a", "b", "c")


@linux_only
@pytest.mark.parametrize("closed", ["stream", "workspace"])
def test_the_end_of_a_stream_reports_a_file_that_is_still_open(root, ws, closed):
    with ws.events(debounce=60) as events, open(root / "new", "wb", buffering=0) as file:
        file.write(b"x")
        assert events.drain() == []
        (events if closed == "stream" else ws).close()
        assert [event.changes.paths for event in events] == [["new"]]


@linux_only
@pytest.mark.parametrize("method", ["checkpoint", "status", "sync"])
def test_a_scan_in_the_middle_of_a_save_does_not_make_an_empty_event(root, ws, method, monkeypatch):
    held = threading.Event()
    original_hold = Debouncer.hold

    def hold(debouncer, seconds):
        original_hold(debouncer, seconds)
        held.set()

    monkeypatch.setattr(Debouncer, "hold", hold)
    with ws.events(debounce=0) as events:
        events._subscription.debouncer.cap = PATIENCE
        with open(root / "a", "w") as file:
            assert held.wait(PATIENCE)
            getattr(ws, method)()
            file.write("two\n")
        assert "-one\n+two\n" in next_event(events).changes[0].diff


@linux_only
def test_a_stream_with_a_long_window_does_not_hold_up_another(root, ws):
    with ws.events(debounce=60), ws.events() as events, open(root / "new", "wb", buffering=0) as file:
        file.write(b"x")
        assert next_event(events).changes.paths == ["new"]
