"""The things that can be reviewed. Each says what its changes are, and which steps made them."""

import abc
import contextlib
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from urllib.parse import urlencode

from treehold import (
    ChangeSet,
    InvalidArgumentError,
    NotFoundError,
    RevisionNotFoundError,
    Step,
    StepKind,
    Transaction,
    Workspace,
)
from treehold._authors import SETUP_AUTHOR, short_name
from treehold._ui.reading import MAX_TEXT_BYTES
from treehold._ui.wording import step_title

_RECORDS_PER_PAGE = 50
_MAX_OUTSIDE_RECORDS = 2000


class ReviewScope(abc.ABC):
    """Some changes that are reviewed together."""

    kind: str
    """Which controls the page has."""
    title: str
    can_reject = False
    follows_undos = False
    """Whether a change disappears from it once that has been rejected."""

    def __init__(self, workspace: Workspace, query: Mapping[str, str]) -> None:
        self.workspace = workspace
        self.owner: Workspace | Transaction = workspace
        """Where a rejection is carried out."""
        self.query = dict(query)
        self.paths = [query["path"]] if "path" in query else None

    @property
    def key(self) -> str:
        """The query that names it."""
        named = {name: value for name, value in self.query.items() if name != "path"}
        return urlencode(named, errors="surrogateescape")

    @property
    def is_in_draft(self) -> bool:
        """Whether its changes are a draft's, of which the workspace has no events."""
        return self.owner is not self.workspace or "draft" in self.query

    @abc.abstractmethod
    def changes(self) -> list[ChangeSet]:
        """Return its changes as they are now. Only outside changes come in more than one set."""

    def present_changes(self) -> list[ChangeSet]:
        """Return the changes from its start that are in the files now, if it can tell. Otherwise there are none."""
        return self.changes() if self.follows_undos else []

    def steps(self, path: str | None = None) -> list[Step]:
        """Return the steps that made its changes, or those at one path, newest first."""
        return []


class StepScope(ReviewScope):
    """One turn, or any other step."""

    kind = "step"
    can_reject = True

    def __init__(self, workspace: Workspace, query: Mapping[str, str]) -> None:
        super().__init__(workspace, query)
        self.step = workspace.step(query["step"])
        self.title = step_title(self.step)
        self.inner_steps = workspace.steps(under=self.step) if self.step.kind is StepKind.COMMIT else []
        """For a commit, the steps of its draft that it brought in."""
        if self.step.draft is not None and self.step.commit is None:
            self.owner = workspace.resume(self.step.draft)

    def changes(self) -> list[ChangeSet]:
        """Return the step's net changes."""
        return [self.workspace.diff(step=self.step, paths=self.paths, max_text_bytes=MAX_TEXT_BYTES)]

    def steps(self, path: str | None = None) -> list[Step]:
        """Return the step."""
        return [self.step]


class RangeScope(ReviewScope):
    """The difference between two revisions, or between one and the present."""

    kind = "range"
    can_reject = True

    def __init__(self, workspace: Workspace, query: Mapping[str, str]) -> None:
        super().__init__(workspace, query)
        self.old = query["from"]
        self.new = query.get("to")
        self.follows_undos = self.new is None
        start = f"before {self.old[:-1]}" if self.old.endswith("^") else self.old
        self.title = f"From {start} to {self.new or 'now'}"

    def changes(self) -> list[ChangeSet]:
        """Return the difference, which includes outside changes."""
        return [self.workspace.diff(self.old, self.new, paths=self.paths, max_text_bytes=MAX_TEXT_BYTES)]

    def present_changes(self) -> list[ChangeSet]:
        """Return the difference between its start and the present."""
        return [self.workspace.diff(self.old, paths=self.paths, max_text_bytes=MAX_TEXT_BYTES)]

    def steps(self, path: str | None = None) -> list[Step]:
        """Return the steps that began between the two revisions."""
        later = set() if self.new is None else set(self.workspace.steps(since=self.new, path=path))
        steps = self.workspace.steps(since=self.old, path=path)
        return _own_work([step for step in steps if step not in later])

    def goes_on_afterwards(self, step: Step, paths: list[str] | None) -> bool:
        """Return whether a step made more changes, at some paths or anywhere, after the range had ended."""
        if self.new is None:
            return False
        end = _time_of(self.workspace, self.new)
        places: Sequence[str | None] = paths or (None,)
        return any(
            record.time > end
            for path in places
            for record in self.workspace.history(step=step, path=path, limit=1)
        )


class UnreviewedScope(RangeScope):
    """All that is new since the last review was finished."""

    kind = "unreviewed"

    def __init__(self, workspace: Workspace, query: Mapping[str, str], reviewed_through: str | None) -> None:
        super().__init__(workspace, {**query, "from": _start_of_review(workspace, reviewed_through)})
        self.query = dict(query)
        self.is_first = self.old != reviewed_through
        self.title = "New since your last review"


class AuthorScope(ReviewScope):
    """The net change of one conversation, or of any other author."""

    kind = "conversation"
    can_reject = True
    follows_undos = True

    def __init__(self, workspace: Workspace, query: Mapping[str, str]) -> None:
        super().__init__(workspace, query)
        self.author = query["by"]
        self.title = f"All the work of {short_name(self.author)}"

    def changes(self) -> list[ChangeSet]:
        """Return what the author changed, as far as that has not been undone."""
        return [self.workspace.diff(by=self.author, paths=self.paths, max_text_bytes=MAX_TEXT_BYTES)]

    def steps(self, path: str | None = None) -> list[Step]:
        """Return the author's steps."""
        return _own_work(self.workspace.steps(by=self.author, path=path))


class OutsideScope(ReviewScope):
    """A run of records that belong to no step."""

    kind = "outside"
    title = "Changes outside any turn"

    def changes(self) -> list[ChangeSet]:
        """Return the changes of each record."""
        match = re.fullmatch(r"([0-9]{1,15})-([0-9]{1,15})", self.query["outside"])
        if match is None:
            raise InvalidArgumentError("outside must be two numbers of records, such as 4-9.")
        records = self.workspace.history(
            after=max(int(match[1]) - 1, 0), before=int(match[2]) + 1, limit=_MAX_OUTSIDE_RECORDS
        )
        return [record.changes for record in records if record.step is None]


class RestoreScope(ReviewScope):
    """What a restore would change."""

    kind = "restore"

    def __init__(self, workspace: Workspace, query: Mapping[str, str]) -> None:
        super().__init__(workspace, query)
        self.revision = query["restore"]
        self.title = f"Restore {query.get('path', 'the whole tree')} to {self.revision}"

    def changes(self) -> list[ChangeSet]:
        """Return the result of a dry run."""
        # A move of git's HEAD is raised when the restore is asked for, where it can be overridden.
        return [self.workspace.restore(self.revision, paths=self.paths, dry_run=True, force=True)]


class DraftScope(ReviewScope):
    """A draft's changes, or its differences from another draft."""

    def __init__(self, workspace: Workspace, query: Mapping[str, str]) -> None:
        super().__init__(workspace, query)
        self.draft = workspace.resume(query["draft"])
        self.against = workspace.resume(query["against"]) if "against" in query else None
        self.kind = "draft" if self.against is None else "comparison"
        self.title = f"Draft {self.draft.name}"
        if self.against is not None:
            self.title = f"From draft {self.against.name} to draft {self.draft.name}"

    def changes(self) -> list[ChangeSet]:
        """Return the draft's diff."""
        return [self.draft.diff(paths=self.paths, against=self.against, max_text_bytes=MAX_TEXT_BYTES)]

    def steps(self, path: str | None = None) -> list[Step]:
        """Return the draft's own steps."""
        return _own_work(self.draft.steps(path=path))


_ARGUMENTS = ("step", "from", "to", "by", "outside", "restore", "draft", "against", "path")
_SCOPES: dict[str, type[ReviewScope]] = {
    "step": StepScope,
    "from": RangeScope,
    "by": AuthorScope,
    "outside": OutsideScope,
    "restore": RestoreScope,
    "draft": DraftScope,
}


def scope_for(workspace: Workspace, query: Mapping[str, str], reviewed_through: str | None) -> ReviewScope:
    """Return the scope that the arguments of an address name. With none, it is all that has not been reviewed."""
    known = {name: query[name] for name in _ARGUMENTS if name in query}
    for name, kind in _SCOPES.items():
        if name in known:
            return kind(workspace, known)
    return UnreviewedScope(workspace, known, reviewed_through)


def _own_work(oldest_first: list[Step]) -> list[Step]:
    """Return the steps newest first, without undos, pulls and those that are part of another in the list."""
    ids = {step.id for step in oldest_first}
    return [
        step
        for step in reversed(oldest_first)
        if step.kind not in (StepKind.UNDO, StepKind.REDO, StepKind.PULL) and step.parent not in ids
    ]


def _time_of(workspace: Workspace, revision: str) -> datetime:
    """Return when the files were as a revision has them."""
    if not re.fullmatch(r"s[0-9]+\^?", revision):
        return max(each.time for each in workspace.checkpoints() if revision in (each.id, each.label))
    step = workspace.step(revision.removesuffix("^"))
    records = [] if revision.endswith("^") else workspace.history(step=step, limit=1)
    return records[0].time if records else step.time


def _start_of_review(workspace: Workspace, reviewed_through: str | None) -> str:
    """Return where the last review ended. If there was none, or compaction has dropped it, return the start."""
    if reviewed_through is not None:
        with contextlib.suppress(RevisionNotFoundError):
            workspace.exists(".", at=reviewed_through)
            return reviewed_through
    after = 0
    while records := workspace.history(after=after, limit=_RECORDS_PER_PAGE):
        for record in records:
            if record.step is not None and record.author != SETUP_AUTHOR:
                return f"{record.step}^"
        after = records[-1].sequence
    checkpoints = workspace.checkpoints()
    if not checkpoints:
        raise NotFoundError("there is nothing to review yet.", hint="The timeline says how to start.")
    return checkpoints[0].id
