"""Showing a set of changes: the statistics of all of it, and as many paths and diffs as there is room for."""

import json
import os
from collections.abc import Sequence

from treehold import Applied, ChangeSet, FileChange, Kind, Note, NoteKind, Reason
from treehold._results.file_change import sides_of
from treehold._search.paging import decode_cursor, encode_cursor
from treehold.tools._call import Call, nothing_fits_error
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._fitting import clip, describe_skipped, largest_fitting, printable
from treehold.tools._results import ENCODING_ADVICE, ToolResult

_DEFAULT_DIFF_BYTES = 8192
_MAX_DIFF_BYTES = 65_536
_MIN_ENTRY_OVERHEAD = 10
_MAX_TOUCHED_DIRECTORIES = 200
_MAX_GUESSES_SHOWN = 10
_CURSOR_PREFIX = "at-"
_STATISTICS = ("added", "modified", "deleted", "moved", "directories", "lines_added", "lines_removed")

_NOTE_MEANINGS = {
    NoteKind.INEXACT_MATCH: "Check the place and the indentation of the new text.",
    NoteKind.SHORT_HUNK: "The patch may have been cut off.",
}


def cursor_at(path: str) -> str:
    """Return the cursor of a page that starts at a path."""
    return _CURSOR_PREFIX + encode_cursor(os.fsencode(path))


def count_before_cursor(paths: Sequence[str], cursor: str | None) -> int:
    """Return how many of these paths sort before a cursor from `cursor_at`."""
    if not cursor:
        return 0
    start = decode_cursor(cursor.removeprefix(_CURSOR_PREFIX))
    if start is None or not cursor.startswith(_CURSOR_PREFIX):
        raise ToolError("invalid_arguments", "That is not a cursor of this tool.")
    return sum(os.fsencode(path) < start for path in paths)


def applied_result(
    call: Call, applied: Applied, arguments: Json, title: str, remarks: tuple[Json, list[str]] | None = None
) -> ToolResult:
    """Return the result of a tool that changed files, or that previewed a change. `remarks` are from the call."""
    # Instructions belong to directories, so one path in each directory is enough.
    path_by_directory = {path.rpartition("/")[0]: path for path in applied.paths}
    for path in list(path_by_directory.values())[:_MAX_TOUCHED_DIRECTORIES]:
        call.touch(path)

    fields: Json = {"step": None}
    advice = "workspace_diff has them."
    step = applied.step or applied.draft_step
    if step:
        fields["step" if applied.step else "draft_step"] = step.id
        title += f" as {step.id}"
        advice = f"workspace_diff with step={step.id} has them."
    if arguments.get("dry_run"):
        fields["dry_run"] = True
        advice = "Raise max_bytes to see them."
    if remarks is not None:
        fields |= remarks[0]
    return changes_result(
        call,
        applied,
        arguments | {"cursor": None},
        title,
        fields=fields,
        lines=remarks[1] if remarks else (),
        advice=advice,
    )


def changes_result(
    call: Call,
    changes: ChangeSet,
    arguments: Json,
    title: str,
    *,
    fields: Json | None = None,
    lines: Sequence[str] = (),
    advice: str | None = None,
) -> ToolResult:
    """Return as much of a set of changes as fits the budget.

    Args:
        call: The call whose result it is.
        changes: The changes to show.
        arguments: The tool's arguments, of which `patch`, `max_file_bytes` and `cursor` are used.
        title: The words that begin the text.
        fields: The fields that begin the data.
        lines: The lines that follow the title.
        advice: How to see the paths that do not fit. Without it, the result is a page: it has at least one
            path, and a cursor for the rest.
    """
    diff_bytes = 0
    if arguments.get("patch", True):
        diff_bytes = min(arguments.get("max_file_bytes", _DEFAULT_DIFF_BYTES), _MAX_DIFF_BYTES)
    report = _Report(call, changes, arguments.get("cursor"), title, fields or {}, lines, advice)
    call.memory.note_skipped(changes.skipped)

    upper_bound = report.count_within(call.budget, diff_bytes)
    count = largest_fitting(upper_bound, lambda count: call.fits(report.build(count, diff_bytes)))
    if count > 0 or not report.changes:
        return report.build(max(count, 0), diff_bytes)

    # Even the first change is too long. Show it with a shorter diff, if that helps.
    diff_bytes = largest_fitting(diff_bytes, lambda size: call.fits(report.build(1, size)))
    if diff_bytes >= 0:
        return report.build(1, diff_bytes)
    if advice is None:
        raise nothing_fits_error()
    return report.build(0, diff_bytes=0)


class _Report:
    """Builds the result for a set of changes, at whatever length is being tried.

    Attributes:
        changes: The changes from the cursor on, sorted by path.
    """

    def __init__(
        self,
        call: Call,
        changes: ChangeSet,
        cursor: str | None,
        title: str,
        fields: Json,
        lines: Sequence[str],
        advice: str | None,
    ) -> None:
        budget = call.budget
        ordered = sorted((*changes, *changes.kept_aside), key=lambda change: os.fsencode(change.path))
        self.changes = ordered[count_before_cursor([change.path for change in ordered], cursor) :]
        self._advice = advice

        statistics = {key: getattr(changes.statistics, key) for key in _STATISTICS}
        counts = [f"{count} {key.replace('_', ' ')}" for key, count in statistics.items() if count]
        self._first_lines = [f"{title}: {', '.join(counts) or 'no changes'}", *lines]
        self._first_fields = fields | {"statistics": statistics}

        self._last_fields, self._last_lines = describe_skipped(changes.skipped, budget, call.memory.binaries)
        if isinstance(changes, Applied) and changes.notes:
            note_fields, note_lines = _show_notes(changes.notes, budget)
            self._last_fields |= note_fields
            self._last_lines += note_lines
        if isinstance(changes, Applied) and changes.stopped_at is not None:
            stop = _explain_stop(changes.stopped_at.id, {item.reason for item in changes.skipped})
            self._last_fields |= {"stopped_at": changes.stopped_at.id, "hint": stop}
            self._last_lines.append(f"[{stop}]")

    def count_within(self, budget: int, diff_bytes: int) -> int:
        """Return a cheap upper bound on how many changes fit, so that the search for the number is short."""
        size = 0
        for count, change in enumerate(self.changes):
            if size > budget:
                return count
            _, text = _show_change(change, diff_bytes)
            size += len(text) + _MIN_ENTRY_OVERHEAD
        return len(self.changes)

    def build(self, count: int, diff_bytes: int) -> ToolResult:
        """Return the result with the first `count` changes, and at most `diff_bytes` of each diff."""
        shown = [_show_change(change, diff_bytes) for change in self.changes[:count]]
        entries = [entry for entry, _ in shown]
        rest = self.changes[count:]
        diffs_omitted = sum(
            entry.get("omission") == "budget" or "diff_truncated" in entry for entry in entries
        )
        diffs_omitted += sum(_has_visible_diff(change) for change in rest)

        data = self._first_fields | {"changes": entries, "diffs_omitted": diffs_omitted} | self._last_fields
        lines = [*self._first_lines, *(text for _, text in shown), *self._last_lines]
        if rest:
            data |= {"truncated": True, "remaining": len(rest)}
            advice = self._advice
            if advice is None:
                data["next_cursor"] = cursor_at(rest[0].path)
                advice = f"Repeat the call with cursor={data['next_cursor']}"
            lines.append(f"[{len(rest)} more paths. {advice}]")
        elif diffs_omitted and diff_bytes:
            lines.append(
                f"[{diffs_omitted} diffs are cut. Raise max_file_bytes and max_bytes, or read the files.]"
            )
        return ToolResult(data, "\n".join(lines))


def _explain_stop(step: str, reasons: set[Reason]) -> str:
    """Return why an undo could not finish a step, and how to go on."""
    if Reason.UNCERTAIN in reasons:
        why = f"The end of {step} was missed, so its changes may not be yours. Give step={step} to undo them anyway."
    elif Reason.IN_USE in reasons:
        why = f"A program is writing to files of {step}. Stop it, and undo again."
    else:
        why = f"What {step} did cannot be taken back here. Tell the user."
    return f"{why} An older step is undone only if you give its id."


def _show_notes(notes: Sequence[Note], budget: int) -> tuple[Json, list[str]]:
    """Return the fields and the lines for the notes of some edits. Each kind of note is named once."""
    kinds = list(dict.fromkeys(note.kind for note in notes))
    fields: Json = {"notes": kinds}
    lines = []
    for kind in kinds:
        if kind is NoteKind.GUESSED_ENCODING:
            guesses = {note.path: note.encoding for note in notes if note.kind is kind}
            fields["guessed_encodings"], details = _show_guesses(guesses, budget)
            lines.append(f"[note: {kind}: {details}]")
        elif kind is NoteKind.GIT_CHANGED:
            fields["git"], details = _show_git_changes([note for note in notes if note.kind is kind], budget)
            lines.append(f"[note: {kind}: {details}]")
        elif kind in _NOTE_MEANINGS:
            lines.append(f"[note: {kind}] {_NOTE_MEANINGS[kind]}")
        else:
            lines.append(f"[note: {kind}]")
    return fields, lines


def _show_git_changes(notes: Sequence[Note], budget: int) -> tuple[Json, str]:
    """Return, as data and as text, what undone steps did to git. The commands are given all together or not at all."""
    done = [note.detail if note.path == "." else f"{note.detail} in {note.path}" for note in notes]
    detail = clip("; ".join(map(str, done)), budget // 16)
    text = f"undo changes only working files, and the step also {printable(detail)}."
    commands = [command for note in notes for command in note.commands]
    if len(json.dumps(commands)) > budget // 4:
        return {
            "detail": detail,
            "commands_omitted": True,
        }, f"{text} The commands to put that back do not fit."
    listed = "".join(f"{printable(command)}\n" for command in commands)
    data = {"detail": detail, "commands": commands}
    return data, f"{text} To put git back, run these in order from the root:\n{listed}"


def _show_guesses(guesses: dict[str, str | None], budget: int) -> tuple[Json, str]:
    """Return, as data and as text, the encodings that were guessed for as many files as there is room for."""
    room = budget // 12
    files: list[Json] = []
    for path, encoding in guesses.items():
        file = {"path": path, "encoding": encoding}
        room -= len(json.dumps(file))
        if room < 0 or len(files) == _MAX_GUESSES_SHOWN:
            break
        files.append(file)
    parts = [f"{printable(file['path'])} was written as {file['encoding']}" for file in files]
    if len(files) < len(guesses):
        parts.append(f"{len(guesses) - len(files)} files are not listed")
    data = {"count": len(guesses), "files": files, "hint": ENCODING_ADVICE}
    return data, f"{'; '.join(parts)}. {ENCODING_ADVICE}"


def _has_visible_diff(change: FileChange) -> bool:
    """Return whether a change has a diff that a model may see. That of a symlink would reveal its target."""
    return change.diff is not None and all(side.kind is not Kind.SYMLINK for side in sides_of(change) if side)


def _show_change(change: FileChange, diff_bytes: int) -> tuple[Json, str]:
    """Return one change as data and as text, with at most `diff_bytes` of its diff."""
    entry: Json = {"path": change.path, "effect": change.effect}
    label = printable(change.path)
    if change.kind is not Kind.FILE:
        entry["kind"] = change.kind
    if change.kind is Kind.DIRECTORY:
        label += "/"
    if change.moved_from:
        entry["moved_from"] = change.moved_from
        label = f"{printable(change.moved_from)} -> {label}"
    text = f"{change.effect} {label}"

    if change.diff is None or not _has_visible_diff(change):
        entry["omission"] = change.omission or "metadata_only"
        if entry["omission"] != "metadata_only":
            text += f" ({entry['omission']})"
        return entry, text
    if not diff_bytes:
        entry["omission"] = "budget"
        return entry, text

    diff = clip(change.diff, diff_bytes)
    entry["diff"] = diff
    # The text has named the file already, so it leaves out the diff's header.
    hunks_start = diff.find("\n@@")
    if hunks_start >= 0:
        text += diff[hunks_start:].removesuffix("\n")
    if len(diff) < len(change.diff):
        entry["diff_truncated"] = True
        text += "\n[diff cut]"
    return entry, text
