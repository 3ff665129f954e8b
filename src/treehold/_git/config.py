"""Reading git's configuration, as `git-config` describes it. Nothing that it names is ever run.

git refuses to work with a file that has a syntax error. Here, such a file counts up to the error.
"""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator

import msgspec

from treehold._paths.ignore_patterns import matches_wildcards
from treehold._paths.wildcards import escape

Setting = tuple[str, str | None]
"""A key such as `core.ignorecase`, and its value. That is None if the key has no `=`, which means true."""

_MAX_FILE_SIZE = 100 << 20
_MAX_INCLUDE_DEPTH = 10  # as in git
_MAX_INCLUDED_FILES = 1000
_OPTIONAL = ":(optional)"
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", "\\": "\\", '"': '"', "\n": ""}
_STATEMENT = r"""(?x)
    [ \t\r\n]+ | [#;].*
    | \[ (?P<section>[A-Za-z0-9.-]+) (?: [ \t]+ "(?P<subsection>(?:[^"\\\n]|\\.)*)" )? \]
    | (?P<name>[A-Za-z][A-Za-z0-9-]*) [ \t]* (?: (?P<equals>=) | (?=\n) )
"""


class ConfigFile(msgspec.Struct, frozen=True):
    """The content of a configuration file, and where it is on this machine, if it is here."""

    content: bytes
    path: str | None


class IncludeContext(msgspec.Struct, frozen=True):
    """What the conditions of `includeIf` ask about a repository."""

    git_directory: str | None
    branch: Callable[[], str]
    """Returns the name of the current branch, or nothing."""


class GitConfig:
    """Settings from the weakest to the strongest. In a key, all but the subsection is in lower case."""

    def __init__(self, settings: Iterable[Setting]) -> None:
        self.settings = list(settings)
        self._strongest = dict(self.settings)

    def text(self, key: str) -> str | None:
        """Return the value of a key, or None if it has none."""
        return self._strongest.get(key)

    def flag(self, key: str) -> bool:
        """Return whether a key is set to true."""
        return _is_true(self._strongest.get(key, ""))

    def values(self, key: str) -> list[str]:
        """Return every value of a key, the weakest first."""
        return [value or "" for name, value in self.settings if name == key]

    def path(self, key: str) -> str | None:
        """Return the value of a key with `~` expanded, or None if it has none."""
        for value in reversed(self.values(key)):
            path = os.path.expanduser(value.removeprefix(_OPTIONAL))
            if not value.startswith(_OPTIONAL) or os.path.exists(path):
                return path
        return None


def read_config(own_files: Iterable[ConfigFile], context: IncludeContext) -> GitConfig:
    """Return the system's and the user's settings, then those in a repository's files, then the environment's.

    Args:
        own_files: The repository's own files. With none, the result has only what a repository cannot set.
        context: Decides the conditional includes.
    """
    files = [ConfigFile(read_host_file(path), path) for path in _shared_paths()]
    files += own_files
    reader = _Reader(context, remote_urls=[])
    settings = reader.read(files)
    if reader.has_asked_for_remotes:
        # Such a condition also sees the remotes that are set after it.
        urls = [url for key, url in settings if url and key.startswith("remote.") and key.endswith(".url")]
        settings = _Reader(context, urls).read(files)
    return GitConfig(settings)


def format_setting(setting: Setting) -> str:
    """Return the lines of a configuration file that make one setting."""

    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    key, value = setting
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    header = f"[{section} {quoted(subsection)}]" if dot else f"[{section}]"
    return f"{header}\n\t{name}\n" if value is None else f"{header}\n\t{name} = {quoted(value)}\n"


def user_file(name: str) -> str:
    """Return the path of a file in the user's directory for git's settings, such as `ignore`."""
    directory = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.path.join(directory, "git", name)


def is_set_in_environment(variable: str) -> bool:
    """Return whether an environment variable has a value that git takes for true."""
    return _is_true(os.environ.get(variable, ""))


def read_host_file(path: str) -> bytes:
    """Return the content of a file on this machine, or nothing if it is no regular file or cannot be read."""
    if not os.path.isfile(path):
        return b""
    try:
        with open(path, "rb") as file:
            return file.read() if os.fstat(file.fileno()).st_size <= _MAX_FILE_SIZE else b""
    except OSError:
        return b""


def _shared_paths() -> list[str]:
    """Return the paths of the system's and the user's files, the weakest first."""
    paths = []
    if not is_set_in_environment("GIT_CONFIG_NOSYSTEM"):
        paths.append(os.environ.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"))
    if "GIT_CONFIG_GLOBAL" in os.environ:
        return [*paths, os.environ["GIT_CONFIG_GLOBAL"]]
    return [*paths, user_file("config"), os.path.expanduser("~/.gitconfig")]


def _is_true(value: str | None) -> bool:
    if value is None or value.lower() in ("true", "yes", "on"):
        return True
    return bool(value) and re.fullmatch(r"(?i)[-+]?0*[1-9][0-9]*[kmg]?", value) is not None


class _Reader:
    """Reads files and the environment, and puts the settings of an included file where it is included."""

    def __init__(self, context: IncludeContext, remote_urls: list[str]) -> None:
        self.has_asked_for_remotes = False
        self._context = context
        self._remote_urls = remote_urls
        self._included_count = 0

    def read(self, files: list[ConfigFile]) -> list[Setting]:
        settings: list[Setting] = []
        for file in files:
            settings += self._expand(parse_config(file.content), file.path, depth=0)
        settings += self._expand(_environment_settings(), None, depth=0)
        return settings

    def _expand(self, settings: Iterable[Setting], origin: str | None, depth: int) -> Iterator[Setting]:
        for key, value in settings:
            yield key, value
            if not value or not self._is_include(key, origin):
                continue
            # The second limit is for a file that includes itself many times over.
            if depth == _MAX_INCLUDE_DEPTH or self._included_count == _MAX_INCLUDED_FILES:
                continue
            path = os.path.expanduser(value)
            if origin is not None:
                path = os.path.join(os.path.dirname(origin), path)
            elif not os.path.isabs(path):
                continue
            self._included_count += 1
            yield from self._expand(parse_config(read_host_file(path)), path, depth + 1)

    def _is_include(self, key: str, origin: str | None) -> bool:
        """Return whether a key includes a file, always or on a condition that holds."""
        if not (key.startswith("includeif.") and key.endswith(".path")):
            return key == "include.path"
        kind, _, pattern = key.removeprefix("includeif.").removesuffix(".path").partition(":")
        if kind in ("gitdir", "gitdir/i"):
            return self._matches_git_directory(pattern, origin, ignore_case=kind == "gitdir/i")
        if kind == "onbranch":
            branch = self._context.branch()
            return bool(branch) and matches_wildcards(_with_contents(pattern), branch)
        if kind == "hasconfig" and pattern.startswith("remote.*.url:"):
            self.has_asked_for_remotes = True
            return any(matches_wildcards(pattern.partition(":")[2], url) for url in self._remote_urls)
        return False

    def _matches_git_directory(self, pattern: str, origin: str | None, *, ignore_case: bool) -> bool:
        directory = self._context.git_directory
        if directory is None:
            return False
        if pattern.startswith("~"):
            home, slash, rest = pattern.partition("/")
            pattern = os.path.realpath(os.path.expanduser(home)) + slash + rest
        elif pattern.startswith("./"):
            if origin is None:
                return False
            pattern = escape(os.path.dirname(os.path.realpath(origin))) + pattern[1:]
        elif not pattern.startswith("/"):
            pattern = "**/" + pattern
        spellings = (os.path.realpath(directory), os.path.abspath(directory))
        return any(
            matches_wildcards(_with_contents(pattern), path, ignore_case=ignore_case) for path in spellings
        )


def _with_contents(pattern: str) -> str:
    """Make a pattern that ends with a slash match all that is beneath it."""
    return pattern + "**" if pattern.endswith("/") else pattern


def _environment_settings() -> Iterator[Setting]:
    """Yield the settings of `GIT_CONFIG_COUNT`, and then those that `git -c` hands to the programs that it runs."""
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    for number in range(int(count) if count.isdecimal() else 0):
        key = os.environ.get(f"GIT_CONFIG_KEY_{number}")
        if key is None:
            break
        yield _normal_key(key), os.environ.get(f"GIT_CONFIG_VALUE_{number}", "")

    parameters = os.environ.get("GIT_CONFIG_PARAMETERS")
    if not parameters:
        return
    # Each is `'key'='value'`, `'key'=` or `'key=value'`, quoted as for a shell.
    quoted = r"'((?:[^']|'\\['!]')*)'"
    for match in re.finditer(rf"{quoted}(=(?:{quoted})?)?", parameters):
        key, value = (text and re.sub(r"'\\(.)'", r"\1", text) for text in (match[1], match[3]))
        if match[2] is None and "=" in key:
            key, _, value = key.partition("=")
        yield _normal_key(key), value


def _normal_key(key: str) -> str:
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    return f"{section.lower()}.{subsection}{dot}{name.lower()}"


@functools.lru_cache(maxsize=64)
def parse_config(content: bytes) -> tuple[Setting, ...]:
    """Return the settings in one file, without following its includes."""
    if not content:
        return ()
    text = os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")).replace("\r\n", "\n") + "\n"
    statement = re.compile(_STATEMENT)
    settings: list[Setting] = []
    section = ""
    position = 0
    while match := statement.match(text, position):
        position = match.end()
        if match["section"]:
            section = match["section"].lower()
            if match["subsection"] is not None:
                section += "." + re.sub(r"\\(.)", r"\1", match["subsection"])
        elif match["name"]:
            value = None
            if match["equals"]:
                parsed = _parse_value(text, position)
                if parsed is None:
                    break
                value, position = parsed
            settings.append((f"{section}.{match['name'].lower()}", value))
    return tuple(settings)


def _parse_value(text: str, position: int) -> tuple[str, int] | None:
    """Return the value that starts at a position, and the position after it, or None if it is malformed."""
    value = ""
    spaces = ""  # These count only if more of the value follows.
    is_quoted = False
    while position < len(text) and text[position] != "\n":
        character = text[position]
        if not is_quoted and character in "#;":
            break
        position += 1
        if not is_quoted and character in " \t\r":
            if value:
                spaces += character
            continue
        value += spaces
        spaces = ""
        if character == '"':
            is_quoted = not is_quoted
        elif character != "\\":
            value += character
        elif text[position] in _ESCAPES:
            value += _ESCAPES[text[position]]
            position += 1
        else:
            return None
    return None if is_quoted else (value.partition("\0")[0], position)
