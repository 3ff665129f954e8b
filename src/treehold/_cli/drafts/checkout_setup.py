"""Running the `setup` command of `treehold.toml` in a new checkout, if the person has allowed it.

The file comes from the repository, so it may be a stranger's. The answer is kept in the store, with the exact
command that it was about.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

from blake3 import blake3

from treehold import Transaction, store_for
from treehold._cli.output import terminal
from treehold._config import FILE_NAME
from treehold._posix.database_files import guarding_open_databases
from treehold._posix.locks import FileLocks

Outcome = Literal["none", "done", "not_allowed", "failed"]
"""`none` means that there was nothing to run."""

PARENT_VARIABLES = ("TREEHOLD_STEP", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
"""These would lead a command in a checkout back to the parent's step or repository, so it does not get them."""
_ROOT_VARIABLE = "TREEHOLD_PARENT"
_ANSWER_FILE = "setup-answer"
_DONE_FILE = ".treehold-setup"
"""It lies in the checkout's slot, which the pool clears for the next draft."""
_STDERR = 2


def set_up(root: str, command: str | None, draft: Transaction, *, may_ask: bool = True) -> Outcome:
    """Run the command in a draft's checkout, unless it has succeeded there or is not allowed.

    Call this inside `draft.checkout()`. All output goes to stderr. If the command is not run, or fails, that is
    said there, and the next call tries again.

    Args:
        root: The real path of the workspace's root.
        command: The `setup` of the root's configuration.
        draft: The draft.
        may_ask: Ask about a new command, if there is a terminal. One that was not allowed is never run.
    """
    directory = draft.directory
    # The variable is set if the command itself has called us.
    if not command or directory is None or os.environ.get(_ROOT_VARIABLE) == root:
        return "none"
    store = store_for(root)
    slot = directory.relative_to(store / "checkouts").parts[0]
    done_file = store / "checkouts" / slot / _DONE_FILE
    if done_file.exists():
        return "none"

    is_allowed = stored_answer(root, command)
    if is_allowed is None and may_ask and has_terminal():
        is_allowed = ask(root, command)
    if not is_allowed:
        terminal.note(
            (
                f"treehold: the setup command in {FILE_NAME} was not run, as it has not been allowed.",
                "yellow",
            ),
            "  `treehold draft setup` shows it, and asks.",
        )
        return "not_allowed"

    # A second command in the same checkout waits for this, rather than run it too.
    locks = FileLocks(str(store / "locks"))
    lock_name = "setup-" + blake3(os.fsencode(slot)).hexdigest(8)
    with locks.hold(lock_name):
        if done_file.exists():
            return "none"
        status = _run(root, command, draft, directory)
        if status == 0:
            done_file.touch()
            locks.forget(lock_name)
            return "done"
    terminal.note(
        (f"treehold: the setup command failed with status {status}. It will be tried again.", "red")
    )
    return "failed"


def has_terminal() -> bool:
    """Return whether a person can be asked. stdout does not count, as `cd "$(treehold draft path)"` takes that."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def ask(root: str, command: str) -> bool:
    """Show the command, ask whether it may run, and remember the answer."""
    terminal.note(
        f"{FILE_NAME} asks to run this in each new checkout, with all your rights:",
        *((f"  {line}", "bold") for line in command.split("\n")),
        "Allow it? [y/N]",
    )
    line = sys.stdin.readline()
    is_allowed = line.strip().lower() in ("y", "yes")
    if line:
        save_answer(root, command, is_allowed=is_allowed)
    return is_allowed


def stored_answer(root: str, command: str) -> bool | None:
    """Return whether the person has allowed this very command, or None if they were last asked about another."""
    try:
        answer, _, asked_about = (store_for(root) / _ANSWER_FILE).read_bytes().partition(b"\n")
    except FileNotFoundError:
        return None
    return answer == b"yes" if asked_about == _digest(command) else None


def save_answer(root: str, command: str, *, is_allowed: bool) -> None:
    """Remember whether a command may run. A file that is cut short counts as no answer."""
    (store_for(root) / _ANSWER_FILE).write_bytes((b"yes\n" if is_allowed else b"no\n") + _digest(command))


def _digest(command: str) -> bytes:
    return blake3(command.encode()).hexdigest().encode()


def _run(root: str, command: str, draft: Transaction, directory: Path) -> int:
    terminal.note((f"treehold: setup: {command}", "dim"))
    inherited = {name: value for name, value in os.environ.items() if name not in PARENT_VARIABLES}
    environment = draft.environment(inherited) | {"PWD": str(directory), _ROOT_VARIABLE: root}
    with guarding_open_databases():
        return subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=_STDERR,
        ).returncode
