"""`log`, `show` and `diff` as a person reviews turns with them, and what a conflicting undo offers."""

import shlex
import subprocess
import unicodedata

import pytest

from support.processes import TREEHOLD, cli, cli_json
from support.trees import contents, make, sh

CLAUDE = "claude:11111111-2222-3333-4444-5555556f2a91"
BODY = "".join(f"{number}\n" for number in range(1, 41))
BOTH = "take back the later work too"
CLEAN = "take back only what is clean"


@pytest.fixture(autouse=True)
def _file(root):
    make(root, {"a": BODY.encode()})


def turn(ws, root, prompt, script, author=CLAUDE):
    with ws.record(author=author, label=prompt):
        sh(root, script)


def output(root, *arguments):
    return cli(root, *arguments).stdout.decode()


def ids(root, *arguments):
    return [line.split()[0] for line in output(root, "log", *arguments).splitlines() if " ago " in line]


def body_with(lines):
    return "".join(f"{lines.get(number, number)}\n" for number in range(1, 41)).encode()


def conflict(root, *arguments):
    return cli(root, "undo", *arguments, status=3).stderr.decode()


def follow(root, message, remark):
    """Run the command that a message offers with this remark."""
    command = next(line for line in message.splitlines() if line.endswith(remark))
    script = f'treehold() {{ {shlex.join(TREEHOLD)} "$@"; }}\n{command}'
    subprocess.run(["sh", "-c", script], cwd=root, check=True, capture_output=True)


def test_the_log_has_one_short_line_for_each_step_under_its_conversation(ws, root):
    turn(ws, root, "Change the first line " * 10, "sed -i 1s/1/one/ a")
    turn(ws, root, "日本語の長いプロンプト" * 10, "echo new > b; echo more >> a")
    turn(ws, root, "Only look", "true")
    turn(ws, root, "Remove it", "rm b", author="codex:short")
    lines = output(root, "log").splitlines()
    assert [line.split()[0] for line in lines] == ["codex:short", "s4", "claude:6f2a91", "s2", "s1"]
    assert (
        max(sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in line) for line in lines) == 80
    )
    assert lines[-1].endswith("  1 file +1 -1")
    assert ids(root, "--all") == ["s4", "s3", "s2", "s1"]
    assert len(cli_json(root, "log")["steps"]) == 4


def test_undo_by_an_agent_names_its_conversations_and_undoes_none(ws, root):
    turn(ws, root, "first", "echo new > b")
    turn(ws, root, "second", "echo new > c", author="claude:short")
    assert b"claude:short, claude:6f2a91" in cli(root, "undo", "--by", "claude", status=1).stderr
    assert (root / "b").exists()
    assert (root / "c").exists()


def test_the_log_is_filtered(ws, root):
    turn(ws, root, "first", "echo needle > b")
    turn(ws, root, "second", "echo hay >> a", author="codex:short")
    for _ in range(3):
        turn(ws, root, "nothing", "true")
    assert ids(root, "-n", "1") == ["s2"]
    assert ids(root, "--by", "claude") == ids(root, "--by", "claude:6f2a91") == ["s1"]
    assert ids(root, "-S", "needle") == ids(root, "--", "b") == ["s1"]
    assert ids(root, "--since", "s1") == ["s2"]
    assert ids(root, "--since", "10m", "--", "a", "b") == ["s2", "s1"]
    assert " b | +1 -0" in output(root, "log", "--stat")


@pytest.mark.parametrize("path", [".env", "data/key"])
@pytest.mark.parametrize("command", [["show", "s1"], ["diff", "--by", "app"]])
def test_an_ignored_file_that_an_edit_wrote_is_named_without_its_content(ws, root, path, command):
    make(root, {".gitignore": b".env\ndata/\n", path: b"old secret\n"})
    ws.acting(author="app").write_text(path, "new secret\n")
    printed = cli(root, *command)
    assert path.encode() in printed.stderr
    assert b"secret" not in printed.stdout + printed.stderr
    as_json = cli_json(root, *command)
    assert [change["path"] for change in as_json["kept_aside"]] == [path]
    assert "secret" not in str(as_json)


def test_show_and_diff_take_steps_ranges_and_authors(ws, root):
    turn(ws, root, "Make b", "echo new > b")
    turn(ws, root, "Make c", "echo new > c", author="codex:short")
    turn(ws, root, "Only look", "true")

    def paths(*arguments):
        return [change["path"] for change in cli_json(root, *arguments)["changes"]]

    shown = output(root, "show", "s1")
    assert "    Make b\n" in shown
    assert shown.endswith("+new\n")
    assert paths("show", "s1") == paths("diff", "--by", "claude:6f2a91") == ["b"]
    assert paths("diff") == paths("diff", "s1..s3") == ["c"]


@pytest.mark.parametrize(
    ("remark", "left"),
    [
        (BOTH, {10: "other"}),
        (CLEAN, {10: "other", 30: "later"}),
    ],
)
def test_a_conflict_names_what_is_in_the_way_and_its_commands_work(ws, root, remark, left):
    turn(ws, root, "first", "sed -i 's/^1$/mine/; s/^30$/mine/' a; echo new > b")
    turn(ws, root, "elsewhere", "sed -i 10s/.*/other/ a")
    turn(ws, root, "same line", "sed -i 30s/.*/later/ a")
    message = cli(root, "undo", "s1", status=3).stderr.decode()
    assert "s3 (same line) is in the way in a, at line 30:" in message
    assert "    -mine\n    +later\n" in message
    assert "s2" not in message
    follow(root, message, remark)
    assert contents(root) == {"a": body_with(left)}


@pytest.mark.parametrize(("remark", "left"), [(BOTH, {}), (CLEAN, {30: "later"})])
@pytest.mark.parametrize("limit", ["path", "hunks"])
def test_the_commands_take_back_no_more_of_the_step_than_was_asked_for(ws, root, limit, remark, left):
    turn(ws, root, "first", "sed -i '1s/.*/mine/; 15s/.*/kept/; 30s/.*/mine/' a; echo new > b")
    turn(ws, root, "same line", "sed -i 30s/.*/later/ a")
    first, _, last, _ = ws.steps()[0].hunks
    arguments = ["--", "a"] if limit == "path" else ["--hunk", first.id, "--hunk", last.id]
    follow(root, conflict(root, "s1", *arguments), remark)
    kept = {} if limit == "path" else {15: "kept"}
    assert contents(root) == {"a": body_with(left | kept), "b": b"new\n"}


def test_the_commands_also_undo_what_is_in_the_way_of_the_later_step(ws, root):
    turn(ws, root, "first", "sed -i 1s/.*/mine/ a")
    turn(ws, root, "second", "sed -i 1s/.*/later/ a; echo new > b")
    turn(ws, root, "third", "echo more >> b")
    follow(root, conflict(root, "s1"), BOTH)
    assert contents(root) == {"a": body_with({})}


def test_a_person_s_edit_is_named_and_no_command_pretends_to_get_past_it(ws, root):
    turn(ws, root, "first", "sed -i '1s/.*/mine/; 30s/.*/mine/' a")
    turn(ws, root, "second", "sed -i 1s/.*/later/ a")
    sh(root, "sed -i 30s/.*/typed/ a")
    message = conflict(root, "s1")
    assert "A change outside any step and s2 (second) are in the way in a, at lines 1, 30:" in message
    assert BOTH not in message


@pytest.mark.parametrize("arguments", [["s1"], ["s1", "--", "a"], ["--by", CLAUDE]])
def test_skipping_conflicts_is_not_offered_if_it_would_do_nothing(ws, root, arguments):
    turn(ws, root, "first", "sed -i 1s/.*/mine/ a" + ("; touch b" if "a" in arguments else ""))
    sh(root, "sed -i 1s/.*/typed/ a")
    assert "--skip-conflicts" not in conflict(root, *arguments)


@pytest.mark.parametrize(("remark", "left"), [(BOTH, {}), (CLEAN, {30: "later"})])
def test_a_conflict_is_explained_in_a_file_that_was_renamed(ws, root, remark, left):
    turn(ws, root, "first", "sed -i '1s/.*/mine/; 30s/.*/mine/' a")
    turn(ws, root, "rename", "mv a b")
    turn(ws, root, "same line", "sed -i 30s/.*/later/ b")
    message = conflict(root, "s1")
    assert "\ns3 (same line) is in the way in b, at line 30:" in message
    follow(root, message, remark)
    assert contents(root) == {"b": body_with(left)}


def test_steps_that_are_only_near_or_are_undone_are_not_in_the_way(ws, root):
    turn(ws, root, "first", "sed -i 10s/.*/mine/ a")
    turn(ws, root, "undone", "sed -i 10s/.*/gone/ a")
    turn(ws, root, "near", "sed -i 12s/.*/near/ a")
    ws.undo("s2")
    turn(ws, root, "redone", "sed -i 10s/.*/later/ a")
    ws.undo()
    ws.redo()
    message = conflict(root, "s1")
    assert "\ns5 (redone) is in the way in a, at line 10:" in message
    follow(root, message, BOTH)
    assert contents(root) == {"a": body_with({12: "near"})}


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("printf '\\0a' > b", "printf '\\0b' > b"),
        ("seq 9 > b", "echo more >> b"),
        ("touch b", "echo more >> b"),
        ("rm a", "echo other > a"),
        ("echo more >> a", "rm a"),
        ("sed -i 5d a", "sed -i 5s/.*/later/ a"),
        ("mv a b", "echo other > a"),
        ("rm a", "mkdir a; touch a/b"),
    ],
)
def test_both_steps_are_undone_whatever_kind_of_change_conflicts(ws, root, first, second):
    turn(ws, root, "first", first)
    turn(ws, root, "second", second)
    follow(root, conflict(root, "s1"), BOTH)
    assert contents(root) == {"a": body_with({})}


def test_nobody_is_asked_whether_to_keep_what_goes_back_with_its_directory(ws, root):
    turn(ws, root, "first", "rm a; mkdir a; echo new > a/b; echo new > c")
    asked = cli(root, "undo", "-p", input=b"y\nn\n").stdout.decode()
    assert "Taking this back also takes back every change beneath it." in asked
    assert "added a/b" not in asked
    assert contents(root) == {"a": body_with({}), "c": b"new\n"}


def test_a_hunk_that_is_not_shown_says_why(ws, root):
    turn(ws, root, "first", "seq 300000 > a")
    assert b"It is too large, so it is one hunk" in cli(root, "undo", "-p", input=b"n\n").stdout


def test_a_hunk_that_needs_another_of_its_step_names_it(ws, root):
    make(root, {"d/file": b"old\n"})
    turn(ws, root, "first", "rm -r d; echo new > d")
    message = cli(root, "undo", "-p", input=b"n\ny\n", status=3).stderr.decode()
    assert "The step's own change to d is in the way." in message
    follow(root, message, "take that back too")
    assert (root / "d/file").read_bytes() == b"old\n"


def test_log_joins_a_long_run_of_outside_changes_and_leaves_out_those_before_its_limit(ws, root):
    ws.checkpoint()
    make(root, {"early": b""})
    turn(ws, root, "first", "echo 1 > one")
    for number in range(30):
        make(root, {f"late{number}": b""})
        ws.diff()
    turn(ws, root, "second", "echo 2 > two")

    def outside_counts(*options):
        lines = output(root, "log", *options).splitlines()
        return [line.rpartition("  ")[2] for line in lines if "outside any step" in line]

    assert outside_counts() == ["30 files", "1 file"]
    assert outside_counts("--limit=2") == ["30 files"]
    assert outside_counts("--limit=1") == []
