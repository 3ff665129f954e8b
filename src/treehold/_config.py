"""Reading and checking `treehold.toml`, the configuration of the command line and the model tools."""

import os
import re
import stat
from collections.abc import Callable
from typing import Any, NamedTuple

from treehold import Limits, Rule, TreeholdError
from treehold._arguments import MAX_COUNT
from treehold._errors import ConfigError
from treehold._text.encoding import decode

FILE_NAME = "treehold.toml"
DEFAULTS: dict[str, Any] = {
    "ignore": [],
    "unignore": [],
    "gitignore": True,
    "max_file_size": 100 << 20,
    "protect": 1 << 30,
    "rebuildable": [],
}
"""The keys that are options of `Workspace.open`, with the values that they have if a file omits them."""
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
_MAX_FILE_SIZE = 1 << 20
_MAX_COMMAND_BYTES = 1 << 16


class Config(NamedTuple):
    """The settings in a configuration file. `rules`, `default` and `limits` bind only the model tools."""

    options: dict[str, Any]
    """Keywords for `Workspace.open`. A file gives all of `DEFAULTS`. With no file, the store's stay in force."""
    compact_above: int | None = 2 << 30
    """The size in bytes above which the store is compacted, or None for never."""
    walk_cap: int = 5000
    """The `walk_cap` option of the workspace."""
    share: tuple[str, ...] = ()
    """The directories that a draft's checkout shares with the workspace."""
    rules: tuple[Rule, ...] = ()
    """The permission rules."""
    default: str = "allow"
    """The effect on a request that no rule matches."""
    limits: tuple[Limits, ...] = ()
    """The quotas."""
    setup: str | None = None
    """A shell command to run once in each new checkout, if the person allows it."""


def read_config(root: str) -> Config:
    """Return the configuration of the workspace in a host directory. Raise `ConfigError` if it is invalid."""
    return parse_config(_read_file(os.path.join(root, FILE_NAME)))


def parse_config(data: bytes | None) -> Config:
    """Parse a configuration file, where None means that there is none. Raise `ConfigError` if it is invalid."""
    if data is None:
        return Config(options={})
    table = _parse_toml(data)
    _check_keys("key", table, [*DEFAULTS, *Config._field_defaults])
    for key, (description, is_valid) in _CHECKS.items():
        if key in table and not is_valid(table[key]):
            raise ConfigError(f"{key} must be {description}, not {table[key]!r}.")
    try:
        return _build_config(DEFAULTS | Config._field_defaults | table)
    except TreeholdError as error:
        raise ConfigError(error.message, error.hint) from None


def _parse_toml(data: bytes) -> dict[str, Any]:
    import tomllib

    text = _decode(data)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"it is not valid TOML: {error}.") from error


def _build_config(settings: dict[str, Any]) -> Config:
    """Convert a value for every key into a `Config`. Sizes, rules and limits are checked on the way."""
    options = {key: settings[key] for key in DEFAULTS}
    options["max_file_size"] = parse_size("max_file_size", options["max_file_size"])
    options["protect"] = parse_size("protect", options["protect"]) or 0
    limit_tables = settings["limits"]
    if isinstance(limit_tables, dict):
        limit_tables = [limit_tables]
    return Config(
        options=options,
        compact_above=parse_size("compact_above", settings["compact_above"]),
        walk_cap=settings["walk_cap"],
        share=tuple(settings["share"]),
        rules=tuple(map(_parse_rule, settings["rules"])),
        default=settings["default"],
        limits=tuple(map(_parse_limits, limit_tables)),
        setup=settings["setup"],
    )


def _check_keys(what: str, table: dict[str, Any], keys: list[str]) -> None:
    for key in table:
        if key not in keys:
            raise ConfigError(f"unknown {what} {key!r}.", f"The keys are {', '.join(keys)}.")


def _parse_rule(table: dict[str, Any]) -> Rule:
    _check_keys("key of a rule", table, ["effect", "operations", "path"])
    return Rule(table.get("effect", ""), table.get("operations", ()), table.get("path", "."))


def _parse_limits(table: dict[str, Any]) -> Limits:
    _check_keys("limit", table, ["max_total_bytes", "max_entries", "max_write_bytes", "path"])
    sizes: dict[str, Any] = {
        key: parse_size(key, value) for key, value in table.items() if key.endswith("bytes")
    }
    return Limits(**(table | sizes))


def parse_size(key: str, value: object) -> int | None:
    """Return the bytes in a size such as `1024` or `"50 MiB"`, or None for `"none"`. Errors name `key`."""
    if value == "none":
        return None
    if isinstance(value, int | str):
        match = re.fullmatch(r"(?P<number>[0-9]{1,18}(?:\.[0-9]+)?) ?(?P<unit>[a-z]*)", str(value).lower())
        if match and match["unit"] in _UNITS:
            size = int(float(match["number"]) * _UNITS[match["unit"]])
            if size <= MAX_COUNT:
                return size
    raise ConfigError(f'{key} must be a number of bytes, a size such as "50 MiB", or "none", not {value!r}.')


def _is_pattern_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) and "\n" not in item for item in value)


def _is_command(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value and len(value.encode()) <= _MAX_COMMAND_BYTES


def _is_table_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _is_directory_list(value: Any) -> bool:
    return _is_pattern_list(value) and all(map(_is_under_root, value))


def _is_under_root(path: str) -> bool:
    return bool(path) and not path.startswith("/") and ".." not in path.split("/")


_PATTERNS = ('a list of patterns, such as ["data/"]', _is_pattern_list)
_CHECKS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "ignore": _PATTERNS,
    "unignore": _PATTERNS,
    "rebuildable": _PATTERNS,
    "gitignore": ("true or false", lambda value: isinstance(value, bool)),
    "walk_cap": ("a whole number, 1 or more", lambda value: type(value) is int and value > 0),
    "share": ('a list of directories under the root, such as [".venv"]', _is_directory_list),
    "setup": ('a shell command, such as "npm ci"', _is_command),
    "rules": ("[[rules]] tables", _is_table_list),
    "default": ('"allow", "deny" or "ask"', lambda value: value in ("allow", "deny", "ask")),
    "limits": (
        "a [limits] table, or [[limits]] tables",
        lambda value: _is_table_list(value) or isinstance(value, dict),
    ),
}
"""For each key but the sizes: what its value must be, in words and as a test."""


def _read_file(path: str) -> bytes | None:
    """Return the bytes of the configuration file, or None if there is none."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_FILE_SIZE:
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
