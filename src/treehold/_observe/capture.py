"""Turning one path on the disk into an entry."""

import errno
import os
from collections.abc import Iterator
from stat import S_IMODE, S_ISDIR

from treehold._errors import TreeholdError
from treehold._fs.protocol import FileSystem, Stat
from treehold._observe.rules import Coverage, Rules, Verdict
from treehold._store.entries import LINK_MODE, Cover, Entry, Kind, kind_of
from treehold._store.intake import Intake
from treehold._store.objects import CHUNK
from treehold._text.encoding import is_text

MAX_KEPT_ASIDE = 256 << 10
GONE = frozenset({errno.ENOENT, errno.ENOTDIR, errno.ELOOP})
"""What was at a path, or above it, has been removed or replaced."""
OUR_FAULT = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOMEM})
"""These say nothing about the entry, so it must not be written off as unreadable."""

_ATTEMPTS = 3
_COVERS = {Verdict.REPOSITORY: Cover.REPOSITORY, Verdict.STORE: Cover.STORE}


def stat_or_none(filesystem: FileSystem, path: str) -> Stat | None:
    try:
        return filesystem.stat(path)
    except OSError as error:
        if error.errno in GONE:
            return None
        raise


def read_chunks(filesystem: FileSystem, path: str, size: int) -> Iterator[bytes]:
    """A file that was `size` long, with one byte more if it has grown."""
    for offset in range(0, size + 1, CHUNK):
        chunk = filesystem.read(path, offset, min(CHUNK, size + 1 - offset))
        if chunk:
            yield chunk
        if len(chunk) < CHUNK:
            return


class Capture:
    def __init__(self, filesystem: FileSystem, coverage: Coverage, intake: Intake) -> None:
        self._filesystem = filesystem
        self._coverage = coverage
        self._intake = intake

    def entry(
        self, path: str, found: Stat, rules: Rules, unchanged: Entry | None = None
    ) -> tuple[Entry | None, Verdict]:
        """The entry at `path`, None if it has gone. A directory that is to be entered comes back shallow.

        `unchanged` is the entry that the same fingerprint gave before.
        """
        for attempts_left in reversed(range(_ATTEMPTS)):
            verdict = self._coverage.judge(rules, path, S_ISDIR(found.mode))
            try:
                entry = self._attempt(
                    path,
                    found,
                    verdict,
                    rules.mount.options.max_file_size,
                    unchanged,
                    insist=not attempts_left,
                )
                if entry is not None:
                    return entry, verdict
            except OSError as error:
                if isinstance(error, TreeholdError) or error.errno in OUR_FAULT:
                    raise
                if error.errno not in GONE and error.errno not in (errno.EISDIR, errno.EINVAL):
                    break
            # It changed while we looked.
            try:
                again = stat_or_none(self._filesystem, path)
            except OSError:
                break
            if again is None:
                return None, verdict
            found, unchanged = again, None
        return self.omitted(path, found, Cover.UNREADABLE), verdict

    def omitted(self, path: str, found: Stat, cover: Cover) -> Entry:
        kind = kind_of(found.mode)
        try:
            identity = self._filesystem.identify(path)
        except OSError:
            identity = ""
        if kind is not Kind.FILE or cover in _COVERS.values():
            return Entry(kind, S_IMODE(found.mode), cover=cover, identity=identity)
        return Entry(kind, S_IMODE(found.mode), found.size, b"", cover, None, identity, found.mtime_ns)

    def _attempt(
        self,
        path: str,
        found: Stat,
        verdict: Verdict,
        limit: int | None,
        unchanged: Entry | None,
        *,
        insist: bool,
    ) -> Entry | None:
        kind, mode = kind_of(found.mode), S_IMODE(found.mode)
        fits = limit is None or found.size <= limit
        if verdict > Verdict.FORCED:
            if verdict is Verdict.ASIDE and kind is Kind.FILE and fits and found.size <= MAX_KEPT_ASIDE:
                return self._aside(path, found, unchanged, insist=insist)
            return self.omitted(path, found, _COVERS.get(verdict, Cover.IGNORED))
        if kind is Kind.DIRECTORY:
            return Entry(kind, mode)
        if kind is Kind.SPECIAL:
            return self.omitted(path, found, Cover.SPECIAL if found.mode else Cover.UNREADABLE)
        if kind is Kind.FILE and not fits:
            return self.omitted(path, found, Cover.OVERSIZE)
        if unchanged is not None and unchanged.id:
            return unchanged.with_cover(None)
        if self._coverage.room is not None and found.size > self._coverage.room:
            return self.omitted(path, found, Cover.NO_ROOM)
        if kind is Kind.SYMLINK:
            target = os.fsencode(self._filesystem.read_link(path))
            return Entry(kind, LINK_MODE, len(target), self._intake.add(target))
        if found.size < CHUNK:
            data = self._filesystem.read(path, 0, found.size + 1)
            size, is_steady = len(data), len(data) == found.size
            id = self._intake.add(data)
        else:
            id, size = self._intake.add_chunks(read_chunks(self._filesystem, path, found.size))
            is_steady = self._filesystem.stat(path) == found
        return Entry(kind, mode, size, id) if is_steady or insist else None

    def _aside(self, path: str, found: Stat, unchanged: Entry | None, *, insist: bool) -> Entry | None:
        if unchanged is not None and unchanged.cover is Cover.KEPT_ASIDE:
            return unchanged
        data = self._filesystem.read(path, 0, found.size + 1)
        if len(data) != found.size and not insist:
            return None
        if not is_text(data):
            return self.omitted(path, found, Cover.IGNORED)
        return Entry(Kind.FILE, S_IMODE(found.mode), len(data), self._intake.add(data), Cover.KEPT_ASIDE)
