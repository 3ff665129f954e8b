"""A store and a remote that release 0.2 wrote open whole."""

import shutil
from pathlib import Path

import pytest
from released.write_format_2 import CONSTANT, KEY, LARGE, source

from treehold import Remote, Workspace
from treehold.tools import Toolbox

from support.trees import Link, contents, make, snapshot

RELEASED = Path(__file__).with_name("format_2")
AT_THE_END = {
    "src/a.py": source(first=b"kept", middle=b"merged"),
    "large": b"!" + LARGE,
    "pulled": b"from another machine\n",
    "notes": b"by the model\n",
}
WITH_IGNORED_FILES = ["store", "encrypted_remote"]


@pytest.fixture(params=["store", "remote", "encrypted_remote"])
def old(request, root, tmp_path):
    """The workspace: either the store on a copy of the tree that it last saw, or a clone."""
    copy = shutil.copytree(RELEASED / request.param, tmp_path / "released")
    if request.param == "store":
        make(root, CONSTANT | AT_THE_END | {".env": b"KEY=2\n", "link": Link("src/a.py")})
        (root / "src/a.py").chmod(0o755)
        (root / "uploads").mkdir()
        ws = Workspace.open(root, store=copy)
        ws.accept_root()
    else:
        ws = Workspace.clone(copy, root, key=KEY if request.param == "encrypted_remote" else None)
    with ws:
        yield ws
        assert ws.verify().ok


def test_the_tree_and_the_checkpoints(old, root):
    assert contents(root).items() >= (CONSTANT | AT_THE_END).items()
    assert snapshot(root)["src/a.py"][1] == 0o755
    assert snapshot(root)["link"] == Link("src/a.py")
    assert [each.label for each in old.checkpoints() if each.label] == ["start", "end"]
    assert not old.diff("end")

    old.restore("start")
    assert contents(root).items() >= (CONSTANT | {"src/a.py": source(), "large": LARGE}).items()
    assert not (root / "notes").exists()


def test_the_steps_and_who_wrote_each_line(old):
    _, _, pull, turn, undo, commit, _ = old.steps()
    assert (turn.label, turn.author, turn.partly_undone) == ("a turn", "agent", True)
    assert (pull.kind, undo.kind, commit.kind) == ("pull", "undo", "commit")
    assert [each.author for each in old.steps(under=commit)] == ["worker"]
    authors = {line.line_number: line.author for line in old.blame("src/a.py") if line.author}
    assert authors == {1: "agent", 21: "worker"}
    assert [line.author for line in old.blame("pulled")] == ["elsewhere"]


@pytest.mark.parametrize("old", WITH_IGNORED_FILES, indirect=True)
def test_undoing_the_turn_brings_back_ignored_data(old, root):
    old.undo(by="agent")
    expected = {
        ".env": b"KEY=1\n",
        "uploads/photo": b"\0photo",
        "large": LARGE,
        "src/a.py": source(middle=b"merged"),
    }
    assert contents(root).items() >= expected.items()


def test_drafts_go_on_with_their_own_steps(old, root):
    assert sorted(each.name for each in old.transactions()) == ["disputed", "feature", "forked"]
    assert [each.state for each in old.resume("disputed").status()] == ["conflict"]
    assert old.resume("forked").read_link("moved") == "src/a.py"

    feature = old.resume("feature")
    feature.undo()
    feature.commit()
    assert (root / "feature").read_bytes() == b"good\n"


@pytest.mark.parametrize("old", ["store"], indirect=True)
def test_a_discarded_draft_comes_back(old):
    assert old.undiscard("discarded").read_bytes("regretted") == b"x"


def test_a_conversation_remembers_what_it_was_given_and_what_it_read(old):
    chat = old.conversation("chat")
    assert [(each.path, each.message) for each in chat.events()] == [("src/AGENTS.md", 3)]

    def overwrite(path):
        edit = {"op": "write_text", "path": path, "text": "rewritten\n"}
        return Toolbox(old, conversation=chat).call("workspace_apply", {"edits": [edit]})

    assert overwrite("small/0").is_error
    assert not overwrite("src/a.py").is_error
    assert chat.revert(2, files=True).paths == ["notes", "src/a.py"]


@pytest.mark.parametrize("old", ["store"], indirect=True)
def test_the_store_goes_on_pushing_to_its_remote_which_has_moved(old, tmp_path):
    url = shutil.copytree(RELEASED / "remote", tmp_path / "moved")
    old.write_bytes("new", b"later")
    assert old.push(url).objects < 50
    with Workspace.clone(url, tmp_path / "copy") as copy:
        assert copy.read_bytes("new") == b"later"


@pytest.mark.parametrize(("name", "key"), [("remote", None), ("encrypted_remote", KEY)])
def test_a_remote_takes_a_push_and_a_collection(name, key, tmp_path):
    url = shutil.copytree(RELEASED / name, tmp_path / name)
    remote = Remote(url, key=key)
    assert [each.name for each in remote.list()] == ["at-start", "main"]

    with Workspace.clone(url, tmp_path / "first", name="at-start", key=key) as ws:
        ws.write_bytes("new", b"later")
        ws.push()
    remote.delete("main")
    assert remote.gc(grace_hours=0).files > 0
    assert remote.verify().ok
    with Workspace.clone(url, tmp_path / "second", name="at-start", key=key) as ws:
        assert (ws.read_bytes("new"), ws.read_bytes("large")) == (b"later", LARGE)
