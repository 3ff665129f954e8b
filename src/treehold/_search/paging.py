"""Building one page of a long result, and the cursor from which the next page starts."""

import base64
import contextlib
import os
from typing import Generic, NamedTuple, TypeVar

from treehold._arguments import MAX_COUNT
from treehold._errors import InvalidArgumentError
from treehold._objects.blobs import object_id
from treehold._results.page import Page
from treehold._results.skipped import Reason, as_skipped
from treehold._search.walk import Gap

T = TypeVar("T")

_TAG_LENGTH = 6


def encode_cursor(data: bytes) -> str:
    """Return bytes as a cursor: URL-safe base64 without padding."""
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def decode_cursor(cursor: str) -> bytes | None:
    """Return the bytes in a cursor, or None if it is not exactly what `encode_cursor` gives."""
    try:
        data = base64.urlsafe_b64decode(cursor + "==")
    except ValueError:
        return None
    return data if encode_cursor(data) == cursor else None


class CursorPosition(NamedTuple):
    """Where a page starts. The default is the start of the whole result."""

    path: str = ""
    """The first path that earlier pages have not finished."""
    matches: int = 0
    """How many of that file's matches earlier pages held."""


class Pager(Generic[T]):
    """Collects the items of one page, and the paths that it leaves out.

    A cursor carries a hash of the query's arguments, so that another query refuses it.
    """

    def __init__(self, cursor: str | None, *query: object) -> None:
        """Start the page at `cursor`. `query` is every argument that decides which items there are."""
        self.items: list[T] = []
        self.skipped: dict[str, Reason] = {}
        self.incomplete: dict[str, Reason] = {}
        self._tag = object_id(ascii(query).encode()).hex()[:_TAG_LENGTH].encode()
        self.start = CursorPosition() if cursor is None else self._position_of(cursor)

    def add_gap(self, gap: Gap) -> None:
        """Record a path that was left out, in `incomplete` or in `skipped`."""
        reasons = self.incomplete if gap.is_incomplete else self.skipped
        reasons[gap.path] = gap.reason

    def last_page(self) -> Page[T]:
        """Return the page, as the one that ends the result."""
        return Page(
            tuple(self.items), skipped=as_skipped(self.skipped), incomplete=as_skipped(self.incomplete)
        )

    def truncated_page(self, limit: str, next_start: CursorPosition) -> Page[T]:
        """Return the page, as one that the argument named `limit` cut short."""
        if limit == "max_entries":
            self.incomplete[next_start.path] = Reason.NOT_REACHED
        return Page(
            tuple(self.items),
            next_cursor=self._cursor_for(next_start),
            truncated=True,
            skipped=as_skipped(self.skipped),
            incomplete=as_skipped(self.incomplete),
            limit=limit,
        )

    def _cursor_for(self, position: CursorPosition) -> str:
        return encode_cursor(b"%s:%d:%s" % (self._tag, position.matches, os.fsencode(position.path)))

    def _position_of(self, cursor: str) -> CursorPosition:
        data = decode_cursor(cursor) if isinstance(cursor, str) else None
        if data is not None:
            with contextlib.suppress(ValueError):
                tag, matches, path = data.split(b":", 2)
                if tag == self._tag and 0 <= int(matches) <= MAX_COUNT:
                    return CursorPosition(os.fsdecode(path), int(matches))
        raise InvalidArgumentError(
            "this cursor did not come from the same question.",
            hint="Repeat its arguments, or leave the cursor out.",
        )
