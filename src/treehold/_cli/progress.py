"""A progress bar, which appears only once work has gone on for a while."""

import time
from typing import TYPE_CHECKING

from treehold import Progress

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS = 0.7


class ProgressBar:
    def __init__(self) -> None:
        self._started: float | None = None
        self._bar: rich.progress.Progress | None = None

    def __call__(self, progress: Progress) -> None:
        if progress.done == progress.total:
            self.close()
        elif self._started is None:
            self._started = time.monotonic()
        elif time.monotonic() - self._started > _QUIET_SECONDS:
            bar = self._bar or self._open(progress.activity)
            bar.update(bar.task_ids[0], completed=progress.done, total=progress.total, refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
        self._bar = self._started = None

    def _open(self, activity: str) -> "rich.progress.Progress":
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
