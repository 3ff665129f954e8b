"""What the commands that work on a draft have in common."""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from treehold import (
    Kind,
    Page,
    PathState,
    PathStatus,
    Transaction,
    TransactionEndedError,
    TreeholdError,
    Workspace,
)
from treehold._cli import jsonable, report, terminal
from treehold._cli.child import Child
from treehold._cli.session import Session

_OF_THE_PARENT = ("TREEHOLD_STEP", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_STYLES = {PathState.DRAFT: "green", PathState.DELETED: "red", PathState.CONFLICT: "yellow"}


def resume_or_begin(workspace: Workspace, name: str, label: str | None = None) -> Transaction:
    with contextlib.suppress(FileNotFoundError):
        return workspace.resume(name)
    with contextlib.suppress(FileExistsError):
        return workspace.begin(name, label=label)
    return workspace.resume(name)


def summary(draft: Transaction) -> jsonable.Json:
    directory = draft.directory
    fields: jsonable.Json = {"name": draft.name, "label": draft.label, "author": draft.author}
    return fields | {"time": draft.time.isoformat(), "directory": directory and str(directory)}


def status_json(draft: Transaction, status: Page[PathStatus]) -> jsonable.Json:
    return summary(draft) | {
        "paths": list(map(dataclasses.asdict, status)),
        "skipped": jsonable.skipped(status.skipped),
        "not_checked_out": jsonable.skipped(status.incomplete),
    }


def status_lines(
    draft: Transaction, status: Page[PathStatus], limit: int | None = None
) -> Iterator[terminal.Line]:
    counts = collections.Counter(each.state for each in status)
    words = {PathState.DRAFT: "changed", PathState.DELETED: "deleted", PathState.CONFLICT: "in conflict"}
    tally = ", ".join(f"{counts[state]:,} {word}" for state, word in words.items() if counts[state])
    yield f"Draft {draft.name}: {tally or 'no changes'}", "bold"
    for each in status.items[:limit]:
        kind = f" ({each.conflict.kind})" if each.conflict else ""
        yield f"  {each.state:9}{each.path}{'/' * (each.kind is Kind.DIRECTORY)}{kind}", _STYLES[each.state]
    if limit is not None and len(status) > limit:
        yield f"  and {len(status) - limit:,} more (`treehold draft status` lists all)", "dim"
    yield from report.skipped_lines(status.skipped)
    if absent := [each.path for each in status.incomplete]:
        more = f" and {len(absent) - 8:,} more" if len(absent) > 8 else ""
        yield f"  not copied to the checkout (see `share`): {', '.join(absent[:8])}{more}", "dim"


def show_status(session: Session, draft: Transaction, status: Page[PathStatus]) -> None:
    terminal.print_json(status_json(draft, status)) if session.json else terminal.say(
        *status_lines(draft, status)
    )


def show_conflict(session: Session, draft: Transaction, path: str) -> None:
    conflict = next((each.conflict for each in draft.status() if each.path == path), None)
    if conflict is None or conflict.merged is None:
        raise TreeholdError("no conflict of two texts is listed there.", path=path)
    if session.json:
        terminal.print_json(dataclasses.asdict(conflict))
    else:
        terminal.print_text(conflict.merged)


def run_in(session: Session, draft: Transaction, arguments: Sequence[str]) -> int:
    """The command starts in the checkout's counterpart of the current directory."""
    child = Child()
    with contextlib.ExitStack() as signals, draft.checkout(share=session.config.share) as directory:
        start = Path(directory, session.relative("."))
        os.chdir(start if start.is_dir() and not start.is_symlink() else directory)
        given = {name: value for name, value in os.environ.items() if name not in _OF_THE_PARENT}
        signals.enter_context(child.taking_signals())
        status = child.run(arguments, draft.environment(given, command=arguments[0]) | {"PWD": os.getcwd()})
    with contextlib.suppress(BrokenPipeError):
        _summarize(session, draft, directory, status)
    return status


def _summarize(session: Session, draft: Transaction, directory: Path, status: int) -> None:
    try:
        changes = draft.status()
    except TransactionEndedError:
        return terminal.note(
            (f"treehold: the draft {draft.name} ended while the command ran.", "yellow"),
            f"What was written since is in {directory}, and becomes a draft recovered-N when that is used again.",
        )
    if session.json:
        terminal.say("")  # the command's output may have left a line open
        terminal.print_json({"status": status} | status_json(draft, changes))
    else:
        terminal.note(*status_lines(draft, changes, limit=40))
