"""Encoding small structures and names as JSON for the database.

Any `str` survives, even a file name that is not UTF-8, which Python holds as lone surrogates. msgspec refuses
those, so the slower standard `json` module takes over when it meets one.
"""

import json
from typing import TypeVar

import msgspec

from treehold._errors import corrupt_store_error

T = TypeVar("T")


def pack(value: object) -> str:
    """Return a value as JSON."""
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def unpack(text: str, shape: type[T]) -> T:
    """Decode what `pack` returned as a value of the type `shape`, or raise `CorruptStoreError`."""
    try:
        try:
            return msgspec.json.decode(text, type=shape)
        except msgspec.DecodeError:
            return msgspec.convert(json.loads(text), shape)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise corrupt_store_error(f"a {shape.__name__} cannot be decoded") from error
