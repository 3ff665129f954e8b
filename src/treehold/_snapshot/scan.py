"""Reading some paths, or the whole tree, from the disk, and laying the result over the last known tree."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage
from treehold._disk.progress import ProgressHandler, ProgressMeter
from treehold._disk.walk import Walk
from treehold._errors import DeniedError, MountUnavailableError
from treehold._fs.protocol import FileSystem
from treehold._git.repository import Heads
from treehold._objects.entry import Entry
from treehold._paths.names import ROOT, outermost, parent, parts, split
from treehold._store.store import Store

if TYPE_CHECKING:
    from treehold._snapshot.watches import Watches

_NAMES_THAT_CHANGE_RULES = (".gitignore", ".git")


class Scan:
    """What one snapshot has read from the disk.

    `scan_paths` may be called several times, and what is read later overrides what was read earlier. The results
    are kept apart from the last known tree until `apply_to`, because other handles may change that tree meanwhile.

    Attributes:
        trees: Holds the objects that the scan has made. Its buffer has to be flushed before they are relied on.
        heads: The HEAD of each repository that is known.
        is_thorough: Whether it trusts neither the stat cache nor the objects in the store.
        found_absent_path: Whether one of the paths that were last asked for did not exist.
    """

    def __init__(
        self,
        filesystem: FileSystem,
        store: Store,
        new_coverage: Callable[[], Coverage],
        watches: "Watches | None",
        progress: ProgressHandler | None,
        *,
        thorough: bool,
        max_new_file_size: int | None,
        known_tree: Entry | None = None,
    ) -> None:
        """Prepare a scan. For a directory other than the root, `known_tree` stands for the last known tree."""
        self.trees = store.builder(repair=thorough)
        self.heads: Heads = {}
        self.is_thorough = thorough
        self.found_absent_path = False
        self._filesystem = filesystem
        self._store = store
        self._new_coverage = new_coverage
        self._watches = watches
        self._progress = progress
        self._max_new_file_size = max_new_file_size
        self._known_tree = known_tree
        self._results: list[dict[str, Entry | None]] = []

    def scan_paths(self, paths: Collection[str], *, polled: Coverage | None = None) -> None:
        """Read these paths and all that is beneath them, and then any more that the watches ask for.

        `polled` has read some repositories since the paths were reported, so they need not be read again.
        """
        while paths:
            paths = self._scan_once(paths, polled)
            polled = None

    def apply_to(self, tree: Entry) -> Entry:
        """Return a tree with every scanned path replaced by what was found there."""
        for result in self._results:
            tree = self.trees.graft(tree, result)
        return tree

    def _scan_once(self, paths: Collection[str], polled: Coverage | None) -> Collection[str]:
        """Read these paths with freshly loaded ignore rules, and return the paths that must be read too."""
        latest = self._known_tree or self._store.state.get().latest
        coverage = self._new_coverage()
        coverage.max_new_file_size = self._max_new_file_size
        if polled is not None:
            coverage.recent_git_rules = polled.git_rules
        disk = DiskCache(self._filesystem, self._store, coverage, self.trees)
        tops = outermost(self._widen(latest, paths))
        is_whole_tree = tops == [ROOT]

        expected_entries = sum(latest.totals) if latest.totals else None
        meter = ProgressMeter(self._progress if is_whole_tree else None, "scanning", expected_entries)
        walk = Walk(
            self._filesystem,
            self._store,
            coverage,
            self.trees,
            meter,
            use_stat_cache=not self.is_thorough,
            listener=self._watches,
        )
        scanned = {_load_subtree(disk, walk, top) for top in tops}
        meter.finish()

        self.found_absent_path = any(disk.seen.get(top) is None for top in tops)
        if is_whole_tree:
            self._results = [disk.seen]
            self.heads = coverage.heads()
        else:
            self._results.append(disk.seen)
            self.heads = self.heads | coverage.heads()
        if self._watches is None:
            return ()
        return self._watches.note_scanned(scanned, disk)

    def _widen(self, latest: Entry, paths: Collection[str]) -> set[str]:
        """Replace each path with a directory above it, where reading the path alone would not be enough.

        An ignore file bears on its whole directory. And one path says nothing of the rest of a directory that has
        never been listed.
        """
        if ROOT in paths or not latest.id:
            return {ROOT}
        unlisted_above: dict[str, str | None] = {}
        widened = set()
        for path in paths:
            directory, name = split(path)
            if directory not in unlisted_above:
                unlisted_above[directory] = self._outermost_unlisted(latest, directory)
            unlisted = unlisted_above[directory]
            if unlisted is not None:
                widened.add(unlisted)
            elif name in _NAMES_THAT_CHANGE_RULES:
                widened.add(directory)
            else:
                widened.add(path)
        return widened

    def _outermost_unlisted(self, latest: Entry, directory: str) -> str | None:
        """Return the first path from the root down to `directory` that is not a saved directory in `latest`."""
        entry: Entry | None = latest
        names = parts(directory)
        for depth, name in enumerate(names, 1):
            entry = self.trees.child(entry, name)
            if entry is None or not (entry.is_directory and entry.id):
                return "/".join(names[:depth])
        return None


def _load_subtree(disk: DiskCache, walk: Walk, path: str) -> str:
    """Read a path and all beneath it. Return that path, or the ancestor that had to be read in its stead."""
    while True:
        try:
            disk.load_subtree(path, walk)
            return path
        except MountUnavailableError:
            return path
        except DeniedError:
            if path == ROOT:
                raise
            # The parent cannot be searched. Reading it has it marked as unreadable.
            path = parent(path)
