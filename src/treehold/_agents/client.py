"""`treehold hook`, which passes one event of an agent on to the hook watchers, and starts those if need be.

Whatever happens, it exits with 0 and prints only JSON, so that it never blocks the agent.

A request is one line of JSON: `protocol`, and the `fields` of the event. The reply is a JSON object with no newline
after it. It may have a `problem`, a `notice` for the model, and `other_roots` that the tool is about to work in.
"""

import json
import os
import sys
import time

from treehold._agents import events
from treehold._agents.adapters import NAMES, adapter_for
from treehold._agents.adapters.base import Adapter, items_of, text_of, value_of
from treehold._agents.events import Event
from treehold._agents.roots import checkout_slot, roots_for, store_of
from treehold._agents.trail import Trail
from treehold._posix.sockets import Connection, connect
from treehold._real_path import real_path
from treehold._store.location import find_store, stores_directory

SOCKET_NAME = "hooks.socket"
"""The name of the watcher's socket in the store's directory."""
PROTOCOL = 3
"""A watcher that answers with another number, or with none, is from another version and is replaced."""
AGENT_PID_VARIABLE = "TREEHOLD_AGENT"
"""The installed command sets it to the process id of the agent."""
PROBE_EVENT = "TreeholdProbe"
"""`treehold doctor` sends this event to see that the installed command runs."""
UNPROTECTED = "treehold: this turn is unprotected: "

_BEFORE_TOOL_TIMEOUT_SECONDS = 90.0
"""How long a tool is held back, which may have to include the first checkpoint. TREEHOLD_HOOK_WAIT overrides it."""
_OTHER_TIMEOUT_SECONDS = 10.0
_STARTUP_TIMEOUT_SECONDS = 30.0
_STARTUP_POLL_SECONDS = 0.01


def run(root: str | None, agent: str) -> None:
    """Handle the event on stdin, and print what the agent should show to its user or tell its model.

    Args:
        root: The argument of `-C`. It is the root unless the agent works in another project.
        agent: The agent whose settings named this command.
    """
    adapter = adapter_for(agent) if agent in NAMES else Adapter()
    delivery = _Delivery()
    event_name = ""
    try:
        payload = json.loads(sys.stdin.buffer.read())
        if not isinstance(payload, dict):
            raise ValueError("the event is not a JSON object")
        if agent not in NAMES:
            raise ValueError(f"the agent must be one of {', '.join(NAMES)}")
        event_name = text_of(payload, "hook_event_name")
        if event_name == PROBE_EVENT:
            print(json.dumps({"protocol": PROTOCOL}))
            return
        adapter = adapter_for(adapter.real_sender(payload))
        event = adapter.translate(payload)
        if event is not None:
            delivery.deliver(event, root)
    except (Exception, KeyboardInterrupt) as error:
        delivery.problems.append(f"the hook failed ({str(error) or type(error).__name__}).")
    warning = UNPROTECTED + delivery.problems[0] if delivery.problems else ""
    for line in adapter.output(event_name, warning=warning, context="\n".join(delivery.notices)):
        print(json.dumps(line))


def is_watcher_answering(root: str) -> bool:
    """Return whether a root's watcher answers in time."""
    connection = _connect(find_store(root))
    reply = None if connection is None else _exchange(connection, Event())
    return reply is not None and value_of(reply, "has_timed_out") is None


class _Delivery:
    """Sends one event to each root that it concerns, and gathers the replies."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.notices: list[str] = []

    def deliver(self, event: Event, named_root: str | None) -> None:
        """Send an event that begins something to where the agent works, and any other to where it has worked."""
        event.cwd = real_path(event.cwd or ".")
        if event.cwd.startswith(real_path(stores_directory()) + "/") and not checkout_slot(event.cwd):
            return  # A store is never a root.
        agent_pid = os.environ.get(AGENT_PID_VARIABLE, "")
        event.agent_pid = int(agent_pid) if agent_pid.isdecimal() else 0

        trail = Trail(event.author)
        has_been_prompted = bool(trail.prompt)
        if event.kind == events.PROMPT:
            trail.add_prompt(event)
        vars(event).update(trail.prompt)
        known_roots = [real_path(named_root), *trail.roots] if named_root else trail.roots
        roots = roots_for(event.cwd, known_roots)

        begins_something = event.kind in (events.PROMPT, events.BEFORE_TOOL)
        if begins_something:
            if not roots and (event.kind == events.PROMPT or not has_been_prompted):
                self.problems.append(f"{event.cwd} is too wide to be a root. Start the agent in a project.")
            # The list grows while it is read, as watchers name other roots.
            for root in roots:
                trail.add_root(root)
                others = self._send(root, event, starts_watcher=True)
                roots += [other for other in others if other not in roots]
        if event.kind != events.BEFORE_TOOL:
            remaining = set(trail.roots) - set(roots) if begins_something else {*trail.roots, *roots}
            for root in sorted(remaining):
                # A prompt comes with a notice of what was undone there. If a tool has lost its watcher, the next
                # one says so. Other events have nothing to end.
                has_tool_run = event.kind == events.AFTER_TOOL and root in roots and root in trail.roots
                is_wanted = (event.kind == events.PROMPT or has_tool_run) and os.path.isdir(root)
                self._send(root, event, starts_watcher=is_wanted)
        if event.kind == events.END:
            trail.delete()
        elif adapter_for(event.agent).warning_event == events.STOP:
            self._keep_problem_for_stop(event, trail)

    def _keep_problem_for_stop(self, event: Event, trail: Trail) -> None:
        """Repeat a turn's problem at its end, for an agent that shows a warning only then."""
        if event.kind == events.STOP and trail.problem:
            self.problems.append(trail.problem)
        elif self.problems:
            trail.add_problem(self.problems[0])

    def _send(self, root: str, event: Event, *, starts_watcher: bool) -> list[str]:
        """Have a root's watcher handle an event, and return the other roots that it names."""
        store = store_of(root)
        event.checkout = checkout_slot(root) or ""
        connection = _connect(store)
        reply = None if connection is None else _exchange(connection, event)
        if value_of(reply, "protocol") != PROTOCOL:
            # One of another version would never hear that its tool has ended, and so would go on recording.
            if connection is not None:
                _dismiss_watcher(store)
            if not starts_watcher:
                return []
            connection = _start_watcher(root, store)
            if connection is None:
                self.problems.append(
                    f"no watcher can be started for {root}. `treehold doctor` there may say why."
                )
                return []
            reply = _exchange(connection, event)
            if reply is None:
                self.problems.append(f"the watcher for {root} gave no answer. `treehold doctor` may say why.")

        # A worktree that has been removed has nothing left to protect.
        if text_of(reply, "problem") and os.path.isdir(root):
            self.problems.append(text_of(reply, "problem"))
        if text_of(reply, "notice"):
            self.notices.append(text_of(reply, "notice"))
        return [str(other) for other in items_of(reply, "other_roots")]


def _exchange(connection: Connection, event: Event) -> object:
    """Send an event and return the reply, or None if the watcher went away without one."""
    is_before_tool = event.kind == events.BEFORE_TOOL
    with connection:
        if is_before_tool:
            connection.set_timeout(float(os.environ.get("TREEHOLD_HOOK_WAIT", _BEFORE_TOOL_TIMEOUT_SECONDS)))
        else:
            connection.set_timeout(_OTHER_TIMEOUT_SECONDS)
        try:
            connection.send_line(json.dumps({"protocol": PROTOCOL, "fields": vars(event)}).encode())
            return json.loads(connection.receive_unterminated())
        except TimeoutError:
            problem = "the first checkpoint is still being taken." if is_before_tool else ""
            return {"protocol": PROTOCOL, "problem": problem, "has_timed_out": True}
        except (OSError, ValueError):
            return None


def _connect(store: str) -> Connection | None:
    """Connect to the watcher of a store, or return None if none is listening."""
    try:
        return connect(os.path.join(store, SOCKET_NAME))
    except OSError:
        return None


def _dismiss_watcher(store: str) -> None:
    """Have the watcher of another version exit, which every version does once its socket's file is gone."""
    import contextlib

    connection = _connect(store)
    # Another hook may have replaced it already. A watcher of this version answers an event that has no kind.
    if connection is not None and value_of(_exchange(connection, Event()), "protocol") != PROTOCOL:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(store, SOCKET_NAME))


def _start_watcher(root: str, store: str) -> Connection | None:
    """Start a watcher and connect to it, or return None if it fails or does not listen in time."""
    from treehold._posix.processes import start_daemon

    home = os.path.dirname(os.path.dirname(store))
    command = [sys.executable, "-P", "-m", "treehold", "-C", root, "hook", "--serve"]
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    watcher = None
    while time.monotonic() < deadline:
        connection = _connect(store)
        if connection is not None:
            return connection
        # It ends with 0 if another watcher has the lock: one that will listen soon, or one that is exiting.
        if watcher is None or watcher.poll() == 0:
            watcher = start_daemon(command, os.environ | {"TREEHOLD_HOME": home, "TREEHOLD_STEP": ""})
        elif watcher.poll() is not None:
            break
        time.sleep(_STARTUP_POLL_SECONDS)
    return None
