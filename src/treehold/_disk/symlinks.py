"""Expanding the symlinks in a path."""

import os

from treehold._disk.view import View
from treehold._errors import DeniedError, InvalidPathError, NotDirectoryError, SymlinkLoopError, TreeholdError
from treehold._objects.entry import Kind
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, join, parent, parts

MAX_LINKS = 40


def resolve_links(view: View, path: str, layout: Layout, *, follow_last: bool) -> str:
    """`path` with its links expanded. What it names need not exist, nor the directories above that."""
    resolved, waiting, links = ROOT, parts(path)[::-1], 0
    while waiting:
        name = waiting.pop()
        if name == ".." and resolved not in layout.mount_points and resolved != ROOT:
            resolved = parent(resolved)
            continue
        if name == "..":
            resolved, waiting = ROOT, _names(_above_a_mount(layout, resolved, waiting), path)
            continue
        candidate = join(resolved, name)
        if not waiting and not follow_last:
            return candidate
        entry = view.entry(candidate)
        if entry is None or entry.kind is not Kind.SYMLINK:
            if waiting and entry is not None and not entry.is_directory:
                raise NotDirectoryError("a name on the way to it is not a directory.", path=path)
            resolved = candidate
            continue
        if layout.mount_of(candidate) in layout.no_follow_mounts:
            raise DeniedError("this path goes through a symlink, and follow_symlinks is off.", path=path)
        if (links := links + 1) > MAX_LINKS:
            raise SymlinkLoopError(f"this path goes through more than {MAX_LINKS} symlinks.", path=path)
        target: str | None = view.read_link(candidate)
        if target is not None and target.startswith("/"):
            resolved, target = ROOT, layout.from_host(target)
        waiting += _names(target, path)
    return resolved


def _names(target: str | None, path: str) -> list[str]:
    """Last first."""
    if target is None:
        raise _outward(path)
    return [name for name in reversed(target.split("/")) if name not in ("", ".")]


def _above_a_mount(layout: Layout, point: str, waiting: list[str]) -> str | None:
    """A link means what it does on the host, where a mount's neighbours are not those of its point."""
    host = layout.host_of(point)
    if host is None or len(layout.mount_points) == 1:
        return None
    host = os.path.dirname(host)
    while waiting[-1:] == [".."]:
        host, waiting = os.path.dirname(host), waiting[:-1]
    return layout.from_host(os.path.join(host, *reversed(waiting)))


def _outward(path: str) -> InvalidPathError:
    return InvalidPathError("this path goes through a symlink that leads outside the workspace.", path=path)


def try_resolve_links(view: View, path: str, layout: Layout) -> str:
    """For a path that selects: with the links above it expanded, where that is possible."""
    try:
        return resolve_links(view, path, layout, follow_last=False)
    except (TreeholdError, OSError):
        return path
