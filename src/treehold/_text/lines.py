"""What a line is: it ends after a line feed, as in git. A lone CR or a form feed ends nothing."""

BLANKS = " \t"


def split_lines(text: str) -> list[str]:
    """Return the lines of a text, each with its ending."""
    *ended, last = text.split("\n")
    lines = [line + "\n" for line in ended]
    if last:
        lines.append(last)
    return lines


def with_line_feeds(text: str) -> str:
    """Return a text with LF in place of each CRLF."""
    return text.replace("\r\n", "\n")


def indent_of(line: str) -> str:
    """Return the spaces and tabs that a line starts with."""
    return line[: len(line) - len(line.lstrip(BLANKS))]
