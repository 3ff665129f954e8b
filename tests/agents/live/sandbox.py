"""A place to run a real agent, where it can reach only the scripted model and can leave no process behind.

A sandbox is a set of Linux namespaces. Its network has only loopback. Its /tmp is empty, but for the test's own
directory and, read-only, the code that the test needs. Paths are the same inside and outside. Its first process
ends when the test closes it or dies, and then the kernel ends all the others.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import treehold

from . import model
from support.processes import TREEHOLD

TIMEOUT_SECONDS = 150
"""How long anything may take. Only a failing test waits this long."""
_POLL_SECONDS = 0.05
_NAMESPACES = ["--net", "--mount"]
_SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"]
_PEERS = ["node", "git", "rg", "tmux"]
"""The programs that the sandbox takes from the test's own PATH."""
_TMP = Path("/tmp")


def missing_requirement():
    """Return why no sandbox can be made on this machine, or None."""
    for program in ("unshare", "nsenter", "ip", "node", "git", "tmux"):
        if shutil.which(program) is None:
            return f"{program} is not installed"
    probe = subprocess.run(["unshare", *_NAMESPACES, "--pid", "--fork", "true"], capture_output=True)
    if probe.returncode != 0:
        return "making namespaces needs root on Linux"
    return None


def wait_until(condition, describe_failure):
    """Wait for something that another process does."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, describe_failure()
        time.sleep(_POLL_SECONDS)


class Marker:
    """A file outside the project, by which a shell command and the test signal to each other."""

    def __init__(self, path):
        self.path = path
        quoted = shlex.quote(str(path))
        self.set_command = f"touch {quoted}"
        self.wait_command = f"until [ -e {quoted} ]; do sleep 0.1; done"

    def set(self):
        self.path.touch()

    def wait(self):
        wait_until(self.path.exists, lambda: f"The marker {self.path.name} was never set.")


class Sandbox:
    """A running sandbox. Commands start in `project`, with `environment` and nothing else."""

    def __init__(self, directory, agents_directory):
        self.directory = directory.resolve()
        self.agents_directory = agents_directory.resolve()
        self.project = self._make_directory("project")
        self.home = self._make_directory("home")
        self.markers = self._make_directory("markers")
        self.model = model.Model(self._make_directory("model"))
        self._bin = self._make_directory("bin")
        self._source = Path(treehold.__file__).parent.parent
        self._fill_bin()
        path = [self._bin, self.agents_directory / "node_modules/.bin", *_SYSTEM_PATH]
        self.environment = {
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONPATH": str(self._source),
            "SHELL": "/bin/bash",
            "TERM": "xterm-256color",
            # Codex refuses to set up a home that is under the temporary directory.
            "TMPDIR": str(self._make_directory("tmp")),
            "TREEHOLD_HOME": str(self.directory / "stores"),
        }
        # Codex runs commands in a login shell, which would otherwise have only the system's PATH.
        (self.home / ".profile").write_text(f"PATH={shlex.quote(self.environment['PATH'])}\n")
        self._unshare = self._start_namespaces()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._unshare.communicate(timeout=TIMEOUT_SECONDS)
        # Copilot unpacks over 200 MB here, and pytest keeps the directories of its last runs.
        shutil.rmtree(self.home / ".cache", ignore_errors=True)

    def start(self, command, *, cwd=None, environment=None, **streams):
        """Start a command inside, and return its `Popen`."""
        namespaces = f"/proc/{self._unshare.pid}/ns"
        cwd = str(cwd or self.project)
        enter = ["nsenter", f"--net={namespaces}/net", f"--mount={namespaces}/mnt"]
        enter += [f"--pid={namespaces}/pid_for_children", "env", f"--chdir={cwd}"]
        variables = self.environment | {"PWD": cwd} | (environment or {})
        streams.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen([*enter, *map(str, command)], env=variables, text=True, **streams)

    def run(self, command, *, cwd=None, environment=None, status=0):
        """Run a command inside, assert that it exits with `status` unless that is None, and return the result."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.start(command, cwd=cwd, environment=environment, **pipes)
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        assert status in (None, process.returncode), stdout + stderr
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def treehold(self, *arguments, cwd=None, status=0):
        """Run a command of the treehold that the test has imported."""
        done = self.run([*TREEHOLD, *arguments], cwd=cwd, status=status)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def treehold_json(self, *arguments, cwd=None, status=0):
        return json.loads(self.treehold(*arguments, "--json", cwd=cwd, status=status).stdout)

    def marker(self, name):
        return Marker(self.markers / name)

    def _make_directory(self, name):
        path = self.directory / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def _fill_bin(self):
        for name in _PEERS:
            found = shutil.which(name)
            if found is not None:
                (self._bin / name).symlink_to(Path(found).resolve())
        launcher = self._bin / "treehold"
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join(TREEHOLD)} "$@"\n')
        launcher.chmod(0o755)

    def _start_namespaces(self):
        server = [sys.executable, "-I", model.__file__, self.model.directory]
        commands = [["ip", "link", "set", "lo", "up"], *self._private_tmp_commands(), server]
        lines = [shlex.join(map(str, command)) for command in commands]
        # The last line keeps the shell as the first process, where it reaps orphans while it waits for the server.
        script = "\n".join([*lines, "exit"])
        process = subprocess.Popen(
            ["unshare", *_NAMESPACES, "--pid", "--kill-child", "--mount-proc", "sh", "-ec", script],
            env=self.environment,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert process.stdout.readline() == b"ready\n", "The sandbox did not start."
        return process

    def _private_tmp_commands(self):
        """Return the commands that build a new /tmp on the side, and then put it over the real one."""
        staging = self._make_directory("staging")
        commands = [["mount", "-t", "tmpfs", "tmpfs", staging]]
        options = dict.fromkeys(self._code_directories(), "bind,ro") | {self.directory: "bind"}
        for directory in sorted(options):
            if _TMP in directory.parents:
                target = staging / directory.relative_to(_TMP)
                commands.append(["mkdir", "-p", target])
                commands.append(["mount", "-o", options[directory], directory, target])
        commands.append(["mount", "--move", staging, _TMP])
        return commands

    def _code_directories(self):
        """Return the directories that hold the programs that run inside, with their libraries."""
        peer_prefixes = [link.resolve().parent.parent for link in self._bin.iterdir() if link.is_symlink()]
        python_prefixes = [Path(sys.prefix), Path(sys.base_prefix)]
        return [self._source, Path(__file__).parent, self.agents_directory, *python_prefixes, *peer_prefixes]
