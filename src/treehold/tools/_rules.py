"""The rules that a toolbox works under: those of `treehold.toml`, and those that protect that file."""

import contextlib
import os

from treehold import Approvals, Rule, Rules, Workspace
from treehold._config import FILE_NAME, Config, parse_config, read_config
from treehold._paths.wildcards import escape

_MAX_LINKS = 40


def load_config(workspace: Workspace) -> Config:
    """Return a workspace's `treehold.toml`, whether or not the workspace is on a disk."""
    if workspace.root is not None:
        return read_config(str(workspace.root))
    with contextlib.suppress(FileNotFoundError, PermissionError):
        return parse_config(workspace.read_bytes(FILE_NAME))
    return Config({})


def toolbox_rules(workspace: Workspace, config: Config, ask: Approvals | None, *, read_only: bool) -> Rules:
    """Return the configured rules, after rules that keep the model from changing the configuration.

    The file is protected in any mix of upper and lower case, as some disks would find it. So is whatever
    it links to. Without `ask`, a rule that asks is a denial.
    """
    in_any_case = "".join(f"[{letter}{letter.upper()}]" for letter in FILE_NAME)
    protected = ["." if read_only else in_any_case]
    if workspace.root is not None:
        # A rule's path is a glob only if it has a special character. The empty braces make sure of that, so
        # that the escapes are understood.
        protected += [escape(path) + "{,}" for path in _config_paths(str(workspace.root))]
    rules = [Rule("deny", "write", path) for path in protected]
    return Rules([*rules, *config.rules], default=config.default, ask=ask or Approvals(lambda _: False))


def _config_paths(root: str) -> list[str]:
    """Return each symlink that leads to the configuration file, and the file itself, if under the root."""
    links: list[str] = []
    resolved = root
    pending_names = [FILE_NAME]  # The next name is the last.
    while pending_names and len(links) < _MAX_LINKS:
        path = os.path.normpath(os.path.join(resolved, pending_names.pop()))
        if os.path.islink(path):
            links.append(path)
            target = os.path.join(resolved, os.readlink(path))
            pending_names += reversed(target.split("/"))
            resolved = "/"
        else:
            resolved = path
    relative_paths = [os.path.relpath(path, root) for path in (*links, resolved)]
    return [path for path in relative_paths if path.split("/")[0] not in (".", "..")]
