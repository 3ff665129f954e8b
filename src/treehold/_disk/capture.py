"""Turning one path on the disk into a tree entry, and saving its content."""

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
"""The size of the largest ignored file whose content is saved."""

_MAX_ATTEMPTS = 3
INTERNAL_REASONS = {
    IgnoreStatus.REPOSITORY: ExclusionReason.REPOSITORY,
    IgnoreStatus.STORE: ExclusionReason.STORE,
}
_KIND_CHANGED_ERRNOS = (errno.EISDIR, errno.EINVAL)
"""What reading a file or a link fails with once something of another kind has replaced it."""


def read_chunks(filesystem: FileSystem, path: str, size: int) -> Iterator[bytes]:
    """Yield the content of a file that is expected to be `size` bytes long.

    If the file has grown, one more byte is yielded, so that the caller can tell.
    """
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


def is_fatal(error: OSError) -> bool:
    """Return whether an error must end a scan, because it is not the fault of the one path being read."""
    return isinstance(error, TreeholdError) or error.errno in RESOURCE_ERRNOS


class Capture:
    """Makes the entry for a path, and adds the content to a write buffer.

    Other programs may be changing the path meanwhile. One that changes while it is read is tried again, and one
    that cannot be read is omitted, so that no single path can make a snapshot fail.
    """

    def __init__(self, filesystem: FileSystem, coverage: Coverage, buffer: WriteBuffer) -> None:
        self._filesystem = filesystem
        self._coverage = coverage
        self._buffer = buffer

    def entry(
        self, path: str, stat: Stat, rules: DirectoryRules, cached: Entry | None = None
    ) -> tuple[Entry | None, IgnoreStatus]:
        """Return a path's entry, or None if it has gone, and its ignore status.

        A covered directory comes back shallow: the caller is the one to enter it.

        Args:
            path: The path to capture.
            stat: Its `stat`, which may be out of date by now.
            rules: The rules inside its parent directory.
            cached: The entry that the stat cache has for this very `stat`. It spares reading the content.
        """
        size_limit = rules.mount.options.max_file_size
        for attempts_left in reversed(range(_MAX_ATTEMPTS)):
            status = self._coverage.status_in(rules, path, S_ISDIR(stat.mode))
            try:
                entry = self._attempt(path, stat, status, size_limit, cached, is_last=not attempts_left)
                if entry is not None:
                    return entry, status
            except OSError as error:
                if is_fatal(error):
                    raise
                if error.errno not in GONE_ERRNOS and error.errno not in _KIND_CHANGED_ERRNOS:
                    break

            # The path changed while it was being read.
            try:
                new_stat = stat_or_none(self._filesystem, path)
            except OSError:
                break
            if new_stat is None:
                return None, status
            stat = new_stat
            cached = None
        return self.omitted(path, stat, ExclusionReason.UNREADABLE), status

    def omitted(self, path: str, stat: Stat, reason: ExclusionReason) -> Entry:
        """Return the entry for a path whose content is not saved.

        It has the path's identity, by which a rename can be recognised. A file also has its size and mtime,
        which are the only signs that it has changed.
        """
        kind = kind_of(stat.mode)
        mode = S_IMODE(stat.mode)
        try:
            identity = self._filesystem.identify(path)
        except OSError:
            identity = ""
        if kind is not Kind.FILE or reason in INTERNAL_REASONS.values():
            return Entry(kind, mode, exclusion=reason, identity=identity)
        return Entry(kind, mode, stat.size, exclusion=reason, identity=identity, modified=stat.mtime_ns)

    def _attempt(
        self,
        path: str,
        stat: Stat,
        status: IgnoreStatus,
        size_limit: int | None,
        cached: Entry | None,
        *,
        is_last: bool,
    ) -> Entry | None:
        """Try once to make the entry. Return None if the file changed while it was read.

        The last attempt takes whatever it has read, because a file such as a log may never hold still.
        This runs once for every file of a first walk, so the common cases make no further calls.
        """
        kind = kind_of(stat.mode)
        mode = S_IMODE(stat.mode)
        fits = size_limit is None or stat.size <= size_limit

        if status > IgnoreStatus.FORCED:  # not covered
            if status is IgnoreStatus.ASIDE and kind is Kind.FILE and fits and stat.size <= MAX_KEPT_ASIDE:
                return self._keep_aside(path, stat, cached, is_last=is_last)
            return self.omitted(path, stat, INTERNAL_REASONS.get(status, ExclusionReason.IGNORED))
        if kind is Kind.DIRECTORY:
            return Entry(kind, mode)
        if kind is Kind.SPECIAL:
            # A listing gives the mode 0 to an entry that it could not examine.
            reason = ExclusionReason.SPECIAL if stat.mode else ExclusionReason.UNREADABLE
            return self.omitted(path, stat, reason)
        if kind is Kind.FILE and not fits:
            return self.omitted(path, stat, ExclusionReason.OVERSIZE)
        if cached is not None and cached.id:
            return cached.with_exclusion(None)
        if self._coverage.max_new_file_size is not None and stat.size > self._coverage.max_new_file_size:
            return self.omitted(path, stat, ExclusionReason.NO_ROOM)

        if kind is Kind.SYMLINK:
            target = os.fsencode(self._filesystem.read_link(path))
            return Entry(kind, LINK_MODE, len(target), self._buffer.add(target))
        if stat.size < CHUNK_SIZE:
            data = self._filesystem.read(path, 0, stat.size + 1)
            size = len(data)
            is_stable = size == stat.size
            content_id = self._buffer.add(data)
        else:
            content_id, size = self._buffer.add_chunks(read_chunks(self._filesystem, path, stat.size))
            is_stable = self._filesystem.stat(path) == stat
        return Entry(kind, mode, size, content_id) if is_stable or is_last else None

    def _keep_aside(self, path: str, stat: Stat, cached: Entry | None, *, is_last: bool) -> Entry | None:
        """Save a small ignored file if it is text. Return None if it changed while it was read."""
        if cached is not None and cached.exclusion is ExclusionReason.KEPT_ASIDE:
            return cached
        data = self._filesystem.read(path, 0, stat.size + 1)
        if len(data) != stat.size and not is_last:
            return None
        if not is_text(data):
            return self.omitted(path, stat, ExclusionReason.IGNORED)
        content_id = self._buffer.add(data)
        return Entry(Kind.FILE, S_IMODE(stat.mode), len(data), content_id, ExclusionReason.KEPT_ASIDE)
