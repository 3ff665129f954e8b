"""Roots in the directories that the system sets aside for a user."""

import os
import stat
from pathlib import Path
from typing import Literal

from treehold._errors import DeniedError, InvalidArgumentError, about
from treehold._paths.names import ROOT, collapse

_PLACES = ("data", "cache", "documents", "temporary")


def user_directory(place: Literal["data", "cache", "documents", "temporary"], name: str, /) -> Path:
    """The path of `name` in one of the user's directories, to be opened or mounted."""
    if place not in _PLACES:
        raise InvalidArgumentError(f"the place must be one of {', '.join(_PLACES)}, not {place!r}.")
    if not isinstance(name, str) or "\0" in name or name == ROOT or collapse(name) != name:
        raise InvalidArgumentError(f"the name must be a plain relative path, not {name!r}.")
    if place == "temporary":
        return _private_temporary() / name
    import platformdirs

    return Path(getattr(platformdirs, f"user_{place}_dir")(), name)


def _private_temporary() -> Path:
    """The temporary directory is shared, so somebody else may have taken the name first."""
    import tempfile

    directory = Path(tempfile.gettempdir(), f"treehold-{os.geteuid()}")
    with about(str(directory)):
        directory.mkdir(0o700, exist_ok=True)
        found = directory.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise DeniedError("it is not a directory that only this user can enter.", path=str(directory))
    return directory
