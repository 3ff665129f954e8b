"""The globs of a walk, which knows what kind each entry is: one that ends in a slash is for directories."""

from collections.abc import Iterable

from treehold._paths.glob import Globs, Outlook, State, expand


class Selection(Globs):
    def __init__(self, patterns: Iterable[str], *, for_contents: bool = False) -> None:
        """If `for_contents`, a glob for directories stands for all that is in them."""
        plain: list[str] = []
        slashed: list[str] = []
        for pattern in patterns:
            ways = expand(pattern)
            if not any(map(_is_for_directories, ways)):
                plain.append(pattern)
                continue
            for way in ways:
                if not _is_for_directories(way):
                    plain.append(way)
                elif for_contents:
                    plain.append(way + "/**")
                else:
                    slashed.append(way)
        super().__init__(plain + slashed)
        self._has_slashed = bool(slashed)
        self._last_plain = max((end for end, number in self._ends.items() if number < len(plain)), default=-1)

    def selects(self, state: State, is_directory: bool) -> bool:
        return self.matches(state if is_directory or not self._has_slashed else self._plain(state))

    def outlook(self, state: State) -> Outlook:
        outlook = super().outlook(state)
        if self._has_slashed and outlook.takes_all:
            return outlook._replace(takes_all=super().outlook(self._plain(state)).takes_all)
        return outlook

    def _plain(self, state: State) -> State:
        return frozenset(place for place in state if place <= self._last_plain)


def _is_for_directories(way: str) -> bool:
    return way.endswith(("/", "/.")) and bool(way.strip("/"))
