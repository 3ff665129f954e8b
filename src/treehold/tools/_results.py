"""A tool's result, and fitting it into a budget."""

import base64
import bisect
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from treehold import Page, Skipped
from treehold.tools._definitions import Json

_ENVELOPE = 200
_NAMED = 4


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()


@dataclass(frozen=True)
class ToolResult:
    """`data` and `text` each say all of it."""

    data: dict[str, Any]
    text: str
    image: Image | None = None

    @property
    def error(self) -> dict[str, str] | None:
        """Its `code`, its `message`, and perhaps a `path`."""
        return self.data.get("error")

    @property
    def is_error(self) -> bool:
        return "error" in self.data

    def __str__(self) -> str:
        return self.text


def size_of(result: ToolResult, *, together: bool) -> int:
    """As JSON with every escape, which is the longest that either form can be sent as."""
    sizes = len(json.dumps(result.data)), len(json.dumps(result.text))
    return (
        _ENVELOPE
        + (sum(sizes) if together else max(sizes))
        + (len(result.image.base64) if result.image else 0)
    )


def most(count: int, fits: Callable[[int], bool]) -> int:
    """The largest number up to `count` that fits; -1 if none does."""
    return count if fits(count) else bisect.bisect_left(range(count), True, key=lambda n: not fits(n)) - 1


def clipped(text: str, size: int) -> str:
    """To at most `size` bytes, at the end of a character."""
    return text.encode("utf-8", "backslashreplace")[:size].decode("utf-8", "ignore")


def encodable(value: Any) -> Any:
    """A name that is not UTF-8 cannot be sent as it is."""
    if isinstance(value, dict):
        return {key: encodable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(encodable, value))
    return str(value).encode("utf-8", "backslashreplace").decode() if isinstance(value, str) else value


def name(path: str) -> str:
    return path if path.isprintable() else json.dumps(path)


def gaps(found: Page[Any] | Iterable[Skipped], budget: int) -> tuple[Json, list[str]]:
    """What was passed over: for each reason a count, and the first few paths."""
    groups = (
        {"skipped": found.skipped, "incomplete": found.incomplete}
        if isinstance(found, Page)
        else {"skipped": found}
    )
    data: Json = {}
    lines = []
    for key, listed in groups.items():
        by_reason: dict[str, list[str]] = {}
        for each in listed:
            by_reason.setdefault(each.reason, []).append(each.path)
        for reason, paths in by_reason.items():
            first = [path for path in paths[:_NAMED] if len(json.dumps(path)) < budget // 200]
            data.setdefault(key, []).append({"reason": reason, "count": len(paths), "paths": first})
            advice = (
                "; pass ignored to include them" if reason == "ignored" and isinstance(found, Page) else ""
            )
            lines.append(
                f"[{key}: {len(paths)} {reason}{' (' + ', '.join(map(name, first)) + ')' if first else ''}{advice}]"
            )
    return data, lines
