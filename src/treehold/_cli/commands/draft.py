import io
from typing import Any

import click

from treehold import PathState, Reason, Side, Strategy, Transaction, Workspace
from treehold._cli import diffs, drafts, edit_options, jsonable, report, terminal
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.session import CommandWithPaths, Session, session_command

_name = click.argument("name", required=False)


@click.group("draft")
def command() -> None:
    """Work apart in a named draft, and merge it later.

    Inside a draft's checkout, NAME may be left out.
    """


def _open(session: Session, name: str | None, **options: Any) -> tuple[Workspace, Transaction]:
    workspace = session.open(in_checkout=True, needs_history=True, **options)
    if name is not None:
        return workspace, workspace.resume(name)
    if session.draft is None:
        raise click.UsageError("Name a draft. `treehold draft list` shows them.")
    return workspace, session.draft


def _paths(session: Session, paths: tuple[str, ...]) -> list[str] | None:
    return list(map(session.relative, paths)) or None


@command.command("new")
@click.argument("name")
@click.option("--label", metavar="TEXT", help="What to call its commit.")
@click.option("--author", metavar="NAME", help="Whose step its commit is.")
@session_command()
def new(session: Session, name: str, label: str | None, author: str | None) -> None:
    """Begin a draft from the tree as it is now."""
    draft = session.open(in_checkout=True, author=author).begin(name, label=label)
    terminal.print_json(drafts.summary(draft)) if session.json else terminal.say(f"Began the draft {name}.")


@command.command("list")
@session_command()
def list_(session: Session) -> None:
    """List the drafts, oldest first."""
    found = session.open(in_checkout=True, is_going_back=True).transactions()
    if session.json:
        terminal.print_json({"drafts": list(map(drafts.summary, found))})
        return
    for draft in found:
        remarks = [
            draft.label,
            draft.author and f"by {draft.author}",
            draft.directory and f"in {draft.directory}",
        ]
        when = draft.time.astimezone().strftime("%Y-%m-%d %H:%M:%S")
        terminal.say("  ".join(map(str, filter(None, [draft.name, when, *remarks]))))


@command.command("status")
@_name
@session_command()
def status(session: Session, name: str | None) -> None:
    """List each path as draft, deleted or in conflict."""
    draft = _open(session, name, is_going_back=True)[1]
    drafts.show_status(session, draft, draft.status())


@command.command("diff", cls=CommandWithPaths)
@_name
@click.option("--stat", is_flag=True, help="Count lines instead of showing them.")
@session_command()
def diff(session: Session, name: str | None, stat: bool, paths: tuple[str, ...]) -> None:
    """Print a patch from the draft's base to the draft."""
    draft = _open(session, name, is_going_back=True)[1]
    diffs.show(draft.diff(paths=_paths(session, paths)), as_json=session.json, stat=stat)


@command.command("rebase")
@_name
@session_command()
def rebase(session: Session, name: str | None) -> int:
    """Bring the parent's changes into the draft. If a conflict is left, the exit status is 3."""
    draft = _open(session, name)[1]
    drafts.show_status(session, draft, result := draft.rebase())
    return 3 if any(each.state is PathState.CONFLICT for each in result) else 0


@command.command("resolve")
@click.argument("names", metavar="[NAME] PATH", nargs=-1)
@click.option("--draft", "take", flag_value="draft", help="Take the draft's side.")
@click.option("--parent", "take", flag_value="parent", help="Take the parent's side.")
@click.option("--file", type=click.File("rb"), help="Take the content of this file, or of stdin for -.")
@click.option("--show", is_flag=True, help="Only print the merged text, with markers.")
@session_command()
def resolve(
    session: Session, names: tuple[str, ...], take: str | None, file: io.BufferedReader | None, show: bool
) -> None:
    """End a conflict."""
    if len(names) not in (1, 2) or (bool(take) + (file is not None) + show) != 1:
        raise click.UsageError("Give a path, and one of --draft, --parent, --file and --show.")
    data = None if file is None else file.read()
    # What --show printed is UTF-8 whatever the file's encoding, and text is fitted to that again.
    content = None if data is None else _text_or_bytes(data)
    draft = _open(session, names[0] if len(names) == 2 else None)[1]
    path = session.relative(names[-1])
    if show:
        drafts.show_conflict(session, draft, path)
    else:
        draft.resolve(path, Side(take) if take else None, content=content)
        drafts.show_status(session, draft, draft.status())


@command.command("commit", cls=CommandWithPaths)
@_name
@click.option(
    "--strategy", type=click.Choice([each.value for each in Strategy]), default="merge", show_default=True
)
@click.option("--keep-open", is_flag=True, help="Go on with the draft afterwards. Naming paths implies it.")
@session_command()
def commit(
    session: Session, name: str | None, strategy: str, keep_open: bool, paths: tuple[str, ...]
) -> None:
    """Merge the draft into the tree, as one step that can be undone."""
    workspace, draft = _open(session, name)
    directory, keep_open = draft.directory, keep_open or bool(paths)
    result = draft.commit(strategy=Strategy(strategy), keep_open=keep_open, paths=_paths(session, paths))
    title = f"Committed {draft.name}" + ("" if result.step is None else f" as {result.step.id}")
    edit_options.announce(session, result, title, dry_run=False)
    left = [each for each in result.skipped if each.reason in (Reason.IGNORED, Reason.REPOSITORY)]
    if left and directory and not keep_open and not session.json:
        terminal.note(
            (f"  What was not committed is in {directory}, and the next draft deletes it.", "yellow")
        )
    compact_if_large(session, workspace)


@command.command("discard")
@_name
@session_command()
def discard(session: Session, name: str | None) -> None:
    """End the draft, and drop its changes for good."""
    draft = _open(session, name, is_going_back=True)[1]
    draft.discard()
    terminal.print_json({"discarded": draft.name}) if session.json else terminal.say(
        f"Discarded {draft.name}."
    )


@command.command("path")
@_name
@session_command()
def path(session: Session, name: str | None) -> None:
    """Print the directory of the draft's checkout, which is made if need be."""
    draft = _open(session, name)[1]
    is_new = draft.directory is None
    with draft.checkout(share=session.config.share) as directory:
        skipped = draft.status().skipped if is_new else ()
    if session.json:
        terminal.print_json(drafts.summary(draft) | {"skipped": jsonable.skipped(skipped)})
    else:
        terminal.note(*report.skipped_lines(skipped))
        terminal.print_bytes(bytes(directory) + b"\n")


def _text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data if b"\0" in data else data.decode("utf-8-sig")
    except UnicodeError:
        return data
