"""The types of numeric options. Their upper bound keeps a value within what the library accepts."""

from typing import Any

import click
from click.types import IntParamType

_MAX_COUNT = 1 << 60


class _Count(IntParamType):
    """A whole number in a range. Unlike `click.IntRange`, it keeps its 19-digit bound out of the help."""

    def __init__(self, minimum: int) -> None:
        self._range = click.IntRange(minimum, _MAX_COUNT)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        """Return the number, or fail with a usage error."""
        return int(self._range.convert(value, param, ctx))


COUNT = _Count(0)
POSITIVE_COUNT = _Count(1)
