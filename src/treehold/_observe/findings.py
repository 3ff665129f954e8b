"""What a bounded pass found to differ from the last known tree, and making sure of it before it is believed."""

import contextlib
from collections.abc import Collection, Mapping

from treehold._fs.protocol import list_names
from treehold._observe.bounded import Pass
from treehold._paths.names import ROOT, enclosing, is_temporary_name, join, split, upward
from treehold._store.entries import Cover, Entry

_TRIES = 3


def findings(done: Pass, latest: Entry) -> dict[str, Entry | None]:
    trees, found = done.live.trees, {}
    for path, entry in done.seen.items():
        known = trees.lookup(latest, path)
        if entry != (known and known.shallow()):
            found[path] = entry
    for directory, names in done.listings.items():
        if (known := trees.lookup(latest, directory)) and known.is_directory and known.id:
            found |= {
                join(directory, name): None for name in trees.read(known.id).entries if name not in names
            }
    return found


def confirmed(done: Pass, latest: Entry, stale: Collection[str]) -> Entry:
    """`latest` with the findings that still hold, but for those in `stale`, which others have seen since."""
    trees = done.live.trees
    first_listed = {
        directory: names
        for directory, names in done.listings.items()
        if not (
            (known := trees.lookup(latest, directory))
            and known.is_directory
            and known.id
            and trees.read(known.id).absent is None
        )
    }
    by_directory: dict[str, dict[str, Entry | None]] = {directory: {} for directory in first_listed}
    for path, entry in findings(done, latest).items():
        if not enclosing(path, stale):
            by_directory.setdefault(split(path)[0], {})[path] = entry
    changes: dict[str, Entry | None] = {}
    listed = {}
    for directory, found in by_directory.items():
        if (names := _list_again(done, directory)) is None:
            done.unlisted.setdefault(directory, Cover.NOT_REACHED)
            continue
        changes |= {
            path: entry for path, entry in found.items() if path == ROOT or _agrees(names, path, entry)
        }
        if directory in first_listed:
            listed[directory] = first_listed[directory].keys() | {
                name for name in names if not is_temporary_name(name)
            }
    return trees.graft(latest, changes, listed)


def _agrees(names: Mapping[str, bool], path: str, entry: Entry | None) -> bool:
    return names.get(split(path)[1]) == (None if entry is None else entry.is_directory)


def _list_again(done: Pass, directory: str) -> dict[str, bool] | None:
    """None unless it is the directory that the pass saw, and neither it nor one above it moved meanwhile."""
    filesystem, way = (
        done.live.filesystem,
        [above for above in upward(directory) if above not in done.live.layout.ways],
    )
    for _ in range(_TRIES):
        with contextlib.suppress(OSError):
            before = list(map(filesystem.stat, way))
            names = list_names(filesystem, directory)
            if [found.inode for found in before] != [done.live.stats[above].inode for above in way]:
                return None
            # A directory that has gone and come back has the same inode, but another ctime.
            if before == list(map(filesystem.stat, way)):
                return names
    return None
