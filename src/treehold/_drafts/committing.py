"""From a merged tree to a plan for the parent; and conflicts as their callers see them."""

from collections.abc import Iterable, Mapping

from treehold._change.draft import Draft
from treehold._change.filechange import MAX_TEXT_BYTES, Contents, Effect, FileChange
from treehold._change.gate import Gate
from treehold._change.replay import Replay, in_words
from treehold._change.skipped import Reason
from treehold._drafts.advancing import real_moves
from treehold._drafts.merging import is_drafted
from treehold._errors import Conflict, ConflictError, ConflictKind
from treehold._paths.names import enclosing, outermost
from treehold._store.compare import differences, flatten
from treehold._store.entries import Cover, Delta, Entry, Kind, Move, is_file, same
from treehold._store.objects import Objects
from treehold._store.transactions import Dispute, TransactionRow
from treehold._store.trees import Trees
from treehold._text.encoding import decode
from treehold._text.merge import with_markers

_EXPLANATIONS = {
    ConflictKind.BOTH_MODIFIED: "was changed on both sides",
    ConflictKind.BOTH_CREATED: "was made on both sides, differently",
    ConflictKind.MODIFIED_AND_DELETED: "was changed on one side and deleted on the other",
    ConflictKind.STRUCTURAL: "was removed or replaced on one side, and holds changes on the other",
    ConflictKind.PARENT_CHANGED: "has changed in the parent",
    ConflictKind.IN_USE: "is open for writing in another program",
}


def plan_commit(draft: Draft, gate: Gate, row: TransactionRow, parent: Entry, merged: Entry) -> Replay:
    """Make `draft`, whose tree is `parent`, match `merged`. Whatever it could not write is among the conflicts."""
    trees, replay = draft.trees, Replay(draft)
    moves = _renames(trees, row.moves, parent, merged)
    deltas = [each for each in differences(trees, parent, merged) if is_drafted(each)]
    for delta in deltas:
        if delta.is_change:
            gate.check_writable(delta.path)
    deltas = [
        Delta(path, *map(_plain, sides))
        for path, *sides in _with_carried(trees, deltas, moves, parent, merged)
    ]
    replay.apply(deltas, replay.possible(moves, deltas))
    for path, reason in replay.skipped.items():
        if reason is Reason.BLOCKED:
            replay.conflicts[path] = ConflictKind.STRUCTURAL
    destinations = {move.destination for move in moves}
    for path, before, after in () if replay.conflicts else deltas:
        if after is not None:
            is_checked = after.is_saved
        else:  # a directory may stay for what is omitted in it, and a move may bring an omitted namesake
            is_checked = bool(before and before.id) and not enclosing(path, destinations)
        if is_checked and not same(draft.saved(path), after):
            replay.conflicts[path] = ConflictKind.STALE
    if not replay.conflicts:
        _link(draft, row.twins)
    return replay


def _renames(trees: Trees, moves: list[Move], parent: Entry, merged: Entry) -> list[Move]:
    """A directory cannot be renamed onto one that holds something unsaved."""
    moves = real_moves(trees, moves, parent, merged)
    sources = {move.source for move in moves}
    return [
        move
        for move in moves
        if (occupant := trees.lookup(parent, move.destination)) is None
        or all(
            entry.is_saved or enclosing(path, sources)
            for path, entry in flatten(trees, occupant, move.destination)
        )
    ]


def _with_carried(
    trees: Trees, deltas: list[Delta], moves: list[Move], old: Entry, new: Entry
) -> Iterable[Delta]:
    """A replay must be told of all that lies at either end of a move, changed or not."""
    listed = {delta.path: delta for delta in deltas}
    for end in outermost({end for move in moves for end in move}):
        before, after = (
            {} if (top := trees.lookup(tree, end)) is None else dict(flatten(trees, top, end))
            for tree in (old, new)
        )
        listed |= {path: Delta(path, before.get(path), after.get(path)) for path in before | after}
    return listed.values()


def _plain(entry: Entry | None) -> Entry | None:
    """The draft means its change to a kept-aside file as much as any other."""
    return entry.with_cover(None) if entry is not None and entry.id else entry


def _link(draft: Draft, twins: Mapping[str, str]) -> None:
    for path, first in twins.items():
        link, node = draft.node(path), draft.node(first)
        if (
            link
            and node
            and link.origin is None
            and is_file(link.entry)
            and same(link.entry, draft.saved(first))
        ):
            node.twins = link.twins = node.twins or [node]
            node.twins.append(link)


def as_conflict(objects: Objects, gate: Gate, dispute: Dispute) -> Conflict:
    """Kept-aside files have no diffs here either."""
    sides = dispute.base, dispute.draft, dispute.parent
    if not all(map(gate.may_read, {*dispute.paths, dispute.base_path})) or any(
        side and not (is_file(side) and side.cover is not Cover.KEPT_ASIDE) for side in sides
    ):
        return Conflict(dispute.path, dispute.kind)
    draft_diff, parent_diff = (
        FileChange(dispute.path, Kind.FILE, Effect.MODIFIED, None, dispute.base, side, Contents(objects)).diff
        for side in sides[1:]
    )
    merged = None
    if dispute.draft and dispute.parent and all(side.size <= MAX_TEXT_BYTES for side in sides if side):
        texts = [each.text for side in sides if (each := decode(objects.read(side.id) if side else b""))]
        merged = with_markers(texts[0], texts[1], texts[2], ("draft", "parent")) if len(texts) == 3 else None
    return Conflict(dispute.path, dispute.kind, parent_diff, draft_diff, merged)


def refusal(conflicts: Iterable[Conflict], hint: str) -> ConflictError:
    ordered = sorted(conflicts, key=lambda each: each.path)
    return ConflictError(
        f"cannot commit: {in_words(ordered, _EXPLANATIONS)}. Nothing was written.", ordered, hint=hint
    )
