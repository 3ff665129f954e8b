import asyncio
import json

import pytest

from treehold import AsyncWorkspace
from treehold.tools import Toolbox

from support.tooling import code, ok, replace, write
from support.trees import Link, contents, make

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40)


@pytest.fixture
def box(root, ws):
    make(root, {"a.txt": b"one\r\ntwo\r\nthree", "src/b.py": b"x = 1\n"})
    return Toolbox(ws, author="model", conversation=ws.conversation("c"))


def test_reading(root, box):
    assert box.call("workspace_read", {"path": "a.txt"}).text == "1\tone\n2\ttwo\n3\tthree"
    assert ok(box, "read", path=str(root / "a.txt"), start_line=2, end_line=2)["content"] == "two\r\n"
    assert ok(box, "read", path="a.txt", offset=5)["content"] == "two\r\nthree"
    saved = ok(box, "checkpoint", label="start")["checkpoint"]
    make(root, {"a.txt": "é".encode("utf-16"), "i.png": PNG})
    assert ok(box, "read", path="a.txt")["content"] == "é"
    assert ok(box, "read", path="a.txt", at=saved, end_line=1)["content"] == "one\r\n"
    image = box.call("workspace_read", {"path": "i.png"}).image
    assert (image.media_type, image.data) == ("image/png", PNG)


def test_finding(box):
    assert [each["path"] for each in ok(box, "list", recursive=True)["entries"]] == [
        "a.txt",
        "src",
        "src/b.py",
    ]
    assert ok(box, "glob", pattern="**/*.py")["paths"] == ["src/b.py"]
    assert box.call("workspace_search", {"pattern": "two", "context": 1}).text == (
        "a.txt-1-one\na.txt:2:1:two\na.txt-3-three"
    )
    assert ok(box, "search", pattern="E", ignore_case=True, output="counts")["counts"][0]["matches"] == 3


def test_every_operation_in_one_step_and_its_undo(root, box):
    before = contents(root)
    edits = [
        write("n", "a\n"),
        {"op": "append_text", "path": "n", "text": "b\n"},
        {"op": "write_bytes", "path": "raw", "data": "AAE="},
        {"op": "append_bytes", "path": "raw", "data": "Ag=="},
        {"op": "write_json", "path": "j", "text": "[]"},
        replace("a.txt", "one\ntwo", "1\n2"),
        {"op": "insert", "path": "a.txt", "line": 0, "text": "0\n"},
        {"op": "replace_across", "pattern": "x", "replacement": "y", "path": "src"},
        {"op": "patch", "text": "--- a/n\n+++ b/n\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"},
        {"op": "mkdir", "path": "d"},
        {"op": "copy", "path": "n", "destination": "d/n"},
        {"op": "move", "path": "d/n", "destination": "m"},
        {"op": "remove", "path": "d"},
        {"op": "symlink", "path": "l", "target": "n"},
        {"op": "hardlink", "path": "h", "target": "raw"},
        {"op": "chmod", "path": "m", "mode": "755"},
    ]
    assert ok(box, "apply", edits=edits, dry_run=True)["step"] is None and contents(root) == before
    step = ok(box, "apply", edits=edits, label="all")["step"]
    assert [(root / name).read_bytes() for name in ("a.txt", "src/b.py", "m", "l", "h")] == [
        b"0\r\n1\r\n2\r\nthree",
        b"y = 1\n",
        b"a\nc\n",
        b"a\nc\n",
        b"\0\1\2",
    ]
    assert ok(box, "history")["entries"][0].items() >= {"id": step, "author": "model", "label": "all"}.items()
    assert [each["path"] for each in ok(box, "diff", step=step, paths=["src"])["changes"]] == ["src/b.py"]
    ok(box, "undo")
    assert contents(root) == before


def test_a_model_undoes_only_its_own_steps_and_can_restore(root, ws, box):
    saved = ok(box, "checkpoint")["checkpoint"]
    theirs = ws.acting(author="person").write_text("theirs", "mine").step.id
    assert box.call("workspace_undo", {"step": theirs}).is_error
    box.call("workspace_undo")
    assert (root / "theirs").exists()
    ok(box, "undo", restore=saved)
    assert not (root / "theirs").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        {"edits": json.dumps([write("n", "1")])},
        {"edits": write("n", "1")},
        {"edits": json.dumps(write("n", "1"))},
        {"edits": [write("n", "1") | {"old": None, "all": None}], "label": None, "max_bytes": "2048"},
        json.dumps({"edits": [write("n", "1")]}),
    ],
)
def test_arguments_as_models_send_them(root, box, arguments):
    assert not box.call("workspace_apply", arguments).is_error and (root / "n").read_text() == "1"


@pytest.mark.parametrize(
    "arguments",
    [
        {"edits": [write("n", "1")], "force": True},
        {"edits": [write("n", "1"), {"op": "write_text", "path": "m"}]},
        {"edits": [write("n", "1"), {"op": "write_text", "path": "m", "text": None}]},
        {"edits": [write("n", "1"), {"op": "write_text", "path": "m", "body": "x"}]},
        {"edits": [write("n", "1"), {"op": "replace", "path": "a.txt", "old": "one"}]},
        {"edits": [write("n", "1") | {"old": "x"}]},
        {"edits": [{"op": "write_bytes", "path": "n", "data": "?"}]},
        {"edits": [{"op": "explode", "path": "n"}]},
        {"edits": []},
        {"edits": "[{"},
        "{",
        None,
    ],
)
def test_bad_arguments_write_nothing(root, box, arguments):
    before = contents(root)
    assert box.call("workspace_apply", arguments).error["code"] == "invalid_arguments"
    assert contents(root) == before


@pytest.mark.parametrize(
    "edits",
    [
        [write("a.txt", "new")],
        [replace("a.txt", "t", "T") | {"all": True}, write("a.txt", "new")],
        [{"op": "copy", "path": "src/b.py", "destination": "a.txt", "overwrite": True}],
        [{"op": "chmod", "path": "a.txt", "mode": "600"}, write("a.txt", "new")],
        [{"op": "copy", "path": "a.txt", "destination": "spare"}, write("a.txt", "new")],
        [write("link", "new")],
    ],
)
def test_overwriting_needs_a_current_read(root, box, edits):
    make(root, {"link": Link("a.txt")})
    path = "link" if edits[0]["path"] == "link" else "a.txt"
    assert code(box, "apply", edits=edits) == "conflict"
    ok(box, "read", path=path)
    (root / "a.txt").write_text("typed")
    assert code(box, "apply", edits=edits) == "conflict" and (root / "a.txt").read_text() == "typed"
    ok(box, "read", path=path)
    ok(box, "apply", edits=edits)


def test_the_model_knows_its_own_edits_but_not_a_person_s_beside_them(root, box):
    ok(box, "read", path="a.txt")
    for edit in (replace("a.txt", "one", "1"), write("a.txt", "x\n"), write("n", "1"), write("n", "2")):
        ok(box, "apply", edits=[edit])
    (root / "a.txt").write_text("x\ntyped\n")
    ok(box, "apply", edits=[replace("a.txt", "x", "z")])
    assert code(box, "apply", edits=[write("a.txt", "")]) == "conflict"


def test_reverting_the_conversation_forgets_reads(ws, box):
    conversation = ws.conversation("c")
    conversation.at(1)
    ok(box, "read", path="src/b.py")
    conversation.at(2)
    ok(box, "read", path="a.txt")
    conversation.revert(1)
    assert code(box, "apply", edits=[write("a.txt", "")]) == "conflict"
    ok(box, "apply", edits=[write("src/b.py", "")])


def test_results_bring_instructions_and_outside_changes_once(root, box):
    make(root, {"src/AGENTS.md": b"Use tabs."})
    assert "instructions" not in ok(box, "read", path="a.txt")
    result = box.call("workspace_read", {"path": "src/b.py"})
    assert "Use tabs." in result.text and "Use tabs." in result.data["instructions"]
    (root / "a.txt").unlink()
    assert ok(box, "list")["outside_changes"] == [{"path": "a.txt", "effect": "deleted"}]
    assert not ok(box, "list").keys() & {"instructions", "outside_changes"}
    assert [each["path"] for each in ok(box, "sync")["changes"]].count("a.txt") <= 1


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("read", {"path": "gone"}, "not_found"),
        ("read", {"path": "a.txt/x"}, "not_a_directory"),
        ("read", {"path": "src"}, "is_a_directory"),
        ("read", {"path": "../x"}, "invalid_path"),
        ("read", {"path": "out"}, "invalid_path"),
        ("read", {"path": "dangling"}, "not_found"),
        ("read", {"path": "loop"}, "symlink_loop"),
        ("read", {"path": "binary"}, "illegal_byte_sequence"),
        ("read", {"path": "a.txt", "at": "c99"}, "checkpoint_not_found"),
        ("search", {"pattern": "(", "regex": True}, "invalid_arguments"),
        ("glob", {"pattern": "*", "cursor": "nonsense"}, "invalid_arguments"),
        ("apply", {"edits": [replace("a.txt", "four", "4")]}, "no_match"),
        ("apply", {"edits": [replace("a.txt", "e", "4")]}, "ambiguous_match"),
        ("apply", {"edits": [{"op": "remove", "path": "src"}]}, "directory_not_empty"),
        ("apply", {"edits": [{"op": "move", "path": "binary", "destination": "a.txt"}]}, "already_exists"),
        ("apply", {"edits": [write("treehold.toml", "")]}, "permission_denied"),
        ("fly", {}, "unknown_tool"),
    ],
)
def test_errors_name_nothing_that_the_caller_did_not(root, box, tool, arguments, expected):
    links = {"out": Link(str(root.parent / "secret")), "dangling": Link("secret"), "loop": Link("loop")}
    make(root, links | {"binary": bytes(range(256))})
    result = box.call(f"workspace_{tool}", arguments)
    assert result.error["code"] == expected and result.error.keys() <= {"code", "path", "message"}
    assert json.dumps(result.error.get("path", ""))[1:-1] in json.dumps(arguments)
    assert not any(word in result.text + str(result.data) for word in ("secret", str(root.parent)))


def test_the_rules_and_limits_of_the_file_bind_the_tools(root, ws):
    limits = "[limits]\nmax_total_bytes = 500\n"
    rules = '[[rules]]\neffect = "deny"\noperations = ["read", "write"]\npath = "**/.env"\n'
    make(
        root,
        {
            ".env": b"KEY=1",
            "treehold.toml": f'default = "allow"\n{rules}{limits}'.encode(),
        },
    )
    box = Toolbox(ws)
    assert code(box, "read", path=".env") == "permission_denied"
    assert ok(box, "search", pattern="KEY")["matches"] == []
    assert code(box, "apply", edits=[write("big", "x" * 600)]) == "limit_exceeded"
    for edit in ({"op": "remove", "path": "treehold.toml"}, replace("treehold.toml", "deny", "allow")):
        assert code(box, "apply", edits=[edit]) == "permission_denied"
    assert ws.read_text(".env") == "KEY=1"


def test_a_draft_from_begin_to_commit(root, box):
    ok(box, "draft", action="begin")
    ok(box, "apply", edits=[replace("src/b.py", "1", "2")])
    assert (root / "src/b.py").read_text() == "x = 1\n"
    assert ok(box, "read", path="src/b.py")["content"] == "x = 2\n"
    (root / "src/b.py").write_text("x = 3\n")
    assert code(box, "draft", action="commit") == "conflict"
    assert ok(box, "draft", action="rebase")["conflicts"] == 1
    assert ok(box, "draft", action="resolve", path="src/b.py", text="x = 5\n")["conflicts"] == 0
    ok(box, "draft", action="commit")
    assert (root / "src/b.py").read_text() == "x = 5\n"


def test_a_toolbox_on_a_transaction(root, ws):
    transaction = ws.begin()
    ok(Toolbox(transaction), "apply", edits=[write("n", "1")])
    assert not (root / "n").exists()
    transaction.commit()
    assert (root / "n").read_text() == "1"


def test_cancellation_stays_cancellation(root):
    async def main():
        async with await AsyncWorkspace.open(root) as ws:
            box = Toolbox(ws)
            edits = [write(f"f{number}", "x") for number in range(100)]
            task = asyncio.create_task(box.acall("workspace_apply", {"edits": edits}))
            await asyncio.sleep(0.01)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert len((await box.acall("workspace_glob", {"pattern": "*"})).data["paths"]) in (0, 100)

    asyncio.run(main())


def test_a_patch_s_error_names_its_file_and_no_link_s_target(root, box):
    make(root, {"l": Link("/secret/target")})
    for path, mode in (("a.txt", "100644"), ("l", "120000")):
        text = f"diff --git a/{path} b/{path}\nindex 1..2 {mode}\n--- a/{path}\n+++ b/{path}\n"
        edit = {"op": "patch", "text": text + "@@ -1 +1 @@\n-/secret/targe\n+x\n"}
        result = box.call("workspace_apply", {"edits": edit})
        assert (result.error["code"], result.error["path"]) == ("no_match", path)
        assert "target" not in result.text


def test_each_link_on_the_way_to_the_rules_is_protected(root, ws):
    make(root, {"treehold.toml": Link("one"), "one": Link("two/rules"), "two": Link("d"), "d/rules": b""})
    for path in ("one", "two", "d/rules"):
        assert code(Toolbox(ws), "apply", edits={"op": "remove", "path": path}) == "permission_denied"


def test_conversations_do_not_undo_each_other(root, ws):
    one, two = (Toolbox(ws, conversation=ws.conversation(name)) for name in "12")
    step = ok(one, "apply", edits=write("n", "1"))["step"]
    ok(two, "undo")
    assert code(two, "undo", step=step) == "operation_not_permitted" and (root / "n").exists()


def test_empty_paths_and_a_made_up_cursor_hide_no_change(box):
    ok(box, "apply", edits=write("n", "1"))
    assert ok(box, "diff", paths=[])["changes"]
    assert code(box, "undo", paths=[]) == code(box, "diff", cursor="nonsense") == "invalid_arguments"


def test_a_draft_that_a_person_ended_can_be_followed_by_another(ws, box):
    assert code(box, "draft", action="begin", name="漢" * 200, max_bytes=1024) == "invalid_arguments"
    ok(box, "read", path="a.txt")
    ws.resume(ok(box, "draft", action="begin")["draft"]).commit()
    result = box.call("workspace_apply", {"edits": write("n", "1")})
    assert result.error["code"] == "unavailable" and "outside_changes" not in result.data
    ok(box, "draft", action="begin")


@pytest.mark.parametrize("path", ["build", "build/sub"])
def test_a_search_in_an_ignored_directory_says_how_to_include_it(root, box, path):
    make(root, {".gitignore": b"build/\n", "build/sub/out.txt": b"needle\n"})
    result = box.call("workspace_search", {"pattern": "needle", "path": path})
    assert result.data["matches"] == []
    assert "pass ignored to include them" in result.text
    assert len(ok(box, "search", pattern="needle", path=path, ignored=True)["matches"]) == 1


def test_a_toolbox_s_repr_says_who_works_where(ws):
    assert repr(Toolbox(ws, draft="fix")) == f"<Toolbox draft='fix' on {ws.acting(author='agent')!r}>"
    assert repr(Toolbox(ws, author="m", read_only=True)).startswith("<Toolbox read_only=True on <Workspace")


def test_a_draft_that_a_person_replaced_with_one_of_the_same_name_is_not_the_model_s(ws, box):
    ok(box, "draft", action="begin", name="fix")
    assert code(box, "draft", action="begin") == "invalid_arguments"
    ws.resume("fix").discard()
    ws.begin("fix")
    assert ok(box, "draft", action="begin", name="other") == {"draft": "other"}
