"""Listing the entries that a batch brings into the tree, and reading their content from the store."""

import contextlib
import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

from treehold._errors import CorruptStoreError
from treehold._objects.blobs import Objects, in_batches
from treehold._objects.diff import flatten
from treehold._objects.entry import Entry
from treehold._objects.tree import Trees
from treehold._store.tables.journal import Action, Op
from treehold._tracing import in_context

_BATCHES_AHEAD = 2


class NewEntry(NamedTuple):
    """An entry that an action brings into the tree."""

    action: Action
    path: str
    """Where it will be after the batch."""
    entry: Entry
    """For a directory, this is shallow."""


def list_new_entries(trees: Trees, actions: Iterable[Action]) -> list[NewEntry]:
    """Return the entries that some actions bring, parents first."""
    # Neighbouring paths share their blocks in the store, so this order is the quickest to read.
    return [
        NewEntry(action, path, entry)
        for action in sorted(actions, key=lambda action: action.path)
        if action.after is not None and action.op in (Op.CREATE, Op.REPLACE)
        for path, entry in flatten(trees, action.after, action.path)
    ]


def with_content(
    objects: Objects, entries: Iterable[NewEntry], *, read_ahead: bool = False
) -> Generator[tuple[NewEntry, Iterable[bytes]], None, None]:
    """Yield each entry with the chunks of its content. Only a few megabytes are in memory at a time.

    If the content is missing from the store, or is damaged, going through the chunks raises `CorruptStoreError`.

    With `read_ahead`, a thread reads the next contents while the caller uses these. A write buffer must have been
    flushed, and no database transaction may be open. Close the generator to end the thread.
    """
    unread = deque(in_batches(entries, lambda new: new.entry.size))
    if read_ahead:
        # An executor refuses work once the main thread has ended, as in an `atexit` function.
        with contextlib.suppress(RuntimeError):
            yield from _read_in_thread(objects, unread)
    for batch in unread:
        yield from _read_batch(objects, batch)


def check_content(trees: Trees, actions: Iterable[Action]) -> None:
    """Raise `CorruptStoreError` unless all the content that some actions bring can be read."""
    entries = [new for new in list_new_entries(trees, actions) if new.entry.id]
    for _, chunks in with_content(trees.objects, entries):
        for _ in chunks:
            pass


def _read_in_thread(
    objects: Objects, unread: deque[list[NewEntry]]
) -> Iterator[tuple[NewEntry, Iterable[bytes]]]:
    """Yield the contents of some batches. Each is taken out of `unread` only when it has been read."""
    from concurrent.futures import Future, ThreadPoolExecutor

    reads: deque[Future[list[tuple[NewEntry, Iterable[bytes]]]]] = deque()
    with ThreadPoolExecutor(1, thread_name_prefix="treehold-read") as pool:
        while unread:
            for batch in itertools.islice(unread, len(reads), _BATCHES_AHEAD + 1):
                reads.append(pool.submit(in_context(_read_batch), objects, batch))
            contents = reads.popleft().result()
            unread.popleft()
            yield from contents


def _read_batch(objects: Objects, batch: list[NewEntry]) -> list[tuple[NewEntry, Iterable[bytes]]]:
    """Read the small contents of some entries at once. Any other is read when its chunks are gone through."""
    try:
        contents = objects.read_small({new.entry.id for new in batch if new.entry.id})
    except CorruptStoreError:
        contents = {}  # Reading them one by one finds the path to name.
    return [
        (new, [contents[new.entry.id]] if new.entry.id in contents else _read_chunks(objects, new))
        for new in batch
    ]


def _read_chunks(objects: Objects, new: NewEntry) -> Iterator[bytes]:
    try:
        yield from objects.chunks(new.entry.id)
    except CorruptStoreError:
        raise CorruptStoreError(
            "its saved content is missing or damaged. Nothing was written.",
            path=new.path,
            hint="Name the other paths to bring back those alone.",
        ) from None
