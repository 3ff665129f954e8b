"""From what the caller gives to a table of mounts, its layout, and its store."""

import os
from collections.abc import Collection, Mapping
from typing import NamedTuple, Unpack, cast

from treehold._context.options import MountOptions, Options, check_options
from treehold._errors import InvalidArgumentError
from treehold._fs.capabilities import host_roots
from treehold._fs.protocol import FileSystem
from treehold._fs.read_only import ReadOnlyFileSystem
from treehold._paths.layout import Layout
from treehold._paths.names import (
    ROOT,
    PathArgument,
    beneath_host,
    collapse,
    enclosing,
    is_repository_name,
    parts,
)
from treehold._posix.filesystem import LocalFileSystem
from treehold._store.location import default_store, stores_directory

IN_MEMORY = ":memory:"


class Mount:
    """A directory or a backend, with options of its own. Those that it leaves out are the workspace's."""

    def __init__(self, source: PathArgument | FileSystem, /, **options: Unpack[MountOptions]) -> None:
        self._source = source
        self._options = options

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"Mount({self._source!r}{options})"


MountSource = PathArgument | FileSystem | Mount


class Mounted(NamedTuple):
    backend: FileSystem
    options: MountOptions
    may_be_made: bool
    """It was given as the path of a directory."""


def mount_table(given: MountSource | Mapping[str, MountSource], options: Options) -> dict[str, Mounted]:
    defaults = {name: value for name, value in options.items() if name in MountOptions.__annotations__}
    check_options({name: value for name, value in options.items() if name not in defaults})
    table: dict[str, Mounted] = {}
    for spelled, source in (given if isinstance(given, Mapping) else {ROOT: given}).items():
        point = Layout().normalize(spelled)
        if point in table or any(map(is_repository_name, parts(point))):
            raise InvalidArgumentError(
                f"{spelled!r} is given twice, or is the name of a repository's own data."
            )
        mount = source if isinstance(source, Mount) else Mount(source)
        own = defaults | mount._options
        check_options(own, point)
        # A workspace that is read-only is so throughout.
        own |= (
            {"read_only": True}
            if defaults.get("read_only") or isinstance(mount._source, ReadOnlyFileSystem)
            else {}
        )
        table[point] = Mounted(
            _backend(mount._source), cast(MountOptions, own), not isinstance(mount._source, FileSystem)
        )
    if not table:
        raise InvalidArgumentError("a workspace needs at least one mount.")
    places = [next(iter(host_roots(each.backend)), id(each.backend)) for each in table.values()]
    if len(set(places)) < len(places):
        raise InvalidArgumentError("one directory or backend cannot be mounted at two points.")
    return table


def _backend(source: object) -> FileSystem:
    if isinstance(source, FileSystem):
        return source
    if not isinstance(source, str | os.PathLike) or source == "" or "\0" in str(source):
        raise InvalidArgumentError(
            f"a root must be the path of a directory, or a FileSystem, not {source!r}."
        )
    return LocalFileSystem(source)


def _real_roots(table: Mapping[str, Mounted]) -> dict[str, str]:
    return {point: roots[0] for point, each in sorted(table.items()) if (roots := host_roots(each.backend))}


def store_directory(store: PathArgument | None, table: Mapping[str, Mounted]) -> str | None:
    roots = _real_roots(table)
    if store is None:
        others = "" if table.keys() == {ROOT} else repr((sorted(table), roots))
        return default_store(next(iter(roots.values())), others) if roots else None
    if not isinstance(store, str | os.PathLike) or store == "":
        raise InvalidArgumentError(f"store must be a directory or {IN_MEMORY!r}, not {store!r}.")
    if store == IN_MEMORY:
        return None
    if any(beneath_host(root, os.path.realpath(store)) is not None for root in roots.values()):
        raise InvalidArgumentError("the store needs a directory of its own, not the root or one above it.")
    return os.path.realpath(store)


def layout_of(table: Mapping[str, Mounted], points: Collection[str], store: str | None) -> Layout:
    """`points` may have more than the table: those that the store knows."""
    roots, passed_over = _real_roots(table), {}
    stores = (
        [os.path.realpath(each) for each in (store, stores_directory()) if each is not None] if roots else []
    )
    for place, seen_at in [
        *((each, None) for each in stores),
        *((root, point) for point, root in roots.items()),
    ]:
        for point, root in roots.items():
            path = (rest := beneath_host(place, root)) and collapse(f"{point}/{rest}")
            if path and path != point and enclosing(path, points) == point:
                passed_over[path] = seen_at
    spellings = {host: point for point, each in table.items() for host in host_roots(each.backend)}
    return Layout(
        frozenset(points),
        {root: point for point, root in roots.items()} | spellings,
        passed_over,
        frozenset(point for point, each in table.items() if each.options.get("read_only")),
        frozenset(point for point, each in table.items() if not each.options.get("follow_symlinks", True)),
    )
