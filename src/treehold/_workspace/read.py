"""The read methods."""

import contextlib
import json
import os
from collections.abc import Collection, Iterator
from typing import Any

from blake3 import blake3

from treehold._arguments import check_count, check_limits
from treehold._disk.capture import read_chunks
from treehold._disk.ignore_rules import Coverage, IgnoreStatus
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import DiskView, TreeView
from treehold._errors import (
    EncodingError,
    InvalidArgumentError,
    IsDirectoryError,
    NotDirectoryError,
    NotFoundError,
    TreeholdError,
    UnsupportedError,
    errors_at,
)
from treehold._objects.blobs import object_id
from treehold._objects.entry import Entry, ExclusionReason, Kind
from treehold._paths.lookalikes import missing_hint
from treehold._paths.names import PathArgument, join, parent, relocate
from treehold._policy.policy import with_approvals
from treehold._policy.requests import Operation
from treehold._results.files import Content, Info
from treehold._results.history import Revision
from treehold._results.page import Page
from treehold._results.skipped import Reason
from treehold._search.paging import CursorPosition, Pager
from treehold._search.walk import from_start, in_order, why_unlisted
from treehold._text.encoding import decode
from treehold._workspace.handle import Handle

_ALL = 1 << 62
_View = DiskView | TreeView
_REASONS = {IgnoreStatus.REPOSITORY: Reason.REPOSITORY, IgnoreStatus.STORE: Reason.STORE}


class Reading(Handle):
    """Each method reads the tree as it is now, ignored files included, or as it was `at` a revision."""

    def read(self, path: PathArgument, *, at: Revision = None) -> Content:
        return content_of(self.read_bytes(path, at=at))

    def read_bytes(
        self, path: PathArgument, *, offset: int = 0, length: int | None = None, at: Revision = None
    ) -> bytes:
        check_count("offset", -1 if offset is None else offset)
        check_count("length", length)
        with self._finding(Operation.READ_FILE, path, at) as (view, real, entry):
            if entry.is_directory:
                raise IsDirectoryError("it is a directory.", path=real)
            if entry.kind is not Kind.FILE:
                raise UnsupportedError("it is a device, a socket or a FIFO, not a file.", path=real)
            return view.read(real, offset, _ALL if length is None else length)

    def read_text(self, path: PathArgument, *, at: Revision = None) -> str:
        """The text without its byte order mark, and with its own line endings."""
        decoded = decode(self.read_bytes(path, at=at))
        if decoded is None:
            raise EncodingError("it is a binary file.", path=os.fspath(path), hint="Read it as bytes.")
        return decoded.text

    def read_json(self, path: PathArgument, *, at: Revision = None) -> Any:
        text = self.read_text(path, at=at)
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InvalidArgumentError(f"it is not valid JSON: {error}.", path=os.fspath(path)) from error

    def read_link(self, path: PathArgument, *, at: Revision = None) -> str:
        with self._finding(Operation.READ_LINK, path, at) as (view, real, entry):
            if entry.kind is not Kind.SYMLINK:
                raise InvalidArgumentError("it is not a symlink.", path=real)
            return view.read_link(real)

    def exists(self, path: PathArgument, *, at: Revision = None) -> bool:
        """Whether there is an entry of this name. A broken link is one."""
        try:
            with self._finding(Operation.STAT, path, at, explain=False):
                return True
        except (NotFoundError, NotDirectoryError):
            return False

    def info(self, path: PathArgument, *, at: Revision = None) -> Info:
        """The entry itself: a link is described as a link."""
        with self._finding(Operation.STAT, path, at) as (view, real, entry):
            return _info(self._layout.normalize(path), entry, self._version(view, real))

    def list(
        self,
        path: PathArgument = ".",
        *,
        max_entries: int | None = None,
        cursor: str | None = None,
        at: Revision = None,
    ) -> Page[Info]:
        """A directory's entries, ignored ones too, in the order of their names."""
        return self._listing(path, at, max_entries, cursor, recursive=False)

    def tree(
        self,
        path: PathArgument = ".",
        *,
        max_entries: int | None = None,
        cursor: str | None = None,
        at: Revision = None,
    ) -> Page[Info]:
        """Everything beneath a directory. Ignored directories are listed but not entered."""
        return self._listing(path, at, max_entries, cursor, recursive=True)

    @contextlib.contextmanager
    def _viewing(self, at: Revision, path: str) -> Iterator[_View]:
        if at is not None:
            yield TreeView(self._core.store.trees, self._tree_at(at))
            return
        with self._files(path) as filesystem:
            yield DiskView(filesystem)

    @contextlib.contextmanager
    def _finding(
        self, operation: Operation, path: PathArgument, at: Revision, *, explain: bool = True
    ) -> Iterator[tuple[_View, str, Entry]]:
        """The road of every read: resolve the path, pass the gate, find the entry."""
        named = self._layout.normalize(path)
        authorizer, follow = self._core.authorizer, operation in (Operation.READ_FILE, Operation.LIST)

        def find() -> tuple[contextlib.ExitStack, _View, str]:
            with contextlib.ExitStack() as viewing:
                authorizer.raise_if_denied(operation, named)
                view = viewing.enter_context(self._viewing(at, named))
                real = self._resolve(view, named, follow_last=follow)
                authorizer.check_read(operation, named, real)
                return viewing.pop_all(), view, real

        with errors_at(os.fspath(path)):
            viewing, view, real = with_approvals(find)
        with viewing, errors_at(os.fspath(path)):
            entry = view.entry(real)
            if entry is None:
                hint = missing_hint(real, lambda directory: self._names(view, directory)) if explain else None
                raise NotFoundError(
                    "no such file or directory" + (f" at {at}." if at else "."), path=named, hint=hint
                )
            yield view, real, entry

    def _may_show(self, real: str, named: str) -> bool:
        """What is left for a person to decide is listed: only the listing itself is asked about."""
        authorizer = self._core.authorizer
        return all(
            authorizer.may_show(path) or authorizer.would_ask(Operation.STAT, path) for path in {real, named}
        )

    def _names(self, view: _View, directory: str) -> Collection[str] | None:
        with contextlib.suppress(TreeholdError):
            if (entry := view.entry(directory)) is not None and entry.is_directory:
                return [
                    name
                    for name in view.children(directory)
                    if self._core.authorizer.may_show(join(directory, name))
                ]
        return None

    def _resolve(self, view: _View, path: str, *, follow_last: bool) -> str:
        return resolve_links(view, path, self._layout, follow_last=follow_last)

    def _version(self, view: _View, path: str) -> str | None:
        with contextlib.suppress(TreeholdError, PermissionError):
            real = self._resolve(view, path, follow_last=True)
            entry = view.entry(real) if all(map(self._core.authorizer.may_read, (path, real))) else None
            if entry is not None and entry.kind is Kind.FILE:
                if isinstance(view, TreeView):
                    return entry.id.hex() or None
                whole = blake3()
                for chunk in read_chunks(view.filesystem, real, entry.size):
                    whole.update(chunk)
                return whole.hexdigest()
        return None

    def _listing(
        self,
        path: PathArgument,
        at: Revision,
        max_entries: int | None,
        cursor: str | None,
        *,
        recursive: bool,
    ) -> Page[Info]:
        check_limits(max_entries=max_entries)
        named = self._layout.normalize(path)
        pager: Pager[Info] = Pager(cursor, named, recursive, str(at))
        with self._finding(Operation.LIST, path, at) as (view, top, entry):
            if not entry.is_directory:
                raise NotDirectoryError("it is not a directory.", path=top)
            coverage = self._coverage(view.filesystem) if isinstance(view, DiskView) else None
            waiting = [(top, entry, True)]
            while waiting:
                real, entry, is_descent = waiting.pop()
                shown = relocate(real, top, named)
                if not is_descent:
                    if len(pager.items) == max_entries:
                        return pager.cut("max_entries", CursorPosition(shown))
                    pager.items.append(_info(shown, entry))
                    continue
                reason = None if real == top else _why_not_entered(coverage, top, parent(real), real, entry)
                reason = reason if real == top or self._core.authorizer.may_enter(real) else Reason.DENIED
                try:
                    children = {} if reason else view.children(real)
                except OSError as error:
                    if real == top:
                        raise
                    children, reason = {}, why_unlisted(error, real)
                if not reason and isinstance(view, TreeView) and view.is_partial(real):
                    reason = Reason.NOT_REACHED
                if reason is not None and (real == top or self._may_show(real, shown)):
                    pager.incomplete[shown] = reason
                for key in reversed(from_start(in_order(children), shown, pager.start.path)):
                    name = key.removesuffix("/")
                    if recursive if name != key else self._may_show(join(real, name), join(shown, name)):
                        waiting.append((join(real, name), children[name], name != key))
        return pager.whole()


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


def _info(path: str, entry: Entry, version: str | None = None) -> Info:
    omitted = None if entry.is_saved else Reason(entry.exclusion or ExclusionReason.NOT_REACHED)
    return Info(path, entry.kind, 0 if entry.is_directory else entry.size, entry.mode, version, omitted)


def content_of(data: bytes) -> Content:
    decoded = decode(data)
    text, encoding = (None, None) if decoded is None else (decoded.text, decoded.encoding)
    return Content(data, text, encoding, object_id(data).hex())
