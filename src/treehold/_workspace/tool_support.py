"""What the model tools need to know about a workspace or a draft, beyond the public API.

`locate` and `files_beneath` pass no permission rule, so their results must never reach a model.
"""

import contextlib
from collections.abc import Iterator

from treehold._context.context import Context
from treehold._disk.symlinks import resolve_links
from treehold._errors import TreeholdError
from treehold._objects.entry import Kind
from treehold._paths.layout import Layout
from treehold._paths.names import join
from treehold._read.files import open_view
from treehold._workspace.files import Files


def context_of(files: Files) -> Context:
    """Return a handle's context, which has its author and its rules."""
    return files._context


def path_layout(files: Files) -> Layout:
    """Return the layout by which a handle normalizes paths."""
    return files._access().layout


def locate(files: Files, path: str, *, follow: bool) -> tuple[str, Kind | None]:
    """Return a path with its symlinks expanded, and the kind of entry that is there, if any."""
    access = files._access()
    with contextlib.suppress(TreeholdError, OSError), open_view(access, None, path) as view:
        real = resolve_links(view, path, access.layout, follow_last=follow)
        entry = view.entry(real)
        return real, None if entry is None else entry.kind
    return path, None


def files_beneath(files: Files, top: str) -> Iterator[str]:
    """Yield every file beneath a directory, ignored ones included, or `top` itself if it is a file."""
    pending = [(top, locate(files, top, follow=False)[1])]
    while pending:
        path, kind = pending.pop()
        if kind is Kind.FILE:
            yield path
        elif kind is Kind.DIRECTORY:
            with contextlib.suppress(TreeholdError, OSError), open_view(files._access(), None, path) as view:
                pending += [(join(path, name), entry.kind) for name, entry in view.children(path).items()]
