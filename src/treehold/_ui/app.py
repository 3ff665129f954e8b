"""The site's routes, and how a failure is shown."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from treehold import (
    ConflictError,
    InvalidArgumentError,
    InvalidPathError,
    LimitError,
    NotFoundError,
    RevisionNotFoundError,
    TreeholdError,
)
from treehold._ui import wording
from treehold._ui.errors import PageError
from treehold._ui.pages import actions, comments, drafts, files, health, review, timeline
from treehold._ui.project import Project
from treehold._ui.visit import Visit, as_json

Handler = Callable[[Visit], Response]

_MAX_BODY_BYTES = 1 << 20
_PAGES: dict[str, Handler] = {
    "/": timeline.page,
    "/review": review.page,
    "/comments": comments.page,
    "/files": files.page,
    "/drafts": drafts.list_page,
    "/conflicts": drafts.conflicts_page,
    "/health": health.page,
}
_PARTS: dict[str, Handler] = {
    "/timeline/rows": timeline.rows,
    "/timeline/conversations": timeline.conversations,
    "/timeline/counts": timeline.counts,
    "/reviews/{review}/summary": review.summary,
    "/reviews/{review}/outdated": review.outdated,
    "/reviews/{review}/{file:int}/diff": review.diff,
    "/reviews/{review}/{file:int}/context": review.context,
    "/reviews/{review}/{file:int}/image": review.image,
    "/files/image": files.image,
    "/drafts/state": drafts.state,
    "/health/findings": health.findings,
}
"""What scripts and images load. Like the pages, these change nothing."""
_ACTIONS: dict[str, Handler] = {
    "/reviews/{review}/keep": actions.keep,
    "/reviews/{review}/reject": actions.reject,
    "/reviews/{review}/take-back": actions.take_back,
    "/reviews/{review}/finish": actions.finish,
    "/reviews/{review}/restore": actions.restore,
    "/reviews/{review}/commit": actions.commit,
    "/reviews/{review}/comment": comments.add,
    "/layout": actions.set_layout,
    "/comments/delete": comments.delete,
    "/comments/send": comments.send,
    "/conflicts/resolve": drafts.resolve,
}


def make_app(project: Project, base: str) -> Starlette:
    """Return the site, with every path beneath `base`."""

    def route(path: str, handler: Handler, *, method: str, is_page: bool = False) -> Route:
        def answer(request: Request, body: bytes) -> Response:
            visit = Visit(project, base, request, body)
            try:
                if len(body) > _MAX_BODY_BYTES:
                    raise LimitError("the request is larger than 1 MiB.", hint="Write a shorter comment.")
                with project.action_lock if method == "POST" else contextlib.nullcontext():
                    return handler(visit)
            except Exception as error:
                return _failure(visit, error, is_page=is_page)

        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(answer, request, await _start_of_body(request))

        return Route(path, endpoint, methods=[method])

    async def wait_for_change(request: Request) -> Response:
        return as_json(await project.monitor.wait(request.path_params["seen"]))

    routes = [
        *(route(path, handler, method="GET", is_page=True) for path, handler in _PAGES.items()),
        *(route(path, handler, method="GET") for path, handler in _PARTS.items()),
        *(route(path, handler, method="POST") for path, handler in _ACTIONS.items()),
        Route("/version/{seen:int}", wait_for_change),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]

    def no_such_page(request: Request, _: Exception) -> Response:
        error = NotFoundError("there is no such page.")
        return _failure(Visit(project, base, request, b""), error, is_page=True)

    return Starlette(routes=[Mount(base, routes=routes)], exception_handlers={404: no_such_page})


async def _start_of_body(request: Request) -> bytes:
    """Return a request's body, but stop reading once it is over the limit."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            break
    return body


def _failure(visit: Visit, error: Exception, *, is_page: bool) -> Response:
    status = 409
    if isinstance(error, NotFoundError | RevisionNotFoundError):
        status = 404
    elif isinstance(error, InvalidArgumentError | InvalidPathError | LimitError):
        status = 400
    elif not isinstance(error, TreeholdError):
        status = 500
        logging.getLogger("uvicorn.error").error("A request failed.", exc_info=error)
        error = TreeholdError(
            f"treehold failed: {error}", hint="The terminal in which `treehold ui` runs has the details."
        )
    assert isinstance(error, TreeholdError)

    details = list(error.details) if isinstance(error, PageError) else []
    if isinstance(error, ConflictError):
        details = wording.conflict_lines(error)
    message = f"{error.path}: {error.message}" if error.path else wording.sentence(error.message)
    problem = {
        "message": wording.visible(message),
        "hint": error.hint,
        "details": [wording.visible(line) for line in details],
        "offers": [offer._asdict() for offer in error.offers] if isinstance(error, PageError) else [],
    }
    if is_page:
        return visit.html("error.html", status=status, problem=problem)
    return as_json(problem, status=status)
