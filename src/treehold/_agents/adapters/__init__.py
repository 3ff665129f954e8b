"""One small adapter for each agent, which holds all that is particular to it. `base.py` says what that is."""

import importlib

from treehold._agents.adapters.base import Adapter

NAMES = ("claude", "codex", "gemini", "opencode", "copilot", "pi", "qwen", "cursor")
"""Each is a module of this package that defines `ADAPTER`."""


def adapter_for(name: str) -> Adapter:
    """Return the adapter that has one of the `NAMES`, importing no other."""
    adapter: Adapter = importlib.import_module(f"{__name__}.{name}").ADAPTER
    return adapter
