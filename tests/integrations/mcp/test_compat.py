"""`--compat`. The reference server is compared with if `mcp-server-filesystem` is on the PATH."""

import re
import shutil

import pytest
from mcp import types

from support.processes import TREEHOLD, cli
from support.serving import talk
from support.trees import DIRECTORY, Link, clear, contents, make

REFERENCE = shutil.which("mcp-server-filesystem")
FILES = {
    "a.txt": b"one\ntwo\nthree\n",
    "src/b.py": b"def f():\n    return 1\n",
    "src/deep/c.py": b"x" * 3000,
    "empty": DIRECTORY,
    "i.png": b"\x89PNG\r\n\x1a\n\0",
}
CALLS = [
    ("list_allowed_directories", {}),
    ("read_file", {"path": "a.txt"}),
    ("read_text_file", {"path": "a.txt", "head": 2}),
    ("read_text_file", {"path": "a.txt", "tail": 2}),
    ("read_text_file", {"path": "a.txt", "head": 1, "tail": 1}),
    ("read_text_file", {"path": "gone"}),
    ("read_text_file", {"path": "../outside"}),
    ("read_media_file", {"path": "i.png"}),
    ("read_multiple_files", {"paths": ["a.txt", "src/b.py"]}),
    ("list_directory", {"path": "."}),
    ("list_directory_with_sizes", {"path": "src/deep"}),
    ("directory_tree", {"path": "."}),
    ("directory_tree", {"path": "src", "excludePatterns": ["deep"]}),
    ("search_files", {"path": ".", "pattern": "**/*.py"}),
    ("search_files", {"path": "src", "pattern": "*.rs"}),
    ("get_file_info", {"path": "a.txt"}),
    ("write_file", {"path": "new.txt", "content": "é\n"}),
    ("edit_file", {"path": "a.txt", "edits": [{"oldText": "two", "newText": "2"}], "dryRun": True}),
    ("edit_file", {"path": "src/b.py", "edits": [{"oldText": "return 1", "newText": "return 2"}]}),
    ("edit_file", {"path": "a.txt", "edits": [{"oldText": "four", "newText": "4"}]}),
    ("create_directory", {"path": "x/y"}),
    ("create_directory", {"path": "x/y"}),
    ("move_file", {"source": "new.txt", "destination": "x/y/new.txt"}),
    ("move_file", {"source": "a.txt", "destination": "src/b.py"}),
]


def shape(schema):
    """Without the words."""
    inner = {name: shape(each) for name, each in schema.get("properties", {}).items()}
    return (
        schema["type"],
        set(schema.get("required", ())),
        inner,
        "items" in schema and shape(schema["items"]),
    )


async def transcript(client):
    said = [{each.name: shape(each.input_schema) for each in (await client.list_tools()).tools}]
    for name, arguments in CALLS:
        result = await client.call_tool(name, arguments)
        whole = "error" if result.is_error else repr((result.content, result.structured_content))
        said.append((name, re.sub(r"(created|modified|accessed): [^\\]*", r"\1", whole)))
    return said


@pytest.mark.skipif(REFERENCE is None, reason="the reference server is not installed")
def test_the_same_calls_give_the_same_results(root):
    make(root, FILES)
    theirs, their_tree = talk(transcript, root, command=[REFERENCE], mode="legacy"), contents(root)
    clear(root), make(root, FILES)
    for ours, expected in zip(talk(transcript, "--compat", root, mode="legacy"), theirs, strict=True):
        assert ours == expected
    assert contents(root) == their_tree


def test_fourteen_tools_with_fidelity_and_undo(root):
    make(root, FILES | {"old.txt": b"caf\xe9\r\nsame\r\nsame\r\n"})
    before = contents(root)

    async def conversation(client):
        said = await transcript(client)
        assert len(said[0]) == 14 and [each for _, each in said[1:]].count("error") == 5
        for old, fails in (("same", True), ("café\nsame", False)):
            edits = [{"oldText": old, "newText": "thé\nsame"}]
            assert (
                await client.call_tool("edit_file", {"path": "old.txt", "edits": edits})
            ).is_error == fails

    talk(conversation, "--compat", root)
    assert (root / "old.txt").read_bytes() == b"th\xe9\r\nsame\r\nsame\r\n"
    for _ in range(5):
        cli(root, "undo")
    assert contents(root) == before


@pytest.mark.filterwarnings("ignore:.*roots.*")
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_client_s_roots_replace_the_directories(root, mode, monkeypatch):
    make(root, {"given/a": b"1", "the root/b": b"2", "home/c": b"3"})
    monkeypatch.setenv("HOME", str(root / "home"))

    async def roots(context):
        return types.ListRootsResult(
            roots=[types.Root(uri=(root / name).as_uri()) for name in ("the root", "home")]
        )

    async def conversation(client):
        assert (await client.call_tool("read_text_file", {"path": "b"})).content[0].text == "2"
        for path in ("given/a", "home/c"):
            assert (await client.call_tool("read_text_file", {"path": str(root / path)})).is_error

    talk(conversation, "--compat", root / "given", mode=mode, list_roots_callback=roots)


@pytest.mark.parametrize("server", ["ours", "reference"])
def test_the_documented_differences(root, server):
    if server == "reference" and REFERENCE is None:
        pytest.skip("the reference server is not installed")
    make(
        root,
        {
            "one/twice": b"a a",
            "one/binary": bytes(range(256)),
            "one/.git/HEAD": b"",
            "one/crlf": b"a\r\nb\r\n",
        },
    )
    make(root, {"two/f": b"f", "one/link": Link("../two/f")})
    refused = [
        ("edit_file", {"path": "twice", "edits": [{"oldText": "a", "newText": "b"}]}),
        ("read_text_file", {"path": "binary"}),
        ("read_text_file", {"path": "twice", "other": 1}),
        ("read_text_file", {"path": "link"}),
        ("move_file", {"source": "twice", "destination": str(root / "two/twice")}),
        ("write_file", {"path": ".git/HEAD", "content": "x"}),
        ("write_file", {"path": "treehold.toml", "content": ""}),
    ]
    is_ours = server == "ours"

    async def conversation(client):
        for name, arguments in refused:
            assert (await client.call_tool(name, arguments)).is_error == is_ours, arguments
        assert (await client.call_tool("write_file", {"path": "new/f", "content": ""})).is_error != is_ours
        await client.call_tool("edit_file", {"path": "crlf", "edits": [{"oldText": "a", "newText": "c"}]})

    command = [*TREEHOLD, "mcp", "--compat"] if is_ours else [REFERENCE]
    talk(conversation, root / "one", root / "two", command=command, mode="legacy")
    assert (root / "one/crlf").read_bytes() == (b"c\r\nb\r\n" if is_ours else b"c\nb\n")
