"""Noting a repository's HEAD, branches, tags, stashes and index, and comparing two such notes.

A state is read before and after every step, so it holds only stamps and the ids of listings in the store. A part
is read again only if its stamp has changed, and listings are loaded only if their ids differ.
"""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from treehold._git import listings
from treehold._git.changes import (
    BRANCHES,
    MAX_PATHS,
    GitChanges,
    IndexChange,
    IndexEntry,
    PathChange,
    RefChange,
    Stash,
    bounded_changes,
)
from treehold._git.formats import DAMAGE, INTENT_TO_ADD, SKIP_WORKTREE, Index, read_index
from treehold._git.repository import Head, Repository

_Save = Callable[[bytes], bytes]
_Load = Callable[[bytes], bytes]


class _Part(NamedTuple):
    """A part of a repository, as it was last read."""

    stamp: str
    listing: bytes | None
    """The id of its listing in the store. It is empty for an empty listing, and None if the part was damaged."""


_UNKNOWN = _Part("", None)


class GitState(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a repository held at one moment.

    Two states can be unequal although nothing changed, as after `git status`. Compare them with `git_changes`.
    """

    head: Head | None = None
    """None if the repository could not be read. Then nothing else is known either."""
    packed_refs: _Part = _UNKNOWN
    loose_refs: _Part = _UNKNOWN
    stashes: _Part = _UNKNOWN
    checked_out: _Part = _UNKNOWN
    """The branches that worktrees have checked out, if there are linked worktrees."""
    index: _Part = _UNKNOWN
    index_tree: str = ""
    """The id of a git tree that equals the index, if git has noted one."""
    objects: tuple[bytes, ...] = ()
    """The store objects that this state needs."""


def read_git_state(repository: Repository, previous: GitState | None, save: _Save) -> GitState:
    """Return the state of a repository. Damage raises nothing: the damaged part is noted as unknown.

    Args:
        repository: A new `Repository`, since one remembers the stamp of the index.
        previous: An earlier state of the same repository, whose `objects` are still in the store.
        save: Stores bytes and returns their id. Its errors are not caught.
    """
    head = repository.head()
    if head is None:
        return GitState()
    previous = previous or GitState()
    packed_source, loose_source, stash_source = listings.ref_sources(repository)
    loose_refs = _read_part(loose_source, previous.loose_refs, save)
    packed_refs = _read_part(packed_source, previous.packed_refs, save)
    stashes = _read_part(stash_source, previous.stashes, save)
    checked_out = _read_part(listings.worktree_branches(repository), previous.checked_out, save)
    index, index_tree = _read_index(repository, previous, save)
    parts = (packed_refs, loose_refs, stashes, checked_out, index)
    return GitState(
        head=head,
        packed_refs=packed_refs,
        loose_refs=loose_refs,
        stashes=stashes,
        checked_out=checked_out,
        index=index,
        index_tree=index_tree,
        objects=tuple(dict.fromkeys(part.listing for part in parts if part.listing)),
    )


def git_changes(before: GitState, after: GitState, load: _Load) -> GitChanges:
    """Return what changed between two states. A part that is unknown in either one counts as unchanged.

    Args:
        before: The earlier state.
        after: The later state.
        load: Returns the bytes that were saved under an id.
    """
    if before.head is None or after.head is None:
        return GitChanges()
    old_stashes: list[Stash] = []
    new_stashes: list[Stash] = []
    if _differ(before.stashes, after.stashes):
        old_stashes = [Stash(commit, message) for message, commit in _pairs(before.stashes, load)]
        new_stashes = [Stash(commit, message) for message, commit in _pairs(after.stashes, load)]
    is_head_known = _is_valid(before.head) and _is_valid(after.head)
    refs = _ref_changes(before, after, load)
    if before.head.branch and before.head.branch == after.head.branch:
        # Only the commit can differ, and if the branch was unreadable then so was that.
        is_head_known = is_head_known and any(ref.name == BRANCHES + before.head.branch for ref in refs)
    return bounded_changes(
        head=(before.head, after.head) if is_head_known else None,
        refs=refs,
        old_stashes=old_stashes,
        new_stashes=new_stashes,
        index=_index_change(before, after, load),
    )


def changes_of_head_move(old: Head, new: Head) -> GitChanges:
    """Return the changes that a move of HEAD is known to have made, for a step that noted nothing else."""
    if not _is_valid(old) or not _is_valid(new):
        return GitChanges()
    refs = []
    if old.branch and old.branch == new.branch:
        refs.append(RefChange(BRANCHES + old.branch, old.commit, new.commit))
    return bounded_changes(head=(old, new), refs=refs)


def _is_valid(head: Head) -> bool:
    """Return whether HEAD's commit is an object id or absent, rather than the text of a damaged file."""
    return len(head.commit) in (0, 40, 64) and not head.commit.strip("0123456789abcdef")


def _read_part(source: listings.Source, previous: _Part, save: _Save) -> _Part:
    if previous.listing is not None and previous.stamp == source.stamp:
        return previous
    try:
        listing = source.read()
    except DAMAGE:
        return _Part(source.stamp, None)
    return _Part(source.stamp, save(listing) if listing else b"")


def _read_index(repository: Repository, previous: GitState, save: _Save) -> tuple[_Part, str]:
    """Return the index, and the git tree that equals it if one is known."""
    stamp = repository.index_stamp
    if stamp == previous.index.stamp:
        return previous.index, previous.index_tree
    index = Index([], "")
    if repository.git_directory.stat("index") is not None:
        try:
            index = read_index(repository.git_directory.read, repository.hash_size)
        except DAMAGE:
            return _Part(stamp, None), ""
    listing = listings.list_index(index)
    return _Part(stamp, save(listing) if listing else b""), index.tree


def _differ(old: _Part, new: _Part) -> bool:
    return old.listing is not None and new.listing is not None and old.listing != new.listing


def _records(part: _Part, load: _Load) -> list[bytes]:
    return listings.records(load(part.listing)) if part.listing else []


def _pairs(part: _Part, load: _Load) -> list[tuple[str, str]]:
    return [listings.split_record(record) for record in _records(part, load)]


def _ref_changes(before: GitState, after: GitState, load: _Load) -> list[RefChange]:
    parts = (before.packed_refs, before.loose_refs, after.packed_refs, after.loose_refs)
    if any(part.listing is None for part in parts):
        return []
    is_repacked = _differ(before.packed_refs, after.packed_refs)
    if not is_repacked and not _differ(before.loose_refs, after.loose_refs):
        return []
    old = dict(_pairs(before.loose_refs, load))
    new = dict(_pairs(after.loose_refs, load))
    if is_repacked or old.keys() != new.keys():
        old = dict(_pairs(before.packed_refs, load)) | old
        new = dict(_pairs(after.packed_refs, load)) | new

    # Whoever works in another worktree moves its branch, and putting that back would take away their commits.
    elsewhere = {name for name, _ in _pairs(after.checked_out, load)}
    elsewhere -= {BRANCHES + head.branch for head in (before.head, after.head) if head is not None}
    changes = []
    for name in (old.keys() | new.keys()) - elsewhere:
        change = RefChange(name, old.get(name, ""), new.get(name, ""))
        if change.old != change.new and listings.UNREADABLE not in (change.old, change.new):
            changes.append(change)
    return changes


def _index_change(before: GitState, after: GitState, load: _Load) -> IndexChange | None:
    if not _differ(before.index, after.index):
        return None
    old_records = set(_records(before.index, load))
    new_records = set(_records(after.index, load))
    changed = {record.partition(b"\t")[2] for record in old_records ^ new_records}
    old, skipped = _entries_at(changed, old_records)
    new, _ = _entries_at(changed, new_records)

    # A sparse index has one entry, with a trailing slash, for a whole directory. If only one side has that
    # entry, the other lists the files in it, and the two cannot be compared.
    collapsed = tuple(path for path in old.keys() ^ new.keys() if path.endswith("/"))
    paths = [
        PathChange(path, old.get(path, ()), new.get(path, ()), skip_worktree=path in skipped)
        for path in sorted(old.keys() | new.keys())
        if old.get(path) != new.get(path) and not path.startswith(collapsed)
    ]
    if not paths:
        return None
    can_list = len(paths) <= MAX_PATHS and not any(change.path.endswith("/") for change in paths)
    return IndexChange(
        count=len(paths),
        paths=tuple(paths) if can_list else (),
        tree=before.index_tree,
        commit=before.head.commit if before.head and _is_valid(before.head) else "",
    )


def _entries_at(paths: set[bytes], records: set[bytes]) -> tuple[dict[str, tuple[IndexEntry, ...]], set[str]]:
    """Return the index entries at some paths, and which of those paths have the skip-worktree flag."""
    entries: dict[str, tuple[IndexEntry, ...]] = {}
    skipped = set()
    for record in sorted(record for record in records if record.partition(b"\t")[2] in paths):
        path, value = listings.split_record(record)
        mode, object_id, stage, flags = value.split()
        entry = IndexEntry(mode, object_id, int(stage), intent_to_add=bool(int(flags) & INTENT_TO_ADD))
        entries[path] = (*entries.get(path, ()), entry)
        if int(flags) & SKIP_WORKTREE:
            skipped.add(path)
    return entries, skipped
