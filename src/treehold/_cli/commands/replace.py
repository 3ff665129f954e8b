"""`treehold replace`: replace text across files."""

import click

from treehold import Edit
from treehold._cli import exit_status
from treehold._cli.options import edit_options
from treehold._cli.options.globs import check_paths_exist, exclude_option, glob_from_root
from treehold._cli.session import Session, session_command

_MAX_TEXT_IN_LABEL = 80


@click.command("replace")
@click.argument("old")
@click.argument("new")
@click.argument("globs", metavar="[GLOB]...", nargs=-1)
@exclude_option
@click.option(
    "--regex", is_flag=True, help=r"OLD is a regex in ripgrep's syntax, and NEW may hold \1 or \g<name>."
)
@click.option("-i", "--ignore-case", is_flag=True, help="Match either case.")
@click.option("--author", metavar="NAME", help="Whose step this is.")
@edit_options.dry_run_option
@session_command()
def command(
    session: Session,
    old: str,
    new: str,
    globs: tuple[str, ...],
    exclude: tuple[str, ...],
    regex: bool,
    ignore_case: bool,
    author: str | None,
    dry_run: bool,
) -> int:
    """Replace text across files, all or nothing.

    It looks under the current directory, or at what the globs name ('**/*.py'). Ignored and binary
    files are passed over. With nothing to replace, the exit status is 1.
    """
    files = session.open_files()
    check_paths_exist(session, files, globs)
    edit = Edit.replace_across(
        old,
        new,
        include=[glob_from_root(session, glob) for glob in globs or ["."]],
        exclude=[glob_from_root(session, glob) for glob in exclude],
        regex=regex,
        ignore_case=ignore_case,
    )
    result = edit_options.make_edit(
        session,
        files,
        edit,
        title="Replaced",
        dry_run_title="Would replace",
        dry_run=dry_run,
        author=author,
        label=f"replace {old[:_MAX_TEXT_IN_LABEL]}",
    )
    return exit_status.SUCCESS if result else exit_status.NO_MATCH
