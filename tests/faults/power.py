"""A model of the loss of power.

A file's data and an entry's mode are safe once that entry is synced, and a name once its directory is.
Of the other changes, any may be lost, in any order, except that:

- a rename or an exchange is kept or lost whole;
- changes to one name are kept in order, and so are moves of directories to other directories;
- a directory is made before anything is moved into it, and emptied before it is removed.

The store goes back to its last synced commit, or to a later one.
"""

import contextlib
import errno
import os
import shutil
import stat
from dataclasses import dataclass, field

_MOVES = "moves of directories"


@dataclass(eq=False)
class _Change:
    values: dict
    """By `(inode, "data")`, `(inode, "mode")` or `(directory's inode, "name", name)`."""
    prerequisites: list = field(default_factory=list)
    is_safe: bool = False


def _with_prerequisites(changes):
    found, waiting = set(), list(changes)
    while waiting:
        if (change := waiting.pop()) not in found:
            found.add(change)
            waiting += change.prerequisites
    return found


def _some(changes, rng):
    share = rng.choice([0.1, 0.3, 0.6])
    return [change for change in changes if rng.random() < share]


def _all_but_one(changes, rng):
    lost = rng.choice(changes) if changes else None
    return [change for change in changes if lost not in _with_prerequisites([change])]


LOSSES = {
    "everything": (lambda changes, rng: [], lambda commits, rng: commits[0]),
    "the tree's": (lambda changes, rng: [], lambda commits, rng: commits[-1]),
    "the store's": (lambda changes, rng: changes, lambda commits, rng: commits[0]),
    "all but the last": (lambda changes, rng: changes[-1:], lambda commits, rng: rng.choice(commits)),
    "one": (_all_but_one, lambda commits, rng: rng.choice(commits)),
    "some": (_some, lambda commits, rng: rng.choice(commits)),
}
"""By which unsynced changes are lost: how to choose those that the tree keeps, and the store's commit."""


class Power:
    """What is there when it is made is safe. Removed entries wait in `limbo`, to come back with their inodes."""

    def __init__(self, root, database, image):
        self._root, self._database, self._limbo = root, database, root.with_name("limbo")
        self._limbo.mkdir()
        self._commits, self._failed_commits = [image], []
        self._changes, self._last, self._made = [], {}, {}
        self._kinds, self._now, self._watched = {}, {}, []
        for path in [root, *self._entries(root)]:
            found = path.lstat()
            self._kinds[found.st_ino] = stat.S_IFMT(found.st_mode)
            self._now |= _properties(path, found)
            if path != root:
                self._now[_name(path)] = found.st_ino
        self._first = dict(self._now)

    @contextlib.contextmanager
    def watching(self, call, paths):
        outer, self._watched = self._watched, [] if call == "sync" else [self._root / path for path in paths]
        try:
            yield
        finally:
            self._note_changes()
            self._watched = outer

    def remove(self, path):
        path = self._root / path
        if stat.S_ISDIR(path.lstat().st_mode) and os.listdir(path):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY))
        self._to_limbo(path)

    def synced(self, fd):
        self._note_changes()
        inode = os.fstat(fd).st_ino
        for change in _with_prerequisites(
            c for c in self._changes if any(key[0] == inode for key in c.values)
        ):
            change.is_safe = True

    def synced_disk(self):
        self._note_changes()
        for change in self._changes:
            change.is_safe = True

    def committed(self, image, *, is_synced):
        if image != self._commits[-1]:  # SQLite syncs nothing for a transaction that wrote nothing
            self._commits = [image] if is_synced else [*self._commits, image]
            self._failed_commits = [] if is_synced else self._failed_commits

    def failed_to_sync(self, image):
        """Such a commit is in the log, where SQLite finds it after a crash unless it has been written over."""
        self._failed_commits = [image]

    def cut(self, loss, rng):
        """Leave the tree and the store as they might be found afterwards. The store must be closed."""
        choose_changes, choose_commit = LOSSES[loss]
        kept = _with_prerequisites(choose_changes([each for each in self._changes if not each.is_safe], rng))
        values = dict(self._first)
        for change in self._changes:
            if change.is_safe or change in kept:
                values |= change.values
        for path in reversed(list(self._entries(self._root, opening=True))):
            self._to_limbo(path)
        self._build(self._root, values)
        shutil.rmtree(self._limbo)
        assert not os.path.exists(f"{self._database}-wal")
        self._database.write_bytes(choose_commit(self._commits + self._failed_commits, rng))

    def _note_changes(self):
        present = {path: path.lstat() for path in self._watched if os.path.lexists(path)}
        names = {
            _name(path): present[path].st_ino if path in present else None
            for path in self._watched
            if path.parent.is_dir()
        }
        if names := {key: inode for key, inode in names.items() if self._now.get(key) != inode}:
            self._note_names(names, present.values())
        for path, found in present.items():
            for key, value in _properties(path, found).items():
                if self._now[key] != value:
                    self._note({key: value})

    def _note_names(self, names, present):
        prerequisites = [self._made[key[0]] for key in names if len(names) > 1 and key[0] in self._made]
        for gone in {self._now.get(key) for key in names} - set(names.values()):
            prerequisites += [change for key, change in self._last.items() if key[:2] == (gone, "name")]
        change = self._note(names, prerequisites)
        if len({key[0] for key in names}) > 1 and any(stat.S_ISDIR(found.st_mode) for found in present):
            change.prerequisites += filter(None, [self._last.get(_MOVES)])
            self._last[_MOVES] = change
        for found in present:
            if (inode := found.st_ino) not in self._kinds:
                self._kinds[inode], self._made[inode] = stat.S_IFMT(found.st_mode), change
                blank = {
                    (inode, "data"): b"",
                    (inode, "mode"): 0o700 if stat.S_ISDIR(found.st_mode) else 0o600,
                }
                self._first |= blank
                self._now |= blank

    def _note(self, values, prerequisites=()):
        change = _Change(values, [*prerequisites, *(self._last[key] for key in values if key in self._last)])
        self._changes.append(change)
        self._last |= dict.fromkeys(values, change)
        self._now |= values
        return change

    def _entries(self, directory, *, opening=False):
        for path in directory.iterdir():
            yield path
            if stat.S_ISDIR(path.lstat().st_mode):
                if opening:
                    path.chmod(0o700)
                yield from self._entries(path, opening=opening)

    def _to_limbo(self, path):
        parked = self._limbo / str(path.lstat().st_ino)
        path.unlink() if os.path.lexists(parked) else path.rename(parked)

    def _build(self, directory, values):
        names_key = directory.lstat().st_ino, "name"
        for key, inode in values.items():
            if key[:2] != names_key or inode is None:
                continue
            path, waiting, kind = directory / key[2], self._limbo / str(inode), self._kinds[inode]
            if kind == stat.S_IFDIR:
                waiting.chmod(0o700)
                self._build(waiting.rename(path), values)
            elif kind == stat.S_IFLNK:
                waiting.rename(path)
                continue
            else:
                os.link(waiting, path)
                if path.read_bytes() != values[inode, "data"]:
                    path.write_bytes(values[inode, "data"])
            path.chmod(values[inode, "mode"])


def _name(path):
    return path.parent.lstat().st_ino, "name", path.name


def _properties(path, found):
    if stat.S_ISLNK(found.st_mode):
        return {}
    data = {(found.st_ino, "data"): path.read_bytes()} if stat.S_ISREG(found.st_mode) else {}
    return data | {(found.st_ino, "mode"): stat.S_IMODE(found.st_mode)}
