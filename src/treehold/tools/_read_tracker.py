"""Tracking which version of each file the model has seen."""

import contextlib
import json
import threading
from collections.abc import Generator
from typing import NamedTuple

import msgspec

from treehold import ChangeSet, Conversation, Kind, Transaction, TreeholdError, Workspace
from treehold._instructions.conversation import conversation_state, log_read, logged_reads
from treehold._results.file_change import sides_of
from treehold._workspace.tool_support import context_of

Files = Workspace | Transaction

# Every call hashes the watched files to find outside changes, so they are few and small.
_MAX_WATCHED_FILES = 50
_MAX_WATCHED_SIZE = 1 << 20


class _Read(NamedTuple):
    """The model's latest read of one file."""

    named: str
    """The path as the model knows it, which may lead through a symlink."""
    version: str
    size: int
    message: int
    """The message that the conversation had reached at the time."""
    event: int
    """The number of the conversation's last event at the time."""
    reported_version: str | None = ""
    """The later version that the model has been told of: None for a deletion, and empty if there is none."""


class ReadTracker:
    """The versions of files that one model has seen. Its paths have their symlinks resolved.

    With a conversation they are kept in its log, so a later toolbox knows them too, even in a clone.

    Attributes:
        change_lock: Held from when a change is planned until `note_own_changes` has noted it, so that a
            concurrent call does not take it for an outside change.
    """

    def __init__(self, conversation: Conversation | None) -> None:
        self.change_lock = threading.RLock()
        self._conversation = conversation
        self._reads: dict[str, _Read] = {}
        """In the order in which they were made."""
        for event in () if conversation is None else logged_reads(conversation):
            for path, note in event.files.items():
                self._reads.pop(path, None)
                with contextlib.suppress(ValueError):  # The log may have come from a remote.
                    named, version, size = msgspec.convert(json.loads(note or "null"), tuple[str, str, int])
                    self._reads[path] = _Read(named, version, size, event.message, event.number)

    def note_read(self, path: str, version: str, size: int, *, named: str | None = None) -> None:
        """Note that the model has seen a version of a file, which it knows as `named`."""
        message = event = 0
        if self._conversation is not None:
            state = conversation_state(self._conversation)
            message = state.message
            event = state.last_event
            earlier = self._valid_reads().get(path)
            if earlier is None or (earlier.named, earlier.version) != (named or path, version):
                log_read(self._conversation, path, json.dumps([named or path, version, size]))
        self._reads.pop(path, None)  # This moves it to the end.
        self._reads[path] = _Read(named or path, version, size, message, event)

    def forget(self, path: str) -> None:
        """Forget that the model has seen a file."""
        if self._reads.pop(path, None) is not None and self._conversation is not None:
            log_read(self._conversation, path, None)

    def versions(self) -> dict[str, str]:
        """Return the version of each file that the model has seen."""
        return {path: read.version for path, read in self._valid_reads().items()}

    def note_own_changes(self, changes: ChangeSet, *, knows_new_files: bool) -> None:
        """Note the model's own changes. If it knew a file's old version, it knows the new one, wherever that is.

        With `knows_new_files`, it also knows the files that were added, because it supplied their content.
        """
        reads = self._valid_reads()
        all_changes = (*changes, *changes.kept_aside)
        unread_ids = set()
        for change in all_changes:
            old_path = change.moved_from or change.path
            before, after = sides_of(change)
            if before is not None and not _is_read_of(reads.get(old_path), before.id):
                unread_ids.add(before.id)
            if change.moved_from or after is None:
                self.forget(old_path)

        for change in all_changes:
            before, after = sides_of(change)
            if after is None or after.kind is not Kind.FILE:
                continue
            read = reads.get(change.moved_from or change.path)
            knew_before = knows_new_files if before is None else _is_read_of(read, before.id)
            # A file that the model has not read may have been moved over one that it has.
            has_unread_content = after.size > 0 and after.id in unread_ids
            if knew_before and not has_unread_content:
                named = read.named if read and not change.moved_from else None
                self.note_read(change.path, after.id.hex(), after.size, named=named)

    def outside_changes(self, files: Files) -> Generator[tuple[str, str], None, None]:
        """Yield each recently read file that is now different, with `"changed"` or `"deleted"`.

        Each change is reported once. It counts as reported only when the caller asks for the next one, so
        a caller that has no room for it can stop. Nothing is yielded while another thread makes a change.
        """
        if not self.change_lock.acquire(blocking=False):
            return
        try:
            latest_reads = list(self._valid_reads().items())[-_MAX_WATCHED_FILES:]
            for path, read in reversed(latest_reads):
                if read.size > _MAX_WATCHED_SIZE or not context_of(files).authorizer.may_show(path):
                    continue
                try:
                    version = files.info(path).version
                except (FileNotFoundError, NotADirectoryError):
                    version = None
                except TreeholdError:
                    continue
                if version not in (read.version, read.reported_version):
                    yield read.named, "deleted" if version is None else "changed"
                    self._reads[path] = read._replace(reported_version=version)
        finally:
            self.change_lock.release()

    def _valid_reads(self) -> dict[str, _Read]:
        """Return a copy of the reads, after forgetting those in messages that have since been reverted."""
        reads = dict(self._reads)
        if self._conversation is None:
            return reads
        for revert in conversation_state(self._conversation).reverts:
            for path, read in list(reads.items()):
                if revert.number > read.event and revert.message < read.message:
                    del reads[path]
                    self._reads.pop(path, None)
        return reads


def _is_read_of(read: _Read | None, content_id: bytes) -> bool:
    return read is not None and read.version == content_id.hex()
