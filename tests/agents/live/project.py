"""The project that a real agent works on."""

import pytest

from support.trees import commit_all, make, snapshot

FILES = {"a.txt": b"one\n", "b.txt": b"two\n"}
_AGENTS_OWN = (
    ".git/",
    ".opencode/.gitignore",
    ".opencode/package",
    ".claude/worktrees",
    ".qwen/settings.json",
)
"""git's index, which an agent may refresh, and what the agents write when they start."""


def agents(*names):
    """Run a test once for each of these agents, whose driver is its `agent`."""
    return pytest.mark.parametrize("agent", names, indirect=True)


def prepare(agent, files=FILES, *options):
    """Make a repository, install the agent's hooks, and return the working tree."""
    sandbox = agent.sandbox
    make(sandbox.project, files)
    commit_all(sandbox.project)
    sandbox.treehold("install", agent.name, *options)
    return working_tree(sandbox.project)


def working_tree(root):
    """Describe every path that is not the agent's or git's own."""
    return {path: value for path, value in snapshot(root).items() if not path.startswith(_AGENTS_OWN)}


def turns(agent, cwd=None):
    """Return the agent's steps as `log` gives them, oldest first."""
    steps = agent.sandbox.treehold_json("log", cwd=cwd)["steps"]
    return [step for step in reversed(steps) if (step["author"] or "").startswith(f"{agent.name}:")]


def turn_labels(agent, cwd=None):
    return [step["label"] for step in turns(agent, cwd)]
