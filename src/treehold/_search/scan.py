"""From the files that a walk selects to their texts, passing over those that cannot match."""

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
from treehold._search import prefilter_worker
from treehold._search.prefilter import PrefilterPool, PrefilterSpec, prefilter_in_process
from treehold._search.prefilter_worker import Verdict
from treehold._search.walk import Found, Gap, Halt, why_unlisted
from treehold._text.encoding import decode
from treehold._text.lines import with_line_feeds
from treehold._text.literals import RequiredLiterals

ALONE = 250
"""This many files are read before it is worth starting processes."""
_FILE = Kind.FILE
_NOTHING = contextlib.nullcontext()
_BATCH = 150
_MAX_NEEDLES = 24
_SNIFFED = 1 << 20

Step = Found | Gap | Halt


class Text(NamedTuple):
    path: str
    text: str
    numbers: Sequence[int] | None = None
    """If `text` has only some of the lines: their numbers."""


class IndexHints(NamedTuple):
    """What the index says."""

    ids: Set[bytes] = frozenset()
    candidates: Set[bytes] = frozenset()
    binary: Set[bytes] = frozenset()


class Scanner:
    def __init__(
        self,
        filesystem: FileSystem | None,
        objects: Objects | None,
        known: IndexHints,
        needs: RequiredLiterals,
        max_size: int,
        *,
        by_line: bool,
    ) -> None:
        """A file is read from `objects` if that is given and has it, else from `filesystem`."""
        self._filesystem = filesystem
        self._objects = objects
        self._known = known
        self._max_size = max_size
        self._sieve = (
            _sieve(needs, by_line, max_size)
            if objects is None and type(filesystem) is LocalFileSystem
            else None
        )

    def texts(self, steps: Iterable[Step]) -> Generator[Text | Gap | Halt, None, None]:
        with contextlib.closing(self._sifted(map(self._candidates, steps))) as sifted:
            for step, verdicts in sifted:
                if not isinstance(step, Found):
                    yield step
                elif verdicts is None or any(verdicts):
                    yield from self._read_all(step, verdicts or [prefilter_worker.MAYBE] * len(step.names))

    def _read_all(self, found: Found, verdicts: Sequence[Verdict]) -> Iterator[Text | Gap]:
        directory, is_worth_opening = (
            found.directory,
            self._objects is None and verdicts.count(prefilter_worker.MAYBE) > 1,
        )
        with working_in(self._filesystem, directory) if self._filesystem and is_worth_opening else _NOTHING:
            for name, verdict in zip(found.names, verdicts, strict=True):
                if isinstance(verdict, tuple):
                    yield Text(join(directory, name), with_line_feeds(verdict[1].decode()), verdict[0])
                elif verdict == prefilter_worker.BINARY:
                    yield Gap(join(directory, name), Reason.BINARY, False)
                elif verdict and (read := self._read(join(directory, name), found.children[name].handle)):
                    yield read

    def _candidates(self, step: Step) -> Step:
        if not isinstance(step, Found):
            return step
        children, (ids, candidates, _) = step.children, self._known
        names = [name for name in step.names if children[name].kind is _FILE]
        if ids:
            names = [
                name
                for name in names
                if (entry := children[name].handle).id in candidates
                or entry.id not in ids
                or entry.size > self._max_size
            ]
        return step if len(names) == len(step.names) else Found(step.directory, names, children)

    def _sifted(self, steps: Iterator[Step]) -> Generator[tuple[Step, list[Verdict] | None], None, None]:
        filesystem, sieve, read = self._filesystem, self._sieve, 0
        if sieve is None or not isinstance(filesystem, LocalFileSystem):
            yield from ((step, None) for step in steps)
            return
        own, sifters, steps = prefilter_worker.Prefilter(*sieve), None, _in_pieces(steps)
        # Where the index foretells many files, the processes start while the first ones are read.
        early = ALONE // 10 if len(self._known.candidates) > 2 * ALONE else ALONE
        waiting: deque[list[Step]] = deque()
        with contextlib.ExitStack() as running:
            for step in steps:
                if not isinstance(step, Found) or not step.names:
                    yield step, None
                    continue
                if (read := read + len(step.names)) > early and sifters is None:
                    sifters = running.enter_context(contextlib.closing(PrefilterPool(filesystem, sieve)))
                yield step, prefilter_in_process(filesystem, own, step.directory, step.names)
                if read > ALONE:
                    break
            if sifters is None:
                return
            for batch in _batches(steps):
                sifters.ask([(each.directory, each.names) for each in batch if isinstance(each, Found)])
                waiting.append(batch)
                if sifters.is_full:
                    yield from _paired(waiting.popleft(), sifters.answer())
            while waiting:
                yield from _paired(waiting.popleft(), sifters.answer())

    def _read(self, path: str, entry: Entry | None) -> Text | Gap | None:
        if entry is not None and entry.size > self._max_size:
            return Gap(path, Reason.OVERSIZE, False)
        if entry is not None and entry.id in self._known.binary:
            return Gap(path, Reason.BINARY, False)
        if entry is not None and entry.id and self._objects is not None:
            data = self._objects.read(entry.id)
        elif self._filesystem is None:
            return Gap(path, Reason((entry and entry.exclusion) or Reason.UNREADABLE), False)
        else:
            try:
                data = self._filesystem.read(path, 0, _SNIFFED)
                if len(data) == _SNIFFED and self._filesystem.stat(path).size <= self._max_size:
                    data = self._filesystem.read(path, 0, self._max_size + 1)
                elif len(data) == _SNIFFED:
                    return Gap(path, Reason.OVERSIZE, False)
            except OSError as error:
                reason = why_unlisted(error, path)
                return None if reason is None else Gap(path, reason, False)
        if len(data) > self._max_size:
            return Gap(path, Reason.OVERSIZE, False)
        if (decoded := decode(data)) is None:
            return Gap(path, Reason.BINARY, False)
        return Text(path, with_line_feeds(decoded.text) if "\r" in decoded.text else decoded.text)


def _sieve(needs: RequiredLiterals, by_line: bool, max_size: int) -> PrefilterSpec | None:
    """ASCII is the same bytes in every encoding that has no NUL; other text may be any."""
    clauses = [each for each in needs.clauses if len(each) <= _MAX_NEEDLES and max(map(len, each)) < 1000][:3]
    text = "".join(needle for clause in clauses for needle in clause)
    needs_ascii = not text.isascii() or (needs.folds and not set(text).isdisjoint("iks"))
    encoded = [[needle.encode("utf-8", "surrogatepass") for needle in clause] for clause in clauses]
    return PrefilterSpec(encoded, needs.folds, needs_ascii, by_line, max_size) if clauses else None


def _in_pieces(steps: Iterator[Step]) -> Iterator[Step]:
    """A long run of files is cut up, so that all processes have work."""
    for step in steps:
        if isinstance(step, Found) and len(step.names) > _BATCH:
            for at in range(0, len(step.names), _BATCH):
                yield step._replace(names=step.names[at : at + _BATCH])
        else:
            yield step


def _batches(steps: Iterator[Step]) -> Iterator[list[Step]]:
    batch: list[Step] = []
    size = 0
    for step in steps:
        batch.append(step)
        size += len(step.names) if isinstance(step, Found) else 1
        if size >= _BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def _paired(batch: list[Step], verdicts: list[Verdict]) -> Iterator[tuple[Step, list[Verdict]]]:
    at = 0
    for step in batch:
        yield step, verdicts[at : (at := at + (len(step.names) if isinstance(step, Found) else 0))]
