"""The search index: how it is built and repaired, and that it never changes an answer."""

import shutil
import time

import pytest

import treehold._index.background
from treehold import Edit, Workspace, store_for
from treehold._text.encoding import as_latin1

from support.filesystems import Watched
from support.trees import make, reasons


def numbered(count):
    return {f"d{n % 5}/f{n}": b"value_%d_here\n" % (n * 7919) for n in range(count)}


def test_the_index_spares_reads_and_is_never_stale(root):
    make(root, numbered(100))
    with Workspace(filesystem := Watched(root, settled=True)) as ws:
        old = ws.checkpoint()
        assert ws.build_index() == 100
        (root / "d1/f1").write_text("value_15838_here too")
        ws.checkpoint()
        filesystem.calls.clear()
        assert [each.path for each in ws.search("value_15838_here")] == ["d1/f1", "d2/f2"]
        assert len(filesystem.paths("read")) < 10
        assert ws.build_index() == 1 and len(ws.search("value_15838_here", at=old)) == 1
        tx = ws.begin()
        tx.apply([Edit.write_text("new", "value_15838_here"), Edit.write_text(".gitignore", "d2\n")])
        assert list(tx.search("value_15838_here", output="files")) == ["d1/f1", "new"]


def test_several_processes_build_one_index(ws, root, monkeypatch):
    make(root, numbered(300))
    monkeypatch.setattr("treehold._index.build._MIN_BYTES_FOR_WORKERS", 0)
    assert (ws.build_index(), ws.build_index()) == (300, 0) and len(ws.search("value_7919_here")) == 1


@pytest.mark.parametrize("damage", ["delete", "zero", "cut"])
def test_a_damaged_index_changes_no_answer(ws, root, damage):
    make(root, numbered(30))
    ws.build_index()
    assert len(ws.search("value_7919_here")) == 1
    for segment in (store_for(root) / "index").iterdir():
        data = segment.read_bytes()
        segment.write_bytes(data[:-2048] + bytes(2048 * (damage == "zero")))
    if damage == "delete":
        shutil.rmtree(store_for(root) / "index")
    assert len(ws.search("value_7919_here")) == 1 and ws.build_index() == 30


def test_small_segments_are_merged_and_compaction_prunes_them():
    with Workspace() as ws:
        for n in range(70):
            ws.write_text("a", f"version_{n}_of_it")
            ws.build_index()
        assert (
            len(ws._context.resources.index.segments.names()) < 10
            and len(ws.search("version_3_of", at="s4")) == 1
        )
        ws.compact(keep_latest=0, keep_steps=0, keep_days=0)
        assert len(ws._context.resources.index.contents().ids) < 10 and len(ws.search("version_69_of")) == 1


def test_a_process_with_a_feed_builds_the_index_and_a_checkpoint_does_not(root, monkeypatch):
    make(root, numbered(10))
    monkeypatch.setattr(treehold._index.background, "QUIET_SECONDS", 0)
    with Workspace.open(root) as ws:
        ws.checkpoint()
    index = store_for(root) / "index"
    assert not index.exists()
    with Workspace.open(root, watch="always", poll_interval=0.01) as ws:
        deadline = time.monotonic() + 60
        while not list(index.glob("*.segment")):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert ws.build_index() == 0


def test_an_indexed_search_names_the_same_ignored_paths(ws, root):
    make(
        root, {".gitignore": b"*.o\nout/\n", "a/b/x.o": b"", "a/out/y": b"", "a/c": b"other", "z": b"needle"}
    )
    scanned = ws.search("needle")
    ws.build_index()
    assert (
        reasons(ws.search("needle").skipped)
        == reasons(scanned.skipped)
        == {"a/b/x.o": "ignored", "a/out": "ignored"}
    )
    assert reasons(ws.search("needle", exclude="a/b").skipped) == {"a/out": "ignored"}


def test_a_segment_of_the_first_release_hides_no_match(ws, root, monkeypatch):
    make(root, {"order.c": "// Проверка прав пользователя перед сохранением заказа\n".encode("cp1251")})
    with monkeypatch.context() as first_release:
        first_release.setattr("treehold._index.segment._MAGIC", b"treeidx1")
        first_release.setattr("treehold._index.build.decode", as_latin1)
        ws.build_index()
    with Workspace.open(root) as upgraded:
        assert len(upgraded.search("пользователя", at=upgraded.checkpoint())) == 1
        assert upgraded.build_index() == 1


@pytest.mark.parametrize("pattern", ["20°C", "Celsius"])
def test_another_guess_of_an_encoding_hides_no_match(ws, root, monkeypatch, pattern):
    make(root, {"t.txt": "t = 20°Celsius\n".encode("cp1252")})
    checkpoint = ws.checkpoint()
    monkeypatch.setattr("chardet.detect", lambda *_, **__: {"encoding": "big5hkscs"})
    ws.build_index()
    monkeypatch.setattr("chardet.detect", lambda *_, **__: {"encoding": "cp1252"})
    assert len(ws.search(pattern, at=checkpoint)) == 1
