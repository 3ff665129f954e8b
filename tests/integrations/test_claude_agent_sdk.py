import asyncio
import base64

import mcp

from treehold.integrations.claude_agent_sdk import server
from treehold.tools import Toolbox

from support.tooling import replace, write
from support.trees import contents, make, snapshot


def talk(box, conversation):
    async def connected():
        async with mcp.Client(server(box)["instance"], mode="legacy") as client:
            return await conversation(client)

    return asyncio.run(connected())


def run(box, *calls):
    return talk(box, lambda client: asyncio.gather(*(client.call_tool(*each) for each in calls)))


def apply(*edits, **arguments):
    return "workspace_apply", {"edits": list(edits), **arguments}


def test_it_lists_the_tools_with_their_schemas_and_hints(ws, box):
    listed = talk(box, lambda client: client.list_tools()).tools
    assert {each.name: each.input_schema for each in listed} == {
        each["name"]: each["parameters"] for each in box.definitions()
    }
    reading = [each["name"] for each in Toolbox(ws, read_only=True).definitions()]
    assert [each.name for each in listed if each.annotations.read_only_hint] == reading


def test_edits_keep_each_files_form(root, box, encoded):
    [result] = run(box, apply(*(replace(name, "old\n", "new\nmore\n") for name in encoded)))
    assert not result.is_error and result.content[0].text.startswith("Applied") and contents(root) == encoded


def test_parallel_edits_of_one_file_all_land(root, box):
    make(root, {"a": b"".join(b"<%d>\n" % n for n in range(8))})
    run(box, *(apply(replace("a", f"<{n}>", "done")) for n in range(8)))
    assert contents(root) == {"a": b"done\n" * 8}


def test_refusals_are_errors_and_write_nothing(root, guarded):
    before = snapshot(root)
    cases = [
        (("workspace_read", {"path": "link"}), "permission_denied"),
        (apply(replace("treehold.toml", "deny", "allow")), "permission_denied"),
        (apply(write("a.txt", "never read")), "conflict"),
        (apply(write("b.txt", ""), dryrun=True), "dryrun"),
        (("workspace_read", {"path": "a.txt", "start_line": "1"}), "validation"),
    ]
    for result, (_, words) in zip(run(guarded, *(each for each, _ in cases)), cases, strict=True):
        assert result.is_error and words in result.content[0].text
    assert snapshot(root) == before


def test_an_image_reaches_the_model_as_one(box, picture):
    [result] = run(box, ("workspace_read", {"path": "a.png"}))
    assert (base64.b64decode(result.content[1].data), result.content[1].mime_type) == (picture, "image/png")
