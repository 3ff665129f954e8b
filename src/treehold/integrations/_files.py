"""Helpers for frameworks that expect absolute paths, or expect symlinks to be followed.

treehold's own `info` and `list` describe a symlink itself.
"""

import contextlib
import errno
import posixpath

from treehold import Info, Kind, Transaction, TreeholdError, Workspace

Files = Workspace | Transaction

_MAX_LINKS = 40


def absolute_root(files: Files) -> str:
    """Return the absolute path of the root, or `/workspace` if it is on no disk."""
    workspace = files.parent if isinstance(files, Transaction) else files
    return str(workspace.root or "/workspace")


def relative_within(directory: str, absolute: str) -> str | None:
    """Return an absolute path relative to a directory, or None if it lies outside."""
    relative = posixpath.relpath(absolute, directory)
    return None if relative.split("/")[0] == ".." else relative


def real_path(files: Files, path: str) -> str:
    """Return an absolute path with its symlinks resolved, as `os.path.realpath` would from the root.

    Nothing outside the workspace is read, so symlinks there stay as they are.
    """
    root = absolute_root(files)
    resolved = "/"
    links_followed = 0
    pending_names = posixpath.join(root, path).split("/")
    while pending_names:
        candidate = posixpath.normpath(posixpath.join(resolved, pending_names.pop(0)))
        target = _link_target(files, relative_within(root, candidate))
        if target is None:
            resolved = candidate
            continue
        links_followed += 1
        if links_followed > _MAX_LINKS:
            raise OSError(errno.ELOOP, "The path goes through too many symlinks.", path)
        if target.startswith("/"):
            resolved = "/"
        pending_names = target.split("/") + pending_names
    return resolved


def follow_link(files: Files, link: str) -> str:
    """Return the workspace path that a symlink leads to, or the link itself if it is broken or leads outside."""
    with contextlib.suppress(TreeholdError, OSError):
        target = relative_within(absolute_root(files), real_path(files, link))
        if target and files.exists(target):
            return target
    return link


def target_info(files: Files, info: Info) -> Info:
    """Return the `Info` of what a symlink leads to. That of any other entry is returned as it is."""
    if info.kind is Kind.SYMLINK:
        return files.info(follow_link(files, info.path))
    return info


def _link_target(files: Files, path: str | None) -> str | None:
    """Return a symlink's target, or None if there is no symlink at the path."""
    if path is None or path == ".":
        return None
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return files.read_link(path)
    return None
