"""From an agent's events to steps. A turn's step records only while one of its tools runs."""

import contextlib
import contextvars
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treehold import Workspace
from treehold._cli.hooks.agents import AFTER, BEFORE, PROMPT

_MAX_LABEL = 200
_MAX_NAMED = 200
_PATH_KEYS = ("file_path", "path", "notebook_path", "absolute_path")
_IN_A_PATCH = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$", re.M)
_WORD = re.compile(r"""'([^']+)'|"([^"]+)"|([^\s'"<>|;&()=]+)""")


@dataclass
class _Turn:
    label: str
    step: str | None = None
    tools: list[tuple[str, contextvars.Context, contextlib.ExitStack]] = field(default_factory=list)


class Turns:
    def __init__(self, workspace: Workspace, root: str) -> None:
        self._workspace = workspace
        self._root = root
        self._turns: dict[str, _Turn] = {}

    @property
    def is_recording(self) -> bool:
        return any(turn.tools for turn in self._turns.values())

    def handle(self, payload: dict[str, Any]) -> None:
        author, event = f"{payload['agent']}:{payload.get('session_id') or 'unknown'}", payload["event"]
        turn = self._turns.setdefault(author, _Turn("a turn whose prompt was missed"))
        tool = str(
            payload.get("tool_use_id") or json.dumps([payload.get("tool_name"), payload.get("tool_input")])
        )
        if event == BEFORE:
            self._begin(turn, author, tool, payload)
        elif event == AFTER:
            # Another hook may have rewritten the input, which is all that some agents know a call by.
            same = [each for each in turn.tools if each[0] == tool] or turn.tools * (
                "tool_use_id" not in payload
            )
            for each in same[:1]:
                turn.tools.remove(each)
                each[1].run(each[2].close)
        else:
            self._end(turn)
            if event == PROMPT:
                self._turns[author] = _Turn(
                    " ".join(str(payload.get("prompt") or "").split())[:_MAX_LABEL] or "a turn"
                )

    def close(self) -> None:
        for turn in self._turns.values():
            self._end(turn)

    def _begin(self, turn: _Turn, author: str, tool: str, payload: dict[str, Any]) -> None:
        named = [
            path
            for path in _named(payload.get("tool_input"), payload["cwd"])
            if path.is_relative_to(self._root)
        ]
        # A context of its own, or the next agent's step would be taken for a part of this one.
        context, ending = contextvars.Context(), contextlib.ExitStack()
        recording = self._workspace.record(
            author=author, label=turn.label, step=turn.step, save=named[:_MAX_NAMED]
        )
        turn.step = None  # if a compaction has dropped it, the next tool begins another
        turn.step = context.run(ending.enter_context, recording).id
        turn.tools.append((tool, context, ending))

    def _end(self, turn: _Turn) -> None:
        """A tool that is still running by now was interrupted or refused, and nobody knows when."""
        tools, turn.tools = turn.tools, []
        with contextlib.ExitStack() as all_ending:
            for _, context, ending in tools:
                all_ending.callback(context.run, ending.close)
            if tools and turn.step is not None:
                self._workspace.abandon(turn.step)


def _named(given: object, cwd: str, key: str = "") -> Iterator[Path]:
    """The paths in a tool's input; of a command, each word that is a file."""
    if isinstance(given, dict | list):
        for name, each in given.items() if isinstance(given, dict) else ((key, each) for each in given):
            yield from _named(each, cwd, name)
    elif isinstance(given, str) and "\0" not in given:
        names = [given] if key in _PATH_KEYS else _IN_A_PATCH.findall(given)
        if not names and key in ("", "command", "cmd"):
            words = ("".join(groups) for groups in _WORD.findall(given[:20_000]))
            names = [word for word in words if os.path.isfile(os.path.join(cwd, word))]
        yield from (Path(os.path.realpath(os.path.join(cwd, name))) for name in names)
