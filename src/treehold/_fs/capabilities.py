"""The optional abilities of a backend."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from stat import S_IFMT, S_ISDIR

from treehold._fs.protocol import FileSystem


def backend_at(filesystem: FileSystem, path: str) -> tuple[FileSystem, str]:
    """The backend that really holds a path, and the path in it."""
    route = getattr(filesystem, "backend_at", None)
    return (filesystem, path) if route is None else route(path)


def list_names(filesystem: FileSystem, path: str) -> dict[str, bool]:
    """Whether each entry is a directory, without examining the entries where the backend can."""
    names: Callable[[str], dict[str, bool]] | None = getattr(filesystem, "names", None)
    if names is not None:
        return names(path)
    return {name: S_ISDIR(found.mode) for name, found in filesystem.scan(path).items()}


def list_kinds(filesystem: FileSystem, path: str) -> dict[str, int]:
    """The kind bits of each entry's mode, or 0, without examining the entries where the backend can."""
    kinds: Callable[[str], dict[str, int]] | None = getattr(filesystem, "_kinds", None)
    if kinds is not None:
        return kinds(path)
    return {name: S_IFMT(found.mode) for name, found in filesystem.scan(path).items()}


def working_in(filesystem: FileSystem, directory: str) -> AbstractContextManager[None]:
    """Tell a backend that cares that this thread is about to read many entries of one directory."""
    hint = getattr(filesystem, "_working_in", None)
    return nullcontext() if hint is None else hint(directory)


def host_roots(filesystem: FileSystem) -> tuple[str, ...]:
    """The spellings of a backend's root on this machine, the real one first; none if it has no place here."""
    return getattr(filesystem, "host_roots", ())


def born_ns(filesystem: FileSystem, path: str) -> int:
    """When an entry was made, by `clock_ns`; 0 if the backend cannot say."""
    backend, inner = backend_at(filesystem, path)
    ask = getattr(backend, "_born_ns", None)
    return 0 if ask is None else int(ask(inner))


def dictates_modes(filesystem: FileSystem, path: str) -> bool:
    """Whether the disk may give a file a mode of its own, whatever was asked for, as exFAT and Windows drives do."""
    backend, inner = backend_at(filesystem, path)
    ask = getattr(backend, "_dictates_modes", None)
    return ask is not None and bool(ask(inner))
