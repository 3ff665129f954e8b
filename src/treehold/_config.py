"""`treehold.toml`."""

import os
import re
import stat
from collections.abc import Callable
from typing import Any, NamedTuple

from treehold import Limits, Rule, TreeholdError
from treehold._errors import ConfigError
from treehold._text.encoding import decode

FILE_NAME = "treehold.toml"
DEFAULTS: dict[str, Any] = {"ignore": [], "unignore": [], "gitignore": True, "max_file_size": 100 << 20}
_UNITS = {
    "": 1,
    "b": 1,
    "kb": 10**3,
    "mb": 10**6,
    "gb": 10**9,
    "kib": 1 << 10,
    "mib": 1 << 20,
    "gib": 1 << 30,
}
_MAX_BYTES = 1 << 20


class Config(NamedTuple):
    options: dict[str, Any]
    """For `Workspace.open`. A file gives all four; with none, the store's stay in force."""
    compact_above: int | None = 2 << 30
    walk_cap: int = 5000
    share: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    default: str = "allow"
    limits: tuple[Limits, ...] = ()
    """These three bind the model tools alone."""


def read_config(root: str) -> Config:
    return parse_config(_read(os.path.join(root, FILE_NAME)))


def parse_config(data: bytes | None) -> Config:
    if data is None:
        return Config({})
    import tomllib

    text = _decode(data)
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"it is not valid TOML: {error}.") from error
    _check_keys("key", table, [*DEFAULTS, *Config._fields[1:]])
    given = DEFAULTS | Config._field_defaults | table
    for key, (wanted, is_right) in _CHECKS.items():
        if key in table and not is_right(table[key]):
            raise ConfigError(f"{key} must be {wanted}, not {table[key]!r}.")
    options = {key: given[key] for key in DEFAULTS}
    try:
        return Config(
            options | {"max_file_size": parse_size("max_file_size", options["max_file_size"])},
            parse_size("compact_above", given["compact_above"]),
            given["walk_cap"],
            tuple(given["share"]),
            tuple(map(_rule, given["rules"])),
            given["default"],
            tuple(map(_limits, [given["limits"]] if isinstance(given["limits"], dict) else given["limits"])),
        )
    except TreeholdError as error:
        raise ConfigError(error.message, error.hint) from None


def _check_keys(what: str, table: dict[str, Any], keys: list[str]) -> None:
    for key in table:
        if key not in keys:
            raise ConfigError(f"unknown {what} {key!r}.", f"The keys are {', '.join(keys)}.")


def _rule(table: dict[str, Any]) -> Rule:
    _check_keys("key of a rule", table, ["effect", "operations", "path"])
    return Rule(table.get("effect", ""), table.get("operations", ()), table.get("path", "."))


def _limits(table: dict[str, Any]) -> Limits:
    _check_keys("limit", table, ["max_total_bytes", "max_entries", "max_write_bytes", "path"])
    sizes: dict[str, Any] = {
        key: parse_size(key, value) for key, value in table.items() if key.endswith("bytes")
    }
    return Limits(**table | sizes)


def parse_size(key: str, value: object) -> int | None:
    if value == "none":
        return None
    if isinstance(value, int | str):
        match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([a-z]*)", str(value).lower())
        if match and match[2] in _UNITS and (size := int(float(match[1]) * _UNITS[match[2]])) < 1 << 62:
            return size
    raise ConfigError(f'{key} must be a number of bytes, a size such as "50 MiB", or "none", not {value!r}.')


def _is_pattern_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) and "\n" not in each for each in value)


def _is_table_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _is_directory_list(value: Any) -> bool:
    return _is_pattern_list(value) and all(
        name[:1] not in "/" and ".." not in name.split("/") for name in value
    )


_PATTERNS = 'a list of patterns, such as ["data/"]', _is_pattern_list
_CHECKS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "ignore": _PATTERNS,
    "unignore": _PATTERNS,
    "gitignore": ("true or false", lambda value: isinstance(value, bool)),
    "walk_cap": ("a whole number, 1 or more", lambda value: type(value) is int and value > 0),
    "share": ('a list of directories under the root, such as [".venv"]', _is_directory_list),
    "rules": ("[[rules]] tables", _is_table_list),
    "default": ('"allow", "deny" or "ask"', ["allow", "deny", "ask"].__contains__),
    "limits": (
        "a [limits] table, or [[limits]] tables",
        lambda value: _is_table_list(value) or isinstance(value, dict),
    ),
}


def _read(path: str) -> bytes | None:
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_BYTES:
            raise ConfigError("it must be a file of at most 1 MiB.")
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ConfigError(f"it cannot be read: {error.strerror}.") from error


def _decode(data: bytes) -> str:
    """Return the text of the file. TOML asks for UTF-8, but editors also save it in other encodings."""
    decoded = decode(data)
    if decoded is not None and decoded.is_guessed:
        # The paths in rules must not change with a guess, which a new comment could sway.
        decoded = decode(data, "cp1252" if decoded.is_legacy else "utf-8")
    if decoded is None:
        raise ConfigError("it is not valid TOML: it is a binary file.")
    return decoded.text
