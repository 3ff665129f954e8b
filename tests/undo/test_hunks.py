"""Hunks, and undoing only some of them."""

import os
import random

import pytest

from treehold import ConflictError, InvalidArgumentError, NotFoundError, Workspace

from support.processes import cli, cli_json
from support.trees import contents, git, make, snapshot

SEEDS = int(os.environ.get("SEEDS", 40))
FORMS = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1251", "\n"), ("shift_jis", "\r\n")]


def numbered(count, **replaced):
    """Return lines that hold their own numbers, except for those given as `l7="text"`."""
    return "".join(f"{replaced.get(f'l{number}', number)}\n" for number in range(1, count + 1))


def edit_in_a_step(ws, root, files):
    with ws.record() as step:
        make(root, {path: text.encode() for path, text in files.items()})
    return step


def step_now(ws, step):
    return next(other for other in ws.steps() if other.id == step.id)


@pytest.fixture
def step(ws, root):
    """A step with three hunks in one file, of which the first can be split."""
    make(root, {"a": numbered(40).encode()})
    return edit_in_a_step(ws, root, {"a": numbered(40, l2="two", l4="four", l20="twenty", l40="forty")})


def test_hunks_are_those_of_git(root, tmp_path, step):
    (tmp_path / "old").write_text(numbered(40))
    diff = git(tmp_path, "diff", "--no-index", "old", root / "a", check=False).stdout.decode()
    hunks = step.changes[0].hunks
    assert "".join(hunk.text for hunk in hunks) == diff[diff.index("@@") :]
    assert [(hunk.old_start, hunk.old_lines, hunk.new_start, hunk.new_lines) for hunk in hunks] == [
        (1, 7, 1, 7),
        (17, 7, 17, 7),
        (37, 4, 37, 4),
    ]


def test_a_piece_of_a_hunk_has_no_changed_line_as_context(step):
    assert [piece.text for piece in step.hunks[0].split()] == [
        "@@ -1,3 +1,3 @@\n 1\n-2\n+two\n 3\n",
        "@@ -3,5 +3,5 @@\n 3\n-4\n+four\n 5\n 6\n 7\n",
    ]


def test_a_hunk_is_taken_back_by_another_process_and_later_edits_are_kept(ws, root, step):
    (root / "a").write_text("new\n" + (root / "a").read_text())
    cli(root, "undo", "--hunk", step.hunks[1].id)
    assert (root / "a").read_text() == "new\n" + numbered(40, l2="two", l4="four", l40="forty")
    now = step_now(ws, step)
    assert (now.partly_undone, now.undone) == (True, False)
    assert now.hunks == (step.hunks[0], step.hunks[2])


def test_undoing_a_hunk_can_be_redone(ws, root, step):
    after = contents(root)
    ws.undo(step, hunks=step.hunks[1])
    ws.redo()
    assert contents(root) == after
    assert not step_now(ws, step).partly_undone
    ws.undo()
    assert (root / "a").read_text() == numbered(40)


def test_the_rest_is_undone_although_the_rejected_lines_were_rewritten(ws, root, step):
    ws.undo(step, hunks=step.hunks[1])
    (root / "a").write_text(numbered(40, l2="two", l4="four", l20="mine", l40="forty"))
    ws.undo()
    assert (root / "a").read_text() == numbered(40, l20="mine")
    assert step_now(ws, step).undone


def test_a_hunk_that_is_taken_back_already_changes_nothing(ws, step):
    ws.undo(step, hunks=step.hunks[0])
    assert ws.undo(step, hunks=step.hunks[0].split()[1]).reverted == ()


def test_a_hunk_that_conflicts_writes_nothing_and_stays_in_effect(ws, root, step):
    text = numbered(40, l2="two", l4="four", l20="mine", l40="forty")
    (root / "a").write_text(text)
    with pytest.raises(ConflictError):
        ws.undo(step, hunks=step.hunks[1])
    ws.undo(step, hunks=step.hunks[1], skip_conflicts=True)
    assert (root / "a").read_text() == text
    assert len(step_now(ws, step).hunks) == 3


def test_a_hunk_is_taken_back_in_a_file_that_was_renamed_since(ws, root, step):
    (root / "a").rename(root / "b")
    ws.undo(step, hunks=step.hunks[2])
    assert contents(root) == {"b": numbered(40, l2="two", l4="four", l20="twenty").encode()}


def test_what_the_person_typed_in_the_middle_of_a_turn_is_none_of_its_hunks(ws, root):
    make(root, {"a": numbered(40).encode()})
    step = edit_in_a_step(ws, root, {"a": numbered(40, l1="first")})
    (root / "a").write_text(numbered(40, l1="first", l20="typed"))
    with ws.record(step=step) as step:
        (root / "a").write_text(numbered(40, l1="first", l20="typed", l40="last"))
    assert "typed" not in step.changes.patch()
    ws.undo(step, hunks=step.hunks[0])
    ws.undo(step)
    assert (root / "a").read_text() == numbered(40, l20="typed")


def test_other_changes_are_one_hunk_each(ws, root):
    make(root, {"gone": b"x\n", "old": b"moved\n", "binary": b"\0a", "converted": "é\n1\n".encode()})
    with ws.record() as step:
        (root / "gone").unlink()
        (root / "old").rename(root / "new")
        make(
            root,
            {"binary": b"\0b", "made/added": numbered(30).encode(), "converted": "é\n1\n".encode("utf-16")},
        )
    counts = {change.path: len(change.hunks) for change in step.changes}
    assert counts == {"binary": 1, "converted": 1, "gone": 1, "made": 0, "made/added": 1, "new": 1}
    ws.undo(step, hunks=[hunk for hunk in step.hunks if hunk.path in ("new", "made/added")])
    assert sorted(snapshot(root)) == ["binary", "converted", "old"]


@pytest.mark.parametrize(
    ("hunks", "error"),
    [("nonsense", InvalidArgumentError), ([3], InvalidArgumentError), ("0123456789", NotFoundError)],
)
def test_a_wrong_id_is_refused(ws, root, step, hunks, error):
    after = contents(root)
    with pytest.raises(error):
        ws.undo(step, hunks=hunks)
    with pytest.raises(NotFoundError):
        ws.undo(step, hunks=[step.hunks[0], step.hunks[1].id + "0"])
    assert contents(root) == after


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("keys", "left"),
    [
        ("y\nn\ny\n", {"l20": "twenty"}),
        ("s\nn\ny\nd\n", {"l2": "two", "l20": "twenty", "l40": "forty"}),
        ("n\na\n", {"l2": "two", "l4": "four"}),
        ("x\n?\n/forty\ny\nq\n", {"l2": "two", "l4": "four", "l20": "twenty"}),
        ("j\nk\nK\ng2\ny\n", {"l2": "two", "l4": "four", "l40": "forty"}),
    ],
)
def test_undo_asks_hunk_by_hunk(root, step, keys, left):
    assert b"Undid part of s1" in cli(root, "undo", "-p", input=keys.encode()).stdout
    assert (root / "a").read_text() == numbered(40, **left)
    assert b"partly undone" in cli(root, "log").stdout
    cli(root, "undo", "-p", input=b"a\n")
    assert (root / "a").read_text() == numbered(40)


def test_the_command_line_gives_the_ids(root, step):
    (change,) = cli_json(root, "diff", "--step", step.id)["changes"]
    assert [hunk["id"] for hunk in change["hunks"]] == [hunk.id for hunk in step.hunks]


def random_lines(rng, count):
    return [rng.choice(["да", "нет", "", "}", f"строка {rng.randrange(1000)}"]) for _ in range(count)]


def change_at_random(rng, root, texts):
    """Make one random change, and keep `texts` up to date: the lines, encoding and line ending of each text file."""
    path = rng.choice(sorted(texts))
    lines, encoding, ending = texts[path]
    action = rng.choice(["edit"] * 5 + ["add", "delete", "move", "binary", "chmod", "mkdir"])
    new_path = f"{rng.choice(['', 'd/', 'd/e/', 'f/'])}n{rng.randrange(10**6)}"
    if action == "edit":
        for _ in range(rng.randint(1, 5)):
            start = rng.randint(0, len(lines))
            lines[start : start + rng.randint(0, 3)] = random_lines(rng, rng.randint(0, 3))
        (root / path).write_bytes((ending.join(lines) + rng.choice([ending, ""])).encode(encoding))
    elif action in ("add", "binary"):
        make(root, {new_path: rng.randbytes(4).hex().encode() + b"\0" * (action == "binary")})
    elif action == "mkdir":
        (root / new_path).mkdir(parents=True)
    elif action == "chmod":
        (root / path).chmod(0o755)
    elif len(texts) > 1:
        moved = texts.pop(path)
        if action == "delete":
            (root / path).unlink()
        else:
            (root / new_path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).rename(root / new_path)
            texts[new_path] = moved


@pytest.mark.parametrize("seed", range(SEEDS))
def test_undoing_any_hunks_and_then_the_rest_equals_undoing_the_step(root, seed):
    rng = random.Random(seed)
    texts = {name: (random_lines(rng, 40), *rng.choice(FORMS)) for name in ("a", "b", "d/c")}
    make(
        root, {path: ending.join(lines).encode(encoding) for path, (lines, encoding, ending) in texts.items()}
    )
    before = snapshot(root)
    with Workspace.open(root, store=":memory:") as ws:
        step = None
        for _ in range(rng.randint(1, 3)):  # Each part is one tool of a turn.
            with ws.record(step=step) as step:
                for _ in range(rng.randint(1, 4)):
                    change_at_random(rng, root, texts)
        for _ in range(rng.randint(1, 3)):
            pieces = [
                piece for hunk in step_now(ws, step).hunks for piece in rng.choice([[hunk], hunk.split()])
            ]
            state = snapshot(root)
            chosen = rng.sample(pieces, rng.randint(0, len(pieces)))
            result = ws.undo(step, hunks=[piece.id for piece in chosen])
            assert not set(chosen) & {
                piece for hunk in step_now(ws, step).hunks for piece in (hunk, *hunk.split())
            }
            if result and rng.random() < 0.3:
                ws.redo()
                assert snapshot(root) == state
        ws.undo(step)
        assert snapshot(root) == before
        assert step_now(ws, step).hunks == ()


def test_a_step_is_only_partly_undone_while_a_skipped_conflict_stands(ws, root):
    with ws.record() as step:
        (root / "clean").write_text("turn\n")
        (root / "edited").write_text("turn\n")
    (root / "edited").write_text("mine\n")
    ws.undo(step, skip_conflicts=True)
    assert (ws.step(step).undone, ws.step(step).partly_undone) == (False, True)
    (root / "edited").write_text("turn\n")
    ws.undo(step)
    assert (ws.step(step).undone, ws.step(step).partly_undone) == (True, False)
