"""Explaining why an undo has a conflict, and how to go on."""

import shlex
from collections.abc import Iterator, Sequence

from treehold import ChangeSet, ConflictError, Hunk, Step, StepKind, Workspace
from treehold._cli import report, terminal

_NOT_UNDONE = (StepKind.UNDO, StepKind.REDO, StepKind.RECOVERY)
_MAX_FILES = 5
_MAX_HUNKS_TRIED = 40
"""Each is tried in a dry run of its own."""
_MAX_LINES_SHOWN = 24


def explain_conflict(workspace: Workspace, step: Step, error: ConflictError, command: str) -> str:
    """Return the hint for a conflict in undoing a step. `command` is how the person runs `treehold undo` here."""
    lines = []
    later_steps: dict[str, Step] = {}
    clean_hunks: list[Hunk] = []
    paths = [conflict.path for conflict in error.conflicts]
    for path in paths[:_MAX_FILES]:
        pieces = [piece for hunk in step.hunks if hunk.path == path for piece in hunk.split()]
        clean = [piece for piece in pieces[:_MAX_HUNKS_TRIED] if _is_clean(workspace, step, piece)]
        clean_hunks += clean
        blocked = [piece for piece in pieces if piece not in clean]
        in_the_way = _overlapping(workspace.diff(step, None, paths=[path]), blocked)
        steps = _steps_in_the_way(workspace, step, path, blocked)
        later_steps |= {later.id: later for later in steps}
        who = ", ".join(map(report.step_title, steps)) or "A change outside any step"
        numbers = ", ".join(
            f"{hunk.new_start}-{hunk.new_start + hunk.new_lines - 1}" for hunk in in_the_way if hunk.new_lines
        )
        lines.append(
            f"{who} is in the way in {terminal.safe_line(path)}"
            + (f", within lines {numbers}:" if numbers else ".")
        )
        lines += _shown_lines(in_the_way)

    lines.append("To go on:")
    if later_steps:
        order = [*sorted(later_steps.values(), key=lambda later: later.time, reverse=True), step]
        lines.append(
            f"  {' && '.join(f'{command} {each.id}' for each in order)}  # take back the later work too"
        )
    commands = [f"{command} {step.id} --skip-conflicts"]
    if clean_hunks:
        options = shlex.join(word for hunk in clean_hunks for word in ("--hunk", hunk.id))
        commands.insert(0, f"{command} {step.id} {options}")
    lines.append(f"  {' && '.join(commands)}  # take back only what is clean")
    return "\n".join(lines)


def _is_clean(workspace: Workspace, step: Step, hunk: Hunk) -> bool:
    try:
        workspace.undo(step, hunks=hunk, dry_run=True, force=True)
    except ConflictError:
        return False
    return True


def _overlapping(later_changes: ChangeSet, blocked: Sequence[Hunk]) -> list[Hunk]:
    """Return the hunks of some changes that start from a step's result, and that touch some of that step's hunks."""

    def touch(later: Hunk, own: Hunk) -> bool:
        starts_in_time = later.old_start <= own.new_start + own.new_lines
        return starts_in_time and own.new_start <= later.old_start + later.old_lines

    hunks = [hunk for change in later_changes for hunk in change.hunks]
    return [hunk for hunk in hunks if any(touch(hunk, own) for own in blocked)]


def _steps_in_the_way(workspace: Workspace, step: Step, path: str, blocked: Sequence[Hunk]) -> list[Step]:
    """Return the later steps in effect that changed a path at the blocked hunks, oldest first."""
    steps = workspace.steps(path=path, since=step)
    later = [
        each for each in steps if each.parent is None and not each.undone and each.kind not in _NOT_UNDONE
    ]
    # A step is in the way if the changes up to its end touch those hunks in a way that the earlier ones did not.
    found = []
    for each in later:
        before, after = (
            [
                hunk.text.partition("\n")[2]
                for hunk in _overlapping(workspace.diff(step, end, paths=[path]), blocked)
            ]
            for end in (f"{each.id}^", each.id)
        )
        if before != after:
            found.append(each)
    return found or [
        each for each in later if any(change.diff is None for change in each.changes if change.path == path)
    ]


def _shown_lines(hunks: Sequence[Hunk]) -> Iterator[str]:
    lines = [line for hunk in hunks for line in hunk.text.split("\n")[1:-1]]
    for line in lines[:_MAX_LINES_SHOWN]:
        yield "    " + terminal.safe_line(line.rstrip("\r").expandtabs())
    if len(lines) > _MAX_LINES_SHOWN:
        yield f"    and {len(lines) - _MAX_LINES_SHOWN:,} more lines"
