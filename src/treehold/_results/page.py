"""One page of a result that can be long."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from treehold._results.skipped import Skipped

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Page(Generic[T_co]):
    items: tuple[T_co, ...]
    next_cursor: str | None = None
    truncated: bool = False
    skipped: tuple[Skipped, ...] = ()
    incomplete: tuple[Skipped, ...] = ()
    """The regions that were not looked into."""
    limit: str | None = None
    """If it is `truncated`: the name of the argument that cut it."""

    def __iter__(self) -> Iterator[T_co]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> T_co:
        return self.items[index]
