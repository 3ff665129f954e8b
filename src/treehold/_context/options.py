"""A workspace's options, and checking them."""

import os
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Any, TypedDict

from treehold._arguments import is_count
from treehold._disk.progress import ProgressHandler
from treehold._errors import InvalidArgumentError
from treehold._policy.approvals import Approvals
from treehold._policy.policy import Rules
from treehold._policy.quota import Limits
from treehold._store.tables.records import Recording
from treehold._store.tables.state import CaptureOptions

DEFAULT_WALK_CAP = 5000
DEFAULT_POLL_INTERVAL = 1.0


class Watch(StrEnum):
    NEVER = "never"
    AFTER_ACTION = "after-action"
    ALWAYS = "always"


class MountOptions(TypedDict, total=False):
    ignore: Sequence[str]
    unignore: Sequence[str]
    gitignore: bool
    max_file_size: int | None
    follow_symlinks: bool
    read_only: bool
    watch: Watch | str
    walk_cap: int


class Options(MountOptions, total=False):
    author: str | None
    authorizer: Rules | Approvals | None
    limits: Limits | Sequence[Limits] | None
    recording: Recording | str
    verify_contents: bool
    index: bool
    poll_interval: float
    progress: ProgressHandler | None


def listed_limits(limits: Limits | Sequence[Limits] | None) -> list[Limits]:
    return [] if limits is None else list(limits) if isinstance(limits, list | tuple) else [limits]  # type: ignore[list-item]


def _is_pattern(value: object) -> bool:
    try:
        return isinstance(value, str) and b"\n" not in os.fsencode(value)
    except UnicodeError:
        return False


_Check = tuple[str, Callable[[Any], bool]]
_FLAG: _Check = "true or false", lambda value: isinstance(value, bool)
_PATTERNS: _Check = (
    "a list of patterns, one line each",
    lambda value: isinstance(value, list | tuple) and all(map(_is_pattern, value)),
)
_CHECKS: dict[str, _Check] = {
    "ignore": _PATTERNS,
    "unignore": _PATTERNS,
    "max_file_size": ("a whole number, 0 or more", lambda value: value is None or is_count(value)),
    "walk_cap": ("a whole number, 1 or more", lambda value: type(value) is int and value > 0),
    "watch": (f"one of {', '.join(Watch)}", list(Watch).__contains__),
    "recording": (f"one of {', '.join(Recording)}", list(Recording).__contains__),
    "author": (
        "a string that is not empty",
        lambda value: value is None or (isinstance(value, str) and bool(value)),
    ),
    "poll_interval": (
        "a number of seconds, above 0",
        lambda value: type(value) in (int, float) and 0 < value < 1e6,
    ),
    "authorizer": ("Rules or Approvals", lambda value: isinstance(value, Rules | Approvals | None)),
    "limits": (
        "Limits, or a list of them",
        lambda value: all(isinstance(each, Limits) for each in listed_limits(value)),
    ),
    "progress": ("a function", lambda value: value is None or callable(value)),
}


def check_options(options: Mapping[str, Any], mount: str | None = None) -> None:
    """A workspace's, or those of the `mount`."""
    names = (Options if mount is None else MountOptions).__annotations__
    for name, value in options.items():
        if name not in names:
            whose = "a workspace" if mount is None else f"the mount {mount!r}"
            raise InvalidArgumentError(
                f"{whose} has no option {name!r}.", hint=f"The options are {', '.join(names)}."
            )
        wanted, is_right = _CHECKS.get(name, _FLAG)
        if not is_right(value):
            where = "" if mount is None else f" of the mount {mount!r}"
            raise InvalidArgumentError(f"{name}{where} must be {wanted}, not {value!r}.")


def capture_options(stored: CaptureOptions, given: MountOptions) -> CaptureOptions:
    """An option that is left out is inherited from the store."""
    return CaptureOptions(
        tuple(given.get("ignore", stored.ignore)),
        tuple(given.get("unignore", stored.unignore)),
        given.get("gitignore", stored.gitignore),
        given.get("max_file_size", stored.max_file_size),
    )
