"""Finding in history the ignored data that protected steps saved, which no revision's own tree has."""

from collections.abc import Collection

import msgspec

from treehold._history.revisions import ResolvedRevision, find_step
from treehold._objects.diff import compose_deltas
from treehold._objects.entry import Delta, Entry, Move
from treehold._paths.names import enclosing
from treehold._results.skipped import Reason, skip_reasons
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, RecordKind


class DataChanges(msgspec.Struct, frozen=True):
    """What protected steps did to ignored data between two revisions, net of undos."""

    deltas: list[Delta]
    moves: list[Move]

    def added_to(
        self, tree_deltas: list[Delta], tops: Collection[str]
    ) -> tuple[list[Delta], dict[str, Reason]]:
        """Add these changes, at or beneath `tops`, to those between two trees. Also return what is skipped."""
        known = {delta.path for delta in tree_deltas if delta.is_known}
        own = [delta for delta in self.deltas if delta.path not in known and enclosing(delta.path, tops)]
        explained = {delta.path for delta in own}
        others = [delta for delta in tree_deltas if delta.path not in explained]
        ignored = [delta for delta in own if delta.is_kept_aside or not delta.is_known]
        return others + ignored, skip_reasons(others, None) | skip_reasons(ignored, self.moves)


def data_changes(store: Store, after: int, through: int | None) -> DataChanges:
    """Return the changes to data in the records with `after < sequence <= through`. None means up to now."""
    bodies: list[RecordBody] = []
    if store.state.get().protected is not None:
        for row in store.records.scan(after, None if through is None else through + 1, backward=False):
            # Once data has changed, treehold's own writes may have changed it back.
            if row.has_data or (bodies and row.kind != RecordKind.OUTSIDE):
                bodies.append(store.records.body(row.sequence))
    deltas = compose_deltas(body.deltas for body in bodies)
    return DataChanges(deltas, [move for body in bodies for move in body.moves])


def whole_tree(store: Store, revision: ResolvedRevision) -> Entry | None:
    """Return a revision's tree with the ignored data in it. Only the start of a protected step has one."""
    if not revision.name.endswith("^"):
        return None
    return find_step(store, revision.name.removesuffix("^")).whole_before


def tree_for_path(store: Store, revision: ResolvedRevision, path: str) -> Entry:
    """Return the tree in which to read a path at a revision: the one with the data, if the plain one omits it."""
    entry = store.trees.lookup(revision.tree, path)
    if entry is None or entry.is_saved:
        return revision.tree
    return whole_tree(store, revision) or revision.tree
