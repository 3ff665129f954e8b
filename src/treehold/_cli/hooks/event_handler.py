"""Where a hook event is handled: `EventHandler.handle` turns an agent's events into steps.

Each turn of the agent is one step. The step records only while one of the turn's tools is running, so
what the person edits between two tools is no part of it.

- `PROMPT` ends the conversation's last turn, and begins a new one.
- `BEFORE_TOOL` starts a recording for the tool. The turn's first tool makes the step.
- `AFTER_TOOL` ends that tool's recording.
- `STOP`, `INTERRUPT` and `END` end the turn.
"""

import contextlib
import contextvars
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treehold import Step, TreeholdError, Workspace
from treehold._cli.hooks.agents import AFTER_TOOL, BEFORE_TOOL, END, INTERRUPT, PROMPT
from treehold._cli.hooks.tool_paths import named_files

_MAX_LABEL_LENGTH = 200
_MAX_SAVED_TURNS = 100

_Payload = dict[str, Any]
"""The agent's own JSON for an event, to which the client has added `agent`, `event` and `cwd`."""


class _ToolCall:
    """One call of a tool, whose recording stays open from its `BEFORE_TOOL` event to its `AFTER_TOOL` event."""

    def __init__(self, key: str) -> None:
        self.key = key
        # The library nests a recording in the one that is open in the same `contextvars` context. So each
        # call gets its own, or the next conversation's step would be taken for a part of this one.
        self._context = contextvars.Context()
        self._recording = contextlib.ExitStack()

    def start(self, recording: contextlib.AbstractContextManager[Step]) -> Step:
        """Enter what `Workspace.record` returned, and return its step."""
        return self._context.run(self._recording.enter_context, recording)

    def finish(self) -> None:
        """End the recording, which adds what has changed since `start` to the step."""
        self._context.run(self._recording.close)


@dataclass
class _Turn:
    """All that an agent does for one prompt."""

    label: str
    step_id: str | None = None
    """None until a tool has run."""
    is_over: bool = False
    running_calls: list[_ToolCall] = field(default_factory=list)
    """Oldest first."""

    def finish_call(self, call: _ToolCall) -> None:
        """End the recording of a running call."""
        self.running_calls.remove(call)
        call.finish()


class EventHandler:
    """The latest turn of each conversation on one root. Only one thread may use it."""

    def __init__(self, workspace: Workspace, root: str, state_file: Path) -> None:
        """Go on with the turns that an earlier watcher left unfinished in `state_file`."""
        self._workspace = workspace
        self._root = root
        self._state_file = state_file
        self._saved_state = ""
        self._turns_by_author = _load_turns(state_file)

    @property
    def is_recording(self) -> bool:
        """Whether any conversation has a tool running."""
        return any(turn.running_calls for turn in self._turns_by_author.values())

    def handle(self, payload: _Payload) -> None:
        """Handle one event. The agent waits meanwhile, so a tool starts only once the tree has been saved."""
        author = f"{payload['agent']}:{payload.get('session_id') or 'unknown'}"
        event = payload["event"]
        turn = self._turns_by_author.setdefault(author, _Turn("a turn whose prompt was missed"))
        try:
            if event == BEFORE_TOOL:
                self._before_tool(turn, author, payload)
            elif event == AFTER_TOOL:
                self._after_tool(turn, payload)
            else:
                self._end_turn(turn, author, payload)
        finally:
            self._save_unfinished_turns()

    def close(self) -> None:
        """End every recording that is still open."""
        for turn in self._turns_by_author.values():
            self._abandon_running_calls(turn)

    def _before_tool(self, turn: _Turn, author: str, payload: _Payload) -> None:
        """Start a recording in the turn's step, saving the files that the tool names."""
        call = _ToolCall(_call_key(payload))
        files = named_files(payload.get("tool_input"), payload["cwd"], self._root)

        def record_in(step_id: str | None) -> Step:
            return call.start(
                self._workspace.record(
                    author=author, label=turn.label, step=step_id, save=files, protect=True
                )
            )

        try:
            step = record_in(turn.step_id)
        except TreeholdError:
            if turn.step_id is None:
                raise
            # A compaction may have dropped the turn's step, so make a new one.
            step = record_in(None)
        turn.step_id = step.id
        turn.running_calls.append(call)

    def _after_tool(self, turn: _Turn, payload: _Payload) -> None:
        """End the recording of the call that has finished, if it has one."""
        key = _call_key(payload)
        candidates = [call for call in turn.running_calls if call.key == key]
        if not candidates and not payload.get("tool_use_id"):
            # The call is known only by its input, which another hook may have rewritten. Take the oldest.
            candidates = turn.running_calls
        if candidates:
            turn.finish_call(candidates[0])

    def _end_turn(self, turn: _Turn, author: str, payload: _Payload) -> None:
        """End a turn, and begin the next one if the event is a prompt."""
        event = payload["event"]
        turn.is_over = True
        if event in (PROMPT, END):
            # Deleting before adding keeps the turns in the order in which they began.
            del self._turns_by_author[author]
        if event == PROMPT:
            self._turns_by_author[author] = _Turn(_label_for(payload))
        if event == INTERRUPT and turn.running_calls:
            # The newest call was stopped just now, so all that it recorded is its own.
            turn.finish_call(turn.running_calls[-1])
        self._abandon_running_calls(turn)

    def _abandon_running_calls(self, turn: _Turn) -> None:
        """End the recordings of calls whose end was never reported, and mark their step as uncertain.

        Such a call was interrupted or refused, and nobody knows when. So the step may hold the person's edits.
        """
        calls = turn.running_calls
        turn.running_calls = []
        with contextlib.ExitStack() as finishing:
            for call in calls:
                finishing.callback(call.finish)
            if calls and turn.step_id is not None:
                self._workspace.abandon(turn.step_id)

    def _save_unfinished_turns(self) -> None:
        """Write the state file, so that the next watcher can go on if this one is killed or exits."""
        unfinished = [
            (author, turn.label, turn.step_id)
            for author, turn in self._turns_by_author.items()
            if not turn.is_over
        ]
        state = json.dumps(unfinished[-_MAX_SAVED_TURNS:])
        if state != self._saved_state:
            with contextlib.suppress(OSError):
                self._state_file.write_text(state)
                self._saved_state = state


def _load_turns(state_file: Path) -> dict[str, _Turn]:
    """Return the saved turns by their authors, or none if the file is missing or damaged."""
    try:
        saved = json.loads(state_file.read_bytes())
        return {author: _Turn(label, step_id) for author, label, step_id in saved}
    except (OSError, ValueError, TypeError):
        return {}


def _call_key(payload: _Payload) -> str:
    """Return what pairs a call's two events: its id, or its tool and input if the agent gives no id."""
    if call_id := payload.get("tool_use_id"):
        return str(call_id)
    return json.dumps([payload.get("tool_name"), payload.get("tool_input")])


def _label_for(payload: _Payload) -> str:
    """Return the start of the prompt, on one line."""
    words = str(payload.get("prompt") or "").split()
    return " ".join(words)[:_MAX_LABEL_LENGTH] or "a turn"
