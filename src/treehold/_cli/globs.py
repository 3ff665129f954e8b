"""Globs as a shell user means them."""

import os

from treehold import Transaction, TreeholdError, Workspace
from treehold._cli.session import Session

_SPECIAL = frozenset("*?[{\\")


def check_named(
    session: Session, files: Workspace | Transaction, arguments: tuple[str, ...], at: str | None = None
) -> None:
    """A mistyped name is an error, not a glob that matches nothing."""
    for name in filter(_SPECIAL.isdisjoint, arguments):
        files.info(session.relative(name), at=at)


def from_root(session: Session, argument: str, *, with_contents: bool = True) -> str:
    """A glob that starts at the root. What names a path as it stands, as after a shell's expansion, is no pattern."""
    path = session.path(argument)
    if os.path.lexists(path) or _SPECIAL.isdisjoint(argument):
        real = (
            os.path.realpath(path)
            if with_contents
            else os.path.join(os.path.realpath(path.parent), path.name)
        )
        escaped = _escaped(session, real)
        if argument.endswith("/") and escaped != "." and not with_contents:
            return escaped + "/"
        return escaped + ("/**" if escaped == "." else "{,/**}" * (with_contents and not path.is_file()))
    start, names = str(session.path("/" if argument.startswith("/") else ".")), argument.split("/")
    while names and _SPECIAL.isdisjoint(names[0]):
        start = os.path.join(start, names.pop(0))
    return "/".join([_escaped(session, os.path.realpath(start)), *names])


def _escaped(session: Session, host_path: str) -> str:
    relative = os.path.relpath(host_path, session.top)
    if relative.split("/")[0] == "..":
        raise TreeholdError("it is outside the root.", path=host_path)
    return "".join("\\" + character if character in "*?[]{},\\" else character for character in relative)
