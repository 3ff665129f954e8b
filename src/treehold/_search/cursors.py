"""Where a cut result goes on."""

import base64
import os
from typing import NamedTuple

from treehold._errors import InvalidArgumentError
from treehold._store.objects import object_id


class Place(NamedTuple):
    path: str = ""
    """The first that has not been dealt with."""
    matches: int = 0
    """How many of its matches have been."""


class Cursors:
    """A cursor is good only for the question that it came from."""

    def __init__(self, *question: object) -> None:
        self._tag = object_id(ascii(question).encode()).hex()[:6].encode()

    def encode(self, place: Place) -> str:
        data = b"%s:%d:%s" % (self._tag, place.matches, os.fsencode(place.path))
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    def decode(self, cursor: str | None) -> Place:
        if cursor is None:
            return Place()
        try:
            tag, matches, path = base64.urlsafe_b64decode(cursor + "==").split(b":", 2)
            if tag == self._tag and 0 <= int(matches) < 1 << 62:
                return Place(os.fsdecode(path), int(matches))
        except (ValueError, TypeError):
            pass
        raise InvalidArgumentError(
            "this cursor did not come from the same question.",
            hint="Repeat its arguments, or leave the cursor out.",
        )
