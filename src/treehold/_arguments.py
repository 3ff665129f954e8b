"""Checks of the arguments that callers pass to public methods."""

from enum import StrEnum
from typing import TypeVar

from treehold._errors import InvalidArgumentError

E = TypeVar("E", bound=StrEnum)


def is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value < 1 << 62


def check_count(name: str, value: object) -> None:
    """None passes."""
    if value is not None and not is_count(value):
        raise InvalidArgumentError(f"{name} must be a whole number, 0 or more, not {value!r}.")


def check_flags(**flags: object) -> None:
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise InvalidArgumentError(f"{name} must be true or false, not {value!r}.")


def check_text(name: str, value: object) -> None:
    """None passes."""
    if value is not None and not (isinstance(value, str) and value):
        raise InvalidArgumentError(f"{name} must be a string that is not empty, not {value!r}.")


def choose(name: str, kind: type[E], value: object) -> E:
    try:
        return kind(value)  # type: ignore[arg-type]
    except ValueError:
        raise InvalidArgumentError(f"{name} must be one of {', '.join(kind)}, not {value!r}.") from None


def check_limits(**limits: object) -> None:
    for name, value in limits.items():
        check_count(name, value)
        if value == 0:
            raise InvalidArgumentError(f"{name} must be 1 or more, or None.")
