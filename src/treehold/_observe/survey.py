"""One observation: looks at some paths, or at the root, laid over the last known tree."""

from collections.abc import Callable, Collection, Iterable

from treehold._errors import DeniedError, MountUnavailableError
from treehold._fs.protocol import FileSystem
from treehold._observe.live import Live
from treehold._observe.progress import Meter, ProgressHandler
from treehold._observe.rules import Coverage
from treehold._observe.walk import Walk
from treehold._observe.watches import Watches
from treehold._paths.names import ROOT, outermost, parent, parts, split
from treehold._store.entries import Entry
from treehold._store.state import Heads
from treehold._store.store import Store

_RULE_NAMES = (".gitignore", ".git")


class Survey:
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
        self.trees = store.builder(mend=thorough)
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

    def look(self, paths: Collection[str]) -> None:
        """At these paths, and all beneath them."""
        while paths:
            latest, coverage = self._store.state.get().latest, self._coverage()
            coverage.room = self._room
            live = Live(self._filesystem, self._store, coverage, self.trees)
            tops = outermost(set(self._widened(latest, paths)))
            is_whole = tops == [ROOT]
            total = sum(latest.totals) if latest.totals else None
            meter = Meter(self._progress if is_whole else None, "scanning", total)
            walk = Walk(
                self._filesystem,
                self._store,
                coverage,
                self.trees,
                meter,
                trust=not self.is_thorough,
                witness=self._watches,
            )
            looked = {self._deep(live, walk, top) for top in tops}
            meter.finish()
            self.has_missed = any(live.seen.get(top) is None for top in tops)
            self._layers = [live.seen] if is_whole else [*self._layers, live.seen]
            self.heads = coverage.heads() if is_whole else self.heads | coverage.heads()
            paths = () if self._watches is None else self._watches.looked(looked, live)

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
    def _deep(live: Live, walk: Walk, path: str) -> str:
        while True:
            try:
                live.deep(path, walk)
                return path
            except MountUnavailableError:
                return path
            except DeniedError:
                if path == ROOT:
                    raise
                path = parent(path)  # which cannot be searched, and so will be omitted
