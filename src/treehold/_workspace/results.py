"""What the library returns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Generic, TypeVar

from treehold._change.changeset import ChangeSet
from treehold._change.edits import Failure
from treehold._change.skipped import Note, Reason, Skipped
from treehold._errors import Conflict
from treehold._store.checkpoints import Origin, Summary
from treehold._store.entries import Kind
from treehold._store.records import RecordKind
from treehold._store.steps import StepKind
from treehold._workspace.options import Watch

T = TypeVar("T")


@dataclass(frozen=True)
class Content:
    """A file at one moment. `text` and `encoding` are None if it is binary."""

    data: bytes
    text: str | None
    encoding: str | None
    version: str


@dataclass(frozen=True)
class Info:
    path: str
    kind: Kind
    size: int
    mode: int
    version: str | None = None
    """Of the content that `read` would give. Listings leave it out, so that they read nothing."""
    omitted: Reason | None = None
    """Why the revision holds no content for it."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class Page(Generic[T]):
    items: tuple[T, ...]
    next_cursor: str | None = None
    truncated: bool = False
    skipped: tuple[Skipped, ...] = ()
    incomplete: tuple[Skipped, ...] = ()
    """The regions that were not looked into."""
    limit: str | None = None
    """If it is `truncated`: the name of the argument that cut it."""

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> T:
        return self.items[index]


@dataclass(frozen=True)
class Checkpoint:
    id: str
    label: str | None
    origin: Origin
    summary: Summary
    """Against its parent."""
    parent: str | None
    author: str | None
    time: datetime
    _omitted: Callable[[], tuple[Skipped, ...]] = field(repr=False, compare=False)

    @cached_property
    def omitted(self) -> tuple[Skipped, ...]:
        return self._omitted()

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True)
class Step:
    id: str
    kind: StepKind
    label: str | None
    author: str | None
    parent: str | None
    time: datetime
    uncertain: bool = field(compare=False)
    """Nobody saw the end of one of its intervals, so it may hold later changes by others."""
    undone: bool = field(compare=False)
    recording: bool = field(compare=False)
    _changes: Callable[[], ChangeSet] = field(repr=False, compare=False)
    _omitted: Callable[[], tuple[Skipped, ...]] = field(repr=False, compare=False)

    @cached_property
    def changes(self) -> ChangeSet:
        """Its own and its children's, from first to last."""
        return self._changes()

    @cached_property
    def omitted(self) -> tuple[Skipped, ...]:
        """What was not covered at its end. Changes inside these are not part of the step."""
        return self._omitted()

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True)
class Record:
    sequence: int
    step: str | None
    time: datetime
    kind: RecordKind
    author: str | None
    changes: ChangeSet
    uncertain: bool
    overlapping: bool
    """Several steps were recording, and the newest was given this change."""


@dataclass(frozen=True, repr=False)
class Applied(ChangeSet):
    step: Step | None = field(default=None, compare=False)
    """None if nothing was written."""
    checkpoint: Checkpoint | None = None
    failures: tuple[Failure, ...] = ()
    reverted: tuple[Step, ...] = ()
    """The steps that an undo or a redo took back."""
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class MountStatus:
    path: str
    available: bool
    covered: bool
    """Whether all of it has been looked at, by a walk or by passes."""
    watch: Watch
    walks_because: str | None
    """Why a checkpoint has to walk it. None if a feed, here or in another process, is trusted instead."""


@dataclass(frozen=True)
class SyncReport:
    changes: ChangeSet
    taken: tuple[str, ...]
    incomplete: tuple[Skipped, ...]
    """Where each pass stopped, and the directories that it left unfinished or unlisted."""


@dataclass(frozen=True)
class Status:
    since: str | None
    """The newer of the latest checkpoint and the start of the latest step."""
    changes: ChangeSet
    omitted: tuple[Skipped, ...]
    recording: tuple[Step, ...]
    options: Mapping[str, object]
    """The four that say what is captured, as the store holds them."""
    mounts: tuple[MountStatus, ...]


class PathState(StrEnum):
    DRAFT = "draft"
    DELETED = "deleted"
    CONFLICT = "conflict"


@dataclass(frozen=True)
class PathStatus:
    """A path that a transaction has changed."""

    path: str
    kind: Kind
    state: PathState
    conflict: Conflict | None = None


Revision = str | Checkpoint | Step | None
