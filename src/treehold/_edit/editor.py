"""What every edit needs of a draft: resolving paths, checking expectations, reading and writing files."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterable, Iterator

from treehold._disk.symlinks import resolve_links
from treehold._edit.edit import ABSENT, Expect
from treehold._errors import (
    AmbiguousMatchError,
    Conflict,
    ConflictError,
    ConflictKind,
    DeniedError,
    EncodingError,
    ExistsError,
    InvalidPathError,
    IsDirectoryError,
    LimitError,
    NoMatchError,
    NotAbsentError,
    NotDirectoryError,
    NotFoundError,
    UnsupportedError,
    errors_at,
)
from treehold._objects.entry import Entry, Kind
from treehold._paths.lookalikes import fold_name, missing_hint
from treehold._paths.names import PathArgument, join, parent, relocate, self_and_ancestors, split
from treehold._plan.mutable_tree import MutableTree, Node
from treehold._policy.authorizer import Authorizer
from treehold._policy.requests import READ_OPERATIONS, Operation, Request
from treehold._policy.rules import ALLOW
from treehold._posix.system import umask
from treehold._results.skipped import Note, Reason

MAX_TEXT_FILE = 256 << 20
_MAX_NAME = 255
_QUOTING = (NoMatchError, AmbiguousMatchError, EncodingError)
"""Errors that tell of a file's content."""


class Editor:
    def __init__(self, tree: MutableTree, authorizer: Authorizer) -> None:
        self.requests: list[Request] = []
        self.tree = tree
        self.authorizer = authorizer
        self.skipped: dict[str, Reason] = {}
        self.notes: list[Note] = []
        self.touched: list[str] = []
        self.layout = tree.source.layout

    @functools.cached_property
    def _umask(self) -> int:
        return umask() if self.layout.hosts else 0o022

    @contextlib.contextmanager
    def at(
        self,
        path: PathArgument,
        operation: Operation | None,
        *,
        follow: bool,
        expect: Expect = None,
        writing: bool = True,
    ) -> Iterator[str]:
        """The path with its links expanded. Errors inside name it as the caller did.

        Without an `operation`, the caller sees to the permission.
        """
        named = self.layout.normalize(path)
        with errors_at(os.fspath(path)):
            self.need(operation, named)
            if writing:
                self.authorizer.check_writable(named)
            real = self.resolve(named, follow)
            self.need(operation, real)
            if writing:
                self.authorizer.check_writable(real)
                self.touched.append(real)
            else:
                self.authorizer.check_source(named, real)
            self._check(named, expect)
            try:
                yield real
            except _QUOTING as error:
                if self.awaits_a_read or not all(map(self.authorizer.may_read, (named, real))):
                    error.args = (
                        message := "the edit does not fit the file, which the rules do not permit reading.",
                    )
                    error.message, error.hint, error.__cause__, error.__context__ = message, None, None, None
                raise

    def need(self, operation: Operation | None, *paths: str) -> None:
        if operation is not None and not self.authorizer.policy.allows_everything:
            self._need([Request(operation, paths, self.authorizer.author)])

    def need_transfer(self, operation: Operation, source: PathArgument, destination: PathArgument) -> None:
        """For both as named and as resolved, and for everything beneath."""
        if self.authorizer.policy.allows_everything:
            return
        named = self.layout.normalize(source), self.layout.normalize(destination)
        with errors_at(os.fspath(source)):
            self.need(operation, *named)
            old = self.resolve(named[0], False)
        with errors_at(os.fspath(destination)):
            new = self.resolve(named[1], False)
        with errors_at(os.fspath(source)):
            self.need(operation, old, new)
            entries = list(self.tree.walk(old))
            self._need(self.authorizer.transfer(operation, old, new, entries))
            self._need(
                self.authorizer.transfer(
                    operation, *named, [(relocate(path, old, named[0]), entry) for path, entry in entries]
                )
            )

    def need_beneath(self, operation: Operation, real: str, named: str) -> None:
        for path, _ in () if self.authorizer.policy.allows_everything else self.tree.walk(real):
            self.need(operation, path)
            self.need(operation, relocate(path, real, named))

    @property
    def awaits_a_read(self) -> bool:
        """Whether the draft holds content that a person has yet to allow reading."""
        return any(
            each.operation in READ_OPERATIONS and self.authorizer.policy.effect(each) != ALLOW
            for each in self.requests
        )

    def _need(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self.authorizer.policy.raise_if_denied(request)
            self.requests.append(request)

    def existing(self, path: str) -> Entry:
        entry = self.tree.entry(path)
        if entry is None:
            raise NotFoundError("no such file or directory.", path=path, hint=missing_hint(path, self._names))
        return entry

    def saved(self, path: str) -> Entry:
        """A file or a link that exists, with its content."""
        if self.existing(path).is_directory:
            raise IsDirectoryError("it is a directory.", path=path)
        entry = self.tree.save_entry(path)
        assert entry is not None
        if entry.kind is Kind.SPECIAL:
            raise UnsupportedError("it is a device, a socket or a FIFO, not a file.", path=path)
        if not entry.id:
            raise DeniedError("it cannot be read, so it cannot be saved first.", path=path)
        return entry

    def read(self, path: str) -> bytes:
        if self.existing(path).size > MAX_TEXT_FILE:
            raise LimitError(f"it is over {MAX_TEXT_FILE >> 20} MiB, too large to edit as text.", path=path)
        return self.tree.trees.objects.read(self.saved(path).id)

    def write(self, path: str, data: bytes) -> None:
        self.write_object(path, self.tree.trees.buffer.add(data), len(data))

    def write_object(self, path: str, id: bytes, size: int) -> None:
        if self.tree.entry(path) is None:
            self.add(path, Node(Entry(Kind.FILE, 0o666 & ~self._umask, size, id)))
        elif (old := self.saved(path)).id != id:
            self.check_replaceable(path)
            self.tree.put(path, Entry(Kind.FILE, old.mode, size, id))

    def add(self, path: str, node: Node) -> None:
        """Put an entry where there is none, making the directories above it."""
        if self.tree.entry(path) is not None:
            raise ExistsError("it already exists.", path=path)
        if node.origin is not None and self.layout.mount_of(node.origin) != self.layout.mount_of(path):
            node = Node(node.entry.with_exclusion(None))  # a patch renames a file to another mount
        missing = []
        for above in self_and_ancestors(parent(path)):
            if (holder := self.tree.entry(above)) is not None:
                break
            missing.append(above)
        assert holder is not None
        if not holder.is_directory:
            raise NotDirectoryError("a name on the way to it is not a directory.", path=path)
        for above in reversed(missing):
            self._attach(above, Node(self.new_directory(above)))
        self._attach(path, node)

    def new_directory(self, path: str) -> Entry:
        holder = next(
            entry for above in self_and_ancestors(parent(path)) if (entry := self.tree.entry(above))
        )
        return Entry(Kind.DIRECTORY, 0o755 & ~self._umask | holder.mode & stat.S_ISGID)

    def take(self, path: str) -> Node:
        self.authorizer.check_may_leave(path)
        self.check_may_write(parent(path))
        return self.tree.detach(path)

    def check_may_write(self, path: str) -> None:
        """A rename would get round a file's own permissions, so they are asked for here."""
        node = self.tree.node(path)
        assert node is not None
        if node.origin is not None and not self.tree.source.may_write(node.origin, node.entry.mode):
            what = "it is" if not node.entry.is_directory else "its directory is"
            raise DeniedError(f"{what} read-only.", path=path)

    def check_replaceable(self, path: str) -> None:
        self.check_may_write(path)
        self.check_may_write(parent(path))
        self.check_not_in_use(path)

    def check_not_in_use(self, path: str) -> None:
        node = self.tree.node(path)
        if (
            node
            and node.origin
            and node.entry.kind is Kind.FILE
            and self.tree.source.is_being_written(node.origin)
        ):
            raise ConflictError(
                "another program has it open for writing, and its next write would be lost.",
                [Conflict(path, ConflictKind.IN_USE)],
                path=path,
                hint="Try again once that program has closed it.",
            )

    def _attach(self, path: str, node: Node) -> None:
        directory, name = split(path)
        if len(os.fsencode(name)) > _MAX_NAME:
            raise InvalidPathError(f"a name cannot be longer than {_MAX_NAME} bytes.", path=path)
        self.authorizer.check_writable(path)
        self.check_may_write(directory)
        holder = self.tree.node(directory)
        if holder and holder.origin and self.tree.source.matches_other_spelling(join(holder.origin, name)):
            for other in self.tree.names(directory):
                if fold_name(other) == fold_name(name):
                    raise ExistsError(f"this disk takes {name!a} for {other!a}, which exists.", path=path)
        self.tree.attach(path, node)

    def resolve(self, path: str, follow: bool) -> str:
        return resolve_links(self.tree, path, self.layout, follow_last=follow)

    def _names(self, directory: str) -> list[str] | None:
        entry = self.tree.entry(directory)
        if entry is None or not entry.is_directory:
            return None
        return [
            name for name in self.tree.names(directory) if self.authorizer.may_show(join(directory, name))
        ]

    def _check(self, path: str, expect: Expect) -> None:
        if expect is ABSENT:
            if self.tree.entry(self.resolve(path, False)) is not None:
                raise NotAbsentError(
                    "it already exists.", [Conflict(path, ConflictKind.BOTH_CREATED)], path=path
                )
        elif expect is not None:
            entry = self.tree.save_entry(self.resolve(path, True))
            if entry is None or entry.kind is not Kind.FILE or entry.id.hex() != expect:
                raise ConflictError(
                    f"it has {'been deleted' if entry is None else 'changed'} since it was read.",
                    [Conflict(path, ConflictKind.STALE)],
                    path=path,
                    hint="Read it again, and make the edit on what it holds now.",
                )
