"""What a step did to a repository, in a form that is small enough to be stored with the step."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from treehold._git.repository import Head

BRANCHES = "refs/heads/"
TAGS = "refs/tags/"

MAX_REFS = 100
MAX_STASHES = 100
MAX_PATHS = 100


class RefChange(NamedTuple):
    """A change of a branch or tag. A value is an object id, `ref: ` and a name, or empty for no such ref."""

    name: str
    old: str
    new: str


class Stash(NamedTuple):
    """An entry of the stash list."""

    commit: str
    message: str


class IndexEntry(NamedTuple):
    """What the index holds for a path. A path with a merge conflict has up to three, at the stages 1 to 3."""

    mode: str
    object_id: str
    stage: int
    intent_to_add: bool


class PathChange(NamedTuple):
    """A change of one path in the index."""

    path: str
    old: tuple[IndexEntry, ...]
    new: tuple[IndexEntry, ...]
    skip_worktree: bool
    """Whether git was told to ignore the working file before the change, as in a sparse checkout."""


class IndexChange(msgspec.Struct, frozen=True, omit_defaults=True):
    """A change of what is staged."""

    count: int
    """How many paths changed. If they are not listed, a path that several steps changed counts for each."""
    paths: tuple[PathChange, ...] = ()
    """The paths. If there are too many, none is listed."""
    tree: str = ""
    """A tree that holds exactly what these paths were before, if one is known."""
    commit: str = ""
    """HEAD's commit before the change. It stands in for the old index if there is neither `paths` nor `tree`."""

    def then(self, later: "IndexChange") -> "IndexChange | None":
        """Return the net effect of this change and a later one, or None if they cancel out."""
        if not self.paths or not later.paths:
            return IndexChange(self.count + later.count, tree=self.tree, commit=self.commit)
        by_path = {change.path: change for change in self.paths}
        for change in later.paths:
            by_path[change.path] = by_path.get(change.path, change)._replace(new=change.new)
        paths = sorted(change for change in by_path.values() if change.old != change.new)
        if len(paths) > MAX_PATHS:
            return IndexChange(len(paths), tree=self.tree, commit=self.commit)
        if not paths:
            return None
        # The other paths may have been staged between the two steps, and so differ from the first tree.
        tree = self.tree if len(by_path) == len(self.paths) else ""
        return IndexChange(len(paths), tuple(paths), tree=tree, commit=self.commit)


class GitChanges(msgspec.Struct, frozen=True, omit_defaults=True):
    """The difference between two states of a repository. It is false if there is none."""

    head: tuple[Head, Head] | None = None
    """HEAD before and after, if its branch or its commit changed."""
    refs: tuple[RefChange, ...] = ()
    old_stashes: tuple[Stash, ...] = ()
    """The stash list before, oldest first, from the first entry at which the two lists differ."""
    new_stashes: tuple[Stash, ...] = ()
    """The stash list after, from the same position."""
    index: IndexChange | None = None
    refs_left_out: int = 0
    """How many changed refs did not fit in `refs`."""
    stashes_left_out: int = 0
    """How many stashes that were made or dropped did not fit in the two lists."""

    def __bool__(self) -> bool:
        return self != GitChanges()

    def then(self, later: "GitChanges") -> "GitChanges":
        """Return the net effect of these changes and later ones."""
        head = self.head or later.head
        if self.head and later.head:
            head = (self.head[0], later.head[1])

        refs = {change.name: change for change in self.refs}
        for change in later.refs:
            refs[change.name] = refs.get(change.name, change)._replace(new=change.new)

        index = self.index or later.index
        if self.index and later.index:
            index = self.index.then(later.index)

        net = bounded_changes(
            head=head,
            refs=refs.values(),
            old_stashes=[*without(later.old_stashes, self.new_stashes), *self.old_stashes],
            new_stashes=[*without(self.new_stashes, later.old_stashes), *later.new_stashes],
            index=index,
        )
        return msgspec.structs.replace(
            net,
            refs_left_out=net.refs_left_out + self.refs_left_out + later.refs_left_out,
            stashes_left_out=net.stashes_left_out + self.stashes_left_out + later.stashes_left_out,
        )


def bounded_changes(
    *,
    head: tuple[Head, Head] | None,
    refs: Iterable[RefChange] = (),
    old_stashes: Sequence[Stash] = (),
    new_stashes: Sequence[Stash] = (),
    index: IndexChange | None = None,
) -> GitChanges:
    """Return changes without whatever stayed the same, and cut down to the limits."""
    own_branches = {BRANCHES + end.branch for end in head or ()}
    changed_refs = [change for change in refs if change.old != change.new]
    # What matters most comes first: HEAD's branch, then refs whose old value would otherwise be forgotten.
    changed_refs.sort(key=lambda change: (change.name not in own_branches, not change.old, change.name))

    shared = 0
    while shared < min(len(old_stashes), len(new_stashes)) and old_stashes[shared] == new_stashes[shared]:
        shared += 1
    old = old_stashes[shared:]
    new = new_stashes[shared:]
    stashes_left_out = 0
    if max(len(old), len(new)) > MAX_STASHES:
        # Give up the order of the list, and only bring back the newest of those that were dropped.
        dropped = without(old, new)
        stashes_left_out = len(without(new, old)) + max(len(dropped) - MAX_STASHES, 0)
        old = dropped[-MAX_STASHES:]
        new = ()

    return GitChanges(
        head=head if head and head[0] != head[1] else None,
        refs=tuple(changed_refs[:MAX_REFS]),
        old_stashes=tuple(old),
        new_stashes=tuple(new),
        index=index,
        refs_left_out=max(len(changed_refs) - MAX_REFS, 0),
        stashes_left_out=stashes_left_out,
    )


def without(stashes: Iterable[Stash], others: Iterable[Stash]) -> list[Stash]:
    """Return the stashes that are not among the others, in order. Each of the others cancels one."""
    remaining = list(stashes)
    for stash in others:
        if stash in remaining:
            remaining.remove(stash)
    return remaining
