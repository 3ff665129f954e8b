"""Finding the later changes that are in the way of an undo, and who made them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treehold import ConflictError, FileChange, Hunk, Omission, Step, StepKind, Transaction, Workspace

_REVERTING = (StepKind.UNDO, StepKind.REDO)
_HEADER = re.compile(r"@@ -([0-9]+)(,0 )?.*?\+([0-9]+)(,0 )?")
_MAX_HUNKS_TRIED = 40
"""Each is tried in a dry run of its own."""
_MAX_FILES_SEARCHED = 100

Cause = Step | None
"""Who made a change: a step, or None if it was made outside any."""


class Run(NamedTuple):
    """Adjacent lines that a diff changes. The ranges hold line numbers."""

    old: range
    new: range
    lines: tuple[str, ...]


class Obstacle(NamedTuple):
    """What is in the way in one file."""

    path: str
    causes: list[Cause]
    runs: list[Run]
    """The later changes that touch the step's own, from the step's result to the file as it is now."""
    own_path: str
    """The path that the step has for the file, which may have been renamed since."""
    clean: list[Hunk]
    """The step's hunks in the file that can be taken back all the same."""


def find_obstacles(
    files: Workspace | Transaction, step: Step, pieces: Sequence[Hunk], error: ConflictError
) -> list[Obstacle]:
    """Return an obstacle for each of the first conflicts. `pieces` are the split hunks that were to be undone."""
    own_paths = {piece.path for piece in pieces}
    paths = [conflict.path for conflict in error.conflicts[:_MAX_FILES_SEARCHED]]
    old_paths = {}
    if not own_paths.issuperset(paths):
        old_paths = {change.path: change.moved_from for change in files.diff(step, None)}
    obstacles = []
    for path in paths:
        own_path = path if path in own_paths else old_paths.get(path) or path
        own = [piece for piece in pieces if piece.path == own_path]
        obstacles.append(_obstacle(files, step, own, path, own_path))
    return obstacles


def steps_to_undo_first(
    files: Workspace | Transaction, obstacles: Sequence[Obstacle], error: ConflictError
) -> list[Step] | None:
    """Return the steps in the way, and those in their way, newest first. Return None if undoing them is not enough."""
    if len(obstacles) < len(error.conflicts):
        return None
    found: dict[str, Step] = {}
    pending = [cause for obstacle in obstacles for cause in obstacle.causes]
    searched = len(obstacles)
    while pending:
        step = pending.pop()
        if step is None:
            return None
        if step.id in found:
            continue
        found[step.id] = step
        try:
            files.undo(step, dry_run=True, force=True)
        except ConflictError as further:
            searched += len(further.conflicts)
            if searched > _MAX_FILES_SEARCHED:
                return None
            for obstacle in find_obstacles(files, step, split_hunks(step), further):
                pending += obstacle.causes
    return sorted(found.values(), key=_number, reverse=True)


def split_hunks(step: Step) -> list[Hunk]:
    """Return the smallest hunks of a step that are in effect."""
    return [piece for hunk in step.hunks for piece in hunk.split()]


def _obstacle(
    files: Workspace | Transaction, step: Step, own: Sequence[Hunk], path: str, own_path: str
) -> Obstacle:
    clean = [piece for piece in own[:_MAX_HUNKS_TRIED] if _is_clean(files, step, piece)]
    blocked = [piece for piece in own if piece not in clean]
    # A renamed file may have had any name in between.
    only = path if path == own_path else None
    later = [each for each in files.steps(path=only, since=step) if each.parent in (None, step.parent)]

    def change_until(revision: str | None) -> FileChange | None:
        changes = files.diff(step, revision, paths=only)
        return next((each for each in changes if own_path in (each.path, each.moved_from)), None)

    timeline: list[tuple[Cause, FileChange | None]] = []
    for each in later:
        timeline += [(None, change_until(f"{each.id}^")), (each, change_until(each.id))]
    now = change_until(None)
    timeline.append((None, now))

    causes = [cause for piece in blocked for cause in _causes(piece, timeline)]
    if not causes:  # The conflict is not about this file's content. It may be about a directory, for example.
        at_path = files.steps(path=path, since=step)
        causes = [
            each for each in at_path if not (each.parent or each.undone or each.kind in _REVERTING)
        ] or [None]
    by_number = {_number(cause): cause for cause in causes}
    runs = {run for piece in blocked for run in _touching(now, piece)}
    return Obstacle(
        path,
        causes=[by_number[number] for number in sorted(by_number)],
        runs=sorted(runs, key=lambda run: run.old.start),
        own_path=own_path,
        clean=clean,
    )


def _is_clean(files: Workspace | Transaction, step: Step, hunk: Hunk) -> bool:
    try:
        files.undo(step, hunks=hunk, dry_run=True, force=True)
    except ConflictError:
        return False
    return True


def _causes(piece: Hunk, timeline: Sequence[tuple[Cause, FileChange | None]]) -> list[Cause]:
    """Return who has changed what is in a hunk's way, without those whose changes have been undone.

    `timeline` has the file's change since the hunk's step, as each later cause left it.
    """
    state: tuple[object, ...] = ()
    causes_of: dict[tuple[object, ...], list[Cause]] = {state: []}
    for cause, change in timeline:
        previous, state = state, _state(change, piece)
        goes_back = cause is not None and cause.kind in _REVERTING and state in causes_of
        if state and state != previous and not goes_back:
            causes_of[state] = [*causes_of[previous], cause]
    return causes_of[state]


def _state(change: FileChange | None, piece: Hunk) -> tuple[object, ...]:
    """Return a value that tells apart the things that can be in a hunk's way. It is empty if nothing is."""
    if change is None:
        return ()
    if piece.text and change.omission in (None, Omission.METADATA_ONLY):
        return tuple((run.old, run.lines) for run in _touching(change, piece))
    return tuple(hunk.id for hunk in change.hunks)


def _touching(change: FileChange | None, piece: Hunk) -> list[Run]:
    """Return the runs of a later change that overlap a hunk's changed lines, or are next to them."""
    own = [run.new for run in _runs(piece)]
    later = [run for hunk in (change.hunks if change else ()) for run in _runs(hunk)]
    return [
        run for run in later if any(run.old.start <= each.stop and each.start <= run.old.stop for each in own)
    ]


def _runs(hunk: Hunk) -> Iterator[Run]:
    lines = [line for line in hunk.text.split("\n")[:-1] if not line.startswith("\\")]
    old = new = 1
    for is_changed, group in itertools.groupby(lines, key=lambda line: line.startswith(("-", "+"))):
        if is_changed:
            changed = tuple(group)
            removed = sum(line.startswith("-") for line in changed)
            run = Run(range(old, old + removed), range(new, new + len(changed) - removed), changed)
            yield run
            old, new = run.old.stop, run.new.stop
            continue
        for line in group:
            header = _HEADER.match(line)
            if header is None:
                old, new = old + 1, new + 1
            else:
                # A side with no lines is given by the line before it.
                old, new = int(header[1]) + bool(header[2]), int(header[3]) + bool(header[4])


def _number(cause: Cause) -> int:
    return 0 if cause is None else int(cause.id.removeprefix("s"))
