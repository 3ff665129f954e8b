"""Parsing unified and git diffs, both as programs write them and as models do.

Models miscount lines and put prose around a patch, and both are forgiven. Anything that could make
the parser drop a change in silence is refused.
"""

import os
import re

from treehold._errors import InvalidArgumentError, LimitError
from treehold._text.patch.envelope import BEGIN, parse_envelope
from treehold._text.patch.model import FilePatch, PatchHunk, syntax_error

MAX_PATCH = 64 << 20
_MAX_DATED_NAME = 20_000
"""The search for a date takes quadratic time, so a longer name is taken as it is."""
_MAX_TRAILING_LINES = 100
_MAX_SHOWN_MODE = 20
_SYMLINK_MODE = "120000"
_PAST_THE_END = "end"
"""What is read after the last line: something that is neither empty nor part of a hunk."""

_RANGE = re.compile(
    r"@@ -(?P<start>\d{1,12})(?:,(?P<old_count>\d{1,12}))? \+\d{1,12}(?:,(?P<new_count>\d{1,12}))? @@"
)
_GIT_HEADER = re.compile(
    r"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)|(?:dis)?similarity index|index) (.*)"
)
_BINARY_NOTE = re.compile(r"(?:Binary|Large) files (.{1,4096}?) and (.{1,4096}) differ")
_CHANGED_LINE = re.compile(r"\+|-(?! \S|-+\s*$)")
"""An added or removed line, but not a list item or a rule in Markdown."""
_QUOTED_NAME = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)", re.S)
_ESCAPED_BYTES = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))
_TRAILING_DATE = re.compile(r"\s+(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[.\d]*( [-+]\d{4})?\s*)?$")
_EPOCH = re.compile(r"\t(1970-01-01|1969-12-31) \d\d:\d\d:00")
_ENVELOPE_STARTS = (BEGIN, "*** Update File:", "*** Add File:", "*** Delete File:")

_NO_TAG = "inside a hunk, a line must start with a space, '-' or '+'."
_NO_RANGE = "a hunk must start with a line such as '@@ -1,3 +1,4 @@'."

_Names = tuple[str | None, str | None]
"""A file's old and new paths. None means that it does not exist on that side, or is not known."""


def parse_patch(text: str) -> list[FilePatch]:
    """Parse a unified diff, a git diff or an envelope into the changes to each file.

    Raises:
        InvalidArgumentError: The text is not a patch, or is malformed.
        LimitError: The text is too long.
    """
    if len(text) > MAX_PATCH:
        raise LimitError(f"the patch is over {MAX_PATCH >> 20} MiB.", hint="Split it.")
    lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
    headers = (index for index, line in enumerate(lines) if line.startswith((BEGIN, "diff --git ", "--- ")))
    first_header = next(headers, 0)
    if lines[first_header].startswith(BEGIN):
        patches = parse_envelope(lines, first_header)
    else:
        # A header never ends in CR, unless the whole patch has been saved with CRLF.
        if lines[first_header].endswith("\r"):
            lines = [line.removesuffix("\r") for line in lines]
        patches = _Parser(lines).parse()
    if not patches and text.strip():
        raise InvalidArgumentError(
            "this is not a patch: it names no file.",
            hint="Start it with '--- a/PATH' and '+++ b/PATH', or '*** Begin Patch'.",
        )
    return patches


class _Parser:
    """A cursor in the lines of a diff. Each `_read` method moves it past what that method parses."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._cursor = 0

    def parse(self) -> list[FilePatch]:
        """Return the changes to each file, and pass over any prose around them."""
        patches = []
        while self._cursor < len(self._lines):
            line = self._lines[self._cursor]
            if line.startswith("diff --git "):
                patches.append(self._read_git_diff())
            elif self._has_names_at(self._cursor):
                patches.append(self._read_unified_diff())
            elif line.startswith(_ENVELOPE_STARTS) and patches:
                raise syntax_error(
                    self._cursor, "an envelope follows a diff. Use one format for all the files."
                )
            elif line.startswith("@@"):
                raise syntax_error(
                    self._cursor,
                    "this hunk belongs to no file. A line above it may lack its ' ', '-' or '+'.",
                )
            else:
                if note := _BINARY_NOTE.fullmatch(line):
                    old, new = _without_prefixes(_parse_name(note[1]), _parse_name(note[2]))
                    patches.append(FilePatch(old, new, is_binary=True))
                self._cursor += 1
        return patches

    # Files

    def _read_unified_diff(self) -> FilePatch:
        start = self._cursor
        old, new = _without_prefixes(*self._read_names())
        hunks = self._read_hunks()
        if not hunks and old is not None and new is not None:
            raise syntax_error(start + 2, _NO_RANGE)
        is_emptied = not any(hunk.new for hunk in hunks)
        is_dated_at_epoch = _EPOCH.search(self._lines[start + 1]) is not None
        return FilePatch(old, new, hunks, is_deleted_by_date=is_emptied and is_dated_at_epoch)

    def _read_git_diff(self) -> FilePatch:
        start = self._cursor
        self._cursor += 1
        headers = {}
        while header := _GIT_HEADER.fullmatch(self._line(self._cursor)):
            headers[header[1]] = header[2]
            self._cursor += 1

        old, new = self._read_git_names(self._lines[start], headers)
        if old is None and new is None:
            raise syntax_error(start, "the file's name cannot be made out.")
        blob_ids, _, unchanged_mode = headers.get("index", "").partition(" ")
        mode = _git_mode(headers, unchanged_mode, start)
        if self._line(self._cursor).startswith(("GIT binary patch", "Binary files ")):
            raise syntax_error(self._cursor, "binary changes cannot be applied. Write that file as bytes.")
        return FilePatch(
            old,
            new,
            self._read_hunks(),
            style="git",
            mode=mode,
            is_copy="copy from" in headers,
            new_blob=blob_ids.partition("..")[2],
        )

    def _read_git_names(self, diff_line: str, headers: dict[str, str]) -> _Names:
        """Return a file's paths from the best of the three sources that a git diff has for them."""
        old, new = _without_prefixes(*_diff_line_names(diff_line))
        if self._has_names_at(self._cursor):
            stated_old, stated_new = _without_prefixes(*self._read_names())
            # Where the `diff --git` line names one file twice, it wins over a slip in these two lines.
            is_plain_change = old is not None and old == new and stated_old and stated_new
            if not is_plain_change:
                old, new = stated_old, stated_new
        for kind in ("rename", "copy"):
            if f"{kind} from" in headers and f"{kind} to" in headers:
                old = _parse_name(headers[f"{kind} from"])
                new = _parse_name(headers[f"{kind} to"])
        if "new file mode" in headers:
            old = None
        if "deleted file mode" in headers:
            new = None
        return old, new

    def _read_names(self) -> _Names:
        """Read the `---` and `+++` lines."""
        old = _parse_name(self._lines[self._cursor].removeprefix("--- "), may_be_dated=True)
        new = _parse_name(self._lines[self._cursor + 1].removeprefix("+++ "), may_be_dated=True)
        if old is None and new is None:
            raise syntax_error(self._cursor + 1, "both names are /dev/null.")
        self._cursor += 2
        return old, new

    # Hunks

    def _read_hunks(self) -> list[PatchHunk]:
        hunks = []
        self._skip_blank_lines()
        while self._line(self._cursor).startswith("@@"):
            hunks.append(self._read_hunk())
            self._skip_blank_lines()
        if self._line(self._cursor)[0] in " +-" and not self._is_boundary(self._cursor):
            raise syntax_error(self._cursor, _NO_RANGE)
        self._refuse_stray_changes(_NO_TAG if hunks else _NO_RANGE)
        return hunks

    def _read_hunk(self) -> PatchHunk:
        """Read one hunk. Its range may be missing, and its counts may be wrong."""
        stated = _RANGE.match(self._lines[self._cursor])
        self._cursor += 1
        hunk = PatchHunk()
        new_count = 0
        end = None
        if stated:
            new_count = int(stated["new_count"] or 1)
            end = self._counted_end(int(stated["old_count"] or 1), new_count)
            # A range gives its first line, counting from 1, but an empty one gives the line before it.
            start = int(stated["start"])
            hunk.start = start if stated["old_count"] == "0" else max(start - 1, 0)
        if end is None:
            end = self._apparent_end(self._cursor)

        hunk.lines = _tagged_lines(self._lines[self._cursor : end])
        if not hunk.lines:
            raise syntax_error(self._cursor - 1, "this hunk is empty.")
        self._cursor = end
        if len(hunk.new) < new_count:
            self._refuse_untagged_line()
            last_tag, _ = hunk.lines[-1]
            hunk.is_truncated = last_tag != " " and not any(self._lines[end : end + _MAX_TRAILING_LINES])
        return hunk

    def _counted_end(self, old_count: int, new_count: int) -> int | None:
        """Return where the hunk at the cursor ends if its counts are right, or else None."""
        index = self._cursor
        while old_count > 0 or new_count > 0 or self._line(index).startswith("\\"):
            tag = self._line(index)[:1] or " "
            if tag not in " -+\\":
                break
            if tag in " -":
                old_count -= 1
            if tag in " +":
                new_count -= 1
            index += 1
        if old_count != 0 or new_count != 0:
            return None
        has_more_lines = any(map(str.strip, self._lines[index : self._apparent_end(index)]))
        return None if has_more_lines else index

    def _apparent_end(self, start: int) -> int:
        """Return where the lines that look like part of a hunk end, not counting empty ones at the end."""
        index = end = start
        while self._line(index)[:1] in " -+\\" and not self._is_boundary(index):
            if self._line(index):
                end = index + 1
            index += 1
        # Prose may follow a patch. But if changes go on after it, it was context that lost its space.
        for following in range(index, len(self._lines)):
            line = self._lines[following]
            if not line or self._is_boundary(following) or line.startswith("```"):
                break
            if line.startswith(("+", "-")):
                raise syntax_error(index, _NO_TAG)
        return end

    def _refuse_untagged_line(self) -> None:
        """Refuse text right after a hunk that lacks some of its lines. It is probably one of them."""
        if self._cursor == len(self._lines):
            return
        line = self._lines[self._cursor]
        if line and not line.startswith("```") and not self._is_boundary(self._cursor):
            raise syntax_error(self._cursor, _NO_TAG)

    def _refuse_stray_changes(self, problem: str) -> None:
        """Refuse changed lines among the prose that follows a file's hunks. Lists are let through."""
        for index in range(self._cursor, len(self._lines)):
            if self._is_boundary(index) or self._has_names_at(index):
                return
            if _CHANGED_LINE.match(self._lines[index]):
                raise syntax_error(self._cursor, problem)

    # Lines

    def _line(self, index: int) -> str:
        return self._lines[index] if index < len(self._lines) else _PAST_THE_END

    def _skip_blank_lines(self) -> None:
        while not self._line(self._cursor).strip():
            self._cursor += 1

    def _has_names_at(self, index: int) -> bool:
        return self._line(index).startswith("--- ") and self._line(index + 1).startswith("+++ ")

    def _is_boundary(self, index: int) -> bool:
        """Return whether a line starts another hunk, another file, or the signature of `git format-patch`."""
        line = self._line(index)
        is_signature = line == "-- " and self._line(index + 1)[:1].isdigit()
        return (
            line.startswith(("@@", "diff "))
            or is_signature
            or (self._has_names_at(index) and self._line(index + 2).startswith("@@"))
        )


def _tagged_lines(lines: list[str]) -> list[tuple[str, str]]:
    """Split each line of a hunk into its tag and its text. An empty line is context that lost its space."""
    tagged: list[tuple[str, str]] = []
    for line in lines:
        if not line.startswith("\\"):
            tagged.append((line[:1] or " ", line[1:] + "\n"))
        elif tagged:
            # This is "\ No newline at end of file", in any language.
            tag, text = tagged[-1]
            tagged[-1] = (tag, text.removesuffix("\n"))
    return tagged


def _git_mode(headers: dict[str, str], unchanged_mode: str, index: int) -> int | None:
    """Return the mode that a git diff gives its file, if any. `index` is the line to blame for a bad one."""
    mode = headers.get("new mode") or headers.get("new file mode") or headers.get("deleted file mode")
    # A mode that is only mentioned is no request to change one, but it does mark a link.
    if not mode and unchanged_mode == _SYMLINK_MODE:
        mode = unchanged_mode
    if not mode:
        return None
    if not re.fullmatch(f"100[0-7]{{3}}|{_SYMLINK_MODE}", mode.strip()):
        raise syntax_error(index, f"the mode {mode[:_MAX_SHOWN_MODE]!r} is not that of a file or a symlink.")
    return int(mode, 8)


def _parse_name(text: str, *, may_be_dated: bool = False) -> str | None:
    """Return the path that a header gives, without its quotes or its date. Return None for /dev/null."""
    if quoted := _QUOTED_NAME.match(text):
        return os.fsdecode(_ESCAPE.sub(_unescape, quoted[1].encode("utf-8", "surrogatepass")))
    if "\t" in text:
        name = text.partition("\t")[0]
    elif may_be_dated and len(text) < _MAX_DATED_NAME:
        name = _TRAILING_DATE.sub("", text)
    else:
        name = text
    return None if name == "/dev/null" else name


def _unescape(match: re.Match[bytes]) -> bytes:
    """Return the byte that a C escape stands for: three octal digits, or one character."""
    escaped = match[1]
    if len(escaped) > 1:
        return bytes([int(escaped, 8)])
    return bytes([_ESCAPED_BYTES.get(escaped[0], escaped[0])])


def _diff_line_names(line: str) -> _Names:
    """Return the paths in a `diff --git` line.

    Paths can hold spaces, so the line can be split only if the first is quoted or both are the same.
    Otherwise they are None, and other headers give them.
    """
    names = line.removeprefix("diff --git ")
    if quoted := _QUOTED_NAME.match(names):
        return _parse_name(names), _parse_name(names[quoted.end() + 1 :])
    middle = len(names) // 2
    old = names[:middle]
    new = names[middle + 1 :]
    if old[len("a/") :] == new[len("b/") :]:
        return old, new
    return None, None


def _without_prefixes(old: str | None, new: str | None) -> _Names:
    """Remove git's `a/` and `b/`, unless a path that is given lacks its prefix."""
    if (old and not old.startswith("a/")) or (new and not new.startswith("b/")):
        return old, new
    return (
        None if old is None else old.removeprefix("a/"),
        None if new is None else new.removeprefix("b/"),
    )
