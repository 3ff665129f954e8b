"""The one walk behind `list`, `tree`, `glob`, `search` and `replace_across`.

A `Source` lists each directory and says which entries are ignored. A `DirectoryFilter` says which entries the
caller wants, and which subdirectories to enter. The `Walker` visits them in byte order of their paths, and never
follows a symlink.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from treehold._errors import MountUnavailableError, TreeholdError, translate
from treehold._fs.errors import GONE_ERRNOS, RESOURCE_ERRNOS
from treehold._objects.entry import Kind
from treehold._paths.names import ROOT, join
from treehold._results.skipped import Reason
from treehold._search.sources import Child, Source

_DIRECTORY = Kind.DIRECTORY  # Looking up an enum member is slow, and this is done for every entry.


class Found(NamedTuple):
    """A run of selected entries of one directory, with no other event between them."""

    directory: str
    names: list[str]
    children: Mapping[str, Child]
    """The entries by name. It can hold more than `names`."""


class Gap(NamedTuple):
    """A path that was left out, and that the result should name."""

    path: str
    reason: Reason
    is_incomplete: bool
    """Whether it belongs in the page's `incomplete`. Otherwise it belongs in `skipped`."""


class Halt(NamedTuple):
    """The end of a walk that has examined `max_entries` entries."""

    path: str
    """The first entry that was not examined."""


WalkEvent = Found | Gap | Halt

_Visit = Iterator["WalkEvent | _Visit"]
"""The events of one directory, with the visit to each subdirectory at its position among them."""


class DirectoryFilter(ABC):
    """Decides which entries of a directory a walk gives, and which subdirectories it enters."""

    names: Collection[str] | None = None
    """The only names that can matter, if they are known. The source then need not list the directory."""
    may_narrow = False
    """Whether the source may leave out what the directory's summary shows cannot match."""
    takes_all = False
    """Whether every entry without an exclusion reason is selected, so that `select` need not be asked."""

    @abstractmethod
    def select(self, directory: str, name: str, child: Child) -> bool | Sequence[WalkEvent]:
        """Return whether an entry is selected, or the events to give in its stead."""

    @abstractmethod
    def descend(self, path: str, name: str, child: Child) -> "DirectoryFilter | list[Gap]":
        """Return the filter for a subdirectory. If it is not to be entered, return the gaps to report."""

    def handle_error(self, error: OSError, path: str) -> Reason | None:
        """Return the reason to report for a directory that could not be listed, or None, or raise."""
        return reason_for_error(error, path)


class Walker:
    """Walks the directories of a source in path order. It lists a directory only when it gets there."""

    def __init__(self, source: Source, start: str = "") -> None:
        """Prepare a walk. If `start` is given, the paths that sort before it are passed over."""
        self._source = source
        self._start = start

    def walk(self, path: str, directory: Child, filter: DirectoryFilter) -> Iterator[WalkEvent]:
        """Yield the events for everything beneath the directory at `path`. A `Halt` is the last one."""
        # With a stack of visits in place of recursion, an event costs the same at any depth.
        stack = [self._visit(path, directory, filter)]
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

    def _visit(self, path: str, directory: Child, filter: DirectoryFilter) -> _Visit:
        try:
            children = self._source.children(path, directory, filter.names, may_narrow=filter.may_narrow)
        except OSError as error:
            if reason := filter.handle_error(error, path):
                yield Gap(path, reason, is_incomplete=True)
            return
        takes_all = filter.takes_all
        run: list[str] = []
        following: Sequence[WalkEvent | _Visit]
        for key in _keys_from(self._start, _sorted_keys(children), path):
            if key[-1] == "/":
                name = key[:-1]
                following = self._descend(join(path, name), name, children[name], filter)
            elif takes_all and children[key].exclusion is None:
                run.append(key)
                continue
            else:
                decision = filter.select(path, key, children[key])
                if decision is True:
                    run.append(key)
                    continue
                following = decision or ()
            if following:
                if run:
                    yield Found(path, run, children)
                    run = []
                yield from following
        if run:
            yield Found(path, run, children)

    def _descend(self, path: str, name: str, child: Child, filter: DirectoryFilter) -> Sequence[Gap | _Visit]:
        """Return the visit to a subdirectory, not yet started, or the gaps that the filter reports instead."""
        decision = filter.descend(path, name, child)
        return decision if isinstance(decision, list) else [self._visit(path, child, decision)]


def reason_for_error(error: OSError, path: str) -> Reason | None:
    """Return why a path could not be listed or read, or None if it has merely gone.

    An error that says nothing about the path, such as having run out of descriptors, is raised.
    """
    if isinstance(error, MountUnavailableError):
        return Reason.UNAVAILABLE
    if isinstance(error, TreeholdError) or error.errno in RESOURCE_ERRNOS:
        raise translate(error, path) from error
    return None if error.errno in GONE_ERRNOS else Reason.UNREADABLE


def _sorted_keys(children: Mapping[str, Child]) -> list[str]:
    """Return each name, and each directory's name again with a slash, in byte order.

    The key with the slash stands for the directory's contents. They need not follow the directory itself:
    `a.py` comes between `a` and `a/b`.
    """
    keys = list(children)
    keys += [name + "/" for name, child in children.items() if child.kind is _DIRECTORY]
    keys.sort(key=None if "".join(keys).isascii() else os.fsencode)
    return keys


def _keys_from(start: str, keys: list[str], directory: str) -> list[str]:
    """Return the keys of a directory that come at or after the path `start`, or that lead to it."""
    prefix = "" if directory == ROOT else directory + "/"
    if not start or not start.startswith(prefix):
        return keys
    rest = os.fsencode(start[len(prefix) :])
    kept = []
    for key in keys:
        encoded = os.fsencode(key)
        if encoded >= rest or (key[-1] == "/" and rest.startswith(encoded)):
            kept.append(key)
    return kept
