"""Giving a transaction a real directory from the pool of checkouts, and returning it afterwards."""

import contextlib
import os
from collections.abc import Collection, Mapping

from treehold._checkout import pool, surroundings
from treehold._checkout.checkout import Checkout, ParentWorkspace, is_denied
from treehold._checkout.managed_entries import add_managed_entries, shared_paths
from treehold._checkout.references import changes_containing
from treehold._context.context import Context
from treehold._errors import InvalidArgumentError, TreeholdError, errors_at
from treehold._git.repository import Repository
from treehold._objects.diff import flatten
from treehold._paths.names import ROOT, outermost
from treehold._plan.mutable_tree import MutableTree
from treehold._policy.requests import Operation
from treehold._results.skipped import Note, Reason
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


def release_checkout(state: TransactionState) -> tuple[Note, ...]:
    """Keep the git work in an ended transaction's checkout, and trim the pool, which that has joined.

    Errors are dropped, because they would make the commit or the discard seem to have failed. The pool tries again
    to keep the work before it deletes anything.

    Returns:
        A note for each repository that was kept from the checkout.
    """
    if state.checkout is None:
        return ()
    notes: tuple[Note, ...] = ()
    with contextlib.suppress(TreeholdError):
        notes = _kept_git_notes(state.parent, pool.release(state.checkout, state.left_out))
        pool.trim(state.parent)
    return notes


def all_kept_git(context: Context) -> tuple[Note, ...]:
    """Return a note for each repository that has been kept from any checkout."""
    return _kept_git_notes(ParentWorkspace.of(context), None)


def _kept_git_notes(parent: ParentWorkspace, names: Collection[str] | None) -> tuple[Note, ...]:
    """Return a note for each of these kept repositories that is still there, or for all of them."""
    if names is not None and not names:
        return ()
    from treehold._checkout import kept_git

    directory = parent.kept_directory()
    notes = []
    with errors_at(directory):
        for name in kept_git.kept_names(directory):
            if names is None or name in names:
                original = Repository(parent.filesystem, kept_git.path_of(directory, name))
                notes.append(kept_git.describe(directory, name, original))
    return tuple(notes)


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


def paths_tied_to_location(state: TransactionState) -> dict[str, Reason]:
    """Return the paths that mean something else in a checkout than in the parent, as entries for `skipped`."""
    store = state.context.store
    checkout = state.checkout
    found: dict[str, Reason] = {}
    if checkout is not None:
        found |= surroundings.describe_references(checkout)
        found |= dict.fromkeys(surroundings.written_outside(checkout), Reason.OUTSIDE_ROOT)
    if checkout is not None and checkout.row.shared:
        from treehold._checkout.environment import pointing_into_checkouts

        found |= dict.fromkeys(pointing_into_checkouts(checkout), Reason.POINTS_INTO_CHECKOUT)
    # A fork has no checkout, but may have changes that were made in one.
    if checkout is not None or store.checkouts.all():
        directory = state.parent.checkouts_directory()
        for spelling in {directory, os.path.realpath(directory)}:
            paths = changes_containing(store.trees, state.row.base, state.row.tree, spelling + "/")
            found |= dict.fromkeys(paths, Reason.POINTS_INTO_CHECKOUT)
    return found
