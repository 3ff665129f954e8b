"""A private repository for a checkout. It has its own index and refs, and borrows the parent's objects."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

_COMMON = ("config", "packed-refs", "shallow", "refs", "reftable", "info")
_OWN = ("HEAD", "index", "config.worktree")


def literal_pattern(path: str) -> str:
    """The line of an ignore file that matches one path."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?").replace("\r", "?")


def mirror(own: str, common: str, destination: str, excluded: Iterable[str]) -> None:
    """Make the new directory `destination`, which is to become a `.git`. Hooks are left out."""
    new, theirs = Path(destination), Path(own)
    (new / "objects/info").mkdir(parents=True)
    (new / "objects/info/alternates").write_bytes(_quoted(os.path.realpath(common) + "/objects") + b"\n")
    for name in _COMMON:
        _copy(Path(common, name), new / name)
    for name in (*_OWN, *(each.name for each in theirs.glob("sharedindex.*"))):
        _copy(theirs / name, new / name)
    if not os.path.samefile(own, common) and (theirs / "reftable/tables.list").exists():
        _stack_tables(theirs / "reftable", new / "reftable")
    for name in ("refs", "info"):
        (new / name).mkdir(exist_ok=True)
    # The parent's settings may name its own working tree, or have git start a daemon that would outlive the draft.
    core = b"\n[core]\n\tbare = false\n\tfsmonitor = false\n\tworktree = ..\n"
    _append(new / "config", core + b"[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n")
    if (new / "config.worktree").exists():
        _append(new / "config.worktree", core)
    _append(new / "info/exclude", os.fsencode("".join(f"\n{literal_pattern(path)}\n" for path in excluded)))


def _stack_tables(own: Path, new: Path) -> None:
    """A linked worktree keeps its HEAD in tables of its own, which go on top."""
    names = (own / "tables.list").read_bytes()
    for name in map(os.fsdecode, names.split()):
        _copy(own / name, new / name)
    _append(new / "tables.list", names)


def _copy(source: Path, destination: Path) -> None:
    """Links are followed: a write through a copied one would reach the parent's file."""
    with contextlib.suppress(FileNotFoundError):  # git may be at work there
        if source.is_dir():
            destination.mkdir()
            for each in source.iterdir():
                if each.suffix != ".lock":
                    _copy(each, destination / each.name)
        elif source.is_file():
            found = source.stat()
            shutil.copyfile(source, destination)
            os.utime(destination, ns=(found.st_atime_ns, found.st_mtime_ns))


def _append(file: Path, data: bytes) -> None:
    with open(file, "ab") as output:
        output.write(data)


def _quoted(path: str) -> bytes:
    return (
        b'"' + os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n") + b'"'
    )
