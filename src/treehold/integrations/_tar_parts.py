"""Taking a tar file apart into what changes often and what does not, and putting it together byte for byte.

Restoring a sandbox gives each file a new time. So every header of its next archive differs, and no chunk of that
archive would be like one of the last. The three parts are files in one directory:

- `contents` has the data of the members, joined in the order of their names.
- `extents` has the offset and the size that each of those had in the archive, as two 64-bit big-endian numbers.
- `rest` has all other bytes. If the archive is compressed, or is no tar file at all, that is the whole of it.
"""

import contextlib
import itertools
import os
import shutil
import struct
import tarfile
from pathlib import Path
from typing import IO

_EXTENT = struct.Struct(">QQ")
_BUFFER_SIZE = 1 << 20


def split(archive: IO[bytes], directory: Path) -> None:
    """Write the parts of an archive into a directory."""
    extents = _extents_by_name(archive)
    (directory / "extents").write_bytes(b"".join(_EXTENT.pack(*extent) for extent in extents))
    with open(directory / "contents", "wb") as contents:
        for offset, size in extents:
            archive.seek(offset)
            _copy(archive, contents, size)
    archive.seek(0)
    with open(directory / "rest", "wb") as rest:
        for offset, size in sorted(extents):
            _copy(archive, rest, offset - archive.tell())
            archive.seek(offset + size)
        shutil.copyfileobj(archive, rest)


def join(directory: Path, archive: IO[bytes]) -> None:
    """Write the archive whose parts are in a directory into an empty file. Parts that do not fit raise an error."""
    with _open_part(directory / "extents") as file:
        extents = list(_EXTENT.iter_unpack(file.read()))
    starts = itertools.accumulate((size for _, size in extents), initial=0)
    with _open_part(directory / "contents") as contents, _open_part(directory / "rest") as rest:
        for (offset, size), start in sorted(zip(extents, starts, strict=False)):
            _copy(rest, archive, offset - archive.tell())
            contents.seek(start)
            _copy(contents, archive, size)
        shutil.copyfileobj(rest, archive)


def _extents_by_name(archive: IO[bytes]) -> list[tuple[int, int]]:
    """Return the offset and size of each regular file's data, as far as the archive can be read."""
    archive_size = archive.seek(0, os.SEEK_END)
    archive.seek(0)
    found = []
    end = 0
    # For a damaged header, tarfile raises errors of many kinds. What follows it is kept as it is.
    with contextlib.suppress(Exception), tarfile.open(fileobj=archive, mode="r:") as tar:
        for member in tar:
            if member.offset_data < end or member.size < 0:
                break
            end = member.offset_data
            if member.isreg() and not member.issparse() and end + member.size <= archive_size:
                found.append((member.name, member.offset_data, member.size))
                end += member.size
    return [(offset, size) for _, offset, size in sorted(found)]


def _open_part(path: Path) -> IO[bytes]:
    # A remote is not trusted, and a link could lead to any file of this machine.
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb")


def _copy(source: IO[bytes], target: IO[bytes], size: int) -> None:
    while size > 0 and (data := source.read(min(size, _BUFFER_SIZE))):
        target.write(data)
        size -= len(data)
    if size:
        raise ValueError("the parts of the archive do not fit together.")
