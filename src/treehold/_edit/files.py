"""The edits of entries: their bytes, places and modes."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator

from treehold._edit.edit import Expect
from treehold._edit.editor import Editor
from treehold._errors import (
    ExistsError,
    InvalidArgumentError,
    InvalidPathError,
    IsDirectoryError,
    NotDirectoryError,
    NotEmptyError,
    NotPermittedError,
    TreeholdError,
    UnsupportedError,
    errors_at,
)
from treehold._objects.blobs import CHUNK_SIZE
from treehold._objects.entry import LINK_MODE, Entry, ExclusionReason, Kind
from treehold._paths.names import ROOT, PathArgument, is_within, join, parent
from treehold._plan.mutable_tree import Node
from treehold._plan.plan import refuse_unsaved
from treehold._policy.requests import Operation
from treehold._results.skipped import Reason

_MAX_TARGET = 4095


def write_bytes(editor: Editor, path: PathArgument, data: bytes, expect: Expect) -> None:
    with editor.at(path, Operation.WRITE_FILE, follow=True, expect=expect) as real:
        editor.write(real, data)


def append_bytes(editor: Editor, path: PathArgument, data: bytes, expect: Expect) -> None:
    with editor.at(path, Operation.WRITE_FILE, follow=True, expect=expect) as real:
        buffer = editor.tree.trees.buffer
        old = () if editor.tree.entry(real) is None else buffer.chunks(editor.saved(real).id)
        editor.write_object(real, *buffer.add_chunks(in_chunks(itertools.chain(old, [data]))))


def in_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        rest += piece
        whole = len(rest) - len(rest) % CHUNK_SIZE
        yield from (rest[at : at + CHUNK_SIZE] for at in range(0, whole, CHUNK_SIZE))
        rest = rest[whole:]
    if rest:
        yield rest


def mkdir(editor: Editor, path: PathArgument, expect: Expect) -> None:
    with editor.at(path, Operation.MKDIR, follow=True, expect=expect) as real:
        entry = editor.tree.entry(real)
        if entry is None or not entry.is_directory:
            editor.add(real, Node(editor.new_directory(real)))


def remove(editor: Editor, path: PathArgument, recursive: bool, expect: Expect) -> None:
    with editor.at(path, Operation.REMOVE, follow=False, expect=expect) as real:
        if editor.existing(real).is_directory and not recursive and real != ROOT and editor.tree.names(real):
            raise NotEmptyError(
                "the directory is not empty.", path=real, hint="Pass recursive=True to remove all in it."
            )
        editor.need_beneath(Operation.REMOVE, real, editor.layout.normalize(path))
        discard(editor, real)


def discard(editor: Editor, path: str) -> None:
    """Remove an entry and all beneath it, if every byte can be saved."""
    editor.authorizer.check_may_leave(path)
    for inner, entry in _everything(editor, path):
        refuse_unsaved(path, inner, entry)
        editor.check_not_in_use(inner)
    editor.take(path)


def _everything(editor: Editor, path: str) -> Iterator[tuple[str, Entry]]:
    """An entry and all beneath it, ignored or not, parents first; each saved if it can be."""
    waiting = [path]
    while waiting:
        path = waiting.pop()
        entry = editor.tree.save_entry(path)
        if entry is not None and entry.is_directory and not entry.is_internal:
            try:
                waiting += [join(path, name) for name in editor.tree.names(path)]
                entry = Entry(entry.kind, entry.mode)
            except PermissionError:
                entry = entry.with_exclusion(ExclusionReason.UNREADABLE)
        if entry is not None:
            yield path, entry


def copy(
    editor: Editor, source: PathArgument, destination: PathArgument, overwrite: bool, expect: Expect
) -> None:
    editor.need_transfer(Operation.COPY, source, destination)
    with editor.at(source, None, follow=False, expect=expect, writing=False) as old:
        if not editor.existing(old).is_directory:
            editor.saved(old)
        node = _copied(editor, old)
    with editor.at(destination, None, follow=False) as new:
        _clear_the_way(editor, old, new, destination, overwrite)
        editor.add(new, node)


def _copied(editor: Editor, top: str) -> Node:
    nodes: dict[str, Node] = {}
    for path, entry in _everything(editor, top):
        if entry.is_saved:
            nodes[path] = Node(entry.with_exclusion(None))
            if path != top:
                nodes[parent(path)].children[path.rpartition("/")[2]] = nodes[path]
        elif path == top:
            raise NotPermittedError(f"it cannot be copied ({entry.exclusion}).", path=path)
        else:
            editor.skipped[path] = Reason(entry.exclusion or ExclusionReason.UNREADABLE)
    return nodes[top]


def move(
    editor: Editor, source: PathArgument, destination: PathArgument, overwrite: bool, expect: Expect
) -> None:
    editor.need_transfer(Operation.MOVE, source, destination)
    with editor.at(source, None, follow=False, expect=expect) as old:
        editor.existing(old)
        editor.authorizer.check_may_leave(old)
        editor.check_may_write(parent(old))
    with editor.at(destination, None, follow=False) as new:
        if new != old or not overwrite:
            _clear_the_way(editor, old, new, destination, overwrite)
            if editor.layout.mount_of(old) == editor.layout.mount_of(new):
                node = editor.take(old)
            else:
                with errors_at(os.fspath(source)):
                    node = _copied(editor, old)
                    discard(editor, old)
            editor.add(new, node)


def _clear_the_way(editor: Editor, old: str, new: str, named: PathArgument, overwrite: bool) -> None:
    occupant = editor.tree.entry(new)
    if occupant is not None and not overwrite:
        hint = (
            "Name the new path itself, not its directory."
            if occupant.is_directory
            else "Pass overwrite=True to replace it."
        )
        raise ExistsError("it already exists.", path=new, hint=hint)
    if is_within(new, old) or is_within(old, new):
        raise InvalidPathError("the source and the destination cannot be, or hold, each other.", path=new)
    if occupant is not None:
        if occupant.is_directory and not editor.existing(old).is_directory:
            raise IsDirectoryError(
                "a file cannot replace a directory.", path=new, hint="Name the new path itself."
            )
        if editor.existing(old).is_directory and not occupant.is_directory:
            raise NotDirectoryError("a directory cannot replace a file.", path=new)
        editor.need_beneath(Operation.REMOVE, new, editor.layout.normalize(named))
        discard(editor, new)


def link_entry(editor: Editor, target: bytes) -> Entry:
    if not 0 < len(target) <= _MAX_TARGET or b"\0" in target:
        raise InvalidArgumentError(f"a link's target must be 1 to {_MAX_TARGET} bytes, with no NUL.", path="")
    return Entry(Kind.SYMLINK, LINK_MODE, len(target), editor.tree.trees.buffer.add(target))


def symlink(editor: Editor, path: PathArgument, target: PathArgument, expect: Expect) -> None:
    with editor.at(path, Operation.SYMLINK, follow=False, expect=expect) as real:
        try:
            raw = os.fsencode(target)
        except UnicodeError:
            raw = b""
        add_link(editor, real, link_entry(editor, raw))


def add_link(editor: Editor, path: str, entry: Entry) -> None:
    """Other programs would read the file through it, so it takes the right to read that."""
    editor.add(path, Node(entry))
    target = None
    with contextlib.suppress(TreeholdError):
        target = None if editor.authorizer.policy.allows_everything else editor.resolve(path, True)
    if target is not None and not ((found := editor.tree.entry(target)) and found.is_directory):
        editor.need(Operation.READ_FILE, target)


def hardlink(editor: Editor, path: PathArgument, existing: PathArgument, expect: Expect) -> None:
    editor.need_transfer(Operation.HARDLINK, existing, path)
    # As a path that is written: the new name would let later edits reach it.
    with editor.at(existing, None, follow=False) as old:
        entry, node = editor.saved(old), editor.tree.node(old)
    with editor.at(path, None, follow=False, expect=expect) as new:
        assert node is not None
        if editor.layout.mount_of(old) != editor.layout.mount_of(new):
            raise UnsupportedError("a hard link cannot lead to another mount.", path=new)
        hard_links = node.hard_link_group or [node]
        editor.add(new, twin := Node(entry, hard_link_group=hard_links))
        editor.tree.set(node, hard_link_group=hard_links)
        hard_links.append(twin)


def chmod(editor: Editor, path: PathArgument, mode: int, expect: Expect) -> None:
    with editor.at(path, Operation.CHMOD, follow=True, expect=expect) as real:
        if mode > 0o7777:
            raise InvalidArgumentError(
                f"{mode:#o} is not a set of permission bits, such as 0o755.", path=real
            )
        set_mode(editor, real, mode)


def set_mode(editor: Editor, path: str, mode: int) -> None:
    entry = editor.existing(path)
    if not entry.is_directory and entry.exclusion is not ExclusionReason.UNREADABLE:
        entry = editor.saved(path)
    editor.tree.put(path, entry.with_mode(mode))
