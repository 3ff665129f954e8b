"""Turning the records of history into a start and a list of stages that lead from it to the present.

A *stage* is the net change of one outermost step, or of the outside changes between two steps. It is made from
records, because a step's own trees can be partial, and can hold what others did while it ran.

An undo is *folded* into the stages that it reversed: it is merged into each version of the file since then, as if the
change had never been made. Where that does not merge cleanly, the undo is a stage of its own. Either way the last
version is the one that the undo wrote, so the stages always end at the present.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from treehold._errors import UnsupportedError
from treehold._history.revisions import ResolvedRevision
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Delta, Entry, same_entry
from treehold._objects.tree import TreeBuilder
from treehold._paths.names import ROOT, parent, self_and_ancestors
from treehold._plan.merge_entry import merge_entry
from treehold._store.store import Store
from treehold._store.tables.records import Recording, RecordRow
from treehold._store.tables.steps import StepRow


@dataclass
class Stage:
    """The changes of one step, or the outside changes between two."""

    step: StepRow | None
    time: float
    is_recorded: bool = True
    """False for a difference that no record explains, as where a compaction has dropped some."""
    reverses: list[StepRow] = field(default_factory=list)
    """The steps that it takes back or brings back, where that could not be folded into them."""
    entries: dict[str, Entry | None] = field(default_factory=dict)
    """What it leaves at each path that it changes. Directories are shallow."""


class Timeline(NamedTuple):
    """The stages that lead from a start to the present."""

    start: dict[str, Entry | None]
    """What was at first at each path that a stage may change. Every other path was as it is now."""
    stages: list[Stage]
    """Oldest first. Each of them changes something."""


def read_timeline(
    store: Store, trees: TreeBuilder, present: Entry, *, last: int, since: ResolvedRevision | None
) -> Timeline:
    """Return the timeline from a revision, or else from the oldest record. Hold the lock of garbage collection.

    Args:
        store: The store that has the history.
        trees: Gets the merged contents that folding makes.
        present: A snapshot of the whole tree.
        last: The sequence number of the last record before that snapshot.
        since: The state to start from.
    """
    builder = _TimelineBuilder(store, trees, present)
    after = 0 if since is None else since.sequence
    # The superseded records follow the snapshots. Those that replace them add only ignored data.
    for record in store.records.scan(after, last + 1, backward=False, with_superseded=True):
        builder.add(record)
    return builder.finish(None if since is None else since.tree)


class _Version(NamedTuple):
    """What a stage left at a path."""

    stage: int
    """The stage's index, or `_START`."""
    entry: Entry | None


_START = -1


class _Fold(NamedTuple):
    """A path's versions on either side of a fold, by which a redo puts each change back in its own stage."""

    before: list[_Version]
    after: list[_Version]


class _TimelineBuilder:
    """One pass over the records, oldest first."""

    def __init__(self, store: Store, trees: TreeBuilder, present: Entry) -> None:
        self._store = store
        self._trees = trees
        self._present = present
        self._stages: list[Stage] = []
        self._versions: dict[str, list[_Version]] = {}
        self._last_stage_beneath: dict[str, int] = {}
        """For each directory, the last stage that changed something in it."""
        self._stages_of_step: dict[int, list[int]] = defaultdict(list)
        self._steps_of_record: dict[int, set[int]] = {}
        """Each record's own step, and the steps that it reversed, directly or through an undo."""
        self._folds: dict[tuple[int, str], _Fold] = {}
        self._reversed_by: dict[int, list[int]] = defaultdict(list)
        for reversed_record, reversing_record in store.records.all_reversals():
            self._reversed_by[reversing_record].append(reversed_record)
        self._outermost: dict[int | None, StepRow] = {}
        for step in store.steps.all():
            self._outermost[step.number] = self._outermost.get(step.parent, step)

    def add(self, record: RecordRow) -> None:
        """Take in the next record."""
        step = self._outermost.get(record.step)
        reversed_steps: set[int] = set()
        for sequence in self._reversed_by[record.sequence]:
            reversed_steps |= self._steps_of_record.get(sequence, set())
        self._steps_of_record[record.sequence] = reversed_steps | ({step.number} if step else set())
        if record.has_data:
            return
        if record.recording != Recording.FULL:
            raise UnsupportedError(
                f"some of this history was made with recording={record.recording!r}, so its states were not kept.",
                hint="Start from a later revision.",
            )

        deltas = list(filter(self._is_relevant, self._store.records.body(record.sequence).deltas))
        for path, before, _ in deltas:
            self._versions.setdefault(path, [_Version(_START, before)])
        self._catch_up({delta.path: delta.before for delta in deltas}, record.time)

        targets = {index for number in reversed_steps for index in self._stages_of_step[number]}
        if targets:
            deltas = [delta for delta in deltas if not self._fold(record, delta, targets)]
        if deltas:
            entries = {delta.path: delta.after for delta in deltas}
            index = self._stage_for(step, entries, record.time)
            self._stages[index].reverses += [self._outermost[number] for number in sorted(reversed_steps)]
            self._put(index, entries)

    def finish(self, start_tree: Entry | None) -> Timeline:
        """Return the timeline. If the tree at its start is given, it begins with what that tree knows."""
        now = {path: self._trees.lookup(self._present, path) for path in self._versions}
        self._catch_up(now, self._stages[-1].time if self._stages else 0)

        start = {}
        for path, versions in self._versions.items():
            previous = versions[0].entry
            start[path] = previous
            for index, entry in versions[1:]:
                if not same_entry(previous, entry):
                    self._stages[index].entries[path] = entry
                previous = entry

        unexplained = Stage(None, self._stages[0].time if self._stages else 0, is_recorded=False)
        if start_tree is not None:
            for delta in diff_trees(self._trees, start_tree, self._trees.graft(self._present, start)):
                if delta.is_change:
                    start[delta.path] = delta.before
                    unexplained.entries[delta.path] = delta.after
        return Timeline(start, [stage for stage in (unexplained, *self._stages) if stage.entries])

    def _is_relevant(self, delta: Delta) -> bool:
        """Return whether a delta changes something that a snapshot can hold."""
        sides = [side for side in (delta.before, delta.after) if side is not None]
        if not any(side.is_saved for side in sides):
            return False
        if any(side.exclusion is None for side in sides):
            return True
        now = self._trees.lookup(self._present, delta.path)
        return now is None or now.is_saved

    def _catch_up(self, found: dict[str, Entry | None], time: float) -> None:
        """Add a stage for the paths that are not as the records left them, so that no step gets the difference."""
        differing = {}
        for path, entry in found.items():
            entry = None if entry is None else entry.shallow()
            if Delta(path, self._versions[path][-1].entry, entry).is_change:
                differing[path] = entry
        if differing:
            self._stages.append(Stage(None, time, is_recorded=False))
            self._put(len(self._stages) - 1, differing)

    def _stage_for(self, step: StepRow | None, paths: Iterable[str], time: float) -> int:
        """Return the stage that gets some changes, adding one if need be.

        A step goes on with its earlier stage, unless another stage has changed one of these paths since.
        """
        if step is None:
            if self._stages and self._stages[-1].step is None and self._stages[-1].is_recorded:
                return len(self._stages) - 1
        elif self._stages_of_step[step.number]:
            index = self._stages_of_step[step.number][-1]
            if all(self._last_stage_around(path) <= index for path in paths):
                return index
        if step is not None:
            self._stages_of_step[step.number].append(len(self._stages))
        self._stages.append(Stage(step, time))
        return len(self._stages) - 1

    def _last_stage_around(self, path: str) -> int:
        """Return the last stage that changed a path, a directory above it or anything beneath it."""
        own = self._versions[path][-1].stage
        return max(own, self._last_stage_above(path), self._last_stage_beneath.get(path, _START))

    def _last_stage_above(self, path: str) -> int:
        known = [self._versions[each] for each in _ancestors(path) if each in self._versions]
        return max((versions[-1].stage for versions in known), default=_START)

    def _put(self, index: int, entries: dict[str, Entry | None]) -> None:
        for path, entry in entries.items():
            versions = self._versions[path]
            if versions[-1].stage == index:
                versions.pop()
            versions.append(_Version(index, entry))
            for directory in _ancestors(path):
                self._last_stage_beneath[directory] = max(
                    index, self._last_stage_beneath.get(directory, _START)
                )

    def _fold(self, record: RecordRow, delta: Delta, targets: set[int]) -> bool:
        """Fold one delta of an undo or a redo into the stages that it reverses, and return whether that worked."""
        versions = self._versions[delta.path]
        first = next(
            (position for position, version in enumerate(versions) if version.stage in targets), None
        )
        if first is None or not delta.is_known:
            return False
        # Otherwise a file could come back at a time when its name, or one above it, was used for something else.
        neighbour = max(self._last_stage_above(delta.path), self._last_stage_beneath.get(delta.path, _START))
        if delta.after is not None and not targets.issuperset(range(versions[first].stage, neighbour + 1)):
            return False

        folded = self._unfolded(record, delta) or self._cut_back(versions, first, delta.after, targets)
        folded = folded or self._merged(versions, first, delta)
        if folded is None:
            return False
        self._folds[record.sequence, delta.path] = _Fold(versions, list(folded))
        self._versions[delta.path] = folded
        return True

    def _unfolded(self, record: RecordRow, delta: Delta) -> list[_Version] | None:
        """Return the versions from before an earlier fold, if this delta exactly reverses that."""
        for sequence in self._reversed_by[record.sequence]:
            fold = self._folds.get((sequence, delta.path))
            is_latest = fold is not None and fold.after == self._versions[delta.path]
            if fold is not None and is_latest and same_entry(fold.before[-1].entry, delta.after):
                return list(fold.before)
        return None

    def _cut_back(
        self, versions: list[_Version], first: int, entry: Entry | None, targets: set[int]
    ) -> list[_Version] | None:
        """Return the versions with the newest ones emptied, if those are all reversed and `entry` preceded them."""
        for position in reversed(range(first, len(versions))):
            stage, own = versions[position]
            previous = versions[position - 1].entry
            if stage not in targets and not same_entry(previous, own):
                return None
            if same_entry(previous, entry):
                return versions[:position] + [
                    _Version(version.stage, entry) for version in versions[position:]
                ]
        return None

    def _merged(self, versions: list[_Version], first: int, delta: Delta) -> list[_Version] | None:
        """Return the versions with a delta merged into each from `first` on, or None if one conflicts with it."""
        _, base, theirs = delta
        merged = versions[:first]
        for stage, ours in versions[first:]:
            if same_entry(ours, base):
                merged.append(_Version(stage, theirs))
                continue
            if base is None or ours is None or theirs is None:
                return None
            if not (ours.is_saved and base.kind is ours.kind is theirs.kind):
                return None
            entry = merge_entry(self._trees.buffer, base, ours, theirs, by_line=lambda: True)
            if entry is None:
                return None
            merged.append(_Version(stage, entry))
        return merged


def _ancestors(path: str) -> list[str]:
    """Return the directories above a path, other than the root."""
    return [each for each in self_and_ancestors(parent(path)) if each != ROOT] if path != ROOT else []
