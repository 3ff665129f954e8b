"""Running the scenarios: `python -m benchmarks [PRESET]`."""

import argparse
import compileall
import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import treehold
from benchmarks import (
    checkpoints,
    drafts,
    edits,
    feeds,
    history,
    hooks,
    peers,
    protection,
    remotes,
    search,
    startup,
    store,
    trees,
    ui,
    undo,
)
from benchmarks.measure import Bench

SCENARIOS = [
    *checkpoints.SCENARIOS,
    *undo.SCENARIOS,
    *protection.SCENARIOS,
    *edits.SCENARIOS,
    *feeds.SCENARIOS,
    *drafts.SCENARIOS,
    *search.SCENARIOS,
    *hooks.SCENARIOS,
    *startup.SCENARIOS,
    *history.SCENARIOS,
    *store.SCENARIOS,
    *ui.SCENARIOS,
    *remotes.SCENARIOS,
    *peers.SCENARIOS,
]
SLOW = [undo.killed_undo, history.long_history, ui.review_page_speed]
PRESETS = {
    "small": {
        "files": [1_000],
        "repeats": 5,
        "only": "first|one_change|^run_|one_edit|feed_checkpoint|drafts|search_(un)?indexed|hooks|startup_alone",
    },
    "ordinary": {"files": [1_000], "repeats": 21, "only": "startup|one_edit"},
    "linux": {"only": "first|one_change|^run_|feed|hooks|search|drafts", "repeats": 7},
    "storage": {"only": "^store_|^remote_", "repeats": 7},
    "page": {"files": [10], "only": "review_page"},
}
"""Each is a set of defaults for the other arguments."""
_PRESETS_FOR_A_TREE = ("linux", "storage")


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Time treehold beside its peers."
    )
    parser.add_argument("preset", nargs="?", choices=PRESETS, help="a named set of scenarios and sizes")
    parser.add_argument(
        "--files", type=int, nargs="+", default=[1_000, 10_000, 100_000], help="sizes of generated trees"
    )
    parser.add_argument("--tree", type=Path, help="use a copy of this tree instead")
    names = ", ".join(scenario.__name__ for scenario in SCENARIOS)
    parser.add_argument(
        "--only",
        metavar="REGEX",
        help=f"among {names}; killed_undo, long_history and review_page_speed run only if asked for",
    )
    parser.add_argument("--repeats", type=int, default=11)
    parser.add_argument("--scratch", type=Path, help="where to put the trees and the stores")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the report here")
    parser.add_argument(
        "--compare", type=Path, metavar="FILE", help="show each figure beside that of an earlier report"
    )
    parser.set_defaults(**PRESETS.get(parser.parse_args().preset, {}))
    arguments = parser.parse_args()
    if arguments.preset in _PRESETS_FOR_A_TREE and arguments.tree is None:
        parser.error(f"the preset {arguments.preset} needs --tree, with the Linux source")
    return arguments


def show(name, figures, earlier):
    print(name)
    for key, value in figures.items():
        was = earlier.get(name, {}).get(key)
        change = f"  (was {was}, {value / was - 1:+.0%})" if was and type(value) in (int, float) else ""
        print(f"  {key:30} {value}{change}", flush=True)


def run_on_tree(size, chosen, arguments, earlier):
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as directory:
        scratch = Path(directory).resolve()
        os.environ["TREEHOLD_HOME"] = str(scratch / "data")
        root = scratch / "tree"
        trees.copy(arguments.tree, root) if arguments.tree else trees.generate(root, size)
        trees.settle()
        for scenario in chosen:
            name = f"{scenario.__name__}[{size}]"
            start = time.monotonic()
            figures = scenario(Bench(root, scratch, arguments.repeats))
            show(name, figures, earlier)
            print(f"  (the scenario took {time.monotonic() - start:.0f} s)", flush=True)
            yield name, figures


def main():
    arguments = parse_arguments()
    chosen = [
        each
        for each in SCENARIOS
        if (re.search(arguments.only, each.__name__) if arguments.only else each not in SLOW)
    ]
    if not chosen or shutil.which("git") is None:
        raise SystemExit("No scenario has such a name." if not chosen else "git is needed, as the peer.")
    earlier = json.loads(arguments.compare.read_text())["results"] if arguments.compare else {}
    compileall.compile_dir(Path(treehold.__file__).parent, quiet=1)  # as an installation would
    machine = {
        "system": platform.platform(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
    }
    for peer, option in (
        ("git", "--version"),
        ("rg", "--version"),
        ("jj", "--version"),
        ("restic", "version"),
    ):
        if shutil.which(peer):
            done = subprocess.run([peer, option], capture_output=True, text=True, check=True)
            machine[peer] = done.stdout.splitlines()[0]
    show("machine", machine, {})
    results = {}
    for size in [arguments.tree.name] if arguments.tree else arguments.files:
        results.update(run_on_tree(size, chosen, arguments, earlier))
    if arguments.json:
        arguments.json.write_text(json.dumps({"machine": machine, "results": results}, indent=2) + "\n")


main()
