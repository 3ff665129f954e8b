"""Checking that the agents which work in a directory are really recorded there."""

import shutil
from pathlib import Path
from typing import NamedTuple

from treehold import store_for
from treehold._agents import events
from treehold._agents.adapters import NAMES, adapter_for
from treehold._agents.adapters.base import Adapter, value_of
from treehold._agents.conversations import DRAFT_FILE_NAME, ROOT_FILE_NAME, load_state
from treehold._agents.roots import checkout_slot
from treehold._agents.setup.commands import program_of_plain_command
from treehold._agents.setup.installed import (
    HookFile,
    find_hook_files,
    is_plugin,
    is_present,
    read_settings,
    settings_paths,
)

_ESSENTIAL_KINDS = (events.PROMPT, events.BEFORE_TOOL, events.AFTER_TOOL, events.STOP)


class Problem(NamedTuple):
    """Something that leaves work unprotected."""

    text: str
    fix: str


class AgentStatus(NamedTuple):
    """One agent that is present, has hooks, or has sent an event."""

    adapter: Adapter
    hook_files: list[HookFile]
    last_event: float | None
    problem: Problem | None
    """Why its hooks will not run, as far as its settings show."""


def check_agents(root: str) -> list[AgentStatus]:
    """Return the status of each agent for a root, or for a draft's checkout. This only reads files."""
    slot = checkout_slot(root)
    state_file = store_for(root) / ROOT_FILE_NAME if slot is None else Path(slot, DRAFT_FILE_NAME)
    last_events = load_state(state_file).last_events
    statuses = []
    for adapter in map(adapter_for, NAMES):
        files = find_hook_files(adapter, root)
        if files or adapter.name in last_events or is_present(adapter):
            problems = [_problem_with(adapter, file, root) for file in files]
            # One file that works is enough.
            problem = problems[0] if problems and all(problems) else None
            statuses.append(AgentStatus(adapter, files, last_events.get(adapter.name), problem))
    return statuses


def lost_in_checkout(root: str, checkout: str) -> list[Adapter]:
    """Return the agents that are recorded in a root, but would not be if they were started in a checkout."""

    def recorded(directory: str) -> list[Adapter]:
        return [
            status.adapter for status in check_agents(directory) if status.hook_files and not status.problem
        ]

    in_root = recorded(root)
    in_checkout = recorded(checkout) if in_root else []
    return [adapter for adapter in in_root if adapter not in in_checkout]


def _problem_with(adapter: Adapter, file: HookFile, root: str) -> Problem | None:
    if is_plugin(adapter):
        return None
    installed_kinds = {adapter.event_kinds[name] for name in file.commands}
    if not installed_kinds.issuperset(_ESSENTIAL_KINDS):
        return Problem(f"some of its hooks are missing from {file.path}", install_again(adapter, file))
    for command in file.commands.values():
        program = program_of_plain_command(command, adapter.name)
        if program is not None and shutil.which(program) is None:
            return Problem(f"its hooks run {program}, which is not there", install_again(adapter, file))
    for path in settings_paths(adapter, root):
        settings = read_settings(path)
        if (
            value_of(settings, "disableAllHooks") is True
            or value_of(settings, "hooksConfig", "enabled") is False
        ):
            return Problem(f"{path} turns all its hooks off", "Remove that setting.")
    if adapter.name == "codex":
        from treehold._agents.setup.codex_trust import is_trusted

        if not is_trusted(adapter, file, root):
            return Problem(
                "it has not trusted its hooks, and skips them in silence",
                "Start codex here, trust the project, and trust the hooks under /hooks.",
            )
    return None


def is_outdated(adapter: Adapter, file: HookFile) -> bool:
    """Return whether a file's hooks are those of release 0.1, which hear of fewer events and follow no worktree."""
    return any(program_of_plain_command(command, adapter.name) for command in file.commands.values())


def install_again(adapter: Adapter, file: HookFile) -> str:
    """Return the command that writes a file's hooks anew."""
    return f"treehold install {adapter.name}{' --global' if file.is_global else ''}"
