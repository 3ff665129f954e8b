"""Lines of code as HTML, with syntax colours and marks on the words that changed."""

import functools
import html
import os
import re
from collections.abc import Iterator, Sequence

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String
from rapidfuzz.distance import Indel

from treehold._ui.wording import INVISIBLE

Tokens = list[tuple[str, str]]
"""The pieces of one line, each with its CSS class."""
Span = tuple[int, int]

_MAX_SHOWN_LENGTH = 5000
_MAX_ANALYSED_LENGTH = 1000
"""A longer line is probably minified, and some lexers take minutes on those."""
_MIN_SHARED_FRACTION = 0.35
_WORD = re.compile(r"\w+|\s+|.")
_CLASSES = (
    (Comment, "tc"),
    (String, "ts"),
    (Number, "tn"),
    (Keyword.Constant, "tn"),
    (Keyword, "tk"),
    (Operator.Word, "tk"),
    (Name.Function, "tf"),
    (Name.Class, "tf"),
    (Name.Decorator, "tf"),
    (Name.Builtin, "tb"),
    (Name.Tag, "tb"),
    (Name.Attribute, "tf"),
    (Generic.Heading, "tk"),
    (Generic.Subheading, "tk"),
)


def tokenize(path: str, lines: Sequence[str]) -> Iterator[Tokens]:
    """Yield each line's tokens, in the language that a file's name suggests. It lexes only as far as it is read."""
    name = os.path.basename(path)
    suffix = os.path.splitext(name)[1]
    lexer = _lexer_for(f"file{suffix}" if suffix else name)
    if lexer is None:
        yield from ([("", line)] for line in lines)
        return
    text = "".join((line if len(line) <= _MAX_ANALYSED_LENGTH else "") + "\n" for line in lines)
    lexed = _split_at_line_ends(lexer, text)
    for line in lines:
        tokens = next(lexed, [])
        # A lexer may change its input, and what is reviewed must be the file's own text.
        yield tokens if "".join(piece for _, piece in tokens) == line else [("", line)]


def changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Return the parts of two lines that differ, or none if the lines have little in common."""
    if max(len(old), len(new)) > _MAX_ANALYSED_LENGTH:
        return [], []
    old_words = _WORD.findall(old)
    new_words = _WORD.findall(new)
    old_spans: list[Span] = []
    new_spans: list[Span] = []
    shared = 0
    old_position = 0
    new_position = 0
    for operation in Indel.opcodes(old_words, new_words):
        old_part = "".join(old_words[operation.src_start : operation.src_end])
        new_part = "".join(new_words[operation.dest_start : operation.dest_end])
        if operation.tag == "equal":
            shared += len(old_part.strip())
        else:
            _add_span(old_spans, old_position, len(old_part))
            _add_span(new_spans, new_position, len(new_part))
        old_position += len(old_part)
        new_position += len(new_part)
    if shared < _MIN_SHARED_FRACTION * min(len(old.strip()), len(new.strip())):
        return [], []
    return old_spans, new_spans


def line_html(tokens: Tokens, marked: Sequence[Span] = ()) -> Markup:
    """Return one line as HTML, with `mark` elements around some spans."""
    parts = []
    start = 0
    for name, text in tokens:
        shown = text[: max(_MAX_SHOWN_LENGTH - start, 0)]
        inner = ""
        position = 0
        for first, last in marked:
            first = max(first - start, position)
            last = min(last - start, len(shown))
            if first < last:
                inner += f"{_escape(shown[position:first])}<mark>{_escape(shown[first:last])}</mark>"
                position = last
        inner += _escape(shown[position:])
        parts.append(f'<span class="{name}">{inner}</span>' if name else inner)
        start += len(text)
    if start > _MAX_SHOWN_LENGTH:
        parts.append(f'<span class="sign">and {start - _MAX_SHOWN_LENGTH:,} more characters</span>')
    return Markup("".join(parts))


def _escape(text: str) -> str:
    return INVISIBLE.sub(lambda match: f'<span class="sign">U+{ord(match[0]):04X}</span>', html.escape(text))


def _add_span(spans: list[Span], start: int, length: int) -> None:
    """Add a span, joined to the one before if only one character lies between them."""
    if length and spans and start - spans[-1][1] <= 1:
        spans[-1] = (spans[-1][0], start + length)
    elif length:
        spans.append((start, start + length))


def _split_at_line_ends(lexer: Lexer, text: str) -> Iterator[Tokens]:
    line: Tokens = []
    for _, kind, value in lexer.get_tokens_unprocessed(text):
        name = _class_of(kind)
        for index, piece in enumerate(value.split("\n")):
            if index:
                yield line
                line = []
            if line and line[-1][0] == name:
                line[-1] = (name, line[-1][1] + piece)
            elif piece:
                line.append((name, piece))


@functools.cache
def _class_of(kind: tuple[str, ...]) -> str:
    return next((name for family, name in _CLASSES if kind[: len(family)] == family), "")


@functools.lru_cache(maxsize=256)
def _lexer_for(name: str) -> Lexer | None:
    kind = find_lexer_class_for_filename(name)
    return None if kind is None else kind()
