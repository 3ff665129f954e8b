"""`treehold apply`: apply a patch."""

import io
import os
import sys

import click

from treehold import Edit, TreeholdError
from treehold._cli.options import edit_options
from treehold._cli.session import Session, session_command
from treehold._text.encoding import decode

_MAX_PATCH_BYTES = 256 << 20


@click.command("apply")
@click.argument("file", type=click.File("rb"), default="-" if sys.stdin else os.devnull)
@click.option("--author", metavar="NAME", help="Whose step this is.")
@edit_options.dry_run_option
@session_command()
def command(session: Session, file: io.BufferedReader, author: str | None, dry_run: bool) -> None:
    """Apply a patch from FILE or stdin, all or nothing.

    It may be a unified diff, a git diff, a series from `git format-patch` or a `*** Begin Patch` envelope.
    Its paths start at the root.
    """
    data = file.read(_MAX_PATCH_BYTES)
    if not data.strip():
        raise TreeholdError("the patch is empty.", hint="Whatever was to produce it may have failed.")
    edit = Edit.patch(_patch_text(data))
    edit_options.make_edit(
        session,
        session.open_files(),
        edit,
        title="Applied",
        dry_run_title="Would apply",
        dry_run=dry_run,
        author=author,
    )


def _patch_text(data: bytes) -> str:
    """Return a patch as text, without guessing at its encoding.

    Each line of a patch is in the encoding of its own file. So bytes that are not UTF-8 are passed on as
    surrogate escapes, for the library to compare with that file.
    """
    # PowerShell saves redirected output as UTF-16. Only such wide encodings put NUL bytes in text, and
    # `decode` knows them by their byte order marks.
    if b"\0" in data:
        decoded = decode(data)
        if decoded is not None:
            return decoded.text
    return data.decode("utf-8", "surrogateescape")
