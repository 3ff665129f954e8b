"""Bounded passes over a workspace's mounts."""

import contextlib
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from treehold._arguments import check_flags
from treehold._context.context import Context
from treehold._context.options import Watch
from treehold._context.resources import Resources
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import DiskView
from treehold._errors import MountUnavailableError, TreeholdError, errors_at
from treehold._history.result_builder import ResultBuilder
from treehold._objects.entry import Delta
from treehold._paths.names import ROOT, PathArgument, is_within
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


def sync(context: Context, path: PathArgument, *, resume: bool) -> SyncReport:
    """Make one bounded pass over each mount at or beneath a path, and record the outside changes."""
    check_flags(resume=resume)
    resources, scope = context.resources, resolve_scope(context, path)
    passes = [sync_mount(resources, point, each, resume=resume) for point, each in scopes(resources, scope)]
    shown = context.authorizer.may_show
    return SyncReport(
        ResultBuilder(context).changes([delta for each in passes for delta in each.deltas], skipped={}),
        tuple(path for each in passes for path in each.taken if shown(path)),
        tuple(left for each in passes for left in each.incomplete if shown(left.path)),
    )


def resolve_scope(context: Context, path: PathArgument) -> str:
    """A link to a directory stands for that directory, so that every spelling of a scope is the same one."""
    named = context.layout.normalize(path)
    with context.snapshotter.read_lock(), errors_at(os.fspath(path)):
        view, scope = DiskView(context.filesystem), named
        try:
            scope = resolve_links(view, named, context.layout, follow_last=False)
            if context.layout.mount_of(scope) not in context.layout.no_follow_mounts:
                target = resolve_links(view, scope, context.layout, follow_last=True)
                scope = target if (entry := view.entry(target)) and entry.is_directory else scope
        except (NotADirectoryError, MountUnavailableError):
            pass  # the pass will say so
        except TreeholdError:
            resolve_links(view, named, context.layout, follow_last=False)  # only a last link may lead nowhere
        except PermissionError:
            pass
        context.authorizer.check_source(named, scope)
    return scope


def scopes(resources: Resources, path: str) -> list[tuple[str, str]]:
    """Each mount at or beneath a path, with the scope of its pass."""
    own, beneath = (
        resources.layout.mount_of(path),
        sorted(each for each in resources.layout.mount_points if is_within(each, path)),
    )
    return [
        *([(own, path)] if own not in (None, path) and own else []),
        *((point, point) for point in beneath),
    ]


def scan_incrementally(resources: Resources, scope: str, cap: int, place: str | None) -> "IncrementalScan":
    from treehold._snapshot.incremental import IncrementalScan

    done = IncrementalScan(resources.store, resources.snapshotter.disk_cache(), scope, cap)
    try:
        with errors_at(None):
            done.run(place)
    except BaseException:
        done.disk.trees.buffer.abandon()
        raise
    return done


def sync_mount(resources: Resources, point: str, scope: str, *, resume: bool) -> Passed:
    from treehold._snapshot.incremental import confirmed_tree

    store, snapshotter, cap = resources.store, resources.snapshotter, resources.walk_cap(point)
    with snapshotter.read_lock():
        mark, place = store.state.touch_position(), store.sync_cursors.get(point, scope) if resume else None
    done = scan_incrementally(resources, scope, cap, place)
    with snapshotter.write_lock():
        touched = store.state.touched_since(mark)
        if touched is None or ROOT in touched:
            done, touched = scan_incrementally(resources, scope, cap, place), set()
        tree = confirmed_tree(done, store.state.get().latest, touched)
        deltas = snapshotter.accept(Snapshot(tree, done.disk.coverage.heads()), done.disk.trees)[1]
        if resume and (done.listings or scope not in done.unlisted):
            store.sync_cursors.set(point, scope, done.taken[-1] if done.is_cut else None)
    left = as_skipped({path: Reason(exclusion) for path, exclusion in done.unfinished().items()})
    return Passed(
        deltas, done.taken, (Skipped(done.taken[-1], Reason.STOPPED_AFTER), *left) if done.is_cut else left
    )


def sync_after_action(resources: Resources) -> None:
    """The action has succeeded, so nothing here may make it seem to have failed."""
    for point in resources.mounts_watched(Watch.AFTER_ACTION):
        incomplete: tuple[Skipped, ...] = (Skipped(point, Reason.NOT_REACHED),)
        with contextlib.suppress(TreeholdError):
            incomplete = sync_mount(resources, point, point, resume=False).incomplete
        if incomplete and resources.watcher is not None:
            resources.watcher.announce(point, Reason.NOT_REACHED, incomplete)
    if resources.watcher is not None:
        resources.watcher.wake()
