"""Printing diffs."""

import sys
from collections.abc import Iterator

from treehold import ChangeSet, FileChange, Kind
from treehold._cli import jsonable, report, terminal

_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def show(changes: ChangeSet, *, as_json: bool, stat: bool) -> None:
    if as_json:
        terminal.print_json(jsonable.changes(changes, with_diffs=True))
        return
    print_statistics(changes) if stat else print_patch(changes)
    terminal.note(*report.skipped_lines(changes.skipped))


def print_patch(changes: ChangeSet) -> None:
    """A pipe is given the files' own bytes; a terminal, their text, made safe and coloured."""
    if sys.stdout.isatty():
        terminal.page("".join(line for change in changes for line in _for_terminal(change)))
    else:
        terminal.print_bytes(changes.patch().encode("utf-8", "surrogateescape"))


def print_statistics(changes: ChangeSet) -> None:
    files = [change for change in changes if change.kind is not Kind.DIRECTORY]
    width = min(max((len(_name(change)) for change in files), default=0), 60)
    statistics = changes.statistics
    terminal.say(
        *(f" {_name(change):{width}} | {_amount(change)}" for change in files),
        f" {report.counts(statistics)}; +{statistics.lines_added:,} -{statistics.lines_removed:,} lines",
    )


def _for_terminal(change: FileChange) -> Iterator[str]:
    if change.diff is None:
        yield terminal.render([(f"{change.effect} {_name(change)}: {_amount(change)}", "bold")], sys.stdout)
        return
    in_header = True
    for line in terminal.safe_text(change.diff).split("\n")[:-1]:
        in_header = line.startswith("diff ") or (in_header and not line.startswith("@"))
        yield terminal.styled(line, "bold" if in_header else _STYLES.get(line[:1], ""), sys.stdout) + "\n"


def _name(change: FileChange) -> str:
    source = f"{change.moved_from} -> " if change.moved_from else ""
    return source + change.path + "/" * (change.kind is Kind.DIRECTORY)


def _amount(change: FileChange) -> str:
    return (
        change.omission.replace("_", " ")
        if change.omission
        else f"+{change.lines_added} -{change.lines_removed}"
    )
