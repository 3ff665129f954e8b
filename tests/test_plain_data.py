"""`to_dict()` on results, events and errors."""

import json

import pytest

import treehold
from treehold import Edit, NotFoundError

from support.processes import cli_json
from support.trees import make
from support.watching import next_event


def test_every_result_survives_json_unchanged(ws, root):
    make(root, {".gitignore": b"data/\n", "data/x": b"x", "binary": b"\0\xff"})
    checkpoint = ws.checkpoint()
    with ws.events(debounce=0) as events:
        applied = ws.apply([Edit.write_text("a", "x\n"), Edit.remove("absent")], on_error="continue")
        event = next_event(events)
    with pytest.raises(NotFoundError) as raised:
        ws.read("absent")
    draft = ws.begin("draft")
    draft.write_text("b", "y")
    results = [
        checkpoint, applied, event, raised.value, applied.step, applied[0], applied[0].hunks[0], draft.status(),
        ws.history()[-1], ws.diff(checkpoint), ws.status(), ws.sync(), ws.blame("a"), ws.read("binary"), ws.info("a"),
        ws.list("."), ws.glob("*"), ws.search("x"), ws.search("x", output="counts"), ws.storage(), ws.verify(),
        ws.compact(), treehold.stores()[0],
    ]  # fmt: skip
    for result in results:
        assert json.loads(json.dumps(result.to_dict())) == result.to_dict()
    assert applied.to_dict()["failures"][0]["error"]["code"] == "not_found"


def test_the_command_line_prints_the_same(ws, root):
    step = ws.write_text("a", "x\n").step
    checkpoint = ws.checkpoint()
    log = cli_json(root, "log")
    assert log["steps"] == [step.to_dict()]
    assert log["checkpoints"] == [checkpoint.to_dict()]
    assert cli_json(root, "diff", "--step", step.id) == ws.diff(step=step).to_dict()
    assert cli_json(root, "undo", "--dry-run") == ws.undo(dry_run=True).to_dict()
    assert cli_json(root, "grep", "x") == ws.search("x").to_dict()
    assert cli_json(root, "verify") == ws.verify().to_dict()
