"""Reading the `merge` attribute of a path, as `gitattributes` describes it. No merge driver is ever run."""

import codecs
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from treehold._fs.protocol import FileSystem
from treehold._git.config import is_set_in_environment, read_host_file
from treehold._git.repository import Directory, Repository
from treehold._paths.ignore_patterns import NameFolding, ignore_rules
from treehold._paths.names import ROOT, join, parent, relocate, self_and_ancestors

_State = bool | str | None
"""An attribute is set, is unset, has a value, or is unspecified."""
_Assignments = tuple[tuple[str, _State], ...]

_MACRO_PREFIX = b"[attr]"
_BUILT_IN_MACROS: dict[str, _Assignments] = {"binary": (("diff", False), ("merge", False), ("text", False))}
_MAX_LINE_SIZE = 2047  # as in git
_QUOTED = re.compile(rb'"((?:[^"\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*)"')
_NAME = re.compile(r"[A-Za-z0-9_.][A-Za-z0-9_.-]*")


class _AttributesFile(NamedTuple):
    """One file of attributes, with the path in question as its patterns see it."""

    text: bytes
    path: str
    may_define_macros: bool


def merges_by_line(filesystem: FileSystem, path: str, top: str, repository: Repository | None) -> bool:
    """Return False if a file has the attribute `-merge`, `merge=binary` or `binary`.

    Args:
        filesystem: Where `.gitattributes` files are read.
        path: The file's workspace path.
        top: The outermost directory of the workspace whose attributes apply to it.
        repository: The repository that it is in, if any.
    """
    files = list(_attributes_files(filesystem, path, top, repository))
    folding = NameFolding() if repository is None else repository.folding
    macros = dict(_BUILT_IN_MACROS)
    for file in reversed(files):
        for pattern, assignments in _parse(file.text):
            if file.may_define_macros and pattern.startswith(_MACRO_PREFIX):
                macros[os.fsdecode(pattern.removeprefix(_MACRO_PREFIX))] = assignments

    states: dict[str, _State] = {}
    for file in files:
        for pattern, assignments in reversed(_parse(file.text)):
            if not pattern.startswith(_MACRO_PREFIX) and _matches(pattern, file.path, folding):
                _assign(states, assignments, macros)
    return states.get("merge") not in (False, "binary")


def _attributes_files(
    filesystem: FileSystem, path: str, top: str, repository: Repository | None
) -> Iterator[_AttributesFile]:
    """Yield the files that can give a path attributes, the strongest first."""
    prefix = "" if repository is None else repository.prefix
    from_top = prefix + relocate(path, top, ROOT)
    if repository is not None:
        yield _AttributesFile(
            repository.common_directory.read_through_links("info/attributes"), from_top, True
        )
    for directory in self_and_ancestors(parent(path)):
        text = Directory(filesystem, directory).read(".gitattributes")
        yield _AttributesFile(text, relocate(path, directory, ROOT), directory == top and not prefix)
        if directory == top:
            break
    if repository is None:
        return
    if prefix:
        for directory in self_and_ancestors(parent(prefix.removesuffix("/"))):
            text = repository.working_tree.read(join(directory, ".gitattributes"))
            yield _AttributesFile(text, relocate(from_top, directory, ROOT), directory == ROOT)
    text = repository.read_configured_file("core.attributesfile", default_name="attributes")
    yield _AttributesFile(text, from_top, True)
    if repository.git_directory.host_path() and not is_set_in_environment("GIT_ATTR_NOSYSTEM"):
        yield _AttributesFile(read_host_file("/etc/gitattributes"), from_top, True)


def _matches(pattern: bytes, path: str, folding: NameFolding) -> bool:
    """Return whether a pattern matches a file. It does as it would in an ignore file, but cannot be negated."""
    if pattern.startswith(b"!"):
        return False
    # A quoted pattern can have what would be a comment, padding or a line ending in an ignore file.
    line = re.sub(rb"^#| $", rb"[\g<0>]", pattern)
    line = re.sub(rb"[\r\n]", b"[[:space:]]", line)
    return bool(ignore_rules(line, folding).match(path, is_directory=False))


def _assign(states: dict[str, _State], assignments: _Assignments, macros: Mapping[str, _Assignments]) -> None:
    """Give a state to each attribute that a stronger line has not decided, and expand the macros that are set."""
    pending = list(assignments)
    while pending:
        name, state = pending.pop()
        if name not in states:
            states[name] = state
            if state is True:
                pending += macros.get(name, ())


@functools.lru_cache(maxsize=64)
def _parse(text: bytes) -> Sequence[tuple[bytes, _Assignments]]:
    """Return the pattern and the assignments of each line that git would accept."""
    lines = []
    for whole_line in text.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        line = whole_line.strip(b" \t\r")
        if not line or line.startswith(b"#") or len(whole_line) > _MAX_LINE_SIZE:
            continue
        quoted = _QUOTED.match(line)
        if quoted is None:
            pattern, *words = line.split()
        else:
            pattern = quoted[1].decode("unicode_escape").encode("latin-1")
            words = line[quoted.end() :].split()
        with contextlib.suppress(ValueError):
            lines.append((pattern, tuple(_parse_assignment(os.fsdecode(word)) for word in words)))
    return lines


def _parse_assignment(word: str) -> tuple[str, _State]:
    """Return the name and the state in a word such as `-merge`, or raise `ValueError` if the name is invalid."""
    name, equals, value = word.partition("=")
    state: _State = value if equals else True
    if name.startswith(("-", "!")):
        state = False if name.startswith("-") else None
        name = name[1:]
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot be the name of an attribute.")
    return name, state
