"""`Workspace`: opening and closing. Its methods are in the classes that it is made of."""

import weakref
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Self, Unpack

from treehold._context.mounts import MountSource, mount_table
from treehold._context.options import Options
from treehold._context.resources import Core
from treehold._errors import InvalidArgumentError
from treehold._fs.memory import MemoryFileSystem
from treehold._fs.protocol import FileSystem
from treehold._history.log import History
from treehold._history.result_builder import ResultBuilder
from treehold._paths.names import PathArgument
from treehold._results.history import Record
from treehold._search.query import Searching
from treehold._workspace.editing import Editing
from treehold._workspace.following import Following
from treehold._workspace.going_back import GoingBack
from treehold._workspace.instructing import Instructing
from treehold._workspace.maintenance import Care
from treehold._workspace.read import Reading
from treehold._workspace.working_apart import WorkingApart

_EVERYTHING: Options = {"gitignore": False, "max_file_size": None}


class Workspace(Reading, Searching, Editing, History, GoingBack, WorkingApart, Instructing, Following, Care):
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
        self._start(filesystem, store, options)

    @classmethod
    def open(
        cls,
        root: MountSource | Mapping[str, MountSource],
        /,
        *,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Open a directory, or several by their mount points, of which `.` is the base.

        A directory is made if it is missing, unless it has a history.
        """
        workspace = cls.__new__(cls)
        workspace._start(root, store, options)
        return workspace

    def _start(
        self, root: MountSource | Mapping[str, MountSource], store: PathArgument | None, options: Options
    ) -> None:
        self._core = Core(mount_table(root, options), store, options)
        self._present = ResultBuilder(self._core)
        if self._core.watcher is not None:
            # Its threads hold the core, and would keep it for ever.
            weakref.finalize(self, self._core.watcher.abandon).atexit = False

    def accept_root(self) -> None:
        """Go on with whatever directory is at each root now, after the old one went missing or was replaced."""
        with self._core.store.write_lock():
            self._core.snapshotter.roots.accept()

    @property
    def root(self) -> Path | None:
        """The directory on this machine, if there is one at `.`."""
        return None if (host := self._core.layout.host_of(".")) is None else Path(host)

    @property
    def read_only(self) -> bool:
        return self._core.layout.read_only == self._core.layout.mount_points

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
