"""`workspace_read`."""

from treehold._read.files import content_of
from treehold._text.lines import split_lines
from treehold._workspace.internal import locate
from treehold.tools._call import Call
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._results import Image, ToolResult

_MAX_FILE = 256 << 20
_IMAGES = {
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}


def read(call: Call, arguments: Json) -> ToolResult:
    path, at = call.path(arguments["path"]), arguments.get("at")
    if "offset" in arguments and arguments.keys() & {"start_line", "end_line"}:
        raise ToolError("invalid_arguments", "Give either a line range or an offset.")
    real = locate(call.files, path, follow=True)[0]
    try:
        data = call.files.read_bytes(path, length=_MAX_FILE + 1, at=at)
    except FileNotFoundError:
        if at is None:
            call.memory.forget(real)
        raise
    if len(data) > _MAX_FILE:
        raise ToolError("limit_exceeded", "The file is too large to read.", path)
    content = content_of(data)
    call.touch(path)
    lines, first, last = (
        split_lines(content.text or ""),
        max(arguments.get("start_line", 1), 1),
        arguments.get("end_line"),
    )
    if content.text is not None:
        _check_range(content.text, len(lines), first, last, arguments.get("offset", 0))
    is_whole = content.text is None or (
        first == 1 and not arguments.get("offset") and (last or len(lines)) >= len(lines)
    )
    # A part does not make up for a change since an earlier read, which may lie in the rest.
    if at is None and (is_whole or real not in call.memory.versions()):
        call.memory.note(real, content.version, len(data), path)
    if media_type := _media_type(data):
        return _image(call, path, Image(media_type, data))
    if content.text is None:
        raise ToolError("illegal_byte_sequence", f"It is a binary file of {len(data)} bytes.", path)
    if "offset" in arguments:
        return _from_offset(call, content.text.encode(), arguments["offset"])
    return _lines(call, lines, first, last)


def _check_range(text: str, count: int, first: int, last: int | None, offset: int) -> None:
    if first > max(count, 1) or (last is not None and last < first):
        raise ToolError("invalid_arguments", f"That range is empty. The file has {count} lines.")
    if offset and offset > (end := len(text.encode())):
        raise ToolError("invalid_arguments", f"The offset is past the end, which is at {end}.")


def _media_type(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _IMAGES.items() if data.startswith(start) and b"\0" in data), None)


def _image(call: Call, path: str, image: Image) -> ToolResult:
    size = len(image.data)
    result = ToolResult(
        {"media_type": image.media_type, "size": size}, f"[{image.media_type}, {size} bytes]", image
    )
    if not call.fits(result):
        raise ToolError(
            "limit_exceeded",
            f"The image needs max_bytes over {size * 4 // 3 + 500}; the most is 262144.",
            path,
        )
    return result


def _lines(call: Call, lines: list[str], first: int, last: int | None) -> ToolResult:
    wanted = lines[first - 1 : last]

    def build(count: int) -> ToolResult:
        end, shown = first + count - 1, wanted[:count]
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
        return ToolResult(data, "\n".join(numbered) or "[The file is empty.]")

    total = 0
    could_fit = sum((total := total + len(line)) <= call.budget for line in wanted[: call.budget])
    if wanted and not call.fits(build(1)):
        return _from_offset(call, "".join(lines).encode(), len("".join(lines[: first - 1]).encode()))
    return build(call.fitting(could_fit, build))


def _from_offset(call: Call, text: bytes, offset: int) -> ToolResult:
    """Offsets count the bytes of the text as UTF-8, so that a page is never cut inside a character."""
    while 0 < offset < len(text) and text[offset] & 0xC0 == 0x80:
        offset -= 1
    rest, first = (
        text[offset : offset + call.budget].decode("utf-8", "ignore"),
        text.count(b"\n", 0, offset) + 1,
    )

    def build(count: int) -> ToolResult:
        end = offset + len((shown := rest[:count]).encode())
        data: Json = {"content": shown, "offset": offset, "start_line": first, "total_bytes": len(text)}
        numbered = [
            f"{number}\t" + line.removesuffix("\n") for number, line in enumerate(split_lines(shown), first)
        ]
        if end < len(text):
            data |= {"truncated": True, "next_offset": end}
            numbered.append(f"[Cut at byte {end} of {len(text)}. Go on with offset={end}.]")
        return ToolResult(data, "\n".join(numbered) or "[Nothing follows.]")

    return build(call.fitting(len(rest), build))
