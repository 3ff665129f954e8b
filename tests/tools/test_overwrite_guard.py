"""What the model has not seen is not lost, whichever edits it combines."""

import pytest

from treehold import Workspace
from treehold.tools import Toolbox

from support.tooling import code, ok, replace, write
from support.trees import Link, contents, make

FILES = {"d/a": b"one\n", "b": b"two\n", "e/f": b"three\n"}
DELETE = "*** Begin Patch\n*** Delete File: d/a\n{}*** End Patch"


def edit(op, path, destination=None, **rest):
    return {"op": op, "path": path, "destination": destination} | rest


def patch(text):
    return {"op": "patch", "text": text}


@pytest.fixture
def box(root, ws):
    make(root, FILES)
    return Toolbox(ws)


@pytest.mark.parametrize(
    "edits",
    [
        [edit("remove", "d/a"), write("d/a", "new")],
        [edit("remove", "d/a"), edit("append_text", "d/a", text="new")],
        [edit("remove", "d/a"), edit("move", "b", "d/a")],
        [edit("remove", "d", recursive=True), write("d/a", "new")],
        [edit("move", "d/a", "z"), write("z", "new")],
        [edit("move", "d", "z"), write("z/a", "new")],
        [edit("symlink", "l", target="d/a"), write("l", "new")],
        [edit("chmod", "d/a", mode="600"), edit("copy", "b", "d/a", overwrite=True)],
        [edit("copy", "e", "d", overwrite=True)],
        [edit("move", "e", "d", overwrite=True)],
        [{"op": "replace_across", "pattern": "e", "replacement": "E"}, write("d/a", "new")],
        [patch(DELETE.format("*** Add File: d/a\n+new\n"))],
    ],
)
def test_every_way_to_overwrite_needs_a_current_read(root, box, edits):
    assert code(box, "apply", edits=edits) == "conflict"
    ok(box, "read", path="d/a")
    (root / "d/a").write_text("typed")
    before = contents(root)
    assert code(box, "apply", edits=edits) == "conflict" and contents(root) == before
    ok(box, "read", path="d/a")
    ok(box, "apply", edits=edits)


@pytest.mark.parametrize(
    "edits", [edit("remove", "d/a"), edit("remove", "d", recursive=True), patch(DELETE.format(""))]
)
def test_a_file_that_changed_since_it_was_read_is_not_removed(root, box, edits):
    ok(box, "apply", edits=edits, dry_run=True)
    ok(box, "read", path="d/a")
    (root / "d/a").write_text("typed")
    assert code(box, "apply", edits=edits) == "conflict"
    ok(box, "read", path="d/a")
    ok(box, "apply", edits=edits)


@pytest.mark.parametrize("first", [[], [replace("b", "two", "2")], [edit("remove", "b")]])
def test_a_change_between_the_check_and_the_write_is_kept(root, box, monkeypatch, first):
    def apply(*arguments, real=Workspace.apply, **options):
        (root / "b").write_text("two typed")
        return real(*arguments, **options)

    ok(box, "read", path="b")
    monkeypatch.setattr(Workspace, "apply", apply)
    assert code(box, "apply", edits=[*first, write("b", "new")]) == "conflict"


def test_a_failed_read_or_a_part_of_a_changed_file_is_not_enough(root, box):
    assert code(box, "read", path="b", start_line=9) == "invalid_arguments"
    assert code(box, "apply", edits=write("b", "")) == "conflict"
    ok(box, "read", path="b")
    (root / "b").write_text("typed\ntwo\n")
    assert ok(box, "read", path="b", start_line=2)["outside_changes"]
    assert code(box, "apply", edits=write("b", "")) == "conflict"


def test_moving_or_restoring_a_file_is_not_reading_it(box):
    ok(box, "apply", edits=edit("remove", "d/a"))
    ok(box, "undo")
    assert code(box, "apply", edits=write("d/a", "")) == "conflict"
    ok(box, "read", path="b")
    ok(box, "apply", edits=edit("move", "e/f", "b", overwrite=True))
    assert code(box, "apply", edits=write("b", "")) == "conflict"


def test_the_model_knows_equal_files_and_those_it_moved_or_reached_by_a_link(root, box):
    make(root, {"x": b"", "y": b"", "l": Link("b")})
    for path in ("x", "y", "l", "d/a"):
        ok(box, "read", path=path)
    ok(box, "apply", edits=edit("move", "d", "z"))
    for text in "12":
        edits = [write(path, path + text) for path in ("x", "y", "b", "z/a")]
        assert "outside_changes" not in ok(box, "apply", edits=edits)
    (root / "b").write_text("typed")
    assert ok(box, "list")["outside_changes"] == [{"path": "l", "effect": "changed"}]


@pytest.mark.parametrize("choice", [{"text": "blind"}, {"take": "draft"}])
def test_resolve_overrules_only_a_conflict(root, box, choice):
    ok(box, "draft", action="begin")
    (root / "b").write_text("typed")
    assert code(box, "draft", action="resolve", path="b", **choice) == "invalid_arguments"
    ok(box, "draft", action="commit")
    assert (root / "b").read_text() == "typed"


def test_a_glob_may_begin_with_the_root(root, box):
    across = {"op": "replace_across", "pattern": "e", "replacement": "E", "exclude": [f"{root}/e/**"]}
    assert [each["path"] for each in ok(box, "apply", edits=across)["changes"]] == ["d/a"]
    assert ok(box, "glob", pattern=f"{root}/d/*", path="d")["paths"] == ["d/a"]
    assert ok(box, "search", pattern="t", include=f"{root}/b", output="files")["files"] == ["b"]
