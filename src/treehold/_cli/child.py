"""Running the user's command so that it behaves as if treehold were not between it and the shell."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from treehold import Step
from treehold._cli.output import terminal
from treehold._cli.session import Session
from treehold._posix.database_files import guarding_open_databases
from treehold._posix.processes import SignalForwarder

# The exit statuses that a shell gives for a command that it cannot start.
NOT_EXECUTABLE = 126
NOT_FOUND = 127


class Child:
    """One run of a command, which inherits our open files and receives our signals."""

    def __init__(self) -> None:
        self._signals = SignalForwarder()

    def forwarding_signals(self) -> contextlib.AbstractContextManager[None]:
        """Send the signals that arrive during a `with` block to the command.

        Those that arrive after the command has ended are dropped, so that its step still gets recorded.
        """
        return self._signals.installed()

    def run(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        """Run the command, and return the exit status that a shell would give. If it cannot start, say why.

        If the command damages the store, the next use of the workspace raises `CorruptStoreError`.
        """
        with guarding_open_databases():
            return self._start_and_wait(command, environment)

    def _start_and_wait(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        try:
            process = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            program = command[0]
            if _is_missing(program, error, environment):
                terminal.note(f"treehold: cannot run {program}: not found.")
                return NOT_FOUND
            terminal.note(f"treehold: cannot run {program}: {error.strerror}.")
            return NOT_EXECUTABLE
        return self._signals.wait(process)


def step_variable(session: Session, step: Step) -> dict[str, str]:
    """Return the environment variable that makes any step that a command itself takes a part of ours."""
    return {"TREEHOLD_STEP": f"{step.id}:{session.root}"}


def _is_missing(program: str, error: OSError, environment: Mapping[str, str]) -> bool:
    """Return whether a program failed to start because it does not exist."""
    if isinstance(error, FileNotFoundError):
        return True
    if "/" in program:
        return False
    # If a directory on PATH cannot be entered, a missing program fails with a permission error instead.
    return shutil.which(program, os.F_OK, environment.get("PATH")) is None
