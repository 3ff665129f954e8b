"""Finding where each hunk of a patch belongs in a text.

A diff that a program wrote is placed as `git apply` places it. One that a model may have written has line numbers
and context that cannot be relied on, so it goes where it says or else to the one place where it fits. An envelope
has no line numbers, and its hunks are placed by their order and their anchors.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from treehold._errors import AmbiguousMatchError, InvalidArgumentError, NoMatchError, TreeholdError
from treehold._text.document import Document, Splice
from treehold._text.lines import split_lines
from treehold._text.patch.anchors import Reading, find_readings
from treehold._text.patch.blocks import insertion_line
from treehold._text.patch.line_index import LineIndex, without_typography
from treehold._text.patch.model import FilePatch, PatchHunk
from treehold._text.replace import ambiguous_error
from treehold._text.suggest import no_match_error

APPLIED_HINT = "This patch may have been applied already."


class _Placed(NamedTuple):
    """A hunk whose place has been found."""

    first: int
    end: int
    growth: int
    """How many more lines it adds than it removes."""


class Locator:
    """The search for where one file's hunks belong in a text, whose lines they must quote exactly.

    Attributes:
        is_exact: Whether the hunks so far matched in the strictest form, and left no choice of place.
    """

    def __init__(self, text: str, patch: FilePatch) -> None:
        self.is_exact = True
        self._patch = patch
        self._lines = split_lines(text)
        self._offsets = [0, *itertools.accumulate(map(len, self._lines))]
        self._indexes = [LineIndex(self._lines, normalize) for normalize in self._normalizers()]
        self._follows_git = _is_from_program(patch)
        self._placed: list[_Placed] = []
        self._cursor = 0
        """The line after the previous hunk."""
        self._drift = 0
        """How far the previous hunk was from where it said that it was."""

    def splices(self) -> list[Splice]:
        """Return the splices that make the hunks' changes."""
        splices: list[Splice] = []
        for number, written in enumerate(self._patch.hunks, 1):
            hunk, first = self._place(written, number)
            self._cursor = first + len(hunk.old)
            self._drift = 0 if hunk.start is None else first - hunk.start
            self._placed.append(_Placed(first, self._cursor, len(hunk.new) - len(hunk.old)))
            splices += self._changes(hunk, first)
        splices.sort(key=lambda splice: (splice.start, splice.end))
        if any(earlier.end > later.start for earlier, later in itertools.pairwise(splices)):
            raise InvalidArgumentError("two hunks change the same lines.", path="")
        return splices

    def _normalizers(self) -> list[Callable[[str], str]]:
        """Return the forms in which lines are compared, strictest first."""
        return [str]

    def _place(self, written: PatchHunk, number: int) -> tuple[PatchHunk, int]:
        """Return the form of a hunk that fits the text, and its first line."""
        readings = self._readings(written, number)
        if not readings and not written.old:
            return written, self._insertion_line(written, number)
        for hunk, index in itertools.product(self._forms(written), self._indexes):
            if readings:
                first = self._find_in_blocks(index, hunk, readings, number)
            elif self._follows_git:
                first = self._find_as_git_does(index, hunk)
            else:
                first = self._find_only_place(index, hunk, number)
            if first is not None:
                self.is_exact &= hunk is written and index is self._indexes[0]
                return hunk, first
        raise self._misplaced_error(written, readings, number) or self._no_match_error(written, number)

    def _readings(self, hunk: PatchHunk, number: int) -> list[Reading]:
        """Return the places that a hunk's anchors can mean, or none if it has no anchor."""
        path = self._patch.old_path or ""
        if not hunk.anchors:
            return []
        if self._patch.style == "envelope":
            return find_readings(self._lines, hunk.anchors, path, number)
        # In a diff, the text after `@@` may be any remark. It counts only if it names a block.
        try:
            readings = find_readings(self._lines, hunk.anchors, path, number)
        except NoMatchError:
            return []
        return [reading for reading in readings if reading.end is not None]

    def _forms(self, hunk: PatchHunk) -> list[PatchHunk]:
        """Return the hunk, and any other way to read it."""
        return [hunk]

    # Diffs from programs

    def _find_as_git_does(self, index: LineIndex, hunk: PatchHunk) -> int | None:
        """Return the edge of the file to which a hunk is pinned, or else the match nearest to its stated line."""
        assert hunk.start is not None
        old = hunk.old
        last_possible = len(self._lines) - len(old)
        pins = set()
        if hunk.start == 0:
            pins.add(0)
        if not _ends_in_context(hunk):
            pins.add(last_possible)
            # A hunk that speaks of the final newline must be right about it.
            mentions_final_newline = any(not line.endswith("\n") for _, line in hunk.lines)
            if (
                mentions_final_newline
                and self._lines
                and old[-1].endswith("\n") != self._lines[-1].endswith("\n")
            ):
                return None
        if pins:
            first = pins.pop()
            return first if not pins and index.is_at(old, first) and not self._overlap(first, old) else None
        if not self._drift and hunk.start >= self._cursor and index.is_at(old, hunk.start):
            return hunk.start

        # git counts lines in the file as the earlier hunks have left it.
        target = hunk.start + sum(placed.growth for placed in self._placed)
        matches = self._free_matches_around(index, old, hunk.start)
        if not matches:
            return None
        first = min(matches, key=lambda line: (abs(self._line_when_patched(line) - target), -line))
        if first != hunk.start and len(list(itertools.islice(index.find(old, 0), 2))) > 1:
            self.is_exact = False
        return first

    def _free_matches_around(self, index: LineIndex, old: list[str], line: int) -> list[int]:
        """Return the nearest match on each side of a line that shares no line with an earlier hunk."""
        later = index.first(old, line)
        while later is not None and (placed := self._overlap(later, old)):
            later = index.first(old, placed.end)
        earlier = index.last(old, line)
        while earlier is not None and (placed := self._overlap(earlier, old)):
            earlier = index.last(old, placed.first - len(old) + 1)
        return [match for match in (earlier, later) if match is not None]

    def _overlap(self, first: int, old: list[str]) -> _Placed | None:
        end = first + len(old)
        return next((placed for placed in self._placed if placed.first < end and first < placed.end), None)

    def _line_when_patched(self, line: int) -> int:
        return line + sum(placed.growth for placed in self._placed if placed.first < line)

    # Diffs and envelopes from models

    def _find_only_place(self, index: LineIndex, hunk: PatchHunk, number: int) -> int | None:
        """Return where the patch says that a hunk is, if it is there, or else the one place where it is."""
        old = hunk.old
        expected = [] if hunk.start is None else [hunk.start + self._drift, hunk.start]
        if hunk.is_at_end:
            expected = [len(self._lines) - len(old)]
        matches = [first for first in expected if index.is_at(old, first)][:1]
        if not matches and hunk.start is None:
            matches = list(index.find(old, self._cursor))
            if len(matches) > 1 and self._is_settled_by_order(hunk, matches, number):
                return matches[0]
        matches = matches or list(index.find(old, 0))
        if len(matches) > 1:
            raise self._ambiguous_error(
                matches, "Add more lines of context.", f"the context of hunk {number}"
            )
        if matches and hunk.start is not None:
            self._refuse_second_application(hunk, matches[0])
        return matches[0] if matches else None

    def _is_settled_by_order(self, hunk: PatchHunk, matches: list[int], number: int) -> bool:
        """Return whether the hunks that follow leave room for this one only at the first of its matches."""

        def has_room_after(first: int) -> bool:
            line = first + len(hunk.old)
            for later in self._patch.hunks[number:]:
                found = self._indexes[-1].first(later.old, line)
                if found is None:
                    return False
                line = found + len(later.old)
            return True

        return has_room_after(matches[0]) and not has_room_after(matches[1])

    def _refuse_second_application(self, hunk: PatchHunk, first: int) -> None:
        """Refuse a hunk that git would pin to an edge of the file, if it is not there and its new lines are.

        Context on one side only is still in the file after the hunk has been applied.
        """
        index = self._indexes[0]
        growth = len(hunk.new) - len(hunk.old)
        if growth <= 0 or all(tag != " " for tag, _ in hunk.lines):
            return
        is_off_end = not _ends_in_context(hunk) and first + len(hunk.old) < len(self._lines)
        is_off_start = hunk.start == 0 and first > 0
        for is_off_edge, line in ((is_off_end, first), (is_off_start, first - growth)):
            if is_off_edge and index.is_at(hunk.new, line):
                raise NoMatchError(f"the new text is already on line {line + 1}.", path="", hint=APPLIED_HINT)

    def _find_in_blocks(
        self, index: LineIndex, hunk: PatchHunk, readings: list[Reading], number: int
    ) -> int | None:
        """Return the first match in the block that a hunk's anchors name. Blocks after the cursor come first."""
        later = [reading for reading in readings if reading.line >= self._cursor]
        earlier = [reading for reading in readings if reading.line < self._cursor]
        for candidates in (later, earlier):
            places = {reading: self._find_in_block(index, hunk, reading) for reading in candidates}
            fitting = [reading for reading in candidates if places[reading] is not None]
            chosen = next((reading for reading in fitting if not reading.is_doubtful), None)
            if chosen is None:
                continue
            if any(places[reading] != places[chosen] for reading in fitting):
                hint = "Put a second @@ line before it that names the class, or give more of the line."
                lines = [reading.line for reading in fitting]
                raise self._ambiguous_error(lines, hint, f"the anchor of hunk {number}")
            self.is_exact &= chosen.is_exact
            return places[chosen]
        return None

    def _find_in_block(self, index: LineIndex, hunk: PatchHunk, reading: Reading) -> int | None:
        old = hunk.old
        after = reading.line + 1
        last_possible = len(self._lines) - len(old)
        if not old and hunk.is_at_end:
            return last_possible
        if not old:
            line = insertion_line(self._lines, reading.line, hunk.new, self._patch.old_path or "")
            self.is_exact &= line == after
            return line
        reaches_end = reading.line <= last_possible < (reading.end or len(self._lines))
        if hunk.is_at_end and reaches_end and index.is_at(old, last_possible):
            return last_possible
        # A block that an earlier hunk has changed is searched from that hunk on, and then from its start.
        for start in (max(after, self._cursor), after):
            first = index.first(old, start, reading.end)
            if first is not None:
                return first
        # The anchor's own line is often repeated as context.
        return reading.line if index.is_at(old, reading.line) else None

    def _insertion_line(self, hunk: PatchHunk, number: int) -> int:
        """Return where a hunk goes that has no anchor and quotes no line of the file."""
        count = len(self._lines)
        first = count if hunk.start is None else hunk.start + self._drift
        if not 0 <= first <= count:
            raise NoMatchError(
                f"hunk {number} adds lines after line {first}, but the last is {count}.", path=""
            )
        return first

    def _changes(self, hunk: PatchHunk, first: int) -> Iterator[Splice]:
        """Yield a splice for each run of added and removed lines. Context is never rewritten."""
        mentions_final_newline = any(not line.endswith("\n") for _, line in hunk.lines)
        for is_context, run in itertools.groupby(hunk.lines, lambda tagged: tagged[0] == " "):
            tagged_lines = list(run)
            end = first + sum(tag != "+" for tag, _ in tagged_lines)
            if not is_context:
                new = "".join(line for tag, line in tagged_lines if tag == "+")
                yield self._splice(first, end, new, mentions_final_newline=mentions_final_newline)
            first = end

    def _splice(self, first: int, end: int, new: str, *, mentions_final_newline: bool) -> Splice:
        """Replace some lines. A final newline comes or goes only if the hunk says that it does."""
        lines = self._lines
        start = self._offsets[first]
        is_insertion = first == end
        reaches_unended_line = end == len(lines) and bool(lines) and not lines[-1].endswith("\n")
        if reaches_unended_line and (is_insertion or not mentions_final_newline):
            if not new and first > 0:
                start -= 1  # The line before becomes the last, and so loses its ending.
            if is_insertion:
                new = "\n" + new
            new = new.removesuffix("\n")
        elif end < len(lines) and new and not new.endswith("\n"):
            new += "\n"
        return Splice(start, self._offsets[end], new)

    # Errors

    def _misplaced_error(self, hunk: PatchHunk, readings: list[Reading], number: int) -> TreeholdError | None:
        """Return the error for a hunk whose lines are in the text, but not where it may go."""
        first = self._indexes[-1].first(hunk.old, 0)
        if first is None:
            return None
        if readings:
            problem = f"is not under {hunk.anchors[-1][:200]!r}"
            hint = "Name the block that holds these lines after @@, or give no name."
        elif not _ends_in_context(hunk):
            problem = "has no context after its changes, so it must match at the end of the file"
            hint = f"{APPLIED_HINT} If not, add the lines that follow as context."
        elif hunk.start == 0:
            problem = "starts at line 1, so it must match at the start of the file"
            hint = f"{APPLIED_HINT} If not, correct its line numbers."
        else:
            problem = "matches only lines that an earlier hunk has used"
            hint = APPLIED_HINT
        return NoMatchError(
            f"hunk {number} {problem}. Its lines are at line {first + 1}.", path="", hint=hint
        )

    # The attempt on the bytes is only a trial, so no time is spent on explaining why it failed.

    def _ambiguous_error(self, lines: list[int], hint: str, what: str) -> TreeholdError:
        return AmbiguousMatchError(f"{what} occurs more than once.", path="", hint=hint)

    def _no_match_error(self, hunk: PatchHunk, number: int) -> TreeholdError:
        return NoMatchError(f"the context of hunk {number} was not found.", path="")


class DocumentLocator(Locator):
    """The search in decoded text, which forgives line endings and then trailing whitespace.

    In an envelope it goes on to forgive indentation and then typographic punctuation, as Codex does.
    """

    def __init__(self, document: Document, patch: FilePatch) -> None:
        super().__init__(document.text, patch)
        self._document = document

    def _normalizers(self) -> list[Callable[[str], str]]:
        normalizers: list[Callable[[str], str]] = [lambda line: line.removesuffix("\n"), str.rstrip]
        if self._patch.style == "envelope":
            normalizers += [str.strip, without_typography]
        return normalizers

    def _forms(self, hunk: PatchHunk) -> list[PatchHunk]:
        if self._patch.style == "envelope" and len(hunk.old) > 1 and hunk.old[-1] == "\n":
            return [hunk, _without_last_empty_line(hunk)]
        return [hunk]

    def _ambiguous_error(self, lines: list[int], hint: str, what: str) -> TreeholdError:
        return ambiguous_error(self._document, [self._offsets[line] for line in lines], hint, what)

    def _no_match_error(self, hunk: PatchHunk, number: int) -> TreeholdError:
        what = f"the context of hunk {number}"
        return no_match_error(self._document, "".join(hunk.old), "".join(hunk.new), what)


def _is_from_program(patch: FilePatch) -> bool:
    """Return whether a diff has context, and shows every sign of having been written by git or `diff`."""
    hunks = patch.hunks
    return (
        bool(patch.old_blob or patch.is_dated)
        and all(hunk.has_right_counts for hunk in hunks)
        and all(any(tag == " " for tag, _ in hunk.lines) for hunk in hunks)
        and all(map(_ends_in_context, hunks[:-1]))
    )


def _ends_in_context(hunk: PatchHunk) -> bool:
    last_tag, _ = hunk.lines[-1]
    return last_tag == " "


def _without_last_empty_line(hunk: PatchHunk) -> PatchHunk:
    """Drop the empty line that ends either side of a hunk. Models write one for the file's final line feed."""
    lines = list(hunk.lines)
    for own_tag, other_tag in ("+-", "-+"):
        side = [position for position, (tag, _) in enumerate(lines) if tag != other_tag]
        if side and lines[side[-1]] == (own_tag, "\n"):
            del lines[side[-1]]
        elif side and lines[side[-1]] == (" ", "\n"):
            lines[side[-1]] = (other_tag, "\n")
    return dataclasses.replace(hunk, lines=lines)
