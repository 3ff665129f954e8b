"""Scenarios: checkpoints, diff and restore."""

import os

from benchmarks import trees
from benchmarks.measure import Samples, append, versus
from treehold import Workspace


def first_checkpoint(bench):
    ours, git = Samples(), Samples()
    for _ in range(min(bench.repeats, 3)):
        bench.forget()
        trees.warm(bench.root)
        bench.treehold("checkpoint", samples=ours)
        trees.warm(bench.root)
        bench.git_checkpoint(git)
    size, git_size = trees.disk_usage(bench.store), trees.disk_usage(bench.git_directory)
    sizes = {"size_mb": round(size / 1e6, 1), "peer_size_mb": round(git_size / 1e6, 1)}
    return versus(ours, git, "shadow git") | sizes | {"size_ratio": round(size / git_size, 3)}


def warm_up(bench):
    """Give both contestants a checkpoint whose stat caches are valid, and return a file to change."""
    trees.settle()
    bench.treehold("checkpoint")
    bench.git_checkpoint()
    os.sync()
    return trees.source_files(bench.root)[0]


def checkpoint_one_change(bench):
    """Whole processes, with no watcher."""
    ours, git, path = Samples(), Samples(), warm_up(bench)
    for _ in range(bench.repeats):
        append(path)
        bench.treehold("checkpoint", samples=ours)
        bench.git_checkpoint(git)
    append(path)
    return versus(ours, git, "shadow git") | bench.counted(Workspace.checkpoint)


def run_nothing(bench):
    """`run -- true` with no watcher, which takes two snapshots, beside one of shadow git's."""
    ours, git = Samples(), Samples()
    warm_up(bench)
    bench.treehold("run", "--", "true")
    for _ in range(bench.repeats):
        bench.treehold("run", "--", "true", samples=ours)
        bench.git_checkpoint(git)
    return versus(ours, git, "shadow git")


def restore_one_change(bench):
    ours, git, path = Samples(), Samples(), warm_up(bench)
    bench.treehold("checkpoint", "base")
    for _ in range(bench.repeats):
        append(path)
        bench.treehold("restore", "base", samples=ours)
        append(path)
        git.process(bench.git('git read-tree --reset -u "$(git write-tree)"'), bench.root)
    append(path)
    return versus(ours, git, "git read-tree --reset -u") | bench.counted(lambda ws: ws.restore("base"))


SCENARIOS = [first_checkpoint, checkpoint_one_change, run_nothing, restore_one_change]
