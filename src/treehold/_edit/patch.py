"""Applying a parsed patch to a mutable tree: which files it creates, changes, renames and deletes."""

import itertools
import os
import stat
from pathlib import PurePath

from treehold._edit import specs
from treehold._edit.editor import Editor
from treehold._edit.files import add_link, discard, link_entry, set_mode
from treehold._errors import ExistsError, NoMatchError, TreeholdError
from treehold._objects.entry import Kind
from treehold._paths.names import PathArgument, enclosing, join, parent, self_and_ancestors
from treehold._plan.mutable_tree import Node
from treehold._policy.requests import Operation
from treehold._results.skipped import Note, NoteKind, Reason
from treehold._text.encoding import decode
from treehold._text.patch.apply import apply_patch
from treehold._text.patch.model import FilePatch
from treehold._text.patch.names import differing_prefixes, split_prefix
from treehold._text.patch.parse import parse_patch

_GIT_SYMLINK_MODE = 0o120000


def patch(editor: Editor, spec: specs.Patch) -> None:
    """Apply every part of a patch. A series is applied one commit after another."""
    root = editor.layout.normalize(spec.root)
    for _, parts in itertools.groupby(parse_patch(spec.text), lambda part: part.commit):
        _Patcher(editor, root, spec.encoding).apply(list(parts))


class _Patcher:
    """Applies the parts of one patch, each of which is about one file."""

    def __init__(self, editor: Editor, root: str, encoding: str | None) -> None:
        self._editor = editor
        self._tree = editor.tree
        self._root = root
        self._encoding = encoding
        self._emptied: set[str] = set()
        """The directories that a git patch has taken a file out of."""

    def apply(self, patches: list[FilePatch]) -> None:
        """Apply the parts in order, except that a git patch's old files are taken out first."""
        self._remove_prefixes(patches)
        taken = self._take_old_files(patches)
        created = {os.fspath(self._path(part.new_path)) for part in patches if part.new_path}
        self._remove_emptied_directories(up_to=created)

        for index, part in enumerate(patches):
            if part.is_binary:
                path = self._editor.layout.normalize(self._path(part.new_path or part.old_path or ""))
                self._editor.skipped[path] = Reason.BINARY
            elif index in taken:
                self._put_new_file(part, taken[index])
            else:
                self._choose_plain_diff_name(part)
                self._apply_part(part)
            if part.new_path and any(hunk.is_truncated for hunk in part.hunks):
                with self._editor.at(self._path(part.new_path), None, follow=True, writing=False) as real:
                    self._editor.notes.append(Note(real, NoteKind.SHORT_HUNK))
            if part.has_indented_marker:
                path = self._editor.layout.normalize(self._path(part.new_path or part.old_path or ""))
                self._note_inexact_match(path)

        self._remove_emptied_directories(up_to=None)

    def _remove_prefixes(self, patches: list[FilePatch]) -> None:
        """Remove the first directory of each path where, as git assumes, it is only a prefix.

        Models write paths without one, so something must show that it is: the files, or another part of the patch.
        """
        prefixes = {prefix for part in patches for prefix in part.prefixes}
        undecided = [part for part in patches if part.may_have_prefix]
        for part in undecided:
            if self._shows_prefix(part):
                prefixes.update(split_prefix(name)[0] for name in (part.old_path, part.new_path) if name)
        prefixes.discard("")
        for part in undecided:
            names = [name for name in (part.old_path, part.new_path) if name]
            if all(split_prefix(name)[0] in prefixes for name in names):
                part.old_path = part.old_path and split_prefix(part.old_path)[1]
                part.new_path = part.new_path and split_prefix(part.new_path)[1]

    def _shows_prefix(self, part: FilePatch) -> bool:
        names = [name for name in (part.old_path, part.new_path) if name]
        rests = [split_prefix(name)[1] for name in names]
        if not all(rests):
            return False
        exists_as_named = any(map(self._exists, names))
        exists_without_prefix = any(map(self._exists, rests))
        if differing_prefixes(part.old_path, part.new_path):
            # This is what `diff -ru old new` writes.
            return exists_without_prefix or (rests[0] == rests[1] and not exists_as_named)
        # The lines that it quotes, or its id for the old content, will confirm that the file is the right one.
        quotes_file = part.old_path is not None and (part.old_blob or any(hunk.old for hunk in part.hunks))
        is_real_directory = any(self._exists(split_prefix(name)[0]) for name in names)
        return bool(quotes_file) and exists_without_prefix and not is_real_directory

    def _take_old_files(self, patches: list[FilePatch]) -> dict[int, Node | None]:
        """Take out what a git patch deletes, renames or copies, and return it by the index of its part.

        A git patch describes one moment, so a file may give way to a directory whatever the order of its
        parts. Copies are taken before all else, because they are of the file as it was.
        """
        taken: dict[int, Node | None] = {}
        written: set[str | None] = set()
        copies_first = sorted(enumerate(patches), key=lambda pair: not pair[1].is_copy)
        for index, part in copies_first:
            has_old_file = part.style == "git" and part.old_path not in (None, part.new_path)
            # In a series of patches, the old file may be one that an earlier part writes.
            is_there = has_old_file and part.old_path not in written
            if is_there and part.is_copy:
                is_there = self._exists(part.old_path or "")
            if is_there:
                taken[index] = self._take_old_file(part)
            elif not part.is_copy:
                written.add(part.new_path)
        return taken

    def _choose_plain_diff_name(self, part: FilePatch) -> None:
        """Decide which file a plain unified diff is about, and whether it creates or deletes it.

        Such a diff renames nothing: its two names are two copies of one file, and either may be ours.
        """
        if part.style != "unified" or part.old_path is None or part.new_path is None:
            return
        candidates = [part.new_path, part.old_path]
        if part.new_path.startswith(part.old_path):
            candidates.reverse()  # As git does, prefer `file` to `file.new`.
        name = next(filter(self._exists, candidates), part.new_path)

        part.old_path = name
        part.new_path = name
        only_adds = not any(hunk.old for hunk in part.hunks)
        # Some builds date every file at the epoch, so that means a new file only if its hunk is all of one.
        is_new = part.is_created_by_date and [hunk.start for hunk in part.hunks] == [0]
        if only_adds and (is_new or not self._exists(name)):
            part.old_path = None
        elif part.is_deleted_by_date:
            part.new_path = None

    def _apply_part(self, part: FilePatch) -> None:
        if part.old_path is None:
            self._put_new_file(part, None)
        elif part.old_path != part.new_path:
            self._put_new_file(part, self._take_old_file(part))
        else:
            self._change_file(part)

    def _take_old_file(self, part: FilePatch) -> Node | None:
        """Delete a part's old file. For a rename or a copy, return the node that goes to the new name."""
        editor = self._editor
        old_path = self._path(part.old_path or "")
        if part.old_path and part.new_path:
            transfer = Operation.COPY if part.is_copy else Operation.MOVE
            editor.require_transfer(transfer, old_path, self._path(part.new_path))
        operation = None if part.new_path else Operation.REMOVE
        with editor.at(old_path, operation, follow=False, writing=not part.is_copy) as real:
            entry = editor.saved_entry(real)
            if part.is_copy:
                return Node(entry.with_exclusion(None))
            if part.style == "git":
                self._emptied.add(parent(real))
            if part.new_path is not None:
                return editor.take(real)
            if part.changes_content and not _is_empty(
                apply_patch(editor.read(real), part, self._encoding).data
            ):
                raise NoMatchError("the patch deletes it, but it holds more than the patch shows.", path=real)
            discard(editor, real)
        return None

    def _put_new_file(self, part: FilePatch, node: Node | None) -> None:
        """Put a renamed or copied `node` at a part's new name, or with None create the file from its hunks."""
        if part.new_path is None:
            return
        editor = self._editor
        is_link = part.mode == _GIT_SYMLINK_MODE
        operation = None
        if node is None:
            operation = Operation.SYMLINK if is_link else Operation.WRITE_FILE
        with editor.at(self._path(part.new_path), operation, follow=False) as real:
            occupant = self._tree.entry(real)
            if occupant is not None:
                # As with git, a file may take the place of an empty directory.
                if not (occupant.is_directory and part.style == "git") or self._tree.names(real):
                    raise ExistsError("the patch creates it, but it already exists.", path=real)
                discard(editor, real)
            if node is not None:
                editor.add(real, node)
            elif is_link:
                add_link(editor, real, link_entry(editor, apply_patch(b"", part).data))
            else:
                editor.write(real, apply_patch(b"", part, self._encoding).data)
                self._set_executable(real, part)
        if node is not None:
            self._change_file(part)

    def _change_file(self, part: FilePatch) -> None:
        """Apply a part's hunks and mode to the file that is at its new name."""
        editor = self._editor
        operation = Operation.WRITE_FILE if part.changes_content else None
        follow = part.changes_content and part.mode != _GIT_SYMLINK_MODE
        with editor.at(self._path(part.new_path or ""), operation, follow=follow) as real:
            entry = editor.saved_entry(real)
            if part.changes_content:
                self._apply_hunks(real, part, is_link=entry.kind is Kind.SYMLINK)
            self._set_executable(real, part)
            if editor.existing(real).mode != entry.mode:
                editor.require(Operation.CHMOD, real)

    def _apply_hunks(self, path: str, part: FilePatch, *, is_link: bool) -> None:
        editor = self._editor
        patched = apply_patch(editor.read(path), part, None if is_link else self._encoding)
        if is_link:
            editor.require(Operation.SYMLINK, path)
            self._tree.put(path, link_entry(editor, patched.data))
        else:
            editor.write(path, patched.data)
        if not patched.is_exact:
            self._note_inexact_match(path)
        if patched.guessed_encoding is not None:
            editor.notes.append(Note(path, NoteKind.GUESSED_ENCODING, patched.guessed_encoding))

    def _note_inexact_match(self, path: str) -> None:
        note = Note(path, NoteKind.INEXACT_MATCH)
        if note not in self._editor.notes[-2:]:
            self._editor.notes.append(note)

    def _set_executable(self, path: str, part: FilePatch) -> None:
        """Apply a git mode, which says only whether a file is executable. Whoever may read it may run it."""
        entry = self._editor.existing(path)
        if part.mode is None or part.mode == _GIT_SYMLINK_MODE or entry.kind is not Kind.FILE:
            return
        if part.mode & stat.S_IXUSR == entry.mode & stat.S_IXUSR:
            return
        if part.mode & stat.S_IXUSR:
            execute_bits = (entry.mode & 0o444) >> 2
            set_mode(self._editor, path, entry.mode | execute_bits)
        else:
            set_mode(self._editor, path, entry.mode & ~0o111)

    def _remove_emptied_directories(self, *, up_to: set[str] | None) -> None:
        """Remove the directories that the patch has left empty, as git does.

        Args:
            up_to: Remove only the directories at or beneath these paths, to make room for files there.
        """
        for directory in sorted(self._emptied, reverse=True):
            for path in self_and_ancestors(directory):
                if up_to is not None and enclosing(path, up_to) is None:
                    break
                if path == self._root or path in self._editor.layout.mount_ancestors:
                    break
                entry = self._tree.entry(path)
                if entry is None:
                    continue
                if not entry.is_directory or self._tree.names(path):
                    break
                self._editor.take(path)

    def _path(self, name: str) -> PathArgument:
        """Return the path for a name in the patch, which is a host path or else starts at the patch's root."""
        is_host_path = self._editor.layout.from_host(name) is not None
        return PurePath(name) if is_host_path else join(self._root, name)

    def _exists(self, name: str) -> bool:
        try:
            with self._editor.at(self._path(name), None, follow=False, writing=False) as real:
                return self._tree.entry(real) is not None
        except TreeholdError:
            return False


def _is_empty(data: bytes) -> bool:
    """Return whether a file holds nothing, or only a byte order mark."""
    decoded = decode(data)
    return decoded is not None and not decoded.text
