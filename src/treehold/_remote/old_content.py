"""The old content that a clone leaves on its remote: the errors for it, and checking that it is still there."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from treehold._errors import (
    CorruptStoreError,
    DeniedError,
    DiskFullError,
    NotFoundError,
    TreeholdError,
    UnavailableError,
)
from treehold._remote.files.backend import MissingFileError
from treehold._remote.files.connection import Connection
from treehold._remote.files.packs import objects_of, pack_path, walk_indexes


class LostContentError(CorruptStoreError):
    """The remote has freed some content that a clone had left there."""


@contextlib.contextmanager
def fetching_old_content(url: str) -> Iterator[None]:
    """Say in an error why the remote was needed. A denial or a missing remote must not seem to be about a path."""
    try:
        yield
    except MissingFileError as error:
        raise LostContentError(
            f"this needs old content that was left on {url}, and it is no longer there.",
            hint="The files in the tree are not affected. `treehold compact` can drop the history that needs it.",
        ) from error
    except (CorruptStoreError, DiskFullError):
        raise
    except TreeholdError as error:
        hint = error.hint
        if isinstance(error, NotFoundError):
            hint = "If it has moved, push to where it is now. Otherwise `treehold compact` can drop that history."
        elif isinstance(error, DeniedError):
            hint = (
                "Give the key and the credentials that it was pushed with. "
                "After `treehold pull --full` with those, it is no longer needed, and you can push elsewhere."
            )
        raise UnavailableError(
            f"this needs old content that is still on the remote, and {error.message}", hint=hint
        ) from error


def kept_objects(connection: Connection, name: str) -> Callable[[bytes], bool]:
    """Return a test of whether a name keeps an object: it lists it, and the pack exists. No pack is downloaded."""
    index = connection.read_manifest(connection.existing_name(name).pointer.manifest).index
    pack_of = {
        id: pack.name
        for _, part in walk_indexes(connection.read_index, index)
        for pack in part.packs
        for block in pack.blocks
        for id, _, _ in objects_of(block)
    }

    @functools.cache
    def exists(pack_name: str) -> bool:
        return connection.backend.modified(pack_path(pack_name)) is not None

    return lambda id: id in pack_of and exists(pack_of[id])
