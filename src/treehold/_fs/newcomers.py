"""Noticing a name that came and went between two looks.

To inotify, a temporary file and a hard link look alike, and a write through the link is not announced under the
file's other names. Only a walk can tell which it was.
"""

from collections.abc import Hashable


class Newcomers:
    """A name that is renamed is followed, so a save by rename raises no suspicion."""

    def __init__(self) -> None:
        self._unseen: dict[Hashable, int] = {}
        """Each with the number of looks that had begun when it came."""
        self._moving: set[int] = set()
        self._looks = 0
        self._is_suspect = False

    def came(self, name: Hashable) -> None:
        self._unseen[name] = self._looks

    def went(self, name: Hashable) -> None:
        self._is_suspect |= self._unseen.pop(name, None) is not None

    def moved_from(self, name: Hashable, move: int) -> None:
        if self._unseen.pop(name, None) is not None:
            self._moving.add(move)

    def moved_to(self, name: Hashable, move: int) -> None:
        self.went(name)
        if move in self._moving:
            self._moving.remove(move)
            self.came(name)

    def begin_look(self, *, may_walk: bool) -> bool:
        """Whether this look has to walk. If it may not, that is left for the next one that may."""
        self._looks += 1
        self._is_suspect |= bool(self._moving)
        self._moving.clear()
        must_walk = may_walk and self._is_suspect
        self._is_suspect &= not may_walk
        return must_walk

    def end_look(self) -> None:
        """Those that came before it began, and are still there, have been seen."""
        self._unseen = {name: looks for name, looks in self._unseen.items() if looks == self._looks}
