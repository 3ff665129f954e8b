"""The one true spelling of a path on this machine.

A disk that ignores case, as a Mac's does, finds `~/Proj` under `~/proj` too, and `os.path.realpath` keeps whichever
was typed. The hook client imports this module, so it must import next to nothing.
"""

import os


def real_path(path: str | os.PathLike[str]) -> str:
    """Return an absolute path without symlinks, in the case and Unicode form in which the disk lists each name.

    A name that does not exist, or is in a directory that cannot be listed, stays as it was typed.
    """
    resolved = os.path.realpath(path)
    if os.sep != "/":
        return resolved
    result = "/"
    for name in filter(None, resolved.split("/")):
        result = os.path.join(result, _listed_name(result, name))
    return result


def has_other_spellings(path: str) -> bool:
    """Return whether the disk would find an absolute path under another spelling of one of its names too."""
    directory, name = os.path.split(path)
    if not name:
        return False
    return _is_found_by_other_spellings(directory, name) or has_other_spellings(directory)


def _listed_name(directory: str, name: str) -> str:
    """Return the name under which a directory lists the entry that it finds for `name`."""
    path = os.path.join(directory, name)
    # Listing is slow, so it is avoided on the disks that need none.
    if not _is_found_by_other_spellings(directory, name) or not os.path.lexists(path):
        return name
    try:
        listed = os.listdir(directory)
    except OSError:
        return name
    if name in listed:
        return name
    folded = _fold(name)
    matches = [other for other in listed if _fold(other) == folded]
    if len(matches) > 1:
        # The disk tells apart some names that Unicode's folding does not, such as "ss" and "ß".
        matches = [other for other in matches if _is_same_file(path, os.path.join(directory, other))]
    return matches[0] if matches else name


def _is_found_by_other_spellings(directory: str, name: str) -> bool:
    if name.isascii():
        others = {name.swapcase()}
    else:
        from unicodedata import normalize

        # A letter whose other case is two letters, such as "ß", is the same in both cases to some disks.
        swapped = "".join(letter.swapcase() if len(letter.swapcase()) == 1 else letter for letter in name)
        others = {swapped, normalize("NFC", name), normalize("NFD", name)}
    return any(os.path.lexists(os.path.join(directory, other)) for other in others - {name})


def _fold(name: str) -> str:
    from unicodedata import normalize

    return normalize("NFD", normalize("NFD", name).casefold())


def _is_same_file(first: str, second: str) -> bool:
    try:
        return os.path.samestat(os.lstat(first), os.lstat(second))
    except OSError:
        return False
