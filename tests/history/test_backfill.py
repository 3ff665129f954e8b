"""Revisions from before the first walk, whose unreached paths are filled in from later records."""

import random

import pytest

from treehold import NotFoundError, TreeholdError, Workspace
from treehold._history import backfill

from support.trees import DIRECTORY, contents, effects, make, sh, snapshot, sql


@pytest.fixture(autouse=True)
def _files(root):
    make(root, {"a.py": b"a", "b.py": b"b", "pkg": (DIRECTORY, 0o700), "pkg/c.py": b"c", "pkg/d.py": b"d"})


def test_a_file_that_a_later_step_created_is_added_and_restore_removes_it(root, ws):
    before = snapshot(root)
    ws.write_text("a.py", "edited")
    ws.write_text("new.py", "new")
    assert effects(ws.diff("s1^")) == {"a.py": "modified", "new.py": "added"}
    assert effects(ws.diff("s1")) == {"new.py": "added"}
    assert effects(ws.diff("s1^", "s1")) == {"a.py": "modified"}
    ws.restore("s1^")
    assert snapshot(root) == before


@pytest.mark.parametrize("revision", ["s1^", "s1"])
def test_later_edits_deletions_moves_and_directories_are_taken_back(root, ws, revision):
    states = {"s1^": snapshot(root)}
    ws.write_text("a.py", "edited")
    states["s1"] = snapshot(root)
    ws.write_text("x/y/z.py", "new")
    ws.write_text("pkg/c.py", "edited")
    ws.move("pkg", "x/moved")
    ws.remove("b.py")
    ws.write_text("b.py", "again")
    ws.restore(revision)
    assert snapshot(root) == states[revision]


def test_a_recorded_command_fills_in_an_earlier_revision(root, ws):
    before = snapshot(root)
    ws.write_text("a.py", "edited")
    with ws.record():
        sh(root, "echo 1 > pkg/new; rm b.py")
    ws.restore("s1^")
    assert snapshot(root) == before


def test_reads_at_a_revision_see_what_later_steps_found(ws):
    ws.write_text("a.py", "edited")
    ws.write_text("new.py", "new")
    ws.remove("pkg/c.py")
    assert ws.read_bytes("pkg/c.py", at="s1") == b"c"
    with pytest.raises(NotFoundError):
        ws.read_bytes("new.py", at="s1")


def test_status_shows_a_later_outside_change_to_a_file_that_was_seen_first(root, ws):
    ws.write_text("a.py", "edited")
    ws.status()
    make(root, {"pkg/c.py": b"outside"})
    assert effects(ws.status().changes) == {"a.py": "modified", "pkg/c.py": "modified"}
    ws.restore("s1^")
    assert snapshot(root)["pkg"] == (DIRECTORY, 0o700)


@pytest.mark.parametrize("take_checkpoint", [False, True])
def test_after_a_bounded_pass(root, take_checkpoint):
    before = snapshot(root)
    with Workspace.open(root, walk_cap=1) as ws:
        ws.sync()
        revision = ws.checkpoint() if take_checkpoint else "s1^"
        ws.write_text("a.py", "edited")
        ws.write_text("pkg/new.py", "new")
        ws.restore(revision)
    assert snapshot(root) == before


def test_a_name_that_a_bounded_pass_listed_is_never_taken_for_new(root):
    with Workspace.open(root, walk_cap=1) as ws:
        ws.sync()
        ws.write_text("a.py", "edited")
        (root / "b.py").unlink()
        ws.write_text("b.py", "again")
        ws.restore("s1^")
    assert contents(root)["b.py"] == b"again"


def test_nothing_is_learned_past_a_gap_in_the_records(root, ws):
    ws.write_text("a.py", "edited")
    ws.remove("b.py")
    ws.write_text("b.py", "again")
    sql(root, "DELETE FROM records WHERE step = 2")
    ws.restore("s1^")
    assert contents(root)["b.py"] == b"again"


@pytest.mark.parametrize("compacts", [False, True])
@pytest.mark.parametrize("recording", ["paths", "off"])
def test_a_file_that_an_unrecorded_step_deleted_is_not_taken_for_new(root, ws, recording, compacts):
    ws.write_text("a.py", "edited")
    with Workspace.open(root, recording=recording) as other:
        other.remove("b.py")
    ws.write_text("b.py", "again")
    if compacts:
        ws.compact()
    ws.restore("s1^")
    assert contents(root)["b.py"] == b"again"


def test_an_unseen_file_of_a_directory_that_went_is_not_taken_for_new(root, ws):
    ws.write_text("pkg/c.py", "edited")
    sh(root, "rm -r pkg")
    ws.write_text("pkg/d.py", "again")
    ws.restore("s1^")
    assert contents(root)["pkg/d.py"] == b"again"


def test_an_unseen_file_that_another_program_renamed_stays(root):
    with Workspace.open(root, walk_cap=1) as ws:
        ws.write_text("a.py", "edited")
        ws.sync()
        sh(root, "mv pkg/d.py renamed.py")
        ws.restore("s1^")
    assert contents(root)["renamed.py"] == b"d"


def test_ignored_content_is_neither_shown_nor_deleted(root, ws):
    make(root, {".gitignore": b"deps/\nold/\n", "deps/x": b"x", "old/secret": b"secret"})
    ws.write_text("a.py", "edited")
    ws.remove("old", recursive=True)
    ws.move("deps", "vendor")
    assert effects(ws.diff("s1^")) == {"a.py": "modified"}
    ws.restore("s1^")
    assert contents(root)["vendor/x"] == b"x"


@pytest.mark.parametrize("earlier", ["other", "lib/kept"])
def test_the_files_of_a_mount_that_was_added_later_stay(root, tmp_path, earlier):
    library = tmp_path / "library"
    make(library, {"kept": b"kept"})
    store = tmp_path / "store"
    with Workspace.open(root, store=store) as ws:
        ws.write_text("a.py", "edited")
        ws.write_text(earlier, "in the root")
    sh(root, "rm -rf lib")
    with Workspace.open({".": root, "lib": library}, store=store) as ws:
        ws.write_text("lib/new", "new")
        ws.restore("s1^")
    assert contents(library)["kept"] == b"kept"


def test_a_compaction_between_two_uses_of_a_revision_does_no_harm(root, ws):
    before = snapshot(root)
    ws.write_text("a.py", "edited")
    ws.remove("pkg/c.py")
    ws.diff("s1^")
    with Workspace.open(root) as other:
        other.compact()
    ws.restore("s1^")
    assert snapshot(root) == before


def test_no_record_is_read_for_a_tree_that_is_fully_known(root, ws, monkeypatch):
    make(root, {".gitignore": b"deps/\n", "deps/x": b""})
    ws.checkpoint()
    ws.write_text("a.py", "edited")
    ws.write_text("new.py", "new")
    monkeypatch.delattr(backfill, "_Backfill")
    assert effects(ws.diff("c1")) == effects(ws.diff("s1^"))


@pytest.mark.parametrize("seed", range(15))
def test_any_revision_of_random_edits_is_restored_exactly(root, ws, seed):
    rng = random.Random(seed)
    paths = ["a.py", "b.py", "pkg", "pkg/c.py", "pkg/e.py", "x", "x/y", "x/y/z", "x/c.py"]
    states = {}
    for number in range(20):
        path, other = rng.sample(paths, 2)
        before = snapshot(root)
        try:
            match rng.choice(["write", "move", "remove"]):
                case "write":
                    applied = ws.write_text(path, str(number))
                case "move":
                    applied = ws.move(path, other)
                case _:
                    applied = ws.remove(path, recursive=True)
        except TreeholdError:
            continue
        if applied.step is not None:
            states[f"{applied.step.id}^"] = before
            states[applied.step.id] = snapshot(root)
    for revision in rng.sample(sorted(states), 3):
        ws.restore(revision)
        assert snapshot(root) == states[revision]
