"""Files that release 0.1 saved, and that are ignored now that more of git's ignore files are read."""

import shutil
from pathlib import Path

import pytest

from treehold import Workspace

from support.trees import contents, git, make

NOW_IGNORED = {".envrc": b"TOKEN=old\n", ".idea/x": b"\0old", "node_modules/x": b"\0old"}


@pytest.fixture
def old(root, tmp_path):
    """The store, on a copy of the package that it last saw."""
    git(tmp_path, "init")
    make(tmp_path, {".gitignore": b"node_modules/\n", "home/.config/git/ignore": b".envrc\n.idea/\n"})
    make(root, NOW_IGNORED | {"a.py": b"2\n"})
    shutil.copytree(Path(__file__).with_name("format_1_package"), tmp_path / "store")
    with Workspace.open(root, store=tmp_path / "store") as ws:
        ws.accept_root()
        yield ws
        assert ws.verify().ok


def test_becoming_ignored_is_no_change(old):
    assert [omitted.path for omitted in old.checkpoint().omitted] == [".idea", "node_modules"]
    assert old.diff("with").paths == ["a.py"]


@pytest.mark.parametrize("revision", ["without", "with"])
def test_restore_leaves_them(old, root, revision):
    old.restore(revision)
    assert contents(root) == NOW_IGNORED | {"a.py": b"1\n"}


def test_undo_leaves_them(old, root):
    with old.record(protect=True):
        make(root, {"a.py": b"3\n"})
    old.undo()
    old.undo()
    assert contents(root) == NOW_IGNORED | {"a.py": b"1\n"}


def test_their_history_can_be_read_and_restored(old, root):
    old.checkpoint()
    assert {path: old.read_bytes(path, at="with") for path in NOW_IGNORED} == NOW_IGNORED
    make(root, {".envrc": b"TOKEN=new\n"})
    shutil.rmtree(root / ".idea")
    (root / "node_modules/x").unlink()
    assert "TOKEN" not in old.diff("with").patch()
    old.restore("with", paths=list(NOW_IGNORED))
    assert contents(root) == NOW_IGNORED | {"a.py": b"2\n"}
