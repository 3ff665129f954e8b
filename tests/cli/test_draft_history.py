"""The commands that read and undo steps, inside a checkout and with `--draft`."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import cli, cli_json
from support.trees import commit_all, git, make, snapshot


@pytest.fixture(autouse=True)
def _files(root):
    make(root, {"a.txt": b"one\n", "pkg/b.txt": b"two\n"})
    commit_all(root)


def run(root, script, *options):
    return cli(root, "run", "--draft", "work", *options, "--", "sh", "-c", script)


def checkout(root):
    return Path(cli_json(root, "draft path", "work")["directory"])


@pytest.mark.sampled
@pytest.mark.parametrize("way", ["inside", "named"])
def test_each_command_uses_the_drafts_history(root, way):
    before = snapshot(root)
    run(root, "echo good >> pkg/b.txt", "--label", "Good", "--author", "me")
    assert b"treehold undo --draft=work" in run(root, "echo bad >> pkg/b.txt", "--label", "Bad").stderr
    directory, options = (checkout(root) / "pkg", []) if way == "inside" else (root, ["--draft", "work"])
    path = "b.txt" if way == "inside" else "pkg/b.txt"

    steps = cli_json(directory, "log", *options)["steps"]
    assert [(step["id"], step["label"], step["author"]) for step in steps] == [
        ("s2", "Bad", None),
        ("s1", "Good", "me"),
    ]
    assert b"+bad" in cli(directory, "show", *options, "s2").stdout
    assert cli(directory, "show", *options, "s1", path).stdout == b"two\ngood\n"
    assert b"+good\n+bad" in cli(directory, "diff", *options).stdout
    assert b" good\n+bad" in cli(directory, "diff", *options, "s1..s2").stdout
    lines = cli_json(directory, "blame", *options, path)["lines"]
    assert [line["step"] for line in lines] == [None, "s1", "s2"]
    found = cli(directory, "bisect", *options, "--", "sh", "-c", f"! grep -q bad {path}")
    assert b"first fails at s2" in found.stdout

    cli(directory, "undo", *options)
    assert (checkout(root) / "pkg/b.txt").read_text() == "two\ngood\n"
    cli(directory, "redo", *options)
    assert snapshot(root).keys() == before.keys()
    cli(directory, "export", *options, "--branch", "work")
    assert git(root, "show", "work:pkg/b.txt") == b"two\ngood\nbad\n"
    assert (root / "pkg/b.txt").read_text() == "two\n"
    assert cli_json(root, "log")["steps"] == []


def test_the_log_lists_a_drafts_steps_beneath_its_commit(root):
    run(root, "echo 1 > one", "--label", "First")
    cli(root, "run", "--draft", "work", "--author", "claude:abc", "--label", "Second", "--", "touch", "two")
    cli(root, "draft", "commit", "work")
    lines = cli(root, "log").stdout.decode().splitlines()
    assert [line.split()[0] for line in lines if line.startswith("    s")] == ["s2", "s1"]
    (commit,) = cli_json(root, "log", "--by", "claude")["steps"]
    assert [step["label"] for step in commit["draft_steps"]] == ["Second"]
    assert b"committed in s3" in cli(root, "show", "s1").stdout
    cli(root, "undo", "s1")
    assert [(root / name).exists() for name in ("one", "two")] == [False, True]


def test_advice_after_a_conflict_names_the_draft(root):
    run(root, "echo first > a.txt; touch other")
    run(root, "echo second > a.txt")
    advice = cli(root, "undo", "--draft", "work", "s1", status=3).stderr.decode()
    command = next(line for line in advice.splitlines() if "--skip-conflicts" in line)
    cli(root, *shlex.split(command[command.index("treehold") :], comments=True)[1:])
    assert not (checkout(root) / "other").exists()


def test_a_discard_is_taken_back(root):
    run(root, "echo 1 > one")
    cli(root, "draft", "discard", "work")
    assert [item["path"] for item in cli_json(root, "draft undiscard", "work")["paths"]] == ["one"]
    assert b"no discarded draft" in cli(root, "draft", "undiscard", "work", status=1).stderr


def test_a_draft_whose_name_starts_with_a_dash_is_shown_and_committed(root):
    cli(root, "run", "--draft=-x", "--", "sh", "-c", "echo new > ./-f; echo more >> a.txt")
    assert b"+more" in cli(root, "draft", "diff", "--", "-x").stdout
    directory = Path(cli(root, "draft", "path", "--", "-x").stdout.decode().strip())
    cli(directory, "draft", "commit", "--", "-f")
    assert (root / "a.txt").read_text() == "one\n"
    cli(root, "draft", "commit", "--", "-x")
    assert (root / "a.txt").read_text() == "one\nmore\n"


@pytest.mark.parametrize("command", [["undo", "--draft=work", "s1"], ["run", "--draft=work", "--", "true"]])
def test_a_draft_can_be_changed_straight_after_its_run_was_killed(root, command):
    killed = "echo new > new.txt; kill -9 $PPID"
    treehold = [sys.executable, "-m", "treehold", "-C", str(root)]
    assert (
        subprocess.run([*treehold, "run", "--draft=work", "--", "sh", "-c", killed], check=False).returncode
        == -9
    )
    subprocess.run([*treehold, *command], check=True, timeout=120)
    assert (checkout(root) / "new.txt").exists() == (command[0] == "run")
