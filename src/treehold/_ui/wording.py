"""The words that pages use for treehold's values."""

import re
import zlib
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from treehold import ConflictError, ConflictKind, Reason, Step
from treehold._authors import short_name

HIDDEN_FILE = "This file is ignored and may hold secrets, so its content is never shown."
INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\u200b\u2028\u2029\u202a-\u202e\u2066-\u2069\ufeff]")
"""These would hide text or reorder it, so they are shown by their numbers."""

_HUES = 6
_REASONS = {
    Reason.UNRECOVERABLE: "lost: it was never saved",
    Reason.IGNORED: "ignored, and not saved",
    Reason.OVERSIZE: "too large to save",
    Reason.OVER_BUDGET: "over the budget for ignored data",
    Reason.REBUILDABLE: "rebuildable, and not saved",
    Reason.REPOSITORY: "a repository's own data",
    Reason.CONFLICT: "it conflicts with a later change",
    Reason.UNCERTAIN: "the change may be somebody else's",
    Reason.IN_USE: "another program has it open",
    Reason.NOT_EMPTY: "it holds other files now",
    Reason.ONLY_COPY: "it may be the only copy of something unsaved",
}
_CONFLICTS = {
    ConflictKind.BOTH_MODIFIED: "both sides changed the same part",
    ConflictKind.BOTH_CREATED: "both sides created it",
    ConflictKind.MODIFIED_AND_DELETED: "one side changed it, and the other deleted it",
    ConflictKind.STRUCTURAL: "one side removed a directory in which the other has changes",
    ConflictKind.IN_USE: "another program has it open",
    ConflictKind.MARKERS: "it still has conflict markers",
}


def visible(text: str) -> str:
    """Return a name or a prompt with a number in place of each character that would hide or reorder text."""
    return INVISIBLE.sub(lambda match: f"<U+{ord(match[0]):04X}>", text.replace("\r\n", "\n"))


def plural(count: int, noun: str) -> str:
    """Return a count with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    """Return one of treehold's messages with a capital letter."""
    return text[:1].upper() + text[1:]


def step_title(step: Step) -> str:
    """Return a step's prompt or command, or else its kind."""
    return step.label or sentence(step.kind.value)


def reason_text(reason: Reason) -> str:
    """Return why a path was passed over."""
    return _REASONS.get(reason, reason.value.replace("_", " "))


def conflict_text(kind: ConflictKind) -> str:
    """Return how two changes conflict."""
    return _CONFLICTS.get(kind, "it has changed since")


def conflict_lines(error: ConflictError) -> list[str]:
    """Return a line for each path that is in conflict."""
    return [f"{conflict.path}: {conflict_text(conflict.kind)}" for conflict in error.conflicts]


def _day(time: datetime) -> str:
    day = time.astimezone().date()
    age = (date.today() - day).days
    return {0: "Today", 1: "Yesterday"}.get(age, f"{day:%A}, {day.day} {day:%B %Y}")


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if round(count) < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


FILTERS: dict[str, Callable[..., Any]] = {
    "plural": plural,
    "sentence": sentence,
    "step_title": step_title,
    "reason": reason_text,
    "conflict": conflict_text,
    "short_name": short_name,
    "agent": lambda author: author.partition(":")[0],
    "day": _day,
    "clock": lambda time: f"{time.astimezone():%H:%M}",
    "size": _size,
    "hue": lambda author: zlib.crc32(author.encode("utf-8", "replace")) % _HUES,
}
"""The filters that templates can use."""
