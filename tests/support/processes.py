"""Running code in other processes."""

import functools
import importlib
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings

TREEHOLD = [sys.executable, "-P", "-m", "treehold"]
NOBODY = 65534
# The interpreter may live where an ordinary user cannot read, so what is imported lazily is imported first.
_LAZY = [
    "zstandard",
    "rapidfuzz.distance",
    "concurrent.futures.thread",
    "unicodedata",
    "encodings.cp1252",
    "regex",
    "stringzilla",
    "treehold._search.scan",
    "treehold._index.index",
    "hashlib",
    "treehold._posix.locks",
    "treehold._checkout.populate",
]


def start(function):
    sys.stdout.flush()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid == 0:
        status = 0
        try:
            signal.alarm(120)
            function()
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
            status = 1
        os._exit(status)
    return pid


def wait(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def was_killed(function):
    """Run `function` in a child, which must either finish or call `die`."""
    status = wait(start(function))
    assert status in (0, -signal.SIGKILL)
    return status != 0


def as_ordinary_user(test):
    """Run a test without root's powers. It is given an empty root."""

    def run():
        scratch = pathlib.Path(tempfile.mkdtemp())

        def child():
            os.environ["TREEHOLD_HOME"] = str(scratch / "data")
            os.chdir(scratch)  # The clone may lie in a directory that an ordinary user cannot enter.
            if os.geteuid() == 0:
                for name in _LAZY:
                    importlib.import_module(name)
                os.chown(scratch, NOBODY, NOBODY)
                os.setgroups([])
                os.setgid(NOBODY)
                os.setuid(NOBODY)
            (scratch / "root").mkdir()
            test(scratch / "root")

        status = wait(start(child))
        subprocess.run(["chmod", "-R", "u+rwx", scratch], check=True)
        shutil.rmtree(scratch)
        assert status == 0

    functools.update_wrapper(run, test)
    del run.__wrapped__
    return run


def cli(directory, *arguments, status=0, input=b""):
    done = subprocess.run(
        [*TREEHOLD, *map(str, arguments)], cwd=directory, capture_output=True, input=input, timeout=120
    )
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    assert done.returncode == status, done.stderr.decode()
    return done


def cli_json(directory, command, *arguments, status=0):
    return json.loads(cli(directory, *command.split(), "--json", *arguments, status=status).stdout)


def on_a_terminal(directory, *arguments):
    """What the command writes when its stdout is a terminal."""
    ours, theirs = os.openpty()
    command, environment = [*TREEHOLD, *arguments], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=directory, env=environment, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        output = b""
        try:
            while chunk := os.read(ours, 65536):
                output += chunk
        except OSError:
            pass  # Linux reports the end so
    os.close(ours)
    return output
