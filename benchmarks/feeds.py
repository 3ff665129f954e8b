"""Scenarios: with a change feed."""

import contextlib
import os
import subprocess
import time

from benchmarks import trees
from benchmarks.checkpoints import warm_up
from benchmarks.measure import TREEHOLD, Samples, append, versus
from treehold import Workspace


def timed_checkpoints(ws, path, count):
    samples = Samples()
    for _ in range(count):
        append(path)
        assert samples.call(ws.checkpoint).summary.modified == 1
    return samples


def feed_checkpoint(bench):
    """Also on 1,000 files in the same run, to show that the cost does not follow the tree."""
    path, small = warm_up(bench), bench.scratch / "small"
    if not small.exists():
        trees.generate(small, 1000)
    ours, few, git, little = Samples(), Samples(), Samples(), trees.source_files(small)[0]
    with (
        Workspace.open(bench.root, watch="always", index=False) as ws,
        Workspace.open(small, watch="always", index=False) as other,
    ):
        ws.checkpoint(), other.checkpoint()
        for _ in range(bench.repeats):
            ours.seconds += timed_checkpoints(ws, path, 10).seconds
            few.seconds += timed_checkpoints(other, little, 10).seconds
            bench.git_checkpoint(git)
    own = {
        "on_1000_files_ms": few.figures()["median_ms"],
        "ratio_to_1000_files": round(ours.median / few.median, 2),
    }
    return versus(ours, git, "shadow git") | own


def git_commit(bench):
    bench.git_checkpoint()
    settings = "-c user.name=b -c user.email=b@example.invalid -c gc.auto=0 -c maintenance.auto=false"
    script = f"git {settings} commit -q --allow-empty -m base"
    Samples().process(bench.git(script), bench.root)


def feed_diff(bench):
    path, ours, git = warm_up(bench), Samples(), Samples()
    git_commit(bench)
    with Workspace.open(bench.root, watch="always", index=False) as ws:
        checkpoint = ws.checkpoint()
        for _ in range(bench.repeats):
            append(path)
            assert ours.call(lambda: ws.diff(checkpoint).patch())
            git.process(bench.git("git diff >/dev/null"), bench.root)
    return versus(ours, git, "git diff")


def feed_restore(bench):
    path, ours, git = warm_up(bench), Samples(), Samples()
    git_commit(bench)
    with Workspace.open(bench.root, watch="always", index=False) as ws:
        checkpoint = ws.checkpoint()
        for _ in range(bench.repeats):
            append(path)
            assert len(ours.call(ws.restore, checkpoint)) == 1
            append(path)
            git.process(bench.git("git reset -q --hard"), bench.root)
    return versus(ours, git, "git reset --hard")


@contextlib.contextmanager
def watcher(bench):
    with subprocess.Popen(
        [*TREEHOLD, "-C", bench.root, "watch", "--json"], stdout=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.terminate()
            process.communicate()


def _usage(process):
    """Resident megabytes and seconds of processor time. Linux only."""
    with open(f"/proc/{process.pid}/stat") as file:
        fields = file.read().rpartition(")")[2].split()
    return round(int(fields[21]) * os.sysconf("SC_PAGESIZE") / 1e6, 1), (
        int(fields[11]) + int(fields[12])
    ) / os.sysconf("SC_CLK_TCK")


def feed_command(bench):
    """`treehold checkpoint` as a whole process, beside `treehold watch`; and what that watcher costs."""
    path, ours, git = warm_up(bench), Samples(), Samples()
    bench.forget()
    with watcher(bench) as process:
        after_first_walk, _ = _usage(process)
    bench.git_checkpoint()
    trees.settle()
    with watcher(bench) as process:
        for _ in range(bench.repeats):
            append(path)
            bench.treehold("checkpoint", samples=ours)
            bench.git_checkpoint(git)
        _, before = _usage(process)
        time.sleep(idle := 30)
        resident, after = _usage(process)
    costs = {
        "watcher_mb": resident,
        "watcher_mb_on_a_new_store": after_first_walk,
        "idle_percent_of_a_core": round(100 * (after - before) / idle, 2),
    }
    return versus(ours, git, "shadow git") | costs


SCENARIOS = [feed_checkpoint, feed_diff, feed_restore, feed_command]
