"""Mounts in stored trees: one that is unavailable, or was not there yet, is unseen rather than empty."""

from collections.abc import Collection

from treehold._paths.names import ROOT, depth, is_within, outermost, upward
from treehold._store.entries import UNAVAILABLE, UNSEEN, Entry
from treehold._store.store import Store
from treehold._store.trees import TreeBuilder


def _replacing(
    trees: TreeBuilder, points: Collection[str], tree: Entry, point: str, entry: Entry | None
) -> Entry:
    """`tree` with another entry for one mount, and the same ones for the mounts beneath it."""
    beneath = outermost([each for each in points if each != point and is_within(each, point)])
    kept = {each: trees.lookup(tree, each) for each in beneath}
    return trees.graft(trees.graft(tree, {point: UNSEEN if kept and entry is UNAVAILABLE else entry}), kept)


def veiled(trees: TreeBuilder, points: Collection[str], tree: Entry, unavailable: Collection[str]) -> Entry:
    for point in sorted(unavailable, key=depth):
        tree = _replacing(trees, points, tree, point, UNAVAILABLE)
    return tree


def as_last_known(
    trees: TreeBuilder, points: Collection[str], tree: Entry, latest: Entry, unavailable: Collection[str]
) -> Entry:
    """What changes in a mount while it is away can then be told when it returns."""
    for point in sorted(unavailable, key=depth):
        tree = _replacing(trees, points, tree, point, trees.lookup(latest, point))
    return tree


def add_mounts(store: Store, points: Collection[str]) -> None:
    """Enter mounts in the store. Otherwise restoring an older state would take a new one for added, and empty it."""
    with store.turn(), store.transaction(durable=True):
        state, trees = store.state.get(), store.builder()
        added = sorted(set(points) - set(state.points))

        def before_them(tree: Entry) -> Entry:
            for point in added if state.points else ():
                if point == ROOT:
                    tree = _replacing(trees, state.points, tree, ROOT, UNSEEN)
                elif absent := [above for above in upward(point) if trees.lookup(tree, above) is None]:
                    tree = trees.graft(tree, {absent[-1]: UNSEEN})
                elif not any(is_within(point, old) for old in state.points):
                    tree = _replacing(trees, state.points, tree, point, UNSEEN)
            return tree

        for checkpoint in store.checkpoints.all():
            checkpoint.tree = before_them(checkpoint.tree)
            store.checkpoints.save(checkpoint)
        for step in store.steps.all():
            if step.recording == "full":
                step.before, step.after = before_them(step.before), before_them(step.after)
                store.steps.save(step)
        store.state.update(latest=before_them(state.latest), points=(*state.points, *added))
        store.state.touch([ROOT])
        trees.intake.flush()
