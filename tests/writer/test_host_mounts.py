"""Bind-mounted files and volumes inside the tree. The fault sweeps are in tests/faults."""

import contextlib
import os
import random

import pytest

from treehold import (
    ConflictError,
    DeniedError,
    Edit,
    LocalFileSystem,
    NotPermittedError,
    TreeholdError,
    UnsupportedError,
    Workspace,
)
from treehold._objects.blobs import CHUNK_SIZE

from support.containers import bind_mounted
from support.filesystems import Watched, mounted, once
from support.processes import cli, die, was_killed
from support.trees import Link, contents, make, reasons, sh, snapshot

CONF = "etc/my conf"
FILES = {
    ".gitignore": b"*.bin\n",
    "a": b"one\n",
    CONF: b"x=1\ny=1\n",
    "data/volume/a": b"two\n",
    "pkg/x.bin": b"\0x",
    "pkg/deep/link": Link("a"),
}


@pytest.fixture
def host(root):
    """Mount a file and a directory into the root, and return the directory that they come from."""
    make(root, FILES)
    with bind_mounted(root, CONF, "data/volume") as host:
        yield host


def test_a_step_that_wrote_to_a_bind_mounted_file_is_undone_whole(root, host):
    before = snapshot(root)
    cli(root, "run", "--", "sh", "-c", f"echo new > '{CONF}'; echo new > a")
    cli(root, "undo")
    assert snapshot(root) == before
    assert (host / CONF).read_bytes() == FILES[CONF]


def commit_draft(ws):
    draft = ws.begin()
    draft.write_text(CONF, "one\n")
    draft.commit()


WRITES = {
    "write": lambda ws: ws.write_text(CONF, "one\n"),
    "patch": lambda ws: ws.patch(f"--- a/{CONF}\t\n+++ b/{CONF}\t\n@@ -1,2 +1 @@\n-x=1\n-y=1\n+one\n"),
    "copy over": lambda ws: ws.copy("a", CONF, overwrite=True),
    "move over": lambda ws: ws.move("a", CONF, overwrite=True),
    "remove and write": lambda ws: ws.apply([Edit.remove(CONF), Edit.write_text(CONF, "one\n")]),
    "write and chmod": lambda ws: ws.apply([Edit.write_text(CONF, "one\n"), Edit.chmod(CONF, 0o400)]),
    "commit": commit_draft,
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_reaches_the_hosts_file_and_can_be_undone_and_redone(root, host, ws, write):
    before = snapshot(root)
    WRITES[write](ws)
    after = snapshot(root)
    assert (host / CONF).read_bytes() == b"one\n"
    ws.undo()
    assert snapshot(root) == before
    ws.redo()
    assert snapshot(root) == after


def test_a_file_of_several_chunks_is_restored_in_place(root, host, ws):
    large = random.Random(0).randbytes(2 * CHUNK_SIZE + 1)
    make(host, {CONF: large})
    checkpoint = ws.checkpoint()
    make(host, {CONF: large[:-1] + b"longer"})
    ws.restore(checkpoint)
    assert (host / CONF).read_bytes() == large


def test_a_bind_mounted_file_is_written_in_one_of_several_mounts(root, host, tmp_path):
    (tmp_path / "other").mkdir()
    with Workspace.open({".": tmp_path / "other", "app": root}, store=tmp_path / "store") as ws:
        ws.write_text(f"app/{CONF}", "new")
    assert (host / CONF).read_bytes() == b"new"


@pytest.mark.parametrize("run", [Workspace.apply, Workspace.preview])
@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        ([Edit.remove(CONF)], f"{CONF}: .* it is a mount point"),
        ([Edit.move(CONF, "b")], f"{CONF}: .* it is a mount point"),
        ([Edit.remove(CONF), Edit.symlink(CONF, "b")], f"{CONF}: .* it is a mount point"),
        ([Edit.remove(CONF), Edit.mkdir(CONF)], f"{CONF}: .* it is a mount point"),
        ([Edit.remove("etc", recursive=True)], "etc: .* it holds my conf, which is a mount point"),
        ([Edit.remove("data/volume", recursive=True)], "data/volume: .* it is a mount point"),
        ([Edit.move("data/volume", "b")], "data/volume: .* it is a mount point"),
        ([Edit.remove("data", recursive=True)], "data: .* it holds volume, which is a mount point"),
    ],
)
def test_a_mount_point_is_never_taken_away(root, host, ws, edits, complaint, run):
    before = snapshot(root)
    with pytest.raises(NotPermittedError, match=complaint):
        run(ws, [Edit.write_text("a", "new"), *edits])
    assert snapshot(root) == before


def test_a_mount_that_the_table_does_not_show_is_still_named_as_the_cause(root, host, ws, monkeypatch):
    monkeypatch.setattr(LocalFileSystem, "_host_mount_points", lambda self: [])
    before = snapshot(root)
    with pytest.raises(NotPermittedError, match="it is a mount point"):
        ws.apply([Edit.remove("a"), Edit.write_text(CONF, "new")])
    assert snapshot(root) == before


def test_a_mount_that_a_later_one_hides_is_no_obstacle(root):
    (root / "d").mkdir()
    with mounted(root / "d/inner", "tmpfs"):
        sh(root, "mount -t tmpfs tmpfs d")
        try:
            make(root, {"d/inner/a": b"1"})
            with Workspace.open(root) as ws:
                ws.remove("d/inner", recursive=True)
            assert contents(root) == {}
        finally:
            sh(root, "umount --lazy d")


@pytest.mark.parametrize(("path", "existing"), [("b", CONF), ("data/volume/b", "a")])
def test_a_hard_link_to_another_mount_is_refused(host, ws, path, existing):
    with pytest.raises(UnsupportedError, match="another mount"):
        ws.hardlink(path, existing)


@pytest.mark.parametrize(("source", "destination"), [("pkg", "data/volume/new/pkg"), ("data/volume/a", "b")])
def test_a_move_into_or_out_of_a_volume_copies(root, host, ws, source, destination):
    before = snapshot(root)
    ws.move(source, destination)
    after = snapshot(root)
    for path in before:
        assert (
            after[destination + path.removeprefix(source) if path.startswith(source) else path]
            == before[path]
        )
    assert source not in after
    ws.undo()
    assert snapshot(root) == before


def test_a_read_only_mount_fails_the_whole_undo(root):
    make(root, FILES)
    with bind_mounted(root, CONF, options="bind,ro") as host, Workspace.open(root) as ws:
        with ws.record():
            make(host, {CONF: b"new"})
            make(root, {"a": b"new"})
        before = snapshot(root)
        with pytest.raises(DeniedError, match=f"{CONF}: read-only"):
            ws.undo()
        assert snapshot(root) == before


def test_a_write_that_fills_the_hosts_disk_is_taken_back(root, tmp_path):
    with mounted(tmp_path / "small", "tmpfs", "size=64k") as disk:
        make(disk, {"root/conf": b"old"})
        with bind_mounted(disk / "root", "conf"), Workspace.open(disk / "root") as ws:
            with pytest.raises(TreeholdError, match="no space"):
                ws.write_bytes("conf", b"x" * 100_000)
            assert contents(disk / "root") == {"conf": b"old"}


def test_a_write_just_before_ours_is_not_lost(root, host):
    hook = once(lambda name, *_: name == "create", lambda: make(host, {CONF: b"x=2\ny=1\n"}))
    with Workspace(Watched(root, hook)) as ws:
        ws.append_text(CONF, "z=1\n")
    assert (host / CONF).read_bytes() == b"x=2\ny=1\nz=1\n"


def test_a_file_opened_for_writing_in_the_last_instant_is_not_written_over(root, host):
    with contextlib.ExitStack() as files:
        hook = once(lambda name, *_: name == "create", lambda: files.enter_context(open(host / CONF, "ab")))
        with Workspace(Watched(root, hook)) as ws, pytest.raises(ConflictError, match="open for writing"):
            ws.apply([Edit.write_text("a", "new"), Edit.write_text(CONF, "new")])
    assert (host / CONF).read_bytes() == FILES[CONF]


def test_a_reader_does_not_stop_the_write(host, ws):
    with open(host / CONF, "rb") as reader:
        ws.write_text(CONF, "new")
        assert reader.read() == b"new"


def test_nobody_can_open_the_file_between_the_check_and_the_write(root, host):
    def is_expected(size, read):
        with pytest.raises(BlockingIOError):
            os.open(host / CONF, os.O_WRONLY | os.O_NONBLOCK)
        return True

    assert LocalFileSystem(root)._overwrite(CONF, [b"new"], is_expected)
    assert (host / CONF).read_bytes() == b"new"


@pytest.mark.parametrize(
    ("stop", "theirs", "recovered"),
    [
        ("rename", b"x=2\ny=1\n", FILES[CONF]),  # This is what half a write leaves.
        ("rename", b"x=2\ny=2\nmine\n", b"x=2\ny=2\nmine\n"),
        ("rename", b"x=3\ny=1\n", b"x=3\ny=1\n"),
        ("rename", b"", b""),
        ("exchange", b"x=2\ny=1\n", b"x=2\ny=1\n"),  # The write had ended, so this is somebody's edit.
    ],
)
def test_recovery_writes_over_half_a_write_and_over_nothing_else(root, host, stop, theirs, recovered):
    edits = [Edit.write_text(CONF, "x=2\ny=2\n"), Edit.write_text("data/volume/a", "new")]
    assert was_killed(lambda: Workspace(Watched(root, once(lambda name, *_: name == stop, die))).apply(edits))
    make(host, {CONF: theirs})
    with Workspace.open(root) as ws:
        ws.checkpoint()
        assert reasons(ws.recoveries[0].changes.skipped) == (
            {CONF: "changed_since"} if recovered == theirs else {}
        )
    assert (host / CONF).read_bytes() == recovered
    assert not [path for path in snapshot(root) if "treehold" in path]


@pytest.mark.parametrize("removed", ["data", "data/build", "data/build/disk"])
def test_another_disk_is_not_emptied_where_there_is_no_table_of_mounts(root, monkeypatch, removed):
    monkeypatch.setattr("treehold._posix.mount_table.MOUNT_TABLE", str(root / "missing"))
    make(root, {".gitignore": b"build/\n", "data/build/a": b"1", "other/link": Link("../data/build/disk")})
    with mounted(root / "data/build/disk", "tmpfs") as disk, Workspace.open({"app": root}) as ws:
        make(disk, {"photo": b"1", "album/photo": b"2"})
        before = snapshot(root)
        with pytest.raises(NotPermittedError, match="mount point"):
            ws.remove(f"app/{removed}", recursive=True)
        assert snapshot(root) == before
        ws.remove("app/other", recursive=True)
        ws.remove("app/data/build/disk/album", recursive=True)
        assert contents(disk) == {"photo": b"1"}


def test_without_a_table_of_mounts_a_draft_is_refused_only_when_it_is_committed(root, ws, monkeypatch):
    monkeypatch.setattr("treehold._posix.mount_table.MOUNT_TABLE", str(root / "missing"))
    (root / "data").mkdir()
    with mounted(root / "data/disk", "tmpfs") as disk:
        make(disk, {"photo": b"1"})
        draft = ws.begin("tidy")
        draft.write_text("new/deep/a", "1")
        draft.remove("new/deep", recursive=True)
        draft.remove("data", recursive=True)
        with pytest.raises(NotPermittedError, match="mount point"):
            draft.commit()
        assert contents(disk) == {"photo": b"1"}
