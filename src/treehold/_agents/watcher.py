"""The hook watcher: the background process that the first hook of an agent starts for a root.

It runs the change feed, keeps a step recording while each tool runs, and exits when it has been idle for a while.
`client.py` describes the requests and the replies.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

from treehold import TreeholdError, Workspace, store_for
from treehold._agents import events
from treehold._agents.adapters.base import value_of
from treehold._agents.client import PROTOCOL, SOCKET_NAME
from treehold._agents.events import Event
from treehold._agents.router import Router
from treehold._agents.trail import delete_old_trails
from treehold._posix.locks import try_lock_file
from treehold._posix.socket_server import Listener

_LOCK_PATH = "locks/hooks"
"""The file in a store that its watcher keeps locked, and that holds its process id."""

_IDLE_SECONDS = 1800.0
"""How long the watcher waits for another event before it exits. TREEHOLD_HOOK_IDLE overrides it."""
_IDLE_FACTOR_WHILE_RECORDING = 24
"""It waits this many times as long while a tool is running."""
_IDLE_POLL_SECONDS = 1.0
_RECORDING_POLL_SECONDS = 0.1
_CLIENT_TIMEOUT_SECONDS = 10


def serve(workspace: Workspace, root: str, after_turn: Callable[[], None]) -> None:
    """Handle the events of hooks until idle. Return at once if the store has a hook watcher already.

    Args:
        workspace: The root's workspace, which should be watching.
        root: The real path of the root.
        after_turn: Called when an agent has finished a turn, and no longer waits for us.
    """
    store = store_for(root)
    os.chdir(store)  # It must not keep a directory of the project busy.
    # It is not emptied until it is locked, because it may hold the process id of a running watcher.
    with open(_LOCK_PATH, "a") as lock_file:
        if not try_lock_file(lock_file.fileno()):
            return
        lock_file.truncate(0)
        print(os.getpid(), file=lock_file, flush=True)
        delete_old_trails()
        with (
            contextlib.closing(Listener(SOCKET_NAME)) as listener,
            contextlib.closing(Router(workspace, root)) as router,
        ):
            _serve_until_idle(listener, store / SOCKET_NAME, router, after_turn)
            listener.unlink()


def watcher_pid(root: str) -> int | None:
    """Return the process id of a root's hook watcher, or None if none is running."""
    with contextlib.suppress(OSError, ValueError), open(store_for(root) / _LOCK_PATH) as lock_file:
        return None if try_lock_file(lock_file.fileno()) else int(lock_file.read())
    return None


def _serve_until_idle(
    listener: Listener, socket_path: Path, router: Router, after_turn: Callable[[], None]
) -> None:
    """Answer one client at a time, until none has come for long or the socket's file has been deleted."""
    idle_seconds = float(os.environ.get("TREEHOLD_HOOK_IDLE", _IDLE_SECONDS))
    last_event_at = time.monotonic()

    def is_idle() -> bool:
        factor = _IDLE_FACTOR_WHILE_RECORDING if router.is_recording else 1
        return time.monotonic() >= last_event_at + idle_seconds * factor

    while socket_path.exists() and not is_idle():
        timeout = _RECORDING_POLL_SECONDS if router.is_recording else _IDLE_POLL_SECONDS
        # Go on if no client comes in time, or if one goes away or sends something that is not JSON.
        with (
            contextlib.suppress(OSError, ValueError, RecursionError),
            listener.accept(timeout=timeout) as connection,
        ):
            connection.set_timeout(_CLIENT_TIMEOUT_SECONDS)
            event = _event_of(json.loads(connection.receive_line()))
            reply = _answer(router, event) if event.kind else {}
            last_event_at = time.monotonic()
            connection.send_unterminated(json.dumps({"protocol": PROTOCOL, **reply}).encode())
            if event.kind == events.STOP and not reply.get("problem"):
                after_turn()
        with contextlib.suppress(TreeholdError, OSError):
            router.end_unreported_calls()


def _event_of(request: object) -> Event:
    """Return a request's event. That of another version's client has no kind, and nor has a malformed one."""
    fields = value_of(request, "fields")
    if value_of(request, "protocol") != PROTOCOL or not isinstance(fields, dict):
        return Event()
    for name, value in fields.items():
        default = getattr(Event, name, None)
        if default is not None and type(value) is not type(default):
            return Event()  # The value would go into the history, which could then not be read.
    return Event(**fields)


def _answer(router: Router, event: Event) -> dict[str, object]:
    """Handle one event, and return the fields of the reply."""
    try:
        return router.handle(event)._asdict()
    except TreeholdError as error:
        return {"problem": f"{error.message} {error.hint or ''}".strip()}
    except Exception as error:  # Other conversations depend on this process, so it must go on.
        return {"problem": f"the watcher failed ({error!r:.200})."}
