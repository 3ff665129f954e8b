"""Real disks that are full, that fold case, or whose clocks are coarse."""

import contextlib
import errno
import os
from dataclasses import replace

import pytest
from faults.calls import FoldingDisk
from faults.scenarios import APPLY, RECORDING, SCENARIOS, UNDO, Scenario

from treehold import ConflictError, Edit, Workspace

from support.filesystems import Watched, formatted, mounted, once
from support.trees import contents, make

PAGE = 4096
RECASING = Scenario(
    "recasing",
    lambda ws: ws.apply(
        [
            Edit.move("Readme", "README"),
            Edit.move("Dir", "dir"),
            Edit.write_text("dir/a", "new"),
            Edit.write_text("edited", "new"),
            Edit.remove("gone"),
            Edit.write_text("made/b", "new"),
        ]
    ),
    tree={"Readme": b"one", "Dir/a": b"two", "edited": b"three", "gone": b"four", "Twin": b"five"},
)


def _recase(root, ws):
    ws.checkpoint()
    (root / "Twin").unlink()
    (root / "gone").unlink()
    make(root, {"twin": b"five", "GONE/a": b"six", "edited": b"new"})


FOLDING = [RECASING, Scenario("restore", lambda ws: ws.restore("c1"), _recase, tree=RECASING.tree)]


@contextlib.contextmanager
def filled(disk, but):
    room = os.statvfs(disk)
    (disk / "filler").write_bytes(bytes(max(room.f_bavail * room.f_frsize - but, 0)))
    try:
        yield
    finally:
        (disk / "filler").unlink()


# A recording writes only to the store. A full disk under the tree would stop its command instead.
FULL_DISKS = [
    (scenario, full)
    for scenario in SCENARIOS
    for full in (["store"] if scenario is RECORDING else ["tree", "store", "both"])
]


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "full"), FULL_DISKS, ids=str)
def test_a_disk_that_fills_up_at_any_page(sweep_of, tmp_path, scenario, full):
    with mounted(tmp_path / "small", "tmpfs", "size=3m") as disk:
        disks = ["tree_disk", "store_disk"] if full == "both" else [f"{full}_disk"]
        sweep, errors = sweep_of(scenario, **dict.fromkeys(disks, disk)), []
        for pages in [0, *sweep.sample(range(1, 6 if full == "tree" else 60), 2, full)]:
            with sweep.trial(pages, "pages free") as trial:
                trial.ws.checkpoints()
                with filled(disk, but=pages * PAGE):
                    errors.append(trial.run(may_fail=True))
    assert {error.errno for error in errors if error} <= {errno.ENOSPC}
    assert errors[0] or scenario is not APPLY  # some need no room, or find it in the reserve


@pytest.mark.parametrize("scenario", FOLDING, ids=str)
def test_faults_on_exfat_which_folds_case_and_cannot_exchange(sweep_of, tmp_path, scenario):
    with formatted(tmp_path / "exfat", "mkfs.exfat", "exfat-fuse") as disk:
        make(disk, {"probe": b""})
        assert (disk / "PROBE").exists()
        sweep = sweep_of(scenario, tree_disk=disk)
        sweep.fail(1)
        sweep.fail_in_recovery(1)


def test_a_new_file_can_be_undone_on_a_disk_without_modes(tmp_path):
    with formatted(tmp_path / "exfat", "mkfs.exfat", "exfat-fuse") as root, Workspace.open(root) as ws:
        ws.write_text("a", "new")
        ws.undo()
        assert contents(root) == {}


@pytest.mark.parametrize("scenario", FOLDING, ids=str)
def test_faults_on_a_simulated_disk_that_folds_case(sweep_of, scenario):
    sweep = sweep_of(replace(scenario, disk=FoldingDisk))
    sweep.fail(2)
    sweep.fail_in_recovery(2)


@pytest.fixture
def coarse(tmp_path):
    """Small inodes have no room for fractions of a second, or for a time of birth."""
    with formatted(tmp_path / "coarse", "mkfs.ext4 -I 128", "ext4") as disk:
        make(disk, {"probe": b""})
        assert (disk / "probe").stat().st_ctime_ns % 10**9 == 0
        yield disk


@pytest.mark.parametrize("scenario", [APPLY, UNDO], ids=str)
def test_faults_under_a_coarse_clock(sweep_of, coarse, scenario):
    sweep = sweep_of(scenario, tree_disk=coarse)
    sweep.fail(1)
    sweep.lose_power(10)


def test_a_write_that_changes_no_stat_is_not_lost(coarse):
    root = coarse / "root"
    make(root, {"a": b"000"})
    filesystem = Watched(root)
    with Workspace(filesystem) as ws:
        for n in range(1, 20):
            checkpoint, mine = ws.checkpoint(), b"m%02d" % n
            make(root, {"a": b"%03d" % n})
            filesystem.before = once(
                lambda name, *_: name == "create", lambda mine=mine: make(root, {"a": mine})
            )
            with contextlib.suppress(ConflictError):
                ws.restore(checkpoint)
                ws.undo()
            assert contents(root) == {"a": mine}
