"""Applying one file's hunks to its bytes."""

import dataclasses
from typing import NamedTuple

from treehold._errors import EncodingError, NoMatchError, TreeholdError
from treehold._text.diff import blob_id
from treehold._text.document import Document, adds_non_ascii
from treehold._text.encoding import encode_new
from treehold._text.lines import with_line_feeds
from treehold._text.patch.binary import apply_binary, damaged_error
from treehold._text.patch.locate import APPLIED_HINT, DocumentLocator, Locator
from treehold._text.patch.model import BinaryHunk, FilePatch, PatchHunk

_MIN_BLOB_ID_LENGTH = 7


class Patched(NamedTuple):
    """The result of applying a patch to one file."""

    data: bytes
    is_exact: bool
    """Whether every hunk matched as it was written, and left no choice of place."""
    guessed_encoding: str | None = None
    """The name of the file's encoding, if it was guessed and new non-ASCII text was written in it."""


def apply_patch(data: bytes, patch: FilePatch, encoding: str | None = None) -> Patched:
    """Apply a file's hunks to its bytes.

    A patch from a program holds the file's own bytes, and is applied byte for byte. One from a model
    holds the text that the model was shown, and is applied to the decoded text.
    """
    if patch.binary_hunk is not None:
        return Patched(_apply_binary_hunk(data, patch, patch.binary_hunk), is_exact=True)
    if not patch.hunks:
        return Patched(data, is_exact=True)
    if data and _has_blob_id(b"", patch.old_blob) and not any(hunk.old for hunk in patch.hunks):
        raise NoMatchError("the patch is for an empty file, and it is not empty.", path="", hint=APPLIED_HINT)
    lines = [line for hunk in patch.hunks for _, line in hunk.lines]
    bytewise = _apply_to_bytes(data, patch)
    if bytewise is None:
        _refuse_if_applied(data, patch)
    elif _has_blob_id(bytewise.data, patch.new_blob) or not all(map(_is_plain_text, lines)):
        return bytewise
    elif not data and patch.old_path is None:
        return Patched(_new_file(bytewise.data, patch, encoding), is_exact=True)

    document = Document.of(data, encoding)
    if document is None:
        raise EncodingError("it is a binary file.", path="")
    is_same_as_bytes = document.decoded.codec == "utf-8" or all(map(str.isascii, lines))
    # Where the lines that it quotes show their CRs, the patch means the endings that it gives.
    quotes_endings = any(line.endswith("\r\n") for hunk in patch.hunks for line in hunk.old)
    if bytewise is not None and quotes_endings and is_same_as_bytes:
        return _bytewise_result(bytewise, patch, document)
    hunks = [_without_carriage_returns(hunk) for hunk in patch.hunks]
    locator = DocumentLocator(document, dataclasses.replace(patch, hunks=hunks))
    try:
        splices = locator.splices()
    except NoMatchError:
        if bytewise is None or (encoding is not None and not is_same_as_bytes):
            raise
        return _bytewise_result(bytewise, patch, document)
    patched = document.spliced(splices)
    guessed_encoding = document.decoded.encoding if document.wrote_guessed_text else None
    return Patched(patched, locator.is_exact, guessed_encoding)


def _apply_binary_hunk(data: bytes, patch: FilePatch, hunk: BinaryHunk) -> bytes:
    """Apply a binary patch. It has no context, so the ids in its `index` line must fit both sides."""
    if patch.old_path is not None and not _has_blob_id(data, patch.old_blob):
        _refuse_if_applied(data, patch)
        raise NoMatchError("it is not the file that this binary patch was made from.", path="")
    patched = apply_binary(data, hunk)
    if patch.new_path is not None and not _has_blob_id(patched, patch.new_blob):
        raise damaged_error()
    return patched


def _refuse_if_applied(data: bytes, patch: FilePatch) -> None:
    if patch.old_blob != patch.new_blob and _has_blob_id(data, patch.new_blob):
        raise NoMatchError("it already is what the patch would make it.", path="", hint=APPLIED_HINT)


def _has_blob_id(data: bytes, stated: str) -> bool:
    """Return whether an id from an `index` line proves that it is about these bytes."""
    if len(stated) < _MIN_BLOB_ID_LENGTH:
        return False
    return any(blob_id(data, algorithm).startswith(stated) for algorithm in ("sha1", "sha256"))


def _new_file(utf8: bytes, patch: FilePatch, encoding: str | None) -> bytes:
    """Return the bytes of a file that a patch creates. A git diff holds them already, whatever they declare."""
    if patch.style == "git" and encoding is None:
        return utf8
    return encode_new(utf8.decode(), encoding)


def _bytewise_result(bytewise: Patched, patch: FilePatch, document: Document) -> Patched:
    """Return the result of a patch whose text went into the file as UTF-8."""
    old = "".join(line for hunk in patch.hunks for line in hunk.old)
    new = "".join(line for hunk in patch.hunks for line in hunk.new)
    wrote_guessed_text = document.decoded.is_guessed and adds_non_ascii(old, new)
    return bytewise._replace(guessed_encoding="utf-8" if wrote_guessed_text else None)


def _is_plain_text(line: str) -> bool:
    """Return whether a line has no NUL, and no surrogate that stands for a byte that is not UTF-8."""
    if "\0" in line:
        return False
    return line.isascii() or not any("\udc80" <= character <= "\udcff" for character in line)


def _apply_to_bytes(data: bytes, patch: FilePatch) -> Patched | None:
    """Apply a patch to the undecoded file, with its CRs and its mark. Return None if it does not fit."""
    text = data.decode("utf-8", "surrogateescape")
    pieces = []
    position = 0
    locator = Locator(text, patch)
    try:
        for start, end, new in locator.splices():
            pieces += [text[position:start], new]
            position = end
        pieces.append(text[position:])
        return Patched("".join(pieces).encode("utf-8", "surrogateescape"), locator.is_exact)
    except (TreeholdError, UnicodeError):
        return None


def _without_carriage_returns(hunk: PatchHunk) -> PatchHunk:
    return dataclasses.replace(hunk, lines=[(tag, with_line_feeds(line)) for tag, line in hunk.lines])
