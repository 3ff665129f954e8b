"""What a push sends, and what a clone then has."""

import asyncio
import os
import random
import shutil
import time

import pytest

from treehold import (
    AsyncRemote,
    AsyncWorkspace,
    ConflictError,
    CorruptStoreError,
    ExistsError,
    LocalFileSystem,
    MemoryFileSystem,
    Reason,
    Remote,
    RevisionNotFoundError,
    UnavailableError,
    Workspace,
    store_for,
)
from treehold._store.tables.history_rows import KEY_COLUMNS
from treehold.tools import Toolbox

from support.effort import IS_LONG
from support.remotes import files_of, history_of, wide_directory
from support.trees import DIRECTORY, Link, empty_repository, git, make, sh, snapshot, sql


def noise(seed, size):
    return random.Random(seed).randbytes(size)


@pytest.mark.parametrize("is_empty", [True, False])
def test_a_clone_has_every_kind_of_entry(ws, root, url, clone, tmp_path, is_empty):
    files = {
        "a.txt": b"text\n",
        "empty": b"",
        "same as a.txt": (b"text\n", 0o666),
        "closed/inner/file": b"in a read-only directory",
        "run.sh": (b"#!/bin/sh\n", 0o755),
        "private": (b"mine", 0o600),
        "deep/er/still/file": b"x",
        "nothing/here": DIRECTORY,
        "closed": (DIRECTORY, 0o555),
        "link": Link("a.txt"),
        "dangling": Link("/nowhere"),
        "medium.bin": noise(1, 300_000),
        "large.bin": noise(2, 5 << 20 if IS_LONG else 2_200_000),
        "zeros.bin": bytes(3 << 20),
        os.fsdecode(b"latin-\xe9"): b"not UTF-8",
        **wide_directory(450),
    }
    make(root, files)
    ws.push(url)
    make(tmp_path / "copy", {} if is_empty else {"a.txt": b"text\n"})
    copy = clone(url, tmp_path / "copy")
    assert snapshot(copy.root) == snapshot(root)
    assert copy.verify().ok
    assert not copy.push().changed
    assert copy.history() == []
    assert Remote(url).verify().ok


def test_undo_redo_and_blame_go_on(ws, root, url, clone):
    make(root, {"a": b"one\n"})
    ws.checkpoint("start")
    ws.acting(author="ann").append_text("a", "two\n")
    with ws.record(author="bob", label="a command"):
        sh(root, "echo three >> a; mkdir d; echo new > d/b")
    ws.append_text("a", "four\n")
    ws.undo()
    ws.push(url)

    copy = clone(url)
    assert history_of(copy) == history_of(ws)
    assert [line.author for line in copy.blame("a")] == [None, "ann", "bob"]
    copy.redo()
    assert (copy.root / "a").read_text() == "one\ntwo\nthree\nfour\n"
    copy.undo()
    assert [step.author for step in copy.undo().reverted] == ["bob"]
    assert snapshot(copy.root) == {"a": (b"one\ntwo\n", 0o644)}
    copy.restore("start")
    assert (copy.root / "a").read_text() == "one\n"


def test_drafts_go_on_without_the_remote(ws, root, directory_url, clone):
    make(root, {"a": b"1\n2\n3\n4\n5\n"})
    ws.begin("idea").replace("a", "1", "one")
    ws.replace("a", "5", "five")
    unnamed = ws.begin()
    unnamed.write_text("scratch", "ends with its process")
    ws.push(directory_url)

    copy = clone(directory_url)
    shutil.rmtree(directory_url)
    assert [draft.name for draft in copy.transactions()] == ["idea"]
    copy.resume("idea").commit()
    assert snapshot(copy.root) == {"a": (b"one\n2\n3\n4\nfive\n", 0o644)}


def test_a_drafts_steps_go_on(ws, root, url, clone):
    make(root, {"a": b"one\n"})
    committed = ws.begin("committed")
    committed.acting(author="ann").append_text("a", "two\n")
    ws.push(url)
    follower = clone(url)
    committed.commit()
    draft = ws.begin("open")
    draft.acting(author="bob").append_text("a", "three\n")
    draft.append_text("a", "four\n")
    draft.fork("forked")
    ws.push()
    follower.pull()

    for copy in (clone(url), follower):
        assert copy.blame("a") == ws.blame("a")
        for name in ("open", "forked"):
            resumed = copy.resume(name)
            assert [step.id for step in resumed.steps()] == [step.id for step in draft.steps()]
            resumed.undo()
            assert [line.author for line in resumed.blame("a")] == [None, "ann", "bob"]
            resumed.undo()
            assert resumed.read_text("a") == "one\ntwo\n"
        assert copy.verify().ok


def test_every_table_of_a_store_is_either_pushed_or_meant_to_stay(ws, root):
    staying = {"objects", "blocks", "mounts", "fingerprints", "places", "touched", "batches", "intervals"}
    staying |= {"record_paths", "checkouts", "discarded", "sqlite_sequence"}
    tables = {name for (name,) in sql(root, "SELECT name FROM sqlite_master WHERE type = 'table'")}
    assert {name for name in tables - staying if not name.startswith("remote")} == KEY_COLUMNS.keys()


def test_a_conversation_goes_on(ws, root, url, clone):
    make(root, {"AGENTS.md": b"Be brief.\n" * 1000, "sub/AGENTS.md": b"Use tabs.\n", "sub/a": b""})
    conversation = ws.conversation("chat")
    baseline = conversation.baseline()
    conversation.at(3)
    conversation.touch("sub/a")
    assert "Use tabs" in conversation.update()
    ws.push(url)

    resumed = clone(url).conversation("chat")
    assert resumed.message == 3
    assert resumed.baseline() == baseline
    resumed.touch("sub/a")
    assert not resumed.update()


def test_old_content_is_fetched_when_it_is_needed(ws, root, url, clone, requests):
    ws.write_bytes("big", noise(1, 1_000_000))
    ws.push(url)
    ws.write_bytes("big", b"small")
    ws.push()

    requests.reset()
    copy = clone(url)
    assert copy.verify().ok
    copy.compact()
    assert requests.received < 50_000
    copy.close()
    with Workspace.open(copy.root) as reopened:
        reopened.undo()
        assert (copy.root / "big").read_bytes() == noise(1, 1_000_000)


def test_a_remote_that_is_away_is_named_and_nothing_is_written(ws, directory_url, clone):
    ws.write_bytes("a", b"old")
    ws.write_bytes("a", b"new")
    ws.checkpoint()
    ws.write_bytes("b", b"later")
    ws.push(directory_url)
    directory = clone(directory_url).root
    os.rename(directory_url, directory_url + "-away")

    with Workspace.open(directory) as copy:
        copy.checkpoint()
        with pytest.raises(UnavailableError, match="old content that is still on the remote"):
            copy.undo("s2")
        assert (directory / "a").read_bytes() == b"new"
        os.rename(directory_url + "-away", directory_url)
        copy.undo("s2")
        assert (directory / "a").read_bytes() == b"old"


def test_a_full_clone_outlives_its_workspace_on_the_remote(ws, url, clone):
    ws.write_bytes("a", b"old")
    ws.write_bytes("a", b"new")
    ws.push(url)
    lazy = clone(url)
    full = clone(url, full=True)
    lazy.close()
    Remote(url).delete("main")
    Remote(url).gc(grace_hours=0)

    full.undo()
    assert (full.root / "a").read_bytes() == b"old"
    with Workspace.open(lazy.root) as reopened, pytest.raises(CorruptStoreError, match="no longer there"):
        reopened.read_bytes("a", at="s1")


def test_a_clone_can_be_pushed_to_another_remote(ws, url, clone, tmp_path):
    ws.write_bytes("a", b"old")
    ws.write_bytes("a", b"new")
    ws.push(url)
    clone(url).push(tmp_path / "other")
    assert clone(tmp_path / "other").read_bytes("a", at="s1") == b"old"


def test_only_what_the_directory_lacks_is_fetched(ws, root, url, clone, requests, tmp_path):
    make(root, {f"f{number}": noise(number, 90_000) for number in range(40)})
    make(root, {"changed": b"old", "gone/file": b"deleted later"})
    image = tmp_path / "image"
    shutil.copytree(root, image)
    make(image, {"extra": b"only in the image"})
    ws.checkpoint()
    ws.push(url)
    ws.write_bytes("changed", b"new")
    ws.remove("gone", recursive=True)
    ws.push()

    requests.reset()
    clone(url, image)
    assert snapshot(image) == snapshot(root) | {"extra": (b"only in the image", 0o644)}
    assert requests.received < 50_000


@pytest.mark.parametrize("unsaved", [{"a": b"my work"}, {"a/inner": b"my work"}, {"d": b"my work"}])
def test_unsaved_work_is_never_overwritten(ws, root, directory_url, clone, tmp_path, unsaved):
    make(root, {"a": b"pushed", "b": b"other", "d/c": b"third"})
    ws.push(directory_url)
    target = tmp_path / "target"
    make(target, unsaved)
    before = snapshot(target)

    with pytest.raises(ConflictError, match="Nothing was written"):
        clone(directory_url, target)
    assert snapshot(target) == before
    shutil.move(target / next(iter(unsaved))[0], tmp_path / "moved-away")
    clone(directory_url, target)
    assert snapshot(target) == snapshot(root)


def test_an_unsaved_file_that_is_ignored_here_is_not_overwritten(ws, root, directory_url, clone, tmp_path):
    make(root, {"data/a": b"pushed"})
    ws.push(directory_url)
    make(tmp_path / "target", {"data/a": b"my work"})
    with pytest.raises(ConflictError):
        clone(directory_url, tmp_path / "target", ignore=["data"])
    assert (tmp_path / "target/data/a").read_bytes() == b"my work"


def test_a_history_is_not_replaced(ws, directory_url, clone, tmp_path):
    ws.write_text("a", "pushed")
    ws.push(directory_url)
    with Workspace.open(tmp_path / "other") as other:
        other.write_text("b", "mine")
        with pytest.raises(ExistsError, match="history already"):
            clone(directory_url, other.root)
        assert len(other.steps()) == 1


def test_a_clone_at_a_revision_can_come_forward_again(ws, url, clone, tmp_path):
    ws.write_text("a", "old")
    ws.checkpoint("then")
    ws.write_text("a", "new")
    ws.push(url)

    copy = clone(url, at="then")
    assert (copy.root / "a").read_text() == "old"
    copy.undo()
    assert (copy.root / "a").read_text() == "new"
    with pytest.raises(RevisionNotFoundError):
        clone(url, tmp_path / "wrong", at="never")
    assert not (tmp_path / "wrong").exists()
    assert not store_for(tmp_path / "wrong").exists()


def test_git_is_not_pushed_but_its_head_is_noted(ws, root, url, clone):
    make(root, empty_repository() | {".git/refs/heads/main": b"ab" * 20 + b"\n", "a": b"a"})
    ws.push(url)
    copy = clone(url)
    assert list(snapshot(copy.root)) == ["a"]
    copy.push()
    (repository,) = Remote(url).info().repositories
    assert (repository.path, repository.branch, repository.commit) == (".", "main", "ab" * 20)


def test_ignored_files_that_git_tracks_are_not_lost_on_the_way(ws, root, directory_url, clone):
    make(root, {".gitignore": b"build/\n*.bin\n", "build/keep [1]": b"kept", "a.bin": b"\0"})
    git(root, "init")
    git(root, "add", "--force", ".")
    ws.push(directory_url)
    first = clone(directory_url)
    make(first.root, {"build/output": b"ignored"})
    first.write_text("b", "")
    first.push()
    assert set(snapshot(clone(directory_url).root)) == {".gitignore", "build", "build/keep [1]", "a.bin", "b"}


@pytest.mark.parametrize("is_empty", [True, False])
def test_a_file_that_came_with_a_key_is_not_passed_on_without_one(
    ws, root, directory_url, clone, tmp_path, is_empty
):
    make(root, {".gitignore": b".env\n", ".env": b"SECRET"})
    ws.push(directory_url, key="key")
    make(tmp_path / "copy", {} if is_empty else {"other": b""})
    copy = clone(directory_url, tmp_path / "copy", key="key")
    copy.write_text("a", "")
    copy.push(tmp_path / "plain")
    with pytest.raises(UnavailableError):
        clone(tmp_path / "plain").read_bytes(".env", at="s1")


def test_the_options_that_say_what_is_saved_come_along(root, directory_url, clone):
    make(root, {".gitignore": b"*.log\n", "kept.log": b"\0", "a": b"a"})
    with Workspace.open(root, unignore=["kept.log"]) as ws:
        ws.push(directory_url)
    assert clone(directory_url).push(name="again").skipped == ()


def test_trees_do_not_depend_on_the_machine(tmp_path, directory_url):
    for name in ("one", "two"):
        make(tmp_path / name, {".gitignore": b"*.o\n", "d/a.o": b"\0", "d/a.c": b"int a;"})
    with Workspace.open(tmp_path / "one") as one, Workspace.open(tmp_path / "two") as two:
        assert one.push(directory_url).objects > 0
        assert two.push(directory_url, overwrite=True).objects == 0


def test_a_loss_is_still_reported_in_a_clone(ws, root, directory_url, clone):
    make(root, {".gitignore": b"*.bin\n", "model.bin": b"\0old"})
    with ws.record():
        sh(root, r"printf '\0new' > model.bin; touch -d 2001-01-01 model.bin; echo a > a")
    ws.push(directory_url)
    there = clone(directory_url).undo()
    assert there.skipped == ws.undo().skipped
    assert [item.reason for item in there.skipped] == [Reason.UNRECOVERABLE]


def test_compacted_history_leaves_the_remote(ws, url, clone):
    for number in range(40):
        ws.write_text("a", f"{number}\n")
    ws.push(url)
    ws.compact(keep_steps=2, keep_days=0)
    ws.push()
    copy = clone(url)
    assert history_of(copy) == history_of(ws)
    assert copy.write_text("b", "").step.id == "s41"


@pytest.mark.parametrize("recording", ["paths", "off"])
def test_content_that_history_does_not_keep_is_not_pushed(root, directory_url, clone, recording):
    with Workspace.open(root, recording=recording) as ws:
        ws.write_bytes("a", noise(1, 50_000))
        ws.write_text("a", "new")
        assert ws.push(directory_url).bytes < 5000
        copy = clone(directory_url, full=True)
        assert history_of(copy) == history_of(ws)
    assert Remote(directory_url).verify().ok


def test_mounts_and_other_backends_become_one_directory(root, directory_url, clone):
    with Workspace.open({".": root, "scratch": MemoryFileSystem()}) as ws:
        ws.write_text("a", "on the disk")
        ws.write_text("scratch/b", "in memory")
        ws.push(directory_url)
    copy = clone(directory_url)
    assert (copy.root / "scratch/b").read_text() == "in memory"
    copy.undo()
    assert not (copy.root / "scratch/b").exists()


def test_a_push_during_a_recording_has_the_step_so_far(ws, root, directory_url, clone):
    with ws.record():
        (root / "early").touch()
        ws.push(directory_url)
        (root / "late").touch()
    copy = clone(directory_url)
    assert [change.path for change in copy.undo(dry_run=True)] == ["early"]
    ws.push()
    copy.pull()
    copy.undo("s1")
    assert snapshot(copy.root) == {}


def test_the_next_scan_does_not_read_a_clone_again(ws, root, directory_url, clone, monkeypatch):
    make(root, {"d/a": b"a", "d/e/b": b"b"})
    ws.push(directory_url)
    monkeypatch.setattr(LocalFileSystem, "settled_ns", lambda self: time.time_ns())
    copy = clone(directory_url)
    paths = []

    def noting_read(self, path, *rest, read=LocalFileSystem.read):
        paths.append(path)
        return read(self, path, *rest)

    monkeypatch.setattr(LocalFileSystem, "read", noting_read)
    (copy.root / "d/a").write_bytes(b"changed")
    assert not copy.push(name="again").skipped
    assert "d/e/b" not in paths
    assert clone(directory_url, name="again").read_bytes("d/a") == b"changed"


def test_an_unchanged_workspace_writes_nothing(ws, url):
    ws.write_text("a", "a")
    assert ws.push(url).changed
    before = files_of(url)
    assert not ws.push().changed
    assert files_of(url) == before


def test_progress_is_reported(root, directory_url, clone):
    make(root, {"a": b"a", "b": b"b"})
    reports = []
    with Workspace.open(root, progress=reports.append) as ws:
        ws.push(directory_url)
    clone(directory_url, progress=reports.append)
    finished = {report.activity: report.done for report in reports if report.done == report.total}
    assert (finished["uploading"], finished["downloading"]) == (2, 2)


def test_the_awaited_forms(root, url, tmp_path):
    async def main():
        async with AsyncWorkspace.open(root) as ws:
            await ws.write_text("a", "one")
            await ws.push(url)
            async with await AsyncWorkspace.clone(url, tmp_path / "copy") as copy:
                await ws.write_text("a", "two")
                await ws.push()
                await copy.pull()
        return await AsyncRemote(url).list()

    assert [workspace.name for workspace in asyncio.run(main())] == ["main"]
    assert (tmp_path / "copy/a").read_text() == "two"


def test_a_toolbox_remembers_what_its_conversation_had_read(ws, root, directory_url, clone):
    def overwrites(workspace, conversation, path):
        toolbox = Toolbox(workspace, conversation=workspace.conversation(conversation))
        edit = {"op": "write_text", "path": path, "text": "rewritten\n"}
        return not toolbox.call("workspace_apply", {"edits": [edit]}).is_error

    make(root, dict.fromkeys(["read", "unread", "changed", "reverted"], b"old\n"))
    conversation = ws.conversation("chat")
    toolbox = Toolbox(ws, conversation=conversation)
    for message, path in enumerate(["read", "changed", "reverted"]):
        conversation.at(message)
        toolbox.call("workspace_read", {"path": path})
    conversation.revert(1)
    (root / "changed").write_text("changed since\n")
    ws.push(directory_url)

    copy = clone(directory_url)
    assert not overwrites(copy, "another chat", "read")
    assert [path for path in ("read", "unread", "changed", "reverted") if overwrites(copy, "chat", path)] == [
        "read"
    ]
