import click

from treehold import Edit
from treehold._cli import edit_options
from treehold._cli.globs import check_named, from_root
from treehold._cli.session import Session, session_command


@click.command("replace")
@click.argument("old")
@click.argument("new")
@click.argument("globs", metavar="[GLOB]...", nargs=-1)
@click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Leave out what this matches. May be repeated."
)
@click.option("--regex", is_flag=True, help=r"OLD is a regular expression, and NEW may hold \1 or \g<name>.")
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
    workspace = session.open_files()
    check_named(session, workspace, globs)
    include, excluded = ([from_root(session, each) for each in some] for some in (globs or ["."], exclude))
    edit = Edit.replace_across(
        old, new, include=include, exclude=excluded, regex=regex, ignore_case=ignore_case
    )
    verbs, label = ("Would replace", "Replaced"), f"replace {old[:80]}"
    result = edit_options.make_edit(
        session, workspace, edit, verbs, dry_run=dry_run, author=author, label=label
    )
    return 0 if result else 1
