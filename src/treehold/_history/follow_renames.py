"""Following a file through the renames in history."""

from collections.abc import Collection

from treehold._objects.renames import Relocation, Renames, pair_moves
from treehold._store.store import Store


def follow_missing_files(store: Store, missing: dict[str, int]) -> dict[str, str]:
    """Where later records moved those files to."""
    places = {path: path for path in missing}
    for record in store.records.scan(min(missing.values()), backward=False) if missing else ():
        destinations = {
            source: destination
            for destination, source in pair_moves(*store.records.body(record.sequence)[:2]).items()
        }
        for path, place in places.items():
            if record.sequence > missing[path]:
                places[path] = destinations.get(place, place)
    return {path: place for path, place in places.items() if place != path}


def renames_since(store: Store, sequence: int, without: Collection[int]) -> Renames:
    relocations: list[Relocation] | None = None

    def follow(path: str) -> str:
        nonlocal relocations
        if relocations is None:
            records = (each.sequence for each in store.records.scan(sequence, backward=False))
            bodies = (store.records.body(each) for each in records if each not in without)
            relocations = [Relocation(body.moves) for body in bodies if body.moves]
        for each in relocations:
            path = each.forward(path) or "\0"
        return path

    return follow
