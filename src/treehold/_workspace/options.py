"""A workspace's options, and checking them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from treehold._errors import InvalidArgumentError
from treehold._observe.progress import ProgressHandler
from treehold._store.records import Recording
from treehold._store.state import CaptureOptions


class Options(TypedDict, total=False):
    ignore: Sequence[str]
    unignore: Sequence[str]
    gitignore: bool
    max_file_size: int | None
    follow_symlinks: bool
    read_only: bool
    author: str | None
    recording: Recording | str
    verify_contents: bool
    progress: ProgressHandler | None


def is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value < 1 << 62


def check_count(name: str, value: object) -> None:
    """None passes."""
    if value is not None and not is_count(value):
        raise InvalidArgumentError(f"{name} must be a whole number, 0 or more, not {value!r}.")


def check_text(name: str, value: object) -> None:
    """None passes."""
    if value is not None and not (isinstance(value, str) and value):
        raise InvalidArgumentError(f"{name} must be a string that is not empty, not {value!r}.")


def _is_pattern(value: object) -> bool:
    try:
        return isinstance(value, str) and b"\n" not in os.fsencode(value)
    except UnicodeError:
        return False


def check_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise InvalidArgumentError(
                f"there is no option {name!r}.", hint=f"The options are {', '.join(Options.__annotations__)}."
            )
        if name in ("ignore", "unignore"):
            if not isinstance(value, list | tuple) or not all(map(_is_pattern, value)):
                raise InvalidArgumentError(
                    f"{name} must be a list of patterns, one line each, not {value!r}."
                )
        elif name == "max_file_size":
            check_count(name, value)
        elif name == "author":
            check_text(name, value)
        elif name == "recording":
            if value not in list(Recording):
                raise InvalidArgumentError(f"recording must be one of {', '.join(Recording)}, not {value!r}.")
        elif name == "progress":
            if value is not None and not callable(value):
                raise InvalidArgumentError(f"progress must be a function, not {value!r}.")
        elif not isinstance(value, bool):
            raise InvalidArgumentError(f"{name} must be true or false, not {value!r}.")


def capture_options(stored: CaptureOptions, given: Options) -> CaptureOptions:
    """An option that is left out is inherited from the store."""
    return CaptureOptions(
        tuple(given.get("ignore", stored.ignore)),
        tuple(given.get("unignore", stored.unignore)),
        given.get("gitignore", stored.gitignore),
        given.get("max_file_size", stored.max_file_size),
    )
