"""Which version of each file the model has seen."""

import contextlib
import threading
from collections.abc import Generator
from typing import NamedTuple

from treehold import ChangeSet, Conversation, Kind, Transaction, TreeholdError, Workspace
from treehold._instructions.conversation import conversation_state
from treehold._results.file_change import sides_of
from treehold._workspace.internal import context_of

Files = Workspace | Transaction
_WATCHED = 50
_MAX_WATCHED_SIZE = 1 << 20


class _Read(NamedTuple):
    named: str
    """As the model knows it, which may be through a link."""
    version: str
    size: int
    message: int
    event: int
    """The conversation's last, at the time."""
    told: str | None = ""
    """The later version that the model has been given notice of."""


class ReadTracker:
    """Its paths have their links expanded."""

    def __init__(self, conversation: Conversation | None) -> None:
        self.changing = threading.RLock()
        """Held from planning a change until what it did has been noted."""
        self._conversation = conversation
        self._reads: dict[str, _Read] = {}

    def note(self, path: str, version: str, size: int, named: str | None = None) -> None:
        state = None if self._conversation is None else conversation_state(self._conversation)
        self._reads.pop(path, None)
        self._reads[path] = _Read(
            named or path, version, size, state.message if state else 0, state.last if state else 0
        )

    def forget(self, path: str) -> None:
        self._reads.pop(path, None)

    def versions(self) -> dict[str, str]:
        return {path: read.version for path, read in self._current().items()}

    def follow(self, changes: ChangeSet, *, wrote_the_new: bool) -> None:
        """The model knows what its own change made of a version that it knew, wherever that is now."""
        known, listed = self._current(), (*changes, *changes.kept_aside)
        sides = [(each, known.get(each.moved_from or each.path)) for each in listed]
        unseen = {
            before.id
            for each, read in sides
            if (before := sides_of(each)[0]) and not (read and read.version == before.id.hex())
        }
        for change in listed:
            if change.moved_from or sides_of(change)[1] is None:
                self.forget(change.moved_from or change.path)
        for change, read in sides:
            before, after = sides_of(change)
            if after is None or after.kind is not Kind.FILE:
                continue
            knew = wrote_the_new if before is None else read is not None and read.version == before.id.hex()
            # What was moved over a file that it knew may be one that it did not.
            if knew and (after.id not in unseen or not after.size):
                named = read.named if read and not change.moved_from else None
                self.note(change.path, after.id.hex(), after.size, named)

    def outside_changes(self, files: Files) -> Generator[tuple[str, str], None, None]:
        """Among the files that were read last. Each change is told once: when the next is asked for."""
        if not self.changing.acquire(blocking=False):
            return
        try:
            for path, read in list(self._current().items())[: -_WATCHED - 1 : -1]:
                if read.size > _MAX_WATCHED_SIZE or not context_of(files).authorizer.may_show(path):
                    continue
                try:
                    now = files.info(path).version
                except (FileNotFoundError, NotADirectoryError):
                    now = None
                except TreeholdError:
                    continue
                if now not in (read.version, read.told):
                    yield read.named, "deleted" if now is None else "changed"
                    self._reads[path] = read._replace(told=now)
        finally:
            self.changing.release()

    def _current(self) -> dict[str, _Read]:
        reads = dict(self._reads)
        for revert in () if self._conversation is None else conversation_state(self._conversation).reverts:
            for path, read in list(reads.items()):
                if revert.number > read.event and revert.message < read.message:
                    del reads[path]
                    self.forget(path)
        return reads


def version_of(files: Files, path: str) -> str | None:
    with contextlib.suppress(TreeholdError):
        return files.info(path).version
    return None
