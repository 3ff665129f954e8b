"""One tree as each thing that can be searched."""

import contextlib

import treehold._search.scan
from treehold import LocalFileSystem, OverlayFileSystem, Workspace

from .trees import Link, make

SUBJECTS = ["disk", "feed", "indexed", "checkpoint", "draft", "overlay"]

VARIED_FILES = {
    ".ci/job.yml": b"TOKEN\n",
    ".gitignore": b"*.log\n",
    "out.log": b"TOKEN\n",
    "crlf": b"a\r\nb TOKEN TOKEN\r\nc\r\n",
    "wide": "caf\xe9 TOKEN\r\n".encode("utf-16"),
    "latin": b"caf\xe9 TOKEN is on the menu",
    "blob": b"TOKEN\0",
    "large": b"TOKEN\n" + b"." * 6000,
    "long": b"x" * 2000 + b"TOKEN" + b"y" * 2000,
    "link": Link("crlf"),
}
"""Files that hold `TOKEN`, in the forms that a search must treat differently."""


@contextlib.contextmanager
def subject(kind, root, files):
    """Something with `glob` and `search`, and the `at` to give them."""
    make(root, files)
    filesystem = OverlayFileSystem(LocalFileSystem(root)) if kind == "overlay" else LocalFileSystem(root)
    with Workspace(filesystem, watch="always" if kind == "feed" else "never", index=False) as ws:
        checkpoint = None if kind in ("disk", "overlay") else ws.checkpoint()
        if kind in ("indexed", "draft"):
            ws.build_index()
        yield ws.begin() if kind == "draft" else ws, checkpoint if kind == "checkpoint" else None


def set_files_before_workers(monkeypatch, count):
    """Have a search prefilter this many files itself, and leave the rest to worker processes."""
    monkeypatch.setattr(treehold._search.scan, "FILES_BEFORE_WORKERS", count)
    monkeypatch.setattr(treehold._search.scan, "_FIRST_FILES", count)
    monkeypatch.setattr(treehold._search.scan, "_FILES_DURING_START", 0)


def pages(method, *arguments, **options):
    items, cursor = [], None
    while True:
        page = method(*arguments, cursor=cursor, **options)
        items += page
        assert page.truncated == bool(page.limit) == bool(page.next_cursor) and page.next_cursor != (
            cursor or ""
        )
        if (cursor := page.next_cursor) is None:
            return items
