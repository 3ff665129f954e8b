"""Real SQLite databases go back with their side files, or not at all."""

import contextlib
import sqlite3
import subprocess
import sys

import pytest

from treehold import Reason, Workspace

from support.trees import contents, make, reasons

MODES = ["wal", "delete", "truncate", "persist"]
IGNORED = {"all ignored": b"app.db*\n", "side files ignored": b"app.db-*\n", "none ignored": b""}
FILL = "CREATE TABLE t (x); INSERT INTO t VALUES (1), (2);"
# The small cache makes SQLite write to the database before the commit, so a crash leaves a hot journal.
MIGRATE = """
DROP TABLE t; PRAGMA wal_checkpoint; CREATE TABLE u (x); PRAGMA cache_size = 1;
BEGIN; WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 99) INSERT INTO u SELECT zeroblob(4000) FROM n;
"""


def execute(root, mode, script, *, crash):
    ending = "os._exit(0)" if crash else "db.commit(); db.close()"
    program = (
        f"import os, sqlite3, sys; db = sqlite3.connect('app.db'); db.executescript(sys.argv[1]); {ending}"
    )
    subprocess.run(
        [sys.executable, "-c", program, f"PRAGMA journal_mode = {mode}; {script}"], cwd=root, check=True
    )


def rows(root):
    with contextlib.closing(sqlite3.connect(root / "app.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return db.execute("SELECT x FROM t").fetchall()


@pytest.mark.sampled
@pytest.mark.parametrize("ignored", IGNORED)
@pytest.mark.parametrize("crash_before", [False, True])
@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_a_migration_is_undone_whole(root, ws, mode, crash, crash_before, ignored):
    make(root, {".gitignore": IGNORED[ignored]})
    execute(root, mode, FILL, crash=crash_before)
    before = contents(root)
    with ws.record(protect=True):
        execute(root, mode, MIGRATE, crash=crash)
    assert ws.undo().skipped == ()
    assert contents(root) == before
    assert rows(root) == [(1,), (2,)]


@pytest.mark.parametrize("ignored", ["all ignored", "side files ignored"])
def test_a_log_that_was_written_later_keeps_the_database_as_it_is(root, ws, ignored):
    make(root, {".gitignore": IGNORED[ignored]})
    execute(root, "wal", FILL, crash=False)
    with ws.record(protect=True) as step:
        execute(root, "wal", "DELETE FROM t;", crash=False)
    execute(root, "wal", "INSERT INTO t VALUES (3);", crash=True)
    later = contents(root)
    assert reasons(ws.undo().skipped) == {"app.db": Reason.DATABASE, "app.db-wal": Reason.CHANGED_SINCE}
    assert contents(root) == later

    ws.restore(f"{step}^", paths="app.db")
    assert not (root / "app.db-wal").exists()
    ws.undo()
    assert contents(root) == later
    ws.restore(f"{step}^", paths="app.db")
    assert rows(root) == [(1,), (2,)]


def test_a_log_that_was_not_saved_keeps_a_covered_database_as_it_is(root):
    make(root, {".gitignore": b"app.db-*\n"})
    execute(root, "wal", FILL, crash=True)
    with Workspace.open(root, protect=0) as ws:
        with ws.record(protect=True):
            execute(root, "wal", MIGRATE, crash=True)
        after = contents(root)
        assert reasons(ws.undo().skipped)["app.db"] is Reason.DATABASE
    assert contents(root) == after


def test_naming_one_file_takes_the_others_along(root, ws):
    make(root, {".gitignore": b"app.db*\n"})
    execute(root, "wal", FILL, crash=False)
    with ws.record(protect=True):
        execute(root, "wal", MIGRATE, crash=True)
    ws.undo(paths="app.db")
    assert rows(root) == [(1,), (2,)]


@pytest.mark.parametrize("ignored", ["all ignored", "side files ignored"])
@pytest.mark.parametrize("damage", ["written", "deleted"])
def test_a_database_whose_log_alone_has_changed_is_restored_by_its_name(root, ws, ignored, damage):
    make(root, {".gitignore": IGNORED[ignored]})
    execute(root, "wal", FILL, crash=True)
    with ws.record(protect=True) as step:
        if damage == "written":
            execute(root, "wal", "DELETE FROM t;", crash=True)
        else:
            (root / "app.db-wal").unlink()
            (root / "app.db-shm").unlink()
    ws.restore(f"{step}^", paths="app.db")
    assert rows(root) == [(1,), (2,)]


def test_restoring_a_checkpoint_removes_a_newer_log(root, ws):
    make(root, {".gitignore": b"app.db-*\n"})
    execute(root, "wal", FILL, crash=False)
    checkpoint = ws.checkpoint()
    execute(root, "wal", MIGRATE, crash=True)
    ws.restore(checkpoint)
    assert rows(root) == [(1,), (2,)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open")
def test_a_database_that_a_program_has_open_is_left(root, ws):
    make(root, {".gitignore": b"app.db*\n"})
    execute(root, "delete", FILL, crash=False)
    with ws.record(protect=True) as step:
        execute(root, "delete", "DELETE FROM t;", crash=False)
    with contextlib.closing(sqlite3.connect(root / "app.db")):
        assert reasons(ws.undo().skipped) == {"app.db": Reason.IN_USE}
        assert reasons(ws.restore(f"{step}^", paths="app.db").skipped) == {"app.db": Reason.IN_USE}
    assert rows(root) == []
    ws.undo()
    assert rows(root) == [(1,), (2,)]


def test_the_budget_takes_all_of_a_database_or_none(root):
    make(root, {".gitignore": b"app.db*\n"})
    execute(root, "wal", FILL, crash=True)
    with Workspace.open(root, protect=(root / "app.db").stat().st_size + 1) as ws:
        ws.checkpoint()
        assert ws.status().protection.files == 0
