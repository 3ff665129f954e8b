"""The migration from format 1 is all or nothing, wherever a fault strikes."""

import contextlib
import itertools
import random
import shutil
import sqlite3
from pathlib import Path

import pytest
from faults.calls import DEATH, FAULTS, HALT, Calls, Halt

from treehold import TreeholdError
from treehold._store.maintenance.verify import verify
from treehold._store.store import Store

from support.effort import IS_LONG
from support.processes import was_killed

RELEASED = Path(__file__).parents[1] / "released/format_1"


def dump(directory):
    with contextlib.closing(sqlite3.Connection(directory / "store.db")) as connection:
        return connection.execute("PRAGMA user_version").fetchall(), list(connection.iterdump())


@pytest.mark.parametrize("fault", [*FAULTS, HALT], ids=str)
def test_a_fault_at_any_call_of_the_migration(tmp_path, monkeypatch, fault):
    calls = Calls().install(monkeypatch)
    directories = (shutil.copytree(RELEASED, tmp_path / str(number)) for number in itertools.count())
    clean = next(directories)
    before = dump(clean)
    Store(str(clean)).close()
    after = dump(clean)
    first, *middle, last = range(1, len(calls.log) + 1)
    assert (calls.log[0], calls.log[-1]) == ("BEGIN IMMEDIATE", "COMMIT")

    sample = middle if IS_LONG else [middle[-1], *random.Random(fault.name).sample(middle, 4)]
    for point in [first, *sample, last]:
        directory = next(directories)

        def attempt(point=point, directory=directory):
            calls.arm((point, fault))
            Store(str(directory)).close()

        if fault is DEATH:
            assert was_killed(attempt)
        else:
            with contextlib.suppress(TreeholdError, KeyboardInterrupt, Halt):
                attempt()
            assert calls.struck
        calls.arm()
        assert dump(directory) in (before, after), point
        with contextlib.closing(Store(str(directory))) as store:
            assert verify(store).ok, point
        assert dump(directory) == after, point
