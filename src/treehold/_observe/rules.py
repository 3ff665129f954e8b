"""Deciding what is covered."""

import contextlib
import os
import stat
from enum import IntEnum
from typing import NamedTuple

from treehold._fs.git import Repository
from treehold._fs.protocol import FileSystem, Stat
from treehold._paths.ignore import IgnoreRules, ignore_rules
from treehold._paths.names import ROOT, is_repository_name, join, upward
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


class Rules(NamedTuple):
    """The ignore files that bear on one directory. Nothing is compiled until a path is judged."""

    digest: bytes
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

    def __init__(self, filesystem: FileSystem, options: CaptureOptions, stores: frozenset[str]) -> None:
        self.options = options
        self.stores = stores
        self.room: int | None = None
        """While the store's disk is full: the size of the largest new file that is saved."""
        self.repositories: dict[str, Repository] = {}
        self.above_root = Rules(object_id(pack([options, sorted(stores)]).encode()))
        self._filesystem = filesystem
        self._ignore, self._unignore = _option_rules(options.ignore), _option_rules(options.unignore)
        self._rules_in: dict[str, Rules] = {}

    def judge(self, rules: Rules, path: str, is_directory: bool) -> Verdict:
        """`rules` are those inside the directory that holds `path`."""
        if is_repository_name(path.rpartition("/")[2]):
            return Verdict.REPOSITORY
        if path in self.stores:
            return Verdict.STORE
        if rules.verdict >= Verdict.EXCLUDED:
            return rules.verdict
        if self._ignore and self._ignore.verdict(path, is_directory):
            return Verdict.EXCLUDED
        if rules.verdict is Verdict.IGNORED:
            return Verdict.IGNORED
        unignored = self._unignore and self._unignore.verdict(path, is_directory)
        if unignored or (rules.verdict is Verdict.UNIGNORED and unignored is None):
            return Verdict.UNIGNORED
        in_ignored_directory = rules.verdict is Verdict.FORCED
        if not in_ignored_directory and not _is_ignored(rules, path, is_directory):
            return Verdict.COVERED
        if rules.repository is not None and rules.repository.tracks(path):
            return Verdict.FORCED
        if is_directory and self._unignore and self._unignore.reaches_into(path):
            return Verdict.FORCED
        return Verdict.IGNORED if is_directory or in_ignored_directory else Verdict.ASIDE

    def entering_repository(self, rules: Rules, directory: str) -> Rules:
        """A parent's ignore files stop at a repository."""
        if not rules.verdict.is_covered:
            return rules
        repository = self.repositories.setdefault(directory, Repository(self._filesystem, directory))
        if not self.options.gitignore:
            return rules
        verdict = Verdict.UNIGNORED if rules.verdict is Verdict.UNIGNORED else Verdict.COVERED
        digest = object_id(self.above_root.digest + bytes([verdict]) + os.fsencode(directory))
        return Rules(digest, verdict, (), repository).adding(directory, repository.exclude())

    def gitignore(self, directory: str, found: Stat | None) -> bytes:
        """The text of a directory's ignore file. As in git, a link or an unreadable file says nothing."""
        if self.options.gitignore and found and stat.S_ISREG(found.mode) and found.size <= _MAX_IGNORE_FILE:
            with contextlib.suppress(OSError):
                return self._filesystem.read(join(directory, ".gitignore"), 0, _MAX_IGNORE_FILE)
        return b""

    def rules_in(self, directory: str) -> Rules:
        """The rules inside one directory, found without listing anything."""
        rules, unknown = self.above_root, []
        for ancestor in upward(directory):
            if ancestor in self._rules_in:
                rules = self._rules_in[ancestor]
                break
            unknown.append(ancestor)
        for ancestor in reversed(unknown):
            if ancestor != ROOT:
                rules = rules.under(self.judge(rules, ancestor, True))
            if rules.verdict.is_covered:
                if self._stat(join(ancestor, ".git")):
                    rules = self.entering_repository(rules, ancestor)
                rules = rules.adding(
                    ancestor, self.gitignore(ancestor, self._stat(join(ancestor, ".gitignore")))
                )
            self._rules_in[ancestor] = rules
        return rules

    def heads(self) -> Heads:
        """HEAD of each repository that this observation has entered."""
        return {path: head for path, repository in self.repositories.items() if (head := repository.head())}

    def _stat(self, path: str) -> Stat | None:
        try:
            return self._filesystem.stat(path)
        except OSError:
            return None


def _option_rules(patterns: tuple[str, ...]) -> IgnoreRules | None:
    return ignore_rules(os.fsencode("\n".join(patterns))) if patterns else None


def _is_ignored(rules: Rules, path: str, is_directory: bool) -> bool:
    for prefix, text in rules.layers:
        verdict = ignore_rules(text).verdict(path[prefix:], is_directory)
        if verdict is not None:
            return verdict
    return False
