r"""Translating ripgrep's regular expressions for the `regex` package.

Whatever ripgrep accepts gets ripgrep's meaning, or an error that says what to write. Syntax that ripgrep refuses,
such as lookaround and backreferences, is passed on as it is. The translation uses only syntax that Python's own
parser knows too, so that the required literals of a pattern can still be found.

There is one exception. A POSIX class such as `[[:alpha:]]` goes on matching beyond ASCII, because released programs
would otherwise lose matches in silence.
"""

import re

from treehold._errors import InvalidArgumentError, LimitError

DIALECT_HINT = (
    "The syntax is ripgrep's, with lookaround and backreferences as in Python. "
    "To match one of \\.+*?()|[]{}^$ itself, put a backslash before it."
)

_ESCAPE = (
    r"\\[xuU]\{[0-9a-fA-F]{1,8}\}|\\[pPN]\{[^{}]*\}|\\[pP][A-Za-z]"
    r"|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\."
)
_TOKEN = re.compile(
    rf"""(?P<escape>\\b\{{[a-z-]+\}}|\\[gL]<\w+>|{_ESCAPE})
    |(?P<comment>\(\?\#[^)]*\))
    |(?P<flags>\(\?(?P<on>[a-zA-Z]*)(?:-(?P<off>[a-zA-Z]+))?[:)])
    |(?P<open>\((?:\?P?<\w+>|\?|\*)?)
    |(?P<repeat>[?*+]|\{{\s*\d+\s*(?:,\s*\d*\s*)?\}}|\{{,\d*\}})
    |(?P<fuzzy>\{{(?=[^{{}}]*<)(?=[^{{}}]*\d)(?=[^{{}}]*[eids])[\deids<=,+\ ]+(?::[^{{}}]*)?\}})
    |.""",
    re.S | re.X,
)
_CLASS_MEMBER = re.compile(f"{_ESCAPE}|.", re.S)
_PYTHON_CLASS = re.compile(rf"\[\^?\]?(?:\[:\^?[\w=]+:\]|{_ESCAPE}|[^\]\\])*+\]", re.S)
_POSIX_CLASS = re.compile(r"\[:\^?[\w=]+:\]")
_NOT_RIPGREP = re.compile(r"(?<!\\)(?:\\\\)*(?:\(\?(?:<?[=!]|[>|(&#\d]|P[=>])|\(\*|\\[\dgGhKmMRXZ])")
"""Syntax that ripgrep refuses. A pattern that has any was written for Perl or Python."""

_WORD_START = r"(?:\b(?=\w))"
_WORD_END = r"(?:\b(?<=\w))"
_ASSERTIONS = {
    r"\<": _WORD_START,
    r"\>": _WORD_END,
    r"\b{start}": _WORD_START,
    r"\b{end}": _WORD_END,
    r"\b{start-half}": r"(?<!\w)",
    r"\b{end-half}": r"(?!\w)",
    r"\z": r"\Z",
}
_SET_OPERATORS = ("&&", "--", "~~")
_MAX_CLASS_SIZE = 20_000
"""Each `~~` doubles the size of a translation."""
_NEVER_IN_A_WORD = frozenset("/!\"'=<>,;:%&@~` ")
"""Characters that stand for themselves, and that a word cannot start or end with."""


def translate(pattern: str) -> str:
    """Return a pattern in the syntax of the `regex` package.

    Raises:
        InvalidArgumentError: It is very likely to mean something that its writer did not.
    """
    try:
        return _Translator(pattern).translate()
    except RecursionError:
        raise LimitError("the pattern is nested too deeply.") from None


def is_for_ripgrep(pattern: str) -> bool:
    """Return whether a pattern is free of the syntax that only Perl and Python have."""
    return _NOT_RIPGREP.search(pattern) is None


class _Translator:
    """One pass over a pattern, which writes out a piece for each token."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._position = 0
        self._is_for_ripgrep = is_for_ripgrep(pattern)
        self._pieces: list[str] = []
        self._flags: set[str] = set()
        self._open_groups: list[tuple[int, set[str]]] = []
        """For each group that is open, its first piece and the flags outside it."""
        self._item_start = 0
        """The first piece of what a repeat would apply to."""
        self._is_repeated = False
        """Whether that item ends in a repeat already."""

    def translate(self) -> str:
        """Return the translation of the whole pattern."""
        while self._position < len(self._pattern):
            token = _TOKEN.match(self._pattern, self._position)
            assert token is not None
            self._position = token.end()
            if "x" in self._flags and token[0] == "#":
                self._skip_comment()
            elif token["comment"] or ("x" in self._flags and token[0].isspace()):
                continue
            elif token["repeat"]:
                self._add_repeat("".join(token[0].split()))
            else:
                self._item_start = len(self._pieces)
                self._is_repeated = False
                self._pieces.append(self._item(token))
        return "".join(self._pieces)

    def _skip_comment(self) -> None:
        end = self._pattern.find("\n", self._position)
        self._position = len(self._pattern) if end < 0 else end + 1

    def _item(self, token: re.Match[str]) -> str:
        text = token[0]
        if token["escape"]:
            self._check_word_edge(token)
            return _ASSERTIONS.get(text) or _escape(text)
        if token["flags"]:
            return self._flag_group(token)
        if token["open"]:
            self._open_groups.append((len(self._pieces), self._flags))
        elif text == ")" and self._open_groups:
            self._item_start, self._flags = self._open_groups.pop()
        elif text == "[":
            return self._character_class(token.start())
        elif text == "{":
            return r"\{"  # The `regex` package would take `{e}` for fuzzy matching.
        return text

    def _check_word_edge(self, token: re.Match[str]) -> None:
        r"""Refuse a word edge that can never match, as in `\</p\>`. Its writer meant the bracket itself."""
        following = self._pattern[token.end() : token.end() + 2].removeprefix("\\")[:1]
        previous = self._pieces[-1][-1:] if self._pieces and len(self._pieces[-1]) <= 2 else ""
        neighbour = {r"\<": following, r"\>": previous}.get(token[0])
        if neighbour in _NEVER_IN_A_WORD:
            raise InvalidArgumentError(
                rf"in ripgrep's syntax {token[0]} is the edge of a word, so it cannot match beside {neighbour!r}.",
                hint="To match < or > itself, write it without a backslash.",
            )

    def _flag_group(self, token: re.Match[str]) -> str:
        """Return `(?flags)` or `(?flags:` without the flags that are carried out here.

        `U` swaps greedy and lazy repeats, `x` drops blanks and comments, and `R` is for CRLF, which is read as LF.
        """
        on = token["on"]
        off = token["off"] or ""
        is_scoped = token[0].endswith(":")
        if token[0] == "(?R)" and self._open_groups:
            return token[0]  # This is Perl's recursion. As a flag it would do nothing.
        if "u" in off:
            raise InvalidArgumentError(
                "ripgrep's flag -u cannot be used, because text is searched rather than bytes.",
                hint="For ASCII only, write a class such as [0-9A-Za-z_].",
            )
        if is_scoped:
            self._open_groups.append((len(self._pieces), self._flags))
        self._flags = (self._flags | set(on)) - set(off)
        on = re.sub("[UxR]", "", on)
        off = re.sub("[UxR]", "", off)
        flags = f"{on}-{off}" if off else on
        if is_scoped:
            return f"(?{flags}:"
        return f"(?{flags})" if flags else ""

    def _add_repeat(self, repeat: str) -> None:
        is_lazy = self._pattern.startswith("?", self._position)
        if is_lazy:
            self._position += 1
        suffix = "?" if is_lazy != ("U" in self._flags) else ""
        if not self._is_repeated:
            self._pieces.append(repeat + suffix)
        elif repeat == "+" and not self._is_for_ripgrep:
            self._pieces.append(repeat)  # This makes the repeat before it possessive.
        elif repeat + suffix != "+" or self._pieces[-1] not in ("+", "*"):
            # To ripgrep, a second repeat repeats the first. `a++` is just `a+`, and is much quicker so.
            self._pieces.insert(self._item_start, "(?:")
            self._pieces += [")", repeat + suffix]
        self._is_repeated = True

    def _character_class(self, start: int) -> str:
        """Return the class that starts here. If ripgrep could not read it, as with `[[]`, it is Python's."""
        as_python = _PYTHON_CLASS.match(self._pattern, start)
        reader = _ClassReader(self._pattern, start)
        translated = reader.read_class()
        is_verbose = "x" in self._flags
        if (
            is_verbose
            and as_python
            and (not self._is_for_ripgrep or re.fullmatch(r"\[\^?\s+\]", as_python[0]))
        ):
            translated = None
        if translated is None:
            self._position = as_python.end() if as_python else len(self._pattern)
            return _CLASS_MEMBER.sub(lambda member: _escape(member[0]), self._pattern[start : self._position])
        if is_verbose and reader.has_blank:
            raise InvalidArgumentError(
                "with the flag x, ripgrep ignores a blank inside a class, and Python does not.",
                hint=r"Remove it, or write \x20 for a space.",
            )
        self._position = reader.position
        return translated


class _ClassReader:
    """Reads one of ripgrep's character classes, which can nest and can be combined with `&&`, `--` and `~~`."""

    def __init__(self, pattern: str, position: int) -> None:
        self._pattern = pattern
        self.position = position
        self.has_blank = False
        self._error: InvalidArgumentError | None = None

    def read_class(self) -> str | None:
        """Return a regex for one character of the class at the position, or None if the class is not closed."""
        translated = self._read_class()
        if translated is not None and self._error is not None:
            raise self._error
        return translated

    def _read_class(self) -> str | None:
        self.position += 1
        is_negated = self._take("^")
        members = [r"\]"] if self._take("]") else []
        while self._take("-"):
            members.append(r"\-")
        combined = self._read_union(members)
        while combined is not None and not self._take("]"):
            operator = self._pattern[self.position : self.position + 2]
            self.position += len(operator)
            operand = self._read_union([])
            if operand is None:
                return None
            if not combined or not operand:
                self._error = InvalidArgumentError(
                    f"in ripgrep's syntax, {operator} inside a class combines two sets, and one is missing.",
                    hint=f"To match {operator[0]} itself, write \\{operator[0]} once.",
                )
            combined = _combine(combined, operator, operand)
        if combined is None or not is_negated:
            return combined
        return "[^" + combined[1:] if combined.startswith("[") else rf"(?:(?!{combined})[\s\S])"

    def _read_union(self, members: list[str]) -> str | None:
        """Read up to an operator or the closing bracket. Return None if the pattern ends first."""
        nested = []
        while not self._pattern.startswith(("]", *_SET_OPERATORS), self.position):
            posix = _POSIX_CLASS.match(self._pattern, self.position)
            if self.position >= len(self._pattern):
                return None
            if posix:
                self.position = posix.end()
                members.append(posix[0])
            elif self._pattern.startswith("[", self.position):
                inner = self._read_class()
                if inner is None:
                    return None
                nested.append(inner)
            else:
                members.append(self._read_range())
        own = [f"[{''.join(members)}]"] if members else []
        if not nested:
            return "".join(own)
        # A lookahead is never retried, so alternatives that overlap cause no backtracking.
        return rf"(?:(?={'|'.join(own + nested)})[\s\S])"

    def _read_range(self) -> str:
        low = self._read_member()
        is_range = self._pattern.startswith("-", self.position)
        if not is_range or self._pattern[self.position + 1 : self.position + 2] in ("]", "-", ""):
            return low
        self.position += 1
        return f"{low}-{self._read_member()}"

    def _read_member(self) -> str:
        member = _CLASS_MEMBER.match(self._pattern, self.position)
        assert member is not None
        self.position = member.end()
        self.has_blank |= member[0].isspace()
        return "\\" + member[0] if member[0] in "[^-&~|" else _escape(member[0])

    def _take(self, text: str) -> bool:
        is_there = self._pattern.startswith(text, self.position)
        if is_there:
            self.position += len(text)
        return is_there


def _combine(left: str, operator: str, right: str) -> str:
    if operator == "&&":
        return f"(?:(?={right}){left})"
    if operator == "--":
        return f"(?:(?!{right}){left})"
    if len(left) > _MAX_CLASS_SIZE or len(right) > _MAX_CLASS_SIZE:
        raise LimitError("the pattern is too large: a class has too many ~~ operators.")
    return rf"(?:(?!(?={left}){right})(?={left}|{right})[\s\S])"


def _escape(text: str) -> str:
    r"""Return an escape such as `\x{e9}` or `\p{sc!=Greek}` in the form that the `regex` package knows."""
    if text.startswith((r"\x{", r"\u{", r"\U{")):
        return r"\U" + text[3:-1].zfill(8)
    if text.startswith((r"\p{", r"\P{")) and "!=" in text:
        return text[:2].swapcase() + text[2:].replace("!=", "=")
    return text
