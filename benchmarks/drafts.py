"""Scenarios: transactions and checkouts, beside git's worktrees."""

import os
import shutil
import time

from benchmarks.checkpoints import warm_up
from benchmarks.feeds import git_commit
from benchmarks.measure import Samples, append
from treehold import Workspace


def _worktree(bench, samples):
    place = bench.scratch / "worktree"
    os.sync()
    samples.process(bench.git(f"unset GIT_WORK_TREE; git worktree add -q --detach {place}"), bench.scratch)
    shutil.rmtree(place)
    Samples().process(bench.git("git worktree prune"), bench.scratch)
    os.sync()


def _cycle(ws, name, samples):
    """Begin a draft, check it out, change a file there, take that change in, and discard the draft."""
    start = time.perf_counter()
    tx = ws.begin("bench")
    with tx.checkout() as directory:
        append(directory / name)
    working = time.perf_counter() - start
    assert tx.diff().paths == [name]
    samples.call(tx.discard)
    samples.seconds[-1] += working
    return directory


def _cycles(bench, ws, path, first, reused):
    name = str(path.relative_to(bench.root))
    os.sync()
    _cycle(ws, name, first)
    for _ in range(3):
        append(path)
        directory = _cycle(ws, name, reused)
    shutil.rmtree(directory)


def drafts(bench):
    """The root has a repository, so that each checkout must be given one."""
    path, git = warm_up(bench), Samples()
    name, ours = str(path.relative_to(bench.root)), {key: Samples() for key in _NAMES}
    git_commit(bench)
    git_file = bench.root / ".git"
    git_file.write_text(f"gitdir: {bench.git_directory}\n")

    def round_trip(ws):
        with ws.transaction() as tx:
            tx.append_text(name, "/* drafted */\n")
        assert tx.result.paths == [name]

    for _ in range(min(bench.repeats, 3)):
        _worktree(bench, git)
        with Workspace.open(bench.root, watch="always", index=False) as ws:
            ws.checkpoint()
            for _ in range(20):
                ours["begin_edit_commit"].call(round_trip, ws)
            _cycles(bench, ws, path, ours["first_checkout"], ours["reused_checkout"])
        with Workspace.open(bench.root, index=False) as ws:
            _cycles(bench, ws, path, ours["first_without_feed"], ours["reused_without_feed"])
    git_file.unlink()

    figures = {"peer": "git worktree add", "peer_median_ms": git.figures()["median_ms"]}
    for key, samples in ours.items():
        figures |= {
            f"{key}_ms": samples.figures()["median_ms"],
            f"{key}_ratio": round(samples.median / git.median, 5),
        }
    return figures


_NAMES = (
    "begin_edit_commit",
    "first_checkout",
    "reused_checkout",
    "first_without_feed",
    "reused_without_feed",
)
SCENARIOS = [drafts]
