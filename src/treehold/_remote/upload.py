"""Uploading the objects that a remote lacks, and projecting trees so that they do not depend on this machine.

The *projection* of an entry has no identity and no mtime, which only omitted entries have, and no setuid or setgid
bit on a file. Unless the remote is encrypted, ignored files whose content was saved become omitted.
"""

import contextlib
import stat
from collections.abc import Collection, Iterable, Mapping

from treehold._disk.progress import ProgressMeter
from treehold._errors import LimitError
from treehold._objects.blobs import in_batches, object_id
from treehold._objects.chunking import MAX_CHUNK_SIZE, cut
from treehold._objects.entry import Entry, ExclusionReason, Kind
from treehold._objects.tree import Tree
from treehold._remote.files.format import MAX_BLOCK_BYTES, BlockKind
from treehold._remote.files.packs import PackWriter
from treehold._remote.old_content import LostContentError
from treehold._store.store import Store
from treehold._store.tables.remote import UNPUBLISHED

SET_ID_BITS = stat.S_ISUID | stat.S_ISGID

_MAX_WHOLE_BYTES = 96 << 10
"""A larger object is cut into chunks, so that an edit uploads only those near it. No chunk is this large."""
_ALL_KINDS = tuple(BlockKind)
_TREE_KINDS = (BlockKind.TREE, BlockKind.CHUNKED_TREE)


class Uploader:
    """Adds objects to packs, unless they are in the edition of the catalog that this push builds on.

    Attributes:
        projections: The entries of the trees that were found to project to other trees, by the originals' ids.
        lost: The objects of old history that can be had from nowhere. Their entries become omitted.
    """

    def __init__(
        self,
        store: Store,
        writer: PackWriter,
        edition: int,
        meter: ProgressMeter,
        *,
        is_encrypted: bool,
    ) -> None:
        self.projections: dict[bytes, Entry] = {}
        self.lost: set[bytes] = set()
        self._is_encrypted = is_encrypted
        self._store = store
        self._writer = writer
        self._edition = edition
        self._meter = meter
        self._builder = store.builder()
        self._added: set[bytes] = set()
        # The projection of each tree that is on the remote, or in the packs, with all that is beneath it.
        self._finished: dict[bytes, Entry] = {}

    def project(self, entry: Entry) -> Entry:
        """Return the projection of an entry whose tree, if it has one, is not needed. Nothing is uploaded."""
        if not entry.id:
            is_portable = not (entry.identity or entry.modified)
            return (
                entry if is_portable else Entry(entry.kind, entry.mode, entry.size, exclusion=entry.exclusion)
            )
        if entry.exclusion is not None and not self._is_encrypted:
            return withheld(entry)
        if entry.id in self.lost:
            return Entry(entry.kind, entry.mode, entry.size, exclusion=ExclusionReason.UNREADABLE)
        if entry.mode & SET_ID_BITS and entry.kind is Kind.FILE:
            return entry.with_mode(entry.mode & ~SET_ID_BITS)
        return entry

    def was_sent(self, id: bytes) -> bool:
        """Return whether an earlier push has put an object on the remote."""
        return bool(self._store.remote.holding([id], (self._edition, UNPUBLISHED), _ALL_KINDS))

    def can_read(self, id: bytes) -> bool:
        """Return whether an object is in the store. It is fetched only if this push would have to upload it."""
        self._find_lost([id])
        return bool(self._store.objects.present([id]))

    def find_lost(self, entries: Iterable[Entry]) -> bool:
        """Fetch what has to be uploaded for some projected entries, and return whether any of it is lost."""
        ids = [entry.id for entry in entries if entry.id]
        self._find_lost(ids)
        return not self.lost.isdisjoint(ids)

    def add_entry(self, entry: Entry, *, may_be_lost: bool) -> Entry:
        """Upload the projection of an entry with all beneath it, and return it.

        Unless it `may_be_lost`, content that is missing is an error.
        """
        if may_be_lost:
            self.find_lost([self.project(entry)])
        entry = self.project(entry)
        if not (entry.is_directory and entry.id):
            self.add_files([entry])
            return entry
        self._add_tree(entry, may_be_lost=may_be_lost)
        return self._finished_entry(entry)

    def add_files(self, entries: Iterable[Entry]) -> None:
        """Upload the contents of projected files and links."""
        sizes = {entry.id: entry.size for entry in entries if entry.id}
        self._add_contents(sizes)
        self._meter.advance(len(sizes))

    def add_metadata(self, data: bytes) -> bytes:
        """Upload a page of history, or a value that is too large for its page, and return its id."""
        id = object_id(data)
        if self._unknown([id]):
            self._add_bytes(id, data, is_tree=False, is_metadata=True)
        return id

    def store_projections(self) -> None:
        """Put the projected trees in the store. A later pull merges from them."""
        self._builder.buffer.flush()

    def _find_lost(self, ids: list[bytes]) -> None:
        for id in self._unknown(set(ids) - self._store.objects.present(ids) - self.lost):
            with contextlib.suppress(LostContentError):
                if self._store.fallback.fetch(id):
                    continue
            self.lost.add(id)

    def _add_tree(self, top: Entry, *, may_be_lost: bool) -> None:
        """Upload trees after their children. There is no recursion, because a tree can be very deep."""
        self._find_finished([top])
        stack: list[tuple[Entry, Tree | None]] = [(top, None)]
        while stack:
            directory, projected = stack.pop()
            if directory.id in self._finished:
                continue
            if projected is not None:
                self._finish_tree(directory, projected)
                continue
            tree = self._store.trees.read(directory.id)
            entries = {name: self.project(entry) for name, entry in tree.entries.items()}
            if may_be_lost and self.find_lost(entries.values()):
                entries = {name: self.project(entry) for name, entry in entries.items()}
            subdirectories = [
                entry for entry in entries.values() if entry.id and entry.kind is Kind.DIRECTORY
            ]
            self.add_files(entry for entry in entries.values() if entry.kind is not Kind.DIRECTORY)
            self._find_finished(subdirectories)
            stack.append((directory, Tree(entries, tree.absent)))
            stack += [(entry, None) for entry in reversed(subdirectories)]

    def _find_finished(self, directories: list[Entry]) -> None:
        """Note the directories whose projections the remote has."""
        candidates = {entry.id: entry for entry in directories if entry.id not in self._finished}
        candidates |= self._store.remote.projections(list(candidates), is_encrypted=self._is_encrypted)
        known = self._trees_on_remote({entry.id for entry in candidates.values()})
        self._finished |= {id: entry for id, entry in candidates.items() if entry.id in known}

    def _finish_tree(self, directory: Entry, projected: Tree) -> None:
        for name, entry in projected.entries.items():
            if entry.id and entry.kind is Kind.DIRECTORY:
                projected.entries[name] = self._finished_entry(entry)
        is_same = projected.entries == self._store.trees.read(directory.id).entries
        result = directory if is_same else self._builder.write(projected, directory.mode)
        # What is lost may come back, and a later push must not go on omitting it.
        if not (is_same or self.lost):
            self.projections[directory.id] = result
        if result.id not in self._finished and (is_same or not self._trees_on_remote([result.id])):
            self._add_bytes(result.id, self._builder.buffer.read(result.id), is_tree=True, is_metadata=True)
        self._finished[directory.id] = self._finished[result.id] = result

    def _finished_entry(self, directory: Entry) -> Entry:
        tree = self._finished[directory.id]
        return Entry(Kind.DIRECTORY, directory.mode, tree.size, tree.id, directory.exclusion, tree.totals)

    def _trees_on_remote(self, ids: Collection[bytes]) -> set[bytes]:
        return self._store.remote.holding(ids, (self._edition,), _TREE_KINDS)

    def _unknown(self, ids: Iterable[bytes]) -> list[bytes]:
        """Return the ids whose bytes are neither on the remote nor in this push's packs."""
        new = [id for id in ids if id not in self._added]
        known = self._store.remote.holding(new, (self._edition, UNPUBLISHED), _ALL_KINDS)
        return [id for id in new if id not in known]

    def _add_contents(self, sizes: Mapping[bytes, int]) -> None:
        for batch in in_batches(self._unknown(sizes), sizes.__getitem__):
            contents = self._store.objects.read_small(batch)
            for id in batch:
                if id in contents:
                    self._add_bytes(id, contents[id], is_tree=False, is_metadata=False)
                else:
                    self._add_large(id, sizes[id])

    def _add_large(self, id: bytes, size: int) -> None:
        """Upload an object that the store has in chunks, or has yet to fetch."""
        objects = self._store.objects
        chunks = objects.load(id)
        if isinstance(chunks, bytes) or size <= _MAX_WHOLE_BYTES:
            self._add_bytes(id, objects.read(id), is_tree=False, is_metadata=False)
        elif max(length for _, length in chunks) > MAX_CHUNK_SIZE:  # Format 1 cut by position.
            self._add_chunked(id, objects.chunks(id), BlockKind.CHUNKED_CONTENT, is_metadata=False)
        else:
            # The store's own cuts serve, which spares hashing the content three times.
            self._add_contents(dict(chunks))
            self._add_chunk_list(id, [chunk_id for chunk_id, _ in chunks], BlockKind.CHUNKED_CONTENT)

    def _add_bytes(self, id: bytes, data: bytes, *, is_tree: bool, is_metadata: bool) -> None:
        if len(data) > _MAX_WHOLE_BYTES:
            kind = BlockKind.CHUNKED_TREE if is_tree else BlockKind.CHUNKED_CONTENT
            self._add_chunked(id, [data], kind, is_metadata=is_metadata)
        else:
            self._writer.add(
                id, data, BlockKind.TREE if is_tree else BlockKind.CONTENT, is_metadata=is_metadata
            )
            self._added.add(id)

    def _add_chunked(self, id: bytes, pieces: Iterable[bytes], kind: BlockKind, *, is_metadata: bool) -> None:
        chunk_ids = []
        for batch in in_batches(cut(pieces), len):
            batch_ids = list(map(object_id, batch))
            chunks = dict(zip(batch_ids, batch, strict=True))
            for chunk_id in self._unknown(chunks):
                self._add_bytes(chunk_id, chunks[chunk_id], is_tree=False, is_metadata=is_metadata)
            chunk_ids += batch_ids
        self._add_chunk_list(id, chunk_ids, kind)

    def _add_chunk_list(self, id: bytes, chunk_ids: list[bytes], kind: BlockKind) -> None:
        listing = b"".join(chunk_ids)
        if len(listing) > MAX_BLOCK_BYTES:
            raise LimitError("a file of more than about 16 GiB cannot be pushed.", hint="Ignore it.")
        self._writer.add(id, listing, kind, is_metadata=True)
        self._added.add(id)


def withheld(entry: Entry) -> Entry:
    """Return what stands for an ignored entry whose content is not pushed."""
    return Entry(entry.kind, entry.mode, entry.size, exclusion=ExclusionReason.IGNORED)
