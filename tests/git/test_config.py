"""Reading git's configuration, with git as the oracle."""

import os
import random

import pytest

from treehold import LocalFileSystem
from treehold._git.config import parse_config
from treehold._git.repository import Repository

from support.trees import commit_all, git, make

YES = b"[x]\ny = included\n"


def assert_agrees(directory, expected):
    """Assert that git and treehold both find these values of `x.y`, in this order."""
    by_git = git(directory, "config", "--get-all", "x.y", check=False).stdout.decode().splitlines()
    assert by_git == expected
    assert Repository(LocalFileSystem(directory), ".").config.values("x.y") == expected


def test_random_files_are_parsed_as_git_parses_them(root):
    headers = ["[a]", "[A.B]", '[a "B c"]', '[a "q\\"\\x"]', "[a] K=1", "; note", "# note", "", "[a"]
    pieces = [
        "v",
        "V",
        " ",
        "  ",
        '"',
        '" #"',
        "#",
        ";",
        "\\n",
        "\\t",
        "\\\\",
        '\\"',
        "\\\n",
        "=",
        "é",
        "\\q",
    ]
    compared = 0
    for seed in range(150):
        rng = random.Random(seed)
        lines = ["[first]"]
        for _ in range(3):
            value = "".join(rng.choices(pieces, k=rng.randrange(5)))
            lines.append(rng.choice([rng.choice(headers), f"\tKey-1 = {value}", f"k={value}", "flag "]))
        content = (rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines)).encode()
        make(root, {"config": content})
        ours = parse_config(content)
        done = git(root, "config", "--file", "config", "--list", "-z", check=False)
        if done.returncode == 0:
            records = [record.partition("\n") for record in done.stdout.decode().split("\0")[:-1]]
            assert list(ours) == [(key, value if has_value else None) for key, has_value, value in records], (
                content
            )
            compared += 1
    assert compared > 80


def test_each_source_has_its_place_in_the_order(root, tmp_path, monkeypatch):
    git(root, "init")
    git(root, "config", "x.y", "local")
    git(root, "config", "extensions.worktreeConfig", "true")
    git(root, "config", "--worktree", "x.y", "worktree")
    files = {"system": "system", "home/.config/git/config": "default", "xdg/git/config": "xdg"}
    files |= {"home/.gitconfig": "home", "global": "global"}
    make(tmp_path, {path: f"[x]\ny={value}".encode() for path, value in files.items()})
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(tmp_path / "system"))
    assert_agrees(root, ["default", "home", "local", "worktree"])

    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "false")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    assert_agrees(root, ["system", "xdg", "home", "local", "worktree"])

    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "global"))
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "X.Y")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "count")
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", "'x.Y'='it'\\''s' 'x.y=old=style'")
    assert_agrees(root, ["system", "global", "local", "worktree", "count", "it's", "old=style"])


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("gitdir:~/Work/", True),
        ("gitdir:~/work/", False),
        ("gitdir/i:~/wORK/", True),
        ("gitdir:~/Work", False),
        ("gitdir:./Work/", True),
        ("gitdir:Work/*/.git", True),
        ("gitdir:*/.git", True),
        ("gitdir:/project/", False),
        ("onbranch:feature/", True),
        ("onbranch:feature/*", True),
        ("onbranch:*", False),
        ("hasconfig:remote.*.url:https://example.invalid/**", True),
        ("hasconfig:remote.*.url:https://example.invalid/*", False),
        ("unknown:x", False),
    ],
)
def test_a_conditional_include_applies_when_it_does_for_git(tmp_path, condition, holds):
    project = tmp_path / "home/Work/project"
    project.mkdir(parents=True)
    git(project, "init", "-b", "feature/x")
    git(project, "remote", "add", "origin", "https://example.invalid/team/project")
    make(tmp_path / "home", {".gitconfig": f'[includeIf "{condition}"]\npath = more'.encode(), "more": YES})
    assert_agrees(project, ["included"] if holds else [])


def test_a_linked_worktree_is_matched_by_its_own_git_directory(root, tmp_path):
    commit_all(root)
    git(root, "worktree", "add", tmp_path / "linked")
    make(
        tmp_path / "home",
        {".gitconfig": b'[includeIf "gitdir:root/.git/worktrees/"]\npath=more', "more": YES},
    )
    assert_agrees(root, [])
    assert_agrees(tmp_path / "linked", ["included"])


def test_an_included_file_counts_where_it_is_included(root, tmp_path):
    git(root, "init")
    outer = b"[x]\ny=before\n[include]\npath=~/d/one\npath=missing\n[x]\ny=after"
    make(tmp_path / "home", {"real": outer, "d/one": b"[include]\npath=two", "d/two": YES})
    (tmp_path / "home/.gitconfig").symlink_to("real")
    assert_agrees(root, ["before", "included", "after"])


@pytest.mark.parametrize(
    "settings",
    [
        "[include]\n" + "path = .gitconfig\n" * 20,
        "[include]\npath = fifo\npath = /dev/zero\npath = .\npath\n",
        "[core]\nexcludesFile = ~/fifo\n",
        "[core]\nexcludesFile = a\0b\nignoreCase = perhaps\n[[[",
        "[core]\nfsmonitor = touch ~/ran\npager = touch ~/ran\nexcludesFile = $(touch ~/ran)\n",
    ],
)
def test_strange_settings_neither_stop_a_checkpoint_nor_run_anything(root, ws, tmp_path, settings):
    git(root, "init")
    make(root, {"a": b"a"})
    os.mkfifo(tmp_path / "home/fifo")
    make(tmp_path, {"home/.gitconfig": settings.encode()})
    assert ws.read_bytes("a", at=ws.checkpoint()) == b"a"
    assert not (tmp_path / "home/ran").exists()
