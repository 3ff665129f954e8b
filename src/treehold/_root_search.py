"""Searching upward from a directory for the root of its project.

An agent's hook does this for every event, so this module imports only from the standard library.
"""

import os
import stat
from collections.abc import Callable, Iterator

_MAX_LINE_SIZE = 8192
_SHORTEST_OBJECT_ID = 40
_SHARED_MODE = stat.S_ISVTX | stat.S_IWOTH
_GIT_FILE_PREFIX = "gitdir: "
_JJ_FILE = ".jj/repo"
_OTHER_REPOSITORY_FILES = (_JJ_FILE, ".hg/requires", ".svn/wc.db", ".svn/entries")
"""A file that each of the other systems always has. An empty directory of the right name is no repository."""


def nearest_root(start: str, has_store: Callable[[str], bool]) -> str:
    """Return the nearest directory at or above `start` that has a repository or a store, or else `start`.

    If that directory is shared with other users, as `/tmp` is, the result is `start` too.

    Args:
        start: A real path, with no links in it.
        has_store: Returns whether a directory has a store.
    """
    for directory, is_in_reach in _upward(start):
        if (is_in_reach and has_repository(directory)) or has_store(directory):
            return start if _is_shared(directory) else directory
    return start


def top_of_git_repository(start: str) -> str | None:
    """Return the top of the working tree that git would find from a real path, or None if there is none."""
    for directory, is_in_reach in _upward(start):
        if is_in_reach and _has_git_repository(directory):
            return directory
    return None


def top_of_jj_workspace(start: str) -> str | None:
    """Return the top of the nearest jj workspace at or above a real path, or None if there is none."""
    for directory, is_in_reach in _upward(start):
        if is_in_reach and os.path.lexists(os.path.join(directory, _JJ_FILE)):
            return directory
    return None


def is_git_head(text: str) -> bool:
    """Return whether git would take this for the content of a `HEAD` file."""
    if text.startswith("ref:"):
        return text.removeprefix("ref:").lstrip().startswith("refs/")
    object_id = text[:_SHORTEST_OBJECT_ID]
    return len(object_id) == _SHORTEST_OBJECT_ID and not object_id.strip("0123456789abcdefABCDEF")


def is_own(path: str) -> bool:
    """Return whether an entry belongs to this user. As in git, under sudo that includes whoever ran sudo."""
    try:
        owner = os.lstat(path).st_uid
    except OSError:
        return False
    user = os.geteuid()
    return owner == user or (user == 0 and str(owner) == os.environ.get("SUDO_UID"))


def _upward(start: str) -> Iterator[tuple[str, bool]]:
    """Yield `start` and each directory above it that is below the ceilings.

    With each comes whether git would look there, which it does not once it has met another filesystem.
    """
    yield start, True
    ceilings = _ceilings()
    across = os.environ.get("GIT_DISCOVERY_ACROSS_FILESYSTEM", "")
    may_cross = across.lower() in ("1", "true", "yes", "on")
    device = _device(start)
    is_in_reach = True
    directory = start
    while True:
        above = os.path.dirname(directory)
        if above == directory or above in ceilings:
            return
        directory = above
        if not may_cross and device is not None and _device(directory) != device:
            is_in_reach = False
        yield directory, is_in_reach


def _ceilings() -> set[str]:
    """Return the directories of `GIT_CEILING_DIRECTORIES`. Links are not resolved in those after an empty entry."""
    ceilings = set()
    resolves_links = True
    for entry in os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep):
        if not entry:
            resolves_links = False
        elif os.path.isabs(entry):
            ceilings.add(os.path.realpath(entry) if resolves_links else os.path.normpath(entry))
    return ceilings


def _device(path: str) -> int | None:
    try:
        return os.stat(path).st_dev
    except OSError:
        return None


def _is_shared(directory: str) -> bool:
    """Return whether a directory is another user's, or is open to all."""
    return not is_own(directory) or is_open_to_all(directory)


def is_open_to_all(directory: str) -> bool:
    """Return whether a directory is one like `/tmp`, in which all users keep files."""
    return os.stat(directory).st_mode & _SHARED_MODE == _SHARED_MODE


def has_repository(directory: str) -> bool:
    """Return whether a directory is the top of a working tree of git, jj, Mercurial or Subversion."""
    if _has_git_repository(directory):
        return True
    return any(os.path.lexists(os.path.join(directory, name)) for name in _OTHER_REPOSITORY_FILES)


def _has_git_repository(directory: str) -> bool:
    """Return whether git's search would end at this directory.

    It ends at a `.git` file even if that leads nowhere, as when a container has only a linked worktree.
    """
    dot_git = os.path.join(directory, ".git")
    if not os.path.isdir(dot_git):
        return _read_line(dot_git).startswith(_GIT_FILE_PREFIX)
    head = os.path.join(dot_git, "HEAD")
    head_text = "ref: " + os.readlink(head) if os.path.islink(head) else _read_line(head)
    if not is_git_head(head_text):
        return False
    common_directory = os.path.join(dot_git, _read_line(os.path.join(dot_git, "commondir")))
    return all(os.path.isdir(os.path.join(common_directory, name)) for name in ("objects", "refs"))


def _read_line(path: str) -> str:
    """Return the text of a file that holds one line, or nothing if it is no regular file or cannot be read."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(_MAX_LINE_SIZE)).rstrip("\r\n")
    except OSError:
        return ""
