"""Real agents in drafts."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .drivers import DRIVERS
from .project import agents, prepare, turn_labels, working_tree
from support.trees import commit_all, make

FOUR = ("claude", "codex", "gemini", "pi")
LINES = [f"line {number}" for number in range(40)]


def checkout_of(sandbox, name):
    return Path(sandbox.treehold_json("draft", "path", name)["directory"])


@agents("claude")
def test_claude_s_worktree_is_a_draft_with_undo_by_turn(agent, sandbox):
    before = prepare(agent, {"a.txt": b"one\n", "b.txt": b"two\n"}, "--worktrees")
    agent.run("Add one", [agent.shell("echo new > new.txt")], options=["--worktree", "apart"])
    agent.run("Break it", [agent.shell("rm a.txt"), agent.shell("rm b.txt")], options=["--worktree", "apart"])
    directory = checkout_of(sandbox, "apart")
    assert turn_labels(agent, directory) == ["Add one", "Break it"]
    assert working_tree(sandbox.project) == before

    sandbox.treehold("undo", cwd=directory)
    sandbox.treehold("draft", "commit", "apart")
    assert working_tree(sandbox.project).keys() - before.keys() == {"new.txt"}
    assert before.items() <= working_tree(sandbox.project).items()
    assert sandbox.treehold_json("blame", "new.txt")["lines"][0]["label"] == "Add one"


def test_four_agents_work_at_once_in_four_drafts_which_then_merge(sandbox):
    make(
        sandbox.project,
        {"shared.txt": "".join(f"{line}\n" for line in LINES).encode(), "keep.txt": b"keep\n"},
    )
    commit_all(sandbox.project)
    drivers = [DRIVERS[name](sandbox) for name in FOUR]
    for name in FOUR:
        # Codex trusts a project's hooks by its directory, which a checkout does not share.
        sandbox.treehold("install", name, *(["--global"] if name == "codex" else []))
    for name in FOUR:
        sandbox.treehold("draft", "new", name)
    directories = {name: checkout_of(sandbox, name) for name in FOUR}
    markers = [sandbox.marker(name) for name in FOUR]

    def work(index):
        driver = drivers[index]
        cwd = directories[driver.name]
        # Each command goes on only when all four are running.
        meet = "; ".join([markers[index].set_command, *(marker.wait_command for marker in markers)])
        edit = f"sed -i 's/^line {index * 10}$/by {driver.name}/' shared.txt"
        driver.run(f"Good turn of {driver.name}", [driver.shell(f"{meet}; {edit}")], cwd=cwd)
        driver.run(f"Bad turn of {driver.name}", [driver.shell("rm keep.txt; : > shared.txt")], cwd=cwd)

    with ThreadPoolExecutor(len(FOUR)) as pool:
        list(pool.map(work, range(len(FOUR))))

    for index, driver in enumerate(drivers):
        cwd = directories[driver.name]
        assert turn_labels(driver, cwd) == [f"Good turn of {driver.name}", f"Bad turn of {driver.name}"]
        sandbox.treehold("undo", cwd=cwd)
        restored = [(directories[name] / "keep.txt").exists() for name in FOUR]
        assert restored == [place <= index for place in range(len(FOUR))]
    for name in FOUR:
        sandbox.treehold("draft", "commit", name)

    lines = sandbox.treehold_json("blame", "shared.txt")["lines"]
    assert len(lines) == len(LINES)
    written = {line["line"]: line["label"] for line in lines if line["step"]}
    assert written == {f"by {name}": f"Good turn of {name}" for name in FOUR}
    assert (sandbox.project / "keep.txt").read_text() == "keep\n"
