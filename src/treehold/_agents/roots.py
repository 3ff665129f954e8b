"""Choosing the roots that an event concerns. Protection follows the agent, wherever it works.

Here a draft counts as a root too. It is known by its *slot*, the directory in the store that holds its checkout.
"""

import os
from collections.abc import Iterable, Sequence

from treehold._real_path import real_path
from treehold._root_search import has_repository, is_open_to_all, nearest_root
from treehold._store.location import find_store, stores_directory


def roots_for(cwd: str, known_roots: Sequence[str]) -> list[str]:
    """Return the roots that record the work done in a directory, innermost first. There may be none.

    Args:
        cwd: The real path of the agent's working directory.
        known_roots: The roots that the conversation has worked in, oldest first.
    """
    slot = checkout_slot(cwd)
    if slot is not None:
        return [slot]
    enclosing = sorted((root for root in known_roots if _holds(root, cwd)), key=len, reverse=True)
    project = project_at(cwd)
    if project is None:
        # An agent that has only wandered off, as to /tmp, may still change its project from there.
        return enclosing or list(known_roots[:1]) or ([] if _is_too_wide(cwd) else [cwd])
    if enclosing and _holds(project, enclosing[0]):
        project = enclosing[0]
    if main_worktree(project):
        return [project]
    # The root around a submodule or a nested clone covers its files too, so one undo there must still be enough.
    return list(dict.fromkeys([project, *enclosing]))


def other_projects(root: str, files: Iterable[str], directories: Iterable[str]) -> list[str]:
    """Return the projects outside a root that a tool is about to work in.

    Args:
        root: The root that the agent is in.
        files: The real paths of the files that the tool edits.
        directories: Those of the directories that a command goes to. It may only look around there, so they count
            only in a worktree, or in a project that has a history already.
    """
    projects = [project_at(os.path.dirname(path)) for path in files if not _holds(root, path)]
    for directory in directories:
        project = None if _holds(root, directory) else project_at(directory)
        if project is not None and (main_worktree(project) or os.path.exists(store_of(project))):
            projects.append(project)
    return [project for project in dict.fromkeys(projects) if project is not None]


def project_at(directory: str) -> str | None:
    """Return the nearest directory at or above this one that has a repository or a store, if it can be a root."""
    slot = checkout_slot(directory)
    if slot is not None:
        return slot
    while not os.path.isdir(directory):
        directory = os.path.dirname(directory)
    root = nearest_root(directory, _has_store)
    is_project = has_repository(root) or _has_store(root)
    return root if is_project and not _is_too_wide(root) else None


def checkout_slot(path: str) -> str | None:
    """Return the slot of the checkout that a real path lies in, or None if it lies in none."""
    if "/checkouts/" not in path:
        return None
    stores = real_path(stores_directory())
    names = path.removeprefix(stores + "/").split("/")[:3]
    is_in_slot = path.startswith(stores + "/") and len(names) == 3 and names[1] == "checkouts"
    return os.path.join(stores, *names) if is_in_slot else None


def store_of(root: str) -> str:
    """Return the directory of the store that has the history of a root or a slot."""
    return os.path.dirname(os.path.dirname(root)) if checkout_slot(root) else find_store(root)


def main_worktree(root: str) -> str | None:
    """Return the main worktree of one that `git worktree add` made, or None for any other directory."""
    path = os.path.join(root, ".git")
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        git_directory = os.fsdecode(file.readline()).removeprefix("gitdir: ").rstrip()
    # It is MAIN/.git/worktrees/NAME. A submodule's `.git` is a file too, but leads elsewhere.
    worktrees = os.path.dirname(os.path.normpath(os.path.join(root, git_directory)))
    return os.path.dirname(os.path.dirname(worktrees)) if os.path.basename(worktrees) == "worktrees" else None


def _is_too_wide(directory: str) -> bool:
    """Return whether a directory is the home directory, holds it, or is one like `/tmp` that all users share."""
    if _holds(directory, real_path(os.path.expanduser("~"))):
        return True
    return os.path.isdir(directory) and is_open_to_all(directory)


def _holds(directory: str, path: str) -> bool:
    return os.path.commonpath([directory, path]) == directory


def _has_store(directory: str) -> bool:
    return os.path.exists(find_store(directory))
