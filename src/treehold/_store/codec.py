"""Encoding small structures and names for the database. Any `str` survives, even a name that is not UTF-8."""

import json
import os
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from treehold._errors import CorruptStoreError

T = TypeVar("T")


START_AFRESH = " `treehold stores --delete ROOT` starts a new history."


def damaged(what: str, hint: str = "") -> CorruptStoreError:
    return CorruptStoreError(
        f"the store is damaged: {what}.", hint="The files in the tree are not affected." + hint
    )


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
        raise damaged(f"a {shape.__name__} cannot be decoded") from error


def pack_names(names: Iterable[str]) -> bytes:
    return os.fsencode("\0".join(names))


def unpack_names(data: bytes) -> list[str]:
    return os.fsdecode(data).split("\0") if data else []
