"""The `mounts` and `touched` tables: the present state of the tree, and a short log of recently changed paths."""

from collections.abc import Iterable

import msgspec

from treehold._git.state import GitState
from treehold._objects.entry import UNSEEN, Entry, Kind
from treehold._paths.names import pack_names, unpack_names
from treehold._store.codec import pack, unpack
from treehold._store.database import Database

DEFAULT_MAX_FILE_SIZE = 100 << 20
DEFAULT_PROTECT_BUDGET = 1 << 30
_TOUCH_LOG_LENGTH = 1000


class CaptureOptions(msgspec.Struct, frozen=True):
    """Which of a mount's files are saved. They are stored, so that every process saves the same ones."""

    ignore: tuple[str, ...] = ()
    """More patterns to ignore."""
    unignore: tuple[str, ...] = ()
    """Patterns to save although other rules ignore them."""
    gitignore: bool = True
    """Whether git's ignore rules apply."""
    max_file_size: int | None = DEFAULT_MAX_FILE_SIZE
    """Larger files are omitted. None means that there is no limit."""
    inherited_ignore: tuple[str, ...] = ()
    """In a clone, the weakest ignore file. It has the paths that rules which were not pushed had ignored."""


class ProtectionOptions(msgspec.Struct, frozen=True):
    """Which ignored data a protected step saves. They are stored, so that every process saves the same."""

    budget: int = DEFAULT_PROTECT_BUDGET
    """How many bytes of it to save at most."""
    rebuildable: tuple[str, ...] = ()
    """More patterns of paths that a tool can make again."""


class ProtectedState(msgspec.Struct, frozen=True):
    """The ignored data as it was last seen. The package `_protect` explains the three trees."""

    inventory: Entry
    data: Entry
    tree: Entry
    """The whole tree."""
    options_digest: bytes
    """A hash of the options that it was made under."""
    rebuildable: tuple[str, ...]
    """The `rebuildable` option among those."""
    sequence: int = 0
    """The sequence number of the last record that `tree` accounts for."""
    saved_bytes: int = 0
    """The total size of the files that are saved in `data`."""
    is_over_budget: bool = False
    """Whether some file may be unsaved only for lack of budget."""
    ranked: bytes = b""
    """The id of the last inventory whose smallest files were saved."""
    resaved_bytes: dict[str, int] = {}
    """For each log that is growing, how much of its old content has been stored again."""
    git: dict[str, GitState] = {}
    """The branches, stashes and index of each repository."""

    def entries(self) -> list[Entry]:
        """Return entries for all the objects that it needs."""
        git_objects = [Entry(Kind.FILE, 0, id=id) for state in self.git.values() for id in state.objects]
        return [self.inventory, self.data, self.tree, *git_objects]


class MountState(msgspec.Struct, frozen=True):
    """What the store knows about a mount.

    The fields from `points` on are about the whole tree, and are used only in the root mount's row.
    """

    identity: str | None = None
    """The token by which the mount's root directory is recognised, or None if it has not been seen."""
    location: str | None = None
    """Where that directory was."""
    options: CaptureOptions = CaptureOptions()
    points: tuple[str, ...] = ()
    """Every mount point that the store has had."""
    latest: Entry = UNSEEN
    """The last known tree."""
    ignored_sizes: Entry | None = msgspec.field(default=None, name="shadow")
    """A tree of the sizes that were last seen beneath the omitted directories of `latest`."""
    is_suspect: bool = False
    """Whether damage has been found, so that the next scan must trust neither the stat cache nor the objects."""
    gc_count: int = msgspec.field(default=0, name="sweeps")
    """How many compactions there have been. Each may have deleted objects that no row named yet."""
    gc_time: float = msgspec.field(default=0, name="swept_at")
    """When the last compaction ran, in seconds since the epoch."""
    size_after_gc: int = msgspec.field(default=0, name="swept_size")
    """The size of the database after the last compaction."""
    dropped: dict[str, int] = {}
    """For each author ("" for none), the sequence number of their last change that compaction has dropped."""
    protection: ProtectionOptions = ProtectionOptions()
    protected: ProtectedState | None = None
    """None until a step has been protected."""


class StateTable:
    """One mount's state, and the touch log that all mounts share."""

    def __init__(self, database: Database, mount: str) -> None:
        self._database = database
        self._mount = mount.encode("utf-8", "backslashreplace").decode()
        # The JSON that was seen last, and its value. They are one tuple, so that threads never see a mixed pair.
        self._cached = ("", MountState())

    def get(self) -> MountState:
        """Return the state as it is in the database now, or the default state if none is stored."""
        rows = self._database.query("SELECT state FROM mounts WHERE mount = ?", (self._mount,))
        text = rows[0][0] if rows else ""
        cached_text, state = self._cached
        if text != cached_text:
            state = unpack(text, MountState) if text else MountState()
            self._cached = (text, state)
        return state

    def update(self, **fields: object) -> None:
        """Set some fields of the `MountState`, durably."""
        with self._database.transaction(durable=True):
            state = msgspec.structs.replace(self.get(), **fields)
            text = pack(state)
            self._database.execute("INSERT OR REPLACE INTO mounts VALUES (?, ?)", (self._mount, text))
            self._cached = (text, state)

    def touch_position(self) -> int:
        """Return the present end of the touch log, to pass to `touched_since` later."""
        return self._database.query_number("SELECT coalesce(max(number), 0) FROM touched")

    def touch(self, paths: Iterable[str]) -> None:
        """Log paths as changed, so that scans that are under way, in any process, read them again."""
        number = self._database.execute("INSERT INTO touched (paths) VALUES (?)", (pack_names(paths),))
        self._database.execute("DELETE FROM touched WHERE number <= ?", (number - _TOUCH_LOG_LENGTH,))

    def touched_since(self, position: int) -> set[str] | None:
        """Return the paths logged since a `touch_position`, or None if the log no longer goes back so far."""
        sql = "SELECT number, paths FROM touched WHERE number > ? ORDER BY number"
        rows = self._database.query(sql, (position,))
        if rows and rows[0][0] != position + 1:
            return None
        return {path for _, paths in rows for path in unpack_names(paths)}
