"""Giving back the space that deleted objects took up in blocks."""

from treehold._errors import CorruptStoreError, DiskFullError
from treehold._objects.blobs import Objects
from treehold._objects.rows import pack
from treehold._store.store import Store

_MIN_UNUSED_SHARE = 1 / 8
"""A block is written again once this much of its content is unused. Less is not worth the writing."""


def repack(store: Store) -> None:
    """Delete the unused blocks, rewrite those that are partly unused, and shrink the database.

    The gc lock must be held. Each block is replaced in one transaction, so an interruption loses nothing.
    """
    table = store.object_table
    blocks = table.block_usage()
    table.drop_blocks([block.number for block in blocks if not block.members])
    # This comes first as well as last, because on a full disk it makes the room that rewriting needs.
    store.database.shrink()
    sparse = [
        block for block in blocks if block.members and block.used_size <= block.size * (1 - _MIN_UNUSED_SHARE)
    ]
    if not sparse:
        return
    objects = Objects(table)
    for block in sparse:
        try:
            contents = {id: objects.read(id) for id in block.members}
        except CorruptStoreError:
            continue  # It stays as it is, for `verify` to report and for a checkpoint to repair.
        try:
            table.replace_block(block.number, *pack(contents))
        except DiskFullError:
            break  # The next compaction goes on from here.
    store.database.shrink()
