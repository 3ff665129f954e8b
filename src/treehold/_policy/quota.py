"""Quotas: limits on the bytes and entries beneath a directory, and checking a plan against them.

Totals come from stored trees. A tree's id stands for its content, so each tree is added up only once, and
a check costs as much as the directories that have changed.
"""

import bisect
import contextlib
import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import AnyStr, NamedTuple

import msgspec

from treehold._disk.symlinks import resolve_links
from treehold._errors import InvalidArgumentError, QuotaError, TreeholdError
from treehold._objects.blobs import CHUNK_SIZE
from treehold._objects.entry import Delta, Entry, Kind, is_saved_directory
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, collapse, is_within
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import Plan
from treehold._snapshot.ignored_sizes import SizedTree, is_excluded_directory
from treehold._text.diff import diff_lines
from treehold._text.lines import split_lines

_CACHED_TOTALS = 500_000
_MAX_COMPARED_SIZE = 256 << 20
"""A larger file can only be appended to, so it is compared a chunk at a time."""


@dataclass(frozen=True)
class Limits:
    """A quota for everything beneath one directory. A limit of None does not apply.

    A change that would exceed a limit raises `QuotaError`. If the tree is over a limit already, a change
    passes as long as it adds nothing to the excess.
    """

    max_total_bytes: int | None = None
    """The most that the sizes of all files may add up to. Each hard link counts in full."""
    max_entries: int | None = None
    """The most files, directories and symlinks that there may be."""
    max_write_bytes: int | None = None
    """The most data that a change may write to one file. An append or an edit counts only its new bytes."""
    path: str = ROOT
    """The directory. If it is a symlink, the limits apply beneath its target too."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "path" and value is not None and (type(value) is not int or value < 0):
                raise InvalidArgumentError(f"{name} must be a whole number, 0 or more, not {value!r}.")
        path = collapse(self.path) if isinstance(self.path, str) else None
        if path is None:
            raise InvalidArgumentError(f"path must be a directory under the root, not {self.path!r}.")
        object.__setattr__(self, "path", path)


class _Usage(NamedTuple):
    """How much of a quota some part of a tree uses."""

    bytes: int = 0
    entries: int = 0

    def plus(self, other: "_Usage") -> "_Usage":
        return _Usage(self.bytes + other.bytes, self.entries + other.entries)


class _CacheSlot(msgspec.Struct):
    """Holds a stored tree's total, once that has been added up."""

    total: _Usage | None = None


class _PartialTotal:
    """A stored tree that is being added up: its usage so far, and the subtrees that are still to be added."""

    def __init__(self, trees: Trees, tree_id: bytes) -> None:
        entries = trees.read(tree_id).entries.values()
        file = Kind.FILE  # Looked up once, because the next line runs for every entry.
        self.bytes = sum([entry.size for entry in entries if entry.kind is file])
        self.entries = len(entries)
        self.subtree_ids = iter([entry.id for entry in entries if entry.totals])
        self.tree_id = tree_id


class Quota:
    """All the limits of one handle.

    Attributes:
        limits: The limits. A plan must keep to every one.
        has_scanned: Whether the whole tree has been scanned, as it must be before the first check.
    """

    def __init__(self, limits: Sequence[Limits] = ()) -> None:
        self.limits = limits
        self.has_scanned = False
        # A check looks up every subdirectory of each changed directory, and `LruCache` is too slow for that.
        # `lru_cache` cannot be given a value, so it hands out slots that are filled in later.
        self._slot_of = functools.lru_cache(_CACHED_TOTALS)(lambda tree_id: _CacheSlot())

    def scan_moved_in(self, plan: Plan) -> None:
        """Scan whatever a plan moves in under a limit, so that its size is known.

        It may be an ignored directory, which nothing has scanned before.
        """
        for limits in self._resolved_limits(plan):
            for source, destination in plan.moves:
                overlaps = is_within(destination, limits.path) or is_within(limits.path, destination)
                if overlaps and not is_within(source, limits.path):
                    for path, _ in MutableTree(plan.source).walk(source):
                        plan.source.entry(path)

    def check(self, plan: Plan, before: SizedTree, after: SizedTree | None) -> None:
        """Raise `QuotaError` if a plan would exceed a limit, or add to an excess that is there already.

        Without an `after` tree, the new usage is worked out from the plan's deltas.
        """
        trees = plan.source.trees
        for limits in self._resolved_limits(plan):
            inside = [delta for delta in plan.deltas if is_within(delta.path, limits.path)]
            if limits.max_write_bytes is not None:
                _check_writes(limits.max_write_bytes, plan, inside)
            if not inside or (limits.max_total_bytes is None and limits.max_entries is None):
                continue
            old_usage = self._usage(trees, before, limits.path)
            if after is None:
                new_usage = _usage_after(old_usage, limits.path, inside)
            else:
                new_usage = self._usage(trees, after, limits.path)
            _check_totals(limits, old_usage, new_usage, inside)

    def _resolved_limits(self, plan: Plan) -> Iterator[Limits]:
        """Yield each limit for its path as named, and again for where that leads if it has a symlink."""
        for limits in self.limits:
            yield limits
            if limits.path == ROOT:
                continue
            with contextlib.suppress(TreeholdError):
                tree = MutableTree(plan.source)
                resolved = resolve_links(tree, limits.path, plan.source.layout, follow_last=True)
                if resolved != limits.path:
                    yield replace(limits, path=resolved)

    def _usage(self, trees: Trees, state: SizedTree, path: str) -> _Usage:
        """Return the usage beneath a path: what is saved, and what is known to lie in ignored directories."""
        top = trees.lookup(state.tree, path)
        top_sizes = trees.lookup(state.ignored_sizes, path) if state.ignored_sizes else None
        usage = self._total_beneath(trees, top)
        # Walk the tree of ignored sizes beside the saved tree, down to where the saved tree stops.
        pending = [(top, top_sizes)]
        while pending:
            entry, sizes = pending.pop()
            if entry is None or sizes is None or not is_saved_directory(sizes):
                continue
            if is_saved_directory(entry):
                for name, child_sizes in trees.read(sizes.id).entries.items():
                    pending.append((trees.child(entry, name), child_sizes))
            elif is_excluded_directory(entry) or _is_unscanned(entry):
                usage = usage.plus(self._total_beneath(trees, sizes))
        return usage

    def _total_beneath(self, trees: Trees, directory: Entry | None) -> _Usage:
        """Return the usage beneath a stored directory. It keeps its own stack, as trees can be very deep."""
        if directory is None or not is_saved_directory(directory):
            return _Usage()
        slot_of = self._slot_of
        if total := slot_of(directory.id).total:
            return total
        stack = [_PartialTotal(trees, directory.id)]
        while True:
            current = stack[-1]
            for subtree_id in current.subtree_ids:
                total = slot_of(subtree_id).total
                if total is None:
                    stack.append(_PartialTotal(trees, subtree_id))
                    break
                current.bytes += total.bytes
                current.entries += total.entries
            else:
                stack.pop()
                total = _Usage(current.bytes, current.entries)
                slot_of(current.tree_id).total = total
                if not stack:
                    return total
                stack[-1].bytes += total.bytes
                stack[-1].entries += total.entries


def _is_unscanned(entry: Entry) -> bool:
    """Return whether an entry stands for a name that no scan has reached, and so may be a directory."""
    return entry.kind is Kind.SPECIAL and not entry.mode


def _file_size(entry: Entry | None) -> int:
    return entry.size if entry is not None and entry.kind is Kind.FILE else 0


def _growth(delta: Delta) -> _Usage:
    """Return what one delta adds to the usage. The numbers are negative if it frees something."""
    return _Usage(
        bytes=_file_size(delta.after) - _file_size(delta.before),
        entries=int(delta.after is not None) - int(delta.before is not None),
    )


def _usage_after(usage: _Usage, directory: str, deltas: Iterable[Delta]) -> _Usage:
    """Return the usage beneath a directory after some deltas. The directory itself does not count."""
    for delta in deltas:
        if delta.path != directory:
            usage = usage.plus(_growth(delta))
    return usage


def _check_totals(limits: Limits, old: _Usage, new: _Usage, inside: Sequence[Delta]) -> None:
    """Check the limits on total bytes and on entries. The error names the path that grew the most."""
    for unit, limit, old_amount, new_amount in (
        ("bytes", limits.max_total_bytes, old.bytes, new.bytes),
        ("entries", limits.max_entries, old.entries, new.entries),
    ):
        if limit is not None and new_amount > max(limit, old_amount):
            where = "the workspace" if limits.path == ROOT else limits.path
            raise QuotaError(
                f"{where} would hold {new_amount:,} {unit}, and its limit is {limit:,}. Nothing was written.",
                path=max(inside, key=_growth).path,
                hint="Remove something first.",
            )


def _check_writes(limit: int, plan: Plan, inside: Sequence[Delta]) -> None:
    """Check how much is written to each file.

    A file that is only moved is not written, and one that is over the limit already may shrink.
    """
    removed = Counter(before.id for _, before, after in plan.deltas if before and not after)
    for path, before, after in inside:
        size = _file_size(after)
        if not after or not after.id or size <= max(limit, _file_size(before)):
            continue
        if removed[after.id]:
            removed[after.id] -= 1  # The same content left another path, so this is a move.
            continue
        original = None if path in plan.rewritten else before or _moved_from(plan, path)
        if original is not None and original.kind is Kind.FILE and original.id:
            growth = size - original.size
            size = growth if growth > limit else _count_new_bytes(plan, original, after, limit)
        if size > limit:
            raise QuotaError(
                f"{size:,} bytes would be written, and the limit for a write is {limit:,}.", path=path
            )


def _moved_from(plan: Plan, path: str) -> Entry | None:
    """Return the entry that a plan renames to a path, as it was."""
    sources = {source for source, destination in plan.moves if destination == path}
    return next((delta.before for delta in plan.deltas if delta.path in sources), None)


def _count_new_bytes(plan: Plan, before: Entry, after: Entry, limit: int) -> int:
    """Return how many of a file's bytes are new. The count stops being refined once it is within the limit."""
    objects = plan.source.trees.objects
    if after.size > _MAX_COMPARED_SIZE:
        shared = 0
        for offset in range(0, min(before.size, after.size), CHUNK_SIZE):
            old = objects.read_range(before.id, offset, CHUNK_SIZE)
            shared += _shared_start(old, objects.read_range(after.id, offset, CHUNK_SIZE))
        return after.size - shared
    old, new = _without_shared_ends(objects.read(before.id), objects.read(after.id))
    if len(new) <= limit:
        return len(new)
    old_lines = split_lines(old.decode("latin-1"))
    new_lines = split_lines(new.decode("latin-1"))
    count = 0
    for block in diff_lines(old_lines, new_lines):
        removed = old_lines[block.old_start : block.old_end]
        added = new_lines[block.new_start : block.new_end]
        if len(removed) != len(added):
            removed = ["".join(removed)]
            added = ["".join(added)]
        count += sum(len(_without_shared_ends(*pair)[1]) for pair in zip(removed, added, strict=True))
    return count


def _without_shared_ends(old: AnyStr, new: AnyStr) -> tuple[AnyStr, AnyStr]:
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    return old[start : len(old) - end], new[start : len(new) - end]


def _shared_start(one: AnyStr, other: AnyStr) -> int:
    """Return the length of the prefix that two strings share."""
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect.bisect(lengths, False, key=lambda length: not other.startswith(one[:length]))
