"""A store's link to a workspace on a remote, and what has happened in the store since it was made."""

import msgspec

from treehold._context.context import Context
from treehold._disk.progress import ProgressMeter
from treehold._objects.entry import Entry
from treehold._remote.access import RemoteAccess
from treehold._remote.files.connection import Connection
from treehold._remote.files.format import Manifest, Pointer
from treehold._remote.old_content import fetching_old_content
from treehold._remote.pages import pages_of
from treehold._remote.rows import decode_state, kept_entries
from treehold._store.reachability import Reachability
from treehold._store.store import Store
from treehold._store.tables.history_rows import KEY_COLUMNS
from treehold._store.tables.records import RecordKind, RecordRow
from treehold._store.tables.remote import Link
from treehold._store.tables.scope import EVERYTHING
from treehold._store.tables.steps import StepKind

DEFAULT_NAME = "main"
REMOTE_LOCK = "remote"
"""Held by a push or a pull from start to end. It is taken before any other lock of the store."""

_MAX_EARLIER_NAMES = 100


def pointer_of(link: Link) -> Pointer:
    """Return the pointer that the link's name had."""
    return msgspec.msgpack.decode(link.pointer, type=Pointer)


def manifest_of(link: Link) -> Manifest:
    """Return the manifest that the link's name had."""
    return msgspec.msgpack.decode(link.manifest, type=Manifest)


def save_link(
    store: Store, connection: Connection, name: str, pointer: Pointer, manifest: Manifest, edition: int
) -> None:
    """Note that the store is now the same as a workspace on a remote."""
    old = store.remote.state().link
    earlier = {}
    if old is not None and old.remote_id == connection.config.id:
        earlier = {**old.earlier_revisions, old.name: pointer_of(old).revision}
        earlier.pop(name, None)
    link = Link(
        url=connection.url,
        remote_id=connection.config.id,
        name=name,
        pointer=msgspec.msgpack.encode(pointer),
        manifest=msgspec.msgpack.encode(manifest),
        tree=decode_state(manifest.state).tree,
        edition=edition,
        earlier_revisions=dict(list(earlier.items())[-_MAX_EARLIER_NAMES:]),
    )
    store.remote.update(link=link, upload=None)


def last_numbers(link: Link | None) -> dict[str, int]:
    """Return the last key that each table had given out when the link was made. With no link, they are 0."""
    tables = {} if link is None else manifest_of(link).tables
    return {table: tables[table].last_number if table in tables else 0 for table in KEY_COLUMNS}


def has_new_history(store: Store, link: Link | None) -> bool:
    """Return whether a step, a checkpoint, a draft or a conversation has come about since the link was made.

    Outside changes that belong to no step do not count, and nor does what compaction has dropped. Nor do the steps that
    a pull may drop: that of the pull before, those that changed nothing, and the rollback of an interrupted batch,
    which may have been a pull, unless it has the only copy of something.
    """
    rows = store.history_rows
    last = last_numbers(link)
    if any(rows.keys(table, after=last[table]) for table in ("checkpoints", "conversations")):
        return True
    if any(key <= last["transactions"] for key in rows.changed_keys("transactions")):
        return True
    if rows.keys("transactions", after=last["transactions"]):
        return True
    everything = store.with_scope(EVERYTHING)
    for record in everything.records.scan(last["records"], backward=False, with_superseded=True):
        if record.draft is not None or (record.step is not None and not _may_be_dropped(store, record)):
            return True
    steps = filter(None, map(store.steps.get, rows.keys("steps", after=last["steps"])))
    # With no link it is a clone, which must not take over a directory that is in use.
    return any(
        step.draft is not None
        or step.head_moves
        or any(step.git_changes.values())
        or (link is None and step.kind != StepKind.RECOVERY)
        for step in steps
    )


def _may_be_dropped(store: Store, record: RecordRow) -> bool:
    if record.kind == RecordKind.RECOVERY:
        return not record.rescued
    return record.kind == RecordKind.APPLY and not (
        record.changed or store.records.body(record.sequence).deltas
    )


def fetch_everything(context: Context, access: RemoteAccess, link: Link) -> None:
    """Store all the old content that was left on the link's remote. If there is none, the remote is not needed."""
    store = context.store
    entries: set[Entry] = {link.tree}
    for table in KEY_COLUMNS:
        for page in pages_of(table, store.history_rows.keys(table)):
            for row in store.history_rows.read(table, page.keys):
                entries.update(kept_entries(table, row))
    reached = list(Reachability(store).add(entries))
    if len(store.objects.present(reached)) == len(reached):
        return

    with fetching_old_content(link.url):
        fetcher = access.fetcher(access.connect(link.url, None))
        meter = ProgressMeter(context.resources.progress, "downloading")
        fetcher.fetch_or_follow(
            lambda: fetcher.fetch(fetcher.fetch_trees(store.trees, entries), meter), link.name
        )
        meter.finish()
