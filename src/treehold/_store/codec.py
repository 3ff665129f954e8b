"""Encoding small structures and names for the database. Any `str` survives, even a name that is not UTF-8."""

import json
from typing import TypeVar

import msgspec

from treehold._errors import corrupt_store_error

T = TypeVar("T")


START_AFRESH = " `treehold stores --delete ROOT` starts a new history."


def pack(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # only the slower standard encoder can escape a lone surrogate
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def unpack(text: str, shape: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(text, type=shape)
        except msgspec.DecodeError:
            return msgspec.convert(json.loads(text), shape)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise corrupt_store_error(f"a {shape.__name__} cannot be decoded") from error
