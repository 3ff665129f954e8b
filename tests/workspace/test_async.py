"""What is particular to awaiting: the threads that calls hold, their order, and when a stream starts."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from treehold import (
    Approvals,
    AsyncWorkspace,
    InvalidArgumentError,
    LocalFileSystem,
    ReadOnlyFileSystem,
    Rules,
    Workspace,
)
from treehold.tools import Toolbox

from support.filesystems import Watched
from support.processes import in_a_child, open_descriptors, start, wait
from support.trees import contents, make
from support.watching import PATIENCE

LINES = [f"{n}\n" for n in range(20)]


def run(main):
    return asyncio.run(asyncio.wait_for(main(), PATIENCE))


def asking(ws, handler):
    return ws.acting(authorizer=Approvals(handler))


class Blocker:
    """A hook for `Watched` that holds up each thread which touches one path, until it is released."""

    def __init__(self, path):
        self.path = path
        self.reached = threading.Event()
        self.released = threading.Event()

    def __call__(self, _name, path, *_):
        if path == self.path:
            self.reached.set()
            self.released.wait(PATIENCE)


# Waiting


@pytest.mark.parametrize("is_async", [True, False])
def test_calls_that_wait_for_approval_hold_up_nothing_else(root, is_async):
    count = 40

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        asked = asyncio.Queue()
        answered = asyncio.Event()

        async def handler(question):
            asked.put_nowait(question)
            return await answered.wait()

        def blocking_handler(question):
            return asyncio.run_coroutine_threadsafe(handler(question), loop).result()

        async with AsyncWorkspace.open(root) as ws:
            guarded = asking(ws, handler if is_async else blocking_handler)
            writes = asyncio.gather(*(guarded.write_text(f"f{n}", "1") for n in range(count)))
            for _ in range(count):
                await asked.get()
            await ws.write_text("other", "2")
            assert await ws.read_text("other") == "2"
            assert await asyncio.to_thread(os.listdir, root) == ["other"]
            answered.set()
            await writes

    run(main)
    assert len(contents(root)) == count + 1


def test_a_handler_can_await_the_workspace_that_asks_it(root, monkeypatch):
    monkeypatch.setattr("treehold._threads.awaiting.PROMPT_ANSWER_SECONDS", 1000)

    async def main():
        async with AsyncWorkspace.open(root) as ws:

            async def handler(question):
                await ws.write_text("audit", question.paths[0])
                return True

            await asking(ws, handler).write_text("a", "1")

    run(main)
    assert contents(root) == {"a": b"1", "audit": b"a"}


@pytest.mark.slow
def test_workspaces_that_are_stuck_hold_up_no_other(tmp_path):
    blocker = Blocker("stuck")

    async def main():
        stuck = []
        for n in range(12):
            (tmp_path / str(n)).mkdir()
            stuck.append(AsyncWorkspace(Watched(tmp_path / str(n), blocker), store=":memory:"))
        calls = asyncio.gather(*(ws.write_text("stuck", "1") for ws in stuck for _ in range(5)))
        await asyncio.sleep(0)
        try:
            async with AsyncWorkspace() as healthy:
                await healthy.write_text("a", "1")
                assert not calls.done()
                assert await healthy.read_text("a") == "1"
        finally:
            blocker.released.set()
        await calls
        await asyncio.gather(*(ws.close() for ws in stuck))

    run(main)


def test_a_slow_listing_holds_up_no_checkpoint(root):
    make(root, {"slow/f": b"needle"})
    blocker = Blocker("slow")

    async def main():
        async with AsyncWorkspace(Watched(root, blocker)) as ws:
            listing = asyncio.create_task(ws.tree())
            assert await asyncio.to_thread(blocker.reached.wait, PATIENCE)
            blocker.path = None
            await ws.checkpoint()
            assert not listing.done()
            blocker.released.set()
            assert len(await listing) == 2

    run(main)


# Order


def test_changes_in_one_gather_land_in_the_order_of_the_calls_whatever_their_handles(root):
    async def main():
        async with AsyncWorkspace.open(root) as ws:
            await ws.write_text("log", "")
            handles = [ws, ws.acting(author="other")]
            await asyncio.gather(*(handles[n % 2].append_text("log", line) for n, line in enumerate(LINES)))

    run(main)
    assert (root / "log").read_text() == "".join(LINES)


def test_reads_undo_drafts_and_closing_keep_their_places_too(root):
    async def main():
        ws = AsyncWorkspace.open(root)
        await ws.write_text("draft", "")
        tx = await ws.begin()
        results = await asyncio.gather(
            ws.write_text("a", "1"),
            ws.read_text("a"),
            ws.write_text("a", "2"),
            ws.read_text("a"),
            ws.undo(),
            ws.read_text("a"),
            *(tx.append_text("draft", line) for line in LINES),
            tx.commit(),
            ws.search("19", output="files"),
            ws.close(),
        )
        assert results[1:6:2] == ["1", "2", "1"]
        assert list(results[-2]) == ["draft"]

    run(main)
    assert (root / "draft").read_text() == "".join(LINES)


def test_parallel_tool_calls_land_in_order(root, ws):
    toolbox = Toolbox(ws)

    def edit(**fields):
        return toolbox.acall("workspace_apply", {"edits": [{"path": "log", **fields}]})

    async def main():
        appends = [edit(op="append_text", text=line) for line in LINES]
        return await asyncio.gather(edit(op="write_text", text=""), *appends)

    assert [result.text for result in run(main) if result.is_error] == []
    assert (root / "log").read_text() == "".join(LINES)


def test_a_handler_that_answers_at_once_reorders_nothing(root, monkeypatch):
    monkeypatch.setattr("treehold._threads.awaiting.PROMPT_ANSWER_SECONDS", 1000)
    make(root, {"log": b""})

    async def handler(_question):
        await asyncio.sleep(0)
        return True

    async def main():
        async with AsyncWorkspace.open(root) as ws:
            await asyncio.gather(*(asking(ws, handler).append_text("log", line) for line in LINES))

    run(main)
    assert (root / "log").read_text() == "".join(LINES)


def test_a_call_that_fails_or_is_cancelled_while_it_waits_holds_up_no_later_one(root):
    blocker = Blocker("first")

    async def main():
        async with AsyncWorkspace(Watched(root, blocker)) as ws:
            first = asyncio.create_task(ws.write_text("first", "1"))
            cancelled = asyncio.create_task(ws.write_text("cancelled", "1"))
            failing = asyncio.create_task(ws.acting(authorizer=Rules([])).write_text("denied", "1"))
            last = asyncio.create_task(ws.write_text("last", "1"))
            assert await asyncio.to_thread(blocker.reached.wait, PATIENCE)
            cancelled.cancel()
            await asyncio.wait([cancelled])
            blocker.released.set()
            await asyncio.gather(first, last)
            assert failing.exception().code == "permission_denied"

    run(main)
    assert contents(root) == {"first": b"1", "last": b"1"}


@in_a_child
def test_a_transaction_that_is_cancelled_while_it_begins_is_discarded(root, monkeypatch):
    has_begun = threading.Event()
    is_cancelled = threading.Event()
    begin = Workspace.begin

    def begin_slowly(*arguments, **keywords):
        has_begun.set()
        is_cancelled.wait(PATIENCE)
        return begin(*arguments, **keywords)

    async def work(ws):
        async with ws.transaction("idea"):
            pass

    async def main():
        async with AsyncWorkspace.open(root) as ws:
            task = asyncio.create_task(work(ws))
            await asyncio.to_thread(has_begun.wait, PATIENCE)
            task.cancel()
            is_cancelled.set()
            await asyncio.wait([task])
            assert task.cancelled()
            assert await ws.transactions() == []

    monkeypatch.setattr(Workspace, "begin", begin_slowly)
    asyncio.run(main())


def test_a_close_that_is_cancelled_while_it_waits_still_closes(root):
    blocker = Blocker("first")

    async def main():
        before = open_descriptors()
        ws = AsyncWorkspace(Watched(root, blocker))
        first = asyncio.create_task(ws.write_text("first", "1"))
        closing = asyncio.create_task(ws.close())
        assert await asyncio.to_thread(blocker.reached.wait, PATIENCE)
        closing.cancel()
        await asyncio.sleep(0)
        blocker.released.set()
        await asyncio.wait([first, closing])
        assert open_descriptors() <= before

    run(main)


@in_a_child
def test_a_call_fails_if_the_system_has_no_thread_to_give_and_later_calls_work(root, monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    async def main():
        async with AsyncWorkspace.open(root) as ws:
            with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="new thread"):
                patch.setattr(threading.Thread, "start", refuse)
                await ws.write_text("a", "1")
            await ws.write_text("b", "1")

    run(main)
    assert contents(root) == {"b": b"1"}


def test_a_forked_child_can_await(root):
    ws = AsyncWorkspace.open(root)
    run(lambda: ws.write_text("parent", "1"))
    assert wait(start(lambda: run(lambda: ws.write_text("child", "1")))) == 0
    run(ws.close)
    assert contents(root) == {"parent": b"1", "child": b"1"}


# Streams


async def by_get(_ws, events):
    return [await events.get(PATIENCE), await events.get(PATIENCE)]


async def in_a_block(ws, events):
    async with events:
        return await by_get(ws, events)


async def after_closing_the_stream(_ws, events):
    await events.close()
    return [event async for event in events]


async def after_closing_the_workspace(ws, events):
    await ws.close()
    return [event async for event in events]


@pytest.mark.parametrize("watch", ["never", "always"])
@pytest.mark.parametrize("read", [by_get, in_a_block, after_closing_the_stream, after_closing_the_workspace])
def test_a_stream_tells_of_what_happened_between_its_making_and_its_first_use(root, watch, read):
    async def main():
        async with AsyncWorkspace.open(root, watch=watch) as ws:
            await ws.write_text("before", "1")
            events = ws.events(debounce=0)
            await ws.write_text("a", "1")
            await ws.write_text("b", "1")
            return await read(ws, events)

    assert [event.changes.paths for event in run(main)] == [["a"], ["b"]]


def test_a_stream_tells_once_of_what_another_program_did_before_its_first_use(root):
    async def main():
        async with AsyncWorkspace.open(root, watch="always") as ws:
            await ws.checkpoint()
            events = ws.events(debounce=0)
            make(root, {"a": b"1"})
            assert (await events.get(PATIENCE)).changes.paths == ["a"]
            assert await events.drain() == []

    run(main)


def test_a_stream_with_a_wrong_argument_fails_at_its_first_use_and_not_at_closing(root):
    async def main():
        async with AsyncWorkspace.open(root) as ws:
            events = ws.events(effects="painted")
            with pytest.raises(InvalidArgumentError, match="painted"):
                await events.get(0)

    run(main)


# Closing


@pytest.mark.sampled
@pytest.mark.parametrize("watch", ["never", "always"])
@pytest.mark.parametrize(
    "source",
    [
        lambda root: root,
        LocalFileSystem,
        lambda root: {".": root, "ro": ReadOnlyFileSystem(LocalFileSystem(root.with_name("home")))},
    ],
    ids=["path", "backend", "mounts"],
)
@in_a_child
def test_a_closed_workspace_that_is_still_referenced_holds_no_descriptor(root, source, watch):
    before = open_descriptors()
    with Workspace.open(source(root), watch=watch) as ws:
        events = ws.events()
        with ws.record(protect=True):
            make(root, {"a": b"needle"})
        ws.build_index()
        matches = ws.search("needle")
        tx = ws.begin("draft")
        with tx.checkout() as directory:
            make(directory, {"b": b"1"})
        assert tx.exists("b")
        assert open_descriptors() > before
    assert open_descriptors() <= before, (events, matches)


def test_closing_one_workspace_leaves_a_shared_backend_on_its_root(root):
    backend = LocalFileSystem(root)
    with Workspace(backend, store=":memory:") as ws:
        ws.write_text("a", "1")
        Workspace(backend, store=":memory:").close()
        root.rename(root.with_name("away"))
        assert backend.read("a", 0, 9) == b"1"


def test_closing_does_not_take_the_root_from_a_call_that_is_using_it(root):
    make(root, {"a": b"1"})
    backend = LocalFileSystem(root)
    ws = Workspace(backend)
    with backend._in_parent("a") as (parent_fd, name):
        ws.close()
        assert os.stat(name, dir_fd=parent_fd).st_size == 1
