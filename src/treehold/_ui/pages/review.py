"""The review page, and the parts of it that are loaded as they come into view."""

from collections.abc import Iterator
from typing import NamedTuple

from starlette.responses import RedirectResponse, Response

from treehold import Effect, InvalidArgumentError, Kind, NotFoundError, Omission, Reason
from treehold._ui.diffs.notebooks import changed_cells
from treehold._ui.diffs.rows import PIECE_ROWS, Gap
from treehold._ui.pages.comments import comments_by_line
from treehold._ui.reading import IMAGE_HEADERS, MAX_IMAGE_BYTES, count_lines, image_type
from treehold._ui.review.drawn import DrawnReview, ReviewedFile
from treehold._ui.review.scopes import scope_for
from treehold._ui.visit import Visit, as_json
from treehold._ui.wording import HIDDEN_FILE

_FILES_PER_PAGE = 2000
_CONTEXT_STEP = 30
_OMISSIONS = {
    Omission.BINARY: "This is a binary file.",
    Omission.TOO_LARGE: "This file is too large to show as a diff.",
    Omission.NOT_RECORDED: "Its content was not recorded.",
    Omission.DENIED: "The rules do not permit reading it.",
}


class TreeRow(NamedTuple):
    """A line of the file tree."""

    event: str
    """`enter` or `leave` for a directory, or else `file`."""
    name: str = ""
    position: int = 0


def page(visit: Visit) -> Response:
    """Show a scope's files, without their diffs."""
    if not visit.project.has_store:
        return visit.html("start.html")
    picked = sorted(visit.every("pick"), key=lambda step: (len(step), step))
    if picked:
        query = {"from": f"{picked[0]}^", "to": picked[-1]} if len(picked) > 1 else {"step": picked[0]}
        return RedirectResponse(visit.url("review", **query), status_code=303)

    notes = visit.project.notes.read()
    review = DrawnReview(scope_for(visit.workspace, visit.query, notes.reviewed_through))
    visit.project.reviews.add(review)
    shown = _shown_files(visit, review)
    return visit.html(
        "review.html",
        review=review,
        scope=review.scope,
        shown=shown,
        page_size=_FILES_PER_PAGE,
        tree=list(_tree_rows(review, shown)),
        layout="split" if visit.query.get("layout", notes.layout) == "split" else "unified",
        lost=[item.path for item in review.skipped if item.reason is Reason.UNRECOVERABLE],
        skipped=[item for item in review.skipped if item.reason is not Reason.UNRECOVERABLE],
    )


def summary(visit: Visit) -> Response:
    """Give the counts of lines and the states of the hunks of each file on a page. This computes every diff."""
    review = _review(visit)
    shown = _shown_files(visit, review)
    states = review.states(shown, visit.project.notes)
    counts = {position: count_lines([review.files[position].change]) for position in shown}
    return as_json({**states._asdict(), "counts": counts})


def outdated(visit: Visit) -> Response:
    """Say whether a reload would show other changes."""
    return as_json(_review(visit).is_outdated())


def diff(visit: Visit) -> Response:
    """Give the start of a file's diff, or with `start`, a later piece of it."""
    review = _review(visit)
    position = visit.names["file"]
    file = review.file(position)
    start = visit.number("start")
    states, serial = review.states([position], visit.project.notes)
    is_notebook = file.path.endswith(".ipynb") and file.diff.versions is not None
    cells = None
    if is_notebook and file.diff.versions is not None and not (start or "raw" in visit.query):
        cells = changed_cells(*file.diff.versions)
    images = []
    if image_type(file.path) and file.change.kind is Kind.FILE and not file.is_hidden:
        images = {Effect.ADDED: ["new"], Effect.DELETED: ["old"]}.get(file.change.effect, ["old", "new"])
    return visit.html(
        "diff.html",
        review=review,
        file=file,
        base=f"reviews/{review.id}/{position}",
        layout=visit.query.get("layout"),
        start=start,
        piece_rows=PIECE_ROWS,
        segments=[] if cells else file.diff.piece(start),
        cells=cells,
        is_notebook=is_notebook,
        images=images,
        remark=_remark(file, has_images=bool(images)),
        states=states[position],
        serial=serial,
        comments=comments_by_line(visit, file),
    )


def context(visit: Visit) -> Response:
    """Give some of the unchanged lines of a gap, and what remains of the gap."""
    review = _review(visit)
    file = review.file(visit.names["file"])
    hunk = visit.number("hunk")
    whole = file.diff.gap(hunk) if hunk <= len(file.diff.hunks) else None
    if whole is None:
        raise InvalidArgumentError("there are no hidden lines there.")
    gap = whole._replace(
        first=max(visit.number("first"), whole.first), last=min(visit.number("last"), whole.last)
    )
    shown = gap
    above: Gap | None = None
    below: Gap | None = None
    if gap.last - gap.first >= _CONTEXT_STEP and visit.query.get("end") == "top":
        shown = gap._replace(last=gap.first + _CONTEXT_STEP - 1)
        below = gap._replace(first=shown.last + 1)
    elif gap.last - gap.first >= _CONTEXT_STEP:
        shown = gap._replace(first=gap.last - _CONTEXT_STEP + 1)
        above = gap._replace(last=shown.first - 1)
    return visit.html(
        "context.html",
        file=file,
        base=f"reviews/{review.id}/{visit.names['file']}",
        layout=visit.query.get("layout"),
        hunk=hunk,
        segment=file.diff.context(shown),
        above=above,
        below=below,
        comments=comments_by_line(visit, file),
    )


def image(visit: Visit) -> Response:
    """Give one version of an image."""
    file = _review(visit).file(visit.names["file"])
    is_new = visit.query.get("side") == "new"
    media_type = image_type(file.path if is_new else file.old_path)
    data = file.content(is_new=is_new, max_bytes=MAX_IMAGE_BYTES) if media_type else None
    if data is None:
        raise NotFoundError("there is no such image to show.", path=file.path)
    return Response(data, media_type=media_type, headers=IMAGE_HEADERS)


def _review(visit: Visit) -> DrawnReview:
    return visit.project.reviews.get(visit.names["review"])


def _shown_files(visit: Visit, review: DrawnReview) -> range:
    first = visit.number("first")
    return range(len(review.files))[first : first + _FILES_PER_PAGE]


def _tree_rows(review: DrawnReview, shown: range) -> Iterator[TreeRow]:
    paths = [tuple(review.files[position].path.split("/")) for position in shown]
    children: dict[tuple[str, ...], set[str]] = {}
    for path in paths:
        for depth, child in enumerate(path):
            children.setdefault(path[:depth], set()).add(child)

    entered: list[str] = []
    for position, path in zip(shown, paths, strict=True):
        name = path[-1]
        directories: list[str] = []
        for depth, directory in enumerate(path[:-1]):
            # A directory that holds only one other shares its row.
            if depth and len(children[path[:depth]]) == 1:
                directories[-1] += f"/{directory}"
            else:
                directories.append(directory)
        shared = len(entered)
        while entered[:shared] != directories[:shared]:
            shared -= 1
        yield from [TreeRow("leave")] * (len(entered) - shared)
        yield from (TreeRow("enter", directory) for directory in directories[shared:])
        yield TreeRow("file", name, position)
        entered = directories
    yield from [TreeRow("leave")] * len(entered)


def _remark(file: ReviewedFile, *, has_images: bool) -> str | None:
    """Return what there is to say of a change besides its lines."""
    change = file.change
    if file.is_hidden:
        return HIDDEN_FILE
    if change.omission in _OMISSIONS:
        return None if has_images else _OMISSIONS[change.omission]
    header = (change.diff or "").partition("\n@@ ")[0].split("\n")
    modes = [line.split()[-1] for line in header if line.startswith(("old mode ", "new mode "))]
    if modes:
        return f"Its mode changed from {modes[0][-3:]} to {modes[-1][-3:]}."
    if change.kind is Kind.SYMLINK:
        return "This is a symbolic link."
    if change.kind is Kind.DIRECTORY:
        return "This is a directory."
    if file.diff.hunks:
        return None
    remarks = {Effect.MOVED: "Its content is the same.", Effect.MODIFIED: "Only its mode changed."}
    return remarks.get(change.effect, "This file is empty.")
