"""An empty answer says how much was searched, and what to try."""

import json

import pytest

from treehold import Rule, Rules
from treehold.tools import Toolbox

from support.tooling import ok, within, write
from support.trees import make

FILES = {
    ".gitignore": b"build/\n",
    "README.md": b"Run it.\n",
    "build/out.js": b"generated\n",
    "logo.bin": bytes(range(256)),
    "src/a.py": b"def load(path):\n    pass\n",
    "src/deep/b.js": b"save\n",
}


@pytest.fixture
def box(root, ws):
    make(root, FILES)
    return Toolbox(ws)


@pytest.mark.parametrize(
    ("arguments", "searched", "advice"),
    [
        ({"pattern": "load|save"}, 4, "literal text. Pass regex=true"),
        ({"pattern": "this|that"}, 4, "literal text"),
        ({"pattern": r"load\|save", "regex": True}, 4, "Leave out the backslash"),
        ({"pattern": "load(path)", "regex": True}, 4, "regex=false"),
        ({"pattern": r":\s+pass", "regex": True}, 4, "multiline=true"),
        ({"pattern": "LOAD"}, 4, "ignore_case=true"),
        ({"pattern": "[^[:print:]]", "regex": True}, 4, "reaches beyond ASCII"),
        ({"pattern": "generated"}, 4, "ignored=true. That finds build/out.js"),
        ({"pattern": "generated", "path": "build"}, 0, "ignored=true"),
        ({"pattern": "load", "include": "*.py"}, 0, "include selected no file"),
        ({"pattern": "load", "include": "*.py"}, 0, 'include=["**/*.py"]'),
        ({"pattern": "absent", "include": "*.py"}, 0, 'include=["**/*.py"]'),
        ({"pattern": "load", "include": "*.{md,py}"}, 1, 'include=["**/*.{md,py}"]'),
        ({"pattern": "load", "include": "*.js,*.py"}, 0, 'include=["**/*.js", "**/*.py"]'),
        ({"pattern": "load", "include": "py"}, 0, 'include=["**/*.py"]'),
        ({"pattern": "load", "include": "src"}, 0, 'include=["**/src/**"]'),
        ({"pattern": "load", "include": "src/*.py", "path": "src"}, 0, 'include=["*.py"]'),
        ({"pattern": "load", "include": "!*.js"}, 0, 'exclude=["**/*.js"]'),
        ({"pattern": "load", "exclude": ["*", "!*.py"]}, 0, 'include=["**/*.py"] and exclude=[]'),
        ({"pattern": "load", "exclude": "src"}, 2, "exclude left out every match"),
    ],
)
def test_an_empty_search_names_the_likely_cause(box, arguments, searched, advice):
    result = box.call("workspace_search", arguments)
    assert result.data["matches"] == []
    assert result.data["files_searched"] == searched
    assert f"{searched} file" in result.text
    assert advice in " ".join(result.data["hints"])
    assert advice in result.text


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"pattern": "*.py"}, 'pattern="**/*.py"'),
        ({"pattern": "deep/*.js"}, 'pattern="**/deep/*.js"'),
        ({"pattern": "readme.md"}, "another case. Use the case of the name. That finds README.md"),
        ({"pattern": r".*\.py$"}, 'not a regex. Write pattern="**/*.py"'),
        ({"pattern": "READ"}, 'pattern="**/*READ*"'),
        ({"pattern": "**/out.js"}, "ignored=true"),
        ({"pattern": "!*.py"}, 'exclude=["**/*.py"]'),
    ],
)
def test_an_empty_glob_names_the_likely_cause(box, arguments, advice):
    data = ok(box, "glob", **arguments)
    assert data["paths"] == []
    assert data["files_searched"] == 5
    assert advice in data["hints"][0]


@pytest.mark.parametrize(
    ("arguments", "searched"),
    [({}, 4), ({"path": "src/a.py"}, 1), ({"include": "src/"}, 2), ({"at": "start"}, 4)],
)
def test_a_real_absence_has_a_count_and_no_hint(ws, box, arguments, searched):
    ws.checkpoint("start")
    data = ok(box, "search", pattern="absent", **arguments)
    assert data["files_searched"] == searched
    assert "hints" not in data


def test_the_explanation_shows_nothing_that_the_rules_hide(ws, box):
    bound = Toolbox(ws.acting(authorizer=Rules([Rule("deny", "read", "src")], default="allow")))
    data = ok(bound, "search", pattern="LOAD")
    assert data["files_searched"] == 2
    assert "hints" not in data


def test_an_exclude_that_stops_at_the_top_is_pointed_out(box):
    assert 'exclude=["**/*.js"]' in ok(box, "search", pattern="save", exclude="*.js")["hints"][0]
    assert 'exclude=["**/deep/"]' in ok(box, "glob", pattern="**/*.js", exclude="deep/")["hints"][0]
    assert "hints" not in ok(box, "search", pattern="load", exclude="*.js")
    edit = {"op": "replace_across", "pattern": "save", "replacement": "x", "exclude": "*.js"}
    assert "did not leave out src/deep/b.js" in ok(box, "apply", edits=edit)["hints"][0]


@pytest.mark.parametrize("in_draft", [False, True])
def test_a_replacement_that_matches_nothing_in_a_batch_says_so(root, box, in_draft):
    if in_draft:
        ok(box, "draft", action="begin")
    edits = [
        write("new", "fresh"),
        {"op": "replace_across", "pattern": "load|save", "replacement": "x"},
        {"op": "replace_across", "pattern": "fresh", "replacement": "stale"},
    ]
    result = box.call("workspace_apply", {"edits": edits})
    assert "edit 2: replace_across matched nothing" in result.text
    assert "regex=true" in result.text
    assert "edit 3" not in result.text


def test_a_skipped_binary_is_named_once(root, box):
    assert "logo.bin" in box.call("workspace_search", {"pattern": "load"}).text
    make(root, {"other.bin": bytes(range(256))})
    assert {"reason": "binary", "count": 2, "paths": ["other.bin"]} in ok(box, "search", pattern="no")[
        "skipped"
    ]
    edit = {"op": "replace_across", "pattern": "load", "replacement": "x"}
    for result in (
        box.call("workspace_search", {"pattern": "load"}),
        box.call("workspace_apply", {"edits": edit}),
    ):
        assert ".bin" not in result.text + json.dumps(result.data)


def test_hints_hold_the_smallest_budget(box):
    assert within(
        box, "search", 1024, pattern="load", include=["*.py", *(f"{'漢' * 50}{n}" for n in range(9))]
    )
    edits = [{"op": "replace_across", "pattern": f"a|{n}", "replacement": ""} for n in range(30)]
    assert within(box, "apply", 1024, edits=edits)["hints"][-1].endswith("more]")


@pytest.mark.parametrize(
    ("include", "advice"),
    [
        (["*.py"], "left out a match in src/a.py"),
        (["*.py", "**/*.js"], 'include=["**/*.py", "**/*.js"]'),
        (["**/*.py", "!a.py"], 'exclude=["**/a.py"]'),
    ],
)
def test_a_partial_answer_says_what_its_include_missed(root, box, include, advice):
    make(root, {"setup.py": b"load\n"})
    assert advice in box.call("workspace_search", {"pattern": "load", "include": include}).text
    edit = {"op": "replace_across", "pattern": "load", "replacement": "fetch", "include": include}
    assert advice in box.call("workspace_apply", {"edits": [edit]}).text


def test_an_include_that_missed_nothing_gets_no_hint(box):
    assert "hints" not in ok(box, "search", pattern="Run", include=["*.md"])
