"""What treehold puts in a checkout besides the draft: links to shared directories, and git repositories."""

import contextlib
import os
from collections.abc import Iterable

from treehold._checkout.checkout import Checkout, ParentWorkspace
from treehold._errors import errors_at
from treehold._fs.errors import stat_or_none
from treehold._git.mirror import mirror_repository
from treehold._git.repository import Head, Heads, Repository
from treehold._objects.diff import omissions
from treehold._objects.entry import Entry, is_saved_directory
from treehold._paths.names import ROOT, is_within, join, outermost, parent, relocate, split
from treehold._posix.filesystem import LocalFileSystem
from treehold._writer.cleanup import remove_all


def shared_paths(workspace: ParentWorkspace, tree: Entry, share: Iterable[str]) -> list[str]:
    """Return the paths that the names in `share` stand for, without any that lies beneath another.

    A name without a slash, such as `node_modules`, also stands for every ignored directory of that name.
    """
    trees = workspace.store.trees
    names = set(share)
    paths = set(names)
    if names:
        for path, _ in omissions(trees, tree):
            if split(path)[1] in names:
                entry = trees.lookup(tree, path)
                if entry is not None and entry.is_directory:
                    paths.add(path)
    return outermost(paths)


def add_managed_entries(checkout: Checkout, heads: Heads) -> None:
    """Add the links and repositories that are missing from a checkout.

    `heads` has the commit that the draft is based on for each of the parent's repositories. The checkout's
    repository follows the parent's HEAD, unless somebody has committed in it.
    """
    for path in checkout.row.shared:
        _link_shared_directory(checkout, path)
    for path, head in heads.items():
        repository = Repository(checkout.parent.filesystem, path)
        # A checkout holds only a part of a repository whose top is above the root, so it cannot have a mirror.
        if not repository.prefix:
            _update_repository(checkout, repository, head)


def _link_shared_directory(checkout: Checkout, path: str) -> None:
    target = checkout.parent.host_path(path)
    if target is not None and os.path.exists(target) and _has_parent_directory(checkout, path):
        with contextlib.suppress(FileExistsError, PermissionError):
            checkout.filesystem.symlink(path, target)


def _update_repository(checkout: Checkout, original: Repository, head: Head) -> None:
    """Make, remake or remove the checkout's mirror of one of the parent's repositories."""
    git_path = join(original.path, ".git")
    if _tracks_hidden_path(checkout, original):
        # The repository's objects would give away what the rules keep out.
        if checkout.is_managed(git_path):
            checkout.drop(git_path)
        return

    should_replace = _is_mirror_stale(checkout, original, head) and checkout.is_managed(git_path)
    if not _has_parent_directory(checkout, git_path):
        return
    if should_replace or stat_or_none(checkout.filesystem, git_path) is None:
        with errors_at(git_path), contextlib.suppress(PermissionError):
            _make_mirror(checkout, original)


def _tracks_hidden_path(checkout: Checkout, repository: Repository) -> bool:
    git_path = join(repository.path, ".git")
    return any(
        is_within(path, repository.path) and path != git_path and repository.tracks(path)
        for path in checkout.row.hidden
    )


def _is_mirror_stale(checkout: Checkout, original: Repository, head: Head) -> bool:
    """Return whether the mirror is behind the draft, or borrows its objects from a directory that has gone.

    A new mirror gets the parent's present HEAD, so one is worth making only if that is the draft's too.
    """
    mirrored_head = checkout.row.heads.get(original.path)
    if mirrored_head != head and original.head() == head:
        return True
    return not Repository(checkout.filesystem, original.path).has_objects()


def _has_parent_directory(checkout: Checkout, path: str) -> bool:
    """Return whether the checkout has the directory that `path` belongs in. The draft may have removed it."""
    tree = checkout.row.tree
    return tree is not None and is_saved_directory(checkout.parent.store.trees.lookup(tree, parent(path)))


def _make_mirror(checkout: Checkout, original: Repository) -> None:
    """Give the checkout a private repository in place of any that it has, and note its HEAD and refs.

    It is made beside the checkout and renamed in, so that a crash leaves no half of one.
    """
    git_directories = original.host_directories()
    if git_directories is None:
        return
    own_directory, common_directory = git_directories
    top = original.path
    git_path = join(top, ".git")
    slot = LocalFileSystem(checkout.slot)
    temporary_name = checkout.row.name + ".git"

    remove_all(slot, temporary_name)
    excluded = [relocate(path, top, ROOT) for path in checkout.row.shared if is_within(path, top)]
    mirror_repository(own_directory, common_directory, os.path.join(checkout.slot, temporary_name), excluded)
    checkout.drop(git_path)
    slot.rename(temporary_name, join(checkout.row.name, git_path))

    mirrored = Repository(checkout.filesystem, top)
    if head := mirrored.head():
        checkout.save(
            heads=checkout.row.heads | {top: head}, refs=checkout.row.refs | {top: mirrored.refs_stamp()}
        )
