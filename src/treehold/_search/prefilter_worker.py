"""The prefilter, which tells from raw bytes which files can match, and the program that runs it in a worker.

The program is run by its path. It imports nothing of treehold, and as little else as it can, to start quickly.

Its arguments are the import path. Each message, in either direction, is a length followed by a marshalled value. A
request has the root's path, the root's device and inode, the fields of a `prefilter.PrefilterSpec`, and a batch: a
list of directories, each with the names of some files. The reply is an outcome for each name.
"""

import _thread
import io
import marshal
import os
import sys
from _queue import SimpleQueue

TYPE_CHECKING = False  # Importing `typing` would slow the start.
if TYPE_CHECKING:
    from typing import IO, Any

NO_MATCH = 0
"""The file cannot match. This is the only outcome that is false."""
MAYBE = 1
"""The caller must read the file to find out."""
BINARY = 2
"""The file is not text."""
Outcome = int | tuple[list[int], bytes]
"""One of the three constants, or the numbers and the bytes of the only lines that can match."""

_LENGTH_BYTES = 4
_BUFFER_SIZE = 1 << 19  # Small enough to stay in the processor's cache.
_MAX_EXCERPT_SIZE = 1 << 17
_MAX_OFFSETS = 1 << 15
_LINE_FEED = ord("\n")
_TO_LOWER_CASE = bytes(range(256)).lower()
_LINE_FEED_TO_ONE = bytes(byte == _LINE_FEED for byte in range(256))
"""Adding up what this table gives counts lines several times faster than searching for each line feed."""
_FOLDS_TO_ASCII = "\u0130\u0131\u017f\u212a"
"""The other characters that match an ASCII letter when case is ignored."""
_DIRECTORY_FLAGS = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | getattr(os, "O_NOFOLLOW", 0)
_FILE_FLAGS = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


def send(stream: "IO[bytes]", value: object) -> None:
    """Write one message."""
    data = marshal.dumps(value)  # type: ignore[arg-type]
    stream.write(len(data).to_bytes(_LENGTH_BYTES) + data)
    stream.flush()


def receive(stream: "IO[bytes]") -> "Any":
    """Read one message, or return None if the stream ends first."""
    size = int.from_bytes(stream.read(_LENGTH_BYTES))
    if not size:
        return None
    data = stream.read(size)
    return marshal.loads(data) if len(data) == size else None


class Prefilter:
    """Searches files for the literals that every match holds. Whenever it is not sure, it says `MAYBE`.

    It reuses one buffer, so only one thread may use it. `prefilter.PrefilterSpec` describes the arguments.
    """

    def __init__(
        self,
        clauses: list[list[bytes]],
        ignore_case: bool,
        needs_ascii: bool,
        by_line: bool,
        max_size: int,
        wide_marks: tuple[bytes, ...],
    ) -> None:
        import stringzilla  # A worker can find it only after it has set its import path.

        self._find = stringzilla.find
        self._count = stringzilla.count
        self._translate = stringzilla.translate
        self._sum = stringzilla.bytesum
        self._clauses = clauses
        self._ignore_case = ignore_case
        self._needs_ascii = needs_ascii
        self._by_line = by_line
        self._max_size = max_size
        self._wide_marks = wide_marks
        self._buffer = bytearray(_BUFFER_SIZE)
        self._view = memoryview(self._buffer)
        self._buffers = [self._buffer]
        literals = [literal for clause in clauses for literal in clause]
        self._has_ascii_literals = all(literal.isascii() for literal in literals)
        self._overlap = max(map(len, literals))
        """How much of a chunk is read again with the next, so that no literal is cut in two."""

    def check_files(self, directory_fd: int, names: list[str]) -> list[Outcome]:
        """Return the outcome for each of these files of an open directory."""
        outcomes: list[Outcome] = []
        for name in names:
            try:
                fd = os.open(name, _FILE_FLAGS, dir_fd=directory_fd)
                try:
                    outcomes.append(self._check_file(fd))
                finally:
                    os.close(fd)
            except OSError:
                outcomes.append(MAYBE)
        return outcomes

    def _check_file(self, fd: int) -> Outcome:
        """Read a file chunk by chunk, until a literal of every clause has been found."""
        buffer = self._buffer
        find = self._find
        unmet = self._clauses
        offset = 0
        while size := os.preadv(fd, self._buffers, offset):
            if not offset:
                file_size = size if size < _BUFFER_SIZE else os.fstat(fd).st_size
                if file_size > self._max_size:
                    return MAYBE
            if buffer.find(0, 0, size) >= 0:
                return MAYBE if offset or buffer.startswith(self._wide_marks) else BINARY
            haystack = self._haystack(self._view[:size])
            if haystack is None:
                return MAYBE
            for clause in unmet:
                for literal in clause:
                    if find(haystack, literal) >= 0:
                        unmet = [other for other in unmet if other is not clause]
                        break
            if not unmet:
                if not self._by_line:
                    return MAYBE
                if not offset and size < _BUFFER_SIZE:
                    return self._candidate_lines(buffer, haystack)
                data = os.pread(fd, os.fstat(fd).st_size, 0)
                haystack = self._haystack(memoryview(data))
                return MAYBE if haystack is None or 0 in data else self._candidate_lines(data, haystack)
            if size < _BUFFER_SIZE:
                break
            offset += size - self._overlap
        return NO_MATCH

    def _haystack(self, content: memoryview) -> bytes | memoryview | None:
        """Return the bytes in which to look for the literals, or None if no bytes can tell."""
        if not (self._ignore_case or self._needs_ascii):
            return content
        data: bytes = self._translate(content, _TO_LOWER_CASE) if self._ignore_case else bytes(content)
        return None if self._can_match_other_bytes(data) else data

    def _can_match_other_bytes(self, data: bytes) -> bool:
        """Return whether the decoded text could hold a literal although these bytes do not."""
        if not self._needs_ascii or data.isascii():
            return False
        try:
            text = data.decode()
        except UnicodeDecodeError:
            return True
        return not self._has_ascii_literals or any(letter in text for letter in _FOLDS_TO_ASCII)

    def _candidate_lines(self, data: bytes | bytearray, haystack: bytes | memoryview) -> Outcome:
        """Return the lines of a file that can match, or `MAYBE` if the caller needs all of it.

        The file is at the start of `data`, and is as long as `haystack`.
        """
        offsets = self._offsets_of_rarest_clause(haystack)
        if offsets is None:
            return MAYBE
        size = len(haystack)
        view = memoryview(data)
        line_numbers = []
        lines = []
        line_number = 0
        line_end = 0
        for offset in offsets:
            if offset >= line_end:
                line_number += self._sum(self._translate(view[line_end:offset], _LINE_FEED_TO_ONE)) + 1
                line_start = data.rfind(_LINE_FEED, 0, offset) + 1
                line_end = data.find(_LINE_FEED, offset, size) + 1 or size
                line_numbers.append(line_number)
                lines.append(view[line_start:line_end])
        excerpt = b"".join(lines)
        # Only ASCII reads the same whatever the encoding of the rest of the file turns out to be.
        return (line_numbers, excerpt) if excerpt.isascii() and len(excerpt) < _MAX_EXCERPT_SIZE else MAYBE

    def _offsets_of_rarest_clause(self, data: bytes | memoryview) -> list[int] | None:
        """Return, in order, where the literals of the rarest clause are, or None if there are too many to keep."""
        find = self._find
        count = self._count
        rarest = self._clauses[0]
        if len(self._clauses) > 1:
            rarest = min(self._clauses, key=lambda clause: sum(count(data, literal) for literal in clause))
        offsets: list[int] = []
        for literal in rarest:
            offset = find(data, literal, 0)
            while offset >= 0:
                if len(offsets) == _MAX_OFFSETS:
                    return None
                offsets.append(offset)
                offset = find(data, literal, offset + 1)
        offsets.sort()
        return offsets


class _OpenDirectories:
    """The directory that was opened last and its ancestors, kept open because the next one is usually near."""

    def __init__(self, root_fd: int) -> None:
        self._root_fd = root_fd
        self._opened: list[tuple[str, int]] = []
        """The name and the descriptor of each directory beneath the root, outermost first."""

    def open(self, path: str) -> int | None:
        """Open a directory a name at a time, through no symlink. Return None if that fails."""
        names = path.split("/")
        opened = self._opened
        shared = 0
        while shared < len(opened) and shared < len(names) and opened[shared][0] == names[shared]:
            shared += 1
        self.close(keep=shared)
        fd = opened[-1][1] if opened else self._root_fd
        try:
            for name in names[shared:]:
                fd = os.open(name, _DIRECTORY_FLAGS, dir_fd=fd)
                opened.append((name, fd))
        except OSError:
            return None
        return fd

    def close(self, keep: int = 0) -> None:
        """Close the directories, but for the `keep` outermost ones."""
        while len(self._opened) > keep:
            _, fd = self._opened.pop()
            os.close(fd)


def _check_batch(
    prefilter: Prefilter, root_path: str, root_id: tuple[int, int], batch: list[tuple[str, list[str]]]
) -> list[Outcome] | None:
    """Return the outcome for each file of a batch, or None if the root is no longer at its path."""
    root_fd = os.open(root_path, _DIRECTORY_FLAGS)
    directories = _OpenDirectories(root_fd)
    try:
        root = os.fstat(root_fd)
        if (root.st_dev, root.st_ino) != root_id:
            return None
        outcomes: list[Outcome] = []
        for path, names in batch:
            fd = directories.open(path)
            outcomes += [MAYBE] * len(names) if fd is None else prefilter.check_files(fd, names)
        return outcomes
    finally:
        directories.close()
        os.close(root_fd)


def _main() -> None:
    """Reply to batches until stdin is closed."""
    requests = io.BufferedReader(io.FileIO(0))
    replies = io.BufferedWriter(io.FileIO(1, "w"))
    messages: SimpleQueue[Any] = SimpleQueue()

    def read_messages() -> None:
        while (message := receive(requests)) is not None:
            messages.put(message)
        os._exit(0)

    # Without a thread that always reads, both processes could wait for ever, each to write to a full pipe.
    _thread.start_new_thread(read_messages, ())
    sys.path = sys.argv[1:]
    os.chdir("/")  # A spare worker must not keep a disk from being unmounted.
    while True:
        root_path, root_id, spec, batch = messages.get()
        send(replies, _check_batch(Prefilter(*spec), root_path, root_id, batch))


if __name__ == "__main__":
    _main()
