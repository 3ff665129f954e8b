"""All output to terminals and pipes.

File names and contents are untrusted, so their control characters are escaped before a terminal sees them.
"""

import json
import os
import re
import sys
from collections.abc import Iterable
from typing import TextIO

_CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
"""Control characters other than tab and newline, bidirectional overrides, and surrogates."""
# These are compiled on first use, because most output needs neither.
_UNSAFE_IN_TEXT = f"[{_CONTROLS}]"
_UNSAFE_IN_LINE = f"[\t\n\u2028\u2029{_CONTROLS}]"
_ESCAPED_BYTES = range(0xDC80, 0xDD00)
"""The code points that `surrogateescape` gives to undecodable bytes."""
_STYLE_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_DEFAULT_WIDTH = 80
_CLEAR_SCREEN = "\x1b[H\x1b[2J"

Json = dict[str, object]
"""An object that `--json` prints."""
Line = str | tuple[str, str]
"""One line of output: its text, or its text and the name of a style. The style "" is plain."""


class Screen:
    """The terminal that stdout leads to. A command that was handed over gets one that stands for its client's."""

    def size(self) -> os.terminal_size:
        """Return its columns and lines, which are 0 if it does not say."""
        return os.get_terminal_size()

    def has_keyboard(self) -> bool:
        """Return whether stdin is a terminal too."""
        return sys.stdin.isatty()

    def run_pager(self, text: str) -> None:
        """Show text in the user's pager, and wait until that exits."""
        import click

        os.environ.setdefault("LESS", "FRX")
        click.echo_via_pager(text, color=True)


screen = Screen()


def say(*lines: Line) -> None:
    """Print lines to stdout, escaped."""
    _write(sys.stdout, render(lines, sys.stdout))


def note(*lines: Line) -> None:
    """Print lines to stderr, escaped."""
    _write(sys.stderr, render(lines, sys.stderr))


def print_json(value: object) -> None:
    """Print a value to stdout as one line of JSON."""
    _write(sys.stdout, json.dumps(value) + "\n")


def print_bytes(data: bytes) -> None:
    """Write bytes to stdout as they are, with no escaping and no flush."""
    sys.stdout.buffer.write(data)


def print_text(text: str) -> None:
    """Print a file's text: escaped and paged for a terminal, and unchanged for a pipe."""
    if sys.stdout.isatty():
        page(safe_text(text))
    else:
        print_bytes(text.encode())


def print_escaped(text: str) -> None:
    """Print text that is already escaped to stdout, with nothing added."""
    _write(sys.stdout, text)


def page(text: str) -> None:
    """Print text that is already escaped, through a pager if it is more than the terminal holds."""
    is_interactive = sys.stdout.isatty() and screen.has_keyboard()
    if is_interactive and 0 < screen.size().lines <= text.count("\n"):
        screen.run_pager(text.removesuffix("\n"))
    else:
        _write(sys.stdout, text)


def width() -> int:
    """Return how many columns the terminal has. For a pipe it is 80."""
    return (screen.size().columns if sys.stdout.isatty() else 0) or _DEFAULT_WIDTH


def clear() -> None:
    """Clear the screen. The caller must have checked that stdout is a terminal."""
    _write(sys.stdout, _CLEAR_SCREEN)


def safe_text(text: str) -> str:
    """Return a file's text with every control character escaped, other than tabs and line endings."""
    return re.sub(_UNSAFE_IN_TEXT, _escape, text.replace("\r\n", "\n"))


def safe_line(text: str) -> str:
    """Return text with every control character escaped, so that it stays on one line."""
    return text if text.isprintable() else re.sub(_UNSAFE_IN_LINE, _escape, text)


def styled(text: str, style: str, stream: TextIO) -> str:
    """Return the text in a style, or unchanged if the stream should get no colour."""
    if not style or not _wants_colour(stream):
        return text
    return f"\x1b[{_STYLE_CODES[style]}m{text}\x1b[0m"


def render(lines: Iterable[Line], stream: TextIO) -> str:
    """Return lines as one text for a stream: each escaped, styled and ended with a newline."""
    rendered = []
    for line in lines:
        text, style = (line, "") if isinstance(line, str) else line
        rendered.append(styled(safe_line(text), style, stream) + "\n")
    return "".join(rendered)


def _wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _escape(match: re.Match[str]) -> str:
    """Return a character as Python would escape it. An undecodable byte is shown as that byte."""
    character = match[0]
    if ord(character) in _ESCAPED_BYTES:
        return f"\\x{ord(character) & 0xFF:02x}"
    return ascii(character)[1:-1]


def _write(stream: TextIO, text: str) -> None:
    stream.buffer.write(text.encode(stream.encoding, "backslashreplace"))
    stream.buffer.flush()
