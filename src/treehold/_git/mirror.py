"""Making a private repository for a checkout. It has its own index and refs, and borrows the parent's objects."""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from treehold._paths.ignore_patterns import literal_pattern

_COMMON_ENTRIES = ("config", "packed-refs", "shallow", "refs", "reftable", "info")
_WORKTREE_ENTRIES = ("HEAD", "index", "config.worktree")
# The parent's settings may name its own working tree, or have git start a daemon that would outlive the draft.
_CORE_OVERRIDES = b"\n[core]\n\tbare = false\n\tfsmonitor = false\n\tworktree = ..\n"
_MAINTENANCE_OVERRIDES = b"[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"


def mirror_repository(
    git_directory: str, common_directory: str, destination: str, excluded: Iterable[str]
) -> None:
    """Copy a repository, without its objects and hooks, into a new directory that is to become a `.git`.

    Args:
        git_directory: Where the parent's working tree keeps its own HEAD and index.
        common_directory: Where it keeps what all its worktrees share. Only for a linked worktree do the two differ.
        destination: The directory to make.
        excluded: Paths in the working tree that the new repository is to ignore.
    """
    source = Path(git_directory)
    new = Path(destination)
    _borrow_objects(common_directory, new)

    for name in _COMMON_ENTRIES:
        _copy(Path(common_directory, name), new / name)
    shared_indexes = [file.name for file in source.glob("sharedindex.*")]
    for name in (*_WORKTREE_ENTRIES, *shared_indexes):
        _copy(source / name, new / name)
    is_linked_worktree = not os.path.samefile(git_directory, common_directory)
    if is_linked_worktree and (source / "reftable/tables.list").exists():
        _stack_reftables(source / "reftable", new / "reftable")
    for name in ("refs", "info"):
        (new / name).mkdir(exist_ok=True)

    _append(new / "config", _CORE_OVERRIDES + _MAINTENANCE_OVERRIDES)
    if (new / "config.worktree").exists():
        _append(new / "config.worktree", _CORE_OVERRIDES)
    patterns = "".join(f"\n{literal_pattern(path)}\n" for path in excluded)
    _append(new / "info/exclude", os.fsencode(patterns))


def _borrow_objects(common_directory: str, new: Path) -> None:
    """Make a new repository's object directory, with the parent's as its alternate."""
    (new / "objects/info").mkdir(parents=True)
    parent_objects = os.path.realpath(common_directory) + "/objects"
    (new / "objects/info/alternates").write_bytes(_quote(parent_objects) + b"\n")


def _stack_reftables(source: Path, destination: Path) -> None:
    """Put the reftables in which a linked worktree keeps its HEAD on top of the common ones."""
    table_list = (source / "tables.list").read_bytes()
    for name in map(os.fsdecode, table_list.split()):
        _copy(source / name, destination / name)
    _append(destination / "tables.list", table_list)


def _copy(source: Path, destination: Path) -> None:
    """Copy a file with its times, or a directory without git's lock files, if it exists.

    Symlinks are followed, because a write through a copied link would reach the parent's file.
    """
    with contextlib.suppress(FileNotFoundError):  # git may be deleting files there right now.
        if source.is_dir():
            destination.mkdir()
            for child in source.iterdir():
                if child.suffix != ".lock":
                    _copy(child, destination / child.name)
        elif source.is_file():
            found = source.stat()
            shutil.copyfile(source, destination)
            os.utime(destination, ns=(found.st_atime_ns, found.st_mtime_ns))


def _append(file: Path, data: bytes) -> None:
    with open(file, "ab") as output:
        output.write(data)


def _quote(path: str) -> bytes:
    """Quote a path as git reads it from a line of a file, in the style of C."""
    escaped = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    return b'"' + escaped + b'"'
