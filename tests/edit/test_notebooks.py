import json
import random

import pytest

from treehold import Approvals, InvalidArgumentError, Rule, Rules

from support.notebooks import SALES, as_jupyter_saves, sources
from support.trees import make

TEXTS = ["", "x", 'print("é\\n")\n', "a\n\n\tb 😀", "a\r\nb", '], "source": [', "a\u2028b"]
LAYOUTS = {
    "jupyter": as_jupyter_saves,
    "crlf": lambda content: as_jupyter_saves(content).replace(b"\n", b"\r\n"),
    "bom": lambda content: b"\xef\xbb\xbf" + as_jupyter_saves(content),
    "two spaces": lambda content: json.dumps(content, indent=2, sort_keys=True, ensure_ascii=False).encode(),
}


def test_the_model_of_jupyter_s_layout_is_right():
    assert as_jupyter_saves(json.loads(SALES)) == SALES


@pytest.mark.parametrize("layout", LAYOUTS)
def test_edited_cells_are_saved_as_the_notebook_s_own_program_would(root, ws, layout):
    rng = random.Random(layout)
    content = json.loads(SALES)
    cells = content["cells"]
    make(root, {"n.ipynb": LAYOUTS[layout](content)})
    for action in ["replace", "insert"] * 5 + ["delete"] * 10 + ["insert", "replace"] * 3:
        text = rng.choice(TEXTS)
        number = rng.randint(0 if action == "insert" else 1, len(cells))
        ws.edit_cell("n.ipynb", number, None if action == "delete" else text, action=action)
        saved = (root / "n.ipynb").read_bytes()
        if action == "delete":
            del cells[number - 1]
        elif action == "replace":
            cells[number - 1]["source"] = text.splitlines(True)
        else:
            id = json.loads(saved)["cells"][number]["id"]
            assert id not in [cell["id"] for cell in cells]
            empty = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
            cells.insert(number, empty | {"id": id, "source": text.splitlines(True)})
        assert saved == LAYOUTS[layout](content)


def test_unusual_json_outside_the_source_keeps_its_bytes(root, ws):
    before = rb'{"nbformat":4,"x":[1.50,1e3,"\u00e9\/"],"cells":[{"source":"a","cell_type":"raw"} ]}'
    make(root, {"n.ipynb": before})
    ws.edit_cell("n.ipynb", 1, "b\nc")
    assert (root / "n.ipynb").read_bytes() == before.replace(b'"a"', rb'"b\nc"')
    ws.edit_cell("n.ipynb", 1, "d", action="insert", cell_type="markdown")
    added = json.loads((root / "n.ipynb").read_bytes())["cells"][1]
    assert added == {"cell_type": "markdown", "metadata": {}, "source": ["d"]}


def test_a_cell_of_another_type_has_only_the_keys_of_that_type(root, ws):
    make(root, {"n.ipynb": SALES})
    ws.edit_cell("n.ipynb", 1, "x", cell_type="code")
    ws.edit_cell("n.ipynb", 3, "y", cell_type="markdown")
    cells = json.loads((root / "n.ipynb").read_bytes())["cells"]
    assert cells[0].keys() == {"cell_type", "execution_count", "id", "metadata", "outputs", "source"}
    old = json.loads(SALES)["cells"][2]
    assert cells[2] == {
        "cell_type": "markdown",
        "id": old["id"],
        "metadata": old["metadata"],
        "source": ["y"],
    }


def test_a_new_cell_needs_only_one_approval(root, ws):
    make(root, {"n.ipynb": SALES})
    questions = []
    ask = Approvals(lambda question: questions.append(question) or len(questions) == 1)
    asking = ws.acting(authorizer=Rules([Rule("ask", "write", "**")], default="allow", ask=ask))
    asking.edit_cell("n.ipynb", 0, "first", action="insert")
    assert sources(root / "n.ipynb")[0] == "first"


@pytest.mark.parametrize(
    ("data", "arguments", "words"),
    [
        (SALES, {"cell": 0, "text": "x"}, "count from 1"),
        (SALES, {"cell": 6, "text": "x", "action": "insert"}, "there are 5"),
        (SALES, {"cell": 1}, "needs text"),
        (SALES, {"cell": "1", "text": "x"}, "cell cannot be"),
        (SALES, {"cell": 1, "text": "x", "action": "delete"}, "takes no text"),
        (SALES, {"cell": 1, "text": "x", "action": "swap"}, "action must be"),
        (SALES, {"cell": 1, "text": "x", "cell_type": "python"}, "cell_type must be"),
        (SALES[:-9], {"cell": 1, "text": "x"}, "not a Jupyter notebook"),
        (b'{"nbformat": 3, "worksheets": []}', {"cell": 1, "text": "x"}, "not a Jupyter notebook"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', {"cell": 1, "text": "x"}, "not a Jupyter"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_edit_names_its_cause_and_writes_nothing(root, ws, data, arguments, words):
    make(root, {"n.ipynb": data})
    with pytest.raises(InvalidArgumentError, match=words):
        ws.edit_cell("n.ipynb", **arguments)
    assert (root / "n.ipynb").read_bytes() == data
