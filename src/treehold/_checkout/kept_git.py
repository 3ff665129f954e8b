"""Keeping the commits, branches, tags and stashes that were made in a checkout, when its repository must go.

The repository is copied into the store's `repositories` directory, where it stays until the user deletes it. The
original is left in place, because a program may still be working in it.
"""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from treehold._git.changes import BRANCHES, TAGS
from treehold._git.formats import DAMAGE
from treehold._git.mirror import borrow_objects
from treehold._git.repository import Repository, is_lost_alternate, start_of
from treehold._git.tips import DETACHED, STASH, Tip, read_tips
from treehold._posix.bulk_write import sync_on_exit
from treehold._results.skipped import Note, NoteKind
from treehold._store.codec import pack, unpack
from treehold._writer.cleanup import remove_on_host

_ACCOUNTED_FILE = "treehold-tips"
"""In a checkout's repository, this lists the tips that it was given, and those that have been kept."""
_DESCRIPTION_FILE = "treehold.json"
_MAX_NAMED_REFS = 20


class _Description(msgspec.Struct):
    """What a kept repository holds."""

    path: str
    """The repository's `path` in the checkout."""
    tips: list[Tip] | None
    """Those that were new. None if they could not be read."""
    borrows_objects: bool


def mark_tips_as_given(repository: Repository) -> None:
    """Note that a repository's present tips need not be kept."""
    with contextlib.suppress(*DAMAGE):
        _save_accounted(repository, read_tips(repository))


def keep(repository: Repository, original: Repository, directory: str, stem: str) -> str | None:
    """Copy a checkout's repository if it has work that is nowhere else, and return the copy's name.

    Args:
        repository: The repository, which must have its own git directory.
        original: The one at the same path in the parent. It need not exist.
        directory: Where copies are kept.
        stem: What the copy's name starts with.
    """
    source = Path(repository.common_directory.host_path() or "")
    new_tips: list[Tip] | None
    try:
        tips = read_tips(repository)
        new_tips = _new_tips(repository, original, tips)
    except DAMAGE:
        tips = []
        new_tips = None
    if new_tips == []:
        return None

    os.makedirs(directory, exist_ok=True)
    name = next(name for name in _names(stem) if not os.path.lexists(os.path.join(directory, f"{name}.git")))
    unfinished = Path(directory, f".{name}")
    remove_on_host(str(unfinished))
    unfinished.mkdir()
    with sync_on_exit(str(unfinished)):
        _copy_as_bare(source, unfinished)
        borrows = (source / "objects/info/alternates").exists() and original.exists
        (unfinished / _DESCRIPTION_FILE).write_text(
            pack(_Description(original.path, new_tips, borrows)), "utf-8"
        )
    with sync_on_exit(directory):
        unfinished.rename(Path(directory, f"{name}.git"))
    with contextlib.suppress(OSError):  # At worst, it is kept twice.
        _save_accounted(repository, tips)
    return name


def kept_names(directory: str) -> list[str]:
    """Return the names of the repositories that are kept in a directory."""
    return sorted(file.parent.stem for file in Path(directory).glob(f"[!.]*.git/{_DESCRIPTION_FILE}"))


def path_of(directory: str, name: str) -> str:
    """Return the `path` that a kept repository had in its checkout."""
    return _read_description(Path(directory, f"{name}.git")).path


def describe(directory: str, name: str, original: Repository) -> Note:
    """Return a note with the commands that fetch a kept repository's work into the parent's, `original`."""
    kept = Path(directory, f"{name}.git")
    description = _read_description(kept)
    directories = original.host_directories()
    may_borrow = description.borrows_objects and original.exists
    if may_borrow and directories and is_lost_alternate((kept / "objects/info/alternates").read_bytes()):
        # The root has been moved since.
        borrow_objects(directories[1], kept)

    top = os.path.normpath(original.working_tree.host_path() or description.path)
    fetch = ["git", "-C", top, "fetch", "--no-tags", str(kept), *_refspecs(description.tips, name)]
    commands = [fetch] if original.exists else [["git", "init", "--quiet", top], fetch]
    if (kept / "lfs/objects").is_dir():
        # A fetch brings only the pointers to these.
        lfs = os.path.normpath(os.path.join(directories[1] if directories else f"{top}/.git", "lfs"))
        commands += [["mkdir", "-p", lfs], ["cp", "-R", str(kept / "lfs/objects"), lfs]]
    return Note(
        start_of(description.path),
        NoteKind.GIT_KEPT,
        detail=f"{_in_words(description.tips)}, in {kept}",
        commands=tuple(map(shlex.join, commands)),
    )


def _read_description(kept: Path) -> _Description:
    return unpack((kept / _DESCRIPTION_FILE).read_text("utf-8"), _Description)


def _names(stem: str) -> Iterator[str]:
    yield stem
    count = 1
    while True:
        count += 1
        yield f"{stem}.{count}"


def _new_tips(repository: Repository, original: Repository, tips: list[Tip]) -> list[Tip]:
    """Return the tips that the repository was not given, and that have not been kept."""
    lines = os.fsdecode(repository.common_directory.read(_ACCOUNTED_FILE)).split("\n")[:-1]
    accounted = {Tip(name, id) for id, _, name in (line.partition(" ") for line in lines)}
    if not accounted and original.exists and repository.common_directory.read("objects/info/alternates"):
        # Release 0.1 kept no list.
        accounted = set(read_tips(original))
    accounted_ids = {tip.id for tip in accounted}
    return [
        tip for tip in tips if not (tip.id in accounted_ids if tip.name == DETACHED else tip in accounted)
    ]


def _save_accounted(repository: Repository, tips: list[Tip]) -> None:
    lines = b"".join(os.fsencode(f"{tip.id} {tip.name}\n") for tip in tips)
    Path(repository.common_directory.host_path() or "", _ACCOUNTED_FILE).write_bytes(lines)


def _copy_as_bare(source: Path, destination: Path) -> None:
    """Copy a git directory, without what ties it to a working tree."""

    def left_out(directory: str, names: list[str]) -> list[str]:
        unwanted = ("index", "config.worktree", "modules") if directory == str(source) else ()
        paths = {name: Path(directory, name) for name in names}
        return [
            name
            for name, path in paths.items()
            if name in unwanted or path.suffix == ".lock" or path.is_socket() or path.is_fifo()
        ]

    shutil.copytree(source, destination, symlinks=True, ignore=left_out, dirs_exist_ok=True)
    config = destination / "config"
    settings = config.read_bytes() if config.exists() else b""
    config.unlink(missing_ok=True)  # It may be a link.
    config.write_bytes(
        re.sub(rb"(?im)^[ \t]*worktree[ \t]*=.*", b"", settings) + b"\n[core]\n\tbare = true\n"
    )


def _refspecs(tips: list[Tip] | None, namespace: str) -> list[str]:
    """Return the refspecs that give each tip a new name beneath `namespace`, so that no ref of the parent moves."""
    refspecs = []
    for prefix in (BRANCHES, TAGS):
        names = [tip.name.removeprefix(prefix) for tip in tips or () if tip.name.startswith(prefix)]
        if tips is None or len(names) > _MAX_NAMED_REFS:
            names = ["*"]
        refspecs += [f"{prefix}{name}:{prefix}{namespace}/{name}" for name in names]
    for kind in (STASH, DETACHED):
        ids = [tip.id for tip in tips or () if tip.name == kind]
        refspecs += [f"{id}:{BRANCHES}{namespace}/{kind}-{number}" for number, id in enumerate(ids)]
    return refspecs


def _in_words(tips: list[Tip] | None) -> str:
    if tips is None:
        return "a damaged repository"
    phrases = []
    for start, one, many in (
        (BRANCHES, "branch", "branches"),
        (TAGS, "tag", "tags"),
        (STASH, "stash", "stashes"),
        (DETACHED, "commit on no branch", "commits on no branch"),
    ):
        names = [tip.name.removeprefix(start) for tip in tips if tip.name.startswith(start)]
        if len(names) == 1:
            phrases.append(f"the {one} {names[0]}" if names[0] else f"a {one}")
        elif names:
            phrases.append(f"{len(names):,} {many}")
    return ", ".join(phrases)
