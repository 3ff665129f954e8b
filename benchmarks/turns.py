"""What an agent's turn costs on an object store, counted on the wire. MinIO must be installed.

python -m benchmarks.turns --files 1000 --turns 20
"""

import argparse
import collections
import contextlib
import os
import random
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks import trees
from benchmarks.object_store import REQUEST_LINE, client_environment, counting_proxy, running_minio
from treehold import Remote, Workspace
from treehold.tools import Toolbox

URL = "s3://bucket/turns"
FILES_PER_TURN = 3


def take_turn(ws, rng, paths):
    """Read some files and add ten lines to each, through a toolbox and as one step of a conversation."""
    conversation = ws.conversation("chat")
    toolbox = Toolbox(ws, conversation=conversation)
    with ws.record(author="agent", label="A prompt of a few words", conversation=conversation):
        for path in rng.sample(paths, FILES_PER_TURN):
            text = "".join(f"    call_{rng.getrandbits(32):x}(argument);\n" for _ in range(10))
            edit = {"op": "append_text", "path": path, "text": text}
            assert not toolbox.call("workspace_read", {"path": path}).is_error
            assert not toolbox.call("workspace_apply", {"edits": [edit]}).is_error


@contextlib.contextmanager
def reporting(name, passed, times=1):
    """Print the requests and the bytes of a block, HTTP's own included, as the mean of so many times."""
    passed.clear()
    yield
    traffic = b"".join(passed)
    methods = collections.Counter(line.split()[0].decode() for line in REQUEST_LINE.findall(traffic))
    requests = ", ".join(f"{count / times:.1f} {method}" for method, count in sorted(methods.items()))
    print(f"{name:34} {len(traffic) / times / 1e3:8.1f} KB  {requests}", flush=True)


def measure(scratch, passed, turn_count):
    base = scratch / "base"
    paths = sorted(str(path.relative_to(base)) for path in base.rglob("*.c"))
    rng = random.Random(1)

    def stored_bytes():
        return sum(path.stat().st_size for path in (scratch / "minio/bucket").rglob("*") if path.is_file())

    with Workspace.open(base) as ws:
        ws.push(URL, name="base")
    with reporting("fork a name", passed):
        Remote(URL).fork("base", "user")
    with reporting("clone into an empty directory", passed):
        ws = Workspace.clone(URL, scratch / "warm", name="user")
    with ws:
        take_turn(ws, rng, paths)
        with reporting("first push after a clone", passed):
            ws.push()
        stored_before = stored_bytes()
        with reporting("later push", passed, turn_count):
            for _ in range(turn_count):
                take_turn(ws, rng, paths)
                ws.push()
        print(f"{'stored for each turn':34} {(stored_bytes() - stored_before) / turn_count / 1e3:8.1f} KB")

    for when in ("before", "after"):
        trees.copy(base, scratch / when)
        with reporting(f"clone over the base, {when} gc", passed):
            Workspace.clone(URL, scratch / when, name="user").close()
        Remote(URL).gc(grace_hours=0)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.turns", description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=1000, help="the size of the generated tree")
    parser.add_argument("--turns", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory).resolve()
        os.environ["TREEHOLD_HOME"] = str(scratch / "data")
        trees.generate(scratch / "base", arguments.files)
        with (
            running_minio(scratch / "minio") as port,
            counting_proxy(port) as (proxy_port, passed),
            mock.patch.dict(os.environ, client_environment(proxy_port), clear=True),
        ):
            measure(scratch, passed, arguments.turns)


if __name__ == "__main__":
    main()
