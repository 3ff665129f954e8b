"""`workspace_read`: a file as numbered lines, as a notebook's cells, as text from a byte offset, or as an image."""

import itertools
import re
from typing import NamedTuple

from treehold._errors import errors_at
from treehold._read.files import content_of
from treehold._text.encoding import check_encoding
from treehold._text.lines import split_lines
from treehold._text.notebook import Notebook, is_notebook_name
from treehold._workspace.tool_support import locate
from treehold.tools._call import Call
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._fitting import encodable
from treehold.tools._notebook_view import notebook_view
from treehold.tools._results import ENCODING_ADVICE, NOTEBOOK_ADVICE, Image, ToolResult

CUT_MARK = re.compile(
    r"\[\d+ more characters: read this line alone, or from offset=\d+\]"
    r"|\[Cut (?:after line|at byte) \d+ of \d+\. Go on with \w+=[^\n]{1,24}\.\]"
)
"""Matches what a result puts where it has left out a part of the file."""

_MAX_FILE_BYTES = 256 << 20
_MAX_LINE_LENGTH = 2000
_IMAGE_SIGNATURES = {
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}


class _Presentation(NamedTuple):
    """How each page of a file is shown, and what it says about that."""

    fields: Json
    lines: list[str]
    is_numbered: bool = True
    """A notebook's view is not, because no edit takes its line numbers."""

    def text(self, shown: list[str], first: int) -> list[str]:
        """Return the lines of a page as they are in the text of a result."""
        bare = [line.removesuffix("\n").removesuffix("\r") for line in shown]
        return [f"{number}\t{line}" for number, line in enumerate(bare, first)] if self.is_numbered else bare


def read(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_read`, and note which version of the file the model has seen."""
    path = call.path(arguments["path"])
    at = arguments.get("at")
    offset = arguments.get("offset")
    first = max(arguments.get("start_line", 1), 1)
    last = arguments.get("end_line")
    if offset is not None and ("start_line" in arguments or "end_line" in arguments):
        raise ToolError("invalid_arguments", "Give either a line range or an offset.")
    encoding = arguments.get("encoding") or None
    check_encoding(encoding)

    resolved, _ = locate(call.files, path, follow=True)
    data = _read_bytes(call, path, resolved, at)
    media_type = _media_type(data)
    with errors_at(path):
        # Some models fill in every argument, so an encoding must not keep them from seeing an image.
        content = content_of(data, None if media_type else encoding)
    call.touch(path)

    text = content.text or ""
    presentation = _encoding_note(content.encoding, was_given=encoding is not None)
    is_raw = arguments.get("raw", False)
    notebook = Notebook.of(text) if is_notebook_name(path) and not is_raw else None
    if notebook is not None:
        text = encodable(notebook_view(notebook))
        presentation = _notebook_note(len(notebook.cells))

    lines = split_lines(text)
    is_whole = True
    if content.text is not None:
        _check_range(text, len(lines), first, last, offset, presentation)
        is_whole = first == 1 and not offset and (last is None or last >= len(lines))
    # Reading a part does not make up for a change since an earlier read, which may lie in the rest.
    if at is None and (is_whole or resolved not in call.read_tracker.versions()):
        call.read_tracker.note_read(resolved, content.version, len(data), named=path)

    if media_type:
        return _image_result(call, path, Image(media_type, data))
    if content.text is None:
        raise ToolError("illegal_byte_sequence", f"It is a binary file of {len(data)} bytes.", path)
    if offset is None:
        return _lines_result(call, lines, first, last, presentation, clips=not is_raw and first != last)
    if 0 < offset <= len(lines) and offset not in call.memory.offsets:
        hint = f"offset counts bytes. For line {offset}, pass start_line={offset} instead."
        presentation = presentation._replace(
            fields=presentation.fields | {"hints": [hint]}, lines=[*presentation.lines, f"[hint: {hint}]"]
        )
    return _offset_result(call, text.encode(), offset, presentation, call.budget)


def _notebook_note(cell_count: int) -> _Presentation:
    line = f"[A notebook of {cell_count} cells. {NOTEBOOK_ADVICE}]"
    return _Presentation({"cells": cell_count, "hints": [NOTEBOOK_ADVICE]}, [line], is_numbered=False)


def _encoding_note(encoding: str | None, *, was_given: bool) -> _Presentation:
    """Return the note for a file's encoding. It is empty for UTF-8, which goes without saying."""
    if encoding in ("utf-8", "utf-8-sig"):
        return _Presentation({}, [])
    advice = "Pass it with each read and edit." if was_given else ENCODING_ADVICE
    return _Presentation({"encoding": encoding}, [f"[Encoding: {encoding}. {advice}]"])


def _read_bytes(call: Call, path: str, resolved: str, at: str | None) -> bytes:
    try:
        data = call.files.read_bytes(path, length=_MAX_FILE_BYTES + 1, at=at)
    except FileNotFoundError:
        if at is None:
            call.read_tracker.forget(resolved)  # The model now knows that the file is gone.
        raise
    if len(data) > _MAX_FILE_BYTES:
        raise ToolError("limit_exceeded", "The file is too large to read.", path)
    return data


def _check_range(
    text: str, line_count: int, first: int, last: int | None, offset: int | None, presentation: _Presentation
) -> None:
    if first > max(line_count, 1) or (last is not None and last < first):
        message = f"That range is empty. The file has {line_count} lines."
        if not presentation.is_numbered:
            message += " Those are the lines of its cells. Pass raw for those of its JSON."
        raise ToolError("invalid_arguments", message)
    if offset:
        end = len(text.encode())
        if offset > end:
            raise ToolError("invalid_arguments", f"The offset is past the end, which is at {end}.")


def _media_type(data: bytes) -> str | None:
    """Return the media type of an image that models can view, or None for any other file."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    for signature, media_type in _IMAGE_SIGNATURES.items():
        # A text file may begin with "GIF89a" too, but it has no NUL.
        if data.startswith(signature) and b"\0" in data:
            return media_type
    return None


def _image_result(call: Call, path: str, image: Image) -> ToolResult:
    size = len(image.data)
    if size > call.image_budget:
        raise ToolError(
            "limit_exceeded",
            f"The image has {size} bytes, and the most is {call.image_budget}. Make a smaller copy, and read that.",
            path,
        )
    data = {"media_type": image.media_type, "size": size}
    return ToolResult(data, f"[{image.media_type}, {size} bytes]", image)


def _lines_result(
    call: Call, lines: list[str], first: int, last: int | None, presentation: _Presentation, *, clips: bool
) -> ToolResult:
    """Return as many lines of a range as fit. If not even the first does, return a part of it.

    With `clips`, only the start of a very long line is shown, so that it does not crowd out the lines after it.
    """
    range_length = len(lines[first - 1 : last])
    wanted, clipped = _candidate_lines(lines, first, last, call.budget, clips=clips)

    def build(count: int) -> ToolResult:
        shown = wanted[:count]
        end = first + count - 1
        data: Json = {
            "content": "".join(shown),
            "start_line": first,
            "end_line": end,
            "total_lines": len(lines),
        }
        clipped_here = [{"line": number, "offset": clipped[number]} for number in clipped if number <= end]
        if clipped_here:
            data["clipped_lines"] = clipped_here
        text = presentation.text(shown, first)
        if count < range_length:
            data |= {"truncated": True, "next_line": end + 1}
            text.append(f"[Cut after line {end} of {len(lines)}. Go on with start_line={end + 1}.]")
        text = text or ["[The file is empty.]"]
        return ToolResult(data | presentation.fields, "\n".join(text + presentation.lines))

    # If the last line is all that is left, the page can end inside it, and needs no mark.
    is_clipped_at_end = first == len(lines) and bool(clipped)
    if is_clipped_at_end or (wanted and not call.fits(build(1))):
        offset = _size_in_utf8(lines[: first - 1])
        max_length = _MAX_LINE_LENGTH if is_clipped_at_end else call.budget
        return _offset_result(call, "".join(lines).encode(), offset, presentation, max_length)
    call.memory.offsets.update(clipped.values())
    return build(call.count_that_fits(len(wanted), build))


def _candidate_lines(
    lines: list[str], first: int, last: int | None, budget: int, *, clips: bool
) -> tuple[list[str], dict[int, int]]:
    """Return the lines of a range until they overrun the budget, so that the search for how many fit is short.

    Returns:
        The lines as they are shown, and for the number of each clipped one, the offset of the rest of it.
    """
    candidates = []
    clipped = {}
    offset = _size_in_utf8(lines[: first - 1])
    for number, line in enumerate(itertools.islice(lines, first - 1, last), first):
        shown = line
        length = len(line.rstrip("\r\n"))
        if clips and length > _MAX_LINE_LENGTH:
            start = line[:_MAX_LINE_LENGTH]
            clipped[number] = offset + len(start.encode())
            omitted = length - _MAX_LINE_LENGTH
            mark = f"[{omitted} more characters: read this line alone, or from offset={clipped[number]}]"
            shown = f"{start} {mark}{line[length:]}"
        candidates.append(shown)
        offset += len(line.encode())
        budget -= len(shown)
        if budget < 0:
            break
    return candidates, clipped


def _size_in_utf8(lines: list[str]) -> int:
    return len("".join(lines).encode())


def _offset_result(
    call: Call, utf8: bytes, offset: int, presentation: _Presentation, max_length: int
) -> ToolResult:
    """Return as much text from an offset on as fits, up to `max_length` characters.

    Offsets count the bytes of the text as UTF-8, whatever the file's encoding. That makes it possible to
    find where a character starts, so that a page never begins or ends inside one.
    """
    while 0 < offset < len(utf8) and _is_continuation_byte(utf8[offset]):
        offset -= 1
    rest = utf8[offset : offset + call.budget].decode("utf-8", "ignore")[:max_length]
    first = utf8.count(b"\n", 0, offset) + 1

    def build(length: int) -> ToolResult:
        shown = rest[:length]
        end = offset + len(shown.encode())
        data: Json = {"content": shown, "offset": offset, "start_line": first, "total_bytes": len(utf8)}
        text = presentation.text(split_lines(shown), first)
        if end < len(utf8):
            data |= {"truncated": True, "next_offset": end}
            text.append(f"[Cut at byte {end} of {len(utf8)}. Go on with offset={end}.]")
        text = text or ["[Nothing follows.]"]
        return ToolResult(data | presentation.fields, "\n".join(text + presentation.lines))

    result = build(call.count_that_fits(len(rest), build))
    if "next_offset" in result.data:
        call.memory.offsets.add(result.data["next_offset"])
    return result


def _is_continuation_byte(byte: int) -> bool:
    return byte & 0xC0 == 0x80
