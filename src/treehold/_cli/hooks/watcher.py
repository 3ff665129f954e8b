"""The process that hooks start. It has the feed, holds each running tool's interval open, and exits when idle."""

import contextlib
import fcntl
import json
import os
import socket
import time

from treehold import TreeholdError, Workspace, store_for
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.hooks.agents import SOCKET, STOP
from treehold._cli.hooks.event_handler import Turns
from treehold._cli.session import Session

_IDLE = 1800.0
_WHILE_RECORDING = 24
"""It waits this many times as long while a tool is running."""


def serve(session: Session) -> None:
    # Only `--force` can have given the home directory a store.
    session.force |= session.directory is not None and store_for(session.directory).exists()
    workspace = session.open(is_going_back=True, watch="always", progress=None)
    os.chdir(store_for(session.root))
    with open("locks/hooks", "w") as lock, socket.socket(socket.AF_UNIX) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        with contextlib.suppress(FileNotFoundError):
            os.unlink(SOCKET)
        listener.bind(SOCKET)
        listener.listen(64)
        print(os.getpid(), file=lock, flush=True)
        with contextlib.closing(
            Turns(workspace, session.root, store_for(session.root) / "hooks.turns")
        ) as turns:
            _listen(session, workspace, listener, turns)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(SOCKET)


def _listen(session: Session, workspace: Workspace, listener: socket.socket, turns: Turns) -> None:
    idle, last = float(os.environ.get("TREEHOLD_HOOK_IDLE", _IDLE)), time.monotonic()
    listener.settimeout(min(idle, 1))
    place = store_for(session.root) / SOCKET
    while place.exists() and time.monotonic() < last + idle * (_WHILE_RECORDING if turns.is_recording else 1):
        with contextlib.suppress(OSError, ValueError), listener.accept()[0] as connection:
            connection.settimeout(10)
            with connection.makefile("rb") as lines:
                payload, problem = json.loads(lines.readline()), None
            try:
                turns.handle(payload)
            except TreeholdError as error:
                problem = error.message
            except Exception as error:  # other conversations depend on this process
                problem = f"the watcher failed ({error!r:.200})."
            last = time.monotonic()
            connection.sendall(json.dumps(problem).encode())
            if payload["event"] == STOP:
                compact_if_large(session, workspace)
