"""Turning one path on the disk into an entry."""

import errno
import os
from collections.abc import Iterator
from stat import S_IMODE, S_ISDIR

from blake3 import blake3

from treehold._disk.ignore_rules import Coverage, DirectoryRules, IgnoreStatus
from treehold._errors import TreeholdError
from treehold._fs.errors import GONE_ERRNOS, RESOURCE_ERRNOS, stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.blobs import CHUNK_SIZE
from treehold._objects.buffer import WriteBuffer
from treehold._objects.entry import LINK_MODE, Entry, ExclusionReason, Kind, kind_of
from treehold._text.encoding import is_text

MAX_KEPT_ASIDE = 256 << 10

_ATTEMPTS = 3
_COVERS = {IgnoreStatus.REPOSITORY: ExclusionReason.REPOSITORY, IgnoreStatus.STORE: ExclusionReason.STORE}


def read_chunks(filesystem: FileSystem, path: str, size: int) -> Iterator[bytes]:
    """A file that was `size` long, with one byte more if it has grown."""
    for offset in range(0, size + 1, CHUNK_SIZE):
        chunk = filesystem.read(path, offset, min(CHUNK_SIZE, size + 1 - offset))
        if chunk:
            yield chunk
        if len(chunk) < CHUNK_SIZE:
            return


def hash_file(filesystem: FileSystem, path: str, size: int) -> bytes:
    """Return the object id of a file's content, without storing it."""
    hasher = blake3()
    for chunk in read_chunks(filesystem, path, size):
        hasher.update(chunk)
    return hasher.digest()


class Capture:
    def __init__(self, filesystem: FileSystem, coverage: Coverage, buffer: WriteBuffer) -> None:
        self._filesystem = filesystem
        self._coverage = coverage
        self._buffer = buffer

    def entry(
        self, path: str, found: Stat, rules: DirectoryRules, unchanged: Entry | None = None
    ) -> tuple[Entry | None, IgnoreStatus]:
        """The entry at `path`, None if it has gone. A directory that is to be entered comes back shallow.

        `unchanged` is the entry that the same fingerprint gave before.
        """
        for attempts_left in reversed(range(_ATTEMPTS)):
            status = self._coverage.status_in(rules, path, S_ISDIR(found.mode))
            try:
                entry = self._attempt(
                    path,
                    found,
                    status,
                    rules.mount.options.max_file_size,
                    unchanged,
                    insist=not attempts_left,
                )
                if entry is not None:
                    return entry, status
            except OSError as error:
                if isinstance(error, TreeholdError) or error.errno in RESOURCE_ERRNOS:
                    raise
                if error.errno not in GONE_ERRNOS and error.errno not in (errno.EISDIR, errno.EINVAL):
                    break
            # It changed while we looked.
            try:
                again = stat_or_none(self._filesystem, path)
            except OSError:
                break
            if again is None:
                return None, status
            found, unchanged = again, None
        return self.omitted(path, found, ExclusionReason.UNREADABLE), status

    def omitted(self, path: str, found: Stat, exclusion: ExclusionReason) -> Entry:
        kind = kind_of(found.mode)
        try:
            identity = self._filesystem.identify(path)
        except OSError:
            identity = ""
        if kind is not Kind.FILE or exclusion in _COVERS.values():
            return Entry(kind, S_IMODE(found.mode), exclusion=exclusion, identity=identity)
        return Entry(kind, S_IMODE(found.mode), found.size, b"", exclusion, None, identity, found.mtime_ns)

    def _attempt(
        self,
        path: str,
        found: Stat,
        status: IgnoreStatus,
        limit: int | None,
        unchanged: Entry | None,
        *,
        insist: bool,
    ) -> Entry | None:
        kind, mode = kind_of(found.mode), S_IMODE(found.mode)
        fits = limit is None or found.size <= limit
        if status > IgnoreStatus.FORCED:
            if status is IgnoreStatus.ASIDE and kind is Kind.FILE and fits and found.size <= MAX_KEPT_ASIDE:
                return self._aside(path, found, unchanged, insist=insist)
            return self.omitted(path, found, _COVERS.get(status, ExclusionReason.IGNORED))
        if kind is Kind.DIRECTORY:
            return Entry(kind, mode)
        if kind is Kind.SPECIAL:
            return self.omitted(
                path, found, ExclusionReason.SPECIAL if found.mode else ExclusionReason.UNREADABLE
            )
        if kind is Kind.FILE and not fits:
            return self.omitted(path, found, ExclusionReason.OVERSIZE)
        if unchanged is not None and unchanged.id:
            return unchanged.with_exclusion(None)
        if self._coverage.max_new_file_size is not None and found.size > self._coverage.max_new_file_size:
            return self.omitted(path, found, ExclusionReason.NO_ROOM)
        if kind is Kind.SYMLINK:
            target = os.fsencode(self._filesystem.read_link(path))
            return Entry(kind, LINK_MODE, len(target), self._buffer.add(target))
        if found.size < CHUNK_SIZE:
            data = self._filesystem.read(path, 0, found.size + 1)
            size, is_steady = len(data), len(data) == found.size
            id = self._buffer.add(data)
        else:
            id, size = self._buffer.add_chunks(read_chunks(self._filesystem, path, found.size))
            is_steady = self._filesystem.stat(path) == found
        return Entry(kind, mode, size, id) if is_steady or insist else None

    def _aside(self, path: str, found: Stat, unchanged: Entry | None, *, insist: bool) -> Entry | None:
        if unchanged is not None and unchanged.exclusion is ExclusionReason.KEPT_ASIDE:
            return unchanged
        data = self._filesystem.read(path, 0, found.size + 1)
        if len(data) != found.size and not insist:
            return None
        if not is_text(data):
            return self.omitted(path, found, ExclusionReason.IGNORED)
        return Entry(
            Kind.FILE, S_IMODE(found.mode), len(data), self._buffer.add(data), ExclusionReason.KEPT_ASIDE
        )
