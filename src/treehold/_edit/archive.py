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
from treehold._results.skipped import Reason, Skipped, as_skipped

if TYPE_CHECKING:
    import tarfile


MAX_BYTES = 8 << 30
MAX_ENTRIES = 1_000_000
_MAX_PATH = 4096
_MAX_HEADER = 1 << 20


class Member(NamedTuple):
    kind: Kind
    mode: int
    offset: int = 0
    size: int = 0


class Archive:
    """Made by `Workspace.archive` or `Archive.load`. It holds its own content, in a temporary file if large."""

    def __init__(self) -> None:
        import tempfile

        self._members: dict[str, Member] = {}
        self._skipped: dict[str, Reason] = {}
        self._name = ROOT
        """In a tar file, an archive of one file needs a name for it."""
        self._spool: IO[bytes] = tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._spool.close)

    @property
    def paths(self) -> list[str]:
        return sorted(self._members.keys() - {ROOT}, key=os.fsencode)

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        """What was left out of it."""
        return as_skipped(self._skipped)

    def save(self, file: PathArgument) -> None:
        """Write a tar file to a host path. The same archive always gives the same bytes."""
        import tarfile

        types = {Kind.FILE: tarfile.REGTYPE, Kind.DIRECTORY: tarfile.DIRTYPE, Kind.SYMLINK: tarfile.SYMTYPE}
        partial = f"{os.fspath(file)}.{os.urandom(4).hex()}.partial"
        with errors_at(os.fspath(file)), contextlib.ExitStack() as cleanup:
            with open(partial, "xb") as output:
                cleanup.callback(os.unlink, partial)
                with tarfile.open(fileobj=output, mode="w", format=tarfile.PAX_FORMAT) as tar:
                    for path in [ROOT] * (ROOT in self._members) + self.paths:
                        member, info = (
                            self._members[path],
                            tarfile.TarInfo(self._name if path == ROOT else path),
                        )
                        info.type, info.mode = types[member.kind], member.mode
                        if member.kind is Kind.SYMLINK:
                            info.linkname = os.fsdecode(b"".join(self._chunks(member)))
                        info.size = member.size * (member.kind is Kind.FILE)
                        with self._lock:
                            self._spool.seek(member.offset)
                            tar.addfile(info, self._spool)
                output.flush()
                os.fsync(output.fileno())
            os.replace(partial, file)
            cleanup.pop_all()

    @classmethod
    def load(cls, file: PathArgument, *, max_bytes: int = MAX_BYTES) -> "Archive":
        """Read a tar file, compressed or not. One that has an entry outside itself is refused whole."""
        import lzma
        import tarfile
        import zlib

        archive = cls()
        with errors_at(os.fspath(file), keep_named=True):
            try:
                with tarfile.open(file, tarinfo=_bounded_headers()) as tar:
                    for info in tar:
                        if (
                            archive._spool.tell() + info.size > max_bytes
                            or len(archive._members) >= MAX_ENTRIES
                        ):
                            raise LimitError(
                                f"the archive holds over {max_bytes:,} bytes or {MAX_ENTRIES:,} entries."
                            )
                        archive._take(tar, info)
                    tar.fileobj.seek(tar.offset)
                    # The reader takes a damaged header, or a cut, for the end.
                    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                        raise tarfile.ReadError("it is damaged, or has been cut short")
            except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RecursionError) as error:
                problem = str(error).partition("\n")[0].rstrip(":")
                raise InvalidArgumentError(
                    f"it is not a sound tar file: {problem}.", path=os.fspath(file)
                ) from None
        for path in archive._members:
            for above in self_and_ancestors(parent(path)) if path != ROOT else ():
                if archive._members.get(above, Member(Kind.DIRECTORY, 0)).kind is not Kind.DIRECTORY:
                    raise _escapes(path)
        return archive

    def _take(self, tar: "tarfile.TarFile", info: "tarfile.TarInfo") -> None:
        path, mode = _inside(info.name), info.mode & 0o7777
        if info.isdir():
            self._add(path, Kind.DIRECTORY, mode, ())
        elif info.issym():
            self._add(path, Kind.SYMLINK, LINK_MODE, [os.fsencode(info.linkname)])
        elif info.islnk():
            original = self._members.get(_inside(info.linkname))
            if original is None or original.kind is Kind.DIRECTORY:
                raise _escapes(info.name)
            self._members[path] = original
        elif info.isfile() and (content := tar.extractfile(info)):
            # Somebody else's file must not arrive able to run as whoever imports it.
            self._add(path, Kind.FILE, mode & 0o777, iter(lambda: content.read(CHUNK_SIZE), b""))
        else:
            self._skipped[path] = Reason.SPECIAL

    def _add(self, path: str, kind: Kind, mode: int, chunks: Iterable[bytes]) -> None:
        offset = self._spool.tell()
        for chunk in chunks:
            self._spool.write(chunk)
        self._members[path] = Member(kind, mode, offset, self._spool.tell() - offset)

    def _chunks(self, member: Member) -> Iterator[bytes]:
        for at in range(0, member.size, CHUNK_SIZE):
            with self._lock:
                self._spool.seek(member.offset + at)
                chunk = self._spool.read(min(CHUNK_SIZE, member.size - at))
            yield chunk


def _bounded_headers() -> "type[tarfile.TarInfo]":
    import tarfile

    class Bounded(tarfile.TarInfo):
        """`tarfile` reads an extended header whole, whatever size it claims."""

        def _proc_member(self, tar: tarfile.TarFile) -> object:
            if self.size < 0 or (self.type in b"xgXLK" and self.size > _MAX_HEADER):
                raise LimitError("the archive has a header of an impossible size.")
            return super()._proc_member(tar)  # type: ignore[misc]

    return Bounded


def _inside(name: str) -> str:
    if len(name) > _MAX_PATH:
        raise LimitError(f"the archive has a path longer than {_MAX_PATH:,} characters.")
    if name.startswith("/") or "\0" in name or ".." in name.split("/"):
        raise _escapes(name)
    return collapse(name) or ROOT


def _escapes(name: str) -> InvalidPathError:
    return InvalidPathError("this entry of the archive would lead outside it.", path=name)
