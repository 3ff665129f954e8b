import contextlib
import os

import pytest

from treehold import TreeholdError, Workspace, store_for, stores
from treehold._objects.blobs import CHUNK_SIZE, object_id
from treehold._objects.chunking import MAX_CHUNK_SIZE

from support.filesystems import Watched, mounted, once
from support.trees import contents, make, sql

NOTHING = {"keep_latest": 0, "keep_steps": 0, "keep_days": 0}


def test_what_compaction_keeps_and_how_it_links_the_survivors(root, ws):
    for n in range(1, 8):
        make(root, {f"f{n}": b"%d" % n})
        ws.checkpoint("named" if n == 2 else None)
    ws.restore("c1")
    ws.restore("c4")
    foreseen = ws.compact(**NOTHING | {"keep_latest": 1}, keep=["c6"], dry_run=True)
    assert len(ws.checkpoints()) == 9
    assert ws.compact(**NOTHING | {"keep_latest": 1}, keep=["c6"]) == foreseen
    assert [(each.id, each.parent, each.summary.added) for each in ws.checkpoints()] == [
        ("c2", None, 2),
        ("c4", "c2", 2),
        ("c6", "c4", 2),
        ("c9", "c6", 0),
    ]
    assert ws.verify().ok and ws.read_bytes("f6", at="c6") == b"6" and ws.checkpoint().id == "c10"


def test_history_has_its_own_retention_and_numbers_are_not_reused(root, ws):
    for n in range(5):
        ws.write_text("a", str(n))
    assert ws.compact(keep_latest=0, keep_steps=0).steps == ()
    assert ws.compact(**NOTHING | {"keep_steps": 2}).steps == ("s1", "s2", "s3")
    ws.undo()
    ws.undo()
    assert (contents(root), ws.undo().reverted) == ({"a": b"2"}, ())
    ws.compact(**NOTHING)
    assert (ws.write_text("a", "x").step.id, [record.sequence for record in ws.history()]) == ("s8", [8])


def test_space_goes_back_to_the_disk_and_an_old_diff_says_why_it_is_gone(root, ws):
    ws.write_bytes("big", os.urandom(3 * CHUNK_SIZE))
    change = ws.write_text("a", "old\n")[0]
    ws.remove("big")
    ws.remove("a")
    assert ws.compact(**NOTHING).bytes > 3 * CHUNK_SIZE
    assert (store_for(root) / "store.db").stat().st_size == ws.storage().bytes < 200_000
    with pytest.raises(TreeholdError, match="compacted"):
        _ = change.diff


def test_compaction_frees_a_full_disk(root, tmp_path):
    with mounted(tmp_path / "small", "tmpfs", "size=24m") as disk:
        with Workspace.open(root, store=disk / "store") as ws:
            for _ in range(8):
                ws.write_bytes("a", os.urandom(500_000))
        with contextlib.suppress(OSError):
            make(disk, {"filler": bytes(24 << 20)})
        with Workspace.open(root, store=disk / "store") as ws:
            ws.compact(**NOTHING)
            assert ws.storage().bytes < 1_000_000 and ws.verify().ok


def test_an_open_step_survives_compaction(root, ws):
    make(root, {"a": b"precious"})
    with ws.record(), Workspace.open(root) as other:
        (root / "a").unlink()
        other.checkpoint()
        other.compact(**NOTHING)
    ws.undo()
    assert contents(root) == {"a": b"precious"}


def test_a_capture_in_progress_survives_compaction(root, ws, monkeypatch):
    monkeypatch.setattr("treehold._disk.walk._SAVE_AFTER_BYTES", 0)
    make(root, {f"d{n}/f": b"%d" % n for n in range(5)})
    scans = iter(range(4, -9, -1))
    hook = once(lambda name, *_: name == "scan" and next(scans) == 0, lambda: ws.compact(**NOTHING))
    with Workspace(Watched(root, hook, settled=True)) as slow:
        slow.checkpoint()
        slow.checkpoint()
    assert ws.verify().ok


@pytest.mark.parametrize(
    "damage", ["DELETE FROM objects WHERE id = ?", "UPDATE objects SET data = x'00' WHERE id = ?"]
)
@pytest.mark.parametrize("victim", [b"precious", b"x" * MAX_CHUNK_SIZE], ids=["file", "chunk"])
def test_verify_names_what_damage_affects_and_a_new_checkpoint_repairs_it(root, damage, victim):
    with Workspace(Watched(root, settled=True)) as ws:
        ws.checkpoint()
        make(root, {"d/a": b"precious", "d/big": b"x" * CHUNK_SIZE + b"y"})
        ws.checkpoint()
        sql(root, damage, object_id(victim))
        result = ws.verify()
        assert (result.ok, result.checkpoints) == (False, ("c2",))
        assert object_id(victim).hex() in result.damaged + result.missing
        ws.checkpoint()
        assert ws.verify().ok


@pytest.mark.parametrize("first", ["checkpoint", "edit"])
def test_a_store_that_lost_its_trees_never_reads_as_empty_and_still_works(root, first):
    make(root, {"d/a": b"1", "d/b": b"2"})
    with Workspace(Watched(root, settled=True)) as ws:
        ws.checkpoint()
    sql(root, "DELETE FROM objects")
    make(root, {"d/a": b"changed"})
    with Workspace(Watched(root, settled=True)) as ws:
        for call in (lambda: ws.list(at="c1"), lambda: ws.exists("d", at="c1")):
            with pytest.raises(TreeholdError, match="damaged"):
                call()
        first == "edit" and ws.write_text("d/c", "3")
        checkpoint = ws.checkpoint()
        assert [ws.read_bytes(path, at=checkpoint) for path in ("d/a", "d/b")] == [b"changed", b"2"]
        with pytest.raises(TreeholdError, match="damaged"):
            ws.restore("c1")
        assert ws.verify().checkpoints == ("c1",)


def test_a_store_is_listed_attached_to_its_moved_root_and_deleted(root, tmp_path):
    with Workspace.open(root) as ws:
        ws.write_text("a", "1")
        with ws.record(), pytest.raises(TreeholdError, match="recording"):
            stores()[0].delete()
    assert [(each.root, each.is_root_gone) for each in stores()] == [(root, False)]
    moved = root.rename(tmp_path / "moved")
    assert stores()[0].is_root_gone and stores()[0].bytes > 0
    assert stores()[0].attach(moved).root == moved
    with Workspace.open(moved) as ws:
        assert ws.undo().paths == ["a"]
    stores()[0].delete()
    assert stores() == [] and moved.exists()
