import contextlib
import os
import random
import stat

import pytest

from treehold import TreeholdError, Workspace, store_for
from treehold._objects.blobs import CHUNK_SIZE, object_id

from support.filesystems import Watched, mounted, once
from support.processes import die, start, wait, was_killed
from support.trees import contents, make, reasons, snapshot, sql


def test_the_store_is_private_and_outside_the_tree(root, ws):
    ws.checkpoint()
    assert stat.S_IMODE(store_for(root).stat().st_mode) == 0o700
    assert snapshot(root) == {}


def test_equal_contents_are_stored_once(root, ws):
    data = random.Random(0).randbytes(100_000)
    make(root, {f"d{n}/f": data for n in range(10)})
    ws.checkpoint()
    assert sql(root, "SELECT count(*) FROM objects WHERE size > 50000") == [(1,)]


@pytest.mark.parametrize(
    "size", [0, CHUNK_SIZE - 1, CHUNK_SIZE, CHUNK_SIZE + 1, 2 * CHUNK_SIZE, 8 * CHUNK_SIZE + 5]
)
def test_files_around_the_chunk_size_come_back(root, ws, size):
    data = random.Random(size).randbytes(size)
    make(root, {"f": data})
    checkpoint = ws.checkpoint()
    assert ws.info("f").version == ws.info("f", at=checkpoint).version == ws.read("f").version
    assert (
        ws.read_bytes("f", offset=CHUNK_SIZE - 3, length=7, at=checkpoint)
        == data[CHUNK_SIZE - 3 : CHUNK_SIZE + 4]
    )
    make(root, {"f": b"other"})
    ws.restore(checkpoint)
    assert contents(root) == {"f": data}


def test_a_newer_store_is_refused_untouched(root):
    Workspace.open(root).close()
    sql(root, "PRAGMA user_version = 99")
    before = (store_for(root) / "store.db").read_bytes()
    with pytest.raises(TreeholdError, match="format 99"):
        Workspace.open(root)
    assert (store_for(root) / "store.db").read_bytes() == before


def test_records_of_unknown_kinds_are_passed_over(root, ws):
    with ws.record():
        make(root, {"a": b"1"})
    future = '{"kind":"future","step":1,"author":null,"changed":true}'
    sql(root, "INSERT INTO records (step, data, body) VALUES (1, ?, x'00')", future)
    assert [record.kind for record in ws.history()] == ["outside"]
    assert ws.undo().paths == ["a"]


@pytest.mark.parametrize(
    "damage", ["DELETE FROM objects WHERE id = ?", "UPDATE objects SET data = x'00' WHERE id = ?"]
)
def test_a_restore_that_lacks_content_writes_nothing(root, damage):
    make(root, {"a": b"first", "z": b"last"})
    filesystem = Watched(root)
    with Workspace(filesystem) as ws:
        checkpoint = ws.checkpoint()
        make(root, {"a": b"1", "z": b"2"})
        sql(root, damage, object_id(b"last"))
        with pytest.raises(TreeholdError) as caught:
            ws.restore(checkpoint)
    assert (caught.value.code, caught.value.path) == ("storage_corrupted", "z")
    assert not filesystem.paths("exchange") + filesystem.paths("rename")
    assert {path.name: path.read_bytes() for path in root.iterdir()} == {"a": b"1", "z": b"2"}


def test_what_is_overwritten_is_stored_again_if_its_copy_is_damaged(root, ws):
    make(root, {"a": b"old"})
    checkpoint = ws.checkpoint()
    make(root, {"a": b"precious"})
    ws.checkpoint()
    sql(root, "UPDATE objects SET data = x'00' WHERE id = ?", object_id(b"precious"))
    ws.restore(checkpoint)
    ws.undo()
    assert contents(root) == {"a": b"precious"}


def test_a_killed_capture_leaves_no_lasting_debris(root):
    make(root, {"blob.bin": bytes(range(256)) * 4096, "z/last": b"x"})
    for _ in range(5):
        hook = once(lambda name, path, *_: (name, path) == ("read", "z/last"), die)
        assert was_killed(lambda hook=hook: Workspace(Watched(root, hook)).checkpoint())
    with Workspace.open(root) as ws:
        assert [ws.checkpoint().id for _ in range(20)] == [f"c{n}" for n in range(1, 21)]
    assert sql(root, "SELECT count(*) FROM objects WHERE size > 1000") == [(1,)]
    assert sorted(snapshot(root)) == ["blob.bin", "z", "z/last"]


def test_a_full_disk_is_a_clear_error_and_the_store_stays_usable(root, tmp_path):
    with mounted(tmp_path / "small", "tmpfs", "size=6m") as disk:
        make(root, {"a": b"1"})
        with Workspace.open(root, store=disk / "store") as ws:
            first = ws.checkpoint()
            make(root, {"big": os.urandom(8 << 20)})
            with pytest.raises(OSError, match="too little free space"):
                ws.checkpoint()
            (root / "big").unlink()
            make(root, {"a": b"2"})
            second = ws.checkpoint()
        with contextlib.suppress(OSError):
            make(disk, {"filler": bytes(8 << 20)})
        with Workspace.open(root, store=disk / "store") as ws:
            assert [ws.read_bytes("a", at=each) for each in (first, second)] == [b"1", b"2"]


def test_processes_that_inherit_a_workspace_share_its_store(root, ws):
    ws.checkpoint()

    def work(name):
        for n in range(10):
            make(root, {name: b"%d" % n})
            assert ws.read_bytes(name, at=ws.checkpoint()) == b"%d" % n

    children = [start(lambda name=name: work(name)) for name in "abcd"]
    assert [wait(child) for child in children] == [0] * 4
    assert len({checkpoint.id for checkpoint in ws.checkpoints()}) == 41
    assert sql(root, "PRAGMA integrity_check") == [("ok",)]


def test_a_closed_workspace_says_so(root):
    with Workspace.open(root) as ws, ws.record() as step:
        make(root, {"a": b"1\n"})
    assert step.changes.paths == ["a"]
    with pytest.raises(TreeholdError, match="closed"):
        step.changes.patch()


def test_nothing_beneath_an_omitted_directory_is_taken_for_absent(ws, root):
    make(root, {".gitignore": b"out/\n", "out/a/b/c": b"1"})
    checkpoint = ws.checkpoint()
    assert reasons(ws.restore(checkpoint, paths=["out/a/b/c"]).skipped) == {"out/a/b/c": "ignored"}
