"""Finding the recording step that the calling code runs inside."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar

from treehold._context.context import Context
from treehold._context.resources import Resources
from treehold._paths.names import ROOT
from treehold._store.store import Store
from treehold._store.tables.steps import Interval

STEP_VARIABLE = "TREEHOLD_STEP"
"""`treehold run` sets it to `STEP:ROOT` for its command."""

_entered: ContextVar[tuple[tuple[Resources, str], ...]] = ContextVar("treehold_inside", default=())


@contextlib.contextmanager
def inside_step(resources: Resources, step: str) -> Iterator[None]:
    """Note that the code of this thread or task runs inside a step until the block ends."""
    entry = (resources, step)
    _entered.set((*_entered.get(), entry))
    try:
        yield
    finally:
        # `reset` would fail if the block is left in another context than it was entered in.
        _entered.set(tuple(other for other in _entered.get() if other is not entry))


def enclosing_step(context: Context) -> int | None:
    """Return the innermost `record()` block around this code, or else the `run` of a parent process."""
    resources = context.resources
    names = [step for owner, step in reversed(_entered.get()) if owner is resources]
    step, _, root = os.environ.get(STEP_VARIABLE, "").partition(":")
    if resources.layout.hosts.get(root) == ROOT:
        names.append(step)
    if not names:
        return None
    recording = {f"s{interval.step}": interval.step for interval in live_intervals(context.store)}
    return next((recording[name] for name in names if name in recording), None)


def live_intervals(store: Store) -> list[Interval]:
    """Return the open intervals whose processes are still alive, oldest first."""
    return [interval for interval in store.steps.intervals() if store.locks.is_claimed(interval.claim)]
