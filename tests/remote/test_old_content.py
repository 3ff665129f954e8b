"""A clone whose old content is on a remote that is away, or that has freed it."""

import os
import random
import time

import pytest

from treehold import Reason, Remote, UnavailableError, Workspace
from treehold._remote import access

from support.processes import cli
from support.trees import make, snapshot


@pytest.fixture
def lazy(ws, root, directory_url, clone):
    make(root, {"d/old": random.Random(0).randbytes(50_000), "a": b"1\n2\n3\n4\n5\n6\n", "b": b"b\n" * 9})
    ws.checkpoint()
    ws.remove("d", recursive=True)
    with ws.record(label="a turn") as turn:
        (root / "a").write_text("one\n2\n3\n4\n5\n6\n")
    (root / "a").write_text("one\n2\n3\n4\n5\nsix\n")
    with ws.record(step=turn):
        make(root, {"a": b"ONE\n2\n3\n4\n5\nsix\n", "c": b"b\n" * 8})
        (root / "b").unlink()
    ws.push(directory_url)
    # It is opened again, because a clone that stays open still has the blocks that it has downloaded.
    copy = clone(directory_url)
    copy.close()
    with Workspace.open(copy.root) as reopened:
        yield reopened


def free_old_content(ws, url):
    ws.checkpoint()
    ws.compact(keep_latest=1, keep_steps=0, keep_days=0)
    ws.push()
    assert Remote(url).gc(grace_hours=0).repacked


def test_status_and_log_work_while_the_remote_is_away(lazy, directory_url):
    os.rename(directory_url, directory_url + "-away")
    assert lazy.status().changes.paths == ["a", "b", "c"]
    for arguments in (["status"], ["log"], ["log", "--json"]):
        assert b"s2" in cli(lazy.root, *arguments).stdout
    before = snapshot(lazy.root)
    with pytest.raises(UnavailableError, match="old content that is still on the remote"):
        lazy.undo()
    assert snapshot(lazy.root) == before


def test_a_slow_failure_is_not_waited_for_again_at_once(lazy, requests, monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(access, "time", type("Clock", (), {"monotonic": lambda: now[0]}))

    def time_out(number, name):
        now[0] += 10
        raise UnavailableError("the line is dead.")

    requests.before = time_out
    for _ in range(3):
        with pytest.raises(UnavailableError, match="line is dead"):
            lazy.undo()
    assert len(requests.made) == 1
    requests.before = None
    now[0] += 10
    assert lazy.undo().reverted


def test_verify_notices_a_remote_that_is_away(lazy, directory_url, clone):
    full = clone(directory_url, full=True)
    assert lazy.verify().ok
    os.rename(directory_url, directory_url + "-away")
    (problem,) = lazy.verify().problems
    assert "there is no remote" in problem
    assert full.verify().ok


def test_verify_names_the_history_that_the_remote_has_freed(ws, lazy, directory_url):
    free_old_content(ws, directory_url)
    result = lazy.verify()
    assert (result.checkpoints, result.steps) == (("c1",), ("s1", "s2"))


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_clone_can_push_once_the_remote_has_freed_its_old_content(
    ws, lazy, directory_url, clone, tmp_path, is_elsewhere
):
    url = tmp_path / "elsewhere" if is_elsewhere else directory_url
    free_old_content(ws, directory_url)
    lazy.write_text("a", "mine")
    assert lazy.push(url, name="mine").lost_objects
    lazy.write_text("a", "mine again")
    lazy.push()
    assert Remote(url).verify().ok

    copy = clone(url, name="mine")
    assert snapshot(copy.root) == snapshot(lazy.root)
    copy.undo()
    assert copy.read_text("a") == "mine"
    assert [(item.path, item.reason) for item in copy.undo("s1").skipped] == [("d/old", Reason.UNRECOVERABLE)]
