"""Refusing to go back across a move of git's HEAD, which would leave files and commits at odds."""

from collections.abc import Iterable

from treehold._errors import HeadMovedError
from treehold._fs.protocol import FileSystem
from treehold._git.repository import Heads, Repository
from treehold._paths.names import ROOT, enclosing
from treehold._store.tables.steps import StepRow


def check_restore(then: Heads, now: Heads, paths: Iterable[str]) -> None:
    """Raise `HeadMovedError` if HEAD has moved in a repository that holds one of these paths."""
    for repository in _repositories_of(paths, then):
        if repository in now and now[repository] != then[repository]:
            raise _head_moved_error(
                repository, f"was on {then[repository]} then, and is on {now[repository]} now"
            )


def check_undo(filesystem: FileSystem, step: StepRow, paths: Iterable[str]) -> None:
    """Raise `HeadMovedError` if HEAD forbids undoing a step at these paths.

    It does if the step moved HEAD and HEAD is not back where it was, or if HEAD is on another branch now.
    """
    for repository in _repositories_of(paths, step.heads_after):
        then = step.heads_after[repository]
        now = Repository(filesystem, repository).head()
        if repository in step.head_moves:
            old, new = step.head_moves[repository]
            if now != old:
                raise _head_moved_error(repository, f"was moved by s{step.number} from {old} to {new}")
        # Commits that were added to the same branch since are no obstacle.
        elif now is not None and (now.branch or now.commit) != (then.branch or then.commit):
            raise _head_moved_error(repository, f"was on {then} during s{step.number}, and is on {now} now")


def _repositories_of(paths: Iterable[str], heads: Heads) -> list[str]:
    """Return the innermost repository of each path that is in one, sorted and without repeats."""
    if not heads:
        return []
    repositories = {enclosing(path, heads) for path in paths}
    return sorted(repository for repository in repositories if repository is not None)


def _head_moved_error(repository: str, what_happened: str) -> HeadMovedError:
    where = "" if repository == ROOT else f" in {repository}"
    return HeadMovedError(
        f"git's HEAD{where} {what_happened}. treehold changes only working files, never commits or branches.",
        hint="Move HEAD back with git first; or pass --force (force=True) to change the files anyway.",
    )
