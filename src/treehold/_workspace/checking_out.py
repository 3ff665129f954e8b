"""Giving a draft its directory, and taking it back."""

import contextlib
from collections.abc import Collection, Mapping

from treehold._change.draft import Draft
from treehold._change.permissions import Operation
from treehold._change.skipped import Reason
from treehold._drafts import pool
from treehold._drafts.checkout import is_denied
from treehold._drafts.furnishing import furnish, shared_paths
from treehold._errors import InvalidArgumentError, TreeholdError
from treehold._paths.names import ROOT, outermost
from treehold._store.compare import flatten
from treehold._workspace.drafting import Drafting


def enter(draft: Drafting, share: Collection[str] | None, using: contextlib.ExitStack) -> str:
    """The pool leaves the directory alone until `using` is closed, even if the draft ends before."""
    store, gate = draft.core.store, draft.core.gate
    for path in share or ():
        if path == ROOT or path in draft.core.layout.ways or ".git" in path.split("/"):
            raise InvalidArgumentError(
                "the root, a mount or a repository's own data cannot be shared.", path=path
            )
    with draft.held():
        checkout, row = draft.checkout, draft.row
        names = sorted(share if share is not None else () if checkout is None else checkout.row.share)
        shared = shared_paths(draft.parent, row.tree, names)
        for path in () if gate.policy.is_open else shared:
            # The link leads past the gate, to all that the directory holds.
            for inner in {path, *dict(Draft(draft.core.observer.live()).beneath(path))}:
                gate.refuse(Operation.READ_FILE, inner)
                gate.refuse(Operation.WRITE_FILE, inner)
        hidden = [] if checkout is None else checkout.row.hidden
        if not gate.policy.is_open:
            entries = flatten(store.trees, row.tree, ROOT)
            hidden = outermost({*hidden, *(path for path, entry in entries if is_denied(gate, path, entry))})
        if checkout is None:
            checkout = pool.take(draft.parent, row, names, shared, hidden)
        else:
            for path in filter(checkout.is_furniture, set(checkout.row.shared) - set(shared)):
                checkout.drop(path)
            if (names, shared, hidden) != (checkout.row.share, checkout.row.shared, checkout.row.hidden):
                with store.turn():
                    checkout.row.share, checkout.row.shared, checkout.row.hidden = names, shared, hidden
                    checkout.write(row.tree, lambda: None)
        furnish(checkout, row.heads)
        using.enter_context(store.locks.hold(checkout.lock, shared=True))
    return checkout.directory


def give_back(draft: Drafting) -> None:
    """The draft has ended, so nothing here may make that seem to have failed."""
    if draft.checkout is not None:
        with contextlib.suppress(TreeholdError):
            pool.trim(draft.parent)


def environment(draft: Drafting, given: Mapping[str, str], command: str | None) -> dict[str, str]:
    from treehold._drafts.environment import environment

    if draft.checkout is None:
        raise InvalidArgumentError("this draft has no checkout.", hint="Call checkout() first.")
    return environment(draft.checkout, given, command)


def misdirected(draft: Drafting) -> dict[str, Reason]:
    if draft.checkout is None or not draft.checkout.row.shared:
        return {}
    from treehold._drafts.environment import pointing_into_checkouts

    return dict.fromkeys(pointing_into_checkouts(draft.checkout), Reason.POINTS_INTO_CHECKOUT)
