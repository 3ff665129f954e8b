"""What a review leaves behind: marks, rejections and comments. They are one file in the store's directory."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from treehold import CorruptStoreError
from treehold._posix.locks import FileLocks

_FILE_NAME = "review.json"
_MAX_MARKS = 100_000

DiffLayout = Literal["unified", "split"]
DiffSide = Literal["old", "new"]


class Comment(msgspec.Struct):
    """A remark on a line of a diff."""

    id: str
    text: str
    path: str
    """With escapes for any bytes that are not UTF-8."""
    side: DiffSide
    line: int
    quote: str
    """The line's text."""
    scope: str
    """The query of the review in which it was written."""
    author: str | None = None
    """The conversation that it can be sent to."""
    message: str | None = None
    """Once it has been sent, the id of the message that holds it."""


class Notes(msgspec.Struct):
    """All that is remembered. Each mapping has its oldest entries first."""

    kept: dict[str, bool] = {}
    """The marks of the hunks that have been reviewed and kept."""
    rejections: dict[str, list[str]] = {}
    """For a hunk that was rejected in a review, the steps that took it back."""
    comments: list[Comment] = []
    reviewed_through: str | None = None
    """The checkpoint that was made when the last review was finished."""
    layout: DiffLayout = "unified"


class NotesFile:
    """The saved notes. Several processes can share them."""

    def __init__(self, store: Path) -> None:
        self._path = store / _FILE_NAME
        self._locks = FileLocks(str(store / "locks"))
        self._cached = (b"", Notes())

    def read(self) -> Notes:
        """Return the notes, which the caller must not change."""
        data = self._bytes()
        cached = self._cached
        if data != cached[0]:
            cached = self._cached = (data, self._decode(data))
        return cached[1]

    @contextlib.contextmanager
    def editing(self) -> Iterator[Notes]:
        """Give the notes to a `with` block, and save them if it ends without an error."""
        with self._locks.hold("review"):
            notes = self._decode(self._bytes())
            yield notes
            for marks in (notes.kept, notes.rejections):
                for mark in list(marks)[:-_MAX_MARKS]:
                    del marks[mark]
            temporary = self._path.with_suffix(".new")
            with temporary.open("wb") as file:
                file.write(msgspec.json.encode(notes))
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(self._path)

    def _bytes(self) -> bytes:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return b""

    def _decode(self, data: bytes) -> Notes:
        try:
            return msgspec.json.decode(data, type=Notes) if data else Notes()
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise CorruptStoreError(
                f"the marks and comments of reviews cannot be read: {error}.",
                hint=f"Correct or delete {self._path}. Your files and their history are not affected.",
            ) from None


def storable(text: str) -> str:
    """Return text that JSON can hold, although it has a name that is not UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode()
