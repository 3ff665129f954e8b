"""Finding the files and directories that something is mounted on, from Linux's table of mounts."""

import os
import re

import msgspec

MOUNT_TABLE = "/proc/self/mountinfo"
_ESCAPED_BYTES = b"\\ \t\n"
"""The table writes these as a backslash and three octal digits. The backslash has to be escaped first."""


class _Mount(msgspec.Struct, frozen=True):
    parent_id: bytes
    point: bytes


def has_mount_table() -> bool:
    """Return whether the table can be read. Only Linux has one, and a sandbox may hide it."""
    try:
        open(MOUNT_TABLE, "rb").close()
    except OSError:
        return False
    return True


def mount_points_beneath(directory: str) -> list[str]:
    """Return the mount points beneath a real, absolute path, relative to it. Without a table, there are none."""
    try:
        with open(MOUNT_TABLE, "rb") as file:
            table = file.read()
    except OSError:
        return []
    prefix = _escape(os.fsencode(directory).rstrip(b"/") + b"/")
    if b" " + prefix not in table:
        return []
    mounts = {}
    for line in table.removesuffix(b"\n").split(b"\n"):
        id, parent_id, _, _, point, _ = line.split(b" ", 5)
        mounts[id] = _Mount(parent_id, point)
    return [
        os.fsdecode(_unescape(mount.point.removeprefix(prefix)))
        for id, mount in mounts.items()
        if mount.point.startswith(prefix) and mount.point != prefix and not _is_hidden(id, mounts)
    ]


def _is_hidden(id: bytes, mounts: dict[bytes, _Mount]) -> bool:
    """Return whether a later mount covers a directory above a mount, so that its path leads somewhere else."""
    seen = set()
    while id in mounts and id not in seen:  # The topmost mount may be its own parent.
        seen.add(id)
        mount = mounts[id]
        for other_id, other in mounts.items():
            is_sibling = other.parent_id == mount.parent_id and other_id not in (id, mount.parent_id)
            if is_sibling and mount.point.startswith(other.point + b"/"):
                return True
        id = mount.parent_id
    return False


def _escape(path: bytes) -> bytes:
    for byte in _ESCAPED_BYTES:
        path = path.replace(bytes([byte]), b"\\%03o" % byte)
    return path


def _unescape(path: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), path)
