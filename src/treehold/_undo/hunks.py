"""Undoing only some hunks of a step, and later the rest.

A hunk that is a whole change is undone as its path is. For the others, history keeps which blocks of lines of the
step's net change to the file are taken back. An undo then replaces the step's deltas at that path with one delta
between two partial versions, which is merged into the file like any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from treehold._errors import InvalidArgumentError
from treehold._history.effects import Effects
from treehold._history.net_change import net_deltas
from treehold._objects.buffer import WriteBuffer
from treehold._objects.diff import compose_deltas
from treehold._objects.entry import Delta, Entry, is_saved_file
from treehold._paths.names import enclosing, parent, self_and_ancestors
from treehold._results.changeset import ChangeSet
from treehold._results.find_hunks import find_hunks
from treehold._results.hunk import HunkName, change_key
from treehold._store.store import Store
from treehold._store.tables.records import RevertedBlocks
from treehold._text.partial import line_changes
from treehold._undo.select_steps import Selection


@dataclass
class ChosenHunks:
    """The hunks that one undo takes back."""

    whole_paths: set[str] = field(default_factory=set)
    """The paths of the changes that it takes back whole."""
    blocks: dict[str, RevertedBlocks] = field(default_factory=dict)
    """The blocks of the others, by their paths."""


def choose_hunks(
    step: str, changes: ChangeSet, names: Sequence[HunkName], selection: Selection
) -> ChosenHunks:
    """Find some hunks among a step's changes. Those of a path that is no longer in effect are passed over.

    Raises:
        NotFoundError: The step has no such hunk.
    """
    in_effect = {delta.path for body in selection.bodies for delta in body.deltas}
    chosen = ChosenHunks()
    hint = "An id fits only the step whose changes gave it, and only until that step changes the file again."
    for change, key, starts in find_hunks(changes, names, owner=step, hint=hint):
        if change.path not in in_effect:
            continue
        if starts is None:
            chosen.whole_paths |= {change.path, change.moved_from or change.path}
        else:
            blocks = chosen.blocks.setdefault(change.path, RevertedBlocks(key, []))
            blocks.starts = sorted({*blocks.starts, *starts})
    for path in chosen.whole_paths:
        chosen.blocks.pop(path, None)
    chosen.whole_paths |= _emptied_directories(selection, chosen.whole_paths)
    return chosen


def with_partial_files(
    store: Store, buffer: WriteBuffer, selection: Selection, chosen: ChosenHunks
) -> Selection:
    """Return a selection in which each partly undone file has one delta, for only what is to be taken back now.

    A file of which the last hunks are chosen moves to `chosen.whole_paths`. One whose chosen hunks are all taken
    back already is dropped from `chosen`.
    """
    effects = Effects(store, disregarded={record.sequence for record in selection.records})
    # For each change, the blocks that are taken back already, and the positions of the records that make it up.
    reverted: dict[tuple[str, str], set[int]] = {}
    positions: dict[tuple[str, str], list[int]] = {}
    for position, record in enumerate(selection.records):
        for change, starts in effects.reverted_blocks(record).items():
            reverted[change] = starts
            positions.setdefault(change, []).append(position)
    for path, blocks in chosen.blocks.items():
        reverted.setdefault((path, blocks.key), set())
        positions[path, blocks.key] = list(range(len(selection.records)))
    if not reverted:
        return selection

    bodies = list(selection.bodies)
    for (path, key), starts in reverted.items():
        own = {
            position: [delta for delta in bodies[position].deltas if delta.path == path]
            for position in positions[path, key]
        }
        own = {position: deltas for position, deltas in own.items() if deltas}
        net = net_deltas(buffer, list(own.values())[::-1])
        if not net or change_key(*net[0]) != key:
            # The hunks were those of a step that holds this one, or a part of this one has been undone by itself.
            if path in chosen.blocks and chosen.blocks[path].key == key:
                raise InvalidArgumentError(
                    "a part of this step's change has been undone by its own id, so its hunks no longer fit.",
                    path=path,
                )
            continue
        delta = _partial_delta(buffer, net[0], key, starts, chosen)
        for position in own:
            others = [other for other in bodies[position].deltas if other.path != path]
            bodies[position] = bodies[position]._replace(
                deltas=[*others, delta] if position == min(own) else others
            )
    return replace(selection, bodies=bodies)


def _partial_delta(
    buffer: WriteBuffer, net: Delta, key: str, reverted: set[int], chosen: ChosenHunks
) -> Delta:
    """Return the delta from the version that is wanted to the one that earlier undos have left."""
    path, before, after = net
    if before is None or after is None or not (is_saved_file(before) and is_saved_file(after)):
        return net
    changes = line_changes(buffer.read(before.id), buffer.read(after.id))
    if changes is None:
        return net

    def without(starts: set[int]) -> Entry:
        data = changes.without(starts)
        return msgspec.structs.replace(after, size=len(data), id=buffer.add(data))

    wanted = before
    if path in chosen.blocks and chosen.blocks[path].key == key:
        starts = reverted | set(chosen.blocks[path].starts)
        if starts == reverted:
            del chosen.blocks[path]
        elif len(starts) < len(changes.blocks):
            wanted = without(starts)
        else:
            chosen.whole_paths.add(path)
    return Delta(path, wanted, without(reverted))


def _emptied_directories(selection: Selection, paths: set[str]) -> set[str]:
    """Return the directories that a step made, and in which nothing but these paths is still in effect."""
    deltas = compose_deltas(body.deltas for body in reversed(selection.bodies))
    made = {
        path for path, before, after in deltas if before is None and after is not None and after.is_directory
    }
    parents = {parent(delta.path) for delta in deltas}
    emptied = {ancestor for path in paths for ancestor in self_and_ancestors(path)} & made
    for path, _, _ in deltas:
        is_only_a_parent = path in made and path in parents
        if not is_only_a_parent and not enclosing(path, paths):
            emptied.difference_update(self_and_ancestors(path))
    return emptied
