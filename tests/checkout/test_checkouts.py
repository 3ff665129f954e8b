"""Drafts as real directories."""

import os
import random
import shutil
import subprocess
import sys
import sysconfig

import pytest

import treehold._checkout.checkout
from treehold import ConflictError, Edit, Workspace

from support.filesystems import Nth, Watched
from support.processes import TREEHOLD, as_ordinary_user, cli, cli_json, die, was_killed
from support.trees import (
    DIRECTORY,
    Link,
    clear,
    commit_all,
    contents,
    git,
    make,
    random_tree,
    reasons,
    sh,
    snapshot,
    sql,
)

PROJECT = {".gitignore": b"out/\n.env\n.venv/\nnode_modules/\n", "a": b"1\n", "d/b": b"2\n", ".env": b"K=1\n"}


def test_what_changes_in_a_checkout_is_part_of_the_draft(ws, root):
    make(root, PROJECT | {"out/o": b"o", "l": Link("a"), "x": (b"", 0o755)})
    before = snapshot(root)
    tx = ws.begin("t")
    tx.write_text("early", "e")
    with tx.checkout() as directory:
        assert snapshot(directory) == {p: v for p, v in before.items() if "out" not in p} | {
            "early": (b"e", 0o644)
        }
        assert (directory / "a").stat().st_nlink == 1
        sh(directory, "echo 3 >> a; rm -r d; echo K=2 > .env; mkdir out; echo > out/mine")
        assert tx.read_text("l") == "1\n3\n"
        assert not tx.exists("d/b")
        tx.replace(directory / "a", "3", "4")
        assert (directory / "a").read_bytes() == b"1\n4\n"
    assert snapshot(root) == before
    assert reasons(tx.status().incomplete) == {"out": "ignored"}
    (directory / "late").write_text("after the block")
    assert reasons(tx.commit().skipped) == {"out": "ignored"}
    now = contents(root)
    assert (now["a"], now[".env"], now["late"], now["out/o"]) == (
        b"1\n4\n",
        b"K=2\n",
        b"after the block",
        b"o",
    )


def test_an_ignored_file_that_the_draft_has_edited_stays_part_of_it(ws, root):
    make(root, PROJECT | {"out/o": b"o\n", "out/p": b"p\n"})
    tx = ws.begin()
    tx.append_text("out/o", "1\n")
    with tx.checkout() as directory:
        sh(directory, "echo 2 >> out/o; echo > out/junk; echo d >> .gitignore; echo 3 > d/b")
        assert reasons(tx.status().skipped) == {"out/junk": "ignored"}
        tx.write_text("out/junk", "meant")
    tx.commit()
    assert contents(root / "out") == {"o": b"o\n1\n2\n", "p": b"p\n", "junk": b"meant"}
    assert (root / "d/b").read_bytes() == b"3\n"


def test_a_large_new_file_is_kept_and_an_oversize_one_is_not_taken_for_deleted(root):
    make(root, {"big": b"b" * 100, "big2": b"b" * 100})
    with Workspace.open(root, max_file_size=10) as ws, ws.transaction() as tx, tx.checkout() as directory:
        make(directory, {"made": b"m" * 100, "big2": b"c" * 100})
        with pytest.raises(ConflictError, match="big2 was made on both sides"):
            tx.commit()
        tx.resolve("big2", "draft")
    assert contents(root) == {"big": b"b" * 100, "big2": b"c" * 100, "made": b"m" * 100}


def test_the_next_draft_gets_the_directory_with_nothing_of_the_last(ws, root, tmp_path):
    make(root, PROJECT)
    make(tmp_path, {"elsewhere/precious": b"p"})
    commit_all(root)
    first = ws.begin("first")
    with first.checkout() as directory:
        kept = (directory / ".gitignore").stat().st_ino
        sh(
            directory,
            f"echo > new; mkdir out; ln -s {tmp_path}/elsewhere out/l; rm d/b; ln {root}/d/b d/b; mkfifo p",
        )
        git(directory, "branch", "private")
    first.discard()
    (directory / "a").write_text("written after its end")
    (root / "fresh").write_text("f")
    second = ws.begin("second")
    with second.checkout() as again:
        assert not directory.parent.exists()
        assert (again / ".gitignore").stat().st_ino == kept
        assert {p: v for p, v in snapshot(again).items() if not p.startswith(".git/")} == {
            p: v for p, v in snapshot(root).items() if not p.startswith(".git/")
        }
        assert b"private" not in git(again, "branch")
        assert (again / "d/b").stat().st_nlink == 1
    assert reasons(second.status().skipped) == dict.fromkeys(["out", "p"], "dropped")
    assert contents(tmp_path / "elsewhere") == {"precious": b"p"}
    assert ws.resume("recovered-1").read_text("a") == "written after its end"


def test_a_directory_in_use_is_not_given_to_another_draft_and_the_pool_is_bounded(ws):
    first = ws.begin()
    with first.checkout() as directory:
        first.discard()
        drafts = [ws.begin() for _ in range(6)]
        for draft in drafts:
            with draft.checkout() as other:
                assert other != directory
    for draft in drafts:
        draft.discard()
    assert len(os.listdir(directory.parent.parent)) == 4


@pytest.mark.parametrize("name", ["named", None])
def test_what_a_checkout_held_at_a_crash_is_captured(ws, root, name):
    def crash():
        with Workspace.open(root).begin(name).checkout() as directory:
            (directory / "work").write_text("hours of it")
            die()

    assert was_killed(crash)
    with ws.begin().checkout() as directory:
        assert not os.listdir(directory)
    assert ws.resume(name or "recovered-1").read_text("work") == "hours of it"


def test_a_crash_while_a_checkout_is_written_leaves_it_wholly_before_or_after(ws, root, monkeypatch):
    make(root, PROJECT)
    for n in range(1, 100):
        tx = ws.begin(f"t{n}")
        with tx.checkout() as directory:
            before = snapshot(directory)

        def edit(n=n):
            monkeypatch.setattr(
                treehold._checkout.checkout, "LocalFileSystem", lambda at: Watched(at, Nth(n, die))
            )
            edits = [
                Edit.write_text("a", "new"),
                Edit.remove("d", recursive=True),
                Edit.write_text("n/c", "c"),
            ]
            Workspace.open(root).resume(f"t{n}").apply(edits)

        is_cut = was_killed(edit)
        assert tx.diff().paths in ([], ["a", "d", "d/b", "n", "n/c"])
        assert (snapshot(directory) == before) == (not tx.diff())
        assert len(os.listdir(directory)) == 4
        tx.discard()
        if not is_cut:
            break
    assert n > 5
    assert ws.transactions() == []


def test_a_checkout_that_has_been_deleted_takes_nothing_with_it(ws, root):
    make(root, PROJECT)
    tx = ws.begin("t")
    with tx.checkout() as directory:
        (directory / "a").write_text("edited")
    shutil.rmtree(directory)
    directory.symlink_to(root)
    assert tx.diff().paths == ["a"]
    with tx.checkout() as directory:
        assert (directory / "a").read_text() == "edited"
        assert not directory.is_symlink()
    assert contents(root) == PROJECT


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 10))))
def test_one_directory_turns_into_any_tree(ws, root, seed):
    rng = random.Random(seed)
    for _ in range(3):
        clear(root)
        make(root, random_tree(rng))
        with ws.transaction() as tx, tx.checkout() as directory:
            assert snapshot(directory) == snapshot(root)
            clear(directory)
            files = random_tree(rng)
            make(directory, files)
        assert snapshot(root) == files
        ws.compact(keep_latest=0, keep_steps=0, keep_days=0)
    assert ws.verify().ok


@as_ordinary_user
def test_read_only_directories_are_filled_and_cleaned(root):
    make(root, {".gitignore": b"*.o\n", "ro": (DIRECTORY, 0o555), "ro/a": (b"1", 0o444)})
    with Workspace.open(root) as ws:
        tx = ws.begin()
        with tx.checkout() as directory:
            assert snapshot(directory) == snapshot(root)
            sh(directory, "chmod 755 ro; printf '\\0' > ro/x.o; echo > ro/b; chmod 555 ro; chmod 0 ro/a")
        assert tx.diff().paths == ["ro/b"]
        tx.discard()
        with ws.begin().checkout() as directory:
            assert snapshot(directory) == snapshot(root)


def test_reflinks_are_used_where_the_disk_has_them(tmp_path):
    image = tmp_path / "image"
    disk = tmp_path / "disk"
    disk.mkdir()
    script = f"truncate -s 400M {image}; mkfs.xfs -q {image}; mount -o loop {image} {disk}"
    if subprocess.run(["sh", "-ec", script], capture_output=True).returncode:
        pytest.skip("cannot mount xfs here")
    try:
        make(disk / "root", {"big": os.urandom(30 << 20), "changed": b"base"})
        with Workspace.open(disk / "root", store=disk / "store") as ws:
            tx = ws.begin()
            (disk / "root/changed").write_bytes(b"late")
            os.sync()
            free = shutil.disk_usage(disk).free
            with tx.checkout() as directory:
                assert free - shutil.disk_usage(disk).free < 15 << 20
                assert contents(directory) == contents(disk / "root") | {"changed": b"base"}
                sh(directory, "printf x | dd of=big conv=notrunc status=none")
            assert tx.diff().paths == ["big"]
            assert tx.read_bytes("big") != ws.read_bytes("big")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def times(directory):
    """Return the modification time of everything beneath a directory."""
    return {path: path.lstat().st_mtime_ns for path in directory.rglob("*")}


@pytest.mark.parametrize("kind", ["plain", "worktree", "submodule"])
def test_git_works_there_without_writing_the_parents(tmp_path, kind):
    main = tmp_path / "main"
    make(main, PROJECT)
    commit_all(main)
    root = main
    inner = "."
    if kind == "worktree":
        root = tmp_path / "linked"
        git(main, "worktree", "add", root)
    elif kind == "submodule":
        make(tmp_path / "lib", {"a": b"1\n", "d/b": b"2\n"})
        commit_all(tmp_path / "lib")
        inner = "sub"
        git(main, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "lib", inner)
    make(root, {f"{inner}/d/b": b"uncommitted\n", ".venv/v": b""})
    before = snapshot(main / ".git"), times(main / ".git")
    with Workspace.open(root) as ws, (tx := ws.begin()).checkout(share=[".venv"]) as directory:
        tx.write_text(f"{inner}/a", "draft\n")
        assert git(directory / inner, "status", "--porcelain") == b" M a\n M d/b\n"
        assert b"+draft" in git(directory / inner, "diff")
        assert git(directory, "status")
        assert (snapshot(main / ".git"), times(main / ".git")) == before
        commit_all(root / inner)
        tx.rebase()
        assert git(directory / inner, "status", "--porcelain") == b" M a\n"


def test_shared_directories_are_linked_and_never_part_of_the_draft(ws, root):
    make(root, PROJECT | {".venv/v": b"v", "d/node_modules/m": b"m", "data/t": b"t"})
    tx = ws.begin()
    with tx.checkout(share=[".venv", "node_modules", "data/"]) as directory:
        assert all((directory / path).is_symlink() for path in (".venv", "d/node_modules", "data"))
        sh(directory, "echo > .venv/through; rm data; mkdir data node_modules; echo > data/own")
        assert not tx.diff()
        assert (root / ".venv/through").exists()
        tx.move("d", "e")
    tx.discard()
    with ws.begin().checkout() as directory:
        assert contents(directory) == PROJECT | {"data/t": b"t"}
        assert not (directory / ".venv").exists()
    assert (root / "d/node_modules/m").exists()


@pytest.mark.slow
@pytest.mark.parametrize("pointer", ["pth", "finder"])
def test_pytest_in_a_draft_runs_the_drafts_code(root, pointer):
    test = b"import thing\ndef test():\n    assert thing.VALUE == 2\n"
    files = {
        "code/thing/__init__.py": b"VALUE = 1\n",
        "tests/test_thing.py": test,
        "treehold.toml": b'share = [".venv"]',
    }
    make(root, files | {".gitignore": b".venv/\n__pycache__/\n.pytest_cache/\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    [site] = root.glob(".venv/lib/python*/site-packages")
    (site / "pytest.pth").write_text(sysconfig.get_path("purelib"))
    (site / "thing.pth").write_text(f"{root}/code" if pointer == "pth" else "import __editable___finder")
    finder = (
        f"import os, sys\nM = {{'thing': '{root}/code/thing'}}\nsys.path.append(os.path.dirname(M['thing']))"
    )
    (site / "__editable___finder.py").write_text(finder if pointer == "finder" else "")
    run = "run", "--draft", "t", "--"
    assert b"assert 1 == 2" in cli(root, *run, ".venv/bin/python", "-m", "pytest", status=1).stdout
    cli(root, *run, "sh", "-c", "echo 'VALUE = 2 ' > code/thing/__init__.py")
    assert b"points into" not in cli(root, *run, ".venv/bin/python", "-m", "pytest").stderr
    done = cli(root, *run, "sh", "-c", f'echo "$PWD/code" > {site}/thing.pth')
    assert b"points into a checkout" in done.stderr
    assert b"thing.pth" in done.stderr
    assert b"thing.pth" in cli(root, "draft", "commit", "t").stdout


@pytest.mark.slow
def test_the_draft_commands(root):
    make(root, PROJECT)
    cli(root, "draft", "new", "fix", "--author", "bot")
    cli(root, "draft", "new", "fix", status=1)
    cli(
        root / "d", "run", "--draft", "fix", "--", "sh", "-c", "echo draft > b; echo > ../n; exit 7", status=7
    )
    assert [draft["name"] for draft in cli_json(root, "draft list")["drafts"]] == ["fix"]
    directory = os.fsdecode(cli(root, "draft", "path", "fix").stdout[:-1])
    inside = os.path.join(directory, "d")
    cli(inside, "replace", "draft", "drafted", "b")
    cli(inside, "apply", input=b"--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+one\n")
    cli(inside, "run", "--", *TREEHOLD, "status")
    assert b"+drafted" in cli(inside, "diff", "--", "b").stdout
    assert contents(root) == PROJECT
    assert [item["path"] for item in cli_json(inside, "status")["paths"]] == ["a", "d/b", "n"]
    assert b"checkout" in cli(inside, "checkpoint", status=1).stderr
    (root / "d/b").write_text("parent\n")
    assert b"both sides" in cli(root, "draft", "commit", "fix", status=3).stderr
    assert b"conflict d/b" in cli(inside, "draft", "rebase", status=3).stdout
    assert b"<<<<<<< draft\ndrafted\n" in cli(inside, "draft", "resolve", "b", "--show").stdout
    cli(root, "draft", "resolve", "fix", "d/b", "--file", "-", input=b"both\n")
    cli(root, "draft", "commit", "fix", "--", "a")
    assert b"+both" in cli(root, "draft", "diff", "fix").stdout
    cli(inside, "draft", "commit")
    assert contents(root) == PROJECT | {"a": b"one\n", "d/b": b"both\n", "n": b"\n"}
    assert b"still open" in cli(inside, "status", status=1).stderr
    cli(root, "undo", "--by", "bot")
    assert contents(root) == PROJECT | {"d/b": b"parent\n"}
    cli(root, "run", "--draft", "other", "--", "rm", "a")
    cli(root, "draft", "discard", "other")
    cli(root, "stores", "--delete", root)
    assert (root / "a").exists()


def test_the_cache_of_a_test_run_is_no_part_of_the_draft(ws, root):
    make(root, {"test_a.py": b"def test_a(): pass\n"})
    tx = ws.begin()
    with tx.checkout() as directory:
        subprocess.run([sys.executable, "-B", "-m", "pytest"], cwd=directory, check=True)
        make(directory, {"kept/.gitignore": b"*\n!.gitignore\n"})
        assert (directory / ".pytest_cache/README.md").exists()
    assert tx.commit().paths == ["kept", "kept/.gitignore"]
    assert not (root / ".pytest_cache").exists()


@pytest.mark.parametrize(
    "commands", [[("stash",)], [("switch", "-c", "side"), ("commit", "-am", "m"), ("switch", "main")]]
)
def test_a_rebase_keeps_a_stash_or_a_branch_of_the_checkout(ws, root, commands):
    make(root, PROJECT)
    commit_all(root)
    tx = ws.begin()
    with tx.checkout() as directory:
        (directory / "a").write_bytes(b"work\n")
        for command in commands:
            git(directory, *command)
        commit_all(root)
        tx.rebase()
        assert git(directory, "show", "stash:a" if len(commands) == 1 else "side:a") == b"work\n"
    assert reasons(tx.commit().skipped)[".git"] == "repository"


def test_a_shared_link_that_was_moved_is_not_committed(ws, root):
    make(root, PROJECT | {"d/node_modules/m": b""})
    tx = ws.begin()
    with tx.checkout(share=["node_modules"]) as directory:
        sh(directory, "mv d e")
    assert tx.commit()
    assert sorted(os.listdir(root / "e")) == ["b"]
    assert (root / "d/node_modules/m").exists()


def test_a_store_with_a_draft_follows_its_root_and_is_deleted_only_by_force(root, tmp_path):
    make(root, PROJECT)
    commit_all(root)
    cli(root, "run", "--draft", "d", "--", "sh", "-c", "echo work > a")
    moved = root.rename(tmp_path / "moved")
    cli(tmp_path, "stores", "--attach", root, moved)
    assert cli(moved, "run", "--draft", "d", "--", "git", "status", "--short").stdout == b" M a\n"
    assert b"uncommitted" in cli(moved, "stores", "--delete", ".", status=1).stderr
    cli(moved, "stores", "--delete", ".", "--force")


def test_what_a_commit_leaves_in_the_checkout_is_announced(root):
    make(root, PROJECT)
    cli(root, "run", "--draft", "d", "--", "sh", "-c", "mkdir out; mv a out")
    assert b"next draft" in cli(root, "draft", "commit", "d").stderr
    assert b"recovered-" in cli(root, "run", "--draft", "e", "--", *TREEHOLD, "draft", "discard", "e").stderr


def test_a_path_holds_the_name_of_its_draft_and_is_never_given_to_another(ws, root):
    make(root, PROJECT)
    directories = []
    inodes = set()
    for name in ["fix", "fix", "../a b/ü", None, "é" * 200]:
        tx = ws.begin(name)
        with tx.checkout() as directory:
            assert contents(directory) == PROJECT
            inodes.add((directory / "a").stat().st_ino)
        directories.append(directory)
        tx.discard()
    slots = [directory.parent.name for directory in directories]
    assert slots == ["fix-1", "fix-2", "a-b-ü-3", "draft-4", "é" * 100 + "-5"]
    assert len(inodes) == 1
    assert os.listdir(directory.parent.parent) == slots[-1:]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells where processes are working")
def test_a_process_that_stays_in_an_ended_checkout_is_not_carried_into_the_next(ws, root):
    first = ws.begin()
    with first.checkout() as directory:
        shell = subprocess.Popen(["sh", "-c", "read line; echo > late"], cwd=directory, stdin=subprocess.PIPE)
    first.discard()
    second = ws.begin()
    with second.checkout():
        shell.communicate(b"\n")
    assert not second.diff()
    assert (directory / "late").exists()


@pytest.mark.parametrize("step", ["os.makedirs", "treehold._checkout.pool.remove_on_host"])
def test_a_crash_while_the_pool_renames_leaves_one_directory(ws, root, monkeypatch, step):
    make(root, PROJECT)
    with ws.transaction() as tx, tx.checkout() as directory:
        inode = (directory / "a").stat().st_ino
    tx = ws.begin("t")

    def crash():
        draft = Workspace.open(root).resume("t")
        monkeypatch.setattr(step, lambda *_, **__: die())
        with draft.checkout():
            pass

    assert was_killed(crash)
    with tx.checkout() as directory:
        assert (directory / "a").stat().st_ino == inode
    assert os.listdir(directory.parent.parent) == ["t-2"]


def test_a_checkout_of_release_0_1_stays_at_its_path_until_its_draft_ends(root):
    make(root, PROJECT)
    commit_all(root)
    with Workspace.open(root) as ws, ws.begin("t").checkout() as directory:
        pass
    old = directory.parent.rename(directory.parent.with_name("1")) / "root"
    (old / ".git/treehold-tips").unlink()
    new_fields = "'$.slot', '$.moved_from', '$.references', '$.placed', '$.kept'"
    sql(root, f"UPDATE checkouts SET data = json_remove(data, {new_fields})")

    with Workspace.open(root) as ws:
        tx = ws.resume("t")
        with tx.checkout() as directory:
            assert directory == old
            (directory / "a").write_text("work")
            git(directory, "switch", "-c", "side")
        assert tx.commit().paths == ["a"]
        assert tx.kept_git[0].detail.startswith("the branch side, in")
        with ws.begin("u").checkout() as directory:
            assert os.listdir(directory.parent.parent) == ["u-2"]
