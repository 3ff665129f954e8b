"""Results as plain values, in the shape that `--json` prints. Scripts depend on these keys."""

import dataclasses
import os
from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from typing import Any


class PlainData:
    """The base of the dataclasses that callers get as results and events."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain values that `json.dumps` takes, in the shape that `--json` prints."""
        return plain_fields(self)


def plain_fields(instance: Any, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return the public fields of a dataclass as plain values."""
    names = (field.name for field in dataclasses.fields(instance))
    return {name: plain(getattr(instance, name)) for name in names if name[0] != "_" and name not in without}


def plain(value: object) -> Any:
    """Return a value made of nothing but dictionaries, lists, strings, numbers, booleans and None."""
    if isinstance(value, PlainData):
        return value.to_dict()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, datetime):
        return value.isoformat()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
