"""Reading what we need from a git repository, without git and without running anything."""

import bisect
import contextlib
import functools
import os
import re
import stat
from typing import NamedTuple

import msgspec
from blake3 import blake3

from treehold._cache import LruCache
from treehold._fs.capabilities import backend_at, host_roots
from treehold._fs.protocol import FileSystem, Stat
from treehold._git.config import (
    ConfigFile,
    GitConfig,
    IncludeContext,
    parse_config,
    read_config,
    read_host_file,
    user_file,
)
from treehold._git.formats import SHA1_SIZE, SHA256_SIZE, index_paths, reftable_value
from treehold._paths.ignore_patterns import NameFolding
from treehold._paths.names import ROOT, collapse, join, parent, relocate, split
from treehold._posix.filesystem import LocalFileSystem
from treehold._root_search import is_git_head

_MAX_FILE_SIZE = 1 << 30
_CHECKSUM_TAIL_SIZE = 20
_MAX_CACHED_INDEXES = 8
_MAX_REF_DEPTH = 5  # as in git
_WORKTREE_REFS = (b"HEAD", b"refs/worktree/", b"refs/bisect/", b"refs/rewritten/")
"""The refs that each worktree has for itself start with one of these."""

_tracked_paths_by_stamp: LruCache[tuple[str, NameFolding], list[bytes]] = LruCache(_MAX_CACHED_INDEXES)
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
"""HEAD, by the `path` of each `Repository`."""


class Directory(msgspec.Struct, frozen=True):
    """A directory that holds files of git's. Whatever cannot be read in it counts as empty."""

    filesystem: FileSystem
    path: str

    def read(self, name: str) -> bytes:
        """Return the content of a file, or nothing if it cannot be read."""
        try:
            return self.filesystem.read(join(self.path, name), 0, _MAX_FILE_SIZE)
        except (OSError, ValueError):
            return b""

    def read_through_links(self, name: str) -> bytes:
        """Return the content of a file that may be behind a symlink, or nothing if it cannot be read."""
        content = self.read(name)
        host_path = None if content else self.host_path()
        return content if host_path is None else read_host_file(os.path.join(host_path, name))

    def read_link(self, name: str) -> str:
        """Return the target of a symlink, or nothing if there is none."""
        try:
            return self.filesystem.read_link(join(self.path, name))
        except (OSError, ValueError):
            return ""

    def has_directory(self, name: str) -> bool:
        """Return whether a name is that of a directory, or of a symlink to one."""
        found = self.stat(name)
        if found is not None and stat.S_ISLNK(found.mode):
            found = self.follow(self.read_link(name)).stat(ROOT)
        return found is not None and stat.S_ISDIR(found.mode)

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
            return Directory(
                LocalFileSystem(os.path.realpath(os.path.join(roots[0], self.path, target))), ROOT
            )
        return Directory(self.filesystem, collapse(join(self.path, target)) or self.path)

    def host_path(self) -> str | None:
        """Return the path of this directory on this machine, or None if its backend has none."""
        roots = host_roots(self.filesystem)
        return os.path.join(roots[0], self.path) if roots else None


def start_of(repository_path: str) -> str:
    """Return the outermost directory of the workspace that is in the repository with this `path`."""
    while split(repository_path)[1] == "..":
        repository_path = parent(repository_path)
    return repository_path


class Repository:
    """The repository whose working tree has its top at the workspace path `path`.

    For a top that is above the root of a mount, the path is the mount's, followed by `..` as often as it takes.
    It remembers the index and the configuration once it has read them, so make a new one for each scan.

    Attributes:
        start: The outermost directory of the workspace that is in the working tree.
        working_tree: The top of the working tree.
        prefix: The path from the top to `start` with a slash after it, or nothing if they are the same.
    """

    def __init__(self, filesystem: FileSystem, path: str) -> None:
        self.path = path
        self.start = start_of(path)
        self.working_tree = Directory(*backend_at(filesystem, self.start))
        self.prefix = ""
        if self.start != path:
            way_up = relocate(path, self.start, ROOT)
            names = os.path.normpath(self.working_tree.host_path() or ROOT).split("/")
            self.prefix = "/".join(names[-len(way_up.split("/")) :]) + "/"
            self.working_tree = self.working_tree.follow(way_up)

    @functools.cached_property
    def exists(self) -> bool:
        """Whether git would take it for a repository. An empty `.git`, as a sandbox may leave behind, is none."""
        if self.working_tree.stat(".git") is None:
            return False
        if not is_git_head(os.fsdecode(_read_loose_ref(self.git_directory, "HEAD"))):
            return False
        return all(map(self.common_directory.has_directory, ("objects", "refs")))

    @functools.cached_property
    def config(self) -> GitConfig:
        """The settings in force. The user's and the system's count only for a repository on this machine."""
        files = [_config_file(self.common_directory, "config")]
        own_settings = GitConfig(parse_config(files[0].content))
        git_directory = self.git_directory.host_path()
        if git_directory is None:
            return own_settings
        if own_settings.flag("extensions.worktreeconfig"):
            files.append(_config_file(self.git_directory, "config.worktree"))
        return read_config(files, IncludeContext(git_directory, self._branch))

    @functools.cached_property
    def folding(self) -> NameFolding:
        """Which differences between names it disregards."""
        return NameFolding(self.config.flag("core.ignorecase"), self.config.flag("core.precomposeunicode"))

    def read_configured_file(self, key: str, *, default_name: str) -> bytes:
        """Return the content of the file that a setting names, or else of one in the user's directory for git."""
        top = self.working_tree.host_path()
        if top is None:
            return b""
        path = self.config.path(key)
        return read_host_file(user_file(default_name) if path is None else os.path.join(top, path))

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

    def has_copy_of_index(self, original: "Repository") -> bool:
        """Return whether its index is a copy, with the same mtime, of the one that another repository has now."""
        ours = self.git_directory.stat("index")
        theirs = original.git_directory.stat("index")
        if ours is None or theirs is None or (ours.size, ours.mtime_ns) != (theirs.size, theirs.mtime_ns):
            return False
        return self.index_stamp.rpartition(":")[2] == original.index_stamp.rpartition(":")[2]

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
        from_start = relocate(path, self.start, ROOT)
        from_top = self.prefix.removesuffix("/") if from_start == ROOT else self.prefix + from_start
        wanted = self.folding.fold(from_top)
        position = bisect.bisect_left(tracked, wanted)
        if position < len(tracked) and tracked[position] == wanted:
            return True
        prefix = wanted + b"/"
        position = bisect.bisect_left(tracked, prefix, position)
        return position < len(tracked) and tracked[position].startswith(prefix)

    def tracked_above_start(self) -> list[str]:
        """Return the paths, from the top, of the tracked entries that are beside `start` or an ancestor of it."""
        found = []
        directory = ""
        for name in self.prefix.split("/")[:-1]:
            for path in (directory + child for child in self.working_tree.scan(directory[:-1] or ROOT)):
                wanted = self.folding.fold(path)
                position = bisect.bisect_left(self._tracked_paths, wanted)
                if self._tracked_paths[position : position + 1] == [wanted]:
                    found.append(path)
            directory += name + "/"
        return found

    def head(self) -> Head | None:
        """Return what HEAD points to now, or None if it cannot be read."""
        ref = b"HEAD"
        for _ in range(_MAX_REF_DEPTH):
            directory = self.git_directory if ref.startswith(_WORKTREE_REFS) else self.common_directory
            value = read_ref(directory, ref)
            if value.startswith(b"ref:"):
                ref = value.removeprefix(b"ref:").strip()
            elif ref != b"HEAD":
                return Head(os.fsdecode(ref.removeprefix(b"refs/heads/")), os.fsdecode(value))
            else:
                return Head(branch="", commit=os.fsdecode(value)) if value else None
        return None

    def _branch(self) -> str:
        head = self.head()
        return "" if head is None else head.branch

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
        return not is_lost_alternate(self.common_directory.read("objects/info/alternates"))

    def linked_git_directories(self) -> list[Directory]:
        """Return the git directory of each worktree that `git worktree add` has made."""
        common = self.common_directory
        return [
            Directory(common.filesystem, join(common.path, f"worktrees/{name}"))
            for name in common.scan("worktrees")
        ]

    @functools.cached_property
    def git_directory(self) -> Directory:
        """The directory with this working tree's HEAD and index: `.git`, or where that link or file points."""
        working_tree = self.working_tree
        dot_git = Directory(working_tree.filesystem, join(working_tree.path, ".git"))
        found = working_tree.stat(".git")
        if found is None:
            return dot_git
        if stat.S_ISLNK(found.mode):
            return working_tree.follow(working_tree.read_link(".git") or ".git")
        if stat.S_ISREG(found.mode):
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
        """The paths in the index, folded and sorted."""
        key = (self.index_stamp, self.folding)
        paths = _tracked_paths_by_stamp.get(key)
        if paths is None:
            paths = self._read_index()
            _tracked_paths_by_stamp.put(key, paths)
        return paths

    def _read_index(self) -> list[bytes]:
        hash_size = self.hash_size
        paths, shared_index = index_paths(self.git_directory.read("index"), hash_size)
        if shared_index is not None:
            # This includes paths that were deleted since the split. At worst, a few more files get saved.
            shared_paths, _ = index_paths(self.git_directory.read(shared_index), hash_size)
            paths += shared_paths
        if self.folding.ignore_case:
            paths = [path.lower() for path in paths]
        if self.folding.precompose:
            paths = [path if path.isascii() else self.folding.fold(os.fsdecode(path)) for path in paths]
        return sorted(paths)


def is_lost_alternate(content: bytes) -> bool:
    """Return whether the content of an `alternates` file names a directory that has gone."""
    alternate = content.strip().strip(b'"')
    # A path with escapes is not decoded, and is taken to exist.
    return bool(alternate) and b"\\" not in alternate and not os.path.isdir(alternate)


def _config_file(directory: Directory, name: str) -> ConfigFile:
    host_path = directory.host_path()
    return ConfigFile(directory.read_through_links(name), host_path and os.path.join(host_path, name))


def _read_loose_ref(directory: Directory, name: str) -> bytes:
    """Return the content of a ref's own file. With `core.preferSymlinkRefs`, a symbolic ref is a symlink."""
    if content := directory.read(name).strip():
        return content
    target = directory.read_link(name)
    return b"ref: " + os.fsencode(target) if target.startswith("refs/") else b""


def read_ref(directory: Directory, name: bytes) -> bytes:
    """Return the value of a ref from the reftables, its own file or `packed-refs`, or nothing if it is missing."""
    for table in reversed(directory.read("reftable/tables.list").split()):
        value = reftable_value(directory.read("reftable/" + os.fsdecode(table)), name)
        if value is not None:
            return value
    if loose := _read_loose_ref(directory, os.fsdecode(name)):
        return loose
    # Each line of this file is a hash, a space and a name.
    packed = directory.read("packed-refs")
    hash_end = packed.find(b" " + name + b"\n")
    if hash_end < 0:
        return b""
    line_start = packed.rfind(b"\n", 0, hash_end) + 1
    return packed[line_start:hash_end]
