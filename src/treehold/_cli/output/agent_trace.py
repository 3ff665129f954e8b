"""Blame in the open Agent Trace format, version 0.1.0, which credits ranges of lines to conversations."""

import itertools
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from treehold import BlameLine
from treehold._agents.adapters import NAMES
from treehold._cli.output.terminal import Json


def agent_trace(path: str, lines: Sequence[BlameLine]) -> Json:
    """Return a trace record for one file, with a conversation for each step that has lines in it.

    Only a step that is known to be an agent's is credited to `ai`. Lines of no step are `unknown`, because an agent
    without hooks may have written them.
    """
    ranges: dict[str | None, list[Json]] = {}
    first_lines: dict[str | None, BlameLine] = {}
    for step, group in itertools.groupby(lines, key=lambda line: line.step):
        run = list(group)
        first_lines.setdefault(step, run[0])
        ranges.setdefault(step, []).append(
            {"start_line": run[0].line_number, "end_line": run[-1].line_number}
        )
    conversations = []
    for step, line in first_lines.items():
        is_agent = (line.author or "").partition(":")[0] in (*NAMES, "mcp", "agent")
        conversation: Json = {
            "contributor": {"type": "ai" if is_agent else "unknown"},
            "ranges": ranges[step],
        }
        if step is not None:
            conversation["url"] = f"treehold:{step}"
        conversations.append(conversation)
    steps = {step: {"author": line.author, "label": line.label} for step, line in first_lines.items() if step}
    return {
        "version": "0.1.0",
        "id": str(uuid.uuid4()),
        "timestamp": datetime.now(UTC).isoformat(),
        "tool": {"name": "treehold", "version": version("treehold")},
        "files": [{"path": path, "conversations": conversations}],
        "metadata": {"treehold": {"steps": steps}},
    }
