import json
import re
import shlex
import sys
from typing import Any

import click

from treehold import ABSENT, TreeholdError
from treehold._cli import terminal
from treehold._cli.hooks.agents import AFTER, BEFORE, EVENTS, SETTINGS, TIMEOUTS
from treehold._cli.session import Session, session_command

_REMARKS = {"codex": " Codex runs them once you have trusted them, under /hooks."}


@click.command("install")
@click.argument("agent", type=click.Choice(list(EVENTS)))
@click.option("--remove", is_flag=True, help="Take the hooks out again.")
@session_command()
def command(session: Session, agent: str, remove: bool) -> None:
    """Add hooks to an agent's settings in this project, so that each of its turns can be undone."""
    workspace, path = session.open(), SETTINGS[agent]
    content = workspace.read(path) if workspace.exists(path) else None
    text = "" if content is None else content.text
    before, settings = _parse(path, text), _parse(path, text)
    hooks = settings.setdefault("hooks", {})
    _take_out(hooks, agent)
    line = shlex.join([sys.executable, "-P", "-m", "treehold", "-C", session.root, "hook", agent])
    for name, event in {} if remove else EVENTS[agent].items():
        group = {"hooks": [{"type": "command", "command": line, "timeout": TIMEOUTS[agent]}]}
        hooks.setdefault(name, []).append(({"matcher": ".*"} if event in (BEFORE, AFTER) else {}) | group)
    if not hooks:
        del settings["hooks"]
    if settings != before:
        indent = found[1] if (found := re.search(r"^([ \t]+)\"", text or "", re.M)) else 2
        written = json.dumps(settings, indent=indent, ensure_ascii=False) + "\n"
        workspace.write_text(path, written, expect=ABSENT if content is None else content.version)
    if session.json:
        terminal.print_json({"path": path, "installed": not remove, "changed": settings != before})
    else:
        terminal.say(
            f"No hook of treehold is left in {path}."
            if remove
            else f"The hooks are in {path}.{_REMARKS.get(agent, '')}"
        )


def _parse(path: str, text: str | None) -> dict[str, Any]:
    try:
        settings = json.loads("{}" if text is not None and not text.strip() else text or "")
        groups = [group for listed in settings.get("hooks", {}).values() for group in listed]
        if all(isinstance(group, dict | str) for group in groups):
            return dict(settings)
        problem = "its hooks have another shape"
    except (ValueError, AttributeError, TypeError) as error:
        problem = str(error)
    raise TreeholdError(
        f"it is not plain JSON settings ({problem}), and was left alone.",
        path=path,
        hint="Comments cannot be kept.",
    )


def _take_out(hooks: dict[str, Any], agent: str) -> None:
    def is_ours(hook: object) -> bool:
        line = str(hook.get("command")) if isinstance(hook, dict) else ""
        return "treehold" in line and line.endswith(f" hook {agent}")

    for name in hooks.keys() & EVENTS[agent].keys():
        for group in [
            each
            for each in hooks[name]
            if isinstance(each, dict) and any(map(is_ours, each.get("hooks") or ()))
        ]:
            group["hooks"] = [each for each in group["hooks"] if not is_ours(each)]
            if not group["hooks"]:
                hooks[name].remove(group)
            if not hooks[name]:
                del hooks[name]
