"""The two things that can be searched: a filesystem with its ignore rules, and a stored tree."""

import os
import stat
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Protocol

from treehold._disk.ignore_rules import Coverage, DirectoryRules, IgnoreStatus
from treehold._disk.view import DiskView
from treehold._fs.capabilities import list_kinds
from treehold._fs.protocol import FileSystem
from treehold._index.summaries import Narrowed, Summaries, Summary
from treehold._objects.entry import Entry, ExclusionReason, Kind, kind_of
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, TEMPORARY_PREFIX, is_temporary_name, join
from treehold._results.skipped import Reason

_STILL_FILES = (ExclusionReason.OVERSIZE, ExclusionReason.UNREADABLE, ExclusionReason.NO_ROOM)
_MAX_NAME = 255
_WHY = {IgnoreStatus.REPOSITORY: Reason.REPOSITORY, IgnoreStatus.STORE: Reason.STORE}


class Child(NamedTuple):
    kind: Kind
    why_not: Reason | None = None
    """Why it is not part of the covered tree, or cannot be entered."""
    handle: Any = None
    """What its source needs to enter or read it."""
    only_ignored: tuple[str, ...] | None = None
    """For a directory in which the search would find nothing but these ignored paths."""


PLAIN_FILE = Child(Kind.FILE)


class Source(Protocol):
    root: Child

    def children(
        self, path: str, directory: Child, names: Collection[str] | None, *, whole: bool, deep: bool
    ) -> dict[str, Child]:
        """Those with these `names`, or all. Unless `whole`, it may leave out what cannot matter to the search.

        `deep` says that everything beneath will be asked for too.
        """


class DiskSource:
    def __init__(self, filesystem: FileSystem, coverage: Coverage) -> None:
        self.root = Child(Kind.DIRECTORY, None, coverage.inherited_by(ROOT))
        self._filesystem = filesystem
        self._coverage = coverage

    def children(
        self, path: str, directory: Child, names: Collection[str] | None, *, whole: bool, deep: bool
    ) -> dict[str, Child]:
        coverage = self._coverage
        if names is None:
            kinds = list_kinds(self._filesystem, path)
            rules = self._rules_in(path, directory.handle, kinds)
        else:
            view, rules = DiskView(self._filesystem), coverage.rules_in(path)
            kinds = {name: found for name in names if (found := _kind_at(view, path, name))}
        children = dict.fromkeys(kinds, PLAIN_FILE)
        suspects = coverage.suspects(rules, path, kinds)
        for name in [name for name, kind in kinds.items() if kind != stat.S_IFREG or name in suspects]:
            kind, inner = kind_of(kinds[name]), join(path, name)
            status = (
                coverage.status_in(rules, inner, kind is Kind.DIRECTORY)
                if name in suspects
                else IgnoreStatus.COVERED
            )
            why_not = None if status.is_covered else _WHY.get(status, Reason.IGNORED)
            children[name] = Child(
                kind, why_not, coverage.passed_down(rules, inner, status) if kind is Kind.DIRECTORY else None
            )
        if TEMPORARY_PREFIX in "".join(children):
            return {name: child for name, child in children.items() if not is_temporary_name(name)}
        return children

    def _rules_in(self, path: str, rules: DirectoryRules, names: Collection[str]) -> DirectoryRules:
        if ".git" in names:
            rules = self._coverage.entering_repository(rules, path)
        if ".gitignore" in names and rules.status.is_covered:
            return rules.adding(
                path,
                self._coverage.gitignore(path, DiskView(self._filesystem).stat(join(path, ".gitignore"))),
            )
        return rules


def _kind_at(view: DiskView, directory: str, name: str) -> int | None:
    try:
        found = view.stat(join(directory, name))
    except OSError:
        # Most disks count a name's bytes, but some count characters, so the disk is asked first.
        if len(os.fsencode(name)) > _MAX_NAME:
            return None
        raise
    return None if found is None else stat.S_IFMT(found.mode)


Narrowing = Callable[[Summary], Narrowed]


class TreeSource:
    def __init__(
        self, trees: Trees, root: Entry, summaries: Summaries, narrow: Narrowing | None = None
    ) -> None:
        self.root = _child(root)
        self.partial: list[str] = []
        """The directories that were never listed whole."""
        self._trees = trees
        self._summaries = summaries
        self._narrow = narrow

    def children(
        self, path: str, directory: Child, names: Collection[str] | None, *, whole: bool, deep: bool
    ) -> dict[str, Child]:
        if names is None and deep and not whole and self._narrow is not None:
            summary = self._summaries.of(self._trees, directory.handle)
            tree, wanted = summary.tree, self._narrow(summary)
        else:
            tree = self._trees.read(directory.handle.id)
            wanted = dict.fromkeys(tree.entries if names is None else names)
        self.partial += [path] * (tree.absent is not None)
        entries = tree.entries
        return {name: _child(entries[name], only) for name, only in wanted.items() if name in entries}


def _child(entry: Entry, only_ignored: tuple[str, ...] | None = None) -> Child:
    if (
        entry.exclusion is None
        or (entry.kind is Kind.FILE and entry.exclusion in _STILL_FILES)
        or entry.exclusion is ExclusionReason.SPECIAL
    ):
        return Child(entry.kind, None, entry, only_ignored)
    return Child(
        entry.kind,
        Reason.IGNORED if entry.exclusion is ExclusionReason.KEPT_ASIDE else Reason(entry.exclusion),
        entry,
    )
