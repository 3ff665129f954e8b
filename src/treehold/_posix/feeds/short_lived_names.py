"""Noticing names that came and went between two scans."""

from collections.abc import Hashable


class ShortLivedNames:
    """Decides when a change feed is not enough, because a name was made and removed before any scan saw it.

    Such a name may have been a hard link. A write through it is reported only under that name, so only a walk can
    find the file that changed. A new name that is renamed is followed, so a save by rename causes no walk.

    It is not thread-safe. A name is any value that stands for one entry of one directory.
    """

    def __init__(self) -> None:
        self._scans_begun = 0
        self._unscanned: dict[Hashable, int] = {}
        """The new names that no scan has seen, each with the number of scans that had begun when it was made."""
        self._unfinished_moves: set[int] = set()
        """The cookies of the renames of such names whose destinations have not been reported."""
        self._needs_walk = False

    def created(self, name: Hashable) -> None:
        """Note that a name was made."""
        self._unscanned[name] = self._scans_begun

    def deleted(self, name: Hashable) -> None:
        """Note that a name was removed."""
        if self._unscanned.pop(name, None) is not None:
            self._needs_walk = True

    def moved_from(self, name: Hashable, cookie: int) -> None:
        """Note the source of a rename. Its destination is reported with the same cookie."""
        if self._unscanned.pop(name, None) is not None:
            self._unfinished_moves.add(cookie)

    def moved_to(self, name: Hashable, cookie: int) -> None:
        """Note the destination of a rename, which replaces whatever had that name."""
        self.deleted(name)
        if cookie in self._unfinished_moves:
            self._unfinished_moves.remove(cookie)
            self.created(name)

    def begin_scan(self, *, may_walk: bool) -> bool:
        """Return whether this scan has to walk. If it may not, the walk is left for the next scan that may."""
        self._scans_begun += 1
        if self._unfinished_moves:
            # A name that left the watched directories is as good as deleted.
            self._needs_walk = True
            self._unfinished_moves.clear()
        if may_walk and self._needs_walk:
            self._needs_walk = False
            return True
        return False

    def end_scan(self) -> None:
        """Forget the names that were made before the scan began and are still there, since it has seen them."""
        self._unscanned = {
            name: scans_begun
            for name, scans_begun in self._unscanned.items()
            if scans_begun == self._scans_begun
        }
