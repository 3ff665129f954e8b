"""Giving a transaction a real directory from the pool of checkouts, and returning it afterwards."""

import contextlib
from collections.abc import Collection, Mapping

from treehold._checkout import pool
from treehold._checkout.checkout import Checkout, is_denied
from treehold._checkout.managed_entries import add_managed_entries, shared_paths
from treehold._errors import InvalidArgumentError, TreeholdError
from treehold._objects.diff import flatten
from treehold._paths.names import ROOT, outermost
from treehold._plan.mutable_tree import MutableTree
from treehold._policy.requests import Operation
from treehold._results.skipped import Reason
from treehold._transaction.state import TransactionState


def open_checkout(
    state: TransactionState, share: Collection[str] | None, in_use: contextlib.ExitStack
) -> str:
    """Return the directory of a transaction's checkout, taking one from the pool if it has none.

    Args:
        state: The transaction.
        share: The directories that are to be links to the workspace's own. None means the same as last time.
        in_use: The pool leaves the directory alone until this is closed, even if the transaction ends sooner.
    """
    for path in share or ():
        if path == ROOT or path in state.context.layout.mount_ancestors or ".git" in path.split("/"):
            raise InvalidArgumentError(
                "the root, a mount or a repository's own data cannot be shared.", path=path
            )
    with state.locked():
        checkout = state.checkout
        if share is None:
            share = () if checkout is None else checkout.row.share
        names = sorted(share)
        shared = shared_paths(state.parent, state.row.tree, names)
        _check_may_share(state, shared)
        hidden = _hidden_paths(state)
        if checkout is None:
            checkout = pool.acquire_checkout(state.parent, state.row, names, shared, hidden)
        else:
            _reconfigure(state, checkout, names, shared, hidden)
        add_managed_entries(checkout, state.row.heads)
        in_use.enter_context(state.context.store.locks.hold(checkout.lock_name, shared=True))
    return checkout.directory


def _check_may_share(state: TransactionState, shared: list[str]) -> None:
    """Raise unless all in these directories may be read and written. A link to one bypasses the authorizer."""
    authorizer = state.context.authorizer
    if authorizer.policy.allows_everything:
        return
    for directory in shared:
        on_disk = MutableTree(state.context.snapshotter.new_disk_cache())
        for path in {directory, *dict(on_disk.walk(directory))}:
            authorizer.raise_if_denied(Operation.READ_FILE, path)
            authorizer.raise_if_denied(Operation.WRITE_FILE, path)


def _hidden_paths(state: TransactionState) -> list[str]:
    """Return what must be kept out of the checkout: what was hidden before, and what the caller's rules deny."""
    authorizer = state.context.authorizer
    hidden = [] if state.checkout is None else state.checkout.row.hidden
    if authorizer.policy.allows_everything:
        return hidden
    entries = flatten(state.context.store.trees, state.row.tree, ROOT)
    denied = {path for path, entry in entries if is_denied(authorizer, path, entry)}
    return outermost(denied.union(hidden))


def _reconfigure(
    state: TransactionState, checkout: Checkout, names: list[str], shared: list[str], hidden: list[str]
) -> None:
    """Change what an existing checkout shares and hides."""
    for path in set(checkout.row.shared) - set(shared):
        if checkout.is_managed(path):
            checkout.drop(path)
    if (names, shared, hidden) != (checkout.row.share, checkout.row.shared, checkout.row.hidden):
        with state.context.store.write_lock():
            checkout.row.share = names
            checkout.row.shared = shared
            checkout.row.hidden = hidden
            checkout.write(state.row.tree, lambda: None)


def release_checkout(state: TransactionState) -> None:
    """Trim the pool, which an ended transaction's checkout has joined.

    Errors are dropped, because they would make the commit or the discard seem to have failed.
    """
    if state.checkout is not None:
        with contextlib.suppress(TreeholdError):
            pool.trim(state.parent)


def is_in_use(state: TransactionState) -> bool:
    """Return whether the checkout is being held, or is the working directory of a process that can be seen."""
    if state.checkout is None:
        return False
    release = state.context.store.locks.try_hold(state.checkout.lock_name)
    if release is None:
        return True
    release()
    return pool.is_working_directory(state.checkout)


def environment(state: TransactionState, given: Mapping[str, str], command: str | None) -> dict[str, str]:
    """Return environment variables with which a program in the checkout runs the draft's code."""
    from treehold._checkout.environment import command_environment

    if state.checkout is None:
        raise InvalidArgumentError("this draft has no checkout.", hint="Call checkout() first.")
    return command_environment(state.checkout, given, command)


def paths_pointing_into_checkouts(state: TransactionState) -> dict[str, Reason]:
    """Return the paths in shared directories that point into a checkout, as entries for `skipped`."""
    if state.checkout is None or not state.checkout.row.shared:
        return {}
    from treehold._checkout.environment import pointing_into_checkouts

    return dict.fromkeys(pointing_into_checkouts(state.checkout), Reason.POINTS_INTO_CHECKOUT)
