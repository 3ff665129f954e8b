"""What lies around a checkout's directory in its slot, and stands in for what lies around the parent's root.

The directory is as deep in its slot as the draft's references and the parent's repository reach upwards, beneath
directories with the names of the root's ancestors. Beside it are links to what the references lead to.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator

from treehold._checkout.checkout import Checkout, ParentWorkspace
from treehold._checkout.references import References
from treehold._git.repository import Heads, Repository, start_of
from treehold._paths.names import ROOT, TEMPORARY_PREFIX, is_within, parent, self_and_ancestors
from treehold._results.skipped import Reason

_MAX_NAME_LENGTH = 59
_MAX_COPIED_BYTES = 1 << 20


def directory_name(workspace: ParentWorkspace, references: References, heads: Heads) -> str:
    """Return the path that a new checkout's directory is to have in its slot."""
    root = workspace.root
    names = [] if root is None else root.split("/")[1:]
    depths = [_levels_up(path) + 1 for path in heads if path != ROOT and start_of(path) == ROOT]
    for targets in references.values():
        depths += [_levels_up(target) for target in targets if _exists_outside(workspace, target)]
    if depths and all(names):
        return "/".join(names[-max(depths) :])
    name = names[-1] if names else ""
    is_usable = name.isprintable() and 0 < len(name) <= _MAX_NAME_LENGTH
    return name if is_usable else "tree"


def link_references(checkout: Checkout) -> None:
    """Make the relative paths that leave the checkout lead where they do from the parent."""
    for targets in (checkout.row.references or {}).values():
        for target in targets:
            link_outside(checkout, target)


def link_outside(checkout: Checkout, target: str) -> None:
    """Make a path such as `../lib/a.c` work, by a link at its first name that is no ancestor of the root."""
    workspace = checkout.parent
    in_slot = checkout.path_in_slot(target)
    if in_slot is None or workspace.root is None or not _exists_outside(workspace, target):
        return
    name = checkout.row.name
    non_ancestors = [path for path in self_and_ancestors(in_slot) if not is_within(name, path)]
    if not non_ancestors or non_ancestors[-1] in checkout.row.placed or is_within(in_slot, name):
        return
    link = non_ancestors[-1]
    original = os.path.normpath(os.path.join(workspace.root, os.path.relpath(link, name)))
    if not _is_in_parent(workspace, original):
        with contextlib.suppress(FileExistsError, PermissionError):
            checkout.slot_filesystem.symlink(link, original)
            _note_placed(checkout, [link])


def copy_files_above(checkout: Checkout, original: Repository) -> None:
    """Copy the tracked files in the directories between a repository's top and the root.

    Tools look upwards for these, as git does for `.gitignore`. One that has been changed in the slot stays.
    """
    top = original.working_tree.host_path()
    top_in_slot = checkout.path_in_slot(original.path)
    assert top is not None and top_in_slot is not None
    copied = []
    for path in original.tracked_above_start():
        in_slot = f"{top_in_slot}/{path}"
        source = os.path.join(top, path)
        destination = os.path.join(checkout.slot, in_slot)
        if _stamp(destination) not in (None, checkout.row.placed.get(in_slot)):
            continue
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if os.path.isfile(source) and os.path.getsize(source) <= _MAX_COPIED_BYTES:
                checkout.drop_in_slot(in_slot)
                shutil.copy2(source, destination)
                copied.append(in_slot)
    _note_placed(checkout, copied)


def describe_references(checkout: Checkout) -> dict[str, Reason]:
    """Return the paths of a draft whose references are not isolated, or do not work in both places."""
    found: dict[str, Reason] = {}
    for path, targets in (checkout.row.references or {}).items():
        reasons = [_reason_for(checkout, target) for target in targets]
        for reason in (
            Reason.LEAVES_ROOT,
            Reason.DANGLES,
            Reason.POINTS_INTO_PARENT,
            Reason.POINTS_INTO_CHECKOUT,
        ):
            if reason in reasons:
                found[path] = reason
    return found


def written_outside(checkout: Checkout) -> Iterator[str]:
    """Yield what programs have written around the checkout's directory, by paths from it such as `../out`."""
    row = checkout.row
    for path in entries_around(checkout):
        stamp = _stamp(os.path.join(checkout.slot, path))
        is_ours = path.startswith(TEMPORARY_PREFIX) or stamp == row.placed.get(path)
        from_root = os.path.relpath(path, row.name)
        if not is_ours and from_root.removesuffix("/.git") not in row.heads:
            yield from_root


def entries_around(checkout: Checkout) -> Iterator[str]:
    """Yield the paths in the slot that are beside the checkout's directory, or beside an ancestor of it."""
    for ancestor in self_and_ancestors(checkout.row.name):
        if ancestor == ROOT:
            continue
        with contextlib.suppress(OSError):
            directory = parent(ancestor)
            for name in checkout.slot_filesystem.names(directory):
                path = os.path.normpath(os.path.join(directory, name))
                if path != ancestor:
                    yield path


def _reason_for(checkout: Checkout, target: str) -> Reason | None:
    workspace = checkout.parent
    if target.startswith("/"):
        return Reason.POINTS_INTO_PARENT
    in_slot = checkout.path_in_slot(target)
    if in_slot is not None and is_within(in_slot, checkout.row.name):
        return None
    from_checkout = os.path.normpath(os.path.join(checkout.directory, target))
    exists_here = in_slot is not None and os.path.exists(from_checkout)
    if not _exists_outside(workspace, target):
        return Reason.POINTS_INTO_CHECKOUT if exists_here else None
    if not exists_here or in_slot is None or is_within(checkout.row.name, in_slot):
        return Reason.DANGLES
    is_copy = os.path.realpath(from_checkout).startswith(os.path.realpath(checkout.slot) + "/")
    return None if is_copy else Reason.LEAVES_ROOT


def _levels_up(path: str) -> int:
    return path.split("/").count("..")


def _exists_outside(workspace: ParentWorkspace, target: str) -> bool:
    root = workspace.root
    return root is not None and not target.startswith("/") and os.path.exists(os.path.join(root, target))


def _is_in_parent(workspace: ParentWorkspace, host_path: str) -> bool:
    return workspace.layout.from_host(os.path.realpath(host_path)) is not None


def _note_placed(checkout: Checkout, paths: Iterable[str]) -> None:
    stamps = {path: _stamp(os.path.join(checkout.slot, path)) or "" for path in paths}
    checkout.save(placed=checkout.row.placed | stamps)


def _stamp(host_path: str) -> str | None:
    """Return a token that changes when an entry is written or replaced, or None if there is no entry."""
    try:
        found = os.lstat(host_path)
    except OSError:
        return None
    return os.readlink(host_path) if stat.S_ISLNK(found.st_mode) else f"{found.st_size}:{found.st_mtime_ns}"
