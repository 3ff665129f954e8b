"""Applying a patch to a draft."""

import os
from pathlib import PurePath

from treehold._edit.editor import Editor
from treehold._edit.files import add_link, discard, link_entry, set_mode
from treehold._errors import ExistsError, NoMatchError, TreeholdError
from treehold._objects.entry import Kind
from treehold._paths.names import PathArgument, join, parent, self_and_ancestors
from treehold._plan.mutable_tree import Node
from treehold._policy.requests import Operation
from treehold._results.skipped import Note, NoteKind, Reason
from treehold._text.patch.apply import apply_patch
from treehold._text.patch.model import FilePatch
from treehold._text.patch.parse import parse_patch

_LINK = 0o120000


def patch(editor: Editor, text: str, root: PathArgument) -> None:
    _Patcher(editor, editor.layout.normalize(root)).apply(parse_patch(text))


class _Patcher:
    def __init__(self, editor: Editor, root: str) -> None:
        self._editor = editor
        self._tree = editor.tree
        self._root = root
        self._emptied: set[str] = set()

    def apply(self, patches: list[FilePatch]) -> None:
        # A git patch describes one moment, so what leaves goes first: a file may give way to a directory.
        written: set[str | None] = set()
        early: dict[int, Node | None] = {}
        # Copies come before even that: they are of the file as it was.
        for number, each in sorted(enumerate(patches), key=lambda pair: not pair[1].is_copy):
            leaves = each.style == "git" and each.old_path not in (None, each.new_path)
            if (
                leaves
                and each.old_path not in written
                and (not each.is_copy or self._exists(each.old_path or ""))
            ):
                early[number] = self._leave(each)
            elif not each.is_copy:
                written.add(each.new_path)
        self._remove_emptied(before_creating={self._path(each.new_path) for each in patches if each.new_path})
        for number, each in enumerate(patches):
            if each.is_binary:
                self._editor.skipped[
                    self._editor.layout.normalize(self._path(each.new_path or each.old_path or ""))
                ] = Reason.BINARY
            elif number in early:
                self._arrive(each, early[number])
            else:
                self._one(self._settled(each))
            if each.new_path and any(hunk.is_short for hunk in each.hunks):
                with self._editor.at(self._path(each.new_path), None, follow=True, writing=False) as real:
                    self._editor.notes.append(Note(real, NoteKind.SHORT_HUNK))
        self._remove_emptied(before_creating=None)

    def _path(self, name: str) -> PathArgument:
        is_host_path = self._editor.layout.from_host(name) is not None
        return PurePath(name) if is_host_path else join(self._root, name)

    def _exists(self, name: str) -> bool:
        try:
            with self._editor.at(self._path(name), None, follow=False, writing=False) as real:
                return self._tree.entry(real) is not None
        except TreeholdError:
            return False

    def _settled(self, patch: FilePatch) -> FilePatch:
        """A plain diff renames nothing: its two names are two copies of the file, and either may be ours."""
        if patch.style == "unified" and patch.old_path is not None and patch.new_path is not None:
            names = [patch.new_path, patch.old_path]
            tops, rests = zip(*(name.partition("/")[::2] for name in names), strict=True)
            inner = [rests[0]] if rests[0] == rests[1] != "" and tops[0] != tops[1] else []
            patch.old_path = patch.new_path = next(filter(self._exists, names + inner), (inner or names)[0])
            if not any(hunk.old for hunk in patch.hunks) and not self._exists(patch.new_path):
                patch.old_path = None
            elif patch.is_gone_after:
                patch.new_path = None
        return patch

    def _one(self, patch: FilePatch) -> None:
        if patch.old_path is None:
            self._arrive(patch, None)
        elif patch.old_path != patch.new_path:
            self._arrive(patch, self._leave(patch))
        else:
            self._change(patch)

    def _leave(self, patch: FilePatch) -> Node | None:
        """Delete the file; or take it out, or a copy of it, to be put elsewhere."""
        editor = self._editor
        if patch.old_path and patch.new_path:
            operation = Operation.COPY if patch.is_copy else Operation.MOVE
            editor.need_transfer(operation, self._path(patch.old_path), self._path(patch.new_path))
        with editor.at(
            self._path(patch.old_path or ""),
            None if patch.new_path else Operation.REMOVE,
            follow=False,
            writing=not patch.is_copy,
        ) as real:
            entry = editor.saved(real)
            if patch.is_copy:
                return Node(entry.with_exclusion(None))
            if patch.style == "git":
                self._emptied.add(parent(real))
            if patch.new_path is not None:
                return editor.take(real)
            if patch.hunks and _holds_text(apply_patch(editor.read(real), patch)[0]):
                raise NoMatchError("the patch deletes it, but it holds more than the patch shows.", path=real)
            discard(editor, real)
        return None

    def _arrive(self, patch: FilePatch, node: Node | None) -> None:
        if patch.new_path is None:
            return
        editor = self._editor
        with editor.at(
            self._path(patch.new_path),
            None if node else Operation.SYMLINK if patch.mode == _LINK else Operation.WRITE_FILE,
            follow=False,
        ) as real:
            occupant = self._tree.entry(real)
            if (
                occupant is not None
                and occupant.is_directory
                and patch.style == "git"
                and not self._tree.names(real)
            ):
                discard(editor, real)
            elif occupant is not None:
                raise ExistsError("the patch creates it, but it already exists.", path=real)
            if node is not None:
                editor.add(real, node)
            elif patch.mode == _LINK:
                add_link(editor, real, link_entry(editor, apply_patch(b"", patch)[0]))
            else:
                editor.write(real, apply_patch(b"", patch)[0])
                self._set_executable(real, patch)
        if node is not None:
            self._change(patch)

    def _change(self, patch: FilePatch) -> None:
        editor = self._editor
        with editor.at(
            self._path(patch.new_path or ""),
            Operation.WRITE_FILE if patch.hunks else None,
            follow=bool(patch.hunks) and patch.mode != _LINK,
        ) as real:
            entry = editor.saved(real)
            if patch.hunks:
                data, is_exact, _ = apply_patch(editor.read(real), patch)
                if entry.kind is Kind.SYMLINK:
                    editor.need(Operation.SYMLINK, real)
                    self._tree.put(real, link_entry(editor, data))
                else:
                    editor.write(real, data)
                editor.notes += [] if is_exact else [Note(real, NoteKind.INEXACT_MATCH)]
            self._set_executable(real, patch)
            if editor.existing(real).mode != entry.mode:
                editor.need(Operation.CHMOD, real)

    def _set_executable(self, path: str, patch: FilePatch) -> None:
        """git's modes say only whether a file is executable. Whoever may read it gets that right."""
        entry = self._editor.existing(path)
        if patch.mode not in (None, _LINK) and entry.kind is Kind.FILE:
            is_executable = bool((patch.mode or 0) & 0o100)
            if is_executable != bool(entry.mode & 0o100):
                mode = entry.mode | (entry.mode & 0o444) >> 2 if is_executable else entry.mode & ~0o111
                set_mode(self._editor, path, mode)

    def _remove_emptied(self, before_creating: set[PathArgument] | None) -> None:
        """As git does. At first, only the directories in whose place the patch puts a file."""
        places = None if before_creating is None else {os.fspath(path) for path in before_creating}
        for directory in sorted(self._emptied, reverse=True):
            chain = list(self_and_ancestors(directory))
            if places is not None:
                chain = chain[: max((n + 1 for n, above in enumerate(chain) if above in places), default=0)]
            for above in chain:
                entry = self._tree.entry(above)
                if (
                    above == self._root
                    or above in self._editor.layout.mount_ancestors
                    or (entry and (not entry.is_directory or self._tree.names(above)))
                ):
                    break
                if entry is not None:
                    self._editor.take(above)


def _holds_text(data: bytes) -> bool:
    return data not in (b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")
