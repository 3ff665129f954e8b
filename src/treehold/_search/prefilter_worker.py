"""A program that tells which files can hold some bytes. It is run by its path, and imports nothing of treehold.

Each message, either way, is a length and a marshalled value. The first that it reads is the job: where to import
from, the root's descriptor, and the fields of a `Sieve`. Each later one is a list of directories, each with names.
It answers with a verdict for each name.
"""

import _thread
import io
import marshal
import os
import sys
from _queue import SimpleQueue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

NO, MAYBE, BINARY = range(3)
Verdict = int | tuple[list[int], bytes]
"""Or the only lines that can match, with their numbers."""

_BUFFER = 1 << 17  # it stays in the cache
_LIKE_ASCII = "\u0130\u0131\u017f\u212a"  # when case is ignored
_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0")
_DIRECTORY = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | getattr(os, "O_NOFOLLOW", 0)
_FILE = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


def send(stream: "IO[bytes]", value: object) -> None:
    data = marshal.dumps(value)  # type: ignore[arg-type]
    stream.write(len(data).to_bytes(4) + data)
    stream.flush()


def receive(stream: "IO[bytes]") -> "Any":
    """None at the end."""
    size = int.from_bytes(stream.read(4))
    return marshal.loads(data) if size and len(data := stream.read(size)) == size else None


class Prefilter:
    def __init__(
        self, clauses: list[list[bytes]], folds: bool, needs_ascii: bool, by_line: bool, max_size: int
    ) -> None:
        import stringzilla

        self._find, self._count = stringzilla.find, stringzilla.count
        self._clauses, self._folds, self._needs_ascii = clauses, folds, needs_ascii
        self._by_line, self._max_size = by_line, max_size
        self._buffer = bytearray(_BUFFER)
        self._view, self._buffers = memoryview(self._buffer), [self._buffer]
        self._has_ascii_needles = all(needle.isascii() for clause in clauses for needle in clause)
        self._overlap = max(len(needle) for clause in clauses for needle in clause)

    def sift(self, fd: int) -> Verdict:
        """Whatever it is not sure of is a MAYBE."""
        buffer, find, offset, unmet = self._buffer, self._find, 0, self._clauses
        while size := os.preadv(fd, self._buffers, offset):
            if not offset and (size if size < _BUFFER else os.fstat(fd).st_size) > self._max_size:
                return MAYBE
            if buffer.find(0, 0, size) >= 0:
                return MAYBE if offset or buffer.startswith(_MARKS) else BINARY
            hay: bytes | memoryview = self._view[:size]
            if self._folds or self._needs_ascii:
                hay = bytes(hay)
                if self._is_in_doubt(hay):
                    return MAYBE
                hay = hay.lower() if self._folds else hay
            for clause in unmet:
                for needle in clause:
                    if find(hay, needle) >= 0:
                        unmet = [each for each in unmet if each is not clause]
                        break
            if not unmet:
                is_whole = not offset and size < _BUFFER
                return self._lines(buffer[:size] if is_whole else os.pread(fd, os.fstat(fd).st_size, 0))
            if size < _BUFFER:
                break
            offset += size - self._overlap
        return NO

    def _is_in_doubt(self, data: bytes | bytearray) -> bool:
        """Whether it could match although its bytes do not."""
        if not self._needs_ascii or data.isascii():
            return False
        try:
            text = data.decode()
        except UnicodeDecodeError:
            return True
        return not self._has_ascii_needles or any(letter in text for letter in _LIKE_ASCII)

    def _lines(self, data: bytes | bytearray) -> Verdict:
        """Only ASCII reads the same whatever the rest of the file turns out to be."""
        if not self._by_line or 0 in data or self._is_in_doubt(data):
            return MAYBE
        hay, find, count, places = data.lower() if self._folds else data, self._find, self._count, []
        clauses = self._clauses
        for needle in (
            min(clauses, key=lambda each: sum(count(hay, one) for one in each)) if clauses[1:] else clauses[0]
        ):
            at = -1
            while (at := find(hay, needle, at + 1)) >= 0:
                places.append(at)
        numbers, lines, number, end = [], [], 0, 0
        for at in sorted(places):
            if at >= end:
                number += count(data, b"\n", end, at) + 1
                start, end = data.rfind(10, 0, at) + 1, data.find(10, at) + 1 or len(data)
                numbers.append(number)
                lines.append(data[start:end])
        excerpt = b"".join(lines)
        return (numbers, excerpt) if excerpt.isascii() and len(excerpt) < _BUFFER else MAYBE

    def sift_all(self, directory: int | None, names: list[str]) -> list[Verdict]:
        verdicts: list[Verdict] = []
        for name in names if directory is not None else ():
            try:
                fd = os.open(name, _FILE, dir_fd=directory)
                try:
                    verdicts.append(self.sift(fd))
                finally:
                    os.close(fd)
            except OSError:
                verdicts.append(MAYBE)
        return verdicts or [MAYBE] * len(names)


def _enter(way: list[tuple[str, int]], path: str) -> int | None:
    """A name at a time, through no link. `way` keeps the directories that are open, after the root."""
    names, kept = path.split("/"), 1
    while kept < len(way) and kept <= len(names) and way[kept][0] == names[kept - 1]:
        kept += 1
    while len(way) > kept:
        os.close(way.pop()[1])
    try:
        for name in names[kept - 1 :]:
            way.append((name, os.open(name, _DIRECTORY, dir_fd=way[-1][1])))
    except OSError:
        return None
    return way[-1][1]


def _main() -> None:
    source, sink = io.BufferedReader(io.FileIO(0)), io.BufferedWriter(io.FileIO(1, "w"))
    waiting: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        # Otherwise both sides could wait for ever, each to write to a full pipe.
        while (message := receive(source)) is not None:
            waiting.put(message)
        os._exit(0)

    _thread.start_new_thread(listen, ())
    sys.path, root, sieve = waiting.get()
    sifter, way = Prefilter(*sieve), [("", root)]
    while True:
        send(
            sink,
            [each for path, names in waiting.get() for each in sifter.sift_all(_enter(way, path), names)],
        )


if __name__ == "__main__":
    _main()
