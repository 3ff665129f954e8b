"""Replacing the content of a bind-mounted file, which cannot be renamed and so is written over.

This is the one action that destroys before the commit. The old content is in the store by then, and a rollback writes
it back from there. Since the file alone cannot show who wrote what it holds, an empty *marker* file beside it tells
how far the action has come, by its name:

| Marker | The file holds | A rollback |
|---|---|---|
| None | Nothing of ours | Does nothing |
| `action.displaced` | Any mixture of the old and the new content | Writes over such a mixture |
| `action.temporary` | The new content | Writes over exactly that |

Anything else that a rollback finds in the file is another program's, and is left alone.
"""

import functools
from collections.abc import Callable

from treehold._disk.disk_cache import race_error
from treehold._fs.capabilities import backend_at, has_host_mounts
from treehold._fs.protocol import FileSystem, Reader
from treehold._objects.blobs import CHUNK_SIZE, Objects
from treehold._objects.entry import Entry, Kind, kind_of
from treehold._paths.names import parent
from treehold._store.tables.journal import Action
from treehold._writer.inspector import Inspector
from treehold._writer.stage import make_markers


class InPlaceReplacement:
    """Applies or rolls back one `REPLACE` action that is `in_place`. The caller syncs the marker's directory last."""

    def __init__(
        self, filesystem: FileSystem, objects: Objects, inspector: Inspector, action: Action
    ) -> None:
        assert action.before is not None and action.after is not None
        self._filesystem = filesystem
        self._objects = objects
        self._inspector = inspector
        self._path = action.path
        self._old = action.before
        self._new = action.after
        self._writing_marker = action.displaced
        self._written_marker = action.temporary

    def apply(self) -> None:
        """Give the file its new content.

        Raises:
            RaceError: Another program has changed the file, or has it open for writing. It was not written.
        """
        if self._filesystem.is_being_written(self._path):
            raise race_error(self._path)
        make_markers(self._filesystem, [self._writing_marker])
        if not self._write(self._new, over=functools.partial(self._is_exactly, self._old)):
            self._filesystem.remove(self._writing_marker)
            raise race_error(self._path)
        self._filesystem.rename(self._writing_marker, self._written_marker)

    def roll_back(self) -> bool:
        """Give the file its old content again. Return False if it was left alone, because somebody has changed it."""
        is_ours: Callable[[int, Reader], bool] = self._is_mixture
        if self._inspector.stat(self._written_marker):
            if not self._inspector.matches(self._path, self._new):
                return self._inspector.matches(self._path, self._old)
            self._filesystem.rename(self._written_marker, self._writing_marker)
            is_ours = functools.partial(self._is_exactly, self._new)
        elif not self._inspector.stat(self._writing_marker):
            return True

        found = self._inspector.stat(self._path)
        if found is None or kind_of(found.mode) is not Kind.FILE:
            is_restored = False
        elif self._inspector.matches(self._path, self._old):
            self._filesystem.sync(self._path)  # An earlier rollback may have stopped before it synced.
            is_restored = True
        else:
            # The marker may have got its name just now, or in an earlier rollback that stopped before it synced.
            self._filesystem.sync(parent(self._writing_marker))
            is_restored = self._write(self._old, over=is_ours)
        self._filesystem.remove(self._writing_marker)
        return is_restored

    def _write(self, entry: Entry, *, over: Callable[[int, Reader], bool]) -> bool:
        backend, inner_path = backend_at(self._filesystem, self._path)
        assert has_host_mounts(backend)
        return backend._overwrite(inner_path, self._objects.chunks(entry.id), over)

    def _is_exactly(self, entry: Entry, size: int, read: Reader) -> bool:
        return size == entry.size and all(
            read(offset, CHUNK_SIZE) == self._objects.read_range(entry.id, offset, CHUNK_SIZE)
            for offset in range(0, size, CHUNK_SIZE)
        )

    def _is_mixture(self, size: int, read: Reader) -> bool:
        """Return whether a write of either content over the other can have left a file like this when it stopped."""
        shorter, longer = sorted([self._old.size, self._new.size])
        if not shorter <= size <= longer:
            return False
        for offset in range(0, size, CHUNK_SIZE):
            found = read(offset, CHUNK_SIZE)
            # After a loss of power, the part by which a file was growing can read as zeros.
            old = self._objects.read_range(self._old.id, offset, len(found)).ljust(len(found), b"\0")
            new = self._objects.read_range(self._new.id, offset, len(found)).ljust(len(found), b"\0")
            if found not in (old, new) and any(
                byte not in pair for byte, *pair in zip(found, old, new, strict=True)
            ):
                return False
        return True
