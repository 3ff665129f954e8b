"""The content of a conflict: showing it to the caller, and merging its file with each conflicting part decided."""

from collections.abc import Iterable, Sequence

from treehold._disk.disk_cache import DiskCache
from treehold._errors import Conflict, ConflictHunk
from treehold._objects.blobs import Objects
from treehold._objects.entry import Entry, ExclusionReason, Kind, is_saved_file
from treehold._policy.authorizer import Authorizer
from treehold._results.file_change import MAX_TEXT_BYTES, ContentSource, Effect, FileChange
from treehold._store.tables.transactions import StoredConflict
from treehold._text.encoding import decode
from treehold._text.lines import split_lines
from treehold._text.markers import marked_lines
from treehold._text.merge import (
    MAX_MERGE_BYTES,
    Decide,
    LineConflict,
    decided_lines,
    merge_bytes,
    merge_lines,
)

_DEFAULT_FILE_MODE = 0o644


def public_conflict(objects: Objects, authorizer: Authorizer, conflict: StoredConflict) -> Conflict:
    """Return a conflict as the caller sees it: with its diffs and its merged text, if those may be shown."""
    sides = (conflict.base, conflict.draft, conflict.parent)
    if not may_show_conflict(authorizer, conflict):
        return Conflict(conflict.path, conflict.kind)

    def diff_from_base(side: Entry | None) -> str | None:
        contents = ContentSource(objects)
        return FileChange(conflict.path, Kind.FILE, Effect.MODIFIED, None, conflict.base, side, contents).diff

    versions = None
    if conflict.draft is not None and conflict.parent is not None:
        versions = lines_of(objects, sides, MAX_TEXT_BYTES)
    stretches = [] if versions is None else merge_lines(*versions)
    return Conflict(
        conflict.path,
        conflict.kind,
        draft_diff=diff_from_base(conflict.draft),
        parent_diff=diff_from_base(conflict.parent),
        merged=None if versions is None else "".join(decided_lines(stretches, marked_lines)),
        hunks=conflict_hunks(stretches),
    )


def may_show_conflict(authorizer: Authorizer, conflict: StoredConflict) -> bool:
    """Return whether the caller may be shown all three sides of a conflict."""
    sides = (conflict.base, conflict.draft, conflict.parent)
    return may_show_content(authorizer, {*conflict.paths, conflict.base_path}, sides)


def may_show_content(authorizer: Authorizer, paths: Iterable[str], sides: Iterable[Entry | None]) -> bool:
    """Return whether these are versions of a file that the caller may read, and none is kept aside."""
    return all(authorizer.may_read(path) for path in paths) and all(
        side is None or (is_saved_file(side) and side.exclusion is not ExclusionReason.KEPT_ASIDE)
        for side in sides
    )


def lines_of(objects: Objects, sides: Iterable[Entry | None], max_bytes: int) -> list[list[str]] | None:
    """Return the lines of each version of a file, or None unless all are text. A missing one has no lines."""
    versions = []
    for side in sides:
        if side is not None and (not is_saved_file(side) or side.size > max_bytes):
            return None
        decoded = decode(b"" if side is None else objects.read(side.id))
        if decoded is None:
            return None
        versions.append(split_lines(decoded.text))
    return versions


def conflict_hunks(stretches: Iterable[list[str] | LineConflict]) -> tuple[ConflictHunk, ...]:
    """Return the conflicting parts among the stretches of a merge."""
    return tuple(
        ConflictHunk(stretch.start + 1, "".join(stretch.ours), "".join(stretch.theirs))
        for stretch in stretches
        if isinstance(stretch, LineConflict)
    )


def merge_conflicting_file(disk: DiskCache, conflict: StoredConflict, decide: Decide) -> Entry | None:
    """Return the file with both sides' clean changes, and with what `decide` gives for each conflicting part.

    The draft is "ours". Return None if the sides are not two texts that may be merged by line.
    """
    base, draft, parent = conflict.base, conflict.draft, conflict.parent
    if draft is None or parent is None or not disk.coverage.merges_by_line(conflict.path):
        return None
    sides = (base, draft, parent)
    if any(side is not None and (not is_saved_file(side) or side.size > MAX_MERGE_BYTES) for side in sides):
        return None
    buffer = disk.trees.buffer
    old = b"" if base is None else buffer.read(base.id)
    data = merge_bytes(old, buffer.read(draft.id), buffer.read(parent.id), decide)
    return None if data is None else resolving_file(disk, data, base, [draft, parent])


def resolving_file(disk: DiskCache, data: bytes, base: Entry | None, sides: Sequence[Entry | None]) -> Entry:
    """Return the file that ends a conflict with this content. It has the mode of the first side that changed it."""
    files = [side for side in (*sides, base) if side and is_saved_file(side)]
    model = files[0] if files else Entry(Kind.FILE, _DEFAULT_FILE_MODE)
    changed_modes = [file.mode for file in files if base is None or file.mode != base.mode]
    mode = changed_modes[0] if changed_modes else model.mode
    return Entry(Kind.FILE, mode, len(data), disk.trees.buffer.add(data), model.exclusion)
