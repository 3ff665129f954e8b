"""Bounded passes over a workspace's mounts."""

import contextlib
from typing import TYPE_CHECKING, NamedTuple

from treehold._change.skipped import Reason, Skipped, as_skipped
from treehold._errors import TreeholdError, about
from treehold._observe.observer import Observation
from treehold._paths.names import ROOT, is_within
from treehold._store.entries import Delta
from treehold._workspace.core import Core
from treehold._workspace.options import Watch

if TYPE_CHECKING:
    from treehold._observe.bounded import Pass


class Passed(NamedTuple):
    deltas: list[Delta]
    taken: list[str]
    incomplete: tuple[Skipped, ...]


def scopes(core: Core, path: str) -> list[tuple[str, str]]:
    """Each mount at or beneath a path, with the scope of its pass."""
    own, beneath = (
        core.layout.mount_of(path),
        sorted(each for each in core.layout.points if is_within(each, path)),
    )
    return [
        *([(own, path)] if own not in (None, path) and own else []),
        *((point, point) for point in beneath),
    ]


def take_pass(core: Core, scope: str, cap: int, place: str | None) -> "Pass":
    from treehold._observe.bounded import Pass

    done = Pass(core.store, core.observer.live(), scope, cap)
    try:
        with about(None):
            done.run(place)
    except BaseException:
        done.live.trees.intake.abandon()
        raise
    return done


def sync_mount(core: Core, point: str, scope: str, *, resume: bool) -> Passed:
    from treehold._observe.findings import confirmed

    store, observer, cap = core.store, core.observer, core.walk_cap(point)
    with observer.reading():
        mark, place = store.state.mark(), store.places.get(point, scope) if resume else None
    done = take_pass(core, scope, cap, place)
    with observer.turn():
        touched = store.state.touched_since(mark)
        if touched is None or ROOT in touched:
            done, touched = take_pass(core, scope, cap, place), set()
        tree = confirmed(done, store.state.get().latest, touched)
        deltas = observer.accept(Observation(tree, done.live.coverage.heads()), done.live.trees)[1]
        if resume and (done.listings or scope not in done.unlisted):
            store.places.set(point, scope, done.taken[-1] if done.is_cut else None)
    left = as_skipped({path: Reason(cover) for path, cover in done.unfinished().items()})
    return Passed(
        deltas, done.taken, (Skipped(done.taken[-1], Reason.STOPPED_AFTER), *left) if done.is_cut else left
    )


def after_action(core: Core) -> None:
    """The action has succeeded, so nothing here may make it seem to have failed."""
    for point in core.watched(Watch.AFTER_ACTION):
        incomplete: tuple[Skipped, ...] = (Skipped(point, Reason.NOT_REACHED),)
        with contextlib.suppress(TreeholdError):
            incomplete = sync_mount(core, point, point, resume=False).incomplete
        if incomplete and core.owner.follower is not None:
            core.owner.follower.announce(point, Reason.NOT_REACHED, incomplete)
    if core.owner.follower is not None:
        core.owner.follower.wake()
