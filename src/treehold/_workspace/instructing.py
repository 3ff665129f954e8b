"""The methods about directory instructions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from treehold._arguments import check_text
from treehold._context.resources import Core
from treehold._instructions.conversation import Conversation
from treehold._instructions.files import BUDGET, NAMES, InstructionFiles, contents
from treehold._instructions.render import render_all
from treehold._paths.names import PathArgument

if TYPE_CHECKING:
    from treehold._workspace.workspace import Workspace


class Instructing:
    _core: Core

    def conversation(
        self,
        id: str,
        /,
        *,
        directory: PathArgument = ".",
        names: Sequence[str] = NAMES,
        global_file: PathArgument | None = None,
        max_bytes: int = BUDGET,
    ) -> Conversation:
        """Begin one in `directory`, or go on with the one that has this id, wherever it is."""
        check_text("an id", id or "")
        conversation = Conversation(
            cast("Workspace", self), id, InstructionFiles(self._core, names, global_file, max_bytes)
        )
        conversation._start(self._core.path(directory))
        return conversation

    def instructions(
        self,
        path: PathArgument = ".",
        /,
        *,
        names: Sequence[str] = NAMES,
        global_file: PathArgument | None = None,
        max_bytes: int = BUDGET,
    ) -> str:
        """What applies to a path now. Nothing is remembered."""
        files = InstructionFiles(self._core, names, global_file, max_bytes)
        self._core.snapshotter.roots.check()
        return render_all(
            contents(files.of(files.above(self._core.path(path)), {}, with_global=True)), max_bytes
        )
