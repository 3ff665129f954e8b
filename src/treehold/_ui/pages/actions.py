"""What the buttons of a review do."""

import contextlib
from collections.abc import Iterator, Sequence

import msgspec
from starlette.responses import Response

from treehold import (
    Applied,
    ConflictError,
    HeadMovedError,
    Hunk,
    InvalidArgumentError,
    NotFoundError,
)
from treehold._ui import wording
from treehold._ui.errors import Offer, OutdatedError, PageError
from treehold._ui.reading import MAX_TEXT_BYTES, listed_changes
from treehold._ui.review import rejecting
from treehold._ui.review.drawn import (
    KEPT,
    OPEN,
    PARTLY_UNDONE,
    DrawnReview,
    HunkStates,
    ReviewedFile,
    lines_of,
)
from treehold._ui.review.notes import DiffLayout
from treehold._ui.review.scopes import DraftScope, RestoreScope, UnreviewedScope
from treehold._ui.visit import Visit, as_json

_MAX_DETAILS = 20


class _Request(msgspec.Struct):
    """What an action applies to: a hunk of a file, a file, or with neither, the whole review."""

    file: int | None = None
    hunk: int | None = None
    clear: bool = False
    only_kept: bool = False
    steps: list[str] = []
    skip_conflicts: bool = False
    force: bool = False


class _Preference(msgspec.Struct):
    layout: DiffLayout


class _Target:
    """The part of a review that a request names."""

    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.request = visit.body(_Request)
        self.review: DrawnReview = visit.project.reviews.get(visit.names["review"])
        self.options = rejecting.Options(self.request.skip_conflicts, self.request.force)
        self.file: ReviewedFile | None = None
        self.hunk: Hunk | None = None
        self.positions: Sequence[int] = range(len(self.review.files))
        if self.request.file is None and self.request.hunk is not None:
            raise InvalidArgumentError("a hunk must be named with its file.")
        if self.request.file is not None:
            self.file = self.review.file(self.request.file)
            self.positions = [self.request.file]
            if self.request.hunk is not None:
                if not 0 <= self.request.hunk < len(self.file.change.hunks):
                    raise OutdatedError("this file has no such hunk.")
                self.hunk = self.file.change.hunks[self.request.hunk]

    def states(self) -> HunkStates:
        """Return the states of the hunks of each of its files."""
        return self.review.states(self.positions, self.visit.project.notes)

    def answer(self, **fields: object) -> Response:
        """Answer an action with the states that it has led to, and some more fields."""
        return as_json({**self.states()._asdict(), **fields})

    def hunks(self) -> Iterator[tuple[Hunk, str, str]]:
        """Yield each of its hunks, with its mark and its state."""
        for position, states in self.states().states.items():
            file = self.review.files[position]
            for hunk, mark, state in zip(file.change.hunks, file.marks, states, strict=True):
                if self.hunk is None or hunk.id == self.hunk.id:
                    yield hunk, mark, state


def keep(visit: Visit) -> Response:
    """Mark hunks as reviewed and kept, or with `clear`, as not reviewed."""
    target = _Target(visit)
    marks = [mark for _, mark, state in target.hunks() if state in (OPEN, KEPT)]
    with visit.project.notes.editing() as notes:
        for mark in marks:
            notes.kept.pop(mark, None)
            if not target.request.clear:
                notes.kept[mark] = True
    return target.answer()


def reject(visit: Visit) -> Response:
    """Take back hunks, and remember by which steps."""
    target = _Target(visit)
    review = target.review
    if not review.scope.can_reject:
        raise InvalidArgumentError("these changes cannot be rejected.")
    standing = [(hunk, mark) for hunk, mark, state in target.hunks() if state in (OPEN, KEPT, PARTLY_UNDONE)]
    if target.file is not None and not standing:
        return target.answer()
    with _offering_remedies(target), review.acting():
        try:
            results = rejecting.reject(review, target.file, target.hunk, target.options)
        except NotFoundError:
            if review.is_outdated():
                raise OutdatedError(
                    "the turn has changed this file again since this page was drawn."
                ) from None
            raise

    made = (result.step or result.draft_step for result in reversed(results) if result or result.kept_aside)
    steps = [step.id for step in made if step is not None]
    changed = {
        path
        for result in results
        for change in (*result, *result.kept_aside)
        for path in (change.path, change.moved_from)
    }
    details = _remarks(results)
    if steps and target.hunk is None:
        present = review.present_hunks(None if target.file is None else [target.file.path])
        left = {
            hunk.id: hunk.path for hunk, _ in standing if (hunk.path, lines_of(hunk) or hunk.id) in present
        }
        standing = [(hunk, mark) for hunk, mark in standing if hunk.id not in left]
        details += _shortened([f"Some changes stay in {path}" for path in sorted(set(left.values()))])
    with visit.project.notes.editing() as notes:
        for hunk, mark in standing:
            if hunk.path in changed or (steps and target.file is not None):
                notes.kept.pop(mark, None)
                notes.rejections[review.rejection_key(hunk)] = steps

    if not steps:
        message = "Nothing was taken back. These changes are from undos, from earlier turns, or from outside any turn."
    elif target.file is None:
        message = "Rejected these changes."
    else:
        message = (
            f"Rejected {'' if target.hunk is None else 'a hunk of '}{wording.visible(target.file.path)}."
        )
    return target.answer(message=message, details=details, steps=steps)


def take_back(visit: Visit) -> Response:
    """Undo some steps, or else those that rejected the hunks that are named."""
    target = _Target(visit)
    review = target.review
    steps = target.request.steps
    if not steps:
        rejections = visit.project.notes.read().rejections
        found = {
            step for hunk, _, _ in target.hunks() for step in rejections.get(review.rejection_key(hunk), ())
        }
        steps = sorted(found, key=lambda step: int(step[1:]), reverse=True)
    # A step that rejected several files is taken back only at the file that is named.
    paths = None
    if target.file is not None:
        names = rejecting.names_through(map(visit.workspace.step, steps), target.file.old_path)
        paths = sorted({target.file.path, *names})
    with _offering_remedies(target), review.acting():
        results = rejecting.undo_each(review.scope.owner, steps, paths=paths, options=target.options)

    left = {item.path for result in results for item in result.skipped}
    with visit.project.notes.editing() as notes:
        for position in target.positions:
            for hunk in review.files[position].change.hunks:
                key = review.rejection_key(hunk)
                if hunk.path not in left and set(notes.rejections.get(key, ())) <= set(steps):
                    notes.rejections.pop(key, None)
    message = (
        "Taken back." if any(result.reverted for result in results) else "There is nothing to take back."
    )
    return target.answer(message=message, details=_remarks(results))


def finish(visit: Visit) -> Response:
    """End the review of all that is new, with a checkpoint from which the next one starts."""
    review = _Target(visit).review
    scope = review.scope
    if not isinstance(scope, UnreviewedScope) or scope.paths is not None:
        raise InvalidArgumentError("only the review of all that is new can be finished.")
    # The checkpoint itself is compared too, so that it cannot hold a change that was made just before it.
    checkpoint = None if review.is_outdated() else visit.workspace.checkpoint()
    if checkpoint is None or not review.is_same(
        visit.workspace.diff(scope.old, checkpoint, max_text_bytes=MAX_TEXT_BYTES)
    ):
        raise OutdatedError("there have been more changes since this page was drawn.")
    with visit.project.notes.editing() as notes:
        notes.reviewed_through = checkpoint.id
    return as_json({"go": visit.url("review")})


def restore(visit: Visit) -> Response:
    """Carry out the restore that a page has previewed."""
    target = _Target(visit)
    scope = target.review.scope
    if not isinstance(scope, RestoreScope):
        raise InvalidArgumentError("this is no preview of a restore.")
    if target.review.is_outdated():
        raise OutdatedError("the files have changed since this preview was drawn.")
    with _offering_remedies(target):
        result = visit.workspace.restore(scope.revision, paths=scope.paths, force=target.options.force)
    return _show_result(visit, result, f"Restored {_file_count(result)}.")


def commit(visit: Visit) -> Response:
    """Commit a draft, or only the hunks of it that are marked as kept."""
    target = _Target(visit)
    scope = target.review.scope
    if not isinstance(scope, DraftScope) or scope.against is not None:
        raise InvalidArgumentError("this is no review of one draft.")
    if target.review.is_outdated():
        raise OutdatedError("the draft has changed since this page was drawn.")
    hunks = list(target.hunks())
    chosen = [hunk for hunk, _, state in hunks if state == KEPT or not target.request.only_kept]
    if target.request.only_kept and not chosen:
        raise PageError(
            "no hunk is marked as kept.", hint="Keep the hunks or files that you want, and commit again."
        )
    try:
        is_whole = len(chosen) == len(hunks) and scope.paths is None
        result = scope.draft.commit(hunks=None if is_whole else chosen)
    except ConflictError as error:
        raise PageError(
            "the draft conflicts with your files.",
            hint="Nothing was changed, and the draft is kept.",
            details=_conflict_lines(error),
            offers=[Offer("Resolve the conflicts", href=visit.url("conflicts", draft=scope.draft.name))],
        ) from None
    rest = "" if is_whole else " The rest is still in the draft."
    return _show_result(visit, result, f"Committed {_file_count(result)}.{rest}")


def set_layout(visit: Visit) -> Response:
    """Remember whether diffs are drawn in one column or in two."""
    layout = visit.body(_Preference).layout
    with visit.project.notes.editing() as notes:
        notes.layout = layout
    return as_json({})


@contextlib.contextmanager
def _offering_remedies(target: _Target) -> Iterator[None]:
    """Add to the errors of an undo or a restore what the page can do about them."""
    try:
        yield
    except HeadMovedError as error:
        raise PageError(
            error.message,
            hint="Nothing was changed. If you go on, the files change and git's HEAD stays where it is.",
            offers=[Offer("Go on anyway", flag="force")],
        ) from None
    except ConflictError as error:
        scope = target.review.scope
        offers = []
        since = scope.query.get("step") or scope.query.get("to")
        if since and error.conflicts:
            path = error.conflicts[0].path if len(error.conflicts) == 1 else None
            href = target.visit.url("review", **{"from": since, "path": path})
            offers.append(Offer("See what has changed since", href=href))
        others = {file.path for file in target.review.files} - {each.path for each in error.conflicts}
        if others and target.file is None and not isinstance(scope, RestoreScope):
            offers.append(Offer("Leave these files, and do the rest", flag="skip_conflicts"))
        raise PageError(
            "this conflicts with a later change.",
            hint="Nothing was changed. Reject the later change first, or edit the file yourself.",
            details=_conflict_lines(error),
            offers=offers,
        ) from None


def _show_result(visit: Visit, result: Applied, message: str) -> Response:
    address = visit.url() if result.step is None else visit.url("review", step=result.step.id)
    return as_json({"go": address, "message": message, "details": _remarks([result])})


def _file_count(result: Applied) -> str:
    return wording.plural(len(listed_changes(result)), "file")


def _conflict_lines(error: ConflictError) -> list[str]:
    return _shortened(wording.conflict_lines(error))


def _remarks(results: Sequence[Applied]) -> list[str]:
    """Return a line for each thing that some mutations left as it was."""
    lines = []
    for result in results:
        lines += [f"Left alone: {item.path} ({wording.reason_text(item.reason)})" for item in result.skipped]
        for note in result.notes:
            if note.commands:
                lines.append(
                    f"git is left as it is: {note.detail}. To put it back: {'; '.join(note.commands)}"
                )
    return _shortened(lines)


def _shortened(lines: list[str]) -> list[str]:
    lines = [wording.visible(line) for line in lines]
    rest = len(lines) - _MAX_DETAILS
    return [*lines[:_MAX_DETAILS], f"and {rest:,} more"] if rest > 0 else lines
