"""The pool of checkouts whose drafts have ended.

The next draft reuses such a directory, and only the files that differ are rewritten. It is renamed first, because
agents find their conversations by directory: no two drafts ever have the same path.
"""

import contextlib
import os
import re
from collections.abc import Generator, Iterable

from treehold._checkout import surroundings
from treehold._checkout.checkout import Checkout, ParentWorkspace, lock_name
from treehold._checkout.scan import ScanResult
from treehold._errors import errors_at
from treehold._paths.names import ROOT, join, self_and_ancestors, split
from treehold._posix.filesystem import LocalFileSystem
from treehold._posix.system import working_directories
from treehold._store.tables.transactions import CheckoutRow, TransactionRow
from treehold._writer.cleanup import remove_on_host

_MAX_FREE_CHECKOUTS = 4
_MAX_DELTAS_FOR_REUSE = 5000
"""Past this many entries, filling a directory afresh is quicker than writing each one durably."""
_MAX_SLOT_STEM_BYTES = 200


def acquire_checkout(
    parent: ParentWorkspace, owner: TransactionRow, share: list[str], shared: list[str], hidden: list[str]
) -> Checkout:
    """Give a draft a directory that holds its tree and nothing else. The draft's lock must be held.

    Args:
        parent: The draft's workspace.
        owner: The draft.
        share: The directories to share, as the caller named them.
        shared: The paths that those names stand for. They are not copied.
        hidden: The paths that the rules keep out of the checkout.
    """
    parent.store.drop_orphaned_transactions()
    while True:
        with contextlib.closing(_lock_free_checkouts(parent, first=_slot_name(owner))) as free_checkouts:
            checkout = next(free_checkouts, None)
            if checkout is not None:
                dropped = _clean(checkout)
                checkout.save(share=share, shared=shared, hidden=hidden, dropped=dropped, heads={})
                references = checkout.references_in(parent.store.trees, owner.tree)
                checkout = _move(
                    checkout, owner, surroundings.directory_name(parent, references, owner.heads)
                )
                _assign(checkout, owner)
                return checkout
        # The new one is free for any process to take, so it is locked in the same way as the others.
        parent.store.checkouts.add(CheckoutRow(surroundings.directory_name(parent, {}, {})))


def release(checkout: Checkout, left_out: Iterable[str]) -> list[str]:
    """Keep the git work in a checkout whose draft has just ended, and return the names of its kept repositories."""
    parent = checkout.parent
    with parent.store.locks.hold(checkout.lock_name, shared=True):
        # Another process may have cleaned it for the next draft already.
        for row in parent.store.checkouts.all():
            if (row.number, row.path) == (checkout.row.number, checkout.row.path):
                current = Checkout(parent, row)
                _keep_all_git_work(current, left_out)
                kept = current.row.kept
                if kept:
                    current.save(kept=[])
                return kept
    from treehold._checkout.kept_git import kept_names

    slot = checkout.row.slot
    return [name for name in kept_names(parent.kept_directory()) if f"{name}.".startswith(f"{slot}.")]


def trim(parent: ParentWorkspace) -> None:
    """Delete the free checkouts that are over the pool's limit, other than those that are still in use."""
    with contextlib.closing(_lock_free_checkouts(parent, skip=_MAX_FREE_CHECKOUTS)) as surplus:
        for checkout in surplus:
            _clean(checkout)
            checkout.empty()
            parent.store.checkouts.drop(checkout.row.number)
            parent.store.locks.forget(checkout.lock_name)


def _slot_name(owner: TransactionRow, infix: str = "") -> str:
    """Return a name that no other draft's slot has, ever. It is safe in a shell, and as a part of a git ref."""
    stem = re.sub(r"[^\w.-]+|\.{2,}", "-", owner.name or "").strip(".-")
    stem = stem.encode()[:_MAX_SLOT_STEM_BYTES].decode(errors="ignore")
    return f"{stem or 'draft'}{infix}-{owner.number}"


def _lock_free_checkouts(
    parent: ParentWorkspace, *, skip: int = 0, first: str | None = None
) -> Generator[Checkout, None, None]:
    """Yield each free checkout that nobody is using. It stays locked until the next one is asked for.

    The one whose slot has the name `first` comes before the others.
    """
    store = parent.store
    rows = sorted(store.checkouts.in_pool()[skip:], key=lambda row: row.slot != first)
    for number in [row.number for row in rows]:
        release = store.locks.try_hold(lock_name(number))
        if release is None:
            continue
        try:
            # The row is read again, because another process may have taken it before we had the lock.
            for row in store.checkouts.in_pool():
                if row.number == number:
                    checkout = _finish_move(Checkout(parent, row))
                    # A shell that is still in there would follow the directory into the next draft.
                    if not is_working_directory(checkout):
                        yield checkout
        finally:
            release()


def is_working_directory(checkout: Checkout) -> bool:
    """Return whether a process that can be seen is working in a checkout."""
    if not os.path.isdir(checkout.slot):
        return False
    prefix = os.path.realpath(checkout.slot) + "/"
    return any(f"{directory}/".startswith(prefix) for directory in working_directories())


def _move(checkout: Checkout, owner: TransactionRow, name: str) -> Checkout:
    """Move a clean checkout to the slot of its next draft, at the path `name` there, and return it."""
    row = checkout.row
    # The draft may have had a checkout before, whose directory was replaced and is still in use.
    taken = {other.slot for other in checkout.parent.store.checkouts.all() if other.number != row.number}
    slot = _slot_name(owner)
    if (slot, name) == (row.slot, row.name):
        return checkout
    attempt = 1
    while slot in taken or slot == row.slot:
        attempt += 1
        slot = _slot_name(owner, f".{attempt}")
    with checkout.parent.store.transaction(durable=True):
        checkout.save(slot=slot, name=name, moved_from=row.path)
    return _finish_move(Checkout(checkout.parent, checkout.row))


def _finish_move(checkout: Checkout) -> Checkout:
    """Bring the directory to where the row says that it is, and delete its old slot. This can be repeated."""
    row = checkout.row
    if not row.moved_from:
        return checkout
    top = checkout.parent.checkouts_directory()
    if row.tree is not None:
        # If the directory cannot be moved, as one in a lower layer of overlayfs cannot, it is filled again.
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(checkout.directory), exist_ok=True)
            checkouts = LocalFileSystem(top)
            checkouts.rename(row.moved_from, row.path)
            for directory in self_and_ancestors(split(row.path)[0]):
                checkouts.sync(directory)
    old_slot = os.path.join(top, row.moved_from.partition("/")[0])
    with errors_at(old_slot):
        remove_on_host(old_slot)
    is_there = checkout.identity() == row.identity
    checkout.save(moved_from="", tree=row.tree if is_there else None)
    return checkout


def _clean(checkout: Checkout) -> list[str]:
    """Rid a free checkout of what its last user left, and return the paths that were lost by that.

    Edits made since the last scan are kept as a new draft, `recovered-N`, and git's work is kept too.
    What no draft can hold, such as ignored files, is deleted. So are hard links, through which a later edit could
    reach another file.
    """
    store = checkout.parent.store
    known_tree = checkout.row.tree
    identity = None if known_tree is None else checkout.identity()
    if known_tree is None or identity is None:
        _keep_all_git_work(checkout, ())
        checkout.save(tree=None)
        return _clean_surroundings(checkout)

    def keep_as_draft(scanned: ScanResult) -> None:
        store.transactions.add(
            TransactionRow(
                name=store.transactions.unused_name("recovered", 1),
                label=None,
                author=None,
                claim="",
                base=known_tree,
                tree=scanned.tree,
                heads={},
                sequence=store.records.last_sequence(),
            )
        )

    scanned = checkout.scan([ROOT], keep_as_draft)
    _keep_all_git_work(checkout, scanned.left_out)
    lost = [path for path in scanned.left_out if not checkout.is_managed(path) and split(path)[1] != ".git"]
    to_delete = [*scanned.left_out, *scanned.hard_linked]
    # The row is saved first. Otherwise, after a crash, these would look like somebody's deletions.
    with store.write_lock():
        trees = store.builder()
        cleaned_tree = trees.graft(scanned.tree, dict.fromkeys(to_delete))
        trees.buffer.flush()
        checkout.save(
            tree=cleaned_tree, identity=identity, references=checkout.references_in(trees, cleaned_tree)
        )
    for path in to_delete:
        checkout.drop(path)
    return lost + _clean_surroundings(checkout)


def _clean_surroundings(checkout: Checkout) -> list[str]:
    """Delete all that is around a checkout's directory, and return what programs had written there."""
    lost = list(surroundings.written_outside(checkout))
    with errors_at(checkout.slot):
        for path in list(surroundings.entries_around(checkout)):
            checkout.drop_in_slot(path)
    checkout.save(placed={})
    return lost


def _keep_all_git_work(checkout: Checkout, left_out: Iterable[str]) -> None:
    """Keep the new work in a checkout's repositories, given the paths that a scan has left out."""
    outside = list(surroundings.written_outside(checkout))
    tops = [*checkout.row.heads, *outside]
    checkout.keep_git_work(dict.fromkeys([*(join(top, ".git") for top in tops), *left_out, *outside]))


def _assign(checkout: Checkout, owner: TransactionRow) -> None:
    """Make a checkout hold a draft's tree. It becomes the draft's only when that has succeeded."""

    def set_owner() -> None:
        checkout.save(owner=owner.number)

    store = checkout.parent.store
    is_filled = checkout.row.tree is not None
    if is_filled and len(checkout.deltas_to(store.trees, owner.tree)) <= _MAX_DELTAS_FOR_REUSE:
        with store.write_lock():
            checkout.write(owner.tree, set_owner)
    else:
        checkout.fill(owner.tree, set_owner)
