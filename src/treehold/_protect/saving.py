"""Bringing the data tree up to date with the inventory: choosing the files that fit in the budget, and saving them."""

import contextlib
import time
from collections.abc import Iterable, Mapping

import msgspec

from treehold._disk.capture import Capture
from treehold._disk.disk_cache import coverage_of_everything
from treehold._disk.ignore_rules import try_stat
from treehold._errors import CorruptStoreError
from treehold._fs.protocol import FileSystem
from treehold._objects.blobs import CHUNK_SIZE
from treehold._objects.chunking import append_cost
from treehold._objects.diff import diff_trees, flatten
from treehold._objects.entry import Entry, ExclusionReason, Kind, is_saved_file, kind_of
from treehold._objects.tree import TreeBuilder
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT
from treehold._protect.inventory import ctime_ns, has_same_stat, is_data, was_rewritten_in_disguise
from treehold._sqlite_files import main_file
from treehold._store.tables.state import CaptureOptions, ProtectedState
from treehold._text.encoding import starts_like_text

_MAX_RESAVED_BYTES = 4 << 20
"""How much of one log may be stored again, because its last chunk grew, before it is no longer saved."""
_QUIET_SECONDS = 600
"""A log that has not been written for this long is saved again."""
_SAMPLE_BYTES = 4096


def choose_within_budget(files: Mapping[str, Entry], room: int) -> set[str]:
    """Return the smallest files that fit in `room` bytes. A database and its side files go together."""
    groups: dict[str, list[str]] = {}
    for path in files:
        groups.setdefault(main_file(path), []).append(path)
    sized = sorted((sum(files[path].size for path in group), group) for group in groups.values())
    chosen: set[str] = set()
    for size, group in sized:
        if size > room:
            break
        room -= size
        chosen.update(group)
    return chosen


def is_oversize(path: str, entry: Entry, layout: Layout, options: Mapping[str, CaptureOptions]) -> bool:
    """Return whether a file is over the `max_file_size` of its mount."""
    limit = options[layout.mount_of(path) or ROOT].max_file_size
    return limit is not None and entry.size > limit


def growing_logs(resaved_bytes: Mapping[str, int]) -> set[str]:
    """Return the logs that are no longer saved, given how much of each has been stored again."""
    return {path for path, resaved in resaved_bytes.items() if resaved > _MAX_RESAVED_BYTES}


def _is_entered(entry: Entry | None) -> bool:
    return entry is not None and entry.is_directory and entry.exclusion is None


def _is_unentered(entry: Entry | None) -> bool:
    return entry is not None and entry.is_directory and entry.exclusion is not None


class DataSaver:
    """Makes one new data tree. Only files that have changed, or that newly fit in the budget, are read."""

    def __init__(
        self,
        filesystem: FileSystem,
        layout: Layout,
        trees: TreeBuilder,
        options: Mapping[str, CaptureOptions],
        old: ProtectedState,
    ) -> None:
        self._filesystem = filesystem
        self._layout = layout
        self._trees = trees
        self._options = options
        self._old = old
        self._coverage = coverage_of_everything(filesystem, layout)
        self._capture = Capture(filesystem, self._coverage, trees.buffer)
        self._resaved = dict(old.resaved_bytes)
        self._saved_bytes = old.saved_bytes
        self._is_over_budget = old.is_over_budget
        self._changes: dict[str, Entry | None] = {}
        # The data files that have changed, as the new inventory has them.
        self._changed: dict[str, Entry] = {}

    def before_step(self, inventory: Entry, budget: int) -> ProtectedState:
        """Return the state in which the smallest files, up to the budget, are saved."""
        self._find_changes(inventory)
        self._retry_quiet_logs(inventory)
        is_ranked = self._old.ranked == inventory.id and not self._changed
        candidates = self._savable(self._changed)
        fits = self._saved_bytes + sum(entry.size for entry in candidates.values()) <= budget
        if is_ranked or (fits and not self._is_over_budget):
            chosen = set(candidates)
        else:
            chosen = self._rank_all(inventory, budget)
        self._save_changed(chosen)
        return msgspec.structs.replace(self._new_state(inventory), ranked=inventory.id)

    def during_step(self, inventory: Entry, budget: int) -> ProtectedState:
        """Return the state in which the files that have changed are saved, and the others are as they were.

        Undo has no use for the new content of a file whose old content was not saved, so that is not read.
        """
        self._find_changes(inventory)
        savable = self._savable(self._changed)
        candidates = {}
        for path, entry in savable.items():
            before = self._trees.lookup(self._old.tree, path)
            if before is None or before.is_saved:
                candidates[path] = entry
        chosen = choose_within_budget(candidates, budget - self._saved_bytes)
        if len(chosen) < len(savable):
            self._is_over_budget = True
        self._save_changed(chosen)
        return self._new_state(inventory)

    def _find_changes(self, inventory: Entry) -> None:
        """Set the changed data files apart, and copy every other change from the inventory."""
        for path, before, after in diff_trees(self._trees, self._old.inventory, inventory):
            if _is_entered(before) and _is_unentered(after):
                self._release_beneath(path)
            elif is_data(before):
                self._release(path)
            if after is not None and is_data(after):
                self._changed[path] = after
                self._note_growth(path, after)
                continue
            self._resaved.pop(path, None)
            self._changes[path] = after
            if _is_unentered(before) and _is_entered(after):
                self._add_beneath(inventory, path)

    def _release(self, path: str) -> None:
        """Give back the part of the budget that a file had."""
        old = self._trees.lookup(self._old.data, path)
        if old is not None and old.id:
            self._saved_bytes -= old.size

    def _release_beneath(self, directory: str) -> None:
        """Give back the budget of a directory that is no longer entered. A diff tells nothing of its content."""
        old = self._trees.lookup(self._old.data, directory)
        if old is not None:
            self._saved_bytes -= sum(
                entry.size for _, entry in flatten(self._trees, old, directory) if entry.id
            )

    def _add_beneath(self, inventory: Entry, directory: str) -> None:
        """Take all that is in a newly entered directory as changed. A diff tells nothing of its content."""
        top = self._trees.lookup(inventory, directory)
        assert top is not None
        # The inventory's own subtree gives the directory a whole listing. Its data files are then replaced.
        self._changes[directory] = top
        self._changed |= {
            path: entry for path, entry in flatten(self._trees, top, directory) if is_data(entry)
        }

    def _savable(self, files: Mapping[str, Entry]) -> dict[str, Entry]:
        growing = growing_logs(self._resaved)
        return {
            path: entry
            for path, entry in files.items()
            if not is_oversize(path, entry, self._layout, self._options) and path not in growing
        }

    def _rank_all(self, inventory: Entry, budget: int) -> set[str]:
        """Choose among all the data, and take as changed each file that gains or loses its share of the budget."""
        files = {path: entry for path, entry in flatten(self._trees, inventory, ROOT) if is_data(entry)}
        savable = self._savable(files)
        chosen = choose_within_budget(savable, budget)
        self._is_over_budget = len(chosen) < len(savable)
        saved = {path for path, entry in flatten(self._trees, self._old.data, ROOT) if entry.id}
        for path in (saved ^ chosen) & (files.keys() - self._changed.keys()):
            self._release(path)
            self._changed[path] = files[path]
        return chosen

    def _save_changed(self, chosen: Iterable[str]) -> None:
        """Make the entry of each changed file, with its content if it is chosen."""
        wanted = set(chosen)
        for path in sorted(self._changed):
            entry = self._save(path) if path in wanted else self._describe(path)
            self._changes[path] = entry
            if entry is not None and entry.id:
                self._saved_bytes += entry.size

    def _save(self, path: str) -> Entry | None:
        listed = self._changed[path]
        stat = try_stat(self._filesystem, path)
        if stat is None or kind_of(stat.mode) is not listed.kind:
            return None  # The next inventory will tell what has become of it.
        rules = self._coverage.inherited_rules(self._layout.mount_of(path) or ROOT)
        entry, _ = self._capture.entry(path, stat, rules)
        if entry is None or entry.is_directory:
            return None
        return entry.with_exclusion(ExclusionReason.KEPT_ASIDE) if entry.id else entry

    def _describe(self, path: str) -> Entry:
        """Return the omitted entry of a file that is not saved. It differs from the last one if the file does."""
        listed = self._changed[path]
        is_large = is_oversize(path, listed, self._layout, self._options)
        reason = ExclusionReason.OVERSIZE if is_large else ExclusionReason.IGNORED
        modified = listed.modified
        was_listed = self._trees.lookup(self._old.inventory, path)
        if was_listed is not None and is_data(was_listed):
            old = self._trees.lookup(self._old.data, path)
            if old is not None and not old.id and has_same_stat(was_listed, listed):
                return old
            if was_rewritten_in_disguise(was_listed, listed):
                modified = ctime_ns(listed)
        identity = ""
        with contextlib.suppress(OSError):
            identity = self._filesystem.identify(path)
        return Entry(
            listed.kind, listed.mode, listed.size, exclusion=reason, identity=identity, modified=modified
        )

    def _new_state(self, inventory: Entry) -> ProtectedState:
        return msgspec.structs.replace(
            self._old,
            inventory=inventory,
            data=self._trees.graft(self._old.data, self._changes),
            saved_bytes=self._saved_bytes,
            is_over_budget=self._is_over_budget,
            resaved_bytes=self._resaved,
        )

    # Logs that keep growing

    def _note_growth(self, path: str, listed: Entry) -> None:
        """Count what saving a log once more would waste: all of a small one, or the last chunk of a large one."""
        old = self._trees.lookup(self._old.data, path)
        if old is None or listed.size < old.size:
            self._resaved.pop(path, None)
        elif listed.size > old.size and is_saved_file(old):
            if self._is_text_appended(path, old):
                wasted = old.size if old.size <= CHUNK_SIZE else append_cost(old.size)
                self._resaved[path] = self._resaved.get(path, 0) + wasted
            else:
                self._resaved.pop(path, None)

    def _is_text_appended(self, path: str, old: Entry) -> bool:
        """Return whether a text file still starts and ends, as far as it used to go, with what was saved."""
        if self._changed[path].kind is not Kind.FILE:
            return False
        length = min(_SAMPLE_BYTES, old.size)
        try:
            for offset in (0, old.size - length):
                sample = self._filesystem.read(path, offset, length)
                if not starts_like_text(sample) or sample != self._trees.objects.read_range(
                    old.id, offset, length
                ):
                    return False
        except (OSError, CorruptStoreError):
            return False
        return True

    def _retry_quiet_logs(self, inventory: Entry) -> None:
        quiet_since_ns = time.time_ns() - _QUIET_SECONDS * 10**9
        for path, resaved in list(self._resaved.items()):
            listed = self._trees.lookup(inventory, path)
            if listed is None or not is_data(listed):
                del self._resaved[path]
            elif listed.modified < quiet_since_ns:
                del self._resaved[path]
                if resaved > _MAX_RESAVED_BYTES:
                    self._changed[path] = listed
