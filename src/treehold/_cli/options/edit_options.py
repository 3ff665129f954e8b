"""The options and the output that the commands that change the tree have in common."""

from collections.abc import Iterator

import click

from treehold import Applied, Edit, Note, NoteKind, Reason, Transaction, TreeholdError, Workspace
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command

dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
skip_conflicts_option = click.option(
    "--skip-conflicts",
    is_flag=True,
    help="Leave the files that conflict with later changes, and do the rest.",
)
reverting_command = session_command(
    force_help="Go back even across a move of git's HEAD; and allow / or the home directory as the root."
)
"""`session_command` for `undo`, `redo` and `restore`, whose `--force` has a second meaning."""

_NOTE_TEXTS = {
    NoteKind.INEXACT_MATCH: "matched only by forgiving whitespace, punctuation or a line number",
    NoteKind.SHORT_HUNK: "the patch ends early, and may have been cut off",
    NoteKind.GUESSED_ENCODING: "written as {encoding}, which is a guess",
    NoteKind.HARD_LINK_SPLIT: "split from its other hard links",
    NoteKind.LITERAL_DOLLAR: r"{detail} written as it stands (a group is \1 or \g<name>)",
}


class NothingToDoError(TreeholdError):
    """`undo` or `redo` found no step to revert. The library returns an empty result, but a command fails."""

    code = "nothing_to_undo"


def require_reverted(result: Applied, message: str, hint: str | None = None) -> None:
    """Raise `NothingToDoError` with this message, and the likeliest way forward, if no step was reverted."""
    if result.reverted:
        return
    if hint is not None:
        raise NothingToDoError(message, hint=hint)
    if any(item.reason is Reason.COMPACTED for item in result.skipped):
        hint = "Older steps have been compacted away. `treehold restore` can go back to a checkpoint."
    elif result.skipped:
        hint = "An uncertain step changed files. `treehold log` shows it; `treehold undo STEP` takes it back."
    else:
        hint = "`treehold log` shows what there is."
    raise NothingToDoError(message, hint=hint)


def title_with_step(title: str, result: Applied) -> str:
    """Return a title such as "Applied as s7", or the title alone if no step was made."""
    step = result.step or result.draft_step
    return title if step is None else f"{title} as {step.id}"


def print_applied(session: Session, result: Applied, title: str, *, dry_run: bool) -> None:
    """Print what was changed. A dry run lists every path, however many there are."""
    if session.json:
        terminal.print_json(result.to_dict() | {"dry_run": dry_run})
        return
    terminal.say(
        (f"{title}: {report.change_counts(result)}", "bold"),
        *report.change_lines(result, complete=dry_run),
        *remark_lines(session, result),
    )


def remark_lines(session: Session, result: Applied) -> Iterator[terminal.Line]:
    """Yield the lines that say what an operation left, and its notes."""
    is_undo = bool(result.reverted) or result.stopped_at is not None
    yield from (report.left_lines if is_undo else report.skipped_lines)(result.skipped)
    for note in result.notes:
        yield from _note_lines(note, session.top)


def _note_lines(note: Note, root: str) -> Iterator[terminal.Line]:
    if note.kind is NoteKind.GIT_KEPT:
        yield from report.kept_git_lines([note])
        return
    if note.kind is not NoteKind.GIT_CHANGED:
        yield (
            f"  {_NOTE_TEXTS[note.kind].format(encoding=note.encoding, detail=note.detail)}: {note.path}",
            "dim",
        )
        return
    where = "" if note.path == "." else f" in {note.path}"
    yield f"Undo changes only working files, and the step also {note.detail}{where}.", "yellow"
    yield f"To put git back too, if you have not yet, run these in order in {root}:"
    for command in note.commands:
        yield f"  {command}"


def make_edit(
    session: Session,
    files: Workspace | Transaction,
    edit: Edit,
    *,
    title: str,
    dry_run_title: str,
    dry_run: bool,
    author: str | None,
    label: str | None = None,
) -> Applied:
    """Apply or preview an edit, and print the result under the title that fits."""
    if dry_run:
        result = files.preview(edit)
        print_applied(session, result, dry_run_title, dry_run=True)
        return result
    result = files.apply(edit, author=author, label=label)
    print_applied(session, result, title_with_step(title, result), dry_run=False)
    if isinstance(files, Workspace):
        compact_if_large(session, files)
    return result
