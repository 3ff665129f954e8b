"""Ending a conflict hunk by hunk, with markers, or with a report of what is dropped."""

import random
import shutil

import pytest

from treehold import ConflictError, ConflictHunk, DroppedChange, InvalidArgumentError, Rule, Rules
from treehold.tools import Toolbox

from support.processes import cli, cli_json
from support.tooling import ok, replace
from support.trees import git, make


def numbered(**changes):
    """Return forty numbered lines, of which `at2="x"` replaces the second."""
    return "".join(f"{changes.get(f'at{number}', f'line {number}')}\n" for number in range(1, 41))


def conflicting(ws, root, *, name="a.txt", encoding="utf-8", ending="\n"):
    """Return a draft that has changed lines 2 and 10, and whose parent has changed lines 2 and 30."""

    def encoded(text):
        return text.replace("\n", ending).encode(encoding)

    make(root, {name: encoded(numbered(at20="déjà vu, très café"))})
    draft = ws.begin("d")
    draft.write_bytes(name, encoded(numbered(at2="draft", at10="ten", at20="déjà vu, très café")))
    make(root, {name: encoded(numbered(at2="parent", at20="déjà vu, très café", at30="thirty"))})
    return draft


def merged(second):
    return numbered(at2=second, at10="ten", at20="déjà vu, très café", at30="thirty")


def conflicts(draft):
    return {item.path: item.conflict.kind for item in draft.status() if item.conflict}


@pytest.mark.parametrize("side", ["draft", "parent"])
@pytest.mark.parametrize("first", ["nothing", "rebase", "markers"])
@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-16", "\r\n"), ("latin-1", "\r\n")])
def test_preferring_a_side_keeps_the_clean_changes_of_both(ws, root, side, first, encoding, ending):
    draft = conflicting(ws, root, encoding=encoding, ending=ending)
    if first != "nothing":
        draft.rebase(markers=first == "markers")
    assert draft.resolve("a.txt", prefer=side).dropped == ()
    draft.commit()
    assert (root / "a.txt").read_bytes() == merged(side).replace("\n", ending).encode(encoding)


def test_a_line_that_was_fixed_after_a_rebase_wins_with_the_draft(ws, root):
    draft = conflicting(ws, root)
    draft.rebase()
    draft.replace("a.txt", "draft", "both")
    draft.resolve("a.txt", prefer="draft")
    draft.commit()
    assert (root / "a.txt").read_text() == merged("both")


@pytest.mark.parametrize("markers", [False, True])
def test_what_the_parent_does_after_a_rebase_is_still_merged(ws, root, markers):
    draft = conflicting(ws, root)
    draft.rebase(markers=markers)
    ws.replace("a.txt", "line 40", "forty")
    draft.resolve("a.txt", prefer="draft")
    draft.commit()
    assert (root / "a.txt").read_text() == merged("draft").replace("line 40", "forty")


@pytest.mark.skipif(shutil.which("git") is None, reason="git is not installed")
@pytest.mark.parametrize("seed", range(25))
def test_preferring_a_side_agrees_with_git(ws, root, tmp_path, seed):
    rng = random.Random(seed)
    versions = {"base": numbered()}
    for side in ("draft", "parent"):
        versions[side] = numbered(**{f"at{rng.randint(1, 40)}": f"{side} {index}" for index in range(8)})
    make(root, {"a.txt": versions["base"].encode()})
    draft = ws.begin()
    draft.write_text("a.txt", versions["draft"])
    ws.write_text("a.txt", versions["parent"])
    side, flag = rng.choice([("draft", "--ours"), ("parent", "--theirs")])
    draft.resolve("a.txt", prefer=side)
    draft.commit()
    make(tmp_path, {name: text.encode() for name, text in versions.items()})
    # With --diff3, git does not join two conflicts that lie close together.
    expected = git(tmp_path, "merge-file", "-p", "--diff3", flag, "draft", "base", "parent")
    assert (root / "a.txt").read_bytes() == expected


def test_preferring_a_side_changes_nothing_where_nothing_conflicts(ws, root):
    draft = ws.begin()
    draft.write_text("new.txt", "new\n")
    draft.resolve("new.txt", prefer="parent")
    assert draft.read_text("new.txt") == "new\n"


@pytest.mark.parametrize(
    "files",
    [{"f": b"1\n2\n3\n4\n5\0\n"}, {"f": b"1\n2\n3\n4\n5\n", ".gitattributes": b"f -merge\n"}],
    ids=["binary", "attribute"],
)
def test_a_file_that_is_not_merged_by_line_is_one_conflicting_part(ws, root, files):
    make(root, files)
    draft = ws.begin()
    draft.write_bytes("f", files["f"].replace(b"1", b"draft"))
    ws.write_bytes("f", files["f"].replace(b"5", b"parent"))
    (root / "f").chmod(0o755)
    assert [item.conflict.kind for item in draft.rebase(markers=True)] == ["both_modified"]
    assert draft.resolve("f", prefer="draft").dropped == ()
    draft.commit()
    assert (root / "f").read_bytes() == files["f"].replace(b"1", b"draft")
    assert (root / "f").stat().st_mode & 0o777 == 0o755


def test_a_conflict_gives_each_part_with_its_line_in_the_draft(ws, root):
    draft = conflicting(ws, root)
    draft.replace("a.txt", "line 1\ndraft", "line 1\ndraft\nmore")
    with pytest.raises(ConflictError) as raised:
        draft.commit()
    assert raised.value.conflicts[0].hunks == (ConflictHunk(2, "draft\nmore\n", "parent\n"),)


THIRTY = DroppedChange("a.txt", "parent", 30, "@@ -30 +30 @@\n-line 30\n+thirty\n")
TEN = DroppedChange("a.txt", "draft", 10, "@@ -10 +10 @@\n-line 10\n+ten\n")


@pytest.mark.parametrize(
    ("choice", "dropped"),
    [
        ({"take": "draft"}, (THIRTY,)),
        ({"take": "parent"}, (TEN,)),
        ({"content": merged("both")}, ()),
        ({"content": merged("both").replace("thirty\n", "thirty\nand more\n")}, ()),
        ({"content": merged("both").replace("thirty", "line 30")}, (THIRTY,)),
        ({"content": "other\n"}, (TEN, THIRTY)),
    ],
)
def test_a_whole_side_or_whole_content_reports_the_clean_changes_that_it_drops(ws, root, choice, dropped):
    draft = conflicting(ws, root)
    draft.rebase()
    assert draft.resolve("a.txt", **choice).dropped == dropped


def test_a_dropped_deletion_and_a_dropped_mode_are_reported(ws, root):
    draft = conflicting(ws, root)
    ws.replace("a.txt", "thirty\n", "")
    (root / "a.txt").chmod(0o755)
    assert draft.resolve("a.txt", "draft").dropped == (
        DroppedChange("a.txt", "parent", None, "old mode 644\nnew mode 755\n"),
        DroppedChange("a.txt", "parent", 30, "@@ -30 +29,0 @@\n-line 30\n"),
    )


@pytest.mark.parametrize(
    ("side", "dropped"),
    [
        ("draft", [("d/added", None), ("d/binary", None), ("d/deleted", None), ("d/text", 1)]),
        ("parent", [("d/drafted", None)]),
    ],
)
def test_taking_a_side_of_a_directory_reports_every_change_of_the_other(ws, root, side, dropped):
    make(root, {"d/text": b"old\n", "d/binary": b"\0old", "d/deleted": b"old\n"})
    draft = ws.begin()
    draft.write_text("d/drafted", "new\n")
    make(root, {"d/text": b"new\n", "d/binary": b"\0new", "d/added": b"new\n"})
    (root / "d/deleted").unlink()
    assert [(change.path, change.line_number) for change in draft.resolve("d", side).dropped] == dropped


@pytest.mark.parametrize("path", ["added", "."])
def test_taking_the_drafts_side_reports_a_file_that_only_the_parent_has(ws, root, path):
    draft = ws.begin()
    make(root, {"added": b"new\n"})
    assert [(change.path, change.side) for change in draft.resolve(path, "draft").dropped] == [
        ("added", "parent")
    ]


def test_a_dropped_change_to_a_secret_is_reported_without_its_lines(ws, root):
    make(root, {".gitignore": b".env\n"})
    draft = conflicting(ws, root, name=".env")
    assert draft.resolve(".env", "draft").dropped == (DroppedChange(".env", "parent", 30, None),)


def test_markers_are_written_into_the_checkout_and_block_the_commit_until_they_are_gone(ws, root):
    draft = conflicting(ws, root)
    marked = merged("<<<<<<< draft\ndraft\n=======\nparent\n>>>>>>> parent")
    with draft.checkout() as directory:
        status = draft.rebase(markers=True)
        assert (directory / "a.txt").read_text() == marked
        assert status[0].conflict.hunks == (ConflictHunk(2, "draft\n", "parent\n"),)
        with pytest.raises(ConflictError, match="still has conflict markers"):
            draft.commit()
        (directory / "a.txt").write_text(merged("both\n>>>>>>> parent"))
        assert conflicts(draft) == {"a.txt": "markers"}
        (directory / "a.txt").write_text(merged("both"))
    assert conflicts(draft) == {}
    draft.commit()
    assert (root / "a.txt").read_text() == merged("both")


def test_markers_block_the_commit_after_a_move_and_after_another_rebase(ws, root):
    draft = conflicting(ws, root)
    draft.rebase(markers=True)
    draft.move("a.txt", "b.txt")
    draft.rebase()
    with pytest.raises(ConflictError) as raised:
        draft.commit()
    assert [(each.path, each.kind) for each in raised.value.conflicts] == [("b.txt", "markers")]


def test_a_file_that_markers_would_make_too_large_to_check_stays_in_conflict(ws, root, monkeypatch):
    draft = conflicting(ws, root)
    monkeypatch.setattr(
        "treehold._transaction.merging.markers.MAX_MERGE_BYTES", len(draft.read_bytes("a.txt")) + 20
    )
    draft.rebase(markers=True)
    with pytest.raises(ConflictError):
        draft.commit()


def test_markers_that_were_indented_block_the_commit(ws, root):
    draft = conflicting(ws, root)
    draft.rebase(markers=True)
    draft.write_text("a.txt", "".join(f"  {line}\n" for line in draft.read_text("a.txt").splitlines()))
    with pytest.raises(ConflictError, match="markers"):
        draft.commit()


def test_markers_that_the_base_has_block_nothing(ws, root):
    example = b"<<<<<<< draft\n=======\n>>>>>>> parent\n"
    make(root, {"edited.md": example, "moved.md": example + b"end\n"})
    draft = conflicting(ws, root)
    draft.append_text("edited.md", "more\n")
    draft.move("moved.md", "elsewhere.md")
    draft.rebase(markers=True)
    assert conflicts(draft) == {"a.txt": "markers"}


def test_markers_with_two_separators_are_not_guessed_at(ws, root):
    draft = conflicting(ws, root)
    draft.replace("a.txt", "draft", "Heading\n=======")
    draft.rebase(markers=True)
    with pytest.raises(InvalidArgumentError, match="markers"):
        draft.resolve("a.txt", prefer="draft")
    assert conflicts(draft) == {"a.txt": "markers"}


def test_taking_the_parent_of_a_marked_file_reports_only_the_clean_changes(ws, root):
    draft = conflicting(ws, root)
    draft.rebase(markers=True)
    assert draft.resolve("a.txt", "parent").dropped == (TEN,)
    assert not draft.diff()


@pytest.mark.parametrize("operation", ["read_file", "write_file"])
def test_no_markers_are_written_into_a_file_that_the_rules_deny(ws, root, operation):
    draft = conflicting(ws, root)
    ruled = ws.acting(authorizer=Rules([Rule("deny", operation, "a.txt")], default="allow"))
    ruled.resume("d").rebase(markers=True)
    assert conflicts(draft) == {"a.txt": "both_modified"}


def test_the_command_line_prefers_a_side_and_says_what_a_whole_side_drops(ws, root):
    conflicting(ws, root)
    cli(root, "draft", "rebase", "d", status=3)
    result = cli(root, "draft", "resolve", "d", "a.txt", "--draft")
    assert b"Dropped the parent's change to line 30 of a.txt" in result.stderr
    cli(root, "draft", "discard", "d")

    conflicting(ws, root)
    cli(root, "draft", "rebase", "d", "--markers", status=3)
    cli(root, "draft", "commit", "d", status=3)
    assert cli_json(root, "draft resolve", "d", "a.txt", "--prefer", "parent")["dropped"] == []
    cli(root, "draft", "commit", "d")
    assert (root / "a.txt").read_text() == merged("parent")


def test_a_model_fixes_a_conflict_with_one_small_edit(ws, root):
    box = Toolbox(conflicting(ws, root))
    text = box.call("workspace_draft", {"action": "rebase"}).text
    assert "At line 2, the draft has:\ndraft\nThe parent has:\nparent" in text
    ok(box, "apply", edits=[replace("a.txt", "draft", "both")])
    ok(box, "draft", action="resolve", path="a.txt", prefer="draft")
    ok(box, "draft", action="commit")
    assert (root / "a.txt").read_text() == merged("both")


def test_a_model_is_told_what_a_whole_side_drops(ws, root):
    box = Toolbox(conflicting(ws, root))
    ok(box, "draft", action="rebase")
    result = box.call("workspace_draft", {"action": "resolve", "path": "a.txt", "take": "draft"})
    assert "The parent's:\n@@ -30 +30 @@\n-line 30\n+thirty" in result.text
