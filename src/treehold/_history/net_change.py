"""The net change that some records made, without what others did to the same files in between."""

import itertools
from collections.abc import Sequence

from treehold._errors import UnavailableError
from treehold._objects.buffer import WriteBuffer
from treehold._objects.diff import compose_deltas
from treehold._objects.entry import Delta, Entry, is_saved_file, same_entry


def net_deltas(buffer: WriteBuffer, oldest_first: Sequence[list[Delta]]) -> list[Delta]:
    """Return one delta for each path, which ends at its last state.

    If somebody else edited a file between two of the records, as a person may during a turn, the delta starts at a
    version that has their edit, as an undo would leave it. That version is added to the buffer.
    """
    net = compose_deltas(oldest_first)
    if len(oldest_first) < 2:
        return net
    chains: dict[str, list[Delta]] = {}
    for deltas in oldest_first:
        for delta in deltas:
            chains.setdefault(delta.path, []).append(delta)
    return [delta._replace(before=_without_chain(buffer, chains[delta.path])) for delta in net]


def _without_chain(buffer: WriteBuffer, chain: list[Delta]) -> Entry | None:
    """Return a file's last state with these deltas reversed, or its first state if they cannot be merged out."""
    first = chain[0].before
    if all(same_entry(earlier.after, later.before) for earlier, later in itertools.pairwise(chain)):
        return first
    from treehold._plan.merge_entry import merge_entry

    state = chain[-1].after
    for _, before, after in reversed(chain):
        if (
            before is None
            or after is None
            or state is None
            or not all(map(is_saved_file, (before, after, state)))
        ):
            return first
        try:
            state = merge_entry(buffer, base=after, ours=state, theirs=before, by_line=lambda: True)
        except UnavailableError:  # The versions are on a remote that is out of reach.
            return first
    return state or first
