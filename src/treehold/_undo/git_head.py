"""What undo and restore say about git, whose data they never change.

They refuse to go back across a move of HEAD, which would leave files and commits at odds. Undo also tells how to put
back the branches, stashes and index that a step changed.
"""

from collections.abc import Iterable, Sequence

from treehold._errors import HeadMovedError
from treehold._fs.protocol import FileSystem
from treehold._git.advice import commands_to_revert, describe
from treehold._git.changes import GitChanges
from treehold._git.repository import Head, Heads, Repository, start_of
from treehold._git.state import changes_of_head_move
from treehold._paths.names import ROOT, enclosing
from treehold._results.skipped import Note, NoteKind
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

    It does if the step moved HEAD and HEAD is not back where it was, or if HEAD has since done more than move
    forward.
    """
    for repository in _repositories_of(paths, step.heads_after):
        then = step.heads_after[repository]
        current = Repository(filesystem, repository)
        now = current.head()
        if repository in step.head_moves:
            old, new = step.head_moves[repository]
            if now != old:
                changes = step.git_changes.get(repository) or changes_of_head_move(old, new)
                commands = commands_to_revert(changes, repository)
                raise _head_moved_error(
                    repository, f"was moved by s{step.number} from {old} to {new}", commands
                )
        elif now is not None and not _has_only_moved_forward(current, then, now):
            raise _head_moved_error(repository, f"was on {then} during s{step.number}, and is on {now} now")


def git_notes(oldest_first: Iterable[StepRow]) -> tuple[Note, ...]:
    """Return a note for each repository whose branches, stashes or index these steps changed."""
    net: dict[str, GitChanges] = {}
    for step in oldest_first:
        for repository, changes in step.git_changes.items():
            net[repository] = net[repository].then(changes) if repository in net else changes
    return tuple(
        Note(
            start_of(repository),
            NoteKind.GIT_CHANGED,
            detail=describe(changes),
            commands=tuple(commands_to_revert(changes, repository)),
        )
        for repository, changes in net.items()
        if changes
    )


def _has_only_moved_forward(repository: Repository, then: Head, now: Head) -> bool:
    """Return whether HEAD is on the same branch, or is detached at the same commit or at one that descends from it.

    jj keeps HEAD detached, and detaches it from a branch with its first commit.
    """
    if now.branch:
        return now.branch == then.branch
    if then.commit in ("", now.commit):
        return True
    from treehold._git.commits import is_ancestor

    return is_ancestor(repository, then.commit, now.commit)


def _repositories_of(paths: Iterable[str], heads: Heads) -> list[str]:
    """Return the innermost repository of each path that is in one, sorted and without repeats."""
    if not heads:
        return []
    by_start = {start_of(repository): repository for repository in heads}
    starts = {enclosing(path, by_start) for path in paths}
    return sorted(by_start[start] for start in starts if start is not None)


def _head_moved_error(repository: str, what_happened: str, commands: Sequence[str] = ()) -> HeadMovedError:
    where = "" if repository == ROOT else f" in {repository}"
    hint = "Move HEAD back with git first; or pass --force (force=True) to change the files anyway."
    if commands:
        hint += "\nFrom the root, these commands put git back as it was before the step:"
        hint += "".join(f"\n  {command}" for command in commands)
    return HeadMovedError(
        f"git's HEAD{where} {what_happened}. treehold changes only working files, never commits or branches.",
        hint=hint,
    )
