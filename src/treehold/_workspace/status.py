"""The status of a workspace."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec

from treehold._context.context import Context
from treehold._context.options import Watch
from treehold._errors import UnavailableError
from treehold._history.protected_data import data_changes
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import latest_revision, resolve_revision
from treehold._objects.diff import omissions
from treehold._objects.entry import Entry, ExclusionReason
from treehold._plain_data import PlainData, plain_fields
from treehold._results.changeset import ChangeSet
from treehold._results.file_change import MAX_TEXT_BYTES
from treehold._results.history import Step
from treehold._results.protection import Protection
from treehold._results.skipped import Skipped
from treehold._store.store import Store


@dataclass(frozen=True)
class MountStatus(PlainData):
    """The state of one mount."""

    path: str
    """Its mount point."""
    available: bool
    """Whether its directory is there, and is the one that the history belongs to."""
    covered: bool
    """Whether all of it has been scanned, by a walk or by bounded passes."""
    watch: Watch
    """How it is watched."""
    walks_because: str | None
    """Why a checkpoint has to walk it, or None if a change feed, here or in another process, is trusted."""


@dataclass(frozen=True)
class Status(PlainData):
    """The state of a workspace."""

    since: str | None
    """The latest checkpoint or the start of the latest step, whichever is newer."""
    changes: ChangeSet
    """What has changed since then."""
    omitted: tuple[Skipped, ...]
    """The paths that are not saved, and why."""
    recording: tuple[Step, ...]
    """The steps that are being recorded now."""
    options: Mapping[str, object]
    """The stored values of `ignore`, `unignore`, `gitignore` and `max_file_size`."""
    mounts: tuple[MountStatus, ...]
    """The state of each mount."""
    _protection: Callable[[], Protection] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def protection(self) -> Protection:
        """Which ignored data a protected step would save. Asking lists the ignored directories, but reads no file."""
        if self._protection is None:
            raise UnavailableError("this status did not come from a workspace.")
        return self._protection()

    def to_dict(self) -> dict[str, Any]:
        """Return it as `status --json` prints it, apart from the root, the store and the agents."""
        return {
            **plain_fields(self, without=("changes", "recording")),
            "recording": [step.id for step in self.recording],
            "protection": self.protection.to_dict(),
            **self.changes.to_dict(diffs=False),
        }


def workspace_status(context: Context) -> Status:
    """Return the status of a workspace, as `Workspace.status` describes."""
    store = context.store
    snapshotter = context.snapshotter
    with snapshotter.write_lock():
        since = latest_revision(store)
        now = snapshotter.mask_unavailable(store.state.get().latest)
    # A first walk reads every file, which is too much to do only to say that there is no history.
    needs_first_walk = since is None and snapshotter.tracker is None and _unscanned_mounts(context, now)
    if not needs_first_walk:
        now = snapshotter.snapshot().tree

    results = ResultBuilder(context)
    if since is None:
        changes = results.difference(now, now, None, MAX_TEXT_BYTES)
    else:
        then = resolve_revision(store, since)
        data = data_changes(store, then.sequence, None)
        changes = results.difference(then.tree, now, None, MAX_TEXT_BYTES, data=data)
        if store.remote.state().link is not None:
            here = [item for item in changes.skipped if not _was_left_behind(store, item, then.tree, now)]
            changes = replace(changes, skipped=tuple(here))
    open_steps = dict.fromkeys(interval.step for interval in store.steps.intervals())
    recording = filter(None, map(store.steps.get, open_steps))
    options = msgspec.structs.asdict(store.state.get().options)
    del options["inherited_ignore"]  # No caller can set it.
    return Status(
        since=since,
        changes=changes,
        omitted=results.omitted(now),
        recording=tuple(results.step(row) for row in recording),
        options=options,
        mounts=_mount_statuses(context, now),
        _protection=lambda: _visible_protection(context),
    )


def _was_left_behind(store: Store, item: Skipped, then: Entry, now: Entry) -> bool:
    """Return whether a path is only on the machine that pushed a tree. A push drops an omitted entry's identity."""
    entry = store.trees.lookup(then, item.path)
    is_foreign = entry is not None and not (entry.is_saved or entry.identity)
    return is_foreign and store.trees.lookup(now, item.path) is None


def _visible_protection(context: Context) -> Protection:
    """Return what a step would protect, without the paths that the actor's rules hide."""
    with context.snapshotter.write_lock():
        protection = context.resources.protector.summary()
    may_show = context.authorizer.may_show
    return replace(
        protection,
        paths=tuple(filter(may_show, protection.paths)),
        unprotected=tuple(item for item in protection.unprotected if may_show(item.path)),
    )


def _unscanned_mounts(context: Context, tree: Entry) -> set[str]:
    """Return the mounts that have a part which no scan has reached."""
    trees = context.store.trees
    unscanned = set()
    for point in context.layout.mount_points:
        top = trees.lookup(tree, point)
        if top is None or not top.id:
            unscanned.add(point)
    for path, exclusion in omissions(trees, tree):
        mount = context.layout.mount_of(path)
        if exclusion is ExclusionReason.NOT_REACHED and mount is not None:
            unscanned.add(mount)
    return unscanned


def _mount_statuses(context: Context, tree: Entry) -> tuple[MountStatus, ...]:
    unscanned = _unscanned_mounts(context, tree)
    walk_reasons = context.snapshotter.walk_reasons()
    return tuple(
        MountStatus(
            path=point,
            available=point not in context.snapshotter.roots.unavailable,
            covered=point not in unscanned,
            watch=context.resources.watch_mode(point),
            walks_because=walk_reasons.get(point),
        )
        for point in sorted(context.layout.mount_points)
    )
