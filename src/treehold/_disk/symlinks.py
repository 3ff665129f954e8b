"""Expanding the symlinks in a path, without ever leaving the workspace."""

import os

from treehold._disk.view import View
from treehold._errors import DeniedError, InvalidPathError, NotDirectoryError, SymlinkLoopError, TreeholdError
from treehold._objects.entry import Kind
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, join, parent, parts

MAX_LINKS = 40
"""How many links one path may go through, as on Linux."""


def resolve_links(view: View, path: str, layout: Layout, *, follow_last: bool) -> str:
    """Return a path with its symlinks expanded. Unless `follow_last`, its last name stays as it is.

    What the path names need not exist, and nor need the directories above that.

    Raises:
        InvalidPathError: A link leads outside the workspace.
        DeniedError: A link is in a mount whose `follow_symlinks` is off.
        SymlinkLoopError: There are too many links.
        NotDirectoryError: A name other than the last is not a directory.
    """
    resolved = ROOT
    pending = parts(path)[::-1]  # a stack, with the next name on top
    links_followed = 0
    while pending:
        name = pending.pop()
        if name == "..":
            if resolved == ROOT or resolved in layout.mount_points:
                pending = _name_stack(_leave_mount(layout, resolved, pending), path)
                resolved = ROOT
            else:
                resolved = parent(resolved)
            continue

        candidate = join(resolved, name)
        if not pending and not follow_last:
            return candidate
        entry = view.entry(candidate)
        if entry is None or entry.kind is not Kind.SYMLINK:
            if pending and entry is not None and not entry.is_directory:
                raise NotDirectoryError("a name on the way to it is not a directory.", path=path)
            resolved = candidate
            continue

        if layout.mount_of(candidate) in layout.no_follow_mounts:
            raise DeniedError("this path goes through a symlink, and follow_symlinks is off.", path=path)
        links_followed += 1
        if links_followed > MAX_LINKS:
            raise SymlinkLoopError(f"this path goes through more than {MAX_LINKS} symlinks.", path=path)
        target = view.read_link(candidate)
        if target.startswith("/"):
            resolved = ROOT
            pending += _name_stack(layout.from_host(target), path)
        else:
            pending += _name_stack(target, path)
    return resolved


def try_resolve_links(view: View, path: str, layout: Layout) -> str:
    """Return a path with the links above its last name expanded, or as it is if that fails.

    This is for a path that only selects among others, where a bad link is no error.
    """
    try:
        return resolve_links(view, path, layout, follow_last=False)
    except (TreeholdError, OSError):
        return path


def _name_stack(target: str | None, original_path: str) -> list[str]:
    """Split a link's target into names, last first. A target of None is outside the workspace, and is refused."""
    if target is None:
        raise InvalidPathError(
            "this path goes through a symlink that leads outside the workspace.", path=original_path
        )
    return [name for name in reversed(target.split("/")) if name not in ("", ".")]


def _leave_mount(layout: Layout, point: str, pending: list[str]) -> str | None:
    """Return where `..` and then the pending names lead from a mount point, or None if that is outside.

    A link means what it means on the host, where a mount's neighbours are not those of its mount point.
    """
    host_directory = layout.host_of(point)
    if host_directory is None or len(layout.mount_points) == 1:
        return None
    host_directory = os.path.dirname(host_directory)
    names = pending.copy()
    while names and names[-1] == "..":
        names.pop()
        host_directory = os.path.dirname(host_directory)
    return layout.from_host(os.path.join(host_directory, *reversed(names)))
