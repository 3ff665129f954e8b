"""Finding the root from a directory inside a project, with git as the oracle."""

import os
import subprocess
import sys

import pytest

from treehold import store_for
from treehold._cli.session import nearest_root

from support.processes import NOBODY, cli
from support.trees import DIRECTORY, Link, commit_all, contents, empty_repository, git, make

needs_superuser = pytest.mark.skipif(
    os.geteuid() != 0, reason="only the superuser can give files away or mount"
)


def top_by_git(directory):
    """Return the top of the working tree, or the directory itself if git finds none."""
    done = git(directory, "rev-parse", "--show-toplevel", check=False)
    return os.fsdecode(done.stdout).strip() or str(directory)


def test_an_empty_git_directory_above_does_not_put_a_neighbours_work_in_the_step(root):
    make(root, {".git": DIRECTORY, "project/a": b"1\n", "other": DIRECTORY})
    cli(root / "project", "run", "--", "sh", "-c", "echo 2 > a; echo theirs > ../other/work")
    cli(root / "project", "undo")
    assert contents(root) == {"project/a": b"1\n", "other/work": b"theirs\n"}
    assert not store_for(root).exists()


@pytest.mark.parametrize(
    "files",
    [
        {".git": DIRECTORY},
        {".git/HEAD": b"ref: refs/heads/main\n"},
        {".git/HEAD": b"ref: refs/heads/main\n", ".git/refs": DIRECTORY},
        {".git/HEAD": b"ref: refs/heads/main\n", ".git/objects": DIRECTORY},
        {".git": Link("nowhere")},
        empty_repository(),
        empty_repository() | {".git/HEAD": b""},
        empty_repository() | {".git/HEAD": b"ref: main\n"},
        empty_repository() | {".git/HEAD": b"ref:\trefs/heads/x"},
        empty_repository() | {".git/HEAD": b"a" * 40},
        empty_repository() | {".git/HEAD": b"a" * 39},
        empty_repository() | {".git/HEAD": DIRECTORY},
        empty_repository() | {".git/HEAD": Link("refs/heads/main")},
        empty_repository("other") | {".git": Link("other/.git")},
        empty_repository("other") | {".git": b"gitdir: other/.git\n"},
        empty_repository("other") | {".git/HEAD": b"a" * 40, ".git/commondir": b"../other/.git\n"},
    ],
)
def test_a_repository_is_what_git_takes_for_one(root, files):
    git(root, "init")
    make(root / "inner", files | {"deep": DIRECTORY})
    assert nearest_root(str(root / "inner/deep")) == top_by_git(root / "inner/deep")


def test_a_linked_worktree_is_a_root_even_without_its_repository(root):
    make(root, {"main/d/a": b""})
    git(root, "init")
    commit_all(root / "main")
    git(root / "main", "worktree", "add", "../linked")
    assert nearest_root(str(root / "linked/d")) == str(root / "linked")
    (root / "main").rename(root / "moved")
    assert nearest_root(str(root / "linked/d")) == str(root / "linked")


def test_a_fifo_named_git_does_not_hang_the_search(root):
    make(root, {"d": DIRECTORY})
    os.mkfifo(root / ".git")
    assert nearest_root(str(root / "d")) == str(root / "d")


@pytest.mark.parametrize("marker", [".jj/repo", ".hg/requires", ".svn/wc.db"])
def test_other_systems_count_unless_their_directory_is_empty(root, marker):
    make(root, {os.path.dirname(marker): DIRECTORY, "d": DIRECTORY})
    assert nearest_root(str(root / "d")) == str(root / "d")
    make(root, {marker: b""})
    assert nearest_root(str(root / "d")) == str(root)


@pytest.mark.parametrize(
    "ceilings", ["{0}", "{0}/", "{0}/a", "{0}/a/b", "{0}/link", ":{0}/link", "a", "/nowhere:{0}/a", "{0}/.."]
)
def test_the_search_stops_at_the_ceilings_where_git_does(root, monkeypatch, ceilings):
    make(root, {"a/b": DIRECTORY, "link": Link("a")})
    git(root, "init")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", ceilings.format(root))
    assert nearest_root(str(root / "a/b")) == top_by_git(root / "a/b")


def test_a_store_beyond_a_ceiling_is_not_found(root, ws, monkeypatch):
    make(root, {"d": DIRECTORY})
    assert nearest_root(str(root / "d")) == str(root)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(root))
    assert nearest_root(str(root / "d")) == str(root / "d")


def test_a_sticky_directory_that_all_may_write_is_not_found_from_below(root, ws):
    make(root, empty_repository() | {"d": DIRECTORY})
    root.chmod(0o1777)
    assert nearest_root(str(root / "d")) == str(root / "d")


def test_the_search_passes_through_a_shared_directory_inside_a_project(root):
    make(root, empty_repository() | {"tmp": (DIRECTORY, 0o1777), "tmp/d": DIRECTORY})
    assert nearest_root(str(root / "tmp/d")) == str(root)


@needs_superuser
def test_another_users_directory_is_not_found_from_below_except_under_their_sudo(root, ws, monkeypatch):
    make(root, empty_repository() | {"d": DIRECTORY})
    os.chown(root, NOBODY, NOBODY)
    assert nearest_root(str(root / "d")) == str(root / "d")
    monkeypatch.setenv("SUDO_UID", str(NOBODY))
    assert nearest_root(str(root / "d")) == str(root)


@needs_superuser
def test_only_a_store_is_found_across_a_mount_unless_git_may_cross(root, monkeypatch):
    volume = root / "volume"
    volume.mkdir()
    git(root, "init")
    if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", volume], capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    try:
        assert nearest_root(str(volume)) == top_by_git(volume) == str(volume)
        with monkeypatch.context() as patch:
            patch.setenv("GIT_DISCOVERY_ACROSS_FILESYSTEM", "true")
            assert nearest_root(str(volume)) == top_by_git(volume) == str(root)
        store_for(root).mkdir(parents=True)
        assert nearest_root(str(volume)) == str(root)
    finally:
        subprocess.run(["umount", volume], check=True)


def test_the_search_imports_only_the_standard_library():
    program = (
        "import sys; before = set(sys.modules); import treehold._root_search;"
        "print(*sorted(m for m in set(sys.modules) - before if m.split('.')[0] not in sys.stdlib_module_names))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["treehold", "treehold._root_search"]
