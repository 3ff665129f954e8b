"""The lines of `treehold log`: one for each step, checkpoint or run of outside changes, under their authors."""

import time
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from treehold import Checkpoint, Step
from treehold._authors import short_name
from treehold._cli.output import diffs, report
from treehold._cli.output.outside_changes import OutsideChanges
from treehold._cli.output.terminal import Line, safe_line

LogItem = Step | Checkpoint | OutsideChanges

_MIN_DESCRIPTION_WIDTH = 12
_INDENT = "    "


def log_lines(
    items: Iterable[LogItem], drafted: Mapping[str, Sequence[Step]], *, width: int, stat: bool
) -> Iterator[Line]:
    """Yield the lines for some items in order, with a heading wherever the author changes.

    `drafted` has the steps to list beneath each commit.
    """
    author = None
    for item in items:
        if isinstance(item, Step):
            if item.author != author:
                yield short_name(item.author) if item.author else "(no author)", "bold"
            author = item.author
            yield from _step_lines(item, width)
            if stat:
                yield from (f"{'':5}{line}" for line in diffs.line_count_lines(item.changes))
            if item.id in drafted:
                yield from _drafted_lines(item, drafted[item.id], width)
        elif isinstance(item, Checkpoint):
            description = f"checkpoint {item.label or f'({item.origin})'}"
            yield _row(item.id, item.time, description, report.counts(item.summary), width), "cyan"
        else:
            description = f"outside any step: {', '.join(item.paths[: report.MAX_NAMED])}"
            yield _row("-", item.time, description, report.plural(len(item.paths), "file"), width), "dim"


def _drafted_lines(commit: Step, steps: Sequence[Step], width: int) -> Iterator[Line]:
    author = commit.author
    for step in steps[: report.MAX_LISTED]:
        if step.author != author:
            yield _INDENT + (short_name(step.author) if step.author else "(no author)"), "bold"
        author = step.author
        for text, style in _step_lines(step, width - len(_INDENT)):
            yield _INDENT + text, style
    if len(steps) > report.MAX_LISTED:
        yield f"{_INDENT}and {len(steps) - report.MAX_LISTED:,} older ones (--json lists all)", "dim"


def _step_lines(step: Step, width: int) -> Iterator[tuple[str, str]]:
    changes = step.changes
    marks = [f"in {step.parent}"] if step.parent else []
    if step.recording:
        marks.append("recording")
    if step.uncertain:
        marks.append("uncertain")
    if step.partly_undone:
        marks.append("partly undone")
    if step.undone:
        marks.append("undone" if changes or changes.kept_aside else "passed by undo")
    summary = report.file_and_line_counts(changes) + (f" [{', '.join(marks)}]" if marks else "")
    yield _row(step.id, step.time, step.label or step.kind, summary, width), "dim" if step.undone else ""

    # These may run past the width, because a loss is always named.
    if lost := report.lost_paths(changes):
        yield f"{'':6}lost: {report.first_paths(lost, report.MAX_NAMED)}", "red"
    elif changes.skipped and not (changes or changes.kept_aside):
        unsaved = [item.path for item in changes.skipped]
        yield f"{'':6}changed but not saved: {report.first_paths(unsaved, report.MAX_NAMED)}", "dim"


def _row(id: str, when: datetime, description: str, summary: str, width: int) -> str:
    """Return one line, with the summary at the right and the description cut to fit."""
    start = f"{id:5} {_age(when):>7}  "
    room = max(width - len(start) - len(summary) - 2, _MIN_DESCRIPTION_WIDTH)
    return f"{start}{fit(description, room)}  {summary}"


def fit(text: str, width: int) -> str:
    """Return text on one line that takes exactly so many columns, by padding it or cutting it short."""
    text = safe_line(" ".join(text.split()))
    if _columns(text) > width:
        text = text[:width]
        while _columns(text) > width - len("..."):
            text = text[:-1]
        text += "..."
    return text + " " * (width - _columns(text))


def _columns(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1
        for letter in text
        if not unicodedata.combining(letter)
    )


def _age(when: datetime) -> str:
    seconds = max(time.time() - when.timestamp(), 0)
    for unit, length in (("y", 365 * 86_400), ("w", 7 * 86_400), ("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{int(seconds // length)}{unit} ago"
    return f"{int(seconds)}s ago"
