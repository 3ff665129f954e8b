"""Staging: content is checked as it is written, and a large batch reads ahead and syncs its disk once."""

import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from treehold import CorruptStoreError, FileError, LocalFileSystem, Workspace
from treehold._objects import blobs
from treehold._objects.blobs import object_id
from treehold._posix import bulk_write, syscalls
from treehold._writer import content, stage

from support.trees import make, snapshot, sql

FILES = {"a": b"first", "d/b": b"second", "d/e/c": b"third"}


def remove_all_files(ws, root):
    make(root, FILES)
    ws.checkpoint()
    ws.remove("a")
    ws.remove("d", recursive=True)


@pytest.fixture
def disk_sync(root, monkeypatch):
    """Every batch counts as large, and its disk is synced only at the end of staging."""
    fd = os.open(root, os.O_RDONLY)
    is_supported = syscalls.is_disk_sync_as_good_as_fsync(fd)
    os.close(fd)
    if not is_supported:
        pytest.skip("this disk is not synced as a whole")
    monkeypatch.setattr(stage, "_MIN_ENTRIES_FOR_DISK_SYNC", 1)
    monkeypatch.setattr(bulk_write, "_SYNC_INTERVAL_SECONDS", 3600)


@pytest.fixture
def read_ahead(monkeypatch):
    """Every batch is read ahead, one entry at a time."""
    monkeypatch.setattr(stage, "_MIN_ENTRIES_TO_READ_AHEAD", 1)
    monkeypatch.setattr(blobs, "_READ_BATCH_OBJECTS", 1)


def test_content_that_is_read_ahead_reaches_the_right_files(ws, root, read_ahead):
    make(root, {"d/large": bytes(range(256)) * 10_000})
    remove_all_files(ws, root)
    ws.restore("c1")
    assert {path: (root / path).read_bytes() for path in FILES} == FILES
    assert (root / "d/large").read_bytes() == bytes(range(256)) * 10_000


RESTORE_AT_EXIT = """
import atexit, sys
from treehold import Workspace
from treehold._writer import stage

stage._MIN_ENTRIES_TO_READ_AHEAD = 1
atexit.register(Workspace.open(sys.argv[1]).restore, "c1")
"""


def test_a_large_batch_is_written_while_the_interpreter_exits(root):
    with Workspace.open(root) as ws:
        remove_all_files(ws, root)
    ended = subprocess.run([sys.executable, "-c", RESTORE_AT_EXIT, root], capture_output=True, check=True)
    assert ended.stderr == b""
    assert {path: (root / path).read_bytes() for path in FILES} == FILES


def test_no_entry_is_lost_or_repeated_if_the_thread_refuses_work_midway(ws, root, monkeypatch, read_ahead):
    remove_all_files(ws, root)
    monkeypatch.setattr(content, "_BATCHES_AHEAD", 1)
    submit = ThreadPoolExecutor.submit
    submitted = []

    def submit_two(pool, *arguments):
        submitted.append(arguments)
        if len(submitted) > 2:
            pool.shutdown()
        return submit(pool, *arguments)

    monkeypatch.setattr(ThreadPoolExecutor, "submit", submit_two)
    ws.restore("c1")
    assert len(submitted) == 3
    assert {path: (root / path).read_bytes() for path in FILES} == FILES


def test_the_reading_thread_has_ended_when_a_failure_to_stage_is_raised(ws, root, monkeypatch, read_ahead):
    remove_all_files(ws, root)
    reader_counts = []

    def count_readers():
        reader_counts.append(sum(thread.name.startswith("treehold-read") for thread in threading.enumerate()))

    def create(*arguments):
        count_readers()
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(LocalFileSystem, "create", create)
    with pytest.raises(FileError) as caught:  # Its traceback keeps the frames of the staging alive.
        ws.restore("c1")
    count_readers()
    assert caught.value.path == "a"
    assert reader_counts == [1, 0]
    assert os.listdir(root) == []


@pytest.mark.parametrize("is_read_ahead", [False, True])
def test_missing_content_is_named_and_what_was_staged_before_it_is_removed(root, request, is_read_ahead):
    if is_read_ahead:
        request.getfixturevalue("read_ahead")
    with Workspace.open(root) as ws:
        remove_all_files(ws, root)
    sql(root, f"DELETE FROM objects WHERE id = x'{object_id(b'third').hex()}'")
    with Workspace.open(root) as ws, pytest.raises(CorruptStoreError, match="Nothing was written") as caught:
        ws.restore("c1")
    assert caught.value.path == "d/e/c"
    assert os.listdir(root) == []


def test_the_disk_is_synced_once_all_is_staged_and_before_any_name_changes(ws, root, monkeypatch, disk_sync):
    remove_all_files(ws, root)
    seen = []

    def sync_disk(fd):
        staged = sorted(path.read_bytes() for path in root.rglob("*") if path.is_file())
        real_names = [name for name in os.listdir(root) if not name.startswith(".treehold-")]
        seen.append((os.fstat(fd).st_dev, staged, real_names))

    monkeypatch.setattr(syscalls, "sync_disk", sync_disk)
    ws.restore("c1")
    assert seen == [(root.stat().st_dev, sorted(FILES.values()), [])]


def test_a_batch_is_rolled_back_if_its_disk_cannot_be_synced(ws, root, monkeypatch, disk_sync):
    remove_all_files(ws, root)
    before = snapshot(root)

    def sync_disk(fd):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(syscalls, "sync_disk", sync_disk)
    with pytest.raises(FileError):
        ws.restore("c1")
    assert snapshot(root) == before


@pytest.mark.parametrize("release", ["4.19.0-26-amd64", "5.16.20", "unknown"])
def test_each_file_is_synced_where_the_kernel_would_hide_a_failure(ws, root, monkeypatch, disk_sync, release):
    remove_all_files(ws, root)
    synced = set()
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "host", release, "", "")))
    monkeypatch.setattr(syscalls, "full_sync", lambda fd: synced.add(os.fstat(fd).st_ino))
    ws.restore("c1")
    assert synced >= {(root / path).stat().st_ino for path in FILES}
