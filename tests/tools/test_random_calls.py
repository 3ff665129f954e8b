"""Whatever a model sends, it gets a bounded answer that names the cause, and a failure changes nothing."""

import json
import random

import pytest

from treehold.tools import Toolbox
from treehold.tools._definitions import OPERATIONS

from support.trees import Link, make, snapshot

STRINGS = [
    "",
    ".",
    "..",
    "/",
    "a",
    "d",
    "d/b",
    "l",
    "n",
    "*",
    "**",
    "[",
    "{",
    "(",
    "\0",
    "\ud800",
    "\n",
    "c1",
    "s1",
    "s1^",
]
STRINGS += [
    "x",
    "755",
    "-1",
    "null",
    "[]",
    "é" * 300,
    "a/" * 3000,
    "@@ -1 +1 @@",
    "\\1",
    "\x1b[31m",
    "9" * 30,
]
OTHERS = [None, True, -1, 1.5, float("nan"), 10**30, [], [[]], {}, {"a": 1}]


def value(rng, schema):
    if rng.random() < 0.04:
        return rng.choice(OTHERS + STRINGS)
    if schema["type"] == "object":
        names = [
            name for name in schema["properties"] if name in schema.get("required", ()) or rng.random() < 0.25
        ]
        return {name: value(rng, schema["properties"][name]) for name in names}
    if schema["type"] == "array":
        return [value(rng, schema["items"]) for _ in range(rng.randrange(1, 3))]
    return rng.choice(
        schema.get("enum")
        or {"string": STRINGS, "integer": [0, 1, 2, 5000, 2**59], "boolean": [True, False]}[schema["type"]]
    )


def edit(rng, schema):
    op = rng.choice(list(OPERATIONS))
    names = [name.rstrip("?") for name in OPERATIONS[op].split() if name[-1] != "?" or rng.random() < 0.3]
    return {"op": op} | {name: value(rng, schema["properties"][name]) for name in names}


@pytest.mark.parametrize("seed", range(3))
def test_random_calls(root, ws, seed):
    rng, box = random.Random(seed), Toolbox(ws, conversation=ws.conversation("c"), max_bytes=2000)
    make(root, {"a": b"x\n", "d/b": b"x\r\n", "l": Link("d")})
    schemas = {each["name"]: each["parameters"] for each in box.definitions()}
    for _ in range(300):
        name = rng.choice([*schemas, *["workspace_apply"] * 8])
        arguments, before = value(rng, schemas[name]), snapshot(root)
        if name == "workspace_apply":
            arguments = {"edits": [edit(rng, schemas[name]["properties"]["edits"]["items"])]}
        result = box.call(name, arguments)
        assert len(json.dumps(result.data).encode()) <= 262_144 and result.text.encode()
        if result.is_error:
            assert result.error["code"] != "io_error", (name, arguments)
            assert snapshot(root) == before
