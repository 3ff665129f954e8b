"""`treehold undo`: revert a step, or several."""

import contextlib
from collections.abc import Sequence
from pathlib import PurePath

import click

from treehold import Applied, ConflictError, Hunk, Reason, Step, Transaction, TreeholdError, Workspace
from treehold._cli import exit_status
from treehold._cli.options import edit_options
from treehold._cli.options.authors import conversations_hint, full_name
from treehold._cli.output import report, terminal
from treehold._cli.output.outside_changes import newer_changes_lines, no_turn_hint, notice_outside_changes
from treehold._cli.session import CommandWithPaths, Session, draft_option
from treehold._cli.undo.advice import (
    ask,
    choice_lines,
    is_interactive,
    next_choices,
    old_content_lines,
)
from treehold._cli.undo.choose_hunks import choose_hunks
from treehold._cli.undo.conflicts import explain_conflict


@click.command("undo", cls=CommandWithPaths)
@click.argument("step", required=False)
@click.option("--by", metavar="AUTHOR", help="Take back everything that this author did.")
@click.option(
    "--since", metavar="REV", help="Take back every step since this revision; with --by, that author's."
)
@click.option("-p", "--patch", "asks", is_flag=True, help="Ask hunk by hunk what to take back.")
@click.option(
    "--hunk", "hunk_ids", metavar="ID", multiple=True, help="Take back only this hunk. It may be repeated."
)
@edit_options.skip_conflicts_option
@edit_options.dry_run_option
@draft_option
@edit_options.reverting_command
def command(
    session: Session,
    step: str | None,
    by: str | None,
    since: str | None,
    asks: bool,
    hunk_ids: tuple[str, ...],
    skip_conflicts: bool,
    dry_run: bool,
    paths: tuple[str, ...],
) -> int:
    """Take back a step, by default the latest in effect.

    Later changes by others are kept. If it cannot take all of the step back, it says what is left and how to go
    on. If it can take back nothing, it fails, and goes to an older step only when you give that step's id.
    """
    files = session.open_history()

    hunks: Sequence[str | Hunk] | None = hunk_ids or None
    if asks:
        if hunk_ids or by is not None or since is not None or session.json:
            raise click.UsageError("-p asks about one step, and takes no --hunk, --by, --since or --json.")
        step, hunks = _ask_for_hunks(session, files, step, paths)
        paths = ()
        if not hunks:
            terminal.say("Nothing was taken back.")
            return exit_status.SUCCESS

    def undo(target: str | None) -> Applied:
        return files.undo(
            target,
            by=by,
            since=since,
            paths=session.paths(paths),
            skip_conflicts=skip_conflicts,
            dry_run=dry_run,
            force=session.force,
            hunks=hunks,
        )

    by = full_name(files, by)
    if not paths:
        notice_outside_changes(files)
    try:
        result = undo(step)
    except ConflictError as error:
        if by is None and since is None and not skip_conflicts:
            _explain(session, files, step, paths, hunks or (), error)
        raise
    is_plain = step is None and by is None and since is None and hunks is None
    choices = next_choices(files, result) if is_plain and not paths else []
    can_ask = bool(choices) and not (dry_run or session.json) and is_interactive()
    if result.stopped_at is None:
        where = " at those paths" if paths else " in those hunks" if hunks else ""
        failure = f"nothing of {step} is in effect{where}." if step else f"nothing to undo{where}."
        if not result.reverted:
            edit_options.require_reverted(
                result, failure, conversations_hint(files, by) or no_turn_hint(files)
            )

    if result.stopped_at is None or not _is_only_uncertain(result):
        _print_result(session, result, dry_run=dry_run)
        if not paths and result.reverted:
            say = terminal.note if session.json else terminal.say
            say(*newer_changes_lines(files, result.reverted[0]))
    elif can_ask:
        terminal.say(_why_stopped(result, result.stopped_at))
    else:
        hint = "\n".join(choice_lines(session, choices)) if choices else None
        edit_options.require_reverted(result, _why_stopped(result, result.stopped_at), hint)

    if can_ask:
        chosen = ask(choices)
        if chosen is not None:
            result = undo(chosen.step.id)
            edit_options.require_reverted(result, f"nothing of {chosen.step.id} is in effect.")
            _print_result(session, result, dry_run=False)
    elif not session.json:
        terminal.say(*choice_lines(session, choices))
    return exit_status.FAILURE if _has_failed(result) else exit_status.SUCCESS


def _explain(
    session: Session,
    files: Workspace | Transaction,
    step_id: str | None,
    paths: tuple[str, ...],
    hunks: Sequence[str | Hunk],
    error: ConflictError,
) -> None:
    """Give the error of an undo of one step a hint that says what is in the way, if that can be found out."""
    with contextlib.suppress(TreeholdError):
        preview = files.undo(
            step_id, paths=session.paths(paths), skip_conflicts=True, dry_run=True, force=True
        )
        if preview.reverted and error.conflicts:
            has_clean_files = bool(preview or preview.kept_aside)
            error.hint = explain_conflict(
                session,
                files,
                preview.reverted[0],
                error,
                paths=paths,
                hunks=hunks,
                has_clean_files=has_clean_files,
            )


def _ask_for_hunks(
    session: Session, files: Workspace | Transaction, step_id: str | None, paths: tuple[str, ...]
) -> tuple[str, list[Hunk]]:
    """Return the step that an undo would take back, and those of its hunks at some paths that the person chooses."""
    preview = files.undo(
        step_id, paths=session.paths(paths), skip_conflicts=True, dry_run=True, force=session.force
    )
    if preview.stopped_at is None:
        edit_options.require_reverted(
            preview, f"nothing of {step_id} is in effect." if step_id else "nothing to undo."
        )
    step = preview.stopped_at or preview.reverted[0]
    tops = [PurePath(session.relative(path)) for path in paths or [session.top]]
    hunks = [hunk for hunk in step.hunks if any(map(PurePath(hunk.path).is_relative_to, tops))]
    terminal.say((report.step_title(step), "bold"))
    return step.id, choose_hunks(step, hunks)


def _is_only_uncertain(result: Applied) -> bool:
    """Return whether an undo did nothing because all that is left of its step is uncertain."""
    return not result.reverted and {item.reason for item in result.skipped} == {Reason.UNCERTAIN}


def _has_failed(result: Applied) -> bool:
    """Return whether an undo took back nothing, and left something that it was not asked to leave."""
    if result or result.kept_aside:
        return False
    if result.stopped_at is not None:
        return True
    reasons = {item.reason for item in result.skipped}
    return bool(result.notes or reasons - {Reason.UNREADABLE}) and Reason.CONFLICT not in reasons


def _why_stopped(result: Applied, step: Step) -> str:
    changed = report.first_paths([item.path for item in result.skipped], report.MAX_LISTED)
    return (
        f"nothing was undone. The latest step, {report.step_title(step)}, is uncertain: its end was missed, so "
        f"these changes may be somebody else's: {changed}"
    )


def _print_result(session: Session, result: Applied, *, dry_run: bool) -> None:
    steps = result.reverted if result.stopped_at is None else (result.stopped_at,)
    subject = report.step_title(steps[0]) if len(steps) == 1 else report.plural(len(steps), "step")
    added = result.step or result.draft_step
    if added is not None and (added.label or "").endswith(" in part"):
        subject = f"part of {subject}"
    if _has_failed(result) and not session.json:
        terminal.say((f"Could not take back {subject}.", "bold"), *edit_options.remark_lines(session, result))
    else:
        verb = "Would undo" if dry_run else "Undid"
        edit_options.print_applied(session, result, f"{verb} {subject}", dry_run=dry_run)
    if not session.json:
        terminal.say(*old_content_lines(session, result))
