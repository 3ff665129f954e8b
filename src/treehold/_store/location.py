"""Where stores are kept by default."""

import os
import re
from pathlib import Path

from blake3 import blake3

_MAX_NAME_LENGTH = 40
_DIGEST_LENGTH = 16


def stores_directory() -> str:
    """Return the directory that holds the stores: in `TREEHOLD_HOME`, or in the user's data directory."""
    home = os.environ.get("TREEHOLD_HOME")
    if not home:
        import platformdirs

        home = platformdirs.user_data_dir("treehold", appauthor=False)
    return os.path.join(os.path.abspath(os.path.expanduser(home)), "stores")


def default_store(root: str, mounts: str = "") -> str:
    """Return the directory of a root's store, which is named for the root and a hash of its path.

    Args:
        root: The real path of the root, with no links in it.
        mounts: Text that identifies the workspace's other mounts. Each value gives another store.
    """
    safe_name = re.sub(r"[^A-Za-z0-9_.-]", "_", os.path.basename(root))
    name = safe_name[:_MAX_NAME_LENGTH].lstrip(".") or "root"
    digest = blake3(os.fsencode(root + mounts)).hexdigest()[:_DIGEST_LENGTH]
    return os.path.join(stores_directory(), f"{name}-{digest}")


def store_for(root: str | os.PathLike[str]) -> Path:
    """Return the path of the store that a directory gets unless another is asked for.

    The store need not exist, and nothing is created.

    Args:
        root: The workspace's directory. Links in the path are resolved.
    """
    return Path(default_store(os.path.realpath(root)))
