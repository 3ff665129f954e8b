"""A bounded pass: the next entries of one mount, in turn, and what their directories' listings prove."""

import os
from collections.abc import Iterator
from stat import S_IMODE, S_ISDIR

from treehold._errors import MountUnavailableError, TreeholdError
from treehold._fs.protocol import Stat, list_names
from treehold._observe.capture import GONE, OUR_FAULT, Capture, stat_or_none
from treehold._observe.live import Live
from treehold._observe.vouching import partial_row, remembered, settled_at, vouches
from treehold._paths.names import ROOT, is_temporary_name, join, parts, relocate, split
from treehold._store.entries import Cover, Entry, Kind
from treehold._store.store import Store
from treehold._store.trees import Tree

_Key = tuple[tuple[bool, bytes], ...]
"""Sorts paths as a pass takes them: at each level by name, with directories after the rest."""


class Pass:
    def __init__(self, store: Store, live: Live, scope: str, cap: int) -> None:
        """`scope` has no links in it."""
        self.scope = scope
        self.live = live
        self.seen = live.seen
        self.taken: list[str] = []
        self.listings: dict[str, dict[str, bool]] = {}
        self.unlisted: dict[str, Cover] = {}
        self.is_cut = False
        self._store = store
        self._filesystem = live.filesystem
        self._cap = cap
        self._capture = Capture(live.filesystem, live.coverage, live.trees.intake)
        self._known: dict[str, dict[str, tuple[Stat, Entry]]] = {}
        self._learnt: set[str] = set()
        self._sweeps = store.state.get().sweeps

    def run(self, place: str | None) -> None:
        """Start after `place`, and wrap round."""
        try:
            entry = self.live.entry(self.scope)
        except (MountUnavailableError, PermissionError) as error:
            self.unlisted[self.scope] = _why(error)
            return
        if entry is not None and not entry.is_directory:
            self.taken.append(self.scope)
        elif entry is not None and entry.cover is not None:
            self.unlisted[self.scope] = entry.cover
        elif entry is not None:
            key = None if place is None else self._key(place, False)
            for after, through in [(None, None)] if key is None else [(key, None), (None, key)]:
                for path in () if self.is_cut else self._entries(after, through):
                    if len(self.taken) == self._cap:
                        self.is_cut = True
                        break
                    self._take(path)
            self._remember()

    def unfinished(self) -> dict[str, Cover]:
        """The directories that were not listed, and those with entries that were not taken."""
        left, taken = {}, set(self.taken)
        for directory, names in self.listings.items() if self.is_cut else ():
            for name, is_directory in names.items():
                path = join(directory, name)
                if not is_directory and path not in taken:
                    left[directory] = Cover.NOT_REACHED
                elif is_directory and path not in self.seen and self._is_to_be_entered(path):
                    left[path] = Cover.NOT_REACHED
        return left | self.unlisted

    def _is_to_be_entered(self, path: str) -> bool:
        return path not in self.live.layout.points and self.live.coverage.verdict_on(path, True).is_covered

    def _key(self, path: str, is_directory: bool) -> _Key:
        names = parts(relocate(path, self.scope, ROOT))
        return tuple((is_directory or at < len(names), os.fsencode(name)) for at, name in enumerate(names, 1))

    def _entries(self, after: _Key | None, through: _Key | None) -> Iterator[str]:
        waiting = [self.scope]
        while waiting:
            key = self._key(directory := waiting.pop(), True)
            if through is not None and key > through[: len(key)]:
                return
            if after is not None and key < after[: len(key)]:
                continue
            names = self._list(directory)
            ordered = sorted(names, key=os.fsencode)
            for name in (name for name in ordered if not names[name]):
                own = (*key, (False, os.fsencode(name)))
                if through is not None and own > through:
                    return
                if after is None or own > after:
                    yield join(directory, name)
            waiting += [join(directory, name) for name in reversed(ordered) if names[name]]

    def _list(self, directory: str) -> dict[str, bool]:
        """Nothing, for a directory that is not to be entered or cannot be."""
        if directory in self.listings or directory in self.unlisted:
            return self.listings.get(directory, {})
        if directory != self.scope and directory in self.live.layout.points:
            return {}
        found = None
        try:
            found = self._filesystem.stat(directory)
            if not S_ISDIR(found.mode):
                raise NotADirectoryError
            if directory != self.scope and not self._is_to_be_entered(directory):
                rules = self.live.coverage.rules_in(split(directory)[0])
                self.seen[directory] = self._capture.entry(directory, found, rules)[0]
                return {}
            names = list_names(self._filesystem, directory)
        except OSError as error:
            if error.errno in OUR_FAULT:
                raise
            self.unlisted[directory] = _why(error)
            self.seen.pop(directory, None)
            if (
                found is not None
                and self.unlisted[directory] is Cover.UNREADABLE
                and self._was_never_saved(directory)
            ):
                self.seen[directory] = self._capture.omitted(directory, found, Cover.UNREADABLE)
            return {}
        self.live.stats[directory], self.seen[directory] = found, Entry(Kind.DIRECTORY, S_IMODE(found.mode))
        self.listings[directory] = {name: each for name, each in names.items() if not is_temporary_name(name)}
        return self.listings[directory]

    def _was_never_saved(self, path: str) -> bool:
        known = self._store.trees.lookup(self._store.state.get().latest, path)
        return path != ROOT and (known is None or not known.id)

    def _take(self, path: str) -> None:
        self.taken.append(path)
        directory, name = split(path)
        if directory not in self._known:
            self._known[directory] = remembered(self._store.trees, self._store.fingerprints.get(directory))
        known, settled = self._known[directory], settled_at(self._filesystem, path)
        try:
            found = stat_or_none(self._filesystem, path)
        except OSError as error:
            if isinstance(error, TreeholdError) or error.errno in OUR_FAULT:
                raise
            self.unlisted[directory] = Cover.UNREADABLE
            return
        if found is None:
            self.seen[path] = None
            return
        unchanged = known[name][1] if name in known and known[name][0] == found else None
        entry, verdict = self._capture.entry(path, found, self.live.coverage.rules_in(directory), unchanged)
        if entry is None or not entry.is_directory:
            self.seen[path] = entry
        if (
            entry is not None
            and entry.id
            and not (unchanged and unchanged.id)
            and vouches(found, entry, verdict, settled)
        ):
            known[name] = found, entry
            self._learnt.add(directory)

    def _remember(self) -> None:
        """Store the fingerprints of what was read, so that nobody reads it again."""
        rows, trees = {}, self.live.trees
        for directory in self._learnt:
            again = stat_or_none(self._filesystem, directory)
            if again is not None and again.inode == self.live.stats[directory].inode:
                known = {
                    name: pair
                    for name, pair in self._known[directory].items()
                    if name in self.listings[directory]
                }
                tree = trees.write(Tree({name: pair[1] for name, pair in known.items()}), 0)
                rows[directory] = partial_row(tree, {name: pair[0] for name, pair in known.items()})
        if rows:
            trees.intake.flush()
            with self._store.transaction():
                if self._store.state.get().sweeps == self._sweeps:
                    self._store.fingerprints.put(rows)


def _why(error: OSError) -> Cover:
    if isinstance(error, MountUnavailableError):
        return Cover.UNAVAILABLE
    return (
        Cover.NOT_REACHED
        if error.errno in GONE or isinstance(error, NotADirectoryError)
        else Cover.UNREADABLE
    )
