"""Finding the step that wrote each line of a file, by replaying the file's history from its oldest version."""

import contextlib
import functools
from typing import NamedTuple

from treehold._context.context import Context
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import DiskView, TreeView
from treehold._errors import DiskFullError, EncodingError, LimitError, UnavailableError, UnsupportedError
from treehold._history.file_history import REVERTING_KINDS, FileEdit, trace_file
from treehold._history.revisions import ResolvedRevision, resolve_revision
from treehold._objects.entry import Entry, ExclusionReason, is_saved_file
from treehold._paths.names import PathArgument
from treehold._results.blame import BlameLine
from treehold._results.history import Revision
from treehold._results.page import Page
from treehold._store.store import Store
from treehold._store.tables.records import Recording, RecordKind, RecordRow
from treehold._store.tables.scope import WORKSPACE, DraftPart, Scope
from treehold._text.diff import Block, common_start, diff_lines
from treehold._text.encoding import decode
from treehold._text.lines import split_lines

MAX_BLAME_BYTES = 32 << 20

_IGNORED = (ExclusionReason.KEPT_ASIDE, ExclusionReason.IGNORED)
_OUTSIDE = 0
_BEFORE_HISTORY = -1
_INHERITED = -2
"""A line's origin is one of these three, or else the number of a step. A draft inherits lines from the workspace."""
_MARGIN_LINES = 30
"""So many shared lines are diffed all the same, so that a change can slide to where git would put it."""
_MAX_VERSIONS_SEARCHED = 20
"""How many earlier versions are searched for the lines that an undo has brought back."""


class _Version(NamedTuple):
    """The lines of a file at one time, with the origin of each."""

    lines: list[str]
    origins: list[int]
    id: bytes = b""
    replaced_by: int = 0
    """The sequence number of the record that changed it next."""


def blame(context: Context, given_path: PathArgument, data: bytes, at: Revision) -> Page[BlameLine]:
    """Return the lines of a file with their origins, given its content at a revision."""
    store = context.store
    revision = None if at is None else resolve_revision(store, at)
    view = DiskView(context.tree.filesystem()) if revision is None else TreeView(store.trees, revision.tree)
    path = resolve_links(view, context.layout.normalize(given_path), context.layout, follow_last=True)
    if len(data) > MAX_BLAME_BYTES:
        raise LimitError(f"it is over {MAX_BLAME_BYTES >> 20} MiB, which is too large to blame.", path=path)
    decoded = decode(data)
    if decoded is None:
        raise EncodingError("it is a binary file, which has no lines.", path=path)
    context.tree.catch_up()
    known = _last_known(context, path) if revision is None else store.trees.lookup(revision.tree, path)
    if known is not None and known.exclusion in _IGNORED:
        raise UnsupportedError("it is ignored, so history does not follow its lines.", path=path)
    before = None if revision is None else revision.sequence + 1
    shown = split_lines(decoded.text)
    lines = _comparable_lines(data)
    if len(lines) != len(shown):
        lines = shown
    with store.gc_lock(shared=True):
        store = _history_of(store, revision)
        replay = _Replay(store, path, before)
        # History may not have seen the latest edits yet. Then the last version that it knows shows which they are.
        if replay.last is None and at is None:
            replay.move_to(store.trees.lookup(store.last_known_tree(), path), replay.origin_of_gap())
        version = _Version(lines, replay.origins_of(lines, known))
        if _INHERITED in version.origins:
            _credit_inherited_lines(store, version, replay.first_path)
    origins = version.origins

    @functools.cache
    def credit(origin: int) -> tuple[str | None, str | None, str | None]:
        lineage = list(store.steps.with_ancestors(origin if origin > 0 else None))
        if not lineage:
            return None, None, None
        outermost = lineage[-1]
        return f"s{outermost.number}", outermost.author, outermost.label

    return Page(
        tuple(
            BlameLine(
                number, line.removesuffix("\n").removesuffix("\r"), *credit(origin), origin == _BEFORE_HISTORY
            )
            for number, (line, origin) in enumerate(zip(shown, origins, strict=True), 1)
        )
    )


def _history_of(store: Store, revision: ResolvedRevision | None) -> Store:
    """Return a view of the history that a revision is part of, which need not be the caller's."""
    step = None if revision is None else revision.step
    if revision is None or (step is not None and store.scope.has_step(step.draft, step.number)):
        return store
    if step is None or step.draft is None:
        return store.with_scope(WORKSPACE)
    return store.with_scope(Scope((DraftPart(step.draft),), base=step.sequence))


def _credit_inherited_lines(store: Store, version: _Version, path: str) -> None:
    """Give the lines that a draft has from the workspace the origins that they have there."""
    workspace = store.with_scope(WORKSPACE)
    at_base = _Replay(workspace, path, store.scope.base + 1).last
    # Resolving a conflict can bring in lines that are newer than the base.
    for other in (at_base, _Replay(workspace, path, None).last):
        if other is not None:
            _take_origins(version, other, in_place_of=_INHERITED)
    version.origins[:] = [_BEFORE_HISTORY if origin == _INHERITED else origin for origin in version.origins]


def _take_origins(version: _Version, other: _Version, *, in_place_of: int) -> None:
    """Give the lines that have one origin, and that another version has too, their origins in that version."""
    for index, origin in _shared_lines(other, version.lines).items():
        if version.origins[index] == in_place_of:
            version.origins[index] = origin


def _last_known(context: Context, path: str) -> Entry | None:
    """Return what history last saw at a path. Only a file that it does not know as covered costs a snapshot."""
    store = context.store
    known = store.trees.lookup(store.last_known_tree(), path)
    if known is not None and known.exclusion is ExclusionReason.NOT_REACHED:
        # A first walk reads every file, and could add nothing to this one's history.
        status = context.snapshotter.new_coverage().status_of(path, is_directory=False)
        return known if status.is_covered else known.with_exclusion(ExclusionReason.IGNORED)
    if known is None or not is_saved_file(known) or known.exclusion is not None:
        # It may have been renamed from a file that has a history, or be ignored.
        with contextlib.suppress(UnavailableError, DiskFullError):
            known = store.trees.lookup(context.tree.snapshot().tree, path)
    return known


class _Replay:
    """Follows a file's versions in one history, oldest first.

    Attributes:
        first_path: The path that the file had before the oldest of its records.
    """

    def __init__(self, store: Store, path: str, before: int | None) -> None:
        """Replay what happened to the file that was at a path before some record."""
        self._store = store
        self._versions: list[_Version] = []
        self._is_compacted = bool(store.state.get().gc_count)
        edits = list(trace_file(store, path, before))
        self.first_path = edits[-1].old_path if edits else path
        for edit in reversed(edits):
            self._apply(edit)

    @property
    def last(self) -> _Version | None:
        """The newest version, if there is one."""
        return self._versions[-1] if self._versions else None

    def _apply(self, edit: FileEdit) -> None:
        """Credit the lines that one record added."""
        record = edit.record
        if record.recording != Recording.FULL:
            return  # Its content was not kept.
        # If the record did not start from the last version, no record says what happened in between.
        self.move_to(edit.before, self.origin_of_gap())
        if self._versions:
            self._versions[-1] = self._versions[-1]._replace(replaced_by=record.sequence)
        if record.kind in REVERTING_KINDS:
            self._revert(record, edit.after)
        elif record.kind == RecordKind.REBASE:
            self.move_to(edit.after, _INHERITED)
        elif self.move_to(edit.after, record.step or _OUTSIDE) and record.kind == RecordKind.COMMIT:
            self._credit_draft_steps(edit)

    def _credit_draft_steps(self, edit: FileEdit) -> None:
        """Give the lines that a commit added to the steps of its draft that wrote them."""
        commit = None if edit.record.step is None else self._store.steps.get(edit.record.step)
        if commit is None or commit.merged is None:
            return
        drafted = _Replay(self._store.with_scope(commit.merged), edit.path, None).last
        if drafted is not None:
            origins = [origin if origin > 0 else commit.number for origin in drafted.origins]
            _take_origins(self._versions[-1], drafted._replace(origins=origins), in_place_of=commit.number)

    def move_to(self, entry: Entry | None, origin: int) -> bool:
        """Make an entry the current version, with this origin for its new lines. Return False if there is none."""
        if entry is None or not is_saved_file(entry) or entry.size > MAX_BLAME_BYTES:
            return False
        if not self._versions or self._versions[-1].id != entry.id:
            lines = _comparable_lines(self._store.objects.read(entry.id))
            self._versions.append(_Version(lines, self._carry_over(lines, origin), entry.id))
        return True

    def origins_of(self, lines: list[str], known: Entry | None) -> list[int]:
        """Return the origin of each line of the file as the caller has read it. History last saw it as `known`."""
        is_up_to_date = bool(self._versions) and known is not None and self._versions[-1].id == known.id
        return self._carry_over(lines, _OUTSIDE if is_up_to_date else self.origin_of_gap())

    def origin_of_gap(self) -> int:
        """Return the origin of the lines that no record explains."""
        if self._store.scope.parts:
            return _INHERITED
        return _OUTSIDE if self._versions and not self._is_compacted else _BEFORE_HISTORY

    def _carry_over(self, lines: list[str], origin: int) -> list[int]:
        origins = [origin] * len(lines)
        if self._versions:
            for index, old_origin in _shared_lines(self._versions[-1], lines).items():
                origins[index] = old_origin
        return origins

    def _revert(self, record: RecordRow, entry: Entry | None) -> None:
        """Give the lines that an undo or a restore brings back to those who first wrote them."""
        earlier = self._versions[:]
        reverting_step = record.step or _OUTSIDE
        if not self.move_to(entry, reverting_step) or len(self._versions) == len(earlier):
            return
        version = self._versions[-1]
        identical = [other for other in earlier if other.id == version.id]
        if record.kind != RecordKind.RESTORE:
            reversed_versions = [
                other
                for other in earlier
                if any(
                    reversal.by == record.sequence
                    for reversal in self._store.records.reversals(other.replaced_by)
                )
            ]
            # The oldest of those is the one that the undo goes back to.
            identical = [other for other in reversed_versions if other.id == version.id][:1] or identical
            # The undo of a draft's step reverses none of the workspace's own records.
            earlier = reversed_versions or earlier[::-1]
        if identical:
            version.origins[:] = identical[-1].origins
            return
        for other in earlier[:_MAX_VERSIONS_SEARCHED]:
            _take_origins(version, other, in_place_of=reverting_step)
        version.origins[:] = [
            _BEFORE_HISTORY if origin == reverting_step else origin for origin in version.origins
        ]


def _shared_lines(old: _Version, lines: list[str]) -> dict[int, int]:
    """Return the origins of the lines that a new version shares with an old one, by their indexes in the new."""
    shared: dict[int, int] = {}
    old_position = 0
    position = 0
    for block in _changed_blocks(old.lines, lines):
        shared.update(
            zip(range(position, block.new_start), old.origins[old_position : block.old_start], strict=True)
        )
        old_position = block.old_end
        position = block.new_end
    shared.update(zip(range(position, len(lines)), old.origins[old_position:], strict=True))
    return shared


def _changed_blocks(old: list[str], new: list[str]) -> list[Block]:
    """Diff two versions without most of the lines that they share at either end, which would take most of the time."""
    start = max(common_start(old, new) - _MARGIN_LINES, 0)
    end = max(common_start(old[start:][::-1], new[start:][::-1]) - _MARGIN_LINES, 0)
    blocks = diff_lines(old[start : len(old) - end], new[start : len(new) - end])
    return [Block(*(index + start for index in block)) for block in blocks]


def _comparable_lines(data: bytes) -> list[str]:
    """Return a version's lines. Only UTF-16 and UTF-32 are decoded, as bytes serve to compare the others."""
    if b"\0" not in data:
        return split_lines(data.decode("latin-1"))
    decoded = decode(data)
    return [] if decoded is None else split_lines(decoded.text)
