"""Sifting many files on every core. Threads would take turns at each system call, so it is done by processes."""

import contextlib
import itertools
import os
import subprocess
import sys
from collections import deque
from typing import NamedTuple

from treehold._posix.filesystem import LocalFileSystem
from treehold._posix.workers import import_path, usable_cores
from treehold._search import prefilter_worker

_AHEAD = 6

Batch = list[tuple[str, list[str]]]
"""Directories, each with the names of some of its files."""


class PrefilterSpec(NamedTuple):
    clauses: list[list[bytes]]
    """A text that matches holds one of each."""
    folds: bool
    needs_ascii: bool
    """Whether that is certain only of a file that is all ASCII."""
    by_line: bool
    """Whether the lines that hold them are all that is wanted of a file."""
    max_size: int


def prefilter_in_process(
    filesystem: LocalFileSystem, own: prefilter_worker.Prefilter, directory: str, names: list[str]
) -> list[prefilter_worker.Verdict]:
    with contextlib.suppress(OSError), filesystem._opened(directory, os.O_DIRECTORY) as fd:
        return own.sift_all(fd, names)
    return own.sift_all(None, names)


class PrefilterPool:
    """Answers come in the order of the batches. If a process fails, its files are all MAYBE."""

    def __init__(self, filesystem: LocalFileSystem, sieve: PrefilterSpec) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._asked: deque[tuple[subprocess.Popen[bytes] | None, int]] = deque()
        with contextlib.suppress(OSError, ValueError), filesystem._opened(".", os.O_DIRECTORY) as root:
            for _ in range(usable_cores()):
                process = subprocess.Popen(
                    [
                        sys.executable,
                        "-I",
                        "-S",
                        "-X",
                        f"utf8={sys.flags.utf8_mode}",
                        prefilter_worker.__file__,
                    ],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[root],
                )
                self._processes.append(process)
                _send(process, (import_path(), root, tuple(sieve)))
        self._turns = itertools.cycle(self._processes)

    @property
    def is_full(self) -> bool:
        return len(self._asked) >= _AHEAD * len(self._processes)

    def ask(self, batch: Batch) -> None:
        if (process := next(self._turns, None)) is not None:
            _send(process, batch)
        self._asked.append((process, sum(len(names) for _, names in batch)))

    def answer(self) -> list[prefilter_worker.Verdict]:
        process, count = self._asked.popleft()
        verdicts = prefilter_worker.receive(process.stdout) if process and process.stdout else None
        return verdicts or [prefilter_worker.MAYBE] * count

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            with contextlib.suppress(OSError), process:
                pass


def _send(process: "subprocess.Popen[bytes]", value: object) -> None:
    with contextlib.suppress(OSError):
        assert process.stdin is not None
        prefilter_worker.send(process.stdin, value)
