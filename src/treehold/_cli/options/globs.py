"""Turning path and glob arguments, which start at the current directory, into globs that start at the root."""

import os
from typing import TYPE_CHECKING

import click

from treehold import TreeholdError, Workspace
from treehold._cli.session import Session

if TYPE_CHECKING:
    from treehold import Transaction

_PATTERN_CHARACTERS = frozenset("*?[{\\")
"""An argument with none of these is a plain path."""
_ESCAPED_CHARACTERS = frozenset("*?[]{},\\")

exclude_option = click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Leave out what this matches. May be repeated."
)


def check_paths_exist(
    session: Session, files: "Workspace | Transaction", arguments: tuple[str, ...], at: str | None = None
) -> None:
    """Raise if a plain path is missing, so that a mistyped name is not taken for a glob with no matches."""
    for argument in arguments:
        if _is_plain(argument):
            files.info(session.relative(argument), at=at)


def glob_from_root(session: Session, argument: str, *, with_contents: bool = True) -> str:
    """Return the glob, starting at the root, that an argument stands for.

    An argument that names an existing path is taken literally, since a shell may have expanded it already.

    Args:
        session: Gives the current directory.
        argument: A path or a glob, as the user typed it.
        with_contents: For a path, follow a link at its end, and match everything beneath a directory too.
    """
    if os.path.lexists(session.path(argument)) or _is_plain(argument):
        if with_contents:
            return _glob_for_contents(session, argument)
        return _glob_for_entry(session, argument)
    return _glob_for_pattern(session, argument)


def _is_plain(argument: str) -> bool:
    return _PATTERN_CHARACTERS.isdisjoint(argument)


def _glob_for_contents(session: Session, argument: str) -> str:
    """Return a glob for what a path leads to, and everything beneath that."""
    path = session.path(argument)
    glob = _literal_glob(session, os.path.realpath(path))
    if glob == ".":
        return "./**"
    if path.is_file():
        return glob
    return glob + "{,/**}"


def _glob_for_entry(session: Session, argument: str) -> str:
    """Return a glob for a path alone, even if it is a link. The root stands for everything in it."""
    path = session.path(argument)
    glob = _literal_glob(session, os.path.join(os.path.realpath(path.parent), path.name))
    if glob == ".":
        return "./**"
    if argument.endswith("/"):
        return glob + "/"
    return glob


def _glob_for_pattern(session: Session, pattern: str) -> str:
    """Resolve the plain names that a pattern begins with, such as `../src`, and keep the rest as it is."""
    directory = str(session.path("/" if pattern.startswith("/") else "."))
    names = pattern.split("/")
    while names and _is_plain(names[0]):
        directory = os.path.join(directory, names.pop(0))
    return "/".join([_literal_glob(session, os.path.realpath(directory)), *names])


def _literal_glob(session: Session, host_path: str) -> str:
    """Return the glob that matches only this host path."""
    relative = os.path.relpath(host_path, session.top)
    if relative.split("/")[0] == "..":
        raise TreeholdError("it is outside the root.", path=host_path)
    return "".join(f"\\{char}" if char in _ESCAPED_CHARACTERS else char for char in relative)
