"""Giving a draft its directory, and taking it back."""

import contextlib
from collections.abc import Collection, Mapping

from treehold._checkout import pool
from treehold._checkout.checkout import is_denied
from treehold._checkout.managed_entries import add_managed_entries, shared_paths
from treehold._errors import InvalidArgumentError, TreeholdError
from treehold._objects.diff import flatten
from treehold._paths.names import ROOT, outermost
from treehold._plan.mutable_tree import MutableTree
from treehold._policy.requests import Operation
from treehold._results.skipped import Reason
from treehold._transaction.state import TransactionState


def enter(draft: TransactionState, share: Collection[str] | None, using: contextlib.ExitStack) -> str:
    """The pool leaves the directory alone until `using` is closed, even if the draft ends before."""
    store, authorizer = draft.context.store, draft.context.authorizer
    for path in share or ():
        if path == ROOT or path in draft.context.layout.mount_ancestors or ".git" in path.split("/"):
            raise InvalidArgumentError(
                "the root, a mount or a repository's own data cannot be shared.", path=path
            )
    with draft.locked():
        checkout, row = draft.checkout, draft.row
        names = sorted(share if share is not None else () if checkout is None else checkout.row.share)
        shared = shared_paths(draft.parent, row.tree, names)
        for path in () if authorizer.policy.allows_everything else shared:
            # The link leads past the gate, to all that the directory holds.
            for inner in {path, *dict(MutableTree(draft.context.snapshotter.disk_cache()).walk(path))}:
                authorizer.raise_if_denied(Operation.READ_FILE, inner)
                authorizer.raise_if_denied(Operation.WRITE_FILE, inner)
        hidden = [] if checkout is None else checkout.row.hidden
        if not authorizer.policy.allows_everything:
            entries = flatten(store.trees, row.tree, ROOT)
            hidden = outermost(
                {*hidden, *(path for path, entry in entries if is_denied(authorizer, path, entry))}
            )
        if checkout is None:
            checkout = pool.take(draft.parent, row, names, shared, hidden)
        else:
            for path in filter(checkout.is_managed, set(checkout.row.shared) - set(shared)):
                checkout.drop(path)
            if (names, shared, hidden) != (checkout.row.share, checkout.row.shared, checkout.row.hidden):
                with store.write_lock():
                    checkout.row.share, checkout.row.shared, checkout.row.hidden = names, shared, hidden
                    checkout.write(row.tree, lambda: None)
        add_managed_entries(checkout, row.heads)
        using.enter_context(store.locks.hold(checkout.lock, shared=True))
    return checkout.directory


def give_back(draft: TransactionState) -> None:
    """The draft has ended, so nothing here may make that seem to have failed."""
    if draft.checkout is not None:
        with contextlib.suppress(TreeholdError):
            pool.trim(draft.parent)


def environment(draft: TransactionState, given: Mapping[str, str], command: str | None) -> dict[str, str]:
    from treehold._checkout.environment import environment

    if draft.checkout is None:
        raise InvalidArgumentError("this draft has no checkout.", hint="Call checkout() first.")
    return environment(draft.checkout, given, command)


def misdirected(draft: TransactionState) -> dict[str, Reason]:
    if draft.checkout is None or not draft.checkout.row.shared:
        return {}
    from treehold._checkout.environment import pointing_into_checkouts

    return dict.fromkeys(pointing_into_checkouts(draft.checkout), Reason.POINTS_INTO_CHECKOUT)
