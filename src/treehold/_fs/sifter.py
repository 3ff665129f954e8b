"""A program that tells which files can hold some bytes. It is run by its path, and imports nothing of treehold.

It reads batches from stdin: a length, and a marshalled list of directories, each with names. It answers with a
byte for each name. The first batch is the job instead:
where to import from, the root's descriptor, and the fields of a `Sieve`.
"""

import marshal
import os
import sys
from collections.abc import Callable

NO, MAYBE, BINARY = range(3)
_BUFFER = 1 << 17  # it stays in the cache
_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0")
_DIRECTORY = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | getattr(os, "O_NOFOLLOW", 0)
_FILE = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


def sifter(clauses: list[list[bytes]], folds: bool, needs_ascii: bool, max_size: int) -> Callable[[int], int]:
    """A function that judges an open file. Whatever it is not sure of is a MAYBE."""
    from stringzilla import contains

    buffer, overlap = bytearray(_BUFFER), max(len(needle) for clause in clauses for needle in clause)
    view, buffers = memoryview(buffer), [buffer]

    def without_met(unmet: list[list[bytes]], data: memoryview) -> list[list[bytes]]:
        left = []
        for clause in unmet:
            for needle in clause:
                if contains(data, needle):
                    break
            else:
                left.append(clause)
        return left

    def sift(fd: int) -> int:
        offset, unmet = 0, clauses
        while size := os.preadv(fd, buffers, offset):
            if offset + size > max_size or (
                size == _BUFFER and not offset and os.fstat(fd).st_size > max_size
            ):
                return MAYBE
            if buffer.find(0, 0, size) >= 0:
                return MAYBE if offset or buffer.startswith(_MARKS) else BINARY
            data = view[:size]
            if folds or needs_ascii:
                copy = bytes(data)
                if needs_ascii and not copy.isascii():
                    return MAYBE
                data = memoryview(copy.lower()) if folds else data
            if not (unmet := without_met(unmet, data)):
                return MAYBE
            if size < _BUFFER:
                break
            offset += size - overlap
        return NO

    return sift


def _open_directory(root: int, path: str) -> int:
    """A name at a time, through no link."""
    fd = os.dup(root)
    for name in path.split("/"):
        try:
            inner = os.open(name, _DIRECTORY, dir_fd=fd)
        finally:
            os.close(fd)
        fd = inner
    return fd


def _sift_directory(sift: Callable[[int], int], root: int, path: str, names: list[str]) -> bytes:
    try:
        directory = _open_directory(root, path)
    except OSError:
        return bytes([MAYBE]) * len(names)
    verdicts = bytearray()
    for name in names:
        try:
            fd = os.open(name, _FILE, dir_fd=directory)
            try:
                verdicts.append(sift(fd))
            finally:
                os.close(fd)
        except OSError:
            verdicts.append(MAYBE)
    os.close(directory)
    return bytes(verdicts)


def _main() -> None:
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    batches = (marshal.loads(source.read(int.from_bytes(size))) for size in iter(lambda: source.read(4), b""))
    sys.path, root, sieve = next(batches)
    sift = sifter(*sieve)
    for batch in batches:
        sink.write(b"".join(_sift_directory(sift, root, path, names) for path, names in batch))
        sink.flush()


if __name__ == "__main__":
    _main()
