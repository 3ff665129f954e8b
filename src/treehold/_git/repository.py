"""Reading what we need from a git repository, without git and without running anything."""

import bisect
import contextlib
import functools
import os
import re
import stat
from typing import NamedTuple

from blake3 import blake3

from treehold._cache import LruCache
from treehold._fs.capabilities import backend_at, host_roots
from treehold._fs.protocol import FileSystem, Stat
from treehold._git.formats import SHA1_SIZE, SHA256_SIZE, index_paths, reftable_value
from treehold._paths.names import ROOT, collapse, join, relocate
from treehold._posix.filesystem import LocalFileSystem

_MAX_FILE_SIZE = 1 << 30
_CHECKSUM_TAIL_SIZE = 20
_MAX_CACHED_INDEXES = 8

_tracked_paths_by_stamp: LruCache[str, list[bytes]] = LruCache(_MAX_CACHED_INDEXES)
"""The indexes that were parsed last. A process with a change feed consults the same index in every scan."""


class Head(NamedTuple):
    """What a repository's HEAD points to."""

    branch: str
    """The name of the branch. It is empty when HEAD is detached."""
    commit: str
    """The hash of the commit. It is empty before the first commit."""

    def __str__(self) -> str:
        branch = self.branch or "a detached HEAD"
        commit = self.commit[:10] or "no commit"
        return f"{branch} at {commit}"


Heads = dict[str, Head]
"""HEAD, by the path of each repository."""


class Directory(NamedTuple):
    """A directory that holds files of git's. Whatever cannot be read in it counts as empty."""

    filesystem: FileSystem
    path: str

    def read(self, name: str) -> bytes:
        """Return the content of a file, or nothing if it cannot be read."""
        try:
            return self.filesystem.read(join(self.path, name), 0, _MAX_FILE_SIZE)
        except (OSError, ValueError):
            return b""

    def read_line(self, name: str) -> str:
        """Return the text of a file that holds one line, without the line ending."""
        return os.fsdecode(self.read(name)).rstrip("\r\n")

    def stat(self, name: str) -> Stat | None:
        """Return the metadata of an entry, or None if it cannot be examined."""
        try:
            return self.filesystem.stat(join(self.path, name))
        except OSError:
            return None

    def scan(self, name: str) -> dict[str, Stat]:
        """Return the metadata of a subdirectory's entries by name, or nothing if it cannot be listed."""
        try:
            return self.filesystem.scan(join(self.path, name))
        except (OSError, ValueError):
            return {}

    def follow(self, target: str) -> "Directory":
        """Return the directory that a path leads to from here, or this one if the path is empty or invalid.

        It may lie outside the backend's root, since that is where a linked worktree keeps its index and its HEAD.
        """
        if not target or "\0" in target:
            return self
        if roots := host_roots(self.filesystem):
            return Directory(LocalFileSystem(os.path.join(roots[0], self.path, target)), ROOT)
        return Directory(self.filesystem, collapse(join(self.path, target)) or self.path)

    def host_path(self) -> str | None:
        """Return the path of this directory on this machine, or None if its backend has none."""
        roots = host_roots(self.filesystem)
        return os.path.join(roots[0], self.path) if roots else None


class Repository:
    """The repository whose working tree is at the workspace path `path`.

    It remembers the index and the exclude file once it has read them, so make a new one for each scan.
    """

    def __init__(self, filesystem: FileSystem, path: str) -> None:
        self.path = path
        self._backend, self._inner_path = backend_at(filesystem, path)

    @functools.cached_property
    def exclude_file(self) -> bytes:
        """The content of `info/exclude`."""
        return self.common_directory.read("info/exclude")

    @functools.cached_property
    def index_stamp(self) -> str:
        """A token that changes whenever the index does: git replaces that file, and ends it with a checksum."""
        directory = self.git_directory
        found = directory.stat("index")
        if found is None:
            return "none"
        tail = b""
        with contextlib.suppress(OSError):
            offset = max(found.size - _CHECKSUM_TAIL_SIZE, 0)
            tail = directory.filesystem.read(join(directory.path, "index"), offset, _CHECKSUM_TAIL_SIZE)
        return f"{found.inode}:{found.size}:{found.ctime_ns}:{tail.hex()}"

    @functools.cached_property
    def hash_size(self) -> int:
        """The size of an object id in bytes."""
        is_sha256 = re.search(rb"(?i)objectformat\s*=\s*sha256", self.common_directory.read("config"))
        return SHA256_SIZE if is_sha256 else SHA1_SIZE

    def host_directories(self) -> tuple[str, str] | None:
        """Return the paths on this machine of the git directory and the common directory, if both have one."""
        git_directory = self.git_directory.host_path()
        common_directory = self.common_directory.host_path()
        if git_directory is None or common_directory is None:
            return None
        return git_directory, common_directory

    def tracks(self, path: str) -> bool:
        """Return whether the index holds this workspace path, or anything beneath it."""
        tracked = self._tracked_paths
        wanted = os.fsencode(relocate(path, self.path, ROOT))
        position = bisect.bisect_left(tracked, wanted)
        if position < len(tracked) and tracked[position] == wanted:
            return True
        prefix = wanted + b"/"
        position = bisect.bisect_left(tracked, prefix, position)
        return position < len(tracked) and tracked[position].startswith(prefix)

    def head(self) -> Head | None:
        """Return what HEAD points to now, or None if it cannot be read."""
        value = read_ref(self.git_directory, b"HEAD")
        if not value:
            return None
        if not value.startswith(b"ref:"):
            return Head(branch="", commit=os.fsdecode(value))
        ref = value.removeprefix(b"ref:").strip()
        branch = ref.removeprefix(b"refs/heads/")
        commit = read_ref(self.common_directory, ref)
        return Head(os.fsdecode(branch), os.fsdecode(commit))

    def refs_stamp(self) -> str:
        """Return a token that changes whenever a branch, a tag or the stash does."""
        directory = self.common_directory
        digest = blake3()
        queue = ["packed-refs", "reftable/tables.list", "refs"]
        for name in queue:  # The loop also visits what is appended meanwhile.
            with contextlib.suppress(OSError):
                children = sorted(directory.filesystem.scan(join(directory.path, name)))
                queue += [f"{name}/{child}" for child in children]
            if content := directory.read(name):
                digest.update(os.fsencode(name) + b"\0" + content)
        return digest.hexdigest()

    def has_objects(self) -> bool:
        """Return False if the repository borrows its objects from a directory that has gone."""
        alternate = self.common_directory.read("objects/info/alternates").strip().strip(b'"')
        # A path with escapes is not decoded, and is taken to exist.
        return not alternate or b"\\" in alternate or os.path.isdir(alternate)

    @functools.cached_property
    def git_directory(self) -> Directory:
        """The directory with this working tree's HEAD and index: `.git`, or where that link or file points."""
        working_tree = Directory(self._backend, self._inner_path)
        dot_git = Directory(self._backend, join(self._inner_path, ".git"))
        found = working_tree.stat(".git")
        if found is None:
            return dot_git
        if stat.S_ISLNK(found.mode):
            with contextlib.suppress(OSError):
                return working_tree.follow(self._backend.read_link(dot_git.path))
        elif stat.S_ISREG(found.mode):
            line = working_tree.read_line(".git")
            if line.startswith("gitdir: "):
                return working_tree.follow(line.removeprefix("gitdir: "))
        return dot_git

    @functools.cached_property
    def common_directory(self) -> Directory:
        """The directory with what all the worktrees of the repository share, such as refs and settings."""
        return self.git_directory.follow(self.git_directory.read_line("commondir"))

    @functools.cached_property
    def _tracked_paths(self) -> list[bytes]:
        """The paths in the index, sorted."""
        paths = _tracked_paths_by_stamp.get(self.index_stamp)
        if paths is None:
            paths = self._read_index()
            _tracked_paths_by_stamp.put(self.index_stamp, paths)
        return paths

    def _read_index(self) -> list[bytes]:
        hash_size = self.hash_size
        paths, shared_index = index_paths(self.git_directory.read("index"), hash_size)
        if shared_index is not None:
            # This includes paths that were deleted since the split. At worst, a few more files get saved.
            shared_paths, _ = index_paths(self.git_directory.read(shared_index), hash_size)
            paths += shared_paths
        return sorted(paths)


def read_ref(directory: Directory, name: bytes) -> bytes:
    """Return the value of a ref from the reftables, its own file or `packed-refs`, or nothing if it is missing."""
    for table in reversed(directory.read("reftable/tables.list").split()):
        value = reftable_value(directory.read("reftable/" + os.fsdecode(table)), name)
        if value is not None:
            return value
    if loose := directory.read(os.fsdecode(name)).strip():
        return loose
    # Each line of this file is a hash, a space and a name.
    packed = directory.read("packed-refs")
    hash_end = packed.find(b" " + name + b"\n")
    if hash_end < 0:
        return b""
    line_start = packed.rfind(b"\n", 0, hash_end) + 1
    return packed[line_start:hash_end]
