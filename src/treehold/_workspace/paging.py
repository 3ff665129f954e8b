"""Filling a page up to its limits."""

from typing import Generic, TypeVar

from treehold._change.skipped import Reason, as_skipped
from treehold._errors import InvalidArgumentError
from treehold._search.cursors import Cursors, Place
from treehold._search.walking import Gap
from treehold._workspace.options import check_count
from treehold._workspace.results import Page

T = TypeVar("T")


def check_limits(**limits: object) -> None:
    for name, value in limits.items():
        check_count(name, value)
        if value == 0:
            raise InvalidArgumentError(f"{name} must be 1 or more, or None.")


class Pager(Generic[T]):
    def __init__(self, cursor: str | None, *question: object) -> None:
        self.items: list[T] = []
        self.skipped: dict[str, Reason] = {}
        self.incomplete: dict[str, Reason] = {}
        self._cursors = Cursors(*question)
        self.start = self._cursors.decode(cursor)

    def note(self, gap: Gap) -> None:
        (self.incomplete if gap.is_incomplete else self.skipped)[gap.path] = gap.reason

    def whole(self) -> Page[T]:
        return Page(tuple(self.items), None, False, as_skipped(self.skipped), as_skipped(self.incomplete))

    def cut(self, limit: str, place: Place) -> Page[T]:
        if limit == "max_entries":
            self.incomplete[place.path] = Reason.NOT_REACHED
        gaps = as_skipped(self.skipped), as_skipped(self.incomplete)
        return Page(tuple(self.items), self._cursors.encode(place), True, *gaps, limit)
