import asyncio
import inspect
import threading

import pytest

from treehold import (
    AsyncConversation,
    AsyncTransaction,
    AsyncWorkspace,
    Conversation,
    Edit,
    Transaction,
    TreeholdError,
    Workspace,
)

from support.filesystems import Watched, once
from support.trees import contents, make


def test_paging_and_filters(ws):
    for n in range(1, 7):
        ws.apply(Edit.write_text(f"d{n % 2}/f", str(n)), author="even" if n % 2 == 0 else None)

    def sequences(**arguments):
        return [record.sequence for record in ws.history(**arguments)]

    assert (sequences(after=2, limit=2), sequences(before=5, limit=2), sequences(limit=1)) == (
        [3, 4],
        [3, 4],
        [6],
    )
    assert (sequences(after=2, before=5), sequences(limit=0), sequences(after=6), sequences(before=0)) == (
        [3, 4],
        [],
        [],
        [],
    )
    assert (sequences(path="d1"), sequences(by="even", limit=2), sequences(step="s2")) == (
        [1, 3, 5],
        [4, 6],
        [2],
    )
    assert sequences(kinds=["undo"]) == []


def test_history_includes_a_mutation_in_flight(root, ws):
    landing, found = threading.Event(), []
    asker = threading.Thread(target=lambda: (landing.wait(60), found.extend(ws.history())))
    asker.start()
    with Workspace(Watched(root, once(lambda name, *_: name == "create", landing.set))) as writer:
        writer.write_text("a", "1")
    asker.join(60)
    assert [record.changes.paths for record in found] == [["a"]]


@pytest.mark.parametrize(("recording", "shown"), [("paths", [("a", "not_recorded")]), ("off", [])])
def test_lesser_recording_gives_up_undo_and_says_so_but_changes_no_result(root, ws, recording, shown):
    with Workspace.open(root, recording=recording) as quiet:
        assert "+1" in quiet.write_text("a", "1\n").patch()
        assert [(each.path, each.omission) for record in quiet.history() for each in record.changes] == shown
        for handle in (quiet, ws):
            with pytest.raises(TreeholdError, match="gives up undo"):
                handle.undo()
    assert contents(root) == {"a": b"1\n"}


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def public(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


@pytest.mark.parametrize(
    ("plain", "awaited"),
    [(Workspace, AsyncWorkspace), (Transaction, AsyncTransaction), (Conversation, AsyncConversation)],
)
def test_an_async_class_has_every_method_with_the_same_parameters(plain, awaited):
    set_on_instances = {"name", "result", "kept_git"} if plain is Transaction else set()
    assert public(awaited) - set_on_instances == public(plain)
    for name in public(plain):
        if callable(getattr(plain, name)):
            assert parameters(getattr(awaited, name)) == parameters(getattr(plain, name)), name


@pytest.mark.parametrize("name", sorted(public(Edit) - {"path"}))
def test_an_edit_method_passes_every_argument_on_to_its_edit(monkeypatch, name):
    ws = Workspace()
    assert parameters(getattr(ws, name)) == parameters(getattr(Edit, name))
    given = {parameter: object() for parameter, _, _ in parameters(getattr(Edit, name))}
    signature = inspect.signature(getattr(Edit, name))
    monkeypatch.setattr(
        Edit, name, lambda *positional, **named: signature.bind(*positional, **named).arguments
    )
    monkeypatch.setattr(ws, "apply", lambda edits: edits)
    assert getattr(ws, name)(**given) == [given]


def test_the_async_workspace_edits_records_and_undoes(root):
    async def main():
        async with AsyncWorkspace.open(root) as ws:
            async with ws.record(author="agent") as step:
                make(root, {"log": b""})
                await asyncio.gather(*(ws.append_text("log", f"{n}\n") for n in range(10)))
            assert len((await ws.read_text("log")).split()) == 10 and step.changes.paths == ["log"]
            await ws.undo()

    asyncio.run(main())
    assert contents(root) == {}


def test_a_cancelled_mutation_has_finished_when_the_cancellation_arrives(root):
    started, go_on = threading.Event(), threading.Event()

    async def main():
        hook = once(lambda name, *_: name == "create", lambda: (started.set(), go_on.wait(60)))
        ws = await AsyncWorkspace(Watched(root, hook))
        task = asyncio.create_task(ws.apply([Edit.write_text("a", "1"), Edit.write_text("b", "2")]))
        assert await asyncio.to_thread(started.wait, 60)
        task.cancel()
        await asyncio.sleep(0)
        assert not task.done()
        go_on.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert contents(root) == {"a": b"1", "b": b"2"}

    asyncio.run(main())


def test_a_change_gives_the_bytes_of_both_sides_unless_it_is_kept_aside(ws, root):
    make(root, {".gitignore": b".env\n", ".env": b"old", "image": b"\0old"})
    with ws.record() as step:
        make(root, {".env": b"new", "image": b"\0newer", "added": b""})
    added, image = step.changes
    (aside,) = step.changes.kept_aside
    assert (image.content(before=True), image.content()) == (b"\0old", b"\0newer")
    assert image.content(max_bytes=5) is None
    assert (added.content(before=True), added.content()) == (None, b"")
    assert (aside.content(before=True), aside.content()) == (None, None)
    assert (image.covered, aside.covered) == (True, False)
