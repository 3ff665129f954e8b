"""What a release stored opens whole."""

import os
import shutil
from pathlib import Path

import pytest

from treehold import Workspace

from support.trees import Link, contents, effects, make, snapshot

LINES = b"%s\r\ntwo\r\nthree\r\n%s\r\n"
CONSTANT = {
    ".gitignore": b".env\nbuild/\n",
    "build/out": b"\0",
    "src/AGENTS.md": b"Use tabs.\n",
    os.fsdecode(b"caf\xe9"): b"caf\xe9",
}
AT_THE_END = {
    ".env": b"KEY=2\n",
    "src/a.py": (LINES % (b"ONE", b"four"), 0o755),
    "link": Link("src/a.py"),
    "notes": b"by the model\n",
}


@pytest.fixture(params=["format_1"])
def old(request, root, tmp_path):
    """The store, on a copy of the tree that it last saw."""
    make(root, CONSTANT | AT_THE_END)
    shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "store")
    with Workspace.open(root, store=tmp_path / "store") as ws:
        ws.accept_root()
        yield ws
        assert ws.verify().ok


def test_checkpoints(old, root):
    assert [(each.id, each.label) for each in old.checkpoints()] == [("c1", "start"), ("c2", "end")]
    assert not old.diff("end") and old.restore("start")
    start = {"src/a.py": LINES % (b"one", b"four"), "large": bytes(5_000_000), ".env": b"KEY=2\n"}
    assert contents(root) == CONSTANT | start and snapshot(root)["src/a.py"][1] == 0o755


def test_history(old, root):
    steps = old.steps()
    assert [each.kind for each in steps] == ["apply", "recording", "apply", "undo", "apply"]
    assert [each.id for each in steps if each.undone] == ["s3"] and steps[1].label == "a command"
    assert effects(old.history(by="agent")[0].changes) == {"large": "deleted", "src/a.py": "modified"}
    assert old.undo(by="agent") and contents(root)[".env"] == b"KEY=1\n"


def test_drafts(old, root):
    assert [each.state for each in old.resume("disputed").status()] == ["conflict"]
    old.resume("feature").commit()
    assert contents(root)["src/a.py"] == LINES % (b"ONE", b"FOUR") and snapshot(root)["moved"] == Link(
        "src/a.py"
    )


def test_a_conversation(old, root):
    chat = old.conversation("chat")
    assert [(each.path, each.message) for each in chat.events()] == [("src/AGENTS.md", 3)]
    assert chat.update() is None and chat.revert(2, files=True).paths == ["notes"] and not chat.events()
