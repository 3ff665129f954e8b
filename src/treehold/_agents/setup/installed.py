"""Finding out which agents are present, and which of them have hooks for a directory. Nothing is run."""

import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from treehold._agents import events
from treehold._agents.adapters.base import Adapter, text_of, value_of
from treehold._agents.roots import main_worktree
from treehold._agents.setup.settings_file import hooks_of_event, is_our_hook

MARKER = "Written by treehold install, which replaces this file."
"""Every file that is wholly ours says so. One that does not is the person's."""


class HookFile(NamedTuple):
    """A file that has hooks of ours."""

    path: str
    is_global: bool
    commands: dict[str, str]
    """The command for each of the agent's events. A plugin has none."""


def is_plugin(adapter: Adapter) -> bool:
    """Return whether an agent's hooks are a file of code, and not JSON settings."""
    return adapter.settings_format not in ("groups", "list")


def is_present(adapter: Adapter) -> bool:
    """Return whether an agent is on the `PATH`, or has settings in the home directory."""
    return any(map(shutil.which, adapter.programs)) or os.path.isdir(adapter.user_path())


def settings_paths(adapter: Adapter, root: str) -> list[str]:
    """Return the files that an agent takes its hooks from, with the user's own last."""
    names = (adapter.project_settings, *adapter.other_project_settings)
    paths = [os.path.join(root, name) for name in names]
    main = main_worktree(root)
    if main is not None and adapter.uses_main_worktree_settings(root):
        paths.append(os.path.join(main, adapter.project_settings))
    return [*paths, adapter.user_path(adapter.user_settings)]


def find_hook_files(adapter: Adapter, root: str) -> list[HookFile]:
    """Return the files in which an agent has hooks of ours for a root."""
    paths = settings_paths(adapter, root)
    files = []
    for path in dict.fromkeys(paths):
        commands = {} if is_plugin(adapter) else _our_commands(adapter, read_settings(path))
        if commands or (is_plugin(adapter) and MARKER in _read_text(path)):
            files.append(HookFile(path, path == paths[-1], commands))
    return files


def has_other_hooks_after_tools(adapter: Adapter, root: str) -> bool:
    """Return whether the agent may run a hook besides ours after a tool, as people do to format what it wrote."""
    if is_plugin(adapter):
        return _has_neighbours(adapter, root, ("*.js", "*.ts"))
    if os.path.basename(adapter.project_settings) == "treehold.json" and _has_neighbours(
        adapter, root, ("*.json",)
    ):
        return True
    event_names = [name for name, kind in adapter.event_kinds.items() if kind == events.AFTER_TOOL]
    for path in settings_paths(adapter, root):
        settings = read_settings(path)
        # Some agents allow comments, which keep us from reading any more than the events' names.
        if settings is None and any(f'"{name}"' in _read_text(path) for name in event_names):
            return True
        plugins = value_of(settings, "enabledPlugins")
        if isinstance(plugins, dict) and any(plugins.values()):
            return True
        for event_name in event_names:
            if not all(is_our_hook(hook, adapter.name) for hook in hooks_of_event(settings, event_name)):
                return True
    return False


def read_settings(path: str) -> object:
    """Return the value in a JSON file, or None if it is missing or is not JSON."""
    try:
        return json.loads(_read_text(path))
    except (ValueError, RecursionError):
        return None


def _our_commands(adapter: Adapter, settings: object) -> dict[str, str]:
    return {
        event_name: text_of(hook, "command")
        for event_name in adapter.event_kinds
        for hook in hooks_of_event(settings, event_name)
        if is_our_hook(hook, adapter.name)
    }


def _has_neighbours(adapter: Adapter, root: str, patterns: tuple[str, ...]) -> bool:
    """Return whether an agent that loads every file of a directory has others than ours there."""
    for ours in map(Path, settings_paths(adapter, root)):
        if any(path != ours for pattern in patterns for path in ours.parent.glob(pattern)):
            return True
    return False


def _read_text(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig", "replace") if os.path.isfile(path) else ""
    except OSError:
        return ""
