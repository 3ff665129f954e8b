"""The library's results as plain values, for `--json`. Scripts depend on these keys."""

import dataclasses
from collections.abc import Iterable

from treehold import (
    Applied,
    ChangeSet,
    Checkpoint,
    ConflictError,
    FileChange,
    Hunk,
    Note,
    Skipped,
    Step,
    Summary,
    TreeholdError,
)

Json = dict[str, object]


def summary(value: Summary) -> Json:
    """Return the counts of changed paths, without the counts of lines."""
    return {
        "added": value.added,
        "modified": value.modified,
        "deleted": value.deleted,
        "moved": value.moved,
        "directories": value.directories,
    }


def skipped(values: Iterable[Skipped]) -> list[Json]:
    """Return each skipped path with its reason."""
    return [{"path": value.path, "reason": value.reason} for value in values]


def change(value: FileChange, *, with_diff: bool = False) -> Json:
    """Return one change. Its diff and line counts come only on request, since they need the contents."""
    fields: Json = {
        "path": value.path,
        "kind": value.kind,
        "effect": value.effect,
        "moved_from": value.moved_from,
    }
    if with_diff:
        fields |= {
            "diff": value.diff,
            "omission": value.omission,
            "lines_added": value.lines_added,
            "lines_removed": value.lines_removed,
            "hunks": [hunk(each) for each in value.hunks],
        }
    return fields


def hunk(value: Hunk) -> Json:
    """Return one hunk."""
    return {name: field for name, field in vars(value).items() if not name.startswith("_")}


def changes(value: ChangeSet, *, with_diffs: bool = False) -> Json:
    """Return a set of changes. Those to ignored files (`kept_aside`) never come with diffs."""
    return {
        "changes": [change(file, with_diff=with_diffs) for file in value],
        "kept_aside": [change(file) for file in value.kept_aside],
        "skipped": skipped(value.skipped),
        "statistics": summary(value.statistics),
    }


def applied(value: Applied, *, dry_run: bool) -> Json:
    """Return the result of a command that changes the tree. Steps and checkpoints are given by id."""
    return {
        "step": None if value.step is None else value.step.id,
        "checkpoint": None if value.checkpoint is None else value.checkpoint.id,
        "reverted": [reverted.id for reverted in value.reverted],
        "notes": [_note(note) for note in value.notes],
        "stopped_at": None if value.stopped_at is None else value.stopped_at.id,
        "dry_run": dry_run,
        **changes(value),
    }


def checkpoint(value: Checkpoint) -> Json:
    """Return a checkpoint, with counts in place of its changes."""
    return {
        "id": value.id,
        "label": value.label,
        "origin": value.origin,
        "parent": value.parent,
        "author": value.author,
        "time": value.time.isoformat(),
        "summary": summary(value.summary),
    }


def step(value: Step) -> Json:
    """Return a step, with counts in place of its changes."""
    return {
        "id": value.id,
        "kind": value.kind,
        "label": value.label,
        "author": value.author,
        "parent": value.parent,
        "uncertain": value.uncertain,
        "undone": value.undone,
        "partly_undone": value.partly_undone,
        "recording": value.recording,
        "time": value.time.isoformat(),
        "summary": summary(value.changes.statistics),
        "kept_aside": [change(file) for file in value.changes.kept_aside],
        "skipped": skipped(value.changes.skipped),
    }


def error(value: TreeholdError) -> Json:
    """Return the whole object that a failed command prints."""
    fields: Json = {"code": value.code, "path": value.path, "message": value.message, "hint": value.hint}
    if isinstance(value, ConflictError):
        fields["conflicts"] = [dataclasses.asdict(conflict) for conflict in value.conflicts]
    return {"error": fields}


def _note(note: Note) -> Json:
    fields: Json = {"path": note.path, "kind": note.kind}
    if note.encoding is not None:
        fields["encoding"] = note.encoding
    if note.detail is not None:
        fields |= {"detail": note.detail, "commands": note.commands}
    return fields
