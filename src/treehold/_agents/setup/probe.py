"""Trying the command that an agent's hooks run."""

import json
import subprocess

from treehold._agents.client import PROBE_EVENT
from treehold._agents.setup.agent_checks import AgentStatus, Problem, install_again
from treehold._agents.setup.commands import hook_command, program_of_plain_command

_TIMEOUT_SECONDS = 30


def probe_hook_command(status: AgentStatus, root: str) -> Problem | None:
    """Run the command that an agent's hooks run, and return the problem if it does not reach treehold.

    A program that the settings name is never run, as they may have come with a stranger's repository.
    """
    adapter = status.adapter
    commands = [command for file in status.hook_files for command in file.commands.values()]
    if commands and all(program_of_plain_command(command, adapter.name) for command in commands):
        return None
    event = json.dumps({"hook_event_name": PROBE_EVENT}).encode()
    command = hook_command(adapter, warns=False)
    try:
        done = subprocess.run(
            command, shell=True, cwd=root, input=event, capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        cause = "it does not answer"
    else:
        if b'"protocol"' in done.stdout:
            return None
        last_lines = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        cause = "".join(last_lines) or "it reaches another version of treehold"
    return Problem(f"its hook command does not run ({cause})", install_again(adapter, status.hook_files[0]))
