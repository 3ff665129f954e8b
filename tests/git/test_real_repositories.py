"""Working in real repositories: below their top, under the user's settings, and beside jj."""

import os
import shutil
import subprocess

import pytest

from treehold import ConflictError, HeadMovedError, LocalFileSystem, MemoryFileSystem, Workspace
from treehold._git.repository import Repository

from support.processes import NOBODY, cli
from support.trees import DIRECTORY, Link, commit_all, contents, git, make, sh, skip_unless_git
from support.watching import linux_only

FIVE = b"1\n2\n3\n4\n5\n"


@pytest.fixture(autouse=True)
def _identity(root):
    for key, value in (
        ("user.name", "Test"),
        ("user.email", "test@example.invalid"),
        ("maintenance.auto", "0"),
    ):
        git(root, "config", "--global", key, value)


@pytest.fixture
def package(root):
    """One package of a monorepo, whose ignore file is at the top."""
    make(root, {".gitignore": b"node_modules/\n.env\ndist/\nuploads/\n", "other/b": b"b\n"})
    make(root / "pkg", {"a.js": b"needle\n", "node_modules/m.js": b"needle\n", "dist/x.js": b"built\n"})
    git(root, "init")
    git(root, "add", "-f", "pkg/dist/x.js")
    commit_all(root)
    return root / "pkg"


def covered(ws):
    return sorted(ws.glob("**/*", kind="file", at=ws.checkpoint()))


def run(directory, script):
    return cli(directory.parent, "-C", directory.name, "run", "--", "sh", "-ec", script)


# A root below the top


def test_the_ignore_file_above_the_root_applies(root, package):
    cli(root, "-C", "pkg", "checkpoint")
    make(package, {".env": b"SECRET=needle\n"})
    cli(root, "-C", "pkg", "replace", "needle", "pin")
    diff = cli(root, "-C", "pkg", "diff", "c1").stdout
    assert b"+pin" in diff
    assert b"SECRET" not in diff
    assert (package / "node_modules/m.js").read_bytes() == b"needle\n"
    assert (package / ".env").read_bytes() == b"SECRET=needle\n"


def test_the_index_above_the_root_covers_a_tracked_file_in_an_ignored_directory(root, package):
    run(package, "rm -r dist")
    cli(root, "-C", "pkg", "undo")
    assert (package / "dist/x.js").read_bytes() == b"built\n"


def test_head_above_the_root_is_checked_and_the_advice_puts_it_back(root, package):
    run(package, "git switch -qc side; echo 2 > a.js; git commit -qam two")
    refusal = cli(root, "-C", "pkg", "undo", status=1).stderr.decode()
    assert "git's HEAD in .. was moved by s1 from main" in refusal
    sh(package, "\n".join(line for line in refusal.splitlines() if line.strip().startswith("git -C ..")))
    cli(root, "-C", "pkg", "undo")
    assert git(root, "status", "--short", "--branch") == b"## main\n"
    assert git(root, "branch") == b"* main\n"


def test_restore_checks_head_above_the_root(root, package):
    with Workspace.open(package) as ws:
        before = ws.checkpoint()
        make(package, {"a.js": b"2\n"})
        commit_all(root)
        with pytest.raises(HeadMovedError):
            ws.restore(before)


def test_data_that_is_ignored_from_above_is_protected_and_staging_is_reported(root, package):
    make(package, {"uploads/p.jpg": b"\0photo"})
    with Workspace.open(package) as ws:
        with ws.record(protect=True):
            sh(package, "rm uploads/*; echo 2 > a.js; git add a.js")
        (note,) = ws.undo().notes
    assert (package / "uploads/p.jpg").read_bytes() == b"\0photo"
    assert (note.path, note.detail) == (".", "staged 1 file")
    sh(package, "\n".join(note.commands))
    assert git(root, "status", "--short") == b""


def test_a_step_that_changes_only_the_repository_above_is_the_one_that_undo_picks(package):
    run(package, "echo 2 > a.js")
    run(package, "git branch side")
    assert b"created the branch side" in cli(package, "undo", status=1).stdout
    assert (package / "a.js").read_bytes() == b"2\n"


@pytest.mark.parametrize(("before", "during"), [("", "git init -q"), ("git init -q", "rm -rf .git")])
def test_the_repository_above_is_never_compared_with_the_roots_own(package, before, during):
    sh(package, before)
    with Workspace.open(package) as ws:
        with ws.record(protect=True):
            sh(package, f"{during}; echo 2 > a.js")
        assert not ws.undo().notes
    assert (package / "a.js").read_bytes() == b"needle\n"


@pytest.mark.parametrize(
    "rules", [b"*\n", b"/code/\n", b"project\n", b"*\n!*/\n!.bashrc\n", b"code/project/*\n"]
)
def test_a_repository_that_ignores_the_root_has_no_say(root, rules):
    make(root, {".gitignore": rules + b"*.log\n", "code/project/a": b"1", "code/project/d/b.log": b"\0"})
    commit_all(root)
    with Workspace.open(root / "code/project") as ws:
        assert covered(ws) == ["a", "d/b.log"]
        ws.write_text("a", "2")
        git(root, "switch", "-c", "side")
        assert ws.undo().paths == ["a"]


def test_head_counts_in_an_ignored_root_that_has_tracked_files(root):
    make(root, {".gitignore": b"*\n", "nvim/init.lua": b"1", "nvim/new.lua": b"\0"})
    git(root, "init")
    git(root, "add", "-f", "nvim/init.lua")
    with Workspace.open(root / "nvim") as ws:
        assert covered(ws) == ["init.lua", "new.lua"]
        ws.write_text("init.lua", "2")
        git(root, "switch", "-c", "side")
        with pytest.raises(HeadMovedError):
            ws.undo()


@pytest.mark.parametrize("setting", [("core.bare", "true"), ("core.worktree", "../other")])
def test_a_repository_whose_working_tree_is_elsewhere_has_no_say(root, package, setting):
    git(root, "config", *setting)
    with Workspace.open(package) as ws:
        assert "node_modules/m.js" in covered(ws)


@pytest.mark.skipif(os.geteuid() != 0, reason="only the superuser can give files away")
@pytest.mark.parametrize("safe", [[], ["*"], ["*", ""], ["{0}"], ["{0}/pkg"], ["{0.parent}/*"]])
def test_another_users_repository_counts_only_if_git_trusts_it(root, package, safe):
    if safe == ["{0.parent}/*"]:
        skip_unless_git(2, 46)
    git(root, "config", "safe.directory", "*")  # A repository cannot vouch for itself.
    for value in safe:
        git(root, "config", "--global", "--add", "safe.directory", value.format(root))
    os.chown(root / ".git", NOBODY, NOBODY)
    is_trusted = git(package, "status", check=False).returncode == 0
    with Workspace.open(package) as ws:
        assert ("node_modules/m.js" not in covered(ws)) == is_trusted


def assert_ignore_files_apply(root, package, tmp_path):
    """Check that the top's ignore file and the user's apply, both at the top and in the package."""
    make(tmp_path, {"home/.config/git/ignore": b".envrc\n"})
    for directory in (root, package):
        with Workspace.open(directory) as ws:
            before = ws.checkpoint()
            make(package, {".env": b"TOKEN=%d\n" % len(directory.parts), ".envrc": b"TOKEN=1\n"})
            assert "TOKEN" not in ws.diff(before).patch()
            assert not [path for path in covered(ws) if "node_modules" in path or ".env" in path]
            with ws.record():
                make(package, {"a.js": b"changed\n"})
            ws.undo()
            assert (package / "a.js").read_bytes() == b"needle\n"
            with ws.transaction() as transaction, transaction.checkout() as checkout:
                make(checkout, {"new.js": b"new\n", "uploads/n": b"\0n"})
            assert (directory / "new.js").exists()
            assert not (directory / "uploads/n").exists()
        (directory / "new.js").unlink()


@pytest.mark.skipif(os.geteuid() != 0, reason="only the superuser can give files away")
def test_a_repository_of_the_roots_owner_counts(root, package, tmp_path):
    sh(root, f"chown -R {NOBODY} .")
    assert_ignore_files_apply(root, package, tmp_path)


def test_a_worktree_without_its_git_directory_keeps_its_ignore_files(root, package, tmp_path):
    shutil.rmtree(root / ".git")
    make(root, {".git": b"gitdir: %b/gone/.git/worktrees/root\n" % bytes(tmp_path)})
    assert_ignore_files_apply(root, package, tmp_path)


@pytest.mark.skipif(shutil.which("jj") is None, reason="jj is not installed")
@pytest.mark.parametrize("is_in_dotfiles", [False, True])
def test_a_jj_workspace_without_git_has_gits_ignore_files(root, package, tmp_path, is_in_dotfiles):
    shutil.rmtree(root / ".git")
    subprocess.run(["jj", "git", "init", "--no-colocate"], cwd=root, check=True, capture_output=True)
    if is_in_dotfiles:
        git(tmp_path, "init")
        make(tmp_path, {".gitignore": b"*\n"})
    assert_ignore_files_apply(root, package, tmp_path)


def test_undoing_the_step_that_made_a_file_removes_it_although_it_is_ignored_now(root, tmp_path):
    git(root, "init")
    made = {".envrc": b"TOKEN=1\n", ".idea/x": b"\0x"}
    with Workspace.open(root) as ws:
        with ws.record():
            make(root, made)
        make(tmp_path, {"home/.config/git/ignore": b".envrc\n.idea/\n"})
        make(root, {".idea/mine": b"\0mine", ".idea/x": b"\0edited"})
        with pytest.raises(ConflictError):
            ws.undo()
        make(root, made)
        ws.undo()
        assert not (root / ".envrc").exists()
        assert contents(root / ".idea") == {"mine": b"\0mine"}
        ws.redo()
        assert {path: (root / path).read_bytes() for path in made} == made


def test_a_directory_of_a_submodule_has_the_submodules_rules(root, package, tmp_path):
    make(tmp_path / "library", {".gitignore": b"*.o\n", "src/a.c": b"c"})
    commit_all(tmp_path / "library")
    git(root, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "library", "sub")
    make(root / "sub/src", {"a.o": b"\0", "dist/y": b"\0"})
    with Workspace.open(root / "sub/src") as ws:
        assert covered(ws) == ["a.c", "dist/y"]


def test_each_mount_has_the_repository_above_it(root, package, tmp_path):
    make(tmp_path / "loose", {"node_modules/m.js": b"m"})
    with Workspace.open({"deep/app": package, "loose": tmp_path / "loose"}) as ws:
        assert covered(ws) == ["deep/app/a.js", "deep/app/dist/x.js", "loose/node_modules/m.js"]
        ws.write_text("loose/new", "")
        ws.write_text("deep/app/new", "")
        git(root, "switch", "-c", "side")
        with pytest.raises(HeadMovedError):
            ws.undo()
        assert ws.undo("s1").paths == ["loose/new"]


def test_a_checkout_has_the_rules_above_the_root_and_not_those_above_the_store(package, tmp_path):
    git(tmp_path, "init")
    make(tmp_path, {".gitignore": b"*.js\n"})
    with Workspace.open(package) as ws:
        draft = ws.begin("draft")
        with draft.checkout() as directory:
            assert not (directory / ".git").exists()
            make(directory, {"new.js": b"\0", "node_modules/n.js": b"n", "dist/x.js": b"rebuilt\n"})
        assert draft.commit().paths == ["dist/x.js", "new.js"]


# The user's settings


@pytest.mark.parametrize("file", ["home/.config/git/ignore", "xdg/git/ignore", "home/named"])
def test_the_global_ignore_file_applies(root, tmp_path, monkeypatch, file):
    make(tmp_path, {"dotfiles/ignore": b".envrc\n.idea/\n", file: Link(str(tmp_path / "dotfiles/ignore"))})
    if file == "home/named":
        git(root, "config", "--global", "core.excludesFile", "~/named")
    elif file.startswith("xdg"):
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    git(root, "init")
    cli(root, "checkpoint")
    make(root, {".envrc": b"TOKEN=1\n", ".idea/w.xml": b"<w/>", "a": b"a"})
    assert git(root, "status", "--short") == b"?? a\n"
    assert b"TOKEN" not in cli(root, "diff").stdout
    cli(root, "restore", "c1")
    assert sorted(os.listdir(root)) == [".envrc", ".git", ".idea"]
    assert (root / ".idea/w.xml").exists()


def test_the_global_ignore_file_does_not_apply_without_a_repository_on_this_machine(root, tmp_path):
    make(tmp_path, {"home/.config/git/ignore": b"a\n", "root/a": b"\0"})
    with Workspace.open(root) as ws:
        assert covered(ws) == ["a"]
    with Workspace.open(MemoryFileSystem()) as ws:
        ws.write_bytes("a", b"\0")
        assert covered(ws) == ["a"]


def test_a_checkout_has_the_settings_that_its_parents_place_gives(root, ws, tmp_path):
    make(tmp_path / "home", {"work": b"[core]\nexcludesFile = ~/ignore", "ignore": b".idea/\n"})
    git(root, "config", "--global", f"includeIf.gitdir:{root}/.path", "work")
    commit_all(root)
    draft = ws.begin("draft")
    with draft.checkout() as directory:
        make(directory, {".idea/w.xml": b"<w/>", "a": b"a"})
    assert draft.commit().paths == ["a"]


def test_ignore_case_lets_a_pattern_match_a_directory_in_another_case(root, ws):
    make(root, {".gitignore": b"/*\n!/src/\n", "Src/a.c": b"\0", "other/b": b"\0"})
    git(root, "init")
    git(root, "config", "core.ignoreCase", "true")
    assert (
        covered(ws) == git(root, "ls-files", "--others", "--exclude-standard").decode().split() == ["Src/a.c"]
    )


def test_ignore_case_finds_a_tracked_file_whose_case_has_changed(root, ws):
    make(root, {"dist/x.js": b"\0"})
    commit_all(root)
    git(root, "config", "core.ignoreCase", "true")
    sh(root, "mv dist Dist; echo dist/ > .git/info/exclude")
    assert covered(ws) == ["Dist/x.js"]


def test_precompose_unicode_matches_decomposed_names(root, ws):
    """git does this only on macOS, so it cannot be the oracle here."""
    make(root, {"caf\xe9/kept": b"\0"})
    commit_all(root)
    (root / "caf\xe9").rename(root / "cafe\u0301")
    make(root, {".git/info/exclude": "caf\xe9/\n".encode(), "cafe\u0301/other": b"\0"})
    git(root, "config", "core.precomposeUnicode", "true")
    assert covered(ws) == ["cafe\u0301/kept"]


def test_an_empty_git_directory_does_not_stop_the_rules_above_it(root, package):
    make(package, {".git": DIRECTORY})
    for directory, path in ((root, "pkg/node_modules/m.js"), (package, "node_modules/m.js")):
        with Workspace.open(directory) as ws:
            assert path not in covered(ws)


@linux_only
def test_a_watcher_notices_each_change_of_the_rules_outside_the_root(root):
    make(root / "pkg", {"a.x": b"\0", "d/B.y": b"\0"})
    scripts = [
        "echo '*.x' > .gitignore; git init -q",
        "git add -f pkg/a.x",
        "git rm -q --cached pkg/a.x",
        "echo d/ > .gitignore",
        "rm .gitignore; mkdir -p ~/.config/git; echo b.y > ~/.config/git/ignore",
        "git config core.ignoreCase true",
        "echo a.x > ~/other; git config --global core.excludesFile '~/other'",
        ": > ~/other",
        "echo pkg/d > .git/info/exclude",
        "mkdir pkg/.git",
        "git init -q pkg",
        "rm -r pkg/.git",
    ]
    with Workspace.open(root / "pkg", watch="always", poll_interval=1000) as ws:
        assert covered(ws) == ["a.x", "d/B.y"]
        for script in scripts:
            sh(root, script)
            listed = git(root / "pkg", "ls-files", "--cached", "--others", "--exclude-standard")
            assert covered(ws) == sorted(listed.decode().split()), script
            assert ws.status().mounts[0].walks_because is None


# HEAD


@pytest.mark.parametrize(
    "script",
    [
        "git init -q",
        "git init -q --ref-format=reftable",
        "git init -q; git config core.preferSymlinkRefs true",
    ],
)
def test_symbolic_refs_are_followed_to_their_end(root, script):
    if "reftable" in script:
        skip_unless_git(2, 45)
    sh(root, script)
    sh(root, "git switch -qc real; git commit -q --allow-empty -m one")
    git(root, "symbolic-ref", "refs/heads/inner", "refs/heads/real")
    git(root, "symbolic-ref", "refs/heads/outer", "refs/heads/inner")
    git(root, "symbolic-ref", "HEAD", "refs/heads/outer")
    commit = git(root, "rev-parse", "HEAD").decode().strip()
    assert Repository(LocalFileSystem(root), ".").head() == ("real", commit)


def test_a_loop_of_symbolic_refs_is_an_unknown_head(root):
    git(root, "init")
    make(root, {".git/refs/heads/main": b"ref: refs/heads/main\n"})
    assert Repository(LocalFileSystem(root), ".").head() is None


@pytest.mark.parametrize(
    ("script", "is_forward"),
    [
        ("git commit -qam two; git commit -q --allow-empty -m three", True),
        ("git commit -qam two; git gc -q", True),
        ("git switch -q --detach HEAD^", False),
        ("git switch -q --detach HEAD^; git commit -qam sibling", False),
    ],
)
@pytest.mark.parametrize("start", ["true", "git switch -q --detach"])
def test_a_detached_head_may_move_forward_and_no_other_way(root, ws, start, script, is_forward):
    make(root, {"a": b"1"})
    commit_all(root)
    commit_all(root)
    sh(root, start)
    ws.write_text("a", "2")
    sh(root, f"git switch -q --detach; {script}")
    if is_forward:
        assert ws.undo().paths == ["a"]
    else:
        with pytest.raises(HeadMovedError):
            ws.undo()


@pytest.mark.skipif(shutil.which("jj") is None, reason="jj is not installed")
@pytest.mark.parametrize("history", ["", "git init -q; git add a; git commit -qm one"])
def test_undo_works_after_jj_commit(root, history):
    def jj(*arguments):
        subprocess.run(["jj", *arguments], cwd=root, check=True, capture_output=True)

    make(root, {"a": b"1\n"})
    sh(root, history)
    jj("git", "init", "--colocate")
    # The first commit detaches HEAD, and the second moves it.
    for _ in range(2):
        run(root, "echo 2 > a")
        jj("commit", "-m", "step")
        cli(root, "undo")
        assert (root / "a").read_bytes() == b"1\n"
        jj("commit", "-m", "undone")


# Attributes


@pytest.mark.parametrize("attribute", [b"-merge", b"binary"])
def test_a_draft_does_not_merge_the_lines_of_an_unmergeable_file(root, ws, attribute):
    make(root, {".gitattributes": b"lock " + attribute, "lock": FIVE, "text": FIVE})
    commit_all(root)
    draft = ws.begin()
    for path in ("lock", "text"):
        draft.replace(path, "1", "one")
        ws.replace(path, "5", "five")
    with pytest.raises(ConflictError) as raised:
        draft.commit()
    assert [conflict.path for conflict in raised.value.conflicts] == ["lock"]


@pytest.mark.parametrize("name", ["lock", "renamed.lock"])
def test_undo_does_not_merge_the_lines_of_an_unmergeable_file(root, package, name):
    twenty = b"".join(b"line %d\n" % number for number in range(20))
    make(root, {".gitattributes": b"pkg/*lock -merge", "pkg/lock": twenty})
    with Workspace.open(package) as ws:
        ws.checkpoint()
        ws.replace("lock", "line 0", "first")
        assert ws.undo(dry_run=True).paths == ["lock"]
        (package / "lock").rename(package / name)
        make(package, {name: twenty.replace(b"line 0", b"first").replace(b"line 19", b"last")})
        before = contents(package)
        with pytest.raises(ConflictError):
            ws.undo()
        assert contents(package) == before
        (root / ".gitattributes").unlink()
        assert ws.undo().paths == [name]
