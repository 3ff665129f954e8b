"""Using the optional abilities of a backend, with a fallback for a backend that lacks one.

`protocol.py` declares each ability as a protocol, and a type guard here tells whether a backend has it. The guards
do not use `isinstance`. With a protocol, that takes microseconds, which is too slow for each entry of a walk, and
from Python 3.12 on it misses the members that a wrapper provides through `__getattr__`.
"""

from contextlib import AbstractContextManager, nullcontext
from stat import S_IFMT, S_ISDIR
from typing import TypeGuard

from treehold._fs.protocol import (
    FileSystem,
    FileSystemOnDisk,
    FileSystemOnHost,
    FileSystemThatKeepsDirectoriesOpen,
    FileSystemThatKeepsRootOpen,
    FileSystemThatListsKinds,
    FileSystemThatListsNames,
    FileSystemThatRoutes,
    FileSystemWithHostMounts,
    WatchableFileSystem,
)
from treehold._paths.layout import Layout
from treehold._paths.names import join, relocate


def is_watchable(filesystem: FileSystem) -> TypeGuard[WatchableFileSystem]:
    """Return whether a backend has a change feed."""
    return getattr(filesystem, "open_feed", None) is not None


def is_on_host(filesystem: FileSystem) -> TypeGuard[FileSystemOnHost]:
    """Return whether a backend says where its root is on this machine."""
    return getattr(filesystem, "host_roots", None) is not None


def routes_paths(filesystem: FileSystem) -> TypeGuard[FileSystemThatRoutes]:
    """Return whether a backend passes calls on to other backends."""
    return getattr(filesystem, "backend_at", None) is not None


def lists_names(filesystem: FileSystem) -> TypeGuard[FileSystemThatListsNames]:
    """Return whether a backend can tell which entries are directories without examining each."""
    return getattr(filesystem, "names", None) is not None


def lists_kinds(filesystem: FileSystem) -> TypeGuard[FileSystemThatListsKinds]:
    """Return whether a backend can tell the kinds of entries without examining each."""
    return getattr(filesystem, "_kinds", None) is not None


def keeps_directories_open(filesystem: FileSystem) -> TypeGuard[FileSystemThatKeepsDirectoriesOpen]:
    """Return whether a backend gains from being told which directory a thread works in."""
    return getattr(filesystem, "_working_in", None) is not None


def keeps_root_open(filesystem: FileSystem) -> TypeGuard[FileSystemThatKeepsRootOpen]:
    """Return whether a backend has a descriptor to release when its last workspace closes."""
    return getattr(filesystem, "_keep_root_open", None) is not None


def is_on_disk(filesystem: FileSystem) -> TypeGuard[FileSystemOnDisk]:
    """Return whether a backend can ask a disk for birth times, and about its handling of modes."""
    return getattr(filesystem, "_born_ns", None) is not None


def has_host_mounts(filesystem: FileSystem) -> TypeGuard[FileSystemWithHostMounts]:
    """Return whether the operating system may have mounted other things in a backend's tree."""
    return getattr(filesystem, "_host_mount_points", None) is not None


def backend_at(filesystem: FileSystem, path: str) -> tuple[FileSystem, str]:
    """Return the backend that really holds a path, and the path within it."""
    if routes_paths(filesystem):
        return filesystem.backend_at(path)
    return filesystem, path


def list_names(filesystem: FileSystem, path: str) -> dict[str, bool]:
    """Return whether each entry of a directory is a directory, as cheaply as the backend can."""
    if lists_names(filesystem):
        return filesystem.names(path)
    return {name: S_ISDIR(found.mode) for name, found in filesystem.scan(path).items()}


def list_kinds(filesystem: FileSystem, path: str) -> dict[str, int]:
    """Return the kind bits of the mode of each entry of a directory, as cheaply as the backend can.

    An entry that is not a file, a directory or a symlink may have 0.
    """
    if lists_kinds(filesystem):
        return filesystem._kinds(path)
    return {name: S_IFMT(found.mode) for name, found in filesystem.scan(path).items()}


def working_in(filesystem: FileSystem, directory: str) -> AbstractContextManager[None]:
    """Tell a backend that this thread will use many entries of one directory during a `with` block."""
    if keeps_directories_open(filesystem):
        return filesystem._working_in(directory)
    return nullcontext()


def host_roots(filesystem: FileSystem) -> tuple[str, ...]:
    """Return the paths of a backend's root on this machine, the real one first, or none if it is not here."""
    if is_on_host(filesystem):
        return filesystem.host_roots
    return ()


def host_mount_points(filesystem: FileSystem, layout: Layout) -> set[str]:
    """Return the paths that the operating system has mounted something on, inside the layout's own mounts."""
    found: set[str] = set()
    for point in layout.mount_points:
        backend, _ = backend_at(filesystem, point)
        if has_host_mounts(backend):
            paths = [join(point, inner_path) for inner_path in backend._host_mount_points()]
            found.update(path for path in paths if path != point and layout.mount_of(path) == point)
    return found


def unlisted_mount_points(filesystem: FileSystem, directory: str) -> list[str]:
    """Return the mount points at or beneath a directory that only a walk finds, as on macOS."""
    backend, inner_path = backend_at(filesystem, directory)
    if not has_host_mounts(backend):
        return []
    return [relocate(point, inner_path, directory) for point in backend._unlisted_mount_points(inner_path)]


def copy_ownership(filesystem: FileSystem, source: str, destination: str) -> None:
    """Give a directory the owner and the extended attributes of another in its mount, if the backend has any."""
    backend, inner_source = backend_at(filesystem, source)
    _, inner_destination = backend_at(filesystem, destination)
    if has_host_mounts(backend):
        backend._copy_ownership(inner_source, inner_destination)


def born_ns(filesystem: FileSystem, path: str) -> int:
    """Return when an entry was made, on the clock of `file_clock_ns`, or 0 if the backend cannot say."""
    backend, inner_path = backend_at(filesystem, path)
    if is_on_disk(backend):
        return backend._born_ns(inner_path)
    return 0


def dictates_modes(filesystem: FileSystem, path: str) -> bool:
    """Return whether the disk may give a file a mode of its own choosing, as exFAT and Windows drives do."""
    backend, inner_path = backend_at(filesystem, path)
    return is_on_disk(backend) and backend._dictates_modes(inner_path)
