"""All or nothing, wherever a fault strikes."""

import os
import signal

import pytest
from faults.calls import FAULTS, SYNC_DISK, Calls
from faults.scenarios import APPLY, BATCHES, READ_ONLY, SCENARIOS, UNDO
from faults.sweep import Sweep

from treehold import Workspace
from treehold._posix import syscalls

from support.effort import IS_LONG
from support.processes import as_ordinary_user
from support.trees import make


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_a_fault_at_any_call(sweep_of, scenario):
    sweep_of(scenario).fail(3)


@pytest.mark.sampled
@pytest.mark.parametrize("scenario", BATCHES, ids=str)
def test_a_fault_at_any_call_of_recovery(sweep_of, scenario):
    sweep_of(scenario).fail_in_recovery(4)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_a_loss_of_power_at_any_call(sweep_of, scenario):
    sweep_of(scenario).lose_power(20)


@pytest.mark.sampled
@pytest.mark.parametrize("scenario", BATCHES, ids=str)
def test_a_loss_of_power_at_any_call_of_recovery(sweep_of, scenario):
    sweep_of(scenario).lose_power_in_recovery(2)


@pytest.mark.sampled
@pytest.mark.parametrize("scenario", BATCHES, ids=str)
def test_a_loss_of_power_at_any_call_of_a_rollback(sweep_of, scenario):
    sweep_of(scenario).lose_power_in_rollback(3)


@pytest.mark.parametrize("scenario", [APPLY, UNDO], ids=str)
def test_faults_in_a_batch_that_syncs_its_disk_once(sweep_of, scenario):
    sweep = sweep_of(scenario, as_large=True)
    for fault in FAULTS:
        with sweep.trial(SYNC_DISK, fault) as trial:
            trial.run((sweep.log.index(SYNC_DISK) + 1, fault))
            assert trial.struck
    sweep.fail(1)
    sweep.lose_power(20)


@pytest.mark.slow
@as_ordinary_user
def test_faults_in_read_only_directories(root):
    """Root would pass through them."""
    signal.alarm(3600 if IS_LONG else 120)
    sweep = Sweep(READ_ONLY, Calls().install(pytest.MonkeyPatch()), root, root)
    sweep.fail(2)
    sweep.fail_in_recovery(2)
    sweep.lose_power(30)
    sweep.lose_power_in_recovery(2)


@as_ordinary_user
def test_a_mode_that_shuts_us_out_is_synced(root):
    make(root, {"a": b"1"})
    synced = []
    pytest.MonkeyPatch().setattr(
        syscalls, "full_sync", lambda fd: synced.append(os.fstat(fd).st_mode & 0o777)
    )
    with Workspace.open(root) as ws:
        ws.chmod("a", 0o200)
    assert 0o200 in synced
