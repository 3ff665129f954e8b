"""Between archives and trees."""

import os

from treehold._disk.symlinks import resolve_links
from treehold._disk.view import TreeView, not_saved_error
from treehold._edit.archive import Archive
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


def make_archive(trees: Trees, authorizer: Authorizer, top: str, entry: Entry) -> Archive:
    """Its paths start at `top`. What is kept aside stays out, as it does out of diffs."""
    archive = Archive()
    archive._name = ROOT if entry.is_directory else split(top)[1]
    for path, each in flatten(trees, entry, top):
        inner = relocate(path, top, ROOT)
        if not authorizer.may_show(path):
            continue
        if not each.is_directory and not authorizer.may_read(path, each.kind):
            archive._skipped[inner] = Reason.DENIED
        elif each.exclusion is None or (path == top and each.id):
            archive._add(inner, each.kind, each.mode, trees.objects.chunks(each.id) if each.id else ())
        else:
            archive._skipped[inner] = Reason(each.exclusion)
    archive._skipped |= {
        path: Reason(exclusion)
        for path, exclusion in omissions(trees, entry)
        if authorizer.may_show(relocate(path, ROOT, top))
    }
    return archive


def import_archive(editor: Editor, archive: Archive, path: PathArgument, overwrite: bool) -> None:
    if not isinstance(archive, Archive):
        raise InvalidArgumentError(
            f"{archive!r} is not an Archive.", hint="Archive.load(file) reads a tar file."
        )
    with editor.at(path, None, follow=True) as top:
        named = editor.layout.normalize(path)
    # No link is followed beneath the top, so nothing can arrive outside it.
    for inner in sorted(archive._members, key=depth):
        member, place = archive._members[inner], relocate(inner, ROOT, top) if inner != ROOT else top
        with errors_at(place):
            editor.authorizer.check_writable(place)
            occupant = editor.tree.entry(place)
            if not (occupant and occupant.is_directory and member.kind is Kind.DIRECTORY):
                for spelling in (place, relocate(inner, ROOT, named) if inner != ROOT else named):
                    editor.need(CREATE_OPERATIONS[member.kind], spelling)
            if member.kind is Kind.DIRECTORY:
                entry = Entry(member.kind, member.mode)
            elif member.kind is Kind.SYMLINK:
                entry = link_entry(editor, b"".join(archive._chunks(member)))
            else:
                entry = Entry(
                    member.kind,
                    member.mode,
                    member.size,
                    editor.tree.trees.buffer.add_chunks(archive._chunks(member))[0],
                )
            _place(editor, place, entry, overwrite)
    editor.skipped |= {
        relocate(inner, ROOT, top): reason for inner, reason in archive._skipped.items() if inner != ROOT
    }


def _place(editor: Editor, path: str, entry: Entry, overwrite: bool) -> None:
    occupant = editor.tree.entry(path)
    if occupant is not None:
        if occupant.is_directory and entry.is_directory:
            return
        if occupant.is_directory or not overwrite:
            hint = None if occupant.is_directory else "Pass overwrite=True to replace it."
            raise ExistsError("it already exists.", path=path, hint=hint)
        discard(editor, path)
    editor.add(path, Node(entry))


def export_archive(source: FileSource, path: PathArgument, at: Revision) -> Archive:
    """Return an archive of what is covered at and beneath a path."""
    return with_approvals(lambda: _export(source, path, at))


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
        return make_archive(view.trees, authorizer, real, entry)
