"""`--compat`. The reference server is compared with if `mcp-server-filesystem` is on the PATH.

`.ci/run` installs it, and sets `TREEHOLD_REQUIRE_REFERENCE` so that its absence is a failure.
"""

import functools
import os
import re
import shutil

import pytest
from mcp import types

from support.processes import TREEHOLD, cli
from support.serving import talk
from support.trees import DIRECTORY, Link, clear, contents, make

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


LINKED_FILES = FILES | {
    "linked": Link("src"),
    "src/up": Link(".."),
    "alias.txt": Link("a.txt"),
    "picture": Link("i.png"),
    "broken.py": Link("gone"),
    "loop": Link("loop"),
    "src.py": b"",
    ".gitignore": b"build/\n",
    "build/d.js": b"",
    "src/.hidden.py": b"",
    "src/e.test.js": b"",
    "src/f1.js": b"",
    "src/[id].js": b"",
}
GLOBS = [
    *("*", "**", "**/*", "src/**", "src/", "./*.txt", "*.PY", "**/deep", "**/.*", "#*", ""),
    *("**/*.@(py|js)", "**/+(b|c).py", "**/?(f)1.js", "**/*(f|1).js", "src/!(*.py)", "**/!(*.test).js"),
    *("!**/*.py", "!!**/*.py", "!src/**", "!(src)", "!*.txt"),
    *(
        "**/*.{py,js}",
        "**/f{1..3}.js",
        "**/[[:alpha:]].py",
        "**/[!b].py",
        r"**/\[id\].js",
        "**/[id*",
        "*.{py",
    ),
]
LINKED_CALLS = [
    *(("search_files", {"path": ".", "pattern": each}) for each in GLOBS),
    *(("search_files", {"path": ".", "pattern": "**", "excludePatterns": [each]}) for each in GLOBS),
    *(("directory_tree", {"path": ".", "excludePatterns": [each]}) for each in GLOBS),
    *(
        ("get_file_info", {"path": each})
        for each in ("src", "linked", "linked/b.py", "alias.txt", "broken.py")
    ),
    *(
        (name, {"path": path})
        for name in ("list_directory", "list_directory_with_sizes", "directory_tree")
        for path in ("linked", "linked/deep", "alias.txt")
    ),
    ("list_directory_with_sizes", {"path": ".", "sortBy": "size"}),
    ("search_files", {"path": "linked", "pattern": "**/*.py"}),
    ("search_files", {"path": "linked/deep", "pattern": "*"}),
    ("search_files", {"path": "a.txt", "pattern": "*"}),
    ("read_media_file", {"path": "picture"}),
    ("edit_file", {"path": "linked/b.py", "edits": [{"oldText": "1", "newText": "2"}]}),
    ("write_file", {"path": "alias.txt", "content": "new"}),
    ("create_directory", {"path": "linked/new"}),
    ("create_directory", {"path": "linked"}),
    ("move_file", {"source": "src.py", "destination": "linked/moved.py"}),
]


def reference():
    command = shutil.which("mcp-server-filesystem")
    if command is None:
        stop = pytest.fail if os.environ.get("TREEHOLD_REQUIRE_REFERENCE") else pytest.skip
        stop("the reference server, mcp-server-filesystem, is not installed")
    return [command]


def shape(schema):
    """Without the words."""
    inner = {name: shape(each) for name, each in schema.get("properties", {}).items()}
    return (
        schema["type"],
        set(schema.get("required", ())),
        inner,
        "items" in schema and shape(schema["items"]),
    )


async def transcript(client, calls=CALLS):
    said = [{each.name: shape(each.input_schema) for each in (await client.list_tools()).tools}]
    for name, arguments in calls:
        result = await client.call_tool(name, arguments)
        whole = "error" if result.is_error else repr((result.content, result.structured_content))
        said.append((name, re.sub(r"(created|modified|accessed): [^\\]*", r"\1", whole)))
    return said


@pytest.mark.parametrize(
    ("files", "calls"), [(FILES, CALLS), (LINKED_FILES, LINKED_CALLS)], ids=["plain", "links and globs"]
)
def test_the_same_calls_give_the_same_results(root, files, calls):
    conversation = functools.partial(transcript, calls=calls)
    make(root, files)
    theirs, their_tree = talk(conversation, root, command=reference(), mode="legacy"), contents(root)
    clear(root), make(root, files)
    ours = talk(conversation, "--compat", root, mode="legacy")
    results = zip(["definitions", *calls], ours, theirs, strict=True)
    assert [(call, our, their) for call, our, their in results if our != their] == []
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


@pytest.mark.filterwarnings("ignore:.*roots.*")
@pytest.mark.parametrize("server", ["ours", "reference"])
def test_the_given_directories_stay_if_the_client_cannot_list_its_roots(root, server):
    make(root, {"a": b"1"})
    requests = []

    async def roots(context):
        requests.append(context)
        return types.ErrorData(code=-32603, message="No roots today.")

    async def conversation(client):
        for _ in range(2):
            assert (await client.call_tool("read_text_file", {"path": "a"})).content[0].text == "1"

    command = [*TREEHOLD, "mcp", "--compat"] if server == "ours" else reference()
    talk(conversation, root, command=command, mode="legacy", list_roots_callback=roots)
    assert len(requests) == 1


def test_a_link_gets_round_no_rule(root):
    rules = b'default = "allow"\n[[rules]]\neffect = "deny"\noperations = ["read"]\npath = "vault"\n'
    make(
        root,
        {"treehold.toml": rules, "vault/key": b"12345", "door": Link("vault"), "alias": Link("vault/key")},
    )

    async def conversation(client):
        for name, path in (("get_file_info", "alias"), ("directory_tree", "door")):
            assert (await client.call_tool(name, {"path": path})).is_error
        found = await client.call_tool("search_files", {"path": ".", "pattern": "**"})
        assert "vault" not in found.content[0].text
        listed = await client.call_tool("list_directory_with_sizes", {"path": "."})
        assert " 5 B" not in listed.content[0].text

    talk(conversation, "--compat", root)


@pytest.mark.parametrize("server", ["ours", "reference"])
def test_the_documented_differences(root, server):
    make(
        root,
        {
            "one/twice": b"a a",
            "one/binary": bytes(range(256)),
            "one/.git/HEAD": b"",
            "one/crlf": b"a\r\nb\r\n",
        },
    )
    make(root, {"two/f": b"f", "one/link": Link("../two/f"), "one/alias": Link("binary")})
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
        await client.call_tool("move_file", {"source": "alias", "destination": "moved"})
        await client.call_tool("edit_file", {"path": "crlf", "edits": [{"oldText": "a", "newText": "c"}]})

    command = [*TREEHOLD, "mcp", "--compat"] if is_ours else reference()
    talk(conversation, root / "one", root / "two", command=command, mode="legacy")
    assert (root / "one/moved").is_symlink() == is_ours
    assert (root / "one/crlf").read_bytes() == (b"c\r\nb\r\n" if is_ours else b"c\nb\n")
