"""One observation: looks at some paths, or at the root, laid over the last known tree."""

from collections.abc import Callable, Collection, Iterable

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage
from treehold._disk.progress import ProgressHandler, ProgressMeter
from treehold._disk.walk import Walk
from treehold._errors import DeniedError, MountUnavailableError
from treehold._fs.protocol import FileSystem
from treehold._git.repository import Heads
from treehold._objects.entry import Entry
from treehold._paths.names import ROOT, outermost, parent, parts, split
from treehold._snapshot.watches import Watches
from treehold._store.store import Store

_RULE_NAMES = (".gitignore", ".git")


class Scan:
    def __init__(
        self,
        filesystem: FileSystem,
        store: Store,
        coverage: Callable[[], Coverage],
        watches: Watches | None,
        progress: ProgressHandler | None,
        *,
        thorough: bool,
        room: int | None,
    ) -> None:
        """A `thorough` one trusts neither fingerprints nor stored objects."""
        self.trees = store.builder(repair=thorough)
        self.heads: Heads = {}
        self.has_missed = False
        """Whether a path that it was to look at was gone."""
        self._filesystem = filesystem
        self._store = store
        self._coverage = coverage
        self._watches = watches
        self._progress = progress
        self.is_thorough = thorough
        self._room = room
        self._layers: list[dict[str, Entry | None]] = []

    def scan_paths(self, paths: Collection[str]) -> None:
        """At these paths, and all beneath them."""
        while paths:
            latest, coverage = self._store.state.get().latest, self._coverage()
            coverage.max_new_file_size = self._room
            disk = DiskCache(self._filesystem, self._store, coverage, self.trees)
            tops = outermost(set(self._widened(latest, paths)))
            is_whole = tops == [ROOT]
            total = sum(latest.totals) if latest.totals else None
            meter = ProgressMeter(self._progress if is_whole else None, "scanning", total)
            walk = Walk(
                self._filesystem,
                self._store,
                coverage,
                self.trees,
                meter,
                use_stat_cache=not self.is_thorough,
                listener=self._watches,
            )
            looked = {self._deep(disk, walk, top) for top in tops}
            meter.finish()
            self.has_missed = any(disk.seen.get(top) is None for top in tops)
            self._layers = [disk.seen] if is_whole else [*self._layers, disk.seen]
            self.heads = coverage.heads() if is_whole else self.heads | coverage.heads()
            paths = () if self._watches is None else self._watches.looked(looked, disk)

    def tree(self, latest: Entry) -> Entry:
        for layer in self._layers:
            latest = self.trees.graft(latest, layer)
        return latest

    def _widened(self, latest: Entry, paths: Collection[str]) -> Iterable[str]:
        """An ignore file bears on its whole directory; and one path says nothing of a directory never listed."""
        if ROOT in paths or not latest.id:
            return [ROOT]
        known: dict[str, str | None] = {}
        widened = []
        for path in paths:
            directory, name = split(path)
            if directory not in known:
                known[directory] = self._outermost_unlisted(latest, directory)
            widened.append(known[directory] or (directory if name in _RULE_NAMES else path))
        return widened

    def _outermost_unlisted(self, latest: Entry, directory: str) -> str | None:
        entry: Entry | None = latest
        names = parts(directory)
        for count, name in enumerate(names, 1):
            entry = self.trees.child(entry, name)
            if entry is None or not (entry.is_directory and entry.id):
                return "/".join(names[:count])
        return None

    @staticmethod
    def _deep(disk: DiskCache, walk: Walk, path: str) -> str:
        while True:
            try:
                disk.load_subtree(path, walk)
                return path
            except MountUnavailableError:
                return path
            except DeniedError:
                if path == ROOT:
                    raise
                path = parent(path)  # which cannot be searched, and so will be omitted
