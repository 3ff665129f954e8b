"""What a draft owes the parent, path by path."""

import os
from dataclasses import dataclass
from enum import StrEnum

from treehold._errors import Conflict
from treehold._objects.diff import diff_trees, omissions
from treehold._objects.entry import Kind
from treehold._paths.names import enclosing, parent
from treehold._results.page import Page
from treehold._results.skipped import Reason, as_skipped
from treehold._transaction.checkout import misdirected
from treehold._transaction.merge import conflicts
from treehold._transaction.merge_trees import is_drafted
from treehold._transaction.state import TransactionState


class PathState(StrEnum):
    DRAFT = "draft"
    DELETED = "deleted"
    CONFLICT = "conflict"


@dataclass(frozen=True)
class PathStatus:
    """A path that a transaction has changed."""

    path: str
    kind: Kind
    state: PathState
    conflict: Conflict | None = None


def draft_status(draft: TransactionState) -> Page[PathStatus]:
    """A directory that came or went with what it holds goes without saying."""
    trees, row, shown = draft.context.store.trees, draft.row, draft.context.authorizer.may_show
    deltas = list(filter(is_drafted, diff_trees(trees, row.base, row.tree)))
    holders = {parent(each.path) for each in deltas}
    found = {
        path: PathStatus(path, entry.kind, PathState.DRAFT if after else PathState.DELETED)
        for path, before, after in deltas
        if (entry := after or before) and ((before and after) or path not in holders)
    }
    for conflict in conflicts(draft):
        entry = trees.lookup(row.tree, conflict.path) or trees.lookup(row.base, conflict.path)
        found[conflict.path] = PathStatus(
            conflict.path, entry.kind if entry else Kind.FILE, PathState.CONFLICT, conflict
        )
    skipped, absent = draft.left_out | misdirected(draft), {}
    if (checkout := draft.checkout) is not None:
        skipped = dict.fromkeys(checkout.row.dropped, Reason.DROPPED) | skipped
        absent = {
            path: Reason(exclusion)
            for path, exclusion in omissions(trees, row.tree)
            if not enclosing(path, checkout.row.shared)
        }
        absent |= dict.fromkeys(checkout.row.hidden, Reason.DENIED)
    return Page(
        tuple(found[path] for path in sorted(filter(shown, found), key=os.fsencode)),
        skipped=as_skipped({path: why for path, why in skipped.items() if shown(path)}),
        incomplete=as_skipped({path: why for path, why in absent.items() if shown(path)}),
    )
