"""A plain undo comes back to a step that it could not finish, until the caller goes past it."""

import sys

import pytest

from treehold import Reason, Workspace
from treehold.tools import Toolbox

from support.tooling import ok
from support.trees import commit_all, contents, git, make, reasons, sh

only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open")


@pytest.fixture
def ws(root):
    """It has two good steps. `d/big` is over the budget."""
    make(root, {".gitignore": b"d/\nnode_modules/\n", "d/small": b"s", "d/big": bytes(200)})
    with Workspace.open(root, protect=100) as workspace:
        run(workspace, root, "echo 1 > first")
        run(workspace, root, "echo 2 > second")
        yield workspace


def run(ws, root, script):
    with ws.record(author="model", protect=True) as step:
        sh(root, script)
    return step


@pytest.mark.parametrize("script", ["rm d/big", "mkdir node_modules", "echo bad > d/small"])
@pytest.mark.parametrize("paths", [None, "."])
def test_undoing_again_does_not_go_past_a_step_that_could_not_be_taken_back(root, ws, script, paths):
    step = run(ws, root, script)
    make(root, {"d/small": b"mine"})
    files = contents(root)
    first = ws.undo(paths=paths)
    again = ws.undo(paths=paths)
    assert first.stopped_at == again.stopped_at == step
    assert again.skipped == first.skipped != ()
    assert (again.reverted, again.step) == ((), None)
    assert contents(root) == files


def test_naming_the_step_or_undoing_a_newer_one_does_not_go_past_it(root, ws):
    step = run(ws, root, "rm d/big")
    assert ws.undo(step).stopped_at == step
    ws.undo(run(ws, root, "echo 3 > third"))
    assert ws.undo().stopped_at == step
    assert (root / "second").exists()


def test_undoing_an_older_step_by_its_id_goes_past_until_that_is_redone(root, ws):
    step = run(ws, root, "rm d/big")
    ws.undo()
    ws.undo("s2")
    assert [older.id for older in ws.undo(dry_run=True).reverted] == ["s1"]
    ws.redo()
    assert ws.undo().stopped_at == step


def test_a_step_that_no_undo_has_told_of_is_not_gone_past(root, ws):
    step = run(ws, root, "rm d/big")
    ws.undo("s2")
    assert ws.undo().stopped_at == step


def test_a_stop_outlasts_a_compaction(root, ws):
    step = run(ws, root, "rm d/big")
    ws.undo()
    ws.compact()
    assert ws.undo().stopped_at == step


def test_after_a_step_that_was_partly_taken_back_undo_goes_on(root, ws):
    run(ws, root, "rm d/big d/small")
    assert ws.undo().stopped_at is None
    assert [step.id for step in ws.undo().reverted] == ["s2"]


@only_on_linux
@pytest.mark.parametrize("script", ["echo bad > d/small", "echo bad > d/small; echo bad > first"])
def test_undoing_again_tries_the_files_that_were_in_use(root, ws, script):
    files = contents(root)
    step = run(ws, root, script)
    with open(root / "d/small", "ab"):
        assert ws.undo().stopped_at == step
        assert ws.undo().stopped_at == step
    assert ws.undo().stopped_at is None
    assert contents(root) == files
    assert [older.id for older in ws.undo().reverted] == ["s2"]


def test_an_uncertain_step_that_only_lost_something_is_named(root, ws):
    with ws.record(author="model", protect=True) as step:
        sh(root, "rm d/big")
        ws.abandon(step)
    result = ws.undo()
    assert result.stopped_at == step
    assert reasons(result.skipped) == {"d/big": Reason.UNCERTAIN}

    text = Toolbox(ws, author="model").call("workspace_undo", {}).text
    assert text.startswith("Failed undo of s3")
    assert "Give step=s3" in text


def test_the_model_is_told_where_undo_stopped(root, ws):
    run(ws, root, "rm d/big")
    box = Toolbox(ws, author="model")
    assert ok(box, "undo")["stopped_at"] == "s3"
    text = box.call("workspace_undo", {}).text
    assert text.startswith("Failed undo of s3")
    assert "d/big" in text
    assert "only if you give its id" in text


def test_the_model_is_given_the_commands_that_put_git_back(root, ws):
    commit_all(root)
    git(root, "branch", "topic")
    run(ws, root, "git branch -qD topic")
    box = Toolbox(ws, author="model")
    [command] = ok(box, "undo")["git"]["commands"]
    text = box.call("workspace_undo", {}).text
    assert "deleted the branch topic" in text
    assert command in text
    sh(root, command)
    assert git(root, "branch", "--list", "topic")


def test_commands_that_do_not_fit_the_budget_are_left_out_together(root, ws):
    commit_all(root)
    run(ws, root, "for n in $(seq 40); do git branch topic$n; done")
    data = ok(Toolbox(ws, author="model"), "undo", max_bytes=2048)
    assert data["git"].keys() == {"detail", "commands_omitted"}
