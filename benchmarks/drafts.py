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


def _checkout(ws, name, entering, leaving):
    """From `begin` until the directory can be used; and taking in what changed there."""
    start = time.perf_counter()
    with (tx := ws.begin()).checkout() as directory:
        entering.seconds.append(time.perf_counter() - start)
        append(directory / name)
        start = time.perf_counter()
    leaving.seconds.append(time.perf_counter() - start)
    assert tx.diff().paths == [name]
    tx.discard()
    return directory


def drafts(bench):
    path, git = warm_up(bench), Samples()
    name, ours = str(path.relative_to(bench.root)), {key: Samples() for key in _NAMES}
    git_commit(bench)
    with Workspace.open(bench.root, watch="always", index=False) as ws:
        ws.checkpoint()

        def round_trip():
            with ws.transaction() as tx:
                tx.append_text(name, "/* drafted */\n")
            assert tx.result.paths == [name]

        for _ in range(min(bench.repeats, 3)):
            _worktree(bench, git)
            for _ in range(20):
                ours["begin_edit_commit"].call(round_trip)
            _checkout(ws, name, ours["first_checkout"], ours["first_capture"])
            for _ in range(3):
                append(path)
                directory = _checkout(ws, name, ours["reused_checkout"], ours["later_capture"])
            shutil.rmtree(directory)
    figures = {"peer": "git worktree add", "peer_median_ms": git.figures()["median_ms"]}
    for key, samples in ours.items():
        figures |= {
            f"{key}_ms": samples.figures()["median_ms"],
            f"{key}_ratio": round(samples.median / git.median, 5),
        }
    return figures


_NAMES = ("begin_edit_commit", "first_checkout", "first_capture", "reused_checkout", "later_capture")
SCENARIOS = [drafts]
