"""The stores in the user's data directory."""

import contextlib
import errno
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treehold._errors import (
    ExistsError,
    NotFoundError,
    TreeholdError,
    UnavailableError,
    UnsupportedError,
    errors_at,
)
from treehold._history.writing.current_step import live_intervals
from treehold._paths.names import ROOT, PathArgument
from treehold._plain_data import PlainData, plain_fields
from treehold._posix.filesystem import LocalFileSystem
from treehold._posix.locks import FileLocks
from treehold._snapshot.roots import Root
from treehold._store.database import DATABASE_LOCK, FILE_NAME
from treehold._store.location import stores_directory
from treehold._store.store import WRITE_LOCK_NAME, Store
from treehold._store.tables.journal import Phase
from treehold._workspace.user_dirs import store_for
from treehold._writer.cleanup import remove_on_host


@dataclass(frozen=True)
class StoreInfo(PlainData):
    """A description of one store, with the means to delete it or to attach it to a moved root."""

    directory: Path
    """The store's own directory."""
    root: Path | None
    """The directory whose history it holds, or None if the store cannot be read."""
    is_root_gone: bool
    """Whether nothing is at `root` any more, or another directory is."""
    bytes: int
    """The size of its files, without its checkouts and its index."""
    drafts: tuple[str, ...]
    """The names of its open transactions."""

    def delete(self) -> None:
        """Delete the store and all its history. The root is not touched.

        Raises:
            UnavailableError: A step is being recorded in it, or a write was cut off and is not recovered.
        """
        with errors_at(str(self.directory)):
            with _locked_while_idle(self.directory):
                # It is renamed first, so that a deletion that is cut off does not leave half of a store.
                if not _try_rename(self.directory, _name_for_deletion(self.directory)):
                    _delete_in_place(self.directory)
            for leftover in self.directory.parent.glob(".deleted-*"):
                remove_on_host(str(leftover))

    def attach(self, root: PathArgument) -> "StoreInfo":
        """Make this the store of a root that has moved, and return its new description.

        Raises:
            ExistsError: The old root is still in its place, or the new one has a history of its own.
        """
        destination = store_for(root)
        is_moving = destination != self.directory
        if not os.path.isdir(root):
            raise NotFoundError("there is no such directory.", path=os.fspath(root))
        if is_moving and self.root is not None and not _describe(self.directory).is_root_gone:
            raise ExistsError(
                "this store's root is still in its place, and would lose its history.", path=str(self.root)
            )
        with _opened(self.directory) as store:
            if store.state.get().points != (ROOT,):
                raise UnsupportedError(
                    "this store has several mounts.", hint="Open it with store=, and call accept_root()."
                )
        if is_moving:
            _delete_unused_store(destination, root)
            with errors_at(str(self.directory)), _locked_while_idle(self.directory):
                if not _try_rename(self.directory, destination):
                    _move_by_copying(self.directory, destination)
        with _opened(destination) as store, store.write_lock():
            Root(LocalFileSystem(root), store).accept()
        return _describe(destination)

    def to_dict(self) -> dict[str, Any]:
        """Return it as `stores --json` prints it."""
        return {"name": self.directory.name, **plain_fields(self)}


def stores() -> list[StoreInfo]:
    """Return the stores in the user's data directory, in order of name."""
    databases = sorted(Path(stores_directory()).glob(f"[!.]*/{FILE_NAME}"))
    return [_describe(database.parent) for database in databases]


def _opened(directory: Path) -> contextlib.closing[Store]:
    return contextlib.closing(Store(str(directory)))


def _name_for_deletion(directory: Path) -> Path:
    """Return a new name beside a store. What has such a name is not listed, and goes with the next deletion."""
    return directory.with_name(f".deleted-{os.urandom(4).hex()}")


def _try_rename(directory: Path, destination: Path) -> bool:
    """Rename a store, or return False if it is part of a container's image, where directories cannot be renamed."""
    try:
        directory.rename(destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _delete_in_place(directory: Path) -> None:
    """Delete a store that cannot be renamed. The database goes first, because what is left without it is no store."""
    (directory / FILE_NAME).unlink()
    remove_on_host(str(directory))


def _move_by_copying(directory: Path, destination: Path) -> None:
    """Move a store that cannot be renamed. Meanwhile no process can write to its database."""
    with FileLocks(str(directory / "locks")).hold(DATABASE_LOCK):
        _copy_store(directory, destination)
        _delete_in_place(directory)


def _copy_store(directory: Path, destination: Path) -> None:
    """Make a durable copy of a store. It gets its name only once it is whole."""
    import shutil

    from treehold._posix.bulk_write import sync_on_exit

    def copy_file(source: str, target: str) -> None:
        if os.path.isfile(source):  # A socket or a FIFO has no content.
            shutil.copy2(source, target)

    # A name for deletion will not do, because another process may be deleting those.
    unfinished = destination.with_name(f".copy-of-{directory.name}")
    remove_on_host(str(unfinished))
    try:
        with sync_on_exit(str(unfinished.parent)):
            shutil.copytree(directory, unfinished, symlinks=True, copy_function=copy_file)
        unfinished.rename(destination)
    finally:
        remove_on_host(str(unfinished))
    LocalFileSystem(destination.parent).sync(ROOT)


def _delete_unused_store(directory: Path, root: PathArgument) -> None:
    with _opened(directory) as store:
        if store.checkpoints.count() or store.steps.count():
            raise ExistsError(
                "it has a history of its own.", path=os.fspath(root), hint="Delete that store first."
            )
    _describe(directory).delete()


def _describe(directory: Path) -> StoreInfo:
    root = None
    is_root_gone = False
    drafts = []
    with contextlib.suppress(TreeholdError), _opened(directory) as store:
        state = store.mount(min(store.state.get().points, default=ROOT)).get()
        drafts = [row.name for row in store.transactions.all() if row.name]
        if state.location is not None:
            root = Path(state.location)
            try:
                is_root_gone = LocalFileSystem(root).attach(state.identity) != state.identity
            except OSError:
                is_root_gone = True
    size = 0
    for file in directory.iterdir():
        with contextlib.suppress(OSError):
            size += file.stat().st_size if file.is_file() else 0
    return StoreInfo(directory, root, is_root_gone, size, tuple(drafts))


@contextlib.contextmanager
def _locked_while_idle(directory: Path) -> Iterator[None]:
    """Hold a store's write lock, or raise if it is busy. This works even if its database is damaged."""
    if not (directory / FILE_NAME).exists():
        raise NotFoundError("there is no such store.", path=str(directory))
    (directory / "locks").mkdir(0o700, exist_ok=True)
    with FileLocks(str(directory / "locks")).hold(WRITE_LOCK_NAME):
        if _is_busy(directory):
            raise UnavailableError(
                "a step is recording in this store, or a write was cut off.",
                hint="Let the step end, or run `treehold status` in its root.",
            )
        yield


def _is_busy(directory: Path) -> bool:
    """Return whether a step is being recorded or the root is half written. A damaged store counts as idle."""
    with contextlib.suppress(TreeholdError), _opened(directory) as store:
        if live_intervals(store):
            return True
        location = store.state.get().location
        is_half_written = Phase.APPLYING in store.journal.phases().values()
        return is_half_written and location is not None and os.path.isdir(location)
    return False
