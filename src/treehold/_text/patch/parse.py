"""Parsing patches: unified and git diffs here, also as models write them."""

import os
import re

from treehold._errors import InvalidArgumentError, LimitError
from treehold._text.patch.envelope import BEGIN, parse_envelope
from treehold._text.patch.model import FilePatch, PatchHunk, malformed

MAX_PATCH = 64 << 20
_RANGE = re.compile(r"@@ -(\d{1,12})(?:,(\d{1,12}))? \+\d{1,12}(?:,(\d{1,12}))? @@")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)", re.S)
_ESCAPES = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))
_NOTE = re.compile(r"(?:Binary|Large) files (.{1,4096}?) and (.{1,4096}) differ")
_CHANGE = re.compile(r"\+|-(?! \S|-+\s*$)")
_STAMP = re.compile(r"\s+(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[.\d]*( [-+]\d{4})?\s*)?$")
_EPOCH = re.compile(r"\t(1970-01-01|1969-12-31) \d\d:\d\d:00")
_NO_TAG = "inside a hunk, a line must start with a space, '-' or '+'."
_NO_RANGE = "a hunk must start with a line such as '@@ -1,3 +1,4 @@'."
_HEADER = re.compile(
    r"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)|(?:dis)?similarity index|index) (.*)"
)


def parse_patch(text: str) -> list[FilePatch]:
    if len(text) > MAX_PATCH:
        raise LimitError(f"the patch is over {MAX_PATCH >> 20} MiB.", hint="Split it.")
    lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
    opening = next((n for n, line in enumerate(lines) if line.startswith((BEGIN, "diff --git ", "--- "))), 0)
    if lines[opening].startswith(BEGIN):
        patches = parse_envelope(lines, opening)
    else:
        # A header never ends in CR, unless the whole patch has been saved with CRLF.
        is_crlf = lines[opening].endswith("\r")
        patches = _Parser([line.removesuffix("\r") for line in lines] if is_crlf else lines).parse()
    if not patches and text.strip():
        raise InvalidArgumentError(
            "this is not a patch: it names no file.",
            hint="Start it with '--- a/PATH' and '+++ b/PATH', or '*** Begin Patch'.",
        )
    return patches


class _Parser:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._at = 0

    def parse(self) -> list[FilePatch]:
        patches = []
        while self._at < len(self._lines):
            line = self._lines[self._at]
            if line.startswith("diff --git "):
                patches.append(self._git())
            elif self._names_follow(self._at):
                patches.append(self._unified())
            elif (
                line.startswith((BEGIN, "*** Update File:", "*** Add File:", "*** Delete File:")) and patches
            ):
                raise malformed(self._at, "an envelope follows a diff. Use one format for all the files.")
            elif line.startswith("@@"):
                raise malformed(
                    self._at, "this hunk belongs to no file. A line above it may lack its ' ', '-' or '+'."
                )
            else:
                if note := _NOTE.fullmatch(line):
                    patches.append(
                        FilePatch(*_without_prefixes(_name(note[1]), _name(note[2])), is_binary=True)
                    )
                self._at += 1
        return patches

    def _line(self, number: int) -> str:
        """Past the end: something that is no part of a hunk."""
        return self._lines[number] if number < len(self._lines) else "end"

    def _names_follow(self, number: int) -> bool:
        return self._line(number).startswith("--- ") and self._line(number + 1).startswith("+++ ")

    def _names(self) -> tuple[str | None, str | None]:
        self._at += 2
        old, new = (_name(line[4:], may_be_dated=True) for line in self._lines[self._at - 2 : self._at])
        if old is None and new is None:
            raise malformed(self._at - 1, "both names are /dev/null.")
        return old, new

    def _unified(self) -> FilePatch:
        first = self._at
        patch = FilePatch(*_without_prefixes(*self._names()), self._hunks())
        if not patch.hunks and patch.old_path is not None and patch.new_path is not None:
            raise malformed(first + 2, _NO_RANGE)
        is_emptied = not any(hunk.new for hunk in patch.hunks)
        patch.is_gone_after = is_emptied and _EPOCH.search(self._lines[first + 1]) is not None
        return patch

    def _git(self) -> FilePatch:
        first, headers = self._at, {}
        self._at += 1
        while header := _HEADER.fullmatch(self._line(self._at)):
            headers[header[1]] = header[2]
            self._at += 1
        old, new = _without_prefixes(
            *(self._names() if self._names_follow(self._at) else _git_names(self._lines[first]))
        )
        named = _without_prefixes(*_git_names(self._lines[first]))
        if old and new and named[0] is not None and named[0] == named[1]:
            old, new = named
        for kind in ("rename", "copy"):
            if f"{kind} from" in headers and f"{kind} to" in headers:
                old, new = _name(headers[f"{kind} from"]), _name(headers[f"{kind} to"])
        old, new = (
            None if "new file mode" in headers else old,
            None if "deleted file mode" in headers else new,
        )
        if old is None and new is None:
            raise malformed(first, "the file's name cannot be made out.")
        blobs, _, unchanged_mode = headers.get("index", "").partition(" ")
        mode = headers.get("new mode") or headers.get("new file mode") or headers.get("deleted file mode")
        # A mode that is only mentioned is no request to change one, but it does mark a link.
        mode = mode or (unchanged_mode if unchanged_mode == "120000" else None)
        if mode is not None and not re.fullmatch("100[0-7]{3}|120000", mode.strip()):
            raise malformed(first, f"the mode {mode[:20]!r} is not that of a file or a symlink.")
        if self._line(self._at).startswith(("GIT binary patch", "Binary files ")):
            raise malformed(self._at, "binary changes cannot be applied. Write that file as bytes.")
        number = None if mode is None else int(mode, 8)
        return FilePatch(
            old, new, self._hunks(), "git", number, "copy from" in headers, False, blobs.partition("..")[2]
        )

    def _hunks(self) -> list[PatchHunk]:
        hunks = []
        self._skip_empty_lines()
        while self._line(self._at).startswith("@@"):
            stated, self._at = _RANGE.match(self._lines[self._at]), self._at + 1
            end = self._counted_end(int(stated[2] or 1), int(stated[3] or 1)) if stated else None
            hunk = PatchHunk(start=max(int(stated[1]) - (stated[2] != "0"), 0) if stated else None)
            for line in self._lines[self._at : (end := end or self._apparent_end())]:
                if not line.startswith("\\"):
                    hunk.lines.append((line[:1] or " ", line[1:] + "\n"))
                elif hunk.lines:
                    hunk.lines[-1] = hunk.lines[-1][0], hunk.lines[-1][1].removesuffix("\n")
            if not hunk.lines:
                raise malformed(self._at - 1, "this hunk is empty.")
            hunks.append(hunk)
            self._at = end
            if stated and len(hunk.new) < int(stated[3] or 1):
                if (
                    end < len(self._lines)
                    and self._lines[end][:3] not in ("", "```")
                    and not self._is_boundary(end)
                ):
                    raise malformed(end, _NO_TAG)
                hunk.is_short = hunk.lines[-1][0] != " " and not any(self._lines[end : end + 100])
            self._skip_empty_lines()
        if self._line(self._at)[0] in " +-" and not self._is_boundary(self._at):
            raise malformed(self._at, _NO_RANGE)
        self._refuse_stray_changes(_NO_TAG if hunks else _NO_RANGE)
        return hunks

    def _refuse_stray_changes(self, problem: str) -> None:
        """Prose may follow a patch, lists and all. But changes among it would be dropped in silence."""
        for at in range(self._at, len(self._lines)):
            if self._is_boundary(at) or self._names_follow(at):
                return
            if _CHANGE.match(self._lines[at]):
                raise malformed(self._at, problem)

    def _skip_empty_lines(self) -> None:
        while not self._line(self._at).strip():
            self._at += 1

    def _counted_end(self, old: int, new: int) -> int | None:
        """Where the hunk ends if its counts are right."""
        at = self._at
        while (old > 0 or new > 0 or self._line(at).startswith("\\")) and (
            tag := self._line(at)[:1] or " "
        ) in " -+\\":
            old, new, at = old - (tag in " -"), new - (tag in " +"), at + 1
        is_whole = old == new == 0 and not any(map(str.strip, self._lines[at : self._apparent_end(at)]))
        return at if is_whole else None

    def _apparent_end(self, start: int | None = None) -> int:
        at = end = self._at if start is None else start
        while self._line(at)[:1] in " -+\\" and not self._is_boundary(at):
            at += 1
            end = at if self._line(at - 1) else end
        # Prose may follow a patch. But if changes go on after it, it was context that lost its space.
        stray = at
        while (
            at < len(self._lines)
            and self._line(at)
            and not self._is_boundary(at)
            and not self._line(at).startswith("```")
        ):
            if self._line(at).startswith(("+", "-")):
                raise malformed(stray, _NO_TAG)
            at += 1
        return end

    def _is_boundary(self, number: int) -> bool:
        line = self._line(number)
        is_signature = line == "-- " and self._line(number + 1)[:1].isdigit()
        return (
            line.startswith(("@@", "diff "))
            or is_signature
            or (self._names_follow(number) and self._line(number + 2).startswith("@@"))
        )


def _name(text: str, *, may_be_dated: bool = False) -> str | None:
    if quoted := _QUOTED.match(text):
        raw = quoted[1].encode("utf-8", "surrogatepass")
        return os.fsdecode(
            _ESCAPE.sub(
                lambda m: bytes([int(m[1], 8) if len(m[1]) == 3 else _ESCAPES.get(m[1][0], m[1][0])]), raw
            )
        )
    name = (
        text.partition("\t")[0]
        if "\t" in text
        else _STAMP.sub("", text)
        if may_be_dated and len(text) < 20_000
        else text
    )
    return None if name == "/dev/null" else name


def _git_names(line: str) -> tuple[str | None, str | None]:
    """From `diff --git`, which is ambiguous unless the two are the same; otherwise other headers name them."""
    names = line.removeprefix("diff --git ")
    if quoted := _QUOTED.match(names):
        return _name(names), _name(names[quoted.end() + 1 :])
    half = len(names) // 2
    return (names[:half], names[half + 1 :]) if names[2:half] == names[half + 3 :] else (None, None)


def _without_prefixes(old: str | None, new: str | None) -> tuple[str | None, str | None]:
    if (old or "a/").startswith("a/") and (new or "b/").startswith("b/"):
        return old and old[2:], new and new[2:]
    return old, new
