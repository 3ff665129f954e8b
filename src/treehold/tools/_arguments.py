"""Reading arguments as models send them: what is sloppy is repaired, and what is missing or unknown is refused."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from treehold._errors import InvalidArgumentError
from treehold.tools._definitions import EDIT, Field, Json

_OTHER_NAMES = {"content": "text", "source": "path", "root": "path"}


def parse(fields: Mapping[str, Field], given: object) -> Json:
    """What is null is left out."""
    given = {} if given in (None, "") else from_json(given)
    if not isinstance(given, Mapping):
        raise InvalidArgumentError("the arguments must be an object.")
    found: Json = {}
    for spelled, value in given.items():
        name = spelled if spelled in fields else _OTHER_NAMES.get(spelled)
        if name not in fields or name is None:
            raise InvalidArgumentError(
                f"there is no argument {str(spelled)[:60]!r}. There are: {', '.join(fields)}."
            )
        if value is not None and name in found:
            raise InvalidArgumentError(f"{name} is given twice.")
        if value is not None:
            found[name] = _value(name, fields[name], value)
    if missing := [name for name, field in fields.items() if field.is_required and name not in found]:
        raise InvalidArgumentError(f"{missing[0]} is missing.")
    return found


def from_json(value: object) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _value(name: str, field: Field, value: Any) -> Any:
    if field.type == "edits":
        edits = from_json(value)
        return [
            _edit(number, each)
            for number, each in enumerate(edits if isinstance(edits, list | tuple) else [edits])
        ]
    if field.type == "strings":
        listed = loaded if isinstance(loaded := from_json(value), list | tuple) else [value]
        if all(isinstance(each, str) for each in listed):
            return list(listed)
    elif field.type == "integer":
        number = from_json(value)
        if type(number) in (int, float) and 0 <= number < 1 << 60 and number == int(number):
            return int(number)
    elif field.type == "boolean":
        if isinstance(flag := from_json(value.lower()) if isinstance(value, str) else value, bool):
            return flag
    elif name == "mode" and type(value) is int:
        # 493 is 0o755, and 755 is what people write.
        return f"{value:o}" if value <= 0o777 and value not in (400, 440, 444, 500) else str(value)
    elif isinstance(value, str) and (not field.choices or value in field.choices):
        return value
    kinds = {
        "strings": "a list of strings",
        "integer": "a whole number, 0 or more",
        "boolean": "true or false",
    }
    wanted = "one of " + ", ".join(field.choices) if field.choices else kinds.get(field.type, "a string")
    raise InvalidArgumentError(f"{name} must be {wanted}.")


def _edit(number: int, given: object) -> Json:
    try:
        return parse(EDIT, given)
    except InvalidArgumentError as error:
        error.edit = number
        raise
