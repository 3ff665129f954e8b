"""A real MinIO on loopback, and ways to watch and disturb a remote's requests."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

from treehold import Remote, Workspace
from treehold._remote.files import connection
from treehold._remote.files.packs import PackReader, walk_indexes
from treehold._remote.upkeep.contents import locations_in

BUCKET = "bucket"
USER = "made-up-user"
PASSWORD = "made-up-password"
KEPT_VARIABLES = (
    "PATH",
    "HOME",
    "TREEHOLD_HOME",
    "PYTHONPATH",
    "PYTEST_CURRENT_TEST",
    "TREEHOLD_TEST_MACOS_STATE",
)
_READY_SECONDS = 60
_open_backend = connection.open_backend


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running_minio(program, directory):
    """Start MinIO with one empty bucket, and yield its address."""
    (directory / "data" / BUCKET).mkdir(parents=True)
    address = f"127.0.0.1:{free_port()}"
    environment = {
        "HOME": str(directory),
        "MINIO_ROOT_USER": USER,
        "MINIO_ROOT_PASSWORD": PASSWORD,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [program, "server", "--quiet", "--address", address, directory / "data"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            _wait_until_ready(server, f"http://{address}/minio/health/cluster")
            yield f"http://{address}"
        finally:
            server.kill()


def _wait_until_ready(server, url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + _READY_SECONDS
    while True:
        try:
            return direct.open(url, timeout=5).close()
        except OSError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def client_environment(endpoint):
    """With an endpoint and static credentials, a client has no reason to look for a metadata service."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
    }


def files_of(url, directories=("packs", "indexes", "manifests", "names")):
    """Return the content of a remote's files, by path."""
    backend = _open_backend(url)
    paths = [file.path for directory in directories for file in backend.list(directory)]
    return {path: backend.read(path, 1 << 30)[0] for path in paths}


def all_objects(url):
    """Return all the bytes that anybody can read from a remote with no key."""
    opened = connection.Connection.open(backend_of(url), None)
    index = opened.read_manifest(opened.existing_name("main").pointer.manifest).index
    packs = [pack for _, part in walk_indexes(opened.read_index, index) for pack in part.packs]
    return b"".join(data for _, data in PackReader(opened).read(locations_in(packs)))


def backend_of(url):
    """Return a backend whose requests are not watched."""
    return _open_backend(url)


class Requests:
    """Notes each request of every remote that is opened, and calls `before` and `after` with its number and name."""

    def __init__(self):
        self.made = []
        self.sent = 0
        self.received = 0
        self.before = self.after = None
        self._lock = threading.Lock()

    def reset(self):
        self.__init__()

    def open_backend(self, url):
        backend = _open_backend(url)
        outermost = threading.local()
        for method in ("read", "read_range", "write", "write_if", "modified", "list", "delete"):
            setattr(backend, method, self._watched(method, getattr(backend, method), outermost))
        return backend

    def _watched(self, method, call, outermost):
        def request(path, *arguments):
            if getattr(outermost, "is_busy", False):  # A directory's conditional write reads and writes.
                return call(path, *arguments)
            name = f"{method} {path}"
            with self._lock:
                number = len(self.made)
                self.made.append(name)
            if self.before is not None:
                self.before(number, name)
            outermost.is_busy = True
            try:
                result = call(path, *arguments)
                result = list(result) if method == "list" else result
            finally:
                outermost.is_busy = False
            with self._lock:
                if method.startswith("write"):
                    self.sent += len(arguments[0])
                elif method.startswith("read") and result:
                    self.received += len(result[0] if method == "read" else result)
            if self.after is not None:
                self.after(number, name)
            return result

        return request


def operate(operation, root, url):
    if operation == "gc":
        Remote(url).gc(grace_hours=0)
    elif operation == "clone":
        Workspace.clone(url, root).close()
    else:
        with Workspace.open(root) as workspace:
            workspace.push(url) if operation == "push" else workspace.pull()


def was_killed_in_new_process(last, *arguments):
    """Call `operate` in a process that is killed after one of its requests. obstore does not survive a fork."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]))
    command = [sys.executable, "-m", __name__, str(last), *arguments]
    status = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}).returncode
    assert status in (0, -signal.SIGKILL)
    return status != 0


def history_of(workspace):
    """Return what a workspace says of its past, in a form that another machine should agree with. Pulls are its own."""
    return {
        "steps": [
            (step.id, step.author, step.label, step.time) for step in workspace.steps() if step.kind != "pull"
        ],
        "checkpoints": [(each.id, each.label, each.time) for each in workspace.checkpoints()],
        "drafts": {draft.name: draft.diff().patch() for draft in workspace.transactions()},
    }


def wide_directory(count):
    """Return files whose long names make a large listing that cannot be compressed much."""
    return {f"wide/{random.Random(number).randbytes(100).hex()}": b"%d" % number for number in range(count)}


def is_required():
    return bool(os.environ.get("TREEHOLD_REQUIRE_MINIO"))


if __name__ == "__main__":
    watched = Requests()
    watched.after = lambda number, name: number == int(sys.argv[1]) and os.kill(os.getpid(), signal.SIGKILL)
    connection.open_backend = watched.open_backend
    operate(*sys.argv[2:])
