"""From an agent's events to steps. A turn's step records only while one of its tools runs."""

import contextlib
import contextvars
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treehold import TreeholdError, Workspace
from treehold._cli.hooks.agents import AFTER, BEFORE, END, INTERRUPT, PROMPT
from treehold._cli.hooks.tool_paths import named_files

_MAX_LABEL = 200
_MAX_KEPT = 100

_Tool = tuple[str, contextvars.Context, contextlib.ExitStack]


@dataclass
class _Turn:
    label: str
    step: str | None = None
    is_over: bool = False
    tools: list[_Tool] = field(default_factory=list)


class Turns:
    def __init__(self, workspace: Workspace, root: str, file: Path) -> None:
        """`file` lets the next watcher go on with the turns that this one leaves unfinished."""
        self._workspace = workspace
        self._root = root
        self._file = file
        self._turns: dict[str, _Turn] = {}
        self._kept = ""
        with contextlib.suppress(OSError, ValueError, TypeError):
            self._turns = {
                author: _Turn(label, step) for author, label, step in json.loads(file.read_bytes())
            }

    @property
    def is_recording(self) -> bool:
        return any(turn.tools for turn in self._turns.values())

    def handle(self, payload: dict[str, Any]) -> None:
        author, event = f"{payload['agent']}:{payload.get('session_id') or 'unknown'}", payload["event"]
        turn = self._turns.setdefault(author, _Turn("a turn whose prompt was missed"))
        tool = str(
            payload.get("tool_use_id") or json.dumps([payload.get("tool_name"), payload.get("tool_input")])
        )
        try:
            if event == BEFORE:
                self._begin(turn, author, tool, payload)
            elif event == AFTER:
                # Another hook may have rewritten the input, which is all that some agents know a call by.
                same = [each for each in turn.tools if each[0] == tool]
                self._finish(turn, (same or turn.tools * (not payload.get("tool_use_id")))[:1])
            else:
                turn.is_over = True
                if event in (PROMPT, END):
                    del self._turns[author]
                if event == PROMPT:
                    self._turns[author] = _Turn(
                        " ".join(str(payload.get("prompt") or "").split())[:_MAX_LABEL] or "a turn"
                    )
                self._finish(turn, turn.tools[-1:] if event == INTERRUPT else [])
                self._end(turn)
        finally:
            self._keep()

    def close(self) -> None:
        for turn in self._turns.values():
            self._end(turn)

    def _begin(self, turn: _Turn, author: str, tool: str, payload: dict[str, Any]) -> None:
        named = named_files(payload.get("tool_input"), payload["cwd"], self._root)
        # A context of its own, or the next agent's step would be taken for a part of this one.
        context, ending = contextvars.Context(), contextlib.ExitStack()

        def record(step: str | None) -> str:
            recording = self._workspace.record(author=author, label=turn.label, step=step, save=named)
            return context.run(ending.enter_context, recording).id

        try:
            turn.step = record(turn.step)
        except TreeholdError:
            if turn.step is None:
                raise
            turn.step = record(None)  # a compaction may have dropped it
        turn.tools.append((tool, context, ending))

    def _finish(self, turn: _Turn, tools: list[_Tool]) -> None:
        for each in tools:
            turn.tools.remove(each)
            each[1].run(each[2].close)

    def _keep(self) -> None:
        unfinished = [
            (author, turn.label, turn.step) for author, turn in self._turns.items() if not turn.is_over
        ]
        if (text := json.dumps(unfinished[-_MAX_KEPT:])) != self._kept:
            with contextlib.suppress(OSError):
                self._file.write_text(text)
                self._kept = text

    def _end(self, turn: _Turn) -> None:
        """A tool that is still running by now was interrupted or refused, and nobody knows when."""
        tools, turn.tools = turn.tools, []
        with contextlib.ExitStack() as all_ending:
            for _, context, ending in tools:
                all_ending.callback(context.run, ending.close)
            if tools and turn.step is not None:
                self._workspace.abandon(turn.step)
