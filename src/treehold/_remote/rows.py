"""What is in the rows of history: checking those from a remote, and finding their entries."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
import zstandard

from treehold._errors import CorruptStoreError, UnsupportedError
from treehold._git.repository import Heads
from treehold._objects.entry import Entry
from treehold._paths.names import collapse, is_repository_name, parts
from treehold._remote.files.backend import damage_error
from treehold._remote.files.format import MAX_NUMBER
from treehold._remote.upload import SET_ID_BITS
from treehold._store.codec import unpack
from treehold._store.reachability import entries_of_body, entries_of_row
from treehold._store.tables.checkpoints import CheckpointRow
from treehold._store.tables.conversations import EventRow
from treehold._store.tables.history_rows import Row
from treehold._store.tables.records import (
    RecordBody,
    Recording,
    RecordRow,
    Reversal,
    decode_body,
)
from treehold._store.tables.state import CaptureOptions, ProtectionOptions
from treehold._store.tables.steps import StepRow
from treehold._store.tables.transactions import TransactionRow

T = TypeVar("T")

SHAPES: dict[str, type[msgspec.Struct]] = {
    "checkpoints": CheckpointRow,
    "steps": StepRow,
    "records": RecordRow,
    "reversals": Reversal,
    "transactions": TransactionRow,
    "conversations": EventRow,
}
"""What the `data` column of each table holds."""
_PYTHON_TYPES = {"INTEGER": int, "TEXT": str, "BLOB": bytes}
_CLAIM = re.compile("transaction-[0-9a-f]{16}")
_MAX_BODY_BYTES = 512 << 20
_MAX_TIME = 1e11
_MAX_MODE = 0o7777


class WorkspaceState(msgspec.Struct, frozen=True):
    """What a manifest says of a workspace, besides its tables."""

    tree: Entry
    heads: Heads
    options: CaptureOptions
    protection: ProtectionOptions
    dropped: dict[str, int]
    """As in `MountState`."""
    is_compacted: bool


def decode_state(text: str) -> WorkspaceState:
    """Decode the `state` of a manifest."""
    state = _unpack(text, WorkspaceState, "a manifest")
    if not (state.tree.is_directory and state.tree.id):
        raise damage_error("a manifest has no tree")
    return state


def kept_entries(table: str, row: Row) -> Iterator[Entry]:
    """Yield the entries whose objects a row from a remote needs."""
    if table in SHAPES:
        value = _unpack(row.get("data"), SHAPES[table], f"a row of {table}")
        yield from entries_of_row(value)
        if isinstance(value, RecordRow) and value.recording == Recording.FULL:
            yield from entries_of_body(body_of(row))


def body_of(row: Row) -> RecordBody:
    """Return the body of a record from a remote."""
    body = row.get("body")
    try:
        if isinstance(body, bytes) and 0 <= zstandard.frame_content_size(body) <= _MAX_BODY_BYTES:
            return decode_body(body)
    except (CorruptStoreError, zstandard.ZstdError):
        pass
    raise damage_error("a record cannot be decoded")


def check_row(table: str, row: Row, columns: Mapping[str, str]) -> None:
    """Raise unless a row from a remote is fit for a table that has these columns, with these declared types."""
    for column, cell in row.items():
        if column not in columns:
            raise UnsupportedError(
                f"this workspace's history has a column {column!r}, which this treehold does not know.",
                hint="Upgrade treehold. Nothing has been changed.",
            )
        is_in_range = not isinstance(cell, int) or 0 <= cell <= MAX_NUMBER
        if not (isinstance(cell, _PYTHON_TYPES[columns[column]]) and is_in_range):
            raise damage_error(f"a row of {table} has a wrong value for {column}")
    if table not in SHAPES:
        return
    value = _unpack(row.get("data"), SHAPES[table], f"a row of {table}")
    map_entries(value, check_entry)
    if not 0 <= getattr(value, "time", 0) <= _MAX_TIME:
        raise damage_error(f"a row of {table} has an impossible time")
    if isinstance(value, StepRow) and max(value.parent or 0, row.get("parent", 0)) >= row["number"]:
        raise damage_error("a step is part of itself, or of a later one")
    if isinstance(value, Reversal) and value.by <= row["record"]:
        raise damage_error("a record is reversed by itself, or by an earlier one")
    # A claim is the name of a lock file, which is deleted when it is found to be stale.
    if isinstance(value, TransactionRow) and not _CLAIM.fullmatch(value.claim):
        raise damage_error("a draft has an impossible claim")
    for path in _paths_in(value):
        _check_path(path)
    if isinstance(value, RecordRow):
        if value.step != row.get("step"):
            raise damage_error("a record names two steps")
        _check_body(body_of(row))


def check_entry(entry: Entry) -> Entry:
    """Return an entry from a remote, or raise if no disk could have it."""
    is_id_sound = len(entry.id) in (0, 32)
    if not (0 <= entry.mode <= _MAX_MODE and 0 <= entry.size <= MAX_NUMBER and is_id_sound):
        raise damage_error("an entry has an impossible mode, size or id")
    if entry.id and not entry.is_directory and entry.mode & SET_ID_BITS:
        raise damage_error("a file is setuid or setgid")
    return entry


def _check_body(body: RecordBody) -> None:
    for path, before, after in body.deltas:
        _check_path(path)
        for side in (before, after):
            if side is not None:
                check_entry(side)
                if side.is_saved and any(map(is_repository_name, parts(path))):
                    raise damage_error(f"a record would write {path!r}, which is in a repository's own data")
    for path in (*(end for move in body.moves for end in move), *body.brought_in):
        _check_path(path)


def _check_path(path: str) -> None:
    if collapse(path) != path or "\0" in path:
        raise damage_error(f"its history names the path {path!r}, which is not inside a workspace")


def _paths_in(value: object) -> Iterator[str]:
    """Yield the paths in a row that may be read or written."""
    if isinstance(value, EventRow):
        yield value.directory
    elif isinstance(value, TransactionRow):
        for pair in (*value.moves, *value.hard_links.items()):
            yield from pair
        for conflict in value.conflicts:
            yield from (conflict.path, conflict.base_path, *conflict.paths)


def map_entries(value: Any, change: Callable[[Entry], Entry]) -> Any:
    """Return a value with every entry in it changed, wherever that is. Structures and lists are copied."""
    if isinstance(value, Entry):
        return change(value)
    if isinstance(value, msgspec.Struct):
        fields = {name: map_entries(getattr(value, name), change) for name in value.__struct_fields__}
        return msgspec.structs.replace(value, **fields)
    if isinstance(value, list):
        return [map_entries(item, change) for item in value]
    if isinstance(value, dict):
        return {key: map_entries(item, change) for key, item in value.items()}
    return value


def _unpack(text: object, shape: type[T], what: str) -> T:
    try:
        if isinstance(text, str):
            return unpack(text, shape)
    except (CorruptStoreError, RecursionError):
        pass
    raise damage_error(f"{what} cannot be decoded")
