"""Deciding which paths are covered, from ignore files, git's index and the mount's options.

Rules flow down the tree. A directory *inherits* rules from its parent, and the rules *inside* it are those plus
its own `.gitignore`. The root of a repository starts afresh from the mount's options, and a mount inherits
only from a repository above its root. Each set of rules has a digest, by which a walk can tell that cached ignore
statuses still hold without compiling a pattern.
"""

import contextlib
import copy
import os
from collections.abc import Collection, Mapping
from enum import IntEnum
from stat import S_ISREG
from typing import NamedTuple

from treehold._fs.protocol import FileSystem, Stat
from treehold._git.repository import Heads, Repository
from treehold._git.rules import GitRules, find_git_rules, find_git_rules_of_copy
from treehold._objects.blobs import object_id
from treehold._paths.ignore_patterns import (
    EXACT,
    IgnoreFile,
    IgnoreRules,
    NameFolding,
    ignore_rules,
    is_ignored_by,
)
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, is_repository_name, join, parent, self_and_ancestors
from treehold._store.codec import pack
from treehold._store.tables.state import CaptureOptions

MAX_IGNORE_FILE_SIZE = 100 << 20  # as in git


class IgnoreStatus(IntEnum):
    """What the rules say about one path.

    The numbers are stored in the stat cache. Their order matters too: up to `FORCED` a path is covered, and from
    `EXCLUDED` on, all beneath a directory has the directory's status.
    """

    COVERED = 0
    """No rule ignores it."""
    UNIGNORED = 1
    """Covered by the `unignore` option, with all beneath it."""
    FORCED = 2
    """Ignored, but covered because it is in git's index, or is a directory that holds something covered."""
    ASIDE = 3
    """An ignored file outside ignored directories. It is kept aside if it is small and is text."""
    IGNORED = 4
    """An ignored directory, or something in one."""
    EXCLUDED = 5
    """Matched by the `ignore` option, which neither git's index nor `unignore` overrides."""
    REPOSITORY = 6
    """A `.git`."""
    STORE = 7
    """treehold's own store, or a directory that is mounted at another point."""

    @property
    def is_covered(self) -> bool:
        """Whether snapshots save a path with this status."""
        return self <= IgnoreStatus.FORCED


class MountRules(NamedTuple):
    """A mount's capture options, with the `ignore` and `unignore` patterns parsed."""

    digest: bytes
    prefix_length: int
    """How much to cut from the start of a path to make it relative to the mount, as the patterns are."""
    options: CaptureOptions
    ignore: IgnoreRules | None
    unignore: IgnoreRules | None


class DirectoryRules(NamedTuple):
    """The rules that apply to one directory. Ignore files are not compiled until a path is matched."""

    digest: bytes
    """A hash of all that the rules depend on, except git's index."""
    mount: MountRules
    status: IgnoreStatus = IgnoreStatus.COVERED
    """The status of the directory itself."""
    ignore_files: tuple[IgnoreFile, ...] = ()
    """The strongest first, which is the innermost."""
    repository: Repository | None = None
    """The repository whose index can force an ignored path to be covered."""
    folding: NameFolding = EXACT
    """How that repository compares names."""

    def for_subdirectory(self, status: IgnoreStatus) -> "DirectoryRules":
        """Return the rules that a subdirectory with this status inherits."""
        if status == self.status:
            return self
        return self._replace(digest=object_id(self.digest + bytes([status])), status=status)

    def with_ignore_file(self, directory: str, text: bytes) -> "DirectoryRules":
        """Return these rules with one more ignore file, whose patterns start at `directory`."""
        if not text:
            return self
        ignore_file = IgnoreFile(text, _prefix_length(directory))
        digest = object_id(self.digest + os.fsencode(directory) + b"\0" + text)
        return self._replace(digest=digest, ignore_files=(ignore_file, *self.ignore_files))


class Coverage:
    """Gives the ignore status of paths, for the length of one scan or plan.

    It caches the ignore files and repositories that it reads, so it does not notice later changes to them.

    Args:
        filesystem: The files.
        layout: Their mounts.
        options: The capture options of each mount.
        copy_of: For a checkout, the filesystem of its workspace, from which it takes git's settings.

    Attributes:
        digest: A hash of the options of every mount, and of the layout.
        max_new_file_size: While the store's disk is full, the size of the largest new file that is saved.
        git_rules: What was found in each directory where a repository may start: the root of a mount, or one
            with a `.git`. It is None where none does.
        recent_git_rules: What another `Coverage` has just found in some such directories, to spare reading it again.
        index_dependent: The directories in which some path's status depends on a git index.
    """

    def __init__(
        self,
        filesystem: FileSystem,
        layout: Layout,
        options: Mapping[str, CaptureOptions],
        *,
        copy_of: FileSystem | None = None,
    ) -> None:
        self.layout = layout
        self.max_new_file_size: int | None = None
        self.git_rules: dict[str, GitRules | None] = {}
        self.recent_git_rules: Mapping[str, GitRules | None] = {}
        self.index_dependent: set[str] = set()
        self._filesystem = filesystem
        self._copy_of = copy_of
        layout_key = (sorted(layout.hidden_directories), sorted(layout.mount_points))
        self._mount_rules = {
            point: _initial_rules(point, options.get(point, CaptureOptions()), layout_key)
            for point in {ROOT, *layout.mount_points}
        }
        self.digest = b"".join(self._mount_rules[point].digest for point in sorted(self._mount_rules))
        self._parents_of_hidden = set(map(parent, layout.hidden_directories))
        self._rules_inside: dict[str, DirectoryRules] = {}
        self._planned_gitignores: Mapping[str, bytes] = {}

    def with_gitignores(self, texts: Mapping[str, bytes]) -> "Coverage":
        """Return the coverage that there will be once the `.gitignore` files of some directories have these texts."""
        planned = copy.copy(self)
        planned._rules_inside = {}
        planned._planned_gitignores = texts
        return planned

    def options_at(self, path: str) -> CaptureOptions:
        """Return the capture options of the mount that holds a path."""
        return self._mount_rules[self.layout.mount_of(path) or ROOT].mount.options

    def status_of(self, path: str, is_directory: bool) -> IgnoreStatus:
        """Return a path's ignore status, reading the ignore files above it if need be."""
        if path in self._mount_rules:
            return IgnoreStatus.COVERED
        return self.status_in(self.rules_in(parent(path)), path, is_directory)

    def status_in(self, rules: DirectoryRules, path: str, is_directory: bool) -> IgnoreStatus:
        """Return a path's ignore status, given the rules inside its parent directory."""
        if path in self._mount_rules:
            return IgnoreStatus.COVERED
        status = self._apply_rules(rules, path, is_directory)
        if status > IgnoreStatus.FORCED and path in self.layout.mount_ancestors:
            return IgnoreStatus.FORCED  # a walk has to pass through it to reach the mount
        return status

    def possibly_ignored(
        self, rules: DirectoryRules, directory: str, names: Collection[str]
    ) -> Collection[str]:
        """Return the names in a directory that may be ignored. All the others have the status `COVERED`.

        This is much quicker than asking for the status of each name. `rules` are those inside the directory.
        """
        if (
            rules.status is not IgnoreStatus.COVERED
            or rules.mount.unignore
            or directory in self._parents_of_hidden
        ):
            return names
        pattern_sets: list[IgnoreRules | None] = [
            ignore_rules(file.text, rules.folding) for file in rules.ignore_files
        ]
        pattern_sets.append(rules.mount.ignore)
        candidates: set[str] = set()
        for patterns in pattern_sets:
            if patterns:
                candidates.update(patterns.possibly_ignored(names))
        # Testing the first character spares most names a call.
        candidates.update([name for name in names if name[0] == "." and is_repository_name(name)])
        return candidates

    def rules_for_subdirectory(
        self, rules: DirectoryRules, directory: str, status: IgnoreStatus
    ) -> DirectoryRules:
        """Return the rules that a directory inherits, given its status and the rules inside its parent."""
        if directory in self._mount_rules:
            return self.inherited_rules(directory)
        return rules.for_subdirectory(status)

    def inherited_rules(self, directory: str) -> DirectoryRules:
        """Return the rules that a directory inherits, reading the ignore files above it if need be."""
        if directory in self._mount_rules:
            return self.enter_repository(self._mount_rules[directory], directory)
        parent_rules = self.rules_in(parent(directory))
        return parent_rules.for_subdirectory(self.status_of(directory, is_directory=True))

    def rules_in(self, directory: str) -> DirectoryRules:
        """Return the rules inside a directory. They are found without listing anything."""
        uncached = []
        for ancestor in self_and_ancestors(directory):
            if ancestor in self._rules_inside:
                break
            uncached.append(ancestor)
            if ancestor in self._mount_rules:
                break
        for ancestor in reversed(uncached):
            self._rules_inside[ancestor] = self._read_rules(ancestor)
        return self._rules_inside[directory]

    def enter_repository(self, rules: DirectoryRules, directory: str) -> DirectoryRules:
        """Return the rules for a directory where a repository may start, given those which it inherited.

        If one does, the ignore files of the workspace above it do not apply inside. Its own and its index do.
        """
        if not rules.status.is_covered:
            return rules
        found = self.git_rules_at(directory)
        if found is None or not rules.mount.options.gitignore:
            return rules
        status = IgnoreStatus.UNIGNORED if rules.status is IgnoreStatus.UNIGNORED else IgnoreStatus.COVERED
        digest = object_id(rules.mount.digest + bytes([status]) + found.stamp)
        ignore_files = tuple(file._replace(cut=_prefix_length(directory)) for file in found.ignore_files)
        ignore_files += _inherited_ignore_files(rules.mount)
        repository = found.repository
        return DirectoryRules(digest, rules.mount, status, ignore_files, repository, repository.folding)

    def git_rules_at(self, directory: str) -> GitRules | None:
        """Return the rules of the repository that starts at a directory, or None if none does."""
        if directory not in self.git_rules:
            if directory in self.recent_git_rules:
                self.git_rules[directory] = self.recent_git_rules[directory]
            elif self._copy_of is None:
                self.git_rules[directory] = find_git_rules(self._filesystem, directory)
            else:
                self.git_rules[directory] = find_git_rules_of_copy(self._filesystem, self._copy_of, directory)
        return self.git_rules[directory]

    def merges_by_line(self, path: str) -> bool:
        """Return False if git's attributes say that two changes to a file must not be merged line by line."""
        from treehold._git.attributes import merges_by_line

        self.rules_in(parent(path))  # This finds the repositories above the path.
        for top in self_and_ancestors(parent(path)):
            found = self.git_rules.get(top)
            if found is not None or top in self._mount_rules:
                break
        return merges_by_line(self._filesystem, path, top, None if found is None else found.repository)

    def read_gitignore(self, directory: str, stat: Stat | None) -> bytes:
        """Return the text of a directory's `.gitignore`, given that file's `stat`.

        As in git, one that is a link, is too large or cannot be read counts as empty.
        """
        if stat is None or not S_ISREG(stat.mode) or stat.size > MAX_IGNORE_FILE_SIZE:
            return b""
        if self.options_at(directory).gitignore:
            with contextlib.suppress(OSError):
                return self._filesystem.read(join(directory, ".gitignore"), 0, MAX_IGNORE_FILE_SIZE)
        return b""

    def heads(self) -> Heads:
        """Return the HEAD of each repository that has been entered."""
        heads = {}
        for repository in [found.repository for found in self.git_rules.values() if found is not None]:
            if head := repository.head():
                heads[repository.path] = head
        return heads

    def _apply_rules(self, rules: DirectoryRules, path: str, is_directory: bool) -> IgnoreStatus:
        """Try the rules from the strongest to the weakest. This runs for every entry of a first walk."""
        if is_repository_name(path.rpartition("/")[2]):
            return IgnoreStatus.REPOSITORY
        if path in self.layout.hidden_directories:
            return IgnoreStatus.STORE
        if rules.status >= IgnoreStatus.EXCLUDED:
            return rules.status

        # The mount's options.
        _, prefix_length, _, ignore, unignore = rules.mount
        if ignore and ignore.match(path[prefix_length:], is_directory):
            return IgnoreStatus.EXCLUDED
        if rules.status is IgnoreStatus.IGNORED:
            return IgnoreStatus.IGNORED
        # None means that no pattern matches, and False that a negated one does.
        unignored = unignore.match(path[prefix_length:], is_directory) if unignore else None
        if unignored or (rules.status is IgnoreStatus.UNIGNORED and unignored is None):
            return IgnoreStatus.UNIGNORED

        # The ignore files, and then the exceptions to them.
        in_ignored_directory = rules.status is IgnoreStatus.FORCED
        if not in_ignored_directory and not is_ignored_by(
            rules.ignore_files, path, is_directory, rules.folding
        ):
            return IgnoreStatus.COVERED
        if rules.repository is not None:
            self.index_dependent.add(parent(path))
            if rules.repository.tracks(path):
                return IgnoreStatus.FORCED
        if is_directory and unignore and unignore.can_match_beneath(path[prefix_length:]):
            return IgnoreStatus.FORCED
        return IgnoreStatus.IGNORED if is_directory or in_ignored_directory else IgnoreStatus.ASIDE

    def _read_rules(self, directory: str) -> DirectoryRules:
        """Work out the rules inside a directory, from what it inherits, its `.git` and its `.gitignore`."""
        rules = self.inherited_rules(directory)
        if not rules.status.is_covered:
            return rules
        if try_stat(self._filesystem, join(directory, ".git")) is not None:
            rules = self.enter_repository(rules, directory)
        if directory in self._planned_gitignores and self.options_at(directory).gitignore:
            return rules.with_ignore_file(directory, self._planned_gitignores[directory])
        gitignore_stat = try_stat(self._filesystem, join(directory, ".gitignore"))
        return rules.with_ignore_file(directory, self.read_gitignore(directory, gitignore_stat))


def try_stat(filesystem: FileSystem, path: str) -> Stat | None:
    """Return a path's `stat`, or None if that fails for any reason, not only because the path is absent."""
    try:
        return filesystem.stat(path)
    except OSError:
        return None


def _prefix_length(directory: str) -> int:
    """Return how much to cut from the start of a path to make it relative to `directory`."""
    return 0 if directory == ROOT else len(directory) + 1


def _initial_rules(point: str, options: CaptureOptions, layout_key: object) -> DirectoryRules:
    """Return the rules that a mount point starts with, which come from its options alone."""
    digest = object_id(pack([options, layout_key]).encode())
    mount = MountRules(
        digest,
        _prefix_length(point),
        options,
        ignore=_parse_option(options.ignore),
        unignore=_parse_option(options.unignore),
    )
    return DirectoryRules(digest, mount, ignore_files=_inherited_ignore_files(mount))


def _inherited_ignore_files(mount: MountRules) -> tuple[IgnoreFile, ...]:
    text = os.fsencode("\n".join(mount.options.inherited_ignore))
    return (IgnoreFile(text, mount.prefix_length),) if text and mount.options.gitignore else ()


def _parse_option(patterns: tuple[str, ...]) -> IgnoreRules | None:
    return ignore_rules(os.fsencode("\n".join(patterns))) if patterns else None
