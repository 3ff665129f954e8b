"""Forking drafts, comparing them, trying a commit, and committing some hunks."""

import asyncio
import random
import subprocess
import sys

import pytest

from treehold import (
    AsyncWorkspace,
    ConflictError,
    ExistsError,
    InvalidArgumentError,
    NotFoundError,
    Workspace,
)

from support.filesystems import Watched
from support.processes import cli, cli_json
from support.trees import contents, effects, make, snapshot, sql

LINES = "".join(f"line {number}\n" for number in range(1, 41))


@pytest.fixture(autouse=True)
def _files(root):
    make(root, {"a.txt": LINES.encode(), "pkg/b.txt": b"b\n", "pkg/c.txt": b"c\n"})


def hunks_of(draft):
    return [hunk for change in draft.diff() for hunk in change.hunks]


def test_a_fork_has_the_changes_of_its_original_and_then_goes_its_own_way(ws, root):
    first = ws.begin("first", label="tidy")
    first.move("pkg", "lib")
    with first.checkout() as directory:
        (directory / "new.txt").write_text("from the checkout\n")
        second = first.fork("second")
    second.write_text("lib/b.txt", "second\n")
    first.discard()
    assert second.directory is None
    assert second.commit().step.label == "tidy"
    assert (root / "lib/b.txt").read_text() == "second\n"
    assert (root / "new.txt").read_text() == "from the checkout\n"
    assert not (root / "pkg").exists()


def test_forking_reads_and_stores_no_file(root):
    with Workspace(filesystem := Watched(root, settled=True)) as ws:
        draft = ws.begin("first")
        draft.write_text("new.txt", "new\n")
        objects = sql(root, "SELECT count(*) FROM objects")
        filesystem.calls[:] = []
        draft.fork("second")
        assert filesystem.calls == []
        assert sql(root, "SELECT count(*) FROM objects") == objects


def test_a_fork_keeps_a_conflict_and_survives_compaction(ws):
    draft = ws.begin("first")
    draft.write_text("a.txt", "draft\n")
    ws.write_text("a.txt", "parent\n")
    draft.rebase()
    fork = draft.fork()
    draft.discard()
    ws.compact()
    with pytest.raises(ConflictError):
        fork.commit()
    assert fork.read_text("a.txt") == "draft\n"


def test_a_fork_takes_no_name_that_is_in_use(ws):
    with pytest.raises(ExistsError):
        ws.begin("first").fork("first")


def test_two_drafts_are_compared(ws):
    first = ws.begin("first")
    first.write_text("shared.txt", "both\n")
    second = first.fork("second")
    first.write_text("only-first.txt", "1\n")
    second.write_text("pkg/b.txt", "second\n")
    expected = {"only-first.txt": "deleted", "pkg/b.txt": "modified"}
    assert effects(second.diff(against=first)) == expected
    assert effects(second.diff(against="first")) == expected


def test_a_draft_of_another_workspace_is_not_compared(ws):
    with Workspace() as other, pytest.raises(InvalidArgumentError, match="another workspace"):
        ws.begin().diff(against=other.begin())


def test_the_awaited_forms_fork_and_compare(root):
    async def main():
        async with AsyncWorkspace.open(root) as ws:
            first = await ws.begin()
            second = await first.fork()
            await second.write_text("new.txt", "new\n")
            return effects(await second.diff(against=first)), await second.is_in_use()

    assert asyncio.run(main()) == ({"new.txt": "added"}, False)


def test_a_dry_run_shows_the_merge_and_changes_nothing(ws, root):
    draft = ws.begin()
    draft.replace("a.txt", "line 2\n", "draft\n")
    ws.replace("a.txt", "line 30\n", "parent\n")
    before = snapshot(root)
    tried = draft.commit(dry_run=True)
    assert snapshot(root) == before
    assert (tried.step, draft.result, len(ws.steps())) == (None, None, 1)
    assert tried.patch() == draft.commit().patch()


def test_a_dry_run_raises_the_conflict_and_leaves_no_trace_of_it(ws):
    draft = ws.begin()
    draft.write_text("a.txt", "draft\n")
    ws.write_text("a.txt", "parent\n")
    with pytest.raises(ConflictError) as raised:
        draft.commit(dry_run=True)
    assert [conflict.path for conflict in raised.value.conflicts] == ["a.txt"]
    assert [item.state for item in draft.status()] == ["draft"]


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_one_hunk_is_committed_and_the_draft_keeps_the_rest(ws, root, encoding, ending):
    def encoded(text):
        return text.replace("\n", ending).encode(encoding)

    make(root, {"a.txt": encoded(LINES)})
    draft = ws.begin()
    draft.replace("a.txt", "line 2\n", "two\n")
    draft.replace("a.txt", "line 30\n", "thirty\n")
    draft.write_text("new.txt", "new\n")
    ws.replace("a.txt", "line 15\n", "parent\n")
    draft.commit(hunks=[hunks_of(draft)[1].id])
    expected = LINES.replace("line 30\n", "thirty\n").replace("line 15\n", "parent\n")
    assert (root / "a.txt").read_bytes() == encoded(expected)
    assert not (root / "new.txt").exists()
    assert [hunk.path for hunk in hunks_of(draft)] == ["a.txt", "new.txt"]
    draft.commit()
    assert (root / "a.txt").read_bytes() == encoded(expected.replace("line 2\n", "two\n"))


@pytest.mark.parametrize("seed", range(20))
def test_committing_any_hunks_and_then_the_rest_equals_committing_the_draft(ws, root, seed):
    rng = random.Random(seed)
    draft = ws.begin()
    for number in rng.sample(range(1, 41), 6):
        draft.replace("a.txt", f"line {number}\n", rng.choice(["", "changed\n", "two\nlines\n"]))
    draft.write_text("new/deep/file.txt", "new\n")
    draft.move("pkg/b.txt", "moved.txt")
    draft.remove("pkg/c.txt")
    with draft.checkout() as directory:
        expected = contents(directory)
    pieces = [piece for hunk in hunks_of(draft) for piece in hunk.split()]
    chosen = rng.sample(pieces, rng.randrange(len(pieces)))
    committed = draft.commit(hunks=chosen)
    assert {change.path for change in committed if change.hunks} == {hunk.path for hunk in chosen}
    draft.commit()
    assert contents(root) == expected


def test_a_hunk_is_not_committed_with_changes_that_were_not_chosen(ws, root):
    draft = ws.begin()
    draft.move("pkg", "lib")
    draft.write_text("lib/unwanted.txt", "no\n")
    before = snapshot(root)
    with pytest.raises(InvalidArgumentError, match="cannot be left out"):
        draft.commit(hunks=[hunk for hunk in hunks_of(draft) if hunk.path != "lib/unwanted.txt"])
    assert snapshot(root) == before


def test_the_id_of_a_hunk_that_has_changed_since_is_refused(ws):
    draft = ws.begin()
    draft.replace("a.txt", "line 2\n", "reviewed\n")
    reviewed = hunks_of(draft)
    draft.replace("a.txt", "reviewed", "not reviewed")
    with pytest.raises(NotFoundError, match="the draft has no hunk"):
        draft.commit(hunks=reviewed)


def test_a_draft_is_in_use_during_a_checkout_block(ws):
    draft = ws.begin()
    with draft.checkout():
        assert draft.is_in_use()
    assert not draft.is_in_use()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_draft_is_in_use_while_a_process_works_in_its_checkout(ws):
    draft = ws.begin()
    with draft.checkout() as directory:
        pass
    with subprocess.Popen(["cat"], cwd=directory / "pkg", stdin=subprocess.PIPE):
        assert draft.is_in_use()
    assert not draft.is_in_use()


def test_the_command_line_begins_forks_lists_and_commits_the_best(ws, root):
    step = ws.write_text("pkg/b.txt", "parent\n").step
    cli(root, "draft", "new", "old", "--at", f"{step.id}^", "--author", "ann")
    cli(root, "draft", "new", "fork", "--from", "old")
    ws.resume("old").write_text("pkg/b.txt", "old\n")
    ws.resume("fork").write_text("new.txt", "1\n2\n")
    ws.resume("fork").write_text("unwanted.txt", "no\n")

    assert cli(root, "draft", "list").stdout.decode().splitlines() == [
        "old  just now  by ann  1 file +1 -1",
        "  would conflict: pkg/b.txt",
        "fork  just now  by ann  2 files +3 -0",
    ]
    listed = cli_json(root, "draft list")["drafts"]
    assert [(each["conflicts"], each["in_use"]) for each in listed] == [(["pkg/b.txt"], False), ([], False)]
    assert b"-old\n+b\n" in cli(root, "draft", "diff", "fork", "--against", "old").stdout

    assert cli_json(root, "draft commit", "fork", "--dry-run")["dry_run"] is True
    assert not (root / "new.txt").exists()
    wanted = cli_json(root, "draft diff", "fork")["changes"][0]["hunks"][0]["id"]
    cli(root, "draft", "commit", "fork", "--hunk", wanted)
    assert (root / "new.txt").exists()
    assert effects(ws.resume("fork").diff()) == {"unwanted.txt": "added"}
