import os
from pathlib import Path

import click

from treehold import StoreInfo, TreeholdError, store_for, stores
from treehold._cli import report, terminal
from treehold._cli.session import Session, session_command


@click.command("stores")
@click.option(
    "--delete", metavar="STORE", help="Delete a store and all its history. Its root is not touched."
)
@click.option(
    "--attach", nargs=2, metavar="STORE DIR", help="Make it the store of a root that has moved to DIR."
)
@session_command(force="Delete a store even if it has drafts.")
def command(session: Session, delete: str | None, attach: tuple[str, str] | None) -> None:
    """List the stores, and those whose roots are gone.

    STORE is a store's name, or the path of its root.
    """
    if delete is not None and attach is not None:
        raise click.UsageError("Give either --delete or --attach.")
    start, verb = session.directory or ".", ""
    if delete is not None:
        shown, verb = [_find(delete, start)], "Deleted "
        if shown[0].drafts and not session.force:
            raise TreeholdError(
                f"this store holds the only copy of uncommitted drafts: {', '.join(shown[0].drafts)}.",
                hint="Commit or discard them, or pass --force.",
            )
        shown[0].delete()
    elif attach is not None:
        shown, verb = [_find(attach[0], start).attach(os.path.join(start, attach[1]))], "Attached "
    else:
        shown = stores()
    if session.json:
        terminal.print_json({"stores": list(map(_jsonable, shown))})
        return
    for each in shown:
        root = "(cannot be read)" if each.root is None else f"{each.root}{' (gone)' * each.is_root_gone}"
        terminal.say(f"{verb}{each.directory.name}  {report.size(each.bytes):>11}  {root}")


def _find(name: str, start: str) -> StoreInfo:
    path = os.path.realpath(os.path.join(start, name))
    for each in stores() if name else ():
        if (
            name == each.directory.name
            or path == str(each.root)
            or each.directory in (Path(path), store_for(path))
        ):
            return each
    raise TreeholdError(f"there is no store {name!r}.", hint="`treehold stores` lists them.")


def _jsonable(store: StoreInfo) -> dict[str, object]:
    return {
        "name": store.directory.name,
        "directory": str(store.directory),
        "root": store.root and str(store.root),
        "is_root_gone": store.is_root_gone,
        "bytes": store.bytes,
        "drafts": list(store.drafts),
    }
