"""Writing to people and to pipes. Names and contents never act as terminal escapes."""

import json
import os
import re
import sys
from collections.abc import Iterable
from typing import TextIO

_CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_TEXT = re.compile(f"[{_CONTROLS}]")
_UNSAFE_IN_LINE = re.compile(f"[\t\n\u2028\u2029{_CONTROLS}]")
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}

Line = str | tuple[str, str]
"""Text, perhaps with the name of a style."""


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    # An undecodable byte is shown as that byte.
    return f"\\x{code & 0xFF:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]


def safe_text(text: str) -> str:
    """File content as a terminal may be given it: tabs and line endings are all that act."""
    return _UNSAFE_IN_TEXT.sub(_escape, text.replace("\r\n", "\n"))


def styled(text: str, style: str, stream: TextIO) -> str:
    wanted = style and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if wanted else text


def render(lines: Iterable[Line], stream: TextIO) -> str:
    pairs = ((line, "") if isinstance(line, str) else line for line in lines)
    return "".join(styled(_UNSAFE_IN_LINE.sub(_escape, text), style, stream) + "\n" for text, style in pairs)


def say(*lines: Line) -> None:
    _write(sys.stdout, render(lines, sys.stdout))


def note(*lines: Line) -> None:
    _write(sys.stderr, render(lines, sys.stderr))


def clear() -> None:
    _write(sys.stdout, "\x1b[H\x1b[2J")


def print_json(value: object) -> None:
    _write(sys.stdout, json.dumps(value) + "\n")


def print_bytes(data: bytes) -> None:
    sys.stdout.buffer.write(data)


def print_text(text: str) -> None:
    """A terminal is given it made safe, and a pipe as it is."""
    if sys.stdout.isatty():
        page(safe_text(text))
    else:
        print_bytes(text.encode())


def page(text: str) -> None:
    """Print text that is already safe, through a pager if it is more than the terminal holds."""
    if sys.stdout.isatty() and sys.stdin.isatty() and 0 < os.get_terminal_size().lines <= text.count("\n"):
        import click

        os.environ.setdefault("LESS", "FRX")
        click.echo_via_pager(text.removesuffix("\n"), color=True)
    else:
        _write(sys.stdout, text)


def _write(stream: TextIO, text: str) -> None:
    stream.buffer.write(text.encode(stream.encoding, "backslashreplace"))
    stream.buffer.flush()
