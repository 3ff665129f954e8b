"""Keeping a change feed's watch on each covered directory, and polling for what no feed reports.

A feed watches directories, and reports a change under the name by which the file was opened. So it is blind to:

- A write through another hard link, which may be outside the watched tree. Files with several links are polled with
  `stat` at every scan. When a file gains a link, nothing is reported under its old name, so that takes a walk.
- A write by a program that opened the file under a name which has gone since. A file that is open for writing,
  although the feed has told of no write to it, is polled in the same manner.
- Changes inside `.git` or outside the root, which are not watched. Each repository's index, HEAD and configuration
  are polled, and so are the ignore files that lie there, and whether there is a repository at all.
"""

import contextlib
import functools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from stat import S_ISREG
from typing import NamedTuple

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage, try_stat
from treehold._disk.stat_cache import is_past_racy_window, racy_cutoff_ns
from treehold._errors import UnavailableError
from treehold._fs.capabilities import is_watchable, list_names
from treehold._fs.protocol import Feed, FeedThatTracksNames, FileSystem, Notice, Stat
from treehold._git.repository import Heads
from treehold._git.rules import GitRules
from treehold._objects.entry import Entry, ExclusionReason
from treehold._objects.tree import Trees
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, enclosing, is_temporary_name, join, relocate
from treehold._snapshot.dirty_set import DirtySet
from treehold._snapshot.watcher_ipc import NOT_WATCHED

WRITE_NOTICES = (Notice.WRITING, Notice.WRITTEN)

_IGNORED_REASONS = (ExclusionReason.IGNORED, ExclusionReason.KEPT_ASIDE)


class _PolledFile(NamedTuple):
    """A file that can be written without a notice, as it was when it was last scanned."""

    inode: int
    stat: Stat | None
    """None if the file was racily clean, so that an equal `stat` would prove nothing."""


class _RepositoryState(NamedTuple):
    """What bears on coverage where a repository may start, as it was last read. It is empty if none does."""

    rules_stamp: bytes = b""
    index_stamp: str = ""

    @classmethod
    def of(cls, rules: GitRules | None) -> "_RepositoryState":
        return cls() if rules is None else cls(rules.stamp, rules.repository.index_stamp)


class Watches:
    """The feeds of a workspace's mounts, and what has to be polled beside them.

    It is the listener of every walk that a tracked snapshot makes, which is how directories come to be watched.
    Only one thread may use it at a time, under the change tracker's lock. The exceptions are `walk_reasons` and
    `is_stopping`.

    Attributes:
        is_stopping: Set from any thread, to make the walk that is under way fail soon.
        notices: The last notice of each path that is about to be scanned.
    """

    def __init__(
        self, filesystem: FileSystem, layout: Layout, backends: Mapping[str, FileSystem], dirty_set: DirtySet
    ) -> None:
        """Watch the mounts in `backends`. Each feed is opened when a walk first reaches its mount."""
        self.is_stopping = False
        self.notices: Mapping[str, Notice] = {}
        self._filesystem = filesystem
        self._layout = layout
        self._backends = backends
        self._dirty_set = dirty_set
        self._feeds: dict[str, Feed] = {}
        self._open_failures: dict[str, str] = {}
        self._watched: set[str] = set()

        # What is polled.
        self._polled_files: dict[str, _PolledFile] = {}
        self._repositories: dict[str, _RepositoryState] = {}
        self._index_dependent: set[str] = set()

        # What walks have found since the last `note_scanned`. A candidate for polling has its `stat`, and
        # whether that is past the racy window.
        self._entered: set[str] = set()
        self._candidates: dict[str, tuple[Stat, bool]] = {}

    # The feeds

    def walk_reasons(self) -> dict[str, str]:
        """Return the mounts that have no trusted feed, and so have to be walked, each with the reason in words."""
        reasons = {}
        for point in self._layout.mount_points:
            feed = self._feeds.get(point)
            reason = feed.doubt if feed else self._open_failures.get(point, NOT_WATCHED)
            if reason:
                reasons[point] = reason
        return reasons

    def flush(self) -> None:
        """Have each feed put every change that has finished into the dirty set."""
        for point, feed in list(self._feeds.items()):
            try:
                feed.flush()
            except OSError:
                self._dirty_set.put(point, Notice.LOST)

    def begin_scan(self, *, may_walk: bool) -> set[str]:
        """Tell the feeds that the paths which they named are about to be scanned, and return the mounts to walk.

        In those a name came and went unseen. It may have been a hard link, through which another file was written.
        """
        return {
            point
            for point, feed in self._feeds.items()
            if isinstance(feed, FeedThatTracksNames) and feed.begin_scan(may_walk=may_walk)
        }

    def end_scan(self) -> None:
        """Flush the feeds, and tell them that the scan has ended."""
        self.flush()
        for feed in self._feeds.values():
            if isinstance(feed, FeedThatTracksNames):
                feed.end_scan()

    def close(self) -> None:
        """Close every feed."""
        while self._feeds:
            _, feed = self._feeds.popitem()
            feed.close()

    def watch_beneath(self, top: str, coverage: Coverage) -> None:
        """Watch a new directory and the covered ones beneath it now, ahead of the scan that will read them.

        Writes in them then give notices, by which that scan can tell which files are still being saved.
        """
        stack = [top]
        while stack and not self.is_stopping:
            directory = stack.pop()
            if not coverage.status_of(directory, is_directory=True).is_covered:
                continue
            self._watch(directory)
            with contextlib.suppress(OSError):
                for name, is_directory in list_names(self._filesystem, directory).items():
                    if is_directory and not is_temporary_name(name):
                        stack.append(join(directory, name))

    def _watch(self, directory: str) -> None:
        self._watched.add(directory)
        point = self._layout.mount_of(directory)
        if directory in self._backends and directory not in self._feeds:
            self._open_feed(directory)
        if point in self._feeds:
            self._feeds[point].watch(relocate(directory, point, ROOT))

    def _unwatch(self, directory: str) -> None:
        self._watched.discard(directory)
        point = self._layout.mount_of(directory)
        if point in self._feeds:
            self._feeds[point].unwatch(relocate(directory, point, ROOT))

    def _open_feed(self, point: str) -> None:
        backend = self._backends[point]
        if not is_watchable(backend):
            self._open_failures[point] = "its backend has no change feed"
            return
        try:
            self._feeds[point] = backend.open_feed(functools.partial(self._on_notice, point))
        except OSError as error:
            self._open_failures[point] = f"its change feed could not be started: {error.strerror or error}"

    def _on_notice(self, point: str, path_in_mount: str, notice: Notice) -> None:
        path = point if path_in_mount == ROOT else join(point, path_in_mount)
        self._dirty_set.put(path, notice)

    # Following a scan

    def before_listing(self, directory: str) -> None:
        """Watch a directory that a walk is about to list, so that no change falls between the two."""
        if self.is_stopping:
            raise UnavailableError("the workspace is closed.")
        self._entered.add(directory)
        self._watch(directory)

    def after_listing(self, directory: str, listing: Mapping[str, Stat], cutoff_ns: int) -> None:
        """Note the files of a listing that may have to be polled. This runs for every file, so it does no I/O."""
        for name, stat in listing.items():
            if S_ISREG(stat.mode):
                path = join(directory, name)
                is_old = is_past_racy_window(stat, cutoff_ns)
                if stat.links > 1 or not is_old or path in self._polled_files or path in self.notices:
                    self._candidates[path] = (stat, is_old)

    def note_scanned(self, tops: Collection[str], disk: DiskCache) -> set[str]:
        """Update what is watched and polled, after a scan of `tops` and all beneath them.

        Return the mounts that have to be walked as well.
        """
        self._forget_unentered(tops)
        self._index_dependent |= disk.coverage.index_dependent
        for path, rules in disk.coverage.git_rules.items():
            if path not in self._repositories:
                self._repositories[path] = _RepositoryState.of(rules)
        return self._update_polled_files(tops, disk)

    def _forget_unentered(self, tops: Collection[str]) -> None:
        """Stop watching the directories beneath `tops` that the scan did not enter: they are gone or ignored.

        What was known about git beneath `tops` is dropped too, for the scan's own findings to replace.
        """
        entered = self._entered
        self._entered = set()
        prefixes = tuple("" if top == ROOT else top + "/" for top in tops if top in self._watched)
        if not prefixes:
            return
        rescanned = {directory for directory in self._watched if (directory + "/").startswith(prefixes)}
        for directory in rescanned - entered:
            self._unwatch(directory)
        self._index_dependent -= rescanned
        self._repositories = {
            path: state for path, state in self._repositories.items() if path not in rescanned
        }

    def _update_polled_files(self, tops: Collection[str], disk: DiskCache) -> set[str]:
        """Decide anew which files beneath `tops` are polled. Return the mounts to walk to find their other links."""
        candidates = self._candidates
        self._candidates = {}
        for path in tops:  # a top that is a file was in no listing
            stat = disk.stats.get(path)
            if stat is not None and S_ISREG(stat.mode):
                candidates[path] = (stat, is_past_racy_window(stat, racy_cutoff_ns(self._filesystem, path)))

        known_inodes = {polled.inode for polled in self._polled_files.values()}
        polled_files = {
            path: polled for path, polled in self._polled_files.items() if not enclosing(path, tops)
        }
        found: dict[str, Stat] = {}
        for path, (stat, is_old) in candidates.items():
            if self._may_have_other_name(path, stat):
                found[path] = stat
                polled_files[path] = _PolledFile(stat.inode, stat if is_old else None)
        self._polled_files = polled_files

        # A file that gains a link is not announced under its old name, and only a walk can find that name.
        links_found = Counter(stat.inode for stat in found.values())
        mounts_to_walk = set()
        for path, stat in found.items():
            if stat.inode not in known_inodes and links_found[stat.inode] < stat.links:
                point = self._layout.mount_of(path) or ROOT
                if not enclosing(point, tops):
                    mounts_to_walk.add(point)
        return mounts_to_walk

    def _may_have_other_name(self, path: str, stat: Stat) -> bool:
        """Return whether writes to a file may be announced under another name, even one that has gone."""
        if stat.links > 1:
            return True
        if self.notices.get(path) in WRITE_NOTICES:
            return False
        with contextlib.suppress(OSError):
            if self._filesystem.is_being_written(path):
                return True
        # Such a writer may have written and closed the file since it was listed.
        return try_stat(self._filesystem, path) != stat

    # Polling

    @property
    def polled_paths(self) -> Collection[str]:
        """The files that can be written without a notice. Every file that was seen with several links is one."""
        return self._polled_files.keys()

    def find_unannounced_changes(
        self, trees: Trees, latest: Entry, coverage: Coverage
    ) -> tuple[set[str], Heads]:
        """Return the paths that may have changed without a notice, and the HEAD of each repository."""
        paths = {
            path
            for path, polled in self._polled_files.items()
            if polled.stat is None or try_stat(self._filesystem, path) != polled.stat
        }
        for path, state in self._repositories.items():
            current = _RepositoryState.of(coverage.git_rules_at(path))
            if current.rules_stamp != state.rules_stamp:
                paths.add(path)
            elif current != state:
                paths.update(self._paths_changed_by_index(trees, latest, coverage, path))
                self._repositories[path] = current
        return paths, coverage.heads()

    def _paths_changed_by_index(
        self, trees: Trees, latest: Entry, coverage: Coverage, repository: str
    ) -> Iterator[str]:
        """Yield the paths that a repository's new index has made covered or ignored.

        git rewrites its index all the time, and that seldom changes what is covered, so it must not cost a walk.
        """
        repositories = {path for path, state in self._repositories.items() if state.rules_stamp}
        for directory in self._index_dependent:
            if enclosing(directory, repositories) != repository:
                continue
            known = trees.lookup(latest, directory)
            if known is None or not known.is_directory or not known.id:
                continue
            for name, entry in trees.read(known.id).entries.items():
                path = join(directory, name)
                is_ignored = not coverage.status_of(path, entry.is_directory).is_covered
                was_ignored = entry.exclusion in _IGNORED_REASONS
                if not entry.is_internal and is_ignored != was_ignored:
                    yield path
