"""The edits that change the text of one file."""

from treehold._edit import specs
from treehold._edit.editor import Editor
from treehold._errors import EncodingError
from treehold._policy.requests import Operation
from treehold._results.skipped import Note, NoteKind
from treehold._text.document import Document
from treehold._text.encoding import encode_new, is_encoded_in
from treehold._text.replace import find_replacement


def write_text(editor: Editor, spec: specs.WriteText) -> None:
    """Replace a file's text. One that is missing, empty or binary is written as a new file is.

    A file that is not in the given encoding is converted to it.
    """
    with editor.at(spec.path, Operation.WRITE_FILE, follow=True, expect=spec.expect) as real:
        entry = editor.tree.entry(real)
        data = editor.read(real) if entry is not None and entry.size else b""
        is_conversion = spec.encoding is not None and not is_encoded_in(data, spec.encoding)
        document = Document.of(data, None if is_conversion else spec.encoding) if data else None
        if document is None:
            editor.write(real, encode_new(spec.text, spec.encoding))
        elif is_conversion:
            editor.write(real, document.converted(spec.text, spec.encoding))
        else:
            write_document(editor, real, document, document.rewritten(spec.text))
        editor.tree.rewritten.add(real)


def append_text(editor: Editor, spec: specs.AppendText) -> None:
    """Add text to the end of a file, or make the file."""
    with editor.at(spec.path, Operation.WRITE_FILE, follow=True, expect=spec.expect) as real:
        if editor.tree.entry(real) is None:
            editor.write(real, encode_new(spec.text, spec.encoding))
        else:
            document = read_document(editor, real, spec.encoding)
            write_document(editor, real, document, document.appended(spec.text))


def insert(editor: Editor, spec: specs.Insert) -> None:
    """Insert whole lines into a file."""
    with editor.at(spec.path, Operation.WRITE_FILE, follow=True, expect=spec.expect) as real:
        document = read_document(editor, real, spec.encoding)
        write_document(editor, real, document, document.inserted(spec.line, spec.text))


def replace(editor: Editor, spec: specs.Replace) -> None:
    """Replace literal text in a file, with a note if the match was not exact."""
    with editor.at(spec.path, Operation.WRITE_FILE, follow=True, expect=spec.expect) as real:
        document = read_document(editor, real, spec.encoding)
        splices, is_exact = find_replacement(document, spec.old, spec.new, all=spec.all, exact=spec.exact)
        write_document(editor, real, document, document.spliced(splices))
        if not is_exact:
            editor.notes.append(Note(real, NoteKind.INEXACT_MATCH))


def read_document(editor: Editor, path: str, encoding: str | None = None) -> Document:
    """Return a file as text that can be edited, or raise `EncodingError` if it is binary."""
    document = Document.of(editor.read(path), encoding)
    if document is None:
        raise EncodingError("it is a binary file.", path=path, hint="Edit it as bytes.")
    return document


def write_document(editor: Editor, path: str, document: Document, data: bytes) -> None:
    """Write the bytes that editing a document gave, with a note if they rest on a guess of its encoding."""
    editor.write(path, data)
    if document.wrote_guessed_text:
        editor.notes.append(Note(path, NoteKind.GUESSED_ENCODING, document.decoded.encoding))
