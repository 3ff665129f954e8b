"""The library's results in words, for people. Nothing here prints: `terminal.py` does that."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from treehold import (
    ChangeSet,
    Checkpoint,
    CorruptStoreError,
    Effect,
    FileChange,
    Kind,
    Note,
    Reason,
    Record,
    Skipped,
    Step,
    Summary,
    UnavailableError,
)
from treehold._cli.output.terminal import Line

if TYPE_CHECKING:
    from treehold import Compaction

_MAX_TITLE_LENGTH = 200
MAX_LISTED = 40
"""How many changes are listed, or paths named in a warning, before the rest are only counted."""
MAX_NAMED = 8
"""The same for the paths in a remark that is not a warning."""
_MAX_FILES_WITH_LINE_COUNTS = 300
"""Counting lines takes a diff of each file."""
_MAX_SIZE_IN_UNIT = 9_999
_EFFECT_STYLES = {
    Effect.ADDED: "green",
    Effect.MODIFIED: "yellow",
    Effect.DELETED: "red",
    Effect.MOVED: "cyan",
}
_REASON_TEXTS = {
    Reason.IGNORED: "not covered (ignored)",
    Reason.OVERSIZE: "not covered (over max_file_size)",
    Reason.UNREADABLE: "not covered (unreadable)",
    Reason.SPECIAL: "not covered (a device, socket or FIFO)",
    Reason.NO_ROOM: "not covered (the store's disk is too full)",
    Reason.BLOCKED: "not brought back, as something unsaved is in its place",
    Reason.NOT_REACHED: "not looked at",
    Reason.KEPT_ASIDE: "kept aside, so left alone unless named",
    Reason.UNAVAILABLE: "not covered (its root is missing or replaced)",
    Reason.READ_ONLY: "left alone, as its mount is read-only",
    Reason.STOPPED_AFTER: "the next pass goes on after",
    Reason.OVERFLOW: "looked at again, as notices were dropped",
    Reason.BINARY: "passed over (binary)",
    Reason.UNRECOVERABLE: "lost (gone or overwritten, and never saved, so it cannot be recovered)",
    Reason.ONLY_COPY: "kept, as it may be the only copy of something that was never saved",
    Reason.CHANGED_SINCE: "left alone, as it has changed since",
    Reason.NOT_EMPTY: "kept, as it still holds something",
    Reason.IN_USE: "left alone, as another program is writing to it",
    Reason.CONFLICT: "left alone, as it conflicts with a later change",
    Reason.UNCERTAIN: "left alone, as its step is uncertain (see `treehold log`, and undo it by its id)",
    Reason.COMPACTED: "older steps have been compacted away, and stay in effect in",
    Reason.DENIED: "passed over (the rules deny it)",
    Reason.LINKED: "not followed (a symlink)",
    Reason.REPOSITORY: "not covered (a repository's own data)",
    Reason.DROPPED: "deleted from the checkout, as no draft held it",
    Reason.POINTS_INTO_CHECKOUT: "points into a checkout, which will go (correct it, or install again from the root)",
    Reason.LEAVES_ROOT: "leads out of the root, to files that are not isolated",
    Reason.DANGLES: "leads out of the root, and does not work in the checkout",
    Reason.POINTS_INTO_PARENT: "leads to the parent's own files, by an absolute path",
    Reason.OUTSIDE_ROOT: "written outside the checkout, so no part of the draft",
    Reason.RESCUED: "written by another program meanwhile, and saved",
    Reason.DATABASE: "left alone, as the files of a SQLite database go back together or not at all",
    Reason.REBUILDABLE: "not protected (rebuildable)",
    Reason.OVER_BUDGET: "not protected (over the budget)",
    Reason.GROWING: "not protected (a log that keeps growing)",
}
_CHANGED_TEXTS = _REASON_TEXTS | {
    Reason.IGNORED: "changed but not saved (ignored)",
    Reason.OVERSIZE: "changed but not saved (over max_file_size)",
    Reason.REPOSITORY: "changed but not saved (git's branches, stashes or index)",
}
"""For the skipped paths of a step, which are those that it changed."""
_LEFT_TEXTS = _CHANGED_TEXTS | {
    Reason.IGNORED: "changed by the step, and left as it is (ignored, and not saved)",
    Reason.OVERSIZE: "changed by the step, and left as it is (over max_file_size)",
    Reason.UNREADABLE: "unreadable before or after the step, so any change in it was left",
}
"""For the skipped paths of an undo."""
_WARNING_REASONS = (
    Reason.NO_ROOM,
    Reason.BLOCKED,
    Reason.UNRECOVERABLE,
    Reason.ONLY_COPY,
    Reason.CONFLICT,
    Reason.UNCERTAIN,
    Reason.DATABASE,
    Reason.COMPACTED,
    Reason.POINTS_INTO_CHECKOUT,
    Reason.OUTSIDE_ROOT,
)
"""These mean that something was lost or left undone, so they are shown in red."""


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 step" or "1,200 entries"."""
    if count == 1:
        return f"1 {noun}"
    if noun.endswith("ry"):
        return f"{count:,} {noun.removesuffix('y')}ies"
    return f"{count:,} {noun}s"


def size(byte_count: int) -> str:
    """Return a size in the smallest unit, up to GiB, in which it has at most four digits."""
    amount = byte_count
    for unit in ("bytes", "KiB", "MiB"):
        if amount <= _MAX_SIZE_IN_UNIT:
            return f"{amount:,} {unit}"
        amount //= 1024
    return f"{amount:,} GiB"


def local_time(time: datetime) -> str:
    """Return a time in the user's zone, to the second."""
    return time.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def time_ago(seconds: float) -> str:
    """Return how long ago something was, in its largest whole unit, such as "3 minutes ago"."""
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{plural(int(seconds // length), unit)} ago"
    return "just now"


def marked_path(path: str, kind: Kind | None) -> str:
    """Return a path, with a slash at the end if it is a directory."""
    return f"{path}/" if kind is Kind.DIRECTORY else path


def first_paths(paths: Sequence[str], limit: int) -> str:
    """Return up to `limit` paths with commas between them, and a count of the rest."""
    named = ", ".join(paths[:limit])
    if len(paths) > limit:
        return f"{named} and {len(paths) - limit:,} more"
    return named


def counts(summary: Summary, *, kept_aside: int = 0) -> str:
    """Return a phrase such as "2 added, 1 moved". Directories are counted only if no file changed."""
    by_effect = {
        Effect.ADDED: summary.added,
        Effect.MODIFIED: summary.modified,
        Effect.DELETED: summary.deleted,
        Effect.MOVED: summary.moved,
    }
    phrases = [f"{count:,} {effect}" for effect, count in by_effect.items() if count]
    if summary.directories and not (phrases or kept_aside):
        phrases.append(plural(summary.directories, "directory") + " changed")
    if kept_aside:
        phrases.append(plural(kept_aside, "ignored file") + " changed")
    return ", ".join(phrases) or "no changes"


def change_counts(changes: ChangeSet) -> str:
    """Return `counts()` for a set of changes, with its losses. It says "no changes" only if none was skipped."""
    phrases = []
    if changes or changes.kept_aside:
        phrases.append(counts(changes.statistics, kept_aside=len(changes.kept_aside)))
    if lost := lost_paths(changes):
        phrases.append(f"{len(lost):,} lost")
    if phrases:
        return ", ".join(phrases)
    return "no changes to what is covered" if changes.skipped else "no changes"


def step_counts(changes: ChangeSet) -> str:
    """Return `change_counts()` for what a step did. Every path that a step skipped is one that it changed."""
    if changes.skipped and not (changes or changes.kept_aside or lost_paths(changes)):
        return plural(len(changes.skipped), "unsaved path") + " changed"
    return change_counts(changes)


def file_and_line_counts(changes: ChangeSet) -> str:
    """Return a phrase such as "3 files +12 -4"."""
    files = [change for change in (*changes, *changes.kept_aside) if change.kind is not Kind.DIRECTORY]
    if not files:
        return step_counts(changes)
    text = plural(len(files), "file")
    totals = changes.statistics
    # In a clone, the content may be on a remote that is out of reach, or that has freed it.
    with contextlib.suppress(UnavailableError, CorruptStoreError):
        if len(files) <= _MAX_FILES_WITH_LINE_COUNTS and (totals.lines_added or totals.lines_removed):
            text += f" +{totals.lines_added} -{totals.lines_removed}"
    if lost := lost_paths(changes):
        text += f", {len(lost):,} lost"
    return text


def lost_paths(changes: ChangeSet) -> list[str]:
    """Return the paths that were deleted or overwritten without having been saved."""
    return [item.path for item in changes.skipped if item.reason is Reason.UNRECOVERABLE]


def change_name(change: FileChange) -> str:
    """Return the path of a change, as "old -> new" if it moved."""
    path = marked_path(change.path, change.kind)
    return f"{change.moved_from} -> {path}" if change.moved_from else path


def change_lines(changes: ChangeSet, *, complete: bool = False) -> Iterator[Line]:
    """Yield a line for each change, with ignored files last. Unless `complete`, long lists are cut."""
    covered = [_change_line(change) for change in _without_implied_directories(changes)]
    for lines in (covered, kept_aside_lines(changes)):
        if complete or len(lines) <= MAX_LISTED:
            yield from lines
        else:
            yield from lines[:MAX_LISTED]
            yield f"  and {len(lines) - MAX_LISTED:,} more (--json lists all)", "dim"


def kept_aside_lines(changes: ChangeSet) -> list[Line]:
    """Return a line that names each changed file that is ignored but saved."""
    return [_change_line(change, " (ignored, but saved)") for change in changes.kept_aside]


def _without_implied_directories(changes: ChangeSet) -> Iterator[FileChange]:
    """Leave out each directory that came, went or moved with its contents, since that goes without saying."""
    parents = set()
    for change in (*changes, *changes.kept_aside):
        parents.add(change.path.rpartition("/")[0])
        if change.moved_from:
            parents.add(change.moved_from.rpartition("/")[0])
    for change in changes:
        is_implied = (
            change.kind is Kind.DIRECTORY
            and change.effect is not Effect.MODIFIED
            and (change.moved_from or change.path) in parents
        )
        if not is_implied:
            yield change


def _change_line(change: FileChange, remark: str = "") -> Line:
    return f"  {change.effect:9}{change_name(change)}{remark}", _EFFECT_STYLES[change.effect]


def kept_git_lines(notes: Iterable[Note]) -> Iterator[Line]:
    """Yield what was kept of checkouts' repositories, and the commands that fetch it."""
    for note in notes:
        yield f"Kept from git in a checkout: {note.detail}. To fetch it:", "yellow"
        for command in note.commands:
            yield f"  {command}"


def skipped_lines(skipped: Sequence[Skipped]) -> Iterator[Line]:
    """Yield one line for each reason that paths were skipped for, naming the first of those paths."""
    return _lines_by_reason(skipped, _REASON_TEXTS)


def unsaved_change_lines(skipped: Sequence[Skipped]) -> Iterator[Line]:
    """Yield the lines that name what a step changed without its being saved."""
    return _lines_by_reason(skipped, _CHANGED_TEXTS)


def left_lines(skipped: Sequence[Skipped]) -> Iterator[Line]:
    """Yield the lines that name what an undo could not take back."""
    return _lines_by_reason(skipped, _LEFT_TEXTS)


def _lines_by_reason(skipped: Sequence[Skipped], texts: Mapping[Reason, str]) -> Iterator[Line]:
    for reason in Reason:
        paths = list(dict.fromkeys(item.path for item in skipped if item.reason is reason))
        if not paths:
            continue
        text = texts.get(reason, reason)
        if reason in _WARNING_REASONS:
            yield f"  {text}: {first_paths(paths, MAX_LISTED)}", "red"
        else:
            yield f"  {text}: {first_paths(paths, MAX_NAMED)}", "dim"


def step_title(step: Step) -> str:
    """Return a step's id, with the start of its label in brackets if it has one."""
    if not step.label:
        return step.id
    ellipsis = "..." if len(step.label) > _MAX_TITLE_LENGTH else ""
    return f"{step.id} ({step.label[:_MAX_TITLE_LENGTH]}{ellipsis})"


def checkpoint_title(checkpoint: Checkpoint) -> str:
    """Return a checkpoint's id, with its label in brackets if it has one."""
    return f"{checkpoint.id} ({checkpoint.label})" if checkpoint.label else checkpoint.id


def recovery(record: Record) -> Iterator[Line]:
    """Yield the lines that say what was done about a write that had been cut off."""
    skipped = record.changes.skipped
    if any(item.reason is Reason.RESCUED for item in skipped):
        yield f"treehold: `treehold show {record.step}^ PATH` prints what was saved of these:"
    else:
        yield f"treehold: a write had been cut off, and has been taken back ({record.step})."
    yield from skipped_lines(skipped)


def compaction(result: "Compaction") -> str:
    """Return what a compaction dropped, such as "3 checkpoints, 0 steps and 12 KiB (among c1 to c3)"."""
    checkpoints = plural(len(result.checkpoints), "checkpoint")
    steps = plural(len(result.steps), "step")
    text = f"{checkpoints}, {steps} and {size(result.bytes)}"
    ranges = [_id_range(ids) for ids in (result.checkpoints, result.steps) if ids]
    if ranges:
        text += f" (among {'; '.join(ranges)})"
    return text


def _id_range(ids: Sequence[str]) -> str:
    return f"{ids[0]} to {ids[-1]}" if len(ids) > 1 else ids[0]
