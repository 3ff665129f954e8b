"""The status of a workspace."""

from collections.abc import Mapping
from dataclasses import dataclass

from treehold._context.options import Watch
from treehold._results.changeset import ChangeSet
from treehold._results.history import Step
from treehold._results.skipped import Skipped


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
class Status:
    since: str | None
    """The newer of the latest checkpoint and the start of the latest step."""
    changes: ChangeSet
    omitted: tuple[Skipped, ...]
    recording: tuple[Step, ...]
    options: Mapping[str, object]
    """The four that say what is captured, as the store holds them."""
    mounts: tuple[MountStatus, ...]
