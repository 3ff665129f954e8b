"""Scenarios: undoing a destructive command, whole and killed."""

import contextlib
import random
import sqlite3
import subprocess
import time

from benchmarks import trees
from benchmarks.checkpoints import warm_up
from benchmarks.measure import TREEHOLD, Samples, versus

_KILLS = 50
_PHASES = {2: "staging", 3: "applying", 4: "committed", 5: "rolled_back"}


def destructive_command(bench):
    """Deletes `drivers/net`, or else a tenth of the tree, and edits 100 other files."""
    doomed = bench.root / "drivers/net"
    if not doomed.is_dir():
        doomed = min(path for path in bench.root.iterdir() if path.is_dir())
    others = [path for path in trees.source_files(bench.root) if doomed not in path.parents]
    edited = random.Random(0).sample(others, min(100, len(others)))
    return ["sh", "-ec", 'rm -r "$0"; for file; do echo "/* edited */" >> "$file"; done', doomed, *edited]


def run_and_undo(bench):
    warm_up(bench)
    run, undo, git = Samples(), Samples(), Samples()
    command, before = destructive_command(bench), trees.digest(bench.root)
    for _ in range(min(bench.repeats, 3)):
        bench.treehold("run", "--", *command, samples=run)
        assert trees.digest(bench.root) != before
        bench.treehold("undo", samples=undo)
        assert trees.digest(bench.root) == before, "undo did not bring back every byte"
    run_figures = {"run_median_ms": run.figures()["median_ms"], "byte_identical": True}
    for _ in range(min(bench.repeats, 3)):
        bench.git_checkpoint()
        bench.treehold("run", "--", *command)
        git.process(bench.git('git read-tree --reset -u "$(git write-tree)"'), bench.root)
        bench.treehold("undo")  # git leaves out ignored files and most modes
    return versus(undo, git, "git read-tree --reset -u, which does not sync") | run_figures


def _phase(bench):
    with contextlib.closing(sqlite3.connect(bench.store / "store.db")) as connection:
        row = connection.execute("SELECT phase FROM batches").fetchone()
    return _PHASES[row[0]] if row else "no_journal"


def killed_undo(bench):
    """`kill -9` at random moments. Every other one is aimed at the short time in which the renames happen."""
    rng, command, undone = random.Random(0), destructive_command(bench), trees.digest(bench.root)
    bench.treehold("run", "--", *command)
    done, whole = trees.digest(bench.root), Samples()
    bench.treehold("undo", samples=whole)
    bench.treehold("redo")
    known = {}
    counts = dict.fromkeys(["between_first_and_last_write", "half_applied", "left_before", "left_after"], 0)
    for kill in range(_KILLS):
        with subprocess.Popen([*TREEHOLD, "-C", bench.root, "undo"], stdout=subprocess.DEVNULL) as process:
            while kill % 2 and process.poll() is None and _phase(bench) != "applying":
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.05 if kill % 2 else whole.median))
            process.kill()
        phase = _phase(bench)
        counts["between_first_and_last_write"] += trees.digest(bench.root, known) not in (done, undone)
        counts["half_applied"] += phase == "applying"
        bench.treehold("status")
        state = trees.digest(bench.root, known)
        assert state in (done, undone), f"a kill while {phase} left a mixed tree"
        counts["left_before" if state == done else "left_after"] += 1
        if state == undone:
            bench.treehold("redo")
    bench.treehold("undo")
    assert trees.digest(bench.root) == undone
    return {"kills": _KILLS} | counts


SCENARIOS = [run_and_undo, killed_undo]
