"""Parsing a tool's arguments as models send them.

Common slips are repaired, such as a number sent as a string. A missing or unknown argument is refused.
"""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from treehold import InvalidArgumentError
from treehold.tools._definitions import EDIT_FIELDS, Field, Json

_ALIASES = {"content": "text", "source": "path", "root": "path"}
_OPERATION_ALIASES = {
    "create_directory": "mkdir",
    "write_file": "write_text",
    "move_file": "move",
    "rename": "move",
    "delete": "remove",
}
_MAX_NAME_SHOWN = 60
_INTEGER_LIMIT = 1 << 60
_MODES_WRITTEN_AS_DECIMAL = (400, 440, 444, 500)
"""Common modes whose octal digits, read as a decimal number, would also be a valid mode."""
_TYPE_DESCRIPTIONS = {
    "string": "a string",
    "strings": "a list of strings",
    "integer": "a whole number, 0 or more",
    "boolean": "true or false",
}


def parse_arguments(fields: Mapping[str, Field], given: object) -> Json:
    """Return the arguments in an object or in JSON text, checked against `fields`. Nulls are left out."""
    arguments = {} if given in (None, "") else from_json(given)
    if not isinstance(arguments, Mapping):
        raise InvalidArgumentError("the arguments must be an object.")
    parsed: Json = {}
    for key, value in arguments.items():
        name = key if key in fields else _ALIASES.get(key)
        if name is None or name not in fields:
            raise InvalidArgumentError(
                f"there is no argument {str(key)[:_MAX_NAME_SHOWN]!r}. There are: {', '.join(fields)}."
            )
        if value is None:
            continue
        if name in parsed:
            raise InvalidArgumentError(f"{name} is given twice.")
        parsed[name] = _parse_value(name, fields[name], value)
    for name, field in fields.items():
        if field.is_required and name not in parsed:
            raise InvalidArgumentError(f"{name} is missing.")
    return parsed


def from_json(value: object) -> Any:
    """Return what a string of JSON stands for. Any other value is returned as it is."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _parse_value(name: str, field: Field, value: object) -> object:
    parsed: object
    if field.type == "edits":
        parsed = _as_edits(value)
    elif field.type == "strings":
        parsed = _as_strings(value)
    elif field.type == "integer":
        parsed = _as_integer(value)
    elif field.type == "boolean":
        parsed = _as_boolean(value)
    elif name == "mode" and type(value) is int:
        parsed = _as_octal_digits(value)
    elif name == "op" and isinstance(value, str):
        parsed = _as_string(_OPERATION_ALIASES.get(value, value), field)
    else:
        parsed = _as_string(value, field)
    if parsed is None:
        expected = "one of " + ", ".join(field.choices) if field.choices else _TYPE_DESCRIPTIONS[field.type]
        raise InvalidArgumentError(f"{name} must be {expected}.")
    return parsed


def _as_edits(value: object) -> list[Json]:
    loaded = from_json(value)
    items = loaded if isinstance(loaded, list | tuple) else [loaded]
    edits = []
    for index, item in enumerate(items):
        try:
            edits.append(parse_arguments(EDIT_FIELDS, item))
        except InvalidArgumentError as error:
            error.edit = index
            raise
    return edits


def _as_strings(value: object) -> list[str] | None:
    loaded = from_json(value)
    items: list[Any] = list(loaded) if isinstance(loaded, list | tuple) else [value]
    return items if all(isinstance(item, str) for item in items) else None


def _as_integer(value: object) -> int | None:
    number = from_json(value)
    if type(number) in (int, float) and 0 <= number < _INTEGER_LIMIT and number == int(number):
        return int(number)
    return None


def _as_boolean(value: object) -> bool | None:
    flag = from_json(value.lower()) if isinstance(value, str) else value
    return flag if isinstance(flag, bool) else None


def _as_string(value: object, field: Field) -> str | None:
    if isinstance(value, str) and (not field.choices or value in field.choices):
        return value
    return None


def _as_octal_digits(mode: int) -> str:
    """Return the octal digits of a mode that came as a number: both 493 and 755 mean 0o755."""
    if mode > 0o777 or mode in _MODES_WRITTEN_AS_DECIMAL:
        return str(mode)
    return f"{mode:o}"
