import os
import shutil

import pytest

from treehold import UnavailableError, Workspace

from support.filesystems import Watched, mounted, once
from support.trees import contents, make


def test_only_the_changed_file_is_read_again_even_by_another_process(root):
    make(root, {".gitignore": b"*.log\n", "x.log": b"\0", **{f"d{n % 3}/f{n}": b"%d" % n for n in range(30)}})
    with Workspace(Watched(root, settled=True)) as ws:
        ws.checkpoint()
    make(root, {"d1/f1": b"changed"})
    filesystem = Watched(root, settled=True)
    with Workspace(filesystem) as ws:
        assert ws.checkpoint().summary.modified == 1
    assert filesystem.paths("read") == ["d1/f1"]
    assert sorted(filesystem.paths("scan")) == [".", "d0", "d1", "d2"]


def test_verify_contents_reads_everything(root):
    make(root, {"a": b"1", "d/b": b"2"})
    filesystem = Watched(root, settled=True)
    with Workspace(filesystem, verify_contents=True) as ws:
        ws.checkpoint()
        ws.checkpoint()
    assert sorted(filesystem.paths("read")) == ["a", "a", "d/b", "d/b"]


def rewrite_keeping_times(path, data):
    old = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


def test_a_rewrite_that_keeps_the_size_and_the_mtime_is_seen(root):
    make(root, {"a": b"old"})
    with Workspace(Watched(root, settled=True)) as ws:
        checkpoint = ws.checkpoint()
        ctime = (root / "a").stat().st_ctime_ns
        while (root / "a").stat().st_ctime_ns == ctime:
            rewrite_keeping_times(root / "a", b"new")
        assert ws.diff(checkpoint).paths == ["a"]


def test_quick_rewrites_are_seen_under_a_coarse_clock(tmp_path):
    with mounted(tmp_path / "coarse", "ramfs") as root, Workspace.open(root, store=":memory:") as ws:
        for n in range(200):
            make(root, {"a": b"%03d" % n})
            assert ws.read_bytes("a", at=ws.checkpoint()) == b"%03d" % n


def test_a_change_that_another_handle_records_during_a_walk_is_not_reversed(root, ws):
    make(root, {"a": b"1", "z/b": b"1"})
    ws.checkpoint()
    hook = once(lambda *call: call[:2] == ("scan", "z"), lambda: (make(root, {"a": b"22"}), ws.checkpoint()))
    with Workspace(Watched(root, hook)) as slow:
        assert slow.read_bytes("a", at=slow.checkpoint()) == b"22"
    assert len(ws.history()) == 1


def test_a_batch_that_is_applied_during_a_walk_is_seen_whole(root, ws):
    make(root, {"a": b"1", "z/b": b"1"})
    first = ws.checkpoint()
    make(root, {"a": b"22", "z/b": b"22"})
    with Workspace(
        Watched(root, once(lambda *call: call[:2] == ("scan", "z"), lambda: ws.restore(first)))
    ) as slow:
        assert not slow.diff(first, slow.checkpoint())


def test_a_missing_root_is_unavailable_until_it_returns(root, ws):
    make(root, {"a": b"1"})
    checkpoint = ws.checkpoint()
    root.rename(root.with_name("away"))
    with Workspace.open(root) as reopened:
        for call in (ws.checkpoint, reopened.checkpoint, ws.list, lambda: ws.restore(checkpoint)):
            with pytest.raises(UnavailableError):
                call()
        assert reopened.read_bytes("a", at=checkpoint) == b"1"
    assert not root.exists()
    root.with_name("away").rename(root)
    assert not ws.diff(checkpoint)


def test_a_replaced_root_must_be_accepted_and_then_takes_old_checkpoints(root):
    make(root, {"d/a": b"1"})
    with Workspace.open(root) as ws:
        checkpoint = ws.checkpoint()
        shutil.rmtree(root)
        root.mkdir()
        with pytest.raises(UnavailableError, match="replaced"):
            ws.checkpoint()
        ws.accept_root()
        ws.restore(checkpoint)
    assert contents(root) == {"d/a": b"1"}


def test_a_root_that_goes_during_a_walk_is_not_recorded_as_empty(root):
    make(root, {"d/a": b"1"})
    with Workspace(
        Watched(root, once(lambda *call: call[:2] == ("scan", "d"), lambda: shutil.rmtree(root)))
    ) as ws:
        with pytest.raises(UnavailableError):
            ws.checkpoint()
        assert ws.checkpoints() == []


def test_a_root_with_no_history_is_made(tmp_path):
    with Workspace.open(tmp_path / "new/deep") as ws:
        assert ws.checkpoint().id == "c1"
