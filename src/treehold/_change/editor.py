"""What every edit needs of a draft: resolving paths, checking expectations, reading and writing files."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterable, Iterator

from treehold._change.draft import Draft, Node
from treehold._change.edits import ABSENT, Expect
from treehold._change.gate import Gate
from treehold._change.permissions import ALLOW, READING, Operation, Request
from treehold._change.skipped import Note, Reason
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
    about,
)
from treehold._fs.protocol import umask
from treehold._observe.views import resolve
from treehold._paths.lookalikes import folded, missing_hint
from treehold._paths.names import PathArgument, join, parent, relocate, split, upward
from treehold._store.entries import Entry, Kind

MAX_TEXT_FILE = 256 << 20
_MAX_NAME = 255
_QUOTING = (NoMatchError, AmbiguousMatchError, EncodingError)
"""Errors that tell of a file's content."""


class Editor:
    def __init__(self, draft: Draft, gate: Gate) -> None:
        self.requests: list[Request] = []
        self.draft = draft
        self.gate = gate
        self.skipped: dict[str, Reason] = {}
        self.notes: list[Note] = []
        self.touched: list[str] = []
        self.layout = draft.source.layout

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
        with about(os.fspath(path)):
            self.need(operation, named)
            if writing:
                self.gate.check_writable(named)
            real = self.resolve(named, follow)
            self.need(operation, real)
            if writing:
                self.gate.check_writable(real)
                self.touched.append(real)
            else:
                self.gate.check_source(named, real)
            self._check(named, expect)
            try:
                yield real
            except _QUOTING as error:
                if self.awaits_a_read or not all(map(self.gate.may_read, (named, real))):
                    error.args = (
                        message := "the edit does not fit the file, which the rules do not permit reading.",
                    )
                    error.message, error.hint, error.__cause__, error.__context__ = message, None, None, None
                raise

    def need(self, operation: Operation | None, *paths: str) -> None:
        if operation is not None and not self.gate.policy.is_open:
            self._need([Request(operation, paths, self.gate.author)])

    def need_transfer(self, operation: Operation, source: PathArgument, destination: PathArgument) -> None:
        """For both as named and as resolved, and for everything beneath."""
        if self.gate.policy.is_open:
            return
        named = self.layout.normalize(source), self.layout.normalize(destination)
        with about(os.fspath(source)):
            self.need(operation, *named)
            old = self.resolve(named[0], False)
        with about(os.fspath(destination)):
            new = self.resolve(named[1], False)
        with about(os.fspath(source)):
            self.need(operation, old, new)
            entries = list(self.draft.beneath(old))
            self._need(self.gate.transfer(operation, old, new, entries))
            self._need(
                self.gate.transfer(
                    operation, *named, [(relocate(path, old, named[0]), entry) for path, entry in entries]
                )
            )

    def need_beneath(self, operation: Operation, real: str, named: str) -> None:
        for path, _ in () if self.gate.policy.is_open else self.draft.beneath(real):
            self.need(operation, path)
            self.need(operation, relocate(path, real, named))

    @property
    def awaits_a_read(self) -> bool:
        """Whether the draft holds content that a person has yet to allow reading."""
        return any(
            each.operation in READING and self.gate.policy.effect(each) != ALLOW for each in self.requests
        )

    def _need(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self.gate.policy.refuse(request)
            self.requests.append(request)

    def existing(self, path: str) -> Entry:
        entry = self.draft.entry(path)
        if entry is None:
            raise NotFoundError("no such file or directory.", path=path, hint=missing_hint(path, self._names))
        return entry

    def saved(self, path: str) -> Entry:
        """A file or a link that exists, with its content."""
        if self.existing(path).is_directory:
            raise IsDirectoryError("it is a directory.", path=path)
        entry = self.draft.saved(path)
        assert entry is not None
        if entry.kind is Kind.SPECIAL:
            raise UnsupportedError("it is a device, a socket or a FIFO, not a file.", path=path)
        if not entry.id:
            raise DeniedError("it cannot be read, so it cannot be saved first.", path=path)
        return entry

    def read(self, path: str) -> bytes:
        if self.existing(path).size > MAX_TEXT_FILE:
            raise LimitError(f"it is over {MAX_TEXT_FILE >> 20} MiB, too large to edit as text.", path=path)
        return self.draft.trees.objects.read(self.saved(path).id)

    def write(self, path: str, data: bytes) -> None:
        self.write_object(path, self.draft.trees.intake.add(data), len(data))

    def write_object(self, path: str, id: bytes, size: int) -> None:
        if self.draft.entry(path) is None:
            self.add(path, Node(Entry(Kind.FILE, 0o666 & ~self._umask, size, id)))
        elif (old := self.saved(path)).id != id:
            self.check_replaceable(path)
            self.draft.put(path, Entry(Kind.FILE, old.mode, size, id))

    def add(self, path: str, node: Node) -> None:
        """Put an entry where there is none, making the directories above it."""
        if self.draft.entry(path) is not None:
            raise ExistsError("it already exists.", path=path)
        if node.origin is not None and self.layout.mount_of(node.origin) != self.layout.mount_of(path):
            node = Node(node.entry.with_cover(None))  # a patch renames a file to another mount
        missing = []
        for above in upward(parent(path)):
            if (holder := self.draft.entry(above)) is not None:
                break
            missing.append(above)
        assert holder is not None
        if not holder.is_directory:
            raise NotDirectoryError("a name on the way to it is not a directory.", path=path)
        for above in reversed(missing):
            self._attach(above, Node(self.new_directory(above)))
        self._attach(path, node)

    def new_directory(self, path: str) -> Entry:
        holder = next(entry for above in upward(parent(path)) if (entry := self.draft.entry(above)))
        return Entry(Kind.DIRECTORY, 0o755 & ~self._umask | holder.mode & stat.S_ISGID)

    def take(self, path: str) -> Node:
        self.gate.check_may_leave(path)
        self.check_may_write(parent(path))
        return self.draft.detach(path)

    def check_may_write(self, path: str) -> None:
        """A rename would get round a file's own permissions, so they are asked for here."""
        node = self.draft.node(path)
        assert node is not None
        if node.origin is not None and not self.draft.source.may_write(node.origin, node.entry.mode):
            what = "it is" if not node.entry.is_directory else "its directory is"
            raise DeniedError(f"{what} read-only.", path=path)

    def check_replaceable(self, path: str) -> None:
        self.check_may_write(path)
        self.check_may_write(parent(path))
        self.check_not_in_use(path)

    def check_not_in_use(self, path: str) -> None:
        node = self.draft.node(path)
        if (
            node
            and node.origin
            and node.entry.kind is Kind.FILE
            and self.draft.source.is_being_written(node.origin)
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
        self.gate.check_writable(path)
        self.check_may_write(directory)
        holder = self.draft.node(directory)
        if holder and holder.origin and self.draft.source.answers_to(join(holder.origin, name)):
            for other in self.draft.names(directory):
                if folded(other) == folded(name):
                    raise ExistsError(f"this disk takes {name!a} for {other!a}, which exists.", path=path)
        self.draft.attach(path, node)

    def resolve(self, path: str, follow: bool) -> str:
        return resolve(self.draft, path, self.layout, follow_last=follow)

    def _names(self, directory: str) -> list[str] | None:
        entry = self.draft.entry(directory)
        if entry is None or not entry.is_directory:
            return None
        return [name for name in self.draft.names(directory) if self.gate.may_show(join(directory, name))]

    def _check(self, path: str, expect: Expect) -> None:
        if expect is ABSENT:
            if self.draft.entry(self.resolve(path, False)) is not None:
                raise NotAbsentError(
                    "it already exists.", [Conflict(path, ConflictKind.BOTH_CREATED)], path=path
                )
        elif expect is not None:
            entry = self.draft.saved(self.resolve(path, True))
            if entry is None or entry.kind is not Kind.FILE or entry.id.hex() != expect:
                raise ConflictError(
                    f"it has {'been deleted' if entry is None else 'changed'} since it was read.",
                    [Conflict(path, ConflictKind.STALE)],
                    path=path,
                    hint="Read it again, and make the edit on what it holds now.",
                )
