"""Deciding what is covered."""

import contextlib
import os
import stat
from collections.abc import Collection, Mapping
from enum import IntEnum
from typing import NamedTuple

from treehold._fs.git import Repository
from treehold._fs.protocol import FileSystem, Stat
from treehold._paths.ignore import IgnoreRules, ignore_rules
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, is_repository_name, join, parent, upward
from treehold._store.codec import pack
from treehold._store.objects import object_id
from treehold._store.state import CaptureOptions, Heads

_MAX_IGNORE_FILE = 100 << 20  # as in git


class Verdict(IntEnum):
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
        return self <= Verdict.FORCED


class MountRules(NamedTuple):
    """A mount's options."""

    digest: bytes
    prefix: int
    """The length of the start of a path, which its patterns do not see."""
    options: CaptureOptions
    ignore: IgnoreRules | None
    unignore: IgnoreRules | None


class Rules(NamedTuple):
    """The ignore files that bear on one directory. Nothing is compiled until a path is judged."""

    digest: bytes
    mount: MountRules
    verdict: Verdict = Verdict.COVERED
    """On the directory itself."""
    layers: tuple[tuple[int, bytes], ...] = ()
    """Each file's text, innermost first, with the length of the prefix that its patterns do not see."""
    repository: Repository | None = None

    def under(self, verdict: Verdict) -> "Rules":
        """The rules that a subdirectory with this verdict inherits."""
        if verdict == self.verdict:
            return self
        return self._replace(digest=object_id(self.digest + bytes([verdict])), verdict=verdict)

    def adding(self, directory: str, text: bytes) -> "Rules":
        if not text:
            return self
        layer = 0 if directory == ROOT else len(directory) + 1, text
        digest = object_id(self.digest + os.fsencode(directory) + b"\0" + text)
        return self._replace(digest=digest, layers=(layer, *self.layers))


class Coverage:
    """The options and the repositories of one observation."""

    def __init__(self, filesystem: FileSystem, layout: Layout, options: Mapping[str, CaptureOptions]) -> None:
        self.layout = layout
        self.room: int | None = None
        """While the store's disk is full: the size of the largest new file that is saved."""
        self.repositories: dict[str, Repository] = {}
        self.asked_index: set[str] = set()
        """The directories in which a git index has had a say."""
        self._filesystem = filesystem
        shape = sorted(layout.passed_over), sorted(layout.points)
        self._tops = {
            point: _top_rules(point, options.get(point, CaptureOptions()), shape)
            for point in {ROOT, *layout.points}
        }
        self.digest = b"".join(self._tops[point].digest for point in sorted(self._tops))
        self._above_stores = set(map(parent, layout.passed_over))
        self._rules_in: dict[str, Rules] = {}

    def options_at(self, path: str) -> CaptureOptions:
        return self._tops[self.layout.mount_of(path) or ROOT].mount.options

    def judge(self, rules: Rules, path: str, is_directory: bool) -> Verdict:
        """`rules` are those inside the directory that holds `path`."""
        if path in self._tops:
            return Verdict.COVERED
        verdict = self._judge(rules, path, is_directory)
        return Verdict.FORCED if verdict > Verdict.FORCED and path in self.layout.ways else verdict

    def _judge(self, rules: Rules, path: str, is_directory: bool) -> Verdict:
        if is_repository_name(path.rpartition("/")[2]):
            return Verdict.REPOSITORY
        if path in self.layout.passed_over:
            return Verdict.STORE
        if rules.verdict >= Verdict.EXCLUDED:
            return rules.verdict
        _, prefix, _, ignore, unignore = rules.mount
        if ignore and ignore.verdict(path[prefix:], is_directory):
            return Verdict.EXCLUDED
        if rules.verdict is Verdict.IGNORED:
            return Verdict.IGNORED
        unignored = unignore and unignore.verdict(path[prefix:], is_directory)
        if unignored or (rules.verdict is Verdict.UNIGNORED and unignored is None):
            return Verdict.UNIGNORED
        in_ignored_directory = rules.verdict is Verdict.FORCED
        if not in_ignored_directory and not _is_ignored(rules, path, is_directory):
            return Verdict.COVERED
        if rules.repository is not None:
            self.asked_index.add(parent(path))
            if rules.repository.tracks(path):
                return Verdict.FORCED
        if is_directory and unignore and unignore.reaches_into(path[prefix:]):
            return Verdict.FORCED
        return Verdict.IGNORED if is_directory or in_ignored_directory else Verdict.ASIDE

    def suspects(self, rules: Rules, directory: str, names: Collection[str]) -> Collection[str]:
        """The names in a directory that need a verdict. The others are covered, as the directory is."""
        if rules.verdict is not Verdict.COVERED or rules.mount.unignore or directory in self._above_stores:
            return names
        layers = [ignore_rules(text) for _, text in rules.layers] + [rules.mount.ignore]
        found = {name for layer in layers if layer for name in layer.suspects(names)}
        return found.union([name for name in names if name[0] == "." and is_repository_name(name)])

    def verdict_on(self, path: str, is_directory: bool) -> Verdict:
        return (
            Verdict.COVERED
            if path in self._tops
            else self.judge(self.rules_in(parent(path)), path, is_directory)
        )

    def passed_down(self, rules: Rules, directory: str, verdict: Verdict) -> Rules:
        """The rules that a subdirectory inherits. A mount inherits none."""
        return self._tops.get(directory) or rules.under(verdict)

    def inherited_by(self, directory: str) -> Rules:
        return self._tops.get(directory) or self.rules_in(parent(directory)).under(
            self.verdict_on(directory, True)
        )

    def entering_repository(self, rules: Rules, directory: str) -> Rules:
        """A parent's ignore files stop at a repository."""
        if not rules.verdict.is_covered:
            return rules
        repository = self.repositories.setdefault(directory, Repository(self._filesystem, directory))
        if not rules.mount.options.gitignore:
            return rules
        verdict = Verdict.UNIGNORED if rules.verdict is Verdict.UNIGNORED else Verdict.COVERED
        digest = object_id(rules.mount.digest + bytes([verdict]) + os.fsencode(directory))
        return Rules(digest, rules.mount, verdict, (), repository).adding(directory, repository.exclude)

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

    def rules_in(self, directory: str) -> Rules:
        """The rules inside one directory, found without listing anything."""
        unknown = []
        for ancestor in upward(directory):
            if ancestor in self._rules_in:
                break
            unknown.append(ancestor)
            if ancestor in self._tops:
                break
        for ancestor in reversed(unknown):
            rules = self.inherited_by(ancestor)
            if rules.verdict.is_covered:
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


def _top_rules(point: str, options: CaptureOptions, shape: object) -> Rules:
    digest, prefix = object_id(pack([options, shape]).encode()), 0 if point == ROOT else len(point) + 1
    ignore, unignore = _option_rules(options.ignore), _option_rules(options.unignore)
    return Rules(digest, MountRules(digest, prefix, options, ignore, unignore))


def _option_rules(patterns: tuple[str, ...]) -> IgnoreRules | None:
    return ignore_rules(os.fsencode("\n".join(patterns))) if patterns else None


def _is_ignored(rules: Rules, path: str, is_directory: bool) -> bool:
    for prefix, text in rules.layers:
        verdict = ignore_rules(text).verdict(path[prefix:], is_directory)
        if verdict is not None:
            return verdict
    return False
