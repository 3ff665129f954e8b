"""A step may delete the installation that treehold is running from."""

import os
import re
import site
import subprocess
import sys
from pathlib import Path

import pytest

import treehold
from treehold._cli import preload

from support.processes import modules_loaded_by
from support.trees import make

PACKAGE = Path(treehold.__file__).parent
FILES = {".gitignore": b".venv\n", "a": b"1\n"}
INDENTED_IMPORT = re.compile(r"^ +(?:import (\w+)[\w.]*(?:  #.*)?$|from (\w+)[\w.]* import )", re.MULTILINE)
WRITE_LARGE_FILE = "head -c 5000000 /dev/urandom > large"


@pytest.fixture
def run_installed(root):
    """Runs a Python that finds its packages only in the project's `.venv`, and returns the result."""
    make(root, FILES)
    packages = root / ".venv"
    packages.mkdir()
    (packages / "pyvenv.cfg").touch()
    (packages / "treehold").symlink_to(PACKAGE)
    for directory in filter(os.path.isdir, [*site.getsitepackages(), *sys.path]):
        if directory.endswith("-packages"):
            for entry in Path(directory).iterdir():
                if not os.path.lexists(packages / entry.name):
                    (packages / entry.name).symlink_to(entry)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(packages)}
        command = [sys.executable, "-S", "-P", *arguments]
        done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert not packages.exists()
        return done

    return run


def test_a_recording_ends_without_its_environment(run_installed):
    done = run_installed(
        "-c",
        "import os, treehold\n"
        "with treehold.Workspace.open('.') as ws, ws.record(protect=True) as step:\n"
        f"    os.system('rm -r .venv a; {WRITE_LARGE_FILE}')\n"
        "print(step.recording, *sorted(change.path for change in step.changes))",
    )
    assert done.stdout == "False a large\n"


def test_a_run_in_a_draft_is_reported_without_its_environment(root, run_installed):
    done = run_installed("-m", "treehold", "run", "--draft=d", "sh", "-c", f"rm -r {root}/.venv a")
    assert done.returncode == 0
    assert "`treehold undo --draft=d` takes it back" in done.stderr


def test_a_run_that_deletes_the_root_and_treehold_with_it_says_how_to_go_on(root, run_installed):
    done = run_installed("-m", "treehold", "run", "rm", "-r", str(root))
    assert "undo s1 --accept-root" in done.stderr


@pytest.mark.parametrize("command", ["hook", "mcp", "ui", "watch"])
def test_a_long_lived_command_imports_everything_at_its_start(root, command):
    loaded = modules_loaded_by(root, command, "--help")
    assert loaded >= {"treehold._store.maintenance.gc", "treehold._posix.overwrite", "chardet"}
    assert "numpy" not in loaded


def test_every_library_that_is_imported_late_is_preloaded():
    source = "".join(path.read_text() for path in PACKAGE.glob("_*/**/*.py"))
    imported_late = {"".join(names) for names in INDENTED_IMPORT.findall(source)}
    # A command, a store or a remote cannot be opened without these.
    needed_at_the_start = {"click", "platformdirs", "cryptography", "obstore"}
    preloaded = {"treehold", "rich", *(name.partition(".")[0] for name in preload._LIBRARIES)}
    assert imported_late - sys.stdlib_module_names - needed_at_the_start == preloaded
