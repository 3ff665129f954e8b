"""Keeping the snapshots of OpenAI Agents sandboxes on a remote.

A snapshot is a tar file, and is kept byte for byte, with `.git` and all. It is pushed as a workspace of one file, which
is cut into chunks by content, so only the parts that differ from the last snapshot are uploaded.
"""

import hashlib
import io
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO, Literal, cast

from agents.sandbox.errors import SnapshotNotRestorableError, SnapshotPersistError, SnapshotRestoreError
from agents.sandbox.session.dependencies import Dependencies
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec

from treehold import NotFoundError, Remote, Workspace
from treehold._threads.awaiting import in_thread

_ARCHIVE = "workspace.tar"
_PLAIN_ID = re.compile("[a-z0-9._-]{1,100}")


class TreeholdSnapshot(SnapshotBase):
    """One sandbox's snapshot on a remote. The key is `$TREEHOLD_KEY`, so that it is in no saved session.

    Attributes:
        url: The remote: a directory, or `s3://`, `gs://` or `az://` with a bucket and perhaps a prefix.
    """

    type: Literal["treehold"] = "treehold"
    url: str

    @property
    def name(self) -> str:
        """Its name on the remote, by which `Remote.delete` drops it."""
        if _PLAIN_ID.fullmatch(self.id):
            return f"sandbox-{self.id}"
        return "sandbox." + hashlib.sha256(self.id.encode()).hexdigest()

    async def persist(self, data: io.IOBase, *, dependencies: Dependencies | None = None) -> None:
        """Replace the snapshot with this archive, wholly or not at all."""
        try:
            await in_thread(lambda: self._push(data))
        except Exception as error:
            raise SnapshotPersistError(snapshot_id=self.id, path=Path(self.name), cause=error) from error

    async def restore(self, *, dependencies: Dependencies | None = None) -> io.IOBase:
        """Return the archive, as a temporary file that goes when it is closed."""
        try:
            return await in_thread(self._download)
        except NotFoundError as error:
            raise SnapshotNotRestorableError(snapshot_id=self.id, path=Path(self.name)) from error
        except Exception as error:
            raise SnapshotRestoreError(snapshot_id=self.id, path=Path(self.name), cause=error) from error

    async def restorable(self, *, dependencies: Dependencies | None = None) -> bool:
        """Return whether there is a snapshot. A remote that cannot be reached raises, and does not count as empty."""
        try:
            await in_thread(lambda: Remote(self.url).info(self.name))
        except NotFoundError:
            return False
        return True

    def _push(self, data: io.IOBase) -> None:
        with tempfile.TemporaryDirectory(prefix="treehold-snapshot-") as scratch:
            root = Path(scratch, "tree")
            root.mkdir()
            with open(root / _ARCHIVE, "wb") as archive:
                shutil.copyfileobj(cast(BinaryIO, data), archive)
            with Workspace.open(
                root, store=Path(scratch, "store"), gitignore=False, max_file_size=None
            ) as ws:
                ws.push(self.url, name=self.name, overwrite=True)

    def _download(self) -> io.IOBase:
        with tempfile.TemporaryDirectory(prefix="treehold-snapshot-") as scratch:
            root = Path(scratch, "tree")
            Workspace.clone(self.url, root, name=self.name, store=Path(scratch, "store")).close()
            # A remote is not trusted, and a link could lead to any file of this machine.
            return open(os.open(root / _ARCHIVE, os.O_RDONLY | os.O_NOFOLLOW), "rb")


class TreeholdSnapshotSpec(SnapshotSpec):
    """Tells a sandbox client to keep its snapshots on a remote. Pass it as `snapshot=`.

    Attributes:
        url: The remote.
    """

    type: Literal["treehold"] = "treehold"
    url: str

    def build(self, snapshot_id: str) -> SnapshotBase:
        """Return the snapshot that has this id."""
        return TreeholdSnapshot(id=snapshot_id, url=self.url)
