"""`treehold install`: add our hooks to an agent's settings file, or take them out.

The file is the person's, so everything else in it is kept, and a file that cannot be kept whole is refused.
Its `hooks` object has a list of groups for each event, and each group has a list of `hooks` of its own.
"""

import decimal
import json
import os
import re
import shlex
import sys
from typing import Any

import click

from treehold import ABSENT, Edit, TreeholdError
from treehold._authors import SETUP_AUTHOR
from treehold._cli import terminal
from treehold._cli.hooks.agents import (
    AFTER_TOOL,
    BEFORE_TOOL,
    END,
    EVENTS,
    INTERRUPT,
    SETTINGS_PATHS,
    TIMEOUT_UNITS_PER_SECOND,
)
from treehold._cli.session import Session, session_command

_REMARKS = {"codex": " Codex runs them once you have trusted them, under /hooks."}
_TIMEOUT_SECONDS = 120
_STOPPING_TIMEOUT_SECONDS = 3
"""A person who stops the agent should not wait, and Codex warns of a long timeout that it shortens."""
_DEFAULT_INDENT = 2
_INDENTED_KEY = re.compile(r'^([ \t]+)"', re.M)
_PYTHON_ARGUMENTS = ["-P", "-m", "treehold"]
"""`-P` keeps a module in the project from being imported in place of ours."""

_JsonObject = dict[str, Any]


@click.command("install")
@click.argument("agent", type=click.Choice(list(EVENTS)))
@click.option("--remove", is_flag=True, help="Take the hooks out again.")
@session_command()
def command(session: Session, agent: str, remove: bool) -> None:
    """Make each turn of an agent a step that can be undone.

    It adds hooks to the agent's settings in this project.
    """
    workspace = session.open()
    path = SETTINGS_PATHS[agent]
    content = workspace.read(path) if workspace.exists(path) else None
    text = "" if content is None else content.text
    original = _parse_settings(path, text)
    settings = _parse_settings(path, text)  # This is a deep copy, to be changed.

    hooks = settings.get("hooks") or {}
    _check_groups(path, hooks, agent)
    if remove:
        _remove_hooks(hooks, agent)
    else:
        _add_hooks(hooks, agent, session.root)
    if hooks:
        settings["hooks"] = hooks
    elif original.get("hooks"):
        del settings["hooks"]

    is_changed = settings != original
    if is_changed:
        expected = ABSENT if content is None else content.version
        edit = Edit.write_text(path, _format_like(text or "", settings), expect=expected)
        workspace.apply(edit, author=SETUP_AUTHOR, label=f"{'uninstall' if remove else 'install'} {agent}")

    if session.json:
        terminal.print_json({"path": path, "installed": not remove, "changed": is_changed})
    elif remove:
        terminal.say(f"No hook of treehold is left in {path}.")
    else:
        terminal.say(f"The hooks are in {path}.{_REMARKS.get(agent, '')}")


def _check_groups(path: str, hooks: _JsonObject, agent: str) -> None:
    """Refuse the file unless each event that we use has a list of groups, or nothing."""
    for event_name in EVENTS[agent]:
        if not isinstance(hooks.get(event_name) or [], list):
            raise _refusal(path, f"hooks.{event_name} is not a list")


def _add_hooks(hooks: _JsonObject, agent: str, root: str) -> None:
    """Give each event exactly one hook of ours. One that is already right keeps its position."""
    for event_name, event in EVENTS[agent].items():
        our_group = _our_group(agent, event, root)
        groups = hooks.get(event_name) or []
        other_groups = _without_our_hooks(groups, agent)
        is_installed = our_group in groups and len(groups) == len(other_groups) + 1
        if not is_installed:
            hooks[event_name] = [*other_groups, our_group]


def _remove_hooks(hooks: _JsonObject, agent: str) -> None:
    """Remove our hooks, and each event that had no others."""
    for event_name in EVENTS[agent]:
        groups = hooks.get(event_name) or []
        other_groups = _without_our_hooks(groups, agent)
        if other_groups == groups:
            continue
        if other_groups:
            hooks[event_name] = other_groups
        else:
            del hooks[event_name]


def _our_group(agent: str, event: str, root: str) -> _JsonObject:
    """Return the group that has the agent run `treehold hook` for an event."""
    seconds = _STOPPING_TIMEOUT_SECONDS if event in (INTERRUPT, END) else _TIMEOUT_SECONDS
    hook = {
        "type": "command",
        "command": shlex.join([sys.executable, *_PYTHON_ARGUMENTS, "-C", root, "hook", agent]),
        "timeout": seconds * TIMEOUT_UNITS_PER_SECOND[agent],
    }
    if event in (BEFORE_TOOL, AFTER_TOOL):
        return {"matcher": ".*", "hooks": [hook]}
    return {"hooks": [hook]}


def _without_our_hooks(groups: list[Any], agent: str) -> list[Any]:
    """Return the groups without our hooks, and without those that had only ours."""
    kept = []
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(hooks, list):
            kept.append(group)
            continue
        other_hooks = [hook for hook in hooks if not _is_our_hook(hook, agent)]
        if len(other_hooks) == len(hooks):
            kept.append(group)
        elif other_hooks:
            kept.append(group | {"hooks": other_hooks})
    return kept


def _is_our_hook(hook: object, agent: str) -> bool:
    """Return whether a hook runs `treehold hook AGENT`, with any root and interpreter.

    A command that does anything besides is the person's.
    """
    if not isinstance(hook, dict):
        return False
    try:
        words = shlex.split(str(hook.get("command")))
    except ValueError:
        return False
    if words[1:4] == _PYTHON_ARGUMENTS:
        words = ["treehold", *words[4:]]
    if words[1:2] == ["-C"]:
        del words[1:3]
    return words[1:] == ["hook", agent] and os.path.basename(words[0]) == "treehold"


def _parse_settings(path: str, text: str | None) -> _JsonObject:
    """Parse a settings file, refusing anything that would not be written back as it is.

    `text` is None for a binary file, which is refused like any other that is not JSON.
    """
    if text is not None and not text.strip():
        return {}
    try:
        settings = json.loads(text or "", object_pairs_hook=_parse_object, parse_float=_parse_float)
    except json.JSONDecodeError as error:
        raise _refusal(path, str(error), "Comments and trailing commas cannot be kept.") from None
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise _refusal(path, str(error)) from None
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks") or {}, dict):
        raise _refusal(path, "it, or its hooks, is not an object")
    return settings


def _parse_object(pairs: list[tuple[str, Any]]) -> _JsonObject:
    """Return the object, unless a key is repeated, since one of its values would be lost."""
    parsed: _JsonObject = {}
    for key, value in pairs:
        if key in parsed:
            raise ValueError(f"{key!r} is there twice")
        parsed[key] = value
    return parsed


def _parse_float(text: str) -> float:
    """Return the number, unless it would be written back with another value."""
    number = float(text)
    if decimal.Decimal(repr(number)) != decimal.Decimal(text):
        raise ValueError(f"the number {text} would change")
    return number


def _format_like(original_text: str, settings: _JsonObject) -> str:
    """Return the settings as JSON, with the indentation and the escaping of the original."""
    match = _INDENTED_KEY.search(original_text)
    indent = match[1] if match else _DEFAULT_INDENT
    return json.dumps(settings, indent=indent, ensure_ascii="\\u" in original_text) + "\n"


def _refusal(path: str, problem: str, hint: str | None = None) -> TreeholdError:
    return TreeholdError(
        f"it is not plain JSON settings ({problem}), and was left alone.", path=path, hint=hint
    )
