"""The edits that treat a file as a whole: its bytes, its name, its links and its mode."""

import itertools
import os
from collections.abc import Iterator

from treehold._edit import specs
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
from treehold._objects.entry import LINK_MODE, Entry, ExclusionReason, Kind
from treehold._paths.names import ROOT, is_within, join, parent, split
from treehold._plan.mutable_tree import Node
from treehold._plan.plan import check_saved
from treehold._policy.requests import Operation
from treehold._results.skipped import Reason

_MAX_LINK_TARGET = 4095
_MAX_MODE = 0o7777


def write_bytes(editor: Editor, spec: specs.WriteBytes) -> None:
    """Replace a file's bytes, or make the file."""
    with editor.at(spec.path, Operation.WRITE_FILE, follow=True, expect=spec.expect) as real:
        editor.write(real, spec.data)
        editor.tree.rewritten.add(real)


def append_bytes(editor: Editor, spec: specs.AppendBytes) -> None:
    """Add bytes to the end of a file, without holding all of the file in memory."""
    with editor.at(spec.path, Operation.WRITE_FILE, follow=True, expect=spec.expect) as real:
        buffer = editor.tree.trees.buffer
        old = () if editor.tree.entry(real) is None else buffer.chunks(editor.saved_entry(real).id)
        id, size = buffer.add_chunks(itertools.chain(old, [spec.data]))
        editor.write_object(real, id, size)


def mkdir(editor: Editor, spec: specs.MakeDirectory) -> None:
    """Make a directory, unless there is one already."""
    with editor.at(spec.path, Operation.MKDIR, follow=True, expect=spec.expect) as real:
        entry = editor.tree.entry(real)
        if entry is None or not entry.is_directory:
            editor.add(real, Node(editor.new_directory(real)))


def remove(editor: Editor, spec: specs.Remove) -> None:
    """Remove a file, a symlink or a directory."""
    with editor.at(spec.path, Operation.REMOVE, follow=False, expect=spec.expect) as real:
        is_directory = editor.existing(real).is_directory
        # `discard` refuses the root with a better message.
        if is_directory and not spec.recursive and real != ROOT and editor.tree.names(real):
            raise NotEmptyError(
                "the directory is not empty.", path=real, hint="Pass recursive=True to remove all in it."
            )
        editor.require_beneath(Operation.REMOVE, real, editor.layout.normalize(spec.path))
        discard(editor, real)


def copy(editor: Editor, spec: specs.Copy) -> None:
    """Copy an entry and all beneath it. What cannot be read is skipped."""
    editor.require_transfer(Operation.COPY, spec.source, spec.destination)
    with editor.at(spec.source, None, follow=False, expect=spec.expect, writing=False) as source:
        if not editor.existing(source).is_directory:
            editor.saved_entry(source)  # It raises the right error for a file that cannot be copied.
        node = _copy_of(editor, source)
    with editor.at(spec.destination, None, follow=False) as destination:
        _clear_destination(editor, spec, source, destination)
        editor.add(destination, node)


def move(editor: Editor, spec: specs.Move) -> None:
    """Rename an entry. Between two mounts, copy it and remove the original."""
    editor.require_transfer(Operation.MOVE, spec.source, spec.destination)
    with editor.at(spec.source, None, follow=False, expect=spec.expect) as source:
        editor.existing(source)
        editor.authorizer.check_removable(source)
        editor.check_may_write(parent(source))
    with editor.at(spec.destination, None, follow=False) as destination:
        if destination == source and spec.overwrite:
            return
        _clear_destination(editor, spec, source, destination)
        if editor.layout.mount_of(source) == editor.layout.mount_of(destination):
            node = editor.take(source)
        else:
            with errors_at(os.fspath(spec.source)):
                node = _copy_of(editor, source)
                discard(editor, source)
        editor.add(destination, node)


def symlink(editor: Editor, spec: specs.Symlink) -> None:
    """Make a symlink."""
    with editor.at(spec.path, Operation.SYMLINK, follow=False, expect=spec.expect) as real:
        try:
            target = os.fsencode(spec.target)
        except UnicodeError:
            target = b""  # `link_entry` refuses it.
        add_link(editor, real, link_entry(editor, target))


def hardlink(editor: Editor, spec: specs.Hardlink) -> None:
    """Give an existing file another name."""
    editor.require_transfer(Operation.HARDLINK, spec.existing, spec.path)
    # The existing file must be writable too, because later edits could reach it through the new name.
    with editor.at(spec.existing, None, follow=False) as existing:
        entry = editor.saved_entry(existing)
        original = editor.tree.node(existing)
        assert original is not None
    with editor.at(spec.path, None, follow=False, expect=spec.expect) as real:
        if editor.layout.mount_of(existing) != editor.layout.mount_of(real):
            raise UnsupportedError("a hard link cannot lead to another mount.", path=real)
        group = original.hard_link_group or [original]
        link = Node(entry, hard_link_group=group)
        editor.add(real, link)
        editor.tree.set_fields(original, hard_link_group=group)
        group.append(link)


def chmod(editor: Editor, spec: specs.Chmod) -> None:
    """Set the permission bits of a file or a directory."""
    with editor.at(spec.path, Operation.CHMOD, follow=True, expect=spec.expect) as real:
        if spec.mode > _MAX_MODE:
            raise InvalidArgumentError(
                f"{spec.mode:#o} is not a set of permission bits, such as 0o755.", path=real
            )
        set_mode(editor, real, spec.mode)


def discard(editor: Editor, path: str) -> None:
    """Remove an entry and all beneath it, or raise if any of it cannot be saved first."""
    editor.authorizer.check_removable(path)
    for inner, entry in _save_all(editor, path):
        check_saved(path, inner, entry)
        editor.check_not_in_use(inner)
    editor.take(path)


def link_entry(editor: Editor, target: bytes) -> Entry:
    """Store a symlink's target, and return the entry for the link."""
    if not 0 < len(target) <= _MAX_LINK_TARGET or b"\0" in target:
        raise InvalidArgumentError(
            f"a link's target must be 1 to {_MAX_LINK_TARGET} bytes, with no NUL.", path=""
        )
    return Entry(Kind.SYMLINK, LINK_MODE, len(target), editor.tree.trees.buffer.add(target))


def add_link(editor: Editor, path: str, entry: Entry) -> None:
    """Add a symlink. A link to a file needs permission to read it, because other programs would follow it."""
    editor.add(path, Node(entry))
    if editor.authorizer.policy.allows_everything:
        return
    try:
        target = editor.resolve(path, follow=True)
    except TreeholdError:
        return  # It leads to nothing that the rules govern.
    found = editor.tree.entry(target)
    if found is None or not found.is_directory:
        editor.require(Operation.READ_FILE, target)


def set_mode(editor: Editor, path: str, mode: int) -> None:
    """Change an entry's mode. A file is saved first if it can be read, so that the change can be undone."""
    entry = editor.existing(path)
    if not entry.is_directory and entry.exclusion is not ExclusionReason.UNREADABLE:
        entry = editor.saved_entry(path)
    editor.tree.put(path, entry.with_mode(mode))


def _save_all(editor: Editor, top: str) -> Iterator[tuple[str, Entry]]:
    """Yield an entry and all beneath it, parents first. Each is saved if it can be, even if it is ignored."""
    pending = [top]
    while pending:
        path = pending.pop()
        entry = editor.tree.save_entry(path)
        if entry is None:
            continue
        if entry.is_directory and not entry.is_internal:
            try:
                pending += [join(path, name) for name in editor.tree.names(path)]
                entry = Entry(entry.kind, entry.mode)
            except PermissionError:
                entry = entry.with_exclusion(ExclusionReason.UNREADABLE)
        yield path, entry


def _copy_of(editor: Editor, top: str) -> Node:
    """Return new nodes that hold what is at and beneath a path."""
    nodes: dict[str, Node] = {}
    for path, entry in _save_all(editor, top):
        if entry.is_saved:
            nodes[path] = Node(entry.with_exclusion(None))
            if path != top:
                directory, name = split(path)
                nodes[directory].children[name] = nodes[path]
        elif path == top:
            raise NotPermittedError(f"it cannot be copied ({entry.exclusion}).", path=path)
        else:
            editor.skipped[path] = Reason(entry.exclusion or ExclusionReason.UNREADABLE)
    return nodes[top]


def _clear_destination(editor: Editor, spec: specs.Copy | specs.Move, source: str, destination: str) -> None:
    """Check that a copy or a move may go to its destination, and remove whatever is there."""
    occupant = editor.tree.entry(destination)
    if occupant is not None and not spec.overwrite:
        if occupant.is_directory:
            hint = "Name the new path itself, not its directory."
        else:
            hint = "Pass overwrite=True to replace it."
        raise ExistsError("it already exists.", path=destination, hint=hint)
    if is_within(destination, source) or is_within(source, destination):
        raise InvalidPathError(
            "the source and the destination cannot be, or hold, each other.", path=destination
        )
    if occupant is None:
        return
    is_directory = editor.existing(source).is_directory
    if occupant.is_directory and not is_directory:
        raise IsDirectoryError(
            "a file cannot replace a directory.", path=destination, hint="Name the new path itself."
        )
    if is_directory and not occupant.is_directory:
        raise NotDirectoryError("a directory cannot replace a file.", path=destination)
    editor.require_beneath(Operation.REMOVE, destination, editor.layout.normalize(spec.destination))
    discard(editor, destination)
