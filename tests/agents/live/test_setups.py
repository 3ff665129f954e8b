"""Worktrees, clones, global hooks, trust and the undo command, under the real agents."""

import pytest

from treehold._agents.setup.commands import PROGRAM

from .drivers import DRIVERS
from .project import FILES, agents, prepare, turn_labels, working_tree
from support.trees import commit_all, git, make


@agents("claude")
def test_claude_s_own_worktree_has_its_own_history(agent, sandbox):
    prepare(agent)
    agent.run("Work apart", [agent.shell("rm b.txt")], options=["--worktree", "apart"])
    worktree = sandbox.project / ".claude/worktrees/apart"
    assert turn_labels(agent) == []
    sandbox.treehold("undo", cwd=worktree)
    assert (worktree / "b.txt").read_bytes() == FILES["b.txt"]


@agents("claude", "codex")
def test_a_command_that_goes_to_a_worktree_is_recorded_there(agent, sandbox):
    prepare(agent)
    worktree = sandbox.markers / "second"  # Codex's sandbox lets it write there.
    git(sandbox.project, "worktree", "add", worktree)
    agent.run("Go there", [agent.shell(f"cd {worktree} && rm b.txt")])
    sandbox.treehold("undo", cwd=worktree)
    assert (worktree / "b.txt").read_bytes() == FILES["b.txt"]


@agents("claude", "gemini")
@pytest.mark.parametrize("how", [("clone", "."), ("worktree", "add")], ids=["clone", "worktree"])
def test_committed_settings_protect_a_clone_and_a_worktree(agent, sandbox, how):
    prepare(agent)
    commit_all(sandbox.project)
    other = sandbox.directory / "other"
    git(sandbox.project, *how, other)
    before = working_tree(other)
    agent.run("Work there", [agent.shell("rm b.txt")], cwd=other)
    assert turn_labels(agent) == []
    sandbox.treehold("undo", cwd=other)
    assert working_tree(other) == before


@agents(*DRIVERS)
def test_global_hooks_protect_a_project_with_no_treehold_on_the_path(agent, sandbox):
    before = prepare(agent, FILES, "--global")
    (sandbox.directory / "bin/treehold").unlink()
    agent.run("Remove it", [agent.shell("rm b.txt")])
    assert turn_labels(agent) == ["Remove it"]
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before


@agents("copilot")
@pytest.mark.parametrize("installed", [["claude"], ["claude", "copilot"]], ids=["alone", "beside_its_own"])
def test_copilot_is_recognised_when_it_runs_claude_s_hooks(agent, sandbox, installed):
    make(sandbox.project, FILES)
    commit_all(sandbox.project)
    for name in installed:
        sandbox.treehold("install", name)
    agent.run("Remove it", [agent.shell("rm b.txt")])
    steps = [step for step in sandbox.treehold_json("log")["steps"] if step["author"] != "treehold"]
    assert [(step["author"].partition(":")[0], step["uncertain"]) for step in steps] == [("copilot", False)]


@agents("codex")
def test_hooks_that_codex_has_not_trusted_are_reported_and_never_undone(agent, sandbox):
    prepare(agent)
    agent.requires_hook_trust = True
    agent.run("Remove it", [agent.shell("rm b.txt")])
    assert "treehold doctor" in sandbox.treehold("undo", status=1).stderr
    assert (sandbox.project / ".codex/hooks.json").exists()
    assert "has not trusted" in sandbox.treehold("doctor", status=1).stdout
    agent.trust_hooks()
    sandbox.treehold("doctor")
    agent.run("Remove the other", [agent.shell("rm a.txt")])
    assert turn_labels(agent) == ["Remove the other"]


@agents("claude", "gemini", "qwen", "opencode", "pi")
def test_the_undo_command_takes_back_the_last_turn(agent, sandbox):
    before = prepare(agent)
    agent.run("Remove it", [agent.shell("rm b.txt")])
    # The command's output quotes the first prompt, which must not make the model act on that again.
    sandbox.model.plan("That is the output of", [])
    if agent.name == "opencode":
        sandbox.run(
            ["opencode", "run", "--continue", "--command", "treehold-undo"], environment=agent.environment
        )
    else:
        agent.run("/treehold-undo", resume=True)
    assert working_tree(sandbox.project) == before


@agents("codex", "copilot")
def test_the_undo_skill_is_offered_to_the_model(agent, sandbox):
    prepare(agent)
    agent.run("Say something")
    assert sandbox.model.was_told("treehold-undo")


@agents("copilot")
def test_an_undo_that_the_model_runs_takes_back_the_turn_before(agent, sandbox):
    before = prepare(agent)
    agent.run("Remove it", [agent.shell("rm b.txt")])
    agent.run("Undo that", [agent.shell(f"{PROGRAM} undo")], resume=True)
    assert working_tree(sandbox.project) == before
