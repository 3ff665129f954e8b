"""Taking back a hunk, a file or all of a review. Each way merges with what is on the disk, or changes nothing."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from treehold import (
    AmbiguousMatchError,
    Applied,
    Edit,
    Effect,
    Hunk,
    NoMatchError,
    Step,
    Transaction,
    TreeholdError,
    Workspace,
)
from treehold._text.diff import Block, diff_lines
from treehold._ui.diffs.hunks import parse_hunk, sides_of_hunk
from treehold._ui.errors import OutdatedError, PageError
from treehold._ui.review.drawn import DrawnReview, ReviewedFile, lines_of
from treehold._ui.review.scopes import AuthorScope, RangeScope, ReviewScope, StepScope


class Options(NamedTuple):
    """What the person has agreed to after a first attempt failed."""

    skip_conflicts: bool
    force: bool


def reject(
    review: DrawnReview, file: ReviewedFile | None, hunk: Hunk | None, options: Options
) -> list[Applied]:
    """Take back one hunk of a file, or the file, or with neither the whole review. Return each step's result."""
    scope = review.scope
    workspace = scope.owner
    if file is not None and file.change.effect is Effect.ADDED and file.change.hunks:
        # Unlike its path, its hunk takes with it the directories that were made only for it.
        hunk = file.change.hunks[0]
    if file is not None and hunk is not None:
        if isinstance(scope, StepScope):
            return [workspace.undo(scope.step, hunks=[hunk], force=options.force)]
        if file.change.effect is Effect.MODIFIED and hunk.text:
            return _reject_net_hunk(review, file, hunk, options)

    paths = scope.paths if file is None else sorted({file.path, file.old_path})
    if review.is_outdated(None if file is None else paths):
        raise OutdatedError("there have been more changes since this page was drawn.")
    if isinstance(scope, AuthorScope) and all(step.author == scope.author for step in scope.steps()):
        return [workspace.undo(by=scope.author, paths=paths, **options._asdict())]
    if isinstance(scope, RangeScope) and scope.new is None:
        return [workspace.undo(since=scope.old, paths=paths, **options._asdict())]
    steps = scope.steps(None if file is None or file.change.moved_from else file.path)
    if file is not None and file.change.moved_from:
        paths = sorted({file.old_path, *names_through(steps, file.path)})
    for step in steps:
        if isinstance(scope, RangeScope) and scope.goes_on_afterwards(step, paths):
            raise PageError(
                f"step {step.id} went on after this range, so its undo would take back more than is shown.",
                hint=f"Nothing was changed. Reject single hunks here, or review {step.id} itself.",
            )
    return undo_each(workspace, [step.id for step in steps], paths=paths, options=options)


def names_through(newest_first: Iterable[Step], path: str) -> list[str]:
    """Return the name that a file has after some steps, and each that it had before one of them."""
    names = [path]
    for step in newest_first:
        changes = (*step.changes, *step.changes.kept_aside)
        names += [change.moved_from for change in changes if change.moved_from and change.path == names[-1]]
    return names


def undo_each(
    workspace: Workspace | Transaction,
    newest_first: Iterable[str],
    *,
    paths: list[str] | None = None,
    hunks: Mapping[str, list[Hunk]] | None = None,
    options: Options,
) -> list[Applied]:
    """Undo some steps one by one, or some hunks of each. If one fails, take back the undos that came before it."""
    results: list[Applied] = []
    try:
        for step in newest_first:
            own = None if hunks is None else hunks[step]
            results.append(workspace.undo(step, paths=paths, hunks=own, **options._asdict()))
    except TreeholdError:
        for result in reversed(results):
            made = result.step or result.draft_step
            if made is not None:
                workspace.undo(made, force=options.force)
        raise
    return results


def _reject_net_hunk(review: DrawnReview, file: ReviewedFile, hunk: Hunk, options: Options) -> list[Applied]:
    """Take back a hunk of the difference that several steps made, by undoing what each of them did there."""
    scope = review.scope
    # Its lines may still be found in the file although it has been rejected, as when it only removed the last ones.
    if scope.follows_undos and (file.path, lines_of(hunk)) not in review.present_hunks([file.path]):
        raise OutdatedError("this hunk has been changed or rejected since this page was drawn.")
    found = {step.id: _pieces_within(scope, step, file, hunk) for step in scope.steps(file.path)}
    pieces = {step: own for step, own in found.items() if own}
    if pieces and _balance(piece for own in pieces.values() for piece in own) == _balance([hunk]):
        return undo_each(scope.workspace, pieces, hunks=pieces, options=options)

    # An edit can reverse what no step made. Only a difference from the present would show that it has been.
    old, new = sides_of_hunk(hunk.text)
    is_unique = sum(lines_of(other) == lines_of(hunk) for other in file.change.hunks) == 1
    if isinstance(scope, RangeScope) and scope.new is None and new and is_unique:
        edit = Edit.replace(file.path, new, old, exact=True)
        with contextlib.suppress(NoMatchError, AmbiguousMatchError):
            return [scope.workspace.apply(edit, label=f"reject a hunk of {file.path}")]
    raise PageError(
        f"this hunk of {file.path} cannot be separated from other changes.",
        hint="Nothing was changed. Reject it in the turn that wrote it, or reject the whole file.",
    )


def _pieces_within(scope: ReviewScope, step: Step, file: ReviewedFile, hunk: Hunk) -> list[Hunk]:
    """Return the runs of changed lines that a step has in effect where a later version of the file has a hunk."""
    changes = [change for change in step.changes if change.path == file.path]
    if not changes or changes[0].effect is not Effect.MODIFIED:
        return []
    then = ReviewedFile(scope, changes[0]).diff.versions
    if then is None or file.diff.versions is None:
        return []
    blocks = diff_lines(file.diff.versions[1], then[1])
    first = parse_hunk(hunk.text).new_start - 1
    start = _position_after(blocks, first, is_end=False)
    end = _position_after(blocks, first + hunk.new_lines, is_end=True)

    def is_within(piece: Hunk) -> bool:
        parsed = parse_hunk(piece.text)
        context = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] is pair[1], parsed.pairs))
        added = sum(new is not None and new is not old for old, new in parsed.pairs)
        position = parsed.new_start - 1 + context
        return position <= end and position + added >= start

    in_effect = (own for own in step.hunks if own.path == file.path and own.text)
    return [piece for own in in_effect for piece in own.split() if is_within(piece)]


def _position_after(blocks: list[Block], position: int, *, is_end: bool) -> int:
    """Return where a position lies once some blocks of lines have changed. A changed block counts as inside."""
    offset = 0
    for block in blocks:
        if position < block.old_start:
            break
        if position <= block.old_end:
            return block.new_end if is_end else block.new_start
        offset = block.new_end - block.old_end
    return position + offset


def _balance(hunks: Iterable[Hunk]) -> Counter[str]:
    """Return for each line how many more times some hunks add it than they remove it."""
    balance: Counter[str] = Counter()
    for hunk in hunks:
        old, new = sides_of_hunk(hunk.text)
        balance.update(new.split("\n"))
        balance.subtract(old.split("\n"))
    return balance
