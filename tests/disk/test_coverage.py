import contextlib
import inspect
import os
import shutil
import socket
import sys

import pytest

from treehold import TreeholdError, Workspace

from support.filesystems import Watched, once
from support.processes import as_ordinary_user
from support.trees import DIRECTORY, contents, git, make, reasons, snapshot


def covered(ws):
    checkpoint = ws.checkpoint()
    return {each.path for each in ws.tree(at=checkpoint) if each.kind == "file" and not each.omitted}


def test_ignored_directories_are_never_entered(root):
    make(root, {".gitignore": b"deps/\n", "m.py": b"1\n", **{f"deps/{n % 9}/{n}": b"x" for n in range(50)}})
    filesystem = Watched(root)
    with Workspace(filesystem) as ws:
        assert reasons(ws.checkpoint().omitted) == {"deps": "ignored"}
        assert reasons(ws.tree().incomplete) == {"deps": "ignored"}
    assert not [path for _, path in filesystem.calls if path.startswith("deps/")]
    assert set(filesystem.paths("scan")) == {"."}


def test_small_ignored_text_is_kept_aside(root, ws):
    big = b"x" * (256 * 1024 + 1)
    make(
        root,
        {".gitignore": b".env\n*.log\nout/\n", ".env": b"1", "big.log": big, "bin.log": b"\0", "out/t": b"t"},
    )
    checkpoint = ws.checkpoint()
    assert reasons(checkpoint.omitted) == {"big.log": "ignored", "bin.log": "ignored", "out": "ignored"}
    make(root, {".env": b"SECRET"})
    changes = ws.diff(checkpoint)
    assert not changes
    assert changes.patch() == ""
    assert [(change.path, change.diff) for change in changes.kept_aside] == [(".env", None)]
    assert ws.read_bytes(".env", at=checkpoint) == b"1"


def test_a_parents_rules_stop_at_a_nested_repository(root, ws):
    make(root, {".gitignore": b"*.o\n", "a.o": b"\0", "sub/b.o": b"\0", "sub/c.x": b"\0"})
    git(root / "sub", "init")
    make(root, {"sub/.git/info/exclude": b"*.x\n"})
    assert covered(ws) == {".gitignore", "sub/b.o"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"a.txt"}),
        ({"ignore": ["*.txt"]}, set()),
        ({"unignore": ["out/"]}, {"a.txt", "out/x.o", "out/d/y.o"}),
        ({"unignore": ["out/d/y.o"]}, {"a.txt", "out/d/y.o"}),
        ({"unignore": ["*.o"], "ignore": ["b.o"]}, {"a.txt"}),
        ({"gitignore": False}, {"a.txt", "b.o", "out/x.o", "out/d/y.o"}),
    ],
)
def test_options_adjust_what_is_covered(root, options, expected):
    make(
        root,
        {".gitignore": b"*.o\nout/\n", "a.txt": b"text", "b.o": b"\0", "out/x.o": b"\0", "out/d/y.o": b"\0"},
    )
    with Workspace(Watched(root, settled=True)) as ws:
        ws.checkpoint()
        Workspace.open(root, **options).close()
        assert covered(ws) == expected | {".gitignore"}


def test_oversize_files_are_named_until_the_limit_is_lifted(root):
    make(root, {"ten": b"x" * 10, "eleven": b"x" * 11})
    with Workspace.open(root, max_file_size=10) as ws:
        checkpoint = ws.checkpoint()
        assert reasons(checkpoint.omitted) == {"eleven": "oversize"}
        with pytest.raises(TreeholdError, match="oversize"):
            ws.read_bytes("eleven", at=checkpoint)
    with Workspace.open(root, max_file_size=None) as ws:
        assert ws.checkpoint().omitted == ()


def test_becoming_ignored_or_visible_is_not_a_change(root, ws):
    make(root, {"d/a": b"1", "b": b"\0", "c": b"text"})
    ws.checkpoint()
    for rules in (b"d/\nb\nc\n", b""):
        make(root, {".gitignore": rules})
        ws.checkpoint()
    assert [record.changes.paths for record in ws.history()] == [[".gitignore"]] * 2


@as_ordinary_user
def test_one_bad_entry_does_not_freeze_snapshots(root):
    make(root, {"ok.txt": b"1\n", "locked.bin": (b"\0\1", 0), "shut": (DIRECTORY, 0)})
    os.mkfifo(root / "pipe")
    with contextlib.chdir(root), socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
    odd = {"locked.bin": "unreadable", "shut": "unreadable", "pipe": "special", "socket": "special"}
    with Workspace.open(root) as ws:
        ws.checkpoint()
        make(root, {"ok.txt": b"2\n"})
        second = ws.checkpoint()
        make(root, {"ok.txt": b"3\n"})
        assert reasons(ws.restore(second).skipped) == reasons(second.omitted) == odd
        with pytest.raises(TreeholdError, match="FIFO"):
            ws.read_bytes("pipe")
    assert (root / "ok.txt").read_bytes() == b"2\n"
    assert sorted(os.listdir(root)) == sorted([*odd, "ok.txt"])


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS refuses such names")
def test_names_that_are_not_utf8_come_back(root, ws):
    make(root, {"d\udcff/caf\udce9": b"1"})
    before = snapshot(root)
    with ws.record(label="\udcff"):
        shutil.rmtree(root / "d\udcff")
    ws.undo()
    assert snapshot(root) == before


@pytest.mark.parametrize("call", [("read", "d/a"), ("scan", "d")])
def test_what_vanishes_in_the_middle_of_a_walk_does_not_fail_it(root, call):
    make(root, {"d/a": b"1", "z": b"2"})
    hook = once(lambda *called: called[:2] == call, lambda: shutil.rmtree(root / "d"))
    with Workspace(Watched(root, hook)) as ws:
        assert covered(ws) == {"z"}


def test_a_file_that_becomes_a_directory_in_the_middle_of_a_walk_is_entered(root):
    make(root, {"a": b"1"})
    hook = once(lambda name, *_: name == "read", lambda: ((root / "a").unlink(), make(root, {"a/b": b"2"})))
    with Workspace(Watched(root, hook)) as ws:
        assert covered(ws) == {"a/b"}


def test_a_store_inside_the_tree_is_never_captured_read_or_restored(root):
    make(root, {"a": b"1"})
    with Workspace.open(root, store=root / "var/store") as ws:
        checkpoint = ws.checkpoint()
        make(root, {"a": b"2"})
        assert ws.restore(checkpoint).paths == ["a"]
        assert [each.path for each in ws.tree(at=checkpoint)] == ["a", "var"]
        with pytest.raises(PermissionError):
            ws.read_bytes("var/store/store.db")
    assert contents(root)["a"] == b"1"


def test_a_tree_deeper_than_the_python_stack_comes_back(root, ws):
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 150)
    try:
        with ws.record() as step:
            for depth in range(1, 300):
                os.mkdir(root / ("d/" * depth))
        assert len(step.changes) == 299
        assert ws.exists("d/" * 299, at=step)
        ws.undo()
    finally:
        sys.setrecursionlimit(limit)
    assert snapshot(root) == {}
