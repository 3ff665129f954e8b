import asyncio
import base64
import json

from agents import Agent, RunConfig, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

from treehold.integrations.openai_agents import apply_patch_tool, function_tools
from treehold.tools import Toolbox

from support.tooling import replace
from support.trees import contents, make, snapshot

set_tracing_disabled(True)


def run(box, *calls):
    """A string is the body of a patch. Gives the outputs that are sent back to the model."""

    def item(number, call):
        if isinstance(call, tuple):
            return function_call(*call, call_id=f"c{number}")
        text = f"*** Begin Patch\n{call}*** End Patch\n"
        return ResponseCustomToolCall(
            type="custom_tool_call", name="apply_patch", call_id=f"c{number}", input=text
        )

    model = ScriptedModel([*([item(*each)] for each in enumerate(calls)), [assistant_message("done")]])
    agent = Agent("coder", model=model, tools=[*function_tools(box), apply_patch_tool(box)])
    result = asyncio.run(Runner.run(agent, "go", run_config=RunConfig(tracing_disabled=True)))
    return [each["output"] for each in result.to_input_list() if "output" in each]


def update(path, old, new):
    return f"*** Update File: {path}\n@@\n-{old}\n+{new}\n"


def test_a_patch_of_several_files_is_one_step(root, ws, box):
    make(root, {"a": b"one\n", "b": b"two\n", "c": b""})
    before = snapshot(root)
    moved = "*** Update File: b\n*** Move to: d/b\n@@\n-two\n+2\n"
    [output] = run(box, update("a", "one", "1") + moved + "*** Delete File: c\n*** Add File: e\n+new\n")
    assert output.startswith("Applied") and contents(root) == {"a": b"1\n", "d/b": b"2\n", "e": b"new\n"}
    ws.undo()
    assert snapshot(root) == before


def test_a_patch_whose_second_file_fails_changes_nothing(root, box):
    make(root, {"a": b"one\n", "b": b"two\n"})
    before, first = snapshot(root), update("a", "one", "1")
    seconds = [
        update("b", "absent", "2"),
        update("missing", "two", "2"),
        "*** Add File: b\n+over it\n",
        "*** Update File: a\n*** Move to: b\n@@\n-1\n+one\n",
        "*** Add File: ../beside\n+x\n",
    ]
    outputs = run(box, *(first + each for each in seconds))
    assert [each[:5] for each in outputs] == ["Error"] * 5 and snapshot(root) == before


def test_a_patch_keeps_each_files_form(root, box, encoded):
    run(box, "".join(update(name, "old", "new\n+more") for name in encoded))
    assert contents(root) == encoded


def test_a_strict_call_with_its_nulls_keeps_each_files_form(root, box, encoded):
    [schema] = [each.params_json_schema for each in function_tools(box) if each.name == "workspace_apply"]
    nulls = dict.fromkeys(schema["properties"]["edits"]["items"]["required"])
    edits = [nulls | replace(name, "old\n", "new\nmore\n") for name in encoded]
    run(box, ("workspace_apply", dict.fromkeys(schema["required"]) | {"edits": edits}))
    assert contents(root) == encoded and all(each.strict_json_schema for each in function_tools(box))


def test_arguments_that_are_cut_short_write_nothing(root, box):
    whole = json.dumps({"edits": [{"op": "write_text", "path": "a", "text": "text"}]})
    [output] = run(box, ("workspace_apply", whole[:-6]))
    assert "invalid_arguments" in output and contents(root) == {}


def test_the_rules_bind_both_kinds_of_tool(root, guarded):
    before = snapshot(root)
    outputs = run(
        guarded,
        ("workspace_read", {"path": "link"}),
        update("a.txt", "KEY=public", "x") + "*** Delete File: treehold.toml\n",
        update(".env", "KEY=guess", "x"),
    )
    assert ["permission_denied" in each for each in outputs] == [True] * 3 and snapshot(root) == before


def test_a_read_only_toolbox_takes_no_patch(root, ws):
    [output] = run(Toolbox(ws, read_only=True), "*** Add File: a\n+x\n")
    assert output.startswith("Error") and contents(root) == {}


def test_an_image_reaches_the_model_as_one(box, picture):
    [[_, image]] = run(box, ("workspace_read", {"path": "a.png"}))
    assert image["type"] == "input_image"
    assert image["image_url"] == "data:image/png;base64," + base64.b64encode(picture).decode()


def test_a_patch_names_a_guessed_encoding_without_advice_that_it_cannot_follow(root, box):
    line = "Привет, мир! Это обычный текст на русском языке."
    make(root, {"a": f"{line}\n".encode("cp1251")})
    [output] = run(box, update("a", line, "Привет, друг!"))
    assert output.endswith("\n[note: guessed_encoding: a was written as cp1251.]")
