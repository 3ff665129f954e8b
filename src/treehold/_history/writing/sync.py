"""`sync`: recording outside changes by bounded passes, each of which scans only part of a mount."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from treehold._arguments import check_flags
from treehold._context.context import Context
from treehold._context.options import Watch
from treehold._context.resources import Resources
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import DiskView
from treehold._errors import MountUnavailableError, TreeholdError, errors_at
from treehold._history.result_builder import ResultBuilder
from treehold._objects.entry import Delta
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, PathArgument, is_within
from treehold._plain_data import PlainData, plain_fields
from treehold._results.changeset import ChangeSet
from treehold._results.skipped import Reason, Skipped, as_skipped
from treehold._snapshot.snapshotter import Snapshot

if TYPE_CHECKING:
    from treehold._snapshot.incremental import IncrementalScan


@dataclass(frozen=True)
class SyncReport(PlainData):
    """What one call of `Workspace.sync` found."""

    changes: ChangeSet
    """The outside changes that it recorded."""
    taken: tuple[str, ...]
    """The entries that it examined."""
    incomplete: tuple[Skipped, ...]
    """Where each pass stopped, and the directories that it left unfinished or could not list."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as `sync --json` prints it."""
        return self.changes.to_dict(diffs=False) | plain_fields(self, without=("changes",))


class _PassResult(NamedTuple):
    """What a pass over one mount found, before the actor's rules are applied."""

    deltas: list[Delta]
    taken: list[str]
    incomplete: tuple[Skipped, ...]


def sync(context: Context, path: PathArgument, *, resume: bool) -> SyncReport:
    """Make one bounded pass over each mount at or beneath a path, and record the outside changes."""
    check_flags(resume=resume)
    passes = [
        _sync_mount(context.resources, point, scope, resume=resume)
        for point, scope in _scopes_by_mount(context.layout, resolve_scope(context, path))
    ]
    may_show = context.authorizer.may_show
    deltas = [delta for result in passes for delta in result.deltas]
    gaps = [gap for result in passes for gap in result.incomplete]
    incomplete = [gap for gap in gaps if may_show(gap.path)]
    # A pass that stopped at a hidden entry must not seem to have finished.
    has_hidden_stop = any(gap.reason is Reason.STOPPED_AFTER and not may_show(gap.path) for gap in gaps)
    if has_hidden_stop and not any(gap.reason is Reason.NOT_REACHED for gap in incomplete):
        incomplete.append(Skipped(ROOT, Reason.NOT_REACHED))
    return SyncReport(
        changes=ResultBuilder(context).changes(deltas, skipped={}),
        taken=tuple(taken for result in passes for taken in result.taken if may_show(taken)),
        incomplete=tuple(incomplete),
    )


def rescan_after_action(resources: Resources) -> None:
    """Scan the mounts that are watched after each action, and have the event streams catch up.

    The action has succeeded, so no error here may make it seem to have failed.
    """
    for point in resources.mounts_watched(Watch.AFTER_ACTION):
        try:
            incomplete = _sync_mount(resources, point, point, resume=False).incomplete
        except TreeholdError:
            incomplete = (Skipped(point, Reason.NOT_REACHED),)
        if incomplete and resources.watcher is not None:
            resources.watcher.announce(point, Reason.NOT_REACHED, incomplete)
    if resources.watcher is not None:
        resources.watcher.wake()


def resolve_scope(context: Context, path: PathArgument) -> str:
    """Return the path that a pass or an event stream is about.

    A symlink to a directory stands for that directory, so that every spelling of a scope gives the same one.
    """
    layout = context.layout
    named = layout.normalize(path)
    scope = named
    with context.snapshotter.read_lock(), errors_at(os.fspath(path)):
        view = DiskView(context.tree.filesystem())
        try:
            scope = resolve_links(view, named, layout, follow_last=False)
            if layout.mount_of(scope) not in layout.no_follow_mounts:
                target = resolve_links(view, scope, layout, follow_last=True)
                entry = view.entry(target)
                if entry is not None and entry.is_directory:
                    scope = target
        except (NotADirectoryError, MountUnavailableError):
            pass  # The pass will report it.
        except TreeholdError:
            # Only a symlink at the last name may lead nowhere. This raises again for any other.
            resolve_links(view, named, layout, follow_last=False)
        except PermissionError:
            pass
        context.authorizer.check_not_hidden(named, scope)
    return scope


def scan_incrementally(resources: Resources, scope: str, cap: int, cursor: str | None) -> "IncrementalScan":
    """Scan at most `cap` entries beneath `scope`, starting after `cursor`. Nothing is recorded."""
    from treehold._snapshot.incremental import IncrementalScan

    scan = IncrementalScan(resources.store, resources.snapshotter.new_disk_cache(), scope, cap)
    try:
        with errors_at(None):
            scan.run(cursor)
    except BaseException:
        scan.disk.trees.buffer.abandon()
        raise
    return scan


def _scopes_by_mount(layout: Layout, path: str) -> list[tuple[str, str]]:
    """Return each mount that holds a path or lies beneath it, with the part of it to scan."""
    scopes = [(point, point) for point in sorted(layout.mount_points) if is_within(point, path)]
    own_mount = layout.mount_of(path)
    if own_mount is not None and own_mount != path:
        scopes.insert(0, (own_mount, path))
    return scopes


def _sync_mount(resources: Resources, point: str, scope: str, *, resume: bool) -> _PassResult:
    """Scan part of one mount without the write lock, and then take the lock to record what still holds."""
    from treehold._snapshot.incremental import confirmed_tree

    store = resources.store
    snapshotter = resources.snapshotter
    cap = resources.walk_cap(point)
    with snapshotter.read_lock():
        position = store.state.touch_position()
        cursor = store.sync_cursors.get(point, scope) if resume else None
    scan = scan_incrementally(resources, scope, cap, cursor)

    with snapshotter.write_lock():
        touched = store.state.touched_since(position)
        if touched is None or ROOT in touched:
            # Anything may have changed meanwhile, so the scan is repeated under the lock.
            scan = scan_incrementally(resources, scope, cap, cursor)
            touched = set()
        tree = confirmed_tree(scan, store.state.get().latest, touched)
        _, deltas = snapshotter.accept(Snapshot(tree, scan.disk.coverage.heads()), scan.disk.trees)
        if resume and (scan.listings or scope not in scan.unlisted):
            store.sync_cursors.set(point, scope, scan.taken[-1] if scan.hit_limit else None)

    incomplete = as_skipped({path: Reason(exclusion) for path, exclusion in scan.unfinished().items()})
    if scan.hit_limit:
        incomplete = (Skipped(scan.taken[-1], Reason.STOPPED_AFTER), *incomplete)
    return _PassResult(deltas, scan.taken, incomplete)
