"""The walk of a glob or a search: which entries its globs select, and which gaps it reports.

It enters only the directories in which something can still match. A path that is left out is `incomplete` if the
caller asked for it by name or could not have expected it to be missing, and otherwise merely `skipped`.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from treehold._errors import NotFoundError
from treehold._objects.entry import Kind
from treehold._paths.glob import GlobSelection, State
from treehold._paths.names import ROOT, join, parts, split
from treehold._policy.authorizer import Authorizer
from treehold._policy.requests import Operation
from treehold._results.skipped import Reason
from treehold._search.sources import INTERNAL_REASONS, Child, Source
from treehold._search.walk import DirectoryFilter, Found, Gap, Halt, Walker, WalkEvent, reason_for_error

# Looking up an enum member is slow, and these are used for every entry.
_DIRECTORY = Kind.DIRECTORY
_IGNORED = Reason.IGNORED

_REVEALING_OPERATIONS = (Operation.STAT, Operation.LIST, Operation.READ_FILE)


class Scope(NamedTuple):
    """The part of a tree that a glob or a search is about."""

    root: str
    """The directory to which the globs are relative, or a single file."""
    include: GlobSelection
    exclude: GlobSelection
    with_ignored: bool
    start: str
    """The path at which a cursor resumes, or an empty string."""
    max_entries: int | None
    """How many entries the walk may examine."""
    authorizer: Authorizer | None
    """None if there are no permission rules."""


def walk_scope(source: Source, scope: Scope) -> Iterator[WalkEvent]:
    """Yield the events of a walk through a scope.

    Raises:
        NotFoundError: The scope's root does not exist.
    """
    root = _find_hidden_root(source, scope) if _is_root_hidden(scope) else _find_root(source, scope)
    if isinstance(root, Gap):
        yield root
    elif root.kind is Kind.DIRECTORY:
        budget = None if scope.max_entries is None else _EntryBudget(scope.max_entries)
        filter = _GlobFilter(scope, budget, scope.include.start, scope.exclude.start)
        if scope.authorizer is not None and not scope.start:
            yield from _refusals(scope, scope.authorizer, needs_listing=filter.names is None)
        yield from Walker(source, scope.start).walk(scope.root, root, filter)
    else:
        directory, name = split(scope.root)
        if _selects_file(scope.include, name) and not _selects_file(scope.exclude, name):
            yield Found(directory, [name], {name: root})
    for path in source.partial:
        yield Gap(path, Reason.NOT_REACHED, is_incomplete=True)


def only_searchable(events: Iterable[WalkEvent], authorizer: Authorizer) -> Iterator[WalkEvent]:
    """Keep only regular files, and turn those that the rules do not permit searching into gaps."""
    for event in events:
        if not isinstance(event, Found):
            yield event
            continue
        files = [name for name in event.names if event.children[name].kind is Kind.FILE]
        allowed = {name: authorizer.may_search(join(event.directory, name)) for name in files}
        for is_allowed, names in itertools.groupby(files, allowed.get):
            if is_allowed:
                yield event._replace(names=list(names))
            else:
                for name in names:
                    yield Gap(join(event.directory, name), Reason.DENIED, is_incomplete=False)


def _refusals(scope: Scope, authorizer: Authorizer, *, needs_listing: bool) -> Iterator[Gap]:
    """Yield the gaps that tell a refusal from an absence: the root, or the hidden paths that the globs spell out.

    The files are not consulted, so these gaps do not show whether a hidden path exists.
    """
    if _is_root_hidden(scope) or (needs_listing and not authorizer.may(Operation.LIST, scope.root)):
        yield Gap(scope.root, Reason.DENIED, is_incomplete=True)
        return
    pending = [(scope.root, scope.include.start)]
    while pending:
        directory, state = pending.pop()
        spelled_out, *_ = scope.include.outlook(state)
        for name in sorted(spelled_out):
            path = join(directory, name)
            if authorizer.may_show(path):
                # A state that remains is a `**`, which would spell out the same names at every depth.
                pending.append((path, scope.include.step(state, name) - state))
            else:
                yield Gap(path, Reason.DENIED, is_incomplete=True)


def _is_root_hidden(scope: Scope) -> bool:
    """Return whether the rules permit nothing that would show whether the scope's root exists."""
    authorizer = scope.authorizer
    if authorizer is None or scope.root == ROOT:
        return False
    return not any(authorizer.may(operation, scope.root) for operation in _REVEALING_OPERATIONS)


def _find_hidden_root(source: Source, scope: Scope) -> Child | Gap:
    """Return a hidden root if it is a directory, which may hold something allowed. All else looks the same."""
    refusal = Gap(scope.root, Reason.DENIED, is_incomplete=True)
    try:
        root = _find_root(source, scope)
    except NotFoundError:
        return refusal
    return refusal if isinstance(root, Gap) or root.kind is not _DIRECTORY else root


def _find_root(source: Source, scope: Scope) -> Child | Gap:
    """Return the entry at the scope's root, or the gap at which the path to it is blocked."""
    if scope.authorizer is not None and not scope.authorizer.may_enter(scope.root):
        return Gap(scope.root, Reason.DENIED, is_incomplete=True)
    path = ROOT
    child = source.root
    for name in parts(scope.root):
        if gap := _obstacle(scope, path, child):
            return gap
        children: dict[str, Child] = {}
        if child.kind is Kind.DIRECTORY:
            try:
                children = source.children(path, child, [name], may_narrow=False)
            except OSError as error:
                if reason := reason_for_error(error, path):
                    return Gap(path, reason, is_incomplete=True)
        if name not in children:
            raise NotFoundError("no such file or directory.", path=scope.root)
        path = join(path, name)
        child = children[name]
    return _obstacle(scope, path, child) or child


def _obstacle(scope: Scope, path: str, child: Child) -> Gap | None:
    """Return the gap for the root or one of its ancestors, if it is left out or is a symlink."""
    if reason := _why_left_out(scope, child):
        return Gap(path, reason, is_incomplete=True)
    if child.kind is Kind.SYMLINK:
        return Gap(path, Reason.LINKED, is_incomplete=True)
    return None


def _why_left_out(scope: Scope, child: Child) -> Reason | None:
    """Return an entry's exclusion reason, unless the scope takes ignored paths and the entry is one."""
    if child.exclusion is _IGNORED and scope.with_ignored:
        # A revision knows nothing of what is in an ignored directory.
        return _IGNORED if child.kind is _DIRECTORY and child.is_unsaved else None
    return child.exclusion


def _selects_file(globs: GlobSelection, name: str) -> bool:
    return globs.selects(globs.state_of([name]), False)


@dataclass(slots=True)
class _EntryBudget:
    """How many more entries a walk may examine. The filters of all its directories share one."""

    left: int


class _GlobFilter(DirectoryFilter):
    """The filter of one directory, given the states that its path has reached in the two sets of globs."""

    def __init__(self, scope: Scope, budget: _EntryBudget | None, included: State, excluded: State) -> None:
        self._scope = scope
        self._budget = budget
        self._included = included
        self._excluded = excluded
        include = scope.include
        spelled_out, is_literal, is_deep, takes_all = include.outlook(included)
        self._spelled_out = spelled_out
        """The names in this directory that a glob gives without a wildcard."""
        self.names = spelled_out if is_literal else None
        # Narrowing would hide entries that the budget must count. It would also hide a link that a glob goes
        # through, which must be reported although its name is not one that matches.
        self.may_narrow = (
            is_deep
            and budget is None
            and not any(
                include.can_match_beneath(include.step(included, name) - included) for name in spelled_out
            )
        )
        self.takes_all = (
            takes_all and not spelled_out and not excluded and budget is None and scope.authorizer is None
        )

    def select(self, directory: str, name: str, child: Child) -> bool | Sequence[WalkEvent]:
        """Return whether the globs select an entry, or the events that say why it is left out."""
        scope = self._scope
        if child.exclusion is not None:
            if self.takes_all and child.exclusion is _IGNORED and not scope.with_ignored:
                return [Gap(join(directory, name), _IGNORED, False)]
            if child.exclusion in INTERNAL_REASONS and name not in self._spelled_out:
                return False
        if scope.authorizer is not None and not scope.authorizer.may_show(join(directory, name)):
            return self._report_hidden(scope.authorizer, join(directory, name), name, child)
        if self._budget is not None:
            if not self._budget.left:
                return [Halt(join(directory, name))]
            self._budget.left -= 1
        is_directory = child.kind is _DIRECTORY
        included = scope.include.step(self._included, name)
        excluded = self._excluded
        if excluded:
            excluded = scope.exclude.step(excluded, name)
            if excluded and scope.exclude.selects(excluded, is_directory):
                return False
        if child.exclusion is not None and _why_left_out(scope, child):
            return self._report_left_out(join(directory, name), name, child, included, excluded)
        is_selected = scope.include.selects(included, is_directory)
        if name in self._spelled_out and child.kind is Kind.SYMLINK:
            is_taken_for_directory = scope.include.matches(included) and not is_selected
            if is_taken_for_directory or scope.include.can_match_beneath(included - self._included):
                gap = Gap(join(directory, name), Reason.LINKED, is_incomplete=True)
                return [Found(directory, [name], {name: child}), gap] if is_selected else [gap]
        return is_selected

    def descend(self, path: str, name: str, child: Child) -> DirectoryFilter | list[Gap]:
        """Return the filter for a subdirectory in which something can still match.

        If the subdirectory is excluded, `select` has already reported it.
        """
        scope = self._scope
        if self.takes_all and child.exclusion is None:
            if child.only_ignored and not scope.start and not scope.with_ignored:
                return [Gap(f"{path}/{ignored}", _IGNORED, False) for ignored in child.only_ignored]
            return self
        is_spelled_out = name in self._spelled_out
        if child.exclusion in INTERNAL_REASONS and not is_spelled_out:
            return []
        if scope.authorizer is not None and not scope.authorizer.may_enter(path):
            return [Gap(path, Reason.DENIED, is_incomplete=True)] if scope.authorizer.may_show(path) else []
        if _why_left_out(scope, child):
            return []
        included = scope.include.step(self._included, name)
        excluded = self._excluded
        if excluded:
            excluded = scope.exclude.step(excluded, name)
            if excluded and scope.exclude.selects(excluded, True):
                return []
        if not self._can_match_beneath(included, excluded):
            return []
        if included == self._included and excluded == self._excluded:
            return self
        return _GlobFilter(scope, self._budget, included, excluded)

    def _can_match_beneath(self, included: State, excluded: State) -> bool:
        return (
            self._scope.include.can_match_beneath(included)
            and not self._scope.exclude.outlook(excluded).matches_everything
        )

    def _report_hidden(self, authorizer: Authorizer, path: str, name: str, child: Child) -> list[Gap]:
        """Return the gap for an entry that the rules do not let a listing show.

        It is named only if the rules would ask about it rather than deny it.
        """
        if not authorizer.would_ask(Operation.STAT, path):
            return []
        if name in self._spelled_out:
            return [Gap(path, Reason.DENIED, is_incomplete=True)]
        include = self._scope.include
        if include.selects(include.step(self._included, name), child.kind is _DIRECTORY):
            return [Gap(path, Reason.DENIED, is_incomplete=False)]
        return []

    def _report_left_out(
        self, path: str, name: str, child: Child, included: State, excluded: State
    ) -> list[Gap]:
        """Return the gap for an entry with an exclusion reason, if it or something beneath it could match."""
        assert child.exclusion is not None
        # The kind of an entry that a snapshot did not reach is unknown.
        may_be_directory = child.kind is _DIRECTORY or child.exclusion is Reason.NOT_REACHED
        could_match = self._scope.include.selects(included, may_be_directory) or (
            may_be_directory and self._can_match_beneath(included, excluded)
        )
        if not could_match:
            return []
        is_asked_for = name in self._spelled_out or self._scope.with_ignored
        return [Gap(path, child.exclusion, is_incomplete=is_asked_for or child.exclusion is not _IGNORED)]
