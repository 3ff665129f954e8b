"""Listing a directory, or everything beneath it."""

from treehold._arguments import check_limits
from treehold._disk.ignore_rules import Coverage, IgnoreStatus
from treehold._disk.view import DiskView, TreeView
from treehold._errors import (
    NotDirectoryError,
)
from treehold._objects.entry import Entry
from treehold._paths.names import PathArgument, join, parent, relocate
from treehold._policy.requests import Operation
from treehold._read.files import entry_info, open_entry
from treehold._read.source import FileSource, coverage_of
from treehold._results.files import Info
from treehold._results.history import Revision
from treehold._results.page import Page
from treehold._results.skipped import Reason
from treehold._search.paging import CursorPosition, Pager
from treehold._search.walk import from_start, in_order, why_unlisted

_REASONS = {IgnoreStatus.REPOSITORY: Reason.REPOSITORY, IgnoreStatus.STORE: Reason.STORE}


def list_entries(
    source: FileSource,
    path: PathArgument,
    at: Revision,
    max_entries: int | None,
    cursor: str | None,
    *,
    recursive: bool,
) -> Page[Info]:
    check_limits(max_entries=max_entries)
    named = source.layout.normalize(path)
    pager: Pager[Info] = Pager(cursor, named, recursive, str(at))
    with open_entry(source, Operation.LIST, path, at) as (view, top, entry):
        if not entry.is_directory:
            raise NotDirectoryError("it is not a directory.", path=top)
        coverage = coverage_of(source, view.filesystem) if isinstance(view, DiskView) else None
        waiting = [(top, entry, True)]
        while waiting:
            real, entry, is_descent = waiting.pop()
            shown = relocate(real, top, named)
            if not is_descent:
                if len(pager.items) == max_entries:
                    return pager.truncated_page("max_entries", CursorPosition(shown))
                pager.items.append(entry_info(shown, entry))
                continue
            reason = None if real == top else _why_not_entered(coverage, top, parent(real), real, entry)
            reason = reason if real == top or source.context.authorizer.may_enter(real) else Reason.DENIED
            try:
                children = {} if reason else view.children(real)
            except OSError as error:
                if real == top:
                    raise
                children, reason = {}, why_unlisted(error, real)
            if not reason and isinstance(view, TreeView) and view.is_partial(real):
                reason = Reason.NOT_REACHED
            if reason is not None and (real == top or _may_show(source, real, shown)):
                pager.incomplete[shown] = reason
            for key in reversed(from_start(in_order(children), shown, pager.start.path)):
                name = key.removesuffix("/")
                if recursive if name != key else _may_show(source, join(real, name), join(shown, name)):
                    waiting.append((join(real, name), children[name], name != key))
    return pager.last_page()


def _may_show(source: FileSource, real: str, named: str) -> bool:
    """What is left for a person to decide is listed: only the listing itself is asked about."""
    authorizer = source.context.authorizer
    return all(
        authorizer.may_show(path) or authorizer.would_ask(Operation.STAT, path) for path in {real, named}
    )


def _why_not_entered(
    coverage: Coverage | None, top: str, directory: str, path: str, entry: Entry
) -> Reason | None:
    if coverage is None:
        return None if entry.exclusion is None else Reason(entry.exclusion)
    status = coverage.status_in(coverage.rules_in(directory), path, True)
    # Whoever names an ignored directory wants to see into it.
    if status.is_covered or (status not in _REASONS and status == coverage.rules_in(top).status):
        return None
    return _REASONS.get(status, Reason.IGNORED)
