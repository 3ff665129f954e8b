"""Parsing unified and git diffs, both as programs write them and as models do.

Models miscount lines and put prose around a patch, and both are forgiven. Anything that could make
the parser drop a change in silence is refused.
"""

import re

from treehold._errors import InvalidArgumentError, LimitError
from treehold._text.patch.binary import BINARY_MARKER, decode_line
from treehold._text.patch.envelope import BEGIN, anchor_in, parse_envelope
from treehold._text.patch.model import BinaryHunk, FilePatch, PatchHunk, syntax_error
from treehold._text.patch.names import (
    Names,
    diff_line_names,
    differing_prefixes,
    is_dated,
    is_dated_at_epoch,
    parse_name,
    split_prefix,
    without_prefixes,
)

MAX_PATCH = 64 << 20
_MAX_TRAILING_LINES = 100
_MAX_SHOWN_MODE = 20
_SYMLINK_MODE = "120000"
_PAST_THE_END = "end"
"""What is read after the last line: something that is neither empty nor part of a hunk."""

_RANGE = re.compile(
    r"@@ -(?P<start>\d{1,12})(?:,(?P<old_count>\d{1,12}))? \+\d{1,12}(?:,(?P<new_count>\d{1,12}))? @@"
)
_GIT_HEADER = re.compile(
    r"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)|rename (?:old|new)"
    r"|(?:dis)?similarity index|index) (.*)"
)
_BINARY_NOTE = re.compile(r"(?:Binary|Large) files (.{1,4096}?) and (.{1,4096}) differ")
_CHANGED_LINE = re.compile(r"\+|-(?! \S|-+\s*$)")
"""An added or removed line, but not a list item or a rule in Markdown."""
_BINARY_HUNK = re.compile(r"(literal|delta) (\d{1,15})")
_BLOB_IDS = re.compile(r"([0-9a-f]+)\.\.([0-9a-f]+)")
_COMMIT_START = re.compile(r"From \S+ +\w{3} \w{3} [ \d]?\d \d\d:\d\d:\d\d \d{4}|commit [0-9a-f]{40}")
"""The first line of a mail, as from `git format-patch`, or of a commit in `git log`."""
_TRANSFER_HEADERS = (("rename from", "rename to"), ("rename old", "rename new"), ("copy from", "copy to"))
_ENVELOPE_STARTS = (BEGIN, "*** Update File:", "*** Add File:", "*** Delete File:")

_NO_TAG = "inside a hunk, a line must start with a space, '-' or '+'."
_NO_RANGE = "a hunk must start with a line such as '@@ -1,3 +1,4 @@'."


def parse_patch(text: str) -> list[FilePatch]:
    """Parse a unified diff, a git diff or an envelope into the changes to each file.

    Raises:
        InvalidArgumentError: The text is not a patch, or is malformed.
        LimitError: The text is too long.
    """
    if len(text) > MAX_PATCH:
        raise LimitError(f"the patch is over {MAX_PATCH >> 20} MiB.", hint="Split it.")
    lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
    first_header = next((index for index, line in enumerate(lines) if _is_header(line)), 0)
    if lines[first_header].lstrip().startswith(BEGIN):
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


def _is_header(line: str) -> bool:
    """Return whether a line shows which format a patch is in."""
    is_diff = line.startswith(("diff --git ", "--- ")) or _COMMIT_START.match(line) is not None
    return is_diff or line.lstrip().startswith(BEGIN)


class _Parser:
    """A cursor in the lines of a diff. Each `_read` method moves it past what that method parses."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._cursor = 0
        self._commit = 0
        """How many commits of a series have begun."""

    def parse(self) -> list[FilePatch]:
        """Return the changes to each file, and pass over any prose around them."""
        patches = []
        while self._cursor < len(self._lines):
            line = self._lines[self._cursor]
            if _COMMIT_START.match(line):
                self._commit += 1
                self._skip_message()
            elif self._commit and self._is_signature(self._cursor):
                self._skip_message()
            elif line.startswith("diff --git "):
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
                    old, new = without_prefixes((parse_name(note[1]), parse_name(note[2])))
                    patches.append(FilePatch(old, new, is_binary=True, commit=self._commit))
                self._cursor += 1
        return patches

    def _skip_message(self) -> None:
        """Move past a commit's message or a mail's signature, whose lines may look like parts of a diff."""
        self._cursor += 1
        while self._cursor < len(self._lines):
            line = self._lines[self._cursor]
            if self._starts_file(self._cursor) or _COMMIT_START.match(line) or _BINARY_NOTE.fullmatch(line):
                return
            self._cursor += 1

    def _starts_file(self, index: int) -> bool:
        following = self._line(index + 1)
        if self._line(index).startswith("diff --git "):
            return _GIT_HEADER.fullmatch(following) is not None or self._has_names_at(index + 1)
        return self._has_names_at(index) and self._line(index + 2).startswith("@@")

    # Files

    def _read_unified_diff(self) -> FilePatch:
        start = self._cursor
        stated = self._read_names()
        old, new = without_prefixes(stated)
        hunks = self._read_hunks()
        if not hunks and old is not None and new is not None:
            raise syntax_error(start + 2, _NO_RANGE)
        is_emptied = not any(hunk.new for hunk in hunks)
        return FilePatch(
            old,
            new,
            hunks,
            is_deleted_by_date=is_emptied and is_dated_at_epoch(self._lines[start + 1]),
            is_created_by_date=is_dated_at_epoch(self._lines[start]),
            is_dated=is_dated(self._lines[start]) and is_dated(self._lines[start + 1]),
            may_have_prefix=(old, new) == stated,
            commit=self._commit,
        )

    def _read_git_diff(self) -> FilePatch:
        start = self._cursor
        self._cursor += 1
        headers = {}
        while header := _GIT_HEADER.fullmatch(self._line(self._cursor)):
            headers[header[1]] = header[2]
            self._cursor += 1

        patch = self._read_git_names(start, headers)
        if patch.old_path is None and patch.new_path is None:
            raise syntax_error(start, "the file's name cannot be made out.")
        blob_ids, _, unchanged_mode = headers.get("index", "").partition(" ")
        stated_ids = _BLOB_IDS.fullmatch(blob_ids)
        if stated_ids:
            patch.old_blob, patch.new_blob = stated_ids.groups()
        patch.mode = _git_mode(headers, unchanged_mode, start)
        patch.is_copy = "copy from" in headers
        if self._line(self._cursor).startswith(("Binary files ", "Files ")):
            raise syntax_error(
                self._cursor, "it has no data for a binary file. Make it with `diff --binary`."
            )
        if self._line(self._cursor) != BINARY_MARKER:
            patch.hunks = self._read_hunks()
        elif stated_ids:
            patch.binary_hunk = self._read_binary_hunks()
        else:
            raise syntax_error(self._cursor, "a binary patch needs its 'index' line.")
        if (
            patch.old_path
            and patch.new_path
            and patch.old_blob != patch.new_blob
            and not patch.changes_content
        ):
            raise syntax_error(start, "its 'index' line says that the content changes, but no hunk follows.")
        return patch

    def _read_git_names(self, start: int, headers: dict[str, str]) -> FilePatch:
        """Return a patch that has only its paths, from the best of the three sources that a git diff has."""
        patch = FilePatch(None, None, style="git", commit=self._commit)
        in_diff_line = diff_line_names(self._lines[start])
        stated = self._read_names() if self._has_names_at(self._cursor) else in_diff_line
        transfers = [pair for pair in _TRANSFER_HEADERS if headers.keys() >= set(pair)]
        if transfers:
            old, new = (parse_name(headers[header]) for header in transfers[-1])
        elif in_diff_line == (None, None):
            old, new = without_prefixes(stated, differing_prefixes(*stated) or ("a/", "b/"))
        else:
            prefixes = differing_prefixes(*in_diff_line)
            patch.prefixes = prefixes or ()
            patch.may_have_prefix = prefixes is None
            old, new = without_prefixes(in_diff_line, prefixes or ("", ""))
            # The `diff --git` line wins over a slip in the two lines that follow, unless it would create or
            # delete a file that they do not name.
            if None in stated:
                (name,) = filter(None, stated)
                if not {name, split_prefix(name)[1]} & {old, new}:
                    raise syntax_error(start, f"it names another file than {name[:200]!r}, which follows.")
                old = stated[0] and old
                new = stated[1] and new
        patch.old_path = None if "new file mode" in headers else old
        patch.new_path = None if "deleted file mode" in headers else new
        return patch

    def _read_names(self) -> Names:
        """Read the `---` and `+++` lines."""
        old = parse_name(self._lines[self._cursor].removeprefix("--- "), may_be_dated=True)
        new = parse_name(self._lines[self._cursor + 1].removeprefix("+++ "), may_be_dated=True)
        if old is None and new is None:
            raise syntax_error(self._cursor + 1, "both names are /dev/null.")
        self._cursor += 2
        return old, new

    # Hunks

    def _read_binary_hunks(self) -> BinaryHunk:
        """Read the data that makes the change, and pass over any that would reverse it."""
        self._cursor += 1
        forward = self._read_binary_hunk()
        if _BINARY_HUNK.fullmatch(self._line(self._cursor)):
            self._read_binary_hunk()
        return forward

    def _read_binary_hunk(self) -> BinaryHunk:
        header = _BINARY_HUNK.fullmatch(self._line(self._cursor))
        if header is None:
            raise syntax_error(self._cursor, "binary data must start with 'literal SIZE' or 'delta SIZE'.")
        self._cursor += 1
        deflated = bytearray()
        while self._cursor < len(self._lines) and self._lines[self._cursor]:
            try:
                deflated += decode_line(self._lines[self._cursor])
            except ValueError:
                raise syntax_error(self._cursor, "this binary data is damaged.") from None
            self._cursor += 1
        self._skip_blank_lines()
        return BinaryHunk(header[1] == "delta", int(header[2]), bytes(deflated))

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
        header = self._lines[self._cursor]
        stated = _RANGE.match(header)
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
        hunk.has_right_counts = end is not None
        if end is None:
            end = self._apparent_end(self._cursor)

        hunk.lines = _tagged_lines(self._lines[self._cursor : end])
        if not hunk.lines:
            raise syntax_error(self._cursor - 1, "this hunk is empty.")
        anchor = anchor_in(header)
        if not stated and hunk.old and any(map(str.isalpha, anchor)):
            hunk.anchors.append(anchor)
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
        """Return whether a line starts another hunk, file or commit, or the signature of a mail."""
        line = self._line(index)
        return (
            line.startswith(("@@", "diff "))
            or self._is_signature(index)
            or self._starts_file(index)
            or _COMMIT_START.match(line) is not None
        )

    def _is_signature(self, index: int) -> bool:
        """Return whether a line starts a signature. Outside a mail, git's version must follow to show that."""
        return self._line(index) == "-- " and (self._commit > 0 or self._line(index + 1)[:1].isdigit())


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
