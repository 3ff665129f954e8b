"""Reading commits from a repository's loose objects and packs, to tell whether one descends from another.

git describes the packs and their indexes in `gitformat-pack`.
"""

import collections
import contextlib
import os
import struct
import zlib

from treehold._git.formats import DAMAGE, read_varint
from treehold._git.repository import Directory, Repository
from treehold._paths.names import join
from treehold._text.git_delta import apply_delta, result_size

_MAX_COMMITS = 5000
"""How far back a search goes. One for a commit that is no ancestor would otherwise read the whole history."""
_MAX_COMMIT_SIZE = 16 << 20
_MAX_DELTA_DEPTH = 4095  # as in git
_MAX_OBJECT_DIRECTORIES = 16
_READ_SIZE = 4096
_INDEX_SIGNATURE = b"\xfftOc\0\0\0\2"
_FAN_OUT = struct.Struct(">256I")
"""For each byte, how many ids in the pack start with that byte or a lower one."""
_IDS_START = len(_INDEX_SIGNATURE) + _FAN_OUT.size
_LARGE_OFFSET = 1 << 31
_COMMIT = 1
_DELTA_BY_OFFSET = 6
_DELTA_BY_ID = 7


def is_ancestor(repository: Repository, ancestor: str, descendant: str) -> bool:
    """Return whether a commit is another one, or is found among its ancestors. Damage makes it False."""
    commits = _Commits(repository)
    queue = collections.deque([descendant])
    seen = {descendant}
    while queue and ancestor not in seen and len(seen) <= _MAX_COMMITS:
        parents = [parent for parent in commits.parents(queue.popleft()) if parent not in seen]
        seen.update(parents)
        queue.extend(parents)
    return ancestor in seen


class _Commits:
    """The commits in a repository's object directory, and in those that it borrows from."""

    def __init__(self, repository: Repository) -> None:
        self._directories = [repository.common_directory.follow("objects")]
        self._packs: list[_Pack] = []
        for directory in self._directories:  # The loop also visits what is appended meanwhile.
            names = [name.removesuffix(".idx") for name in directory.scan("pack") if name.endswith(".idx")]
            self._packs += [_Pack(directory, f"pack/{name}") for name in names]
            for line in directory.read("info/alternates").splitlines():
                if line and len(self._directories) < _MAX_OBJECT_DIRECTORIES:
                    self._directories.append(directory.follow(os.fsdecode(line.strip(b'"'))))

    def parents(self, commit: str) -> list[str]:
        """Return the parents of a commit, or none if it is missing or damaged."""
        with contextlib.suppress(OSError, *DAMAGE):
            headers = self._read(bytes.fromhex(commit)).partition(b"\n\n")[0].split(b"\n")
            return [line.removeprefix(b"parent ").decode() for line in headers if line.startswith(b"parent ")]
        return []

    def _read(self, object_id: bytes) -> bytes:
        for pack in self._packs:
            offset = pack.find(object_id)
            if offset is not None:
                return pack.read_commit(offset, len(object_id))
        name = object_id.hex()
        for directory in self._directories:
            if compressed := directory.read(f"{name[:2]}/{name[2:]}"):
                header, _, content = (
                    zlib.decompressobj().decompress(compressed, _MAX_COMMIT_SIZE).partition(b"\0")
                )
                return content if header.startswith(b"commit ") else b""
        return b""


class _Pack:
    """A pack and its index, of which only the parts that are needed are read."""

    def __init__(self, directory: Directory, name: str) -> None:
        self._filesystem = directory.filesystem
        self._path = join(directory.path, name)
        self._fan_out: tuple[int, ...] | None = None

    def find(self, object_id: bytes) -> int | None:
        """Return where an object starts in the pack, or None if it is not there."""
        if self._fan_out is None:
            header = self._read_index(0, _IDS_START)
            is_known = header.startswith(_INDEX_SIGNATURE) and len(header) == _IDS_START
            self._fan_out = (0, *_FAN_OUT.unpack_from(header, len(_INDEX_SIGNATURE))) if is_known else ()
        if not self._fan_out:
            return None
        size = len(object_id)
        first, end = self._fan_out[object_id[0] : object_id[0] + 2]
        ids = self._read_index(_IDS_START + first * size, max(end - first, 0) * size)
        position = ids.find(object_id)
        if position < 0:
            return None
        # After the ids come a checksum for each object, an offset for each, and the offsets that need eight bytes.
        count = self._fan_out[-1]
        offsets_start = _IDS_START + count * (size + 4)
        offset = int.from_bytes(self._read_index(offsets_start + (first + position // size) * 4, 4))
        if offset >= _LARGE_OFFSET:
            return int.from_bytes(
                self._read_index(offsets_start + count * 4 + (offset - _LARGE_OFFSET) * 8, 8)
            )
        return offset

    def read_commit(self, offset: int, hash_size: int) -> bytes:
        """Return the commit that starts at an offset, or raise one of `DAMAGE`."""
        deltas: list[bytes] = []
        while len(deltas) <= _MAX_DELTA_DEPTH:
            header = self._read_pack(offset)
            kind = header[0] >> 4 & 7
            position = _skip_size(header, 0)
            base: int | None = None
            if kind == _COMMIT:
                content = self._inflate(offset + position)
                for delta in reversed(deltas):
                    if result_size(delta) > _MAX_COMMIT_SIZE:
                        raise ValueError("the object is too large")
                    content = apply_delta(content, delta)
                return content
            if kind == _DELTA_BY_OFFSET:
                distance, position = read_varint(header, position)
                base = offset - distance
            elif kind == _DELTA_BY_ID:
                base = self.find(header[position : position + hash_size])
                position += hash_size
            if base is None or base < 0:
                break
            deltas.append(self._inflate(offset + position))
            offset = base
        raise ValueError("the object is no commit")

    def _inflate(self, offset: int) -> bytes:
        inflater = zlib.decompressobj()
        content = b""
        while not inflater.eof:
            compressed = self._read_pack(offset)
            if not compressed or len(content) > _MAX_COMMIT_SIZE:
                raise ValueError("the object is cut short, or is too large")
            content += inflater.decompress(compressed)
            offset += len(compressed)
        return content

    def _read_index(self, offset: int, length: int) -> bytes:
        return self._filesystem.read(self._path + ".idx", offset, min(length, _MAX_COMMIT_SIZE))

    def _read_pack(self, offset: int) -> bytes:
        if offset >> 62:
            raise ValueError("the offset is beyond any file")
        return self._filesystem.read(self._path + ".pack", offset, _READ_SIZE)


def _skip_size(data: bytes, position: int) -> int:
    """Return the position after a size. The top bit of each of its bytes says that another follows."""
    while data[position] & 0x80:
        position += 1
    return position + 1
