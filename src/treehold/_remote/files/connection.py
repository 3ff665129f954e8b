"""An open remote: its config, pointers, manifests and indexes, and the order in which a manifest is published."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, Self, TypeVar

import msgspec

from treehold._errors import (
    ConflictError,
    InvalidArgumentError,
    NotFoundError,
    RaceError,
    UnsupportedError,
)
from treehold._paths.names import PathArgument
from treehold._remote.files.backend import (
    Backend,
    MissingFileError,
    Version,
    damage_error,
    missing_file_error,
)
from treehold._remote.files.directory import DirectoryBackend
from treehold._remote.files.format import (
    CONFIG,
    FORMAT,
    INDEXES,
    MANIFESTS,
    MAX_INDEX_BYTES,
    MAX_POINTER_BYTES,
    NAME_PATTERN,
    NAMES,
    Config,
    Index,
    Manifest,
    Pack,
    Pointer,
    decode,
    new_token,
)
from treehold._remote.files.sealing import EXTRA_HINT, KEY_VARIABLE, Sealer, new_encryption
from treehold._store import schema

T = TypeVar("T")

_MAX_ATTEMPTS = 10
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_OBJECT_STORE_SCHEMES = ("s3", "gs", "az")

# These keep a manifest small however long the history is.
_MAX_INLINE_OBJECTS = 400
_MAX_LISTED_INDEXES = 64
_OBJECTS_PER_INDEX = 100_000


class Name(NamedTuple):
    """A name's pointer as it was read."""

    name: str
    pointer: Pointer
    version: Version | None
    """None if the name has never been used."""

    @classmethod
    def unused(cls, name: str) -> "Name":
        """Return a name that has no pointer."""
        return cls(name, Pointer(generation=0), None)

    @property
    def exists(self) -> bool:
        """Whether it stands for a workspace."""
        return self.pointer.manifest is not None


class OvertakenError(RaceError):
    """Another client got in the way. Starting again from a fresh pointer may succeed."""

    def __init__(self, message: str = "other clients keep changing the remote.") -> None:
        super().__init__(message, hint="Nothing is lost. Try again.")


class _FormatNumber(msgspec.Struct):
    format: int


def full_url(url: PathArgument) -> str:
    """Return the one spelling of a remote's URL, in which a directory is an absolute path."""
    if not isinstance(url, str | os.PathLike) or url == "" or "\0" in os.fspath(url):
        raise InvalidArgumentError(f"{url!r} is not the URL of a remote.")
    text = os.fspath(url)
    scheme = _SCHEME.match(text)
    if scheme is None:
        return os.path.realpath(os.path.expanduser(text))
    if scheme[1] not in _OBJECT_STORE_SCHEMES or not text[scheme.end() :].partition("/")[0]:
        raise InvalidArgumentError(
            f"{text!r} is not the URL of a remote.",
            hint="Give a directory, or s3://, gs:// or az:// with a bucket and perhaps a prefix.",
        )
    return text.rstrip("/")


def key_in_force(key: str | None) -> str | None:
    """Return the key that was given, or else the one in the environment, if any."""
    if key is None:
        return os.environ.get(KEY_VARIABLE) or None
    if not isinstance(key, str) or not key:
        raise InvalidArgumentError("a key must be text that is not empty.")
    return key


def open_backend(url: str) -> Backend:
    """Return the backend for a result of `full_url`."""
    if os.path.isabs(url):
        return DirectoryBackend(url)
    try:
        from treehold._remote.files.object_store import ObjectStoreBackend
    except ImportError as error:
        raise UnsupportedError(f"{url} needs the package `obstore`.", hint=EXTRA_HINT) from error
    return ObjectStoreBackend(url)


def retry_if_overtaken(attempt: Callable[[], T]) -> T:
    """Call `attempt` again if another client, or a garbage collection, got in its way."""
    missing = None
    for _ in range(_MAX_ATTEMPTS - 1):
        try:
            return attempt()
        except OvertakenError:
            pass
        except MissingFileError as error:
            if error.message == missing:
                raise  # A fresh pointer leads to the same file, so it is really lost.
            missing = error.message
    return attempt()


class Connection:
    """A remote whose format and key have been checked. It is thread-safe.

    Attributes:
        config: The config as it was when the remote was opened, and so before anything was written.
    """

    def __init__(self, backend: Backend, config: Config, key: str | None) -> None:
        self.backend = backend
        self.url = backend.url
        self.config = config
        self.sealer = Sealer(config, key, backend.url)

    @classmethod
    def open(cls, backend: Backend, key: str | None, *, create: bool = False) -> Self:
        """Read a remote's config. With `create`, make the remote if there is none.

        Raises:
            NotFoundError: There is no remote there.
            UnsupportedError: It has a newer format, or its server ignores conditional writes.
            DeniedError: The key does not fit, or the server refuses.
            ExistsError: It would be made in a directory that holds something else.
        """
        found = _read_config(backend)
        if found is None and create:
            config = Config(FORMAT, new_token(), None if key is None else new_encryption(key))
            if isinstance(backend, DirectoryBackend):
                backend.check_is_unused()
            backend.check_conditional_writes()
            backend.write_if(CONFIG, msgspec.json.encode(config), None)
            found = _read_config(backend)  # Another client may have been first.
        if found is None:
            raise NotFoundError(f"there is no remote at {backend.url}.", hint="The first push makes one.")
        return cls(backend, found[0], key)

    def current_config(self) -> tuple[Config, Version]:
        """Read the config again."""
        found = _read_config(self.backend)
        if found is None or found[0].id != self.config.id:
            raise NotFoundError(f"the remote at {self.url} has just been deleted.")
        return found

    # Names

    def read_name(self, name: str) -> Name:
        """Return what a name stands for, which may be nothing."""
        path = f"{NAMES}/{name}"
        found = self.backend.read(path, MAX_POINTER_BYTES)
        if found is None:
            return Name.unused(name)
        data = self.sealer.unseal(found[0], path, limit=MAX_POINTER_BYTES)
        return Name(name, decode(data, Pointer, path), found[1])

    def existing_name(self, name: str) -> Name:
        """Return a name that stands for a workspace, or raise `NotFoundError`."""
        found = self.read_name(name)
        if not found.exists:
            raise NotFoundError(
                f"{self.url} has no workspace named {name}.",
                hint="`treehold remote list URL` gives its names.",
            )
        return found

    def names(self) -> list[str]:
        """Return every name that has a pointer, including those that have been deleted."""
        names = (file.path.removeprefix(f"{NAMES}/") for file in self.backend.list(NAMES))
        return sorted(filter(NAME_PATTERN.fullmatch, names))

    def move_pointer(self, old: Name, pointer: Pointer) -> Pointer:
        """Write a name's next generation, and return it. Raise `OvertakenError` if it is no longer as in `old`."""
        pointer = msgspec.structs.replace(pointer, generation=old.pointer.generation + 1)
        path = f"{NAMES}/{old.name}"
        sealed = self.sealer.seal(msgspec.msgpack.encode(pointer), path)
        # A write that was retried may have been refused because its own first attempt got through.
        if self.backend.write_if(path, sealed, old.version) or self.read_name(old.name).pointer == pointer:
            return pointer
        raise OvertakenError()

    # Manifests and indexes

    def read_manifest(self, path: str | None) -> Manifest:
        """Return the manifest that the pointer of an existing name gives."""
        assert path is not None
        manifest = self._read_file(path, Manifest)
        if manifest.store_format > schema.FORMAT:
            raise UnsupportedError(
                f"this workspace was pushed from a store of format {manifest.store_format}, "
                f"and this treehold reads formats up to {schema.FORMAT}.",
                hint="Upgrade treehold. Nothing has been changed.",
            )
        return manifest

    def read_index(self, name: str) -> Index:
        """Return one of the files in `indexes/`."""
        return self._read_file(f"{INDEXES}/{name}", Index)

    def extend_index(self, index: Index, packs: Iterable[Pack]) -> tuple[Index, list[str]]:
        """Return a manifest's index with more packs, and the paths of the files that were written to keep it small."""
        inline = [*index.packs, *packs]
        if sum(map(_object_count, inline)) <= _MAX_INLINE_OBJECTS:
            return Index(index.indexes, inline), []
        listed = list(index.indexes)
        written = []
        for group in _in_groups(inline):
            earlier = []
            if len(listed) >= _MAX_LISTED_INDEXES:
                earlier = listed
                listed = []
            listed.append(new_token())
            written.append(f"{INDEXES}/{listed[-1]}")
            self._write_file(written[-1], Index(earlier, group))
        return Index(listed), written

    def publish(
        self,
        target: Name,
        manifest: Manifest,
        pointer: Pointer,
        *,
        new_files: Collection[str],
        source: Name | None,
    ) -> Pointer:
        """Make a name stand for a manifest, safely beside any garbage collection, and return its new pointer.

        Args:
            target: The name, as it was read before anything was written for it.
            manifest: Each file that it needs is among `new_files`, or belongs to `source` or to `target`.
            pointer: The new pointer, apart from its generation and manifest.
            new_files: What has been written since this connection was opened, or has passed `doubtful_files`.
            source: Another name whose files it shares.

        Raises:
            OvertakenError: The name has moved, or garbage collection may delete something that is needed.
        """
        path = f"{MANIFESTS}/{target.name}/{target.pointer.generation + 1}-{new_token()}"
        self._write_file(path, manifest)
        # A collection that begins from here on sees the manifest. These two checks cover those that began earlier.
        config, _ = self.current_config()
        if config.epoch != self.config.epoch and self.doubtful_files([*new_files, path], config):
            raise OvertakenError("garbage collection keeps deleting what is being uploaded.")
        if source is not None and self.read_name(source.name).pointer.layout != source.pointer.layout:
            raise OvertakenError()
        return self.move_pointer(target, msgspec.structs.replace(pointer, manifest=path))

    def doubtful_files(self, paths: Iterable[str], config: Config) -> set[str]:
        """Return the files that a garbage collection has deleted, or that one which has begun may still delete."""
        times = {path: self.backend.modified(path) for path in paths}
        return {path for path, time in times.items() if time is None or time < config.cutoff}

    def _read_file(self, path: str, shape: type[T]) -> T:
        found = self.backend.read(path, MAX_INDEX_BYTES)
        if found is None:
            raise missing_file_error(path)
        return decode(self.sealer.unseal(found[0], path, limit=MAX_INDEX_BYTES), shape, path)

    def _write_file(self, path: str, value: object) -> None:
        self.backend.write(path, self.sealer.seal(msgspec.msgpack.encode(value), path))


def diverged_error(url: str, name: str, reason: str) -> ConflictError:
    """Return the error for a workspace whose history has gone another way than that of a name."""
    return ConflictError(
        f"this workspace and {name} on {url} have diverged: {reason}. Nothing was changed.",
        hint="To keep both, push this one under a new name: `treehold push --name NEW`, or push(name=...).",
    )


def _read_config(backend: Backend) -> tuple[Config, Version] | None:
    found = backend.read(CONFIG, MAX_POINTER_BYTES)
    if found is None:
        return None
    data, version = found
    try:
        number = msgspec.json.decode(data, type=_FormatNumber).format
        if number <= FORMAT:
            return msgspec.json.decode(data, type=Config), version
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise damage_error(f"{CONFIG} cannot be decoded") from error
    raise UnsupportedError(
        f"{backend.url} has format {number}, and this treehold reads remotes up to format {FORMAT}.",
        hint="Upgrade treehold. The remote has not been changed.",
    )


def _object_count(pack: Pack) -> int:
    return sum(len(block.sizes) for block in pack.blocks)


def _in_groups(packs: list[Pack]) -> Iterator[list[Pack]]:
    """Divide packs among index files."""
    group: list[Pack] = []
    count = 0
    for pack in packs:
        if count >= _OBJECTS_PER_INDEX:
            yield group
            group = []
            count = 0
        group.append(pack)
        count += _object_count(pack)
    yield group
