"""Summaries of what each stored directory holds at any depth, so that a query need enter few directories.

They are kept in memory by the directory's id, so a new snapshot needs new ones only where it differs.
"""

from collections.abc import Callable, Collection, Set
from dataclasses import dataclass

from stringzilla import contains

from treehold._objects.entry import Entry, ExclusionReason, Kind
from treehold._objects.tree import Tree, Trees

_MAX_CONTENT_IDS = 3000
_MAX_IGNORED_PATHS = 200
_MERELY_IGNORED = (ExclusionReason.IGNORED, ExclusionReason.KEPT_ASIDE)

# The weight of the cache is about the memory that it takes, counted in directory entries.
_MAX_WEIGHT = 2_000_000
_MAX_WEIGHT_PER_ENTRY = 20
"""A tree that is too large for `_MAX_WEIGHT` may take this much for each of its entries."""
_IDS_PER_WEIGHT = 2
_CHARACTERS_PER_WEIGHT = 100

Narrowed = dict[str, tuple[str, ...] | None]
"""The names in a directory that can matter to a query.

The value is None, except for a subdirectory that matters only because the ignored paths in it must be reported.
Then it is those paths.
"""


@dataclass(slots=True, eq=False)
class Summary:
    """What one stored directory holds."""

    tree: Tree
    subdirectories: "dict[str, Summary]"
    files: dict[bytes, tuple[str, ...]]
    """The names of its own covered files, by content id."""
    excluded: list[str]
    """The names of its own entries that have an exclusion reason."""
    ignored_paths: tuple[str, ...] | None
    """The relative paths of the excluded entries at any depth, if they are all merely ignored and not too many."""
    names: str
    """Every name at any depth, each between slashes. Its own entries come first."""
    own_names_length: int
    """The length of the part of `names` that is about its own entries."""
    content_ids: frozenset[bytes] | None
    """The content ids of the covered files at any depth, if they are not too many."""
    largest_file_size: int
    """The size of the largest covered file at any depth."""
    indexed_in: Set[bytes] | None = None
    """The last set of indexed ids that was found to hold all of `content_ids`, or without those, all of `files`."""


class Summaries:
    """A cache of summaries.

    It is emptied when it is full. Evicting one summary would free nothing, because its parent refers to it.
    """

    def __init__(self) -> None:
        self._by_id: dict[bytes, Summary] = {}
        self._weight = 0

    def summary_of(self, trees: Trees, directory: Entry) -> Summary:
        """Return the summary of a stored directory, computing those beneath it that are missing."""
        cached = self._by_id.get(directory.id)
        if cached is not None:
            return cached
        if self._weight > max(_MAX_WEIGHT, _MAX_WEIGHT_PER_ENTRY * sum(directory.totals or ())):
            # Another thread may still be filling the old dict, so it is replaced rather than cleared.
            self._by_id = {}
            self._weight = 0
        by_id = self._by_id
        pending = [directory.id]
        while pending:
            tree = trees.read(pending[-1])
            missing = [
                entry.id
                for entry in tree.entries.values()
                if entry.totals and not entry.exclusion and entry.id not in by_id
            ]
            if missing:
                pending += missing
            else:
                summary = _summarize(tree, by_id)
                by_id[pending.pop()] = summary
                self._weight += _weight_of(summary)
        return by_id[directory.id]


def narrow_by_name(signs: Collection[str], summary: Summary) -> Narrowed:
    """Narrow a directory for a glob that matches only names which, put between slashes, hold one of `signs`."""

    def has_sign(names: str) -> bool:
        # stringzilla is quicker, but it would encode text that is not ASCII anew at every call.
        return any(
            contains(names, sign) if names.isascii() and sign.isascii() else sign in names for sign in signs
        )

    matching = []
    if has_sign(summary.names[: summary.own_names_length]):
        matching = [name for name in summary.tree.entries if any(sign in f"/{name}/" for sign in signs)]
    return _narrow(summary, matching, lambda subdirectory: has_sign(subdirectory.names))


def narrow_by_content(
    candidates: Set[bytes], indexed: Set[bytes], max_size: int, summary: Summary
) -> Narrowed:
    """Narrow a directory for a search that the index has answered.

    What matters is the `candidates`, the contents that are not `indexed`, and the files over `max_size`, which
    must be reported.
    """

    def is_indexed(directory: Summary) -> bool:
        if directory.indexed_in is indexed:
            return True
        ids = directory.files.keys() if directory.content_ids is None else directory.content_ids
        if not indexed >= ids:
            return False
        directory.indexed_in = indexed
        return True

    def can_match(directory: Summary) -> bool:
        if directory.content_ids is None or directory.largest_file_size > max_size:
            return True
        return not candidates.isdisjoint(directory.content_ids) or not is_indexed(directory)

    files = summary.files
    entries = summary.tree.entries
    wanted = files.keys() & candidates
    if summary.largest_file_size > max_size or not is_indexed(summary):
        wanted |= {
            id for id, names in files.items() if id not in indexed or entries[names[0]].size > max_size
        }
    return _narrow(summary, [name for id in wanted for name in files[id]], can_match)


def _narrow(summary: Summary, matching: list[str], can_match: Callable[[Summary], bool]) -> Narrowed:
    """Return the `matching` names, the subdirectories that can match, and whatever must be reported as left out."""
    narrowed: Narrowed = dict.fromkeys(matching + summary.excluded)
    for name, subdirectory in summary.subdirectories.items():
        if subdirectory.ignored_paths is None or can_match(subdirectory):
            narrowed[name] = None
        elif subdirectory.ignored_paths:
            narrowed[name] = subdirectory.ignored_paths
    return narrowed


def _summarize(tree: Tree, by_id: dict[bytes, Summary]) -> Summary:
    """Summarize a directory whose subdirectories are all in `by_id`."""
    subdirectories = {}
    excluded = []
    files: dict[bytes, list[str]] = {}
    largest = 0
    for name, entry in tree.entries.items():
        if entry.exclusion is not None:
            excluded.append(name)
        elif entry.kind is Kind.FILE:
            files.setdefault(entry.id, []).append(name)
            largest = max(largest, entry.size)
        elif entry.totals:
            subdirectories[name] = by_id[entry.id]
    children = subdirectories.values()
    own_names = "/" + "/".join(tree.entries) + "/"
    return Summary(
        tree=tree,
        subdirectories=subdirectories,
        # Python's garbage collector stops tracking a tuple of strings, but would keep visiting a list.
        files={id: tuple(names) for id, names in files.items()},
        excluded=excluded,
        ignored_paths=_ignored_paths(tree, excluded, subdirectories),
        names="".join([own_names, *(child.names for child in children)]),
        own_names_length=len(own_names),
        content_ids=_content_ids(files, children),
        largest_file_size=max([largest, *(child.largest_file_size for child in children)]),
    )


def _content_ids(own_ids: Collection[bytes], children: Collection[Summary]) -> frozenset[bytes] | None:
    id_sets = [child.content_ids for child in children if child.content_ids is not None]
    if len(id_sets) < len(children) or len(own_ids) + sum(map(len, id_sets)) > _MAX_CONTENT_IDS:
        return None
    return frozenset(own_ids).union(*id_sets)


def _ignored_paths(
    tree: Tree, excluded: list[str], subdirectories: dict[str, Summary]
) -> tuple[str, ...] | None:
    is_partial = tree.absent is not None
    if is_partial or any(tree.entries[name].exclusion not in _MERELY_IGNORED for name in excluded):
        return None
    paths = list(excluded)
    for name, subdirectory in subdirectories.items():
        if subdirectory.ignored_paths is None:
            return None
        paths += [f"{name}/{path}" for path in subdirectory.ignored_paths]
    return tuple(paths) if len(paths) <= _MAX_IGNORED_PATHS else None


def _weight_of(summary: Summary) -> int:
    id_weight = len(summary.content_ids or ()) // _IDS_PER_WEIGHT
    return len(summary.tree.entries) + id_weight + len(summary.names) // _CHARACTERS_PER_WEIGHT
