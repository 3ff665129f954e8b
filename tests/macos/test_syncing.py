"""On macOS, each file is synced and then the drive's cache is flushed, once for a whole batch."""

import errno
import os
import sys

import pytest

from treehold import Edit, LocalFileSystem, TreeholdError
from treehold._posix import drive_cache
from treehold._writer.fsync import sync_all

from support.trees import contents, make

pytestmark = pytest.mark.skipif(sys.platform != "darwin", reason="needs macOS, or scripts/as-macos")
FLUSH = "flush"


@pytest.fixture
def calls(monkeypatch):
    """List the inode number of each entry that is synced, and `FLUSH` for each flush of the drive."""
    calls = []

    def logging(function, describe):
        def call(fd):
            calls.append(describe(fd))
            function(fd)

        return call

    monkeypatch.setattr(os, "fsync", logging(os.fsync, lambda fd: os.fstat(fd).st_ino))
    monkeypatch.setattr(drive_cache, "_flush_now", logging(drive_cache._flush_now, lambda fd: FLUSH))
    monkeypatch.setattr(os, "sync", lambda: pytest.fail("it syncs every volume, and may not wait"))
    return calls


@pytest.mark.parametrize("count", [1, 3, 40])
def test_a_batch_syncs_each_file_and_then_flushes_once(root, calls, count):
    names = [str(number) for number in range(count)]
    make(root, dict.fromkeys(names, b"1"))
    sync_all(LocalFileSystem(root), names)
    assert sorted(calls[:-1]) == sorted((root / name).stat().st_ino for name in names)
    assert calls[-1] == FLUSH


def test_a_sync_outside_a_batch_flushes_at_once(root, calls):
    LocalFileSystem(root).sync(".")
    assert calls == [root.stat().st_ino, FLUSH]


def test_the_flushes_of_an_edit_do_not_grow_with_its_files(ws, calls):
    ws.checkpoint()
    calls.clear()
    ws.apply([Edit.write_text(f"{number}/a", "1") for number in range(40)])
    assert 2 <= calls.count(FLUSH) <= 3
    assert calls[-1] == FLUSH


def test_a_new_checkout_is_synced_entry_by_entry(root, ws, calls):
    make(root, {"a": b"1", "d/b": b"2", "d/e/c": b"3"})
    draft = ws.begin("draft")
    calls.clear()
    with draft.checkout() as directory:
        before_flush = calls[: calls.index(FLUSH)]
        assert {path.stat().st_ino for path in (directory, *directory.rglob("*"))} <= set(before_flush)


def _fail_flushes(monkeypatch, number):
    import fcntl

    simulation = pytest.importorskip("simulated_macos", reason="needs scripts/as-macos")

    def refuse(fd, command):
        raise OSError(number, os.strerror(number))

    stand_in = simulation._StandIn(fcntl, {"fcntl": refuse, "F_FULLFSYNC": 0})
    monkeypatch.setitem(simulation._stand_ins, ("fcntl", drive_cache.__name__), stand_in)


def test_a_volume_that_cannot_flush_is_still_written(root, ws, monkeypatch):
    _fail_flushes(monkeypatch, errno.ENOTSUP)
    ws.write_text("a", "1")
    assert contents(root) == {"a": b"1"}


def test_a_flush_that_fails_fails_the_edit(root, ws, monkeypatch):
    _fail_flushes(monkeypatch, errno.EIO)
    with pytest.raises(TreeholdError):
        ws.write_text("a", "1")
    assert contents(root) == {}
