"""The edits of text."""

from treehold._edit.edit import Expect
from treehold._edit.editor import Editor
from treehold._errors import EncodingError
from treehold._paths.names import PathArgument
from treehold._policy.requests import Operation
from treehold._results.skipped import Note, NoteKind
from treehold._text.document import Document, unencodable_error
from treehold._text.replace import find_replacement


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise unencodable_error("utf-8", text[error.start]) from None


def read_document(editor: Editor, path: str) -> Document:
    document = Document.of(editor.read(path))
    if document is None:
        raise EncodingError("it is a binary file.", path=path, hint="Edit it as bytes.")
    return document


def write_text(editor: Editor, path: PathArgument, text: str, expect: Expect) -> None:
    with editor.at(path, Operation.WRITE_FILE, follow=True, expect=expect) as real:
        entry = editor.tree.entry(real)
        document = Document.of(editor.read(real)) if entry is not None and entry.size else None
        editor.write(real, utf8(text) if document is None else document.rewritten(text))


def append_text(editor: Editor, path: PathArgument, text: str, expect: Expect) -> None:
    with editor.at(path, Operation.WRITE_FILE, follow=True, expect=expect) as real:
        is_new = editor.tree.entry(real) is None
        editor.write(real, utf8(text) if is_new else read_document(editor, real).appended(text))


def insert(editor: Editor, path: PathArgument, line: int, text: str, expect: Expect) -> None:
    with editor.at(path, Operation.WRITE_FILE, follow=True, expect=expect) as real:
        editor.write(real, read_document(editor, real).inserted(line, text))


def replace(
    editor: Editor, path: PathArgument, old: str, new: str, all: bool, exact: bool, expect: Expect
) -> None:
    with editor.at(path, Operation.WRITE_FILE, follow=True, expect=expect) as real:
        document = read_document(editor, real)
        splices, is_exact = find_replacement(document, old, new, all=all, exact=exact)
        editor.write(real, document.spliced(splices))
        if not is_exact:
            editor.notes.append(Note(real, NoteKind.INEXACT_MATCH))
