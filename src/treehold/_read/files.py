"""Reading one file, link or directory entry."""

import contextlib
import functools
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
from treehold._text.encoding import check_encoding, decode

_WHOLE_FILE = 1 << 62
AnyView = DiskView | TreeView


def read_content(source: FileSource, path: PathArgument, *, at: Revision, encoding: str | None) -> Content:
    """Return a file's bytes together with its text and version."""
    check_encoding(encoding)
    data = read_bytes(source, path, at=at)
    with errors_at(os.fspath(path)):
        return content_of(data, encoding)


def read_bytes(
    source: FileSource, path: PathArgument, *, offset: int = 0, length: int | None = None, at: Revision
) -> bytes:
    """Return a range of a file's bytes."""
    check_count("offset", offset, required=True)
    check_count("length", length)
    with open_entry(source, Operation.READ_FILE, path, at) as (view, real, entry):
        if entry.is_directory:
            raise IsDirectoryError("it is a directory.", path=real)
        if entry.kind is not Kind.FILE:
            raise UnsupportedError("it is a device, a socket or a FIFO, not a file.", path=real)
        return view.read(real, offset, _WHOLE_FILE if length is None else length)


def read_text(source: FileSource, path: PathArgument, *, at: Revision, encoding: str | None) -> str:
    """Return a file's text, or raise `EncodingError` if it is binary."""
    check_encoding(encoding)
    data = read_bytes(source, path, at=at)
    with errors_at(os.fspath(path)):
        decoded = decode(data, encoding)
    if decoded is None:
        raise EncodingError("it is a binary file.", path=os.fspath(path), hint="Read it as bytes.")
    return decoded.text


def read_json(source: FileSource, path: PathArgument, *, at: Revision, encoding: str | None) -> Any:
    """Return the value in a JSON file."""
    text = read_text(source, path, at=at, encoding=encoding)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"it is not valid JSON: {error}.", path=os.fspath(path)) from error


def read_link(source: FileSource, path: PathArgument, *, at: Revision) -> str:
    """Return the target of a symlink."""
    with open_entry(source, Operation.READ_LINK, path, at) as (view, real, entry):
        if entry.kind is not Kind.SYMLINK:
            raise InvalidArgumentError("it is not a symlink.", path=real)
        return view.read_link(real)


def exists(source: FileSource, path: PathArgument, *, at: Revision) -> bool:
    """Return whether there is an entry with this name."""
    try:
        with open_entry(source, Operation.STAT, path, at, explain=False):
            return True
    except (NotFoundError, NotDirectoryError):
        return False


def info(source: FileSource, path: PathArgument, *, at: Revision) -> Info:
    """Describe an entry, without following a symlink at its last name."""
    with open_entry(source, Operation.STAT, path, at) as (view, real, entry):
        return entry_info(source.layout.normalize(path), entry, _version(source, view, real))


@contextlib.contextmanager
def open_view(source: FileSource, at: Revision, path: str) -> Iterator[AnyView]:
    """Give a view of a revision, or with None one of the present files at and beneath `path`."""
    if at is not None:
        yield TreeView(source.context.store.trees, source.tree_for_path(at, path))
        return
    with source.open_filesystem(path) as filesystem:
        yield DiskView(filesystem)


@contextlib.contextmanager
def open_entry(
    source: FileSource, operation: Operation, path: PathArgument, at: Revision, *, explain: bool = True
) -> Iterator[tuple[AnyView, str, Entry]]:
    """Resolve a path, authorize reading it, and give the view, the resolved path and the entry there.

    Every read goes through here. With `explain`, the error for a missing path names any similar one.
    """
    named = source.layout.normalize(path)
    authorizer = source.context.authorizer
    follow = operation in (Operation.READ_FILE, Operation.LIST)

    def authorize() -> tuple[contextlib.ExitStack, AnyView, str]:
        # The view holds a lock, which is released if a person has to be asked and kept otherwise.
        with contextlib.ExitStack() as opened:
            authorizer.raise_if_denied(operation, named)
            view = opened.enter_context(open_view(source, at, named))
            real = resolve_links(view, named, source.layout, follow_last=follow)
            authorizer.check_read(operation, named, real)
            return opened.pop_all(), view, real

    with errors_at(os.fspath(path)):
        opened, view, real = with_approvals(authorize)
    with opened, errors_at(os.fspath(path)):
        entry = view.entry(real)
        if entry is None:
            hint = missing_hint(real, functools.partial(_visible_names, source, view)) if explain else None
            where = f" at {at}" if at else ""
            raise NotFoundError(f"no such file or directory{where}.", path=named, hint=hint)
        yield view, real, entry


def entry_info(path: str, entry: Entry, version: str | None = None) -> Info:
    """Return the public description of an entry."""
    omitted = None if entry.is_saved else Reason(entry.exclusion or ExclusionReason.NOT_REACHED)
    return Info(path, entry.kind, 0 if entry.is_directory else entry.size, entry.mode, version, omitted)


def content_of(data: bytes, encoding: str | None = None) -> Content:
    """Return the `Content` of a file that holds these bytes."""
    version = object_id(data).hex()
    decoded = decode(data, encoding)
    if decoded is None:
        return Content(data, text=None, encoding=None, version=version)
    return Content(data, decoded.text, decoded.encoding, version)


def _visible_names(source: FileSource, view: AnyView, directory: str) -> Collection[str] | None:
    """Return the names in a directory that the rules let the caller see, or None if it is not a directory."""
    may_show = source.context.authorizer.may_show
    with contextlib.suppress(TreeholdError):
        entry = view.entry(directory)
        if entry is not None and entry.is_directory:
            return [name for name in view.children(directory) if may_show(join(directory, name))]
    return None


def _version(source: FileSource, view: AnyView, path: str) -> str | None:
    """Return the version of the content that reading a path would give, or None if reading would fail."""
    may_read = source.context.authorizer.may_read
    with contextlib.suppress(TreeholdError, PermissionError):
        real = resolve_links(view, path, source.layout, follow_last=True)
        entry = view.entry(real) if may_read(path) and may_read(real) else None
        if entry is None or entry.kind is not Kind.FILE:
            return None
        if isinstance(view, TreeView):
            return entry.id.hex() or None
        return hash_file(view.filesystem, real, entry.size).hex()
    return None
