"""Reading what we need from a git repository, without git and without running anything."""

import bisect
import contextlib
import functools
import os
import re
import stat
from typing import NamedTuple

from blake3 import blake3

from treehold._fs.capabilities import backend_at, host_roots
from treehold._fs.protocol import FileSystem, Stat
from treehold._git.formats import index_paths, reftable_value
from treehold._paths.names import ROOT, collapse, join, relocate
from treehold._posix.filesystem import LocalFileSystem

_MAX_FILE = 1 << 30
_INDEXES_KEPT = 8
_indexes: dict[str, list[bytes]] = {}
"""By their stamps. A process with a feed asks the same index again at every look."""


class Head(NamedTuple):
    branch: str
    """Empty when HEAD is detached."""
    commit: str
    """Empty before the first commit."""

    def __str__(self) -> str:
        return f"{self.branch or 'a detached HEAD'} at {self.commit[:10] or 'no commit'}"


class _Place(NamedTuple):
    """A directory of git's own. Whatever cannot be read in it counts as empty."""

    filesystem: FileSystem
    path: str

    def read(self, name: str) -> bytes:
        try:
            return self.filesystem.read(join(self.path, name), 0, _MAX_FILE)
        except (OSError, ValueError):
            return b""

    def stat(self, name: str) -> Stat | None:
        try:
            return self.filesystem.stat(join(self.path, name))
        except OSError:
            return None

    def follow(self, pointer: str) -> "_Place":
        """Where a pointer leads. A linked worktree keeps its index and its HEAD outside the root."""
        if not pointer or "\0" in pointer:
            return self
        if roots := host_roots(self.filesystem):
            return _Place(LocalFileSystem(os.path.join(roots[0], self.path, pointer)), ROOT)
        return _Place(self.filesystem, collapse(join(self.path, pointer)) or self.path)


class Repository:
    """The repository whose working tree is at `path`, as it is during one observation."""

    def __init__(self, filesystem: FileSystem, path: str) -> None:
        self.path = path
        self._filesystem, self._inner = backend_at(filesystem, path)

    @functools.cached_property
    def _own(self) -> _Place:
        tree, place = (
            _Place(self._filesystem, self._inner),
            _Place(self._filesystem, join(self._inner, ".git")),
        )
        found = tree.stat(".git")
        if found is not None and stat.S_ISLNK(found.mode):
            with contextlib.suppress(OSError):
                return tree.follow(self._filesystem.read_link(place.path))
        elif found is not None and stat.S_ISREG(found.mode):
            line = os.fsdecode(tree.read(".git")).rstrip("\r\n")
            if line.startswith("gitdir: "):
                return tree.follow(line.removeprefix("gitdir: "))
        return place

    @functools.cached_property
    def _common(self) -> _Place:
        return self._own.follow(os.fsdecode(self._own.read("commondir")).rstrip("\r\n"))

    def host_directories(self) -> tuple[str, str] | None:
        """Where this working tree's own git files are on this machine, and those that it shares with others."""
        places = [
            os.path.join(roots[0], each.path)
            for each in (self._own, self._common)
            if (roots := host_roots(each.filesystem))
        ]
        return (places[0], places[1]) if len(places) == 2 else None

    @functools.cached_property
    def exclude(self) -> bytes:
        return self._common.read("info/exclude")

    @functools.cached_property
    def index_stamp(self) -> str:
        """Changes whenever the index does: git replaces that file, and ends it with a checksum."""
        found = self._own.stat("index")
        if found is None:
            return "none"
        ending = b""
        with contextlib.suppress(OSError):
            ending = self._own.filesystem.read(join(self._own.path, "index"), max(found.size - 20, 0), 20)
        return f"{found.inode}:{found.size}:{found.ctime_ns}:{ending.hex()}"

    @functools.cached_property
    def _tracked(self) -> list[bytes]:
        if (known := _indexes.get(self.index_stamp)) is None:
            if len(_indexes) >= _INDEXES_KEPT:
                _indexes.clear()
            known = _indexes[self.index_stamp] = self._read_index()
        return known

    def _read_index(self) -> list[bytes]:
        is_sha256 = re.search(rb"(?i)objectformat\s*=\s*sha256", self._common.read("config"))
        hash_size = 32 if is_sha256 else 20
        paths, shared = index_paths(self._own.read("index"), hash_size)
        if shared is not None:
            # Paths deleted since the split are counted too, which only saves a little more.
            paths += index_paths(self._own.read(shared), hash_size)[0]
        return sorted(paths)

    def tracks(self, path: str) -> bool:
        """Whether the index holds this workspace path, or anything beneath it."""
        wanted = os.fsencode(relocate(path, self.path, ROOT))
        at = bisect.bisect_left(self._tracked, wanted)
        beneath = bisect.bisect_left(self._tracked, wanted + b"/", at)
        return self._tracked[at : at + 1] == [wanted] or any(
            following.startswith(wanted + b"/") for following in self._tracked[beneath : beneath + 1]
        )

    def head(self) -> Head | None:
        value = self._ref(self._own, b"HEAD")
        if not value.startswith(b"ref:"):
            return Head("", os.fsdecode(value)) if value else None
        ref = value.removeprefix(b"ref:").strip()
        return Head(os.fsdecode(ref.removeprefix(b"refs/heads/")), os.fsdecode(self._ref(self._common, ref)))

    def refs_stamp(self) -> str:
        """Changes with any branch, tag or stash."""
        place, found, waiting = self._common, blake3(), ["packed-refs", "reftable/tables.list", "refs"]
        for name in waiting:
            with contextlib.suppress(OSError):
                waiting += [
                    f"{name}/{each}" for each in sorted(place.filesystem.scan(join(place.path, name)))
                ]
            if content := place.read(name):
                found.update(os.fsencode(name) + b"\0" + content)
        return found.hexdigest()

    def has_objects(self) -> bool:
        """False if it borrows them from a directory that has gone."""
        lender = self._common.read("objects/info/alternates").strip().strip(b'"')
        return not lender or b"\\" in lender or os.path.isdir(lender)

    def _ref(self, place: _Place, name: bytes) -> bytes:
        for table in reversed(place.read("reftable/tables.list").split()):
            value = reftable_value(place.read("reftable/" + os.fsdecode(table)), name)
            if value is not None:
                return value
        if loose := place.read(os.fsdecode(name)).strip():
            return loose
        packed = place.read("packed-refs")
        end = packed.find(b" " + name + b"\n")
        return packed[packed.rfind(b"\n", 0, end) + 1 : end] if end >= 0 else b""


Heads = dict[str, Head]
"""HEAD, by the path of each repository."""
