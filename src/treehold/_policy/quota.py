"""Quotas. Totals come from stored trees, each of which is added up once."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from treehold._disk.symlinks import resolve_links
from treehold._errors import InvalidArgumentError, QuotaError, TreeholdError
from treehold._objects.entry import Delta, Entry, Kind, is_saved_directory
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, collapse, is_within
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import Plan
from treehold._snapshot.ignored_sizes import SizedTree, is_excluded_directory

_MAX_KNOWN = 500_000


@dataclass(frozen=True)
class Limits:
    """For all beneath the directory `path`."""

    max_total_bytes: int | None = None
    max_entries: int | None = None
    max_write_bytes: int | None = None
    """The size of any one file that is written."""
    path: str = ROOT

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "path" and value is not None and (type(value) is not int or value < 0):
                raise InvalidArgumentError(f"{name} must be a whole number, 0 or more, not {value!r}.")
        if not isinstance(self.path, str) or (path := collapse(self.path)) is None:
            raise InvalidArgumentError(f"path must be a directory under the root, not {self.path!r}.")
        object.__setattr__(self, "path", path)


class _Usage(NamedTuple):
    bytes: int = 0
    entries: int = 0

    def plus(self, other: "_Usage", sign: int = 1) -> "_Usage":
        return _Usage(self.bytes + sign * other.bytes, self.entries + sign * other.entries)


class Quota:
    def __init__(self, limits: Sequence[Limits] = ()) -> None:
        self.limits = limits
        self.has_walked = False
        self._totals: dict[bytes, _Usage] = {}

    def look_at_arrivals(self, plan: Plan) -> None:
        """Nothing may have seen inside an ignored directory that is moved in under a limit."""
        for limits in self._resolved(plan):
            for source, destination in plan.moves:
                is_arrival = is_within(destination, limits.path) or is_within(limits.path, destination)
                if is_arrival and not is_within(source, limits.path):
                    for path, _ in MutableTree(plan.source).walk(source):
                        plan.source.entry(path)

    def check(self, plan: Plan, before: SizedTree, after: SizedTree | None) -> None:
        """Past a limit, what does not add to the excess passes. Without `after`, it is reckoned from the deltas."""
        trees, deltas = plan.source.trees, plan.deltas
        for limits in self._resolved(plan):
            inside = [each for each in deltas if is_within(each.path, limits.path)]
            if limits.max_write_bytes is not None:
                _check_writes(limits.max_write_bytes, deltas, inside)
            if inside and (limits.max_total_bytes, limits.max_entries) != (None, None):
                old = self._usage(trees, before, limits.path)
                new = (
                    _grown(old, limits.path, inside)
                    if after is None
                    else self._usage(trees, after, limits.path)
                )
                for unit, limit, was, will_be in zip(
                    _Usage._fields, (limits.max_total_bytes, limits.max_entries), old, new, strict=True
                ):
                    if limit is not None and will_be > max(limit, was):
                        where = "the workspace" if limits.path == ROOT else limits.path
                        raise QuotaError(
                            f"{where} would hold {will_be:,} {unit}, and its limit is {limit:,}. Nothing was written.",
                            path=max(
                                inside, key=lambda each: _own(each.after).plus(_own(each.before), -1)
                            ).path,
                            hint="Remove something first.",
                        )

    def _resolved(self, plan: Plan) -> Iterator[Limits]:
        """A limit holds for its path as named, and for where that leads."""
        for limits in self.limits:
            yield limits
            if limits.path != ROOT:
                with contextlib.suppress(TreeholdError):
                    real = resolve_links(
                        MutableTree(plan.source), limits.path, plan.source.layout, follow_last=True
                    )
                    if real != limits.path:
                        yield replace(limits, path=real)

    def _usage(self, trees: Trees, known: SizedTree, path: str) -> _Usage:
        entry, shadow = (
            trees.lookup(known.tree, path),
            known.ignored_sizes and trees.lookup(known.ignored_sizes, path),
        )
        total, waiting = self._beneath(trees, entry), [(entry, shadow)]
        while waiting:
            entry, shadow = waiting.pop()
            if entry is None or shadow is None or not is_saved_directory(shadow):
                continue
            if is_saved_directory(entry):
                waiting += [
                    (trees.child(entry, name), each) for name, each in trees.read(shadow.id).entries.items()
                ]
            elif is_excluded_directory(entry) or (entry.kind is Kind.SPECIAL and not entry.mode):
                total = total.plus(self._beneath(trees, shadow))
        return total

    def _beneath(self, trees: Trees, directory: Entry | None) -> _Usage:
        if directory is None or not is_saved_directory(directory):
            return _Usage()
        if len(self._totals) > _MAX_KNOWN:
            self._totals = {}
        totals, waiting, file = self._totals, [directory.id], Kind.FILE
        while directory.id not in totals:
            entries = trees.read(waiting[-1]).entries.values()
            inner = [each.id for each in entries if each.totals]
            if missing := [id for id in inner if id not in totals]:
                waiting += missing
            else:
                size = sum(
                    [each.size for each in entries if each.kind is file] + [totals[id][0] for id in inner]
                )
                totals[waiting.pop()] = _Usage(size, len(entries) + sum(totals[id][1] for id in inner))
        return totals[directory.id]


def _own(entry: Entry | None) -> _Usage:
    return _Usage() if entry is None else _Usage(entry.size * (entry.kind is Kind.FILE), 1)


def _grown(usage: _Usage, top: str, deltas: Iterable[Delta]) -> _Usage:
    for path, before, after in deltas:
        usage = usage if path == top else usage.plus(_own(after)).plus(_own(before), -1)
    return usage


def _check_writes(limit: int, deltas: Sequence[Delta], inside: Sequence[Delta]) -> None:
    """A file that is only moved is not written, and one that is over the limit already may shrink."""
    moved = Counter(before.id for _, before, after in deltas if before and not after)
    for path, before, after in inside:
        size = _own(after).bytes
        if after and after.id and size > max(limit, _own(before).bytes):
            moved[after.id] -= 1
            if moved[after.id] < 0:
                raise QuotaError(
                    f"it would be {size:,} bytes, and the limit for a write is {limit:,}.", path=path
                )
