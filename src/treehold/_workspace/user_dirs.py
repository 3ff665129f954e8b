"""Finding the directories that the system sets aside for a user, and a root's store among them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from treehold._errors import InvalidArgumentError
from treehold._paths.names import ROOT, collapse
from treehold._posix.system import private_temporary_directory
from treehold._store.location import find_store

_PLACES = ("data", "cache", "documents", "temporary")


def user_directory(place: Literal["data", "cache", "documents", "temporary"], name: str, /) -> Path:
    """Return the path of `name` in one of the user's directories, to be opened or mounted.

    Args:
        place: Which directory. The temporary one is private to this user.
        name: A plain relative path beneath it.
    """
    if place not in _PLACES:
        raise InvalidArgumentError(f"the place must be one of {', '.join(_PLACES)}, not {place!r}.")
    if not isinstance(name, str) or "\0" in name or name == ROOT or collapse(name) != name:
        raise InvalidArgumentError(f"the name must be a plain relative path, not {name!r}.")
    if place == "temporary":
        return private_temporary_directory() / name
    import platformdirs

    directories: dict[str, Callable[[], str]] = {
        "data": platformdirs.user_data_dir,
        "cache": platformdirs.user_cache_dir,
        "documents": platformdirs.user_documents_dir,
    }
    return Path(directories[place](), name)


def store_for(root: str | os.PathLike[str]) -> Path:
    """Return the path of the store that a directory gets unless another is asked for.

    The store need not exist, and nothing is created.

    Args:
        root: The workspace's directory. Links in the path are resolved. On a disk that ignores case, so is its case.
    """
    return Path(find_store(os.path.realpath(root)))
