"""What treehold puts in a checkout besides the draft: links to shared directories, and git repositories."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from treehold._checkout import surroundings
from treehold._checkout.checkout import Checkout, ParentWorkspace, work_stamp
from treehold._errors import errors_at
from treehold._git.repository import Head, Heads, Repository
from treehold._objects.diff import omissions
from treehold._objects.entry import Entry, is_saved_directory
from treehold._paths.names import (
    ROOT,
    TEMPORARY_PREFIX,
    is_within,
    join,
    outermost,
    parent,
    relocate,
    self_and_ancestors,
    split,
)
from treehold._writer.cleanup import remove_all

_UNFINISHED_MIRROR = TEMPORARY_PREFIX + "git"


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
        if _has_room_for(checkout, repository):
            _update_repository(checkout, repository, head)
    if checkout.row.references is None and checkout.row.tree is not None:
        checkout.save(references=checkout.references_in(checkout.parent.store.trees, checkout.row.tree))
    surroundings.link_references(checkout)


def _has_room_for(checkout: Checkout, repository: Repository) -> bool:
    """Return whether a repository's top is in the checkout, or has a directory above it that stands for it."""
    if not repository.prefix:
        return True
    return repository.start == ROOT and f"{checkout.row.name}/".endswith("/" + repository.prefix)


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

    if not original.prefix and not _has_parent_directory(checkout, git_path):
        return
    mirror = checkout.repository(original.path)
    should_replace = _is_mirror_behind(checkout, original, head) and checkout.is_managed(git_path)
    with errors_at(git_path), contextlib.suppress(PermissionError):
        if should_replace or mirror.working_tree.stat(".git") is None:
            _make_mirror(checkout, original)
        elif original.path in checkout.row.heads and not mirror.has_objects():
            _follow_moved_root(mirror, original)


def _tracks_hidden_path(checkout: Checkout, repository: Repository) -> bool:
    git_path = join(repository.path, ".git")
    return any(
        is_within(path, repository.start) and path != git_path and repository.tracks(path)
        for path in checkout.row.hidden
    )


def _is_mirror_behind(checkout: Checkout, original: Repository, head: Head) -> bool:
    """Return whether the mirror is behind the draft.

    A new mirror gets the parent's present HEAD, so one is worth making only if that is the draft's too.
    """
    return checkout.row.heads.get(original.path) != head and original.head() == head


def _follow_moved_root(mirror: Repository, original: Repository) -> None:
    """Make a mirror borrow its objects from where the parent's are now."""
    from treehold._git.mirror import borrow_objects

    source = original.common_directory.host_path()
    destination = mirror.common_directory.host_path()
    if original.exists and source is not None and destination is not None:
        borrow_objects(source, Path(destination))


def _has_parent_directory(checkout: Checkout, path: str) -> bool:
    """Return whether the checkout has the directory that `path` belongs in. The draft may have removed it."""
    tree = checkout.row.tree
    return tree is not None and is_saved_directory(checkout.parent.store.trees.lookup(tree, parent(path)))


def _make_mirror(checkout: Checkout, original: Repository) -> None:
    """Give the checkout a private repository in place of any that it has, and note its HEAD and refs.

    It is made beside the checkout and renamed in, so that a crash leaves no half of one.
    """
    # These are imported on first use, to keep start-up quick.
    from treehold._checkout.kept_git import mark_tips_as_given
    from treehold._git.mirror import mirror_repository

    top = original.path
    git_path = join(top, ".git")
    in_slot = checkout.path_in_slot(git_path)
    assert in_slot is not None
    slot = checkout.slot_filesystem

    remove_all(slot, _UNFINISHED_MIRROR)
    shared = [path for path in checkout.row.shared if is_within(path, original.start)]
    excluded = [original.prefix + relocate(path, original.start, ROOT) for path in shared]
    unfinished = os.path.join(checkout.slot, _UNFINISHED_MIRROR)
    if not mirror_repository(original, unfinished, os.path.join(checkout.slot, in_slot), excluded):
        return
    checkout.drop(git_path)
    slot.rename(_UNFINISHED_MIRROR, in_slot)

    mirrored = checkout.repository(top)
    mark_tips_as_given(mirrored)
    if head := mirrored.head():
        checkout.save(
            heads=checkout.row.heads | {top: head}, refs=checkout.row.refs | {top: work_stamp(mirrored)}
        )
    if original.prefix:
        _fill_above_root(checkout, original)


def _fill_above_root(checkout: Checkout, original: Repository) -> None:
    """Add what git and other tools look for between the top of the repository and the root."""
    surroundings.copy_files_above(checkout, original)
    if hooks := original.config.path("core.hookspath"):
        surroundings.link_outside(checkout, os.path.normpath(os.path.join(original.path, hooks)))
    for directory in self_and_ancestors(original.path):
        for name in checkout.row.share:
            if directory != ROOT and "/" not in name:
                surroundings.link_outside(checkout, f"{directory}/{name}")
