"""One page of a result that can be long."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from treehold._plain_data import PlainData
from treehold._results.skipped import Reason, Skipped

T_co = TypeVar("T_co", covariant=True)

_MAX_PATHS_IN_HINT = 3


@dataclass(frozen=True)
class Page(PlainData, Generic[T_co]):
    """One page of a result that can be long, with the paths that it leaves out.

    Iterating over a page, indexing it and taking its length all apply to `items`. A page without items is false.
    """

    items: tuple[T_co, ...]
    """The results, in order."""
    next_cursor: str | None = None
    """The `cursor` that gets the next page, when passed with the same arguments. None on the last page."""
    truncated: bool = False
    """Whether a limit cut the page short, so that another follows."""
    skipped: tuple[Skipped, ...] = ()
    """The paths that were passed over as a matter of course, such as ignored and binary files."""
    incomplete: tuple[Skipped, ...] = ()
    """The regions that were not examined although the call covers them. They may hold further results."""
    limit: str | None = None
    """If the page is `truncated`, the name of the argument that cut it."""

    @property
    def hint(self) -> str | None:
        """Advice on how to include the ignored paths in `incomplete`, or None if there are none."""
        paths = [gap.path for gap in self.incomplete if gap.reason == Reason.IGNORED]
        if not paths:
            return None
        listed = ", ".join(paths[:_MAX_PATHS_IN_HINT])
        if len(paths) > _MAX_PATHS_IN_HINT:
            listed += f" and {len(paths) - _MAX_PATHS_IN_HINT} more"
        return (
            f"Left out as ignored: {listed}. To include an ignored path, pass ignored=True to glob or search, "
            "or pass the directory itself to tree. A revision holds nothing from an ignored directory."
        )

    def __iter__(self) -> Iterator[T_co]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> T_co:
        return self.items[index]
