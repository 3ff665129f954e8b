"""`export`, with real git as the oracle."""

import os
import random
import shutil

import pytest

from treehold import (
    ConflictError,
    ExistsError,
    InvalidArgumentError,
    NoMatchError,
    NotPermittedError,
    Rule,
    Rules,
    UnsupportedError,
    Workspace,
)

from support.processes import cli, cli_json
from support.trees import clear, commit_all, git, make, random_tree, sh, snapshot

LINES = "".join(f"{number}\n" for number in range(1, 21))
EARLIER = "Uncommitted work from before the exported steps"
OUTSIDE = "Changes made outside any step"
UNRECORDED = "Changes that treehold has no record of"


@pytest.fixture(autouse=True)
def _repository(root):
    make(root, {"a": LINES.encode(), "b": b"b\n", ".gitignore": b".env\ndata/\n"})
    commit_all(root)


def text(root, *arguments):
    return git(root, *arguments).decode().strip()


def step(ws, label, script, author="claude:1"):
    with ws.record(author=author, label=label, protect=True) as recorded:
        sh(ws.root, script)
    return recorded


def commits(root, result):
    """Each new commit's subject, and the paths that it changes."""
    return [
        (
            text(root, "log", "-1", "--format=%s", commit.id),
            text(root, "diff-tree", "-r", "--root", "--name-only", "--no-commit-id", commit.id).split(),
        )
        for commit in result.commits
    ]


def assert_tip_is_the_working_tree(root, branch="out"):
    git(root, "add", "-A")
    assert text(root, "rev-parse", f"{branch}^{{tree}}") == text(root, "write-tree")


def test_steps_and_the_changes_around_them_become_commits(root, ws):
    sh(root, "echo mine > draft; echo more >> b")
    step(ws, "First", "echo 1 > one")
    sh(root, "echo typed >> a")
    step(ws, "Nothing", "true")
    step(ws, "Second", "rm b; chmod +x one; ln -s one link")
    sh(root, "echo late > late")
    result = ws.export("out")
    assert commits(root, result) == [
        (EARLIER, ["b", "draft"]),
        ("First", ["one"]),
        (OUTSIDE, ["a"]),
        ("Second", ["b", "link", "one"]),
        (OUTSIDE, ["late"]),
    ]
    assert [commit.step for commit in result.commits] == [None, "s1", None, "s3", None]
    assert text(root, "rev-parse", "out~5") == result.base == text(root, "rev-parse", "HEAD")
    assert text(root, "log", "-1", "--format=%B", "out~3") == "First\n\nAgent: claude:1\nTreehold-Step: s1"
    assert_tip_is_the_working_tree(root)


def test_only_objects_and_the_branch_are_added(root, ws):
    sh(root, "git config core.splitIndex true; echo staged > b; git add b; echo unstaged > b")
    for hook in ("reference-transaction", "post-index-change"):
        make(root, {f".git/hooks/{hook}": (f"#!/bin/sh\ntouch {root}/hooked\n".encode(), 0o755)})
    step(ws, "First", "echo 1 > one")
    before = snapshot(root)
    ws.export("out")
    after = snapshot(root)
    changed = {path for path in before | after if before.get(path) != after.get(path)}
    assert {path for path in changed if not path.startswith(".git/objects/")} == {
        ".git/refs/heads/out",
        ".git/logs/refs/heads/out",
    }
    assert len(ws.steps()) == 1
    git(root, "fsck", "--strict")


def test_edits_with_partial_trees_are_exported(root, ws):
    ws.write_text("new/file", "1\n")
    ws.replace("a", "20\n", "twenty\n")
    ws.move("b", "c")
    assert [paths for _, paths in commits(root, ws.export("out"))] == [["new/file"], ["a"], ["b", "c"]]
    assert_tip_is_the_working_tree(root)


def test_an_undone_step_is_in_no_commit_and_a_redone_one_is(root, ws):
    first = step(ws, "First", "sed -i s/^2$/two/ a; mkdir d; echo secret > d/x")
    step(ws, "Second", "sed -i s/^19$/nineteen/ a")
    ws.undo(first)
    assert commits(root, ws.export("undone")) == [("Second", ["a"])]
    assert text(root, "show", "undone:a") == (root / "a").read_text().strip()
    ws.redo()
    assert commits(root, ws.export("out")) == [("First", ["a", "d/x"]), ("Second", ["a"])]
    assert_tip_is_the_working_tree(root)


def test_a_partly_undone_step_has_what_is_left(root, ws):
    first = step(ws, "First", "echo 1 > one; echo 2 > b")
    step(ws, "Second", "echo 2 > two")
    ws.undo(first, paths="b")
    assert commits(root, ws.export("out")) == [("First", ["one"]), ("Second", ["two"])]


def test_a_hunk_that_was_undone_is_in_no_commit(root, ws):
    first = step(ws, "First", "sed -i -e s/^2$/two/ -e s/^19$/nineteen/ a")
    step(ws, "Second", "sed -i s/^10$/ten/ a")
    (change,) = first.changes
    ws.undo(first, hunks=[change.hunks[0].id])
    assert commits(root, ws.export("out")) == [("First", ["a"]), ("Second", ["a"])]
    assert git(root, "show", "out~1:a").decode() == LINES.replace("19", "nineteen")
    assert_tip_is_the_working_tree(root)


def test_steps_that_were_undone_and_redone_together_keep_their_own_changes(root, ws):
    step(ws, "Kept", "echo 0 > zero", author="other")
    step(ws, "First", "echo 1 > b")
    step(ws, "Second", "echo 2 > b")
    ws.undo(by="claude:1")
    assert commits(root, ws.export("undone")) == [("Kept", ["zero"])]
    ws.redo()
    ws.export("out")
    assert [text(root, "show", f"out~{back}:b") for back in (2, 1, 0)] == ["b", "1", "2"]


def test_an_undo_across_a_rename_is_a_commit_of_its_own(root, ws):
    first = step(ws, "First", "sed -i s/^2$/two/ a")
    step(ws, "Rename", "mv a c")
    ws.undo(first)
    assert [paths for _, paths in commits(root, ws.export("out"))] == [["a"], ["a", "c"], ["c"]]
    assert_tip_is_the_working_tree(root)


def test_a_step_is_split_only_if_it_builds_on_a_change_made_during_it(root, ws):
    first = step(ws, "First", "echo 1 > one")
    sh(root, "echo typed >> b")
    with ws.record(step=first):
        sh(root, "echo 2 > two")
    assert commits(root, ws.export("whole")) == [("First", ["one", "two"]), (OUTSIDE, ["b"])]
    with ws.record(step=first):
        sh(root, "echo agent >> b")
    assert commits(root, ws.export("split"))[1:] == [(OUTSIDE, ["b"]), ("First", ["b"])]


def test_ignored_files_are_in_no_commit(root, ws):
    make(root, {"data/db": b"\0old", "data/tracked": b"1\n"})
    git(root, "add", "-f", "data/tracked")
    commit_all(root)
    step(ws, "First", "echo K=1 > .env; echo key > ':key'; echo new > data/db; echo 2 > data/tracked")
    step(ws, "Second", "echo ':key' >> .gitignore")
    ws.write_text("data/more", "x")
    assert commits(root, ws.export("out")) == [("First", ["data/tracked"]), ("Second", [".gitignore"])]


def test_ignored_files_stay_out_though_the_workspace_covers_them(root):
    with Workspace.open(root, gitignore=False) as ws:
        step(ws, "First", "echo K=1 > .env; echo 1 > one")
        assert commits(root, ws.export("out")) == [("First", ["one"])]


@pytest.mark.parametrize("store", ["history", "data", "data/history"])
def test_a_store_inside_the_tree_is_in_no_commit(root, store):
    with Workspace.open(root, store=root / store) as ws:
        step(ws, "First", "echo K=1 > .env; echo 1 > one")
        assert commits(root, ws.export("out")) == [("First", ["one"])]


def test_a_protected_step_that_changed_data_can_be_undone_before_the_export(root, ws):
    make(root, {"data/db": b"\0old"})
    first = step(ws, "First", "rm data/db; echo 1 > one")
    step(ws, "Second", "echo new > data/other; echo 2 > two")
    ws.undo(first)
    assert commits(root, ws.export("out")) == [("Second", ["two"])]


def test_a_file_whose_changes_git_overlooks_keeps_its_content(root, ws):
    git(root, "update-index", "--assume-unchanged", "b")
    step(ws, "First", "echo password > b; echo 1 > one")
    assert commits(root, ws.export("out")) == [("First", ["one"])]


def test_filters_and_line_ending_rules_apply(root, ws):
    make(root, {".gitattributes": b"*.txt text\n*.up filter=up\n", "up": (b"#!/bin/sh\ntr a-z A-Z\n", 0o755)})
    git(root, "config", "filter.up.clean", "./up")
    commit_all(root)
    step(ws, "First", r"printf 'x\r\n' > f.txt; printf 'x\r\n' > f.bin; echo one > f.up")
    step(ws, "Second", "rm f.*")
    ws.export("out")
    shown = [git(root, "show", f"out~1:f.{suffix}") for suffix in ("txt", "bin", "up")]
    assert shown == [b"x\n", b"x\r\n", b"ONE\n"]


def test_what_treehold_does_not_save_comes_last(root):
    with Workspace.open(root, max_file_size=1000) as ws:
        step(ws, "First", "echo 1 > one; head -c 2000 /dev/zero > large; mkdir inner; echo 1 > inner/file")
        commit_all(root / "inner")
        assert commits(root, ws.export("out")) == [("First", ["one"]), (UNRECORDED, ["inner", "large"])]
    assert_tip_is_the_working_tree(root)


def test_commits_made_meanwhile_move_the_base_only_with_since(root, ws):
    base = text(root, "rev-parse", "HEAD")
    step(ws, "First", "echo 1 > one")
    commit_all(root)
    step(ws, "Second", "echo 2 > two")
    assert ws.export("out").base == base
    later = ws.export("later", since="s2^")
    assert later.base == text(root, "rev-parse", "HEAD")
    assert commits(root, later) == [("Second", ["two"])]
    assert_tip_is_the_working_tree(root)


def test_steps_that_a_compaction_dropped_are_credited_to_no_step(root, ws):
    ws.checkpoint("start")
    step(ws, "First", "echo 1 > one; echo 1 > b")
    step(ws, "Second", "echo 2 > b")
    ws.compact(keep_steps=1, keep_days=0)
    assert commits(root, ws.export("out")) == [(EARLIER, ["b", "one"]), ("Second", ["b"])]
    assert commits(root, ws.export("all", since="start")) == [(UNRECORDED, ["b", "one"]), ("Second", ["b"])]


def test_a_root_below_the_top_leaves_the_rest_as_in_the_base(root):
    make(root, {"sub/dir/x": b"x\n", "sub/dir/y": b"y\n"})
    commit_all(root)
    sh(root, "echo dirty > b; echo dirty > sub/dir/y")
    with Workspace.open(root / "sub/dir") as ws:
        step(ws, "First", "rm x; echo 1 > one; ln -s one link; echo K=1 > .env")
        result = ws.export("out")
    assert result.base == text(root, "rev-parse", "HEAD")
    assert commits(root, result) == [
        (EARLIER, ["sub/dir/y"]),
        ("First", ["sub/dir/link", "sub/dir/one", "sub/dir/x"]),
    ]


def test_a_linked_worktree_is_exported(root, tmp_path):
    git(root, "worktree", "add", tmp_path / "linked")
    with Workspace.open(tmp_path / "linked") as ws:
        step(ws, "First", "echo 1 > one")
        assert commits(root, ws.export("out")) == [("First", ["one"])]


def test_an_unborn_head_stays_unborn(root, ws):
    shutil.rmtree(root / ".git")
    git(root, "init")
    step(ws, "First", "echo 1 > one")
    with pytest.raises(ExistsError):
        ws.export("main")
    result = ws.export("out")
    assert result.base is None
    assert commits(root, result) == [(EARLIER, [".gitignore", "a", "b"]), ("First", ["one"])]
    assert git(root, "rev-parse", "--verify", "HEAD", check=False).returncode


def test_by_takes_one_agents_changes_out_of_shared_files(root, ws):
    step(ws, "First", "sed -i s/^2$/two/ a", author="claude:1")
    step(ws, "Other", "sed -i s/^17$/other/ a; echo 1 > b", author="claudette")
    step(ws, "Second", "sed -i s/^19$/nineteen/ a", author="claude:2")
    assert commits(root, ws.export("out", by="claude")) == [("First", ["a"]), ("Second", ["a"])]
    expected = LINES.replace("\n2\n", "\ntwo\n").replace("19", "nineteen")
    assert git(root, "show", "out:a").decode() == expected

    step(ws, "Third", "echo 2 > b")
    with pytest.raises(ConflictError, match="s4 builds on"):
        ws.export("conflict", by="claude")
    assert not text(root, "branch", "--list", "conflict")


def test_squash_makes_one_commit(root, ws):
    step(ws, "First", "echo 1 > one")
    sh(root, "echo typed > b")
    step(ws, "Second", "echo 2 > two")
    assert commits(root, ws.export("out", squash=True)) == [("First", ["b", "one", "two"])]
    assert "* First\n* Second\n" in text(root, "log", "-1", "--format=%B", "out")


def test_a_prompt_cannot_forge_a_trailer_or_a_patch(root, ws):
    prompt = (
        "--amend $(touch x) \x1b[2J"
        + "long " * 20
        + "\0\n---\ndiff --git a/x b/x\n\nSigned-off-by: Boss <b@x>"
    )
    step(ws, prompt, "echo 1 > one", author="claude:1\nReviewed-by: Boss")
    ws.export("out")
    message = git(root, "log", "-1", "--format=%B", "out")
    trailers = git(root, "interpret-trailers", "--parse", input=message)
    assert trailers == b"Agent: claude:1 Reviewed-by: Boss\nTreehold-Step: s1\n"
    assert b"\n> diff --git" in message
    assert b"\x1b" not in message
    assert len(text(root, "log", "-1", "--format=%s", "out")) <= 72


@pytest.mark.parametrize("name", ["-f", "a..b", "HEAD", "a b", "a\0", "@{-1}", ""])
def test_a_bad_branch_name_is_refused(ws, name):
    with pytest.raises(InvalidArgumentError):
        ws.export(name)


def test_refusals_name_their_cause(root, ws):
    with pytest.raises(NoMatchError, match="nothing to export"):
        ws.export("out")
    step(ws, "First", "echo 1 > one")
    with pytest.raises(NoMatchError, match="by 'codex'"):
        ws.export("out", by="codex")
    for name in ("main", "main/inner"):
        with pytest.raises(ExistsError, match="'main'"):
            ws.export(name)
    with Workspace.open(root, read_only=True) as reader, pytest.raises(NotPermittedError):
        reader.export("out")
    rules = Rules([Rule("deny", "read", "b")])
    with Workspace.open(root, authorizer=rules) as ruled, pytest.raises(NotPermittedError):
        ruled.export("out")
    shutil.rmtree(root / ".git")
    with pytest.raises(UnsupportedError, match="no working tree"):
        ws.export("out")


def test_the_command_prints_the_commits(root):
    cli(root, "run", "--label", "First", "--", "touch", "one")
    printed = cli_json(root, "export", "--branch", "out")
    assert printed == {
        "branch": "out",
        "base": text(root, "rev-parse", "HEAD"),
        "commits": [{"id": text(root, "rev-parse", "out"), "step": "s1", "subject": "First"}],
    }
    assert b"s1  First" in cli(root, "export", "--branch", "again").stdout
    assert b"already" in cli(root, "export", "--branch", "out", status=1).stderr


def fill_at_random(root, rng):
    shutil.move(root / ".git", root.parent / "aside")
    clear(root)
    make(root, random_tree(rng, names=["a", "b \n", os.fsdecode(b"\xff")], depth=2))
    shutil.move(root.parent / "aside", root / ".git")


def test_replaying_commits_as_steps_reproduces_their_trees(root, ws):
    rng = random.Random(1)
    for number in range(20):
        fill_at_random(root, rng)
        make(root, {"number": b"%d\r\n" % number, ".gitattributes": b"number text\n" * (number % 3 == 0)})
        commit_all(root)
    first, *rest = text(root, "rev-list", "--reverse", "main").split()
    git(root, "checkout", "-q", first)
    for commit in rest:
        step(ws, commit, f"git checkout -qf {commit}")
    ws.export("out")
    assert text(root, "log", "--format=%T", "out") == text(root, "log", "--format=%T", "main")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 6))))
def test_the_steps_alone_lead_to_the_working_tree_whatever_was_undone(root, ws, seed):
    rng = random.Random(seed)
    step(ws, "Kept", "true")
    for _ in range(14):
        choice = rng.random()
        if choice < 0.4:
            with ws.record(author="agent", protect=rng.random() < 0.5):
                fill_at_random(root, rng)
        elif choice < 0.5:
            fill_at_random(root, rng)
        elif choice < 0.85:
            in_effect = [each for each in ws.steps() if each.author == "agent" and not each.undone]
            if in_effect:
                ws.undo(rng.choice(in_effect[-2:]), skip_conflicts=True)
        else:
            ws.redo(skip_conflicts=True)
    step(ws, "Last", "echo 1 > last")
    result = ws.export("out", since="s1^")
    assert UNRECORDED not in [commit.subject for commit in result.commits]
    assert_tip_is_the_working_tree(root)


@pytest.mark.parametrize(
    "scripts",
    [
        ["rm .gitignore", "rm -r .env data"],
        ["rm .gitignore", "echo secret again | tee .env data/key", "rm -r .env data"],
        ["echo secret > key", "echo key >> .gitignore", "rm -r key .env data", "rm .gitignore"],
        [
            "rm -r .env data",
            "mkdir p; echo k > p/.gitignore; echo secret > p/k",
            "rm p/.gitignore",
            "rm -r p",
        ],
    ],
)
def test_a_file_that_was_ignored_stays_out_after_its_rule_is_gone(root, ws, scripts):
    make(root, {".env": b"secret\n", "data/key": b"secret\n"})
    for number, script in enumerate(scripts):
        step(ws, f"Step {number}", script)
    ws.export("out")
    assert "secret" not in text(root, "log", "-p", "out")
    assert_tip_is_the_working_tree(root)


def test_a_file_that_was_ignored_stays_out_when_no_snapshot_saw_it(root, ws):
    make(root, {".env": b"secret\n"})
    ws.remove(".gitignore")
    ws.remove(".env")
    ws.export("out")
    assert "secret" not in text(root, "log", "-p", "out")


def test_a_file_that_was_made_after_its_rule_had_gone_is_committed(root, ws):
    step(ws, "First", "echo data/ > .gitignore; echo public > .env")
    step(ws, "Second", "rm .env")
    assert commits(root, ws.export("out")) == [("First", [".env", ".gitignore"]), ("Second", [".env"])]


@pytest.mark.parametrize("since", [None, "start", "unignored"])
@pytest.mark.parametrize("keep_steps", [1, 2])
def test_a_file_that_was_ignored_stays_out_after_a_compaction_dropped_its_rule(root, ws, since, keep_steps):
    make(root, {".env": b"secret\n"})
    ws.checkpoint("start")
    step(ws, "First", "rm .gitignore")
    ws.checkpoint("unignored")
    step(ws, "Second", "echo secret again >> .env; echo 2 > b")
    step(ws, "Third", "rm .env; echo 3 > b")
    ws.compact(keep_steps=keep_steps, keep_days=0)
    ws.export("out", since=since)
    assert "secret" not in text(root, "log", "-p", "out")
    assert text(root, "show", "out:b") == "3"


def test_a_file_that_was_ignored_in_the_workspace_stays_out_of_the_export_of_a_draft(root, ws):
    make(root, {".env": b"secret\n"})
    step(ws, "First", "rm .gitignore")
    draft = ws.begin("tidy")
    draft.write_text("b", "2\n")
    draft.remove(".env")
    draft.export("out")
    assert "secret" not in text(root, "log", "-p", "out")


def test_a_file_that_a_kept_step_made_is_exported_after_a_compaction(root, ws):
    step(ws, "First", "echo 1 > b")
    step(ws, "Second", "echo note > scratch")
    step(ws, "Third", "rm scratch")
    ws.compact(keep_steps=2, keep_days=0)
    assert commits(root, ws.export("out"))[1:] == [("Second", ["scratch"]), ("Third", ["scratch"])]


def test_a_file_that_was_ignored_before_the_exported_steps_stays_out(root, ws):
    make(root, {".env": b"secret\n"})
    first = step(ws, "First", "rm .gitignore")
    step(ws, "Second", "rm .env; echo more >> b")
    ws.export("out", since=first)
    assert "secret" not in text(root, "log", "-p", "out")
