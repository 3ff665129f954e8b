"""Running code in other processes."""

import contextlib
import functools
import gc
import importlib
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings

TREEHOLD = [sys.executable, "-P", "-m", "treehold"]
NOBODY = 65534
_TIMEOUT_SECONDS = 120
# The interpreter may be installed where an ordinary user cannot read, so these are imported while we are still root.
_LAZILY_IMPORTED = [
    "zstandard",
    "pyfastcdc",
    "rapidfuzz.distance",
    "concurrent.futures.thread",
    "unicodedata",
    "encodings.cp1252",
    "regex",
    "stringzilla",
    "treehold._api",
    "treehold._edit.batch",
    "treehold._edit.import_export",
    "treehold._search.listing",
    "treehold._search.query",
    "treehold._transaction.begin",
    "treehold._workspace.apply_edits",
    "treehold._transaction.committing.commit",
    "treehold._transaction.merging.rebase",
    "treehold._transaction.status",
    "treehold._undo.restore",
    "treehold._undo.undo",
    "treehold._search.scan",
    "treehold._index.index",
    "hashlib",
    "treehold._posix.locks",
    "treehold._posix.overwrite",
    "treehold._checkout.populate",
    "treehold._checkout.kept_git",
]


def start(function):
    """Call a function in a forked child, and return its id. The child exits with 1 if the function raises."""
    sys.stdout.flush()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid == 0:
        status = 0
        try:
            signal.alarm(_TIMEOUT_SECONDS)
            function()
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
            status = 1
        os._exit(status)
    return pid


def wait(pid):
    """Wait for a child, and return its exit status, or minus the number of the signal that killed it."""
    _, wait_status = os.waitpid(pid, 0)
    return os.waitstatus_to_exitcode(wait_status)


def die():
    """Kill this process at once, so that nothing gets to clean up."""
    os.kill(os.getpid(), signal.SIGKILL)


def was_killed(function):
    """Call a function in a child, and return whether it called `die`. Otherwise it must succeed."""
    status = wait(start(function))
    assert status in (0, -signal.SIGKILL)
    return status != 0


def as_ordinary_user(test):
    """Make a test run in a child without the superuser's powers. Its one argument is an empty directory."""

    def run():
        scratch = pathlib.Path(tempfile.mkdtemp())

        def child():
            os.environ["TREEHOLD_HOME"] = str(scratch / "data")
            os.chdir(scratch)  # The clone may lie in a directory that an ordinary user cannot enter.
            if os.geteuid() == 0:
                _become_nobody(scratch)
            (scratch / "root").mkdir()
            test(scratch / "root")

        status = wait(start(child))
        subprocess.run(["chmod", "-R", "u+rwx", scratch], check=True)
        shutil.rmtree(scratch)
        assert status == 0

    functools.update_wrapper(run, test)
    del run.__wrapped__  # Otherwise pytest would take the test's argument for a fixture.
    return run


def _become_nobody(scratch):
    """Give a directory to the user `nobody`, and become that user for good."""
    for name in _LAZILY_IMPORTED:
        importlib.import_module(name)
    os.chown(scratch, NOBODY, NOBODY)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


def wait_until(condition):
    """Wait for something that another process does."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def cli(directory, *arguments, status=0, input=b""):
    """Run `treehold` in a directory, and return the result. It must end with `status`, if given, and no traceback."""
    command = [*TREEHOLD, *map(str, arguments)]
    done = subprocess.run(command, cwd=directory, capture_output=True, input=input, timeout=_TIMEOUT_SECONDS)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    assert status in (None, done.returncode), done.stderr.decode()
    return done


def cli_json(directory, command, *arguments, status=0):
    """Run a command of `treehold`, such as "draft list", with `--json`, and return what it prints, parsed."""
    done = cli(directory, *command.split(), "--json", *arguments, status=status)
    return json.loads(done.stdout)


def on_a_terminal(directory, *arguments):
    """Run `treehold` with a terminal for its stdout and stderr, and return what it writes there."""
    ours, theirs = os.openpty()
    command = [*TREEHOLD, *arguments]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=directory, env=environment, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        output = b""
        try:
            while chunk := os.read(ours, 65536):
                output += chunk
        except OSError:
            pass  # This is how Linux reports that the other end has closed.
    os.close(ours)
    return output


def open_descriptors():
    """Return the numbers of this process's open descriptors, after collecting what earlier tests left."""
    gc.collect()
    found = set()
    for name in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):  # One was the listing's own.
            os.fstat(int(name))
            found.add(int(name))
    return found


def in_a_child(test):
    """Run a test in a forked child, which has none of the threads and feeds that earlier tests left."""

    @functools.wraps(test)
    def run(**fixtures):
        assert wait(start(lambda: test(**fixtures))) == 0, "the child's traceback is in the captured stderr"

    return run


_LIST_MODULES = """
import atexit, sys
before = set(sys.modules)
atexit.register(lambda: print("", *(set(sys.modules) - before), sep="\\0", end="", file=sys.stderr))
from treehold._cli.entry import main
main()
"""


def modules_loaded_by(directory, *arguments):
    """Run a command that must succeed, and return the modules that it adds to those of a bare interpreter."""
    command = [sys.executable, "-P", "-c", _LIST_MODULES, *arguments]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split("\0")[1:])
