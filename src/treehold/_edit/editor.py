"""`Editor`: what every kind of edit needs, from resolving a path to writing a file in a mutable tree."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterable, Iterator

from treehold._disk.symlinks import resolve_links
from treehold._edit.arguments import ABSENT, Expect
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
    TreeholdError,
    UnsupportedError,
    errors_at,
)
from treehold._objects.entry import Entry, Kind
from treehold._paths.lookalikes import fold_name, missing_hint
from treehold._paths.names import PathArgument, join, parent, relocate, split
from treehold._plan.mutable_tree import MutableTree, Node
from treehold._policy.authorizer import Authorizer
from treehold._policy.requests import READ_OPERATIONS, Operation, Request
from treehold._policy.rules import ALLOW
from treehold._posix.system import umask
from treehold._results.skipped import Note, Reason

MAX_TEXT_FILE = 256 << 20
"""The size of the largest file that is edited as text."""
_MAX_NAME_BYTES = 255
_DEFAULT_UMASK = 0o022
_ERRORS_THAT_QUOTE_CONTENT = (NoMatchError, AmbiguousMatchError, EncodingError)


class Editor:
    """A mutable tree, with the checks that edits must pass and the record of what they did.

    Nothing here writes to the disk. Except for `at` and `require_transfer`, methods take paths that are
    normalized and whose symlinks have been expanded.

    Attributes:
        requests: The permissions that the edits needed. None of them is denied, but some may need approval.
        skipped: The paths that the edits passed over, and why.
        notes: What the caller should know about how the edits were made.
        touched: The paths that the current edit writes to.
    """

    def __init__(self, tree: MutableTree, authorizer: Authorizer) -> None:
        self.tree = tree
        self.authorizer = authorizer
        self.layout = tree.source.layout
        self.requests: list[Request] = []
        self.skipped: dict[str, Reason] = {}
        self.notes: list[Note] = []
        self.touched: list[str] = []

    # Paths and permissions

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
        """Check a path that the caller gave, and give it with its symlinks expanded.

        Errors that are raised inside the block name the path as the caller spelled it.

        Args:
            path: The path.
            operation: The permission that both spellings need. With None, the caller checks permissions.
            follow: Whether a symlink at the last name is expanded too.
            expect: What must be at the path.
            writing: Whether the edit changes the path, rather than only reading it.
        """
        named = self.layout.normalize(path)
        with errors_at(os.fspath(path)):
            self.require(operation, named)
            if writing:
                self.authorizer.check_writable(named)
            real = self.resolve(named, follow=follow)
            self.require(operation, real)
            if writing:
                self.authorizer.check_writable(real)
                self.touched.append(real)
            else:
                self.authorizer.check_not_hidden(named, real)
            self._check_expectation(named, expect)
            try:
                yield real
            except _ERRORS_THAT_QUOTE_CONTENT as error:
                may_read = self.authorizer.may_read(named) and self.authorizer.may_read(real)
                if self.needs_read_approval or not may_read:
                    _remove_quoted_content(error)
                raise

    def resolve(self, path: str, *, follow: bool) -> str:
        """Return a path with its symlinks expanded, as the edits so far have left them."""
        return resolve_links(self.tree, path, self.layout, follow_last=follow)

    def require(self, operation: Operation | None, *paths: str) -> None:
        """Note that the edit needs a permission, and raise if the rules deny it."""
        if operation is not None and not self.authorizer.policy.allows_everything:
            self._add_requests([Request(operation, paths, self.authorizer.author)])

    def require_transfer(self, operation: Operation, source: PathArgument, destination: PathArgument) -> None:
        """Note the permissions for a copy, move or link: as named and as resolved, and for all beneath."""
        if self.authorizer.policy.allows_everything:
            return
        named_source = self.layout.normalize(source)
        named_destination = self.layout.normalize(destination)
        with errors_at(os.fspath(source)):
            self.require(operation, named_source, named_destination)
            real_source = self.resolve(named_source, follow=False)
        with errors_at(os.fspath(destination)):
            real_destination = self.resolve(named_destination, follow=False)
        with errors_at(os.fspath(source)):
            self.require(operation, real_source, real_destination)
            entries = list(self.tree.walk(real_source))
            self._add_requests(
                self.authorizer.transfer_requests(operation, real_source, real_destination, entries)
            )
            as_named = [(relocate(path, real_source, named_source), entry) for path, entry in entries]
            self._add_requests(
                self.authorizer.transfer_requests(operation, named_source, named_destination, as_named)
            )

    def require_beneath(self, operation: Operation, real: str, named: str) -> None:
        """Note a permission for an entry and everything beneath it, in both of its spellings."""
        if self.authorizer.policy.allows_everything:
            return
        for path, _ in self.tree.walk(real):
            self.require(operation, path)
            self.require(operation, relocate(path, real, named))

    @property
    def needs_read_approval(self) -> bool:
        """Whether the tree holds content that a person has yet to allow reading."""
        return any(
            request.operation in READ_OPERATIONS and self.authorizer.policy.effect(request) != ALLOW
            for request in self.requests
        )

    # Reading

    def existing(self, path: str) -> Entry:
        """Return the entry at a path, or raise `NotFoundError` with any similar name as a hint."""
        entry = self.tree.entry(path)
        if entry is None:
            hint = missing_hint(path, self._visible_names)
            raise NotFoundError("no such file or directory.", path=path, hint=hint)
        return entry

    def saved_entry(self, path: str) -> Entry:
        """Return the file or symlink at a path, with its content saved even if it is ignored."""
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
        """Return the content of a file that is small enough to edit as text."""
        if self.existing(path).size > MAX_TEXT_FILE:
            raise LimitError(f"it is over {MAX_TEXT_FILE >> 20} MiB, too large to edit as text.", path=path)
        return self.tree.trees.objects.read(self.saved_entry(path).id)

    # Writing

    def write(self, path: str, data: bytes) -> None:
        """Give a file this content, making the file if need be."""
        self.write_object(path, self.tree.trees.buffer.add(data), len(data))

    def write_object(self, path: str, id: bytes, size: int) -> None:
        """Give a file the content of an object. An existing file keeps its mode."""
        if self.tree.entry(path) is None:
            self.add(path, Node(Entry(Kind.FILE, 0o666 & ~self._umask, size, id)))
            return
        old = self.saved_entry(path)
        if old.id != id:
            self.check_may_write(path)
            self.check_may_write(parent(path))
            self.check_not_in_use(path)
            self.tree.put(path, Entry(Kind.FILE, old.mode, size, id))

    def add(self, path: str, node: Node) -> None:
        """Put an entry where there is none, making the directories above it."""
        if self.tree.entry(path) is not None:
            raise ExistsError("it already exists.", path=path)
        if node.origin is not None and self.layout.mount_of(node.origin) != self.layout.mount_of(path):
            # A patch can rename a file to another mount, where it has to be written as a new one.
            node = Node(node.entry.with_exclusion(None))
        ancestor, missing = self._nearest_ancestor(path)
        if not ancestor.is_directory:
            raise NotDirectoryError("a name on the way to it is not a directory.", path=path)
        for directory in reversed(missing):
            self._attach(directory, Node(self.new_directory(directory)))
        self._attach(path, node)

    def new_directory(self, path: str) -> Entry:
        """Return the entry for a new directory. As on a disk, it inherits the set-group-id bit."""
        ancestor, _ = self._nearest_ancestor(path)
        return Entry(Kind.DIRECTORY, (0o755 & ~self._umask) | (ancestor.mode & stat.S_ISGID))

    def take(self, path: str) -> Node:
        """Take an entry out of the tree. It is removed unless it is added again somewhere."""
        self.authorizer.check_removable(path)
        self.check_may_write(parent(path))
        return self.tree.detach(path)

    def check_may_write(self, path: str) -> None:
        """Raise if a file or a directory is read-only. The writer's renames would get round a file's mode."""
        node = self.tree.node(path)
        assert node is not None
        if node.origin is not None and not self.tree.source.may_write(node.origin, node.entry.mode):
            subject = "its directory" if node.entry.is_directory else "it"
            raise DeniedError(f"{subject} is read-only.", path=path)

    def check_not_in_use(self, path: str) -> None:
        """Raise if another program has the file open for writing."""
        node = self.tree.node(path)
        if node is None or node.origin is None or node.entry.kind is not Kind.FILE:
            return
        if self.tree.source.is_being_written(node.origin):
            raise ConflictError(
                "another program has it open for writing, and its next write would be lost.",
                [Conflict(path, ConflictKind.IN_USE)],
                path=path,
                hint="Try again once that program has closed it.",
            )

    @functools.cached_property
    def _umask(self) -> int:
        return umask() if self.layout.hosts else _DEFAULT_UMASK

    def _add_requests(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self.authorizer.policy.raise_if_denied(request)
            self.requests.append(request)

    def _nearest_ancestor(self, path: str) -> tuple[Entry, list[str]]:
        """Return the nearest entry that exists above a path, and the paths between them, innermost first."""
        missing = []
        directory = parent(path)
        while (entry := self.tree.entry(directory)) is None:
            missing.append(directory)
            directory = parent(directory)
        return entry, missing

    def _attach(self, path: str, node: Node) -> None:
        directory, name = split(path)
        if len(os.fsencode(name)) > _MAX_NAME_BYTES:
            raise InvalidPathError(f"a name cannot be longer than {_MAX_NAME_BYTES} bytes.", path=path)
        self.authorizer.check_writable(path)
        self.check_may_write(directory)
        self._check_no_other_spelling(path)
        self.tree.attach(path, node)

    def _check_no_other_spelling(self, path: str) -> None:
        """Raise if the disk folds case or Unicode forms, and would take this name for one that exists."""
        directory, name = split(path)
        node = self.tree.node(directory)
        if node and node.origin and self.tree.source.matches_other_spelling(join(node.origin, name)):
            for other in self.tree.names(directory):
                if fold_name(other) == fold_name(name):
                    raise ExistsError(f"this disk takes {name!a} for {other!a}, which exists.", path=path)

    def _visible_names(self, directory: str) -> list[str] | None:
        entry = self.tree.entry(directory)
        if entry is None or not entry.is_directory:
            return None
        return [
            name for name in self.tree.names(directory) if self.authorizer.may_show(join(directory, name))
        ]

    def _check_expectation(self, path: str, expect: Expect) -> None:
        if expect is ABSENT:
            if self.tree.entry(self.resolve(path, follow=False)) is not None:
                raise NotAbsentError(
                    "it already exists.", [Conflict(path, ConflictKind.BOTH_CREATED)], path=path
                )
        elif expect is not None:
            entry = self.tree.save_entry(self.resolve(path, follow=True))
            if entry is None or entry.kind is not Kind.FILE or entry.id.hex() != expect:
                raise ConflictError(
                    f"it has {'been deleted' if entry is None else 'changed'} since it was read.",
                    [Conflict(path, ConflictKind.STALE)],
                    path=path,
                    hint="Read it again, and make the edit on what it holds now.",
                )


def _remove_quoted_content(error: TreeholdError) -> None:
    """Replace an error's words, and cut it off from its causes, so that it shows nothing of the file."""
    error.message = "the edit does not fit the file, which the rules do not permit reading."
    error.args = (error.message,)
    error.hint = None
    error.__cause__ = None
    error.__context__ = None
