"""Calls that models are known to get wrong, and errors that say what to do next."""

import json
import os

import pytest

from treehold import Answer, Approvals, DeniedError, Rule, Rules, Workspace
from treehold.tools import Toolbox

from support.tooling import code, ok, replace, write
from support.trees import Link, contents, make


@pytest.fixture
def box(root, ws):
    make(root, {"README.md": b"one\ntwo\nthree\nfour\n", "src/a.py": b"x_on = 1\n"})
    return Toolbox(ws)


def refusal(root, box, *edits):
    before = contents(root)
    result = box.call("workspace_apply", {"edits": edits})
    assert contents(root) == before
    return result.error["message"]


def insert(line, text):
    return {"op": "insert", "path": "README.md", "line": line, "text": text}


@pytest.mark.parametrize(
    ("pattern", "replacement", "advice"),
    [
        (r"(\w)_on", "is_$1", r"write \1"),
        (r"(\w)_on", "${1}s", r"write \1"),
        (r"(?P<n>\w)_on", "$n", r"\g<n>"),
    ],
)
def test_a_group_written_with_a_dollar_is_refused(root, box, pattern, replacement, advice):
    edit = {"op": "replace_across", "pattern": pattern, "replacement": replacement, "regex": True}
    assert advice in refusal(root, box, edit)


@pytest.mark.parametrize(
    ("pattern", "replacement", "regex"),
    [("(x_on)", r"\x241", True), ("x_on", "$1", True), ("x_on", "$1", False)],
)
def test_a_dollar_that_is_meant_is_written(root, box, pattern, replacement, regex):
    ok(
        box,
        "apply",
        edits={"op": "replace_across", "pattern": pattern, "replacement": replacement, "regex": regex},
    )
    assert (root / "src/a.py").read_text() == "$1 = 1\n"


def test_an_insert_whose_line_an_earlier_edit_moved_says_so(box):
    result = box.call("workspace_apply", {"edits": [insert(1, "a"), insert(3, "b")]})
    assert "edit 2: edit 1 moved the lines of README.md" in result.text
    hints = ok(box, "apply", edits=[replace("README.md", "one\n", ""), insert(3, "c")])["hints"]
    assert "edit 1 may have moved" in hints[0]
    assert "hints" not in ok(box, "apply", edits=[insert(3, "d"), insert(1, "e")])


def test_line_numbers_are_not_written_back(root, box):
    shown = box.call("workspace_read", {"path": "README.md"}).text
    part = box.call("workspace_read", {"path": "README.md", "start_line": 3}).text
    for edit in (
        write("README.md", shown),
        write("README.md", shown.replace("two", "2\nand a half")),
        write("README.md", "1\tall\n2\tnew\n"),
        write("copy.md", shown),
        insert(0, part),
        replace("README.md", "three\nfour", part),
        replace("README.md", part, part + "!"),
    ):
        assert "line numbers" in refusal(root, box, edit)


def test_a_table_with_ids_can_be_written(root, box):
    ok(box, "read", path="README.md")
    for edit in (
        write("ids.txt", "1\tAda\n2\tAlan\n"),
        write("ids.txt", "1\tAda\n2\tGrace\n"),
        {"op": "append_text", "path": "ids.txt", "text": "3\tAlan\n"},
    ):
        ok(box, "apply", edits=edit)
    assert (root / "ids.txt").read_text() == "1\tAda\n2\tGrace\n3\tAlan\n"
    shown = box.call("workspace_read", {"path": "ids.txt"}).text
    assert "line numbers" in refusal(root, box, write("ids.txt", shown))


@pytest.mark.parametrize(
    ("path", "likely"),
    [
        ("~/bin/tool.sh", "bin/tool.sh"),
        ("$HOME/bin/tool.sh", "bin/tool.sh"),
        ("$PWD/tool.sh", "tool.sh"),
        ("src\\util\\a.py", "src/util/a.py"),
        ("C:\\src\\b.py", "src/b.py"),
        ("my\\ notes.txt", "my notes.txt"),
        ("file://ROOT/src/b.py", "src/b.py"),
        ("/src/new.py", "src/new.py"),
    ],
)
def test_a_path_for_a_shell_or_for_windows_is_refused_with_the_likely_spelling(root, box, path, likely):
    path = path.replace("ROOT", str(root))
    for edit in (write(path, "x"), {"op": "move", "path": "README.md", "destination": path}):
        assert repr(likely) in refusal(root, box, edit)
    assert repr(likely) in box.call("workspace_read", {"path": path}).error["message"]


def test_a_patch_creates_no_directory_named_for_the_home_directory(root, box):
    text = "*** Begin Patch\n*** Add File: ~/tool.sh\n+x\n*** End Patch\n"
    assert "'tool.sh'" in refusal(root, box, {"op": "patch", "text": text})


def test_a_path_from_a_home_directory_that_holds_the_root(root, box, monkeypatch):
    monkeypatch.setenv("HOME", str(root.parent))
    assert "'src/b.py'" in refusal(root, box, write(f"~/{root.name}/src/b.py", ""))


def test_odd_names_that_exist_or_are_meant_still_work(root, box):
    make(root, {"a\\b/c": b""})
    names = ["a\\b/d", "./~/e", "~/f", "~$draft.docx", "routes/$id.tsx", "mnt-my\\x2ddisk.mount"]
    for name in names:
        ok(box, "apply", edits=write(name, "x"))
        assert (root / name).read_text() == "x"


def test_an_absolute_path_may_start_at_the_root(root, box):
    assert ok(box, "read", path="/README.md")["total_lines"] == 4
    assert ok(box, "glob", pattern="*", path="/src")["paths"] == ["src/a.py"]
    ok(box, "apply", edits=write("/README.md", "new"))
    assert (root / "README.md").read_text() == "new"
    assert code(box, "read", path="/nothing/here") == "invalid_path"
    assert code(box, "read", path="/../README.md") == "invalid_path"
    assert "'src'" in refusal(root, box, {"op": "remove", "path": "/src", "recursive": True})


def test_create_directory_is_mkdir(root, box):
    ok(box, "apply", edits={"op": "create_directory", "path": "d/e"})
    assert (root / "d/e").is_dir()


def refusing(ws, words):
    ask = Approvals(lambda question: Answer.deny(words(question.paths)))
    return Toolbox(
        ws.acting(authorizer=Rules([Rule("ask", ["read_file", "write"], "**")], default="allow", ask=ask))
    )


@pytest.mark.parametrize(
    "words",
    [", ".join, repr, json.dumps, lambda paths: " or ".join(map(os.path.basename, paths))],
    ids=["joined", "repr", "json", "names"],
)
def test_a_refusal_does_not_reveal_where_a_link_leads(root, ws, words):
    make(root, {"vault/kéy": b"secret", "alias": Link("vault/kéy")})
    box = refusing(ws, lambda paths: f"Leave {words(paths)} alone.")
    append = {"op": "append_text", "path": "alias", "text": "x"}
    through_new_link = [{"op": "symlink", "path": "l", "target": "alias"}, append | {"path": "l"}]
    with pytest.raises(DeniedError) as raised:
        box.files().read("alias")
    for said in (
        box.call("workspace_read", {"path": "alias"}).text,
        box.call("workspace_apply", {"edits": append}).text,
        box.call("workspace_apply", {"edits": through_new_link}).text,
        Toolbox.explain(raised.value),
    ):
        assert "The person said: Leave" in said
        assert not any(word in said for word in ("vault", "kéy", "e9y"))


def test_a_refusal_keeps_the_paths_that_no_link_led_to(root, ws):
    make(root, {"src/a.py": b"x"})
    ask = Approvals(lambda question: Answer.deny(f"Leave {question.paths[0]} alone."))
    box = Toolbox(ws.acting(authorizer=Rules([Rule("ask", "write", "**")], default="allow", ask=ask)))
    edit = {"op": "replace_across", "pattern": "x", "replacement": "y"}
    assert "Leave src/a.py alone." in refusal(root, box, edit)


def test_an_error_names_the_file_that_a_replacement_could_not_change(root, box):
    make(root, {"src/old.py": b"# coding: latin-1\ny_on = '\xe9'\n"})
    edit = {"op": "replace_across", "pattern": "_on", "replacement": "漢"}
    assert box.call("workspace_apply", {"edits": edit}).error["path"] == "src/old.py"


def test_a_conflicting_undo_names_its_paths_and_the_next_move(root, box):
    ok(box, "apply", edits=[replace("src/a.py", "1", "2"), replace("README.md", "one", "1")])
    (root / "src/a.py").write_text("x_on = 3\n")
    message = box.call("workspace_undo").error["message"]
    assert "In conflict: src/a.py. " in message
    assert "give paths to undo the rest" in message
    ok(box, "undo", paths=["README.md"])
    assert (root / "README.md").read_text().startswith("one")


def test_a_capped_sync_says_where_it_resumes(root):
    make(root, dict.fromkeys("abcde", b""))
    with Workspace.open(root, walk_cap=3) as ws:
        box = Toolbox(ws)
        assert "at most 3 entries" in box.definitions()[-1]["description"]
        first = box.call("workspace_sync")
        assert (first.data["complete"], first.data["resumes_after"]) == (False, "c")
        assert "resumes after c" in first.text
        assert ok(box, "sync")["resumes_after"] == "a"
        assert ok(box, "sync", path="b")["complete"]


def test_an_error_in_a_closed_workspace_is_still_a_result(root):
    with Workspace.open(root) as ws:
        box = Toolbox(ws)
    for name, arguments in (("read", {"path": "/a"}), ("apply", {"edits": write("~/a", "")}), ("undo", {})):
        assert box.call(f"workspace_{name}", arguments).is_error


def test_a_conflicting_commit_names_its_paths(root, box):
    ok(box, "draft", action="begin")
    ok(box, "apply", edits=replace("src/a.py", "1", "2"))
    (root / "src/a.py").write_text("x_on = 3\n")
    assert "In conflict: src/a.py. Rebase" in box.call("workspace_draft", {"action": "commit"}).text


@pytest.mark.parametrize(
    "rules", [Rules([Rule("deny", "read", "c")], default="allow"), Rules([Rule("allow", "read", "a")])]
)
def test_a_sync_that_stops_at_a_hidden_entry_is_not_complete(root, rules):
    make(root, dict.fromkeys("abcde", b""))
    with Workspace.open(root, walk_cap=3, authorizer=rules) as ws:
        result = Toolbox(ws).call("workspace_sync")
    assert result.data["complete"] is False
    assert "resumes_after" not in result.data
    assert "The next call resumes" in result.text


def test_an_inexact_match_says_what_to_check(box):
    result = box.call("workspace_apply", {"edits": [replace("src/a.py", "  x_on = 1", "  x_on = 2")]})
    assert "[note: inexact_match] Check the place" in result.text
