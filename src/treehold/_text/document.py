"""A text file that is being edited. Only the characters that an edit changes get new bytes."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from treehold._errors import EncodingError, InvalidArgumentError
from treehold._text.diff import common_start, diff_lines
from treehold._text.encoding import (
    Decoded,
    codec_declared_in,
    decode,
    encode_new,
    encode_strictly,
    unencodable_error,
)
from treehold._text.lines import split_lines, with_line_feeds

_CRLF = re.compile("\r\n")
_NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+")


class Splice(NamedTuple):
    """One change to a document: `Document.text[start:end]` becomes `new`."""

    start: int
    end: int
    new: str


class Document:
    """The text of a file, with methods that return the file's bytes after an edit.

    An edit does not change the text of the document, so each one starts from the original.

    Attributes:
        text: The text, with LF for every line ending. All offsets are into this.
        wrote_guessed_text: Whether any edit has written new non-ASCII text in a guessed encoding.
    """

    def __init__(self, decoded: Decoded, encoding: str | None = None) -> None:
        """Wrap the result of `decode`. `encoding` is the one that was given to it, if any."""
        self.decoded = decoded
        self.text = with_line_feeds(decoded.text)
        self.wrote_guessed_text = False
        self._given_encoding = encoding
        # The offset in `text` of each LF that is CRLF in the file.
        self._crlf_offsets = [
            match.start() - count for count, match in enumerate(_CRLF.finditer(decoded.text))
        ]
        has_one_ending = len(self._crlf_offsets) in (0, self.text.count("\n"))
        # If so, text that is written back unchanged gets the bytes that it had.
        self._is_uniform = has_one_ending and decoded.exact is decoded.text

    @classmethod
    def of(cls, data: bytes, encoding: str | None = None) -> "Document | None":
        """Return the document in a file's bytes, or None if the file is binary."""
        decoded = decode(data, encoding)
        return None if decoded is None else cls(decoded, encoding)

    def line_of(self, offset: int) -> int:
        """Return the number of the line that holds an offset, counting from 1."""
        return self.text.count("\n", 0, offset) + 1

    def spliced(self, splices: Iterable[Splice]) -> bytes:
        """Return the file's bytes after some splices, which must be in order and must not overlap."""
        exact = self.decoded.exact
        is_encoding_open = self._is_encoding_open()
        writes_guessed_text = False
        pieces = []
        position = 0
        for splice in splices:
            if self.decoded.is_guessed and adds_non_ascii(self.text[splice.start : splice.end], splice.new):
                writes_guessed_text = True
            for start, end, new in self._changed_parts(splice):
                if not is_encoding_open:
                    encode_strictly(new, self.decoded.codec, self.decoded.encoding)
                pieces.append(exact[position : self._exact_offset(start)])
                pieces.append(self._with_local_endings(new, start, end))
                position = self._exact_offset(end)
        pieces.append(exact[position:])

        edited = "".join(pieces)
        data = (
            encode_new(edited, self._given_encoding) if is_encoding_open and edited else self._encode(edited)
        )
        self.wrote_guessed_text |= writes_guessed_text
        return data

    def rewritten(self, text: str) -> bytes:
        """Return the file's bytes with all of its text replaced.

        Unless an encoding was given, the file is converted if its bytes would contradict the text's declaration.
        """
        if self._given_encoding is None and self._contradicts_declaration_in(text):
            return self.converted(text, None)
        if text == self.decoded.text:
            return self.decoded.encode(self.decoded.exact)
        if self.decoded.mark and not self.text.startswith("\ufeff"):
            text = text.removeprefix("\ufeff")
        return self.spliced([Splice(0, len(self.text), self.normalize_new_text(text))])

    def converted(self, text: str, encoding: str | None) -> bytes:
        """Return the bytes of a new file that holds `text`, but with this file's line endings."""
        old_text = self.decoded.text
        in_utf8 = Document(Decoded(old_text, "utf-8", b"", old_text), "utf-8")
        if self.decoded.mark:
            text = text.removeprefix("\ufeff")
        return encode_new(in_utf8.rewritten(text).decode(), encoding)

    def appended(self, text: str) -> bytes:
        """Return the file's bytes with text added at the end."""
        return self.spliced([Splice(len(self.text), len(self.text), self.normalize_new_text(text))])

    def inserted(self, line: int, text: str) -> bytes:
        """Return the file's bytes with whole lines added after `line`.

        A file with no final newline still has none afterwards.
        """
        lines = split_lines(self.text)
        if line > len(lines):
            raise InvalidArgumentError(f"there is no line {line}: the last is {len(lines)}.", path="")
        text = self.normalize_new_text(text)
        if text and not text.endswith("\n"):
            text += "\n"
        if text and line and not lines[line - 1].endswith("\n"):
            text = "\n" + with_line_feeds(text)[:-1]
        offset = sum(map(len, lines[:line]))
        return self.spliced([Splice(offset, offset, text)])

    def normalize_new_text(self, text: str) -> str:
        """Return a caller's new text as a splice takes it, with LF for every line ending.

        A file that has no line ending yet has none to impose, so there the text keeps its own.
        """
        return with_line_feeds(text) if "\n" in self.text else text

    def _contradicts_declaration_in(self, text: str) -> bool:
        """Return whether a text declares an encoding that this file's bytes are not in."""
        declared = codec_declared_in(text.removeprefix("\ufeff"))
        if declared is None:
            return False
        if declared == self.decoded.codec:
            return self.decoded.has_stray_bytes
        # A mark overrules a declaration, so with one only a change of the declaration asks for a conversion.
        return not self.decoded.mark or declared != codec_declared_in(self.decoded.text)

    def _is_encoding_open(self) -> bool:
        """Return whether no byte of the file depends on its encoding.

        The edited text is then encoded as a new file is, so an edit that adds, changes or removes a
        declaration is written in the encoding that the file declares afterwards.
        """
        if self.decoded.mark:
            return False
        return not self.text or (self._given_encoding is None and self.decoded.exact.isascii())

    def _encode(self, edited: str) -> bytes:
        try:
            return self.decoded.encode(edited)
        except UnicodeEncodeError as error:
            # A few codes stand for a letter and an accent together, and the edit has parted them.
            raise unencodable_error(self.decoded.encoding, error.object[error.start]) from None

    def _exact_offset(self, offset: int) -> int:
        """Turn an offset in `text` into one in `decoded.exact`, which still has its CRs."""
        return offset + bisect.bisect_left(self._crlf_offsets, offset)

    def _changed_parts(self, splice: Splice) -> Iterator[Splice]:
        """Leave out what a splice would write back unchanged, so that it keeps its own endings and bytes."""
        if self._is_uniform:
            yield splice
            return
        old_lines = split_lines(self.text[splice.start : splice.end])
        new_lines = split_lines(splice.new)
        offsets = list(itertools.accumulate(map(len, old_lines), initial=splice.start))
        for block in diff_lines(old_lines, new_lines):
            added = new_lines[block.new_start : block.new_end]
            if len(added) == block.old_end - block.old_start:
                for number, line in enumerate(added, block.old_start):
                    yield from self._changed_characters(offsets[number], offsets[number + 1], line)
            else:
                start, end = offsets[block.old_start], offsets[block.old_end]
                yield from self._changed_characters(start, end, "".join(added))

    def _changed_characters(self, start: int, end: int, new: str) -> Iterator[Splice]:
        """Leave out the unchanged ends of a change, and its unchanged middle if that has unusual bytes."""
        old = self.text[start:end]
        head = common_start(old, new)
        tail = common_start(old[head:][::-1], new[head:][::-1])
        start += head
        end -= tail
        new = new[head : len(new) - tail]
        replaced = slice(self._exact_offset(start), self._exact_offset(end))
        if self.decoded.exact[replaced] == self.decoded.text[replaced]:
            yield Splice(start, end, new)
            return
        for block in diff_lines(self.text[start:end], new):
            yield Splice(start + block.old_start, start + block.old_end, new[block.new_start : block.new_end])

    def _with_local_endings(self, new: str, start: int, end: int) -> str:
        """Return new text with the line ending of the line that it joins. Refuse text with a NUL."""
        if "\0" in new:
            raise EncodingError(
                "a NUL character would make it a binary file.", path="", hint="Write it as bytes."
            )
        if "\n" not in new or not self._crlf_offsets:
            return new
        is_between_lines = start == end and self.text[start - 1 : start] == "\n"
        ending = start - 1 if is_between_lines else self.text.find("\n", start)
        if ending < 0:
            ending = self.text.rfind("\n")
        is_crlf = self._exact_offset(ending + 1) - self._exact_offset(ending) == len("\r\n")
        return new.replace("\n", "\r\n") if is_crlf else new


def adds_non_ascii(old: str, new: str) -> bool:
    """Return whether `new` has a run of non-ASCII characters that `old` lacks."""
    if new.isascii():
        return False
    return not set(_NON_ASCII_RUN.findall(new)) <= set(_NON_ASCII_RUN.findall(old))
