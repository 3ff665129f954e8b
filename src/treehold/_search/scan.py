"""Reading the files that a walk selects as text, while passing over those that cannot match.

Two things rule a file out before it is decoded. The index does so by the id of its content. The prefilter does so
by searching its raw bytes for the literals that every match holds.
"""

import contextlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from treehold._fs.capabilities import working_in
from treehold._fs.protocol import FileSystem
from treehold._objects.blobs import Objects
from treehold._objects.entry import Entry, Kind
from treehold._paths.names import join
from treehold._posix.filesystem import LocalFileSystem
from treehold._results.skipped import Reason
from treehold._search.prefilter import PrefilterPool, PrefilterSpec, prefilter_in_process, prefilter_spec
from treehold._search.prefilter_worker import BINARY, MAYBE, Outcome, Prefilter
from treehold._search.spare_workers import spare_workers
from treehold._search.walk import Found, Gap, Halt, WalkEvent, reason_for_error
from treehold._text.encoding import decode
from treehold._text.lines import with_line_feeds
from treehold._text.required_literals import RequiredLiterals

FILES_BEFORE_WORKERS = 1500
"""How many files this process prefilters itself before it is worth starting worker processes."""

_PREDICTED_FILES_FOR_WORKERS = 600
"""If the index leaves no more files than this, reading them takes less time than starting workers would save."""
_FIRST_FILES = 25
"""This process always prefilters these itself, because they are often all that a page needs."""
_FILES_DURING_START = 225
"""This process prefilters these while its workers start."""
_FILES_PER_BATCH = 150
_BATCH_GROWTH = 15
"""The first batch has this many files, and each has this many more than the last, so that few files are shared too."""
_FIRST_READ_SIZE = 1 << 20
"""A file that is shorter than this is read in one call, without asking for its size."""
_FILE = Kind.FILE  # Looking up an enum member is slow, and this is done for every entry.

_Prefiltered = tuple[WalkEvent, list[Outcome] | None]
"""An event, with the prefilter's outcome for each of its files if the prefilter ran."""


class FileText(NamedTuple):
    """The text of a file that may hold a match, with LF line endings."""

    path: str
    text: str
    line_numbers: Sequence[int] | None = None
    """If `text` has only the lines that can match, their numbers in the file."""


class IndexHints(NamedTuple):
    """What the index says about one query, as sets of content ids. The default says nothing."""

    indexed: Set[bytes] = frozenset()
    """All the contents that the index holds."""
    candidates: Set[bytes] = frozenset()
    """Those of them that can match, or are not text."""
    binary: Set[bytes] = frozenset()
    """Those of them that are not text."""


class Scanner:
    """Turns the events of one search's walk into texts."""

    def __init__(
        self,
        *,
        filesystem: FileSystem | None,
        objects: Objects | None,
        hints: IndexHints,
        literals: RequiredLiterals,
        max_size: int,
        by_line: bool,
    ) -> None:
        """Prepare a scan.

        Args:
            filesystem: Where a file is read from unless `objects` has it.
            objects: The stored contents, or None to read every file from `filesystem`.
            hints: What the index says.
            literals: What every match holds.
            max_size: The size above which a file is skipped.
            by_line: Whether only the lines that hold the literals are wanted of a file.
        """
        self._filesystem = filesystem
        self._objects = objects
        self._hints = hints
        self._max_size = max_size
        self._prefilter_spec = None
        # The prefilter opens files itself, which would bypass the methods of a subclass.
        if objects is None and type(filesystem) is LocalFileSystem:
            self._prefilter_spec = prefilter_spec(literals, by_line=by_line, max_size=max_size)

    def texts(self, events: Iterable[WalkEvent]) -> Generator[FileText | Gap | Halt, None, None]:
        """Yield the text of each file that may match, and the gaps, in path order.

        Close the generator to stop the worker processes.
        """
        with contextlib.closing(self._prefilter(map(self._keep_candidates, events))) as prefiltered:
            for event, outcomes in prefiltered:
                if not isinstance(event, Found):
                    yield event
                elif outcomes is None:
                    yield from self._read_run(event, [MAYBE] * len(event.names))
                elif any(outcomes):
                    yield from self._read_run(event, outcomes)

    def _keep_candidates(self, event: WalkEvent) -> WalkEvent:
        """Drop from a run all but the regular files, and those that the index rules out."""
        if not isinstance(event, Found):
            return event
        children = event.children
        names = [name for name in event.names if children[name].kind is _FILE]
        indexed, candidates, _ = self._hints
        if indexed:
            files = names
            names = []
            for name in files:
                entry = children[name].handle
                # An oversize file is kept so that it is reported, as it would be without the index.
                if entry.id in candidates or entry.id not in indexed or entry.size > self._max_size:
                    names.append(name)
        return event if len(names) == len(event.names) else Found(event.directory, names, children)

    def _prefilter(self, events: Iterator[WalkEvent]) -> Generator[_Prefiltered, None, None]:
        """Prefilter the first files in this process, and the rest in worker processes."""
        filesystem = self._filesystem
        spec = self._prefilter_spec
        if spec is None or not isinstance(filesystem, LocalFileSystem):
            for event in events:
                yield event, None
            return
        events = _split_long_runs(events)
        with contextlib.ExitStack() as running:
            pool = yield from self._prefilter_first_files(filesystem, spec, events, running)
            if pool is not None:
                yield from _prefilter_in_pool(pool, events)

    def _prefilter_first_files(
        self,
        filesystem: LocalFileSystem,
        spec: PrefilterSpec,
        events: Iterator[WalkEvent],
        running: contextlib.ExitStack,
    ) -> Generator[_Prefiltered, None, PrefilterPool | None]:
        """Prefilter files until workers are worth using. Return the pool for the rest, which `running` closes."""
        prefilter = Prefilter(*spec)
        predicted = len(self._hints.candidates)
        if spare_workers or predicted > _PREDICTED_FILES_FOR_WORKERS:
            start_pool_after = _FIRST_FILES
        else:
            start_pool_after = predicted + FILES_BEFORE_WORKERS
        stop_after = start_pool_after if spare_workers else start_pool_after + _FILES_DURING_START
        pool = None
        file_count = 0
        for event in events:
            if not isinstance(event, Found) or not event.names:
                yield event, None
                continue
            file_count += len(event.names)
            if pool is None and file_count > start_pool_after:
                pool = running.enter_context(contextlib.closing(PrefilterPool(filesystem, spec)))
            yield event, prefilter_in_process(filesystem, prefilter, event.directory, event.names)
            if file_count > stop_after:
                break
        return pool

    def _read_run(self, run: Found, outcomes: Sequence[Outcome]) -> Iterator[FileText | Gap]:
        """Yield the texts of one directory's files. Only those that the prefilter left open are read."""
        directory = run.directory
        keep_directory_open: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if self._filesystem is not None and self._objects is None and outcomes.count(MAYBE) > 1:
            keep_directory_open = working_in(self._filesystem, directory)
        with keep_directory_open:
            for name, outcome in zip(run.names, outcomes, strict=True):
                if isinstance(outcome, tuple):
                    line_numbers, lines = outcome
                    yield FileText(join(directory, name), with_line_feeds(lines.decode()), line_numbers)
                elif outcome == BINARY:
                    yield Gap(join(directory, name), Reason.BINARY, is_incomplete=False)
                elif outcome == MAYBE:
                    result = self._read_text(join(directory, name), run.children[name].handle)
                    if result is not None:
                        yield result

    def _read_text(self, path: str, entry: Entry | None) -> FileText | Gap | None:
        """Return a file's text, or the gap that says why it is skipped, or None if it has gone."""
        data = self._read_bytes(path, entry)
        if data is None:
            return None
        if isinstance(data, Reason):
            return Gap(path, data, is_incomplete=False)
        if len(data) > self._max_size:
            return Gap(path, Reason.OVERSIZE, is_incomplete=False)
        decoded = decode(data)
        if decoded is None:
            return Gap(path, Reason.BINARY, is_incomplete=False)
        return FileText(path, with_line_feeds(decoded.text) if "\r" in decoded.text else decoded.text)

    def _read_bytes(self, path: str, entry: Entry | None) -> bytes | Reason | None:
        """Return a file's content, or why it is skipped, or None if it has gone.

        `entry` is the file's entry in the stored tree, if the walk is of one.
        """
        if entry is not None:
            if entry.size > self._max_size:
                return Reason.OVERSIZE
            if entry.id in self._hints.binary:
                return Reason.BINARY
            if entry.id and self._objects is not None:
                return self._objects.read(entry.id)
        if self._filesystem is None:
            return Reason(entry.exclusion) if entry is not None and entry.exclusion else Reason.UNREADABLE
        try:
            data = self._filesystem.read(path, 0, _FIRST_READ_SIZE)
            if len(data) != _FIRST_READ_SIZE:
                return data
            if self._filesystem.stat(path).size > self._max_size:
                return Reason.OVERSIZE
            return self._filesystem.read(path, 0, self._max_size + 1)
        except OSError as error:
            return reason_for_error(error, path)


def _prefilter_in_pool(pool: PrefilterPool, events: Iterator[WalkEvent]) -> Iterator[_Prefiltered]:
    """Send the files to the workers in batches, and yield the outcomes in the order of the walk."""
    pending: deque[list[WalkEvent]] = deque()
    for batch in _batches(events):
        pool.submit([(event.directory, event.names) for event in batch if isinstance(event, Found)])
        pending.append(batch)
        if pool.is_full:
            yield from _pair_with_outcomes(pending.popleft(), pool.next_result())
    while pending:
        yield from _pair_with_outcomes(pending.popleft(), pool.next_result())


def _split_long_runs(events: Iterator[WalkEvent]) -> Iterator[WalkEvent]:
    """Cut each long run of files into pieces, so that a large directory is shared among the workers."""
    for event in events:
        if isinstance(event, Found) and len(event.names) > _FILES_PER_BATCH:
            for start in range(0, len(event.names), _FILES_PER_BATCH):
                yield event._replace(names=event.names[start : start + _FILES_PER_BATCH])
        else:
            yield event


def _batches(events: Iterator[WalkEvent]) -> Iterator[list[WalkEvent]]:
    """Group events into batches, which grow to about `_FILES_PER_BATCH` paths. The last one may be empty."""
    batch: list[WalkEvent] = []
    size = 0
    wanted_size = _BATCH_GROWTH
    for event in events:
        batch.append(event)
        size += len(event.names) if isinstance(event, Found) else 1
        if size >= wanted_size:
            yield batch
            batch = []
            size = 0
            wanted_size = min(wanted_size + _BATCH_GROWTH, _FILES_PER_BATCH)
    yield batch


def _pair_with_outcomes(batch: list[WalkEvent], outcomes: list[Outcome]) -> Iterator[_Prefiltered]:
    """Give each run of a batch its part of the batch's outcomes."""
    start = 0
    for event in batch:
        if isinstance(event, Found):
            end = start + len(event.names)
            yield event, outcomes[start:end]
            start = end
        else:
            yield event, None
