"""`workspace_read`: a file as numbered lines, as text from a byte offset, or as an image."""

from typing import NamedTuple

from treehold._errors import errors_at
from treehold._read.files import content_of
from treehold._text.encoding import check_encoding
from treehold._text.lines import split_lines
from treehold._workspace.tool_support import locate
from treehold.tools._call import MAX_BYTES, Call
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._results import ENCODING_ADVICE, Image, ToolResult

_MAX_FILE_BYTES = 256 << 20
_IMAGE_OVERHEAD = 500
"""Enough bytes for all of an image's result but the image."""
_IMAGE_SIGNATURES = {
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}


class _EncodingNote(NamedTuple):
    """What each page of a file says about its encoding."""

    fields: Json
    lines: list[str]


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

    lines = split_lines(content.text or "")
    is_whole = True
    if content.text is not None:
        _check_range(content.text, len(lines), first, last, offset)
        is_whole = first == 1 and not offset and (last is None or last >= len(lines))
    # Reading a part does not make up for a change since an earlier read, which may lie in the rest.
    if at is None and (is_whole or resolved not in call.read_tracker.versions()):
        call.read_tracker.note_read(resolved, content.version, len(data), named=path)

    if media_type:
        return _image_result(call, path, Image(media_type, data))
    if content.text is None:
        raise ToolError("illegal_byte_sequence", f"It is a binary file of {len(data)} bytes.", path)
    note = _encoding_note(content.encoding, was_given=encoding is not None)
    if offset is not None:
        return _offset_result(call, content.text.encode(), offset, note)
    return _lines_result(call, lines, first, last, note)


def _encoding_note(encoding: str | None, *, was_given: bool) -> _EncodingNote:
    """Return the note for a file's encoding. It is empty for UTF-8, which goes without saying."""
    if encoding in ("utf-8", "utf-8-sig"):
        return _EncodingNote({}, [])
    advice = "Pass it with each read and edit." if was_given else ENCODING_ADVICE
    return _EncodingNote({"encoding": encoding}, [f"[Encoding: {encoding}. {advice}]"])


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


def _check_range(text: str, line_count: int, first: int, last: int | None, offset: int | None) -> None:
    if first > max(line_count, 1) or (last is not None and last < first):
        raise ToolError("invalid_arguments", f"That range is empty. The file has {line_count} lines.")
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
    data = {"media_type": image.media_type, "size": size}
    result = ToolResult(data, f"[{image.media_type}, {size} bytes]", image)
    if not call.fits(result):
        needed = size * 4 // 3 + _IMAGE_OVERHEAD  # Base64 makes four bytes of three.
        raise ToolError(
            "limit_exceeded", f"The image needs max_bytes over {needed}; the most is {MAX_BYTES}.", path
        )
    return result


def _lines_result(
    call: Call, lines: list[str], first: int, last: int | None, note: _EncodingNote
) -> ToolResult:
    """Return as many whole lines of a range as fit. If not even the first does, return a part of it."""
    wanted = lines[first - 1 : last]

    def build(count: int) -> ToolResult:
        shown = wanted[:count]
        end = first + count - 1
        data: Json = {
            "content": "".join(shown),
            "start_line": first,
            "end_line": end,
            "total_lines": len(lines),
        }
        numbered = [
            f"{number}\t" + line.removesuffix("\n").removesuffix("\r")
            for number, line in enumerate(shown, first)
        ]
        if count < len(wanted):
            data |= {"truncated": True, "next_line": end + 1}
            numbered.append(f"[Cut after line {end} of {len(lines)}. Go on with start_line={end + 1}.]")
        text = "\n".join(numbered) or "[The file is empty.]"
        return ToolResult(data | note.fields, "\n".join([text, *note.lines]))

    if wanted and not call.fits(build(1)):
        offset = len("".join(lines[: first - 1]).encode())
        return _offset_result(call, "".join(lines).encode(), offset, note)
    return build(call.count_that_fits(_count_within(wanted, call.budget), build))


def _count_within(lines: list[str], budget: int) -> int:
    """Return a cheap upper bound on how many lines fit, so that the search for the number is short."""
    size = 0
    for count, line in enumerate(lines):
        size += len(line)
        if size > budget:
            return count
    return len(lines)


def _offset_result(call: Call, utf8: bytes, offset: int, note: _EncodingNote) -> ToolResult:
    """Return as much text from an offset on as fits.

    Offsets count the bytes of the text as UTF-8, whatever the file's encoding. That makes it possible to
    find where a character starts, so that a page never begins or ends inside one.
    """
    while 0 < offset < len(utf8) and _is_continuation_byte(utf8[offset]):
        offset -= 1
    rest = utf8[offset : offset + call.budget].decode("utf-8", "ignore")
    first = utf8.count(b"\n", 0, offset) + 1

    def build(length: int) -> ToolResult:
        shown = rest[:length]
        end = offset + len(shown.encode())
        data: Json = {"content": shown, "offset": offset, "start_line": first, "total_bytes": len(utf8)}
        numbered = [
            f"{number}\t" + line.removesuffix("\n") for number, line in enumerate(split_lines(shown), first)
        ]
        if end < len(utf8):
            data |= {"truncated": True, "next_offset": end}
            numbered.append(f"[Cut at byte {end} of {len(utf8)}. Go on with offset={end}.]")
        text = "\n".join(numbered) or "[Nothing follows.]"
        return ToolResult(data | note.fields, "\n".join([text, *note.lines]))

    return build(call.count_that_fits(len(rest), build))


def _is_continuation_byte(byte: int) -> bool:
    return byte & 0xC0 == 0x80
