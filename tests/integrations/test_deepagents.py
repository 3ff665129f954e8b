import asyncio
import dataclasses
import mimetypes

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage

from treehold.integrations.deepagents import _MEDIA_SUFFIXES, TreeholdBackend
from treehold.tools import Toolbox

from support.trees import Link, contents, make, snapshot

TREE = {
    "a.py": b"x = 1  # x\ny = 2\nx.*\n",
    "src/b.py": b"x = 3\nlast",
    "src/deep/c.txt": b"x\n",
    "src.txt": b"one\r\ntwo\r\n",
    "empty.txt": b"",
    "a.png": b"\x89PNG\r\n\x1a\n\0",
    "ascii.pdf": b"%PDF-1.4\n",
    "blob": b"\0\xff\0\xfe",
}
CALLS = [
    *[("ls", path) for path in ("/", "/src", "/src/", "src", "/missing", "/a.py")],
    *[("read", f"/{path}") for path in (*TREE, "missing", "src")],
    *[("read", "/a.py", *window) for window in ((1, 1), (2, 9), (3, 1), (0, 0), (-1, 2))],
    *[
        ("glob", each)
        for each in ("*.py", "/*.py", "**/*.txt", "src/*", "*.{py,png}", "?.py", "none", "../*")
    ],
    ("glob", "*.txt", "/src"),
    *[("grep", each) for each in ("x =", "x.*", "two", "nowhere")],
    ("grep", "x", "/src"),
    *[("grep", "x", "/", each) for each in ("*.py", "/*.py", "src/**/*.txt")],
    *[("write", path, "new\n") for path in ("/new/n.txt", "/a.py", "/src", "/a.py/x")],
    *[("edit", "/a.py", old, "z") for old in ("y = 2", "x", "absent", "", "  y = 2")],
    ("edit", "/a.py", "x", "z", True),
    ("edit", "/a.py", "x\r\ny", "z", True),
    ("edit", "/missing", "x", "z"),
    *[("delete", path) for path in ("/a.py", "/src", "/missing")],
    ("upload_files", [("/n/a.bin", b"\0"), ("/src", b""), ("/../beside", b""), ("/a.py", b"\xff")]),
    ("download_files", ["/blob", "/missing", "/src", "/../beside"]),
]


@pytest.fixture
def backend(box):
    return TreeholdBackend(box)


def comparable(result):
    """Without the words of errors, and the order and details that the protocol leaves open."""
    if isinstance(result, list):
        return result
    if result.error:
        return "error"
    fields = dataclasses.asdict(result)
    for each in fields.get("entries") or ():
        each.pop("modified_at", None)
    if "matches" in fields:
        fields["matches"] = sorted(
            (m["path"], m.get("line"), m.get("text", "").rstrip("\r")) for m in result.matches
        )
    return fields


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_it_does_what_the_filesystem_backend_does(root, tmp_path, backend, call):
    make(root, TREE)
    make(other := tmp_path / "other", TREE)
    ours, theirs = (getattr(each, call[0])(*call[1:]) for each in (backend, FilesystemBackend(other)))
    assert comparable(ours) == comparable(theirs)
    assert snapshot(root) == snapshot(other)


def test_the_same_names_are_read_as_media(root, backend):
    suffixes = {
        *mimetypes.types_map,
        *mimetypes.common_types,
        *_MEDIA_SUFFIXES,
        ".PNG",
        ".m4a",
        ".docx",
        ".svg",
    }
    names = [f"{number}{suffix}" for number, suffix in enumerate(sorted(suffixes))] + [".png", "a.png.txt"]
    make(root, dict.fromkeys(names, b"text"))
    theirs = FilesystemBackend(root)
    assert [name for name in names if backend.read(name).file_data != theirs.read(name).file_data] == []


def test_grep_counts_lines_and_not_occurrences(root, backend):
    make(root, {"a": b"x" * 1500 + b"\nx x\nx\n"})
    for count, lines, truncated in [(2, [1, 2], True), (3, [1, 2, 3], False), (None, [1, 2, 3], False)]:
        result = asyncio.run(backend.agrep("x", "/a", max_count=count))
        assert ([each["line"] for each in result.matches], result.truncated) == (lines, truncated)


def test_searches_take_dot_files_and_pass_over_ignored_ones_unless_named(root, backend):
    make(root, {".gitignore": b"out\n", ".a.py": b"x", "out/b.py": b"x"})
    for path, found in [("/", "/.a.py"), ("/out", "/out/b.py")]:
        for result in (backend.glob("*.py", path), backend.grep("x", path)):
            assert [each["path"] for each in result.matches] == [found]
    assert backend.grep("x", "/missing").error and backend.glob("*", "/missing").error


def test_a_link_is_listed_as_its_target_and_deleted_as_itself(root, backend):
    make(root, {"d/a": b"text", "link": Link("d")})
    assert [each["path"] for each in backend.ls("/").entries] == ["/d/", "/link/"]
    assert backend.delete("/").error and not backend.delete("/link").error
    assert snapshot(root).keys() == {"d", "d/a"}


def test_an_ambiguous_edit_names_the_argument_that_the_model_has(root, backend):
    make(root, {"a": b"x x"})
    assert "pass replace_all=True" in backend.edit("/a", "x", "y").error


def test_a_write_keeps_the_files_form(root, backend, encoded):
    for name in encoded:
        text = backend.read(name).file_data["content"]
        backend.write(name, text.replace("old\n", "new\nmore\n"))
    assert contents(root) == encoded


def test_it_has_the_options_of_its_toolbox(root, ws):
    assert TreeholdBackend(Toolbox(ws, read_only=True)).write("/a", "1").error
    drafting = TreeholdBackend(Toolbox(ws, draft="review"))
    drafting.write("/a", "1")
    assert drafting.read("/a").file_data["content"] == "1" and contents(root) == {}


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def run(box, *turns):
    messages = [
        AIMessage(
            "",
            tool_calls=[
                {"name": name, "args": args, "id": f"{t}-{n}"} for n, (name, args) in enumerate(turn)
            ],
        )
        for t, turn in enumerate(turns)
    ]
    agent = create_deep_agent(Scripted(messages=iter([*messages, "done"])), backend=TreeholdBackend(box))
    state = agent.invoke({"messages": [("user", "go")]})
    return [each for each in state["messages"] if isinstance(each, ToolMessage)]


def test_an_agents_edits_keep_each_files_form_and_can_be_undone(root, ws, box, encoded):
    before, change = snapshot(root), {"old_string": "old\n", "new_string": "new\nmore\n"}
    results = run(
        box,
        [("read_file", {"file_path": f"/{name}"}) for name in encoded],
        [("edit_file", {"file_path": f"/{name}", **change}) for name in encoded],
    )
    assert all("café crème" in each.text for each in results[:4]) and contents(root) == encoded
    for _ in encoded:
        ws.undo()
    assert snapshot(root) == before


def test_the_rules_bind_an_agent(root, guarded):
    before = snapshot(root)
    *refused, found, listed = run(
        guarded,
        [
            ("read_file", {"file_path": "/link"}),
            ("write_file", {"file_path": "/treehold.toml", "content": ""}),
            ("edit_file", {"file_path": "/.env", "old_string": "KEY", "new_string": "x"}),
        ],
        [
            ("delete", {"file_path": "/.env"}),
            ("grep", {"pattern": "KEY", "output_mode": "content"}),
            ("ls", {"path": "/"}),
        ],
    )
    assert [(each.status, each.text[-22:]) for each in refused] == [("error", "This is not permitted.")] * 4
    assert "public" in found.text and "hunter2" not in found.text and ".env" not in listed.text
    assert TreeholdBackend(guarded).download_files(["/.env"])[0].error == "permission_denied"
    assert snapshot(root) == before
