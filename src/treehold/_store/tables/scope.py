"""Which history a view of the store shows: the workspace's, a draft's, or all of them.

Steps and records take their numbers from one sequence, and their `draft` column says whose they are. It is NULL for the
workspace's own.
"""

import msgspec

from treehold._store.database import MAX_ROW_NUMBER


class DraftPart(msgspec.Struct, frozen=True):
    """The steps and records that one draft made, up to some point."""

    draft: int
    last_step: int = MAX_ROW_NUMBER
    last_record: int = MAX_ROW_NUMBER


class Scope(msgspec.Struct, frozen=True):
    """One history. With no parts, it is the workspace's."""

    parts: tuple[DraftPart, ...] = ()
    """A draft's own part, and then those of the drafts that it was forked from."""
    base: int = 0
    """For a draft, the sequence number of the workspace's last record before its base."""
    has_everything: bool = False
    """Whether it shows every history at once, as garbage collection needs."""

    @property
    def draft(self) -> int | None:
        """The value of the `draft` column for the rows that are added to this history."""
        return self.parts[0].draft if self.parts else None

    def up_to(self, last_step: int, last_record: int) -> "Scope":
        """Return a draft's history as it is at some point, without what is added to it later."""
        own = DraftPart(self.parts[0].draft, last_step, last_record)
        return Scope((own, *self.parts[1:]), self.base)

    def has_step(self, draft: int | None, number: int) -> bool:
        """Return whether a step is part of this history, given the draft that made it."""
        if not self.parts:
            return self.has_everything or draft is None
        return any(part.draft == draft and number <= part.last_step for part in self.parts)

    def has_record(self, draft: int | None, sequence: int) -> bool:
        """Return whether a record is part of this history, given the draft that made it."""
        if not self.parts:
            return self.has_everything or draft is None
        return any(part.draft == draft and sequence <= part.last_record for part in self.parts)

    def step_condition(self) -> str:
        """Return an SQL condition that holds for its rows of `steps`."""
        return self._condition("number", [part.last_step for part in self.parts])

    def record_condition(self) -> str:
        """Return an SQL condition that holds for its rows of `records`."""
        return self._condition("sequence", [part.last_record for part in self.parts])

    def _condition(self, column: str, bounds: list[int]) -> str:
        if not self.parts:
            return "1" if self.has_everything else "draft IS NULL"
        # A list of values, unlike a chain of ORs, is not limited by the depth of SQLite's expressions.
        cases = " ".join(
            f"WHEN {part.draft:d} THEN {bound:d}" for part, bound in zip(self.parts, bounds, strict=True)
        )
        drafts = ", ".join(f"{part.draft:d}" for part in self.parts)
        return f"(draft IN ({drafts}) AND {column} <= CASE draft {cases} END)"


WORKSPACE = Scope()
EVERYTHING = Scope(has_everything=True)
