"""What a line is: it ends after a line feed, as in git. A lone CR or a form feed ends nothing."""


def split_lines(text: str) -> list[str]:
    """The lines of `text`, each with its ending."""
    *ended, last = text.split("\n")
    lines = [line + "\n" for line in ended]
    if last:
        lines.append(last)
    return lines


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n")
