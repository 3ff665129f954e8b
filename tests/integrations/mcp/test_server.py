import asyncio
import base64
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import cli, cli_json
from support.serving import client as connect
from support.serving import talk
from support.tooling import replace, write
from support.trees import contents, make


async def ok(client, tool, **arguments):
    result = await client.call_tool(f"workspace_{tool}", arguments)
    assert not result.is_error, result.content
    return result.structured_content


@pytest.mark.sampled
@pytest.mark.parametrize(("mode", "is_modern"), [("auto", True), ("legacy", False)])
def test_a_rename_and_twenty_parallel_edits_and_their_undo(root, mode, is_modern):
    shutil.copytree(Path(json.__file__).parent, root / "json", ignore=shutil.ignore_patterns("__pycache__"))
    make(root, {"list": "".join(f"item {n};\r\n" for n in range(20)).encode()})
    before = contents(root)

    async def conversation(client):
        assert (client.protocol_version >= "2026") == is_modern
        tools = {each.name: each for each in (await client.list_tools()).tools}
        assert tools["workspace_read"].annotations.read_only_hint
        assert tools["workspace_apply"].annotations.destructive_hint
        rename = {"op": "replace_across", "pattern": "JSONDecodeError", "replacement": "BadJson"}
        assert (await ok(client, "apply", edits=[rename]))["statistics"]["modified"] == 2
        subprocess.run(
            [sys.executable, "-Bc", "import json; json.BadJson; json.loads('1')"], cwd=root, check=True
        )
        edits = [replace("list", f"item {n};", f"done {n};") for n in range(20)]
        await asyncio.gather(*(ok(client, "apply", edits=[each]) for each in edits))
        assert (root / "list").read_bytes() == before["list"].replace(b"item", b"done")
        for _ in range(21):
            await ok(client, "undo")

    talk(conversation, root, mode=mode)
    assert contents(root) == before


def test_budgets_images_errors_and_progress(root):
    make(root, {"f": "漢\n".encode() * 5000, "i.png": b"\x89PNG\r\n\x1a\n" + bytes(20)})
    reports = []

    async def note(*report):
        reports.append(report)

    async def conversation(client):
        page = await client.call_tool("workspace_read", {"path": "f", "max_bytes": 2000})
        assert len(json.dumps(page.model_dump(mode="json", exclude_none=True))) <= 2000
        assert (await client.call_tool("workspace_read", {"path": "i.png"})).content[
            1
        ].mime_type == "image/png"
        failed = await client.call_tool("workspace_read", {"path": "gone"})
        assert failed.is_error and failed.structured_content["error"]["code"] == "not_found"
        edits = [write(f"n{n}", "") for n in range(100)]
        await client.call_tool("workspace_apply", {"edits": edits}, progress_callback=note)

    talk(conversation, root)
    assert reports


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_screenshot_reaches_a_client_that_prefers_structured_content(root, mode):
    screenshot = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(2_000_000)
    make(root, {"shot.png": screenshot})

    async def conversation(client):
        return await client.call_tool("workspace_read", {"path": "shot.png"})

    result = talk(conversation, root, mode=mode)
    assert base64.b64decode(result.content[1].data) == screenshot
    assert result.structured_content is None


def test_read_only(root):
    async def conversation(client):
        assert all(each.annotations.read_only_hint for each in (await client.list_tools()).tools)
        assert (await client.call_tool("workspace_apply", {"edits": [write("n", "")]})).is_error

    talk(conversation, "--read-only", root)
    assert not contents(root)


def test_edits_wait_for_a_person_s_commit(root):
    async def conversation(client):
        await ok(client, "apply", edits=[write("n", "1")])
        assert (await client.call_tool("workspace_draft", {"action": "commit"})).is_error
        assert not contents(root)
        cli(root, "draft", "commit", "review")
        await ok(client, "apply", edits=[replace("n", "1", "2")])

    talk(conversation, "--draft", "review", root)
    assert contents(root) == {"n": b"1"}


def test_several_directories_keep_their_own_histories(root):
    (one := root / "one").mkdir(), (two := root / "two").mkdir()

    async def conversation(client):
        await ok(client, "apply", edits=[write("a", "1")])
        await ok(client, "apply", edits=json.dumps(write(str(two / "b"), "2")))
        assert (await ok(client, "diff", paths=[str(two / "b")]))["changes"]
        assert (await ok(client, "glob", pattern="*", directory=str(two)))["paths"] == ["b"]

    talk(conversation, one, two)
    cli_json(two, "undo")
    assert (contents(one), contents(two)) == ({"a": b"1"}, {})


def test_two_servers_do_not_undo_each_other(root):
    async def conversation(client):
        await ok(client, "apply", edits=[write("n", "1")])
        async with connect(root) as other:
            assert (await ok(other, "undo"))["step"] is None

    talk(conversation, root)
    assert contents(root) == {"n": b"1"}


def test_a_draft_without_a_name_is_refused(root):
    cli(root, "mcp", "--draft", "", status=2)


def test_a_missing_directory(root):
    assert b"gone" in cli(root, "mcp", root / "gone", status=1).stderr
