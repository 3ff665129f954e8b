"""A walk does not list a directory whose seal is intact, and still finds every change."""

import os
import random
import shutil
import threading
import time

import pytest

from treehold import Workspace
from treehold._checkout.scan import scan_checkout
from treehold._disk import seals
from treehold._posix import filesystem, seal_pool, syscalls

from support.filesystems import mounted
from support.processes import wait_until
from support.trees import make

PROJECT = {f"{directory}/f{n}": b"1" for directory in ("a", "a/b", "c", "d/e") for n in range(3)}


@pytest.fixture
def settle(tmp_path, monkeypatch):
    """Shrink the racy window to one tick of the disk's clock, and return a function that waits for the next."""
    clock = tmp_path / "clock"

    def now():
        # The kernel may stamp a file that has been examined with a finer clock, so this one is new.
        clock.unlink(missing_ok=True)
        clock.touch()
        return clock.stat().st_ctime_ns

    def wait_for_a_tick():
        start = time.time_ns()
        wait_until(lambda: now() > start + 10_000_000)

    monkeypatch.setattr(filesystem.LocalFileSystem, "settled_ns", lambda self: now() - 10_000_000)
    return wait_for_a_tick


@pytest.fixture
def listed(monkeypatch):
    """Collect the inode of each directory that this process lists through a descriptor."""
    inodes = set()

    def listdir(target, real=os.listdir):
        if isinstance(target, int):
            inodes.add(os.fstat(target).st_ino)
        return real(target)

    monkeypatch.setattr(os, "listdir", listdir)
    monkeypatch.setattr(syscalls, "keeps_directory_times", lambda fd: True)
    return inodes


@pytest.fixture
def worker_answers(monkeypatch):
    """Use two workers for any tree, and have the walk wait for them. Collect what they find intact."""
    answers = set()

    class FinishedThread(threading.Thread):
        def start(self):
            super().start()
            self.join()

    def run_job(worker, job, share, passed, intact, real=seal_pool._run_job):
        real(worker, job, share, passed, intact)
        answers.update(intact)

    monkeypatch.setattr(seals, "_LISTING_BYTES_PER_WORKER", 1)
    monkeypatch.setattr(seal_pool, "usable_cores", lambda: 3)
    monkeypatch.setattr(seal_pool, "Thread", FinishedThread)
    monkeypatch.setattr(seal_pool, "_run_job", run_job)
    return answers


def directories_with(root, inodes):
    return {os.path.relpath(path, root) for path, _, _ in os.walk(root) if os.stat(path).st_ino in inodes}


def test_only_the_directories_that_changed_are_listed(root, ws, settle, listed):
    make(root, PROJECT)
    settle()
    first = ws.checkpoint()
    make(root, {"c/f1": b"2", "d/e/new": b"1"})
    listed.clear()
    changed = ws.diff(first).paths
    inodes = set(listed)
    assert changed == ["c/f1", "d/e/new"]
    assert directories_with(root, inodes) - {"."} == {"c", "d", "d/e"}


def test_a_directory_that_was_too_new_is_sealed_by_a_later_walk(root, ws, settle, listed):
    make(root, PROJECT)
    settle()
    ws.checkpoint()
    (root / "c/brief").touch()
    (root / "c/brief").unlink()
    ws.checkpoint()
    settle()
    ws.checkpoint()
    listed.clear()
    ws.checkpoint()
    assert listed == set()


def test_a_new_name_is_seen_if_the_directory_gets_its_mtime_back(root, ws, settle):
    make(root, PROJECT)
    settle()
    first = ws.checkpoint()
    old = (root / "c").stat()
    make(root, {"c/new": b"1"})
    os.utime(root / "c", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert ws.diff(first).paths == ["c/new"]


def test_a_name_that_is_added_within_one_tick_of_a_walk_is_seen(tmp_path):
    # An empty directory has no file whose own racy `stat` would keep it from being sealed.
    with mounted(tmp_path / "coarse", "ramfs") as root, Workspace.open(root, store=":memory:") as ws:
        for n in range(100):
            (root / "d").mkdir()
            ws.checkpoint()
            (root / "d/new").write_bytes(b"%d" % n)
            assert ws.read_bytes("d/new", at=ws.checkpoint()) == b"%d" % n
            shutil.rmtree(root / "d")


def test_names_are_compared_on_a_disk_that_may_not_keep_the_times_of_directories(
    root, ws, settle, monkeypatch
):
    make(root, PROJECT)
    settle()
    monkeypatch.setattr(syscalls, "keeps_directory_times", lambda fd: False)
    first = ws.checkpoint()
    frozen = (root / "c").stat()
    make(root, {"c/new": b"1"})

    def fstat(fd, real=os.fstat):
        return frozen if os.path.samestat(real(fd), frozen) else real(fd)

    monkeypatch.setattr(os, "fstat", fstat)
    assert ws.diff(first).paths == ["c/new"]


def test_workers_answer_for_the_directories_that_are_unchanged(root, ws, settle, worker_answers):
    make(root, PROJECT)
    settle()
    first = ws.checkpoint()
    make(root, {"c/f1": b"2", "d/e/new": b"1"})
    assert ws.diff(first).paths == ["c/f1", "d/e/new"]
    assert worker_answers == {".", "a", "a/b"}


@pytest.mark.parametrize("program", ["raise SystemExit(1)", "import time; time.sleep(600)"])
def test_a_worker_that_is_dead_or_stuck_is_not_waited_for(root, ws, settle, monkeypatch, program):
    make(root, PROJECT)
    settle()
    first = ws.checkpoint()
    workers = []

    def start_worker(arguments, real=seal_pool.start_worker, **options):
        workers.append(real(["-c", program], **options))
        return workers[-1]

    monkeypatch.setattr(seals, "_LISTING_BYTES_PER_WORKER", 1)
    monkeypatch.setattr(seal_pool, "usable_cores", lambda: 2)
    monkeypatch.setattr(seal_pool, "start_worker", start_worker)
    make(root, {"d/e/f1": b"2"})
    assert ws.diff(first).paths == ["d/e/f1"]
    assert [worker.returncode is not None for worker in workers] == [True]


def test_a_sealed_directory_still_reports_its_hard_links(root, ws, settle):
    make(root, PROJECT)
    os.link(root / "c/f1", root.with_name("outside"))
    settle()
    ws.checkpoint()
    disk = ws._context.snapshotter.new_disk_cache()
    known_tree = ws._context.store.state.get().latest
    assert scan_checkout(ws._context.store, disk, known_tree, ["."], ()).hard_linked == ["c/f1"]


def change_at_random(rng, root):
    """Make one change, unless what it picked does not allow that."""
    directories = [
        root,
        *(path for path in sorted(root.rglob("*")) if path.is_dir() and not path.is_symlink()),
    ]
    path, other = (rng.choice(directories) / rng.choice(["a", "b", "f0", "f1", "é.log"]) for _ in range(2))
    old = path.parent.stat()
    actions = [
        lambda: path.is_symlink() or path.write_bytes(b"%d" % rng.randrange(10)),
        lambda: path.is_symlink() or path.write_bytes(b"%d" % rng.randrange(10)),
        path.mkdir,
        path.mkdir,
        path.unlink,
        lambda: shutil.rmtree(path),
        lambda: path.rename(other),
        lambda: path.symlink_to("a"),
        lambda: os.link(other, path, follow_symlinks=False),
        lambda: path.is_symlink() or path.chmod(rng.choice([0o700, 0o755])),
        lambda: (path.parent / ".gitignore").write_bytes(rng.choice([b"*.log\n", b"b\n", b"f*\n", b""])),
    ]
    try:
        rng.choice(actions)()
        os.utime(path.parent, ns=(old.st_atime_ns, old.st_mtime_ns))
    except OSError:
        pass


def compare_with_full_reads(root, settle, seed):
    rng = random.Random(seed)
    make(root, PROJECT)
    with (
        Workspace.open(root, store=":memory:") as quick,
        Workspace.open(root, store=":memory:", verify_contents=True) as thorough,
    ):
        for _ in range(25):
            for _ in range(rng.randrange(4)):
                change_at_random(rng, root)
            if rng.random() < 0.6:
                settle()
            assert quick._context.snapshotter.snapshot() == thorough._context.snapshotter.snapshot()


@pytest.mark.parametrize("seed", range(2))
def test_a_walk_equals_a_full_read_after_random_changes(root, settle, seed):
    compare_with_full_reads(root, settle, seed)


def test_a_walk_with_workers_equals_a_full_read_after_random_changes(root, settle, worker_answers):
    compare_with_full_reads(root, settle, seed=2)
    assert worker_answers


def test_a_walk_equals_a_full_read_under_a_coarse_clock(tmp_path, settle):
    with mounted(tmp_path / "coarse", "ramfs") as root:
        compare_with_full_reads(root, settle, seed=3)
