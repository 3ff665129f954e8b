"""Deciding what is covered."""

import contextlib
import os
import stat
from collections.abc import Collection, Mapping
from enum import IntEnum
from typing import NamedTuple

from treehold._fs.protocol import FileSystem, Stat
from treehold._git.repository import Heads, Repository
from treehold._objects.blobs import object_id
from treehold._paths.ignore_patterns import IgnoreRules, ignore_rules
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, is_repository_name, join, parent, self_and_ancestors
from treehold._store.codec import pack
from treehold._store.tables.state import CaptureOptions

_MAX_IGNORE_FILE = 100 << 20  # as in git


class IgnoreStatus(IntEnum):
    """The numbers are stored."""

    COVERED = 0
    UNIGNORED = 1
    """Covered by the `unignore` option, with all beneath it."""
    FORCED = 2
    """Ignored, but in git's index; or an ignored directory that holds something covered."""
    ASIDE = 3
    """An ignored file outside ignored directories: saved if it is small and is text."""
    IGNORED = 4
    EXCLUDED = 5
    """In the `ignore` option."""
    REPOSITORY = 6
    STORE = 7

    @property
    def is_covered(self) -> bool:
        return self <= IgnoreStatus.FORCED


class MountRules(NamedTuple):
    """A mount's options."""

    digest: bytes
    prefix: int
    """The length of the start of a path, which its patterns do not see."""
    options: CaptureOptions
    ignore: IgnoreRules | None
    unignore: IgnoreRules | None


class DirectoryRules(NamedTuple):
    """The ignore files that bear on one directory. Nothing is compiled until a path is judged."""

    digest: bytes
    mount: MountRules
    status: IgnoreStatus = IgnoreStatus.COVERED
    """On the directory itself."""
    layers: tuple[tuple[int, bytes], ...] = ()
    """Each file's text, innermost first, with the length of the prefix that its patterns do not see."""
    repository: Repository | None = None

    def under(self, status: IgnoreStatus) -> "DirectoryRules":
        """The rules that a subdirectory with this verdict inherits."""
        if status == self.status:
            return self
        return self._replace(digest=object_id(self.digest + bytes([status])), status=status)

    def adding(self, directory: str, text: bytes) -> "DirectoryRules":
        if not text:
            return self
        layer = 0 if directory == ROOT else len(directory) + 1, text
        digest = object_id(self.digest + os.fsencode(directory) + b"\0" + text)
        return self._replace(digest=digest, layers=(layer, *self.layers))


class Coverage:
    """The options and the repositories of one observation."""

    def __init__(self, filesystem: FileSystem, layout: Layout, options: Mapping[str, CaptureOptions]) -> None:
        self.layout = layout
        self.max_new_file_size: int | None = None
        """While the store's disk is full: the size of the largest new file that is saved."""
        self.repositories: dict[str, Repository] = {}
        self.asked_index: set[str] = set()
        """The directories in which a git index has had a say."""
        self._filesystem = filesystem
        shape = sorted(layout.hidden_directories), sorted(layout.mount_points)
        self._tops = {
            point: _top_rules(point, options.get(point, CaptureOptions()), shape)
            for point in {ROOT, *layout.mount_points}
        }
        self.digest = b"".join(self._tops[point].digest for point in sorted(self._tops))
        self._above_stores = set(map(parent, layout.hidden_directories))
        self._rules_in: dict[str, DirectoryRules] = {}

    def options_at(self, path: str) -> CaptureOptions:
        return self._tops[self.layout.mount_of(path) or ROOT].mount.options

    def status_in(self, rules: DirectoryRules, path: str, is_directory: bool) -> IgnoreStatus:
        """`rules` are those inside the directory that holds `path`."""
        if path in self._tops:
            return IgnoreStatus.COVERED
        status = self._judge(rules, path, is_directory)
        return (
            IgnoreStatus.FORCED
            if status > IgnoreStatus.FORCED and path in self.layout.mount_ancestors
            else status
        )

    def _judge(self, rules: DirectoryRules, path: str, is_directory: bool) -> IgnoreStatus:
        if is_repository_name(path.rpartition("/")[2]):
            return IgnoreStatus.REPOSITORY
        if path in self.layout.hidden_directories:
            return IgnoreStatus.STORE
        if rules.status >= IgnoreStatus.EXCLUDED:
            return rules.status
        _, prefix, _, ignore, unignore = rules.mount
        if ignore and ignore.match(path[prefix:], is_directory):
            return IgnoreStatus.EXCLUDED
        if rules.status is IgnoreStatus.IGNORED:
            return IgnoreStatus.IGNORED
        unignored = unignore and unignore.match(path[prefix:], is_directory)
        if unignored or (rules.status is IgnoreStatus.UNIGNORED and unignored is None):
            return IgnoreStatus.UNIGNORED
        in_ignored_directory = rules.status is IgnoreStatus.FORCED
        if not in_ignored_directory and not _is_ignored(rules, path, is_directory):
            return IgnoreStatus.COVERED
        if rules.repository is not None:
            self.asked_index.add(parent(path))
            if rules.repository.tracks(path):
                return IgnoreStatus.FORCED
        if is_directory and unignore and unignore.reaches_into(path[prefix:]):
            return IgnoreStatus.FORCED
        return IgnoreStatus.IGNORED if is_directory or in_ignored_directory else IgnoreStatus.ASIDE

    def suspects(self, rules: DirectoryRules, directory: str, names: Collection[str]) -> Collection[str]:
        """The names in a directory that need a verdict. The others are covered, as the directory is."""
        if (
            rules.status is not IgnoreStatus.COVERED
            or rules.mount.unignore
            or directory in self._above_stores
        ):
            return names
        layers = [ignore_rules(text) for _, text in rules.layers] + [rules.mount.ignore]
        found = {name for layer in layers if layer for name in layer.suspects(names)}
        return found.union([name for name in names if name[0] == "." and is_repository_name(name)])

    def status_of(self, path: str, is_directory: bool) -> IgnoreStatus:
        return (
            IgnoreStatus.COVERED
            if path in self._tops
            else self.status_in(self.rules_in(parent(path)), path, is_directory)
        )

    def passed_down(self, rules: DirectoryRules, directory: str, status: IgnoreStatus) -> DirectoryRules:
        """The rules that a subdirectory inherits. A mount inherits none."""
        return self._tops.get(directory) or rules.under(status)

    def inherited_by(self, directory: str) -> DirectoryRules:
        return self._tops.get(directory) or self.rules_in(parent(directory)).under(
            self.status_of(directory, True)
        )

    def entering_repository(self, rules: DirectoryRules, directory: str) -> DirectoryRules:
        """A parent's ignore files stop at a repository."""
        if not rules.status.is_covered:
            return rules
        repository = self.repositories.setdefault(directory, Repository(self._filesystem, directory))
        if not rules.mount.options.gitignore:
            return rules
        status = IgnoreStatus.UNIGNORED if rules.status is IgnoreStatus.UNIGNORED else IgnoreStatus.COVERED
        digest = object_id(rules.mount.digest + bytes([status]) + os.fsencode(directory))
        return DirectoryRules(digest, rules.mount, status, (), repository).adding(
            directory, repository.exclude
        )

    def gitignore(self, directory: str, found: Stat | None) -> bytes:
        """The text of a directory's ignore file. As in git, a link or an unreadable file says nothing."""
        if (
            found
            and stat.S_ISREG(found.mode)
            and found.size <= _MAX_IGNORE_FILE
            and self.options_at(directory).gitignore
        ):
            with contextlib.suppress(OSError):
                return self._filesystem.read(join(directory, ".gitignore"), 0, _MAX_IGNORE_FILE)
        return b""

    def rules_in(self, directory: str) -> DirectoryRules:
        """The rules inside one directory, found without listing anything."""
        unknown = []
        for ancestor in self_and_ancestors(directory):
            if ancestor in self._rules_in:
                break
            unknown.append(ancestor)
            if ancestor in self._tops:
                break
        for ancestor in reversed(unknown):
            rules = self.inherited_by(ancestor)
            if rules.status.is_covered:
                if self._stat(join(ancestor, ".git")):
                    rules = self.entering_repository(rules, ancestor)
                rules = rules.adding(
                    ancestor, self.gitignore(ancestor, self._stat(join(ancestor, ".gitignore")))
                )
            self._rules_in[ancestor] = rules
        return self._rules_in[directory]

    def heads(self) -> Heads:
        """HEAD of each repository that this observation has entered."""
        return {path: head for path, repository in self.repositories.items() if (head := repository.head())}

    def _stat(self, path: str) -> Stat | None:
        try:
            return self._filesystem.stat(path)
        except OSError:
            return None


def _top_rules(point: str, options: CaptureOptions, shape: object) -> DirectoryRules:
    digest, prefix = object_id(pack([options, shape]).encode()), 0 if point == ROOT else len(point) + 1
    ignore, unignore = _option_rules(options.ignore), _option_rules(options.unignore)
    return DirectoryRules(digest, MountRules(digest, prefix, options, ignore, unignore))


def _option_rules(patterns: tuple[str, ...]) -> IgnoreRules | None:
    return ignore_rules(os.fsencode("\n".join(patterns))) if patterns else None


def _is_ignored(rules: DirectoryRules, path: str, is_directory: bool) -> bool:
    for prefix, text in rules.layers:
        status = ignore_rules(text).match(path[prefix:], is_directory)
        if status is not None:
            return status
    return False
