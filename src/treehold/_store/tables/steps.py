"""The `steps` and `intervals` tables.

A step is the unit of undo: a group of records, which may be part of a larger step. An interval is a span of
time in which changes found on the disk are attributed to a step.
"""

import time
from collections.abc import Iterable, Iterator
from enum import StrEnum

import msgspec

from treehold._git.changes import GitChanges
from treehold._git.repository import Head, Heads
from treehold._objects.entry import Entry, ExclusionReason
from treehold._store.codec import pack, unpack
from treehold._store.database import MAX_ROW_NUMBER, NO_LIMIT, Database
from treehold._store.tables.records import Recording, RecordTable
from treehold._store.tables.scope import WORKSPACE, Scope


class StepKind(StrEnum):
    """What made a step."""

    RECORDING = "recording"
    """A call of `record`. The step has whatever changed while it was recording."""
    APPLY = "apply"
    """An edit, or a batch of edits."""
    COMMIT = "commit"
    """The commit of a transaction."""
    RESTORE = "restore"
    """A restore of an earlier revision."""
    UNDO = "undo"
    """An undo."""
    REDO = "redo"
    """A redo."""
    RECOVERY = "recovery"
    """The rollback of an unfinished batch, or the rescue of what another program wrote during a batch."""
    PULL = "pull"
    """A pull. It has all that the pull wrote, and the steps that came with it are listed too."""


class StepRow(msgspec.Struct):
    """One step, as it is stored."""

    kind: str
    """A `StepKind`. It is a plain string, so that the kinds of later versions can be decoded."""
    author: str | None
    label: str | None
    parent: int | None
    """The number of the step that it is part of."""
    before: Entry
    """The whole tree when it began."""
    after: Entry
    """The whole tree after its last change."""
    heads_before: Heads
    heads_after: Heads
    head_moves: dict[str, tuple[Head, Head]] = {}
    """The repositories whose HEAD moved while the step was recording: from where, and to where."""
    uncertain: bool = False
    """Whether a process died while recording it, so that it may include changes made afterwards."""
    recording: str = Recording.FULL
    sequence: int = 0
    """The sequence number of the last record before it began."""
    git_changes: dict[str, GitChanges] = {}
    """What it did to the branches, stashes and index of each repository, if it was protected."""
    whole_before: Entry | None = None
    """`before` with the ignored data in it, if the step was protected and compaction has not dropped that."""
    unprotected: dict[str, ExclusionReason] | None = None
    """What was not saved at its end, if it was protected. None means whatever `after` omits."""
    conversation: str | None = None
    """For the turn of a hooked agent, the agent's id for the conversation."""
    draft: int | None = None
    """The draft whose history it is part of. It is set by `StepTable.add`."""
    draft_name: str | None = None
    """The name that this draft had."""
    merged: Scope | None = None
    """For a commit, the history of its draft until then."""
    withheld: list[str] = []
    """For a commit, the paths at which the steps beneath it made changes that it did not bring in."""
    time: float = msgspec.field(default_factory=time.time)
    number: int = 0
    """Given by `StepTable.add`. No number is given out twice."""


class Evidence(msgspec.Struct, frozen=True, omit_defaults=True):
    """What an agent has said about the tool that runs during an interval. `_snapshot/attribution.py` weighs it."""

    named: tuple[str, ...] = ()
    """The paths that the tool's input names."""
    changes_only_named: bool = False
    """Whether the tool changes no other path."""
    is_background: bool = False
    """Whether the agent has moved on while the tool runs, so that a change may as well be somebody else's."""
    may_end_unseen: bool = False
    """Whether the tool may be refused or stopped with no sign of it. Its changes are uncertain until it reports."""
    may_call_treehold: bool = False
    """Whether the tool may be served by treehold, so that an edit by any author is part of the interval's step."""
    placeholders: tuple[str, ...] = ()
    """The paths at which a sandbox may make or remove an empty entry, to mount something over it."""

    @property
    def may_run_anything(self) -> bool:
        """Whether the tool is held responsible for what happens meanwhile to git, or through treehold."""
        return not (self.changes_only_named or self.is_background)


class Interval(msgspec.Struct):
    """A span of time in which a step is recording. It is stored only while it is open."""

    step: int
    claim: str
    """The name that its process claims, by which others can tell whether that process is alive."""
    heads: Heads
    """Where the HEAD of each git repository was when it began."""
    began_ns: int
    saved: dict[str, Entry | None] = {}
    """The omitted files whose changes it records all the same, as they were when it began."""
    is_protected: bool = False
    """Whether ignored data was saved before it began."""
    evidence: Evidence | None = None
    """None unless it is the time in which a hooked tool runs."""
    unsaved: dict[str, Entry] = {}
    """In a draft, the ignored data that its checkout held when it began, so that a loss can be reported."""
    number: int = 0

    @property
    def may_run_anything(self) -> bool:
        """Whether its step is held responsible for what happens meanwhile to git, or through treehold."""
        return self.evidence is None or self.evidence.may_run_anything

    @property
    def is_background(self) -> bool:
        """Whether the agent has moved on while its tool runs."""
        return self.evidence is not None and self.evidence.is_background

    @property
    def is_uncertain(self) -> bool:
        """Whether its changes are uncertain from the start."""
        return self.evidence is not None and (self.evidence.is_background or self.evidence.may_end_unseen)

    def heads_after(self, now: Heads) -> Heads:
        """Return the heads that count as its step's work, given those of the present."""
        return now if self.may_run_anything else self.heads


class StepTable:
    """The steps of one history, and its open intervals. A method that is given a step's number finds it in any."""

    def __init__(self, database: Database, scope: Scope = WORKSPACE) -> None:
        self._database = database
        self._scope = scope
        self._in_scope = scope.step_condition()

    def add(self, row: StepRow) -> StepRow:
        """Insert a new step, set its `sequence` and its `number`, and return it."""
        row.sequence = RecordTable(self._database).last_sequence()
        row.draft = self._scope.draft
        sql = "INSERT INTO steps (parent, draft, data) VALUES (?, ?, ?)"
        row.number = self._database.execute(sql, (row.parent, row.draft, pack(row)))
        return row

    def save(self, row: StepRow) -> None:
        """Store the changes to an existing step. Its parent must not have changed."""
        self._database.execute("UPDATE steps SET data = ? WHERE number = ?", (pack(row), row.number))

    def drop(self, numbers: list[int]) -> None:
        """Delete steps, but not their records."""
        rows = [(number,) for number in numbers]
        self._database.execute_many("DELETE FROM steps WHERE number = ?", rows)
        self._database.execute_many("DELETE FROM merged_steps WHERE step = ?1 OR merged_by = ?1", rows)

    def count(self) -> int:
        """Return how many steps all histories have together."""
        return self._database.query_number("SELECT count(*) FROM steps")

    def last_number(self) -> int:
        """Return the last number that was given out, even if that step has been dropped, or 0."""
        return self._database.last_number("steps")

    def get(self, number: int) -> StepRow | None:
        """Return the step with this number, if there is one."""
        return self._select_one("WHERE number = ?", number)

    def all(self, limit: int | None = None, *, before: int = MAX_ROW_NUMBER) -> list[StepRow]:
        """Return all the steps with numbers below `before`, or the newest `limit` of them, oldest first."""
        clauses = f"WHERE {self._in_scope} AND number < ? ORDER BY number DESC LIMIT ?"
        rows = self._select(clauses, before, NO_LIMIT if limit is None else limit)
        rows.reverse()
        return rows

    def latest_outermost(self) -> StepRow | None:
        """Return the newest step that is recorded in full and is not part of another, if there is one."""
        return self._select_one(
            f"""WHERE {self._in_scope} AND parent IS NULL AND json_extract(data, '$.recording') = 'full'
            ORDER BY number DESC LIMIT 1"""
        )

    def add_merged(self, commit: int, numbers: Iterable[int]) -> None:
        """Note that a commit has brought these steps of a draft into the workspace, wholly or in part."""
        sql = "INSERT INTO merged_steps VALUES (?, ?)"
        self._database.execute_many(sql, [(number, commit) for number in numbers])

    def merged_by(self, commit: int) -> list[StepRow]:
        """Return the steps that a commit has brought into the workspace, oldest first."""
        clauses = "WHERE number IN (SELECT step FROM merged_steps WHERE merged_by = ?) ORDER BY number"
        return self._select(clauses, commit)

    def commits_of(self, number: int) -> list[int]:
        """Return the commits that have brought a draft's step into the workspace, oldest first."""
        sql = "SELECT merged_by FROM merged_steps WHERE step = ? ORDER BY merged_by"
        return [commit for (commit,) in self._database.query(sql, (number,))]

    def with_ancestors(self, number: int | None) -> Iterator[StepRow]:
        """Yield a step, and then each step that it is part of, innermost first."""
        while number is not None:
            row = self.get(number)
            if row is None:
                return
            yield row
            number = row.parent

    def with_descendants(self, number: int) -> list[int]:
        """Return the numbers of a step and of every step that is part of it."""
        sql = """WITH RECURSIVE family(number) AS (
            SELECT ? UNION SELECT steps.number FROM steps JOIN family ON steps.parent = family.number
        ) SELECT number FROM family"""
        return [member for (member,) in self._database.query(sql, (number,))]

    def set_end_state(self, number: int, tree: Entry, heads: Heads) -> None:
        """Store the tree and the heads after a step, in it and in each step that it is part of."""
        for row in self.with_ancestors(number):
            row.after = tree
            row.heads_after = row.heads_after | heads
            self.save(row)

    def intervals(self) -> list[Interval]:
        """Return the open intervals, oldest first."""
        sql = "SELECT number, data FROM intervals WHERE ? OR draft IS ? ORDER BY number"
        rows = self._database.query(sql, (self._scope.has_everything, self._scope.draft))
        return [msgspec.structs.replace(unpack(data, Interval), number=number) for number, data in rows]

    def open_interval(self, interval: Interval) -> Interval:
        """Insert a new interval, set its `number`, and return it."""
        sql = "INSERT INTO intervals (draft, data) VALUES (?, ?)"
        interval.number = self._database.execute(sql, (self._scope.draft, pack(interval)))
        return interval

    def is_recording(self, number: int) -> bool:
        """Return whether a step has an open interval."""
        sql = "SELECT 1 FROM intervals WHERE json_extract(data, '$.step') = ?"
        return bool(self._database.query(sql, (number,)))

    def close_interval(
        self,
        interval: Interval,
        tree: Entry,
        heads: Heads,
        unprotected: dict[str, ExclusionReason] | None,
        *,
        uncertain: bool,
    ) -> None:
        """Delete an interval, and store in its step the state at its end and the HEADs that moved during it."""
        self._database.execute("DELETE FROM intervals WHERE number = ?", (interval.number,))
        step = self.get(interval.step)
        if step is None:
            return
        step.unprotected = unprotected
        if uncertain:
            step.uncertain = True
        heads = interval.heads_after(heads)
        for repository, head in heads.items():
            if repository in interval.heads and interval.heads[repository] != head:
                step.head_moves[repository] = (interval.heads[repository], head)
        self.save(step)
        self.set_end_state(step.number, tree, heads)

    def _select_one(self, clauses: str, *parameters: object) -> StepRow | None:
        rows = self._select(clauses, *parameters)
        return rows[0] if rows else None

    def _select(self, clauses: str, *parameters: object) -> list[StepRow]:
        rows = self._database.query(f"SELECT number, data FROM steps {clauses}", parameters)
        return [msgspec.structs.replace(unpack(data, StepRow), number=number) for number, data in rows]
