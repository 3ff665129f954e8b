"""The checks that every request passes, and the headers that every response gets.

The token is the first name in every path. It is not a cookie, because a browser sends a cookie to every port of a
host, and so to any other server on this machine.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """ASGI middleware that lets through only the requests of the person who has the address."""

    def __init__(self, app: ASGIApp, *, port: int, token: str, launch_token: str) -> None:
        self._app = app
        suffix = "" if port == 80 else f":{port}"
        self._hosts = (f"127.0.0.1{suffix}", f"localhost{suffix}")
        self._token = token
        self._launch_token: str | None = launch_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a request, or pass it on."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                # The token is in their addresses, so they are never those of another version.
                if scope["path"].startswith(f"/{self._token}/static/"):
                    headers["Cache-Control"] = "private, max-age=86400"
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._own_answer(scope) or self._app
        await answer(scope, receive, send_with_headers)

    def _own_answer(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host")
        if host not in self._hosts:
            return _refusal(f"This page is served only as {' and '.join(self._hosts)}.")
        origin = headers.get("origin")
        needs_origin = scope["method"] not in ("GET", "HEAD")
        if (needs_origin or origin is not None) and origin != f"http://{host}":
            return _refusal("This request did not come from the review page.")

        given = scope["path"].removeprefix("/").partition("/")[0].encode("utf-8", "replace")
        if secrets.compare_digest(given, self._token.encode()):
            return None
        if self._launch_token is not None and secrets.compare_digest(given, self._launch_token.encode()):
            self._launch_token = None
            return RedirectResponse(f"/{self._token}/", status_code=303)
        return _refusal("Open the whole address that `treehold ui` printed. It is different each time.")


def _refusal(text: str) -> Response:
    return PlainTextResponse(text + "\n", status_code=403)
