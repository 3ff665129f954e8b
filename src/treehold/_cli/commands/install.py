import decimal
import json
import os
import re
import shlex
import sys
from typing import Any

import click

from treehold import ABSENT, TreeholdError
from treehold._cli import terminal
from treehold._cli.hooks.agents import AFTER, BEFORE, END, EVENTS, INTERRUPT, SECOND, SETTINGS
from treehold._cli.session import Session, session_command

_REMARKS = {"codex": " Codex runs them once you have trusted them, under /hooks."}


@click.command("install")
@click.argument("agent", type=click.Choice(list(EVENTS)))
@click.option("--remove", is_flag=True, help="Take the hooks out again.")
@session_command()
def command(session: Session, agent: str, remove: bool) -> None:
    """Make each turn of an agent a step that can be undone.

    It adds hooks to the agent's settings in this project.
    """
    workspace, path = session.open(), SETTINGS[agent]
    content = workspace.read(path) if workspace.exists(path) else None
    text = "" if content is None else content.text
    before, settings = _parse(path, text), _parse(path, text)
    line = shlex.join([sys.executable, "-P", "-m", "treehold", "-C", session.root, "hook", agent])
    hooks = settings.get("hooks") or {}
    for name, event in EVENTS[agent].items():
        # A person who stops the agent should not wait, and Codex warns of a long timeout that it shortens.
        seconds = 3 if event in (INTERRUPT, END) else 120
        group = {"hooks": [{"type": "command", "command": line, "timeout": seconds * SECOND[agent]}]}
        ours = ({"matcher": ".*"} if event in (BEFORE, AFTER) else {}) | group
        if not isinstance(groups := hooks.get(name) or [], list):
            raise _left_alone(path, f"hooks.{name} is not a list")
        kept = _without_ours(groups, agent)
        if not remove and not (ours in groups and len(groups) == len(kept) + 1):
            hooks[name] = [*kept, ours]
        elif remove and kept != groups:
            hooks[name] = kept
            if not kept:
                del hooks[name]
    if hooks:
        settings["hooks"] = hooks
    elif before.get("hooks"):
        del settings["hooks"]
    if settings != before:
        indent = found[1] if (found := re.search(r"^([ \t]+)\"", text or "", re.M)) else 2
        written = json.dumps(settings, indent=indent, ensure_ascii="\\u" in (text or "")) + "\n"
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
    """What would not be written back as it is, is refused."""
    try:
        settings = json.loads(
            "{}" if text is not None and not text.strip() else text or "",
            object_pairs_hook=_without_repeats,
            parse_float=_exactly,
        )
    except json.JSONDecodeError as error:
        raise _left_alone(path, str(error), "Comments and trailing commas cannot be kept.") from None
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise _left_alone(path, str(error)) from None
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks") or {}, dict):
        raise _left_alone(path, "it, or its hooks, is not an object")
    return settings


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} is there twice")
        found[key] = value
    return found


def _exactly(number: str) -> float:
    if decimal.Decimal(repr(float(number))) != decimal.Decimal(number):
        raise ValueError(f"the number {number} would change")
    return float(number)


def _left_alone(path: str, problem: str, hint: str | None = None) -> TreeholdError:
    return TreeholdError(
        f"it is not plain JSON settings ({problem}), and was left alone.", path=path, hint=hint
    )


def _without_ours(groups: list[Any], agent: str) -> list[Any]:
    kept = []
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(hooks, list) or not any(_is_ours(each, agent) for each in hooks):
            kept.append(group)
        elif others := [each for each in hooks if not _is_ours(each, agent)]:
            kept.append(group | {"hooks": others})
    return kept


def _is_ours(hook: object, agent: str) -> bool:
    """For any root and interpreter. A command that does anything besides is the person's."""
    try:
        words = shlex.split(str(hook.get("command"))) if isinstance(hook, dict) else []
    except ValueError:
        return False
    if words[1:4] == ["-P", "-m", "treehold"]:
        words = words[3:]
    if words[1:2] == ["-C"]:
        del words[1:3]
    return words[1:] == ["hook", agent] and os.path.basename(words[0]) == "treehold"
