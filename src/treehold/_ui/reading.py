"""Reading what pages show from a workspace, and never the content of an ignored file."""

import os
import re
from collections.abc import Iterable

from treehold import (
    ChangeSet,
    FileChange,
    Kind,
    LimitError,
    NotPermittedError,
    Reason,
    Workspace,
)

MAX_TEXT_BYTES = 8_000_000
MAX_IMAGE_BYTES = 32_000_000
_MAX_REMEMBERED_COUNTS = 100_000
_IMAGE_TYPES = {
    ".avif": "image/avif",
    ".bmp": "image/bmp",
    ".gif": "image/gif",
    ".ico": "image/x-icon",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}
IMAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox",
    "Content-Disposition": "attachment",
}
"""An SVG runs no script in an `img` element. With these it also runs none if its address is opened."""

_line_counts: dict[int, tuple[int, int]] = {}
"""By the hash of a change, which covers both contents. The change itself would keep its whole diff in memory."""


def is_covered(files: Workspace, path: str, at: str | None) -> bool:
    """Return whether there is such an entry, and it is neither ignored nor reached through a symlink."""
    pattern = re.sub(r"([^\w/])", r"\\\1", path)
    return path in files.glob(pattern, at=at).items


def listed_changes(changes: ChangeSet) -> list[FileChange]:
    """Return the changes, with those that are kept aside, and without the directories that only hold others."""
    every = (*changes, *changes.kept_aside)
    return [change for change in every if change.kind is not Kind.DIRECTORY or change.hunks]


def lost_paths(changes: ChangeSet) -> list[str]:
    """Return the paths that were deleted or overwritten without having been saved."""
    return [item.path for item in changes.skipped if item.reason is Reason.UNRECOVERABLE]


def count_lines(changes: Iterable[FileChange]) -> tuple[int, int]:
    """Return how many lines some changes add and remove."""
    if len(_line_counts) > _MAX_REMEMBERED_COUNTS:
        _line_counts.clear()
    added = 0
    removed = 0
    for change in changes:
        counts = _line_counts.get(hash(change))
        if counts is None:
            counts = (change.lines_added, change.lines_removed)
            if change.omission is None:
                _line_counts[hash(change)] = counts
        added += counts[0]
        removed += counts[1]
    return added, removed


def image_type(path: str) -> str | None:
    """Return the media type of a file that is named like an image."""
    return _IMAGE_TYPES.get(os.path.splitext(path)[1].lower())


def read_image(files: Workspace, path: str, at: str | None) -> bytes:
    """Return the bytes of an image that may be shown."""
    if not (image_type(path) and is_covered(files, path, at) and files.info(path, at=at).kind is Kind.FILE):
        raise NotPermittedError("it is not an image that may be shown.", path=path)
    data = files.read_bytes(path, length=MAX_IMAGE_BYTES + 1, at=at)
    if len(data) > MAX_IMAGE_BYTES:
        raise LimitError("the image is larger than 32 MB.", path=path)
    return data
