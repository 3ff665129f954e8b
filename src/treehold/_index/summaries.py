"""What each stored directory holds at any depth, kept by its id, so that a search enters few of them."""

from collections.abc import Callable, Collection, Set
from dataclasses import dataclass

from stringzilla import contains

from treehold._objects.entry import Entry, ExclusionReason, Kind
from treehold._objects.tree import Tree, Trees

_MAX_GATHERED = 3000
_MAX_IGNORED = 200
_MAX_KEPT = 2_000_000

Narrowed = dict[str, tuple[str, ...] | None]
"""The names in a directory that can matter to a search; with its `ignored`, for one that matters only for those."""


@dataclass(slots=True, eq=False)
class Summary:
    tree: Tree
    subtrees: "dict[str, Summary]"
    files: dict[bytes, tuple[str, ...]]
    """Its own covered files, by their content."""
    odd: list[str]
    """Its own entries that are not covered."""
    ignored: tuple[str, ...] | None
    """The paths of the odd entries beneath it, if they are all merely ignored, and not too many."""
    names: str
    """Every name beneath it, between slashes, its own first."""
    own_length: int
    ids: frozenset[bytes] | None
    """Of every file beneath it, if they are not too many."""
    largest: int
    indexed_in: object = None
    """The state of the index in which all of `ids`, or else of `files`, were found."""


class Summaries:
    def __init__(self) -> None:
        self._known: dict[bytes, Summary] = {}
        self._weight = 0

    def of(self, trees: Trees, directory: Entry) -> Summary:
        if (found := self._known.get(directory.id)) is not None:
            return found
        if self._weight > max(_MAX_KEPT, 20 * sum(directory.totals or ())):
            self._known, self._weight = {}, 0
        known, waiting = self._known, [directory.id]
        while waiting:
            tree = trees.read(id := waiting[-1])
            if missing := [
                e.id for e in tree.entries.values() if e.totals and not e.exclusion and e.id not in known
            ]:
                waiting += missing
            else:
                known[waiting.pop()] = summary = _summarize(tree, known)
                self._weight += len(tree.entries) + len(summary.ids or ()) // 2 + len(summary.names) // 100
        return known[id]


def _summarize(tree: Tree, known: dict[bytes, Summary]) -> Summary:
    subtrees, odd, largest = {}, [], 0
    files: dict[bytes, list[str]] = {}
    for name, entry in tree.entries.items():
        if entry.exclusion is not None:
            odd.append(name)
        elif entry.kind is Kind.FILE:
            files.setdefault(entry.id, []).append(name)
            largest = max(largest, entry.size)
        elif entry.totals:
            subtrees[name] = known[entry.id]
    inner, own = subtrees.values(), "/" + "/".join(tree.entries) + "/"
    sets = [each.ids for each in inner if each.ids is not None]
    is_gathered = len(sets) == len(inner) and len(files) + sum(map(len, sets)) <= _MAX_GATHERED
    return Summary(
        tree,
        subtrees,
        {id: tuple(names) for id, names in files.items()},  # the garbage collector passes over these
        odd,
        _ignored(tree, odd, subtrees),
        "".join([own, *(each.names for each in inner)]),
        len(own),
        frozenset(files).union(*sets) if is_gathered else None,
        max([largest, *(each.largest for each in inner)]),
    )


def _ignored(tree: Tree, odd: list[str], subtrees: dict[str, Summary]) -> tuple[str, ...] | None:
    if (
        tree.absent is not None
        or any(
            tree.entries[name].exclusion not in (ExclusionReason.IGNORED, ExclusionReason.KEPT_ASIDE)
            for name in odd
        )
        or any(each.ignored is None for each in subtrees.values())
    ):
        return None
    paths = (*odd, *(f"{name}/{path}" for name, each in subtrees.items() for path in each.ignored or ()))
    return paths if len(paths) <= _MAX_IGNORED else None


def by_name(signs: Collection[str], summary: Summary) -> Narrowed:
    """For a search that wants only names which hold one of `signs`."""

    def holds(names: str) -> bool:
        # It would encode other text anew at every call.
        return any(
            contains(names, sign) if names.isascii() and sign.isascii() else sign in names for sign in signs
        )

    own = summary.names[: summary.own_length]
    files = (
        [name for name in summary.tree.entries if any(sign in f"/{name}/" for sign in signs)]
        if holds(own)
        else []
    )
    return _narrowed(summary, files, lambda each: holds(each.names))


def by_content(wanted: Set[bytes], indexed: Set[bytes], max_size: int, summary: Summary) -> Narrowed:
    """For a search that wants only these contents, those that are not indexed, and files that are too large."""

    def is_indexed(each: Summary) -> bool:
        if each.indexed_in is not indexed and indexed >= (
            each.files.keys() if each.ids is None else each.ids
        ):
            each.indexed_in = indexed
        return each.indexed_in is indexed

    def matters(each: Summary) -> bool:
        is_dull = each.ids is not None and each.largest <= max_size
        return not (is_dull and wanted.isdisjoint(each.ids or ()) and is_indexed(each))

    files, entries = summary.files, summary.tree.entries
    ids = files.keys() & wanted
    if summary.largest > max_size or not is_indexed(summary):
        ids |= {id for id, names in files.items() if id not in indexed or entries[names[0]].size > max_size}
    return _narrowed(summary, [name for id in ids for name in files[id]], matters)


def _narrowed(summary: Summary, files: list[str], matters: Callable[[Summary], bool]) -> Narrowed:
    narrowed: Narrowed = dict.fromkeys(files + summary.odd)
    for name, each in summary.subtrees.items():
        if each.ignored is None or matters(each):
            narrowed[name] = None
        elif each.ignored:
            narrowed[name] = each.ignored
    return narrowed
