"""`treehold stores`: list, delete or reattach stores. It opens no workspace."""

import os
from pathlib import Path

import click

from treehold import StoreInfo, TreeholdError, store_for, stores
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command


@click.command("stores")
@click.option(
    "--delete", metavar="STORE", help="Delete a store and all its history. Its root is not touched."
)
@click.option(
    "--attach", nargs=2, metavar="STORE DIR", help="Make it the store of a root that has moved to DIR."
)
@session_command(force_help="Delete a store even if it has drafts.")
def command(session: Session, delete: str | None, attach: tuple[str, str] | None) -> None:
    """List the stores, and those whose roots are gone.

    STORE is a store's name, or the path of its root.
    """
    if delete is not None and attach is not None:
        raise click.UsageError("Give either --delete or --attach.")
    start = session.directory or "."
    if delete is not None:
        store = _find_store(delete, start)
        _delete_store(store, force=session.force)
        _print_stores(session, [store], prefix="Deleted ")
    elif attach is not None:
        name, new_root = attach
        store = _find_store(name, start).attach(os.path.join(start, new_root))
        _print_stores(session, [store], prefix="Attached ")
    else:
        _print_stores(session, stores())


def _find_store(name: str, start: str) -> StoreInfo:
    """Return the store that has this name, or whose root or own directory is at this path from `start`."""
    # An empty name, as from a variable that is not set, must not mean the current directory.
    if name:
        path = os.path.realpath(os.path.join(start, name))
        for store in stores():
            if (
                name == store.directory.name
                or path == str(store.root)
                or store.directory in (Path(path), store_for(path))
            ):
                return store
    raise TreeholdError(f"there is no store {name!r}.", hint="`treehold stores` lists them.")


def _delete_store(store: StoreInfo, *, force: bool) -> None:
    if store.drafts and not force:
        raise TreeholdError(
            f"this store holds the only copy of uncommitted drafts: {', '.join(store.drafts)}.",
            hint="Commit or discard them, or pass --force.",
        )
    kept = sorted(store.directory.glob("repositories/[!.]*.git"))
    if kept and not force:
        raise TreeholdError(
            f"this store holds git commits that were made in checkouts: {', '.join(map(str, kept))}.",
            hint="`treehold draft list` says how to fetch them. Then delete those directories, or pass --force.",
        )
    store.delete()


def _print_stores(session: Session, listed: list[StoreInfo], prefix: str = "") -> None:
    if session.json:
        terminal.print_json({"stores": [store.to_dict() for store in listed]})
        return
    for store in listed:
        terminal.say(f"{prefix}{store.directory.name}  {report.size(store.bytes):>11}  {_root_text(store)}")


def _root_text(store: StoreInfo) -> str:
    if store.root is None:
        return "(cannot be read)"
    return f"{store.root} (gone)" if store.is_root_gone else str(store.root)
