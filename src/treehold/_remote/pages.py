"""History as objects. Each table is cut into pages by key, and two levels of nodes list the pages.

A change to one row makes a new page and two new nodes, however long the history is.
"""

import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, NamedTuple

import msgspec

from treehold._errors import UnsupportedError
from treehold._remote.files.backend import damage_error
from treehold._remote.files.format import Manifest, Number, ObjectId, Table, decode
from treehold._remote.projection import RowProjector
from treehold._remote.upload import Uploader
from treehold._store.store import Store
from treehold._store.tables.history_rows import KEY_COLUMNS, Row

KEYS_PER_PAGE = 16
CHILDREN_PER_NODE = 64
TOP_LEVEL = 2
"""Pages are at level 0. These three are part of the format."""

_MAX_INLINE_BYTES = 4096
_MAX_SPOOL_MEMORY = 8 << 20
_EVERY_POSITION = range(1 << 62)

PageKey = tuple[str, int, int]
"""A table, a level, and a position in that level."""
PageChanges = dict[PageKey, bytes | None]
"""The new id at each place that has changed, or None if there are no rows there any more."""


class _LargeValue(msgspec.Struct, frozen=True, array_like=True):
    """A value that is an object of its own, so that it is not uploaded again with each new version of its page."""

    id: ObjectId
    is_text: bool


# msgspec cannot tell text from bytes in one union, so a page is checked in two steps.
_EncodedPage = list[dict[str, object]]
_Node = Annotated[dict[Number, ObjectId], msgspec.Meta(max_length=CHILDREN_PER_NODE)]


class Page(NamedTuple):
    """Where a page belongs."""

    table: str
    position: int

    @property
    def keys(self) -> range:
        """The keys of its rows."""
        return range(self.position * KEYS_PER_PAGE, (self.position + 1) * KEYS_PER_PAGE)


class FrozenPages:
    """The pages that a push has to write, as they all were at one moment. Many are kept in a temporary file.

    Attributes:
        count: How many there are.
        log_position: How much of the log of changes they cover.
    """

    def __init__(self, store: Store, *, everything: bool) -> None:
        """Read the pages that have changed since the store's link was made, or else all."""
        self._store = store
        self._everything = everything
        self._spool = tempfile.SpooledTemporaryFile(_MAX_SPOOL_MEMORY, dir=store.directory)  # noqa: SIM115
        self.count = 0
        rows = store.history_rows
        with store.transaction():
            rows.start_logging()
            self.log_position = rows.log_position()
            self._last_numbers = rows.last_numbers()
            for table in KEY_COLUMNS:
                for page in pages_of(table, rows.keys(table) if everything else rows.changed_keys(table)):
                    pickle.dump((page, rows.read(table, page.keys)), self._spool)
                    self.count += 1

    def close(self) -> None:
        """Delete the temporary file."""
        self._spool.close()

    def upload(self, uploader: Uploader, projector: RowProjector) -> tuple[dict[str, Table], PageChanges]:
        """Upload the pages, the nodes above them and what their rows keep. Return the tables for a manifest."""
        changes: PageChanges = {}
        self._spool.seek(0)
        for _ in range(self.count):
            page, rows = pickle.load(self._spool)
            projected = filter(None, (projector.project(page.table, row) for row in rows))
            encoded = [{column: _encode_value(uploader, row[column]) for column in row} for row in projected]
            changes[page.table, 0, page.position] = _upload_unless_empty(uploader, encoded)

        tables = {}
        for table, last_number in self._last_numbers.items():
            level_changes = {key[2]: id for key, id in changes.items() if key[0] == table}
            for level in range(1, TOP_LEVEL + 1):
                level_changes = self._upload_nodes(uploader, table, level, level_changes)
                changes |= {(table, level, position): id for position, id in level_changes.items()}
            tables[table] = Table(last_number, self._merge(table, TOP_LEVEL, _EVERY_POSITION, level_changes))
        return tables, changes

    def _upload_nodes(
        self, uploader: Uploader, table: str, level: int, children: Mapping[int, bytes | None]
    ) -> dict[int, bytes | None]:
        nodes = {}
        for position, group in itertools.groupby(sorted(children), lambda child: child // CHILDREN_PER_NODE):
            changed = {child: children[child] for child in group}
            node = self._merge(table, level - 1, _children_of(position), changed)
            nodes[position] = _upload_unless_empty(uploader, node)
        return nodes

    def _merge(
        self, table: str, level: int, positions: range, changed: Mapping[int, bytes | None]
    ) -> dict[int, bytes]:
        unchanged = {} if self._everything else self._store.remote.pages(table, level, positions)
        return {position: id for position, id in sorted({**unchanged, **changed}.items()) if id is not None}


def pages_of(table: str, keys: Iterable[int]) -> list[Page]:
    """Return the pages that hold some keys, in order."""
    return [Page(table, position) for position in sorted({key // KEYS_PER_PAGE for key in keys})]


def compare_pages(
    manifest: Manifest,
    read: Callable[[list[bytes]], Mapping[bytes, bytes]],
    known: Callable[[str, int, range], dict[int, bytes]],
) -> PageChanges:
    """Return how a manifest's pages and nodes differ from those that are `known`, reading only the nodes that do.

    Args:
        manifest: The new state.
        read: Returns the contents of objects.
        known: Returns the ids in the old state, given a table, a level and some positions.
    """
    for table in manifest.tables.keys() - KEY_COLUMNS.keys():
        raise UnsupportedError(
            f"this workspace's history has a table {table!r}, which this treehold does not know.",
            hint="Upgrade treehold. Nothing has been changed.",
        )
    changes: PageChanges = {}
    listings = [
        (table, _EVERY_POSITION, manifest.tables[table].nodes if table in manifest.tables else {})
        for table in KEY_COLUMNS
    ]
    for level in range(TOP_LEVEL, -1, -1):
        differing: PageChanges = {}
        for table, positions, new in listings:
            if not all(position in positions for position in new):
                raise damage_error(f"a node of {table} is in the wrong place")
            old = known(table, level, positions)
            for position in sorted(old.keys() | new.keys()):
                if old.get(position) != new.get(position):
                    differing[table, level, position] = new.get(position)
        changes |= differing
        if level:
            nodes = read([id for id in differing.values() if id is not None])
            listings = [
                (table, _children_of(position), {} if id is None else _decode_node(nodes[id], table))
                for (table, _, position), id in differing.items()
            ]
    return changes


def nothing_known(table: str, level: int, positions: range) -> dict[int, bytes]:
    """Stand for an empty history in `compare_pages`."""
    return {}


def large_values(page: Page, data: bytes) -> list[bytes]:
    """Return the ids of the objects that hold a page's large values."""
    return [
        value.id for row in _decode_page(page, data) for value in row.values() if type(value) is _LargeValue
    ]


def read_rows(page: Page, data: bytes, read: Callable[[bytes], bytes]) -> Iterator[Row]:
    """Yield the rows of a page from a remote. `read` returns the content of an object."""
    for encoded in _decode_page(page, data):
        row = {column: _decode_value(value, read) for column, value in encoded.items()}
        key = row.get(KEY_COLUMNS[page.table])
        if type(key) is not int or key not in page.keys:
            raise damage_error(f"a row of {page.table} is in the wrong page")
        yield row


def _children_of(position: int) -> range:
    return range(position * CHILDREN_PER_NODE, (position + 1) * CHILDREN_PER_NODE)


def _upload_unless_empty(uploader: Uploader, value: object) -> bytes | None:
    return uploader.add_metadata(msgspec.msgpack.encode(value)) if value else None


def _encode_value(uploader: Uploader, value: object) -> object:
    if not isinstance(value, str | bytes) or len(value) <= _MAX_INLINE_BYTES:
        return value
    data = value.encode() if isinstance(value, str) else value
    return _LargeValue(uploader.add_metadata(data), is_text=isinstance(value, str))


def _decode_value(value: object, read: Callable[[bytes], bytes]) -> object:
    if not isinstance(value, _LargeValue):
        return value
    data = read(value.id)
    try:
        return data.decode() if value.is_text else data
    except UnicodeDecodeError as error:
        raise damage_error("a value in its history is not text") from error


def _decode_node(data: bytes, table: str) -> dict[int, bytes]:
    node: dict[int, bytes] = decode(data, _Node, f"a node of {table}")
    return node


def _decode_page(page: Page, data: bytes) -> _EncodedPage:
    what = f"a page of {page.table}"
    rows = decode(data, _EncodedPage, what)
    for row in rows:
        for column, value in row.items():
            if isinstance(value, list):
                row[column] = decode(msgspec.msgpack.encode(value), _LargeValue, what)
    return rows
