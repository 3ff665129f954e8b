"""The `setup` command of treehold.toml."""

import json
import os
import subprocess

import pytest

from support.processes import TREEHOLD, cli, cli_json
from support.trees import make


def configure(root, command):
    make(root, {"treehold.toml": f"setup = {json.dumps(command)}\n".encode(), ".gitignore": b"deps/\n"})


def answering(root, typed, *arguments):
    """Run `treehold` with a terminal for stdin and stderr. Return its stdout, and whether it asked."""
    ours, theirs = os.openpty()
    os.write(ours, typed)
    done = subprocess.run(
        [*TREEHOLD, *arguments], cwd=root, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, timeout=120
    )
    os.write(theirs, b"THE END")
    shown = b""
    while b"THE END" not in shown:
        shown += os.read(ours, 65536)
    os.close(theirs)
    os.close(ours)
    return done.stdout, b"Allow it?" in shown


@pytest.mark.slow
def test_it_is_asked_about_once_and_again_when_it_changes(root, tmp_path):
    log = tmp_path / "log"
    configure(root, f'mkdir deps; echo "$TREEHOLD_PARENT" > deps/from; echo one | tee -a {log}')
    read = "--", "cat", "deps/from"
    assert answering(root, b"y\n", "run", "--draft", "a", *read) == (f"{root}\n".encode(), True)
    cli(root, "run", "--draft", "a", *read)
    assert log.read_text() == "one\n"
    cli(root, "draft", "discard", "a")
    assert answering(root, b"n\n", "run", "--draft", "b", *read) == (f"{root}\n".encode(), False)
    assert log.read_text() == "one\none\n"

    configure(root, f"echo two >> {log}")
    assert answering(root, b"\n", "run", "--draft", "c", "--", "echo", "ran") == (b"ran\n", True)
    assert answering(root, b"y\n", "run", "--draft", "c", "--", "true") == (b"", False)
    assert log.read_text() == "one\none\n"
    assert answering(root, b"yes\n", "draft", "setup", "c")[1]
    assert log.read_text() == "one\none\ntwo\n"


def test_it_never_runs_unasked_without_a_terminal(root, tmp_path):
    log = tmp_path / "log"
    configure(root, f"echo ran >> {log}")
    assert b"was not run" in cli(root, "run", "--draft", "a", "--", "true", input=b"y\n").stderr
    assert b"--yes" in cli(root, "draft", "setup", "a", input=b"y\n", status=1).stderr
    assert not log.exists()

    assert cli_json(root, "draft setup", "--yes")["allowed"]
    assert cli_json(root, "draft path", "a")["name"] == "a"
    cli(root, "checkpoint", "start")
    cli(root, "run", "--at", "start", "--", "true")
    assert log.read_text() == "ran\nran\n"
    cli(root, "draft", "setup", "--no")
    cli(root, "run", "--draft", "b", "--", "true")
    assert log.read_text() == "ran\nran\n"


def test_a_failure_is_reported_and_tried_again_and_a_drafts_own_file_is_not_obeyed(root, tmp_path):
    configure(root, f"{' '.join(TREEHOLD)} run -- test -e ready")
    cli(root, "draft", "setup", "--yes")
    script = f"touch ready; echo 'setup = \"touch {tmp_path}/other\"' > treehold.toml"
    assert b"failed with status 1" in cli(root, "run", "--draft", "a", "--", "sh", "-c", script).stderr
    assert cli_json(root, "draft setup", "a")["outcome"] == "done"
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize("value", ['["npm", "ci"]', '"a\\u0000b"'])
def test_it_must_be_one_command(root, value):
    make(root, {"treehold.toml": f"setup = {value}".encode()})
    assert b"setup must be a shell command" in cli(root, "draft", "new", "a", status=None).stderr
