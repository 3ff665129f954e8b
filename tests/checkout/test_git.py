"""git in a checkout: it works as in the parent, and what is made with it is kept."""

import os
import shutil
import subprocess

import pytest

from treehold import NoteKind, Workspace, store_for

from support.processes import cli, cli_json, die, was_killed
from support.trees import commit_all, contents, git, make, reasons, sh, skip_unless_git, snapshot

FILES = {"a": b"1\n", "d/b": b"2\n"}
MONOREPO = {
    ".gitignore": b"*.log\nnode_modules/\n",
    ".gitattributes": b"*.txt text eol=crlf\n",
    "base.json": b"{}\n",
    "docs/guide": b"g\n",
    "packages/lib/l": b"l\n",
    "packages/app/a": b"1\n",
    "packages/app/d/b": b"2\n",
}


def fetch(notes):
    for note in notes:
        assert note.kind is NoteKind.GIT_KEPT
        for command in note.commands:
            sh("/", command)


def commit_file(directory, content):
    (directory / "a").write_bytes(content)
    git(directory, "commit", "-am", "work")


def branches(directory):
    return git(directory, "for-each-ref", "--format=%(refname:short)").decode().split()


@pytest.mark.parametrize("end", ["commit", "discard"])
@pytest.mark.parametrize("ref_format", ["files", "reftable"])
def test_every_kind_of_work_is_kept_and_can_be_fetched(ws, root, end, ref_format):
    make(root, FILES)
    if ref_format == "reftable":
        skip_unless_git(2, 45)
        git(root, "init", "--ref-format=reftable")
    commit_all(root)
    git(root, "branch", "untouched")
    (root / "a").write_bytes(b"the parent's stash\n")
    git(root, "stash")
    before = snapshot(root / ".git")
    tx = ws.begin("fix")
    with tx.checkout() as directory:
        commit_file(directory, b"main\n")
        git(directory, "tag", "-a", "v1", "-m", "v1")
        git(directory, "switch", "-c", "it's")
        commit_file(directory, b"side\n")
        for content in (b"older\n", b"newer\n"):
            (directory / "a").write_bytes(content)
            git(directory, "stash")
        git(directory, "switch", "--detach")
        commit_file(directory, b"detached\n")
    getattr(tx, end)()
    with ws.begin("next").checkout() as directory:
        assert branches(directory) == ["main", "untouched", "stash"]
    assert snapshot(root / ".git") == before
    assert ws.kept_git() == tx.kept_git
    assert end == "discard" or tx.result.notes == tx.kept_git

    fetch(tx.kept_git)
    fetched = {name: git(root, "show", f"{name}:a") for name in branches(root) if name.startswith("fix-1/")}
    assert fetched == {
        "fix-1/main": b"main\n",
        "fix-1/v1": b"main\n",
        "fix-1/it's": b"side\n",
        "fix-1/stash-0": b"newer\n",
        "fix-1/stash-1": b"older\n",
        "fix-1/detached-0": b"detached\n",
    }
    assert git(root, "show", "main:a") == b"1\n"


def test_nothing_is_kept_of_a_repository_with_no_new_work(ws, root):
    make(root, FILES)
    commit_all(root)
    with ws.transaction() as tx, tx.checkout() as directory:
        sh(directory, "echo 3 > a; git add a; git pack-refs --all; git switch -q --detach")
    assert ws.kept_git() == ()


def test_a_commit_that_was_left_behind_on_a_detached_head_is_kept(ws, root):
    make(root, FILES)
    commit_all(root)
    with ws.transaction("t") as tx, tx.checkout() as directory:
        git(directory, "switch", "--detach")
        commit_file(directory, b"left\n")
        git(directory, "switch", "main")
    fetch(tx.kept_git)
    assert git(root, "show", "t-1/detached-0:a") == b"left\n"


def test_work_is_kept_after_a_crash_and_after_the_end_of_its_draft(ws, root):
    make(root, FILES)
    commit_all(root)

    def crash():
        with Workspace.open(root).begin().checkout() as directory:
            commit_file(directory, b"crashed\n")
            die()

    assert was_killed(crash)
    with ws.transaction("t") as tx, tx.checkout() as directory:
        commit_file(directory, b"in time\n")
    commit_file(directory, b"late\n")
    with ws.begin().checkout():
        fetch(ws.kept_git())
    kept = {git(root, "show", f"{name}:a") for name in branches(root)}
    assert kept == {b"1\n", b"crashed\n", b"in time\n", b"late\n"}


def test_a_repository_that_was_made_in_the_checkout_or_removed_by_an_edit_is_kept(ws, root):
    make(root, {"old/a": b"1\n"})
    tx = ws.begin("t")
    with tx.checkout() as directory:
        commit_all(directory / "old")
        commit_file(directory / "old", b"old\n")
        tx.remove("old", recursive=True)
        make(directory, {"new/a": b"new\n"})
        commit_all(directory / "new")
    tx.discard()
    fetch(tx.kept_git)
    assert git(root / "old", "show", "t-1/main:a") == b"old\n"
    assert git(root / "new", "show", "t-1.2/main:a") == b"new\n"


def test_work_beside_the_checkout_and_lfs_objects_are_kept(ws, root):
    make(root, FILES)
    commit_all(root)
    with ws.transaction("t") as tx, tx.checkout() as directory:
        git(directory, "worktree", "add", "--detach", "../other")
        commit_file(directory / "../other", b"other\n")
        make(directory, {".git/lfs/objects/ab/cd/abcd": b"large", "../new/a": b"new\n"})
        commit_all(directory / "../new")
    fetch(tx.kept_git)
    assert git(root, "show", "t-1/detached-0:a") == b"other\n"
    assert git(root / "../new", "show", "t-1.2/main:a") == b"new\n"
    assert contents(root / ".git/lfs") == {"objects/ab/cd/abcd": b"large"}


@pytest.mark.slow
def test_the_command_line_says_how_to_fetch_even_after_the_root_has_moved(root, tmp_path):
    make(root, FILES)
    commit_all(root)
    for name, end in (("one", "commit"), ("two", "discard")):
        cli(root, "draft", "new", name)
        directory = cli_json(root, "draft path", name)["directory"]
        git(directory, "switch", "-c", "side")
        git(directory, "commit", "--allow-empty", "-m", name)
        printed = cli(root, "draft", end, name).stdout.decode().splitlines()
        assert "the branch side" in printed[-2]
    sh(tmp_path, printed[-1])
    assert git(root, "log", "-1", "--format=%s", "two-2/side") == b"two\n"

    moved = root.rename(tmp_path / "moved")
    cli(tmp_path, "stores", "--attach", root, moved)
    sh(tmp_path, cli_json(moved, "draft list")["kept_git"][0]["commands"][0])
    assert git(moved, "log", "-1", "--format=%s", "one-1/side") == b"one\n"
    assert b"git commits" in cli(moved, "stores", "--delete", ".", status=1).stderr
    shutil.rmtree(store_for(moved) / "repositories")
    cli(moved, "stores", "--delete", ".")


@pytest.mark.parametrize("is_linked_worktree", [False, True])
def test_a_required_filter_finds_its_key(tmp_path, root, is_linked_worktree):
    make(root, {".gitattributes": b"secret filter=crypt\n", "secret": b"abc\n"})
    git(root, "init")
    make(root, {".git/crypt/keys/default": (b"n-za-m", 0o600), ".git/huge/blob": bytes(17 << 20)})
    command = 'key=$(cat "$(git rev-parse --git-common-dir)/crypt/keys/default") && tr a-z $key'
    for key, value in (("clean", command), ("smudge", command), ("required", "true")):
        git(root, "config", f"filter.crypt.{key}", value)
    commit_all(root)
    if is_linked_worktree:
        git(root, "worktree", "add", tmp_path / "linked")
        root = tmp_path / "linked"
    with Workspace.open(root) as ws, ws.begin().checkout() as directory:
        assert git(directory, "status", "--porcelain") == b""
        (directory / "secret").write_bytes(b"def\n")
        git(directory, "add", "secret")
        assert git(directory, "cat-file", "blob", ":secret") == b"qrs\n"
        assert (directory / ".git/crypt/keys/default").stat().st_mode & 0o777 == 0o600
        assert not (directory / ".git/huge").exists()


def test_it_has_the_parents_stashes_merge_identity_and_remotes(ws, root, tmp_path):
    settings = f'[user]\nname = Home\n[includeIf "gitdir:{root}/"]\npath = work\n'
    (tmp_path / "home/.gitconfig").write_text(settings)
    make(tmp_path / "home", {"work": b'[user]\nname = "A \\"B\\" C"\nemail = weak@example.invalid\n'})
    make(root, FILES)
    commit_all(root)
    git(root, "config", "user.email", "strong@example.invalid")
    git(root, "clone", "--bare", ".", "../upstream.git")
    git(root, "remote", "add", "origin", "../upstream.git")
    for content in (b"older\n", b"newer\n"):
        (root / "a").write_bytes(content)
        git(root, "stash")
    git(root, "switch", "-c", "side")
    commit_file(root, b"side\n")
    git(root, "switch", "main")
    commit_file(root, b"main\n")
    assert git(root, "merge", "side", check=False).returncode

    def answers(directory):
        commands = ["config user.name", "config user.email", "stash list", "status", "ls-remote -q", "reflog"]
        return [subprocess.check_output(["git", *each.split()], cwd=directory) for each in commands]

    with ws.begin().checkout() as directory:
        assert answers(directory) == answers(root)
        assert answers(directory)[0] == b'A "B" C\n'
        commit_file(directory, b"merged\n")
        assert git(directory, "rev-parse", "HEAD^2") == git(root, "rev-parse", "side")
    assert (root / ".git/MERGE_HEAD").exists()


def test_a_linked_worktree_does_not_get_the_merge_of_the_main_one(root, tmp_path):
    make(root, FILES)
    commit_all(root)
    git(root, "worktree", "add", tmp_path / "linked")
    commit_file(tmp_path / "linked", b"linked\n")
    git(root, "merge", "--no-ff", "--no-commit", "linked")
    with Workspace.open(tmp_path / "linked") as ws, ws.begin().checkout() as directory:
        assert git(directory, "status") == git(tmp_path / "linked", "status")


def test_only_the_hooks_that_a_setting_names_run(ws, root):
    make(root, FILES | {"hooks/pre-commit": (b"#!/bin/sh\necho > named\n", 0o755)})
    commit_all(root)
    make(root, {".git/hooks/pre-commit": (b"#!/bin/sh\nexit 1\n", 0o755)})
    with ws.begin().checkout() as directory:
        commit_file(directory, b"2\n")
    git(root, "config", "core.hooksPath", "hooks")
    with ws.begin().checkout() as directory:
        commit_file(directory, b"2\n")
        assert (directory / "named").exists()


def test_git_works_for_a_root_below_the_top(tmp_path):
    top = tmp_path / "mono"
    root = top / "packages/app"
    make(top, MONOREPO | {"hooks/post-commit": (b"#!/bin/sh\necho > packages/app/hooked\n", 0o755)})
    commit_all(top)
    git(top, "switch", "-c", "other")
    make(top, {"docs/guide": b"other\n", "docs/new": b"n\n", "packages/app/d/b": b"other\n"})
    commit_all(top)
    git(top, "switch", "main")
    git(top, "config", "core.hooksPath", "hooks")
    make(top, {"packages/app/a": b"uncommitted\n", "node_modules/m": b"m"})
    before = snapshot(top)
    with Workspace.open(root) as ws:
        tx = ws.begin("t")
        with tx.checkout(share=["node_modules"]) as directory:
            for command in (
                "status --porcelain",
                "diff",
                "rev-parse --show-prefix",
                "log",
                "check-ignore x.log",
            ):
                assert git(directory, *command.split()) == git(root, *command.split())
            assert git(directory, "check-attr", "eol", "x.txt") == b"x.txt: eol: crlf\n"
            assert (directory / "../../base.json").read_bytes() == b"{}\n"
            assert (directory / "../../node_modules/m").exists()
            assert not tx.status().skipped

            git(directory, "stash")
            git(directory, "switch", "other")
            git(directory, "stash", "pop")
            git(directory, "add", "-A")
            git(directory, "commit", "-am", "work")
            assert git(directory, "show", "--format=", "--name-only") == b"packages/app/a\n"
            assert tx.diff().paths == ["d/b", "hooked"]
            (directory / "../../base.json").write_bytes(b"changed\n")
            assert reasons(tx.status().skipped) == {"../../base.json": "outside_root"}
            git(directory / "../..", "clean", "-fdx")
        tx.discard()
        with ws.begin().checkout() as directory:
            assert git(directory, "status", "--porcelain", "-b") == b"## main\n M packages/app/a\n"
            assert (directory / "../../base.json").read_bytes() == b"{}\n"
        assert snapshot(top) == before
        fetch(tx.kept_git)
    assert git(top, "show", "t-1/other:packages/app/a") == b"uncommitted\n"


def test_a_root_below_the_top_follows_a_rebase_and_needs_no_git(tmp_path, monkeypatch):
    make(tmp_path / "mono", MONOREPO)
    commit_all(tmp_path / "mono")
    root = tmp_path / "mono/packages/app"
    with Workspace.open(root) as ws:
        tx = ws.begin()
        with tx.checkout() as directory:
            commit_file(root, b"2\n")
            tx.rebase()
            assert git(directory, "status", "--porcelain") == b""
            assert git(directory, "rev-parse", "HEAD") == git(root, "rev-parse", "HEAD")
        monkeypatch.setenv("PATH", os.devnull)
        with ws.begin().checkout() as directory:
            assert contents(directory) == contents(root)
