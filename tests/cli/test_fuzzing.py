"""Whatever a thin client sends, the runner answers without a traceback or hangs up, and goes on serving."""

import contextlib
import marshal
import os
import random
import subprocess
import sys

import pytest

from treehold import store_for
from treehold._cli.handover import protocol
from treehold._posix.socket_server import Listener
from treehold._posix.sockets import connect

from support.mutations import mutated_text, seeds
from support.trees import make, snapshot

COMMANDS = [
    ["status", "--json"],
    ["log", "-n", "5", "--by", "agent", "--since", "1h"],
    ["log", "--", "d/a"],
    ["diff", "c1", "s1", "--stat", "--", "d"],
    ["diff", "s1^", "--max-text-bytes", "30"],
    ["grep", "-E", "o(ne|ld)+", "-C", "2", "d"],
    ["grep", "-i", "one", "--exclude", "**/{a,b}"],
    ["checkpoint", "a-label"],
]
VARIABLES = {
    "COLUMNS": "80",
    "LINES": "5",
    "TZ": "UTC",
    "TERM": "xterm",
    "PAGER": "less",
    "TREEHOLD_STEP": "s1",
}


@pytest.fixture
def socket_path(root, ws):
    """Start a runner for a small project."""
    make(root, {"d/a": b"old\n"})
    ws.checkpoint()
    ws.write_bytes("d/a", b"one \xff\n" * 9)
    path = str(store_for(root) / protocol.SOCKET_NAME)
    with contextlib.closing(Listener(path)) as listener:
        fd = listener.fileno()
        command = [sys.executable, "-m", "treehold._cli.handover.runner", store_for(root), str(fd)]
        runner = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[fd])
    with runner:
        yield path
    assert runner.returncode == 0


def exchange(socket_path, request):
    """Return a command's output and exit status, or None if the runner would not run it."""
    with connect(socket_path, timeout=60) as connection:
        connection.send_frame(protocol.identity())
        connection.send_frame(marshal.dumps(request))
        try:
            assert connection.receive_frame() == protocol.READY
        except ConnectionError:
            return None
        connection.send_frame(protocol.GO)
        while (message := connection.receive_frame()) == protocol.WORKING:
            pass
    output, status, _ = marshal.loads(message)
    return b"".join(data for _, data in output), status


@seeds
def test_requests(root, socket_path, seed):
    rng = random.Random(seed)
    before = snapshot(root)

    def changed(text):
        """Change a text into another that a process could be given."""
        return mutated_text(rng, text).replace("\0", "").replace("\ud83d", "")

    statuses = set()
    for _ in range(50):
        arguments = list(rng.choice(COMMANDS))
        environment = dict(os.environ)
        if rng.random() < 0.6:
            at = rng.randrange(1, len(arguments))
            arguments[at] = changed(arguments[at])
        else:
            name, value = rng.choice(sorted(VARIABLES.items()))
            environment[rng.choice([name, name, name, ""])] = changed(value)
        stream = (rng.random() < 0.5, rng.choice(["utf-8", "ascii", "utf-16"]))
        request = {
            "directory": rng.choice([None, None, ".", changed(".")]),
            "arguments": arguments,
            "cwd": str(root),
            "directory_id": protocol.directory_id(str(root)),
            "environment": environment,
            "stdout": stream,
            "stderr": (stream[0], "utf-8"),
            "has_keyboard": stream[0],
            "screen_size": (rng.choice([0, 1, 80, 65535]), rng.choice([0, 1, 24])),
        }
        output, status = exchange(socket_path, request) or (b"", None)
        assert b"Traceback" not in output, (arguments, output[-2000:])
        statuses.add(status)
    assert {None, 0} < statuses
    assert snapshot(root) == before
