"""A text file being edited. Only the characters that an edit changes get new bytes."""

import bisect
import re
from collections.abc import Iterable
from typing import NamedTuple

from treehold._errors import EncodingError, InvalidArgumentError
from treehold._text.diff import diff_lines
from treehold._text.encoding import Decoded, decode
from treehold._text.lines import split_lines, with_line_feeds

_CRLF = re.compile("\r\n")


class Splice(NamedTuple):
    """`Document.text[start:end]` becomes `new`."""

    start: int
    end: int
    new: str


def _shared_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


class Document:
    """`text` has LF for every line ending. Offsets are into it."""

    def __init__(self, decoded: Decoded) -> None:
        self.decoded = decoded
        self.text = with_line_feeds(decoded.text)
        self._crlf = [match.start() - count for count, match in enumerate(_CRLF.finditer(decoded.text))]
        self._is_uniform = len(self._crlf) in (0, self.text.count("\n")) and decoded.exact is decoded.text

    @classmethod
    def of(cls, data: bytes) -> "Document | None":
        decoded = decode(data)
        return None if decoded is None else cls(decoded)

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def spliced(self, splices: Iterable[Splice]) -> bytes:
        """The file's bytes after some splices, which are in order and do not overlap."""
        exact, pieces, at = self.decoded.exact, [], 0
        for whole in splices:
            for start, end, new in self._narrowed(whole):
                pieces += [exact[at : self._real(start)], self._fitted(new, start, end)]
                at = self._real(end)
        return self.decoded.encode("".join([*pieces, exact[at:]]))

    def rewritten(self, text: str) -> bytes:
        if text == self.decoded.text:
            return self.decoded.encode(self.decoded.exact)
        if self.decoded.mark and not self.text.startswith("\ufeff"):
            text = text.removeprefix("\ufeff")
        return self.spliced([Splice(0, len(self.text), self.argument(text))])

    def appended(self, text: str) -> bytes:
        return self.spliced([Splice(len(self.text), len(self.text), self.argument(text))])

    def inserted(self, line: int, text: str) -> bytes:
        """Whole lines, after `line`. A file with no final newline still has none."""
        lines, text = split_lines(self.text), self.argument(text)
        if line > len(lines):
            raise InvalidArgumentError(f"there is no line {line}: the last is {len(lines)}.", path="")
        at = sum(map(len, lines[:line]))
        if text and not text.endswith("\n"):
            text += "\n"
        if text and line and not lines[line - 1].endswith("\n"):
            text = "\n" + with_line_feeds(text)[:-1]
        return self.spliced([Splice(at, at, text)])

    def argument(self, text: str) -> str:
        """New text as a splice takes it. A file with no line ending yet has none to impose."""
        return with_line_feeds(text) if "\n" in self.text else text

    def _real(self, offset: int) -> int:
        return offset + bisect.bisect_left(self._crlf, offset)

    def _narrowed(self, splice: Splice) -> Iterable[Splice]:
        """Leave out what a splice would write back unchanged, so that it keeps its own endings and bytes."""
        start, end, new = splice
        if self._is_uniform:
            yield splice
            return
        old_lines, new_lines = split_lines(self.text[start:end]), split_lines(new)
        offsets = [start]
        for line in old_lines:
            offsets.append(offsets[-1] + len(line))
        for hunk in diff_lines(old_lines, new_lines):
            fresh = new_lines[hunk.new_start : hunk.new_end]
            if len(fresh) == hunk.old_end - hunk.old_start:
                for number, line in enumerate(fresh, hunk.old_start):
                    yield self._trimmed(offsets[number], offsets[number + 1], line)
            else:
                yield self._trimmed(offsets[hunk.old_start], offsets[hunk.old_end], "".join(fresh))

    def _trimmed(self, start: int, end: int, new: str) -> Splice:
        old = self.text[start:end]
        head = _shared_start(old, new)
        tail = _shared_start(old[head:][::-1], new[head:][::-1])
        return Splice(start + head, end - tail, new[head : len(new) - tail])

    def _fitted(self, new: str, start: int, end: int) -> str:
        """New text with the ending of the line that it joins. It must fit the file's encoding."""
        try:
            back = new.encode(self.decoded.codec).decode(self.decoded.codec)
        except UnicodeEncodeError as error:
            raise unencodable_error(self.decoded.encoding, new[error.start]) from None
        if back != new:  # some codecs write the nearest character that they have
            raise unencodable_error(self.decoded.encoding, new[min(_shared_start(new, back), len(new) - 1)])
        if "\0" in new:
            raise EncodingError(
                "a NUL character would make it a binary file.", path="", hint="Write it as bytes."
            )
        if "\n" not in new or not self._crlf:
            return new
        is_between_lines = start == end and self.text[start - 1 : start] == "\n"
        ending = start - 1 if is_between_lines else self.text.find("\n", start)
        ending = self.text.rfind("\n") if ending < 0 else ending
        return new.replace("\n", "\r\n") if self._real(ending + 1) - self._real(ending) == 2 else new


def unencodable_error(encoding: str, character: str) -> EncodingError:
    return EncodingError(
        f"its encoding, {encoding}, cannot hold {character!a} (U+{ord(character):04X}).",
        path="",
        hint="Leave that character out, or write the whole file as bytes in another encoding.",
    )
