"""A process of release 0.1 that has a store open cannot change it once it has been migrated."""

import contextlib
import io
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from treehold import Workspace

from support.trees import contents, make

RELEASE = "cbfd935"
ADVICE = "a newer treehold has upgraded this store"
# It runs each line that it is sent, and answers with one line.
INTERPRETER = """
import sys
import treehold
assert treehold.__file__.startswith(sys.argv[1])
ws = treehold.Workspace.open(sys.argv[2], store=sys.argv[3])
for line in sys.stdin:
    try:
        exec(line)
        print("ok", flush=True)
    except treehold.TreeholdError as error:
        print(repr(str(error)), flush=True)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The directory to import the release from."""
    if "TREEHOLD_TEST_MACOS_STATE" in os.environ:
        pytest.skip("the simulation of macOS does not reach the release, which would see other inode numbers")
    if shutil.which("git") is None:
        pytest.skip("git is not installed")
    command = ["git", "-C", Path(__file__).parents[2], "archive", RELEASE, "src"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip("this clone lacks the commit of release 0.1")
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(directory, filter="data")
    return directory / "src"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def old(release, root, store):
    """A function that runs a statement in a process of the release, where `ws` is open."""
    make(root, {"a": b"one\n"})
    command = [sys.executable, "-c", INTERPRETER, release, root, store]
    environment = os.environ | {"PYTHONPATH": str(release)}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as process:

        def run(statement):
            print(statement, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        assert (
            run("ws.checkpoint('start'); ws.write_text('a', 'two'); ws.begin('draft').write_text('b', 'b')")
            == "ok"
        )
        yield run


def dump(store):
    with contextlib.closing(sqlite3.connect(store / "store.db")) as connection:
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: connection.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables}


def test_it_changes_neither_the_store_nor_the_tree(old, root, store):
    assert old("draft = ws.resume('draft'); chat = ws.conversation('chat')") == "ok"
    with Workspace.open(root, store=store) as ws:
        make(root, {f"new/{number}": b"%d\n" % number * 99 for number in range(50)})
        ws.checkpoint("new")
    make(root, {"unsaved": b"work"})
    before = dump(store), contents(root)
    for statement in [
        "ws.compact(keep_latest=0, keep_steps=0, keep_days=0)",
        "ws.checkpoint()",
        "ws.write_text('a', 'three')",
        "ws.restore('start')",
        "ws.undo()",
        "ws.sync()",
        "ws.begin('other')",
        "draft.write_text('b', 'c')",
        "draft.commit()",
        "draft.discard()",
    ]:
        assert ADVICE in old(statement), statement
        assert (dump(store), contents(root)) == before, statement
    with Workspace.open(root, store=store) as ws:
        assert ws.verify().ok
        ws.resume("draft").commit()
        assert contents(root)["b"] == b"b"


def test_it_refuses_to_open_the_store_again(old, root, store):
    Workspace.open(root, store=store).close()
    assert "this store has format 2" in old("treehold.Workspace.open(sys.argv[2], store=sys.argv[3])")


def test_its_watcher_records_nothing_more(old, root, store):
    assert (
        old("ws = treehold.Workspace.open(sys.argv[2], store=sys.argv[3], watch='always'); ws.sync()") == "ok"
    )
    Workspace.open(root, store=store).close()
    before = dump(store)
    make(root, {"a": b"typed"})
    assert ADVICE in old("ws.sync()")
    old("ws.close()")
    assert dump(store) == before
    with Workspace.open(root, store=store) as ws:
        assert ws.diff("start").paths == ["a"]
        assert ws.verify().ok


@pytest.mark.parametrize("interruption", ["migrate()", "migrate(); os._exit(0)"])
def test_a_batch_that_the_migration_overtakes_is_rolled_back(old, root, store, interruption):
    migrate = [sys.executable, "-I", "-c", f"import treehold._store.store as s; s.Store({str(store)!r})"]
    program = f"""
import os, subprocess
migrate = lambda: subprocess.run({migrate!r}, check=True)
class Interrupted(treehold.LocalFileSystem):
    def exchange(self, *arguments):
        super().exchange(*arguments)
        {interruption}
ws = treehold.Workspace(Interrupted(sys.argv[2]), store=sys.argv[3])
ws.apply([treehold.Edit.write_text(name, "new") for name in "az"])
"""
    assert old(f"exec({program!r})") != "ok"
    assert "batches" in dump(store)
    with Workspace.open(root, store=store) as ws:
        assert ws.read_text("a") == "two"
        assert contents(root) == {"a": b"two"}
        assert ws.verify().ok
