"""Running the prefilter, which rules out files by their raw bytes, in this process or on every core.

The pool is made of processes, because threads would contend for the interpreter lock at each system call. The
prefilter itself is in `prefilter_worker`.
"""

import contextlib
import itertools
import os
from collections import deque
from typing import NamedTuple

from treehold._paths.names import ROOT
from treehold._posix.filesystem import LocalFileSystem, open_directory
from treehold._posix.workers import Worker, import_path, start_worker, stop_workers, usable_cores
from treehold._search import prefilter_worker
from treehold._search.prefilter_worker import MAYBE, Outcome, Prefilter
from treehold._search.spare_workers import spare_workers
from treehold._text.encoding import WIDE_BYTE_ORDER_MARKS
from treehold._text.required_literals import RequiredLiterals

_PENDING_BATCHES_PER_WORKER = 6
_MAX_CLAUSES = 3
_MAX_LITERALS_PER_CLAUSE = 24
_LITERAL_LENGTH_LIMIT = 1000
_FOLD_TARGETS = "iks"
"""The ASCII letters that some other character matches when case is ignored."""

Batch = list[tuple[str, list[str]]]
"""Directories, each with the names of some of its files."""


class PrefilterSpec(NamedTuple):
    """The arguments of a `Prefilter`, in order, as plain values that can be sent to a worker."""

    clauses: list[list[bytes]]
    """A text that matches holds at least one literal of each clause."""
    ignore_case: bool
    """Whether the literals are in lower case, and the text must be lowered too."""
    needs_ascii: bool
    """Whether a file that is not all ASCII might match without holding the literals' bytes."""
    by_line: bool
    """Whether the lines that hold the literals are all that is wanted of a file."""
    max_size: int
    """The size above which a file is left to the caller, who reports it."""
    wide_marks: tuple[bytes, ...]
    """The byte order marks of the encodings whose text holds NUL bytes."""


def prefilter_spec(literals: RequiredLiterals, *, by_line: bool, max_size: int) -> PrefilterSpec | None:
    """Return the prefilter for a pattern's required literals, or None if they cannot rule out any file."""
    usable = [
        clause
        for clause in literals.clauses
        if len(clause) <= _MAX_LITERALS_PER_CLAUSE and max(map(len, clause)) < _LITERAL_LENGTH_LIMIT
    ]
    clauses = usable[:_MAX_CLAUSES]
    if not clauses:
        return None
    # ASCII is the same bytes in every encoding that has no NUL bytes, except that EUC-JP has a second code
    # for "~". Other text can be any bytes.
    characters = "".join(literal for clause in clauses for literal in clause)
    has_fold_target = literals.is_case_folded and not set(characters).isdisjoint(_FOLD_TARGETS)
    return PrefilterSpec(
        clauses=[[literal.encode("utf-8", "surrogatepass") for literal in clause] for clause in clauses],
        ignore_case=literals.is_case_folded,
        needs_ascii=not characters.isascii() or "~" in characters or has_fold_target,
        by_line=by_line,
        max_size=max_size,
        wide_marks=WIDE_BYTE_ORDER_MARKS,
    )


def prefilter_in_process(
    filesystem: LocalFileSystem, prefilter: Prefilter, directory: str, names: list[str]
) -> list[Outcome]:
    """Return the outcome for each of these files of a directory. If it cannot be opened, all are `MAYBE`."""
    with contextlib.suppress(OSError), open_directory(filesystem, directory) as fd:
        return prefilter.check_files(fd, names)
    return [MAYBE] * len(names)


class PrefilterPool:
    """Worker processes that prefilter batches of files. Results come in the order of the batches.

    If a worker fails, or none can be started, the files are all `MAYBE`, so the caller reads them itself.
    """

    def __init__(self, filesystem: LocalFileSystem, spec: PrefilterSpec) -> None:
        self._workers: list[Worker] = []
        self._pending: deque[tuple[Worker | None, int]] = deque()
        """The worker and the number of files of each batch whose result has not been read."""
        self._has_failed = False
        self._job: tuple[object, ...] = ()
        with contextlib.suppress(OSError), open_directory(filesystem, ROOT) as root_fd:
            root = os.fstat(root_fd)
            self._job = (filesystem.host_roots[0], (root.st_dev, root.st_ino), tuple(spec))
            self._workers = spare_workers.take() or _start_workers()
        self._rotation = itertools.cycle(self._workers)

    @property
    def is_full(self) -> bool:
        """Whether the workers have enough to do, so that a result should be taken before the next batch."""
        return len(self._pending) >= _PENDING_BATCHES_PER_WORKER * len(self._workers)

    def submit(self, batch: Batch) -> None:
        """Send a batch to the next worker."""
        worker = next(self._rotation, None)
        self._pending.append((worker, sum(len(names) for _, names in batch)))
        if worker is not None:
            _send(worker, (*self._job, batch))

    def next_result(self) -> list[Outcome]:
        """Wait for the oldest pending batch, and return the outcome for each of its files."""
        worker, file_count = self._pending[0]
        outcomes: list[Outcome] | None = None
        if worker is not None and worker.stdout is not None:
            outcomes = prefilter_worker.receive(worker.stdout)
        # The batch stays pending until here, so that a worker whose reply was interrupted is never used again.
        self._pending.popleft()
        if outcomes is None:
            self._has_failed = True
            return [MAYBE] * file_count
        return outcomes

    def close(self) -> None:
        """Leave the workers to the next search. If one has failed or has a batch pending, stop them instead."""
        if self._pending or self._has_failed:
            stop_workers(self._workers)
        else:
            spare_workers.keep(self._workers)


def _start_workers() -> list[Worker]:
    arguments = [prefilter_worker.__file__, *import_path()]
    started = [
        start_worker(arguments, with_output=True, own_process_group=True) for _ in range(usable_cores())
    ]
    return [worker for worker in started if worker is not None]


def _send(worker: Worker, message: object) -> None:
    """Send a message. If the worker has died, that shows when its result is read."""
    assert worker.stdin is not None
    with contextlib.suppress(OSError):
        prefilter_worker.send(worker.stdin, message)
