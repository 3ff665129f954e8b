"""Replay a repository's commits as steps, and compare `blame` with `git blame`.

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


def main(repository, count="300"):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "clone")
        git(".", "clone", "-q", repository, root)
        revisions = git(root, "rev-list", "--first-parent", "--reverse", f"-{int(count) + 1}", "HEAD")
        base, *commits = revisions.decode().split()
        git(root, "reset", "-q", "--hard", base)
        agreeing = total = 0
        with Workspace.open(root, store=Path(scratch, "store")) as workspace:
            for commit in commits:
                with workspace.record(label=commit):
                    git(root, "reset", "-q", "--hard", commit)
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
    print(f"{len(commits)} commits: blame agrees on {agreeing:,} of {total:,} lines ({agreeing / total:.2%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
