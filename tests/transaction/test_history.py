"""Steps, undo, blame and events inside a draft, and what becomes of them when it ends."""

import asyncio
import threading

import pytest

from treehold import (
    Approvals,
    AsyncWorkspace,
    ChangeEvent,
    ConflictError,
    ExistsError,
    HeadMovedError,
    InvalidArgumentError,
    LocalFileSystem,
    NotFoundError,
    Reason,
    RecordKind,
    RevisionNotFoundError,
    Rule,
    Rules,
    TransactionBusyError,
    Workspace,
)
from treehold.tools import Toolbox

from support.processes import die, was_killed
from support.tooling import code, ok, write
from support.trees import commit_all, contents, git, make, reasons, sh, snapshot

LINES = "".join(f"line {number}\n" for number in range(1, 41))


@pytest.fixture(autouse=True)
def _files(root):
    make(
        root, {"a.txt": LINES.encode(), "pkg/b.txt": b"b\n", ".gitignore": b"uploads/\n.env\n__pycache__/\n"}
    )


def labels(steps):
    return [step.label for step in steps]


def credits(files, path, **options):
    """Return the label of the step that wrote each line that a step has written."""
    return {line.line: line.label for line in files.blame(path, **options) if line.step}


def edit(files, label, old, new, path="a.txt"):
    with files.record(label=label) as step:
        files.replace(path, f"{old}\n", f"{new}\n")
    return step


def compact_all(ws):
    return ws.compact(keep_latest=0, keep_steps=0, keep_days=0)


# Steps and undo


def test_an_edit_is_a_step_of_the_draft_alone(ws):
    own = ws.write_text("own.txt", "own\n").step
    draft = ws.begin("work")
    result = draft.write_text("new.txt", "new\n")
    assert result.step is None
    assert (own.id, result.draft_step.id, result.draft_step.draft) == ("s1", "s2", "work")
    assert draft.steps() == [result.draft_step]
    assert ws.steps() == [own]
    assert [record.step for record in ws.history()] == ["s1"]
    assert ws.steps(path="new.txt") == []
    assert ws.step("s2").changes.paths == result.paths


def test_undo_and_redo_change_the_draft_and_its_checkout_and_never_the_parent(ws, root):
    before = snapshot(root)
    draft = ws.begin("work")
    with draft.checkout() as directory:
        draft.write_text("kept.txt", "kept\n")
        kept = snapshot(directory)
        with draft.record(label="command"):
            sh(directory, "rm a.txt; mv pkg lib; chmod +x kept.txt; echo KEY=1 > .env")
        changed = snapshot(directory)
        assert labels(draft.undo().reverted) == ["command"]
        assert snapshot(directory) == kept
        assert draft.diff().paths == ["kept.txt"]
        draft.redo()
        assert snapshot(directory) == changed
    assert snapshot(root) == before


def test_each_history_undoes_only_its_own_latest_step(ws, root):
    first, second = ws.begin("first"), ws.begin("second")
    ws.write_text("parent.txt", "p\n")
    first.write_text("first.txt", "1\n")
    second.write_text("second.txt", "2\n")
    assert ws.undo().paths == ["parent.txt"]
    assert first.undo().paths == ["first.txt"]
    assert first.undo().reverted == ()
    assert second.redo().reverted == ()
    assert second.exists("second.txt")


def test_a_step_of_another_history_is_refused_with_its_owner(ws):
    own = ws.write_text("own.txt", "own\n").step
    draft, other = ws.begin("work"), ws.begin("other")
    step = draft.write_text("new.txt", "new\n").draft_step
    with pytest.raises(InvalidArgumentError, match="draft 'work', and has not been committed"):
        ws.undo(step)
    with pytest.raises(InvalidArgumentError, match="draft 'work', not of this one"):
        other.undo(step)
    with pytest.raises(InvalidArgumentError, match="of the workspace"):
        draft.undo(own)


def test_what_a_person_types_in_the_checkout_is_in_no_step_and_survives_an_undo(ws):
    draft = ws.begin("work")
    with draft.checkout() as directory:
        edit(draft, "turn", "line 2", "agent")
        (directory / "a.txt").write_text(LINES.replace("line 2\n", "agent\n") + "typed\n")
        draft.undo()
        assert (directory / "a.txt").read_text() == LINES + "typed\n"
    assert [record.step for record in draft.history(kinds="outside")] == [None]


def test_one_hunk_of_a_step_is_undone(ws):
    draft = ws.begin("work")
    both = LINES.replace("line 2\n", "top\n").replace("line 39\n", "bottom\n")
    step = draft.write_text("a.txt", both).draft_step
    draft.undo(step, hunks=step.hunks[0])
    assert draft.read_text("a.txt") == LINES.replace("line 39\n", "bottom\n")
    assert draft.step(step).partly_undone


def test_undo_follows_a_file_that_was_renamed_in_the_checkout(ws):
    draft = ws.begin("work")
    with draft.checkout() as directory:
        edit(draft, "turn", "line 2", "agent")
        sh(directory, "mv a.txt moved.txt")
        draft.undo()
        assert (directory / "moved.txt").read_text() == LINES


def test_an_undone_edit_of_an_ignored_file_leaves_the_parents_file_alone(ws, root):
    make(root, {"uploads/p.txt": b"old\n", ".env": b"KEY=1\n"})
    before = snapshot(root)
    draft = ws.begin("work")
    draft.write_text("uploads/p.txt", "new\n")
    draft.write_text("uploads/q.txt", "new\n")
    draft.remove(".env")
    draft.move("uploads", "moved")
    for _ in range(4):
        assert draft.undo().reverted
    assert draft.read_text("uploads/p.txt") == "old\n"
    draft.commit()
    assert snapshot(root) == before


def test_a_rebase_is_no_step_so_undo_keeps_the_parents_changes(ws, root):
    draft = ws.begin("work")
    edit(draft, "turn", "line 2", "draft")
    edit(ws, "parent", "line 30", "parent")
    draft.rebase()
    assert draft.history()[-1].kind is RecordKind.REBASE
    assert labels(draft.undo().reverted) == ["turn"]
    assert draft.undo().reverted == ()
    draft.commit()
    assert (root / "a.txt").read_text() == LINES.replace("line 30\n", "parent\n")


def test_a_loss_of_ignored_data_in_a_checkout_is_named_and_stops_undo(ws):
    draft = ws.begin("work")
    with draft.checkout() as directory:
        with draft.record(label="good", protect=True) as good:
            make(directory, {"work.txt": b"ok\n", "uploads/deep/p.jpg": b"\0p", "__pycache__/a.pyc": b"\0"})
        assert reasons(good.omitted) == {"uploads": Reason.IGNORED, "__pycache__": Reason.IGNORED}
        with draft.record(label="bad", protect=True) as bad:
            sh(directory, "rm -r uploads/deep/p.jpg __pycache__")
        assert reasons(bad.changes.skipped) == {"uploads/deep/p.jpg": Reason.UNRECOVERABLE}
        for _ in range(2):
            assert draft.undo().stopped_at.id == bad.id
        assert (directory / "work.txt").exists()


@pytest.mark.parametrize(("ignored", "stays"), [("uploads", True), ("__pycache__", False)])
def test_an_undo_leaves_a_directory_that_holds_ignored_data_of_the_checkout(ws, ignored, stays):
    draft = ws.begin("work")
    with draft.checkout() as directory:
        draft.write_text("new/inner/a.txt", "a\n")
        make(directory, {f"new/inner/{ignored}/data": b"data\n"})
        result = draft.undo()
    assert not (directory / "new/inner/a.txt").exists()
    assert (directory / f"new/inner/{ignored}/data").exists() == stays
    assert reasons(result.skipped) == (dict.fromkeys(["new", "new/inner"], Reason.NOT_EMPTY) if stays else {})


def test_an_undo_puts_no_file_in_place_of_a_directory_with_ignored_data_of_the_checkout(ws):
    draft = ws.begin("work")
    with draft.checkout() as directory:
        with draft.record():
            (directory / "a.txt").unlink()
            make(directory, {"a.txt/inner": b"inner\n"})
        make(directory, {"a.txt/uploads/data": b"data\n"})
        with pytest.raises(ConflictError):
            draft.undo()
    assert (directory / "a.txt/uploads/data").exists()


def test_a_recording_whose_process_died_is_uncertain(ws, root):
    with ws.begin("work").checkout() as directory:
        pass

    def crash():
        with Workspace.open(root) as other, other.resume("work").record(label="turn"):
            (directory / "a.txt").unlink()
            die()

    assert was_killed(crash)
    draft = ws.resume("work")
    (step,) = draft.steps()
    assert (step.uncertain, step.recording) == (True, False)
    assert draft.undo().stopped_at == step
    draft.undo(step)
    assert (directory / "a.txt").read_text() == LINES


def test_a_step_that_moved_the_checkouts_head_needs_force_but_the_parents_head_is_no_matter(ws, root):
    commit_all(root)
    draft = ws.begin("work")
    with draft.checkout() as directory:
        edit(draft, "plain", "line 2", "two")
        git(root, "switch", "-c", "elsewhere")
        assert draft.undo().reverted
        with draft.record(label="commits"):
            (directory / "new.txt").write_text("new\n")
            git(directory, "add", "-A")
            git(directory, "commit", "-m", "new")
        with pytest.raises(HeadMovedError):
            draft.undo()
        assert draft.undo(force=True).paths == ["new.txt"]


def test_an_undo_in_a_draft_leaves_the_question_to_the_commit(root):
    questions = []
    rules = Rules(
        [Rule("allow", "read")], default="ask", ask=Approvals(lambda asked: bool(questions.append(asked)))
    )
    with Workspace.open(root, authorizer=rules) as ws:
        draft = ws.begin("work")
        draft.write_text("a.txt", "one\n")
        draft.write_text("a.txt", "two\n")
        draft.undo()
        assert (draft.read_text("a.txt"), questions) == ("one\n", [])
        with pytest.raises(PermissionError):
            draft.commit()


def test_a_drafts_records_do_not_hide_from_the_parent_what_an_early_step_had_not_reached(ws, root):
    ws.write_text("a.txt", "edited\n")
    ws.begin("work").write_text("drafted.txt", "d\n")
    ws.write_text("new.txt", "new\n")
    ws.restore("s1^")
    assert (root / "a.txt").read_text() == LINES
    assert not (root / "new.txt").exists()


# Reading history


def test_diff_and_reads_take_the_drafts_steps_as_revisions(ws):
    draft = ws.begin("work")
    first = draft.acting(author="one").write_text("one.txt", "1\n").draft_step
    second = draft.acting(author="two").write_text("two.txt", "2\n").draft_step
    assert draft.diff(step=first).paths == ["one.txt"]
    assert draft.diff(by="two").paths == ["two.txt"]
    assert draft.diff(first).paths == ["two.txt"]
    assert draft.diff(f"{first}^", second).paths == draft.diff().paths
    assert not draft.exists("two.txt", at=first)
    assert draft.steps(containing="2") == draft.steps(path="two.txt") == draft.steps(since=first) == [second]


def test_blame_names_the_drafts_steps_and_the_parents(ws):
    edit(ws, "before", "line 1", "one")
    draft = ws.begin("work")
    assert credits(draft, "a.txt") == {"one": "before"}
    turn = edit(draft, "turn", "line 10", "ten")
    draft.move("a.txt", "moved.txt")
    edit(ws, "after", "line 30", "thirty")
    assert credits(draft, "moved.txt") == {"one": "before", "ten": "turn"}
    draft.rebase()
    assert credits(draft, "moved.txt") == {"one": "before", "ten": "turn", "thirty": "after"}
    assert credits(ws, "a.txt", at=turn) == {"one": "before", "ten": "turn"}
    assert credits(ws, "a.txt") == {"one": "before", "thirty": "after"}


def test_bisect_finds_the_drafts_step_and_leaves_the_draft_alone(ws):
    ws.write_text("own.txt", "own\n")
    draft = ws.begin("work")
    steps = [draft.write_text(f"{number}.txt", "x\n").draft_step for number in range(6)]
    assert draft.bisect(lambda state: not state.exists("3.txt")).step == steps[3]
    assert draft.steps() == steps
    assert len(draft.diff()) == 6


def test_export_makes_a_commit_of_each_step_and_ends_at_the_draft(ws, root):
    commit_all(root)
    make(root, {"earlier.txt": b"uncommitted\n"})
    draft = ws.begin("work")
    make(root, {"later.txt": b"only in the parent\n", "pkg/b.txt": b"changed in the parent\n"})
    edit(draft, "First turn", "line 2", "two")
    draft.write_text("undone.txt", "x\n")
    draft.undo()
    with draft.checkout() as directory, draft.record(label="Second turn"):
        sh(directory, "mv pkg lib; echo KEY=1 > .env")
    status = git(root, "status", "--porcelain")
    result = draft.export("from-draft")
    assert [commit.subject for commit in result.commits if commit.step] == ["First turn", "Second turn"]
    assert len(result.commits) == 3
    git(directory, "add", "-A")
    assert git(root, "rev-parse", "from-draft^{tree}") == git(directory, "write-tree")
    assert git(root, "status", "--porcelain") == status


def test_a_drafts_events_tell_of_its_edits_and_its_checkout_and_end_with_it(ws):
    draft = ws.begin("work")
    with ws.events(debounce=0) as parents, draft.events(debounce=0) as events:
        ws.write_text("parent.txt", "p\n")
        ws.checkpoint()
        step = draft.write_text("new.txt", "new\n").draft_step
        event = events.get(30)
        assert (event.changes.paths, event.steps) == (["new.txt"], (step.id,))
        with draft.checkout() as directory:
            (directory / "a.txt").unlink()
            assert events.get(30).changes.paths == ["a.txt"]
        draft.discard()
        assert list(events) == []
        changes = [event.changes.paths for event in parents.drain() if isinstance(event, ChangeEvent)]
        assert changes == [["parent.txt"]]


def test_reads_keep_working_while_a_draft_commits(root):
    is_writing, may_go_on = threading.Event(), threading.Event()

    class Slow(LocalFileSystem):
        def create(self, *arguments, **options):
            if threading.current_thread().name == "committer":
                is_writing.set()
                may_go_on.wait(60)
            return super().create(*arguments, **options)

    with Workspace(Slow(root)) as ws:
        draft = ws.begin("work")
        with draft.checkout():
            edit(draft, "turn", "line 2", "two")
        committer = threading.Thread(target=ws.resume("work").commit, name="committer")
        committer.start()
        try:
            assert is_writing.wait(60)
            assert "two\n" in draft.read_text("a.txt")
            assert list(draft.search("two", output="files")) == ["a.txt"]
            assert draft.diff().paths == [status.path for status in draft.status()] == ["a.txt"]
            assert labels(draft.steps())[0] == "turn"
            assert credits(draft, "a.txt") == {"two": "turn"}
            with pytest.raises(TransactionBusyError):
                draft.undo()
            assert committer.is_alive()
        finally:
            may_go_on.set()
            committer.join()


# After the commit


def test_a_committed_drafts_steps_are_beneath_the_commit_and_blame_names_them(ws):
    draft = ws.begin("work")
    first = draft.replace("a.txt", "line 2\n", "two\n").draft_step
    second = draft.write_text("pkg/b.txt", "new\n").draft_step
    edit(ws, "parent", "line 30", "thirty")
    commit = draft.commit().step
    assert ws.steps()[-1] == commit
    assert first not in ws.steps()
    assert ws.steps(under=commit) == [first, second]
    assert ws.steps(under=commit, path="pkg") == [second]
    assert ws.step(first).commit == commit.id
    assert credits(ws, "a.txt") == {"two": first.label, "thirty": "parent"}


def test_one_turn_of_a_committed_draft_is_undone_in_the_workspace(ws, root):
    ws.write_text("a.txt", LINES.replace("line 2\n", "old\n"))
    draft = ws.begin("work")
    first = edit(draft, "first", "old", "two")
    edit(draft, "second", "line 30", "thirty")
    draft.commit()
    ws.undo(first)
    assert credits(ws, "a.txt") == {"old": "write_text a.txt", "thirty": "second"}
    assert ws.step(first).undone
    ws.undo()
    assert (root / "a.txt").read_text() == LINES.replace("line 2\n", "old\n")


def test_undoing_the_commit_undoes_the_steps_beneath_it(ws):
    draft = ws.begin("work")
    step = draft.write_text("new.txt", "new\n").draft_step
    draft.commit()
    ws.undo()
    assert ws.step(step).undone
    assert ws.undo(step).reverted == ()
    ws.redo()
    assert not ws.step(step).undone


def test_each_partial_commit_has_the_steps_that_it_holds(ws):
    draft = ws.begin("work")
    one = draft.write_text("one.txt", "1\n").draft_step
    two = draft.write_text("two.txt", "2\n").draft_step
    first = draft.commit(paths=["one.txt"], keep_open=True).step
    second = draft.commit(keep_open=True).step
    three = draft.write_text("one.txt", "3\n").draft_step
    third = draft.commit().step
    assert [ws.steps(under=commit) for commit in (first, second, third)] == [[one], [two], [three]]


def test_an_undo_in_an_open_draft_counts_in_the_workspace_only_once_it_is_committed(ws):
    draft = ws.begin("work")
    step = draft.write_text("new.txt", "new\n").draft_step
    draft.commit(keep_open=True)
    draft.undo()
    assert (draft.step(step).undone, ws.step(step).undone) == (True, False)
    draft.commit()
    assert ws.step(step).undone


@pytest.mark.parametrize("undone", [1, 2])
def test_a_commit_is_undone_after_one_of_its_steps(ws, root, undone):
    draft = ws.begin("work")
    edits = [
        draft.write_text("new.txt", LINES),
        draft.replace("new.txt", "line 2\n", "two\n"),
        draft.replace("new.txt", "line 30\n", "thirty\n"),
    ]
    draft.commit()
    committed = (root / "new.txt").read_text()
    ws.undo(edits[undone].draft_step)
    ws.undo()
    assert not (root / "new.txt").exists()
    ws.redo()
    ws.redo()
    assert (root / "new.txt").read_text() == committed


def test_a_commit_is_undone_after_the_step_that_renamed_its_file(ws, root):
    before = contents(root)
    draft = ws.begin("work")
    draft.write_text("new.txt", "new\n")
    step = draft.move("new.txt", "renamed.txt").draft_step
    draft.commit()
    ws.undo(step)
    ws.undo()
    assert contents(root) == before


def test_undoing_a_commit_leaves_a_file_that_was_written_again_after_its_step_was_undone(ws, root):
    draft = ws.begin("work")
    step = draft.write_text("new.txt", "new\n").draft_step
    commit = draft.commit().step
    ws.undo(step)
    (root / "new.txt").write_text("new\n")
    ws.undo(commit)
    assert (root / "new.txt").exists()


@pytest.mark.parametrize("in_checkout", [False, True])
@pytest.mark.parametrize("why", ["left in the draft", "the same on both sides", "the parent's side taken"])
def test_undoing_a_committed_step_leaves_what_the_commit_did_not_bring_in(ws, root, why, in_checkout):
    draft = ws.begin("work")
    with draft.checkout() as directory, draft.record() as step:
        for name in ("one.txt", "two.txt"):
            (directory / name).write_text("draft\n") if in_checkout else draft.write_text(name, "draft\n")
    own = "parent\n" if why == "the parent's side taken" else "draft\n"
    (root / "two.txt").write_text(own)
    if why == "the parent's side taken":
        draft.resolve("two.txt", "parent")
    draft.commit(paths=["one.txt"] if why == "left in the draft" else None, keep_open=True)
    assert ws.undo(step).paths == ["one.txt"]
    assert (root / "two.txt").read_text() == own


def test_the_rest_of_an_undone_step_can_be_undone_once_it_is_committed_too(ws):
    draft = ws.begin("work")
    with draft.checkout() as directory, draft.record() as step:
        make(directory, {"one.txt": b"1\n", "two.txt": b"2\n"})
    draft.commit(paths=["one.txt"], keep_open=True)
    ws.undo(step)
    draft.commit()
    assert ws.undo(step).paths == ["two.txt"]


def test_a_committed_step_is_undone_where_it_cancelled_an_earlier_one(ws, root):
    draft = ws.begin("work")
    draft.write_text("pkg/b.txt", "first\n")
    with draft.record() as step:
        draft.write_text("pkg/b.txt", "b\n")
        draft.write_text("new.txt", "new\n")
    draft.commit()
    ws.undo(step)
    assert (root / "pkg/b.txt").read_text() == "first\n"


@pytest.mark.parametrize("undone_in", ["fork", "workspace"])
def test_a_step_that_one_fork_took_back_is_in_effect_through_the_commit_of_another(ws, undone_in):
    draft = ws.begin("work")
    step = draft.write_text("new.txt", "new\n").draft_step
    fork = draft.fork("other")
    if undone_in == "fork":
        fork.undo()
    fork.write_text("other.txt", "other\n")
    fork.commit()
    if undone_in == "workspace":
        ws.undo()
    draft.commit()
    assert ws.undo(step).paths == ["new.txt"]


def test_a_commit_during_a_recording_ends_it(ws):
    draft = ws.begin("work")
    with draft.checkout() as directory, draft.record(label="turn") as step:
        (directory / "new.txt").write_text("new\n")
        commit = draft.commit().step
    assert (step.recording, step.commit, step.changes.paths) == (False, commit.id, ["new.txt"])


def test_a_fork_has_the_steps_so_far_and_undoes_them_only_for_itself(ws):
    first = ws.begin("first")
    shared = edit(first, "shared", "line 2", "two")
    other = edit(first, "other", "line 10", "ten")
    second = first.fork("second")
    edit(first, "later", "line 20", "twenty")
    second.undo()
    edit(second, "own", "line 30", "thirty")
    assert (second.step(other).undone, first.step(other).undone) == (True, False)
    first.discard()
    commit = second.commit().step
    ws.compact()
    assert labels(step for step in ws.steps(under=commit) if step.parent is None) == [
        shared.label,
        "other",
        f"undo {other}",
        "own",
    ]
    assert credits(ws, "a.txt") == {"two": "shared", "thirty": "own"}


# Compaction and discarding


def test_compaction_keeps_a_drafts_history_while_it_is_open_or_its_commit_is_kept(ws):
    draft = ws.begin("work")
    first = draft.write_text("new.txt", "first\n").draft_step
    draft.write_text("new.txt", "second\n")
    assert compact_all(ws).steps == ()
    draft.undo()
    assert draft.read_text("new.txt") == "first\n"
    draft.commit()
    ws.compact(keep_steps=1, keep_days=0)
    assert credits(ws, "new.txt") == {"first": first.label}
    assert first.id in compact_all(ws).steps
    assert ws.verify().ok


def test_a_discarded_draft_comes_back_with_its_steps(ws, root):
    draft = ws.begin("work", label="tidy")
    with draft.checkout() as directory:
        step = draft.write_text("new.txt", "new\n").draft_step
        (directory / "typed.txt").write_text("typed\n")
        draft.discard()
    with ws.begin("other").checkout():
        pass
    again = ws.undiscard("work")
    assert again.steps() == [step]
    again.undo()
    assert again.commit().step.label == "tidy"
    assert set(contents(root)) >= {"typed.txt"} and not (root / "new.txt").exists()
    with pytest.raises(NotFoundError):
        ws.undiscard("work")


def test_a_discarded_draft_whose_name_is_taken_needs_another(ws):
    draft = ws.begin("work")
    draft.write_text("old.txt", "old\n")
    draft.discard()
    ws.begin("work")
    with pytest.raises(ExistsError):
        ws.undiscard("work")
    assert ws.undiscard("work", new_name="old").exists("old.txt")


def test_compaction_drops_a_discarded_draft(ws):
    draft = ws.begin("work")
    step = draft.write_text("new.txt", "new\n").draft_step
    draft.discard()
    ws.compact(dry_run=True)
    ws.undiscard("work").discard()
    assert ws.compact().steps == (step.id,)
    with pytest.raises(NotFoundError, match="no discarded draft"):
        ws.undiscard("work")
    with pytest.raises(RevisionNotFoundError):
        ws.step(step)


# Conversations and tools


def toolbox_with_two_messages(ws):
    conversation = ws.conversation("chat")
    box = Toolbox(ws, draft="work", conversation=conversation)
    for message in (1, 2):
        conversation.at(message)
        ok(box, "apply", edits=[write(f"{message}.txt", "text\n")])
    return conversation, box


def test_reverting_a_conversation_undoes_its_steps_in_the_draft(ws):
    conversation, _ = toolbox_with_two_messages(ws)
    assert conversation.revert(1, files=True, dry_run=True).paths == ["2.txt"]
    assert ws.resume("work").exists("2.txt")
    assert conversation.revert(1, files=True).draft_step.draft == "work"
    assert ws.resume("work").diff().paths == ["1.txt"]


def test_reverting_a_conversation_after_the_commit_undoes_its_steps_in_the_workspace(ws, root):
    conversation, box = toolbox_with_two_messages(ws)
    ws.resume("work").commit()
    conversation.at(3)
    ok(box, "apply", edits=[write("3.txt", "text\n")])
    assert conversation.revert(1, files=True).paths == ["2.txt", "3.txt"]
    assert {path.name for path in root.glob("?.txt")} == {"1.txt", "a.txt"}
    assert not ws.resume("work").exists("3.txt")


def test_a_conversation_that_committed_its_own_draft_is_reverted(ws, root):
    conversation = ws.conversation("chat")
    box = Toolbox(ws, conversation=conversation)
    conversation.at(1)
    ok(box, "draft", action="begin")
    for name, text in (("1.txt", "one\n"), ("1.txt", "two\n")):
        ok(box, "apply", edits=[write(name, text)])
    ok(box, "draft", action="commit")
    assert conversation.revert(0, files=True).paths == ["1.txt"]
    assert not (root / "1.txt").exists()


def test_a_conflict_in_one_history_leaves_the_others_as_they_are(ws, root):
    conversation, box = toolbox_with_two_messages(ws)
    ws.resume("work").commit()
    ok(box, "apply", edits=[write("3.txt", "text\n")])
    (root / "2.txt").write_text("typed\n")
    with pytest.raises(ConflictError):
        conversation.revert(1, files=True)
    assert ws.resume("work").exists("3.txt")


def test_the_tools_list_show_and_undo_a_drafts_steps(ws):
    _, box = toolbox_with_two_messages(ws)
    newest = ok(box, "history")["entries"][0]
    assert [change["path"] for change in ok(box, "diff", step=newest["id"])["changes"]] == ["2.txt"]
    ok(box, "undo")
    assert ws.resume("work").diff().paths == ["1.txt"]
    assert code(box, "undo", restore=newest["id"]) == "unsupported"


def test_the_awaited_forms(root):
    async def main():
        async with AsyncWorkspace.open(root) as ws:
            draft = await ws.begin("work")
            async with draft.record(label="turn") as step:
                await draft.write_text("one.txt", "1\n")
                await draft.write_text("two.txt", "2\n")
            assert (await draft.diff(step=step)).paths == ["one.txt", "two.txt"]
            await draft.discard()
            draft = await ws.undiscard("work")
            assert labels((await draft.undo()).reverted) == ["turn"]

    asyncio.run(main())
