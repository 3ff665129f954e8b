"""Finding the block that a line opens, such as a class, a function or a section, without parsing the language.

Code is judged by its indentation and its braces. Markdown and configuration files are judged by their headings.
"""

import posixpath
import re

from treehold._text.lines import indent_of

_MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
_SECTIONED_SUFFIXES = ("", ".toml", ".ini", ".cfg", ".conf", ".service", ".desktop")
_HEADING = re.compile(r"(#{1,6})\s")
_SECTION = re.compile(r"\[+([^\[\],]+)\]+\s*(?:[#;].*)?$")
_COMMENT = re.compile(r"#|//|/\*|--\s")
"""The start of a comment or a preprocessor line, whose indentation says nothing."""
_CONTINUATION = re.compile(
    r"[)\]{}>]|</|(?:else|elif|elsif|except|finally|catch|rescue|ensure|where|begin|end|fi|done|esac)\b"
)
"""The start of a line that is level with the first line of its block, and still belongs to it."""
_TOKEN = re.compile(
    r"""(?P<long>\"\"\"|'''|`|(?<!\S)/\*)
    |<<[-~]?['"]?(?P<here>[A-Z][A-Z_]+)['"]?(?=\s*$|\s+[>|])
    |(?P<brace>[{}])
    |"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?://|\#\s).*|\\.""",
    re.X,
)
"""The start of text that can span lines, a brace, or something in which braces do not count."""
DEFINITION = re.compile(
    r"(?:(?:export|default|pub|async|public|private|static) )*"
    r"(?:def|class|function|fn|func|fun) [\w.]+\s*(?:[(\[{:<]|$)"
)
"""The start of a function or a class, in the languages that have a keyword for it."""
_ONE_LINE_BODY = re.compile(r"\) ?\{[^{}]*\}$")
_MAX_SCANNED_WIDTH = 2000


def block_end(lines: list[str], first: int, path: str) -> int | None:
    """Return the index after the block that `lines[first]` opens, or None if it opens none.

    The blank lines and comments that follow a block count as part of it.
    """
    _, suffix = posixpath.splitext(path.lower())
    if suffix in _MARKDOWN_SUFFIXES and _HEADING.match(lines[first]):
        return _heading_end(lines, first)
    if suffix in _SECTIONED_SUFFIXES and _SECTION.match(lines[first]):
        return _section_end(lines, first)
    return _code_end(lines, first)


def insertion_line(lines: list[str], anchor: int, added: list[str], path: str) -> int:
    """Return where lines go that come with an anchor and no context.

    That is right after the anchor, unless they would part it from its body. Then they go after the brace that
    opens the body or, if they are not indented as a body is, after the whole block.
    """
    after = anchor + 1
    end = _code_end(lines, anchor)
    if end is None or end == after or path.lower().endswith(_MARKDOWN_SUFFIXES):
        return after
    if lines[after].strip() == "{" and _level(lines[after]) == _level(lines[anchor]):
        after += 1
    body = [index for index in range(after, end) if is_code(lines[index])]
    first_added = next(filter(is_code, added), None)
    if not body or first_added is None:
        return after
    is_sibling = _level(first_added) == _level(lines[anchor]) < _level(lines[body[0]])
    return body[-1] + 1 if is_sibling else after


def is_code(line: str) -> bool:
    """Return whether a line is neither blank nor a comment."""
    text = line.strip()
    return bool(text) and not _COMMENT.match(text)


def _heading_end(lines: list[str], first: int) -> int:
    level = len(lines[first]) - len(lines[first].lstrip("#"))
    is_fenced = False
    for index in range(first + 1, len(lines)):
        if lines[index].lstrip().startswith(("```", "~~~")):
            is_fenced = not is_fenced
        heading = _HEADING.match(lines[index])
        if heading and not is_fenced and len(heading[1]) <= level:
            return index
    return len(lines)


def _section_end(lines: list[str], first: int) -> int:
    """Return where the next section starts. `[a.b]` is part of `[a]`."""
    name, _, _ = lines[first].lstrip("[").partition("]")
    for index in range(first + 1, len(lines)):
        section = _SECTION.match(lines[index])
        if section and not section[1].startswith(name + "."):
            return index
    return len(lines)


def _code_end(lines: list[str], first: int) -> int | None:
    level = _level(lines[first])
    nesting = _Nesting()
    nesting.read(lines[first])
    head = lines[first].strip()
    has_body = False
    is_definition = DEFINITION.match(head) or _ONE_LINE_BODY.search(head[-_MAX_SCANNED_WIDTH:])
    for index in range(first + 1, len(lines)):
        line = lines[index]
        text = line.strip()
        is_level = _level(line) == level
        if nesting.is_open:
            has_body = True
        elif not is_code(line):
            continue
        elif _level(line) > level or (is_level and head.endswith(":") and text.startswith("- ")):
            has_body = True  # YAML lets a list be level with its key.
        elif is_level and head.startswith("@"):
            head = text if not _CONTINUATION.match(text) else head  # A decorator names what follows it.
        elif not (is_level and _CONTINUATION.match(text)):
            if has_body:
                return index
            # A definition on one line may also be meant as the line before the hunk.
            return index + 1 if is_definition else None
        nesting.read(line)
    return len(lines) if has_body or is_definition else None


def _level(line: str) -> int:
    return len(indent_of(line).expandtabs())


class _Nesting:
    """The braces, and any long string or comment, that the lines read so far have left open."""

    def __init__(self) -> None:
        self._braces = 0
        self._closer = ""

    @property
    def is_open(self) -> bool:
        """Whether the next line is inside any of them."""
        return bool(self._braces or self._closer)

    def read(self, line: str) -> None:
        """Take in the next line."""
        position = 0
        while True:
            if self._closer:
                position = line.find(self._closer, position)
                if position < 0:
                    return
                position += len(self._closer)
                self._closer = ""
            token = _TOKEN.search(line, position, _MAX_SCANNED_WIDTH)
            if token is None:
                return
            position = token.end()
            if token.lastgroup == "brace":
                self._braces = max(self._braces + (1 if token[0] == "{" else -1), 0)
            elif token.lastgroup is not None:
                self._closer = "*/" if token[0] == "/*" else token[token.lastgroup]
