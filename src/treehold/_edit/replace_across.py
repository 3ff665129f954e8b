"""Replacing a pattern in many files."""

from collections.abc import Iterator

from treehold._disk.ignore_rules import IgnoreStatus
from treehold._edit.editor import MAX_TEXT_FILE, Editor
from treehold._edit.text import read_document
from treehold._errors import MountUnavailableError, errors_at
from treehold._objects.entry import Entry, Kind
from treehold._paths.glob import Globs, GlobSelection
from treehold._paths.names import ROOT, PathArgument, join, relocate
from treehold._policy.requests import Operation
from treehold._results.skipped import Reason
from treehold._text.document import Document, Splice
from treehold._text.encoding import starts_like_text
from treehold._text.regex import Pattern

_SNIFFED = 1 << 16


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
        GlobSelection(include, for_contents=True),
        GlobSelection(exclude, for_contents=True),
    )
    with editor.at(root, None, follow=True, writing=False) as top:
        named, is_directory = editor.layout.normalize(root), editor.existing(top).is_directory
    for path, entry in (
        sorted(_selected(editor, top, wanted, unwanted)) if is_directory else [(top, editor.saved(top))]
    ):
        if not editor.authorizer.may_search(path) or not editor.authorizer.may_search(
            relocate(path, top, named)
        ):
            editor.skipped[path] = Reason.DENIED
            continue
        with errors_at(path):
            # Most files hold no match. They are only glanced at, and stay out of the plan and the store.
            document = _glance(editor, path, entry)
            if document is not None and next(compiled.splices(document.text, replacement), None):
                document = read_document(editor, path)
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
    limit = editor.tree.source.coverage.options_at(path).max_file_size
    document, reason = None, Reason.OVERSIZE
    if entry.size <= min(MAX_TEXT_FILE, MAX_TEXT_FILE if limit is None else limit):
        try:
            start = editor.tree.peek(path, _SNIFFED)
            if starts_like_text(start):
                document = Document.of(
                    start if len(start) < _SNIFFED else editor.tree.peek(path, MAX_TEXT_FILE)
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
    coverage = editor.tree.source.coverage
    # Whoever names an ignored directory wants what is in it.
    named = coverage.rules_in(top).status if top != ROOT else IgnoreStatus.COVERED
    waiting = [(top, wanted.start, unwanted.start)]
    while waiting:
        directory, outer, outer_unwanted = waiting.pop()
        try:
            children = editor.tree.children(directory)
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
                or not (editor.authorizer.may_enter if entry.is_directory else editor.authorizer.may_show)(
                    path
                )
            ):
                continue
            status = coverage.status_of(path, entry.is_directory)
            if status in (IgnoreStatus.REPOSITORY, IgnoreStatus.STORE):
                continue
            if not status.is_covered and status != named:
                editor.skipped[path] = Reason.IGNORED
            elif entry.is_directory:
                waiting.append((path, state, excluded))
            elif entry.kind is Kind.FILE:
                yield path, entry
            else:
                editor.skipped[path] = Reason.SPECIAL
