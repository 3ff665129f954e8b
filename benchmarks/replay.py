"""Replay a repository's commits as steps, and compare `blame` and `export` with git's own history.

Usage: python -m benchmarks.replay REPOSITORY [COMMITS]

It takes the newest commits along the first parents of HEAD, 300 by default, and changes nothing in the repository.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from treehold import EncodingError, Workspace


def git(root, *arguments):
    return subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=True).stdout


def commits_by_line(root, path, base):
    """Return the commit that git blames for each line of a file, or None for the lines from `base` or before."""
    output = git(root, "blame", "--first-parent", "-s", "-l", "-b", f"{base}..HEAD", "--", path)
    return [line[:40].decode().strip() or None for line in output.split(b"\n")[:-1]]


def compare_blame(workspace, root, base):
    """Return how many lines `blame` credits to the same commit as git does, and how many lines there are."""
    agreeing = total = 0
    for name in git(root, "ls-files", "-z").split(b"\0")[:-1]:
        path = root / name.decode()
        if path.is_symlink() or not path.is_file():
            continue
        try:
            ours = [line.label for line in workspace.blame(path)]
        except EncodingError:
            continue
        theirs = commits_by_line(root, path, base)
        agreeing += sum(one == other for one, other in zip(ours, theirs, strict=False))
        total += len(theirs)
    return agreeing, total


def tree_id(root, commit):
    return git(root, "rev-parse", f"{commit}^{{tree}}")


def compare_export(workspace, root, base, commit_by_step):
    """Return how many commits have the tree that the exported branch has after their step."""
    exported = {commit.step: commit.id for commit in workspace.export("replayed").commits}
    agreeing = 0
    tip = base
    for step, commit in commit_by_step.items():
        # A step that changed nothing gets no commit.
        tip = exported.get(step, tip)
        agreeing += tree_id(root, tip) == tree_id(root, commit)
    return agreeing


def main(repository, count="300"):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "clone")
        git(".", "clone", "-q", "-c", "user.name=a", "-c", "user.email=a@example.invalid", repository, root)
        revisions = git(root, "rev-list", "--first-parent", "--reverse", f"-{int(count) + 1}", "HEAD")
        base, *commits = revisions.decode().split()
        git(root, "reset", "-q", "--hard", base)
        commit_by_step = {}
        with Workspace.open(root, store=Path(scratch, "store")) as workspace:
            for commit in commits:
                with workspace.record(label=commit) as step:
                    git(root, "reset", "-q", "--hard", commit)
                commit_by_step[step.id] = commit
            agreeing_lines, lines = compare_blame(workspace, root, base)
            agreeing_trees = compare_export(workspace, root, base, commit_by_step)
    print(f"blame agrees on {agreeing_lines:,} of {lines:,} lines ({agreeing_lines / lines:.2%})")
    print(f"export has the same tree for {agreeing_trees} of {len(commits)} commits")


if __name__ == "__main__":
    main(*sys.argv[1:])
