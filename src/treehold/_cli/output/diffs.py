"""The output of `diff` and `draft diff`: a patch, line counts, or JSON."""

import sys
from collections.abc import Iterator

from treehold import ChangeSet, FileChange, Hunk, Kind, Omission
from treehold._cli.output import report, terminal

_STYLES_BY_FIRST_CHARACTER = {"+": "green", "-": "red", "@": "cyan"}
_MAX_NAME_WIDTH = 60


def show(changes: ChangeSet, *, as_json: bool, stat: bool, binary: bool = False) -> None:
    """Print changes as JSON, as line counts (`stat`) or as a patch.

    Skipped paths and ignored files are named on stderr, so that they never become part of a patch.
    """
    if as_json:
        fields = changes.to_dict()
        if binary:
            fields["patch"] = changes.patch(binary=True)
        terminal.print_json(fields)
        return
    if stat:
        terminal.say(*line_count_lines(changes))
    else:
        _print_patch(changes, binary=binary)
        terminal.note(*report.kept_aside_lines(changes))
    terminal.note(*report.skipped_lines(changes.skipped))


def hunk_text(hunk: Hunk) -> str:
    """Return a hunk's lines for stdout, escaped and coloured."""
    return "".join(
        terminal.styled(line, _STYLES_BY_FIRST_CHARACTER.get(line[:1], ""), sys.stdout) + "\n"
        for line in terminal.safe_text(hunk.text).split("\n")[:-1]
    )


def _print_patch(changes: ChangeSet, *, binary: bool) -> None:
    """Give a pipe the files' own bytes, and a terminal their text, escaped and coloured."""
    if not sys.stdout.isatty():
        terminal.print_bytes(changes.patch(binary=binary).encode("utf-8", "surrogateescape"))
    elif binary:
        terminal.page(terminal.safe_text(changes.patch(binary=True)))
    else:
        terminal.page("".join(line for change in changes for line in _terminal_lines(change)))


def line_count_lines(changes: ChangeSet) -> list[str]:
    """Return a line with the counts of each file's lines, and one with the totals."""
    files = [change for change in (*changes, *changes.kept_aside) if change.kind is not Kind.DIRECTORY]
    longest_name = max((len(report.change_name(change)) for change in files), default=0)
    width = min(longest_name, _MAX_NAME_WIDTH)
    totals = changes.statistics
    return [
        *(f" {report.change_name(change):{width}} | {_line_counts(change)}" for change in files),
        f" {report.change_counts(changes)}; +{totals.lines_added:,} -{totals.lines_removed:,} lines",
    ]


def _terminal_lines(change: FileChange) -> Iterator[str]:
    """Yield the lines of one change's diff, ready to print. A change with no diff gets one line."""
    if change.diff is None:
        title = f"{change.effect} {report.change_name(change)}: {_line_counts(change)}"
        yield terminal.render([(title, "bold")], sys.stdout)
        return
    in_header = True
    for line in terminal.safe_text(change.diff).split("\n")[:-1]:
        if line.startswith("diff "):
            in_header = True
        elif line.startswith("@"):
            in_header = False
        style = "bold" if in_header else _STYLES_BY_FIRST_CHARACTER.get(line[:1], "")
        yield terminal.styled(line, style, sys.stdout) + "\n"


def _line_counts(change: FileChange) -> str:
    """Return the lines added and removed, or the reason that they were not counted."""
    if change.omission is Omission.KEPT_ASIDE:
        return f"{change.effect} (ignored, but saved)"
    if change.omission:
        return change.omission.replace("_", " ")
    return f"+{change.lines_added} -{change.lines_removed}"
