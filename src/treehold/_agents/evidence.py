"""Working out, before a tool runs, what it may change."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from treehold._agents import events
from treehold._agents.events import Event
from treehold._agents.roots import other_projects
from treehold._agents.tool_paths import named_paths
from treehold._fs.protocol import FileSystem
from treehold._paths.names import ROOT, beneath_host, join
from treehold._real_path import real_path
from treehold._snapshot.outside_changes import is_absent_or_empty
from treehold._store.tables.steps import Evidence

_PLACEHOLDER_NAMES = (".agents", ".aws", ".codex", ".git")
"""Codex's sandbox makes these, empty, to mount something over them. It may leave them behind."""
_MAX_NAMED_WORDS = 200


class ExaminedTool(NamedTuple):
    """What is known of a tool before it runs."""

    evidence: Evidence
    files_to_save: list[str]
    """The files that it may name, which are saved even if they are ignored."""
    other_roots: tuple[str, ...]
    """The other projects that it works in."""


def examine_tool(filesystem: FileSystem, root: str, event: Event) -> ExaminedTool:
    """Return what the event before a tool says about it. `root` is the real path of the filesystem's root."""
    paths = named_paths(event.tool_input, event.cwd)
    is_edit = event.tool_kind == events.EDIT_TOOL and bool(paths.targets)
    # An agent may look for a file of the same name if it is told to replace text in one that does not exist.
    if is_edit and isinstance(event.tool_input, dict) and event.tool_input.get("old_string"):
        is_edit = all(map(os.path.lexists, paths.targets))

    if is_edit:
        evidence = Evidence(named=tuple(_in_root(paths.targets, root)), changes_only_named=True)
    else:
        candidates = [
            join(directory, name)
            for directory in {ROOT, *_in_root(paths.directories, root)}
            for name in _PLACEHOLDER_NAMES
        ]
        evidence = Evidence(
            named=tuple(_in_root([*paths.files, *paths.words], root)[:_MAX_NAMED_WORDS]),
            may_call_treehold=event.tool_kind == events.OTHER_TOOL,
            placeholders=tuple(path for path in candidates if is_absent_or_empty(filesystem, path)),
        )
    others = other_projects(root, paths.targets if is_edit else (), paths.directories[1:])
    return ExaminedTool(evidence, _in_root(paths.files, root), tuple(others))


def _in_root(host_paths: Iterable[str], root: str) -> list[str]:
    """Return the workspace paths of those host paths that lie beneath the root, each once."""
    # On a disk that ignores case, a tool may spell the root in another way.
    paths = (
        (beneath_host(path, root) or beneath_host(real_path(path), root) or "").lstrip("/")
        for path in host_paths
    )
    return list(dict.fromkeys(filter(None, paths)))
