"""Printing a draft: its name, the state of each path, and its conflicts."""

import collections
from collections.abc import Iterator

from treehold import (
    Page,
    PathState,
    PathStatus,
    Resolution,
    Transaction,
    TreeholdError,
)
from treehold._cli.output import report, terminal
from treehold._cli.session import Session
from treehold._plain_data import plain

_STATE_STYLES = {PathState.DRAFT: "green", PathState.DELETED: "red", PathState.CONFLICT: "yellow"}
_STATE_TEXTS = {PathState.DRAFT: "changed", PathState.DELETED: "deleted", PathState.CONFLICT: "in conflict"}


def draft_json(draft: Transaction) -> terminal.Json:
    """Return what `--json` says of a draft, without its changes."""
    directory = draft.directory
    return {
        "name": draft.name,
        "label": draft.label,
        "author": draft.author,
        "time": draft.time.isoformat(),
        "directory": None if directory is None else str(directory),
    }


def show_status(session: Session, draft: Transaction, status: Page[PathStatus]) -> None:
    """Print the state of every path that the draft has changed."""
    if session.json:
        terminal.print_json(status_json(draft, status))
    else:
        terminal.say(*status_lines(draft, status))


def show_resolution(session: Session, draft: Transaction, resolution: Resolution) -> None:
    """Print the draft's status after a conflict was ended, and each clean change that this dropped."""
    status = draft.status()
    if session.json:
        terminal.print_json({**status_json(draft, status), "dropped": plain(resolution.dropped)})
        return
    terminal.say(*status_lines(draft, status))
    for change in resolution.dropped:
        where = change.path if change.line_number is None else f"line {change.line_number} of {change.path}"
        title = f"Dropped the {change.side}'s change to {where}, which was in no conflict."
        terminal.note((title, "yellow"), *(f"  {line}" for line in (change.diff or "").splitlines()))


def show_conflict(session: Session, draft: Transaction, path: str) -> None:
    """Print a conflicting file's merged text, with conflict markers."""
    conflict = next((item.conflict for item in draft.status() if item.path == path), None)
    if conflict is None or conflict.merged is None:
        raise TreeholdError("no conflict of two texts is listed there.", path=path)
    if session.json:
        terminal.print_json(conflict.to_dict())
    else:
        terminal.print_text(conflict.merged)


def status_json(draft: Transaction, status: Page[PathStatus]) -> terminal.Json:
    """Return what `--json` says of a draft and the state of its paths."""
    return {
        **draft_json(draft),
        "paths": [item.to_dict() for item in status],
        "skipped": plain(status.skipped),
        "not_checked_out": plain(status.incomplete),
    }


def status_lines(
    draft: Transaction, status: Page[PathStatus], limit: int | None = None
) -> Iterator[terminal.Line]:
    """Yield a title with counts, a line for each of the first `limit` paths, and what was left out."""
    counts = collections.Counter(item.state for item in status)
    phrases = [f"{counts[state]:,} {text}" for state, text in _STATE_TEXTS.items() if counts[state]]
    yield f"Draft {draft.name}: {', '.join(phrases) or 'no changes'}", "bold"

    for item in status.items[:limit]:
        path = report.marked_path(item.path, item.kind)
        remark = f" ({item.conflict.kind})" if item.conflict else ""
        yield f"  {item.state:9}{path}{remark}", _STATE_STYLES[item.state]
    if limit is not None and len(status) > limit:
        yield f"  and {len(status) - limit:,} more (`treehold draft status` lists all)", "dim"

    yield from report.skipped_lines(status.skipped)
    if status.incomplete:
        absent = report.first_paths([item.path for item in status.incomplete], report.MAX_NAMED)
        yield f"  not copied to the checkout (see `share`): {absent}", "dim"
