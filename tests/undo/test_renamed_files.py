"""Undoing an edit to a file that has been renamed since."""

import pytest

from treehold import ConflictError, Edit, LocalFileSystem, Workspace
from treehold._fs.capabilities import born_ns
from treehold._posix.system import file_clock_ns

from support.filesystems import Watched
from support.trees import contents, make, reasons, sh, snapshot

ORIGINAL = b"".join(b"line %02d\n" % number for number in range(1, 21))
EDITED = ORIGINAL.replace(b"line 01", b"edited")
ONLY_LATER_EDIT = ORIGINAL.replace(b"line 18", b"later")
BOTH_EDITS = EDITED.replace(b"line 18", b"later")
EDIT_LINE_18 = "sed -i 's/line 18/later/'"
RENAME_AND_EDIT = f"mv a.txt b.txt; {EDIT_LINE_18} b.txt"


def edit_line_1(ws, root, path="a.txt", others=None):
    """Make a file and take a snapshot. Then edit the file, and return that step."""
    make(root, {path: ORIGINAL} | (others or {}))
    ws.checkpoint()
    return ws.replace(path, "line 01", "edited").step


def change_outside(ws, root, *scripts):
    """Run the scripts, with a snapshot between each and the next, but none after the last."""
    for script in scripts[:-1]:
        sh(root, script)
        ws.checkpoint()
    sh(root, scripts[-1])


def wait_for_file_clock(nanoseconds):
    deadline = file_clock_ns() + nanoseconds
    while file_clock_ns() <= deadline:
        pass


def assert_undo_is_refused(ws, root, step, path="a.txt"):
    before = snapshot(root)
    with pytest.raises(ConflictError) as raised:
        ws.undo(step)
    assert [conflict.path for conflict in raised.value.conflicts] == [path]
    assert snapshot(root) == before


@pytest.mark.parametrize(
    "scripts",
    [
        pytest.param([RENAME_AND_EDIT], id="one snapshot"),
        pytest.param(["mv a.txt b.txt", f"{EDIT_LINE_18} b.txt"], id="rename, then edit"),
        pytest.param([f"{EDIT_LINE_18} a.txt", "mv a.txt b.txt"], id="edit, then rename"),
        pytest.param([f"mv a.txt t; {EDIT_LINE_18} t", "mv t b.txt"], id="renamed twice"),
        pytest.param([f"{RENAME_AND_EDIT}; mkdir a.txt"], id="a directory at the old name"),
        pytest.param([f"{RENAME_AND_EDIT}; ln -s b.txt a.txt"], id="a link at the old name"),
    ],
)
def test_an_edit_is_undone_in_a_file_that_was_renamed_and_edited(ws, root, scripts):
    edit_line_1(ws, root)
    change_outside(ws, root, *scripts)
    assert ws.undo().paths == ["b.txt"]
    assert contents(root) == {"b.txt": ONLY_LATER_EDIT}


def test_a_file_is_followed_through_renames_that_leave_little_of_it(ws, root):
    edit_line_1(ws, root)
    change_outside(
        ws, root, "mv a.txt t; sed -i '14,20s/line/LINE/' t", "mv t b.txt; sed -i '7,13s/line/LINE/' b.txt"
    )
    expected = (root / "b.txt").read_bytes().replace(b"edited", b"line 01")
    ws.undo()
    assert contents(root) == {"b.txt": expected}


@pytest.mark.parametrize("mover", ["shell", "edits", "commit"])
def test_a_rename_in_a_later_step_is_followed(ws, root, mover):
    step = edit_line_1(ws, root)
    edits = [Edit.move("a.txt", "b.txt"), Edit.replace("b.txt", "line 18", "later")]
    if mover == "shell":
        with ws.record():
            sh(root, RENAME_AND_EDIT)
    elif mover == "edits":
        ws.apply(edits)
    else:
        with ws.transaction() as tx:
            tx.apply(edits)
    ws.undo(step)
    assert contents(root) == {"b.txt": ONLY_LATER_EDIT}


def test_a_recorded_move_onto_another_file_is_followed(ws, root):
    step = edit_line_1(ws, root, others={"b.txt": b"replaced\n"})
    ws.move("a.txt", "b.txt", overwrite=True)
    ws.undo(step)
    assert contents(root) == {"b.txt": ORIGINAL}


def test_a_file_is_followed_when_its_directory_is_renamed(ws, root):
    sibling = ORIGINAL.replace(b"line 09", b"sibling")
    edit_line_1(ws, root, "d/a.txt", others={"d/sibling.txt": sibling})
    sh(root, f"mv d e; {EDIT_LINE_18} e/a.txt")
    ws.undo()
    assert contents(root) == {"e/a.txt": ONLY_LATER_EDIT, "e/sibling.txt": sibling}


def test_a_later_rename_that_is_undone_too_is_not_followed(ws, root):
    edit_line_1(ws, root)
    sh(root, RENAME_AND_EDIT)
    ws.checkpoint()
    ws.move("b.txt", "c.txt")
    ws.undo(since="c1")
    assert contents(root) == {"b.txt": ONLY_LATER_EDIT}


def test_two_files_that_had_one_name_are_followed_separately(ws, root):
    edit_line_1(ws, root)
    change_outside(ws, root, RENAME_AND_EDIT, "echo first > a.txt")
    ws.checkpoint()
    ws.replace("a.txt", "first", "second")
    sh(root, "mv a.txt c.txt")
    ws.undo(since="c1")
    assert contents(root) == {"b.txt": ONLY_LATER_EDIT, "c.txt": b"first\n"}


@pytest.mark.parametrize("undo_paths", [None, ["a.txt"], ["b.txt"]])
@pytest.mark.parametrize("redo_paths", [None, ["a.txt"], ["b.txt"]])
def test_undo_and_redo_take_either_name_and_can_be_repeated(ws, root, undo_paths, redo_paths):
    step = edit_line_1(ws, root)
    sh(root, RENAME_AND_EDIT)
    for _ in range(2):
        assert ws.undo(paths=undo_paths).reverted == (step,)
        assert contents(root) == {"b.txt": ONLY_LATER_EDIT}
        assert not ws.undo().reverted
        ws.redo(paths=redo_paths)
        assert contents(root) == {"b.txt": BOTH_EDITS}


def test_redo_follows_a_rename_that_came_after_the_undo(ws, root):
    edit_line_1(ws, root)
    ws.undo()
    sh(root, RENAME_AND_EDIT)
    ws.redo()
    assert contents(root) == {"b.txt": BOTH_EDITS}


@pytest.mark.parametrize("named", ["a.txt", "new/b.txt", "new"])
def test_naming_a_renamed_file_leaves_the_rest_of_the_step_in_effect(ws, root, named):
    make(root, {"a.txt": ORIGINAL, "other": b"old\n"})
    ws.checkpoint()
    ws.apply([Edit.replace("a.txt", "line 01", "edited"), Edit.write_text("other", "new\n")])
    sh(root, f"{RENAME_AND_EDIT}; mkdir new; mv b.txt new")
    ws.undo(paths=[named])
    assert contents(root) == {"new/b.txt": ONLY_LATER_EDIT, "other": b"new\n"}
    assert ws.undo().paths == ["other"]


def test_naming_another_path_leaves_a_renamed_file_alone(ws, root):
    edit_line_1(ws, root, others={"other": b"1\n"})
    sh(root, RENAME_AND_EDIT)
    assert not ws.undo(paths=["other"]).reverted
    assert contents(root)["b.txt"] == BOTH_EDITS


def test_a_conflict_in_a_renamed_file_can_be_skipped_and_tried_again(ws, root):
    step = edit_line_1(ws, root)
    sh(root, "mv a.txt b.txt; sed -i s/edited/theirs/ b.txt")
    assert_undo_is_refused(ws, root, step, "b.txt")
    assert reasons(ws.undo(skip_conflicts=True).skipped)["b.txt"] == "conflict"
    make(root, {"b.txt": BOTH_EDITS})
    ws.undo(step)
    assert contents(root) == {"b.txt": ONLY_LATER_EDIT}


@pytest.mark.parametrize(
    "scripts",
    [
        pytest.param(["head -n 3 a.txt > new; seq 100 130 >> new; rm a.txt"], id="an unrelated new file"),
        pytest.param(["cp a.txt b; mv a.txt c"], id="two identical files"),
        pytest.param(["sed s/18/xx/ a.txt > b; sed s/19/yy/ a.txt > c; rm a.txt"], id="two similar files"),
        pytest.param(["cp a.txt b", "cp a.txt c", "rm a.txt"], id="two files in separate snapshots"),
        pytest.param(["cp a.txt b; mv a.txt c", "rm c"], id="two files, of which one is deleted later"),
        pytest.param(["cp similar copy; rm a.txt"], id="a copy of a similar file"),
        pytest.param(["rm a.txt", "cp similar copy"], id="a later copy of a similar file"),
        pytest.param(["mv similar moved; rm a.txt"], id="a similar file that was renamed itself"),
        pytest.param(["cp a.txt a.bak", "rm a.txt"], id="a backup that stood beside it"),
        pytest.param([f"cp a.txt b; {EDIT_LINE_18} b", "rm a.txt"], id="a sibling that stood beside it"),
        pytest.param(["cp a.txt b", "rm b", "mv a.txt b"], id="a backup that came back"),
        pytest.param(["mv a.txt ../away", "head -n 15 ../away > new"], id="a later file with its header"),
        pytest.param(["mv a.txt ../away", "cp ../away new"], id="a later file with its content"),
        pytest.param(["mv a.txt b", "mv b ../away", "head -n 15 ../away > b"], id="its new name is reused"),
        pytest.param(
            ["mv a.txt ../away", "head -n 15 ../away > a.txt", "mv a.txt b"], id="its successor is renamed"
        ),
        pytest.param(["rm a.txt"], id="a similar file that was there before"),
    ],
)
def test_undo_does_not_guess_where_a_file_went(ws, root, scripts):
    step = edit_line_1(ws, root, others={"similar": EDITED.replace(b"line 09", b"similar")})
    change_outside(ws, root, *scripts)
    assert_undo_is_refused(ws, root, step)


def test_a_copy_is_not_edited_while_its_original_is_there(ws, root):
    edit_line_1(ws, root)
    sh(root, f"cp a.txt b.txt; {EDIT_LINE_18} b.txt")
    ws.undo()
    assert contents(root) == {"a.txt": ORIGINAL, "b.txt": BOTH_EDITS}


def test_an_earlier_copy_is_not_taken_for_the_renamed_file(ws, root):
    edit_line_1(ws, root)
    change_outside(ws, root, "cp a.txt backup", RENAME_AND_EDIT)
    ws.undo()
    assert contents(root) == {"backup": EDITED, "b.txt": ONLY_LATER_EDIT}


def test_a_rename_is_followed_if_the_edit_came_before_the_first_snapshot(ws, root):
    make(root, {"a.txt": ORIGINAL})
    ws.replace("a.txt", "line 01", "edited")
    wait_for_file_clock(20_000_000)
    sh(root, f"{RENAME_AND_EDIT}; mkdir d; mv b.txt d")
    ws.undo()
    assert contents(root) == {"d/b.txt": ONLY_LATER_EDIT}


@pytest.mark.parametrize("script", ["rm a.txt", "rm a.txt; echo more >> similar"])
def test_an_older_file_that_no_snapshot_had_seen_is_not_taken_for_a_new_one(ws, root, script):
    make(root, {"a.txt": ORIGINAL, "similar": BOTH_EDITS})
    if not born_ns(LocalFileSystem(root), "similar"):
        pytest.skip("this disk keeps no time of birth")
    wait_for_file_clock(50_000_000)
    step = ws.replace("a.txt", "line 01", "edited").step
    sh(root, script)
    assert_undo_is_refused(ws, root, step)


def test_undo_does_not_walk_the_tree_if_no_file_is_missing(root):
    filesystem = Watched(root)
    with Workspace(filesystem) as ws:
        edit_line_1(ws, root, others={"elsewhere/file": b"1"})
        filesystem.calls.clear()
        ws.undo(paths=["a.txt"])
        assert not [path for _, path in filesystem.calls if path.startswith("elsewhere")]


@pytest.mark.parametrize(
    "scripts",
    [["rm -r old", "mkdir new; touch new/__init__.py"], ["rm -r old; mkdir new; touch new/__init__.py"]],
)
def test_an_emptied_file_is_not_taken_for_another_empty_file(ws, root, scripts):
    make(root, {"old/__init__.py": ORIGINAL, "old/code.py": b"code\n"})
    ws.checkpoint()
    step = ws.write_text("old/__init__.py", "").step
    change_outside(ws, root, *scripts)
    assert_undo_is_refused(ws, root, step, "old/__init__.py")


def test_an_emptied_file_is_followed_with_its_directory(ws, root):
    make(root, {"old/__init__.py": ORIGINAL, "old/code.py": b"code\n"})
    ws.checkpoint()
    ws.write_text("old/__init__.py", "")
    sh(root, "mv old new")
    ws.undo()
    assert contents(root) == {"new/__init__.py": ORIGINAL, "new/code.py": b"code\n"}


def test_a_file_that_was_deleted_and_brought_back_is_followed(ws, root):
    step = edit_line_1(ws, root)
    ws.remove("a.txt")
    ws.undo()
    sh(root, RENAME_AND_EDIT)
    ws.undo(step)
    assert contents(root) == {"b.txt": ONLY_LATER_EDIT}


def edit_before_the_first_snapshot(ws, root):
    make(root, {"a.txt": ORIGINAL})
    step = ws.replace("a.txt", "line 01", "edited").step
    wait_for_file_clock(20_000_000)
    return step


def test_undo_and_redo_can_be_repeated_if_the_edit_came_before_the_first_snapshot(ws, root):
    edit_before_the_first_snapshot(ws, root)
    sh(root, RENAME_AND_EDIT)
    for _ in range(2):
        ws.undo()
        assert contents(root) == {"b.txt": ONLY_LATER_EDIT}
        ws.redo()
        assert contents(root) == {"b.txt": BOTH_EDITS}
    sh(root, "mv b.txt c.txt")
    ws.undo()
    assert contents(root) == {"c.txt": ONLY_LATER_EDIT}


def test_a_backup_that_the_first_snapshot_saw_beside_the_file_is_left_alone(ws, root):
    step = edit_before_the_first_snapshot(ws, root)
    change_outside(ws, root, "cp a.txt a.bak", "rm a.txt")
    assert_undo_is_refused(ws, root, step)


def test_a_file_that_was_removed_before_the_first_snapshot_is_not_followed(ws, root):
    step = edit_before_the_first_snapshot(ws, root)
    ws.remove("a.txt")
    make(root, {"new.txt": BOTH_EDITS})
    assert_undo_is_refused(ws, root, step)
