"""The walk of a glob or a search: in path order, into only those directories that can still match."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from treehold._errors import MountUnavailableError, NotFoundError, TreeholdError, translate
from treehold._fs.errors import GONE_ERRNOS, RESOURCE_ERRNOS
from treehold._objects.entry import Entry, Kind
from treehold._paths.glob import GlobSelection, State
from treehold._paths.names import ROOT, join, parts, split
from treehold._policy.authorizer import Authorizer
from treehold._policy.requests import Operation
from treehold._results.skipped import Reason
from treehold._search.sources import Child, Source

_DIRECTORY = Kind.DIRECTORY  # looking up a member is slow, and this is done for every entry
_SILENT = (Reason.REPOSITORY, Reason.STORE)


class Found(NamedTuple):
    """Neighbours that the globs select."""

    directory: str
    names: list[str]
    children: Mapping[str, Child]


class Gap(NamedTuple):
    path: str
    reason: Reason
    is_incomplete: bool
    """Otherwise it is merely skipped."""


class Halt(NamedTuple):
    """`max_entries` have been looked at."""

    path: str


class Scope(NamedTuple):
    root: str
    include: GlobSelection
    exclude: GlobSelection
    with_ignored: bool
    start: str
    max_entries: int | None
    authorizer: Authorizer | None
    """None if there are no rules."""


_Frame = Iterator["Found | Gap | Halt | _Frame"]


def in_order(children: Mapping[str, Child | Entry]) -> list[str]:
    """Each name, and with a slash each directory's again where its children sort."""
    keys = [*children, *[name + "/" for name, child in children.items() if child.kind is _DIRECTORY]]
    keys.sort(key=None if "".join(keys).isascii() else os.fsencode)
    return keys


def from_start(keys: list[str], directory: str, start: str) -> list[str]:
    """Those that come at or after the path `start`, or lead to it."""
    prefix = "" if directory == ROOT else directory + "/"
    if not (start and start.startswith(prefix)):
        return keys
    rest = os.fsencode(start[len(prefix) :])
    return [
        key for key in keys if (own := os.fsencode(key)) >= rest or (key[-1] == "/" and rest.startswith(own))
    ]


def why_unlisted(error: OSError, path: str) -> Reason | None:
    """None if it has only gone."""
    if isinstance(error, MountUnavailableError):
        return Reason.UNAVAILABLE
    if isinstance(error, TreeholdError) or error.errno in RESOURCE_ERRNOS:
        raise translate(error, path) from error
    return None if error.errno in GONE_ERRNOS else Reason.UNREADABLE


def searchable(steps: Iterable[Found | Gap | Halt], authorizer: Authorizer) -> Iterator[Found | Gap | Halt]:
    """A search passes over the files that it may not read."""
    for step in steps:
        if not isinstance(step, Found):
            yield step
            continue
        files = [name for name in step.names if step.children[name].kind is Kind.FILE]
        verdicts = {name: authorizer.may_search(join(step.directory, name)) for name in files}
        for is_allowed, names in itertools.groupby(files, verdicts.get):
            if is_allowed:
                yield step._replace(names=list(names))
            else:
                yield from (Gap(join(step.directory, name), Reason.DENIED, False) for name in names)


class Walker:
    def __init__(self, source: Source, scope: Scope) -> None:
        self._source = source
        self._scope = scope
        self._left = scope.max_entries

    def __iter__(self) -> Iterator[Found | Gap | Halt]:
        stack = [self._reach_root()]
        while stack:
            item = next(stack[-1], None)
            if item is None:
                stack.pop()
            elif isinstance(item, tuple):
                yield item
                if isinstance(item, Halt):
                    return
            else:
                stack.append(item)

    def _reach_root(self) -> _Frame:
        scope, path, child = self._scope, ROOT, self._source.root
        if scope.authorizer is not None and not scope.authorizer.may_enter(scope.root):
            yield Gap(scope.root, Reason.DENIED, True)
            return
        for name in parts(scope.root):
            if child.kind is Kind.SYMLINK or self._is_closed(child):
                break
            try:
                found = (
                    self._source.children(path, child, [name], whole=True, deep=False)
                    if child.kind is Kind.DIRECTORY
                    else {}
                )
            except OSError as error:
                if reason := why_unlisted(error, path):
                    yield Gap(path, reason, True)
                    return
                found = {}
            if name not in found:
                raise NotFoundError("no such file or directory.", path=scope.root)
            path, child = join(path, name), found[name]
        if child.kind is Kind.SYMLINK or self._is_closed(child):
            yield Gap(
                path, child.why_not if self._is_closed(child) and child.why_not else Reason.LINKED, True
            )
        elif child.kind is Kind.DIRECTORY:
            yield self._visit(path, child, scope.include.start, scope.exclude.start)
        elif all(
            globs.selects(globs.reach([split(path)[1]]), False) is want
            for globs, want in ((scope.include, True), (scope.exclude, False))
        ):
            yield Found(split(path)[0], [split(path)[1]], {split(path)[1]: child})

    def _is_closed(self, child: Child) -> bool:
        if child.why_not is Reason.IGNORED and self._scope.with_ignored:
            # A revision knows nothing of what is in an ignored directory.
            return child.kind is Kind.DIRECTORY and getattr(child.handle, "id", None) == b""
        return child.why_not is not None

    def _visit(self, path: str, directory: Child, state: State, excluded: State) -> _Frame:
        scope, include = self._scope, self._scope.include
        named, is_literal, is_deep, takes_all = include.outlook(state)
        # A link that a pattern goes through is named, whatever it is called.
        is_whole = scope.max_entries is not None or any(
            include.can_go_on(include.step(state, name) - state) for name in named
        )
        try:
            children = self._source.children(
                path, directory, named if is_literal else None, whole=is_whole, deep=is_deep
            )
        except OSError as error:
            if reason := why_unlisted(error, path):
                yield Gap(path, reason, True)
            return
        run: list[str] = []
        is_simple = takes_all and not (named or excluded) and self._left is None and scope.authorizer is None
        for key in from_start(in_order(children), path, scope.start):
            child = children.get(key) or children[key[:-1]]
            item: Literal[True] | Gap | Halt | _Frame | None
            if (
                is_simple
                and child.only_ignored
                and key[-1] == "/"
                and not (scope.start or scope.with_ignored)
            ):
                item = (Gap(join(path, key + each), Reason.IGNORED, False) for each in child.only_ignored)
            elif is_simple and child.why_not is None:
                item = key[-1] != "/" or self._visit(join(path, key[:-1]), child, state, excluded)
            elif is_simple and child.why_not is Reason.IGNORED and not scope.with_ignored:
                item = None if key[-1] == "/" else Gap(join(path, key), Reason.IGNORED, False)
            else:
                item = self._item(path, key, child, state, excluded, named)
            if item is True:
                run.append(key)
            elif item is not None:
                if run:
                    yield Found(path, run, children)
                    run = []
                yield item
        if run:
            yield Found(path, run, children)

    def _item(
        self, directory: str, key: str, child: Child, outer: State, outer_excluded: State, named: set[str]
    ) -> "Literal[True] | Gap | Halt | _Frame | None":
        """True if the entry is selected."""
        scope, name = self._scope, key.removesuffix("/")
        path, is_descent = join(directory, name), name != key
        if child.why_not in _SILENT and name not in named:
            return None
        if scope.authorizer is not None and not (
            scope.authorizer.may_enter if is_descent else scope.authorizer.may_show
        )(path):
            is_asked_for = name in named or (is_descent and scope.authorizer.may_show(path))
            if not is_asked_for and not is_descent and scope.authorizer.would_ask(Operation.STAT, path):
                is_selected = scope.include.selects(scope.include.step(outer, name), child.kind is _DIRECTORY)
                return Gap(path, Reason.DENIED, False) if is_selected else None
            return Gap(path, Reason.DENIED, True) if is_asked_for else None
        if self._left is not None and not is_descent:
            if not self._left:
                return Halt(path)
            self._left -= 1
        state, excluded = (
            scope.include.step(outer, name),
            outer_excluded and scope.exclude.step(outer_excluded, name),
        )
        is_directory = child.kind is _DIRECTORY
        if excluded and scope.exclude.selects(excluded, is_directory):
            return None
        goes_on = scope.include.can_go_on(state) and not scope.exclude.outlook(excluded).takes_all
        if is_descent:
            return (
                self._visit(path, child, state, excluded) if goes_on and not self._is_closed(child) else None
            )
        if self._is_closed(child) and child.why_not is not None:
            is_region = is_directory or child.why_not is Reason.NOT_REACHED
            if scope.include.selects(state, is_region) or (goes_on and is_region):
                is_asked_for = name in named or scope.with_ignored
                return Gap(path, child.why_not, is_asked_for or child.why_not is not Reason.IGNORED)
            return None
        is_selected = scope.include.selects(state, is_directory)
        if name in named and child.kind is Kind.SYMLINK:
            is_taken_for_directory = scope.include.matches(state) and not is_selected
            if is_taken_for_directory or scope.include.can_go_on(state - outer):
                steps: list[Found | Gap] = [Found(directory, [name], {name: child})] if is_selected else []
                return iter([*steps, Gap(path, Reason.LINKED, True)])
        return is_selected or None
