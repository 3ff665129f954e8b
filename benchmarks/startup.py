"""Scenarios: whole commands on an ordinary project, where starting up is most of the time.

They run the `treehold` program beside this interpreter, so run them with that of an installed wheel.
"""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.checkpoints import warm_up
from benchmarks.measure import Samples, append
from treehold._cli.handover.protocol import SOCKET_NAME

_PROGRAM = Path(sys.executable).with_name("treehold")
_WATCHER_SETTLE_SECONDS = 2
"""Time for a watcher to finish its index, once the first segment is there."""


def _beside(bench, peer_code, commands):
    """Time each command and `python -c PEER_CODE` in turn. One file changes before each round."""
    path = warm_up(bench)
    peer = Samples()
    ours = {command: Samples() for command in commands}
    for _ in range(bench.repeats):
        append(path)
        peer.process([sys.executable, "-c", peer_code], bench.scratch)
        for command, samples in ours.items():
            samples.process([_PROGRAM, *command.split()], bench.root)
    figures = {"peer": f"python -c '{peer_code}'", "peer_median_ms": peer.figures()["median_ms"]}
    for command, samples in ours.items():
        name = command.split()[0].lstrip("-")
        figures[f"{name}_ms"] = samples.figures()["median_ms"]
        figures[f"{name}_ratio"] = round(samples.median / peer.median, 2)
    return figures


def _wait_for(condition, watcher):
    while not condition():
        if watcher.poll() is not None:
            raise RuntimeError("the watcher has failed")
        time.sleep(0.05)


@contextlib.contextmanager
def _watching(bench):
    command = [_PROGRAM, "-C", bench.root, "watch", "--json", "--ready-file", bench.scratch / "ready"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as watcher:
        try:
            _wait_for((bench.scratch / "ready").exists, watcher)
            assert (bench.store / SOCKET_NAME).exists()
            Samples().process([_PROGRAM, "status"], bench.root)  # The first command starts the runner.
            _wait_for(lambda: any(bench.store.glob("index/*.segment")), watcher)
            time.sleep(_WATCHER_SETTLE_SECONDS)
            yield
        finally:
            watcher.terminate()


def startup_help(bench):
    return _beside(bench, "pass", ["--version", "--help"])


def startup_alone(bench):
    return _beside(
        bench, "import sqlite3, msgspec, zstandard, blake3, click", ["status", "log", "checkpoint"]
    )


def startup_watched(bench):
    """The watcher has indexed the tree, and the search finds one file."""
    (bench.root / "needle.txt").write_text("a_rare_needle\n")
    warm_up(bench)
    with _watching(bench):
        figures = _beside(bench, "pass", ["status", "log", "diff", "checkpoint", "grep a_rare_needle"])
    (bench.root / "needle.txt").unlink()
    return figures


SCENARIOS = [startup_help, startup_alone, startup_watched]
