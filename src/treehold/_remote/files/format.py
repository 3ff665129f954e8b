"""The names, structures and limits of a remote's files. All of it is kept for good once it is released."""

import re
import secrets
from enum import IntEnum
from typing import Annotated, TypeVar

import msgspec

from treehold._errors import InvalidArgumentError
from treehold._objects.blobs import ID_SIZE
from treehold._remote.files.backend import damage_error

T = TypeVar("T")

FORMAT = 1
"""The newest format of remotes that this version reads, and the one that it writes."""

CONFIG = "treehold-remote.json"
PROBE = "probe"
NAMES = "names"
MANIFESTS = "manifests"
INDEXES = "indexes"
PACKS = "packs"
TEMPORARY = "temporary"

MAX_POINTER_BYTES = 64 << 10
"""The limit for the config too."""
MAX_INDEX_BYTES = 64 << 20
"""The limit for a manifest too, both as it is stored and once it is decompressed."""
MAX_BLOCK_BYTES = 16 << 20
MAX_METADATA_BYTES = 256 << 20
"""The limit for one tree, page or large value, since each is read into memory whole."""
MAX_NUMBER = 1 << 53

NO_OBJECT = bytes(ID_SIZE)
"""In a block's `ids`, it stands for an object that is no longer used."""

_NAME = r"[a-z0-9][a-z0-9._-]{0,127}"
_TOKEN = r"[0-9a-f]{32}"
NAME_PATTERN = re.compile(_NAME)
TOKEN_PATTERN = re.compile(_TOKEN)
MANIFEST_PATTERN = re.compile(rf"{MANIFESTS}/(?P<name>{_NAME})/(?P<generation>[0-9]{{1,16}})-{_TOKEN}")

Token = Annotated[str, msgspec.Meta(pattern=rf"\A{_TOKEN}\Z")]
Number = Annotated[int, msgspec.Meta(ge=0, le=MAX_NUMBER)]
ObjectId = Annotated[bytes, msgspec.Meta(min_length=ID_SIZE, max_length=ID_SIZE)]
Time = Annotated[float, msgspec.Meta(ge=0, le=1e11)]
_ManifestPath = Annotated[str, msgspec.Meta(pattern=rf"\A{MANIFEST_PATTERN.pattern}\Z")]
_BlockSize = Annotated[int, msgspec.Meta(ge=0, le=MAX_BLOCK_BYTES)]


class Encryption(msgspec.Struct, frozen=True):
    """How to tell whether a key is that of a remote."""

    salt: Token
    check: Token


class Config(msgspec.Struct, frozen=True):
    """The one file that is never encrypted. It is JSON."""

    format: int
    id: Token
    encryption: Encryption | None
    epoch: Number = 0
    """How many garbage collections have begun."""
    cutoff: Time = 0
    """None of those deletes a file that was written at this time or later."""


class Pointer(msgspec.Struct, frozen=True):
    """What a name stands for. It is only ever written conditionally, and is never deleted."""

    generation: Number
    """Each write makes it one higher."""
    manifest: _ManifestPath | None = None
    """None if the name has been deleted, or its first push was abandoned."""
    lineage: str = ""
    """While it stays the same, each revision continues the history of the one before."""
    revision: str = ""
    """Each push has a new one. A fork and a garbage collection keep it."""
    layout: str = ""
    """While it stays the same, each manifest has all the packs and indexes of the one before."""
    time: Time = 0
    """When the revision was pushed."""


class BlockKind(IntEnum):
    """What the objects of a block are."""

    CONTENT = 0
    """Bytes that refer to nothing as far as a push is concerned: files, chunks and pages of history."""
    CHUNKED_CONTENT = 1
    """For each large object, the ids of its chunks."""
    TREE = 2
    """Trees. Whatever lists one also lists all that is beneath it."""
    CHUNKED_TREE = 3
    """For each large tree, the ids of its chunks."""

    @property
    def is_chunked(self) -> bool:
        """Whether the block holds lists of chunks in place of the objects themselves."""
        return self in (BlockKind.CHUNKED_CONTENT, BlockKind.CHUNKED_TREE)

    @property
    def is_tree(self) -> bool:
        """Whether the objects are trees."""
        return self in (BlockKind.TREE, BlockKind.CHUNKED_TREE)


class Block(msgspec.Struct, frozen=True, array_like=True):
    """Some objects that are joined, compressed and sealed together."""

    kind: BlockKind
    start: Number
    """Where it begins in its pack."""
    length: Annotated[int, msgspec.Meta(gt=0, le=2 * MAX_BLOCK_BYTES)]
    ids: bytes
    """The ids of its objects, joined."""
    sizes: list[_BlockSize]
    """How many bytes each takes once the block is decompressed."""

    def __post_init__(self) -> None:
        if len(self.ids) != len(self.sizes) * ID_SIZE or sum(self.sizes) > MAX_BLOCK_BYTES:
            raise ValueError("a block's ids and sizes do not fit")


class Pack(msgspec.Struct, frozen=True, array_like=True):
    """What one file in `packs/` holds."""

    name: Token
    size: Number
    blocks: list[Block]


class Index(msgspec.Struct, frozen=True):
    """A list of packs. What their objects refer to was uploaded by the same push, or by an earlier one."""

    indexes: list[Token] = []
    """The indexes of earlier packs, oldest first."""
    packs: list[Pack] = []


class Table(msgspec.Struct, frozen=True):
    """One table of history."""

    last_number: Number
    """The last key that was given out, even if that row has gone."""
    nodes: dict[Number, ObjectId]
    """The top nodes of its pages, by position."""


class Manifest(msgspec.Struct, frozen=True):
    """One whole workspace."""

    store_format: int
    """The format of the store whose trees and rows these are."""
    state: str
    """The tree, the HEAD of each repository and the options: a `WorkspaceState` as JSON."""
    tables: dict[str, Table]
    index: Index


def new_token() -> str:
    """Return a random name, which no other file or revision will ever have."""
    return secrets.token_hex(16)


def check_name(name: str) -> None:
    """Raise unless a workspace on a remote can have this name. Case is ruled out because some disks ignore it."""
    if not isinstance(name, str) or not NAME_PATTERN.fullmatch(name):
        raise InvalidArgumentError(
            f"{name!r} cannot be a name on a remote.",
            hint="Use up to 128 lower-case letters, digits, dots, hyphens and underscores. "
            "Start with a letter or a digit.",
        )


def decode(data: bytes, shape: type[T], what: str) -> T:
    """Decode MessagePack from a remote, or raise the error that names `what` as damaged."""
    try:
        return msgspec.msgpack.decode(data, type=shape)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise damage_error(f"{what} cannot be decoded") from error
