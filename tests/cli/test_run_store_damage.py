"""A command under `treehold run` that harms the store itself."""

import shlex

import pytest

from treehold import store_for

from support.processes import TREEHOLD, cli
from support.trees import contents, make

HARMS = {
    "empty all": "for f in store.db*; do : > $f; done",
    "empty every file": "find . -type f -exec sh -c ': > \"$1\"' - {} ';'",
    "empty the database": ": > store.db",
    "empty the log": ": > store.db-wal",
    "empty the log and its index": ": > store.db-wal; : > store.db-shm",
    "delete all": "rm store.db*",
    "delete the database": "rm store.db",
    "delete the log": "rm store.db-wal",
    "replace the database": "cp store.db copy; mv copy store.db",
}


def run_in_store(root, script, *options, status):
    script = f"echo new > a; cd {shlex.quote(str(store_for(root)))} || exit 9; {script}"
    return cli(root, "-C", root, "run", *options, "--", "sh", "-c", script, status=status)


@pytest.fixture(autouse=True)
def _history(root, _scratch_home):
    make(root, {"a": b"old\n"})
    cli(root, "-C", root, "checkpoint")


@pytest.mark.sampled
@pytest.mark.parametrize("harm", HARMS)
def test_harm_to_the_store_is_reported_and_the_tree_is_left_alone(root, harm):
    done = run_in_store(root, HARMS[harm], status=1)
    assert b"the store is damaged" in done.stderr
    assert contents(root) == {"a": b"new\n"}


def test_harm_from_a_drafts_checkout_is_reported(root):
    done = run_in_store(root, HARMS["empty all"], "--draft", "d", status=1)
    assert b"the store is damaged" in done.stderr


def test_the_next_command_reports_an_emptied_store_too(root):
    run_in_store(root, HARMS["empty all"], status=1)
    assert b"the store is damaged" in cli(root, "-C", root, "undo", status=1).stderr


@pytest.mark.parametrize("first", ["true", HARMS["empty all"]])
def test_a_deleted_store_is_reported(root, first):
    done = run_in_store(root, f"{first}; rm -r {shlex.quote(str(store_for(root)))}", status=1)
    assert b"has been deleted or moved" in done.stderr


def test_an_emptied_log_index_is_built_again(root):
    run_in_store(root, ": > store.db-shm", status=0)
    cli(root, "-C", root, "undo")
    assert contents(root) == {"a": b"old\n"}


def test_a_compaction_by_the_command_is_no_damage(root):
    run_in_store(root, "cd /; " + shlex.join([*TREEHOLD, "-C", str(root), "compact"]), status=0)
    cli(root, "-C", root, "undo")
    assert contents(root) == {"a": b"old\n"}
