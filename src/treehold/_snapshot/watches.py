"""Keeping a feed on each covered directory, and checking by hand what no feed tells of."""

import contextlib
import functools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from stat import S_ISREG

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage
from treehold._disk.stat_cache import is_past_racy_window, racy_cutoff_ns
from treehold._errors import UnavailableError
from treehold._fs.capabilities import list_names
from treehold._fs.protocol import Feed, FeedThatTracksNames, FileSystem, Notice, Stat, WatchableFileSystem
from treehold._git.repository import Heads, Repository
from treehold._objects.entry import Entry, ExclusionReason
from treehold._objects.tree import Trees
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, enclosing, is_temporary_name, join, relocate
from treehold._snapshot.dirty_set import DirtySet

NOT_WATCHED = "it is not watched"
_HIDDEN = (ExclusionReason.IGNORED, ExclusionReason.KEPT_ASIDE)


class Watches:
    """For one thread at a time, but for `doubts`."""

    def __init__(
        self, filesystem: FileSystem, layout: Layout, backends: Mapping[str, FileSystem], dirty_set: DirtySet
    ) -> None:
        """`backends` are those of the mounts that are to be watched."""
        self.is_stopping = False
        self.heard: Mapping[str, Notice] = {}
        """The last notice of each path that is about to be looked at."""
        self._filesystem = filesystem
        self._layout = layout
        self._backends = backends
        self._dirty_set = dirty_set
        self._feeds: dict[str, Feed] = {}
        self._failures: dict[str, str] = {}
        self._directories: set[str] = set()
        self._asked_index: set[str] = set()
        self._repositories: dict[str, tuple[bytes, str]] = {}
        # A write through another name makes no notice here. None: the fingerprint is too recent to vouch.
        self._linked: dict[str, tuple[int, Stat | None]] = {}
        self._entered: set[str] = set()
        self._candidates: dict[str, tuple[Stat, bool]] = {}

    def walk_reasons(self) -> dict[str, str]:
        """Why each mount that has to be walked has to be."""
        found = {
            point: feed.doubt if (feed := self._feeds.get(point)) else self._failures.get(point, NOT_WATCHED)
            for point in self._layout.mount_points
        }
        return {point: doubt for point, doubt in found.items() if doubt}

    def flush(self) -> None:
        for point, feed in list(self._feeds.items()):
            try:
                feed.flush()
            except OSError:
                self._dirty_set.put(point, Notice.LOST)

    def begin_scan(self, *, may_walk: bool) -> set[str]:
        """The mounts to be walked because a name, which may have been a hard link, came and went unseen."""
        return {
            point
            for point, feed in self._feeds.items()
            if isinstance(feed, FeedThatTracksNames) and feed.begin_scan(may_walk=may_walk)
        }

    def end_scan(self) -> None:
        self.flush()
        for feed in self._feeds.values():
            if isinstance(feed, FeedThatTracksNames):
                feed.end_scan()

    def close(self) -> None:
        while self._feeds:
            self._feeds.popitem()[1].close()

    def before_listing(self, directory: str) -> None:
        if self.is_stopping:
            raise UnavailableError("the workspace is closed.")
        self._entered.add(directory)
        self._watch(directory)

    def after_listing(self, directory: str, listing: Mapping[str, Stat], settled: int) -> None:
        for name, found in listing.items():
            if S_ISREG(found.mode):
                path, is_old = join(directory, name), is_past_racy_window(found, settled)
                if found.links > 1 or not is_old or path in self._linked or path in self.heard:
                    self._candidates[path] = found, is_old

    def watch_beneath(self, directory: str, coverage: Coverage) -> None:
        """Watch a new directory at once, so that the writes in it are heard before anything is read."""
        waiting = [directory]
        while waiting and not self.is_stopping:
            if coverage.status_of(path := waiting.pop(), True).is_covered:
                self._watch(path)
                with contextlib.suppress(OSError):
                    names = list_names(self._filesystem, path).items()
                    waiting += [
                        join(path, name)
                        for name, is_directory in names
                        if is_directory and not is_temporary_name(name)
                    ]

    def looked(self, tops: Collection[str], disk: DiskCache) -> set[str]:
        """Take note of a look at `tops` and all beneath them. Returns what must be looked at too."""
        entered, self._entered = self._entered, set()
        if prefixes := tuple("" if top == ROOT else top + "/" for top in tops if top in self._directories):
            beneath = {each for each in self._directories if (each + "/").startswith(prefixes)}
            for directory in beneath - entered:
                self._unwatch(directory)
            self._asked_index -= beneath
            self._repositories = {
                path: seen for path, seen in self._repositories.items() if path not in beneath
            }
        self._asked_index |= disk.coverage.asked_index
        for path, repository in disk.coverage.repositories.items():
            self._repositories.setdefault(path, (repository.exclude, repository.index_stamp))
        return self._note_links(tops, disk)

    def unannounced(self, trees: Trees, latest: Entry, coverage: Coverage) -> tuple[set[str], Heads]:
        """The paths that may have changed without notice; and HEAD of each repository."""
        paths = {
            path for path, (_, known) in self._linked.items() if known is None or self._stat(path) != known
        }
        heads = {}
        for path, (exclude, stamp) in self._repositories.items():
            repository = Repository(self._filesystem, path)
            if repository.exclude != exclude:
                paths.add(path)
            elif repository.index_stamp != stamp:
                paths.update(self._rejudged(trees, latest, coverage, path))
                self._repositories[path] = exclude, repository.index_stamp
            if head := repository.head():
                heads[path] = head
        return paths, heads

    def _rejudged(self, trees: Trees, latest: Entry, coverage: Coverage, repository: str) -> Iterator[str]:
        """git rewrites its index all the time, and that seldom changes what is covered."""
        for directory in self._asked_index:
            if enclosing(directory, self._repositories) == repository and (
                known := trees.lookup(latest, directory)
            ):
                for name, entry in (
                    trees.read(known.id).entries.items() if known.is_directory and known.id else ()
                ):
                    is_covered = coverage.status_of(
                        path := join(directory, name), entry.is_directory
                    ).is_covered
                    if not entry.is_internal and is_covered == (entry.exclusion in _HIDDEN):
                        yield path

    def _note_links(self, tops: Collection[str], disk: DiskCache) -> set[str]:
        candidates, self._candidates = self._candidates, {}
        for path in tops:
            if (found := disk.stats.get(path)) and S_ISREG(found.mode):
                candidates[path] = found, is_past_racy_window(found, racy_cutoff_ns(self._filesystem, path))
        fresh = {path: seen for path, seen in candidates.items() if self._has_other_name(path, seen[0])}
        known = {inode for inode, _ in self._linked.values()}
        self._linked = {path: seen for path, seen in self._linked.items() if not enclosing(path, tops)}
        self._linked |= {
            path: (found.inode, found if is_old else None) for path, (found, is_old) in fresh.items()
        }
        # A file that gains a name is not announced under its old one, and only a walk can find that.
        names = Counter(found.inode for found, _ in fresh.values())
        foreign_files = (
            path
            for path, (found, _) in fresh.items()
            if found.inode not in known and names[found.inode] < found.links
        )
        return {
            point
            for path in foreign_files
            if not enclosing(point := self._layout.mount_of(path) or ROOT, tops)
        }

    def _has_other_name(self, path: str, found: Stat) -> bool:
        """A file that was opened under a name that has gone is still announced under that one."""
        if found.links > 1:
            return True
        if self.heard.get(path) in (Notice.WRITING, Notice.WRITTEN):
            return False
        with contextlib.suppress(OSError):
            if self._filesystem.is_being_written(path):
                return True
        return self._stat(path) != found

    def _watch(self, directory: str) -> None:
        self._directories.add(directory)
        point = self._layout.mount_of(directory)
        if directory in self._backends and directory not in self._feeds:
            self._open(directory)
        if point in self._feeds:
            self._feeds[point].watch(relocate(directory, point, ROOT))

    def _unwatch(self, directory: str) -> None:
        self._directories.discard(directory)
        if (point := self._layout.mount_of(directory)) in self._feeds:
            self._feeds[point].unwatch(relocate(directory, point, ROOT))

    def _open(self, point: str) -> None:
        backend = self._backends[point]
        try:
            if not isinstance(backend, WatchableFileSystem):
                self._failures[point] = "its backend has no change feed"
            else:
                self._feeds[point] = backend.open_feed(functools.partial(self._notify, point))
        except OSError as error:
            self._failures[point] = f"its change feed could not be started: {error.strerror or error}"

    def _notify(self, point: str, path: str, notice: Notice) -> None:
        self._dirty_set.put(point if path == ROOT else join(point, path), notice)

    def _stat(self, path: str) -> Stat | None:
        try:
            return self._filesystem.stat(path)
        except OSError:
            return None
