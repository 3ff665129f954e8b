"""Projecting the rows of history for a remote, and recognising a row that comes back in its projected form."""

import contextlib
from typing import Any

import msgspec

from treehold._errors import CorruptStoreError
from treehold._objects.diff import diff_trees
from treehold._objects.entry import UNSEEN, Delta, Entry, ExclusionReason
from treehold._paths.names import ROOT
from treehold._remote.ignored import IgnoredPaths, is_of_ignored_file
from treehold._remote.rows import SHAPES, body_of, map_entries
from treehold._remote.upload import SET_ID_BITS, Uploader, withheld
from treehold._store.codec import pack, unpack
from treehold._store.reachability import entries_of_body, entries_of_row
from treehold._store.store import Store
from treehold._store.tables.checkpoints import CheckpointRow
from treehold._store.tables.history_rows import Row
from treehold._store.tables.records import Recording, RecordRow, decode_body, encode_body
from treehold._store.tables.steps import StepRow
from treehold._store.tables.transactions import TransactionRow


class RowProjector:
    """Makes the rows for one push, and uploads what they keep."""

    def __init__(self, uploader: Uploader, ignored: IgnoredPaths | None) -> None:
        """`ignored` is None if the remote has a key, so that ignored files are pushed too."""
        self._uploader = uploader
        self._ignored = ignored

    def project(self, table: str, row: Row) -> Row | None:
        """Return the row for the remote. An unnamed transaction ends with its process, and so has none."""
        if table not in SHAPES:
            return row
        value = unpack(row["data"], SHAPES[table])
        if isinstance(value, TransactionRow) and value.name is None:
            return None
        if isinstance(value, RecordRow):
            return row | {"body": self._project_body(value, row["body"])}
        if isinstance(value, TransactionRow):
            value.number = row["number"]
        if self._ignored is not None:
            self._strip_ignored(self._ignored, value)
        kept = set(entries_of_row(value))

        def project(entry: Entry) -> Entry:
            if entry in kept:
                return self._uploader.add_entry(entry, may_be_lost=not isinstance(value, TransactionRow))
            return (
                UNSEEN if entry.is_directory and isinstance(value, StepRow) else self._uploader.project(entry)
            )

        return row | {"data": pack(map_entries(value, project))}

    def _strip_ignored(self, ignored: IgnoredPaths, value: object) -> None:
        def strip(entry: Entry, draft: int | None, path: str = ROOT) -> Entry:
            return ignored.strip(path, entry, draft, self._uploader.can_read)

        if isinstance(value, CheckpointRow):
            value.tree = strip(value.tree, None)
        elif isinstance(value, StepRow):
            value.whole_before = None
            if value.recording == Recording.FULL:
                value.before = strip(value.before, value.draft)
                value.after = strip(value.after, value.draft)
        elif isinstance(value, TransactionRow):
            draft = value.scope.draft
            value.base = strip(value.base, draft)
            value.tree = strip(value.tree, draft)
            for conflict in value.conflicts:
                conflict.base = conflict.base and strip(conflict.base, draft, conflict.base_path)
                conflict.parent = conflict.parent and strip(conflict.parent, draft, conflict.parent_path)
                conflict.draft = conflict.draft and strip(conflict.draft, draft, conflict.draft_path)

    def _project_body(self, record: RecordRow, encoded: bytes) -> bytes:
        body = decode_body(encoded)
        projected = body._replace(deltas=[self._project_delta(record, delta) for delta in body.deltas])
        if record.recording == Recording.FULL:
            if self._uploader.find_lost(entries_of_body(projected)):
                projected = body._replace(
                    deltas=[self._project_delta(record, delta) for delta in body.deltas]
                )
            self._uploader.add_files(entries_of_body(projected))
        return encoded if projected == body else encode_body(projected)

    def _project_delta(self, record: RecordRow, delta: Delta) -> Delta:
        """Project both sides so that they differ as they did, by which undo knows what it cannot bring back."""
        path, old, new = delta
        is_ignored = is_of_ignored_file(record, delta)

        def project(side: Entry | None, mark: int) -> Entry | None:
            if side is None:
                return None
            if (
                self._ignored is not None
                and side.id
                and (is_ignored or self._ignored.has(path, side, record.draft))
            ):
                result = withheld(side)
            else:
                result = self._uploader.project(side)
            if result.is_saved or old is None or new is None:
                return result
            if (old.id, old.identity, old.modified) == (new.id, new.identity, new.modified):
                return result
            identity = str(mark) if delta.is_omitted_directory_replaced else ""
            is_modified = old.modified != new.modified or not side.is_directory
            return msgspec.structs.replace(result, identity=identity, modified=mark if is_modified else 0)

        return Delta(path, project(old, 1), project(new, 2))


class RowMerger:
    """Puts back in the rows from a remote what pushes have left out of this store's own.

    Otherwise a pull would drop from history what was never pushed, such as old versions of ignored files. It goes by
    what a row omits, and not by the ignore rules, which may have changed or be another machine's.
    """

    def __init__(self, store: Store, *, is_encrypted: bool) -> None:
        self._store = store
        self._is_encrypted = is_encrypted

    def merge(self, table: str, own: Row, incoming: Row) -> Row:
        """Return an incoming row, with this store's own version of each part that differs only by projection."""
        own_value = unpack(own["data"], SHAPES[table])
        value = unpack(incoming["data"], SHAPES[table])
        if getattr(own_value, "recording", None) != getattr(value, "recording", None):
            return incoming  # One side has dropped its content.
        if isinstance(value, RecordRow):
            is_same = self._is_projection(decode_body(own["body"]), body_of(incoming))
            return incoming | {"body": own["body"]} if is_same else incoming
        unchanged = {
            name
            for name in value.__struct_fields__
            if self._is_projection(getattr(own_value, name), getattr(value, name))
        }
        if isinstance(value, StepRow) and not self._is_encrypted:
            unchanged.add("whole_before")
        if isinstance(value, TransactionRow) and not unchanged >= {"base", "tree"}:
            return incoming  # Those two are compared with each other, so they must omit the same.
        merged = msgspec.structs.replace(value, **{name: getattr(own_value, name) for name in unchanged})
        return incoming if merged == value else incoming | {"data": pack(merged)}

    def _is_projection(self, own: Any, incoming: Any) -> bool:
        """Return whether two values are the same, but for what a push does to the entries in them."""
        if own == incoming or type(own) is not type(incoming):
            return bool(own == incoming)
        if isinstance(own, Entry):
            return self._is_projected_tree(own, incoming)
        if isinstance(own, msgspec.Struct):
            return self._is_projection(msgspec.structs.astuple(own), msgspec.structs.astuple(incoming))
        if isinstance(own, list | tuple):
            return len(own) == len(incoming) and all(map(self._is_projection, own, incoming))
        return False

    def _is_projected_tree(self, own: Entry, incoming: Entry) -> bool:
        if incoming == UNSEEN:
            return True
        if own.is_directory:
            known = self._store.remote.projections([own.id], is_encrypted=self._is_encrypted)
            if known.get(own.id) == incoming:
                return True
        with contextlib.suppress(CorruptStoreError):  # The remote may have freed a tree that was left there.
            return all(map(self._is_projected_entry, diff_trees(self._store.trees, own, incoming)))
        return False

    def _is_projected_entry(self, delta: Delta) -> bool:
        _, own, incoming = delta
        if own is None or incoming is None or own.kind is not incoming.kind:
            return False
        if (own.mode ^ incoming.mode) & ~SET_ID_BITS or (own.size != incoming.size and not own.is_directory):
            return False
        if incoming.is_saved:
            return (own.id, own.exclusion) == (incoming.id, incoming.exclusion)
        is_withheld = incoming.exclusion is ExclusionReason.IGNORED and not self._is_encrypted
        return is_withheld or not own.is_saved
