"""Keeping the snapshots of OpenAI Agents sandboxes on a remote.

A snapshot is a tar file, and is kept byte for byte, with `.git` and all. It is pushed as a workspace of the three
files of `_tar_parts`. Those are cut into chunks by content, so only what differs from the last snapshot is uploaded.
"""

import contextlib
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
from pydantic import field_validator

from treehold import NotFoundError, Remote, Workspace
from treehold._threads.awaiting import in_thread
from treehold.integrations import _tar_parts

_PLAIN_ID = re.compile("[a-z0-9._-]{1,100}")


class TreeholdSnapshot(SnapshotBase):
    """One sandbox's snapshot on a remote. The key is `$TREEHOLD_KEY`, so that it is in no saved session.

    Attributes:
        url: The remote: a directory, or `s3://`, `gs://` or `az://` with a bucket and perhaps a prefix.
    """

    type: Literal["treehold"] = "treehold"
    url: str

    @field_validator("url")
    @classmethod
    def _make_absolute(cls, url: str) -> str:
        """A session that is resumed from another directory would otherwise find no snapshot, and start empty."""
        return url if not url or "://" in url else os.path.abspath(os.path.expanduser(url))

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
        except Exception as error:
            if _means_no_snapshot(error):
                raise SnapshotNotRestorableError(snapshot_id=self.id, path=Path(self.name)) from error
            raise SnapshotRestoreError(snapshot_id=self.id, path=Path(self.name), cause=error) from error

    async def restorable(self, *, dependencies: Dependencies | None = None) -> bool:
        """Return whether there is a snapshot. A missing bucket or an unreachable remote raises, and is not empty."""
        try:
            await in_thread(lambda: Remote(self.url).info(self.name))
        except NotFoundError as error:
            if _means_no_snapshot(error):
                return False
            raise
        return True

    def _push(self, data: io.IOBase) -> None:
        with tempfile.TemporaryDirectory(prefix="treehold-snapshot-") as scratch:
            root = Path(scratch, "tree")
            root.mkdir()
            with tempfile.TemporaryFile() as archive:
                shutil.copyfileobj(cast(BinaryIO, data), archive)
                _tar_parts.split(archive, root)
            with Workspace.open(
                root, store=Path(scratch, "store"), gitignore=False, max_file_size=None
            ) as ws:
                ws.push(self.url, name=self.name, overwrite=True)

    def _download(self) -> io.IOBase:
        with tempfile.TemporaryDirectory(prefix="treehold-snapshot-") as scratch:
            root = Path(scratch, "tree")
            Workspace.clone(self.url, root, name=self.name, store=Path(scratch, "store")).close()
            with contextlib.ExitStack() as cleanup:
                archive = cleanup.enter_context(tempfile.TemporaryFile())
                _tar_parts.join(root, archive)
                archive.seek(0)
                cleanup.pop_all()
        return cast(io.IOBase, archive)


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


def _means_no_snapshot(error: Exception) -> bool:
    """Return whether the remote or the name has yet to be made. The error for a missing bucket has that as its path."""
    return isinstance(error, NotFoundError) and error.path is None
