"""What protecting ignored data adds to a step."""

import random
import shutil

from benchmarks import trees
from benchmarks.measure import TREEHOLD, Counting, Samples, versus
from treehold import Workspace

_DATA_FILES = 5_000
_DATA_FILE_BYTES = 40_000
_PACKAGES = 2_000
_FILES_PER_PACKAGE = 50


class _Logging(Counting):
    def __init__(self, root):
        super().__init__(root)
        self.listed = []

    def scan(self, path):
        self.listed.append(path)
        return super().scan(path)


def _make_project(root):
    """Make 300 covered files, 200 MB of ignored data in 5,000 files, and a `node_modules` of 100,000 files."""
    trees.generate(root, 300)
    with open(root / ".gitignore", "a") as file:
        file.write("data/\nnode_modules/\n")
    rng = random.Random(0)
    for number in range(_DATA_FILES):
        directory = root / "data" / str(number % 50)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / str(number)).write_bytes(rng.randbytes(_DATA_FILE_BYTES))
    for package in range(_PACKAGES):
        directory = root / "node_modules" / str(package)
        directory.mkdir(parents=True)
        for number in range(_FILES_PER_PACKAGE):
            (directory / f"{number}.js").write_bytes(b"module.exports = 1\n")


def protected_run(bench):
    """Time `run -- true` on a project of its own, with one store that protects its data and others that do not."""
    root = bench.scratch / "project"
    _make_project(root)
    trees.settle()
    settings = {"protected": "", "none": 'protect = "none"\n', "unlisted": 'rebuildable = ["data/"]\n'}
    samples = {name: Samples() for name in settings}
    first = {name: Samples() for name in settings}
    for repeat in range(bench.repeats + 1):
        for name, setting in settings.items():
            (root / "treehold.toml").write_text(setting)
            home = f"TREEHOLD_HOME={bench.scratch / name}"
            command = ["env", home, *TREEHOLD, "-C", root, "run", "--", "true"]
            (samples if repeat else first)[name].process(command, bench.scratch)

    (root / "treehold.toml").unlink()
    trees.settle()
    for _ in range(2):  # The first step saves the data, and the second is the one that is counted.
        filesystem = _Logging(root)
        with Workspace(filesystem) as workspace, workspace.record(protect=True):
            pass
    shutil.rmtree(root)
    return versus(samples["protected"], samples["none"], 'protect = "none"') | {
        "first_ms": first["protected"].figures()["median_ms"],
        "unlisted_median_ms": samples["unlisted"].figures()["median_ms"],
        "reads": filesystem.counts["reads"],
        "listings_in_node_modules": sum("node_modules" in path for path in filesystem.listed),
    }


SCENARIOS = [protected_run]
