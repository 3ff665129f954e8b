"""Finding one file's steps, and blaming it, in a long history."""

import subprocess

from benchmarks.measure import Samples, versus
from treehold import Workspace

_RECORDS = 100_000
_CHANGES = 100
_LINES = 500
_OTHER_FILES = 100


def _edits():
    """Yield a path and its new text for each record. Every thousandth changes three lines of `main.py`."""
    lines = [f"value_{number} = {number}\n" for number in range(_LINES)]
    for record in range(_RECORDS):
        if record % (_RECORDS // _CHANGES):
            yield f"other/{record % _OTHER_FILES}.txt", f"{record}\n"
        else:
            start = record * 7 // 1000 % (_LINES - 3)
            lines[start : start + 3] = [f"changed_{record}_{number} = 0\n" for number in range(3)]
            yield "main.py", "".join(lines)


def _make_git_history(directory):
    """Make a repository with one commit for each edit, and the index of changed paths that speeds up git's queries."""
    subprocess.run(["git", "init", "-q", "--bare", "--initial-branch=main", directory], check=True)
    commits = [
        f"commit refs/heads/main\ncommitter a <a@example.invalid> {time} +0000\ndata 0\n"
        f"M 644 inline {path}\ndata {len(text)}\n{text}\n"
        for time, (path, text) in enumerate(_edits(), 1)
    ]
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=directory, input="".join(commits).encode(), check=True
    )
    subprocess.run(
        ["git", "commit-graph", "write", "--reachable", "--changed-paths"], cwd=directory, check=True
    )


def long_history(bench):
    """The history is made in memory, for speed, but its store is on the disk. git's times are for whole processes."""
    repository = bench.scratch / "history.git"
    _make_git_history(repository)
    log, blame, git_log, git_blame = Samples(), Samples(), Samples(), Samples()
    with Workspace(store=bench.scratch / "history") as workspace:
        for path, text in _edits():
            workspace.write_text(path, text)
        for _ in range(bench.repeats):
            assert len(log.call(workspace.steps, path="main.py")) == _CHANGES
            assert len(blame.call(workspace.blame, "main.py")) == _LINES
            git_log.process(["git", "log", "--format=%h", "--", "main.py"], repository)
            git_blame.process(["git", "blame", "-s", "HEAD", "--", "main.py"], repository)
    figures = {"log": versus(log, git_log, "git log"), "blame": versus(blame, git_blame, "git blame")}
    return {f"{name}_{key}": value for name, own in figures.items() for key, value in own.items()}


SCENARIOS = [long_history]
