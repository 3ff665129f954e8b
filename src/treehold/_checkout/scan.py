"""Scanning a checkout: what has changed in it, and what it holds that can be no part of a draft."""

import contextlib
from collections.abc import Collection, Mapping
from typing import NamedTuple

from treehold._disk.disk_cache import DiskCache
from treehold._disk.progress import ProgressMeter
from treehold._disk.walk import Walk
from treehold._errors import TreeholdError
from treehold._objects.diff import diff_trees, flatten
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind
from treehold._objects.tree import Trees
from treehold._paths.names import join, parent
from treehold._results.skipped import Reason
from treehold._store.store import Store


class ScanResult(NamedTuple):
    """What a scan of a checkout found."""

    tree: Entry
    """What the checkout holds now, without the paths of `left_out`."""
    deltas: list[Delta]
    """The changes since the last scan or write."""
    left_out: dict[str, Reason]
    """What is on the disk but is no part of the draft, and why."""
    hard_linked: list[str]
    """The files that have other names too, which may be in the parent."""


def scan_checkout(
    store: Store,
    disk: DiskCache,
    known_tree: Entry,
    scope: Collection[str],
    shared_link_ids: Collection[bytes],
) -> ScanResult:
    """Scan a checkout, and store the new contents that it holds.

    Args:
        store: The store, as the checkout sees it.
        disk: A fresh view of the checkout's directory.
        known_tree: What the checkout held before.
        scope: The paths to scan, with all that is beneath them.
        shared_link_ids: The object ids of the links to shared directories.
    """
    trees = disk.trees
    hard_linked: list[str] = []
    walk = Walk(
        disk.filesystem, store, disk.coverage, trees, ProgressMeter(None, ""), on_hard_link=hard_linked.append
    )
    for path in scope:
        disk.load_subtree(path, walk)
    return interpret_walk(disk, known_tree, trees.graft(known_tree, disk.seen), hard_linked, shared_link_ids)


def interpret_walk(
    disk: DiskCache,
    known_tree: Entry,
    walked_tree: Entry,
    hard_linked: list[str],
    shared_link_ids: Collection[bytes],
) -> ScanResult:
    """Return the result of a scan, given the tree that a walk gave. The rest is as for `scan_checkout`."""
    trees = disk.trees
    corrections, left_out = _correct_walk(disk, known_tree, walked_tree, shared_link_ids)
    # The paths are removed first, so that a corrected directory keeps none of the children that it had.
    pruned_tree = trees.graft(walked_tree, dict.fromkeys(corrections))
    new_tree = trees.graft(pruned_tree, corrections)
    deltas = [delta for delta in diff_trees(trees, known_tree, new_tree) if delta.is_change]
    return ScanResult(new_tree, deltas, left_out, hard_linked)


def _correct_walk(
    disk: DiskCache, known_tree: Entry, walked_tree: Entry, shared_link_ids: Collection[bytes]
) -> tuple[dict[str, Entry | None], dict[str, Reason]]:
    """Decide what becomes of each entry that the walk did not save, or that a draft should not hold.

    Returns:
        The entries that replace the walk's, with None for a path to remove; and why paths are left out.
    """
    trees = disk.trees
    corrections: dict[str, Entry | None] = {}
    left_out: dict[str, Reason] = {}
    for path, before, after in diff_trees(trees, known_tree, walked_tree):
        if after is None:
            continue
        # There is no need to mention what is inside a directory that is left out.
        if corrections and corrections.get(parent(path), after) is None:
            continue

        if after.is_saved:
            if before is not None:
                continue
            is_shared_link = after.kind is Kind.SYMLINK and after.id in shared_link_ids
            if is_shared_link or _ignores_itself(trees, walked_tree, path, after):
                corrections[path] = None
                left_out[path] = Reason.IGNORED
        elif before is not None and after.exclusion is ExclusionReason.UNREADABLE:
            # The draft keeps what it had, rather than take this for a deletion.
            corrections[path] = trees.lookup(known_tree, path)
            left_out[path] = Reason.UNREADABLE
        elif before is not None and before.kind is after.kind:
            # What is part of the draft stays so, even if it is ignored. The walk passed it over, so read it.
            drafted = dict(flatten(trees, trees.lookup(known_tree, path) or before, path))
            for inner_path, old_entry in drafted.items():
                corrections[inner_path] = _current_entry(disk, inner_path, old_entry)
            left_out.pop(path, None)
            left_out |= _ignored_neighbours(disk, drafted, corrections)
        else:
            corrections[path] = None
            left_out[path] = Reason(after.exclusion or ExclusionReason.UNREADABLE)
    return corrections, left_out


def _ignores_itself(trees: Trees, tree: Entry, path: str, entry: Entry) -> bool:
    """Return whether this is a directory whose own `.gitignore` ignores all that it holds.

    Virtual environments and the caches of tools are like that. Their small files are not worth keeping aside.
    """
    if not entry.is_directory:
        return False
    directory = trees.lookup(tree, path)
    if directory is None or directory.totals is None:
        return False
    covered_files, covered_directories, _ = directory.totals
    if covered_files or covered_directories:
        return False
    gitignore = trees.child(directory, ".gitignore")
    return gitignore is not None and gitignore.exclusion is ExclusionReason.KEPT_ASIDE


def _current_entry(disk: DiskCache, path: str, old_entry: Entry) -> Entry | None:
    """Return what is at a path now, saving it even if it is ignored. If that fails, return `old_entry`."""
    with contextlib.suppress(TreeholdError):
        entry = disk.entry(path)
        if entry is None:
            return None
        if entry.is_directory:
            return Entry(entry.kind, entry.mode)
        saved = disk.save_entry(path)
        if saved.id:
            return saved
    return old_entry


def _ignored_neighbours(
    disk: DiskCache, drafted: Collection[str], current_entries: Mapping[str, Entry | None]
) -> dict[str, Reason]:
    """Return what the ignored directories among `drafted` hold besides the paths of the draft."""
    neighbours: dict[str, Reason] = {}
    for directory in drafted:
        entry = current_entries[directory]
        if entry is None or not entry.is_directory:
            continue
        with contextlib.suppress(TreeholdError):
            paths = [join(directory, name) for name in disk.names(directory)]
            neighbours |= {path: Reason.IGNORED for path in paths if path not in drafted}
    return neighbours
