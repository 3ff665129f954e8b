"""Applying one file's hunks to its bytes."""

import bisect
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from treehold._errors import (
    AmbiguousMatchError,
    EncodingError,
    InvalidArgumentError,
    NoMatchError,
    TreeholdError,
)
from treehold._text.diff import blob_id
from treehold._text.document import Document, Splice, adds_non_ascii
from treehold._text.encoding import encode_new
from treehold._text.lines import split_lines, with_line_feeds
from treehold._text.patch.model import FilePatch, PatchHunk
from treehold._text.replace import ambiguous_error, occurrences
from treehold._text.suggest import no_match_error

_MAX_ANCHOR_MATCHES = 20
_MIN_BLOB_ID_LENGTH = 7


class Patched(NamedTuple):
    """The result of applying a patch to one file."""

    data: bytes
    is_exact: bool
    """Whether every hunk matched without forgiving trailing whitespace."""
    guessed_encoding: str | None = None
    """The name of the file's encoding, if it was guessed and new non-ASCII text was written in it."""


def apply_patch(data: bytes, patch: FilePatch, encoding: str | None = None) -> Patched:
    """Apply a file's hunks to its bytes.

    A patch from a program holds the file's own bytes, and is applied byte for byte. One from a model
    holds the text that the model was shown, and is applied to the decoded text.
    """
    if not patch.hunks:
        return Patched(data, is_exact=True)
    lines = [line for hunk in patch.hunks for _, line in hunk.lines]
    bytewise = _apply_to_bytes(data, patch)
    if bytewise is not None:
        if _has_stated_blob_id(bytewise, patch) or not all(map(_is_plain_text, lines)):
            return Patched(bytewise, is_exact=True)
        if not data and patch.old_path is None:
            return Patched(_new_file(bytewise, patch, encoding), is_exact=True)

    document = Document.of(data, encoding)
    if document is None:
        raise EncodingError("it is a binary file.", path="")
    is_same_as_bytes = document.decoded.codec == "utf-8" or all(map(str.isascii, lines))
    # Where the lines that it quotes show their CRs, the patch means the endings that it gives.
    quotes_endings = any(line.endswith("\r\n") for hunk in patch.hunks for line in hunk.old)
    if bytewise is not None and quotes_endings and is_same_as_bytes:
        return _bytewise_result(bytewise, patch, document)
    hunks = [_without_carriage_returns(hunk) for hunk in patch.hunks]
    try:
        splices, is_exact = _DocumentLocator(document).splices(hunks)
    except NoMatchError:
        if bytewise is None or (encoding is not None and not is_same_as_bytes):
            raise
        return _bytewise_result(bytewise, patch, document)
    patched = document.spliced(splices)
    return Patched(patched, is_exact, document.decoded.encoding if document.wrote_guessed_text else None)


def _has_stated_blob_id(data: bytes, patch: FilePatch) -> bool:
    """Return whether the patch's `index` line proves that these bytes are the result that it means."""
    return len(patch.new_blob) >= _MIN_BLOB_ID_LENGTH and blob_id(data).startswith(patch.new_blob)


def _new_file(utf8: bytes, patch: FilePatch, encoding: str | None) -> bytes:
    """Return the bytes of a file that a patch creates. A git diff holds them already, whatever they declare."""
    if patch.style == "git" and encoding is None:
        return utf8
    return encode_new(utf8.decode(), encoding)


def _bytewise_result(data: bytes, patch: FilePatch, document: Document) -> Patched:
    """Return the result of a patch whose text went into the file as UTF-8."""
    old = "".join(line for hunk in patch.hunks for line in hunk.old)
    new = "".join(line for hunk in patch.hunks for line in hunk.new)
    wrote_guessed_text = document.decoded.is_guessed and adds_non_ascii(old, new)
    return Patched(data, is_exact=True, guessed_encoding="utf-8" if wrote_guessed_text else None)


def _is_plain_text(line: str) -> bool:
    """Return whether a line has no NUL, and no surrogate that stands for a byte that is not UTF-8."""
    if "\0" in line:
        return False
    return line.isascii() or not any("\udc80" <= character <= "\udcff" for character in line)


def _apply_to_bytes(data: bytes, patch: FilePatch) -> bytes | None:
    """Apply a patch to the undecoded file, with its CRs and its mark. Return None if it does not fit."""
    text = data.decode("utf-8", "surrogateescape")
    pieces = []
    position = 0
    try:
        splices, _ = _Locator(text).splices(patch.hunks)
        for start, end, new in splices:
            pieces += [text[position:start], new]
            position = end
        pieces.append(text[position:])
        return "".join(pieces).encode("utf-8", "surrogateescape")
    except (TreeholdError, UnicodeError):
        return None


class _LineIndex:
    """A file's lines, which can be searched for a run of lines in time linear in the file.

    Each line is replaced by a short code, the same for lines that count as equal, and the search is
    made in the string of codes. A code is a NUL and two other characters, so a match of codes
    always starts at the start of one.
    """

    _CODE_LENGTH = 3
    _CODE_BASE = 50_000

    def __init__(self, lines: list[str], normalize: Callable[[str], str]) -> None:
        self._normalize = normalize
        self._codes: dict[str, str] = {}
        self._coded = self._encode(lines)

    def is_at(self, wanted: list[str], line: int) -> bool:
        """Return whether a run of lines starts at this index."""
        return line >= 0 and self._coded.startswith(self._encode(wanted), self._CODE_LENGTH * line)

    def find(self, wanted: list[str], first: int) -> Iterator[int]:
        """Yield the indexes, from `first` on, at which a run of lines starts."""
        offsets = occurrences(
            self._coded[self._CODE_LENGTH * first :], self._encode(wanted), overlapping=True
        )
        return (first + offset // self._CODE_LENGTH for offset in offsets)

    def _encode(self, lines: list[str]) -> str:
        return "".join(map(self._code, lines))

    def _code(self, line: str) -> str:
        key = self._normalize(line)
        if key not in self._codes:
            high, low = divmod(len(self._codes), self._CODE_BASE)
            self._codes[key] = "\0" + chr(high + 1) + chr(low + 1)
        return self._codes[key]


class _Locator:
    """The search for where hunks belong in a text, whose lines they must quote exactly."""

    _NORMALIZERS: tuple[Callable[[str], str], ...] = (str,)
    """The forms in which lines are compared, strictest first."""

    def __init__(self, text: str) -> None:
        self._lines = split_lines(text)
        self._offsets = [0, *itertools.accumulate(map(len, self._lines))]
        self._indexes = [_LineIndex(self._lines, normalize) for normalize in self._NORMALIZERS]

    def splices(self, hunks: list[PatchHunk]) -> tuple[list[Splice], bool]:
        """Return the splices that make the hunks' changes, and whether all matched in the strictest form."""
        splices: list[Splice] = []
        is_exact = True
        cursor = 0  # The line after the previous hunk.
        drift = 0  # How far the previous hunk was from where it said that it was.
        for number, hunk in enumerate(hunks, 1):
            after, *other_anchors = self._lines_after_anchors(hunk, cursor, number)
            stated = [] if hunk.start is None else [hunk.start + drift, hunk.start]
            index, first = self._locate(hunk, stated, after, number)
            if not hunk.is_at_end:
                self._check_anchors_agree(hunk, index, first, after, other_anchors, number)
            is_exact &= index is self._indexes[0]
            cursor = first + len(hunk.old)
            drift = 0 if hunk.start is None else first - hunk.start
            splices += self._changes(hunk, first)
        splices.sort(key=lambda splice: (splice.start, splice.end))
        if any(earlier.end > later.start for earlier, later in itertools.pairwise(splices)):
            raise InvalidArgumentError("two hunks change the same lines.", path="")
        return splices, is_exact

    def _lines_after_anchors(self, hunk: PatchHunk, cursor: int, number: int) -> list[int]:
        """Return the line after a hunk's anchors, for each of the first few lines that the first could mean.

        For a hunk that has no anchors, return just `cursor`.
        """
        if not hunk.anchors:
            return [cursor]
        ends: list[int] = []
        for anchor in hunk.anchors:
            if ends:
                matches = self._lines_with(anchor, range(ends[0], len(self._lines)))
                # Each reading goes on to the first match that follows it, if there is one.
                following = {bisect.bisect_left(matches, end) for end in ends}
                matches = [line for rank, line in enumerate(matches) if rank in following]
            else:
                matches = self._lines_with(anchor, range(cursor, len(self._lines)))
                matches = matches or self._lines_with(anchor, range(cursor))
            if not matches:
                raise NoMatchError(
                    f"hunk {number} comes after {anchor[:200]!r}, but no line has that.", path=""
                )
            ends = [line + 1 for line in matches]
        return ends

    def _lines_with(self, anchor: str, candidates: range) -> list[int]:
        """Return the first few lines that are the anchor or, if none is, that hold it."""
        lines = self._lines
        matches = [line for line in candidates if lines[line].strip() == anchor]
        matches = matches or [line for line in candidates if anchor in lines[line]]
        return matches[:_MAX_ANCHOR_MATCHES]

    def _check_anchors_agree(
        self, hunk: PatchHunk, index: _LineIndex, first: int, after: int, others: list[int], number: int
    ) -> None:
        """Refuse a hunk that another reading of its anchors would put somewhere other than at `first`."""
        for other in others:
            if not hunk.old or next(index.find(hunk.old, other - 1), first) != first:
                hint = "Put a second @@ line before it that names the class, or give more of the line."
                raise self._ambiguous_error([after - 1, other - 1], hint, f"the anchor of hunk {number}")

    def _locate(self, hunk: PatchHunk, stated: list[int], after: int, number: int) -> tuple[_LineIndex, int]:
        """Return the index that has a hunk, and its first line.

        That is where the patch says, if the hunk is there, or else the one position where it is.
        """
        old = hunk.old
        if not old:
            return self._indexes[0], self._insertion_line(hunk, stated, after, number)
        what = f"the context of hunk {number}"
        expected = [len(self._lines) - len(old)] if hunk.is_at_end else stated
        for index in self._indexes:
            for first in expected:
                if index.is_at(old, first):
                    return index, first
            if hunk.anchors:
                matches = list(itertools.islice(index.find(old, after), 1))
                # The anchor's own line is often repeated as context.
                if not matches and index.is_at(old, after - 1):
                    matches = [after - 1]
            else:
                matches = [] if stated else list(index.find(old, after))
                matches = matches or list(index.find(old, 0))
            if len(matches) > 1:
                raise self._ambiguous_error(matches, "Add more lines of context.", what)
            if matches:
                return index, matches[0]
        raise self._no_match_error(hunk, what)

    def _insertion_line(self, hunk: PatchHunk, stated: list[int], after: int, number: int) -> int:
        """Return where a hunk goes that quotes no line of the file."""
        count = len(self._lines)
        if stated:
            first = stated[0]
        elif hunk.anchors and not hunk.is_at_end:
            first = after
        else:
            first = count
        if not 0 <= first <= count:
            raise NoMatchError(
                f"hunk {number} adds lines after line {first}, but the last is {count}.", path=""
            )
        return first

    def _changes(self, hunk: PatchHunk, first: int) -> Iterator[Splice]:
        """Yield a splice for each run of added and removed lines. Context is never rewritten."""
        mentions_final_newline = any(not line.endswith("\n") for _, line in hunk.lines)
        for is_context, run in itertools.groupby(hunk.lines, lambda tagged: tagged[0] == " "):
            tagged_lines = list(run)
            end = first + sum(tag != "+" for tag, _ in tagged_lines)
            if not is_context:
                new = "".join(line for tag, line in tagged_lines if tag == "+")
                yield self._splice(first, end, new, mentions_final_newline=mentions_final_newline)
            first = end

    def _splice(self, first: int, end: int, new: str, *, mentions_final_newline: bool) -> Splice:
        """Replace some lines. A final newline comes or goes only if the hunk says that it does."""
        lines = self._lines
        start = self._offsets[first]
        is_insertion = first == end
        reaches_unended_line = end == len(lines) and bool(lines) and not lines[-1].endswith("\n")
        if reaches_unended_line and (is_insertion or not mentions_final_newline):
            if not new and first > 0:
                start -= 1  # The line before becomes the last, and so loses its ending.
            if is_insertion:
                new = "\n" + new
            new = new.removesuffix("\n")
        elif end < len(lines) and new and not new.endswith("\n"):
            new += "\n"
        return Splice(start, self._offsets[end], new)

    # The attempt on the bytes is only a trial, so no time is spent on explaining why it failed.

    def _ambiguous_error(self, lines: list[int], hint: str, what: str) -> TreeholdError:
        return AmbiguousMatchError(f"{what} occurs more than once.", path="", hint=hint)

    def _no_match_error(self, hunk: PatchHunk, what: str) -> TreeholdError:
        return NoMatchError(f"{what} was not found.", path="")


class _DocumentLocator(_Locator):
    """The search in decoded text, which forgives line endings and then trailing whitespace."""

    _NORMALIZERS = (lambda line: line.removesuffix("\n"), str.rstrip)

    def __init__(self, document: Document) -> None:
        super().__init__(document.text)
        self._document = document

    def _ambiguous_error(self, lines: list[int], hint: str, what: str) -> TreeholdError:
        return ambiguous_error(self._document, [self._offsets[line] for line in lines], hint, what)

    def _no_match_error(self, hunk: PatchHunk, what: str) -> TreeholdError:
        return no_match_error(self._document, "".join(hunk.old), "".join(hunk.new), what)


def _without_carriage_returns(hunk: PatchHunk) -> PatchHunk:
    return dataclasses.replace(hunk, lines=[(tag, with_line_feeds(line)) for tag, line in hunk.lines])
