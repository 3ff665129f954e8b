"""`treehold.toml`."""

import os
import re
import stat
from typing import Any, NamedTuple

from treehold import TreeholdError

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


class ConfigError(TreeholdError):
    code = "invalid_arguments"

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, path=FILE_NAME, hint=hint)


class Config(NamedTuple):
    options: dict[str, Any]
    """For `Workspace.open`. A file gives all four; with none, the store's stay in force."""
    compact_above: int | None = 2 << 30
    walk_cap: int = 5000
    share: tuple[str, ...] = ()


def read_config(root: str) -> Config:
    table = _read_table(os.path.join(root, FILE_NAME))
    if table is None:
        return Config({})
    limit = parse_size("compact_above", table.pop("compact_above", Config({}).compact_above))
    cap = table.pop("walk_cap", Config({}).walk_cap)
    if type(cap) is not int or cap < 1:
        raise ConfigError(f"walk_cap must be a whole number, 1 or more, not {cap!r}.")
    share = table.pop("share", [])
    if not _is_pattern_list(share) or any(
        not name or name.startswith("/") or ".." in name.split("/") for name in share
    ):
        raise ConfigError(
            f"share must be a list of directories under the root, not {share!r}.",
            'For example: share = [".venv"]',
        )
    for key, value in table.items():
        if key not in DEFAULTS:
            raise ConfigError(
                f"unknown key {key!r}.",
                f"The keys are {', '.join(DEFAULTS)}, walk_cap, compact_above and share.",
            )
        if key == "gitignore" and not isinstance(value, bool):
            raise ConfigError(f"gitignore must be true or false, not {value!r}.")
        if key in ("ignore", "unignore") and not _is_pattern_list(value):
            raise ConfigError(
                f"{key} must be a list of patterns, not {value!r}.", f'For example: {key} = ["data/"]'
            )
    options = DEFAULTS | table
    return Config(
        options | {"max_file_size": parse_size("max_file_size", options["max_file_size"])},
        limit,
        cap,
        tuple(share),
    )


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


def _read_table(path: str) -> dict[str, Any] | None:
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_BYTES:
            raise ConfigError("it must be a file of at most 1 MiB.")
        with open(path, "rb") as file:
            data = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ConfigError(f"it cannot be read: {error.strerror}.") from error
    import tomllib

    try:
        return tomllib.loads(_decode(data))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"it is not valid TOML: {error}.") from error


def _decode(data: bytes) -> str:
    """TOML asks for UTF-8, but editors save what they save."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-32" if data.startswith(b"\xff\xfe\0\0") else "utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
