"""`treehold install`: connect an agent, or disconnect it."""

from collections.abc import Iterator

import click

from treehold import TreeholdError
from treehold._agents.adapters import NAMES, adapter_for
from treehold._agents.adapters.base import Adapter
from treehold._agents.setup.install import Installed, install_for_user, install_in_project
from treehold._agents.setup.installed import find_hook_files, is_present
from treehold._cli.output import terminal
from treehold._cli.session import Session, roots_needing_force, session_command


@click.command("install")
@click.argument("agent", type=click.Choice(NAMES), required=False)
@click.option("--remove", is_flag=True, help="Take the hooks out again.")
@click.option("--global", "is_global", is_flag=True, help="Protect every project, through your own settings.")
@click.option(
    "--worktrees",
    is_flag=True,
    help="Have `claude --worktree NAME` work in a draft. With --remove, take out only that.",
)
@session_command()
def command(session: Session, agent: str | None, remove: bool, is_global: bool, worktrees: bool) -> None:
    """Make each turn of an agent a step that can be undone.

    It adds hooks and an undo command to the agent's settings in this project. Without an agent, it does so for each
    one that is present.
    """
    if worktrees and (agent is None or not adapter_for(agent).worktree_events):
        raise click.UsageError(
            "Only Claude Code lets a hook make its worktrees: treehold install claude --worktrees"
        )
    workspace = None if is_global else session.open()
    adapters = [adapter_for(agent)] if agent else _find_agents(session, remove=remove)
    # A hook never chooses such a root by itself.
    fixed_root = session.root if session.root in roots_needing_force() else None
    results = []
    errors = []
    for adapter in adapters:
        try:
            if workspace is None:
                installed = install_for_user(adapter, remove=remove, worktrees=worktrees)
            else:
                installed = install_in_project(
                    workspace, adapter, remove=remove, fixed_root=fixed_root, worktrees=worktrees
                )
        except TreeholdError as error:  # One agent's settings must not leave the others unprotected.
            errors.append(error)
            continue
        results.append(_as_json(adapter, installed, remove=remove))
        if not session.json:
            terminal.say(*_lines(adapter, installed, remove=remove, worktrees=worktrees))
    for failure in errors[:-1]:
        terminal.note(f"treehold: {failure}")
    if errors:
        raise errors[-1]
    if session.json:
        terminal.print_json(results[0] if agent else {"agents": results})


def _find_agents(session: Session, *, remove: bool) -> list[Adapter]:
    """Return the agents that are present. For a removal, add those that only have hooks."""
    adapters = [
        adapter
        for adapter in map(adapter_for, NAMES)
        if is_present(adapter) or (remove and session.root and find_hook_files(adapter, session.root))
    ]
    if not adapters:
        raise TreeholdError(
            "no agent was found on the PATH or in your home directory.", hint=f"Name one: {', '.join(NAMES)}."
        )
    return adapters


def _as_json(adapter: Adapter, installed: Installed, *, remove: bool) -> terminal.Json:
    return {
        "path": installed.path,
        "installed": not remove,
        "changed": installed.is_changed,
        "agent": adapter.name,
    }


def _lines(adapter: Adapter, installed: Installed, *, remove: bool, worktrees: bool) -> Iterator[str]:
    if remove and worktrees:
        yield f"{adapter.title} makes git worktrees again. Its turns are still recorded."
        return
    if remove:
        yield f"No hook of treehold is left in {installed.path}."
        return
    yield f"The hooks for {adapter.title} are in {installed.path}."
    if worktrees:
        yield f"  `{adapter.name} --worktree NAME` works in the draft NAME. `treehold draft commit NAME` merges it."
    if adapter.install_remark:
        yield f"  {adapter.install_remark}"
    if installed.foreign_file is None:
        yield f"  To take back a turn, run `treehold undo`, or type {adapter.undo_invocation} in {adapter.title}."
    else:
        yield f"  No undo command was added, because treehold did not write {installed.foreign_file}."
