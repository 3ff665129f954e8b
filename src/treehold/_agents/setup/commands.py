"""The shell commands that go into an agent's settings, and the launcher that they find.

Teams commit these settings, so a command holds no path of one machine. It looks for `treehold` first where
`install` has put a launcher for this user's interpreter, and then on the `PATH`.
"""

import json
import os
import re
import shlex
import sys
from pathlib import Path

from treehold._agents.adapters.base import Adapter
from treehold._agents.client import AGENT_PID_VARIABLE, UNPROTECTED

_DEFAULT_HOME = ".local/share/treehold"
"""Relative to the home directory. It is the same on every platform, so that one command serves them all."""
PROGRAM = f'PATH="$TREEHOLD_HOME/bin:$HOME/{_DEFAULT_HOME}/bin:$PATH" treehold'
"""The start of a command that runs treehold."""
MISSING_WARNING = f"{UNPROTECTED}treehold cannot be run. Install it, and run `treehold install`."

_PYTHON_ARGUMENTS = ["-P", "-m", "treehold"]
"""`-P` keeps a module in the project from being imported in place of ours."""
_OUR_COMMAND = re.compile(
    rf"""{AGENT_PID_VARIABLE}=\$PPID {re.escape(PROGRAM)} (?:-C .+ )?hook (\w+)"""
    r""" \|\| (?:true|printf '%s\\n'(?: '[^']*')+)"""
)
_LAUNCHER = """#!/bin/sh
# Written by `treehold install`. Agents' hooks run treehold through this file.
exec {python} -P -c 'from treehold._cli.entry import main; main()' "$@"
"""


def hook_command(adapter: Adapter, *, warns: bool, fixed_root: str | None = None) -> str:
    """Return the command that passes an agent's event to treehold.

    It exits with 0 even if treehold is missing, because some agents would otherwise block the tool.

    Args:
        adapter: The agent.
        warns: Have the agent show a warning if treehold cannot be run.
        fixed_root: The root to name, if it is one that a hook would never choose.
    """
    root_option = "" if fixed_root is None else f"-C {shlex.quote(fixed_root)} "
    fallback = "true"
    if warns:
        lines = adapter.output("", warning=MISSING_WARNING, context="")
        fallback = shlex.join(["printf", "%s\\n", *map(json.dumps, lines)])
    return f"{AGENT_PID_VARIABLE}=$PPID {PROGRAM} {root_option}hook {adapter.name} || {fallback}"


def worktree_command(agent: str) -> str:
    """Return the command that gives an agent a draft in place of a worktree. Unlike the others, it may fail."""
    return f"{PROGRAM} hook {agent} --worktree"


def is_hook_command(command: str, agent: str) -> bool:
    """Return whether a command runs `treehold hook AGENT`. One that does anything besides is the person's."""
    if command == worktree_command(agent):
        return True
    match = _OUR_COMMAND.fullmatch(command)
    return match[1] == agent if match else program_of_plain_command(command, agent) is not None


def program_of_plain_command(command: str, agent: str) -> str | None:
    """Return the program of a hook that names its own, as those of version 0.1 do, or None for any other command."""
    try:
        words = shlex.split(command)
    except ValueError:
        return None
    arguments = words[1:]
    if arguments[:3] == _PYTHON_ARGUMENTS:
        arguments = arguments[3:]
    elif not words or os.path.basename(words[0]) != "treehold":
        return None
    if arguments[:1] == ["-C"]:
        arguments = arguments[2:]
    return words[0] if arguments == ["hook", agent] else None


def write_launcher() -> None:
    """Write the script through which hooks reach this installation of treehold, replacing any other's."""
    home = os.environ.get("TREEHOLD_HOME") or f"~/{_DEFAULT_HOME}"
    path = Path(home).expanduser() / "bin/treehold"
    path.parent.mkdir(parents=True, exist_ok=True)
    # A hook may be running it, so it is replaced and never rewritten.
    temporary = path.with_name(f"treehold.{os.getpid()}")
    temporary.write_bytes(os.fsencode(_LAUNCHER.format(python=shlex.quote(sys.executable))))
    temporary.chmod(0o755)
    temporary.replace(path)
