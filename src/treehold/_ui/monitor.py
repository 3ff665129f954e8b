"""Noticing that history has changed, so that open pages can follow it."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from treehold import TreeholdError, Workspace

_DEBOUNCE_SECONDS = 0.05
_CHECK_SECONDS = 0.25
_WAIT_STEP_SECONDS = 0.02
_MAX_WAIT_SECONDS = 25
_WATCHED_STEPS = 5


class Monitor:
    """A counter that a thread raises at each change."""

    def __init__(self, get_workspace: Callable[[], Workspace]) -> None:
        self.version = 0
        self.is_stopping = False
        self._get_workspace = get_workspace
        self._waiting_pages = 0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Watch during a `with` block."""
        thread = threading.Thread(target=self._run, name="treehold-ui-monitor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self.is_stopping = True
            thread.join()

    async def wait(self, seen: int) -> int:
        """Return the version once it is not `seen`, or after a while in any case."""
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        self._waiting_pages += 1
        try:
            while self.version == seen and not self.is_stopping and time.monotonic() < deadline:
                await asyncio.sleep(_WAIT_STEP_SECONDS)
        finally:
            self._waiting_pages -= 1
        return self.version

    def _run(self) -> None:
        while not self.is_stopping:
            # There may be no store yet, or the root may be away. The pages themselves report that.
            with contextlib.suppress(TreeholdError, OSError):
                self._follow(self._get_workspace())
            time.sleep(_CHECK_SECONDS)

    def _follow(self, workspace: Workspace) -> None:
        with workspace.events(debounce=_DEBOUNCE_SECONDS) as events:
            known = _state_without_events(workspace)
            self.version += 1
            while not self.is_stopping:
                if events.get(timeout=_CHECK_SECONDS) is not None:
                    self.version += 1
                elif self._waiting_pages:
                    state = _state_without_events(workspace)
                    if state != known:
                        known = state
                        self.version += 1


def _state_without_events(workspace: Workspace) -> object:
    """Return what can change with no event: the start and the end of a recording, and the list of drafts."""
    steps = [(step.id, step.recording, step.uncertain) for step in workspace.steps(limit=_WATCHED_STEPS)]
    return steps, [draft.name for draft in workspace.transactions()]
