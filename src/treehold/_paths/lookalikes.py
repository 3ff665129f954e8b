"""Names that people, and some disks, take for one another."""

import contextlib
import unicodedata
from collections.abc import Callable, Collection

from treehold._paths.names import ROOT, join, parts

_PLAIN = str.maketrans("\u2010\u2011\u2012\u2013\u2014\u2018\u2019\u201c\u201d", "-----''\"\"")


def fold_name(name: str) -> str:
    """Equal for names that a case-insensitive disk treats as one."""
    return unicodedata.normalize("NFD", name).casefold()


def _look(name: str) -> str:
    visible = (each for each in unicodedata.normalize("NFKD", name) if unicodedata.category(each) != "Cf")
    return " ".join("".join(visible).casefold().translate(_PLAIN).split())


def missing_hint(path: str, names_in: Callable[[str], Collection[str] | None]) -> str | None:
    """Offer the path that differs only in case, Unicode form or look-alike spaces and dashes."""
    found = ROOT
    with contextlib.suppress(OSError):
        for name in parts(path):
            names, wanted = names_in(found) or (), _look(name)
            alike = (
                name
                if name in names
                else min((each for each in names if _look(each) == wanted), default=None)
            )
            if alike is None:
                return None
            found = join(found, alike)
        # Escaped, or the two would look the same here too.
        return None if found == path else f"Did you mean {found!a}?"
    return None
