"""Planning a restore."""

from collections.abc import Collection

from treehold._change.draft import Draft
from treehold._change.replay import Replay
from treehold._change.skipped import Reason
from treehold._errors import NotFoundError
from treehold._observe.live import stale
from treehold._paths.names import ROOT, enclosing, outermost, parent, upward
from treehold._store.compare import differences, omissions
from treehold._store.entries import Cover, Delta, Entry
from treehold._store.trees import Trees


def plan_restore(draft: Draft, current: Entry, target: Entry, paths: Collection[str] | None) -> Replay:
    """Make `draft`, whose tree is `current`, match `target` at `paths`, wherever both sides are known."""
    trees, replay = draft.trees, Replay(draft)
    named = frozenset((ROOT,) if paths is None else paths)
    deltas: list[Delta] = []
    directories: dict[str, Entry] = {}
    for path in outermost(named):
        now, then = trees.lookup(current, path), trees.lookup(target, path)
        if now is not None and not now.is_saved and then is not None and draft.entry(path) is None:
            now = None  # it lies in an ignored directory, but the disk can say that it is not there
        if now is None and then is None:
            raise NotFoundError("it is neither in that revision nor in the tree.", path=path)
        if then is not None and then.is_saved:
            deltas += _way_to(trees, current, target, path, directories)
        deltas += differences(trees, now, then, path)
        for side in filter(None, (now, then)):
            replay.skipped |= {inner: Reason(cover) for inner, cover in omissions(trees, side, path)}
    wanted = []
    for delta in dict.fromkeys(deltas):
        if delta.is_change and delta.is_aside and delta.path not in named:
            replay.skipped[delta.path] = Reason.KEPT_ASIDE
        elif delta.is_change:
            wanted.append(delta)
    left_alone = {path for path, reason in replay.skipped.items() if reason is Reason.KEPT_ASIDE}
    replay.apply(
        [delta for delta in wanted if not enclosing(delta.path, left_alone)], directories=directories
    )
    for path, reason in replay.skipped.items():
        if reason is Reason.CHANGED_SINCE:
            raise stale(path)
    return replay


def _way_to(
    trees: Trees, current: Entry, target: Entry, path: str, directories: dict[str, Entry]
) -> list[Delta]:
    """Note the directories above a named path. A file that stands where one of them was must go."""
    deltas = []
    for above in upward(parent(path)):
        now, then = trees.lookup(current, above), trees.lookup(target, above)
        if then is not None:
            directories[above] = then.shallow()
            if now is not None and not now.is_directory and now.cover in (None, Cover.KEPT_ASIDE):
                deltas.append(Delta(above, now, then.shallow()))
    return deltas
