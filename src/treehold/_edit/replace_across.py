"""Replacing a pattern in many files."""

from collections.abc import Sequence

from treehold._edit import specs
from treehold._edit.editor import MAX_TEXT_FILE, Editor
from treehold._edit.text import read_document, write_document
from treehold._errors import EncodingError, MountUnavailableError, errors_at
from treehold._objects.entry import Entry, Kind
from treehold._paths.glob import GlobSelection, State
from treehold._paths.names import join, relocate
from treehold._policy.authorizer import Authorizer
from treehold._policy.requests import Operation
from treehold._results.skipped import Note, NoteKind, Reason
from treehold._search.sources import INTERNAL_REASONS, Child, EntrySource
from treehold._search.walk import DirectoryFilter, Found, Gap, Walker
from treehold._text.document import Document, Splice
from treehold._text.encoding import starts_like_text
from treehold._text.regex import Pattern

_FIRST_READ_SIZE = 1 << 16
"""How much of a file is read to tell whether it can be text."""


def replace_across(editor: Editor, spec: specs.ReplaceAcross) -> None:
    """Replace every match in the text files under `root` that the globs select.

    It sees the earlier edits of its batch, under the ignore rules from before the batch. `root` is entered even
    if it is ignored, and if it is a file, the globs do not apply. The files that are passed over go into
    `editor.skipped`. With an `encoding`, a file is binary only if it does not decode in that.
    """
    compiled = Pattern(spec.pattern, is_regex=spec.regex, ignore_case=spec.ignore_case)
    dollar_reference = compiled.dollar_reference_in(spec.replacement)
    include_globs = GlobSelection(spec.include, for_contents=True)
    exclude_globs = GlobSelection(spec.exclude, for_contents=True)
    with editor.at(spec.root, None, follow=True, writing=False) as real_root:
        named_root = editor.layout.normalize(spec.root)
        is_directory = editor.existing(real_root).is_directory
    if is_directory:
        files = _select_files(editor, real_root, include_globs, exclude_globs)
    else:
        files = [(real_root, editor.saved_entry(real_root))]
    # A read-only mount beneath the root is skipped. If the root itself is in one, writing there is an error.
    skipped_mounts = editor.layout.read_only - {editor.layout.mount_of(real_root)}
    for path, entry in files:
        named = relocate(path, real_root, named_root)
        if not editor.authorizer.may_search(path) or not editor.authorizer.may_search(named):
            editor.skipped[path] = Reason.DENIED
            continue
        with errors_at(path):
            # Most files hold no match. They are only peeked at, so they stay out of the plan and the store.
            peeked = _peek_document(editor, path, entry, spec.encoding)
            if isinstance(peeked, Reason):
                editor.skipped[path] = peeked
                continue
            if peeked is None or next(compiled.splices(peeked.text, spec.replacement), None) is None:
                continue
            document = read_document(editor, path, spec.encoding)
            if editor.layout.mount_of(path) in skipped_mounts:
                editor.skipped[path] = Reason.READ_ONLY
                continue
            editor.require(Operation.WRITE_FILE, path)
            editor.require(Operation.WRITE_FILE, named)
            editor.touched.append(path)
            splices = (
                Splice(start, end, document.normalize_new_text(new))
                for start, end, new in compiled.splices(document.text, spec.replacement)
            )
            write_document(editor, path, document, document.spliced(splices))
            if dollar_reference is not None:
                editor.notes.append(Note(path, NoteKind.LITERAL_DOLLAR, detail=dollar_reference))


def _peek_document(editor: Editor, path: str, entry: Entry, encoding: str | None) -> Document | Reason | None:
    """Return a file's text without saving it, or why the file is skipped, or None if it has gone."""
    max_file_size = editor.tree.source.coverage.options_at(path).max_file_size
    if entry.size > MAX_TEXT_FILE or (max_file_size is not None and entry.size > max_file_size):
        return Reason.OVERSIZE
    try:
        data = editor.tree.peek(path, _FIRST_READ_SIZE)
        if encoding is None and not starts_like_text(data):
            return Reason.BINARY
        if len(data) == _FIRST_READ_SIZE:
            data = editor.tree.peek(path, MAX_TEXT_FILE)
        document = Document.of(data, encoding)
    except PermissionError:
        return Reason.UNREADABLE
    except FileNotFoundError:
        return None
    except EncodingError:
        return Reason.BINARY
    return Reason.BINARY if document is None else document


def _select_files(
    editor: Editor, root: str, include: GlobSelection, exclude: GlobSelection
) -> list[tuple[str, Entry]]:
    """Return the regular files that the globs select, sorted by path, and record what the walk skips."""
    source = EntrySource(editor.tree.children, root, editor.tree.source.coverage)
    filter = _FileFilter(editor.authorizer, include, exclude, include.start, exclude.start)
    files = []
    for event in Walker(source).walk(root, source.root, filter):
        if isinstance(event, Found):
            files += [(join(event.directory, name), event.children[name].handle) for name in event.names]
        elif isinstance(event, Gap):
            editor.skipped[event.path] = event.reason
    return sorted(files)


class _FileFilter(DirectoryFilter):
    """Selects the regular files of one directory, given the states that its path has reached in the globs.

    Unlike the filter of a search, it says nothing of symlinks, repositories or what the rules hide.
    """

    def __init__(
        self,
        authorizer: Authorizer,
        include: GlobSelection,
        exclude: GlobSelection,
        included: State,
        excluded: State,
    ) -> None:
        self._authorizer = authorizer
        self._include = include
        self._exclude = exclude
        self._included = included
        self._excluded = excluded

    def select(self, directory: str, name: str, child: Child) -> bool | Sequence[Gap]:
        """Select a regular file that the globs match, and report one that is ignored or special."""
        if child.kind in (Kind.DIRECTORY, Kind.SYMLINK) or child.exclusion in INTERNAL_REASONS:
            return False
        if not self._include.matches(self._include.step(self._included, name)):
            return False
        if self._exclude.matches(self._exclude.step(self._excluded, name)):
            return False
        path = join(directory, name)
        if not self._authorizer.may_show(path):
            return False
        if child.exclusion is not None:
            return [Gap(path, child.exclusion, is_incomplete=False)]
        if child.kind is not Kind.FILE:
            return [Gap(path, Reason.SPECIAL, is_incomplete=False)]
        return True

    def descend(self, path: str, name: str, child: Child) -> DirectoryFilter | list[Gap]:
        """Enter a subdirectory in which a file can still match, or report it if it is ignored."""
        included = self._include.step(self._included, name)
        excluded = self._exclude.step(self._excluded, name)
        if not self._include.can_match_beneath(included) or self._exclude.matches(excluded):
            return []
        if child.exclusion in INTERNAL_REASONS or not self._authorizer.may_enter(path):
            return []
        if child.exclusion is not None:
            return [Gap(path, child.exclusion, is_incomplete=False)]
        return _FileFilter(self._authorizer, self._include, self._exclude, included, excluded)

    def handle_error(self, error: OSError, path: str) -> Reason:
        """Skip a directory that is unreadable or unavailable. Any other error fails the edit."""
        if isinstance(error, PermissionError):
            return Reason.UNREADABLE
        if isinstance(error, MountUnavailableError):
            return Reason.UNAVAILABLE
        raise error
