"""Turning the roots that a caller gives into a table of mounts, a layout and a store directory."""

import os
from collections.abc import Collection, Mapping
from typing import Unpack, cast

import msgspec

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
from treehold._real_path import real_path
from treehold._store.location import default_store, find_store, stores_directory

IN_MEMORY = ":memory:"


class Mount:
    """A directory or a backend to mount, with options of its own.

    It takes `ignore`, `unignore`, `gitignore`, `max_file_size`, `follow_symlinks`, `read_only`, `watch` and
    `walk_cap`. Those that it leaves out are the workspace's.
    """

    def __init__(self, source: PathArgument | FileSystem, /, **options: Unpack[MountOptions]) -> None:
        self._source = source
        self._options = options

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"Mount({self._source!r}{options})"


MountSource = PathArgument | FileSystem | Mount


class ResolvedMount(msgspec.Struct, frozen=True):
    """One mount, with its backend made and its options checked."""

    backend: FileSystem
    options: MountOptions
    may_be_made: bool
    """Whether it was given as a path, so that its directory is made if it is missing."""


def mount_table(given: MountSource | Mapping[str, MountSource], options: Options) -> dict[str, ResolvedMount]:
    """Check a workspace's root and options, and return its mounts by their mount points."""
    defaults = {name: value for name, value in options.items() if name in MountOptions.__annotations__}
    check_options({name: value for name, value in options.items() if name not in defaults})
    sources = given if isinstance(given, Mapping) else {ROOT: given}

    table: dict[str, ResolvedMount] = {}
    for spelled, source in sources.items():
        point = Layout().normalize(spelled)
        if point in table or any(is_repository_name(name) for name in parts(point)):
            raise InvalidArgumentError(
                f"{spelled!r} is given twice, or is the name of a repository's own data."
            )
        table[point] = _mounted(point, source if isinstance(source, Mount) else Mount(source), defaults)

    if not table:
        raise InvalidArgumentError("a workspace needs at least one mount.")
    # A backend is known by its directory if it has one, and otherwise by its identity.
    distinct = {host_roots(mount.backend)[:1] or id(mount.backend) for mount in table.values()}
    if len(distinct) < len(table):
        raise InvalidArgumentError("one directory or backend cannot be mounted at two points.")
    return table


def store_directory(store: PathArgument | None, table: Mapping[str, ResolvedMount]) -> str | None:
    """Return the directory of a workspace's store, or None for a store in memory."""
    roots = _real_roots(table)
    if store is None:
        return _default_store_directory(table) if roots else None
    if not isinstance(store, str | os.PathLike) or store == "":
        raise InvalidArgumentError(f"store must be a directory or {IN_MEMORY!r}, not {store!r}.")
    if store == IN_MEMORY:
        return None
    directory = real_path(store)
    if any(beneath_host(root, directory) is not None for root in roots.values()):
        raise InvalidArgumentError("the store needs a directory of its own, not the root or one above it.")
    return directory


def layout_of(table: Mapping[str, ResolvedMount], points: Collection[str], store: str | None) -> Layout:
    """Return the layout of a workspace.

    Args:
        table: The mounts that the caller gave.
        points: Every mount point that the store knows, which may be more than the table has.
        store: The store's directory.
    """
    roots = _real_roots(table)
    real_paths = {root: point for point, root in roots.items()}
    spellings = {host: point for point, mount in table.items() for host in host_roots(mount.backend)}
    return Layout(
        mount_points=frozenset(points),
        hosts=real_paths | spellings,
        hidden_directories=_hidden_directories(roots, points, store),
        read_only=frozenset(point for point, mount in table.items() if mount.options.get("read_only")),
        no_follow_mounts=frozenset(
            point for point, mount in table.items() if not mount.options.get("follow_symlinks", True)
        ),
    )


def _mounted(point: str, mount: Mount, defaults: Mapping[str, object]) -> ResolvedMount:
    source = mount._source
    options = {**defaults, **mount._options}
    check_options(options, point)
    # A mount cannot opt out of a workspace's being read-only.
    if defaults.get("read_only") or isinstance(source, ReadOnlyFileSystem):
        options["read_only"] = True
    if isinstance(source, FileSystem):
        return ResolvedMount(source, cast(MountOptions, options), may_be_made=False)
    if not isinstance(source, str | os.PathLike) or source == "" or "\0" in str(source):
        raise InvalidArgumentError(
            f"a root must be the path of a directory, or a FileSystem, not {source!r}."
        )
    return ResolvedMount(LocalFileSystem(source), cast(MountOptions, options), may_be_made=True)


def _real_roots(table: Mapping[str, ResolvedMount]) -> dict[str, str]:
    """Return the real path of each mount that is a directory on this machine, in order of mount point."""
    roots = {point: host_roots(table[point].backend) for point in sorted(table)}
    return {point: spellings[0] for point, spellings in roots.items() if spellings}


def _default_store_directory(table: Mapping[str, ResolvedMount]) -> str:
    """Return where the store of some mounts is kept. At least one is a directory on this machine."""
    roots = _real_roots(table)
    typed_roots = {point: _as_typed(host_roots(table[point].backend)) for point in roots}
    if table.keys() == {ROOT}:
        return find_store(typed_roots[ROOT])

    def named_for(spelled: dict[str, str]) -> str:
        # This text is hashed into the store's name, so its form must never change.
        return default_store(next(iter(spelled.values())), repr((sorted(table), spelled)))

    # Release 0.1 named a store for its roots in the case in which they were typed.
    as_typed = named_for(typed_roots)
    return as_typed if os.path.exists(as_typed) else named_for(roots)


def _as_typed(spellings: tuple[str, ...]) -> str:
    """Return the real path of a backend's root in the case in which it was given, from its `host_roots`."""
    typed = os.path.realpath(spellings[-1])
    is_respelled = typed != spellings[0] and real_path(typed) == spellings[0]
    return typed if is_respelled else spellings[0]


def _hidden_directories(
    roots: Mapping[str, str], points: Collection[str], store: str | None
) -> dict[str, str | None]:
    """Return the workspace paths at which a store, or the directory of another mount, would show.

    Each comes with the point at which that directory is really mounted, or with None for a store.
    """
    if not roots:
        return {}
    candidates: list[tuple[str, str | None]] = [
        (real_path(directory), None) for directory in (store, stores_directory()) if directory
    ]
    candidates += [(root, point) for point, root in roots.items()]

    hidden = {}
    for directory, mounted_at in candidates:
        for point, root in roots.items():
            rest = beneath_host(directory, root)
            path = collapse(f"{point}/{rest}") if rest else None
            if path and path != point and enclosing(path, points) == point:
                hidden[path] = mounted_at
    return hidden
