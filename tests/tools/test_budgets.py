"""Every result holds its budget, and pages add up to the whole."""

import json
import random

import pytest

from treehold.tools import Toolbox

from support.tooling import ok, pages, within, write
from support.trees import make

SEEDS = range(5)


def text(rng, lines):
    widths = (rng.choice([0, 5, 5, 40, 40, 40, 1500]) for _ in range(lines))
    return "".join(
        "".join(rng.choices('ab "\\é漢😀\t', k=each)) + rng.choice(["\n", "\r\n"]) for each in widths
    )


def budget_of(rng):
    return rng.choice([1024, 1100, 1500, 4096, 20_000])


@pytest.mark.parametrize("seed", range(20))
def test_pages_of_a_file(root, ws, seed):
    rng, box = random.Random(seed), Toolbox(ws)
    whole, budget, read, where = "x" + text(rng, 30) + "end", budget_of(rng), "", {}
    make(root, {"f": whole.encode(rng.choice(["utf-8", "utf-16"]))})
    while (data := within(box, "read", budget, path="f", **where)).get("truncated"):
        assert data["content"]
        read += data["content"]
        where = (
            {"offset": data["next_offset"]} if "next_offset" in data else {"start_line": data["next_line"]}
        )
    assert read + data["content"] == whole


@pytest.mark.parametrize("seed", SEEDS)
def test_pages_of_listings_searches_and_diffs(root, ws, seed):
    rng, box = random.Random(seed), Toolbox(ws)
    files = {f"d{n % 4}/{n}{'é' * rng.randrange(12)}": text(rng, 3) + "needle\n" for n in range(25)}
    budget = budget_of(rng)
    applied = within(box, "apply", budget, edits=[write(*each) for each in files.items()])
    assert applied["statistics"]["added"] == 25
    assert all((root / path).read_bytes() == each.encode() for path, each in files.items())
    everything = sorted([*files, "d0", "d1", "d2", "d3"])
    assert sorted(pages(box, "glob", "paths", budget, pattern="*/*")) == sorted(files)
    assert (
        sorted(each["path"] for each in pages(box, "list", "entries", budget, recursive=True)) == everything
    )
    matches = pages(box, "search", "matches", budget, pattern="needle", context=rng.choice([0, 2, 500]))
    assert sorted(each["path"] for each in matches) == sorted(files)
    changes = pages(box, "diff", "changes", budget, step=applied["step"])
    assert [each["path"] for each in changes] == everything


@pytest.mark.parametrize("seed", SEEDS)
def test_pages_of_history_and_of_a_draft(ws, seed):
    rng, box = random.Random(seed), Toolbox(ws)
    steps = [ok(box, "apply", edits=write(f"f{n}", ""), label=text(rng, 2) + ".")["step"] for n in range(8)]
    listed = [each["id"] for each in pages(box, "history", "entries", 1024 + seed * 99)]
    assert [each for each in listed if each in steps] == steps[::-1]
    ok(box, "draft", action="begin")
    ok(box, "apply", edits=[write(f"new{n:02}", "x") for n in range(40)])
    assert len(pages(box, "draft", "paths", 1024, action="rebase")) == 40


@pytest.mark.parametrize("budget", [1024, 2048, 5000])
def test_errors_instructions_and_notices_hold_the_budget(root, ws, budget):
    names = [f"d/{'漢' * 30}{n}" for n in range(30)]
    make(root, dict.fromkeys(names, b"x") | {"e/AGENTS.md": "漢\n".encode() * 9000, "e/f": b"line\n" * 9000})
    box = Toolbox(ws, conversation=ws.conversation("c"))
    for name in names:
        ok(box, "read", path=name)
    make(root, dict.fromkeys(names, b"changed"))
    assert within(box, "read", budget, path="e/f")["content"]
    missing = {"op": "replace", "path": "e/f", "old": "lime\n" * 3000, "new": ""}
    for tool, arguments in (("read", {"path": "漢/" * 900}), ("apply", {"edits": [missing]})):
        result = box.call(f"workspace_{tool}", arguments | {"max_bytes": budget})
        assert result.is_error and len(json.dumps(result.data)) <= budget


def test_budgets_are_clamped(root, ws):
    make(root, {"f": b"0123456789\n" * 40_000})
    sizes = [
        len(json.dumps(Toolbox(ws).call("workspace_read", {"path": "f", "max_bytes": n}).text))
        for n in (1, None, 10**9)
    ]
    assert 500 < sizes[0] <= 1024 < 60_000 < sizes[1] <= 65_536 < 250_000 < sizes[2] <= 262_144


@pytest.mark.parametrize(("given", "longest"), [(None, 8192), (0, 0), (100, 100), (10**9, 65_536)])
def test_the_diff_of_one_file_is_bounded_and_counted(ws, given, longest):
    data = ok(
        Toolbox(ws), "apply", edits=write("f", "é123456\n" * 20_000), max_file_bytes=given, max_bytes=10**6
    )
    assert longest - 1 <= len(data["changes"][0].get("diff", "").encode()) <= longest
    assert (data["diffs_omitted"], data["statistics"]["lines_added"]) == (1, 20_000)


def test_glob_gives_a_thousand(root, ws):
    make(root, {f"f{n}": b"" for n in range(1001)})
    data = ok(Toolbox(ws), "glob", pattern="*")
    assert len(data["paths"]) == 1000 and data["truncated"]
