"""A conversation's state, which is rebuilt by replaying its log of events."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from treehold._instructions.files import InstructionFile
from treehold._paths.names import ROOT, parent, self_and_ancestors
from treehold._store.tables.conversations import EventKind, EventRow

REACHED = "reached"
"""The kind of event for a further name of a file that has been discovered."""
READ = "read"
"""The kind of row that says which version of a file a toolbox has shown its model, or that it knows of none."""
SOURCES = "sources"
"""The kind of row that says where links led, for the files of the next row. The two are written together."""


@dataclass
class ConversationState:
    """The result of a conversation's events so far.

    Threads share a state without a lock, so `replay` is called only on one that is not yet shared.
    """

    directory: str = ROOT
    """Where the conversation works."""
    message: int = 0
    """The message of the transcript that new events belong to."""
    discovered: dict[str, EventRow] = field(default_factory=dict)
    """The event that discovered each file since the last move, by the file's path."""
    discovered_directories: tuple[str, ...] = ()
    """The directory of each discovered file, and of each further name of one."""
    baseline: str | None = None
    """The text for the system prompt, or None if it must be made afresh."""
    baseline_files: dict[str, InstructionFile] = field(default_factory=dict)
    """The files that `baseline` was made from."""
    told: dict[str, InstructionFile] = field(default_factory=dict)
    """The files that are in force, as far as the model has been told."""
    last_read: dict[str, InstructionFile] = field(default_factory=dict)
    """Each file as it was last read, for use while it cannot be read."""
    reverts: list[EventRow] = field(default_factory=list)
    """The events that reverted the conversation."""
    last_event: int = 0
    """The number of the last event, or 0 if there is none."""

    @property
    def directories(self) -> list[str]:
        """The directories whose files are in force: from the root to `directory`, then the discovered."""
        from_root = reversed(list(self_and_ancestors(self.directory)))
        return [*from_root, *self.discovered_directories]

    def copy(self) -> "ConversationState":
        """Return a state on which more events can be replayed without changing this one."""
        return dataclasses.replace(
            self, discovered=dict(self.discovered), last_read=dict(self.last_read), reverts=list(self.reverts)
        )

    def replay(self, events: Iterable[EventRow]) -> None:
        """Bring the state up to date with further events."""
        for event, files in with_files(events):
            self.last_event = event.number
            if event.kind == EventKind.AT:
                self.message = event.message
            elif event.kind == EventKind.REVERTED:
                self.message = event.message
                self.reverts.append(event)
            elif event.kind == EventKind.MOVED:
                self.directory = event.directory
                self.discovered = {}
                self.discovered_directories = ()
                self._forget_told()
            elif event.kind == EventKind.COMPACTED:
                self._forget_told()
            elif event.kind == EventKind.BASELINE:
                self._set_told(files)
                self.baseline = event.text
                self.baseline_files = files
            elif event.kind == EventKind.TOLD:
                self._set_told(files)
            elif event.kind in (EventKind.DISCOVERED, REACHED) and event.directory == self.directory:
                self._add_discovery(event, files)

    def _forget_told(self) -> None:
        self.baseline = None
        self.told = {}

    def _set_told(self, files: dict[str, InstructionFile]) -> None:
        """Note what the model was told. The log leaves out content that is the same as the last time."""
        self.told = {
            path: file._replace(content=file.content or self.told.get(path, file).content or "")
            for path, file in files.items()
        }
        self.last_read = dict(self.told)

    def _add_discovery(self, event: EventRow, files: dict[str, InstructionFile]) -> None:
        for path, file in files.items():
            self.discovered_directories += (parent(path),)
            self.last_read.setdefault(path, file)
            if event.kind == EventKind.DISCOVERED:
                self.discovered.setdefault(path, event)


def with_files(events: Iterable[EventRow]) -> Iterator[tuple[EventRow, dict[str, InstructionFile]]]:
    """Yield each event with its files by path. A `SOURCES` row is folded into the event that follows it."""
    sources: dict[str, str | None] = {}
    for event in events:
        if event.kind == SOURCES:
            sources = event.files
            continue
        # A discovery is about one file, and has that file's real path as its text.
        real_path = event.text if event.kind in (EventKind.DISCOVERED, REACHED) else ""
        files = {
            path: InstructionFile(path, content, sources.get(path) or real_path)
            for path, content in event.files.items()
        }
        yield event, files
        sources = {}
