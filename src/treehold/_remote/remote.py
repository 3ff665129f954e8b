"""`Remote`. The code behind it is imported on first use, to keep start-up quick."""

import builtins
import math
from typing import TYPE_CHECKING

from treehold._disk.progress import ProgressHandler
from treehold._errors import InvalidArgumentError
from treehold._paths.names import PathArgument
from treehold._remote.results import RemoteCompaction, RemoteVerification, RemoteWorkspace

if TYPE_CHECKING:
    from treehold._remote.files.connection import Connection

_SECONDS_PER_HOUR = 3600


class Remote:
    """A directory or an object-store prefix that holds workspaces, each under a name.

    `Workspace.push` makes one. Nothing is read until a method is called, and threads can share an instance.

    Args:
        url: A directory, or `s3://`, `gs://` or `az://` with a bucket and perhaps a prefix.
        key: The key that it is encrypted with. By default, `$TREEHOLD_KEY`.
        progress: Is called now and then during `verify` and `gc`.

    Example:
        ```python
        remote = Remote("s3://bucket/agents")
        remote.fork("base", "task-17")
        ```
    """

    def __init__(
        self, url: PathArgument, /, *, key: str | None = None, progress: ProgressHandler | None = None
    ) -> None:
        from treehold._remote.files.connection import full_url, key_in_force, open_backend

        self._backend = open_backend(full_url(url))
        self._key = key_in_force(key)
        self._progress = progress

    def __repr__(self) -> str:
        return f"<Remote {self.url!r}>"

    @property
    def url(self) -> str:
        """Where it is. A directory is given by its absolute path."""
        return self._backend.url

    def list(self) -> builtins.list[RemoteWorkspace]:
        """Return its workspaces, in order of name.

        Raises:
            NotFoundError: There is no remote at the URL, or no such bucket.
            DeniedError: The key does not fit, or the server refuses access.
        """
        from treehold._remote.upkeep.names import list_workspaces

        return list_workspaces(self._connect())

    def info(self, name: str = "main", /) -> RemoteWorkspace:
        """Return one workspace, without reading the others.

        Raises:
            NotFoundError: There is no such workspace.
        """
        from treehold._remote.upkeep.names import describe_workspace

        return describe_workspace(self._connect(name), name)

    def fork(self, source: str, name: str, /) -> RemoteWorkspace:
        """Make a new workspace that starts as another is now. No content is copied.

        Raises:
            NotFoundError: There is no workspace named `source`.
            ExistsError: There is one named `name` already.
        """
        from treehold._remote.upkeep.names import fork

        return fork(self._connect(source, name), source, name)

    def delete(self, name: str, /) -> None:
        """Delete a workspace. `gc` then frees what no other uses, including old content that clones have left there.

        Raises:
            NotFoundError: There is no such workspace.
        """
        from treehold._remote.upkeep.names import delete

        delete(self._connect(name), name)

    def verify(self, name: str | None = None, /) -> RemoteVerification:
        """Download and check all that one workspace holds, or by default all of them."""
        from treehold._remote.upkeep.verify import verify

        return verify(self._connect() if name is None else self._connect(name), name, self._progress)

    def gc(self, *, grace_hours: float = 1, dry_run: bool = False) -> RemoteCompaction:
        """Free the space of deleted workspaces, compacted history and abandoned pushes. It is safe at any time.

        Args:
            grace_hours: Delete no file that is younger than this. A push that has taken longer uploads again.
            dry_run: Change nothing. The counts leave out what repacking would free.

        Raises:
            CorruptStoreError: A workspace's pointer, manifest or index is damaged. Nothing was deleted.
        """
        from treehold._remote.upkeep.gc import collect_garbage

        if not isinstance(grace_hours, int | float) or not 0 <= grace_hours < math.inf:
            raise InvalidArgumentError(
                f"grace_hours must be a number that is not negative, not {grace_hours!r}."
            )
        return collect_garbage(
            self._connect(), grace_hours * _SECONDS_PER_HOUR, self._progress, dry_run=dry_run
        )

    def _connect(self, *names: str) -> "Connection":
        """Check some names, and open the remote."""
        from treehold._remote.files.connection import Connection
        from treehold._remote.files.format import check_name

        for name in names:
            check_name(name)
        return Connection.open(self._backend, self._key)
