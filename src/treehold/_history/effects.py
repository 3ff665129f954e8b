"""Working out which changes in history are still in effect, after any undos and redos."""

from collections.abc import Collection

import msgspec

from treehold._paths.names import enclosing, parent
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, RecordRow, RevertedBlocks
from treehold._store.tables.scope import WORKSPACE, Scope


class _Reversal(msgspec.Struct, frozen=True):
    """A stored `Reversal`, with its paths in sets."""

    by: int
    """The record of the undo or the redo."""
    paths: set[str] | None
    """The paths that it was limited to, or None if it took back the whole record."""
    left: set[str]
    """The paths that it had to leave, as conflicts for example."""
    pending: set[str]
    """The paths that it could not take back, and that stay in effect even for a plain undo."""
    blocks: dict[str, RevertedBlocks]
    """The files of which it took back only some hunks."""


class _Commit(msgspec.Struct, frozen=True):
    """A commit that has a draft's record beneath it."""

    sequence: int
    """Its own record."""
    history: Scope
    """The history of its draft until then."""
    withheld: set[str]
    """The paths at which it did not bring in what the steps beneath it had changed."""


class Effects:
    """Answers, for one operation, what is left of each record.

    A change is in effect unless it was taken back by a record that is itself still in effect at that path.

    In the workspace, a draft's change is in effect through the commits that brought it in. Forks and partial commits
    make several of those, and one that has not been taken back is enough.
    """

    def __init__(self, store: Store, disregarded: Collection[int] = ()) -> None:
        """The reversals by the `disregarded` records do not count, because those are being undone too."""
        self._store = store
        self._disregarded = disregarded
        self._reversals: dict[int, list[_Reversal]] = {}
        self._commits_by_record: dict[int, list[_Commit]] = {}
        self._commits_by_step: dict[int, _Commit] = {}

    def remaining(self, record: RecordRow, *, with_conflicts: bool = False) -> RecordBody:
        """Return the part of a record that has not been taken back.

        Args:
            record: The record.
            with_conflicts: Include the paths that an undo had to leave. Otherwise they count as dealt with.
        """
        if self._is_wholly_reversed(record.sequence, with_conflicts=with_conflicts):
            return RecordBody([], [])
        body = self._store.records.body(record.sequence)
        if not self._may_be_reversed(record.sequence):
            return body
        deltas = [
            delta
            for delta in body.deltas
            if not self._is_reversed(record.sequence, delta.path, with_conflicts=with_conflicts)
        ]
        # A directory is made or removed along with what it holds, whether or not an undo named it.
        parents = {parent(delta.path) for delta in body.deltas}
        implied = {path for path, before, after in deltas if path in parents and not (before and after)}
        implied -= {end for move in body.moves for end in move}
        if not any(delta.path not in implied and body.concerns_undo(delta) for delta in deltas):
            return RecordBody([], [])
        return body._replace(deltas=deltas)

    def reversible(self, record: RecordRow, *, with_conflicts: bool = False) -> RecordBody:
        """Return what `remaining` does, without a draft's changes that no commit brought into this history."""
        body = self.remaining(record, with_conflicts=with_conflicts)
        if record.draft is None or self._store.scope.parts:
            return body
        deltas = [delta for delta in body.deltas if self.commits_at(record.sequence, delta.path)]
        return body._replace(deltas=deltas)

    def commits_at(self, record: int, path: str) -> list[int]:
        """Return the records of the commits that brought in a draft's record at a path, oldest first."""
        return [commit.sequence for commit in self._commits_of(record) if path not in commit.withheld]

    def is_undone_in_workspace(self, record: int, path: str) -> bool:
        """Return whether a draft's record has been taken back at a path by an undo of its own step in the workspace."""
        undos = self._undos_at(record, path, with_conflicts=True)
        return any(not self._commits_of(undo) for undo in undos)

    def is_in_effect(self, record: RecordRow, *, with_conflicts: bool = False) -> bool:
        """Return whether any part of a record has not been taken back. See `remaining` for `with_conflicts`."""
        if not self._may_be_reversed(record.sequence):
            return True
        return bool(self.remaining(record, with_conflicts=with_conflicts).deltas)

    def pending(self, record: RecordRow) -> set[str]:
        """Return the paths of a record at which an undo has stopped, unless it has been dealt with since."""
        paths = set()
        for reversal in self._reversals_of(record.sequence):
            if not self._reversals_of(reversal.by):
                paths |= reversal.pending
        return paths if paths and self.is_in_effect(record) else set()

    def reverted_blocks(self, record: RecordRow) -> dict[tuple[str, str], set[int]]:
        """Return the blocks of lines that are taken back in a record's files, by the path and the key of the change."""
        reverted: dict[tuple[str, str], set[int]] = {}
        for reversal in self._reversals_of(record.sequence):
            for path, blocks in reversal.blocks.items():
                if not self._is_reversed(reversal.by, path, with_conflicts=False):
                    reverted.setdefault((path, blocks.key), set()).update(blocks.starts)
        return reverted

    def is_untouched(self, record: RecordRow) -> bool:
        """Return whether no part of a record is taken back."""
        if not self._may_be_reversed(record.sequence):
            return True
        whole = self._store.records.body(record.sequence)
        return not self.reverted_blocks(record) and self.remaining(record, with_conflicts=True) == whole

    def _reversals_of(self, record: int) -> list[_Reversal]:
        if record not in self._reversals:
            self._reversals[record] = [
                _Reversal(
                    stored.by,
                    None if stored.paths is None else set(stored.paths),
                    set(stored.left),
                    set(stored.pending),
                    stored.blocks,
                )
                for stored in self._store.records.reversals(record)
                if stored.by not in self._disregarded
            ]
        return self._reversals[record]

    def _commits_of(self, record: int) -> list[_Commit]:
        """Return the commits that a record is beneath. In a draft's own history they do not matter."""
        if self._store.scope.parts:
            return []
        if record not in self._commits_by_record:
            commits = []
            for draft, sequence, step in self._store.records.commits_of(record):
                commit = self._commit(sequence, step)
                # The step may have gone on recording after the commit.
                if commit.history.has_record(draft, record):
                    commits.append(commit)
            self._commits_by_record[record] = commits
        return self._commits_by_record[record]

    def _commit(self, sequence: int, step: int) -> _Commit:
        if step not in self._commits_by_step:
            row = self._store.steps.get(step)
            assert row is not None
            self._commits_by_step[step] = _Commit(sequence, row.merged or WORKSPACE, set(row.withheld))
        return self._commits_by_step[step]

    def _may_be_reversed(self, record: int) -> bool:
        commits = [commit.sequence for commit in self._commits_of(record)]
        return any(self._reversals_of(sequence) for sequence in (record, *commits))

    def _is_wholly_reversed(self, record: int, *, with_conflicts: bool) -> bool:
        """Return True if one reversal plainly covers the whole record, so that its body need not be read."""
        if self._commits_of(record):
            return False
        for reversal in self._reversals_of(record):
            is_partial = reversal.paths is not None or reversal.pending or (with_conflicts and reversal.left)
            if not is_partial and not self._reversals_of(reversal.by):
                return True
        return False

    def _is_reversed(self, record: int, path: str, *, with_conflicts: bool) -> bool:
        undos = self._undos_at(record, path, with_conflicts=with_conflicts)
        commits = self._commits_of(record)
        if not commits:
            return bool(undos)
        return all(
            self._is_reversed(commit.sequence, path, with_conflicts=with_conflicts)
            or any(self._takes_back(undo, commit) for undo in undos)
            for commit in [commit for commit in commits if path not in commit.withheld] or commits
        )

    def _undos_at(self, record: int, path: str, *, with_conflicts: bool) -> list[int]:
        """Return the records that have taken one back at a path, and are themselves in effect there."""
        undos = []
        for reversal in self._reversals_of(record):
            is_named = reversal.paths is None or enclosing(path, reversal.paths)
            was_left = (with_conflicts and enclosing(path, reversal.left)) or enclosing(
                path, reversal.pending
            )
            if is_named and not was_left and not self._is_reversed(reversal.by, path, with_conflicts=False):
                undos.append(reversal.by)
        return undos

    def _takes_back(self, undo: int, commit: _Commit) -> bool:
        """Return whether an undo bears on what a commit brought in. One in a fork that lacks the commit does not."""
        own_commits = self._commits_of(undo)
        if not own_commits:
            return undo > commit.sequence
        return any(own.history.has_record(commit.history.draft, commit.sequence) for own in own_commits)
