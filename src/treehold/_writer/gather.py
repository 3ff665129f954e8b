"""Moving a directory that the disk refuses to rename, one entry at a time.

overlayfs refuses with `EXDEV` for a directory of a lower layer, which is any directory of a container's image. It
does rename the files in it, and directories that were made since. So such a directory is *gathered*: its entries are
renamed into a new directory, and it is removed once it is empty. No content is destroyed, or even read.

Whenever this stops, each entry is in one of the two directories, so a rollback only has to merge them.
"""

import errno
from collections.abc import Callable
from stat import S_IMODE, S_ISDIR

from treehold._fs.capabilities import copy_ownership
from treehold._fs.errors import os_error
from treehold._fs.protocol import FileSystem
from treehold._paths.names import join, parent
from treehold._plan.host_mounts import mount_point_error
from treehold._writer.fsync import sync_all
from treehold._writer.order import is_read_only


def gather(
    filesystem: FileSystem, top: str, temporary: str, make_writable: Callable[[dict[str, int]], None]
) -> None:
    """Move a writable directory to a temporary name. The caller must sync the parents of both.

    Args:
        filesystem: The tree.
        top: The directory.
        temporary: A name that is free.
        make_writable: Is given read-only directories beneath `top` with their modes, before they are moved.

    Raises:
        OSError: With `ENOTEMPTY`, `ENOENT` or `ENOTDIR`, another program has added or removed an entry meanwhile.
    """
    emptied: list[str] = []
    to_sync: set[str] = set()
    stack = [(top, temporary)]
    while stack:
        old, new = stack.pop()
        filesystem.mkdir(new, S_IMODE(filesystem.stat(old).mode))
        copy_ownership(filesystem, old, new)
        # A loss of power must not leave entries in a directory that no path leads to.
        filesystem.sync(parent(new))
        children = filesystem.scan(old)
        read_only = {
            join(old, name): S_IMODE(child.mode)
            for name, child in children.items()
            if S_ISDIR(child.mode) and is_read_only(child.mode)
        }
        if read_only:
            make_writable(read_only)
        for name in sorted(children):
            try:
                filesystem.rename(join(old, name), join(new, name))
            except OSError as error:
                if error.errno == errno.EBUSY:
                    raise mount_point_error(top, join(old, name)) from error
                if error.errno != errno.EXDEV or not S_ISDIR(children[name].mode):
                    raise
                stack.append((join(old, name), join(new, name)))
        emptied.append(old)
        to_sync.update((old, new))

    # Until the new directories are durable, only the old ones have their modes and owners.
    sync_all(filesystem, to_sync)
    for old in reversed(emptied):
        if not S_ISDIR(filesystem.stat(old).mode):
            raise os_error(errno.ENOTDIR)  # Another program's file is there now.
        filesystem.remove(old)
