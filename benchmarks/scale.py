"""Time and memory at ten times the usual size, each beside a tenth of that: `python -m benchmarks.scale [CASE…]`."""

import contextlib
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import trees
from benchmarks.measure import append
from treehold import Workspace


@contextlib.contextmanager
def timed(name):
    start = time.perf_counter()
    yield
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{name}\t{seconds}\t{peak / (1e6 if sys.platform == 'darwin' else 976.5625)}", flush=True)


def _everyday(root, name):
    trees.settle()
    with Workspace.open(root) as ws:
        with timed("first checkpoint"):
            start = ws.checkpoint()
        append(root / name)
        with timed("checkpoint after one change"):
            assert ws.checkpoint().summary.modified == 1
        with timed("one edit"):
            ws.append_text(name, "needle\n")
        with timed("search"):
            assert len(ws.search("needle")) == 1
        with timed("restore"):
            assert ws.restore(start).paths == [name]
    with Workspace.open(root, watch="always", index=False) as ws:
        with timed("starting a feed"):
            ws.checkpoint()
        append(root / name)
        with timed("checkpoint with a feed"):
            assert ws.checkpoint().summary.modified == 1
        with timed("begin, edit, commit"), ws.transaction() as tx:
            tx.append_text(name, "drafted\n")


def _remove_and_undo(root, name):
    with Workspace.open(root) as ws:
        with timed("remove it"):
            removed = len(ws.remove(name, recursive=True))
        with timed("undo that"):
            assert len(ws.undo()) == removed


def files(root, count):
    for number in range(count):
        if number % 20 == 0:
            (directory := root / f"{number // 20_000}/{number // 400 % 50}/{number // 20 % 20}").mkdir(
                parents=True
            )
        (directory / f"{number}.c").write_text(f"/* file {number} */\n")
    _everyday(root, "0/0/0/0.c")


def wide(root, count):
    (root / "d").mkdir()
    for number in range(count):
        (root / f"d/{number}.c").write_text(f"/* file {number} */\n")
    _everyday(root, "d/0.c")
    _remove_and_undo(root, "d")


def deep(root, depth):
    for level in range(1, depth + 1):
        (root / ("d/" * level)).mkdir()
        (root / (name := "d/" * level + "f")).write_text(f"{level}\n")
    _everyday(root, name)
    _remove_and_undo(root, "d")


def large(root, megabytes):
    with open(root / "big", "wb") as file:
        for number in range(megabytes):
            file.write(random.Random(number).randbytes(1_000_000))
    trees.settle()
    with Workspace.open(root, max_file_size=None) as ws:
        with timed("first checkpoint"):
            assert ws.checkpoint().summary.added == 1
        with timed("append"):
            ws.append_bytes("big", b"more")
        with timed("verify"):
            assert ws.verify().ok
    _remove_and_undo(root, "big")


def _look_back(ws):
    with timed("the latest 20"):
        assert ws.checkpoints(limit=20) and ws.history(limit=20)
    with timed("status"):
        ws.status()
    with timed("history of a rare path"):
        assert len(ws.history(path="rare")) == 1
    with timed("one more edit and its undo"):
        assert ws.write_text("f0", "last") and ws.undo()
    with timed("verify"):
        assert ws.verify().ok
    with timed("compact"):
        assert ws.compact(keep_steps=1, keep_days=0).records


def checkpoints(root, count):
    with Workspace.open(root) as ws:
        ws.write_text("rare", "")
        with timed("making them"):
            for number in range(count):
                (root / f"f{number % 10}").write_text(str(number))
                ws.checkpoint()
        with timed("one more"):
            ws.checkpoint()
        with timed("restore the first"):
            assert ws.restore("c1")
        _look_back(ws)


def records(root, count):
    with Workspace.open(root) as ws:
        ws.write_text("rare", ""), ws.checkpoint()
        first = ws.write_text("first", "").step
        with timed("making them"):
            for number in range(count):
                ws.write_text(f"f{number % 10}", str(number))
        with timed("undo the second"):
            assert ws.undo(first)
        _look_back(ws)


CASES = {files: 1_000_000, wide: 100_000, deep: 1000, large: 2000, checkpoints: 10_000, records: 100_000}


def measured(case, size):
    """In a process of its own. Memory is that process's peak so far."""
    scratch = tempfile.mkdtemp()
    try:
        (root := Path(scratch, "tree")).mkdir()
        code = f"from benchmarks.scale import *; {case.__name__}(Path({str(root)!r}), {size})"
        environment = os.environ | {"TREEHOLD_HOME": f"{scratch}/data"}
        output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    finally:
        subprocess.run(
            ["rm", "-rf", scratch], check=True
        )  # `shutil` recurses, and one tree is too deep for it
    return [
        (name, float(seconds), float(peak))
        for name, seconds, peak in (x.split("\t") for x in output.splitlines())
    ]


def main(names):
    for case, size in CASES.items():
        if not names or case.__name__ in names:
            print(f"{case.__name__}: {size // 10:,}, then {size:,}", flush=True)
            for (name, *small), (_, *big) in zip(
                measured(case, size // 10), measured(case, size), strict=True
            ):
                times = f"{small[0]:9.3f} s {big[0]:9.3f} s {big[0] / small[0]:5.1f}x"
                print(f"  {name:30}{times}   {small[1]:5.0f} MB {big[1]:5.0f} MB", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
