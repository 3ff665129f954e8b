"""`glob` and `search`."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from treehold._arguments import check_count, check_flags, check_limits, choose
from treehold._errors import InvalidArgumentError, errors_at
from treehold._index.summaries import by_content, by_name
from treehold._objects.entry import Kind
from treehold._paths.glob import GlobSelection, glob_list
from treehold._paths.names import PathArgument, join
from treehold._read.source import FileSource, SearchInput, coverage_of
from treehold._results.history import Revision
from treehold._results.page import Page
from treehold._results.skipped import Reason
from treehold._search.match import Match, MatchCount, Matcher, counted, located
from treehold._search.paging import CursorPosition, Pager
from treehold._search.sources import DiskSource, Narrowing, Source, TreeSource
from treehold._search.walk import Found, Gap, Halt, Scope, Walker, searchable

if TYPE_CHECKING:
    from treehold._search.scan import Text


MAX_FILE_SIZE = 64 << 20
MAX_CONTEXT = 1000

GlobList = str | Sequence[str] | None


class Output(StrEnum):
    MATCHES = "matches"
    FILES = "files"
    COUNTS = "counts"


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
    """The paths under `root` that a pattern matches, in order. Ignored ones are in `skipped` unless asked for."""
    check_limits(limit=limit)
    wanted = None if kind is None else choose("kind", Kind, kind)
    if pattern is None:
        raise InvalidArgumentError("a glob needs a pattern.")
    pager: Pager[str]
    pager, scope = _scope_of(source, root, pattern, exclude, ignored, max_entries, cursor, at, wanted)
    narrow = None if scope.include.signs & {"", "/"} else functools.partial(by_name, scope.include.signs)
    with (
        source.open_for_search(at, scope.root, with_ignored=ignored, for_index=False) as subject,
        errors_at(os.fspath(root), keep_named=True),
    ):
        for step in _walk(source, subject, scope, narrow):
            if isinstance(step, Halt):
                return pager.truncated_page("max_entries", CursorPosition(step.path))
            if isinstance(step, Gap):
                pager.add_gap(step)
                continue
            pager.items += [
                join(step.directory, name)
                for name in step.names
                if wanted in (None, step.children[name].kind)
            ]
            if limit is not None and len(pager.items) > limit:
                place, pager.items[limit:] = CursorPosition(pager.items[limit]), []
                return pager.truncated_page("limit", place)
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
    """Each `Match` in the text files under `root`, in order; or only their paths; or a `MatchCount` for each."""
    from treehold._index.index import query_of
    from treehold._search.scan import IndexHints, Scanner, Text

    check_flags(regex=regex, ignore_case=ignore_case, multiline=multiline)
    check_limits(limit=limit, max_files=max_files, max_bytes=max_bytes, max_file_size=max_file_size or 0)
    check_count("context", -1 if context is None else context)
    chosen, context = choose("output", Output, output), min(context, MAX_CONTEXT)
    matcher = Matcher(pattern, is_regex=regex, ignore_case=ignore_case, multiline=multiline)
    question = pattern, regex, ignore_case, multiline, chosen
    pager: Pager[Any]
    pager, scope = _scope_of(
        source, root, include, exclude, ignored, max_entries, cursor, at, question, for_contents=True
    )
    index, query = source.context.resources.index, query_of(matcher.needs)
    is_broad = max_entries is None and scope.include.outlook(scope.include.start).is_deep
    for_index = bool(query and is_broad and index.segments.names())
    with (
        source.open_for_search(at, scope.root, with_ignored=ignored, for_index=for_index) as subject,
        errors_at(os.fspath(root), keep_named=True),
    ):
        known, narrow = IndexHints(), None
        if subject.tree is not None and query and (contents := index.contents()).ids:
            known = IndexHints(contents.ids, index.candidates(contents, query), contents.binary)
            narrow = functools.partial(by_content, known.candidates, known.ids, max_file_size)
        objects = None if subject.is_on_disk else source.context.store.objects
        scanner = Scanner(
            subject.filesystem,
            objects,
            known,
            matcher.needs,
            max_file_size,
            by_line=matcher.is_by_line and not context,
        )
        steps = _walk(source, subject, scope, narrow)
        steps = steps if scope.authorizer is None else searchable(steps, scope.authorizer)
        budget = _Budget(limit, max_files, max_bytes)
        with contextlib.closing(scanner.texts(steps)) as texts:
            for step in texts:
                if isinstance(step, Halt):
                    return pager.truncated_page("max_entries", CursorPosition(step.path))
                if not isinstance(step, Text):
                    pager.add_gap(step)
                    continue
                with errors_at(step.path):
                    page = budget.fill(pager, step.path, _results(matcher, step, chosen, context))
                if page is not None:
                    return page
    return pager.last_page()


def _scope_of(
    source: FileSource,
    root: PathArgument,
    include: GlobList,
    exclude: GlobList,
    ignored: bool,
    max_entries: int | None,
    cursor: str | None,
    at: Revision,
    question: object,
    *,
    for_contents: bool = False,
) -> tuple[Pager[Any], Scope]:
    check_flags(ignored=ignored)
    check_limits(max_entries=max_entries)
    top, globs = (
        source.layout.normalize(root),
        (glob_list("include", include, ("**",)), glob_list("exclude", exclude, ())),
    )
    authorizer = source.context.authorizer
    pager: Pager[Any] = Pager(cursor, top, globs, ignored, str(at), question)
    return pager, Scope(
        top,
        GlobSelection(globs[0], for_contents=for_contents),
        GlobSelection(globs[1]),
        ignored,
        pager.start.path,
        max_entries,
        None if authorizer.policy.allows_everything else authorizer,
    )


def _walk(
    source: FileSource, subject: SearchInput, scope: Scope, narrow: Narrowing | None
) -> Iterator[Found | Gap | Halt]:
    walked: Source
    if subject.tree is not None:
        walked = TreeSource(
            source.context.store.trees, subject.tree, source.context.resources.summaries, narrow
        )
    else:
        assert subject.filesystem is not None
        walked = DiskSource(subject.filesystem, coverage_of(source, subject.filesystem))
    yield from Walker(walked, scope)
    yield from (Gap(path, Reason.NOT_REACHED, True) for path in getattr(walked, "partial", ()))


def _results(
    matcher: Matcher, read: "Text", output: Output, context: int
) -> Iterator[Match | MatchCount | str]:
    path, text, numbers = read
    spans = matcher.spans(text)
    if output is Output.MATCHES:
        return located(path, text, spans, context, numbers)
    if output is Output.FILES:
        return (path for _ in itertools.islice(spans, 1))
    return (count for each in [spans] if (count := counted(path, text, each)).matches)


class _Budget:
    def __init__(self, limit: int | None, max_files: int | None, max_bytes: int | None) -> None:
        self._limit = limit
        self._files = max_files
        self._bytes = max_bytes

    def fill(
        self, pager: Pager[Any], path: str, results: Iterator[Match | MatchCount | str]
    ) -> Page[Any] | None:
        """Add one file's results. Returns the page once one does not fit; the first of a page always does."""
        items, first = pager.items, pager.start.matches if path == pager.start.path else 0
        if self._limit is None and self._files is None and self._bytes is None:
            items += itertools.islice(results, first, None)
            return None
        for number, result in enumerate(itertools.islice(results, first, None), first):
            if len(items) == self._limit:
                return pager.truncated_page("limit", CursorPosition(path, number))
            if self._files is not None and number == first:
                if not self._files:
                    return pager.truncated_page("max_files", CursorPosition(path, number))
                self._files -= 1
            if self._bytes is not None:
                lines = (result.line, *result.before, *result.after) if isinstance(result, Match) else ()
                self._bytes -= len("\n".join((path, *lines)).encode("utf-8", "surrogatepass"))
                if self._bytes < 0 and items:
                    return pager.truncated_page("max_bytes", CursorPosition(path, number))
            items.append(result)
        return None
