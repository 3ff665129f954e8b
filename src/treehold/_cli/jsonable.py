"""Results as JSON."""

import dataclasses
from collections.abc import Iterable

from treehold import (
    Applied,
    ChangeSet,
    Checkpoint,
    ConflictError,
    FileChange,
    Skipped,
    Step,
    Summary,
    TreeholdError,
)

Json = dict[str, object]


def summary(value: Summary) -> Json:
    return {name: getattr(value, name) for name in ("added", "modified", "deleted", "moved", "directories")}


def skipped(values: Iterable[Skipped]) -> list[Json]:
    return [{"path": each.path, "reason": each.reason} for each in values]


def change(value: FileChange, with_diff: bool = False) -> Json:
    plain: Json = {
        "path": value.path,
        "kind": value.kind,
        "effect": value.effect,
        "moved_from": value.moved_from,
    }
    if not with_diff:
        return plain
    lines = {"lines_added": value.lines_added, "lines_removed": value.lines_removed}
    return plain | {"diff": value.diff, "omission": value.omission} | lines


def changes(value: ChangeSet, with_diffs: bool = False) -> Json:
    return {
        "changes": [change(each, with_diffs) for each in value],
        "kept_aside": [change(each) for each in value.kept_aside],
        "skipped": skipped(value.skipped),
        "statistics": summary(value.statistics),
    }


def applied(value: Applied, dry_run: bool) -> Json:
    return {
        "step": value.step and value.step.id,
        "checkpoint": value.checkpoint and value.checkpoint.id,
        "reverted": [each.id for each in value.reverted],
        "notes": [{"path": each.path, "kind": each.kind} for each in value.notes],
        "dry_run": dry_run,
    } | changes(value)


def checkpoint(value: Checkpoint) -> Json:
    fields = {name: getattr(value, name) for name in ("id", "label", "origin", "parent", "author")}
    return fields | {"time": value.time.isoformat(), "summary": summary(value.summary)}


def step(value: Step) -> Json:
    names = ("id", "kind", "label", "author", "parent", "uncertain", "undone", "recording")
    fields = {name: getattr(value, name) for name in names}
    return fields | {"time": value.time.isoformat(), "summary": summary(value.changes.statistics)}


def error(value: TreeholdError) -> Json:
    fields: Json = {"code": value.code, "path": value.path, "message": value.message, "hint": value.hint}
    if isinstance(value, ConflictError):
        fields["conflicts"] = list(map(dataclasses.asdict, value.conflicts))
    return {"error": fields}
