"""One request, as the handlers see it."""

import functools
import json
import os
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode

import jinja2
import msgspec
from starlette.requests import Request
from starlette.responses import Response

from treehold import InvalidArgumentError, Workspace
from treehold._ui import wording
from treehold._ui.project import Project

T = TypeVar("T")

_MAX_DIGITS = 18


class Visit:
    """A request's arguments, and the means to answer it.

    Attributes:
        query: The arguments in the address. A name that is not valid UTF-8 keeps its bytes, as in `os.fsdecode`.
        names: The parts of the path that its route names.
    """

    def __init__(self, project: Project, base: str, request: Request, body: bytes) -> None:
        self.project = project
        self._pairs = parse_qsl(request.url.query, errors="surrogateescape")
        self.query = dict(self._pairs)
        self.names = request.path_params
        self._base = base
        self._body = body
        # This is read before any history is, so that a page cannot miss a change that is made while it is drawn.
        self._version = project.monitor.version

    @property
    def workspace(self) -> Workspace:
        """The project's workspace."""
        return self.project.workspace

    def every(self, name: str) -> list[str]:
        """Return the values of an argument that may be repeated."""
        return [value for key, value in self._pairs if key == name]

    def number(self, name: str) -> int:
        """Return an argument that is a whole number, or 0 if it is not given."""
        text = self.query.get(name)
        if text is None:
            return 0
        if not (text.isascii() and text.isdigit() and len(text) <= _MAX_DIGITS):
            raise InvalidArgumentError(f"{name} must be a whole number, not {text!r}.")
        return int(text)

    def body(self, kind: type[T]) -> T:
        """Return the JSON that was posted."""
        try:
            return msgspec.json.decode(self._body, type=kind)
        except msgspec.DecodeError as error:
            raise InvalidArgumentError(
                f"the request is malformed: {error}.", hint="Reload the page."
            ) from None

    def url(self, route: str = "", /, **query: object) -> str:
        """Return the address of a page. Arguments that are None or empty are left out."""
        given = {name: value for name, value in query.items() if value not in (None, "")}
        arguments = urlencode(given, safe="/:", errors="surrogateescape")
        return f"{self._base}/{route}" + (f"?{arguments}" if arguments else "")

    def html(self, template: str, /, *, status: int = 200, **values: Any) -> Response:
        """Answer with a template."""
        common = {
            "url": self.url,
            "query": self.query,
            "root": self.project.root,
            "project_name": os.path.basename(self.project.root) or "/",
            "version": self._version,
        }
        text = _templates().get_template(template).render(common | values)
        return Response(text.encode("utf-8", "backslashreplace"), status, media_type="text/html")


def as_json(value: object, *, status: int = 200) -> Response:
    """Answer with JSON."""
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")


def compile_templates() -> None:
    """Do ahead of the first request what would make that one slow."""
    for name in _templates().list_templates():
        _templates().get_template(name)


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("treehold._ui"),
        autoescape=True,
        # A value that the browser must send back exactly is passed through `e`, which makes it `Markup`.
        finalize=lambda value: wording.visible(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(wording.FILTERS)
    return environment
