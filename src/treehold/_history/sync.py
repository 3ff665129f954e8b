"""Bounded passes over a workspace's mounts."""

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from treehold._context.options import Watch
from treehold._context.resources import Core
from treehold._errors import TreeholdError, errors_at
from treehold._objects.entry import Delta
from treehold._paths.names import ROOT, is_within
from treehold._results.changeset import ChangeSet
from treehold._results.skipped import Reason, Skipped, as_skipped
from treehold._snapshot.snapshotter import Snapshot

if TYPE_CHECKING:
    from treehold._snapshot.incremental import IncrementalScan


@dataclass(frozen=True)
class SyncReport:
    changes: ChangeSet
    taken: tuple[str, ...]
    incomplete: tuple[Skipped, ...]
    """Where each pass stopped, and the directories that it left unfinished or unlisted."""


class Passed(NamedTuple):
    deltas: list[Delta]
    taken: list[str]
    incomplete: tuple[Skipped, ...]


def scopes(core: Core, path: str) -> list[tuple[str, str]]:
    """Each mount at or beneath a path, with the scope of its pass."""
    own, beneath = (
        core.layout.mount_of(path),
        sorted(each for each in core.layout.mount_points if is_within(each, path)),
    )
    return [
        *([(own, path)] if own not in (None, path) and own else []),
        *((point, point) for point in beneath),
    ]


def scan_incrementally(core: Core, scope: str, cap: int, place: str | None) -> "IncrementalScan":
    from treehold._snapshot.incremental import IncrementalScan

    done = IncrementalScan(core.store, core.snapshotter.disk_cache(), scope, cap)
    try:
        with errors_at(None):
            done.run(place)
    except BaseException:
        done.disk.trees.buffer.abandon()
        raise
    return done


def sync_mount(core: Core, point: str, scope: str, *, resume: bool) -> Passed:
    from treehold._snapshot.incremental import confirmed_tree

    store, snapshotter, cap = core.store, core.snapshotter, core.walk_cap(point)
    with snapshotter.read_lock():
        mark, place = store.state.touch_position(), store.sync_cursors.get(point, scope) if resume else None
    done = scan_incrementally(core, scope, cap, place)
    with snapshotter.write_lock():
        touched = store.state.touched_since(mark)
        if touched is None or ROOT in touched:
            done, touched = scan_incrementally(core, scope, cap, place), set()
        tree = confirmed_tree(done, store.state.get().latest, touched)
        deltas = snapshotter.accept(Snapshot(tree, done.disk.coverage.heads()), done.disk.trees)[1]
        if resume and (done.listings or scope not in done.unlisted):
            store.sync_cursors.set(point, scope, done.taken[-1] if done.is_cut else None)
    left = as_skipped({path: Reason(exclusion) for path, exclusion in done.unfinished().items()})
    return Passed(
        deltas, done.taken, (Skipped(done.taken[-1], Reason.STOPPED_AFTER), *left) if done.is_cut else left
    )


def sync_after_action(core: Core) -> None:
    """The action has succeeded, so nothing here may make it seem to have failed."""
    for point in core.watched(Watch.AFTER_ACTION):
        incomplete: tuple[Skipped, ...] = (Skipped(point, Reason.NOT_REACHED),)
        with contextlib.suppress(TreeholdError):
            incomplete = sync_mount(core, point, point, resume=False).incomplete
        if incomplete and core.owner.watcher is not None:
            core.owner.watcher.announce(point, Reason.NOT_REACHED, incomplete)
    if core.owner.watcher is not None:
        core.owner.watcher.wake()
