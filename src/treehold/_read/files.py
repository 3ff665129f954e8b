"""Reading one file, link or directory entry."""

import contextlib
import json
import os
from collections.abc import Collection, Iterator
from typing import Any

from treehold._arguments import check_count
from treehold._disk.capture import hash_file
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
from treehold._paths.names import PathArgument, join
from treehold._policy.policy import with_approvals
from treehold._policy.requests import Operation
from treehold._read.source import FileSource
from treehold._results.files import Content, Info
from treehold._results.history import Revision
from treehold._results.skipped import Reason
from treehold._text.encoding import decode

_ALL = 1 << 62
AnyView = DiskView | TreeView


def read_bytes(
    source: FileSource, path: PathArgument, *, offset: int, length: int | None, at: Revision
) -> bytes:
    check_count("offset", -1 if offset is None else offset)
    check_count("length", length)
    with open_entry(source, Operation.READ_FILE, path, at) as (view, real, entry):
        if entry.is_directory:
            raise IsDirectoryError("it is a directory.", path=real)
        if entry.kind is not Kind.FILE:
            raise UnsupportedError("it is a device, a socket or a FIFO, not a file.", path=real)
        return view.read(real, offset, _ALL if length is None else length)


def read_text(source: FileSource, path: PathArgument, *, at: Revision) -> str:
    """The text without its byte order mark, and with its own line endings."""
    decoded = decode(read_bytes(source, path, offset=0, length=None, at=at))
    if decoded is None:
        raise EncodingError("it is a binary file.", path=os.fspath(path), hint="Read it as bytes.")
    return decoded.text


def read_json(source: FileSource, path: PathArgument, *, at: Revision) -> Any:
    text = read_text(source, path, at=at)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"it is not valid JSON: {error}.", path=os.fspath(path)) from error


def read_link(source: FileSource, path: PathArgument, *, at: Revision) -> str:
    with open_entry(source, Operation.READ_LINK, path, at) as (view, real, entry):
        if entry.kind is not Kind.SYMLINK:
            raise InvalidArgumentError("it is not a symlink.", path=real)
        return view.read_link(real)


def exists(source: FileSource, path: PathArgument, *, at: Revision) -> bool:
    """Whether there is an entry of this name. A broken link is one."""
    try:
        with open_entry(source, Operation.STAT, path, at, explain=False):
            return True
    except (NotFoundError, NotDirectoryError):
        return False


def info(source: FileSource, path: PathArgument, *, at: Revision) -> Info:
    """The entry itself: a link is described as a link."""
    with open_entry(source, Operation.STAT, path, at) as (view, real, entry):
        return entry_info(source.layout.normalize(path), entry, _version(source, view, real))


@contextlib.contextmanager
def open_view(source: FileSource, at: Revision, path: str) -> Iterator[AnyView]:
    if at is not None:
        yield TreeView(source.context.store.trees, source.tree_at(at))
        return
    with source.open_filesystem(path) as filesystem:
        yield DiskView(filesystem)


@contextlib.contextmanager
def open_entry(
    source: FileSource, operation: Operation, path: PathArgument, at: Revision, *, explain: bool = True
) -> Iterator[tuple[AnyView, str, Entry]]:
    """The road of every read: resolve the path, pass the gate, find the entry."""
    named = source.layout.normalize(path)
    authorizer, follow = source.context.authorizer, operation in (Operation.READ_FILE, Operation.LIST)

    def find() -> tuple[contextlib.ExitStack, AnyView, str]:
        with contextlib.ExitStack() as viewing:
            authorizer.raise_if_denied(operation, named)
            view = viewing.enter_context(open_view(source, at, named))
            real = _resolve(source, view, named, follow_last=follow)
            authorizer.check_read(operation, named, real)
            return viewing.pop_all(), view, real

    with errors_at(os.fspath(path)):
        viewing, view, real = with_approvals(find)
    with viewing, errors_at(os.fspath(path)):
        entry = view.entry(real)
        if entry is None:
            hint = missing_hint(real, lambda directory: _names(source, view, directory)) if explain else None
            raise NotFoundError(
                "no such file or directory" + (f" at {at}." if at else "."), path=named, hint=hint
            )
        yield view, real, entry


def _names(source: FileSource, view: AnyView, directory: str) -> Collection[str] | None:
    with contextlib.suppress(TreeholdError):
        if (entry := view.entry(directory)) is not None and entry.is_directory:
            return [
                name
                for name in view.children(directory)
                if source.context.authorizer.may_show(join(directory, name))
            ]
    return None


def _resolve(source: FileSource, view: AnyView, path: str, *, follow_last: bool) -> str:
    return resolve_links(view, path, source.layout, follow_last=follow_last)


def _version(source: FileSource, view: AnyView, path: str) -> str | None:
    with contextlib.suppress(TreeholdError, PermissionError):
        real = _resolve(source, view, path, follow_last=True)
        entry = view.entry(real) if all(map(source.context.authorizer.may_read, (path, real))) else None
        if entry is not None and entry.kind is Kind.FILE:
            if isinstance(view, TreeView):
                return entry.id.hex() or None
            return hash_file(view.filesystem, real, entry.size).hex()
    return None


def entry_info(path: str, entry: Entry, version: str | None = None) -> Info:
    omitted = None if entry.is_saved else Reason(entry.exclusion or ExclusionReason.NOT_REACHED)
    return Info(path, entry.kind, 0 if entry.is_directory else entry.size, entry.mode, version, omitted)


def content_of(data: bytes) -> Content:
    decoded = decode(data)
    text, encoding = (None, None) if decoded is None else (decoded.text, decoded.encoding)
    return Content(data, text, encoding, object_id(data).hex())
