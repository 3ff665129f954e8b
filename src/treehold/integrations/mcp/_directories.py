"""The directories that a server has open. Each has its own store, so the command line sees the same history."""

import contextlib
import os
import threading
from collections.abc import Iterable
from typing import NamedTuple

from treehold import Progress, TreeholdError, Workspace
from treehold._config import read_config
from treehold.tools import Toolbox


class Settings(NamedTuple):
    read_only: bool
    draft: str | None
    author: str


class Directories:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.progress: Progress | None = None
        self.toolboxes: dict[str, Toolbox] = {}
        """Those that are allowed now, by their real paths."""
        self._opened: dict[str, tuple[Workspace, Toolbox]] = {}
        self._lock = threading.Lock()

    def allow(self, directories: Iterable[str]) -> None:
        with self._lock:
            roots = dict.fromkeys(map(os.path.realpath, directories))
            self.toolboxes = {root: (self._opened.get(root) or self._open(root))[1] for root in roots}

    def holding(self, path: str) -> str | None:
        """The innermost that holds an absolute path."""
        for spelling in (
            os.path.normpath(path),
            os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)),
            os.path.realpath(path),
        ):
            if roots := [
                root for root in self.toolboxes if (spelling + "/").startswith(root.rstrip("/") + "/")
            ]:
                return max(roots, key=len)
        return None

    def close(self) -> None:
        for workspace, _ in self._opened.values():
            workspace.close()

    def _open(self, root: str) -> tuple[Workspace, Toolbox]:
        config, (read_only, draft, author) = read_config(root), self.settings
        workspace = Workspace.open(
            root,
            watch="always",
            read_only=read_only,
            walk_cap=config.walk_cap,
            progress=self._note,
            **config.options,
        )
        conversation = workspace.conversation(f"mcp-{os.urandom(8).hex()}")
        toolbox = Toolbox(workspace, author=author, conversation=conversation, draft=draft, both_forms=True)
        threading.Thread(
            target=_first_checkpoint, args=(workspace,), name="treehold-first", daemon=True
        ).start()
        return self._opened.setdefault(root, (workspace, toolbox))

    def _note(self, progress: Progress) -> None:
        self.progress = progress


def _first_checkpoint(workspace: Workspace) -> None:
    with contextlib.suppress(TreeholdError):  # each call reports what is wrong
        workspace.checkpoint()
