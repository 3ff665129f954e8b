"""Which step wrote each line, and finding steps and records by path."""

import os
import random
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest

from treehold import Edit, EncodingError, UnsupportedError, Workspace, store_for

from support.processes import cli, cli_json
from support.trees import commit_all, git, make, sh

BODY = "".join(f"line {number}\n" for number in range(20))


def credits(ws, path, **options):
    """Return the step of each line that is not from before history, by the line's text."""
    return {line.line: line.step for line in ws.blame(path, **options) if not line.before_history}


def run(ws, root, script, author="agent"):
    with ws.record(author=author, label=script) as step:
        sh(root, script)
    return step.id


@pytest.fixture(autouse=True)
def _old_file(root):
    make(root, {"a": BODY.encode()})


def test_lines_go_to_steps_to_nobody_or_to_the_time_before_history(ws, root):
    first = run(ws, root, "echo first >> a")
    sh(root, "echo typed >> a")
    second = ws.append_text("a", "second\n").step.id
    sh(root, "echo 'not seen yet' >> a")
    assert credits(ws, "a") == {"first": first, "typed": None, "second": second, "not seen yet": None}
    assert credits(ws, "a", at=first) == {"first": first}
    line = ws.blame("a")[20]
    assert (line.line_number, line.author, line.label) == (21, "agent", "echo first >> a")


@pytest.mark.parametrize(
    "scripts",
    [
        ["mv a b; echo edited >> b"],
        ["cp a b; echo edited >> b", "rm a"],
        ["mv a ../x", "mv ../x b; echo edited >> b"],
    ],
)
def test_a_rename_with_an_edit_is_followed(ws, root, scripts):
    first = run(ws, root, "echo first >> a")
    step = None
    for script in scripts:
        with ws.record(step=step) as step:
            sh(root, script)
    assert credits(ws, "b") == {"first": first, "edited": step.id}
    assert [record.step for record in ws.history(path="b", follow=True, newest_first=True)][-1] == first
    assert [(change.effect, change.moved_from) for change in ws.diff(step=step)] == [("moved", "a")]


def test_a_file_that_is_made_anew_owes_nothing_to_the_old_one(ws, root):
    run(ws, root, "echo same > b")
    run(ws, root, "rm b")
    again = run(ws, root, "echo same > b")
    assert credits(ws, "b") == {"same": again}


@pytest.mark.parametrize("script", ["rm a", "sed -i /first/d a", "mv a b"])
@pytest.mark.parametrize("how", ["undo", "restore"])
def test_a_line_that_is_brought_back_is_its_first_author_s(ws, root, script, how):
    first = run(ws, root, "echo first >> a")
    run(ws, root, script)
    ws.undo() if how == "undo" else ws.restore(first)
    assert credits(ws, "a") == {"first": first}


def test_an_undo_that_is_merged_with_later_work_and_its_redo_keep_all_credits(ws, root):
    first = run(ws, root, "echo first >> a")
    second = run(ws, root, "sed -i s/first/second/ a")
    third = run(ws, root, "sed -i '1i third' a")
    ws.undo(second)
    assert credits(ws, "a") == {"third": third, "first": first}
    ws.redo()
    assert credits(ws, "a") == {"third": third, "second": second}


def test_after_compaction_old_lines_are_credited_to_no_step(ws, root):
    run(ws, root, "echo first >> a")
    run(ws, root, "echo second >> a")
    third = run(ws, root, "echo third >> a")
    ws.compact(keep_steps=1, keep_days=0)
    assert credits(ws, "a") == {"third": third}


@pytest.mark.parametrize("encoding", ["utf-16", "cp1251", "utf-8-sig"])
def test_any_encoding_is_blamed_by_its_lines(ws, root, encoding):
    text = "// Проверка прав пользователя перед сохранением заказа\r\n"
    make(root, {"b": text.encode(encoding)})
    step = ws.append_text("b", "// Новый заказ\n").step.id
    assert credits(ws, "b") == {"// Новый заказ": step}


def test_a_binary_file_is_refused(ws, root):
    make(root, {"b": bytes(range(256))})
    with pytest.raises(EncodingError):
        ws.blame("b")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 5))))
def test_blame_agrees_with_git(ws, root, seed):
    rng = random.Random(seed)
    commit_all(root)
    path = root / "a"
    for number in range(12):
        lines = path.read_text().splitlines()
        start = rng.randint(0, len(lines))
        lines[start : start + rng.randint(0, 2)] = [f"{number}.{index}" for index in range(rng.randint(1, 3))]
        with ws.record() as step:
            if rng.random() < 0.2:
                path = path.rename(root / f"name {number}")
            path.write_text("\n".join(lines) + "\n")
        git(root, "add", "-A")
        git(root, "commit", "-qm", step.id)
    output = git(root, "blame", "--line-porcelain", path.name).decode().splitlines()
    expected = [line.removeprefix("summary ") for line in output if line.startswith("summary ")]
    step_ids = {step.id for step in ws.steps()}
    assert [line.step for line in ws.blame(path)] == [name if name in step_ids else None for name in expected]


def test_steps_are_found_by_author_path_time_and_content(ws, root):
    first = run(ws, root, "mkdir d; echo needle > d/x", author="claude:one")
    second = run(ws, root, "echo hay >> d/x; echo hay > d0", author="claude:two")
    third = run(ws, root, "echo needle >> d0", author="claudette")

    def found(**filters):
        return [step.id for step in ws.steps(**filters)]

    assert found(by="claude") == [first, second]
    assert found(by="claude", limit=1) == [second]
    assert found(path="d") == [first, second]
    assert found(since=first) == [second, third]
    assert found(since=f"{second}^") == [second, third]
    assert found(since=datetime.now(UTC) + timedelta(hours=1)) == []
    assert found(containing="needle") == [first, third]
    assert found(containing="needle", path="d0") == [third]


def test_searching_by_content_does_not_reveal_a_secret(ws, root):
    make(root, {".gitignore": b".env\n"})
    run(ws, root, "echo KEY=secret > .env")
    ws.write_text(".env", "KEY=other\n")
    assert ws.steps(containing="KEY=s") == []


def test_searching_by_content_reads_files_that_are_too_large_for_a_diff(ws, root):
    run(ws, root, "seq 300000 > large")
    added = run(ws, root, "echo needle >> large")
    assert [step.id for step in ws.steps(containing="needle")] == [added]


def test_an_author_s_net_change_leaves_out_others_work_and_what_is_undone(ws, root):
    run(ws, root, "sed -i '1i first' a", author="claude:one")
    run(ws, root, "sed -i 's/line 9/theirs/' a", author="codex:one")
    run(ws, root, "echo last >> a", author="claude:two")
    ws.undo(run(ws, root, "echo undone > b", author="claude:two"))
    (change,) = ws.diff(by="claude")
    assert [line for line in change.diff.splitlines()[3:] if line[0] in "+-"] == ["+first", "+last"]


def test_one_path_s_history_reads_only_its_own_records(ws, monkeypatch):
    for number in range(50):
        ws.write_text(f"other/{number}", "x")
    ws.append_text("a", "new\n")
    table = type(ws._context.store.records)
    read = []
    original = table.body
    monkeypatch.setattr(
        table, "body", lambda self, sequence: read.append(sequence) or original(self, sequence)
    )
    assert len(ws.history(path="a")) == len(ws.steps(path="a")) == len(credits(ws, "a")) == 1
    assert len(set(read)) == 1


@pytest.mark.parametrize(
    "damage", ["DELETE FROM record_paths", "DELETE FROM record_paths WHERE sequence > 1"]
)
def test_records_that_an_older_release_did_not_index_are_found(root, damage):
    with Workspace.open(root) as ws:
        ws.append_text("a", "1\n")
        ws.append_text("a", "2\n")
    with sqlite3.connect(store_for(root) / "store.db") as database:
        database.execute(damage)
    database.close()
    with Workspace.open(root) as ws:
        ws.append_text("a", "3\n")
        assert [step.id for step in ws.steps(path="a")] == ["s1", "s2", "s3"]


def test_a_chat_interface_can_link_steps_to_messages_and_preview_a_revert(ws, root):
    start = ws.checkpoint()
    conversation = ws.conversation("chat")
    conversation.at(2)
    with ws.record(conversation=conversation) as step:
        make(root, {"b": b"new"})
    assert (step.conversation, step.message) == ("chat", 2)
    assert conversation.revert(1, files=True, dry_run=True).paths == ["b"]
    assert (root / "b").exists()
    assert ws.steps()[-1].message == 2
    assert ws.restore(start).checkpoint.source == start.id


def test_the_command_prints_credits_and_an_agent_trace(ws, root):
    ws.apply(Edit.append_text("a", "x\ny\n"), author="claude:0123456789abcdef", label="Add \x1b[31m two")
    lines = cli(root, "blame", "a").stdout.decode().splitlines()
    assert lines[0].split() == ["-", "(before", "history)", "1|", "line", "0"]
    assert lines[-1].split() == ["s1", "claude:abcdef", "Add", "\\x1b[31m", "two", "22|", "y"]
    (file,) = cli_json(root, "blame", "a", "--agent-trace")["files"]
    assert [(each["contributor"]["type"], each["ranges"]) for each in file["conversations"]] == [
        ("unknown", [{"start_line": 1, "end_line": 20}]),
        ("ai", [{"start_line": 21, "end_line": 22}]),
    ]


def test_a_rename_and_a_new_file_that_no_snapshot_has_seen_are_followed(ws, root):
    first = run(ws, root, "echo first >> a")
    sh(root, "mv a b; echo typed > new")
    assert credits(ws, "b") == {"first": first}
    assert credits(ws, "new") == {"typed": None}


def test_a_line_typed_after_a_compaction_is_not_before_history(ws, root):
    run(ws, root, "echo dropped >> a")
    kept = run(ws, root, "echo kept >> a")
    ws.compact(keep_steps=1, keep_days=0)
    sh(root, "echo typed >> a")
    assert credits(ws, "a") == {"kept": kept, "typed": None}


@pytest.mark.parametrize("path", [".env", "data/key", "link"])
def test_an_ignored_file_is_not_blamed(ws, root, path):
    make(root, {".gitignore": b".env\ndata/\n"})
    run(ws, root, "mkdir data; echo secret | tee .env data/key; ln -s .env link")
    with pytest.raises(UnsupportedError, match="ignored"):
        ws.blame(path)


def test_an_ignored_file_is_not_blamed_at_a_revision(ws, root):
    make(root, {".gitignore": b".env\n"})
    step = run(ws, root, "echo secret > .env")
    with pytest.raises(UnsupportedError, match="ignored"):
        ws.blame(".env", at=step)


def test_an_ignored_file_is_not_blamed_before_the_first_snapshot(ws, root):
    make(root, {".gitignore": b".env\n", ".env": b"secret\n"})
    with pytest.raises(UnsupportedError, match="ignored"):
        ws.blame(".env")
