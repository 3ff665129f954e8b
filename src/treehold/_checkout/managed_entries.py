"""What a checkout has besides the draft: links to shared directories, and repositories of its own."""

import contextlib
import os
from collections.abc import Iterable

from treehold._checkout.checkout import Checkout, Parent
from treehold._errors import errors_at
from treehold._fs.errors import stat_or_none
from treehold._git.mirror import mirror
from treehold._git.repository import Heads, Repository
from treehold._objects.diff import omissions
from treehold._objects.entry import Entry, is_saved_directory
from treehold._paths.names import ROOT, is_within, join, outermost, parent, relocate, split
from treehold._posix.filesystem import LocalFileSystem
from treehold._writer.cleanup import remove_all


def shared_paths(workspace: Parent, tree: Entry, share: Iterable[str]) -> list[str]:
    """A name without a slash also stands for every ignored directory of that name."""
    trees, names = workspace.store.trees, set(share)
    ignored = (path for path, _ in omissions(trees, tree) if split(path)[1] in names) if names else ()
    return outermost(
        names | {path for path in ignored if (entry := trees.lookup(tree, path)) and entry.is_directory}
    )


def add_managed_entries(checkout: Checkout, heads: Heads) -> None:
    """Add whatever is missing. A repository follows the parent's HEAD, unless somebody has committed in it."""
    for path in checkout.row.shared:
        target = checkout.parent.host_path(path)
        if target is not None and os.path.exists(target) and _has_room(checkout, path):
            with contextlib.suppress(FileExistsError, PermissionError):
                checkout.filesystem.symlink(path, target)
    for path, head in heads.items():
        place, repository = join(path, ".git"), Repository(checkout.parent.filesystem, path)
        # Its objects would hold what the rules keep out.
        if any(
            is_within(each, path) and each != place and repository.tracks(each)
            for each in checkout.row.hidden
        ):
            if checkout.is_managed(place):
                checkout.drop(place)
            continue
        is_behind = (
            checkout.row.heads.get(path) != head == repository.head()
            or not Repository(checkout.filesystem, path).has_objects()
        ) and checkout.is_managed(place)
        if _has_room(checkout, place) and (is_behind or stat_or_none(checkout.filesystem, place) is None):
            with errors_at(place), contextlib.suppress(PermissionError):
                _mirror(checkout, repository)


def _has_room(checkout: Checkout, path: str) -> bool:
    held = checkout.row.tree
    return held is not None and is_saved_directory(checkout.parent.store.trees.lookup(held, parent(path)))


def _mirror(checkout: Checkout, repository: Repository) -> None:
    """It is made beside the checkout and renamed in, so that a crash leaves no half of one."""
    if (directories := repository.host_directories()) is None:
        return
    slot, top, making = LocalFileSystem(checkout.slot), repository.path, checkout.row.name + ".git"
    remove_all(slot, making)
    excluded = [relocate(path, top, ROOT) for path in checkout.row.shared if is_within(path, top)]
    mirror(*directories, os.path.join(checkout.slot, making), excluded)
    checkout.drop(join(top, ".git"))
    slot.rename(making, join(checkout.row.name, join(top, ".git")))
    if head := (made := Repository(checkout.filesystem, top)).head():
        checkout.save(
            heads=checkout.row.heads | {top: head}, refs=checkout.row.refs | {top: made.refs_stamp()}
        )
