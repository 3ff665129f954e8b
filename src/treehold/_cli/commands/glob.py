from typing import Any

import click

from treehold import Kind
from treehold._cli import search_options
from treehold._cli.globs import from_root
from treehold._cli.session import Session


@click.command("glob")
@click.argument("patterns", metavar="GLOB...", nargs=-1, required=True)
@click.option("--kind", type=click.Choice([each.value for each in Kind]), help="Only entries of this kind.")
@search_options.looking_command
def command(
    session: Session, patterns: tuple[str, ...], exclude: tuple[str, ...], draft: str | None, **options: Any
) -> int:
    """List the paths that match, such as '**/*.py'. The exit status is 1 for none, and 2 for a failure."""
    files = search_options.open_subject(session, draft)
    include = [from_root(session, each, with_contents=False) for each in patterns]
    page = files.glob(
        include, exclude=[from_root(session, each, with_contents=False) for each in exclude], **options
    )
    return search_options.finish(session, page, page, map(search_options.shown(session), page))
