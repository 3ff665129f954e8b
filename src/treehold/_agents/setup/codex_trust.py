"""Telling whether Codex has trusted our hooks. It skips in silence those that it has not.

Its `config.toml` names each trusted project, and has a hash of each trusted hook under the hook's position.
"""

import hashlib
import json
import re
import tomllib
from pathlib import Path

from treehold._agents.adapters.base import Adapter, items_of, text_of, value_of
from treehold._agents.roots import main_worktree
from treehold._agents.setup.installed import HookFile, read_settings
from treehold._agents.setup.settings_file import is_our_hook

_DEFAULT_TIMEOUT_SECONDS = 600
_EVENTS_WITHOUT_MATCHER = ("user_prompt_submit", "stop", "interrupt")


def is_trusted(codex: Adapter, file: HookFile, root: str) -> bool:
    """Return whether Codex will run all our hooks in a file."""
    try:
        config = tomllib.loads(Path(codex.user_path("config.toml")).read_text("utf-8"))
    except (OSError, ValueError):
        return False
    trusted_path = file.path
    if not file.is_global:
        # A linked worktree has the trust of the main one.
        project = main_worktree(root) or root
        trusted_path = f"{project}/{codex.project_settings}"
        if text_of(config, "projects", project, "trust_level") != "trusted":
            return False

    settings = read_settings(file.path)
    for event_name in file.commands:
        event = re.sub("(?<=.)([A-Z])", r"_\1", event_name).lower()
        for group_index, group in enumerate(items_of(settings, "hooks", event_name)):
            for hook_index, hook in enumerate(items_of(group, "hooks")):
                if not is_our_hook(hook, codex.name):
                    continue
                state = value_of(
                    config, "hooks", "state", f"{trusted_path}:{event}:{group_index}:{hook_index}"
                )
                if (
                    text_of(state, "trusted_hash") != _hash(event, group, hook)
                    or value_of(state, "enabled") is False
                ):
                    return False
    return True


def _hash(event: str, group: object, hook: object) -> str:
    timeout = value_of(hook, "timeout") or _DEFAULT_TIMEOUT_SECONDS
    fields = {"type": "command", "command": text_of(hook, "command"), "timeout": timeout, "async": False}
    identity: dict[str, object] = {"event_name": event, "hooks": [fields]}
    if text_of(group, "matcher") and event not in _EVENTS_WITHOUT_MATCHER:
        identity["matcher"] = text_of(group, "matcher")
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()
