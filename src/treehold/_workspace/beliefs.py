"""A conversation's state, which is nothing but its events added up."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from treehold._paths.names import ROOT, parent, upward
from treehold._store.conversations import EventRow, Happening


@dataclass
class Beliefs:
    directory: str = ROOT
    message: int = 0
    discovered: dict[str, EventRow] = field(default_factory=dict)
    baseline: EventRow | None = None
    told: dict[str, str] = field(default_factory=dict)
    """What the model holds to be in force."""
    known: dict[str, str] = field(default_factory=dict)
    """The last content that was read of each file."""
    reverts: list[EventRow] = field(default_factory=list)
    last: int = 0
    """The number of the last event."""

    @property
    def directories(self) -> list[str]:
        return [*reversed(list(upward(self.directory))), *map(parent, self.discovered)]

    def add(self, events: Iterable[EventRow]) -> None:
        for event in events:
            self.last = event.number
            if event.kind in (Happening.AT, Happening.REVERTED):
                self.message = event.message
                self.reverts += [event] * (event.kind == Happening.REVERTED)
            elif event.kind == Happening.MOVED:
                self.directory, self.discovered, self.baseline, self.told = event.directory, {}, None, {}
            elif event.kind == Happening.COMPACTED:
                self.baseline, self.told = None, {}
            elif event.kind in (Happening.BASELINE, Happening.TOLD):
                self.told = {path: text or self.told.get(path, "") for path, text in event.files.items()}
                self.known = {path: self.known[path] for path in self.known if path in self.told} | self.told
                self.baseline = event if event.kind == Happening.BASELINE else self.baseline
            elif event.kind == Happening.DISCOVERED and event.directory == self.directory:
                for path, text in event.files.items():
                    self.discovered.setdefault(path, event)
                    self.known.setdefault(path, text or "")
