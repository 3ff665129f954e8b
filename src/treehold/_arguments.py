"""Checks of the arguments that callers pass to public methods. Each raises `InvalidArgumentError`."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypeVar

from treehold._errors import InvalidArgumentError

E = TypeVar("E", bound=StrEnum)
MAX_COUNT = (1 << 62) - 1
"""The largest count that is accepted. Sums of two still fit SQLite's integers."""


def check_count(name: str, value: object, *, required: bool = False) -> None:
    """Check that a value is a whole number, 0 or more. None passes unless the value is `required`."""
    if value is None and not required:
        return
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= MAX_COUNT:
        raise InvalidArgumentError(f"{name} must be a whole number, 0 or more, not {value!r}.")


def check_limits(**limits: object) -> None:
    """Check that each value is None or a whole number, 1 or more."""
    for name, value in limits.items():
        check_count(name, value)
        if value == 0:
            raise InvalidArgumentError(f"{name} must be 1 or more, or None.")


def check_flags(**flags: object) -> None:
    """Check that each value is True or False."""
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise InvalidArgumentError(f"{name} must be true or false, not {value!r}.")


def check_text(name: str, value: object, *, required: bool = False) -> None:
    """Check that a value is a string that is not empty. None passes unless the value is `required`."""
    if value is None and not required:
        return
    if not isinstance(value, str) or not value:
        raise InvalidArgumentError(f"{name} must be a string that is not empty, not {value!r}.")


def choose(name: str, kind: type[E], value: object) -> E:
    """Return the member of an enumeration that a value names."""
    try:
        return kind(value)  # type: ignore[arg-type]
    except ValueError:
        raise InvalidArgumentError(f"{name} must be one of {', '.join(kind)}, not {value!r}.") from None


def choose_several(name: str, kind: type[E], values: str | Iterable[str] | None) -> frozenset[E]:
    """Return the members of an enumeration that one value or several name. None names all of them."""
    if values is None:
        return frozenset(kind)
    try:
        return frozenset(map(kind, [values] if isinstance(values, str) else values))
    except (ValueError, TypeError):
        raise InvalidArgumentError(f"{name} must be among {', '.join(kind)}, not {values!r}.") from None
