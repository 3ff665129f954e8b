"""Telling which notices could become events, without reading anything."""

from collections.abc import Iterable, Iterator
from stat import S_ISDIR

from treehold._observe.tracker import Tracker
from treehold._workspace.core import Core


def relevant(core: Core, tracker: Tracker, paths: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Those that are not ignored, each with whether it may be a directory. New directories are watched at once."""
    coverage, latest = core.observer.coverage(), core.store.state.get().latest
    for path in paths:
        try:
            kinds = [S_ISDIR(core.filesystem.stat(path).mode)]
        except OSError:
            known = core.store.trees.lookup(latest, path)
            kinds = [False, True] if known is None else [known.is_directory]
        else:
            if kinds[0]:
                with tracker.lock:
                    tracker.watches.watch_beneath(path, coverage)
        if all(coverage.verdict_on(path, kind).is_covered for kind in kinds):
            yield path, kinds[-1]
