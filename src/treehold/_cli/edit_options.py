"""What the commands that change the tree have in common."""

import click

from treehold import Applied, Edit, NoteKind, Reason, Transaction, TreeholdError, Workspace
from treehold._cli import jsonable, report, terminal
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.session import Session, session_command

dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
skip_conflicts_option = click.option(
    "--skip-conflicts",
    is_flag=True,
    help="Leave the files that conflict with later changes, and do the rest.",
)
going_back_command = session_command(
    force="Go back even across a move of git's HEAD; and allow / or the home directory as the root."
)


_NOTES = {
    NoteKind.INEXACT_MATCH: "matched only by forgiving whitespace",
    NoteKind.SHORT_HUNK: "the patch ends early, and may have been cut off",
    NoteKind.HARD_LINK_SPLIT: "split from its other hard links",
}


class NothingToDoError(TreeholdError):
    code = "nothing_to_undo"


def require_reverted(result: Applied, message: str) -> None:
    if not result.reverted:
        hint = "`treehold log` shows what there is."
        if any(each.reason is Reason.COMPACTED for each in result.skipped):
            hint = "Older steps have been compacted away. `treehold restore` can go back to a checkpoint."
        elif result.skipped:
            hint = "An uncertain step changed files. `treehold log` shows it; `treehold undo STEP` takes it back."
        raise NothingToDoError(message, hint=hint)


def announce(session: Session, result: Applied, title: str, dry_run: bool) -> None:
    if session.json:
        terminal.print_json(jsonable.applied(result, dry_run))
        return
    terminal.say(
        (f"{title}: {report.tally(result)}", "bold"),
        *report.change_lines(result, complete=dry_run),
        *report.skipped_lines(result.skipped),
        *((f"  {_NOTES[note.kind]}: {note.path}", "dim") for note in result.notes),
    )


def make_edit(
    session: Session,
    workspace: Workspace | Transaction,
    edit: Edit,
    verbs: tuple[str, str],
    *,
    dry_run: bool,
    author: str | None,
    label: str | None = None,
) -> Applied:
    """Preview or apply it, and say so with the first or the second of `verbs`."""
    if dry_run:
        announce(session, result := workspace.preview(edit), verbs[0], dry_run)
        return result
    result = workspace.apply(edit, author=author, label=label)
    announce(session, result, verbs[1] + ("" if result.step is None else f" as {result.step.id}"), dry_run)
    if isinstance(workspace, Workspace):
        compact_if_large(session, workspace)
    return result
