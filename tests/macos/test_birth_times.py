"""On macOS, an mtime that is earlier than an entry's birth time lowers the birth time."""

import os
import shutil
import subprocess
import sys

import pytest

from treehold import UnavailableError, Workspace, stores
from treehold._posix.identity import is_same_entry

from support.trees import contents, make

pytestmark = pytest.mark.skipif(sys.platform != "darwin", reason="needs macOS, or scripts/as-macos")


@pytest.fixture(params=[1_000_000_000, 0], ids=["2001", "1970"])
def extract(request, tmp_path):
    """Return a function that runs `tar x` in a directory, of an archive that has an old `.` and an old file."""
    source = tmp_path / "source"
    make(source, {"old": b"from the archive"})
    for path in (source / "old", source):
        os.utime(path, (request.param, request.param))
    subprocess.run(["tar", "cf", tmp_path / "old.tar", "-C", source, "."], check=True)
    return lambda directory: subprocess.run(["tar", "xf", tmp_path / "old.tar", "-C", directory], check=True)


def test_tar_in_the_root_does_not_replace_it_and_is_undone(root, ws, extract):
    make(root, {"a": b"1"})
    with ws.record():
        extract(root)
    assert [store.is_root_gone for store in stores()] == [False]
    with Workspace.open(root) as reopened:
        reopened.undo()
    assert contents(root) == {"a": b"1"}


def test_a_root_that_is_replaced_by_an_older_looking_one_is_unavailable(root, ws, extract):
    ws.checkpoint()
    shutil.rmtree(root)
    root.mkdir()
    extract(root)
    with pytest.raises(UnavailableError, match="replaced"):
        ws.checkpoint()


def test_tar_in_a_checkout_changes_its_draft(root, ws, extract):
    draft = ws.begin("draft")
    with draft.checkout() as directory:
        extract(directory)
    draft.commit()
    assert contents(root) == {"old": b"from the archive"}


def test_tar_in_an_ignored_directory_does_not_count_as_its_loss(root, ws, extract):
    make(root, {".gitignore": b"out/\n", "out/a": b"1"})
    with ws.record() as step:
        extract(root / "out")
    assert [(each.path, each.reason) for each in step.omitted] == [("out", "ignored")]


def test_a_file_that_was_moved_in_is_still_known_by_its_birth_time(root, ws, tmp_path):
    make(tmp_path, {"only copy": b"1"})
    ws.checkpoint()
    born = (tmp_path / "only copy").stat().st_ctime_ns
    while (tmp_path / "home").stat().st_ctime_ns <= born + 1_000_000:
        os.utime(tmp_path / "home")  # Wait for the disk's clock to move on.
    with ws.record():
        (tmp_path / "only copy").rename(root / "moved")
        make(root, {"made": b"2"})
    ws.undo()
    assert contents(root) == {"moved": b"1"}


def test_a_moved_in_file_whose_birth_time_was_lowered_comes_back_by_redo(root, ws, tmp_path, extract):
    extract(tmp_path / "home")
    with ws.record():
        (tmp_path / "home/old").rename(root / "moved")
    ws.undo()
    assert contents(root) == {}
    ws.redo()
    assert contents(root) == {"moved": b"from the archive"}


@pytest.mark.parametrize(
    ("later", "is_same"),
    [
        ("m:7:1700000000000000000", True),
        ("m:7:1600000000000000000", True),
        ("m:7:1800000000000000000?", True),
        ("m:7:1800000000000000000", False),
        ("m:8:1600000000000000000", False),
        ("n:7:1600000000000000000", False),
        ("another backend's", False),
    ],
)
def test_only_the_birth_time_may_differ_and_only_by_falling(later, is_same):
    assert is_same_entry("m:7:1700000000000000000", later) == is_same
