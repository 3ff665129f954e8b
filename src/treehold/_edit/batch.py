"""Making a list of edits on a mutable tree, in order, and deciding what a failure means for the rest."""

from collections.abc import Mapping, Sequence
from typing import assert_never

from treehold._edit import files, notebook, specs, text
from treehold._edit.arguments import OnError
from treehold._edit.edit import Edit, Failure
from treehold._edit.editor import Editor
from treehold._edit.import_export import import_archive
from treehold._edit.patch import patch
from treehold._edit.replace_across import replace_across
from treehold._errors import CorruptStoreError, DiskFullError, RaceError, TreeholdError, UnavailableError
from treehold._paths.names import is_within

_FATAL_ERRORS = (RaceError, CorruptStoreError, UnavailableError, DiskFullError)
"""These are not the fault of any one edit, so they always end the whole batch."""


class EditBatch:
    """One attempt to make a list of edits. The results are in its editor, and in `failures`."""

    def __init__(self, editor: Editor, edits: Sequence[Edit], on_error: OnError) -> None:
        self.editor = editor
        self.failures: list[Failure] = []
        self._edits = edits
        self._on_error = on_error
        self._touched: dict[int, list[str]] = {}
        """The paths that each successful edit wrote to, by its index."""

    def make(self, unwritable: Mapping[int, TreeholdError]) -> None:
        """Make the edits in memory. Those in `unwritable` are known to fail when written, and are not tried."""
        for index, edit in enumerate(self._edits):
            error = unwritable.get(index) or self._try(index, edit)
            if error is None:
                continue
            self._note_index(error, index)
            if self._on_error is OnError.ROLLBACK:
                raise error
            self.failures.append(Failure(index, edit, error))
            if self._on_error is OnError.STOP:
                break

    def idle_edits(self) -> tuple[int, ...]:
        """Return the indexes of the edits that succeeded without finding any path to write to."""
        return tuple(index for index, paths in self._touched.items() if not paths)

    def attribute(self, error: TreeholdError) -> int | None:
        """Return the index of the edit behind an error from planning or writing, and note it in the error."""
        path = error.path
        index = None if path is None else self._last_edit_at(path)
        if index is not None:
            self._note_index(error, index)
            if len(self._touched[index]) == 1:
                error.path = self._edits[index].path or path
        return index

    def _last_edit_at(self, path: str) -> int | None:
        """Return the last edit that wrote to this path, or else the last that wrote above or beneath it."""
        for index in reversed(self._touched):
            if path in self._touched[index]:
                return index
        for index in reversed(self._touched):
            if any(is_within(other, path) or is_within(path, other) for other in self._touched[index]):
                return index
        return None

    def _note_index(self, error: TreeholdError, index: int) -> None:
        if len(self._edits) > 1:
            error.edit = index

    def _try(self, index: int, edit: Edit) -> TreeholdError | None:
        """Make one edit. If it fails, leave the editor as it was and return the error."""
        editor = self.editor
        note_count = len(editor.notes)
        request_count = len(editor.requests)
        skipped = editor.skipped
        editor.skipped = {}
        editor.touched = []
        try:
            with editor.tree.atomically():
                _make_edit(editor, edit._spec)
            skipped |= editor.skipped
        except _FATAL_ERRORS:
            raise
        except TreeholdError as error:
            del editor.notes[note_count:]
            del editor.requests[request_count:]
            return error
        finally:
            editor.skipped = skipped
        self._touched[index] = editor.touched
        return None


def _make_edit(editor: Editor, spec: specs.EditSpec) -> None:
    match spec:
        case specs.WriteText():
            text.write_text(editor, spec)
        case specs.WriteBytes():
            files.write_bytes(editor, spec)
        case specs.AppendText():
            text.append_text(editor, spec)
        case specs.AppendBytes():
            files.append_bytes(editor, spec)
        case specs.EditCell():
            notebook.edit_cell(editor, spec)
        case specs.ReplaceInCells():
            notebook.replace_in_cells(editor, spec)
        case specs.Replace():
            text.replace(editor, spec)
        case specs.Insert():
            text.insert(editor, spec)
        case specs.ReplaceAcross():
            replace_across(editor, spec)
        case specs.Patch():
            patch(editor, spec)
        case specs.MakeDirectory():
            files.mkdir(editor, spec)
        case specs.Remove():
            files.remove(editor, spec)
        case specs.Copy():
            files.copy(editor, spec)
        case specs.Move():
            files.move(editor, spec)
        case specs.Symlink():
            files.symlink(editor, spec)
        case specs.Hardlink():
            files.hardlink(editor, spec)
        case specs.Chmod():
            files.chmod(editor, spec)
        case specs.ImportArchive():
            import_archive(editor, spec)
        case _:
            assert_never(spec)
