"""Undo and redo."""

import os
import random
import sys

import pytest

from treehold import ConflictError, Edit, HeadMovedError, LocalFileSystem, TreeholdError, Workspace
from treehold._fs.capabilities import born_ns
from treehold._posix.system import file_clock_ns

from support.processes import as_ordinary_user, die, start, wait, was_killed
from support.trees import (
    DIRECTORY,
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

IGNORED = {
    ".gitignore": b".env\n*.bin\ndeps/\n",
    ".env": b"KEY=1\n",
    "data.bin": b"\0" * 99,
    "deps/lib/x.js": b"x\n",
}


def run(ws, root, script, **arguments):
    """Record a shell script as a step, and return the step."""
    with ws.record(**arguments) as step:
        sh(root, script)
    return step


def test_undo_and_redo_walk_through_random_states(root, ws):
    rng = random.Random(0)
    states = [{}]
    for _ in range(25):
        with ws.record():
            clear(root)
            make(root, random_tree(rng) | {"n": b"%d" % len(states)})
        states.append(snapshot(root))
    for state in reversed(states[:-1]):
        ws.undo()
        assert snapshot(root) == state
    assert not ws.undo().reverted
    for state in states[1:]:
        ws.redo()
        assert snapshot(root) == state
    assert not ws.redo().reverted
    ws.undo()
    assert snapshot(root) == states[-2]


def test_undo_passes_over_outside_changes_and_steps_that_changed_nothing(root, ws):
    first = run(ws, root, "echo 1 > a")
    idle = run(ws, root, "cat brief.md 2>/dev/null || true")
    make(root, {"brief.md": b"# Brief\n"})
    assert not ws.undo(idle)
    assert [step.id for step in ws.undo().reverted] == [first.id]
    assert contents(root) == {"brief.md": b"# Brief\n"}
    assert [step.undone for step in ws.steps()] == [True, False, False]


@pytest.mark.parametrize(
    ("script", "later", "kind"),
    [
        ("echo 2 > a", "echo 3 > a", "both_modified"),
        ("echo 2 > a", "rm a", "modified_and_deleted"),
        ("rm a", "echo 3 > a", "both_created"),
    ],
)
def test_a_later_change_to_the_same_place_is_a_conflict_and_nothing_is_written(root, ws, script, later, kind):
    make(root, {"a": b"1\n", "b": b"1\n"})
    run(ws, root, script + "; rm b")
    sh(root, later)
    before = snapshot(root)
    with pytest.raises(ConflictError) as caught:
        ws.undo()
    assert [(each.path, each.kind) for each in caught.value.conflicts] == [("a", kind)]
    assert snapshot(root) == before
    assert reasons(ws.undo(skip_conflicts=True).skipped) == {"a": "conflict"}
    assert snapshot(root) == before | {"b": (b"1\n", 0o644)}
    assert not ws.undo().reverted


def test_undo_keeps_a_file_that_was_later_put_in_the_steps_directory(root, ws):
    run(ws, root, "mkdir d; echo 1 > d/theirs")
    make(root, {"d/mine": b"2"})
    assert reasons(ws.undo().skipped) == {"d": "not_empty"}
    assert contents(root) == {"d/mine": b"2"}


def test_undo_and_redo_can_be_limited_to_paths(root, ws):
    make(root, {"d/a": b"1", "d/b": b"2", "c": b"3"})
    run(ws, root, "rm -r d c")
    ws.undo(paths=["d/a"])
    assert contents(root) == {"d/a": b"1"}
    ws.undo()
    assert contents(root) == {"d/a": b"1", "d/b": b"2", "c": b"3"}
    assert not ws.undo().reverted
    ws.redo(paths=["c"])
    assert contents(root) == {"d/a": b"1", "d/b": b"2"}
    assert ws.undo().paths == ["c"]


def test_authors_do_not_undo_each_others_work(root):
    with Workspace.open(root, author="A") as a, Workspace.open(root, author="B") as b:
        step = run(a, root, "echo from A > x.txt")
        assert b.history(by="B") == []
        assert not b.undo().reverted
        with pytest.raises(PermissionError):
            b.undo(step)
        assert contents(root) == {"x.txt": b"from A\n"}
        assert a.undo().paths == ["x.txt"]


def test_undo_by_author_since_a_checkpoint(root, ws):
    run(ws, root, "echo 1 > early", author="agent")
    checkpoint = ws.checkpoint()
    for name, author in (("a", "agent"), ("b", "person"), ("c", "agent")):
        run(ws, root, f"echo 1 > {name}", author=author)
    assert ws.undo(by="agent", since=checkpoint).paths == ["a", "c"]
    assert ws.undo(by="agent").paths == ["early"]


def test_another_process_extends_a_step_and_the_gap_is_left_out(root, ws):
    step = run(ws, root, "echo 1 > first")
    make(root, {"typed": b"by hand"})
    assert wait(start(lambda: run(Workspace.open(root), root, "echo 2 > second", step=step.id))) == 0
    assert ws.steps()[0].changes.paths == ["first", "second"]
    ws.undo()
    assert contents(root) == {"typed": b"by hand"}


def test_steps_nest_and_are_undone_together(root, ws):
    with ws.record(author="agent") as outer:
        make(root, {"a": b"1"})
        inner = run(ws, root, "echo 2 > a; echo 2 > b")
        abandoned = run(ws, root, "echo 3 > b")
        assert ws.undo().reverted == (abandoned,)
        make(root, {"c": b"1"})
    assert (inner.parent, inner.author) == (outer.id, "agent")
    assert effects(outer.changes) == dict.fromkeys("abc", "added")
    after = snapshot(root)
    assert ws.undo().reverted == (outer,)
    assert snapshot(root) == {}
    ws.redo()
    assert snapshot(root) == after


def test_the_newest_of_several_recording_steps_gets_a_change_and_the_record_says_so(root, ws):
    with Workspace.open(root) as other, ws.record() as older:
        newer = run(other, root, "echo 1 > a")
    assert (older.changes.paths, newer.changes.paths, newer.parent) == ([], ["a"], None)
    assert [record.overlapping for record in ws.history()] == [True]


def test_a_step_is_recorded_when_its_block_raises(root, ws):
    with pytest.raises(ZeroDivisionError), ws.record() as step:
        make(root, {"a": b"1"})
        raise ZeroDivisionError
    assert step.changes.paths == ["a"]
    assert not (step.uncertain or step.recording)


def test_an_interval_whose_end_nobody_saw_is_undone_only_by_id(root, ws):
    def killed():
        with Workspace.open(root).record():
            make(root, {"a": b"1"})
            die()

    assert was_killed(killed)
    passed_over = ws.undo()
    assert not passed_over.reverted
    assert reasons(passed_over.skipped) == {"a": "uncertain"}
    (step,) = ws.steps()
    assert step.uncertain
    assert step.changes.paths == ["a"]
    make(root, {"later": b"2"})
    ws.undo(step)
    assert contents(root) == {"later": b"2"}


def test_undo_minds_gits_head(root, ws):
    commit_all(root)
    run(ws, root, "echo 1 > a")
    git(root, "checkout", "-b", "side")
    with pytest.raises(HeadMovedError, match="side"):
        ws.undo()
    git(root, "checkout", "main")
    commit_all(root)
    assert ws.undo().paths == ["a"]
    with ws.record():
        make(root, {"b": b"1"})
        commit_all(root)
    with pytest.raises(HeadMovedError, match="was moved by"):
        ws.undo()
    assert ws.undo(force=True).paths == ["b"]


@pytest.mark.parametrize("script", ["rm .env", "echo KEY=2 > .env", "mv .env env.txt", "rm .gitignore .env"])
def test_undo_brings_back_a_kept_aside_file(root, ws, script):
    make(root, IGNORED)
    before = snapshot(root)
    run(ws, root, script)
    ws.undo()
    assert snapshot(root) == before


def test_a_kept_aside_file_that_changed_again_is_left_and_named(root, ws):
    make(root, IGNORED)
    run(ws, root, "echo KEY=2 > .env; echo 1 > a")
    make(root, {".env": b"KEY=3\n"})
    result = ws.undo()
    assert (result.paths, reasons(result.skipped)) == (["a"], {".env": "changed_since"})
    assert contents(root)[".env"] == b"KEY=3\n"


@pytest.mark.parametrize(
    "script",
    [
        "mv deps vendor",
        "mv data.bin data.txt",
        "mv data.bin other.bin",
        "mkdir -p new/place; mv deps data.bin new/place",
        "mv pkg lib; echo changed > lib/a.py; echo new > lib/b.py",
        "mv pkg lib; mv lib/cache.bin lib/renamed.bin",
        "mv pkg lib; mkdir pkg; echo other > pkg/a.py",
        "mv data.bin pkg/a.py",
        "mv data.bin t; mv pkg/cache.bin data.bin; mv t pkg/cache.bin",
        "mv repo moved",
        "mv pkg/cache.bin .; rm -r pkg",
    ],
)
def test_an_omitted_entry_that_was_renamed_is_renamed_back(root, ws, script):
    make(
        root, IGNORED | {"pkg/a.py": b"a\n", "pkg/cache.bin": b"\0c", "repo/.git/HEAD": b"h", "repo/r": b"r"}
    )
    before = snapshot(root)
    step = run(ws, root, script)
    after = snapshot(root)
    assert "unrecoverable" not in reasons(step.changes.skipped).values()
    for _ in range(2):
        ws.undo()
        assert snapshot(root) == before
        ws.redo()
        assert snapshot(root) == after


@pytest.mark.parametrize(
    ("script", "lost", "kept"),
    [
        ("cp data.bin copy; rm data.bin", "data.bin", ["copy"]),
        ("gzip data.bin", "data.bin", ["data.bin.gz"]),
        ("cp deps/lib/x.js x.js; rm -r deps", "deps", ["x.js"]),
        ("rm data.bin; echo 1 > unrelated", "data.bin", []),
        ("rm -r deps; mkdir fresh", "deps", []),
    ],
)
def test_what_vanished_unsaved_is_named_and_its_possible_copies_are_kept(root, ws, script, lost, kept):
    make(root, IGNORED)
    before = snapshot(root)
    step = run(ws, root, script)
    assert reasons(step.changes.skipped) == {lost: "unrecoverable"}
    assert reasons(ws.undo().skipped) == {lost: "unrecoverable"} | dict.fromkeys(kept, "only_copy")
    assert sorted(snapshot(root).keys() - before.keys()) == kept


@pytest.mark.parametrize("script", ["mv deps old; mkdir deps", "mv repo/.git old"])
def test_an_omitted_directory_that_cannot_be_renamed_back_is_kept(root, ws, script):
    make(root, IGNORED | {"repo/.git/HEAD": b"h"})
    run(ws, root, script)
    after = contents(root)
    assert any(each.path.startswith("old") for each in ws.undo().skipped)
    assert contents(root) == after


@as_ordinary_user
def test_a_chmod_that_locks_us_out_is_undone(root):
    make(root, {"f": b"1", "d/a": b"2", "d": (DIRECTORY, 0o750)})
    before = snapshot(root)
    with Workspace.open(root) as ws:
        run(ws, root, "chmod 0 f d")
        ws.undo()
    assert snapshot(root) == before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can tell that a file is open")
def test_a_file_that_is_open_for_writing_is_not_replaced(root, ws):
    run(ws, root, "echo 1 > out.txt")
    with open(root / "out.txt", "ab"), pytest.raises(ConflictError, match="open for writing"):
        ws.undo()
    assert os.listdir(root) == ["out.txt"]


def test_bad_arguments_are_named(ws):
    for call in (
        lambda: ws.undo("c1"),
        lambda: ws.undo("s1", by="a"),
        lambda: ws.checkpoint("s7^"),
        lambda: ws.history(limit=-1),
    ):
        with pytest.raises(TreeholdError) as caught:
            call()
        assert caught.value.code == "invalid_arguments"
    for revision in ("c9", "s9^", "label", "c" + "9" * 40):
        with pytest.raises(TreeholdError) as caught:
            ws.restore(revision)
        assert caught.value.code == "checkpoint_not_found"


def test_undo_keeps_a_later_edit_to_the_same_file(root, ws):
    make(root, {"s.ini": b"a=1\nb=1\nc=1\nd=1\ne=1\n"})
    ws.replace("s.ini", "a=1", "a=2")
    make(root, {"s.ini": (b"a=2\nb=1\nc=1\nd=1\ne=9\n", 0o600)})
    ws.undo()
    assert snapshot(root) == {"s.ini": (b"a=1\nb=1\nc=1\nd=1\ne=9\n", 0o600)}
    ws.redo()
    make(root, {"s.ini": b"a=3\nb=1\nc=1\nd=1\ne=9\n"})
    with pytest.raises(ConflictError):
        ws.undo()
    assert contents(root) == {"s.ini": b"a=3\nb=1\nc=1\nd=1\ne=9\n"}


def test_all_that_one_author_did_is_taken_out_from_among_the_work_of_others(root, ws):
    make(root, {"f": b"".join(b"line %d\r\n" % n for n in range(20))})
    expected = (root / "f").read_bytes().replace(b"line 7", b"person").replace(b"line 15", b"other")
    with Workspace.open(root, author="agent") as agent:
        agent.replace("f", "line 3", "agent\nwas here")
        make(root, {"f": (root / "f").read_bytes().replace(b"line 7", b"person")})
        with agent.record():
            make(root, {"f": (root / "f").read_bytes().replace(b"line 11", b"shell"), "extra": b""})
        ws.apply(Edit.replace("f", "line 15", "other"), author="other")
        agent.replace("f", "was here", "twice")
    assert len(ws.undo(by="agent").reverted) == 3
    assert contents(root) == {"f": expected}


@pytest.mark.parametrize("mover", ["shell", "edit"])
def test_a_moved_file_goes_back_with_its_later_edits(root, ws, mover):
    make(root, {"a": b"text\n"})
    if mover == "shell":
        run(ws, root, "mkdir d; mv a d/b")
    else:
        ws.move("a", "d/b")
    make(root, {"d/b": b"text\nmine\n"})
    ws.undo()
    assert snapshot(root) == {"a": (b"text\nmine\n", 0o644)}


@pytest.mark.parametrize("mover", ["shell", "edit"])
def test_undo_follows_a_file_that_was_moved_later(root, ws, mover):
    make(root, {"d/a": b"1\n2\n3\n"})
    ws.checkpoint()
    step = ws.replace("d/a", "1", "one").step
    if mover == "shell":
        sh(root, "mv d e")
    else:
        ws.move("d", "e")
    ws.undo(step)
    assert contents(root) == {"e/a": b"1\n2\n3\n"}


@pytest.mark.parametrize(
    "script",
    [
        "echo pkg/ >> .gitignore; rm pkg/a",
        "echo '*' > .gitignore; echo junk > pkg/a; echo junk > pkg/b.dat",
        r"printf '\0' > .env",
    ],
)
def test_a_step_cannot_hide_a_change_by_making_it_ignored(root, ws, script):
    make(root, IGNORED | {"pkg/a": b"a", "pkg/b.dat": b"\0"})
    before = snapshot(root)
    run(ws, root, script)
    ws.undo()
    assert snapshot(root) == before


def test_a_force_added_file_comes_back_after_git_removed_it(root, ws):
    make(root, IGNORED)
    git(root, "init")
    git(root, "add", "-f", "deps/lib/x.js")
    make(root, {"deps/other": b""})
    with ws.record():
        git(root, "rm", "-f", "deps/lib/x.js")
    ws.undo()
    assert contents(root)["deps/lib/x.js"] == b"x\n"


def test_a_file_that_was_moved_out_of_an_ignored_directory_is_kept(root, ws):
    make(root, IGNORED | {"a": b"1"})
    if not born_ns(LocalFileSystem(root), "a"):
        pytest.skip("this disk keeps no time of birth")
    while file_clock_ns() <= (root / "a").stat().st_ctime_ns:
        pass
    run(ws, root, "mv deps/lib/x.js x.js; cp -p data.bin copied; mv a b; echo more >> b")
    assert reasons(ws.undo().skipped) == {"x.js": "only_copy"}
    assert contents(root).keys() == {".gitignore", ".env", "data.bin", "a", "x.js"}


def test_a_file_that_was_overwritten_with_the_only_copy_is_kept(root, ws):
    make(root, IGNORED | {"a": b"1"})
    run(ws, root, "cp data.bin a; rm data.bin")
    assert reasons(ws.undo().skipped) == {"a": "only_copy", "data.bin": "unrecoverable"}


@pytest.mark.parametrize("script", ["rm data.bin", "head -c 2000 /dev/zero > a"])
def test_undo_reports_a_step_that_it_cannot_reverse_and_does_not_pass_over_it(root, script):
    make(root, IGNORED)
    with Workspace.open(root, max_file_size=1000) as ws:
        run(ws, root, "echo 1 > a")
        step = run(ws, root, script)
        result = ws.undo()
    assert (result.reverted, len(result.skipped), result.paths) == ((step,), 1, [])


def test_a_blocked_path_is_named_and_can_be_tried_again(root, ws):
    make(root, IGNORED | {"a": b"1"})
    step = run(ws, root, "rm a; mkdir -p a/deps; touch a/c")
    assert step.changes.statistics.modified == 1
    assert reasons(ws.undo().skipped)["a"] == "blocked"
    sh(root, "rm -r a")
    ws.undo(step)
    assert contents(root)["a"] == b"1"


def test_a_change_of_kind_stays_in_effect_after_its_children_are_undone(root, ws):
    make(root, {"a": b"1", "real/f": b"1"})
    (root / "link").symlink_to("real")
    run(ws, root, "rm a; mkdir a; touch a/c; echo 2 > real/f")
    assert ws.diff("s1^", "s1", paths=["link/f"]).paths == ws.undo(paths=["link/f"]).paths == ["real/f"]
    ws.undo(paths=["a/c"])
    ws.undo()
    assert contents(root) == {"a": b"1", "real/f": b"1"}


@pytest.mark.parametrize("scripts", [("mv data.bin y", "echo z >> y"), ("mv deps y", "rm -r y")])
def test_a_rename_is_reversed_after_a_later_step_has_been(root, ws, scripts):
    make(root, IGNORED)
    before = snapshot(root)
    for script in scripts:
        run(ws, root, script)
    ws.undo()
    ws.undo()
    assert snapshot(root) == before


def test_a_step_that_moved_head_needs_no_force_once_head_is_back(root, ws):
    commit_all(root)
    with ws.record():
        make(root, {"a": b"1"})
        commit_all(root)
    git(root, "reset", "HEAD~1")
    assert ws.undo().paths == ["a"]


def test_a_change_of_mode_of_linked_files_is_undone_and_reaches_no_other_name(ws, root, tmp_path):
    sh(root, "echo a > a; ln a b; ln a ../outside")
    before = snapshot(root)
    with ws.record():
        sh(root, "chmod 755 a")
    assert ws.undo().paths == ["a", "b"]
    assert snapshot(root) == before
    os.link(root / "a", tmp_path / "cache")
    with ws.transaction() as tx:
        tx.chmod("a", 0o777)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("outside", "cache")] == [0o755, 0o644]
