"""The history that a pull brings: fetching it, checking it, and putting it in place of the store's own."""

import contextlib
from collections.abc import Collection, Iterator, Mapping

from treehold._history.revisions import resolve_revision
from treehold._objects.entry import Entry
from treehold._remote.fetch import Fetcher
from treehold._remote.files.backend import damage_error
from treehold._remote.files.format import Manifest
from treehold._remote.link import last_numbers
from treehold._remote.pages import Page, compare_pages, large_values, pages_of, read_rows
from treehold._remote.projection import RowMerger
from treehold._remote.pull_step import PullStep
from treehold._remote.rows import check_row
from treehold._store.codec import unpack
from treehold._store.store import Store
from treehold._store.tables.history_rows import KEY_COLUMNS, Row
from treehold._store.tables.records import RecordBody, RecordRow
from treehold._store.tables.remote import Link
from treehold._store.tables.transactions import TransactionRow

_PROJECTED_TABLES = ("checkpoints", "steps", "records", "transactions", "conversations")


class IncomingHistory:
    """The pages in which a manifest differs from the store's link."""

    def __init__(self, store: Store, fetcher: Fetcher, manifest: Manifest, link: Link | None) -> None:
        """Download and check the pages. They wait in the store as objects that nothing refers to."""
        self._store = store
        self._fetcher = fetcher
        self._manifest = manifest
        self._old_numbers = last_numbers(link)
        self._changes = compare_pages(manifest, self._read_objects, store.remote.pages)
        self._pages: dict[Page, bytes | None] = {}
        self._merged: dict[tuple[str, int], Row] = {}
        self._add({Page(table, at): id for (table, level, at), id in self._changes.items() if level == 0})

    def add_pages_changed_here(self) -> None:
        """Take the remote's version of what compaction has changed here too. The write lock must be held.

        Otherwise a record could come back without its step, or a step without its records.
        """
        pages = {}
        for table in KEY_COLUMNS:
            for page in pages_of(table, self._store.history_rows.changed_keys(table)):
                if page not in self._pages:
                    known = self._store.remote.pages(table, 0, range(page.position, page.position + 1))
                    pages[page] = known.get(page.position)
        self._add(pages)

    def keep_withheld_parts(self, merger: RowMerger) -> None:
        """Put back in the incoming rows what this store's pushes left out of them. The write lock must be held."""
        self._merged = {}
        for page, id in self._pages.items():
            if id is None or page.table not in _PROJECTED_TABLES:
                continue
            column = KEY_COLUMNS[page.table]
            own = {row[column]: row for row in self._store.history_rows.read(page.table, page.keys)}
            for row in read_rows(page, self._store.objects.read(id), self._store.objects.read):
                key = row[column]
                if key in own and key <= self._old_numbers[page.table] and own[key] != row:
                    merged = merger.merge(page.table, own[key], row)
                    if merged != row:
                        self._merged[page.table, key] = merged

    def replaced_drafts(self) -> list[TransactionRow]:
        """Return the store's named drafts that this history ends, or gives other files."""
        incoming = {row["number"]: unpack(row["data"], TransactionRow) for row in self.rows("transactions")}
        replaced = []
        for own in self._store.transactions.all():
            [page] = pages_of("transactions", [own.number])
            new = incoming.get(own.number)
            if (
                own.name
                and page in self._pages
                and (new is None or (new.base, new.tree) != (own.base, own.tree))
            ):
                replaced.append(own)
        return replaced

    def _add(self, pages: Mapping[Page, bytes | None]) -> None:
        read = self._store.objects.read
        stored = {page: id for page, id in pages.items() if id is not None}
        self._fetcher.fetch(stored.values())
        self._fetcher.fetch(value for page, id in stored.items() for value in large_values(page, read(id)))
        columns = {table: self._store.history_rows.columns(table) for table in KEY_COLUMNS}
        for page, id in stored.items():
            for row in read_rows(page, read(id), read):
                check_row(page.table, row, columns[page.table])
        self._pages |= pages

    def rows(self, table: str) -> Iterator[Row]:
        """Yield the rows of a table that are in the changed pages, in order."""
        read = self._store.objects.read
        for page, id in sorted(self._pages.items()):
            if page.table == table and id is not None:
                for row in read_rows(page, read(id), read):
                    yield self._merged.get((table, row[KEY_COLUMNS[table]]), row)

    def new_steps(self) -> list[int]:
        """Return the numbers of the workspace's own steps that have been made since the link."""
        last = self._old_numbers["steps"]
        return [row["number"] for row in self.rows("steps") if row["number"] > last and "draft" not in row]

    def tree_of(self, revision: str) -> Entry:
        """Return the tree of a checkpoint or a step of this history, or raise `RevisionNotFoundError`."""
        with contextlib.closing(Store(None)) as scratch:
            with scratch.transaction():
                for table in ("checkpoints", "steps"):
                    scratch.history_rows.insert(table, self.rows(table))
            return resolve_revision(scratch, revision).tree

    def latest_steps(self) -> list[Row]:
        """Return the workspace's last outermost step, and those after it."""
        latest: list[Row] = []
        for row in self.rows("steps"):
            if "draft" not in row:
                if "parent" not in row:
                    latest = []
                latest.append(row)
        return latest

    def install(self, overtaken_paths: Collection[str], step: PullStep | None) -> set[str]:
        """Replace the store's history. The write lock must be held, and a database transaction be open.

        The store must have no new history, in the sense of `has_new_history`. Its new steps are dropped, and the
        records of its outside changes are put after the incoming history.

        Args:
            overtaken_paths: The paths that the pull changes. What those records say of them no longer fits.
            step: The pull's own step, which goes between the incoming history and those records.

        Returns:
            The paths that the records still tell of.
        """
        rows = self._store.history_rows
        last_record = self._store.records.last_lasting_sequence()
        own_records = self._take_own_records()
        self._store.steps.drop(rows.keys("steps", after=self._old_numbers["steps"]))
        for page in self._pages:
            rows.delete(page.table, page.keys)
        for table in KEY_COLUMNS:
            rows.insert(table, self.rows(table))
        first_keys = [page.keys.start for page in self._pages if page.table == "records"]
        first_record = min([self._old_numbers["records"] + 1, *first_keys])
        if rows.has_records_without_steps(first_record):
            raise damage_error("a record is part of a step that is missing")
        rows.forget_paths_from(first_record)
        rows.set_last_numbers({table: listed.last_number for table, listed in self._manifest.tables.items()})
        rows.start_logging()
        rows.forget_changes(rows.log_position())
        self._store.remote.set_pages(self._changes, replace_all=False)

        if step is not None:
            step.add()
        recorded: set[str] = set()
        for record, body in own_records:
            deltas = [delta for delta in body.deltas if delta.path not in overtaken_paths]
            if deltas:
                self._store.records.add(record, RecordBody(deltas, moves=[]))
                recorded.update(delta.path for delta in deltas)
        # An event stream waits for numbers above the last that it has seen.
        rows.set_last_numbers({"records": max(last_record, self._store.records.last_sequence())})
        return recorded

    def _take_own_records(self) -> list[tuple[RecordRow, RecordBody]]:
        records = self._store.records
        own = [
            (row, records.body(row.sequence))
            for row in records.scan(self._old_numbers["records"], backward=False)
        ]
        records.drop(self._store.history_rows.keys("records", after=self._old_numbers["records"]))
        return own

    def _read_objects(self, ids: list[bytes]) -> dict[bytes, bytes]:
        self._fetcher.fetch(ids)
        return {id: self._store.objects.read(id) for id in ids}
