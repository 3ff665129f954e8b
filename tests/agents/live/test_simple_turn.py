"""Under each real agent, a turn is one step, and one undo takes it back."""

from pathlib import Path

import pytest

from treehold._agents.outbox import send_message

from .drivers import DRIVERS
from .project import prepare, turn_labels, working_tree
from support.trees import Link

FILES = {
    "a.txt": b"one\n",
    "b.bin": b"\0\xff\r\n",
    "docs/guide.txt": b"guide\n",
    "link": Link("a.txt"),
    "run.sh": (b"#!/bin/sh\n", 0o755),
    ".gitignore": b"uploads/\n",
    "uploads/photo": b"\0photo",
}


@pytest.mark.parametrize("agent", DRIVERS, indirect=True)
def test_one_undo_takes_back_a_turn_of_edits_and_commands(agent, sandbox):
    before = prepare(agent, FILES)

    calls = [
        agent.read("a.txt"),
        agent.edit("a.txt", "one", "two"),
        agent.write("new.txt", "new\n"),
        agent.shell("rm b.bin link && mv docs manual"),
        agent.shell("chmod -x run.sh; find uploads -type f -delete; exit 3"),
    ]
    agent.run("Tidy up", calls)
    after = working_tree(sandbox.project)
    changed = {path for path in before | after if before.get(path) != after.get(path)}
    assert changed >= {"a.txt", "new.txt", "b.bin", "link", "docs/guide.txt", "manual/guide.txt", "run.sh"}
    assert "uploads/photo" in changed

    assert turn_labels(agent) == ["Tidy up"]
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before

    assert not sandbox.model.was_told("an undo or a restore has changed these files")
    [author] = {
        step["author"] for step in sandbox.treehold_json("log")["steps"] if step["label"] == "Tidy up"
    }
    send_message(Path(sandbox.treehold_json("status")["store"]), author, "a.txt:1\n> two\nWhy not three?")
    agent.run("Go on", resume=True)
    assert sandbox.model.was_told("Why not three?")
    assert sandbox.model.was_told("an undo or a restore has changed these files")
    assert sandbox.treehold_json("doctor", status=None)["ok"] == (
        agent.name != "codex"
    )  # It was never trusted.
