"""The sweeps can fail: each test takes one safeguard away, and a sweep must notice."""

from dataclasses import replace

import pytest
from faults.calls import DEATH, EIO
from faults.power import Power
from faults.scenarios import CHECKPOINT, EDIT, MOVE_AFTER_EDIT
from faults.trial import Broken

from treehold import Edit
from treehold._store.database import Database
from treehold._store.tables.journal import JournalTable
from treehold._writer import apply, stage, writer

from support.effort import IS_LONG

TORN = "neither before nor after|history disagrees"
TWO_EDITS = replace(
    EDIT, run=lambda ws: ws.apply([Edit.write_text(path, "new") for path in ("edited", "pkg/a")])
)
MOVE_AND_EDIT = replace(
    EDIT, run=lambda ws: ws.apply([Edit.move("pkg", "lib"), Edit.write_text("lib/a", "new")])
)


def nothing(*_, **__):
    pass


def power(sweep):
    sweep.lose_power(None)


def errors(sweep):
    sweep.fail(None, [EIO])


def death(sweep):
    sweep.fail(None, [DEATH])


def rollback(sweep):
    sweep.lose_power_in_rollback(None)


def never_durable(self, *, durable=False, transaction=Database.transaction):
    return transaction(self)


def advance_without_syncing(self, batch, phase):
    self._database.execute("UPDATE batches SET phase = ? WHERE batch = ?", (phase.value, batch.id))


def forget_the_journal(self, layout, unavailable):
    """A reader would wait for ever if the batch were only left there."""
    self._store.journal.end(list(self._store.journal.phases()))


SABOTAGE = {
    "the sync of new files": (stage, "sync_all", nothing, EDIT, power, TORN),
    "the sync of directories": (apply, "sync_all", nothing, EDIT, power, TORN),
    "the sync of removals": (writer, "sync_all", nothing, EDIT, power, "temporary file"),
    "the sync between groups": (apply, "sync_groups", lambda all: [list(all)], MOVE_AND_EDIT, power, TORN),
    "the sync before a move": (
        writer.Writer,
        "_drop_finished_if_affected",
        nothing,
        MOVE_AFTER_EDIT,
        power,
        "temporary file",
    ),
    "the journal's durability": (
        JournalTable,
        "advance",
        advance_without_syncing,
        TWO_EDITS,
        power,
        TORN,
    ),
    "a checkpoint's durability": (Database, "transaction", never_durable, CHECKPOINT, power, "was told"),
    "the overwriting of a failed commit": (
        writer.Writer,
        "_overwrite_failed_commit",
        nothing,
        TWO_EDITS,
        rollback,
        TORN,
    ),
    "the check for an exchange": (
        apply.BatchApplier,
        "_is_still_staged",
        lambda *_: True,
        TWO_EDITS,
        death,
        TORN,
    ),
    "the rollback": (apply.BatchApplier, "_roll_back_action", nothing, TWO_EDITS, errors, "changed the tree"),
    "recovery": (writer.Writer, "recover", forget_the_journal, EDIT, death, "temporary file"),
}


@pytest.mark.sampled
@pytest.mark.parametrize("safeguard", SABOTAGE)
def test_a_sweep_fails_without(sweep_of, monkeypatch, safeguard):
    owner, name, broken, scenario, run, complaint = SABOTAGE[safeguard]
    monkeypatch.setattr(owner, name, broken)
    sweep = sweep_of(scenario)
    with pytest.raises(Broken, match=complaint):
        run(sweep)


@pytest.mark.skipif(not IS_LONG, reason="only with TREEHOLD_LONG=1")
@pytest.mark.parametrize("safeguard", SABOTAGE)
def test_the_same_sweep_passes_with(sweep_of, safeguard):
    *_, scenario, run, _ = SABOTAGE[safeguard]
    run(sweep_of(scenario))


def test_the_sweeps_notice_a_large_batch_whose_disk_is_not_synced(sweep_of, monkeypatch):
    monkeypatch.setattr(Power, "synced_disk", nothing)
    with pytest.raises(Broken, match=TORN):
        power(sweep_of(EDIT, as_large=True))
