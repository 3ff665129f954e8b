"""Any directory or file at any revision, with the step that wrote each line."""

import itertools
from typing import Any, NamedTuple

from markupsafe import Markup
from starlette.responses import Response

from treehold import BlameLine, EncodingError, Info, Kind
from treehold._ui.diffs.highlight import line_html, tokenize
from treehold._ui.reading import IMAGE_HEADERS, MAX_TEXT_BYTES, image_type, is_covered, read_image
from treehold._ui.visit import Visit
from treehold._ui.wording import HIDDEN_FILE

_LINES_PER_PAGE = 2000
_ENTRIES_PER_PAGE = 1000
_LISTED_STEPS = 30


class BlamedLines(NamedTuple):
    """A run of lines that one step wrote."""

    origin: BlameLine
    lines: list[tuple[int, Markup]]


def page(visit: Visit) -> Response:
    """Show what is at a path."""
    if not visit.project.has_store:
        return visit.html("start.html")
    workspace = visit.workspace
    at = visit.query.get("at") or None
    info = workspace.info(visit.query.get("path") or ".", at=at)
    is_root = info.path == "."
    names = [] if is_root else info.path.split("/")
    return visit.html(
        "files.html",
        at=at,
        info=info,
        path=None if is_root else info.path,
        crumbs=[(name, "/".join(names[: index + 1])) for index, name in enumerate(names)],
        steps=workspace.steps(limit=_LISTED_STEPS, path=None if is_root else info.path)[::-1],
        **_content(visit, info, at),
    )


def image(visit: Visit) -> Response:
    """Give an image's bytes."""
    path = visit.query.get("path", "")
    data = read_image(visit.workspace, path, visit.query.get("at"))
    return Response(data, media_type=image_type(path), headers=IMAGE_HEADERS)


def _content(visit: Visit, info: Info, at: str | None) -> dict[str, Any]:
    """Return the values from which the template draws an entry."""
    workspace = visit.workspace
    if info.omitted is not None:
        return {"omitted": info.omitted}
    if info.kind is Kind.DIRECTORY:
        listing = workspace.list(
            info.path, at=at, max_entries=_ENTRIES_PER_PAGE, cursor=visit.query.get("cursor")
        )
        entries = sorted(listing, key=lambda entry: entry.kind is not Kind.DIRECTORY)
        return {"entries": entries, "next_cursor": listing.next_cursor}
    if not is_covered(workspace, info.path, at):
        return {"remark": HIDDEN_FILE}
    if info.kind is Kind.SYMLINK:
        return {"remark": f"This is a symbolic link to {workspace.read_link(info.path, at=at)}."}
    if info.kind is not Kind.FILE:
        return {"remark": "This is a device, a socket or a FIFO."}
    if image_type(info.path):
        return {"is_image": True}
    if info.size > MAX_TEXT_BYTES:
        return {"remark": "This file is too large to show."}
    try:
        blamed = workspace.blame(info.path, at=at).items
    except EncodingError:
        return {"remark": "This is a binary file."}
    if not blamed:
        return {"remark": "This file is empty."}

    first = visit.number("first")
    shown = blamed[first : first + _LINES_PER_PAGE]
    lines = zip(shown, tokenize(info.path, [line.line for line in shown]), strict=True)
    blocks = []
    for _, group in itertools.groupby(lines, key=lambda pair: (pair[0].step, pair[0].before_history)):
        run = list(group)
        blocks.append(BlamedLines(run[0][0], [(line.line_number, line_html(tokens)) for line, tokens in run]))
    return {
        "blocks": blocks,
        "shown": range(first, first + len(shown)),
        "total": len(blamed),
        "page_size": _LINES_PER_PAGE,
    }
