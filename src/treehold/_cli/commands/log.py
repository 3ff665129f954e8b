"""`treehold log`: find steps, and list them together with checkpoints and outside changes."""

import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from treehold import Checkpoint, Step, StepKind, Workspace
from treehold._cli.options.authors import full_name
from treehold._cli.options.option_types import COUNT
from treehold._cli.output import terminal
from treehold._cli.output.log_lines import LogItem, log_lines
from treehold._cli.output.outside_changes import recent_outside_changes
from treehold._cli.session import CommandWithPaths, Session, draft_option, session_command

if TYPE_CHECKING:
    from treehold import Transaction

_DURATION = re.compile(r"([0-9]{1,4})([smhdw])")
_MAX_STEPS_SEARCHED = 1000
"""How many of the newest steps are searched for commits that hold an author's turns."""
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@click.command("log", cls=CommandWithPaths)
@click.option("-n", "--limit", type=COUNT, default=50, show_default=True, help="How many to show.")
@click.option(
    "--by", metavar="AUTHOR", help="Only this author's steps. `claude` matches all its conversations."
)
@click.option(
    "--since", metavar="REV|AGE", help="Only steps after this revision, or of the last 10m, 2h or 3d."
)
@click.option("-S", "containing", metavar="TEXT", help="Only steps that added or removed this text.")
@click.option("--stat", is_flag=True, help="List each step's files, with counts of lines.")
@click.option("--all", "shows_all", is_flag=True, help="Also show the turns that changed nothing.")
@draft_option
@session_command()
def command(
    session: Session,
    limit: int,
    by: str | None,
    since: str | None,
    containing: str | None,
    stat: bool,
    shows_all: bool,
    paths: tuple[str, ...],
) -> None:
    """List steps, newest first. Without a filter, checkpoints and outside changes are listed too.

    The steps of a committed draft are listed beneath its commit.
    """
    files = session.open_history()
    is_filtered = bool(paths) or any(value is not None for value in (by, since, containing))
    # Scripts that read the JSON have always been given every step.
    hides_empty = not (shows_all or session.json)

    # Asking for one more than the limit shows whether there are older ones.
    found: list[Step | Checkpoint] = []
    if isinstance(files, Workspace) and not is_filtered:
        found += files.checkpoints(limit=limit + 1)
    filters = _Filters(full_name(files, by), _parse_since(since), containing)
    if len(found) > limit:
        # A step that is older than all of these checkpoints would not be shown.
        filters = filters._replace(since=min(item.time for item in found))
    steps: dict[str, Step] = {}
    host_paths: list[Path | None] = [Path(session.root, session.relative(path)) for path in paths]
    for path in host_paths or [None]:
        steps |= {
            step.id: step for step in _newest_steps(files, filters, path, limit + 1, hides_empty=hides_empty)
        }
    drafted = _steps_beneath_commits(files, steps.values(), filters, host_paths, limit)
    steps |= {commit: files.step(commit) for commit in drafted.keys() - steps.keys()}
    found += steps.values()
    is_truncated = len(found) > limit
    shown = sorted(found, key=lambda item: item.time, reverse=True)[:limit]
    if session.json:
        terminal.print_json(
            {
                "steps": [_step_json(item, drafted) for item in shown if isinstance(item, Step)],
                "checkpoints": [item.to_dict() for item in shown if isinstance(item, Checkpoint)],
                "truncated": is_truncated,
            }
        )
        return

    items: list[LogItem] = [*shown]
    if not is_filtered and (shown or not is_truncated):
        checkpoint_times = sorted(item.time for item in found if isinstance(item, Checkpoint))
        items += recent_outside_changes(
            files, checkpoint_times, after=shown[-1].time if is_truncated else None
        )
    items.sort(key=lambda item: item.time, reverse=True)
    terminal.page(terminal.render(log_lines(items, drafted, width=terminal.width(), stat=stat), sys.stdout))
    if is_truncated:
        terminal.note(("There are older ones: raise --limit to see them.", "dim"))


class _Filters(NamedTuple):
    by: str | None
    since: str | datetime | None
    containing: str | None


def _newest_steps(
    files: "Workspace | Transaction", filters: _Filters, path: Path | None, count: int, *, hides_empty: bool
) -> list[Step]:
    """Return at least the newest `count` steps that are to be shown, or all of them if there are fewer."""
    limit = count
    while True:
        steps = files.steps(
            limit=limit, path=path, by=filters.by, since=filters.since, containing=filters.containing
        )
        shown = [step for step in steps if not (hides_empty and _is_empty_turn(step))]
        if len(shown) >= count or len(steps) < limit:
            return shown
        limit *= 4


def _steps_beneath_commits(
    files: "Workspace | Transaction",
    found: Iterable[Step],
    filters: _Filters,
    paths: list[Path | None],
    limit: int,
) -> dict[str, list[Step]]:
    """Return the steps of committed drafts that pass the filters, newest first, by the ids of their commits."""
    if filters.by is not None:
        # A commit need not have the author of the turns beneath it.
        found = [*found, *files.steps(since=filters.since, limit=max(limit, _MAX_STEPS_SEARCHED))]
    drafted = {}
    for commit in {step.id for step in found if step.kind is StepKind.COMMIT}:
        steps = {
            step.id: step
            for path in paths or [None]
            for step in files.steps(under=commit, by=filters.by, path=path, containing=filters.containing)
        }
        if steps:
            drafted[commit] = sorted(steps.values(), key=lambda step: step.time, reverse=True)
    return drafted


def _step_json(step: Step, drafted: dict[str, list[Step]]) -> terminal.Json:
    if step.kind is not StepKind.COMMIT:
        return step.to_dict()
    return step.to_dict() | {"draft_steps": [each.to_dict() for each in drafted.get(step.id, ())]}


def _is_empty_turn(step: Step) -> bool:
    if step.kind is not StepKind.RECORDING or step.recording:
        return False
    return not (step.changes or step.changes.kept_aside or step.changes.skipped)


def _parse_since(since: str | None) -> str | datetime | None:
    match = _DURATION.fullmatch(since or "")
    if match is None:
        return since
    return datetime.now(UTC) - timedelta(**{_UNITS[match[2]]: int(match[1])})
