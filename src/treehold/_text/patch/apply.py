"""Applying one file's hunks to its bytes."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from treehold._errors import EncodingError, InvalidArgumentError, NoMatchError, TreeholdError
from treehold._text.diff import blob_id
from treehold._text.document import Document, Splice, adds_non_ascii
from treehold._text.encoding import encode_new
from treehold._text.lines import split_lines, with_line_feeds
from treehold._text.patch.model import FilePatch, PatchHunk
from treehold._text.replace import ambiguous, occurrences
from treehold._text.suggest import explain_miss

_MAX_RIVALS = 20
_MIN_BLOB_ID_LENGTH = 7
_EXACT: Callable[[str], str] = str
_FORGIVING: tuple[Callable[[str], str], ...] = (lambda line: line.removesuffix("\n"), str.rstrip)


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
    try:
        splices, is_exact = _splices(document, patch, as_text=True)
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
    return "\0" not in line and (line.isascii() or not any("\udc80" <= each <= "\udcff" for each in line))


class _Bytes(Document):
    """A file as a patch from a program sees it: undecoded, with its CRs and its mark."""

    def __init__(self, data: bytes) -> None:
        self.text = data.decode("utf-8", "surrogateescape")


def _apply_to_bytes(data: bytes, patch: FilePatch) -> bytes | None:
    document, pieces, at = _Bytes(data), [], 0
    try:
        for start, end, new in _splices(document, patch, as_text=False)[0]:
            pieces += [document.text[at:start], new]
            at = end
        return "".join([*pieces, document.text[at:]]).encode("utf-8", "surrogateescape")
    except (TreeholdError, UnicodeError):
        return None


class _Lines:
    """A file's lines, which can be searched for a run of lines in time linear in the file."""

    def __init__(self, text: str, likeness: Callable[[str], str]) -> None:
        self.likeness = likeness
        self._codes: dict[str, str] = {}
        self._coded = "".join(self._code(line) for line in split_lines(text))

    def is_at(self, wanted: list[str], line: int) -> bool:
        return line >= 0 and self._coded.startswith("".join(map(self._code, wanted)), 3 * line)

    def find(self, wanted: list[str], first: int) -> Iterator[int]:
        found = occurrences(self._coded[3 * first :], "".join(map(self._code, wanted)), overlapping=True)
        return (first + at // 3 for at in found)

    def _code(self, line: str) -> str:
        key = self.likeness(line)
        if key not in self._codes:
            self._codes[key] = "\0" + "".join(chr(digit + 1) for digit in divmod(len(self._codes), 50_000))
        return self._codes[key]


def _splices(document: Document, patch: FilePatch, *, as_text: bool) -> tuple[list[Splice], bool]:
    lines = split_lines(document.text)
    offsets = [0, *itertools.accumulate(map(len, lines))]
    views = [_Lines(document.text, likeness) for likeness in (_FORGIVING if as_text else (_EXACT,))]
    splices: list[Splice] = []
    cursor, drift, is_exact = 0, 0, True
    for number, hunk in enumerate(patch.hunks, 1):
        if as_text:
            hunk = PatchHunk(
                [(tag, with_line_feeds(line)) for tag, line in hunk.lines],
                hunk.start,
                hunk.anchors,
                hunk.is_at_end,
            )
        after, *rivals = _past_anchors(lines, hunk, cursor, number) if hunk.anchors else [cursor]
        stated = None if hunk.start is None else [hunk.start + drift, hunk.start]
        view, first = _place(document, views, offsets, hunk, stated, after, f"hunk {number}", explain=as_text)
        for rival in () if hunk.is_at_end else rivals:
            if not hunk.old or next(view.find(hunk.old, rival - 1), first) != first:
                hint = "Put a second @@ line before it that names the class, or give more of the line."
                raise ambiguous(
                    document, [offsets[after - 1], offsets[rival - 1]], hint, f"the anchor of hunk {number}"
                )
        is_exact &= view is views[0]
        cursor, drift = first + len(hunk.old), first - (first if hunk.start is None else hunk.start)
        splices += _changes(lines, offsets, hunk, first)
    splices.sort(key=lambda splice: splice[:2])
    if any(earlier.end > later.start for earlier, later in itertools.pairwise(splices)):
        raise InvalidArgumentError("two hunks change the same lines.", path="")
    return splices, is_exact


def _past_anchors(lines: list[str], hunk: PatchHunk, cursor: int, number: int) -> list[int]:
    """The line after the anchors, for each of the first few lines that the first anchor could mean."""
    first, *rest = hunk.anchors
    ends = [
        n + 1
        for n in (_holding(lines, first, range(cursor, len(lines))) or _holding(lines, first, range(cursor)))
    ]
    missing = first
    for anchor in rest if ends else ():
        missing, holding = anchor, _holding(lines, anchor, range(ends[0], len(lines)))
        ends = sorted({n + 1 for end in ends for n in [next((n for n in holding if n >= end), -1)] if n >= 0})
        if not ends:
            break
    if not ends:
        raise NoMatchError(f"hunk {number} comes after {missing[:200]!r}, but no line has that.", path="")
    return ends


def _holding(lines: list[str], anchor: str, places: range) -> list[int]:
    found = [n for n in places if lines[n].strip() == anchor] or [n for n in places if anchor in lines[n]]
    return found[:_MAX_RIVALS]


def _place(
    document: Document,
    views: list[_Lines],
    offsets: list[int],
    hunk: PatchHunk,
    stated: list[int] | None,
    after: int,
    what: str,
    *,
    explain: bool,
) -> tuple[_Lines, int]:
    """The hunk's first line: where the patch says if it is there, or else the one place where it is."""
    old, count = hunk.old, len(offsets) - 1
    if not old:
        first = stated[0] if stated else after if hunk.anchors and not hunk.is_at_end else count
        if not 0 <= first <= count:
            raise NoMatchError(f"{what} adds lines after line {first}, but the last is {count}.", path="")
        return views[0], first
    for view in views:
        for first in [count - len(old)] if hunk.is_at_end else stated or []:
            if view.is_at(old, first):
                return view, first
        if hunk.anchors:
            # The anchor's own line is often repeated as context.
            places = list(itertools.islice(view.find(old, after), 1)) or [after - 1] * view.is_at(
                old, after - 1
            )
        else:
            places = [] if stated else list(view.find(old, after))
            places = places or list(view.find(old, 0))
        if len(places) > 1:
            raise ambiguous(
                document,
                [offsets[each] for each in places],
                "Add more lines of context.",
                f"the context of {what}",
            )
        if places:
            return view, places[0]
    raise (
        explain_miss(document, "".join(old), "".join(hunk.new), f"the context of {what}")
        if explain
        else NoMatchError("")
    )


def _changes(lines: list[str], offsets: list[int], hunk: PatchHunk, at: int) -> Iterator[Splice]:
    """Context is never rewritten. A final newline comes or goes only if the hunk says that it does."""
    speaks_of_ending = any(not line.endswith("\n") for _, line in hunk.lines)
    for is_context, run in itertools.groupby(hunk.lines, lambda pair: pair[0] == " "):
        pairs = list(run)
        end = at + sum(tag != "+" for tag, _ in pairs)
        start, new = offsets[at], "".join(line for tag, line in pairs if tag == "+")
        if not is_context:
            if (
                end == len(lines)
                and lines
                and not lines[-1].endswith("\n")
                and (at == end or not speaks_of_ending)
            ):
                is_only_removal = not new and at > 0
                start, new = start - is_only_removal, ("\n" * (at == end) + new).removesuffix("\n")
            elif end < len(lines) and new and not new.endswith("\n"):
                new += "\n"
            yield Splice(start, offsets[end], new)
        at = end
