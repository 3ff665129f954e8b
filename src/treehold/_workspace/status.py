"""The status of a workspace."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from treehold._context.context import Context
from treehold._context.options import Watch
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import latest_revision, resolve_revision
from treehold._objects.diff import omissions
from treehold._objects.entry import Entry, ExclusionReason
from treehold._results.changeset import ChangeSet
from treehold._results.file_change import MAX_TEXT_BYTES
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


def workspace_status(context: Context) -> Status:
    """What has changed lately, what is not covered, how each mount is watched, and which steps are recording.

    While there is nothing to compare with, it does not make the first walk.
    """
    store = context.store
    with context.snapshotter.write_lock():
        since, now = latest_revision(store), context.snapshotter.mask_unavailable(store.state.get().latest)
    if since is not None or context.snapshotter.tracker is not None or not _unreached(context, now):
        now = context.snapshotter.snapshot().tree
    changes = ResultBuilder(context).difference(
        now if since is None else resolve_revision(store, since).tree, now, None, MAX_TEXT_BYTES
    )
    recording = (store.steps.get(number) for number in {each.step: 0 for each in store.steps.intervals()})
    return Status(
        since,
        changes,
        ResultBuilder(context).omitted(now),
        tuple(map(ResultBuilder(context).step, filter(None, recording))),
        msgspec.structs.asdict(store.state.get().options),
        _mounts(context, now),
    )


def _unreached(context: Context, tree: Entry) -> set[str | None]:
    """The mounts that have not been covered yet."""
    trees, layout = context.store.trees, context.layout
    paths = [path for path, exclusion in omissions(trees, tree) if exclusion is ExclusionReason.NOT_REACHED]
    unseen = {point for point in layout.mount_points if not ((top := trees.lookup(tree, point)) and top.id)}
    return {*unseen, *(mount for path in paths if (mount := layout.mount_of(path)))}


def _mounts(context: Context, tree: Entry) -> tuple[MountStatus, ...]:
    unreached, doubts = _unreached(context, tree), context.snapshotter.walk_reasons()
    return tuple(
        MountStatus(
            point,
            point not in context.snapshotter.roots.unavailable,
            point not in unreached,
            context.resources.watch_mode(point),
            doubts.get(point),
        )
        for point in sorted(context.layout.mount_points)
    )
