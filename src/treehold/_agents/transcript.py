"""Finding the end of a tool call in the agent's transcript.

An agent sends no event when the person interrupts or refuses a tool, but it does write that down for its model.
"""

import contextlib
import json
import os

from treehold._agents.adapters import adapter_for
from treehold._agents.events import Event


class TranscriptReader:
    """Reads what is added to a transcript from the start of one call on."""

    def __init__(self, event: Event) -> None:
        self._path = event.transcript if event.call_id else ""
        self._call_id = event.call_id
        self._adapter = adapter_for(event.agent)
        self._position = os.path.getsize(self._path) if self.exists else 0

    @property
    def exists(self) -> bool:
        """Whether there is a transcript that could tell of the call's end."""
        return os.path.isfile(self._path)

    def outcome(self) -> str | None:
        """Return how the call has ended, or None if the lines that are new since the last call do not say."""
        if not self.exists:
            return None
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            file.seek(self._position)
            for line in file:
                if not line.endswith(b"\n"):
                    break  # The agent is still writing it.
                self._position += len(line)
                outcome = self._outcome_in(line)
                if outcome is not None:
                    return outcome
        return None

    def _outcome_in(self, line: bytes) -> str | None:
        if json.dumps(self._call_id).encode() not in line:
            return None
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError):
            return None
        return self._adapter.outcome_in(entry, self._call_id) if isinstance(entry, dict) else None
