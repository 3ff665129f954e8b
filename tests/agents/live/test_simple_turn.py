"""Under each real agent, a turn is one step, and one undo takes it back."""

import pytest

from support.trees import Link, commit_all, make, snapshot

FILES = {
    "a.txt": b"one\n",
    "b.bin": b"\0\xff\r\n",
    "docs/guide.txt": b"guide\n",
    "link": Link("a.txt"),
    "run.sh": (b"#!/bin/sh\n", 0o755),
}


def working_tree(root):
    """Describe every path outside .git, whose index an agent may refresh."""
    return {path: value for path, value in snapshot(root).items() if not path.startswith(".git/")}


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"], indirect=True)
def test_one_undo_takes_back_a_turn_of_edits_and_commands(agent, sandbox):
    make(sandbox.project, FILES)
    commit_all(sandbox.project)
    sandbox.treehold("install", agent.name)
    before = working_tree(sandbox.project)

    calls = [
        agent.read("a.txt"),
        agent.edit("a.txt", "one", "two"),
        agent.write("new.txt", "new\n"),
        agent.shell("rm b.bin link && mv docs manual"),
        agent.shell("chmod -x run.sh; exit 3"),
    ]
    agent.run("Tidy up", calls)
    after = working_tree(sandbox.project)
    changed = {path for path in before | after if before.get(path) != after.get(path)}
    assert changed >= {"a.txt", "new.txt", "b.bin", "link", "docs/guide.txt", "manual/guide.txt", "run.sh"}

    steps = sandbox.treehold_json("log")["steps"]
    assert [step["label"] for step in steps if agent.name in step["author"]] == ["Tidy up"]
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before
