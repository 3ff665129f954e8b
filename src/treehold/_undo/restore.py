"""Planning a restore."""

from collections.abc import Collection

from treehold._disk.disk_cache import race_error
from treehold._errors import NotFoundError
from treehold._objects.diff import diff_trees, omissions
from treehold._objects.entry import Delta, Entry, ExclusionReason
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, enclosing, outermost, parent, self_and_ancestors
from treehold._plan.apply_delta import DeltaApplier
from treehold._plan.mutable_tree import MutableTree
from treehold._results.skipped import Reason


def plan_restore(
    tree: MutableTree, current: Entry, target: Entry, paths: Collection[str] | None
) -> DeltaApplier:
    """Make `draft`, whose tree is `current`, match `target` at `paths`, wherever both sides are known."""
    trees, replay = tree.trees, DeltaApplier(tree)
    named = frozenset((ROOT,) if paths is None else paths)
    deltas: list[Delta] = []
    directories: dict[str, Entry] = {}
    for path in outermost(named):
        now, then = trees.lookup(current, path), trees.lookup(target, path)
        if now is not None and not now.is_saved and then is not None and tree.entry(path) is None:
            now = None  # it lies in an ignored directory, but the disk can say that it is not there
        if now is None and then is None:
            raise NotFoundError("it is neither in that revision nor in the tree.", path=path)
        if then is not None and then.is_saved:
            deltas += _way_to(trees, current, target, path, directories)
        deltas += diff_trees(trees, now, then, path)
        for side in filter(None, (now, then)):
            replay.skipped |= {inner: Reason(exclusion) for inner, exclusion in omissions(trees, side, path)}
    wanted = []
    for delta in dict.fromkeys(deltas):
        if delta.is_change and delta.is_kept_aside and delta.path not in named:
            replay.skipped[delta.path] = Reason.KEPT_ASIDE
        elif delta.is_change:
            wanted.append(delta)
    left_alone = {path for path, reason in replay.skipped.items() if reason is Reason.KEPT_ASIDE}
    replay.apply(
        [delta for delta in wanted if not enclosing(delta.path, left_alone)], directories=directories
    )
    for path, reason in replay.skipped.items():
        if reason is Reason.CHANGED_SINCE:
            raise race_error(path)
    return replay


def _way_to(
    trees: Trees, current: Entry, target: Entry, path: str, directories: dict[str, Entry]
) -> list[Delta]:
    """Note the directories above a named path. A file that stands where one of them was must go."""
    deltas = []
    for above in self_and_ancestors(parent(path)):
        now, then = trees.lookup(current, above), trees.lookup(target, above)
        if then is not None:
            directories[above] = then.shallow()
            if (
                now is not None
                and not now.is_directory
                and now.exclusion in (None, ExclusionReason.KEPT_ASIDE)
            ):
                deltas.append(Delta(above, now, then.shallow()))
    return deltas
