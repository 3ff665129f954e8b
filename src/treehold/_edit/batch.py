"""Making a list of edits on a draft, in order, and deciding what a failure means for the rest."""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum

from treehold._edit import files, import_export, patch, text
from treehold._edit.edit import Edit, Failure
from treehold._edit.editor import Editor
from treehold._edit.replace_across import replace_across
from treehold._errors import CorruptStoreError, DiskFullError, RaceError, TreeholdError, UnavailableError
from treehold._paths.names import is_within

_OPERATIONS: dict[str, Callable[..., None]] = {
    "write_text": text.write_text,
    "write_json": text.write_text,
    "append_text": text.append_text,
    "replace": text.replace,
    "insert": text.insert,
    "replace_across": replace_across,
    "patch": patch.patch,
    "import_archive": import_export.import_archive,
    **{
        name: getattr(files, name)
        for name in (
            "write_bytes",
            "append_bytes",
            "mkdir",
            "remove",
            "copy",
            "move",
            "symlink",
            "hardlink",
            "chmod",
        )
    },
}
# These are no one edit's fault.
_FATAL = (RaceError, CorruptStoreError, UnavailableError, DiskFullError)


class OnError(StrEnum):
    ROLLBACK = "rollback"
    STOP = "stop"
    CONTINUE = "continue"


class EditBatch:
    def __init__(self, editor: Editor, edits: Sequence[Edit], on_error: OnError) -> None:
        self.editor = editor
        self.failures: list[Failure] = []
        self._edits = edits
        self._on_error = on_error
        self._touched: dict[int, list[str]] = {}

    def make(self, doomed: Mapping[int, TreeholdError]) -> None:
        """`doomed` are the edits that are known to fail when they are written."""
        for index, edit in enumerate(self._edits):
            error = doomed.get(index) or self._try(index, edit)
            if error is not None:
                self._name(error, index)
                if self._on_error is OnError.ROLLBACK:
                    raise error
                self.failures.append(Failure(index, edit, error))
                if self._on_error is OnError.STOP:
                    break

    def blame(self, error: TreeholdError) -> int | None:
        """The edit behind an error from planning or writing, which knows only a path."""
        path = error.path
        if path is None:
            return None
        for is_related in (path.__eq__, lambda other: is_within(other, path) or is_within(path, other)):
            for index in reversed(self._touched):
                if any(map(is_related, self._touched[index])):
                    self._name(error, index)
                    if len(self._touched[index]) == 1:
                        error.path = self._edits[index].path or path
                    return index
        return None

    def _name(self, error: TreeholdError, index: int) -> None:
        if len(self._edits) > 1:
            error.edit = index

    def _try(self, index: int, edit: Edit) -> TreeholdError | None:
        editor = self.editor
        editor.touched, notes, skipped = [], len(editor.notes), editor.skipped
        editor.skipped, requests = {}, len(editor.requests)
        try:
            with editor.tree.atomically():
                _OPERATIONS[edit.op](editor, **edit._arguments)
            skipped |= editor.skipped
        except _FATAL:
            raise
        except TreeholdError as error:
            del editor.notes[notes:], editor.requests[requests:]
            return error
        finally:
            editor.skipped = skipped
        self._touched[index] = editor.touched
        return None
