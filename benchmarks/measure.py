"""Timing, counting, and the two contestants."""

import collections
import math
import os
import shutil
import statistics
import subprocess
import sys
import time

from treehold import LocalFileSystem, Workspace, store_for

TREEHOLD = [sys.executable, "-P", "-m", "treehold"]
# A child's peak memory starts at its parent's, so it is started from a process that is still small.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss, status)
"""


class Samples:
    def __init__(self):
        self.seconds, self.peak_bytes = [], 0

    def call(self, function, *arguments, **keywords):
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        self.seconds.append(time.perf_counter() - start)
        return result

    def process(self, command, directory):
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
        done = subprocess.run(launcher, cwd=directory, capture_output=True, text=True, check=True)
        seconds, peak, status = done.stdout.split()
        if status != "0":
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        self.seconds.append(float(seconds))
        self.peak_bytes = max(self.peak_bytes, int(peak) * (1 if sys.platform == "darwin" else 1024))

    @property
    def median(self):
        return statistics.median(self.seconds)

    def figures(self):
        p90 = sorted(self.seconds)[math.ceil(0.9 * len(self.seconds)) - 1]
        memory = {"peak_mb": round(self.peak_bytes / 1e6, 1)} if self.peak_bytes else {}
        return {"median_ms": round(self.median * 1e3, 3), "p90_ms": round(p90 * 1e3, 3)} | memory


def versus(ours, peer, peer_name):
    """`ratio` is our time over the peer's: under 1, we are faster."""
    ratio = round(ours.median / peer.median, 4)
    return ours.figures() | {"peer": peer_name, "peer_median_ms": peer.figures()["median_ms"], "ratio": ratio}


class Counting(LocalFileSystem):
    """A walk lists every directory of a subclass, so `listings` is more than the timed commands make."""

    def __init__(self, root):
        super().__init__(root)
        self.counts = collections.Counter(reads=0, stats=0, listings=0)

    def read(self, path, offset, length):
        self.counts["reads"] += not offset
        return super().read(path, offset, length)

    def stat(self, path):
        self.counts["stats"] += 1
        return super().stat(path)

    def scan(self, path):
        entries = super().scan(path)
        self.counts.update(listings=1, stats=len(entries))
        return entries


class Bench:
    """One tree, with treehold's store and a shadow git repository beside it."""

    def __init__(self, root, scratch, repeats):
        self.root, self.scratch, self.repeats = root, scratch, repeats
        self.git_directory = scratch / "shadow.git"
        self.store = store_for(root)

    def git(self, script):
        """A command for `Samples.process`, in which `git` is the shadow repository's."""
        variables = [f"GIT_DIR={self.git_directory}", f"GIT_WORK_TREE={self.root}"]
        return ["env", *variables, f"GIT_CONFIG_GLOBAL={os.devnull}", "sh", "-ec", script]

    def git_checkpoint(self, samples=None):
        if not self.git_directory.exists():
            subprocess.run(["git", "init", "-q", "--bare", self.git_directory], check=True)
        (samples or Samples()).process(self.git("git add -A; git write-tree"), self.root)

    def treehold(self, *arguments, samples=None):
        (samples or Samples()).process([*TREEHOLD, "-C", self.root, *arguments], self.scratch)

    def forget(self):
        for directory in (self.store, self.git_directory):
            shutil.rmtree(directory, ignore_errors=True)

    def counted(self, action):
        filesystem = Counting(self.root)
        with Workspace(filesystem) as workspace:
            action(workspace)
        return dict(filesystem.counts)


def append(path):
    with open(path, "a") as file:
        file.write(f"/* {time.time_ns()} */\n")
