import contextlib
import errno
import mmap
import os
import queue
import random
import shutil
import subprocess
import threading

import pytest

from treehold import IncompleteScan, MemoryFileSystem, Notice, UnavailableError, Workspace
from treehold._disk import ignore_rules
from treehold._posix.feeds.watchfiles_feed import WatchfilesFeed

from support.filesystems import Watched, mounted
from support.processes import in_a_child, start, wait
from support.trees import commit_all, contents, effects, git, make, sh
from support.watching import (
    PATIENCE,
    FaultyFeedFileSystem,
    assert_up_to_date,
    in_background,
    linux_only,
    next_event,
)

pytestmark = linux_only


def opened(source, **options):
    """Open a watched workspace without the periodic rescan, which would hide what the feed misses."""
    return Workspace.open(source, **{"watch": "always", "poll_interval": 1000} | options)


@pytest.fixture
def ws(root):
    make(root, {".gitignore": b"deps/\n*.log\n", "a": b"1", "d/e/f": b"2", "deps/x": b"3"})
    with opened(root) as workspace:
        workspace.checkpoint()
        assert workspace.status().mounts[0].walks_because is None
        yield workspace


def test_an_exception_in_a_background_thread_fails_the_test():
    with pytest.raises(OSError, match=os.strerror(errno.EIO)), in_background(fail(errno.EIO)):
        pass


@pytest.mark.usefixtures("steady_mounts")
def test_a_checkpoint_scans_only_what_changed(root):
    make(root, {f"d{n}/f{m}": b"x" for n in range(20) for m in range(20)})
    with opened(filesystem := Watched(root)) as ws:
        ws.checkpoint()
        filesystem.calls.clear()
        make(root, {"d3/f4": b"y"})
        assert ws.checkpoint().summary.modified == 1
        assert (filesystem.paths("scan"), set(filesystem.paths("read"))) == ([], {"d3/f4"})
        assert len(filesystem.paths("stat")) < 60


def test_a_change_that_has_finished_is_in_the_checkpoint(root, ws):
    for n in range(150):
        make(root, {f"new{n % 5}/deep/f": b"%d" % n})
        assert ws.read_bytes(f"new{n % 5}/deep/f", at=ws.checkpoint()) == b"%d" % n


def watch_count():
    infos = (f"/proc/self/fdinfo/{fd}" for fd in os.listdir("/proc/self/fdinfo"))
    count = 0
    for info in infos:
        with contextlib.suppress(OSError), open(info) as file:
            count += file.read().count("inotify wd")
    return count


def test_ignored_directories_are_not_watched_and_a_changed_ignore_file_takes_effect(root, ws):
    before = watch_count()
    make(root, {".gitignore": b"d/\n"})
    assert_up_to_date(ws, root)
    assert watch_count() == before - 2 + 1
    make(root, {"deps/x": b"seen"})
    assert ws.read_bytes("deps/x", at=ws.checkpoint()) == b"seen"


def test_the_index_and_the_exclude_file_take_effect(root, ws):
    commit_all(root)
    for script in (
        "git add -f deps/x",
        "echo 4 > deps/x",
        "git rm -qf --cached deps/x",
        "echo n > .git/info/exclude; mkdir n; echo > n/f",
        ": > .git/info/exclude",
        "mv .git d/",
    ):
        ws.checkpoint()
        sh(root, script)
        assert_up_to_date(ws, root)


def test_a_checkpoint_reads_the_rules_of_a_repository_once(root, ws, monkeypatch):
    commit_all(root)
    ws.checkpoint()
    find_git_rules = ignore_rules.find_git_rules
    reads = []

    def counted(filesystem, directory):
        reads.append(threading.current_thread())
        return find_git_rules(filesystem, directory)

    monkeypatch.setattr(ignore_rules, "find_git_rules", counted)
    make(root, {"a": b"changed"})
    assert ws.checkpoint().summary.modified == 1
    assert reads.count(threading.current_thread()) == 1


def test_head_is_known_without_a_walk(root, ws):
    commit_all(root)
    checkpoint = ws.checkpoint()
    make(root, {"a": b"2"})
    git(root, "commit", "-am", "two")
    with pytest.raises(Exception, match="HEAD"):
        ws.restore(checkpoint)


@pytest.mark.parametrize(
    "script",
    [
        "ln a ../link; touch a | echo 2 >> ../link",
        "ln a d/link | echo 2 >> d/link",
        "mv d ../out | echo 2 > ../out/e/f; mkdir -p d/e | echo 3 > d/e/f",
        "mv d moved | echo 2 > moved/e/f",
        "mv d deps/ | mv deps/d back | echo 2 > back/e/f",
        "rm -r d; ln -s deps d | rm d; mkdir -p d/e | echo 2 > d/e/f",
        "chmod 700 . d a",
    ],
)
def test_blind_spots(root, ws, script):
    for part in script.split("|"):
        sh(root, part)
        assert_up_to_date(ws, root)


def test_a_file_that_was_made_without_a_name(root, ws):
    try:
        fd = os.open(root / "d", os.O_TMPFILE | os.O_WRONLY)
    except OSError:
        pytest.skip("this disk has no O_TMPFILE")
    directory = os.open(root / "d", os.O_RDONLY)
    os.link(f"/proc/self/fd/{fd}", "named", dst_dir_fd=directory)
    ws.checkpoint()
    os.write(fd, b"later")
    assert ws.read_bytes("d/named", at=ws.checkpoint()) == b"later"
    os.close(fd)
    os.close(directory)


def test_a_write_that_moves_no_timestamp_is_seen_and_stays_seen(root):
    make(root, {"f": b"000"})
    with opened(Watched(root, settled=True)) as ws, open(root / "f", "r+b") as file:
        with mmap.mmap(file.fileno(), 0) as mapping:
            mapping[:1] = b"1"
            ws.checkpoint()
            with Workspace(Watched(root, settled=True), verify_contents=True) as walker:
                walker.checkpoint()
            mapping[:1] = b"2"
        file.close()
        assert ws.read_bytes("f", at=ws.checkpoint()) == b"200"
    with Workspace(Watched(root, settled=True)) as walker:
        assert walker.read_bytes("f", at=walker.checkpoint()) == b"200"


@pytest.mark.parametrize(
    "lock_of",
    [lambda feed: feed._lock, lambda feed: feed._queue._instance.lock],
    ids=["ours", "the kernel's"],
)
def test_a_real_overflow_of_a_queue_means_a_walk_and_is_reported(root, lock_of):
    with open("/proc/sys/fs/inotify/max_queued_events") as setting:
        limit = int(setting.read())
    if limit > 100_000:
        pytest.skip("the kernel's queue is too long to fill quickly")
    make(root, {"0": b"", "1": b""})
    with opened(filesystem := FaultyFeedFileSystem(root)) as ws, ws.events() as events:
        with lock_of(filesystem.feed):
            for n in range(max(limit, 16384) + 1):
                os.utime(root / str(n % 2))
            make(root, {"made/meanwhile": b"1"})
        assert next_event(events, IncompleteScan).reason == "overflow"
        assert "made/meanwhile" in next_event(events).changes.paths
        make(root, {"made/meanwhile": b"2"})
        assert_up_to_date(ws, root)


def test_something_mounted_over_a_directory(root, ws):
    (root / "d/e/f").unlink()
    (root / "d/e").rmdir()
    with mounted(root / "d/e", "tmpfs"):
        ws.checkpoint()
        make(root, {"d/e/on-top": b"1"})
        assert_up_to_date(ws, root)
    assert_up_to_date(ws, root)


def test_a_forked_child_steals_nothing(root, ws):
    def child():
        make(root, {"by-child": b"1"})
        assert ws.exists("by-child", at=ws.checkpoint())
        ws.close()

    assert wait(start(child)) == 0
    make(root, {"a": b"after"})
    assert_up_to_date(ws, root)
    assert ws.status().mounts[0].walks_because is None


def test_a_root_that_goes_and_returns(root, ws):
    with ws.events() as events:
        root.rename(away := root.with_name("away"))
        with pytest.raises(UnavailableError):
            ws.checkpoint()
        make(away, {"a": b"meanwhile"})
        away.rename(root)
        ws.checkpoint()
        assert next_event(events).changes.paths == ["a"]
    root.rename(away)
    shutil.copytree(away, root)
    ws.accept_root()
    ws.checkpoint()
    make(root, {"d/e/f": b"in the new root"})
    assert_up_to_date(ws, root)


def test_what_another_handle_saw_earlier_is_not_believed(root, ws):
    """It saw a state that came and went between two of our scans, and stored that last."""

    def come_and_go(name, path, *_):
        if (name, path) == ("scan", "d/e"):
            make(root, {"a": b"1"})
            ws.checkpoint()

    with (
        Workspace(Watched(root, come_and_go), verify_contents=True) as other,
        ws._context.resources.watcher._lock,
    ):
        make(root, {"a": b"2"})
        assert other.read_bytes("a", at=other.checkpoint()) == b"2"
    assert ws.read_bytes("a", at=ws.checkpoint()) == b"1"


def fail(number):
    def call(*_, **__):
        raise OSError(number, os.strerror(number))

    return call


@pytest.mark.parametrize(
    ("target", "replacement", "why"),
    [
        ("inotify_simple.INotify.add_watch", fail(errno.ENOSPC), "no watches are left"),
        ("inotify_simple.INotify.__init__", fail(errno.EMFILE), "could not be started"),
        ("treehold._posix.syscalls.filesystem_type", lambda _: 0x6969, "network disk"),
        ("inotify_simple.INotify.read", lambda *_, **__: [], "self-test"),
    ],
)
@in_a_child
def test_an_untrusted_feed_means_a_walk_and_status_says_why(root, monkeypatch, target, replacement, why):
    monkeypatch.setattr(target, replacement)
    with opened(filesystem := FaultyFeedFileSystem(root)) as ws:
        ws.checkpoint()
        filesystem.drops_notices = True
        make(root, {"d/f": b"1"})
        assert ws.exists("d/f", at=ws.checkpoint())
        assert why in ws.status().mounts[0].walks_because


def test_the_feed_of_other_systems_gives_hints(root):
    class Elsewhere(Watched):
        def open_feed(self, notify):
            return WatchfilesFeed(self.host_roots[0], notify)

    make(root, {"d/f": b"1"})
    with opened(filesystem := Elsewhere(root)) as ws, ws.events() as events:
        filesystem.calls.clear()
        make(root, {"d/f": b"2"})
        assert effects(next_event(events).changes) == {"d/f": "modified"}
        assert not filesystem.paths("scan")
        ws.checkpoint()
        assert "d" in filesystem.paths("scan")
        assert "inotify" in ws.status().mounts[0].walks_because


def test_the_feed_of_other_systems_raises_if_it_cannot_start(root, monkeypatch):
    monkeypatch.setattr("watchfiles.watch", fail(errno.EMFILE))
    with pytest.raises(OSError) as raised:
        WatchfilesFeed(str(root), print)
    assert raised.value.errno == errno.EMFILE


def test_the_feed_of_other_systems_starts_again_after_a_failure_and_logs_nothing(root, monkeypatch, caplog):
    monkeypatch.setattr("treehold._posix.feeds.watchfiles_feed._RETRY_SECONDS", 0)
    caplog.set_level("DEBUG", "watchfiles")
    notices = queue.Queue()
    failures = [RuntimeError("the library has failed")]

    def notify(path, notice):
        if failures:
            raise failures.pop()
        notices.put((path, notice))

    with contextlib.closing(WatchfilesFeed(str(root), notify)) as feed:
        feed.watch(".")
        make(root, {"a": b"1"})
        assert notices.get(timeout=PATIENCE) == (".", Notice.LOST)
        make(root, {"b": b"1"})
        while notices.get(timeout=PATIENCE) != ("b", Notice.CHANGED):
            pass
    assert caplog.records == []


def test_a_backend_can_supply_a_feed():
    with Workspace(filesystem := MemoryFileSystem(), watch="always") as ws, ws.events() as events:
        filesystem.create("a", [b"1"], 0o644)
        assert next_event(events).changes.paths == ["a"]
        assert ws.status().mounts[0].walks_because is None


def test_the_periodic_rescan_finds_what_the_feed_missed_however_busy_it_is(root):
    make(root, {f"d/{n}": b"1" for n in range(9)})
    filesystem = FaultyFeedFileSystem(root)
    done = threading.Event()

    def chatter():
        while not done.wait(0.001):
            filesystem.notify("noise", Notice.CHANGED)

    with opened(filesystem, poll_interval=0.01, walk_cap=4) as ws, ws.events("d") as events:
        filesystem.drops_notices = True
        make(root, {"d/7": b"2"})
        with in_background(chatter, stop=done.set):
            assert next_event(events).changes.paths == ["d/7"]


@in_a_child
def test_only_a_feed_runs_in_the_background_and_closing_ends_it(root):
    before = set(threading.enumerate())
    for watch in ("never", "after-action", "always"):
        with Workspace.open(root, watch=watch) as ws:
            ws.write_text("a", watch)
            ws.checkpoint()
            assert bool(set(threading.enumerate()) - before) == (watch == "always")
    assert not set(threading.enumerate()) - before


def test_a_step_that_was_watched_half_way_is_undone_as_a_whole(root, ws):
    make(root, {"f": b"1\n2\n3\n4\n5\n"})
    with ws.record():
        for data in (b"", b"half", b"A\n2\n3\n4\n5\n"):
            make(root, {"f": data})
            ws.checkpoint()
    make(root, {"f": b"A\n2\n3\n4\nE\n"})
    ws.undo()
    assert contents(root)["f"] == b"1\n2\n3\n4\nE\n"


def disturb(rng, root):
    def pick():
        return root.joinpath(*rng.choices(["a", "b", "c", "x.log"], k=rng.randint(1, 3)))

    path = pick()
    outside = root.parent / "outside"
    choice = rng.random()
    with contextlib.suppress(OSError):
        if choice < 0.3:
            path.write_bytes(rng.choice([b"", b"1", b"2", b"\0"]))
        elif choice < 0.5:
            path.mkdir(parents=True)
        elif choice < 0.7:
            path.rename(pick())
        elif choice < 0.76:
            source, destination = rng.choice([(path, outside), (outside, path)])
            source.rename(destination)
        elif choice < 0.85:
            remove = shutil.rmtree if path.is_dir() else os.unlink
            remove(path)
        elif choice < 0.9:
            (path.parent / ".gitignore").write_bytes(rng.choice([b"", b"*.log\n", b"a/\n", b"b\n!c\n"]))
        elif choice < 0.94:
            path.symlink_to("nowhere/at/all")
        else:
            path.chmod(rng.choice([0o700, 0o755]))


@pytest.mark.parametrize("seed", range(8))
def test_a_storm_always_gives_the_checkpoint_of_a_fresh_read(root, seed):
    rng = random.Random(seed)
    filesystem = FaultyFeedFileSystem(root)
    done = threading.Event()

    def keep_making_checkpoints():
        while not done.is_set():
            ws.checkpoint()

    with opened(filesystem) as ws:
        ws.checkpoint()
        for round in range(25):
            done.clear()
            with contextlib.ExitStack() as threads:
                if round % 2:
                    threads.enter_context(in_background(keep_making_checkpoints, stop=done.set))
                filesystem.drops_notices = rng.random() < 0.15
                for _ in range(rng.choice([3, 30, 100])):
                    disturb(rng, root)
            if filesystem.drops_notices:
                filesystem.drops_notices = False
                filesystem.notify(".", Notice.LOST)
            assert_up_to_date(ws, root)


@pytest.mark.parametrize("how", ["link and unlink", "nameless elsewhere"])
@pytest.mark.parametrize("walks", [False, True])
def test_a_writer_that_opened_the_file_under_another_name(root, ws, how, walks):
    if how == "link and unlink":
        fd = os.open(root / "temporary", os.O_WRONLY | os.O_CREAT)
        os.link(root / "temporary", root / "d/final")
        os.unlink(root / "temporary")
    else:
        fd = os.open(root, os.O_TMPFILE | os.O_WRONLY)
        directory = os.open(root / "d", os.O_RDONLY)
        os.link(f"/proc/self/fd/{fd}", "final", dst_dir_fd=directory)
        os.close(directory)
    for data in (b"one", b"two"):
        if walks:
            ws._context.snapshotter.tracker.dirty_set.put(".", Notice.LOST)
        ws.checkpoint()
        os.write(fd, data)
    os.close(fd)
    assert ws.read_bytes("d/final", at=ws.checkpoint()) == b"onetwo"


def test_a_write_through_our_own_link_in_an_ignored_directory(root, ws):
    ws.hardlink("deps/link", "a")
    ws.checkpoint()
    sh(root, "echo 2 >> deps/link")
    assert ws.read_bytes("a", at=ws.checkpoint()) == b"12\n"


def test_a_file_that_is_bound_over_one_of_ours(root, ws, tmp_path):
    make(tmp_path, {"host": b"1"})
    make(root, {"d/my conf": b""})
    if subprocess.run(
        ["mount", "--bind", tmp_path / "host", root / "d/my conf"], capture_output=True
    ).returncode:
        pytest.skip("cannot bind a file here")
    try:
        for path, data in ((tmp_path / "host", b"2"), (root / "d/my conf", b"3")):
            ws.checkpoint()
            path.write_bytes(data)
            assert ws.read_bytes("d/my conf", at=ws.checkpoint()) == data
    finally:
        subprocess.run(["umount", "--lazy", root / "d/my conf"], check=True)


def test_a_restore_that_finds_a_missed_write_scans_again_and_saves_it(root):
    make(root, {"a": b"1", "b": b"1"})
    with opened(filesystem := FaultyFeedFileSystem(root)) as ws:
        first = ws.checkpoint()
        ws.write_bytes("a", b"2")
        ws.checkpoint()
        filesystem.drops_notices = True
        make(root, {"a": b"missed", "b": b"missed too"})
        ws.restore(first)
        assert contents(root) == {"a": b"1", "b": b"1"}
        ws.undo()
        assert contents(root) == {"a": b"missed", "b": b"missed too"}


@pytest.mark.parametrize(
    "script",
    [
        "ln a b; echo 2 >> b; rm b",
        "ln a b; echo 2 >> b; mv b d/c; rm d/c",
        "ln a b; echo 2 >> b; mv b deps/b",
        "ln a b; echo 2 >> b; echo new > c; mv c b",
        "mkdir copy; ln a copy/b; echo 2 >> copy/b; rm -r copy",
    ],
)
def test_a_write_through_a_link_that_came_and_went(root, ws, script):
    with ws._context.resources.watcher._lock:  # no scan in the background may see the link
        sh(root, script)
    assert ws.read_bytes("a", at=ws.checkpoint()) == b"12\n"


@pytest.mark.usefixtures("steady_mounts")
def test_saves_by_rename_and_removals_of_what_was_seen_cost_no_walk(root):
    make(root, {"a": b"1", "d/b": b"1"})
    with opened(filesystem := Watched(root)) as ws:
        ws.checkpoint()
        filesystem.calls.clear()
        for script in ("echo 2 > t; mv t a", "echo 3 > t; mv t a", "echo 1 > new", "rm new"):
            sh(root, script)
            assert len(ws.diff(ws.checkpoint().parent)) == 1
        ws.write_text("a", "4")
        ws.checkpoint()
        assert filesystem.paths("scan") == []
