"""Where stores are kept by default. The hook client imports this module, so it must import next to nothing."""

import os

from blake3 import blake3

from treehold._real_path import has_other_spellings, real_path

_MAX_NAME_LENGTH = 40
_DIGEST_LENGTH = 16
_SAFE_CHARACTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"


def stores_directory() -> str:
    """Return the directory that holds the stores: in `TREEHOLD_HOME`, or in the user's data directory."""
    home = os.environ.get("TREEHOLD_HOME")
    if not home:
        import platformdirs

        home = platformdirs.user_data_dir("treehold", appauthor=False)
    return os.path.join(os.path.abspath(os.path.expanduser(home)), "stores")


def default_store(root: str, mounts: str = "") -> str:
    """Return the directory that is named for a root and a hash of its path, exactly as that is spelled.

    Args:
        root: The real path of the root, with no links in it.
        mounts: Text that identifies the workspace's other mounts. Each value gives another store.
    """
    return os.path.join(stores_directory(), _directory_name(root, mounts))


def likely_stores(root: str) -> list[str]:
    """Return the directories in which a root's store usually is, for a caller that can do without finding it.

    It spares the import of `platformdirs`, which takes longer than starting Python does.
    """
    home = os.environ.get("TREEHOLD_HOME")
    if home:
        homes = [home]
    else:
        data_directories = (
            os.environ.get("XDG_DATA_HOME"),
            "~/.local/share",
            "~/Library/Application Support",
        )
        homes = [os.path.join(directory, "treehold") for directory in data_directories if directory]
    name = _directory_name(root, "")
    return [os.path.join(os.path.expanduser(home), "stores", name) for home in homes]


def find_store(typed_root: str) -> str:
    """Return the directory of the store of one root, given its path with no links in it.

    A new store is named for the disk's own spelling of the path. Release 0.1 named it for the spelling that was
    typed, and such a store stays in use.
    """
    as_typed = default_store(typed_root)
    if os.path.exists(as_typed) or not has_other_spellings(typed_root):
        return as_typed
    root = real_path(typed_root)
    as_listed = default_store(root)
    if os.path.exists(as_listed):
        return as_listed
    return _store_under_another_spelling(root) or as_listed


def _directory_name(root: str, mounts: str) -> str:
    digest = blake3(os.fsencode(root + mounts)).hexdigest()[:_DIGEST_LENGTH]
    return f"{_store_name(root)}-{digest}"


def _store_name(root: str) -> str:
    safe_name = "".join(each if each in _SAFE_CHARACTERS else "_" for each in os.path.basename(root))
    return safe_name[:_MAX_NAME_LENGTH].lstrip(".") or "root"


def _store_under_another_spelling(root: str) -> str | None:
    """Return a store that has a root's name in any case, and says that it belongs to that root alone."""
    try:
        names = sorted(os.listdir(stores_directory()))
    except OSError:
        return None
    wanted = _store_name(root).lower()
    for name in names:
        if name.rpartition("-")[0].lower() == wanted:
            directory = os.path.join(stores_directory(), name)
            if _sole_root_of(directory) == root:
                return directory
    return None


def _sole_root_of(directory: str) -> str | None:
    """Return the real path of a store's root, or None if the store has other mounts or cannot be read."""
    # These imports are too slow for the hook client, which seldom gets here.
    import contextlib

    from treehold._errors import TreeholdError
    from treehold._paths.names import ROOT
    from treehold._store.database import FILE_NAME
    from treehold._store.store import Store

    if os.path.exists(os.path.join(directory, FILE_NAME)):
        with contextlib.suppress(TreeholdError), contextlib.closing(Store(directory)) as store:
            state = store.state.get()
            if state.points == (ROOT,) and state.location is not None:
                return real_path(state.location)
    return None
