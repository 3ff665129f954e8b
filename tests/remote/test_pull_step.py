"""The step that a pull adds."""

import subprocess

import pytest

from treehold import (
    ChangeEvent,
    ConflictError,
    IncompleteScan,
    Remote,
    RevisionNotFoundError,
    StepKind,
    Workspace,
)

from support.remotes import history_of
from support.trees import make, snapshot

LINES = "".join(f"{number}\n" for number in range(10, 40))


@pytest.fixture
def other(ws, root, directory_url, clone):
    make(root, {"a": LINES.encode(), "b": b"b\n", "d/c": b"c\n"})
    ws.checkpoint()
    ws.write_text("earlier", "earlier")
    ws.push(directory_url)
    return clone(directory_url)


def work(ws):
    """Make s2 to s5, with an outside change and the undo of a step that had been pushed."""
    ws.acting(author="ann").replace("a", "10", "ten")
    ws.acting(author="bob").replace("a", "ten", "TEN")
    ws.move("d", "e")
    ws.undo("s1")
    (ws.root / "b").write_text("outside\n")


def states(ws):
    return {step.id: step.undone for step in ws.steps()}


@pytest.mark.parametrize("is_compacted", [False, True])
def test_one_undo_takes_back_a_pull_and_keeps_local_edits(ws, other, is_compacted):
    work(ws)
    if is_compacted:
        ws.compact(keep_steps=1, keep_days=0)
    ws.push()
    (other.root / "a").write_text(LINES.replace("39", "mine"))
    before = snapshot(other.root)
    changes = other.pull().changes
    after = snapshot(other.root)
    step = other.steps()[-1]
    assert (step.id, step.kind) == ("s6", StepKind.PULL)
    assert step.changes.patch() == changes.patch()

    assert [each.id for each in other.undo().reverted] == ["s6"]
    assert snapshot(other.root) == before
    assert other.step("s6").undone
    other.redo()
    assert snapshot(other.root) == after
    assert not other.step("s6").undone
    assert other.verify().ok


def test_the_steps_that_came_are_undone_and_redone_with_their_pull(ws, other):
    work(ws)
    ws.push()
    other.pull()
    pulled = states(other)
    assert other.blame("a")[0].step == "s3"
    other.undo()
    assert [id for id, is_undone in states(other).items() if is_undone] == ["s2", "s3", "s4", "s5", "s6"]
    other.redo()
    assert states(other).items() >= pulled.items()
    assert other.blame("a")[0].author == "bob"
    other.undo()
    assert [step.id for step in other.undo().reverted] == ["s1"]


def test_a_step_that_came_can_be_undone_first(ws, other):
    before = snapshot(other.root)
    work(ws)
    ws.push()
    other.pull()
    other.undo("s3")
    assert other.read_text("a") == LINES.replace("10", "ten")
    assert other.step("s6").partly_undone
    assert [step.id for step in other.undo().reverted] == ["s6"]
    assert snapshot(other.root) == before


def test_a_pull_whose_steps_have_all_been_undone_is_passed_over(ws, other):
    ws.write_text("new/file", "new")
    ws.push()
    other.pull()
    other.undo("s2")
    assert other.step("s3").undone
    assert [step.id for step in other.undo().reverted] == ["s1"]


def test_a_pull_can_be_taken_back_a_part_at_a_time(ws, other):
    before = snapshot(other.root)
    ws.write_text("a", LINES.replace("10", "ten").replace("39", "last"))
    ws.write_text("b", "changed\n")
    (ws.root / "d/c").write_text("outside\n")
    ws.push()
    other.pull()
    other.undo(paths="b")
    assert other.step("s3").undone
    other.undo("s4", hunks=other.step("s4").hunks[0])
    assert other.read_text("a") == LINES.replace("39", "last")
    other.undo()
    assert snapshot(other.root) == before


def test_a_pulled_commit_is_taken_back(ws, other):
    before = snapshot(other.root)
    with ws.transaction("idea") as draft:
        draft.replace("a", "10", "ten")
        draft.write_text("new", "new")
    ws.push()
    other.pull()
    other.undo("s3")
    other.undo()
    assert snapshot(other.root) == before
    assert other.step("s2").undone


def test_nothing_is_counted_twice(ws, root, directory_url, clone):
    ws.write_text("a", "one\n")
    ws.push(directory_url)
    other = clone(directory_url, author="ann")
    subprocess.run(["git", "init", "-q"], cwd=other.root, check=True)
    for setting in (("user.name", "Test"), ("user.email", "test@example.invalid")):
        subprocess.run(["git", "config", *setting], cwd=other.root, check=True)
    ws.acting(author="ann").write_text("a", "one\ntwo\n")
    ws.acting(author="bob").write_text("b", "b\n")
    ws.push()
    other.pull()
    assert other.diff(by="ann").patch() == ws.diff(by="ann").patch()
    assert [record.step for record in other.history()] == ["s1", "s2", "s3"]
    assert other.read_text("a", at="s1") == "one\n"
    assert len(other.export("branch").commits) == 3


def test_a_machine_that_only_pulls_never_diverges(ws, other):
    for number in range(18):  # The steps come to fill a page.
        before = snapshot(other.root)
        ws.write_text("b", str(number))
        ws.push()
        other.pull()
        assert not other.push().changed
        assert [step.kind for step in other.steps()].count(StepKind.PULL) == 1
    ws.checkpoint()
    ws.push()
    other.pull()
    other.undo()
    assert snapshot(other.root) == before


@pytest.mark.parametrize("key", [None, "a long key"])
def test_a_push_with_nothing_to_send_does_not_make_histories_diverge(ws, root, directory_url, clone, key):
    make(root, {".gitignore": b"cache/\nbuild/\n.env\n", "build/out": b"out", "d/a": b"a"})
    ws.push(directory_url, key=key)
    other = clone(directory_url, key=key)
    assert not other.push().changed
    ws.write_text("first", "first")
    ws.push()
    other.pull()
    make(other.root, {"d/cache/entry": b"entry"} | ({} if key else {".env": b"secret"}))
    other.compact()
    pushed = other.push()
    assert not pushed.changed
    assert {item.path for item in pushed.skipped} == {"d/cache"} | (set() if key else {".env"})

    ws.write_text("second", "second")
    ws.push()
    other.pull()
    make(other.root, {"d/a": b"outside"})
    assert other.push().changed
    ws.pull()
    assert ws.read_text("d/a") == "outside"
    assert ws.verify().ok
    assert clone(directory_url, key=key).read_text("second") == "second"


def test_a_push_has_nothing_to_send_after_garbage_collection(ws, other, directory_url, clone):
    for number in range(3):
        ws.write_text("b", str(number))
        ws.push()
    other.pull()
    Remote(directory_url).gc(grace_hours=0)
    assert not other.push().changed
    ws.write_text("b", "later")
    ws.push()
    other.pull()
    other.write_text("b", "last")
    other.push()
    assert history_of(clone(directory_url)) == history_of(other)
    assert Remote(directory_url).verify().ok


def test_an_ignored_file_is_worth_a_push_with_a_key(ws, root, directory_url, clone):
    make(root, {".gitignore": b".env\n", ".env": b"old"})
    ws.push(directory_url, key="a long key")
    make(root, {".env": b"newer"})
    assert ws.push().changed
    assert clone(directory_url, key="a long key").read_text(".env") == "newer"


@pytest.mark.parametrize("is_pull", [False, True])
def test_a_dropped_step_is_not_taken_for_the_one_that_has_its_id(ws, other, is_pull):
    if is_pull:
        ws.write_text("first", "first")
        ws.push()
        other.pull()
    else:
        with other.record(label="look around"):
            pass
    dropped = other.steps()[-1]
    ws.write_text("second", "second")
    ws.push()
    other.pull()
    for use in (other.undo, other.restore):
        with pytest.raises(RevisionNotFoundError, match="a pull has dropped this step"):
            use(dropped)
    other.undo(other.step(dropped.id))
    assert not other.exists("second")


def test_machines_take_turns(ws, other, directory_url, clone):
    for turn in range(10):
        current = (ws, other)[turn % 2]
        current.pull()
        current.write_text("b", str(turn))
        current.push()
    assert [step.id for step in clone(directory_url).steps()] == [step.id for step in other.steps()]
    ws.pull()
    for expected in ("8", "7", "6"):
        ws.undo()
        assert ws.read_text("b") == expected


def test_a_clone_passes_over_the_pull_of_another_machine(ws, other, directory_url, clone):
    ws.write_text("b", "first")
    ws.write_text("b", "second")
    ws.push()
    other.pull()
    (other.root / "mine").touch()
    other.push()
    copy = clone(directory_url)
    copy.undo()
    assert copy.read_text("b") == "first"


def test_an_event_stream_misses_nothing_of_a_second_pull(ws, other):
    with other.events(debounce=0) as events:
        for name in ("first", "second"):
            ws.write_text(name, name)
            ws.push()
            other.pull()
            event = next(each for each in events if isinstance(each, ChangeEvent | IncompleteScan))
            assert event.changes.paths == [name]


def test_a_step_that_changed_nothing_does_not_make_histories_diverge(ws, other):
    ws.write_text("b", "theirs")
    ws.push()
    with other.record(label="a question"), pytest.raises(ConflictError, match="being recorded"):
        other.pull()
    other.write_text("a", LINES)
    other.pull()
    assert history_of(other) == history_of(ws)


def test_a_pull_by_another_process_is_undone(ws, other):
    before = snapshot(other.root)
    work(ws)
    ws.push()
    with Workspace.open(other.root) as reopened:
        reopened.pull()
    other.undo()
    assert snapshot(other.root) == before
