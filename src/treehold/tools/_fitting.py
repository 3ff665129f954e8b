"""Measuring a result, and writing names, remarks and skipped paths so that they fit its budget."""

import bisect
import json
from collections.abc import Callable, Container, Iterable
from typing import Any

from treehold import Reason, Skipped
from treehold.tools._definitions import Json
from treehold.tools._results import ToolResult

_ENVELOPE_BYTES = 200
"""The room that is kept for the protocol's own fields around a result."""
_MAX_EXAMPLES = 4
_REMARK_OVERHEAD = 16


def size_of(result: ToolResult, *, both_forms: bool) -> int:
    """Return the most bytes that sending a result can take: its size as JSON with every escape.

    With `both_forms`, the data and the text are both counted. Otherwise only the longer one is.
    An image has a budget of its own.
    """
    form_sizes = (len(json.dumps(result.data)), len(json.dumps(result.text)))
    return _ENVELOPE_BYTES + (sum(form_sizes) if both_forms else max(form_sizes))


def largest_fitting(limit: int, fits: Callable[[int], bool]) -> int:
    """Return the largest number from 0 to `limit` that fits, or -1 if none does."""
    if fits(limit):
        return limit
    first_too_large = bisect.bisect_left(range(limit), True, key=lambda number: not fits(number))
    return first_too_large - 1


def clip(text: str, max_bytes: int) -> str:
    """Return the start of a text, of at most `max_bytes` in UTF-8 and with only whole characters."""
    return text.encode("utf-8", "backslashreplace")[:max_bytes].decode("utf-8", "ignore")


def encodable(value: Any) -> Any:
    """Return a JSON value with its lone surrogates escaped. They stand for bytes of names that are not UTF-8."""
    if isinstance(value, dict):
        return {key: encodable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encodable(item) for item in value]
    if isinstance(value, str):
        return str(value).encode("utf-8", "backslashreplace").decode()
    return value


def printable(name: str) -> str:
    """Return a path or a label for use in a line of text, quoted if it has a character such as a newline."""
    return name if name.isprintable() else json.dumps(name)


def describe_skipped(
    skipped: Iterable[Skipped], budget: int, known_binaries: Container[str] = ()
) -> tuple[Json, list[str]]:
    """Return the fields and the lines that sum up what a change or a checkpoint skipped."""
    return _summarize({"skipped": skipped}, budget, known_binaries, advice={})


def describe_gaps(
    skipped: Iterable[Skipped], incomplete: Iterable[Skipped], budget: int, known_binaries: Container[str]
) -> tuple[Json, list[str]]:
    """Return the fields and the lines that sum up what a listing, a glob or a search left out."""
    advice = {Reason.IGNORED: "; pass ignored to include them"}
    return _summarize({"skipped": skipped, "incomplete": incomplete}, budget, known_binaries, advice)


def _summarize(
    groups: dict[str, Iterable[Skipped]],
    budget: int,
    known_binaries: Container[str],
    advice: dict[Reason, str],
) -> tuple[Json, list[str]]:
    """Return a count and a few examples for each reason in each group, as fields and as lines.

    Binary files that the model has been told of are counted, but not named again.
    """
    data: Json = {}
    lines = []
    for key, group in groups.items():
        paths_by_reason: dict[Reason, list[str]] = {}
        for skipped in group:
            paths_by_reason.setdefault(skipped.reason, []).append(skipped.path)
        for reason, paths in paths_by_reason.items():
            news = [path for path in paths if reason is not Reason.BINARY or path not in known_binaries]
            examples = [path for path in news[:_MAX_EXAMPLES] if len(json.dumps(path)) < budget // 200]
            data.setdefault(key, []).append({"reason": reason, "count": len(paths), "paths": examples})
            listed = f" ({', '.join(map(printable, examples))})" if examples else ""
            lines.append(f"[{key}: {len(paths)} {reason}{listed}{advice.get(reason, '')}]")
    return data, lines


def describe_remarks(room: int, **groups: Iterable[str]) -> tuple[Json, list[str]]:
    """Return the fields and the lines for groups of sentences, such as `hints`, in about `room` bytes.

    The first sentence that does not fit is cut, and those after it are counted.
    """
    data: Json = {}
    lines = []
    remarks = [(key, sentence) for key, group in groups.items() for sentence in group]
    for number, (key, sentence) in enumerate(remarks):
        room -= _REMARK_OVERHEAD
        is_cut = len(json.dumps(sentence)) > room
        if is_cut:
            sentence = _start_within(sentence, room) + " [cut]"
            if number + 1 < len(remarks):
                sentence += f" [{len(remarks) - number - 1} more]"
        room -= len(json.dumps(sentence))
        data.setdefault(key, []).append(sentence)
        lines.append(f"[{key.removesuffix('s')}: {sentence}]")
        if is_cut:
            break
    return data, lines


def _start_within(text: str, room: int) -> str:
    length = largest_fitting(len(text), lambda length: len(json.dumps(text[:length])) <= room)
    return text[: max(length, 0)]
