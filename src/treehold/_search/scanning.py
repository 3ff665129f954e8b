"""From the files that a walk selects to their texts, passing over those that cannot match."""

import contextlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Set
from typing import NamedTuple

from treehold._change.skipped import Reason
from treehold._fs import sifter
from treehold._fs.local import LocalFileSystem
from treehold._fs.protocol import FileSystem
from treehold._fs.sifting import Sieve, Sifters
from treehold._paths.names import join
from treehold._search.walking import Found, Gap, Halt, why_unlisted
from treehold._store.entries import Entry, Kind
from treehold._store.objects import Objects
from treehold._text.document import with_line_feeds
from treehold._text.encoding import decode
from treehold._text.needles import Needs

ALONE = 1500
"""This many files are read before it is worth starting processes."""
_BATCH = 400
_MAX_NEEDLES = 24
_SNIFFED = 1 << 20

Step = Found | Gap | Halt


class Text(NamedTuple):
    path: str
    text: str


class Known(NamedTuple):
    """What the index says."""

    ids: Set[bytes] = frozenset()
    candidates: Set[bytes] = frozenset()
    binary: Set[bytes] = frozenset()


class Scanner:
    def __init__(
        self,
        filesystem: FileSystem | None,
        objects: Objects | None,
        known: Known,
        needs: Needs,
        max_size: int,
    ) -> None:
        """A file is read from `objects` if that is given and has it, else from `filesystem`."""
        self._filesystem = filesystem
        self._objects = objects
        self._known = known
        self._max_size = max_size
        self._sieve = (
            _sieve(needs, max_size) if objects is None and type(filesystem) is LocalFileSystem else None
        )

    def texts(self, steps: Iterable[Step]) -> Generator[Text | Gap | Halt, None, None]:
        with contextlib.closing(self._sifted(map(self._candidates, steps))) as sifted:
            for step, verdicts in sifted:
                if not isinstance(step, Found):
                    yield step
                elif verdicts is None or any(verdicts):
                    for number, name in enumerate(step.names):
                        verdict = sifter.MAYBE if verdicts is None else verdicts[number]
                        if verdict == sifter.BINARY:
                            yield Gap(join(step.directory, name), Reason.BINARY, False)
                        elif verdict and (
                            read := self._read(join(step.directory, name), step.children[name].handle)
                        ):
                            yield read

    def _candidates(self, step: Step) -> Step:
        if not isinstance(step, Found):
            return step
        children, (ids, candidates, _) = step.children, self._known
        names = [name for name in step.names if children[name].kind is Kind.FILE]
        if ids:
            names = [
                name
                for name in names
                if (entry := children[name].handle).id in candidates
                or entry.id not in ids
                or entry.size > self._max_size
            ]
        return Found(step.directory, names, children)

    def _sifted(self, steps: Iterator[Step]) -> Generator[tuple[Step, bytes | None], None, None]:
        """What the index has chosen is likely to match, and is not worth reading twice."""
        unknown, ids = 0, self._known.ids
        for step in steps:
            yield step, None
            if self._sieve is not None and isinstance(step, Found):
                unknown += (
                    sum(step.children[name].handle.id not in ids for name in step.names)
                    if ids
                    else len(step.names)
                )
                if unknown > ALONE:
                    break
        else:
            return
        assert isinstance(self._filesystem, LocalFileSystem) and self._sieve is not None
        waiting: deque[list[Step]] = deque()
        with contextlib.closing(Sifters(self._filesystem, self._sieve)) as sifters:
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
            return Gap(path, Reason((entry and entry.cover) or Reason.UNREADABLE), False)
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


def _sieve(needs: Needs, max_size: int) -> Sieve | None:
    """ASCII is the same bytes in every encoding that has no NUL; other text may be any."""
    for clause in needs.clauses:
        if len(clause) <= _MAX_NEEDLES and all(0 < len(each) < 1000 for each in clause):
            needles = [each.encode("utf-8", "surrogatepass") for each in clause]
            text = "".join(clause)
            return Sieve(
                needles,
                needs.folds,
                not text.isascii() or (needs.folds and not set(text).isdisjoint("iks")),
                max_size,
            )
    return None


def _batches(steps: Iterator[Step]) -> Iterator[list[Step]]:
    """Answers must be short enough never to fill a pipe, so a long run of files is cut up."""
    batch: list[Step] = []
    size = 0
    for step in steps:
        pieces: Iterable[Step] = [step]
        if isinstance(step, Found):
            pieces = [
                step._replace(names=step.names[at : at + _BATCH]) for at in range(0, len(step.names), _BATCH)
            ]
        for piece in pieces:
            batch.append(piece)
            size += len(piece.names) if isinstance(piece, Found) else 1
            if size >= _BATCH:
                yield batch
                batch, size = [], 0
    yield batch


def _paired(batch: list[Step], verdicts: bytes) -> Iterator[tuple[Step, bytes]]:
    at = 0
    for step in batch:
        yield step, verdicts[at : (at := at + (len(step.names) if isinstance(step, Found) else 0))]
