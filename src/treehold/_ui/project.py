"""The root that is being served, with all that its requests share."""

import threading
from collections.abc import Callable, Sequence

from treehold import UnavailableError, Workspace, store_for
from treehold._ui.monitor import Monitor
from treehold._ui.review.drawn import DrawnReviews
from treehold._ui.review.notes import NotesFile


class Project:
    """A root, which may have no history yet. Looking at it does not start one."""

    def __init__(
        self,
        root: str,
        *,
        open_workspace: Callable[[], Workspace],
        check_health: Callable[[], Sequence[object]],
    ) -> None:
        """Describe a root. The caller closes the workspace, and `check_health` returns what `doctor` finds."""
        self.root = root
        self.store = store_for(root)
        self.check_health = check_health
        self.notes = NotesFile(self.store)
        self.reviews = DrawnReviews()
        self.monitor = Monitor(lambda: self.workspace)
        self.action_lock = threading.Lock()
        """Held during each request that changes something, so that a double click acts on the first click's result."""
        self._open_workspace = open_workspace
        self._workspace: Workspace | None = None
        self._opening = threading.Lock()

    @property
    def has_store(self) -> bool:
        """Whether anything has been saved for this root."""
        return self._workspace is not None or self.store.exists()

    @property
    def workspace(self) -> Workspace:
        """The workspace, which is opened when it is first needed."""
        with self._opening:
            if self._workspace is None:
                if not self.has_store:
                    raise UnavailableError(
                        "there is no history yet.", hint="The timeline says how to start one."
                    )
                self._workspace = self._open_workspace()
            return self._workspace
