"""Notebooks, images and very long lines, and the warning for an edit that breaks a file's syntax."""

import json

import pytest

from treehold.tools import Toolbox

from support.notebooks import SALES, as_jupyter_saves, sources
from support.tooling import code, ok, replace, within, write
from support.trees import make

VIEW = """\
[cell 1: markdown]
# Café sales

![logo](attachment:logo.png)
[cell 2: code]
n = 3
for name in ["a", "b"]:
    total = n * 2
print(n)
[output]
3
[cell 3: code]
plot(total)
[output]
<Figure size 640x480 with 1 Axes>
[not shown: image/png]
   total
0      6
[not shown: text/html]
[cell 4: code]
for step in range(40):
    log(step)
1 / 0
[output]
step 0
step 1
step 2
step 3
step 4
step 5
[33 more lines]
step 39
ZeroDivisionError    Traceback (most recent call last)
Cell In[3], line 3
----> 3 1 / 0

ZeroDivisionError: division by zero
[cell 5: code]
"""


@pytest.fixture
def box(root, ws):
    make(root, {"n.ipynb": SALES})
    return Toolbox(ws)


def cell(number, **fields):
    return {"op": "edit_cell", "path": "n.ipynb", "cell": number, **fields}


def test_a_notebook_reads_as_cells_with_short_outputs(box):
    result = box.call("workspace_read", {"path": "n.ipynb"})
    assert result.data["content"] == VIEW
    assert result.text.startswith(VIEW + "[A notebook of 5 cells.")
    assert ok(box, "read", path="n.ipynb", raw=True)["content"].encode() == SALES


def test_the_pages_of_a_notebook_add_up(box):
    first = within(box, "read", 1024, path="n.ipynb", end_line=12)
    assert first["content"] + within(box, "read", 1024, path="n.ipynb", start_line=13)["content"] == VIEW


@pytest.mark.parametrize("data", [SALES[:300], b"[]", b'{"cells": [1]}'], ids=["cut", "array", "no cell"])
def test_a_broken_notebook_reads_as_text(root, box, data):
    make(root, {"n.ipynb": data})
    assert ok(box, "read", path="n.ipynb")["content"].encode() == data


def test_odd_outputs_are_read(root, box):
    outputs = [
        1,
        {"data": {}},
        {"text": "1%\r50%\r100%\n\ud800" + "x" * 900},
        {"output_type": "error", "ename": "E"},
    ]
    content = {"cells": [{"cell_type": "code", "source": "", "outputs": outputs}]}
    make(root, {"n.ipynb": json.dumps(content).encode()})
    lines = ok(box, "read", path="n.ipynb")["content"].splitlines()
    assert lines[2] == "100%"
    assert lines[3].endswith("x [cut]")


def test_cells_are_replaced_inserted_and_deleted(root, box):
    edits = [
        cell(5, action="delete"),
        cell(2, text="n = 4"),
        cell(0, action="insert", text="#", cell_type="raw"),
    ]
    assert "hints" not in ok(box, "apply", edits=edits)
    assert [source[:5] for source in sources(root / "n.ipynb")] == ["#", "# Caf", "n = 4", "plot(", "for s"]
    assert (
        "moved the cells" in ok(box, "apply", edits=[cell(1, action="delete"), cell(2, text="")])["hints"][0]
    )
    assert "edit 2: edit_cell needs text" in box.call("workspace_apply", {"edits": [edits[0], cell(1)]}).text


@pytest.mark.parametrize(
    ("old", "new"),
    [("print(n)", 'print("n", n)'), ('"b"]:\n    total', '"c"]:\n    t'), ("n = 3", r"n = '\n'")],
)
def test_a_replacement_in_a_notebook_edits_the_cell_s_source(root, box, old, new):
    ok(box, "apply", edits=replace("n.ipynb", old, new))
    expected = json.loads(SALES)
    source = "".join(expected["cells"][1]["source"])
    expected["cells"][1]["source"] = source.replace(old, new).splitlines(True)
    assert (root / "n.ipynb").read_bytes() == as_jupyter_saves(expected)


def test_a_replacement_in_a_notebook_must_be_unique_among_its_cells(root, box):
    assert "cells 2, 3" in box.call("workspace_apply", {"edits": replace("n.ipynb", "total", "sum")}).text
    assert code(box, "apply", edits=replace("n.ipynb", "absent", "")) == "no_match"
    ok(box, "apply", edits=replace("n.ipynb", "total", "sum") | {"all": True})
    assert sources(root / "n.ipynb")[2] == "plot(sum)"
    assert b"   total" in (root / "n.ipynb").read_bytes()


def test_a_notebook_s_json_can_still_be_edited(root, box):
    ok(box, "apply", edits=replace("n.ipynb", '"version": "3.11.7"', '"version": "3.12.0"'))
    assert (root / "n.ipynb").read_bytes() == SALES.replace(b"3.11.7", b"3.12.0")


def test_the_view_of_a_notebook_is_not_written_back(box):
    assert (
        code(box, "apply", edits=write("n.ipynb", ok(box, "read", path="n.ipynb")["content"]))
        == "invalid_arguments"
    )


def test_every_file_that_an_edit_breaks_gets_a_warning(root, box):
    make(root, {"a.json": b'{"n": "n"}', "b.toml": b"n = 1\n", "c.py": b"n = 1\n", "d.txt": b"n"})
    edit = {"op": "replace_across", "pattern": r"\bn\b", "replacement": '"', "regex": True}
    for dry_run in (True, False):
        result = box.call("workspace_apply", {"edits": edit, "dry_run": dry_run})
        assert [each.split()[0] for each in result.data["warnings"]] == [
            "a.json",
            "b.toml",
            "c.py",
            "n.ipynb",
        ]
        assert "[warning: a.json was valid, and is now not valid JSON" in result.text
    assert "warnings" not in ok(box, "apply", edits=replace("c.py", "1", "2"))


def test_a_batch_says_which_of_it_was_too_large_to_check(root, box):
    make(root, {f"{name}.py": b"x = 1 #" + b" " * 900_000 for name in "abc"})
    data = ok(
        box,
        "apply",
        edits={"op": "replace_across", "pattern": "x = 1", "replacement": "x = 2"},
        max_file_bytes=0,
    )
    assert "1 changed files was not checked" in data["warnings"][0]


def test_an_image_has_a_budget_of_its_own(root, ws, box):
    screenshot = b"\x89PNG\r\n\x1a\n" + bytes(1_500_000)
    make(root, {"shot.png": screenshot})
    assert box.call("workspace_read", {"path": "shot.png", "max_bytes": 1024}).image.data == screenshot
    assert code(Toolbox(ws, max_image_bytes=1_000_000), "read", path="shot.png") == "limit_exceeded"


def test_a_very_long_line_is_clipped_and_the_rest_can_be_read(root, box):
    long_line = "é" * 2000 + "x" * 30_000
    make(root, {"f": f"first\r\n{long_line}\r\nlast\r\n".encode()})
    result = box.call("workspace_read", {"path": "f"})
    assert len(result.text) < 2200
    assert result.text.endswith("\n3\tlast")
    (clipped,) = result.data["clipped_lines"]
    assert f"30000 more characters: read this line alone, or from offset={clipped['offset']}" in result.text
    assert ok(box, "read", path="f", offset=clipped["offset"])["content"] == "x" * 30_000 + "\r\nlast\r\n"
    assert ok(box, "read", path="f", start_line=2, end_line=2)["content"] == long_line + "\r\n"
    assert long_line in ok(box, "read", path="f", raw=True)["content"]
    assert code(box, "apply", edits=write("f", result.data["content"])) == "invalid_arguments"


def test_a_file_of_one_long_line_is_read_in_pages(root, box):
    make(root, {"f": b"x" * 50_000})
    data = ok(box, "read", path="f")
    assert len(data["content"]) == 2000
    assert data["content"] + ok(box, "read", path="f", offset=data["next_offset"])["content"] == "x" * 50_000


def test_an_offset_that_looks_like_a_line_number_gets_a_hint(root, box):
    make(root, {"f": b"line\n" * 5000})
    assert "start_line=120" in box.call("workspace_read", {"path": "f", "offset": 120}).text
    page = ok(box, "read", path="f", offset=0, max_bytes=1024)
    assert "hints" not in page
    assert "hints" not in ok(box, "read", path="f", offset=page["next_offset"])
    assert "hints" not in ok(box, "read", path="f", offset=20_000)
