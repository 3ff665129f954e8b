"""Adding our hooks to an agent's JSON settings, or taking them out.

The file is the person's, so everything else in it is kept, and a file that cannot be kept whole is refused. Its
`hooks` object has a list for each event. An entry there is a hook, or else a group with a list of `hooks` of its own.
"""

import decimal
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from treehold._agents import events
from treehold._agents.adapters.base import Adapter, items_of, text_of, value_of
from treehold._agents.setup.commands import hook_command, is_hook_command, worktree_command
from treehold._errors import TreeholdError

_TIMEOUT_SECONDS = 120
_STOPPING_TIMEOUT_SECONDS = 3
"""A person who stops the agent should not wait, and Codex warns of a long timeout that it shortens."""
_SETUP_TIMEOUT_SECONDS = 1800
"""A new checkout may have to run the project's `setup` command."""
_DEFAULT_INDENT = 2
_INDENTED_KEY = re.compile(r'^([ \t]+)"', re.M)

_JsonObject = dict[str, Any]


def with_hooks(
    adapter: Adapter, path: str, text: str | None, *, fixed_root: str | None, worktrees: bool
) -> str | None:
    """Return settings in which each event has exactly one hook of ours, or None if they are so already.

    Args:
        adapter: The agent.
        path: The file's name, for errors.
        text: Its content. None stands for a binary file.
        fixed_root: As for `hook_command`.
        worktrees: Also add the hooks that give the agent drafts in place of worktrees.
    """
    settings = _parse_settings(path, text)
    hooks = _checked_hooks(path, settings, adapter)
    for event_name, kind in adapter.event_kinds.items():
        ours = _our_entry(adapter, kind, fixed_root)
        entries = hooks.get(event_name) or []
        others = _without_our_hooks(entries, adapter.name)
        # One that is already right keeps its position, by which Codex knows that it is trusted.
        if ours not in entries or len(entries) != len(others) + 1:
            hooks[event_name] = [*others, ours]
    for event_name in adapter.worktree_events if worktrees else ():
        if _without_our_hooks(hooks.get(event_name) or [], adapter.name):
            raise TreeholdError(
                f"it has a {event_name} hook already, and was left alone.",
                path=path,
                hint="Only one program can make the worktrees. Remove that hook, or leave out --worktrees.",
            )
        command = worktree_command(adapter.name)
        hooks[event_name] = [
            {"hooks": [{"type": "command", "command": command, "timeout": _SETUP_TIMEOUT_SECONDS}]}
        ]
    if adapter.settings_format == "list":
        settings.setdefault("version", 1)
    settings["hooks"] = hooks
    return _format_if_changed(path, text, settings)


def without_hooks(adapter: Adapter, path: str, text: str | None, event_names: Iterable[str]) -> str | None:
    """Return settings without our hooks for some events, or None if they have none. An event left empty goes too."""
    settings = _parse_settings(path, text)
    hooks = _checked_hooks(path, settings, adapter)
    had_hooks = bool(hooks)
    for event_name in event_names:
        entries = hooks.get(event_name) or []
        others = _without_our_hooks(entries, adapter.name)
        if others:
            hooks[event_name] = others
        elif entries:
            del hooks[event_name]
    if had_hooks and not hooks:
        del settings["hooks"]
    return _format_if_changed(path, text, settings)


def hooks_of_event(settings: object, event_name: str) -> Iterator[object]:
    """Yield every hook that some settings have for an event, whoever's it is."""
    for entry in items_of(settings, "hooks", event_name):
        yield from [entry] if value_of(entry, "hooks") is None else items_of(entry, "hooks")


def is_our_hook(hook: object, agent: str) -> bool:
    """Return whether a hook does nothing but run `treehold hook AGENT`."""
    return is_hook_command(text_of(hook, "command"), agent)


def _checked_hooks(path: str, settings: _JsonObject, adapter: Adapter) -> _JsonObject:
    """Return the `hooks` object. Refuse the file unless each event that we use has a list there, or nothing."""
    hooks = settings.get("hooks") or {}
    for event_name in (*adapter.event_kinds, *adapter.worktree_events):
        if not isinstance(hooks.get(event_name) or [], list):
            raise _refusal(path, f"hooks.{event_name} is not a list")
    return hooks


def _our_entry(adapter: Adapter, kind: str, fixed_root: str | None) -> _JsonObject:
    """Return the entry that has the agent run `treehold hook` for one kind of event."""
    seconds = _STOPPING_TIMEOUT_SECONDS if kind in (events.INTERRUPT, events.END) else _TIMEOUT_SECONDS
    hook = {
        "type": "command",
        "command": hook_command(adapter, warns=kind == adapter.warning_event, fixed_root=fixed_root),
        adapter.timeout_key: seconds * adapter.timeout_units_per_second,
        **adapter.extra_hook_fields,
    }
    if adapter.settings_format == "list":
        return hook
    if kind in (events.BEFORE_TOOL, events.AFTER_TOOL):
        return {"matcher": ".*", "hooks": [hook]}
    return {"hooks": [hook]}


def _without_our_hooks(entries: list[Any], agent: str) -> list[Any]:
    """Return the entries without our hooks, and without the groups that had only ours."""
    kept = []
    for entry in entries:
        hooks = items_of(entry, "hooks")
        other_hooks = [hook for hook in hooks if not is_our_hook(hook, agent)]
        if other_hooks == hooks:
            if not is_our_hook(entry, agent):
                kept.append(entry)
        elif other_hooks:
            kept.append(entry | {"hooks": other_hooks})
    return kept


def _format_if_changed(path: str, text: str | None, settings: _JsonObject) -> str | None:
    return None if settings == _parse_settings(path, text) else _format_like(text or "", settings)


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
