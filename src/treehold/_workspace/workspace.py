"""`Workspace`: opening and closing. Its methods are in the classes that it is made of."""

import os
from types import TracebackType
from typing import Self, Unpack

from treehold._errors import InvalidArgumentError
from treehold._fs.local import LocalFileSystem
from treehold._fs.memory import MemoryFileSystem
from treehold._fs.protocol import FileSystem
from treehold._paths.names import PathArgument
from treehold._workspace.care import Care
from treehold._workspace.core import Core
from treehold._workspace.editing import Editing
from treehold._workspace.going_back import GoingBack
from treehold._workspace.history import History
from treehold._workspace.options import Options, check_options
from treehold._workspace.presenter import Presenter
from treehold._workspace.reading import Reading
from treehold._workspace.results import Record

_EVERYTHING: Options = {"gitignore": False, "max_file_size": None}


class Workspace(Reading, Editing, History, GoingBack, Care):
    """A tree and its history. It is safe to share between threads, and its store between processes."""

    def __init__(
        self,
        filesystem: FileSystem | None = None,
        /,
        *,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> None:
        """With no `filesystem`, an empty tree in memory in which everything is captured."""
        if filesystem is None:
            filesystem, options = MemoryFileSystem(), _EVERYTHING | options
        elif not isinstance(filesystem, FileSystem):
            raise InvalidArgumentError(
                f"{filesystem!r} is not a FileSystem.", hint="For a directory, use Workspace.open(directory)."
            )
        self._start(filesystem, store, options, make_root=False)

    @classmethod
    def open(
        cls, root: PathArgument, /, *, store: PathArgument | None = None, **options: Unpack[Options]
    ) -> Self:
        """Open a directory. It is made if it is missing, unless it has a history."""
        if not isinstance(root, str | os.PathLike) or root == "" or "\0" in str(root):
            raise InvalidArgumentError(f"the root must be the path of a directory, not {root!r}.")
        workspace = cls.__new__(cls)
        workspace._start(LocalFileSystem(root), store, options, make_root=True)
        return workspace

    def _start(
        self, filesystem: FileSystem, store: PathArgument | None, options: Options, *, make_root: bool
    ) -> None:
        check_options(options)
        self._core = Core(filesystem, store, options, make_root=make_root)
        self._present = Presenter(self._core)

    def accept_root(self) -> None:
        """Go on with whatever directory is at the root now, after the old one went missing or was replaced."""
        with self._core.store.turn():
            self._core.observer.root.accept()

    @property
    def recoveries(self) -> tuple[Record, ...]:
        """What this handle has had to do about batches that were cut off. They are in history too."""
        return tuple(map(self._present.record, self._core.writer.recoveries))

    def close(self) -> None:
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()
