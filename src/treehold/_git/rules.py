"""Finding the repository whose rules start at a directory, and the ignore files that lie outside the workspace.

The root of a mount may be below the top of its repository, as one package of a monorepo is. That repository is
known by a path that ends in `..`, and the ignore files between its top and the root apply.

A working tree need not have a git directory that can be read. jj may keep its own out of sight, and a container may be
given a linked worktree alone. Such a tree has no index and no HEAD, but its ignore files and the user's still apply.
"""

import os
import re

import msgspec

from treehold._fs.capabilities import backend_at, host_roots
from treehold._fs.protocol import FileSystem
from treehold._git.config import IncludeContext, read_config
from treehold._git.repository import Repository
from treehold._paths.ignore_patterns import IgnoreFile, is_ignored_by
from treehold._paths.names import ROOT, is_repository_name, join
from treehold._root_search import is_own, top_of_git_repository, top_of_jj_workspace

# In a checkout's `info/exclude`, these enclose its shared paths. They are for git: treehold knows those already.
SHARED_PATHS_START = b"\n# Shared with the parent by treehold\n"
SHARED_PATHS_END = b"# End of the shared paths\n"

_UNLIKELY_NAME = "\x01"
"""A pattern that matches this name is one that matches every name."""


class GitRules(msgspec.Struct, frozen=True):
    """What a repository brings to the directory where it starts to apply, besides that one's `.gitignore`."""

    repository: Repository
    ignore_files: tuple[IgnoreFile, ...]
    """The strongest first. They take paths that are relative to that directory."""

    @property
    def stamp(self) -> bytes:
        """A token that changes whenever anything but the index changes what is ignored."""
        repository = self.repository
        settings = os.fsencode(repr((repository.path, tuple(repository.folding))))
        files = [
            b"%b\0%d\0%b" % (os.fsencode(file.prefix), len(file.text), file.text)
            for file in self.ignore_files
        ]
        return b"\0".join([settings, *files])


def find_git_rules(filesystem: FileSystem, directory: str) -> GitRules | None:
    """Return the rules of the repository whose top is a directory, or, for a backend's root, of one above it."""
    repository = Repository(filesystem, directory)
    if repository.exists:
        return GitRules(repository, _exclude_files(repository, ""))
    backend, inner_path = backend_at(filesystem, directory)
    roots = host_roots(backend)
    if inner_path != ROOT or not roots:
        return None
    for find_top, marker in ((top_of_git_repository, ".git"), (top_of_jj_workspace, ".jj")):
        top = find_top(roots[0])
        if top is None:
            continue
        if top == roots[0]:
            return GitRules(repository, _exclude_files(repository, ""))
        outer = Repository(filesystem, join(directory, os.path.relpath(top, roots[0])))
        if any(map(is_repository_name, outer.prefix.split("/"))):
            return None
        if _is_trusted(outer, top, marker, roots[0]) and _works_in(outer, top):
            rules = _rules_from_above(outer)
            if rules is not None:
                return rules
    return None


def find_git_rules_of_copy(copy: FileSystem, original: FileSystem, directory: str) -> GitRules | None:
    """Return the rules for a directory in a copy of a tree, such as a checkout.

    Where the copy lies has no bearing on them. They come from the original's configuration, and from the original's
    repository if the copy has none.
    """
    original_rules = find_git_rules(original, directory)
    repository = Repository(copy, directory)
    if not repository.exists:
        return original_rules
    if original_rules is not None and not original_rules.repository.prefix:
        repository.config = original_rules.repository.config
        # What was worked out from the original's index then holds for each new copy of it.
        if repository.has_copy_of_index(original_rules.repository):
            repository.index_stamp = original_rules.repository.index_stamp
    return GitRules(repository, _exclude_files(repository, ""))


def _exclude_files(repository: Repository, prefix: str) -> tuple[IgnoreFile, ...]:
    """Return `info/exclude` and the user's ignore file, for paths that lack `prefix`."""
    exclude = repository.common_directory.read_through_links("info/exclude")
    texts = (
        re.sub(b"(?s)%b.*?%b" % (SHARED_PATHS_START, SHARED_PATHS_END), b"", exclude),
        repository.read_configured_file("core.excludesfile", default_name="ignore"),
    )
    return tuple(IgnoreFile(text, prefix=prefix) for text in texts if text)


def _is_trusted(repository: Repository, top: str, marker: str, root: str) -> bool:
    """Return whether a repository belongs to the user or to the root's owner, or `safe.directory` names it.

    Without this check, whoever can write above a root could choose what is not saved in it. git trusts only the
    user, but the root's owner could as well put a `.gitignore` in the root. That is often another user in a container.

    Args:
        repository: The repository above the root.
        top: The top of its working tree on this machine.
        marker: The name of the entry there that makes it a repository.
        root: The root on this machine.
    """
    paths = [top, os.path.join(top, marker)]
    if repository.exists:
        paths.append(repository.git_directory.host_path() or top)
    if all(is_own(path) or _have_same_owner(path, root) for path in paths):
        return True
    is_safe = False
    for value in read_config([], IncludeContext(None, lambda: "")).values("safe.directory"):
        path = os.path.expanduser(value)
        if value in ("", "*"):
            is_safe = bool(value)  # An empty value clears the list.
        elif os.path.isabs(path) and path.endswith("/*"):
            is_safe |= top.startswith(os.path.join(os.path.realpath(path.removesuffix("*")), ""))
        elif os.path.isabs(path):
            is_safe |= os.path.realpath(path) == top
    return is_safe


def _have_same_owner(first: str, second: str) -> bool:
    try:
        return os.lstat(first).st_uid == os.lstat(second).st_uid
    except OSError:
        return False


def _works_in(repository: Repository, top: str) -> bool:
    """Return whether a repository's working tree is the directory that has its `.git`."""
    if not repository.exists:
        return True
    if repository.git_directory != repository.common_directory:
        return True  # A linked worktree shares these settings, but they are about the main one.
    if repository.config.flag("core.bare"):
        return False
    worktree = repository.config.text("core.worktree")
    git_directory = repository.git_directory.host_path()
    if not worktree or git_directory is None:
        return True
    return os.path.realpath(os.path.join(git_directory, worktree)) == top


def _rules_from_above(repository: Repository) -> GitRules | None:
    """Return the rules that a root gets from a repository above it.

    They must never leave the root empty. So its ignore files do not apply if they ignore the root itself, or if
    they ignore any new name in a root where nothing is tracked. Its HEAD still matters if something is.
    """
    # Here the files take paths from the top. At the end, they are made to take them from the root.
    files = _exclude_files(repository, "")
    directory = ""
    is_root_ignored = False
    for name in repository.prefix.removesuffix("/").split("/"):
        text = repository.working_tree.read(directory + ".gitignore")
        if text:
            files = (IgnoreFile(text, cut=len(directory)), *files)
        is_root_ignored = is_root_ignored or is_ignored_by(files, directory + name, True, repository.folding)
        directory += name + "/"

    if is_root_ignored or is_ignored_by(files, directory + _UNLIKELY_NAME, False, repository.folding):
        if not repository.tracks(repository.start):
            return None
        if is_root_ignored:
            return GitRules(repository, ())
    return GitRules(repository, tuple(IgnoreFile(file.text, prefix=directory[file.cut :]) for file in files))
