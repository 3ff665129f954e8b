"""`treehold hook`: it hands the event to the watcher. Whatever happens, it exits with 0 and prints only JSON."""

import _socket
import json
import os
import sys
import time

from treehold import store_for
from treehold._cli.hooks.agents import BEFORE, EVENTS, HARMLESS, PROMPT, SOCKET

_PATIENCE = 90.0
_STARTING = 30.0


def run(root: str | None, agent: str) -> None:
    try:
        problem = _send(root, agent, json.loads(sys.stdin.buffer.read()))
    except (Exception, KeyboardInterrupt) as error:
        problem = f"the hook failed ({error or type(error).__name__})."
    if problem is not None:
        print(json.dumps({"systemMessage": f"treehold: this turn is unprotected: {problem}"}))
    elif agent == "gemini":
        print("{}")


def _send(root: str | None, agent: str, payload: dict[str, object]) -> str | None:
    if agent not in EVENTS:
        return f"the agent must be one of {', '.join(EVENTS)}."
    event, cwd = (
        EVENTS[agent].get(str(payload.get("hook_event_name"))),
        os.path.realpath(str(payload.get("cwd") or ".")),
    )
    root = os.path.realpath(root) if root else _nearest_root(cwd)
    store = store_for(root)
    # In a draft's checkout, nothing that the agent does is in the tree.
    if (
        event is None
        or str(payload.get("tool_name")) in HARMLESS
        or cwd.startswith(f"{store.parent.resolve()}/")
    ):
        return None
    payload.pop("tool_response", None)
    connection = _connect(str(store)) or (_start(root, str(store)) if event in (PROMPT, BEFORE) else None)
    if connection is None:
        return (
            "its watcher cannot be started. `treehold status` may say why."
            if event in (PROMPT, BEFORE)
            else None
        )
    connection.settimeout(float(os.environ.get("TREEHOLD_HOOK_WAIT", _PATIENCE)) if event == BEFORE else 10)
    connection.sendall(json.dumps(payload | {"agent": agent, "event": event, "cwd": cwd}).encode() + b"\n")
    try:
        answer: str | None = json.loads(connection.recv(1 << 16))
    except TimeoutError:
        return "the first checkpoint is still being taken." if event == BEFORE else None
    return answer


def _nearest_root(cwd: str) -> str:
    from treehold._cli.session import nearest_root

    return nearest_root(cwd)


def _connect(store: str) -> "_socket.socket | None":
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        os.chdir(store)  # the whole path may be too long for an address
        connection.connect(SOCKET)
    except OSError:
        connection.close()
        return None
    return connection


def _start(root: str, store: str) -> "_socket.socket | None":
    import subprocess

    command, quiet = (
        [sys.executable, "-P", "-m", "treehold", "-C", root, "hook", "--serve"],
        subprocess.DEVNULL,
    )
    environment = os.environ | {"TREEHOLD_HOME": os.path.dirname(os.path.dirname(store)), "TREEHOLD_STEP": ""}
    watcher = subprocess.Popen(
        command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True, env=environment
    )
    deadline = time.monotonic() + _STARTING
    # If it ends with 0, another has won the race to start.
    while (connection := _connect(store)) is None and not watcher.poll() and time.monotonic() < deadline:
        time.sleep(0.01)
    return connection
