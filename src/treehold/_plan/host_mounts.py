"""Planning around *host mounts*: files and directories in the tree that the operating system has mounted on.

A container has them wherever it was given a volume. Nothing can be renamed or linked from one to another, and a
mount point itself cannot be renamed or removed. These are not the mounts of a workspace's `Layout`.
"""

from collections.abc import Collection

from treehold._errors import NotPermittedError
from treehold._paths.names import ROOT, enclosing, is_within, join, parent, relocate
from treehold._plan.mutable_tree import MutableTree, Node


def mount_point_error(top: str, point: str) -> NotPermittedError:
    """Return the error for taking `top` away, which is or holds a mount point."""
    cause = "it is" if point == top else f"it holds {relocate(point, top, ROOT)}, which is"
    return NotPermittedError(
        f"cannot be removed, moved or replaced: {cause} a mount point, such as a container's volume or "
        "bind-mounted file. Nothing was written.",
        path=top,
        hint="Change its content instead, leave it out, or unmount it first.",
    )


def check_holds_no_mount(top: str, points: Collection[str]) -> None:
    """Raise if a path that is to be removed is a mount point, or has one beneath it."""
    for point in sorted(points):
        if is_within(point, top):
            raise mount_point_error(top, point)


def moves_that_must_copy(tree: MutableTree, points: Collection[str]) -> list[str]:
    """Return the outermost paths to which an entry is moved from another host mount, or onto a mount point."""
    found = []
    # Each node comes with the mount that its new parent is in. That is None for the root's own.
    stack: list[tuple[str, Node, str | None]] = [(ROOT, tree.root, None)]
    while stack:
        path, node, mount = stack.pop()
        if node.origin is not None and path != ROOT:
            is_onto_point = path in points and node.origin != path
            if is_onto_point or enclosing(parent(node.origin), points) != mount:
                found.append(path)
                continue
            mount = enclosing(node.origin, points)
        stack += [(join(path, name), child, mount) for name, child in node.children.items() if child]
    return found
