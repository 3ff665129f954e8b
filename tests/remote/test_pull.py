"""Two machines on one name."""

import random
import shutil

import pytest

from treehold import ConflictError, CorruptStoreError, IncompleteScan, InvalidArgumentError, Remote

from support.effort import IS_LONG
from support.remotes import backend_of, files_of, history_of
from support.trees import make, snapshot

LINES = "".join(f"{number}\n" for number in range(10, 40))


@pytest.fixture
def other(ws, root, url, clone):
    make(root, {"a": LINES.encode(), "b": b"b\n", "d/c": b"c\n"})
    ws.checkpoint()
    ws.push(url)
    return clone(url)


def test_a_pull_brings_files_and_history(ws, root, other):
    ws.acting(author="ann").replace("a", "10", "ten")
    ws.move("d", "e")
    ws.begin("idea").write_text("new", "draft")
    ws.push()

    result = other.pull()
    assert result.steps == ("s1", "s2")
    assert "a" in [change.path for change in result.changes]
    assert snapshot(other.root) == snapshot(root)
    assert history_of(other) == history_of(ws)
    assert other.blame("a")[0].author == "ann"
    assert not other.pull().changed
    assert not other.push().changed


def test_local_edits_are_kept_through_several_pulls(ws, other):
    (other.root / "a").write_text(LINES.replace("39", "mine"))
    (other.root / "b").write_text("first try\n")
    other.sync()
    (other.root / "b").write_text("second try\n")
    for word in ("ten", "TEN"):
        ws.write_text("a", LINES.replace("10", word))
        ws.push()
        other.pull()
        assert (other.root / "a").read_text() == LINES.replace("10", word).replace("39", "mine")
        assert (other.root / "b").read_text() == "second try\n"
    assert [line.step for line in other.blame("a") if line.line in ("TEN", "mine")] == ["s2", None]
    assert len(other.history(path="b")) == 2

    other.push()
    ws.pull()
    assert snapshot(ws.root) == snapshot(other.root)


def test_a_compaction_here_leaves_no_half_of_a_step(ws, other):
    for number in range(20):
        with ws.record():
            ws.write_text("b", f"{number}\n")
            (ws.root / "a").write_text(f"{number}\n")
    ws.push()
    other.pull()
    other.compact(keep_steps=0, keep_days=0)
    ws.write_text("b", "last\n")
    ws.push()
    other.pull()
    assert history_of(other) == history_of(ws)
    assert len(other.history()) == len(ws.history())
    assert other.push().objects == 0


@pytest.mark.parametrize("has_own_edit", [False, True])
def test_an_event_stream_hears_of_a_pull(ws, directory_url, clone, has_own_edit):
    ws.write_text("a", "old")
    ws.push(directory_url)
    copy = clone(directory_url)
    ws.write_text("a", "new")
    ws.push()
    if has_own_edit:
        (copy.root / "mine").touch()
        copy.sync()
    with copy.events(debounce=0) as events:
        copy.pull()
        for event in events:
            if isinstance(event, IncompleteScan) or "a" in [change.path for change in event.changes]:
                break
        else:
            pytest.fail("the stream ended")


def test_an_edit_in_the_way_stops_the_pull(ws, other):
    ws.replace("a", "10", "theirs")
    ws.write_text("b", "changed too\n")
    ws.push()
    (other.root / "a").write_text(LINES.replace("10", "mine"))
    before = snapshot(other.root)

    with pytest.raises(ConflictError) as caught:
        other.pull()
    assert [conflict.path for conflict in caught.value.conflicts] == ["a"]
    assert snapshot(other.root) == before
    assert other.steps() == []
    (other.root / "a").write_text(LINES)
    other.pull()
    assert snapshot(other.root) == snapshot(ws.root)


@pytest.mark.parametrize(
    "work",
    [
        lambda ws: ws.write_text("b", "mine"),
        lambda ws: ws.checkpoint("mine"),
        lambda ws: ws.begin("mine"),
        lambda ws: ws.conversation("mine").at(1),
    ],
    ids=["step", "checkpoint", "draft", "conversation"],
)
def test_diverged_histories_are_kept_under_two_names(ws, other, url, clone, work):
    ws.write_text("a", "theirs")
    ws.push()
    work(other)
    before = snapshot(other.root), history_of(other), files_of(url)

    for call in (other.pull, other.push):
        with pytest.raises(ConflictError, match=r"(?s)diverged.*new name"):
            call()
    assert (snapshot(other.root), history_of(other), files_of(url)) == before
    other.push(name="mine")
    assert history_of(clone(url, name="mine")) == history_of(other)
    assert history_of(clone(url)) == history_of(ws)


def test_a_workspace_that_is_behind_is_told_to_pull(ws, other):
    ws.write_text("a", "newer")
    ws.push()
    with pytest.raises(ConflictError, match="Pull first"):
        other.push()


def test_a_name_that_was_given_to_another_history_is_not_pulled(other, url, clone):
    stranger = clone(url)
    stranger.write_text("a", "unrelated")
    Remote(url).delete("main")
    stranger.push()
    with pytest.raises(ConflictError, match="another history"):
        other.pull()


def test_a_pointer_that_has_gone_back_is_refused(ws, other, url):
    old = files_of(url)["names/main"]
    ws.write_text("a", "newer")
    ws.push()
    other.pull()
    backend_of(url).write("names/main", old)
    with pytest.raises(CorruptStoreError, match="gone back"):
        other.pull()


def test_a_workspace_can_go_back_to_a_name_that_it_left(ws, other, url):
    ws.write_text("a", "one")
    ws.push(name="backup")
    ws.write_text("a", "two")
    assert ws.push().name == "backup"
    ws.push(name="main")
    other.pull()
    assert history_of(other) == history_of(ws)
    assert Remote(url).verify().ok


def test_a_workspace_needs_a_remote(ws):
    for call in (ws.pull, ws.push):
        with pytest.raises(InvalidArgumentError, match="no remote yet"):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10 if IS_LONG else 1))
def test_random_work_passes_from_machine_to_machine(ws, directory_url, clone, seed):
    """Whoever has the turn works at random. Every revision must then read the same on the next machine."""
    rng = random.Random(seed)
    remote = Remote(directory_url)
    ws.checkpoint()
    ws.push(directory_url)
    machines = [ws, clone(directory_url)]
    expected = {}
    current = ws
    for turn in range(12):
        for number in range(rng.randrange(1, 12)):
            path = f"d{rng.randrange(3)}/f{rng.randrange(4)}"
            content = random.Random(rng.randrange(12)).randbytes(rng.choice([0, 10, 5000, 150_000]))
            action = rng.choice(["write"] * 5 + ["outside", "undo", "checkpoint", "compact"])
            if action == "write":
                (current.root / path).parent.mkdir(exist_ok=True)
                current.write_bytes(path, content)
            elif action == "outside":
                make(current.root, {f"outside-{number}": content})
            elif action == "undo":
                current.undo(skip_conflicts=True)
            elif action == "checkpoint":
                expected[current.checkpoint(f"at-{turn}-{number}").id] = snapshot(current.root)
            else:
                current.compact(keep_steps=3, keep_days=0)
        current.push()
        if rng.random() < 0.5:
            remote.gc(grace_hours=0)
        previous = current
        if rng.random() < 0.25:
            machines.append(clone(directory_url))
        current = rng.choice(machines)
        before = snapshot(current.root)
        if current.pull().changes and turn % 2:
            current.undo()
            assert snapshot(current.root) == before
            current.redo()
        assert snapshot(current.root) == snapshot(previous.root)
        assert current.verify().ok

    assert remote.verify().ok
    last = clone(directory_url)
    for id, files in expected.items():
        last.restore(id)
        assert snapshot(last.root) == files


@pytest.fixture
def with_secret(ws, root):
    make(root, {".gitignore": b".env\ndata/\n", ".env": b"first", "data/rows": b"\0rows", "a": b"a"})
    return ws


@pytest.mark.parametrize("is_undone_there", [False, True])
def test_a_pull_keeps_the_history_that_was_not_pushed(
    with_secret, root, directory_url, clone, is_undone_there
):
    ws = with_secret
    first = ws.checkpoint()
    ws.write_text(".env", "second")
    with ws.record(protect=True) as removal:
        shutil.rmtree(root / "data")
        (root / "a").write_text("changed")
    ws.write_text(".env", "third")
    ws.push(directory_url)
    other = clone(directory_url)
    if is_undone_there:
        other.undo(removal.id)
        other.redo()
    other.write_text("b", "b")
    other.checkpoint()
    other.push()

    ws.pull()
    ws.compact()
    assert ws.read_text(".env", at=first.id) == "first"
    ws.undo(removal.id)
    assert (root / "data/rows").read_bytes() == b"\0rows"
    ws.undo("s3")
    assert (root / ".env").read_text() == "second"
    assert ws.verify().ok
    ws.push()
    assert Remote(directory_url).verify().ok


def test_a_pull_keeps_a_drafts_edit_of_an_ignored_file(with_secret, directory_url, clone):
    draft = with_secret.begin("mine")
    draft.write_text(".env", "drafted")
    with_secret.push(directory_url)
    other = clone(directory_url)
    other.begin("theirs")
    other.push()
    with_secret.pull()
    assert draft.read_text(".env") == "drafted"

    other.resume("mine").write_text("b", "b")
    other.push()
    with pytest.raises(ConflictError, match=r"ignored file \.env"):
        with_secret.pull()
    draft.commit()
    assert with_secret.read_text(".env") == "drafted"


@pytest.fixture
def checked_out(ws, root, directory_url, clone):
    """A pushed draft, the directory of its checkout, and a clone."""
    make(root, {"a": b"a"})
    draft = ws.begin("task")
    with draft.checkout() as directory:
        (directory / "a").write_text("pushed")
    ws.push(directory_url)
    return draft, directory, clone(directory_url)


def test_a_push_has_what_was_written_in_a_checkout(ws, checked_out):
    _, directory, other = checked_out
    (directory / "b").write_text("later")
    ws.push()
    other.pull()
    assert other.resume("task").read_text("b") == "later"


def test_work_in_a_checkout_stops_a_pull(ws, checked_out):
    draft, directory, other = checked_out
    other.resume("task").commit()
    other.push()
    (directory / "b").write_text("later")
    with pytest.raises(ConflictError, match="diverged"):
        ws.pull()
    assert draft.read_text("b") == "later"


def test_a_checkout_follows_its_pulled_draft_once_it_is_not_in_use(ws, checked_out):
    draft, _, other = checked_out
    other.resume("task").write_text("a", "pulled")
    other.push()
    with draft.checkout(), pytest.raises(ConflictError, match="in use"):
        ws.pull()
    ws.pull()
    with draft.checkout() as directory:
        assert (directory / "a").read_text() == "pulled"


def test_a_pull_leaves_the_checkout_of_a_draft_that_it_does_not_change(ws, checked_out):
    draft, directory, other = checked_out
    other.begin("another")
    other.push()
    with draft.checkout():
        assert ws.pull().changed
    assert draft.directory == directory


def test_a_pull_does_not_end_an_unnamed_transaction(ws, root, directory_url, clone):
    with ws.transaction() as transaction:
        transaction.write_text("a", "unnamed")
        ws.push(directory_url)
        other = clone(directory_url)
        other.begin("another")
        other.push()
        with pytest.raises(ConflictError, match="a transaction is open"):
            ws.pull()
    assert (root / "a").read_text() == "unnamed"
