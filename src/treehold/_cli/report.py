"""Results in words."""

from collections.abc import Iterator, Sequence

from treehold import (
    ChangeSet,
    Checkpoint,
    Compaction,
    Effect,
    FileChange,
    Kind,
    Reason,
    Record,
    Skipped,
    Step,
    Summary,
)
from treehold._cli.terminal import Line

_MAX_LISTED = 40
_MAX_NAMED = 8
_STYLES = {Effect.ADDED: "green", Effect.MODIFIED: "yellow", Effect.DELETED: "red", Effect.MOVED: "cyan"}
_REASONS = {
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
    Reason.UNRECOVERABLE: "gone and never saved, so it cannot be recovered",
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
    Reason.POINTS_INTO_CHECKOUT: "shared, and now points into a checkout (install again from the root)",
    Reason.RESCUED: "written by another program meanwhile, and saved",
}
_WARNINGS = (
    Reason.NO_ROOM,
    Reason.BLOCKED,
    Reason.UNRECOVERABLE,
    Reason.ONLY_COPY,
    Reason.CONFLICT,
    Reason.UNCERTAIN,
    Reason.COMPACTED,
    Reason.POINTS_INTO_CHECKOUT,
)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun[:-1] + 'ies' if noun.endswith('ry') else noun + 's'}"


def counts(summary: Summary, kept_aside: int = 0) -> str:
    words = [f"{count:,} {effect}" for effect in Effect if (count := getattr(summary, effect))]
    if summary.directories and not words:
        words.append(plural(summary.directories, "directory") + " changed")
    if kept_aside:
        words.append(plural(kept_aside, "ignored file") + " changed")
    return ", ".join(words) or "no changes"


def tally(changes: ChangeSet) -> str:
    if changes.skipped and not (changes or changes.kept_aside):
        return "no changes to what is covered"
    return counts(changes.statistics, len(changes.kept_aside))


def change_lines(changes: ChangeSet, *, complete: bool = False) -> Iterator[Line]:
    # A directory that came or went with its files goes without saying.
    holders = {
        path.rpartition("/")[0] for change in changes for path in (change.path, change.moved_from or "")
    }
    shown = [
        each
        for each in changes
        if (each.moved_from or each.path) not in holders
        or each.kind is not Kind.DIRECTORY
        or each.effect is Effect.MODIFIED
    ]
    lines = [_change_line(change, "") for change in shown]
    aside = [_change_line(change, " (ignored, but saved)") for change in changes.kept_aside]
    for some in (lines, aside):
        yield from some if complete else some[:_MAX_LISTED]
        if len(some) > _MAX_LISTED and not complete:
            yield f"  and {len(some) - _MAX_LISTED:,} more (--json lists all)", "dim"


def _change_line(change: FileChange, remark: str) -> Line:
    source = f"{change.moved_from} -> " if change.moved_from else ""
    return (
        f"  {change.effect:9}{source}{change.path}{'/' * (change.kind is Kind.DIRECTORY)}{remark}",
        _STYLES[change.effect],
    )


def skipped_lines(skipped: Sequence[Skipped]) -> Iterator[Line]:
    for reason in Reason:
        paths = list(dict.fromkeys(each.path for each in skipped if each.reason is reason))
        if paths:
            limit = _MAX_LISTED if reason in _WARNINGS else _MAX_NAMED
            more = f" and {len(paths) - limit:,} more" if len(paths) > limit else ""
            text = f"  {_REASONS.get(reason, reason)}: {', '.join(paths[:limit])}{more}"
            yield text, "red" if reason in _WARNINGS else "dim"


def step_title(step: Step) -> str:
    return step.id + (f" ({step.label})" if step.label else "")


def checkpoint_title(checkpoint: Checkpoint) -> str:
    return checkpoint.id + (f" ({checkpoint.label})" if checkpoint.label else "")


def recovery(record: Record) -> Iterator[Line]:
    skipped = record.changes.skipped
    if any(each.reason is Reason.RESCUED for each in skipped):
        yield f"treehold: `treehold show {record.step}^ PATH` prints what was saved of these:"
    else:
        yield f"treehold: a write had been cut off, and has been taken back ({record.step})."
    yield from skipped_lines(skipped)


def size(count: int) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if count < 10_000 or unit == "GiB":
            break
        count //= 1024
    return f"{count:,} {unit}"


def compaction(result: Compaction) -> str:
    dropped = plural(len(result.checkpoints), "checkpoint"), plural(len(result.steps), "step")
    ends = [
        f"{ids[0]} to {ids[-1]}" if len(ids) > 1 else ids[0]
        for ids in (result.checkpoints, result.steps)
        if ids
    ]
    return f"{dropped[0]}, {dropped[1]} and {size(result.bytes)}" + (
        f" (among {'; '.join(ends)})" if ends else ""
    )
