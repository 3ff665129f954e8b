import json

import jsonschema
import pytest

from treehold import Edit, TreeholdError
from treehold.tools import Toolbox


@pytest.mark.parametrize("provider", [None, "mcp", "anthropic", "openai", "gemini"])
def test_all_definitions_together_are_small_and_valid(ws, provider):
    definitions = Toolbox(ws).definitions(provider)
    assert len(definitions) == 11 and len(json.dumps(definitions)) < 10_000
    for each in definitions:
        schema = each.get("parameters") or each.get("inputSchema") or each["input_schema"]
        jsonschema.Draft202012Validator.check_schema(schema)
        assert not any(word in json.dumps(schema) for word in ("$ref", "anyOf", "oneOf", "allOf"))


def test_openai_s_strict_check_changes_nothing(ws):
    from agents.strict_schema import ensure_strict_json_schema

    for each in Toolbox(ws).definitions("openai"):
        assert ensure_strict_json_schema(json.loads(json.dumps(each["parameters"]))) == each["parameters"]


def test_chat_completions_takes_the_same_functions_one_level_down(ws):
    from openai.types.chat import ChatCompletionFunctionToolParam
    from pydantic import TypeAdapter

    definitions = Toolbox(ws).definitions("openai-chat")
    assert len(json.dumps(definitions)) < 10_000
    for each, flat in zip(definitions, Toolbox(ws).definitions("openai"), strict=True):
        assert TypeAdapter(ChatCompletionFunctionToolParam).validate_python(each) == each
        assert each["function"] | {"type": each["type"]} == flat


def test_the_descriptions_name_the_regex_dialect(ws):
    named = [each["name"] for each in Toolbox(ws).definitions() if "ripgrep" in each["description"]]
    assert named == ["workspace_search", "workspace_apply"]


def test_gemini_s_types_take_them(ws):
    from google.genai.types import FunctionDeclaration

    for each in Toolbox(ws).definitions("gemini"):
        declared = FunctionDeclaration.model_validate(each)
        assert declared.parameters.properties.keys() == each["parameters"]["properties"].keys()


def test_anthropic_s_types_take_them(ws):
    from anthropic.types import ToolParam
    from pydantic import TypeAdapter

    for each in Toolbox(ws).definitions("anthropic"):
        assert TypeAdapter(ToolParam).validate_python(each).keys() == each.keys()


def test_operations_are_named_as_on_edit(ws):
    apply = next(each for each in Toolbox(ws).definitions() if each["name"] == "workspace_apply")
    operations = apply["parameters"]["properties"]["edits"]["items"]["properties"]["op"]["enum"]
    assert len(operations) > 10 and all(callable(getattr(Edit, each)) for each in operations)


def test_a_read_only_toolbox_offers_only_those_that_read(ws):
    box = Toolbox(ws, read_only=True)
    names = [each["name"].removeprefix("workspace_") for each in box.definitions()]
    assert names == ["read", "list", "glob", "search", "diff", "history"]
    assert box.call("workspace_apply", {"edits": []}).error["code"] == "unknown_tool"


def test_an_unknown_provider(ws):
    with pytest.raises(TreeholdError, match="anthropic"):
        Toolbox(ws).definitions("other")
