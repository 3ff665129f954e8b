"""Making an archive from a tree, and importing one into a tree."""

import os

from treehold._disk.symlinks import resolve_links
from treehold._disk.view import TreeView, not_saved_error
from treehold._edit import specs
from treehold._edit.archive import Archive, Member
from treehold._edit.editor import Editor
from treehold._edit.files import discard, link_entry
from treehold._errors import ExistsError, InvalidArgumentError, NotFoundError, errors_at
from treehold._objects.diff import flatten, omissions
from treehold._objects.entry import Entry, Kind
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, PathArgument, depth, relocate, split
from treehold._plan.mutable_tree import Node
from treehold._policy.authorizer import CREATE_OPERATIONS, Authorizer
from treehold._policy.policy import with_approvals
from treehold._policy.requests import Operation
from treehold._read.source import FileSource
from treehold._results.history import Revision
from treehold._results.skipped import Reason


def export_archive(source: FileSource, path: PathArgument, at: Revision) -> Archive:
    """Return an archive of what is covered at and beneath a path."""
    return with_approvals(lambda: _export(source, path, at))


def import_archive(editor: Editor, spec: specs.ImportArchive) -> None:
    """Put an archive's entries beneath a path, among whatever is there."""
    archive = spec.archive
    if not isinstance(archive, Archive):
        raise InvalidArgumentError(
            f"{archive!r} is not an Archive.", hint="Archive.load(file) reads a tar file."
        )
    with editor.at(spec.path, None, follow=True) as top:
        named_top = editor.layout.normalize(spec.path)

    # No symlink is followed beneath the top, so nothing can be written outside it.
    for inner in sorted(archive._members, key=depth):
        member = archive._members[inner]
        path = relocate(inner, ROOT, top)
        with errors_at(path):
            editor.authorizer.check_writable(path)
            occupant = editor.tree.entry(path)
            if occupant is not None and occupant.is_directory and member.kind is Kind.DIRECTORY:
                continue
            editor.require(CREATE_OPERATIONS[member.kind], path)
            editor.require(CREATE_OPERATIONS[member.kind], relocate(inner, ROOT, named_top))
            entry = _store_member(editor, archive, member)
            if occupant is not None:
                if occupant.is_directory or not spec.overwrite:
                    hint = None if occupant.is_directory else "Pass overwrite=True to replace it."
                    raise ExistsError("it already exists.", path=path, hint=hint)
                discard(editor, path)
            editor.add(path, Node(entry))

    for inner, reason in archive._skipped.items():
        if inner != ROOT:
            editor.skipped[relocate(inner, ROOT, top)] = reason


def _store_member(editor: Editor, archive: Archive, member: Member) -> Entry:
    """Put a member's content into the store, and return its entry."""
    if member.kind is Kind.DIRECTORY:
        return Entry(member.kind, member.mode)
    if member.kind is Kind.SYMLINK:
        return link_entry(editor, b"".join(archive._chunks(member)))
    id, size = editor.tree.trees.buffer.add_chunks(archive._chunks(member))
    return Entry(member.kind, member.mode, size, id)


def _export(source: FileSource, path: PathArgument, at: Revision) -> Archive:
    authorizer = source.context.authorizer
    named = source.layout.normalize(path)
    view = TreeView(source.context.store.trees, source.tree_at(at))
    with errors_at(os.fspath(path)):
        real = resolve_links(view, named, source.layout, follow_last=True)
        entry = view.entry(real)
        operation = Operation.LIST if entry and entry.is_directory else Operation.READ_FILE
        authorizer.check_read(operation, named, real)
        if entry is None:
            raise NotFoundError("no such file or directory.", path=named)
        if not entry.id:
            raise not_saved_error(named, entry)
        return _make_archive(view.trees, authorizer, real, entry)


def _make_archive(trees: Trees, authorizer: Authorizer, top: str, top_entry: Entry) -> Archive:
    """Return an archive whose paths start at `top`. Kept-aside files stay out, as they do out of diffs."""
    archive = Archive()
    archive._name = ROOT if top_entry.is_directory else split(top)[1]
    for path, entry in flatten(trees, top_entry, top):
        inner = relocate(path, top, ROOT)
        if not authorizer.may_show(path):
            continue
        if not entry.is_directory and not authorizer.may_read(path, entry.kind):
            archive._skipped[inner] = Reason.DENIED
        elif entry.exclusion is None or (path == top and entry.id):
            chunks = trees.objects.chunks(entry.id) if entry.id else ()
            archive._add(inner, entry.kind, entry.mode, chunks)
        else:
            archive._skipped[inner] = Reason(entry.exclusion)
    for inner, exclusion in omissions(trees, top_entry):
        if authorizer.may_show(relocate(inner, ROOT, top)):
            archive._skipped[inner] = Reason(exclusion)
    return archive
