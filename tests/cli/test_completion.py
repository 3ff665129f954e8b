"""The manual's lines for completion, typed into real shells."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete

from treehold import store_for
from treehold._cli.main import _treehold
from treehold._cli.session import Session

from support.processes import TREEHOLD

MANUAL = Path(__file__).parents[2] / "docs/reference/cli.md"
SHELLS = {
    "bash": (["bash", "--norc", "-i"], ""),
    "zsh": (["zsh", "-f", "-i"], "autoload -U compinit; compinit -u -D; "),
}
COMPLETIONS = {
    "checkp": "checkpoint",
    "draft comm": "draft commit",
    "log --sin": "log --since",
    "blame gree": "blame greeting.txt",
    "draft commit gree": "draft commit greener",
}


@pytest.fixture(autouse=True)
def _program_on_path(tmp_path, root, ws, monkeypatch):
    """Outside completion, this `treehold` only prints its arguments."""
    program = tmp_path / "bin/treehold"
    program.parent.mkdir()
    program.write_text(
        f'#!/bin/sh\n[ -z "$_TREEHOLD_COMPLETE" ] || exec {shlex.join(TREEHOLD)}\necho "<<$*>>"\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("TERM", "xterm")
    (root / "greeting.txt").touch()
    ws.begin("greener")


def documented_line(shell):
    if not shutil.which(shell):
        (pytest.fail if os.environ.get("TREEHOLD_REQUIRE_SHELLS") else pytest.skip)(
            f"{shell} is not installed"
        )
    if shell == "bash" and subprocess.run(["bash", "-c", "complete -o nosort x"]).returncode:
        pytest.skip("bash is older than 4.4")
    return re.search(rf"^\| {shell}.*`(.*)` \|$", MANUAL.read_text(), re.M)[1]


def read_until(terminal, pattern):
    seen = ""
    while not re.search(pattern, seen):
        assert select.select([terminal], [], [], 120)[0], seen
        seen += os.read(terminal, 4096).decode(errors="replace")
    return re.search(pattern, seen)[1]


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_options_drafts_and_files(root, shell):
    command, preparation = SHELLS[shell]
    line = documented_line(shell)
    terminal, inner = pty.openpty()
    streams = {"stdin": inner, "stdout": inner, "stderr": inner}
    with subprocess.Popen(command, cwd=root, start_new_session=True, **streams) as process:
        try:
            os.write(terminal, f"{preparation}{line}; PS1=$(echo ready)%%\n".encode())
            read_until(terminal, "(ready%)")
            completed = {}
            for typed in COMPLETIONS:
                os.write(terminal, f"treehold {typed}\t\n".encode())
                completed[typed] = read_until(terminal, "(?s)<<(.*)>>.*ready%")
        finally:
            process.kill()
            os.close(terminal)
            os.close(inner)
    assert completed == COMPLETIONS


def test_fish_completes_commands_options_drafts_and_files(root):
    script = [documented_line("fish"), *(f"complete -C 'treehold {typed}'" for typed in COMPLETIONS)]
    done = subprocess.run(["fish", "-c", "\n".join(script)], cwd=root, capture_output=True, text=True)
    offered = [line.split("\t")[0] for line in done.stdout.splitlines()]
    assert offered == [line.split()[-1] for line in COMPLETIONS.values()], done.stderr


def offered(*words):
    completer = ShellComplete(_treehold, {"obj": Session()}, "treehold", "_TREEHOLD_COMPLETE")
    return [item.value for item in completer.get_completions(list(words), "")]


def test_drafts_are_offered_silently_wherever_one_is_named(ws, root, tmp_path, monkeypatch, capsys):
    ws.begin("needs quotes")
    (root / "below").mkdir()
    monkeypatch.chdir(root / "below")
    monkeypatch.setenv("PWD", str(root / "below"))
    for words in ["draft diff", "draft resolve", "draft diff a --against", "draft new a --from"]:
        assert offered(*words.split()) == ["greener"], words
    for command in ["undo", "run", "grep", "mcp"]:
        assert offered(command, "--draft") == ["greener"], command
    assert offered("draft", "new") == offered("draft", "resolve", "greener") == []

    monkeypatch.chdir(tmp_path / "bin")
    assert offered("draft", "diff") == []
    assert not store_for(tmp_path / "bin").exists()
    assert offered("-C", str(root), "draft", "diff") == ["greener"]
    assert capsys.readouterr() == ("", "")
