"""A root may be replaced for as long as nothing has been recorded."""

import shutil

import pytest

from treehold import UnavailableError, Workspace

from support.processes import cli
from support.trees import contents, make


def replace(root, files):
    """Put another directory in a root's place. The old one is kept, so that its inode is not used again."""
    root.rename(root.with_name("old"))
    root.mkdir()
    make(root, files)


@pytest.mark.parametrize(
    "use", [Workspace.status, Workspace.sync, Workspace.list], ids=lambda use: use.__name__
)
@pytest.mark.parametrize("reopens", [False, True])
def test_a_root_with_nothing_recorded_can_be_replaced(root, ws, use, reopens):
    make(root, {"a": b"old", "gone": b"old"})
    use(ws)
    replace(root, {"a": b"new"})
    with Workspace.open(root) as reopened:
        handle = reopened if reopens else ws
        with handle.record():
            (root / "a").unlink()
        handle.undo()
    assert contents(root) == {"a": b"new"}
    assert contents(root.with_name("old")) == {"a": b"old", "gone": b"old"}


def test_a_fresh_clone_needs_no_flag_after_commands_that_only_read(root):
    make(root, {"a": b"needle"})
    cli(root, "grep", "needle")
    cli(root, "status")
    shutil.rmtree(root)
    make(root, {"b": b"1"})
    cli(root, "run", "rm", "b")
    cli(root, "undo")
    assert contents(root) == {"b": b"1"}


def record_an_outside_change(ws, root):
    ws.sync()
    make(root, {"a": b"changed"})
    ws.sync()


@pytest.mark.parametrize(
    "record",
    [
        lambda ws, root: ws.checkpoint(),
        lambda ws, root: ws.write_text("b", "1"),
        lambda ws, root: ws.begin("draft"),
        record_an_outside_change,
    ],
    ids=["checkpoint", "step", "draft", "outside change"],
)
def test_a_root_with_anything_recorded_cannot(root, ws, record):
    make(root, {"a": b"old"})
    record(ws, root)
    replace(root, {})
    with pytest.raises(UnavailableError, match="replaced"):
        ws.checkpoint()
