"""`treehold draft`: the subcommands that begin, inspect, merge and end named transactions."""

import io
import os

import click

from treehold import PathState, Reason, Side, Strategy, Transaction, TreeholdError, Workspace
from treehold._cli import exit_status
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.drafts import checkout_setup, draft_list
from treehold._cli.drafts.run import warn_of_unrecorded_agents
from treehold._cli.drafts.status import draft_json, show_conflict, show_resolution, show_status
from treehold._cli.options import edit_options
from treehold._cli.output import diffs, report, terminal
from treehold._cli.session import CommandWithPaths, Session, complete_draft_name, session_command
from treehold._plain_data import plain
from treehold._text.encoding import decode

_name_argument = click.argument("name", required=False, shell_complete=complete_draft_name)


def _complete_name_before_path(
    context: click.Context, parameter: click.Parameter, incomplete: str
) -> list[str]:
    return [] if context.params.get("names") else complete_draft_name(context, parameter, incomplete)


@click.group("draft")
def command() -> None:
    """Work apart in a named draft, and merge it later.

    Inside a draft's checkout, NAME may be left out.
    """


@command.command("new")
@click.argument("name")
@click.option("--label", metavar="TEXT", help="What to call its commit.")
@click.option("--author", metavar="NAME", help="Whose step its commit is.")
@click.option("--at", "revision", metavar="REV", help="Begin from this revision.")
@click.option(
    "--from",
    "original",
    metavar="DRAFT",
    shell_complete=complete_draft_name,
    help="Begin with this draft's base and changes.",
)
@session_command()
def new(
    session: Session,
    name: str,
    label: str | None,
    author: str | None,
    revision: str | None,
    original: str | None,
) -> None:
    """Begin a draft from the tree, a revision or another draft."""
    if revision is not None and original is not None:
        raise click.UsageError("Give either --at or --from, not both.")
    workspace = session.open(allows_checkout=True, author=author)
    if original is None:
        draft = workspace.begin(name, label=label, at=revision)
    else:
        draft = workspace.resume(original).fork(name, label=label)
    if session.json:
        terminal.print_json(draft_json(draft))
    else:
        terminal.say(f"Began the draft {name}.")


@command.command("list")
@session_command()
def list_(session: Session) -> None:
    """List the drafts, oldest first, with sizes and conflicts."""
    workspace = session.open(allows_checkout=True, tolerates_bad_config=True)
    draft_list.show(workspace.transactions(), workspace.kept_git(), as_json=session.json)


@command.command("status")
@_name_argument
@session_command()
def status(session: Session, name: str | None) -> None:
    """List each path as draft, deleted or in conflict."""
    _, draft = _open_draft(session, name, tolerates_bad_config=True)
    show_status(session, draft, draft.status())


@command.command("diff", cls=CommandWithPaths)
@_name_argument
@click.option("--stat", is_flag=True, help="Count lines instead of showing them.")
@click.option(
    "--against",
    metavar="DRAFT",
    shell_complete=complete_draft_name,
    help="Compare with this draft instead of the base.",
)
@click.option("--binary", is_flag=True, help="Include binary files, in a form that can be applied.")
@session_command()
def diff(
    session: Session, name: str | None, stat: bool, against: str | None, binary: bool, paths: tuple[str, ...]
) -> None:
    """Print a patch from the draft's base to the draft."""
    name, paths = _with_dashed_name(session, name, paths)
    _, draft = _open_draft(session, name, tolerates_bad_config=True)
    changes = draft.diff(paths=_workspace_paths(session, paths), against=against)
    diffs.show(changes, as_json=session.json, stat=stat, binary=binary)


@command.command("rebase")
@_name_argument
@click.option(
    "--markers", is_flag=True, help="Write conflict markers into the draft's files, to be edited there."
)
@session_command()
def rebase(session: Session, name: str | None, markers: bool) -> int:
    """Bring the parent's changes into the draft. If a conflict is left, the exit status is 3."""
    _, draft = _open_draft(session, name)
    new_status = draft.rebase(markers=markers)
    show_status(session, draft, new_status)
    has_conflict = any(item.state is PathState.CONFLICT for item in new_status)
    return exit_status.CONFLICT if has_conflict else exit_status.SUCCESS


@command.command("resolve")
@click.argument("names", metavar="[NAME] PATH", nargs=-1, shell_complete=_complete_name_before_path)
@click.option(
    "--prefer",
    type=click.Choice([side.value for side in Side]),
    help="Take this side where the two conflict, and keep the other changes of both.",
)
@click.option("--draft", "take", flag_value="draft", help="Take the draft's side whole.")
@click.option("--parent", "take", flag_value="parent", help="Take the parent's side whole.")
@click.option("--file", type=click.File("rb"), help="Take the content of this file, or of stdin for -.")
@click.option("--show", is_flag=True, help="Only print the merged text, with markers.")
@session_command()
def resolve(
    session: Session,
    names: tuple[str, ...],
    prefer: str | None,
    take: str | None,
    file: io.BufferedReader | None,
    show: bool,
) -> None:
    """End a conflict."""
    choices_given = [bool(prefer), bool(take), file is not None, show]
    if len(names) not in (1, 2) or choices_given.count(True) != 1:
        raise click.UsageError("Give a path, and one of --prefer, --draft, --parent, --file and --show.")
    content = None if file is None else _resolved_content(file.read())
    name = names[0] if len(names) == 2 else None
    _, draft = _open_draft(session, name)
    path = session.relative(names[-1])
    if show:
        show_conflict(session, draft, path)
        return
    resolution = draft.resolve(
        path, Side(take) if take else None, content=content, prefer=Side(prefer) if prefer else None
    )
    show_resolution(session, draft, resolution)


@command.command("commit", cls=CommandWithPaths)
@_name_argument
@click.option(
    "--strategy",
    type=click.Choice([strategy.value for strategy in Strategy]),
    default="merge",
    show_default=True,
    help="With files, no lines are merged. With strict, any change in the parent is a conflict.",
)
@click.option("--keep-open", is_flag=True, help="Go on with the draft afterwards. Naming paths implies it.")
@click.option(
    "--hunk", "hunks", metavar="ID", multiple=True, help="Commit only this hunk, and keep the draft open."
)
@edit_options.dry_run_option
@session_command()
def commit(
    session: Session,
    name: str | None,
    strategy: str,
    keep_open: bool,
    hunks: tuple[str, ...],
    dry_run: bool,
    paths: tuple[str, ...],
) -> None:
    """Merge the draft into the tree, as one step that can be undone."""
    name, paths = _with_dashed_name(session, name, paths)
    workspace, draft = _open_draft(session, name)
    directory = draft.directory  # The draft gives it up when it ends.
    keep_open = keep_open or bool(paths or hunks)
    result = draft.commit(
        strategy=Strategy(strategy),
        keep_open=keep_open,
        paths=_workspace_paths(session, paths),
        hunks=hunks or None,
        dry_run=dry_run,
    )
    if dry_run:
        edit_options.print_applied(session, result, f"Would commit {draft.name}", dry_run=True)
        return
    title = edit_options.title_with_step(f"Committed {draft.name}", result)
    edit_options.print_applied(session, result, title, dry_run=False)

    has_leftovers = any(
        item.reason in (Reason.IGNORED, Reason.REPOSITORY, Reason.OUTSIDE_ROOT)
        and os.path.basename(item.path) != ".git"
        for item in result.skipped
    )
    if has_leftovers and directory is not None and not keep_open and not session.json:
        terminal.note(
            (f"  What was not committed is in {directory}, and the next draft deletes it.", "yellow")
        )
    compact_if_large(session, workspace)


@command.command("discard")
@_name_argument
@session_command()
def discard(session: Session, name: str | None) -> None:
    """End the draft, and drop its changes. `undiscard` brings it back until the next compaction."""
    _, draft = _open_draft(session, name, tolerates_bad_config=True)
    draft.discard()
    if session.json:
        terminal.print_json({"discarded": draft.name, "notes": plain(draft.kept_git)})
    else:
        terminal.say(f"Discarded {draft.name}.", *report.kept_git_lines(draft.kept_git))


@command.command("undiscard")
@click.argument("name")
@click.option("--as", "new_name", metavar="NAME", help="Give it this name, if its own has been taken.")
@session_command()
def undiscard(session: Session, name: str, new_name: str | None) -> None:
    """Bring back a discarded draft, with its steps."""
    session.leave_checkout()  # The shell may still be in the directory that the draft had.
    workspace = session.open(needs_history=True, tolerates_bad_config=True)
    draft = workspace.undiscard(name, new_name=new_name)
    show_status(session, draft, draft.status())


@command.command("path")
@_name_argument
@session_command()
def path(session: Session, name: str | None) -> None:
    """Print the directory of the draft's checkout. It is made if need be."""
    _, draft = _open_draft(session, name)
    is_new = draft.directory is None
    with draft.checkout(share=session.config.share) as directory:
        checkout_setup.set_up(session.root, session.config.setup, draft)
        skipped = draft.status().skipped if is_new else ()
    if is_new:
        warn_of_unrecorded_agents(session, directory)
    if session.json:
        terminal.print_json({**draft_json(draft), "skipped": plain(skipped)})
    else:
        terminal.note(*report.skipped_lines(skipped))
        # The path is not escaped, so that `cd "$(treehold draft path)"` works whatever it holds.
        terminal.print_bytes(bytes(directory) + b"\n")


@command.command("setup")
@_name_argument
@click.option("--yes", is_flag=True, help="Allow the command without asking.")
@click.option("--no", is_flag=True, help="Stop allowing it.")
@session_command()
def setup(session: Session, name: str | None, yes: bool, no: bool) -> int:
    """Allow the `setup` command of treehold.toml.

    It then runs in the draft's checkout, if it has not run there.
    """
    if yes and no:
        raise click.UsageError("Give either --yes or --no, not both.")
    workspace = session.open(allows_checkout=True)
    draft = session.draft if name is None else workspace.resume(name)
    text = session.config.setup
    if not text:
        raise TreeholdError("treehold.toml has no setup command.", hint='Add one, such as: setup = "npm ci"')
    if yes or no:
        checkout_setup.save_answer(session.root, text, is_allowed=yes)
    elif not checkout_setup.stored_answer(session.root, text):
        if not checkout_setup.has_terminal():
            raise TreeholdError(
                f"there is no terminal to ask on whether this may run: {text}",
                hint="If you trust it, pass --yes.",
            )
        checkout_setup.ask(session.root, text)

    is_allowed = bool(checkout_setup.stored_answer(session.root, text))
    outcome = "none"
    if is_allowed and draft is not None:
        with draft.checkout(share=session.config.share):
            outcome = checkout_setup.set_up(session.root, text, draft)
    if session.json:
        terminal.print_json({"command": text, "allowed": is_allowed, "outcome": outcome})
    else:
        terminal.say(f"{'Allowed' if is_allowed else 'Not allowed'} in new checkouts: {text}")
    return exit_status.FAILURE if outcome == "failed" else exit_status.SUCCESS


def _open_draft(
    session: Session, name: str | None, *, tolerates_bad_config: bool = False
) -> tuple[Workspace, Transaction]:
    """Open the workspace and the named draft. With no name, that is the draft of the current checkout."""
    workspace = session.open(
        allows_checkout=True, needs_history=True, tolerates_bad_config=tolerates_bad_config
    )
    if name is not None:
        return workspace, workspace.resume(name)
    if session.draft is None:
        raise click.UsageError("Name a draft. `treehold draft list` shows them.")
    return workspace, session.draft


def _with_dashed_name(
    session: Session, name: str | None, paths: tuple[str, ...]
) -> tuple[str | None, tuple[str, ...]]:
    """Return the name and the paths. A name that starts with a dash can only come after `--`, before the paths."""
    if name is None and paths and paths[0].startswith("-"):
        session.find_root()
        if not session.is_inside_store:
            return paths[0], paths[1:]
    return name, paths


def _workspace_paths(session: Session, arguments: tuple[str, ...]) -> list[str] | None:
    """Return the workspace paths that arguments name. With no argument it is None, for the whole draft."""
    return [session.relative(argument) for argument in arguments] or None


def _resolved_content(data: bytes) -> str | bytes:
    """Return the content of `resolve --file`: as text if it is valid UTF-8, and otherwise as exact bytes.

    `--show` prints UTF-8 whatever the file's encoding. The library converts text back to that encoding,
    so the output of `--show` can be edited and passed in again.
    """
    decoded = decode(data)
    if decoded is None or decoded.codec != "utf-8":
        return data
    has_invalid_bytes = decoded.text != decoded.exact
    return data if has_invalid_bytes else decoded.text
