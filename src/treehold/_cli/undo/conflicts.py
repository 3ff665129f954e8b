"""Explaining why an undo has a conflict, and how to go on."""

import shlex
from collections.abc import Iterator, Sequence

from treehold import ConflictError, Hunk, Step, Transaction, Workspace
from treehold._cli.output import report, terminal
from treehold._cli.session import Session
from treehold._cli.undo.advice import command_for
from treehold._cli.undo.obstacles import Obstacle, find_obstacles, split_hunks, steps_to_undo_first

_MAX_FILES_SHOWN = 5
_MAX_LINES_SHOWN = 24


def explain_conflict(
    session: Session,
    files: Workspace | Transaction,
    step: Step,
    error: ConflictError,
    *,
    paths: Sequence[str],
    hunks: Sequence[str | Hunk],
    has_clean_files: bool,
) -> str:
    """Return the hint for a conflict in undoing a step.

    If the person asked for only some `paths` or `hunks`, no command takes back more of the step without saying so.
    `has_clean_files` says whether `--skip-conflicts` would change anything.
    """
    pieces = _chosen_pieces(step, hunks) if hunks else split_hunks(step)
    undo = f"{command_for(session, 'undo')}" + (" --force" if session.force else "")
    # A file cannot come back into a directory that the step itself has replaced with a file.
    unchosen = {each.path for each in error.conflicts} - {piece.path for piece in pieces}
    needed = [hunk for hunk in step.hunks if hunk.path in unchosen]
    if needed:
        names = terminal.safe_line(report.first_paths([hunk.path for hunk in needed], report.MAX_NAMED))
        return (
            f"The step's own change to {names} is in the way.\nTo go on:\n"
            f"  {undo} {step.id}{_hunk_options([*needed, *hunks])}  # take that back too"
        )

    obstacles = find_obstacles(files, step, pieces, error)
    lines = [line for obstacle in obstacles[:_MAX_FILES_SHOWN] for line in _obstacle_lines(obstacle)]

    arguments = [session.argument_for(session.relative(path)) for path in paths]
    at_paths = f" -- {shlex.join(arguments)}" if paths else ""
    ways = []
    later_steps = steps_to_undo_first(files, obstacles, error)
    if later_steps:
        commands = [f"{undo} {later.id}" for later in later_steps]
        commands.append(f"{undo} {step.id}{_hunk_options(hunks)}{at_paths}")
        ways.append(f"  {' && '.join(commands)}  # take back the later work too")

    clean = [piece for obstacle in obstacles for piece in obstacle.clean]
    if hunks:
        in_conflict = {obstacle.own_path for obstacle in obstacles} | {each.path for each in error.conflicts}
        clean += [piece for piece in pieces if piece.path not in in_conflict]
    commands = [f"{undo} {step.id}{_hunk_options(clean)}"] if clean else []
    if has_clean_files and not hunks:
        commands.append(f"{undo} {step.id} --skip-conflicts{at_paths}")
    if commands:
        ways.append(f"  {' && '.join(commands)}  # take back only what is clean")
    return "\n".join([*lines, "To go on:", *ways] if ways else lines)


def _chosen_pieces(step: Step, hunks: Sequence[str | Hunk]) -> list[Hunk]:
    """Return the split hunks in effect that the person has named, by their own ids or by that of a whole hunk."""
    ids = set(map(str, hunks))
    for change in step.changes:
        ids |= {piece.id for hunk in change.hunks if hunk.id in ids for piece in hunk.split()}
    return [piece for piece in split_hunks(step) if piece.id in ids]


def _hunk_options(hunks: Sequence[str | Hunk]) -> str:
    return "".join(f" --hunk {hunk}" for hunk in hunks)


def _obstacle_lines(obstacle: Obstacle) -> Iterator[str]:
    names = [report.step_title(cause) if cause else "A change outside any step" for cause in obstacle.causes]
    who = f"{', '.join(names[:-1])} and {names[-1]} are" if len(names) > 1 else f"{names[0]} is"
    numbers = [
        f"{run.new[0]}-{run.new[-1]}" if len(run.new) > 1 else str(run.new[0])
        for run in obstacle.runs
        if run.new
    ]
    noun = "line" if sum(len(run.new) for run in obstacle.runs) == 1 else "lines"
    where = f", at {noun} {', '.join(numbers)}" if numbers else ""
    lines = [line for run in obstacle.runs for line in run.lines]
    yield terminal.safe_line(f"{who} in the way in {obstacle.path}{where}{':' if lines else '.'}")
    for line in lines[:_MAX_LINES_SHOWN]:
        yield "    " + terminal.safe_line(line.rstrip("\r").expandtabs())
    if len(lines) > _MAX_LINES_SHOWN:
        yield f"    and {len(lines) - _MAX_LINES_SHOWN:,} more lines"
