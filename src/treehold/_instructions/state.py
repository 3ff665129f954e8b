"""A conversation's state, which is nothing but its events added up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from treehold._instructions.files import File
from treehold._paths.names import ROOT, parent, self_and_ancestors
from treehold._store.tables.conversations import EventKind, EventRow

REACHED = "reached"
"""The kind of row for a further name of a file that has been discovered."""
SOURCES = "sources"
"""The kind of row that says where links led, for the files of the next row. The two are written together."""


@dataclass
class ConversationState:
    directory: str = ROOT
    message: int = 0
    discovered: dict[str, EventRow] = field(default_factory=dict)
    reached: tuple[str, ...] = ()
    """The directory of each discovery, and of each further name of one."""
    baseline: str | None = None
    in_baseline: dict[str, File] = field(default_factory=dict)
    told: dict[str, File] = field(default_factory=dict)
    """What the model holds to be in force."""
    known: dict[str, File] = field(default_factory=dict)
    """Each file as it was last read."""
    reverts: list[EventRow] = field(default_factory=list)
    last: int = 0
    """The number of the last event."""

    @property
    def directories(self) -> list[str]:
        return [*reversed(list(self_and_ancestors(self.directory))), *self.reached]

    def add(self, events: Iterable[EventRow]) -> None:
        for event, files in with_files(events):
            self.last = event.number
            if event.kind in (EventKind.AT, EventKind.REVERTED):
                self.message = event.message
                self.reverts += [event] * (event.kind == EventKind.REVERTED)
            elif event.kind == EventKind.MOVED:
                self.directory, self.discovered, self.baseline, self.told = event.directory, {}, None, {}
                self.reached = ()
            elif event.kind == EventKind.COMPACTED:
                self.baseline, self.told = None, {}
            elif event.kind in (EventKind.BASELINE, EventKind.TOLD):
                self.told = {
                    path: file._replace(content=file.content or self.told.get(path, file).content or "")
                    for path, file in files.items()
                }
                self.known = dict(self.told)
                if event.kind == EventKind.BASELINE:
                    self.baseline, self.in_baseline = event.text, files
            elif event.kind in (EventKind.DISCOVERED, REACHED) and event.directory == self.directory:
                for path, file in files.items():
                    self.reached += (parent(path),)
                    self.known.setdefault(path, file)
                    if event.kind == EventKind.DISCOVERED:
                        self.discovered.setdefault(path, event)


def with_files(events: Iterable[EventRow]) -> Iterator[tuple[EventRow, dict[str, File]]]:
    """Each event, and its files with where they were read from."""
    sources: dict[str, str | None] = {}
    for event in events:
        if event.kind == SOURCES:
            sources = event.files
            continue
        real = event.text if event.kind in (EventKind.DISCOVERED, REACHED) else ""
        yield event, {path: File(path, text, sources.get(path) or real) for path, text in event.files.items()}
        sources = {}
