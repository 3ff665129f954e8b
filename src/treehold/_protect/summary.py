"""Saying which ignored data a protected step would save."""

from treehold._disk.ignore_rules import Coverage, IgnoreStatus
from treehold._objects.diff import flatten
from treehold._objects.entry import Entry, ExclusionReason
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, enclosing
from treehold._protect.inventory import data_tops, has_same_stat, is_data
from treehold._protect.saving import choose_within_budget, growing_logs, is_oversize
from treehold._results.protection import Protection
from treehold._results.skipped import Reason, as_skipped
from treehold._store.tables.state import MountState, ProtectedState


def summarize_protection(trees: Trees, inventory: Entry, state: MountState, coverage: Coverage) -> Protection:
    """Return what a step that began now would save of an inventory, and what it would not."""
    options = {point: coverage.options_at(point) for point in {ROOT, *coverage.layout.mount_points}}
    growing = set() if state.protected is None else growing_logs(state.protected.resaved_bytes)
    savable = {}
    unprotected = {}
    for path, entry in flatten(trees, inventory, ROOT):
        if not is_data(entry):
            if entry.exclusion is not None and not entry.is_internal:
                unprotected[path] = _why_not_data(path, entry, coverage)
        elif is_oversize(path, entry, coverage.layout, options):
            unprotected[path] = Reason.OVERSIZE
        elif _was_unreadable(trees, state.protected, path, entry):
            unprotected[path] = Reason.UNREADABLE
        elif path in growing:
            unprotected[path] = Reason.GROWING
        else:
            savable[path] = entry
    chosen = choose_within_budget(savable, state.protection.budget)
    unprotected |= dict.fromkeys(savable.keys() - chosen, Reason.OVER_BUDGET)
    tops = data_tops(trees, state.latest)
    return Protection(
        budget=state.protection.budget,
        bytes=sum(savable[path].size for path in chosen),
        files=len(chosen),
        paths=tuple(sorted({enclosing(path, tops) or path for path in chosen})),
        unprotected=as_skipped(unprotected),
    )


def _was_unreadable(trees: Trees, old: ProtectedState | None, path: str, entry: Entry) -> bool:
    """Return whether the last step could not read a data file, which has not changed since."""
    if old is None:
        return False
    saved = trees.lookup(old.data, path)
    if saved is None or saved.exclusion is not ExclusionReason.UNREADABLE:
        return False
    listed = trees.lookup(old.inventory, path)
    return listed is not None and is_data(listed) and has_same_stat(listed, entry)


def _why_not_data(path: str, entry: Entry, coverage: Coverage) -> Reason:
    if entry.exclusion is not ExclusionReason.IGNORED:
        return Reason(entry.exclusion or "")
    is_excluded = coverage.status_of(path, entry.is_directory) is IgnoreStatus.EXCLUDED
    return Reason.IGNORED if is_excluded else Reason.REBUILDABLE
