"""The hook watcher: the background process that the first hook of an agent starts.

It runs the change feed, keeps a step recording while each tool runs, and exits when it has been idle for a while.
`client.py` describes the requests and the replies.
"""

import contextlib
import json
import os
import time
from typing import Any

from treehold import TreeholdError, Workspace, store_for
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.hooks.agents import SOCKET_NAME, STOP
from treehold._cli.hooks.event_handler import EventHandler
from treehold._cli.session import Session
from treehold._posix.locks import try_lock_file
from treehold._posix.socket_server import Listener

_IDLE_SECONDS = 1800.0
"""How long the watcher waits for another event before it exits. TREEHOLD_HOOK_IDLE overrides it."""
_IDLE_FACTOR_WHILE_RECORDING = 24
"""It waits this many times as long while a tool is running."""
_EXIT_CHECK_SECONDS = 1
_CLIENT_TIMEOUT_SECONDS = 10


def serve(session: Session) -> None:
    """Handle the events of hooks until idle. Return at once if the store has a hook watcher already."""
    # If the home directory has a store, somebody has passed `--force` for it before.
    if session.directory is not None and store_for(session.directory).exists():
        session.force = True
    workspace = session.open(tolerates_bad_config=True, watch="always", progress=None)
    store = store_for(session.root)
    os.chdir(store)  # Outside Linux, this is the only way to make a socket whose path is long.
    # It is not emptied until it is locked, because it may hold the process id of a running watcher.
    with open("locks/hooks", "a") as lock_file:
        if not try_lock_file(lock_file.fileno()):
            return
        lock_file.truncate(0)
        with contextlib.closing(Listener(SOCKET_NAME)) as listener:
            print(os.getpid(), file=lock_file, flush=True)
            with contextlib.closing(EventHandler(workspace, session.root, store / "hooks.turns")) as turns:
                _serve_until_idle(session, workspace, listener, turns)
                listener.unlink()


def _serve_until_idle(
    session: Session, workspace: Workspace, listener: Listener, turns: EventHandler
) -> None:
    """Answer one client at a time, until none has come for long or the socket's file has been deleted."""
    idle_seconds = float(os.environ.get("TREEHOLD_HOOK_IDLE", _IDLE_SECONDS))
    accept_timeout = min(idle_seconds, _EXIT_CHECK_SECONDS)
    socket_path = store_for(session.root) / SOCKET_NAME
    last_event_at = time.monotonic()

    def is_idle() -> bool:
        factor = _IDLE_FACTOR_WHILE_RECORDING if turns.is_recording else 1
        return time.monotonic() >= last_event_at + idle_seconds * factor

    while socket_path.exists() and not is_idle():
        # Go on if no client comes in time, or if one goes away or sends something that is not JSON.
        with contextlib.suppress(OSError, ValueError), listener.accept(timeout=accept_timeout) as connection:
            connection.set_timeout(_CLIENT_TIMEOUT_SECONDS)
            payload = json.loads(connection.receive_line())
            problem = _handle_event(turns, payload)
            last_event_at = time.monotonic()
            connection.send_unterminated(json.dumps(problem).encode())
            if problem is None and payload["event"] == STOP:
                compact_if_large(session, workspace)


def _handle_event(turns: EventHandler, payload: dict[str, Any]) -> str | None:
    """Handle one event, and return what went wrong, or None."""
    try:
        turns.handle(payload)
    except TreeholdError as error:
        return error.message
    except Exception as error:  # Other conversations depend on this process, so it must go on.
        return f"the watcher failed ({error!r:.200})."
    return None
