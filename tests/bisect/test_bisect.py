"""`bisect`, `run --at` and `begin(at=)`."""

import json
import sys

import pytest

from treehold import AmbiguousMatchError, NoMatchError, UnavailableError

from support.processes import cli
from support.trees import contents, make, sh, snapshot


def step(ws, script):
    with ws.record(author="agent", label=script, protect=True) as recorded:
        sh(ws.root, script)
    return recorded


def is_unbroken(draft):
    return not draft.exists("broken")


def last_json(done):
    return json.loads(done.stdout.splitlines()[-1])


def test_every_position_is_found_in_few_checks(ws):
    ws.checkpoint()
    for number in range(1, 10):
        ws.write_text(f"dir/{number}", "")
    for number in range(1, 10):
        found = ws.bisect(lambda draft, number=number: not draft.exists(f"dir/{number}"))
        assert found.step.id == f"s{number}"
        assert found.checks <= 5


def test_one_checkout_is_reused_and_nothing_else_is_touched(root, ws):
    for script in ("echo 1 > a", "mkdir d; echo 1 > d/x", "touch broken", "rm -r d; echo 1 > d"):
        step(ws, script)
    before = snapshot(root)
    directories = set()

    def check(draft):
        with draft.checkout() as directory:
            directories.add(directory)
            assert not (directory / "litter").exists()
            (directory / "litter").touch()
            return not (directory / "broken").exists()

    found = ws.bisect(check)
    assert (found.step.id, found.after) == ("s3", "s2")
    assert [change.path for change in found.changes] == ["broken"]
    assert len(directories) == 1
    assert snapshot(root) == before
    assert len(ws.steps()) == 4
    assert not ws.transactions()


def test_an_undone_step_is_not_blamed(ws):
    step(ws, "touch a")
    undone = step(ws, "touch broken")
    for name in "bcd":
        step(ws, f"touch {name}")
    ws.undo(undone)
    culprit = step(ws, "touch broken")
    assert ws.bisect(is_unbroken).step == culprit


def test_a_compacted_step_is_not_taken_for_an_outside_change(ws):
    ws.checkpoint("start")
    step(ws, "touch broken")
    step(ws, "touch a")
    ws.compact(keep_steps=1, keep_days=0)
    found = ws.bisect(is_unbroken, good="start")
    assert (found.step, found.outside) == (None, False)


def test_skipped_states_are_passed_over_or_named(ws):
    for name in ("a", "b", "c", "broken", "d"):
        step(ws, f"touch {name}")

    def skipping(first, until):
        return lambda draft: None if draft.exists(first) and not draft.exists(until) else is_unbroken(draft)

    assert ws.bisect(skipping("a", "c")).step.id == "s4"
    with pytest.raises(AmbiguousMatchError, match=r"one of: s3, s4\."):
        ws.bisect(skipping("c", "broken"))


def test_a_search_with_no_answer_says_why(ws):
    with pytest.raises(NoMatchError, match="nothing to bisect"):
        ws.bisect(is_unbroken)
    step(ws, "touch a")
    with pytest.raises(NoMatchError, match="passes on the tree as it is now"):
        ws.bisect(is_unbroken)
    with pytest.raises(NoMatchError, match="fails already"):
        ws.bisect(lambda draft: False)
    with pytest.raises(NoMatchError, match="failed nowhere"):
        ws.bisect(lambda draft: None)
    with pytest.raises(UnavailableError, match="compacted"):
        ws.bisect(lambda draft: not ws.compact())


def test_a_draft_at_a_partial_revision_is_whole_and_commits_only_its_own_edits(root, ws):
    make(root, {"a": b"0", "unseen/file": b"u"})
    ws.write_text("a", "1")
    ws.write_text("a", "2")
    ws.write_text("later", "x")
    draft = ws.begin(at="s1")
    with draft.checkout() as directory:
        assert contents(directory) == {"a": b"1", "unseen/file": b"u"}
    draft.write_text("new", "n")
    draft.commit()
    assert contents(root) == {"a": b"2", "unseen/file": b"u", "later": b"x", "new": b"n"}


def test_the_command_finds_a_step_by_exit_statuses(root, ws):
    make(root, {".gitignore": b"__pycache__\n", "value.py": b"N = 0\n"})
    for number in range(1, 5):
        step(ws, f"echo 'N = {number}' > value.py")
    script = "import value; raise SystemExit({0: 0, 1: 125, 2: 0}.get(value.N, 7))"
    printed = last_json(cli(root, "bisect", "--json", "--", sys.executable, "-c", script))
    assert (printed["step"], printed["outside"]) == ("s3", False)
    assert b"exited with 200" in cli(root, "bisect", "--", "sh", "-c", "exit 200", status=1).stderr


def test_the_command_says_when_an_outside_change_is_the_cause(root, ws):
    step(ws, "touch a")
    (root / "broken").touch()
    step(ws, "touch b")
    done = cli(root, "bisect", "--good", "s1", "--", "test", "!", "-e", "broken")
    assert b"an outside change" in done.stdout
    assert b"broken" in done.stdout


def test_run_at_throws_away_what_the_command_does(root, ws):
    step(ws, "mkdir sub; echo 1 > sub/a")
    step(ws, "echo 2 > sub/a")
    before = snapshot(root)
    done = cli(root / "sub", "run", "--json", "--at", "s1", "--", "sh", "-c", "cat a; rm a; exit 4", status=4)
    assert done.stdout.startswith(b"1\n")
    assert last_json(done) == {"at": "s1", "status": 4}
    assert snapshot(root) == before
    assert len(ws.steps()) == 2
    assert not ws.transactions()
    cli(root, "run", "--at", "s1", "--draft", "x", "--", "true", status=2)
