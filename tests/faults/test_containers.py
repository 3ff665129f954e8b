"""All or nothing on overlayfs and with bind-mounted files.

Errors and crashes strike on real mounts. The model of a loss of power has to move entries about by itself, which
those mounts refuse, so it runs on a backend that refuses what they do.
"""

import contextlib
import errno
import functools
import os
import random
import signal
from dataclasses import replace

import pytest
from faults.calls import DEATH, HALT, Calls, Disk
from faults.scenarios import BATCHES, Scenario
from faults.sweep import Sweep
from faults.trial import Broken

from treehold import Edit, LocalFileSystem
from treehold._fs.errors import os_error
from treehold._posix import overwrite
from treehold._writer import apply, gather, in_place

from support.containers import bind_mounted, in_image
from support.effort import IS_LONG
from support.processes import as_ordinary_user
from support.trees import DIRECTORY, make


def _nothing(*_):
    pass


def _link_and_checkpoint(root, ws):
    os.link(root / "one", root / "twin")
    ws.checkpoint()


DIRECTORIES = Scenario(
    "directories",
    lambda ws: ws.apply(
        [
            Edit.remove("gone", recursive=True),
            Edit.write_text("gone", "new"),
            Edit.move("pkg", "lib"),
            Edit.chmod("lib/deep", 0o700),
        ]
    ),
    tree={
        ".gitignore": b"*.bin\n",
        "gone/a": b"one",
        "pkg/a": b"two",
        "pkg/deep/x.bin": b"\0x",
        "pkg/deep": (DIRECTORY, 0o750),
    },
)
SWAPS = Scenario(
    "swaps",
    lambda ws: ws.apply(
        Edit.move(source, destination)
        for first, second in [("left", "right"), ("one", "other")]
        for source, destination in [(first, "spare"), (second, first), ("spare", second)]
    ),
    _link_and_checkpoint,
    tree={"left/a": b"left", "right/a": b"right", "one": b"one", "other": b"other"},
)
READ_ONLY = Scenario(
    "read-only",
    lambda ws: ws.move("pkg", "lib"),
    tree={"pkg/shut/a": b"one", "pkg/shut": (DIRECTORY, 0o555)},
)
FILES = {"a": b"one", "grows": b"short", "pkg/shrinks": b"a longer text"}
BOUND = ("grows", "pkg/shrinks")


def _record_writes(root, ws):
    with ws.record():
        make(root, {"a": b"two", "grows": b"", "pkg/shrinks": (b"no longer the same text", 0o444)})


WRITE = Scenario("write", lambda ws: ws.write_text("grows", "much longer now"), tree=FILES)
UNDO_WRITES = Scenario("undo", lambda ws: ws.undo(), _record_writes, reverse=lambda ws: ws.redo(), tree=FILES)


def on_overlay(scenario, **options):
    name = f"{scenario}-on-{'two-filesystems' if options else 'overlay'}"
    return replace(scenario, name=name, setting=functools.partial(in_image, **options))


@contextlib.contextmanager
def _with_bound_files(root):
    with bind_mounted(root, *BOUND):
        yield


ON_REAL_MOUNTS = [
    on_overlay(DIRECTORIES),
    on_overlay(SWAPS, upper_tmpfs="size=4m"),
    on_overlay(READ_ONLY),
    replace(WRITE, name="write-bound", setting=_with_bound_files),
    replace(UNDO_WRITES, name="undo-bound", setting=_with_bound_files),
]
USUAL_ON_OVERLAY = [on_overlay(scenario) for scenario in BATCHES]


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ON_REAL_MOUNTS + USUAL_ON_OVERLAY, ids=str)
def test_a_fault_at_any_call(sweep_of, scenario):
    sweep_of(scenario).fail(2 if scenario in ON_REAL_MOUNTS else 1)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ON_REAL_MOUNTS, ids=str)
def test_a_fault_at_any_call_of_recovery(sweep_of, scenario):
    sweep_of(scenario).fail_in_recovery(3)


def simulated(scenario):
    """Return the scenario on a backend that renames no directory which was there at the start, and no `BOUND` file."""
    lower_directories = set()

    class Container(Disk):
        def rename(self, source, destination):
            if source in BOUND:
                raise os_error(errno.EBUSY)
            if self.stat(source).inode in lower_directories:
                raise os_error(errno.EXDEV)
            LocalFileSystem.rename(self, source, destination)

        def _host_mount_points(self):
            return list(BOUND) if scenario.tree is FILES else []

    @contextlib.contextmanager
    def setting(root):
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(lower_directories.clear)
            for directory, _, _ in os.walk(root):
                # While it is open, its inode number is given to no other.
                fd = os.open(directory, os.O_RDONLY)
                cleanup.callback(os.close, fd)
                lower_directories.add(os.fstat(fd).st_ino)
            yield

    return replace(scenario, name=f"{scenario}-simulated", disk=Container, setting=setting)


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario", [simulated(each) for each in (DIRECTORIES, SWAPS, WRITE, UNDO_WRITES)], ids=str
)
def test_a_loss_of_power(sweep_of, monkeypatch, scenario):
    monkeypatch.setattr(
        overwrite, "_take_lease", _nothing
    )  # The model reads a file while it is being written.
    sweep = sweep_of(scenario)
    sweep.lose_power(20)
    sweep.lose_power_in_recovery(2)
    sweep.lose_power_in_rollback(3)


def test_a_loss_of_power_that_keeps_only_the_last_rename_of_a_gathering(sweep_of):
    sweep = sweep_of(simulated(DIRECTORIES))
    point = sweep.log.index("rename pkg/deep/x.bin") + 2
    with sweep.trial(point, power=True) as trial:
        trial.run((point, HALT))
        trial.lose_power("all but the last", random.Random(0))


def test_a_loss_of_power_in_a_second_recovery_of_a_bound_file(sweep_of, monkeypatch):
    monkeypatch.setattr(overwrite, "_take_lease", _nothing)
    sweep = sweep_of(simulated(WRITE))
    commit = max(point for point in sweep.points if sweep.log[point - 1].startswith("UPDATE batches"))
    with sweep.trial("twice stopped", power=True) as trial:
        trial.run((commit, HALT))
        trial.recover((2, HALT))  # The marker has been renamed, and not synced.
        trial.recover((3, HALT))
        assert "write grows" in trial.struck
        trial.lose_power("all but the last", random.Random(0))


@as_ordinary_user
def test_faults_in_a_read_only_directory_that_cannot_be_renamed(root):
    """Root would pass through it, and nobody else can mount."""
    signal.alarm(3600 if IS_LONG else 120)
    sweep = Sweep(simulated(READ_ONLY), Calls().install(pytest.MonkeyPatch()), root, root)
    sweep.fail(2)
    sweep.lose_power(20)


SABOTAGE = {
    "the sync of gathered directories": (
        gather,
        "sync_all",
        DIRECTORIES,
        lambda sweep: sweep.lose_power(None),
    ),
    "the marker of a move": (apply, "make_markers", SWAPS, lambda sweep: sweep.fail(None, [DEATH])),
    "putting back a half-written file": (
        in_place.InPlaceReplacement,
        "_is_mixture",
        WRITE,
        lambda sweep: sweep.fail(None, [DEATH]),
    ),
}


@pytest.mark.parametrize("safeguard", SABOTAGE)
def test_a_sweep_fails_without(sweep_of, monkeypatch, safeguard):
    owner, name, scenario, run = SABOTAGE[safeguard]
    monkeypatch.setattr(owner, name, _nothing)
    sweep = sweep_of(simulated(scenario))
    with pytest.raises(Broken, match=r"neither before nor after|history disagrees"):
        run(sweep)
