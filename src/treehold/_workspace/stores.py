"""The stores in the user's data directory."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from treehold._errors import (
    ExistsError,
    NotFoundError,
    TreeholdError,
    UnavailableError,
    UnsupportedError,
    errors_at,
)
from treehold._paths.names import ROOT, PathArgument
from treehold._posix.filesystem import LocalFileSystem
from treehold._posix.locks import FileLocks
from treehold._snapshot.roots import Root
from treehold._store.database import FILE_NAME
from treehold._store.location import store_for, stores_directory
from treehold._store.store import Store
from treehold._store.tables.journal import Phase
from treehold._writer.cleanup import remove_on_host


@dataclass(frozen=True)
class StoreInfo:
    directory: Path
    root: Path | None
    """None if the store cannot be read."""
    is_root_gone: bool
    """Nothing is at `root`, or another directory is."""
    bytes: int
    drafts: tuple[str, ...]
    """The names of its open transactions."""

    def delete(self) -> None:
        """Delete the store and all its history. The root is not touched."""
        with errors_at(str(self.directory)), _idle(self.directory):
            # Out of the way first, so that a deletion that is cut off leaves no half of a store.
            doomed = self.directory.with_name(f".deleted-{os.urandom(4).hex()}")
            self.directory.rename(doomed)
        with errors_at(str(self.directory)):
            for leftover in doomed.parent.glob(".deleted-*"):
                remove_on_host(str(leftover))

    def attach(self, root: PathArgument) -> "StoreInfo":
        """Make this the store of a root that has moved."""
        place = store_for(root)
        if not os.path.isdir(root):
            raise NotFoundError("there is no such directory.", path=os.fspath(root))
        if place != self.directory and self.root is not None and not _describe(self.directory).is_root_gone:
            raise ExistsError(
                "this store's root is still in its place, and would lose its history.", path=str(self.root)
            )
        with contextlib.closing(Store(str(self.directory))) as store:
            if store.state.get().points != (ROOT,):
                raise UnsupportedError(
                    "this store has several mounts.", hint="Open it with store=, and call accept_root()."
                )
        if place != self.directory:
            with contextlib.closing(Store(str(place))) as other:
                if other.checkpoints.count() or other.steps.count():
                    raise ExistsError(
                        "it has a history of its own.", path=os.fspath(root), hint="Delete that store first."
                    )
            _describe(place).delete()
            with errors_at(str(self.directory)), _idle(self.directory):
                self.directory.rename(place)
        with contextlib.closing(Store(str(place))) as store, store.write_lock():
            Root(LocalFileSystem(root), store).accept()
        return _describe(place)


def stores() -> list[StoreInfo]:
    """The stores in the user's data directory, in order of name."""
    return [_describe(file.parent) for file in sorted(Path(stores_directory()).glob(f"[!.]*/{FILE_NAME}"))]


def _describe(directory: Path) -> StoreInfo:
    root, is_gone, drafts = None, False, []
    with contextlib.suppress(TreeholdError), contextlib.closing(Store(str(directory))) as store:
        state = store.mount(min(store.state.get().points, default=ROOT)).get()
        drafts = [row.name for row in store.transactions.all() if row.name]
        if state.location is not None:
            root = Path(state.location)
            try:
                is_gone = LocalFileSystem(root).attach(state.identity) != state.identity
            except OSError:
                is_gone = True
    size = 0
    for file in directory.iterdir():
        with contextlib.suppress(OSError):
            size += file.stat().st_size if file.is_file() else 0
    return StoreInfo(directory, root, is_gone, size, tuple(drafts))


@contextlib.contextmanager
def _idle(directory: Path) -> Iterator[None]:
    """Hold the turn of a store in which nothing is recording or half written. A damaged one counts as idle."""
    is_busy = False
    if not (directory / FILE_NAME).exists():
        raise NotFoundError("there is no such store.", path=str(directory))
    locks = FileLocks(str(directory / "locks"))
    (directory / "locks").mkdir(0o700, exist_ok=True)
    with locks.hold("turn"):
        with contextlib.suppress(TreeholdError), contextlib.closing(Store(str(directory))) as store:
            is_busy = any(locks.is_claimed(interval.claim) for interval in store.steps.intervals())
            location = store.state.get().location
            is_busy |= (
                Phase.APPLYING in store.journal.phases().values()
                and location is not None
                and os.path.isdir(location)
            )
        if is_busy:
            raise UnavailableError(
                "a step is recording in this store, or a write was cut off.",
                hint="Let the step end, or run `treehold status` in its root.",
            )
        yield
