"""The directories that a server has open.

Each is a workspace with its own store, so the command line sees the same history as the server.
"""

import contextlib
import os
import threading
from collections.abc import Iterable
from typing import NamedTuple

from treehold import Progress, TreeholdError, Workspace
from treehold._config import read_config
from treehold.tools import Toolbox


class Settings(NamedTuple):
    """The options of `serve` that apply to every directory."""

    read_only: bool
    draft: str | None
    author: str


class _OpenDirectory(NamedTuple):
    """An allowed directory's workspace, and the tools that act on it."""

    workspace: Workspace
    toolbox: Toolbox


class Directories:
    """The allowed directories, and a toolbox for each.

    A directory that is no longer allowed stays open until `close`, because a call may still be using it.

    Attributes:
        settings: How each directory is opened.
        progress: The latest progress report from any of the workspaces.
        toolboxes: The toolbox of each directory that is allowed now, by its real path.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.progress: Progress | None = None
        self.toolboxes: dict[str, Toolbox] = {}
        self._opened: dict[str, _OpenDirectory] = {}
        self._lock = threading.Lock()

    def allow(self, directories: Iterable[str]) -> None:
        """Replace the allowed directories with these, opening any that are new."""
        with self._lock:
            roots = [os.path.realpath(directory) for directory in directories]
            for root in roots:
                if root not in self._opened:
                    self._opened[root] = self._open(root)
            self.toolboxes = {root: self._opened[root].toolbox for root in roots}

    def root_of(self, path: str) -> str | None:
        """Return the innermost allowed directory that holds an absolute path, if any does.

        The path is tried as it is spelled, then with its parent's symlinks resolved, then with all resolved.
        """
        parent, name = os.path.split(path)
        spellings = (
            os.path.normpath(path),
            os.path.join(os.path.realpath(parent), name),
            os.path.realpath(path),
        )
        for spelling in spellings:
            roots = [root for root in self.toolboxes if (spelling + "/").startswith(root.rstrip("/") + "/")]
            if roots:
                return max(roots, key=len)
        return None

    def close(self) -> None:
        """Close every workspace that was ever opened."""
        for directory in self._opened.values():
            directory.workspace.close()

    def _open(self, root: str) -> _OpenDirectory:
        config = read_config(root)
        workspace = Workspace.open(
            root,
            watch="always",
            read_only=self.settings.read_only,
            walk_cap=config.walk_cap,
            progress=self._note_progress,
            **config.options,
        )
        conversation = workspace.conversation(f"mcp-{os.urandom(8).hex()}")
        toolbox = Toolbox(
            workspace,
            author=self.settings.author,
            conversation=conversation,
            draft=self.settings.draft,
            both_forms=True,  # An MCP result carries both the text and the structured content.
        )
        # The first checkpoint of a large tree is slow, and must not hold up the server's start.
        threading.Thread(
            target=_first_checkpoint, args=(workspace,), name="treehold-first", daemon=True
        ).start()
        return _OpenDirectory(workspace, toolbox)

    def _note_progress(self, progress: Progress) -> None:
        self.progress = progress


def _first_checkpoint(workspace: Workspace) -> None:
    with contextlib.suppress(TreeholdError):  # If something is wrong, each tool call will report it.
        workspace.checkpoint()
