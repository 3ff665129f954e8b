"""`treehold hook`, which passes one event of an agent on to the hook watcher, and starts that if need be.

Whatever happens, it exits with 0 and prints only JSON, so that it never blocks the agent. It runs around every tool
call, so it imports almost none of the library, and imports the rest of what it uses only when it must.

The request is one line: the agent's JSON, with `agent`, `event` and `cwd` set. The reply has no newline. It is
`null`, or a JSON string that says what went wrong.
"""

import json
import os
import sys
import time

from treehold import store_for
from treehold._cli.hooks.agents import BEFORE_TOOL, EVENTS, PROMPT, READ_ONLY_TOOLS, SOCKET_NAME
from treehold._posix.sockets import Connection, connect

_BEFORE_TOOL_TIMEOUT_SECONDS = 90.0
"""How long a tool is held back, which may have to include the first checkpoint. TREEHOLD_HOOK_WAIT overrides it."""
_OTHER_TIMEOUT_SECONDS = 10.0
_STARTUP_TIMEOUT_SECONDS = 30.0
_STARTUP_POLL_SECONDS = 0.01


def run(root: str | None, agent: str) -> None:
    """Handle the event on stdin. If that fails, print a message for the agent to show to its user.

    Without a `root`, use the nearest one at or above the agent's working directory.
    """
    try:
        payload = json.loads(sys.stdin.buffer.read())
        problem = _deliver(root, agent, payload)
    except (Exception, KeyboardInterrupt) as error:
        problem = f"the hook failed ({str(error) or type(error).__name__})."
    if problem is not None:
        print(json.dumps({"systemMessage": f"treehold: this turn is unprotected: {problem}"}))
    elif agent == "gemini":
        print("{}")


def _deliver(root: str | None, agent: str, payload: dict[str, object]) -> str | None:
    """Pass an event on to the watcher, if it matters. Return why the turn is unprotected, or None."""
    if agent not in EVENTS:
        return f"the agent must be one of {', '.join(EVENTS)}."
    event = EVENTS[agent].get(str(payload.get("hook_event_name")))
    cwd = os.path.realpath(str(payload.get("cwd") or "."))
    root = os.path.realpath(root) if root else _nearest_root(cwd)
    store = store_for(root)
    if event is None or str(payload.get("tool_name")) in READ_ONLY_TOOLS:
        return None
    # Among the stores, the agent is in a draft's checkout, and nothing that it does there is in the tree.
    if cwd.startswith(f"{store.parent.resolve()}/"):
        return None

    connection = _connect(str(store))
    if connection is None:
        if event not in (PROMPT, BEFORE_TOOL):
            return None  # Other events only end a recording, and without a watcher there is none.
        connection = _start_watcher(root, str(store))
    if connection is None:
        return "its watcher cannot be started. `treehold status` may say why."

    payload.pop("tool_response", None)  # It can be large, and the watcher has no use for it.
    with connection:
        return _send_event(connection, event, payload | {"agent": agent, "event": event, "cwd": cwd})


def _send_event(connection: Connection, event: str, request: dict[str, object]) -> str | None:
    """Send a request, and return the problem that the watcher reports, or None."""
    if event == BEFORE_TOOL:
        connection.set_timeout(float(os.environ.get("TREEHOLD_HOOK_WAIT", _BEFORE_TOOL_TIMEOUT_SECONDS)))
    else:
        connection.set_timeout(_OTHER_TIMEOUT_SECONDS)
    connection.send_line(json.dumps(request).encode())
    try:
        reply = connection.receive_unterminated()
    except TimeoutError:
        return "the first checkpoint is still being taken." if event == BEFORE_TOOL else None
    problem: str | None = json.loads(reply)
    return problem


def _nearest_root(cwd: str) -> str:
    # This import is slow. An installed hook names its root, and never gets here.
    from treehold._cli.session import nearest_root

    return nearest_root(cwd)


def _connect(store: str) -> Connection | None:
    """Connect to the watcher of a store, or return None if none is listening."""
    try:
        os.chdir(store)  # Outside Linux, this is the only way to reach a socket whose path is long.
        return connect(SOCKET_NAME)
    except OSError:
        return None


def _start_watcher(root: str, store: str) -> Connection | None:
    """Start a watcher and connect to it, or return None if it fails or does not listen in time."""
    from treehold._posix.processes import start_daemon

    home = os.path.dirname(os.path.dirname(store))
    watcher = start_daemon(
        [sys.executable, "-P", "-m", "treehold", "-C", root, "hook", "--serve"],
        os.environ | {"TREEHOLD_HOME": home, "TREEHOLD_STEP": ""},
    )
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while True:
        connection = _connect(store)
        if connection is not None:
            return connection
        # If it has ended with 0, another watcher has won the race to start, and will be listening soon.
        has_failed = watcher.poll() not in (None, 0)
        if has_failed or time.monotonic() >= deadline:
            return None
        time.sleep(_STARTUP_POLL_SECONDS)
