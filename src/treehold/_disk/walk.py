"""The walk: one `stat` for each entry, and a read only where a fingerprint has changed."""

from collections.abc import Container, Generator
from stat import S_IMODE
from typing import Protocol

from treehold._disk.capture import Capture
from treehold._disk.ignore_rules import Coverage, DirectoryRules, IgnoreStatus
from treehold._disk.progress import ProgressMeter
from treehold._disk.stat_cache import cached_entries, encode_listing, is_cacheable, racy_cutoff_ns
from treehold._errors import MountUnavailableError, TreeholdError
from treehold._fs.capabilities import working_in
from treehold._fs.errors import GONE_ERRNOS, RESOURCE_ERRNOS, stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.entry import UNAVAILABLE, Entry, ExclusionReason
from treehold._objects.tree import Tree, TreeBuilder
from treehold._paths.names import ROOT, TEMPORARY_PREFIX, is_temporary_name, join, pack_names, unpack_names
from treehold._store.store import Store
from treehold._store.tables.stat_cache import StatCacheRow, decode_stat_cache_row

_Visit = Generator["_Visit", Entry | None, Entry | None]
"""Yields a visit for each subdirectory and is sent its entry, so that depth costs no Python stack."""

_Listing = dict[str, Stat]
_TEMPORARY = TEMPORARY_PREFIX.encode()
_UNSETTLED = Stat(0, -1, 0, 0, 0)
_INDEX_DECIDES = frozenset({IgnoreStatus.FORCED, IgnoreStatus.ASIDE, IgnoreStatus.IGNORED})
_SAVE_AFTER_BYTES = 8 << 20


class WalkListener(Protocol):
    def before_listing(self, directory: str) -> None:
        """Called before the directory is listed."""

    def after_listing(self, directory: str, listing: _Listing, settled: int) -> None: ...


class Walk:
    def __init__(
        self,
        filesystem: FileSystem,
        store: Store,
        coverage: Coverage,
        trees: TreeBuilder,
        meter: ProgressMeter,
        *,
        use_stat_cache: bool = True,
        update_stat_cache: bool = True,
        without: Container[str] = (),
        listener: WalkListener | None = None,
    ) -> None:
        """Unless `trust`, every file is read. Unless `remember`, no fingerprint is stored."""
        self._filesystem = filesystem
        self._store = store
        self._coverage = coverage
        self._trees = trees
        self._meter = meter
        self._capture = Capture(filesystem, coverage, trees.buffer)
        self._trust = use_stat_cache
        self._stored: dict[str, bytes] = {}
        self._sweeps = 0
        self._remember = update_stat_cache
        self._without = without
        self._listener = listener
        self._rows: dict[str, StatCacheRow] = {}
        self._row_bytes = 0
        self._gone: list[str] = []

    def run(self, path: str, found: Stat, inherited: DirectoryRules) -> Entry | None:
        """The directory at `path` with all beneath it; None if it has gone."""
        with self._store.gc_lock(shared=True):
            self._sweeps = self._store.state.get().gc_count
            self._stored = self._store.stat_cache.beneath(path) if self._trust else {}
        stack = [self._visit(path, found, inherited)]
        entry: Entry | None = None
        try:
            while stack:
                try:
                    stack.append(stack[-1].send(entry))
                    entry = None
                except StopIteration as finished:
                    stack.pop()
                    entry = finished.value
            self._save()
        except BaseException:
            self._trees.buffer.abandon()
            raise
        return entry

    def _visit(self, path: str, found: Stat, inherited: DirectoryRules) -> _Visit:
        settled = racy_cutoff_ns(self._filesystem, path)
        if self._listener is not None:
            self._listener.before_listing(path)
        try:
            listing = self._filesystem.scan(path)
        except MountUnavailableError:
            return (yield from self._unavailable(path))
        except OSError as error:
            if path == ROOT or isinstance(error, TreeholdError) or error.errno in RESOURCE_ERRNOS:
                raise
            return (
                None
                if error.errno in GONE_ERRNOS
                else self._capture.omitted(path, found, ExclusionReason.UNREADABLE)
            )
        names = pack_names(listing)
        if _TEMPORARY in names or self._without:
            listing = {
                name: each
                for name, each in listing.items()
                if not is_temporary_name(name) and join(path, name) not in self._without
            }
            names = pack_names(listing)
        if self._listener is not None:
            self._listener.after_listing(path, listing, settled)
        if ".git" in listing:
            inherited = self._coverage.entering_repository(inherited, path)
        row = decode_stat_cache_row(self._stored.pop(path, None))
        if row is not None and row.index:
            self._coverage.asked_index.add(path)
        entered: dict[str, Entry | None] = {}
        if row is not None and _same_rules(row, inherited) and row.listing == encode_listing(names, listing):
            rules = inherited.adding(path, row.gitignore)
            for name, status in zip(unpack_names(row.subdirectories), row.statuses, strict=True):
                entered[name] = yield self._descend(
                    join(path, name), listing[name], rules, IgnoreStatus(status)
                )
            if list(entered.values()) == row.subtrees:
                self._meter.advance(len(listing))
                return row.entry.with_mode(S_IMODE(found.mode))
        return (yield from self._rebuild(path, found, inherited, listing, settled, row, entered))

    def _descend(self, path: str, found: Stat, rules: DirectoryRules, status: IgnoreStatus) -> _Visit:
        return self._visit(path, found, self._coverage.passed_down(rules, path, status))

    def _rebuild(
        self,
        path: str,
        found: Stat,
        inherited: DirectoryRules,
        listing: _Listing,
        settled: int,
        row: StatCacheRow | None,
        entered: dict[str, Entry | None],
    ) -> _Visit:
        known = cached_entries(self._store.trees, row)
        unchanged = {name: entry for name, (old, entry) in known.items() if listing.get(name) == old}
        if row is not None and ".gitignore" in unchanged and row.rules == inherited.digest:
            gitignore = row.gitignore
        else:
            gitignore = self._coverage.gitignore(path, listing.get(".gitignore"))
        rules = inherited.adding(path, gitignore)
        same_verdicts = row is not None and _same_rules(row, inherited) and row.gitignore == gitignore
        asked_index = same_verdicts and row is not None and bool(row.index)
        entries = dict(unchanged) if same_verdicts else {}
        self._meter.advance(len(entries))
        subdirectories: dict[str, IgnoreStatus] = {}
        vouched = dict(listing)
        with working_in(self._filesystem, path):
            for name in [name for name in listing if name not in entries]:
                self._meter.advance()
                entry, status = self._capture.entry(
                    join(path, name), listing[name], rules, unchanged.get(name)
                )
                asked_index |= status in _INDEX_DECIDES
                if entry is not None and entry.is_directory and entry.exclusion is None:
                    subdirectories[name] = status
                elif entry is not None:
                    entries[name] = entry
                if entry is None or not is_cacheable(listing[name], entry, status, settled):
                    vouched[name] = _UNSETTLED
        # The files were read by path. If another directory has taken this one's place, they were its.
        again = stat_or_none(self._filesystem, path)
        is_same_directory = again is not None and again.inode == found.inode
        for name, status in subdirectories.items():
            if name not in entered:
                entered[name] = yield self._descend(join(path, name), listing[name], rules, status)
            if (subtree := entered[name]) is None:
                vouched[name] = _UNSETTLED
            else:
                entries[name] = subtree
        directory = self._trees.write(Tree(entries), S_IMODE(found.mode))
        if self._remember and is_same_directory:
            kept = {name: status for name, status in subdirectories.items() if name in entries}
            index = rules.repository.index_stamp if asked_index and rules.repository else ""
            self._gone += [
                join(path, n) for n in unpack_names(row.subdirectories if row else b"") if n not in kept
            ]
            self._keep(
                path,
                StatCacheRow(
                    encode_listing(pack_names(vouched), vouched),
                    inherited.digest,
                    index,
                    gitignore,
                    directory,
                    pack_names(kept),
                    [int(status) for status in kept.values()],
                    [entries[name] for name in kept],
                ),
            )
        return directory

    def _unavailable(self, path: str) -> _Visit:
        """Nothing is known of it, but mounts beneath it may work."""
        entries = {}
        for name in self._coverage.layout.mount_ancestors.get(path, ()):
            inner = join(path, name)
            entry = yield self._visit(inner, self._filesystem.stat(inner), self._coverage.inherited_by(inner))
            if entry is not None:
                entries[name] = entry
        return self._trees.write(Tree(entries, set()), UNAVAILABLE.mode) if entries else UNAVAILABLE

    def _keep(self, path: str, row: StatCacheRow) -> None:
        self._rows[path] = row
        self._row_bytes += len(row.listing) + 500
        if self._row_bytes > _SAVE_AFTER_BYTES:
            self._save()

    def _save(self) -> None:
        if self._rows:
            self._trees.buffer.flush()
            with self._store.transaction():
                for path in self._gone:
                    self._store.stat_cache.forget(path)
                # A compaction since the walk began may have taken objects that these rows vouch for.
                if self._store.state.get().gc_count == self._sweeps:
                    self._store.stat_cache.put(self._rows)
        self._rows, self._row_bytes, self._gone = {}, 0, []


def _same_rules(row: StatCacheRow, inherited: DirectoryRules) -> bool:
    if row.rules != inherited.digest:
        return False
    return not row.index or (
        inherited.repository is not None and inherited.repository.index_stamp == row.index
    )
