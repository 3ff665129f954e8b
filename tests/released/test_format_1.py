"""A store that release 0.1 wrote opens whole."""

import contextlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

from treehold import Workspace

from support.filesystems import mounted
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


def stored_objects(directory):
    uri = f"file:{directory / 'store.db'}?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
        return set(connection.execute("SELECT rowid, * FROM objects"))


def test_no_content_is_rewritten_even_if_it_is_saved_again(old, root, tmp_path, request):
    released = Path(__file__).with_name(request.node.callspec.params["old"])
    before = stored_objects(shutil.copytree(released, tmp_path / "untouched"))
    make(root, {"large again": bytes(5_000_000)})
    old.checkpoint()
    assert before <= stored_objects(tmp_path / "store")


def test_a_range_of_a_file_in_fixed_chunks(old):
    assert old.read_bytes("large", offset=4_000_000, length=2_000_000, at="start") == bytes(1_000_000)


def test_a_list_of_fixed_chunks_that_lacks_one_is_replaced(old, root, tmp_path):
    old._context.store.database.execute("DELETE FROM objects WHERE size = 2 << 20")
    make(root, {"large again": bytes(5_000_000)})
    old.checkpoint()
    assert old.read_bytes("large", at="start") == bytes(5_000_000)


def test_a_store_on_a_full_disk_is_migrated_with_the_room_of_its_reserve(root, tmp_path):
    make(root, CONSTANT | AT_THE_END)
    with mounted(tmp_path / "small", "tmpfs", "size=2m") as disk:
        shutil.copytree(Path(__file__).with_name("format_1"), disk / "store")
        make(disk, {"store/reserve": bytes(256 << 10)})
        with contextlib.suppress(OSError):
            make(disk, {"filler": bytes(2 << 20)})
        with Workspace.open(root, store=disk / "store") as ws:
            assert ws.read_bytes(".gitignore", at="start") == CONSTANT[".gitignore"]
