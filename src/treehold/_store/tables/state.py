"""What the store knows of a mount now: its identity, what to capture, and its last known tree."""

from collections.abc import Iterable

import msgspec

from treehold._objects.entry import UNSEEN, Entry
from treehold._paths.names import pack_names, unpack_names
from treehold._store.codec import pack, unpack
from treehold._store.database import Database

DEFAULT_MAX_FILE_SIZE = 100 << 20
_TOUCHED_KEPT = 1000


class CaptureOptions(msgspec.Struct, frozen=True):
    ignore: tuple[str, ...] = ()
    unignore: tuple[str, ...] = ()
    gitignore: bool = True
    max_file_size: int | None = DEFAULT_MAX_FILE_SIZE


class MountState(msgspec.Struct, frozen=True):
    identity: str | None = None
    location: str | None = None
    options: CaptureOptions = CaptureOptions()
    points: tuple[str, ...] = ()
    """Every mount that the store has had."""
    latest: Entry = UNSEEN
    ignored_sizes: Entry | None = msgspec.field(default=None, name="shadow")
    """The sizes of what was last seen beneath its omitted directories."""
    is_suspect: bool = False
    """Damage has been found, so the next walk trusts neither fingerprints nor stored objects."""
    gc_count: int = msgspec.field(default=0, name="sweeps")
    """How many compactions there have been. Objects may have gone at each."""
    gc_time: float = msgspec.field(default=0, name="swept_at")
    size_after_gc: int = msgspec.field(default=0, name="swept_size")
    dropped: dict[str, int] = {}
    """For each author ("" for none): the last record of a step that compaction has dropped."""


class StateTable:
    def __init__(self, database: Database, mount: str) -> None:
        self._database = database
        self._mount = mount.encode("utf-8", "backslashreplace").decode()
        self._decoded = "", MountState()

    def get(self) -> MountState:
        rows = self._database.query("SELECT state FROM mounts WHERE mount = ?", (self._mount,))
        text, decoded = rows[0][0] if rows else "", self._decoded
        if text != decoded[0]:
            decoded = self._decoded = text, unpack(text, MountState) if text else MountState()
        return decoded[1]

    def update(self, **fields: object) -> None:
        with self._database.transaction(durable=True):
            state = msgspec.structs.replace(self.get(), **fields)
            text = pack(state)
            self._database.execute("INSERT OR REPLACE INTO mounts VALUES (?, ?)", (self._mount, text))
            self._decoded = text, state

    def touch_position(self) -> int:
        """A place in the log of touched paths, for `touched_since`."""
        return int(self._database.query("SELECT coalesce(max(number), 0) FROM touched")[0][0])

    def touch(self, paths: Iterable[str]) -> None:
        """Tell the walks that are under way, in any process, that their view of these paths may be stale."""
        number = self._database.execute("INSERT INTO touched (paths) VALUES (?)", (pack_names(paths),))
        self._database.execute("DELETE FROM touched WHERE number <= ?", (number - _TOUCHED_KEPT,))

    def touched_since(self, mark: int) -> set[str] | None:
        """None if the log no longer reaches back so far."""
        rows = self._database.query("SELECT number, paths FROM touched WHERE number > ? ORDER BY 1", (mark,))
        if rows and rows[0][0] != mark + 1:
            return None
        return {path for _, paths in rows for path in unpack_names(paths)}
