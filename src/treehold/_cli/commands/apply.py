import io
import os
import sys

import click

from treehold import Edit, TreeholdError
from treehold._cli import edit_options
from treehold._cli.session import Session, session_command

_MAX_BYTES = 256 << 20


@click.command("apply")
@click.argument("file", type=click.File("rb"), default="-" if sys.stdin else os.devnull)
@click.option("--author", metavar="NAME", help="Whose step this is.")
@edit_options.dry_run_option
@session_command()
def command(session: Session, file: io.BufferedReader, author: str | None, dry_run: bool) -> None:
    """Apply a patch from FILE or stdin, all or nothing.

    It may be a unified diff, a git diff or a `*** Begin Patch` envelope. Its paths start at the root.
    """
    data = file.read(_MAX_BYTES)
    if not data.strip():
        raise TreeholdError("the patch is empty.", hint="Whatever was to produce it may have failed.")
    # PowerShell saves redirected output as UTF-16.
    is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    edit = Edit.patch(
        data.decode("utf-16", "replace") if is_wide else data.decode("utf-8", "surrogateescape")
    )
    edit_options.make_edit(
        session, session.open_files(), edit, ("Would apply", "Applied"), dry_run=dry_run, author=author
    )
