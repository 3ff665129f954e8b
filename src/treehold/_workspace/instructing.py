"""The methods about directory instructions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from treehold._paths.names import PathArgument
from treehold._text.instructions import whole
from treehold._workspace.conversation import Conversation
from treehold._workspace.core import Core
from treehold._workspace.instruction_files import BUDGET, NAMES, InstructionFiles, contents
from treehold._workspace.options import check_text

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
        self._core.observer.roots.check()
        return whole(contents(files.of(files.above(self._core.path(path)), {}, with_global=True)), max_bytes)
