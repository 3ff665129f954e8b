"""`glob` and `search`: checking their arguments, running the walk, and filling a page."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from treehold._arguments import check_count, check_flags, check_limits, choose
from treehold._errors import InvalidArgumentError, errors_at
from treehold._index.summaries import narrow_by_content, narrow_by_name
from treehold._objects.entry import Kind
from treehold._paths.glob import GlobSelection, glob_list
from treehold._paths.names import PathArgument, join
from treehold._read.source import FileSource, SearchInput, coverage_of
from treehold._results.history import Revision
from treehold._results.page import Page
from treehold._search.arguments import GlobList, Output
from treehold._search.glob_filter import Scope, only_searchable, walk_scope
from treehold._search.match import Match, MatchCount, Matcher, count_matches, locate_matches
from treehold._search.paging import CursorPosition, Pager
from treehold._search.sources import DiskSource, Narrowing, TreeSource
from treehold._search.walk import Gap, Halt, WalkEvent

if TYPE_CHECKING:
    from treehold._search.scan import FileText

MAX_CONTEXT = 1000
"""The most lines of context on each side of a match."""


_Result = Match | MatchCount | str
_SIGNS_OF_ANY_NAME = {"", "/"}
"""Every name holds these, so a glob that has one of them as its sign rules nothing out."""


def glob(
    source: FileSource,
    pattern: str | Sequence[str],
    *,
    exclude: GlobList,
    root: PathArgument,
    kind: Kind | str | None,
    ignored: bool,
    limit: int | None,
    max_entries: int | None,
    cursor: str | None,
    at: Revision,
) -> Page[str]:
    """Return a page of the paths under `root` that a pattern matches, as `Files.glob` describes."""
    check_limits(limit=limit)
    wanted_kind = None if kind is None else choose("kind", Kind, kind)
    if pattern is None:
        raise InvalidArgumentError("a glob needs a pattern.")
    pager, scope = _start_query(
        source,
        root=root,
        include=pattern,
        exclude=exclude,
        ignored=ignored,
        max_entries=max_entries,
        cursor=cursor,
        at=at,
        other_arguments=wanted_kind,
        for_contents=False,
    )
    signs = scope.include.name_literals
    narrow = None if signs & _SIGNS_OF_ANY_NAME else functools.partial(narrow_by_name, signs)
    with (
        source.open_for_search(at, scope.root, with_ignored=ignored, for_index=False) as searched,
        errors_at(os.fspath(root), keep_named=True),
    ):
        for event in _walk(source, searched, scope, narrow):
            if isinstance(event, Halt):
                return pager.truncated_page("max_entries", CursorPosition(event.path))
            if isinstance(event, Gap):
                pager.add_gap(event)
                continue
            pager.items += [
                join(event.directory, name)
                for name in event.names
                if wanted_kind is None or event.children[name].kind is wanted_kind
            ]
            if limit is not None and len(pager.items) > limit:
                next_start = CursorPosition(pager.items[limit])
                del pager.items[limit:]
                return pager.truncated_page("limit", next_start)
    return pager.last_page()


def search(
    source: FileSource,
    pattern: str,
    *,
    regex: bool,
    ignore_case: bool,
    multiline: bool,
    context: int,
    output: Output | str,
    include: GlobList,
    exclude: GlobList,
    root: PathArgument,
    ignored: bool,
    limit: int | None,
    max_files: int | None,
    max_bytes: int | None,
    max_file_size: int,
    max_entries: int | None,
    cursor: str | None,
    at: Revision,
) -> Page[Any]:
    """Return a page of the matches in the text files under `root`, as `Files.search` describes."""
    # These are imported here so that a program that never searches starts faster.
    from treehold._index.index import gram_query
    from treehold._search.scan import IndexHints, Scanner
    from treehold._search.spare_workers import spare_workers

    check_flags(regex=regex, ignore_case=ignore_case, multiline=multiline)
    check_limits(limit=limit, max_files=max_files, max_bytes=max_bytes, max_file_size=max_file_size)
    check_count("max_file_size", max_file_size, required=True)
    check_count("context", context, required=True)
    output = choose("output", Output, output)
    context = min(context, MAX_CONTEXT)
    matcher = Matcher(pattern, is_regex=regex, ignore_case=ignore_case, multiline=multiline)
    pager, scope = _start_query(
        source,
        root=root,
        include=include,
        exclude=exclude,
        ignored=ignored,
        max_entries=max_entries,
        cursor=cursor,
        at=at,
        other_arguments=(pattern, regex, ignore_case, multiline, output),
        for_contents=True,
    )
    source.context.resources.on_close.add(spare_workers.stop)
    index = source.context.resources.index
    grams = gram_query(matcher.required_literals)
    is_broad = max_entries is None and scope.include.outlook(scope.include.start).is_deep
    for_index = bool(grams and is_broad and index.segments.names())
    with (
        source.open_for_search(at, scope.root, with_ignored=ignored, for_index=for_index) as searched,
        errors_at(os.fspath(root), keep_named=True),
    ):
        hints = IndexHints()
        narrow = None
        if searched.tree is not None and grams:
            contents = index.contents()
            if contents.ids:
                hints = IndexHints(contents.ids, index.candidates(contents, grams), contents.binary)
                narrow = functools.partial(narrow_by_content, hints.candidates, hints.indexed, max_file_size)
        scanner = Scanner(
            filesystem=searched.filesystem,
            objects=None if searched.is_on_disk else source.context.store.objects,
            hints=hints,
            literals=matcher.required_literals,
            max_size=max_file_size,
            by_line=matcher.is_by_line and not context,
        )
        events = _walk(source, searched, scope, narrow)
        if scope.authorizer is not None:
            events = only_searchable(events, scope.authorizer)
        filler = _PageFiller(pager, limit=limit, max_files=max_files, max_bytes=max_bytes)
        with contextlib.closing(scanner.texts(events)) as texts:
            return _match_texts(texts, matcher, output, context, filler)


def _start_query(
    source: FileSource,
    *,
    root: PathArgument,
    include: GlobList,
    exclude: GlobList,
    ignored: bool,
    max_entries: int | None,
    cursor: str | None,
    at: Revision,
    other_arguments: object,
    for_contents: bool,
) -> tuple[Pager[Any], Scope]:
    """Check the arguments that `glob` and `search` share, and return an empty page and the scope to walk.

    A cursor is tied to `other_arguments` too. With `for_contents`, a glob for directories includes what is in them.
    """
    check_flags(ignored=ignored)
    check_limits(max_entries=max_entries)
    root = source.layout.normalize(root)
    include = glob_list("include", include, ("**",))
    exclude = glob_list("exclude", exclude, ())
    authorizer = source.context.authorizer
    pager: Pager[Any] = Pager(cursor, root, (include, exclude), ignored, str(at), other_arguments)
    scope = Scope(
        root=root,
        include=GlobSelection(include, for_contents=for_contents),
        exclude=GlobSelection(exclude),
        with_ignored=ignored,
        start=pager.start.path,
        max_entries=max_entries,
        authorizer=None if authorizer.policy.allows_everything else authorizer,
    )
    return pager, scope


def _walk(
    source: FileSource, searched: SearchInput, scope: Scope, narrow: Narrowing | None
) -> Iterator[WalkEvent]:
    """Walk the stored tree if there is one, and otherwise the filesystem."""
    context = source.context
    if searched.tree is not None:
        stored = TreeSource(context.store.trees, searched.tree, context.resources.summaries, narrow)
        return walk_scope(stored, scope)
    assert searched.filesystem is not None
    return walk_scope(DiskSource(searched.filesystem, coverage_of(source, searched.filesystem)), scope)


class _PageFiller:
    """Adds a search's results to a page until one of its limits is reached."""

    def __init__(
        self, pager: Pager[Any], *, limit: int | None, max_files: int | None, max_bytes: int | None
    ) -> None:
        self.pager = pager
        self._limit = limit
        self._files_left = max_files
        self._bytes_left = max_bytes

    def add_file(self, path: str, results: Iterator[_Result]) -> Page[Any] | None:
        """Add the results of one file, except those that earlier pages held.

        Returns:
            The finished page as soon as a result does not fit, or None if all did. A page's first result always
            fits, so that paging makes progress.
        """
        pager = self.pager
        items = pager.items
        first = pager.start.matches if path == pager.start.path else 0
        remaining = itertools.islice(results, first, None)
        if self._limit is None and self._files_left is None and self._bytes_left is None:
            items += remaining
            return None
        for number, result in enumerate(remaining, first):
            if len(items) == self._limit:
                return pager.truncated_page("limit", CursorPosition(path, number))
            if self._files_left is not None and number == first:
                if not self._files_left:
                    return pager.truncated_page("max_files", CursorPosition(path, number))
                self._files_left -= 1
            if self._bytes_left is not None:
                lines = (result.line, *result.before, *result.after) if isinstance(result, Match) else ()
                self._bytes_left -= len("\n".join((path, *lines)).encode("utf-8", "surrogatepass"))
                if self._bytes_left < 0 and items:
                    return pager.truncated_page("max_bytes", CursorPosition(path, number))
            items.append(result)
        return None


def _match_texts(
    texts: "Iterator[FileText | Gap | Halt]",
    matcher: Matcher,
    output: Output,
    context: int,
    filler: _PageFiller,
) -> Page[Any]:
    """Search each text in order, until the page is full or there are no more."""
    pager = filler.pager
    for event in texts:
        if isinstance(event, Gap):
            pager.add_gap(event)
        elif isinstance(event, Halt):
            return pager.truncated_page("max_entries", CursorPosition(event.path))
        else:
            with errors_at(event.path):
                page = filler.add_file(event.path, _results(matcher, event, output, context))
            if page is not None:
                return page
    return pager.last_page()


def _results(matcher: Matcher, file: "FileText", output: Output, context: int) -> Iterator[_Result]:
    """Return the results of one file, in the form that `output` asks for."""
    path, text, line_numbers = file
    spans = matcher.spans(text, is_prefiltered=line_numbers is not None)
    if output is Output.MATCHES:
        return locate_matches(path, text, spans, context, line_numbers)
    if output is Output.FILES:
        return iter([] if next(spans, None) is None else [path])
    count = count_matches(path, text, spans)
    return iter([count] if count.matches else [])
