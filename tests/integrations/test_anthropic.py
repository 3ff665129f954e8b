import asyncio
import base64
import json

import anthropic
import httpx2
import pytest

from treehold.integrations.anthropic import AsyncTextEditorTool, TextEditorTool
from treehold.tools import Toolbox

from support.trees import contents, make, snapshot

NAME = "str_replace_based_edit_tool"


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Gives the results that the SDK's runner sends back, for one call in each turn."""

    def run(box, *inputs):
        requests = []

        def answer(sent):
            requests.append(json.loads(sent.content))
            turn = len(requests) - 1
            content = [
                {"type": "tool_use", "id": f"t{turn}", "name": NAME, "input": each}
                for each in inputs[turn:][:1]
            ]
            message = {
                "id": "m",
                "type": "message",
                "role": "assistant",
                "model": "scripted",
                "content": content,
            }
            usage = {"input_tokens": 1, "output_tokens": 1}
            stop = "tool_use" if content else "end_turn"
            return httpx2.Response(200, json=message | {"stop_reason": stop, "usage": usage})

        transport = httpx2.MockTransport(answer)
        options = {"model": "scripted", "max_tokens": 9, "messages": [{"role": "user", "content": "go"}]}
        if request.param == "sync":
            client = anthropic.Anthropic(api_key="unused", http_client=httpx2.Client(transport=transport))
            client.beta.messages.tool_runner(tools=[TextEditorTool(box)], **options).until_done()
        else:
            client = anthropic.AsyncAnthropic(
                api_key="unused", http_client=httpx2.AsyncClient(transport=transport)
            )
            asyncio.run(
                client.beta.messages.tool_runner(tools=[AsyncTextEditorTool(box)], **options).until_done()
            )
        assert requests[0]["tools"] == [{"type": "text_editor_20250728", "name": NAME}]
        return [each["messages"][-1]["content"][0] for each in requests[1:]]

    return run


def call(command, path, **arguments):
    return {"command": command, "path": str(path), **arguments}


def test_the_four_commands(root, box, run):
    results = run(
        box,
        call("create", root / "d/a.txt", file_text="one\ntwo\nspare\n"),
        call("str_replace", "d/a.txt", old_str="two", new_str="2"),
        call("str_replace", "d/a.txt", old_str="spare\n"),
        call("insert", "d/a.txt", insert_line=0, insert_text="top"),
        call("view", "d/a.txt", view_range=[2, -1]),
        call("view", root),
    )
    assert not any(each.get("is_error") for each in results) and contents(root) == {
        "d/a.txt": b"top\none\n2\n"
    }
    assert results[4]["content"] == "2\tone\n3\t2" and "d/" in results[5]["content"]


def test_edits_keep_each_files_form(root, box, run, encoded):
    replacing = [call("str_replace", name, old_str="old\n", new_str="new\n") for name in encoded]
    run(box, *replacing, *(call("insert", name, insert_line=2, insert_text="more\n") for name in encoded))
    assert contents(root) == encoded


def test_create_overwrites_only_what_was_viewed(root, box, run):
    make(root, {"a": b"old\r\n"})
    refused, _, _ = run(
        box, call("create", "a", file_text="1\n"), call("view", "a"), call("create", "a", file_text="2\n")
    )
    assert refused["is_error"] and "conflict" in refused["content"] and contents(root) == {"a": b"2\r\n"}


def test_bad_calls_write_nothing_and_are_told_in_the_tools_terms(root, box, run):
    make(root, {"a": b"x x y\n"})
    cases = [
        (call("str_replace", "a", old_str="y", new_string="z"), "The only arguments"),
        (call("str_replace", "a", old_str="y", file_text="z"), "as new_str"),
        (call("str_replace", "a", old_str="y", new_str=0), "must be a string"),
        (call("str_replace", "a", old_str="x", new_str="z"), "to pick one."),
        (call("str_replace", "a", new_str="z"), "needs old_str"),
        (call("create", "b"), "needs file_text"),
        (call("insert", "a", insert_text="z"), "needs insert_line"),
        (call("view", "a", view_range=[1]), "view_range"),
        (call("undo_edit", "a"), "command must be"),
        (call("create", root.parent / "beside", file_text=""), "invalid_path"),
    ]
    for result, (_, words) in zip(run(box, *(each for each, _ in cases)), cases, strict=True):
        assert result["is_error"] and words in result["content"]
    assert contents(root) == {"a": b"x x y\n"}


def test_a_cut_view_says_which_range_goes_on(root, ws, run):
    make(root, {"a": b"line\n" * 1000})
    [result] = run(Toolbox(ws, max_bytes=1024), call("view", "a"))
    *shown, last = result["content"].split("\n")
    assert last.endswith(f"view_range=[{len(shown) + 1}, -1].]")


def test_the_rules_bind_it(root, ws, guarded, run):
    before = snapshot(root)
    results = run(
        guarded, call("view", "link"), call("str_replace", "treehold.toml", old_str="deny", new_str="allow")
    )
    assert [each["is_error"] and "permission_denied" in each["content"] for each in results] == [True] * 2
    [result] = run(Toolbox(ws, read_only=True), call("create", "b", file_text=""))
    assert result["content"] == "The files are read-only." and snapshot(root) == before


def test_an_image_reaches_the_model_as_one(box, run, picture):
    [result] = run(box, call("view", "a.png"))
    assert base64.b64decode(result["content"][1]["source"]["data"]) == picture


def test_a_guessed_encoding_is_named_without_advice_that_the_editor_cannot_follow(root, box, run):
    make(root, {"a": "Привет, мир! Это обычный текст на русском языке.\n".encode("cp1251")})
    viewed, edited = run(box, call("view", "a"), call("str_replace", "a", old_str="мир", new_str="друг"))
    assert viewed["content"].endswith("\n[Encoding: cp1251.]")
    assert edited["content"].endswith("\n[note: guessed_encoding: a was written as cp1251.]")
