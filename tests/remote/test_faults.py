"""Failing or killing a push, a pull and a gc at every request, and running them against each other.

Each sweep takes a seeded sample of the requests, or with TREEHOLD_LONG=1 every one.
"""

import contextlib
import functools
import itertools
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from treehold import ConflictError, Remote, UnavailableError, Workspace
from treehold._paths.names import is_temporary_name
from treehold._remote.files import packs
from treehold._store.tables.journal import JournalTable, Phase

from support.effort import IS_LONG
from support.processes import die, was_killed
from support.remotes import history_of, operate, was_killed_in_new_process
from support.trees import make, snapshot

FAULTS = ["fail before", "fail after", "kill"]


def noise(seed, size=20_000):
    return random.Random(seed).randbytes(size)


@pytest.fixture
def points(request):
    """Count requests without end, in strides of about some length. The test's name is the seed."""
    rng = random.Random(request.node.name)

    def count(stride):
        if "s3" in request.node.name:
            stride = max(stride * 2, 5)
        return itertools.count() if IS_LONG else itertools.count(rng.randrange(stride), stride)

    return count


@pytest.fixture
def is_cut_off(requests):
    """Run an operation with a fault at one request, and return whether it got as far as that."""

    def run(fault, last, *arguments):
        def strike(number, name):
            if number == last and fault == "kill":
                die()
            if number == last:
                raise UnavailableError("the line went dead.")

        requests.reset()
        setattr(requests, "before" if fault == "fail before" else "after", strike)
        try:
            if fault == "kill" and arguments[-1].startswith("s3:"):
                return was_killed_in_new_process(last, *arguments)
            if fault == "kill":
                return was_killed(lambda: operate(*arguments))
            operate(*arguments)
            assert len(requests.made) <= last
        except UnavailableError:
            return True
        finally:
            requests.reset()
        return False

    return run


@pytest.mark.parametrize("fault", FAULTS)
def test_a_push_is_all_or_nothing(ws, root, url, clone, is_cut_off, fault, points):
    ws.write_text("a", "first")
    ws.push(url)
    outcomes = set()
    for last in points(1 if fault == "fail after" else 3):
        old = snapshot(root), history_of(ws)
        ws.write_bytes(f"f{last}", noise(last))
        if not is_cut_off(fault, last, "push", root, url):
            break
        copy = clone(url)
        found = snapshot(copy.root), history_of(copy)
        assert found in (old, (snapshot(root), history_of(ws)))
        outcomes.add(found == old)

        Remote(url).gc(grace_hours=last % 2)
        ws.write_text("a", f"after {last}")
        ws.push()
        assert Remote(url).verify().ok
        copy.pull()
        assert (snapshot(copy.root), history_of(copy)) == (snapshot(root), history_of(ws))
    assert last >= 6
    if IS_LONG or (fault == "fail after" and not url.startswith("s3:")):
        assert outcomes == ({True} if fault == "fail before" else {True, False})


@pytest.mark.parametrize("fault", FAULTS[:2])
def test_a_first_push_can_be_repeated(url, clone, is_cut_off, tmp_path, fault, points):
    for last in points(4):
        root = tmp_path / f"root-{last}"
        make(root, {"a": noise(last)})
        if not is_cut_off(fault, last, "push", root, f"{url}/{last}"):
            break
        with Workspace.open(root) as ws:
            ws.push(f"{url}/{last}")
        assert snapshot(clone(f"{url}/{last}").root) == snapshot(root)
    assert last >= 8


@pytest.mark.parametrize("fault", FAULTS)
def test_a_pull_is_all_or_nothing(ws, root, url, clone, is_cut_off, fault, points):
    ws.write_text("a", "first")
    ws.push(url)
    copy = clone(url)
    for last in points(4):
        old = snapshot(copy.root), history_of(copy)
        ws.write_bytes(f"f{last}", noise(last, 200_000))
        ws.write_text("a", str(last))
        ws.push()
        if not is_cut_off(fault, last, "pull", copy.root, url):
            break
        assert (snapshot(copy.root), history_of(copy)) == old
        copy.pull()
        assert (snapshot(copy.root), history_of(copy)) == (snapshot(root), history_of(ws))
        assert copy.verify().ok
    assert last >= 5


@pytest.mark.parametrize("fault", ["fail before", "kill"])
def test_a_clone_can_be_repeated(ws, root, url, clone, is_cut_off, tmp_path, fault, points):
    ws.write_bytes("a", noise(1, 200_000))
    ws.push(url)
    for last in points(4):
        directory = tmp_path / f"copy-{last}"
        if not is_cut_off(fault, last, "clone", directory, url):
            break
        assert all(is_temporary_name(entry.name) for entry in directory.glob("*"))
        assert history_of(clone(url, directory)) == history_of(ws)
        assert snapshot(directory) == snapshot(root)
    assert last >= 8


@pytest.mark.parametrize("operation", ["clone", "pull"])
@pytest.mark.parametrize("phase", [Phase.APPLYING, Phase.COMMITTED])
def test_a_kill_while_the_files_are_written(ws, root, directory_url, clone, tmp_path, operation, phase):
    """It comes as the writer is about to note a phase: before any file is in place, or when all are."""
    directory = tmp_path / "copy"
    make(root, {"a": b"old", "d/b": b"old"})
    ws.push(directory_url)
    if operation == "pull":
        clone(directory_url, directory).close()
    ws.write_text("a", "new")
    ws.write_text("d/c", "new")
    ws.push()

    def killed():
        advance = JournalTable.advance
        JournalTable.advance = lambda self, batch, new: die() if new is phase else advance(self, batch, new)
        operate(operation, directory, directory_url)

    assert was_killed(killed)
    operate(operation, directory, directory_url)
    assert snapshot(directory) == snapshot(root)
    with Workspace.open(directory) as copy:
        assert history_of(copy) == history_of(ws)


def leave_garbage(ws, url, seed):
    """Give a remote a deleted name, old manifests, and a pack that is mostly unused."""
    ws.write_bytes("dropped", noise(seed))
    ws.write_text("kept", str(seed))
    ws.push(url, name="main")
    Remote(url).fork("main", "deleted")
    Remote(url).delete("deleted")
    ws.remove("dropped")
    ws.compact(keep_steps=0, keep_days=0)
    ws.push()


@pytest.mark.parametrize("fault", FAULTS[1:])
def test_a_gc_can_stop_anywhere(url, clone, is_cut_off, tmp_path, fault, points):
    for last in points(20):
        each_url = f"{url}/{last}"
        with Workspace.open(tmp_path / f"root-{last}") as ws:
            leave_garbage(ws, each_url, last)
            if not is_cut_off(fault, last, "gc", "", each_url):
                break
            assert Remote(each_url).verify().ok
            ws.write_bytes("dropped", noise(last))
            ws.push()
            Remote(each_url).gc(grace_hours=0)
            assert snapshot(clone(each_url).root) == snapshot(ws.root)
    assert last >= 25


@pytest.mark.parametrize("collects", [False, True])
def test_an_interrupted_upload_is_not_sent_again(ws, root, url, clone, requests, monkeypatch, collects):
    monkeypatch.setattr(packs, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(packs, "PACK_BYTES", 100_000)
    make(root, {f"d{number % 7}/f{number}": noise(number) for number in range(100)})
    uploads = itertools.count()

    def fail_one_upload(number, name):
        if name.startswith("write packs") and next(uploads) == 14:
            raise UnavailableError("the line went dead.")

    requests.before = fail_one_upload
    with pytest.raises(UnavailableError):
        ws.push(url)
    requests.reset()
    if collects:
        Remote(url).gc(grace_hours=0)
    assert (ws.push(url).bytes > 2_000_000) if collects else (ws.push(url).bytes < 700_000)
    assert Remote(url).verify().ok
    assert snapshot(clone(url).root) == snapshot(root)


def test_an_interrupted_download_is_not_fetched_again(ws, root, url, clone, requests, monkeypatch, tmp_path):
    monkeypatch.setattr(packs, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(packs, "PACK_BYTES", 100_000)
    make(root, {f"f{number}": noise(number) for number in range(100)})
    ws.push(url)

    requests.reset()
    clone(url)
    last = len(requests.made) - 1

    def fail_the_last_request(number, name):
        if number == last:
            raise UnavailableError("the line went dead.")

    requests.reset()
    requests.before = fail_the_last_request
    with pytest.raises(UnavailableError):
        clone(url, tmp_path / "copy")
    requests.reset()
    assert snapshot(clone(url, tmp_path / "copy").root) == snapshot(root)
    assert requests.received < 1_700_000  # Of 2 MB. What was still on its way is lost.


def test_of_eight_pushers_on_one_name_one_wins(ws, url, clone):
    ws.write_text("a", "base")
    ws.push(url)
    start = threading.Barrier(8)

    def race(workspace, name):
        workspace.write_text("a", workspace.root.name)
        start.wait()
        try:
            workspace.push(name=name)
        except ConflictError:
            return None
        return workspace.root.name

    for name in ("main", "main", "new") if IS_LONG else ("main", "new"):
        racers = [clone(url) for _ in range(8)]
        with ThreadPoolExecutor(8) as pool:
            (winner,) = filter(None, pool.map(race, racers, [name] * 8))
        assert clone(url, name=name).read_text("a") == winner
    Remote(url).gc(grace_hours=0)
    assert Remote(url).verify().ok


def interleave(requests, outer, inner, *, at):
    """Run `inner` whole, just before one of the requests of `outer`. Return False if there were fewer."""
    has_run = []

    def interrupt(number, name):
        if number == at:
            requests.before = None
            has_run.append(True)
            inner()

    requests.reset()
    requests.before = interrupt
    outer()
    requests.reset()
    return bool(has_run)


@pytest.mark.parametrize("outer", ["push", "gc"])
@pytest.mark.parametrize("name", ["main", "new"])
def test_a_gc_and_a_push_at_every_point_of_each_other(url, clone, requests, tmp_path, outer, name, points):
    """A new name shares the packs of the old one, which is deleted meanwhile."""
    for at in points(5 if outer == "push" else 24):
        each_url = f"{url}/{at}"
        with Workspace.open(tmp_path / f"root-{at}") as ws:
            leave_garbage(ws, each_url, 0)
            ws.write_bytes("dropped", noise(0))
            ws.write_bytes("new", noise(1))
            remote = Remote(each_url)

            def push(ws=ws, remote=remote):
                ws.push(name=name)
                if name == "new" and outer == "gc":
                    remote.delete("main")

            def collect(remote=remote):
                if name == "new" and outer == "push":
                    remote.delete("main")
                remote.gc(grace_hours=0)

            if not interleave(requests, *((push, collect) if outer == "push" else (collect, push)), at=at):
                break
            assert remote.verify().ok
            assert snapshot(clone(each_url, name=name).root) == snapshot(ws.root)
    assert at >= 6


def test_a_gc_spares_the_old_packs_of_a_slow_push(directory_url, clone, requests, tmp_path, points):
    """The packs are older than the grace period, and the manifest is not."""
    for at in points(2):
        url = f"{directory_url}/{at}"

        def collect(url=url):
            for pack in Path(url, "packs").iterdir():
                os.utime(pack, (0, 0))
            Remote(url).gc()

        with Workspace.open(tmp_path / f"root-{at}") as ws:
            ws.push(url)
            ws.write_bytes("new", noise(1))
            if not interleave(requests, ws.push, collect, at=at):
                break
            assert snapshot(clone(url).root) == snapshot(ws.root)
    assert at >= 6


def test_a_gc_that_deletes_late_spares_a_push_that_ended_meanwhile(
    directory_url, clone, requests, tmp_path, points
):
    """The gc runs up to its first deletion during the push, and deletes once the push has ended."""
    for at in points(2):
        url = f"{directory_url}/{at}"
        has_marked = threading.Event()
        has_pushed = threading.Event()
        with Workspace.open(tmp_path / f"root-{at}") as ws, ThreadPoolExecutor(1) as pool:
            leave_garbage(ws, url, 0)
            ws.write_bytes("new", noise(1))
            collections = []

            def hold_deletions(number, name, has_marked=has_marked, has_pushed=has_pushed):
                if name.startswith("delete"):
                    has_marked.set()
                    has_pushed.wait()

            def start_collecting(url=url, pool=pool, has_marked=has_marked, collections=collections):
                requests.before = hold_deletions
                collections.append(pool.submit(Remote(url).gc, grace_hours=0))
                collections[0].add_done_callback(lambda _: has_marked.set())
                has_marked.wait()

            try:
                if not interleave(requests, ws.push, start_collecting, at=at):
                    break
            finally:
                has_pushed.set()
            assert collections[0].result().files > 0
            assert Remote(url).verify().ok
            assert snapshot(clone(url).root) == snapshot(ws.root)
    assert at >= 6


def test_a_clone_survives_a_repack_at_every_point(directory_url, requests, tmp_path, points):
    for at in points(4):
        url = f"{directory_url}/{at}"
        copy = tmp_path / f"copy-{at}"
        with Workspace.open(tmp_path / f"root-{at}") as ws:
            leave_garbage(ws, url, 0)
            collect = functools.partial(Remote(url).gc, grace_hours=0)
            if not interleave(
                requests, lambda url=url, copy=copy: Workspace.clone(url, copy).close(), collect, at=at
            ):
                break
            assert snapshot(copy) == snapshot(ws.root)
    assert at >= 6


def test_pushers_and_collectors_running_freely(ws, url, clone):
    ws.write_bytes("base", noise(0))
    ws.push(url)
    is_done = threading.Event()

    def collect():
        while not is_done.is_set():
            with contextlib.suppress(ConflictError):
                Remote(url).gc(grace_hours=0)

    def work(workspace):
        for number in range(5 if IS_LONG else 3):
            workspace.write_bytes("a", noise(number % 2 + 1))
            workspace.compact(keep_steps=1, keep_days=0)
            with contextlib.suppress(ConflictError):  # With no grace period, collections can starve a push.
                workspace.push(name=workspace.root.name)

    workers = [clone(url, full=True) for _ in range(3)]
    with ThreadPoolExecutor(5) as pool:
        collectors = [pool.submit(collect) for _ in range(2)]
        try:
            list(pool.map(work, workers))
        finally:
            is_done.set()
        for collector in collectors:
            collector.result()
    assert Remote(url).verify().ok
    for workspace in workers:
        workspace.push(name=workspace.root.name)
        assert snapshot(clone(url, name=workspace.root.name).root) == snapshot(workspace.root)
