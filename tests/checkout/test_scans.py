"""What it costs to find a checkout's changes, and that the short cuts miss none."""

import os
import random
import sys

import pytest

import treehold._checkout.checkout
from treehold import LocalFileSystem, Workspace
from treehold._posix import bulk_write

from support.processes import wait_until
from support.trees import commit_all, git, make, reasons, sh, snapshot

needs_feed = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a feed that misses nothing")

PROJECT = {
    ".gitignore": b"*.o\nout/\n",
    "a/.gitignore": b"*.tmp\n",
    "a/f": b"1",
    "a/b/f": b"2",
    "c/f": b"3",
    "c/tracked.o": b"4",
    ".venv/v": b"",
}


@pytest.fixture
def touched(monkeypatch):
    """List each file that is read in a checkout, and each directory that is listed there with a slash after it."""
    paths = []

    class Counting(LocalFileSystem):
        def read(self, path, offset, length):
            paths.append(path)
            return super().read(path, offset, length)

        def scan(self, path):
            paths.append(f"{path}/")
            return super().scan(path)

    def after_a_tick(directory, read=bulk_write.last_past_time_ns):
        first = read(directory)
        wait_until(lambda: read(directory) > first)
        return read(directory)

    monkeypatch.setattr(treehold._checkout.checkout, "LocalFileSystem", Counting)
    monkeypatch.setattr(bulk_write, "last_past_time_ns", after_a_tick)
    return paths


def in_the_project(paths):
    return sorted(path for path in paths if path.startswith(("a/", "c/")))


@pytest.fixture
def project(root):
    make(root, PROJECT)
    git(root, "init")
    git(root, "add", "-f", "c/tracked.o")
    commit_all(root)
    return root


def test_the_first_scan_reads_only_what_has_changed(project, ws, touched):
    tx = ws.begin()
    with tx.checkout(share=[".venv"]) as directory:
        touched.clear()
        (directory / "a/b/f").write_bytes(b"x")
    assert in_the_project(touched) == ["a/", "a/b/", "a/b/f", "c/"]
    assert tx.diff().paths == ["a/b/f"]


def test_what_the_fill_has_cached_gives_way_to_new_rules(project, ws, touched):
    tx = ws.begin()
    with tx.checkout() as directory:
        sh(directory, "printf '\\0' > a/b/x.tmp; printf '\\0' > c/x.tmp; echo y >> .git/info/exclude")
        sh(directory, "printf '\\0' > c/y")
    assert reasons(tx.status().skipped) == {"a/b/x.tmp": "ignored", "c/y": "ignored"}
    assert tx.diff().paths == ["c/x.tmp"]


@needs_feed
def test_with_a_feed_a_reused_checkout_is_not_walked(project, touched, steady_mounts):
    with Workspace.open(project, watch="always") as ws:
        with ws.transaction() as tx, tx.checkout(share=[".venv"]):
            pass
        touched.clear()
        tx = ws.begin()
        with tx.checkout(share=[".venv"]) as directory:
            (directory / "a/b/f").write_bytes(b"x")
        assert tx.diff().paths == ["a/b/f"]
        tx.discard()
    assert [path for path in in_the_project(touched) if path.endswith("/")] == []


COMMANDS = [
    "echo $N >> a/f",
    "mkdir -p n/m; echo $N > n/m/f",
    "rm -rf n",
    "mv a/b c/b$N",
    "mkdir -p out; printf '\\0' > out/$N",
    "rm -rf out",
    "printf '\\0' > c/$N.o",
    "echo $N > c/text.o",
    "git add -f c/*.o",
    "echo n/ >> .gitignore",
    "echo '*.o' > .gitignore",
    "echo c/ >> .git/info/exclude",
    "mkdir -p cache; echo '*' > cache/.gitignore; echo $N > cache/x",
    "ln c/f a/link; echo $N >> a/link",
    "ln c/f gone; echo $N >> gone; rm gone",
    "chmod 700 c",
    "git init -q a",
    "mkfifo fifo",
]


@needs_feed
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 4))))
def test_a_feed_finds_what_a_walk_does(project, seed):
    rng = random.Random(seed)
    with Workspace.open(project, watch="always") as fed, Workspace.open(project) as walking:
        for name in "xy":
            tx = fed.begin(name)
            with tx.checkout() as directory:
                assert {
                    path: value for path, value in snapshot(directory).items() if ".git/" not in path
                } == {path: value for path, value in snapshot(project).items() if ".git/" not in path}
                for number in range(12):
                    sh(directory, f"N={number}; ({rng.choice(COMMANDS)}) 2> /dev/null || true")
                    if rng.random() < 0.15:
                        tx.write_text("by_treehold", str(number))
                    if rng.random() < 0.1:
                        walking.compact()
                    found = tx.diff().patch(binary=True), tx.status().skipped
                    other = walking.resume(name)
                    assert (other.diff().patch(binary=True), other.status().skipped) == found
            tx.discard()
