"""A review as a page was drawn from it.

The page loads its files one by one and names them by position, so the server keeps what it drew. An action then
applies to what the person saw, and never to a change that has been made since.
"""

import contextlib
import hashlib
import itertools
import os
import secrets
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from treehold import ChangeSet, FileChange, Hunk, RevisionNotFoundError, Step
from treehold._text.encoding import decode
from treehold._ui.diffs.rows import FileDiff
from treehold._ui.errors import OutdatedError
from treehold._ui.reading import MAX_TEXT_BYTES, listed_changes
from treehold._ui.review.notes import NotesFile
from treehold._ui.review.scopes import DraftScope, ReviewScope, StepScope

_MAX_REVIEWS = 16

OPEN = "-"
KEPT = "k"
REJECTED = "r"
"""Rejected in a review, where that can be taken back."""
UNDONE = "u"
"""Undone in some other way."""
PARTLY_UNDONE = "p"


class HunkStates(NamedTuple):
    """What had been decided about some files at one moment."""

    states: dict[int, str]
    """By a file's position, a letter for each of its hunks."""
    serial: int
    """It is higher for a later moment. Answers can overtake each other, so the page keeps the highest."""


class ReviewedFile:
    """One changed path. Nothing is read until it is asked for."""

    def __init__(self, scope: ReviewScope, change: FileChange) -> None:
        self.change = change
        self.path = change.path
        self.old_path = change.moved_from or change.path
        self.is_hidden = not change.covered
        """Whether it is an ignored file, whose content is never shown."""
        self._scope = scope

    @cached_property
    def marks(self) -> list[str]:
        """For each hunk, a name that lasts for as long as its lines and their context stay the same."""
        owner = self._scope.key if isinstance(self._scope, DraftScope) else ""
        seen: Counter[str] = Counter()
        marks = []
        for hunk in self.change.hunks:
            content = lines_of(hunk) or hunk.id
            seen[content] += 1
            text = "\0".join([owner, self.path, content, str(seen[content])])
            marks.append(hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:20])
        return marks

    @cached_property
    def diff(self) -> FileDiff:
        """Its rows."""
        hunks = () if self.is_hidden else self.change.hunks
        return FileDiff(self.path, [hunk.text for hunk in hunks], self._read_text)

    def content(self, *, is_new: bool, max_bytes: int) -> bytes | None:
        """Return the bytes of one version, if there is one that may be shown."""
        return None if self.is_hidden else self.change.content(before=not is_new, max_bytes=max_bytes)

    def _read_text(self, is_new: bool) -> str | None:
        data = self.content(is_new=is_new, max_bytes=MAX_TEXT_BYTES)
        decoded = None if data is None else decode(data)
        return None if decoded is None else decoded.text


class _Undos:
    """What has been undone. It holds until there is a newer step, and is kept because each file needs it."""

    def __init__(self, scope: ReviewScope, newest: list[Step]) -> None:
        self.newest = newest
        self._scope = scope
        self._standing: dict[str, bool] = {}

    @cached_property
    def hunks_in_effect(self) -> set[str] | None:
        """The ids of those hunks of the reviewed step that stand, or None if there is no reason to ask."""
        if not isinstance(self._scope, StepScope):
            return None
        step = self._scope.workspace.step(self._scope.step)
        return {hunk.id for hunk in step.hunks} if step.undone or step.partly_undone else None

    def stands(self, step_id: str) -> bool:
        """Return whether a step is still known, and is in effect."""
        if step_id not in self._standing:
            try:
                self._standing[step_id] = not self._scope.workspace.step(step_id).undone
            except RevisionNotFoundError:
                self._standing[step_id] = False
        return self._standing[step_id]


class DrawnReview:
    """The changes of a scope at one moment."""

    def __init__(self, scope: ReviewScope) -> None:
        self.id = secrets.token_hex(6)
        self.scope = scope
        self._expected = scope.changes()
        self.skipped = [item for changes in self._expected for item in changes.skipped]
        files = [
            ReviewedFile(scope, change) for changes in self._expected for change in listed_changes(changes)
        ]
        self.files = sorted(files, key=lambda file: _tree_order(file.path))
        self._undos = _Undos(scope, [])
        self._serials = itertools.count(1)

    def file(self, index: int) -> ReviewedFile:
        """Return the file at a position."""
        if not 0 <= index < len(self.files):
            raise OutdatedError("this review has no such file.")
        return self.files[index]

    def is_outdated(self, paths: Collection[str] | None = None) -> bool:
        """Return whether the scope's changes, or those at some paths, differ other than by this page's actions."""
        return not self.is_same(*self.scope.changes(), paths=paths)

    def is_same(self, *change_sets: ChangeSet, paths: Collection[str] | None = None) -> bool:
        """Return whether some changes are the ones that the page knows of."""

        def chosen(sets: Iterable[ChangeSet]) -> list[FileChange]:
            changes = (change for listed in sets for change in (*listed, *listed.kept_aside))
            return [change for change in changes if paths is None or change.path in paths]

        return chosen(change_sets) == chosen(self._expected)

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        """Keep what a `with` block does to the files from making this review outdated."""
        is_current = self.scope.follows_undos and not self.is_outdated()
        try:
            yield
        finally:
            if is_current:
                self._expected = self.scope.changes()

    def present_hunks(self, paths: list[str] | None) -> set[tuple[str, str]]:
        """Return the path and the lines of each hunk of the scope's present changes."""
        return {
            (change.path, lines_of(hunk) or hunk.id)
            for changes in self.scope.present_changes()
            for change in (*changes, *changes.kept_aside)
            if paths is None or change.path in paths
            for hunk in change.hunks
        }

    def rejection_key(self, hunk: Hunk) -> str:
        """Return the name under which the rejection of a hunk is remembered."""
        # In a scope that follows undos, a hunk that comes back with the same id is a new change.
        return f"{self.id if self.scope.follows_undos else self.scope.key} {hunk.id}"

    def states(self, positions: Iterable[int], notes_file: NotesFile) -> HunkStates:
        """Return the state of each hunk of some files."""
        # It is taken before anything is read, so these states include every action whose answer has a lower one.
        serial = next(self._serials)
        notes = notes_file.read()
        undos = self._current_undos()
        in_effect = undos.hunks_in_effect

        def state_of(hunk: Hunk, mark: str) -> str:
            steps = notes.rejections.get(self.rejection_key(hunk))
            if steps and all(map(undos.stands, steps)):
                return REJECTED
            # A step lists a file that is too large for its own diff as one hunk, whose id starts those of ours.
            if in_effect is not None and not {hunk.id, hunk.id.partition("-")[0]} & in_effect:
                return PARTLY_UNDONE if any(piece.id in in_effect for piece in hunk.split()) else UNDONE
            return KEPT if mark in notes.kept else OPEN

        def letters_of(file: ReviewedFile) -> str:
            return "".join(
                state_of(hunk, mark) for hunk, mark in zip(file.change.hunks, file.marks, strict=True)
            )

        return HunkStates({position: letters_of(self.files[position]) for position in positions}, serial)

    def _current_undos(self) -> _Undos:
        newest = self.scope.owner.steps(limit=1)
        if newest != self._undos.newest:
            self._undos = _Undos(self.scope, newest)
        return self._undos


class DrawnReviews:
    """The reviews that were used last."""

    def __init__(self) -> None:
        self._reviews: dict[str, DrawnReview] = {}
        self._lock = threading.Lock()

    def add(self, review: DrawnReview) -> None:
        """Keep a review, and forget the one that has gone unused for longest."""
        with self._lock:
            self._reviews[review.id] = review
            for old_id in list(self._reviews)[:-_MAX_REVIEWS]:
                del self._reviews[old_id]

    def get(self, review_id: str) -> DrawnReview:
        """Return a review that a page names."""
        with self._lock:
            review = self._reviews.pop(review_id, None)
            if review is None:
                raise OutdatedError("this page was drawn too long ago.")
            self._reviews[review_id] = review
            return review


def lines_of(hunk: Hunk) -> str:
    """Return a hunk's text without its line numbers."""
    return hunk.text.partition("\n")[2]


def _tree_order(path: str) -> list[tuple[bool, bytes]]:
    """Return a key that sorts each directory's subdirectories before its files."""
    *directories, name = os.fsencode(path).split(b"/")
    return [*((False, directory) for directory in directories), (True, name)]
