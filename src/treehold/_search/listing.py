"""`list` and `tree`: the entries of a directory, or everything beneath it."""

from treehold._arguments import check_limits
from treehold._disk.view import DiskView, TreeView
from treehold._errors import NotDirectoryError
from treehold._objects.entry import Entry
from treehold._paths.names import PathArgument, is_within, join, relocate
from treehold._policy.authorizer import Authorizer
from treehold._policy.requests import Operation
from treehold._read.files import entry_info, open_entry
from treehold._read.source import FileSource, coverage_of
from treehold._results.files import Info
from treehold._results.history import Revision
from treehold._results.page import Page
from treehold._results.skipped import Reason
from treehold._search.paging import CursorPosition, Pager
from treehold._search.sources import Child, EntrySource, Source, TreeSource
from treehold._search.walk import DirectoryFilter, Found, Gap, Walker


def list_entries(
    source: FileSource,
    path: PathArgument,
    at: Revision,
    max_entries: int | None,
    cursor: str | None,
    *,
    recursive: bool,
) -> Page[Info]:
    """Return a page of the entries in a directory, or of all beneath it if `recursive`.

    Ignored entries are listed, but an ignored directory is entered only if `path` is, or is inside, one. If
    `path` goes through a symlink, the entries are still named as the caller named the directory.
    """
    check_limits(max_entries=max_entries)
    named_root = source.layout.normalize(path)
    pager: Pager[Info] = Pager(cursor, named_root, recursive, str(at))
    with open_entry(source, Operation.LIST, path, at) as (view, real_root, entry):
        if not entry.is_directory:
            raise NotDirectoryError("it is not a directory.", path=real_root)
        directories = _directories(source, view, real_root, entry, recursive=recursive)
        filter = _ListingFilter(source.context.authorizer, real_root, named_root, recursive=recursive)
        next_path = _fill_page(pager, directories, filter, max_entries)
    if next_path is None:
        return pager.last_page()
    return pager.truncated_page("max_entries", CursorPosition(next_path))


class _ListingFilter(DirectoryFilter):
    """Selects every entry that the rules let a listing show. One filter serves all directories.

    The walk uses real paths, which go through no symlink. The result uses named paths.
    """

    def __init__(self, authorizer: Authorizer, real_root: str, named_root: str, *, recursive: bool) -> None:
        self.real_root = real_root
        self._named_root = named_root
        self._authorizer = authorizer
        self._recursive = recursive

    def select(self, directory: str, name: str, child: Child) -> bool:
        """Return whether the entry may be shown, whether or not it is ignored."""
        return self.may_show(join(directory, name))

    def descend(self, path: str, name: str, child: Child) -> DirectoryFilter | list[Gap]:
        """Enter a subdirectory if the listing is recursive, unless it is denied or excluded."""
        if not self._recursive:
            return []
        reason = child.exclusion if self._authorizer.may_enter(path) else Reason.DENIED
        return self if reason is None else [Gap(path, reason, is_incomplete=True)]

    def handle_error(self, error: OSError, path: str) -> Reason | None:
        """Raise the error if it is about the directory that the caller named."""
        if path == self.real_root:
            raise error
        return super().handle_error(error, path)

    def named(self, real_path: str) -> str:
        """Return a path of the walk as the caller would name it."""
        return relocate(real_path, self.real_root, self._named_root)

    def real(self, named_path: str) -> str:
        """Return a cursor's path as the walk names it, or an empty string if it is not beneath the root."""
        if not named_path or not is_within(named_path, self._named_root):
            return ""
        return relocate(named_path, self._named_root, self.real_root)

    def may_show(self, real_path: str) -> bool:
        """Return whether the rules let a listing show a path, under both of its names."""
        if not self._is_visible(real_path):
            return False
        return self._named_root == self.real_root or self._is_visible(self.named(real_path))

    def _is_visible(self, path: str) -> bool:
        # A path that the rules would ask about is listed: only the listing itself is put to a person.
        return self._authorizer.may_show(path) or self._authorizer.would_ask(Operation.STAT, path)


def _directories(
    source: FileSource, view: DiskView | TreeView, root: str, entry: Entry, *, recursive: bool
) -> Source:
    """Return the source of the directories at and beneath `root`."""
    if isinstance(view, TreeView):
        view.children(root)  # This raises if the revision did not save the directory.
        return TreeSource(view.trees, entry, source.context.resources.summaries)
    # The ignore rules decide only which directories are entered, so a flat listing need not read them.
    coverage = coverage_of(source, view.filesystem) if recursive else None
    return EntrySource(view.children, root, coverage, directories_only=True)


def _fill_page(
    pager: Pager[Info], directories: Source, filter: _ListingFilter, max_entries: int | None
) -> str | None:
    """Walk until the page is full. Return the first path that did not fit, or None if all did."""
    next_path = None
    gaps = []
    walker = Walker(directories, start=filter.real(pager.start.path))
    for event in walker.walk(filter.real_root, directories.root, filter):
        if isinstance(event, Gap):
            gaps.append(event)
        elif isinstance(event, Found):
            directory = filter.named(event.directory)
            room = len(event.names) if max_entries is None else max_entries - len(pager.items)
            for name in event.names[:room]:
                pager.items.append(entry_info(join(directory, name), event.children[name].handle))
            if room < len(event.names):
                next_path = join(directory, event.names[room])
                break
    gaps += [Gap(path, Reason.NOT_REACHED, is_incomplete=True) for path in directories.partial]
    for gap in gaps:
        if gap.path == filter.real_root or filter.may_show(gap.path):
            pager.incomplete[filter.named(gap.path)] = gap.reason
    return next_path
