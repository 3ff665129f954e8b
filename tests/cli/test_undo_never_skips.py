"""What the command line says and does when a step touches ignored data, or git's own."""

import contextlib
import os
import re
import sqlite3
import subprocess
import sys

import pytest

from support.processes import TREEHOLD, cli, cli_json
from support.trees import commit_all, contents, git, make, sh, snapshot


def run(root, script, status=0):
    return cli(root, "run", "sh", "-ec", script, status=status).stderr.decode()


def undo(root, *arguments, status=0):
    return cli(root, "undo", *arguments, status=status).stdout.decode()


def printed_commands(output, program):
    return re.findall(rf"(?m)^  ({program} .*)$", output)


def run_printed(root, command):
    sh(root, command.replace("treehold", " ".join(TREEHOLD), 1))


@pytest.fixture
def project(root):
    make(
        root, {".gitignore": b"uploads/\nnode_modules/\n.env\n", "uploads/p.jpg": b"\0p", ".env": b"KEY=1\n"}
    )
    return root


def test_an_emptied_ignored_directory_comes_back(project):
    run(project, "echo ok > work.txt")
    before = snapshot(project)
    assert "deleted  uploads/p.jpg" in run(project, "rm uploads/*")
    undo(project)
    assert snapshot(project) == before


def test_a_loss_is_named_everywhere_and_the_step_before_stays(project):
    make(project, {"treehold.toml": b'protect = "none"\n'})
    run(project, "echo ok > work.txt")
    summary = run(project, "rm uploads/*")
    stat = cli(project, "diff", "--stat")
    log = cli(project, "log").stdout.decode()
    undone = undo(project, status=1)
    assert undo(project, status=1) == undone
    assert undo(project, "--dry-run", status=1) == undone
    assert cli_json(project, "undo", status=1)["stopped_at"] == "s2"
    for output in (summary, (stat.stdout + stat.stderr).decode(), log, undone):
        assert re.search("lost.*uploads/p.jpg", output)
    assert "no changes" not in summary + stat.stdout.decode() + log + undone
    assert (project / "work.txt").exists()
    [command] = printed_commands(undone, "treehold")
    run_printed(project, command)
    assert not (project / "work.txt").exists()


@pytest.mark.parametrize(("answer", "is_kept"), [(b"\n", True), (b"1\n", False)])
def test_a_terminal_is_offered_the_choice(project, answer, is_kept):
    make(project, {"treehold.toml": b'protect = "none"\n'})
    run(project, "echo ok > work.txt")
    run(project, "rm uploads/*")
    ours, theirs = os.openpty()
    os.write(ours, answer)
    done = subprocess.run([*TREEHOLD, "undo"], cwd=project, stdin=theirs, stdout=theirs, timeout=60)
    assert done.returncode == (1 if is_kept else 0)
    assert b"What next?" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert (project / "work.txt").exists() == is_kept


def test_redo_does_not_reach_an_older_undo(project):
    make(project, {"treehold.toml": b'protect = "none"\n', "a.txt": b"a"})
    run(project, "rm a.txt")
    undo(project)
    run(project, "rm uploads/*")
    undo(project, status=1)
    assert b"nothing to redo" in cli(project, "redo", status=1).stderr
    assert (project / "a.txt").exists()


def test_a_step_that_changed_nothing_is_passed_over(project):
    run(project, "echo ok > work.txt")
    assert "no changes" in run(project, "cat uploads/p.jpg; touch uploads/p.jpg")
    undo(project)
    assert not (project / "work.txt").exists()


def test_install_is_not_what_plain_undo_takes_back(project):
    run(project, "echo ok > work.txt")
    cli(project, "install", "claude")
    undo(project)
    assert not (project / "work.txt").exists()
    cli(project, "undo", status=1)
    assert any(path.startswith(".claude/") for path in contents(project))


def test_undo_stops_at_an_uncertain_step(project):
    run(project, "echo ok > work.txt")
    before = snapshot(project)
    run(project, "rm uploads/*; kill -9 $PPID", status=-9)
    for _ in range(2):
        message = cli(project, "undo", status=1).stderr.decode()
        assert "uploads/p.jpg" in message
    anyway, step_before = printed_commands(message, "treehold")
    assert step_before.startswith("treehold undo s1 ")
    run_printed(project, anyway)
    assert snapshot(project) == before


def test_the_advice_after_a_replaced_root_brings_the_work_back(project):
    before = snapshot(project)
    script = 'r=$PWD; cd ..; mv "$r" away; mkdir "$r"; rm -r away'
    assert "treehold undo s1 --accept-root" in run(project, script, status=1)
    message = cli(project, "undo", "--accept-root", status=1).stderr.decode()
    run_printed(project, printed_commands(message, "treehold")[0])
    assert snapshot(project) == before


def test_a_virtual_environment_is_left_whole(project):
    run(
        project,
        f"{sys.executable} -m venv --without-pip .venv; echo '*' > .venv/.gitignore; echo 1 > made.txt",
    )
    environment = snapshot(project / ".venv")
    assert re.search("left as it is.*: .venv$", undo(project), re.M)
    assert snapshot(project / ".venv") == environment
    assert not (project / "made.txt").exists()


@pytest.mark.parametrize("arguments", [(), ("--step", "s1")])
def test_diffs_name_ignored_files_without_their_content(project, arguments):
    run(project, "echo KEY=2 > .env; echo KEY=2 > uploads/p.jpg")
    stat = cli(project, "diff", "--stat", *arguments).stdout
    patch = cli(project, "diff", *arguments)
    for output in (stat, patch.stderr):
        assert b".env" in output
        assert b"uploads/p.jpg" in output
    assert b"KEY" not in stat + patch.stdout + patch.stderr


@pytest.mark.parametrize("installed", [{}, {"node_modules/old/i.js": b"1"}])
def test_an_install_is_said_to_be_left(project, installed):
    make(project, installed | {"package.json": b"{}"})
    run(project, "mkdir -p node_modules/new; echo 1 > node_modules/new/i.js; echo '{ }' > package.json")
    assert re.search("changed by the step, and left.*node_modules", undo(project))
    assert (project / "package.json").read_bytes() == b"{}"


def test_the_printed_commands_get_a_file_that_has_changed_again(project):
    run(project, "echo bad > uploads/p.jpg")
    make(project, {"uploads/p.jpg": b"newer"})
    show, restore = printed_commands(undo(project / "uploads", status=1), "treehold")
    run_printed(project / "uploads", f"{show} > ../../shown")
    assert (project.parent / "shown").read_bytes() == b"\0p"
    run_printed(project / "uploads", restore)
    assert (project / "uploads/p.jpg").read_bytes() == b"\0p"


def test_a_file_that_an_only_copy_replaced_can_be_printed(project):
    make(project.parent, {"outside": b"the only copy"})
    run(project, "mv ../outside uploads/p.jpg")
    assert printed_commands(undo(project, status=1), "treehold") == ["treehold show 's1^' uploads/p.jpg"]


def test_a_file_that_the_step_made_is_not_offered_for_printing(project):
    run(project, "echo new > uploads/new")
    make(project, {"uploads/new": b"newer"})
    assert printed_commands(undo(project, status=1), "treehold") == ["treehold restore 's1^' -- uploads/new"]


def test_the_printed_commands_name_the_root_that_was_given(project, tmp_path):
    other = tmp_path / "other project"
    other.mkdir()
    run(other, "echo ok > work.txt")
    run(project, "echo ok > work.txt")
    run(project, "mkdir node_modules")
    output = cli(other, "-C", project, "undo", status=1).stdout.decode()
    [command] = printed_commands(output, "treehold")
    run_printed(other, command)
    assert (other / "work.txt").exists()
    assert not (project / "work.txt").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open")
def test_the_printed_command_restores_a_database_once_its_server_has_stopped(project):
    make(project, {".gitignore": b"app.db*\n"})
    with contextlib.closing(sqlite3.connect(project / "app.db")) as db:
        db.executescript("PRAGMA journal_mode = wal; CREATE TABLE t (x); INSERT INTO t VALUES (1);")
    program = (
        "import os, sqlite3; db = sqlite3.connect('app.db'); db.executescript('DELETE FROM t'); os._exit(0)"
    )
    cli(project, "run", sys.executable, "-c", program)
    with contextlib.closing(sqlite3.connect(project / "app.db")) as db:
        db.execute("SELECT * FROM t")
        restore, _ = printed_commands(undo(project, status=1), "treehold")
    run_printed(project, restore)
    with contextlib.closing(sqlite3.connect(project / "app.db")) as db:
        assert db.execute("SELECT * FROM t").fetchall() == [(1,)]


def test_the_advice_after_a_deleted_root_brings_the_data_back(project):
    before = snapshot(project)
    advice = run(project, 'rm -r "$PWD"', status=1)
    project.mkdir()
    run_printed(project, advice.partition("then: ")[2])
    assert snapshot(project) == before


def test_the_directories_of_ignored_files_are_not_counted(project):
    assert "s1: 1 ignored file changed." in run(project, "rm -r uploads")
    assert "s2: 1 directory changed." in run(project, "mkdir uploads")


def test_status_tells_what_is_protected(project):
    make(project, {"node_modules/x": b"1"})
    run(project, "true")
    output = cli(project, "status").stdout.decode()
    assert "protect: 1 file, 2 bytes" in output
    assert "not protected (rebuildable): node_modules" in output
    assert cli_json(project, "status")["protection"]["paths"] == ["uploads"]


@pytest.mark.parametrize("setting", ['protect = "lots"', "protect = true", 'rebuildable = "x"'])
def test_a_bad_setting_is_named(project, setting):
    make(project, {"treehold.toml": setting.encode()})
    assert f"{setting.split()[0]} must be" in run(project, "true", status=1)


def git_state(root):
    queries = (["for-each-ref"], ["symbolic-ref", "HEAD"], ["stash", "list"], ["ls-files", "-s"])
    return [git(root, *query) for query in queries]


@pytest.fixture
def repository(project, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    make(project, {"a.txt": b"1\n"})
    commit_all(project)
    sh(project, "git branch topic; echo 2 > a.txt; git stash -q; echo 3 > a.txt")
    return project


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("git stash", 0),
        ("git stash drop", 1),
        ("git branch -D topic", 1),
        ("echo 4 > a.txt; git add -A", 0),
        ("git commit -am message", 1),
    ],
)
def test_the_printed_commands_put_git_back(repository, script, status):
    run(repository, "echo ok > work.txt")
    files = contents(repository)
    state = git_state(repository)
    run(repository, script)
    for command in printed_commands(undo(repository, status=status), r"(?:git|test)"):
        sh(repository, command)
    assert git_state(repository) == state
    assert (repository / "a.txt").read_bytes() == files["a.txt"]
    assert (repository / "work.txt").exists()


def test_the_refusal_for_a_moved_head_prints_the_commands(repository):
    state = git_state(repository)
    run(repository, "echo 4 > a.txt; git commit -am message")
    refusal = subprocess.run([*TREEHOLD, "undo"], cwd=repository, capture_output=True, text=True)
    assert "HEAD was moved" in refusal.stderr
    for command in printed_commands(refusal.stderr, "git"):
        sh(repository, command)
    assert git_state(repository) == state
    undo(repository)
    assert (repository / "a.txt").read_bytes() == b"3\n"


def test_reading_a_repository_is_no_change(repository):
    assert "no changes." in run(repository, "touch a.txt; git status; git log; git gc -q")
