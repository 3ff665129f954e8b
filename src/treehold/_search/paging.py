"""Where a cut result goes on."""

import base64
import os
from typing import Generic, NamedTuple, TypeVar

from treehold._errors import InvalidArgumentError
from treehold._objects.blobs import object_id
from treehold._results.page import Page
from treehold._results.skipped import Reason, as_skipped
from treehold._search.walk import Gap


class CursorPosition(NamedTuple):
    path: str = ""
    """The first that has not been dealt with."""
    matches: int = 0
    """How many of its matches have been."""


class Cursors:
    """A cursor is good only for the question that it came from."""

    def __init__(self, *question: object) -> None:
        self._tag = object_id(ascii(question).encode()).hex()[:6].encode()

    def encode(self, place: CursorPosition) -> str:
        data = b"%s:%d:%s" % (self._tag, place.matches, os.fsencode(place.path))
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    def decode(self, cursor: str | None) -> CursorPosition:
        if cursor is None:
            return CursorPosition()
        try:
            tag, matches, path = base64.urlsafe_b64decode(cursor + "==").split(b":", 2)
            if tag == self._tag and 0 <= int(matches) < 1 << 62:
                return CursorPosition(os.fsdecode(path), int(matches))
        except (ValueError, TypeError):
            pass
        raise InvalidArgumentError(
            "this cursor did not come from the same question.",
            hint="Repeat its arguments, or leave the cursor out.",
        )


T = TypeVar("T")


class Pager(Generic[T]):
    def __init__(self, cursor: str | None, *question: object) -> None:
        self.items: list[T] = []
        self.skipped: dict[str, Reason] = {}
        self.incomplete: dict[str, Reason] = {}
        self._cursors = Cursors(*question)
        self.start = self._cursors.decode(cursor)

    def note(self, gap: Gap) -> None:
        (self.incomplete if gap.is_incomplete else self.skipped)[gap.path] = gap.reason

    def whole(self) -> Page[T]:
        return Page(tuple(self.items), None, False, as_skipped(self.skipped), as_skipped(self.incomplete))

    def cut(self, limit: str, place: CursorPosition) -> Page[T]:
        if limit == "max_entries":
            self.incomplete[place.path] = Reason.NOT_REACHED
        gaps = as_skipped(self.skipped), as_skipped(self.incomplete)
        return Page(tuple(self.items), self._cursors.encode(place), True, *gaps, limit)
