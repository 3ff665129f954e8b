"""What a walk takes its directories from, and the one decision of which entries it leaves out."""

import os
import stat
from collections.abc import Callable, Collection, Mapping, Sequence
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

INTERNAL_REASONS = (Reason.REPOSITORY, Reason.STORE)
"""The exclusion reasons of a `.git` and of treehold's own store. No option lets a walk into these."""

_INTERNAL_STATUSES = {IgnoreStatus.REPOSITORY: Reason.REPOSITORY, IgnoreStatus.STORE: Reason.STORE}
_UNSAVED_BUT_COVERED = (ExclusionReason.OVERSIZE, ExclusionReason.UNREADABLE, ExclusionReason.NO_ROOM)
"""A file that a tree left out for one of these reasons is not ignored, so a walk still finds it."""
_MAX_NAME_BYTES = 255

Narrowing = Callable[[Summary], Narrowed]
"""A function that picks, from a directory's summary, the names that can matter to a query."""


class Child(NamedTuple):
    """One entry of a directory, as a source describes it."""

    kind: Kind
    exclusion: Reason | None = None
    """Why it is not part of the covered tree, or cannot be entered."""
    handle: Any = None
    """What its source needs in order to enter or read it. Each source says what that is."""
    only_ignored: tuple[str, ...] | None = None
    """For a directory in which the query would find nothing but ignored paths: those paths, relative to it."""
    is_unsaved: bool = False
    """Whether it is an excluded entry of a stored tree whose contents the tree does not hold."""


_PLAIN_FILE = Child(Kind.FILE)


class Source(Protocol):
    """The directories of one walk."""

    root: Child
    """The topmost directory."""

    @property
    def partial(self) -> Sequence[str]:
        """The directories listed so far of which only some entries are known."""

    def children(
        self, path: str, directory: Child, names: Collection[str] | None, *, may_narrow: bool
    ) -> dict[str, Child]:
        """Return the entries of a directory.

        Args:
            path: The directory's path.
            directory: The directory, as this source gave it.
            names: If given, the source may leave out all other names.
            may_narrow: Whether the source may leave out what cannot matter to the query. It is true only if the
                walk will go on into everything beneath, because finding out costs as much as reading all that.
        """


def exclusion_for(status: IgnoreStatus, root_status: IgnoreStatus = IgnoreStatus.COVERED) -> Reason | None:
    """Return why a walk leaves out a path that has this ignore status, or None if it does not.

    Args:
        status: The path's status.
        root_status: The status of the directory at which the walk started. If that is ignored, the caller has
            asked for its contents by naming it, so what is ignored in the same way is not left out.
    """
    if status.is_covered:
        return None
    if status in _INTERNAL_STATUSES:
        return _INTERNAL_STATUSES[status]
    return None if status == root_status else Reason.IGNORED


class DiskSource:
    """A whole filesystem, listed without examining its entries. This is the quickest source for the disk.

    A directory's handle is the `DirectoryRules` that it inherits. Other entries have none.
    """

    partial: Sequence[str] = ()

    def __init__(self, filesystem: FileSystem, coverage: Coverage) -> None:
        self.root = Child(Kind.DIRECTORY, handle=coverage.inherited_rules(ROOT))
        self._filesystem = filesystem
        self._coverage = coverage

    def children(
        self, path: str, directory: Child, names: Collection[str] | None, *, may_narrow: bool
    ) -> dict[str, Child]:
        """Return the entries of a directory. If `names` are given, look them up instead of listing it."""
        coverage = self._coverage
        if names is None:
            kinds = list_kinds(self._filesystem, path)
            rules = self._rules_in(path, directory.handle, kinds)
        else:
            rules = coverage.rules_in(path)
            kinds = self._look_up(path, names)
        # Most entries are regular files that no pattern can match. They share one `Child`.
        children = dict.fromkeys(kinds, _PLAIN_FILE)
        suspects = coverage.possibly_ignored(rules, path, kinds)
        for name in [name for name, bits in kinds.items() if bits != stat.S_IFREG or name in suspects]:
            kind = kind_of(kinds[name])
            is_directory = kind is Kind.DIRECTORY
            child_path = join(path, name)
            status = IgnoreStatus.COVERED
            if name in suspects:
                status = coverage.status_in(rules, child_path, is_directory)
            inherited = coverage.rules_for_subdirectory(rules, child_path, status) if is_directory else None
            children[name] = Child(kind, exclusion_for(status), inherited)
        if TEMPORARY_PREFIX in "".join(children):
            return {name: child for name, child in children.items() if not is_temporary_name(name)}
        return children

    def _rules_in(self, path: str, inherited: DirectoryRules, names: Collection[str]) -> DirectoryRules:
        """Return the rules inside a directory. Its listing spares asking the disk for files that are not there."""
        rules = inherited
        if ".git" in names:
            rules = self._coverage.enter_repository(rules, path)
        if ".gitignore" in names and rules.status.is_covered:
            found = DiskView(self._filesystem).stat(join(path, ".gitignore"))
            rules = rules.with_ignore_file(path, self._coverage.read_gitignore(path, found))
        return rules

    def _look_up(self, directory: str, names: Collection[str]) -> dict[str, int]:
        """Return the kind bits of the mode of each name that exists."""
        view = DiskView(self._filesystem)
        kinds = {}
        for name in names:
            try:
                found = view.stat(join(directory, name))
            except OSError:
                # Most disks count a name's bytes, but some count characters, so the disk is asked first.
                if len(os.fsencode(name)) > _MAX_NAME_BYTES:
                    continue
                raise
            if found is not None and stat.S_IFMT(found.mode):
                kinds[name] = stat.S_IFMT(found.mode)
        return kinds


class EntrySource:
    """The directories beneath one root, from anything that lists entries by path: a disk view or a mutable tree.

    The root is entered even if it is ignored, as `exclusion_for` describes. Every handle is an `Entry`.
    """

    partial: Sequence[str] = ()

    def __init__(
        self,
        list_directory: Callable[[str], Mapping[str, Entry]],
        root_path: str,
        coverage: Coverage | None,
        *,
        directories_only: bool = False,
    ) -> None:
        """Prepare a source.

        Args:
            list_directory: The function that returns the entries of a directory.
            root_path: The directory at which the walk starts.
            coverage: The ignore rules. With None, nothing is excluded.
            directories_only: Apply the rules only to directories, for a caller that takes ignored files too.
        """
        self.root = Child(Kind.DIRECTORY)
        self._list_directory = list_directory
        self._root_path = root_path
        self._coverage = coverage
        self._directories_only = directories_only

    def children(
        self, path: str, directory: Child, names: Collection[str] | None, *, may_narrow: bool
    ) -> dict[str, Child]:
        """Return all the entries of a directory."""
        entries = self._list_directory(path)
        exclusions = self._exclusions(path, entries)
        return {name: Child(entry.kind, exclusions.get(name), entry) for name, entry in entries.items()}

    def _exclusions(self, directory: str, entries: Mapping[str, Entry]) -> dict[str, Reason | None]:
        """Return the exclusion reason of each entry that may have one."""
        coverage = self._coverage
        if coverage is None:
            return {}
        names = [name for name, entry in entries.items() if not self._directories_only or entry.is_directory]
        if not names:
            return {}
        rules = coverage.rules_in(directory)
        root_status = coverage.rules_in(self._root_path).status
        exclusions = {}
        for name in coverage.possibly_ignored(rules, directory, names):
            status = coverage.status_in(rules, join(directory, name), entries[name].is_directory)
            exclusions[name] = exclusion_for(status, root_status)
        return exclusions


class TreeSource:
    """A stored tree. What is ignored in it was decided when it was saved. Every handle is an `Entry`."""

    def __init__(
        self, trees: Trees, root: Entry, summaries: Summaries, narrow: Narrowing | None = None
    ) -> None:
        self.root = _stored_child(root)
        self.partial: list[str] = []
        self._trees = trees
        self._summaries = summaries
        self._narrow = narrow

    def children(
        self, path: str, directory: Child, names: Collection[str] | None, *, may_narrow: bool
    ) -> dict[str, Child]:
        """Return the entries of a directory: those named, or those that narrowing leaves, or all."""
        if names is None and may_narrow and self._narrow is not None:
            summary = self._summaries.summary_of(self._trees, directory.handle)
            tree = summary.tree
            wanted = self._narrow(summary)
        else:
            tree = self._trees.read(directory.handle.id)
            wanted = dict.fromkeys(tree.entries if names is None else names)
        if tree.absent is not None:
            self.partial.append(path)
        entries = tree.entries
        return {
            name: _stored_child(entries[name], only_ignored)
            for name, only_ignored in wanted.items()
            if name in entries
        }


def _stored_child(entry: Entry, only_ignored: tuple[str, ...] | None = None) -> Child:
    exclusion = entry.exclusion
    if (
        exclusion is None
        or (entry.kind is Kind.FILE and exclusion in _UNSAVED_BUT_COVERED)
        or exclusion is ExclusionReason.SPECIAL
    ):
        return Child(entry.kind, None, entry, only_ignored)
    reason = Reason.IGNORED if exclusion is ExclusionReason.KEPT_ASIDE else Reason(exclusion)
    return Child(entry.kind, reason, entry, is_unsaved=not entry.id)
