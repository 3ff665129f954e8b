"""All or nothing, and no lost update."""

import contextlib
import itertools
import os
import sys
import threading

import pytest

from treehold import ConflictError, RollbackError, TreeholdError, Workspace

from support.filesystems import Nth, Watched, interrupt, io_error, mounted, once
from support.processes import die, was_killed
from support.trees import DIRECTORY, Link, contents, make, reasons, sh, snapshot

TREE = {
    ".gitignore": b"*.bin\n",
    "edited": b"1",
    "gone/deep/a": b"2",
    "link": Link("x"),
    "mode": b"3",
    "kind": b"4",
    "shut/a": b"5",
    "shut": (DIRECTORY, 0o555),
    "pkg/a": b"6",
    "pkg/x.bin": b"\0x",
    "pkg/y.bin": b"\0y",
}
SCRIPT = """echo 9 > edited; rm -r gone link kind; ln -s y link; chmod 600 mode; mkdir -p kind/new; echo 9 > kind/new/b
chmod u+w shut; echo 9 > shut/a; chmod u-w shut; mv pkg lib; echo 9 > lib/a; mv lib/y.bin z.bin"""


@pytest.fixture
def states(root):
    """A tree with a step that takes every kind of action to undo: the states before and after that undo."""
    make(root, TREE)
    undone = snapshot(root)
    with Workspace.open(root) as ws, ws.record():
        sh(root, SCRIPT)
    return snapshot(root), undone


def settle(root, states):
    """Let the next operation run, check the tree, and bring it back to where the undo has yet to happen."""
    with Workspace.open(root) as ws:
        ws.exists("edited")
        assert snapshot(root) in states
        assert ws.steps()[0].undone == (snapshot(root) == states[1])
        assert not any(record.changes.skipped for record in ws.recoveries)
        ws.redo()
    assert snapshot(root) == states[0]


@pytest.mark.parametrize("can_exchange", [True, False])
@pytest.mark.parametrize(("fault", "persistent"), [(io_error, False), (io_error, True), (interrupt, False)])
def test_a_fault_at_any_call_leaves_the_tree_before_or_after(root, states, fault, persistent, can_exchange):
    for n in itertools.count(1):
        hook = Nth(n, fault, persistent)
        with Workspace(Watched(root, hook, can_exchange=can_exchange)) as ws:
            try:
                ws.undo()
            except RollbackError:
                assert persistent
            except TreeholdError:
                assert snapshot(root) == states[0]
            except KeyboardInterrupt:
                pass
        settle(root, states)
        if not hook.has_fired:
            break
    assert n > 30


@pytest.mark.parametrize("can_exchange", [True, False])
def test_death_at_any_call_and_again_in_recovery_leaves_the_tree_before_or_after(root, states, can_exchange):
    def opened(n):
        return Workspace(Watched(root, Nth(n, die), can_exchange=can_exchange))

    for n in itertools.count(1):
        if not was_killed(lambda n=n: opened(n).undo()):
            break
        for again in (n % 7 + 1, n % 11 + 1):
            was_killed(lambda again=again: opened(again).checkpoint())
        settle(root, states)
    assert n > 30 and snapshot(root) == states[1]


def test_a_failed_rollback_carries_both_causes_and_is_tried_again(root, states):
    renames = itertools.count()
    filesystem = Watched(root, lambda name, *_: name == "rename" and next(renames) > 1 and io_error())
    with Workspace(filesystem) as ws:
        with pytest.raises(RollbackError) as caught:
            ws.undo()
        assert isinstance(caught.value.cause, OSError) and isinstance(caught.value.rollback_cause, OSError)
        with pytest.raises(RollbackError):
            ws.checkpoint()
        filesystem.before = None
        ws.checkpoint()
    assert snapshot(root) == states[0]


def crash_while_restoring(root, old, new):
    """Die with everything but `z` restored from `new` to `old`."""
    make(root, old | {"z": b"old"})
    with Workspace.open(root) as ws:
        ws.checkpoint()
    sh(root, "rm -r *")
    make(root, new | {"z": b"new"})
    hook = once(lambda *call: call[0] == "exchange" and call[2] == "z", die)
    assert was_killed(lambda: Workspace(Watched(root, hook)).restore("c1"))


def test_recovery_leaves_alone_and_reports_what_somebody_changed_since(root):
    crash_while_restoring(
        root,
        {"a": b"old", "b": b"old", "d/x": b"x", "d/y": b"y"},
        {"a": b"new", "b": b"new", "e/p": b"p", "e/q": b"q"},
    )
    make(root, {"a": b"mine", "d/x": b"mine", "e/p": b"mine"})
    with Workspace.open(root) as ws:
        ws.checkpoint()
        assert reasons(ws.recoveries[0].changes.skipped) == dict.fromkeys(
            ["a", "d/x", "e/p"], "changed_since"
        )
    assert contents(root) == {
        "a": b"mine",
        "b": b"new",
        "d/x": b"mine",
        "e/p": b"mine",
        "e/q": b"q",
        "z": b"new",
    }


def test_recovery_saves_an_outsiders_data_from_a_temporary_file(root):
    crash_while_restoring(root, {"a": b"old"}, {"a": b"new"})
    (displaced,) = [path for path, data in contents(root).items() if data == b"new" and path != "z"]
    make(root, {displaced: b"written through an open handle", "a": b"mine"})
    with Workspace.open(root) as ws:
        ws.checkpoint()
        assert ws.read_bytes("a", at=f"{ws.recoveries[-1].step}^") == b"written through an open handle"
    assert contents(root) == {"a": b"mine", "z": b"new"}


@pytest.mark.parametrize(
    ("step", "call", "outsider"),
    [
        ("echo 2 > a", "exchange", "echo mine > t; mv t a"),
        ("echo 2 > a", "exchange", "echo mine > a"),
        ("echo 2 > a", "exchange", "rm a; mkdir a; echo mine > a/b"),
        ("rm a", "rename", "echo mine > a"),
        ("echo 2 > b", "rename", "echo mine > b"),
        ("mkdir d; echo 2 > d/b", "rename", "echo mine > d/c"),
    ],
)
@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_write_in_the_last_instant_is_not_lost(root, step, call, outsider, can_exchange):
    make(root, {"a": b"1\n"})
    filesystem = Watched(root, can_exchange=can_exchange)
    with Workspace(filesystem) as ws:
        with ws.record():
            sh(root, step)
        filesystem.before = once(lambda name, *_: name == call, lambda: sh(root, outsider))
        with contextlib.suppress(ConflictError):
            ws.undo()
    assert [path for path, data in contents(root).items() if data == b"mine\n"] == [outsider.split()[-1]]
    assert not [path for path in snapshot(root) if "treehold" in path]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tell that a file is open")
def test_a_file_opened_for_writing_in_the_last_instant_stays_in_place(root):
    make(root, {"a": b"1"})
    filesystem, handles = Watched(root), []
    with Workspace(filesystem) as ws:
        checkpoint = ws.checkpoint()
        make(root, {"a": b"2"})
        filesystem.before = once(
            lambda name, *_: name == "exchange",
            lambda: handles.append(os.open(root / "a", os.O_WRONLY | os.O_APPEND)),
        )
        with pytest.raises(ConflictError):
            ws.restore(checkpoint)
    os.write(handles[0], b"3")
    os.close(handles[0])
    assert contents(root) == {"a": b"23"}


def test_a_reader_never_sees_half_a_batch(root, ws):
    make(root, {f"f{n}": b"1" for n in range(20)})
    with ws.record():
        make(root, {f"f{n}": b"22" for n in range(20)})
    seen, done = set(), threading.Event()

    def read():
        with Workspace.open(root) as reader:
            while not done.is_set():
                seen.add(frozenset(each.size for each in reader.list()))

    thread = threading.Thread(target=read)
    thread.start()
    for _ in range(10):
        ws.undo()
        ws.redo()
    done.set()
    thread.join(60)
    assert seen and seen <= {frozenset({1}), frozenset({2})}


def test_a_tree_that_does_not_fit_on_its_disk_is_left_as_it_was(tmp_path):
    with mounted(tmp_path / "small", "tmpfs", "size=1m") as root, Workspace.open(root) as ws:
        make(root, {"a": b"1", "big": bytes(700_000)})
        checkpoint = ws.checkpoint()
        make(root, {"a": b"2", "big": b"\1" * 700_000})
        before = snapshot(root)
        with pytest.raises(OSError, match="no space"):
            ws.restore(checkpoint)
        assert snapshot(root) == before


def test_content_is_synced_before_it_lands_and_its_directory_after(root):
    make(root, {"d/a": b"1"})
    filesystem = Watched(root)
    with Workspace(filesystem) as ws:
        checkpoint = ws.checkpoint()
        make(root, {"d/a": b"2"})
        ws.restore(checkpoint)
    calls, (temporary,) = filesystem.calls, filesystem.paths("create")
    order = [("sync", temporary), ("exchange", temporary), ("sync", "d"), ("remove", temporary)]
    assert sorted(order, key=calls.index) == order
