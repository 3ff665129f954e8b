"""Running the site on a loopback port until the process is asked to stop."""

import os
import secrets
from collections.abc import Callable
from types import FrameType

import uvicorn

from treehold import TreeholdError
from treehold._posix.loopback import ADDRESS, listen_on_loopback
from treehold._posix.processes import on_stop_signal
from treehold._ui.app import make_app
from treehold._ui.guard import Guard
from treehold._ui.project import Project
from treehold._ui.visit import compile_templates

_TOKEN_BYTES = 24
_SHUTDOWN_SECONDS = 5


class _Server(uvicorn.Server):
    """A server that answers the pages which are waiting for a change, so that they do not hold up its end."""

    project: Project

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.project.monitor.is_stopping = True
        super().handle_exit(sig, frame)


def serve(project: Project, *, port: int, announce: Callable[[str, str], None]) -> None:
    """Serve a project until a signal arrives.

    Args:
        project: What the pages show.
        port: The port, or 0 for any that is free.
        announce: Called once connections are accepted. It gets the site's address, and one that leads there only
            once. The second is for a browser's command line, which other users of the machine can read.
    """
    try:
        listener = listen_on_loopback(port)
    except OSError as error:
        raise TreeholdError(
            f"port {port} cannot be used: {os.strerror(error.errno or 0).lower()}.",
            hint="Choose another with --port, or leave that out to get a free one.",
        ) from None
    port = listener.getsockname()[1]
    token = secrets.token_urlsafe(_TOKEN_BYTES)
    launch_token = secrets.token_urlsafe(_TOKEN_BYTES)
    app = Guard(make_app(project, f"/{token}"), port=port, token=token, launch_token=launch_token)
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = _Server(config)
    server.project = project
    # uvicorn has its own handlers while it runs, and then raises the signal again for this one.
    on_stop_signal(lambda: server.handle_exit(0, None))
    with listener, project.monitor.running():
        announce(f"http://{ADDRESS}:{port}/{token}/", f"http://{ADDRESS}:{port}/{launch_token}/")
        compile_templates()  # The browser is starting meanwhile.
        server.run(sockets=[listener])
