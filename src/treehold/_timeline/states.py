"""The whole tree at a point of a timeline, or at a revision whose own tree is partial."""

from treehold._history.revisions import ResolvedRevision
from treehold._objects.diff import omissions
from treehold._objects.entry import UNKNOWN_DIRECTORY_MODE, Entry, ExclusionReason, Kind
from treehold._objects.tree import TreeBuilder
from treehold._paths.names import self_and_ancestors
from treehold._store.store import Store
from treehold._timeline.timeline import Timeline, read_timeline


def tree_after(trees: TreeBuilder, present: Entry, timeline: Timeline, stage_count: int) -> Entry:
    """Return the tree after the first `stage_count` stages. It is not stored until `trees` is flushed."""
    entries = dict(timeline.start)
    for stage in timeline.stages[:stage_count]:
        entries.update(stage.entries)
    # An undone step may have made a directory that a later one put something in.
    existing = [path for path, entry in entries.items() if entry is not None]
    for path in existing:
        for ancestor in self_and_ancestors(path):
            if ancestor in entries and entries[ancestor] is None:
                entries[ancestor] = Entry(Kind.DIRECTORY, UNKNOWN_DIRECTORY_MODE)
    return trees.graft(present, entries)


def complete_tree(store: Store, revision: ResolvedRevision, present: Entry) -> Entry:
    """Return a revision's tree, in which a path that no scan had reached is as it was first seen afterwards.

    The write lock must be held, and `present` must be the snapshot that was taken with it.
    """
    reasons = (reason for _, reason in omissions(store.trees, revision.tree))
    if ExclusionReason.NOT_REACHED not in reasons:
        return revision.tree
    trees = store.builder()
    timeline = read_timeline(store, trees, present, last=store.records.last_sequence(), since=revision)
    tree = tree_after(trees, present, timeline, 0)
    trees.buffer.flush()
    return tree
