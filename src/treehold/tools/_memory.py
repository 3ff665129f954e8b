"""Which version of each file the model has seen."""

import contextlib
import threading
from collections.abc import Generator
from typing import NamedTuple

from treehold import ChangeSet, Conversation, Transaction, TreeholdError, Workspace

Files = Workspace | Transaction
_WATCHED = 50
_MAX_WATCHED_SIZE = 1 << 20


class _Read(NamedTuple):
    version: str
    size: int
    message: int
    event: int
    """The conversation's last, at the time."""
    told: str | None = ""
    """The later version that the model has been given notice of."""


class Memory:
    def __init__(self, conversation: Conversation | None) -> None:
        self.changing = threading.RLock()
        """Held from planning a change until what it did has been noted."""
        self._conversation = conversation
        self._reads: dict[str, _Read] = {}

    def note(self, path: str, version: str, size: int) -> None:
        state = None if self._conversation is None else self._conversation._beliefs()
        self._reads.pop(path, None)
        self._reads[path] = _Read(version, size, state.message if state else 0, state.last if state else 0)

    def forget(self, path: str) -> None:
        self._reads.pop(path, None)

    def version(self, path: str) -> str | None:
        return read.version if (read := self._current().get(path)) else None

    def follow(self, files: Files, changes: ChangeSet) -> None:
        """The model knows what its own edit made of a version that it knew, and a file that it added."""
        known = self._current()
        became = {
            each._before.id.hex(): each for each in changes if each._before and each._after and each._after.id
        }
        for path, read in known.items():
            if (change := became.get(read.version)) and change._after:
                place = change.path if change.moved_from == path else path
                if version_of(files, place) == change._after.id.hex():
                    self.forget(path)
                    self.note(place, change._after.id.hex(), change._after.size)
        for change in changes:
            if change._after is None:
                self.forget(change.path)
            elif change._before is None and change._after.id:
                self.note(change.path, change._after.id.hex(), change._after.size)

    def outside_changes(self, files: Files) -> Generator[tuple[str, str], None, None]:
        """Among the files that were read last. Each change is told once: when the next is asked for."""
        if not self.changing.acquire(blocking=False):
            return
        try:
            for path, read in list(self._current().items())[: -_WATCHED - 1 : -1]:
                if read.size > _MAX_WATCHED_SIZE or not files._core.gate.may_show(path):
                    continue
                if (now := version_of(files, path)) not in (read.version, read.told):
                    yield path, "deleted" if now is None else "changed"
                    self._reads[path] = read._replace(told=now)
        finally:
            self.changing.release()

    def _current(self) -> dict[str, _Read]:
        reads = dict(self._reads)
        for revert in () if self._conversation is None else self._conversation._beliefs().reverts:
            for path, read in list(reads.items()):
                if revert.number > read.event and revert.message < read.message:
                    del reads[path]
                    self.forget(path)
        return reads


def version_of(files: Files, path: str) -> str | None:
    with contextlib.suppress(TreeholdError):
        return files.info(path).version
    return None
