"""Where stores live."""

import os
import re
from pathlib import Path

from blake3 import blake3


def stores_directory() -> str:
    home = os.environ.get("TREEHOLD_HOME")
    if not home:
        import platformdirs

        home = platformdirs.user_data_dir("treehold", appauthor=False)
    return os.path.join(os.path.abspath(os.path.expanduser(home)), "stores")


def default_store(root: str, mounts: str = "") -> str:
    """The store of a root, given by its real path; or of a workspace that has other `mounts` too."""
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", os.path.basename(root))[:40].lstrip(".")
    return os.path.join(
        stores_directory(), f"{name or 'root'}-{blake3(os.fsencode(root + mounts)).hexdigest()[:16]}"
    )


def store_for(root: str | os.PathLike[str]) -> Path:
    """Where the store of a directory is, or would be, unless another is asked for."""
    return Path(default_store(os.path.realpath(root)))
