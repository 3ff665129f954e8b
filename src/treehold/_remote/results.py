"""What the operations on a remote return."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from treehold._plain_data import PlainData, plain_fields
from treehold._results.changeset import ChangeSet
from treehold._results.skipped import Skipped


@dataclass(frozen=True)
class Pushed(PlainData):
    """What `Workspace.push` did."""

    url: str
    """The remote. A directory is given by its absolute path."""
    name: str
    """The workspace's name there."""
    changed: bool
    """False if the remote had all of it already."""
    encrypted: bool
    """Whether the remote has a key."""
    objects: int
    """How many objects were uploaded: file contents, chunks, directory listings and pages of history."""
    bytes: int
    """Their size as they were sent."""
    skipped: tuple[Skipped, ...]
    """The paths that were not pushed. Those that are `KEPT_ASIDE`, such as `.env`, would be with a key."""
    sent_earlier: tuple[str, ...]
    """The paths that have become ignored since the last push, and whose content is on the remote with no key."""
    lost_objects: int
    """How many objects of old history were left out, because neither this store nor the remote has them any more."""


@dataclass(frozen=True)
class Pulled(PlainData):
    """What `Workspace.pull` did."""

    url: str
    """The remote."""
    name: str
    """The workspace's name there."""
    changed: bool
    """False if nothing had been pushed since this workspace was last the same as the remote's."""
    steps: tuple[str, ...]
    """The ids of the steps that came, oldest first. The pull's own step follows them."""
    changes: ChangeSet
    """What changed on the disk."""


@dataclass(frozen=True)
class RemoteRepository(PlainData):
    """A git repository that a pushed workspace was in, or held. Its own data is not pushed."""

    path: str
    """The top of its working tree. It ends in `..` if that was above the root."""
    branch: str | None
    """The branch that HEAD was on, unless it was detached."""
    commit: str | None
    """The commit that HEAD was at, if there was one."""


@dataclass(frozen=True)
class RemoteWorkspace(PlainData):
    """A workspace on a remote."""

    name: str
    """Its name."""
    time: datetime
    """When it was last pushed. A fork starts with the time of its original."""
    files: int
    """How many files and links its tree has."""
    size: int
    """Their total size in bytes."""
    repositories: tuple[RemoteRepository, ...]
    """Where git's HEAD was."""


@dataclass(frozen=True)
class RemoteVerification(PlainData):
    """What `Remote.verify` found."""

    names: tuple[str, ...]
    """The workspaces that were checked."""
    objects: int
    """How many objects were read."""
    damaged: tuple[str, ...]
    """The workspaces that have lost some of their files or history."""
    problems: tuple[str, ...]
    """A message for each piece of damage."""

    @property
    def ok(self) -> bool:
        """Whether no damage was found."""
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        """Return it as `remote verify --json` prints it."""
        return {"ok": self.ok, **plain_fields(self)}


@dataclass(frozen=True)
class RemoteCompaction(PlainData):
    """What `Remote.gc` did or, in a dry run, would do."""

    files: int
    """How many of the remote's files were deleted."""
    bytes: int
    """Their total size."""
    repacked: tuple[str, ...]
    """The workspaces whose packs were written again, without what they no longer use."""
