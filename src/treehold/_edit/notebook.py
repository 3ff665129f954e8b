"""The edits that change the cells of a Jupyter notebook."""

import contextlib

from treehold._edit import specs, text
from treehold._edit.editor import Editor
from treehold._errors import AmbiguousMatchError, InvalidArgumentError, NoMatchError
from treehold._policy.requests import Operation
from treehold._results.skipped import Note, NoteKind
from treehold._text.document import Document, Splice
from treehold._text.encoding import Decoded
from treehold._text.lines import with_line_feeds
from treehold._text.notebook import Notebook
from treehold._text.replace import find_replacement


def edit_cell(editor: Editor, spec: specs.EditCell) -> None:
    """Replace the source of a cell, insert a cell or delete one."""
    with editor.at(spec.path, Operation.WRITE_FILE, follow=True, expect=spec.expect) as real:
        document = text.read_document(editor, real)
        notebook = Notebook.of(document.text)
        if notebook is None:
            raise InvalidArgumentError(
                "it is not a Jupyter notebook of format 4.", path=real, hint="Edit it as text."
            )
        lowest = 0 if spec.action == "insert" else 1
        if not lowest <= spec.cell <= len(notebook.cells):
            raise InvalidArgumentError(
                f"there is no cell {spec.cell}: cells count from 1, and there are {len(notebook.cells)}.",
                path=real,
            )
        if spec.action == "delete":
            splice = notebook.deletion(spec.cell - 1)
        elif spec.action == "insert":
            splice = notebook.insertion(spec.cell, spec.text, spec.cell_type or "code")
        else:
            splice = notebook.replacement(spec.cell - 1, spec.text, spec.cell_type)
        text.write_document(editor, real, document, document.spliced([splice]))


def replace_in_cells(editor: Editor, spec: specs.ReplaceInCells) -> None:
    """Replace literal text in the sources of a notebook's cells. Text that only its JSON has is replaced there."""
    with editor.at(spec.path, Operation.WRITE_FILE, follow=True, expect=spec.expect) as real:
        document = text.read_document(editor, real, spec.encoding)
        notebook = Notebook.of(document.text)
        if notebook is not None and spec.old:
            old = with_line_feeds(spec.old)
            sources = [with_line_feeds(notebook.source(index)) for index in range(len(notebook.cells))]
            is_exact = any(old in source for source in sources)
            if is_exact or old not in document.text:
                splices = _cell_splices(notebook, spec, is_exact=is_exact)
                text.write_document(editor, real, document, document.spliced(splices))
                if not is_exact:
                    editor.notes.append(Note(real, NoteKind.INEXACT_MATCH))
                return
    text.replace(editor, spec)


def _cell_splices(notebook: Notebook, spec: specs.Replace, *, is_exact: bool) -> list[Splice]:
    """Return a splice for each cell that has a match. An exact match in one cell rules out inexact ones in others."""
    splices = {}
    for index in range(len(notebook.cells)):
        source = notebook.source(index)
        cell = Document(Decoded(source, "utf-8", b"", source), "utf-8")
        try:
            with contextlib.suppress(NoMatchError):
                exact = spec.exact or is_exact
                found, _ = find_replacement(cell, spec.old, spec.new, all=spec.all, exact=exact)
                splices[index + 1] = notebook.replacement(index, cell.spliced(found).decode())
        except AmbiguousMatchError as error:
            error.message = f"in cell {index + 1}, {error.message}"
            raise
    if not splices:
        raise NoMatchError(
            "the text is not in any one cell.", path="", hint="Read the notebook again, or use edit_cell."
        )
    if len(splices) > 1 and not (spec.all and is_exact):
        raise AmbiguousMatchError(
            f"the text occurs in cells {', '.join(map(str, splices))}.",
            path="",
            hint="Give more of the text around it, or pass all=True.",
        )
    return list(splices.values())
