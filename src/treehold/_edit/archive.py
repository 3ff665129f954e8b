"""`Archive`: a subtree that stands alone, and its form as a tar file."""

import contextlib
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, NamedTuple

from treehold._errors import InvalidArgumentError, InvalidPathError, LimitError, errors_at
from treehold._objects.blobs import CHUNK_SIZE
from treehold._objects.entry import LINK_MODE, Kind
from treehold._paths.names import ROOT, PathArgument, collapse, parent, self_and_ancestors
from treehold._posix import drive_cache
from treehold._results.skipped import Reason, Skipped, as_skipped

if TYPE_CHECKING:
    import tarfile

MAX_BYTES = 8 << 30
MAX_ENTRIES = 1_000_000
_MAX_PATH = 4096
_MAX_HEADER = 1 << 20
_MAX_BYTES_IN_MEMORY = 8 << 20
_EXTENDED_HEADER_TYPES = b"xgXLK"


class Member(NamedTuple):
    """One entry of an archive. Its content, or a symlink's target, is a range of the archive's spool file."""

    kind: Kind
    mode: int
    offset: int = 0
    size: int = 0


class Archive:
    """A copy of a file or a directory that any workspace can import.

    Make one with `Workspace.archive` or `Archive.load`. It holds its own content, in a temporary file if
    that is large, so it outlives the workspace that it came from.
    """

    def __init__(self) -> None:
        import tempfile

        self._members: dict[str, Member] = {}
        self._skipped: dict[str, Reason] = {}
        self._name = ROOT
        """The name that the top entry has in a tar file. An archive of a single file needs one."""
        self._spool: IO[bytes] = tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._spool.close)

    def __repr__(self) -> str:
        return f"<Archive of {len(self._members):,} entries>"

    @property
    def paths(self) -> list[str]:
        """The paths that it holds, in order."""
        return sorted(self._members.keys() - {ROOT}, key=os.fsencode)

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        """What was left out of it, and why."""
        return as_skipped(self._skipped)

    def save(self, file: PathArgument) -> None:
        """Write it as a tar file, atomically. The same archive always gives the same bytes.

        Args:
            file: A path on this machine, not a path in a workspace.
        """
        partial = f"{os.fspath(file)}.{os.urandom(4).hex()}.partial"
        with errors_at(os.fspath(file)), contextlib.ExitStack() as on_failure:
            with open(partial, "xb") as output:
                on_failure.callback(os.unlink, partial)
                self._write_tar(output)
                output.flush()
                os.fsync(output.fileno())
                drive_cache.flush(output.fileno())
            os.replace(partial, file)
            on_failure.pop_all()

    @classmethod
    def load(cls, file: PathArgument, *, max_bytes: int = MAX_BYTES) -> "Archive":
        """Read a tar file, which may be compressed.

        Args:
            file: A path on this machine.
            max_bytes: The most content that it may hold once it is unpacked.

        Raises:
            InvalidArgumentError: It is not a tar file, or it is damaged.
            InvalidPathError: One of its entries would lead outside the place where it is imported.
            LimitError: It holds too much.
        """
        import lzma
        import tarfile
        import zlib

        archive = cls()
        with errors_at(os.fspath(file), keep_named=True):
            try:
                with tarfile.open(file, tarinfo=_bounded_tar_info()) as tar:
                    archive._read_tar(tar, max_bytes)
            except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RecursionError) as error:
                problem = str(error).partition("\n")[0].rstrip(":")
                raise InvalidArgumentError(
                    f"it is not a sound tar file: {problem}.", path=os.fspath(file)
                ) from None
        archive._check_parents_are_directories()
        return archive

    def _write_tar(self, output: IO[bytes]) -> None:
        import tarfile

        types = {Kind.FILE: tarfile.REGTYPE, Kind.DIRECTORY: tarfile.DIRTYPE, Kind.SYMLINK: tarfile.SYMTYPE}
        paths = [ROOT, *self.paths] if ROOT in self._members else self.paths
        with tarfile.open(fileobj=output, mode="w", format=tarfile.PAX_FORMAT) as tar:
            for path in paths:
                member = self._members[path]
                info = tarfile.TarInfo(self._name if path == ROOT else path)
                info.type = types[member.kind]
                info.mode = member.mode
                if member.kind is Kind.SYMLINK:
                    info.linkname = os.fsdecode(b"".join(self._chunks(member)))
                elif member.kind is Kind.FILE:
                    info.size = member.size
                with self._lock:
                    self._spool.seek(member.offset)
                    tar.addfile(info, self._spool)

    def _read_tar(self, tar: "tarfile.TarFile", max_bytes: int) -> None:
        import tarfile

        for info in tar:
            if self._spool.tell() + info.size > max_bytes or len(self._members) >= MAX_ENTRIES:
                raise LimitError(f"the archive holds over {max_bytes:,} bytes or {MAX_ENTRIES:,} entries.")
            self._read_member(tar, info)
        # `tarfile` takes a damaged header, or a file that was cut short, for the end of the archive.
        tar.fileobj.seek(tar.offset)
        if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is damaged, or has been cut short")

    def _read_member(self, tar: "tarfile.TarFile", info: "tarfile.TarInfo") -> None:
        path = _safe_path(info.name)
        if info.isdir():
            self._add(path, Kind.DIRECTORY, info.mode & 0o7777, ())
        elif info.issym():
            self._add(path, Kind.SYMLINK, LINK_MODE, [os.fsencode(info.linkname)])
        elif info.islnk():
            original = self._members.get(_safe_path(info.linkname))
            if original is None or original.kind is Kind.DIRECTORY:
                raise _escape_error(info.name)
            self._members[path] = original
        elif info.isfile() and (content := tar.extractfile(info)):
            # The set-id bits are dropped, so that somebody else's file cannot run as whoever imports it.
            self._add(path, Kind.FILE, info.mode & 0o777, iter(lambda: content.read(CHUNK_SIZE), b""))
        else:
            self._skipped[path] = Reason.SPECIAL

    def _check_parents_are_directories(self) -> None:
        """Refuse an entry that lies beneath a symlink or a file of the archive."""
        for path in self._members:
            if path == ROOT:
                continue
            for ancestor in self_and_ancestors(parent(path)):
                if ancestor in self._members and self._members[ancestor].kind is not Kind.DIRECTORY:
                    raise _escape_error(path)

    def _add(self, path: str, kind: Kind, mode: int, chunks: Iterable[bytes]) -> None:
        offset = self._spool.tell()
        for chunk in chunks:
            self._spool.write(chunk)
        self._members[path] = Member(kind, mode, offset, self._spool.tell() - offset)

    def _chunks(self, member: Member) -> Iterator[bytes]:
        for start in range(0, member.size, CHUNK_SIZE):
            with self._lock:
                self._spool.seek(member.offset + start)
                chunk = self._spool.read(min(CHUNK_SIZE, member.size - start))
            yield chunk


def _bounded_tar_info() -> "type[tarfile.TarInfo]":
    """Return a `TarInfo` that refuses a huge extended header, which `tarfile` would read whole."""
    import tarfile

    class BoundedTarInfo(tarfile.TarInfo):
        """A tar member that refuses a huge extended header before it is read into memory."""

        def _proc_member(self, tar: tarfile.TarFile) -> object:
            if self.size < 0 or (self.type in _EXTENDED_HEADER_TYPES and self.size > _MAX_HEADER):
                raise LimitError("the archive has a header of an impossible size.")
            return super()._proc_member(tar)  # type: ignore[misc]

    return BoundedTarInfo


def _safe_path(name: str) -> str:
    """Return the normalized path for a name in a tar file, or raise if it leads outside the archive."""
    if len(name) > _MAX_PATH:
        raise LimitError(f"the archive has a path longer than {_MAX_PATH:,} characters.")
    if name.startswith("/") or "\0" in name or ".." in name.split("/"):
        raise _escape_error(name)
    return collapse(name) or ROOT


def _escape_error(name: str) -> InvalidPathError:
    return InvalidPathError("this entry of the archive would lead outside it.", path=name)
