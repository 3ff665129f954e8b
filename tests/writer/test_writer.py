"""No lost update, and what recovery reports. The fault sweeps for "all or nothing" are in tests/faults."""

import contextlib
import itertools
import json
import os
import sys
import threading

import pytest

from treehold import ConflictError, Edit, RollbackError, Workspace

from support.filesystems import Watched, io_error, once
from support.processes import die, was_killed
from support.trees import contents, make, reasons, sh, snapshot, sql


def test_a_failed_rollback_carries_both_causes_and_is_tried_again(root):
    make(root, dict.fromkeys("abcd", b"1"))
    before = snapshot(root)
    renames = itertools.count()
    filesystem = Watched(root, lambda name, *_: name == "rename" and next(renames) > 1 and io_error())
    with Workspace(filesystem) as ws:
        with pytest.raises(RollbackError) as caught:
            ws.apply(map(Edit.remove, "abcd"))
        assert isinstance(caught.value.cause, OSError) and isinstance(caught.value.rollback_cause, OSError)
        with pytest.raises(RollbackError):
            ws.checkpoint()
        filesystem.before = None
        ws.checkpoint()
    assert snapshot(root) == before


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


def test_a_swap_that_the_first_release_left_unfinished_is_rolled_back(root):
    make(root, {"left/a": b"left", "right/a": b"right", "z": b"old"})
    before = snapshot(root)
    edits = [
        *map(Edit.move, ["left", "right", "spare"], ["spare", "left", "right"]),
        Edit.chmod("left/a", 0o600),
        Edit.write_text("z", "new"),
    ]
    hook = once(
        lambda name, path, *_: (
            name == "sync"
            and (root / "z").read_bytes() == b"new"
            and (root / "left/a").stat().st_mode & 0o777 == 0o600
        ),
        die,
    )
    assert was_killed(lambda: Workspace(Watched(root, hook)).apply(edits))
    # That release made no markers, and its actions had seven fields.
    sh(root, "rm .treehold-*.old")
    batch = json.loads(sql(root, "SELECT data FROM batches")[0][0])
    batch["actions"] = [action[:7] for action in batch["actions"]]
    sql(root, "UPDATE batches SET data = ?", json.dumps(batch))
    with Workspace.open(root) as ws:
        ws.checkpoint()
    assert snapshot(root) == before


def test_recovery_saves_an_outsiders_data_from_a_temporary_file(root):
    crash_while_restoring(root, {"a": b"old"}, {"a": b"new"})
    (displaced,) = [path for path, data in contents(root).items() if data == b"new" and path != "z"]
    make(root, {displaced: b"written through an open handle", "a": b"mine"})
    with Workspace.open(root) as ws:
        ws.checkpoint()
        assert ws.read_bytes("a", at=f"{ws.recoveries[-1].step}^") == b"written through an open handle"
    assert contents(root) == {"a": b"mine", "z": b"new"}


def test_a_file_put_in_a_temporary_directory_while_it_is_removed_is_saved(root):
    fail_arrival = once(lambda name, *_: name == "rename", io_error)
    intruded = []

    def hook(name, path, *rest):
        fail_arrival(name, path, *rest)
        if name == "remove" and path.endswith(".tmp") and not intruded:
            intruded.append(path)
            make(root, {f"{path}/theirs": b"precious"})

    with Workspace(Watched(root, hook)) as ws:
        with pytest.raises(OSError) as caught:
            ws.write_text("d/a", "new")
        assert not isinstance(caught.value, RollbackError)
        assert ws.read_bytes("d/theirs", at=f"{ws.recoveries[-1].step}^") == b"precious"
    assert snapshot(root) == {}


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
