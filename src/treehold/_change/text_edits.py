"""The edits of text."""

from collections.abc import Iterator

from treehold._change.editor import MAX_TEXT_FILE, Editor
from treehold._change.edits import Expect
from treehold._change.permissions import Operation
from treehold._change.skipped import Note, NoteKind, Reason
from treehold._errors import EncodingError, MountUnavailableError, about
from treehold._observe.rules import Verdict
from treehold._paths.glob import Globs
from treehold._paths.names import ROOT, PathArgument, join, relocate
from treehold._paths.selection import Selection
from treehold._store.entries import Entry, Kind
from treehold._text.document import Document, Splice, cannot_hold
from treehold._text.patterns import Pattern
from treehold._text.replace import find_replacement

_SNIFFED = 1 << 16


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise cannot_hold("utf-8", text[error.start]) from None


def _document(editor: Editor, path: str) -> Document:
    document = Document.of(editor.read(path))
    if document is None:
        raise EncodingError("it is a binary file.", path=path, hint="Edit it as bytes.")
    return document


def write_text(editor: Editor, path: PathArgument, text: str, expect: Expect) -> None:
    with editor.at(path, Operation.WRITE_FILE, follow=True, expect=expect) as real:
        entry = editor.draft.entry(real)
        document = Document.of(editor.read(real)) if entry is not None and entry.size else None
        editor.write(real, utf8(text) if document is None else document.rewritten(text))


def append_text(editor: Editor, path: PathArgument, text: str, expect: Expect) -> None:
    with editor.at(path, Operation.WRITE_FILE, follow=True, expect=expect) as real:
        is_new = editor.draft.entry(real) is None
        editor.write(real, utf8(text) if is_new else _document(editor, real).appended(text))


def insert(editor: Editor, path: PathArgument, line: int, text: str, expect: Expect) -> None:
    with editor.at(path, Operation.WRITE_FILE, follow=True, expect=expect) as real:
        editor.write(real, _document(editor, real).inserted(line, text))


def replace(
    editor: Editor, path: PathArgument, old: str, new: str, all: bool, exact: bool, expect: Expect
) -> None:
    with editor.at(path, Operation.WRITE_FILE, follow=True, expect=expect) as real:
        document = _document(editor, real)
        splices, is_exact = find_replacement(document, old, new, all=all, exact=exact)
        editor.write(real, document.spliced(splices))
        if not is_exact:
            editor.notes.append(Note(real, NoteKind.INEXACT_MATCH))


def replace_across(
    editor: Editor,
    pattern: str,
    replacement: str,
    include: tuple[str, ...],
    exclude: tuple[str, ...],
    root: PathArgument,
    regex: bool,
    ignore_case: bool,
) -> None:
    compiled, wanted, unwanted = (
        Pattern(pattern, is_regex=regex, ignore_case=ignore_case),
        Selection(include, for_contents=True),
        Selection(exclude, for_contents=True),
    )
    with editor.at(root, None, follow=True, writing=False) as top:
        named, is_directory = editor.layout.normalize(root), editor.existing(top).is_directory
    for path, entry in (
        sorted(_selected(editor, top, wanted, unwanted)) if is_directory else [(top, editor.saved(top))]
    ):
        if not editor.gate.may_search(path) or not editor.gate.may_search(relocate(path, top, named)):
            editor.skipped[path] = Reason.DENIED
            continue
        with about(path):
            # Most files hold no match. They are only glanced at, and stay out of the plan and the store.
            document = _glance(editor, path, entry)
            if document is not None and next(compiled.splices(document.text, replacement), None):
                document = _document(editor, path)
                splices = compiled.splices(document.text, replacement)
                if editor.layout.mount_of(path) in editor.layout.read_only - {editor.layout.mount_of(top)}:
                    editor.skipped[path] = Reason.READ_ONLY
                    continue
                editor.need(Operation.WRITE_FILE, path)
                editor.need(Operation.WRITE_FILE, relocate(path, top, named))
                editor.touched.append(path)
                editor.write(
                    path,
                    document.spliced(
                        Splice(start, end, document.argument(new)) for start, end, new in splices
                    ),
                )


def _glance(editor: Editor, path: str, entry: Entry) -> Document | None:
    limit = editor.draft.source.coverage.options_at(path).max_file_size
    document, reason = None, Reason.OVERSIZE
    if entry.size <= min(MAX_TEXT_FILE, MAX_TEXT_FILE if limit is None else limit):
        try:
            start = editor.draft.peek(path, _SNIFFED)
            if b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
                document = Document.of(
                    start if len(start) < _SNIFFED else editor.draft.peek(path, MAX_TEXT_FILE)
                )
            reason = Reason.BINARY
        except PermissionError:
            reason = Reason.UNREADABLE
        except FileNotFoundError:
            return None
    if document is None:
        editor.skipped[path] = reason
    return document


def _selected(editor: Editor, top: str, wanted: Globs, unwanted: Globs) -> Iterator[tuple[str, Entry]]:
    """The regular files that the globs select. Only directories that can still match are entered."""
    coverage = editor.draft.source.coverage
    # Whoever names an ignored directory wants what is in it.
    named = coverage.rules_in(top).verdict if top != ROOT else Verdict.COVERED
    waiting = [(top, wanted.start, unwanted.start)]
    while waiting:
        directory, outer, outer_unwanted = waiting.pop()
        try:
            children = editor.draft.children(directory)
        except (PermissionError, MountUnavailableError) as error:
            editor.skipped[directory] = (
                Reason.UNREADABLE if isinstance(error, PermissionError) else Reason.UNAVAILABLE
            )
            continue
        for name, entry in children.items():
            path, state, excluded = (
                join(directory, name),
                wanted.step(outer, name),
                unwanted.step(outer_unwanted, name),
            )
            is_wanted = wanted.can_go_on(state) if entry.is_directory else wanted.matches(state)
            if (
                not is_wanted
                or unwanted.matches(excluded)
                or entry.kind is Kind.SYMLINK
                or not (editor.gate.may_enter if entry.is_directory else editor.gate.may_show)(path)
            ):
                continue
            verdict = coverage.verdict_on(path, entry.is_directory)
            if verdict in (Verdict.REPOSITORY, Verdict.STORE):
                continue
            if not verdict.is_covered and verdict != named:
                editor.skipped[path] = Reason.IGNORED
            elif entry.is_directory:
                waiting.append((path, state, excluded))
            elif entry.kind is Kind.FILE:
                yield path, entry
            else:
                editor.skipped[path] = Reason.SPECIAL
