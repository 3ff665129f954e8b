"""Recognising a push that has nothing to send.

It must leave the name as it is. Otherwise a machine that has made a step meanwhile would have diverged from it.
"""

from treehold._objects.diff import diff_trees
from treehold._objects.entry import Delta, Entry
from treehold._paths.names import ROOT
from treehold._remote.link import last_numbers
from treehold._remote.pull_step import provisional_step
from treehold._store.store import Store
from treehold._store.tables.history_rows import KEY_COLUMNS
from treehold._store.tables.remote import Link
from treehold._store.tables.scope import EVERYTHING


def is_idle(store: Store, link: Link, tree: Entry, *, is_encrypted: bool) -> bool:
    """Return whether all that is new since the link is a pull's step, and outside changes to what is not pushed."""

    def is_sent(side: Entry | None) -> bool:
        return side is not None and side.is_saved and (is_encrypted or side.exclusion is None)

    def matters(delta: Delta) -> bool:
        return delta.path != ROOT and (is_sent(delta.before) or is_sent(delta.after))

    last_record = last_numbers(link)["records"]
    changed = {table: store.history_rows.changed_keys(table) for table in KEY_COLUMNS}
    if set(changed.pop("steps")) - {provisional_step(store, link)}:
        return False
    if any(key <= last_record for key in changed.pop("records")) or any(changed.values()):
        return False
    records = store.with_scope(EVERYTHING).records
    for record in records.scan(last_record, backward=False, with_superseded=True):
        if record.step is not None or record.draft is not None:
            return False
        if any(map(matters, records.body(record.sequence).deltas)):
            return False
    return not any(map(matters, diff_trees(store.trees, link.tree, tree)))
