"""Noting what commands did to a repository, and reverting it. Real git is the oracle."""

import hashlib
import os
import shutil
import subprocess

import pytest

from treehold import LocalFileSystem
from treehold._git.advice import commands_to_revert, describe
from treehold._git.changes import GitChanges
from treehold._git.repository import Repository
from treehold._git.state import GitState, changes_of_head_move, git_changes, read_git_state
from treehold._store.codec import pack, unpack

pytestmark = pytest.mark.skipif(shutil.which("git") is None, reason="git is not installed")

IDENTITY = {
    f"GIT_{role}_{field}": "a@example.com" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")
}
HISTORY = """
echo 1 >a; echo 1 >b; git add .; git commit -m one; git tag -a v1 -m v1
git switch -c side; echo side >a; git commit -am side; git switch main
echo 2 >a; git commit -am two
"""
STASHES = """for n in 1 2 3; do echo s$n >b; git stash push -m "-it's \\$(touch x) $n"; done"""
ODD_FILES = """for name in '*' ':!a' '-f' 'a b,c' "it's" '$(touch x)' 'new
line'; do echo "$$" >"./$name"; done"""
MANY_FILES = "for n in $(seq 300); do echo $$ >f$n; done"


class Project:
    """A working tree, with a dictionary for a store."""

    def __init__(self, path):
        self.path = path
        self.store = {}
        self.saves = 0
        self.state = None

    def sh(self, script, *, check=True, cwd=None):
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=cwd or self.path,
            env=os.environ | IDENTITY,
            capture_output=True,
            check=False,
        )
        assert not check or done.returncode == 0, (script, done.stderr)
        return done

    def save(self, data):
        self.saves += 1
        key = hashlib.sha256(data).digest()
        self.store[key] = data
        return key

    def note(self):
        state = read_git_state(Repository(LocalFileSystem(self.path), "."), self.state, self.save)
        self.state = unpack(pack(state), GitState)
        assert self.state == state
        return self.state

    def step(self, script):
        before = self.note()
        self.sh(script)
        after = self.note()
        kept = {key: self.store[key] for key in before.objects + after.objects}
        changes = git_changes(before, after, kept.__getitem__)
        assert unpack(pack(changes), GitChanges) == changes
        return changes

    def ask_git(self):
        return self.sh(
            "git for-each-ref; git symbolic-ref -q HEAD || git rev-parse HEAD;"
            "git stash list --format='%H %gs'; git ls-files -s -t"
        ).stdout

    def files(self):
        paths = [path for path in self.path.rglob("*") if ".git" not in path.parts and path.is_file()]
        return {path: (path.read_bytes(), path.stat().st_ctime_ns) for path in paths}

    def revert(self, changes):
        files = self.files()
        for command in commands_to_revert(changes, self.path.name):
            self.sh(command, cwd=self.path.parent)
        assert self.files() == files


def start(tmp_path, flags=""):
    project = Project(tmp_path / "the project")
    project.path.mkdir()
    if project.sh(f"git init -b main {flags}", check=False).returncode:
        pytest.skip(f"this git lacks {flags}")
    return project


@pytest.fixture
def project(tmp_path):
    project = start(tmp_path)
    project.sh(HISTORY)
    return project


@pytest.fixture(params=["files", "reftable", "worktree", "packed-sha256-split-v4"])
def any_project(request, tmp_path):
    flags = {"reftable": "--ref-format=reftable", "packed-sha256-split-v4": "--object-format=sha256"}
    project = start(tmp_path, flags.get(request.param, ""))
    project.sh(HISTORY)
    if request.param == "worktree":
        project.sh("git switch -c parent; git worktree add ../linked main")
        return Project(tmp_path / "linked")
    if request.param.startswith("packed"):
        project.sh("git pack-refs --all; git config splitIndex.maxPercentChange 100")
        project.sh("git update-index --index-version 4 --split-index")
    return project


CASES = {
    "commit": ("echo 3 >a; git add a", "git commit -m three", "moved the branch main"),
    "commit all": ("", "echo 3 >a; echo c >c; git add c; git commit -am three", None),
    "amend": ("", "git commit --amend -m other", "moved the branch main"),
    "reset": ("echo 3 >b; git add b", "git reset --hard HEAD^", None),
    "new branch": ("", "git checkout -b new", "created the branch new and switched from main to new"),
    "switch": ("", "git switch side", "switched from main to side and changed what is staged for 1 file"),
    "detach": ("", "git switch --detach", "detached HEAD from main"),
    "attach": ("git switch --detach side", "git switch -c new main", None),
    "detached commit": ("git switch --detach", "git commit --allow-empty -m x", "moved the detached HEAD"),
    "orphan": ("", "git switch --orphan new", None),
    "rename": ("", "git branch -m side x; git branch -m x side/x; git branch -m main trunk", None),
    "delete branch": ("", "git branch -D side", "deleted the branch side"),
    "odd branches": (
        "git update-ref refs/heads/-f HEAD; git branch '$(touch${IFS}x);'",
        "git update-ref -d refs/heads/-f; git branch -D '$(touch${IFS}x);'",
        None,
    ),
    "symbolic branch": ("", "git symbolic-ref refs/heads/alias refs/heads/main", "created the branch alias"),
    "tags": ("", "git tag v2; git tag -d v1", "created the tag v2 and deleted the tag v1"),
    "stash": ("echo 3 >a; git add a", "git stash", "made a stash and changed what is staged for 1 file"),
    "pop": (STASHES, "git stash pop", "dropped a stash"),
    "drop": (STASHES, "git stash drop 'stash@{1}'", "dropped a stash"),
    "clear": (STASHES, "git stash clear", "dropped 3 stashes"),
    "add": ("", "echo 3 >a; echo c >c; git add .", "staged 2 files"),
    "add more": ("echo 3 >a; git add a", "echo c >c; git add .", "staged 1 file"),
    "untrack": ("", "git rm --cached a", "changed what is staged for 1 file"),
    "file to directory": ("echo 3 >a; git add a", "rm a; mkdir a; echo x >a/x; git add .", None),
    "odd paths": ("", f"{ODD_FILES}; git add .", "staged 7 files"),
    "odd paths again": (f"{ODD_FILES}; git add .", f"{ODD_FILES}; git add .", None),
    "conflict": ("", "git merge side || true", None),
    "resolve": ("git merge side || true", "git add a", None),
    "intent to add": ("echo c >c; git add -N c", "git add c", None),
    "skip worktree": ("git update-index --skip-worktree a", "git update-index --force-remove a", None),
    "many files": (f"{MANY_FILES}; git add .; git commit -m many", "git rm -r --cached .", None),
}


@pytest.mark.sampled
@pytest.mark.parametrize("case", CASES)
def test_the_commands_put_back_what_a_step_changed(any_project, case):
    setup, script, description = CASES[case]
    any_project.sh(setup)
    before = any_project.ask_git()
    state = any_project.note()
    changes = any_project.step(script)
    assert describe(changes)
    assert description in (None, describe(changes))
    any_project.revert(changes)
    assert any_project.ask_git() == before
    assert not git_changes(state, any_project.note(), any_project.store.__getitem__)


def test_housekeeping_is_no_change(any_project):
    any_project.sh(f"{STASHES}; echo 3 >a; git add a")
    for script in ("touch a b; git status", "git log", "git gc", "git update-ref refs/remotes/o/x HEAD"):
        assert not any_project.step(script)


def test_the_first_commit_is_reverted(tmp_path):
    project = start(tmp_path)
    before = project.ask_git()
    project.revert(project.step("echo 1 >a; git add a; git commit -m one"))
    assert project.ask_git() == before


def test_successive_changes_add_up(any_project):
    any_project.sh(STASHES)
    before = any_project.ask_git()
    net = GitChanges()
    for script in (
        "git stash drop",
        "echo 3 >a; git commit -am three",
        "git switch -c new; echo 4 >a; git stash",
        "git stash drop 'stash@{2}'",
        "echo c >c; git add c; git branch -D main",
    ):
        net = net.then(any_project.step(script))
    any_project.revert(net)
    assert any_project.ask_git() == before


def test_opposite_changes_cancel_out(project):
    there = project.step("echo 3 >a; git stash; git switch -c new; echo c >c; git add c")
    back = project.step("git rm -f c; git switch main; git branch -D new; git stash drop")
    assert not there.then(back)


@pytest.mark.parametrize(
    "script",
    [
        "git commit --allow-empty -m $$",
        "echo $$ >a; git stash",
        "git switch --detach; git commit --allow-empty -m $$",
        "git tag -f -a v2 -m $$",
    ],
)
def test_the_commands_fail_rather_than_discard_later_work(project, script):
    changes = project.step(script)
    project.sh(script)
    later = project.ask_git()
    assert project.sh(" && ".join(commands_to_revert(changes, ".")), check=False).returncode
    assert project.ask_git() == later


def test_a_move_of_head_alone_is_reverted(project):
    before = project.ask_git()
    old = project.note().head
    project.sh("git commit --allow-empty -m three")
    project.revert(changes_of_head_move(old, project.note().head))
    assert project.ask_git() == before


def test_commits_in_another_worktree_are_not_this_steps(project):
    project.sh("git worktree add ../linked side")
    assert not project.step("git -C ../linked commit --allow-empty -m theirs")


def test_large_changes_stay_small_and_say_so(project):
    project.sh("echo 3 >a; git add a")
    tags = "seq 2000 | sed 's,.*,create refs/tags/t& HEAD,' | git update-ref --stdin; git pack-refs --all"
    changes = project.step(f"{MANY_FILES}; git add .; {tags}")
    assert len(pack(changes)) < 10_000
    assert len(pack(project.state)) < 1000
    assert "unstages what was staged before" in describe(changes)
    assert "1900 more" in describe(changes)


def test_an_unchanged_repository_is_not_read_again(any_project, monkeypatch):
    state = any_project.note()
    saves = any_project.saves
    monkeypatch.delattr("treehold._git.state.read_index")
    assert any_project.note() == state
    assert any_project.saves == saves


def test_a_path_that_is_not_utf8_is_reverted(project):
    before = project.ask_git()
    project.revert(
        project.step("""git update-index --add --cacheinfo "100644,$(git rev-parse :a),$(printf '\\377')" """)
    )
    assert project.ask_git() == before


def test_damage_raises_nothing(any_project):
    any_project.sh(STASHES)
    whole = any_project.note()
    patterns = ("index", "sharedindex.*", "HEAD", "packed-refs", "main", "stash", "*.ref", "tables.list")
    for file in [file for pattern in patterns for file in any_project.path.parent.rglob(pattern)]:
        content = file.read_bytes()
        for size in range(0, len(content), len(content) // 8 + 1):
            for damaged in (content[:size], content[:size] + b"\xff\0\xff" + content[size + 3 :]):
                file.write_bytes(damaged)
                any_project.state = None
                changes = git_changes(any_project.note(), whole, any_project.store.__getitem__)
                describe(changes)
                commands_to_revert(changes, ".")
        file.write_bytes(content)
