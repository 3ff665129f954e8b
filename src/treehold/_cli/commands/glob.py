"""`treehold glob`: list the paths that match."""

from typing import Any

import click

from treehold import Kind
from treehold._cli.options import search_options
from treehold._cli.options.globs import glob_from_root
from treehold._cli.session import Session


@click.command("glob")
@click.argument("patterns", metavar="GLOB...", nargs=-1, required=True)
@click.option("--kind", type=click.Choice([kind.value for kind in Kind]), help="Only entries of this kind.")
@search_options.search_command
def command(
    session: Session, patterns: tuple[str, ...], exclude: tuple[str, ...], draft: str | None, **options: Any
) -> int:
    """List the paths that match, such as '**/*.py'. The exit status is 1 for none, and 2 for a failure."""
    files = search_options.open_searched_files(session, draft)
    page = files.glob(
        [glob_from_root(session, pattern, with_contents=False) for pattern in patterns],
        exclude=[glob_from_root(session, pattern, with_contents=False) for pattern in exclude],
        **options,  # The other options have the names of the library's parameters.
    )
    format_path = search_options.path_formatter(session)
    return search_options.print_page(session, page, json_items=page, lines=map(format_path, page))
