"""Refusing to go back across a move of git's HEAD, which would leave files and commits at odds."""

from collections.abc import Iterable

from treehold._errors import HeadMovedError
from treehold._fs.protocol import FileSystem
from treehold._git.repository import Heads, Repository
from treehold._paths.names import ROOT, enclosing
from treehold._store.tables.steps import StepRow


def check_restore(then: Heads, now: Heads, paths: Iterable[str]) -> None:
    for repository in _holding(paths, then):
        if now.get(repository, then[repository]) != then[repository]:
            raise _refusal(repository, f"was on {then[repository]} then, and is on {now[repository]} now")


def check_undo(filesystem: FileSystem, step: StepRow, paths: Iterable[str]) -> None:
    for repository in _holding(paths, step.heads_after):
        then, now = step.heads_after[repository], Repository(filesystem, repository).head()
        if repository in step.head_moves:
            old, new = step.head_moves[repository]
            if now == old:
                continue
            raise _refusal(repository, f"was moved by s{step.number} from {old} to {new}")
        # Commits that were added to the same branch since are no obstacle.
        if now is not None and (now.branch or now.commit) != (then.branch or then.commit):
            raise _refusal(repository, f"was on {then} during s{step.number}, and is on {now} now")


def _holding(paths: Iterable[str], heads: Heads) -> list[str]:
    return sorted({repository for path in paths if (repository := enclosing(path, heads))}) if heads else []


def _refusal(repository: str, story: str) -> HeadMovedError:
    where = "" if repository == ROOT else f" in {repository}"
    return HeadMovedError(
        f"git's HEAD{where} {story}. treehold changes only working files, never commits or branches.",
        hint="Move HEAD back with git first; or pass --force (force=True) to change the files anyway.",
    )
