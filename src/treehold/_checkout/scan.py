"""Looking at a checkout: what has changed in it, and what it holds that can be no part of a draft."""

import contextlib
from collections.abc import Collection, Mapping
from stat import S_ISREG
from typing import NamedTuple

from treehold._disk.disk_cache import DiskCache
from treehold._disk.progress import ProgressMeter
from treehold._disk.walk import Walk
from treehold._errors import TreeholdError
from treehold._fs.protocol import Stat
from treehold._objects.diff import diff_trees, flatten
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind
from treehold._objects.tree import Trees
from treehold._paths.names import join, parent
from treehold._results.skipped import Reason
from treehold._store.store import Store


class ScanResult(NamedTuple):
    tree: Entry
    deltas: list[Delta]
    left_out: dict[str, Reason]
    linked: list[str]
    """Files that have other names, which may be the parent's."""


class _Links:
    def __init__(self) -> None:
        self.paths: list[str] = []

    def before_listing(self, directory: str) -> None: ...

    def after_listing(self, directory: str, listing: Mapping[str, Stat], settled: int) -> None:
        self.paths += [
            join(directory, n) for n, found in listing.items() if found.links > 1 and S_ISREG(found.mode)
        ]


def scan_checkout(
    store: Store, disk: DiskCache, held: Entry, scope: Collection[str], shared: Collection[bytes]
) -> ScanResult:
    """At the paths of `scope` and all beneath them. `held` is what the checkout held before.

    `shared` has the ids of the links to shared directories.
    """
    trees, links = disk.trees, _Links()
    walk = Walk(disk.filesystem, store, disk.coverage, trees, ProgressMeter(None, ""), listener=links)
    for path in scope:
        disk.load_subtree(path, walk)
    seen = trees.graft(held, disk.seen)
    left_out: dict[str, Reason] = {}
    known: dict[str, Entry | None] = {}
    for path, before, after in diff_trees(trees, held, seen):
        if after is None or (known and known.get(parent(path), after) is None):
            continue
        is_link = after.kind is Kind.SYMLINK and after.id in shared
        if after.is_saved and (before or not (is_link or _ignores_itself(trees, seen, path, after))):
            continue
        known[path], left_out[path] = (
            None,
            Reason.IGNORED if after.is_saved else Reason(after.exclusion or ExclusionReason.UNREADABLE),
        )
        if before is not None and after.exclusion is ExclusionReason.UNREADABLE:
            known[path] = trees.lookup(held, path)
        elif before is not None and before.kind is after.kind:
            # What is part of the draft stays so, even if it is ignored.
            saved = dict(flatten(trees, trees.lookup(held, path) or before, path))
            known |= {inner: _now(disk, inner, was) for inner, was in saved.items()}
            del left_out[path]
            left_out |= _others(disk, saved, known)
    now = trees.graft(trees.graft(seen, dict.fromkeys(known)), known)
    return ScanResult(
        now, [each for each in diff_trees(trees, held, now) if each.is_change], left_out, links.paths
    )


def _ignores_itself(trees: Trees, tree: Entry, path: str, entry: Entry) -> bool:
    """As the caches of tools and virtual environments do. Their small files are not worth keeping aside."""
    whole = trees.lookup(tree, path) if entry.is_directory else None
    if whole is None or whole.totals is None or any(whole.totals[:2]):
        return False
    return (
        rules := trees.child(whole, ".gitignore")
    ) is not None and rules.exclusion is ExclusionReason.KEPT_ASIDE


def _now(disk: DiskCache, path: str, was: Entry) -> Entry | None:
    with contextlib.suppress(TreeholdError):
        entry = disk.entry(path)
        if entry is None or entry.is_directory:
            return entry and Entry(entry.kind, entry.mode)
        if (saved := disk.save_entry(path)).id:
            return saved
    return was


def _others(
    disk: DiskCache, saved: Mapping[str, Entry], known: Mapping[str, Entry | None]
) -> dict[str, Reason]:
    others: dict[str, Reason] = {}
    for path in saved:
        if (entry := known[path]) is not None and entry.is_directory:
            with contextlib.suppress(TreeholdError):
                others |= {join(path, name): Reason.IGNORED for name in disk.names(path)}
    return {path: reason for path, reason in others.items() if path not in saved}
