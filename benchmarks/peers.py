"""Scenarios: checkpoints beside jj, restic, and shadow git with its filesystem monitor. Each must be installed."""

import os
import shutil
import subprocess

from benchmarks import trees
from benchmarks.checkpoints import warm_up
from benchmarks.feeds import timed_checkpoints
from benchmarks.measure import Samples, append, versus
from treehold import Workspace


def _beside(ours, peers):
    figures = ours.figures()
    for name, samples in peers.items():
        figures |= {
            f"{name}_ms": samples.figures()["median_ms"],
            f"{name}_ratio": versus(ours, samples, name)["ratio"],
        }
    return figures


def restic(bench, *arguments, samples=None):
    places = "-r", bench.scratch / "restic", "--cache-dir", bench.scratch / "restic-cache"
    (samples or Samples()).process(
        ["env", "RESTIC_PASSWORD=none", "restic", "-q", *places, *arguments], bench.root
    )


def _jj(bench, *arguments, samples=None):
    settings = "--config", "snapshot.max-new-file-size=100MiB", "--quiet"
    (samples or Samples()).process(
        ["env", f"JJ_CONFIG={os.devnull}", "jj", *settings, *arguments], bench.root
    )


def beside_restic_and_jj(bench):
    """Whole processes, with no watcher. jj keeps its repository in the tree, so it goes last."""
    first, later = ({name: Samples() for name in ("treehold", "restic", "jj")} for _ in range(2))
    for _ in range(min(bench.repeats, 3)):
        bench.forget()
        shutil.rmtree(bench.scratch / "restic", ignore_errors=True)
        restic(bench, "init")
        trees.warm(bench.root)
        bench.treehold("checkpoint", samples=first["treehold"])
        trees.warm(bench.root)
        restic(bench, "backup", ".", samples=first["restic"])
    sizes = {"treehold": trees.disk_usage(bench.store), "restic": trees.disk_usage(bench.scratch / "restic")}
    path = trees.source_files(bench.root)[0]
    for _ in range(min(bench.repeats, 5)):
        append(path)
        bench.treehold("checkpoint", samples=later["treehold"])
        restic(bench, "backup", ".", samples=later["restic"])
    trees.warm(bench.root)
    _jj(bench, "git", "init", "--no-colocate", samples=first["jj"])
    _jj(bench, "util", "snapshot", samples=first["jj"])
    first["jj"].seconds = [sum(first["jj"].seconds)]
    for _ in range(min(bench.repeats, 5)):
        append(path)
        _jj(bench, "util", "snapshot", samples=later["jj"])
    sizes["jj"] = trees.disk_usage(bench.root / ".jj")
    shutil.rmtree(bench.root / ".jj")
    return {
        **{f"first_{key}": value for key, value in _beside(first.pop("treehold"), first).items()},
        **{f"later_{key}": value for key, value in _beside(later.pop("treehold"), later).items()},
        **{f"{name}_mb": round(size / 1e6) for name, size in sizes.items()},
    }


def beside_fsmonitor(bench):
    path, ours, git = warm_up(bench), Samples(), Samples()

    def run(script):
        subprocess.run(bench.git(script), cwd=bench.root, check=True, stdout=subprocess.DEVNULL)

    run("git config core.fsmonitor true; git config core.untrackedCache true; git fsmonitor--daemon start")
    try:
        run("git status --short; git add -A; git status --short")
        with Workspace.open(bench.root, watch="always", index=False) as ws:
            ws.checkpoint()
            for _ in range(bench.repeats):
                ours.seconds += timed_checkpoints(ws, path, 10).seconds
                bench.git_checkpoint(git)
    finally:
        run(
            "git fsmonitor--daemon stop; git config core.fsmonitor false; git config core.untrackedCache false"
        )
    return versus(ours, git, "shadow git with fsmonitor")


SCENARIOS = [beside_restic_and_jj, beside_fsmonitor]
