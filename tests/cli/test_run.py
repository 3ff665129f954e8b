"""`treehold run`, and undoing what it recorded."""

import json
import os
import signal
import subprocess

import pytest

from support.filesystems import mounted
from support.processes import TREEHOLD, cli, cli_json
from support.trees import contents, make, snapshot


def test_what_a_command_destroys_is_listed_undone_and_redone(root):
    make(
        root,
        {
            ".gitignore": b".env\nnode_modules/\n",
            ".env": b"K=1\n",
            "docs/a.md": b"#\r\n",
            "src/a.py": b"a\n",
            "node_modules/x": b"",
        },
    )
    before = snapshot(root)
    done = cli(
        root, "run", "--", "sh", "-c", "rm -r docs .env; echo b > src/a.py; echo out; echo 1 > node_modules/x"
    )
    assert done.stdout == b"out\n"
    for expected in (
        b"deleted  docs/a.md",
        b"modified src/a.py",
        b"deleted  .env",
        b"not covered (ignored): node_modules",
    ):
        assert expected in done.stderr
    make(root, {"node_modules/x": b""})
    after = snapshot(root)
    assert b"Would undo s1" in cli(root, "undo", "--dry-run").stdout
    assert snapshot(root) == after
    assert b"Undid s1 (sh -c" in cli(root, "undo").stdout
    assert snapshot(root) == before
    assert b"nothing to undo" in cli(root, "undo", status=1).stderr
    cli(root, "redo")
    assert snapshot(root) == after


def test_arguments_and_stdin_reach_the_command_untouched(root):
    done = cli(root, "run", "sh", "-c", 'cat; printf %s "$@"', "-", "$(x) *", "--json", "--", input=b"in ")
    assert done.stdout == b"in $(x) *--json--"


@pytest.mark.parametrize(("ending", "status"), [("exit 7", 7), ("kill -9 $$", 137)])
def test_a_failing_command_is_recorded_and_its_status_passed_on(root, ending, status):
    assert (
        cli_json(root, "run", "sh", "-c", f"echo 1 > a; {ending}", status=status)["changes"][0]["path"] == "a"
    )
    cli(root, "undo")
    assert snapshot(root) == {}


def test_a_command_that_cannot_be_run_is_named(root):
    make(root, {"plain": b""})
    assert b"cannot run no-such-command" in cli(root, "run", "no-such-command", status=127).stderr
    cli(root, "run", "./plain", status=126)


def start_run(root, script, **arguments):
    """Start `treehold run` on a shell script, and wait until the script prints "ready"."""
    process = subprocess.Popen(
        [*TREEHOLD, "run", "sh", "-c", script], cwd=root, stdout=subprocess.PIPE, **arguments
    )
    assert process.stdout.readline() == b"ready\n"
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_are_passed_on_and_the_step_is_recorded(root, number):
    script = f"trap 'echo 1 > caught; exit 9' {int(number)}; echo ready; while :; do sleep 0.05; done"
    with start_run(
        root, script, preexec_fn=lambda: (os.setsid(), signal.signal(number, signal.SIG_DFL))
    ) as process:
        process.send_signal(number)
        assert process.wait(60) == 9
    assert cli_json(root, "undo")["changes"][0]["path"] == "caught"


def test_a_killed_run_is_uncertain(root):
    with start_run(root, "echo 1 > a; echo ready; cat", stdin=subprocess.PIPE) as process:
        process.kill()
    assert b"uncertain" in cli(root, "undo", status=1).stderr
    assert b"[uncertain]" in cli(root, "log").stdout
    cli(root, "undo", "s1")
    assert snapshot(root) == {}


def test_a_run_inside_a_run_is_part_of_it(root):
    cli(root, "run", "--author", "agent", "sh", "-c", 'echo 1 > a; "$@" run touch b', "-", *TREEHOLD)
    steps = cli_json(root, "log")["steps"]
    assert [(step["id"], step["parent"], step["author"]) for step in steps] == [
        ("s2", "s1", "agent"),
        ("s1", None, "agent"),
    ]
    cli(root, "undo", "--by", "agent")
    assert snapshot(root) == {}


def test_a_conflict_exits_3_and_names_the_path(root):
    cli(root, "run", "sh", "-c", "echo 1 > a; echo 1 > b")
    make(root, {"a": b"mine"})
    assert cli_json(root, "undo", status=3)["error"]["conflicts"][0]["path"] == "a"
    cli(root, "undo", "--", "b")
    assert contents(root) == {"a": b"mine"}


def test_a_command_that_deletes_the_root_can_be_undone(root):
    make(root, {"a": b"1"})
    assert b"undo s1 --accept-root" in cli(root, "run", "rm", "-r", root, status=1).stderr
    cli(root.parent, "-C", root, "restore", "s1^", "--accept-root", status=1)
    assert not root.exists()
    root.mkdir()
    cli(root, "restore", "s1^", status=1)
    cli(root, "restore", "s1^", "--accept-root")
    assert contents(root) == {"a": b"1"}


def test_a_command_that_breaks_the_configuration_can_be_undone(root):
    cli(root, "run", "sh", "-c", "echo junk > treehold.toml")
    cli(root, "undo")
    assert snapshot(root) == {}


def test_undoing_the_creation_of_the_configuration_drops_its_options(root):
    make(root, {"a": b"1"})
    cli(root, "run", "sh", "-c", """echo 'ignore = ["a"]' > treehold.toml""")
    cli(root, "undo")
    assert cli_json(root, "checkpoint")["omitted"] == []


def test_the_summary_in_a_log_inside_the_tree_is_part_of_the_step(root):
    make(root, {"a": b"1"})
    with open(root / "out.log", "wb") as log:
        subprocess.run(
            [*TREEHOLD, "run", "sh", "-c", "rm a; echo hi"], cwd=root, stdout=log, stderr=log, check=True
        )
    cli(root, "undo")
    assert contents(root) == {"a": b"1", "out.log": b""}


def test_json_is_the_last_line_whatever_the_command_printed(root):
    assert json.loads(cli(root, "run", "--json", "printf", "hi").stdout.splitlines()[-1])["step"] == "s1"


def test_a_step_whose_output_does_not_fit_in_the_store_is_still_undone(root, tmp_path, monkeypatch):
    make(root, {"a": b"1"})
    with mounted(tmp_path / "small", "tmpfs", "size=4m") as disk:
        monkeypatch.setenv("TREEHOLD_HOME", str(disk))
        assert (
            b"too full): big"
            in cli(root, "run", "sh", "-c", "rm a; head -c 9000000 /dev/urandom > big").stderr
        )
        cli(root, "log")
        cli(root, "undo")
    assert sorted(contents(root)) == ["a", "big"]
