"""Names that people, and some disks, take for one another."""

import unicodedata
from collections.abc import Callable, Collection

from treehold._paths.names import ROOT, join, parts

_ASCII_PUNCTUATION = str.maketrans("\u2010\u2011\u2012\u2013\u2014\u2018\u2019\u201c\u201d", "-----''\"\"")


def fold_name(name: str) -> str:
    """Return a key that is equal for names that a case-insensitive disk treats as one."""
    return unicodedata.normalize("NFD", name).casefold()


def missing_hint(path: str, names_in: Callable[[str], Collection[str] | None]) -> str | None:
    """Suggest an existing path that looks like a missing one, or return None if there is none.

    It may differ in case, in Unicode form, or by look-alike spaces, dashes and quotes. `names_in`
    lists a directory, and returns None for anything else.
    """
    found = ROOT
    for name in parts(path):
        try:
            match = _find_lookalike(name, names_in(found) or ())
        except OSError:
            return None
        if match is None:
            return None
        found = join(found, match)
    # The path is escaped, or the two would look the same here too.
    return None if found == path else f"Did you mean {found!a}?"


def _find_lookalike(name: str, names: Collection[str]) -> str | None:
    if name in names:
        return name
    wanted = _appearance(name)
    return min((candidate for candidate in names if _appearance(candidate) == wanted), default=None)


def _appearance(name: str) -> str:
    """Return a key that is equal for names that a reader would take for one another."""
    decomposed = unicodedata.normalize("NFKD", name)
    visible = "".join(character for character in decomposed if unicodedata.category(character) != "Cf")
    return " ".join(visible.casefold().translate(_ASCII_PUNCTUATION).split())
