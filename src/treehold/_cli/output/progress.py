"""A progress bar, which appears only once work has gone on for a while."""

import time
from typing import TYPE_CHECKING

from treehold import Progress

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS = 0.7


class ProgressBar:
    """A handler for the workspace's `progress` option, which draws on stderr.

    rich is slow to import, so that happens only when a bar is first drawn.
    """

    def __init__(self) -> None:
        self._started_at: float | None = None
        self._bar: rich.progress.Progress | None = None

    def __call__(self, progress: Progress) -> None:
        """Update the bar, or remove it if the activity is complete."""
        if progress.done == progress.total:
            self.close()
        elif self._started_at is None:
            self._started_at = time.monotonic()
        elif time.monotonic() - self._started_at > _QUIET_SECONDS:
            bar = self._bar or self._start_drawing(progress.activity)
            bar.update(bar.task_ids[0], completed=progress.done, total=progress.total, refresh=True)

    def close(self) -> None:
        """Remove the bar from the screen. A later activity gets a new one."""
        if self._bar is not None:
            self._bar.stop()
        self._bar = None
        self._started_at = None

    def _start_drawing(self, activity: str) -> "rich.progress.Progress":
        import rich.console
        import rich.progress

        self._bar = rich.progress.Progress(
            activity,
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            console=rich.console.Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._bar.add_task(activity, total=None)
        self._bar.start()
        return self._bar
