"""Following links, which `info` and `list` do not do."""

import contextlib
import errno
import posixpath

from treehold import Transaction, TreeholdError, Workspace

Files = Workspace | Transaction
_MAX_LINKS = 40


def top_of(files: Files) -> str:
    """The absolute path of the root, made up if it is on no disk."""
    return str((files.parent if isinstance(files, Transaction) else files).root or "/workspace")


def beneath(top: str, absolute: str) -> str | None:
    inner = posixpath.relpath(absolute, top)
    return None if inner.split("/")[0] == ".." else inner


def real_path(files: Files, path: str) -> str:
    """As `os.path.realpath`, from the root. Nothing outside the workspace is looked at."""
    top, real, links = top_of(files), "/", 0
    waiting = posixpath.join(top, path).split("/")
    while waiting:
        step = posixpath.normpath(posixpath.join(real, waiting.pop(0)))
        if (target := _link_at(files, beneath(top, step))) is None:
            real = step
        elif (links := links + 1) > _MAX_LINKS:
            raise OSError(errno.ELOOP, "The path goes through too many symlinks.", path)
        else:
            real, waiting = "/" if target.startswith("/") else real, target.split("/") + waiting
    return real


def followed(files: Files, link: str) -> str:
    """The workspace path that a link leads to. One that is broken, or leads outside, stands for itself."""
    with contextlib.suppress(TreeholdError, OSError):
        if (inner := beneath(top_of(files), real_path(files, link))) and files.exists(inner):
            return inner
    return link


def leads_to_directory(files: Files, path: str) -> bool:
    try:
        files.list(path, max_entries=1)
    except TreeholdError:
        return False
    return True


def _link_at(files: Files, path: str | None) -> str | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return None if path in (None, ".") else files.read_link(str(path))
    return None
