"""Restoring an earlier revision."""

import itertools
import os
import random

import pytest

from treehold import HeadMovedError, TreeholdError, Workspace

from support.filesystems import MUTATING, Watched
from support.processes import as_ordinary_user
from support.trees import (
    DIRECTORY,
    Link,
    clear,
    commit_all,
    contents,
    effects,
    git,
    make,
    random_tree,
    reasons,
    sh,
    snapshot,
)

KINDS = [
    {},
    {"x": b"1"},
    {"x": (b"1", 0o700)},
    {"x": b"2"},
    {"x": Link("t")},
    {"x": Link("u")},
    {"x": DIRECTORY},
    {"x/y/z": b"1"},
]


def check_there_and_back(ws, root, old, new):
    """Restore the files `old` over the files `new`, and then undo that."""
    clear(root)
    make(root, old)
    before = snapshot(root)
    checkpoint = ws.checkpoint()
    clear(root)
    make(root, new)
    after = snapshot(root)
    preview = ws.restore(checkpoint, dry_run=True)
    assert snapshot(root) == after
    restored = ws.restore(checkpoint)
    assert snapshot(root) == before
    assert list(restored) == list(preview)
    assert not ws.diff(checkpoint)
    assert not ws.diff(checkpoint, restored.checkpoint)
    if restored:
        ws.undo()
        assert snapshot(root) == after


@pytest.mark.parametrize("can_exchange", [True, False])
def test_every_kind_of_entry_turns_into_every_other(root, can_exchange):
    with Workspace(Watched(root, can_exchange=can_exchange)) as ws:
        for old, new in itertools.permutations(KINDS, 2):
            check_there_and_back(ws, root, old, new)


def test_random_trees_are_restored(root, ws):
    rng = random.Random(0)
    for _ in range(40):
        check_there_and_back(ws, root, random_tree(rng), random_tree(rng))


def test_shell_changes_are_captured(root, ws):
    make(root, {"a.txt": b"one\n", "b.txt": b"two\n"})
    before = snapshot(root)
    checkpoint = ws.checkpoint("start")
    sh(root, "echo ONE > a.txt; rm b.txt; echo new > c.txt")
    assert effects(ws.diff("start")) == {"a.txt": "modified", "b.txt": "deleted", "c.txt": "added"}
    later = ws.checkpoint()
    assert (later.summary.added, later.summary.modified, later.summary.deleted, later.parent) == (
        1,
        1,
        1,
        "c1",
    )
    restored = ws.restore(checkpoint)
    assert snapshot(root) == before
    assert [(each.id, each.origin) for each in ws.checkpoints()] == [
        ("c1", "manual"),
        ("c2", "manual"),
        ("c3", "restore"),
    ]
    assert ws.read_bytes("c.txt", at=f"{restored.step}^") == b"new\n"


def test_only_what_differs_is_rewritten(root, ws):
    make(root, {"d/same": b"1", "d/other": b"1", "d/mode": b"1"})
    checkpoint = ws.checkpoint()
    before = (root / "d/same").stat()
    make(root, {"d/other": b"2", "d/mode": (b"1", 0o600)})
    inode = (root / "d/mode").stat().st_ino
    ws.restore(checkpoint)
    assert ((root / "d/same").stat().st_ctime_ns, (root / "d/mode").stat().st_ino) == (
        before.st_ctime_ns,
        inode,
    )


def test_restoring_an_older_ignore_file_does_not_expose_data_to_deletion(root, ws):
    make(root, {".gitignore": b"*.log\n", "m.py": b"v = 1\n"})
    checkpoint = ws.checkpoint()
    make(root, {".gitignore": b"*.log\ndata/\n", "data/rows.csv": b"7,8\n"})
    assert reasons(ws.restore(checkpoint).skipped) == {"data": "ignored"}
    assert contents(root) == {".gitignore": b"*.log\n", "m.py": b"v = 1\n", "data/rows.csv": b"7,8\n"}
    ws.restore(checkpoint)
    ws.undo()
    assert contents(root)["data/rows.csv"] == b"7,8\n"


def test_what_the_checkpoint_omitted_is_not_taken_for_absent(root):
    make(root, {"big": b"x" * 100, ".gitignore": b"d/\n", "d/a": b"1"})
    with Workspace.open(root, max_file_size=50) as ws:
        checkpoint = ws.checkpoint()
        make(root, {"big": b"small now", ".gitignore": b""})
        assert ws.restore(checkpoint).paths == [".gitignore"]
    assert contents(root) == {"big": b"small now", ".gitignore": b"d/\n", "d/a": b"1"}


def test_a_new_directory_stays_for_the_ignored_things_in_it(root, ws):
    make(root, {".gitignore": b"*.o\n", "was-a-file": b"1"})
    checkpoint = ws.checkpoint()
    (root / "was-a-file").unlink()
    make(root, {"new/a.c": b"c", "new/a.o": b"\0", "was-a-file/b.o": b"\0"})
    assert reasons(ws.restore(checkpoint).skipped)["was-a-file"] == "blocked"
    assert set(contents(root)) == {".gitignore", "new/a.o", "was-a-file/b.o"}


def test_a_kept_aside_file_is_restored_only_when_it_is_named(root, ws):
    make(root, {".gitignore": b".env\n", ".env": b"old"})
    checkpoint = ws.checkpoint()
    make(root, {".env": b"new"})
    assert reasons(ws.restore(checkpoint).skipped) == {".env": "kept_aside"}
    assert contents(root)[".env"] == b"new"
    ws.restore(checkpoint, paths=[".env"])
    assert contents(root)[".env"] == b"old"


def test_a_restore_scoped_to_a_subdirectory_stays_there(root, ws):
    make(root, {"ui/u.txt": b"u1\n", "svc/s.txt": b"s1\n"})
    checkpoint = ws.checkpoint()
    make(root, {"ui/u.txt": b"u2\n", "svc/s.txt": b"s2\n"})
    assert not ws.restore(checkpoint, paths=[])
    ws.restore(checkpoint, paths=["ui/"])
    assert contents(root) == {"ui/u.txt": b"u1\n", "svc/s.txt": b"s2\n"}
    ws.undo()
    assert contents(root) == {"ui/u.txt": b"u2\n", "svc/s.txt": b"s2\n"}
    with pytest.raises(FileNotFoundError):
        ws.restore(checkpoint, paths=["typo"])


@pytest.mark.parametrize("script", ["rm -r d", "rm -r d; echo file > d", "rm -r d; ln -s .. d"])
def test_a_named_path_brings_back_the_directories_above_it(root, ws, script):
    make(root, {"d": (DIRECTORY, 0o750), "d/e/a": b"1", "d/b": b"2"})
    checkpoint = ws.checkpoint()
    sh(root, script)
    ws.restore(checkpoint, paths=["d/e/a"])
    assert snapshot(root) == {"d": (DIRECTORY, 0o750), "d/e": (DIRECTORY, 0o755), "d/e/a": (b"1", 0o644)}


@as_ordinary_user
def test_read_only_directories_are_restored(root):
    make(
        root,
        {"kept/a": (b"1", 0o444), "kept": (DIRECTORY, 0o555), "gone/e/b": b"2", "gone/e": (DIRECTORY, 0o500)},
    )
    with Workspace.open(root) as ws:
        before = snapshot(root)
        checkpoint = ws.checkpoint()
        sh(
            root,
            "chmod -R u+w .; rm -r gone; echo 2 > kept/a; mkdir -p kept/new/x; touch kept/new/x/y; chmod -R a-w .",
        )
        after = snapshot(root)
        ws.restore(checkpoint)
        assert (snapshot(root), root.stat().st_mode & 0o777) == (before, 0o755)
        ws.undo()
        assert (snapshot(root), root.stat().st_mode & 0o777) == (after, 0o555)


def test_nested_repositories_are_ordinary_files_and_git_is_not_needed(root, monkeypatch):
    monkeypatch.setenv("PATH", "")
    make(
        root,
        {
            "api/.git/HEAD": b"ref: refs/heads/dev\n",
            "api/a.py": b"1\n",
            "web/.git": b"gitdir: ../elsewhere\n",
            "web/w.js": b"1\n",
        },
    )
    filesystem = Watched(root)
    before = snapshot(root)
    with Workspace(filesystem) as ws:
        checkpoint = ws.checkpoint()
        make(root, {"api/a.py": b"2\n", "web/w.js": b"2\n", "new/.hg/x": b"", "new/.svn": b"", "new/f": b""})
        ws.restore(checkpoint)
    assert snapshot(root).items() >= before.items()
    assert sorted(os.listdir(root / "new")) == [".hg", ".svn"]
    assert not [path for name, path in filesystem.calls if name in MUTATING and ".git" in path]


def test_restore_leaves_commits_and_the_index_alone(root, ws):
    make(root, {"f.txt": b"v1\n"})
    commit_all(root)
    checkpoint = ws.checkpoint()
    make(root, {"f.txt": b"v2\n"})
    commit_all(root)
    make(root, {"f.txt": b"v3\n"})
    git(root, "add", "f.txt")
    repository = snapshot(root / ".git")
    with pytest.raises(HeadMovedError, match="force"):
        ws.restore(checkpoint)
    ws.restore(checkpoint, force=True)
    assert ((root / "f.txt").read_bytes(), snapshot(root / ".git")) == (b"v1\n", repository)


def test_a_read_only_workspace_refuses_a_restore(root):
    with Workspace.open(root, read_only=True) as ws:
        checkpoint = ws.checkpoint()
        make(root, {"a": b"1"})
        with pytest.raises(TreeholdError) as caught:
            ws.restore(checkpoint)
    assert (caught.value.code, contents(root)) == ("permission_denied", {"a": b"1"})
