"""The commands other than `run`, `watch`, `draft` and the hooks, and what all commands have in common."""

import os
import re
import shlex
import subprocess

import pytest

from treehold import Workspace

from support.processes import TREEHOLD, cli, cli_json, on_a_terminal
from support.trees import contents, empty_repository, git, make, sh, sql


def test_checkpoint_status_diff_show_and_restore(root):
    make(root, {"a": b"one\r\n", "d/b": b"\0\xff"})
    assert cli(root, "checkpoint", "start").stdout == b"c1 (start): 2 added\n"
    make(root, {"a": b"caf\xe9\r\n", "c": b"new\n"})
    assert b"Since c1: 1 added, 1 modified" in cli(root, "status").stdout
    assert b" a | +1 -1\n" in cli(root, "diff", "--stat").stdout
    assert [change["path"] for change in cli_json(root, "diff", "start", "--", "c")["changes"]] == ["c"]
    git(root, "apply", "--check", "--reverse", input=cli(root, "diff").stdout)
    assert cli(root, "show", "start", "d/b").stdout == b"\0\xff"
    assert cli_json(root, "show", "c1", ".")["entries"] == ["a", "d/"]
    assert cli_json(root, "restore", "start", "a")["checkpoint"] == "c2"
    assert contents(root) == {"a": b"one\r\n", "d/b": b"\0\xff", "c": b"new\n"}
    assert b"+one\r\n" in cli(root, "diff", "--step", "s1").stdout
    assert [line.split()[0] for line in cli(root, "log").stdout.splitlines()] == [b"c2", b"s1", b"-", b"c1"]


def test_the_root_is_found_from_below_and_paths_start_at_the_current_directory(root):
    make(root, empty_repository() | {"d/a": b"inner", "a": b"outer"})
    assert f"the root is {root}".encode() in cli(root / "d", "checkpoint").stderr
    for path, data in (("a", b"inner"), ("../a", b"outer"), (root / "a", b"outer")):
        assert cli(root / "d", "show", "c1", path).stdout == data
    assert cli_json(root / "d", "show", "c1", "/a", status=1)["error"]["code"] == "invalid_path"
    cli(root.parent, "-C", root / "d", "run", "touch", "made")
    assert (root / "d/made").exists()
    assert cli_json(root / "d", "status")["root"] == str(root / "d")


def test_the_home_directory_needs_force_and_a_missing_root_is_not_made(tmp_path):
    assert b"--force" in cli(tmp_path / "home", "checkpoint", status=1).stderr
    cli(tmp_path / "home", "checkpoint", "--force")
    cli(tmp_path, "-C", "missing", "checkpoint", status=1)
    assert not (tmp_path / "missing").exists()


def test_stores_inside_the_tree_are_not_captured(root, monkeypatch):
    monkeypatch.setenv("TREEHOLD_HOME", str(root / "state"))
    cli(root, "checkpoint")
    assert cli_json(root, "checkpoint")["summary"] == dict.fromkeys(
        ["added", "modified", "deleted", "moved", "directories"], 0
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_options_come_from_the_configuration_however_it_was_saved(root, encoding):
    text = '# café\r\nignore = ["a"]\r\nmax_file_size = "1 KiB"'
    make(root, {"treehold.toml": text.encode(encoding), "a": b"", "b": b"x" * 1025})
    assert cli_json(root, "checkpoint")["omitted"] == [
        {"path": "a", "reason": "ignored"},
        {"path": "b", "reason": "oversize"},
    ]
    make(root, {"treehold.toml": b""})
    assert cli_json(root, "checkpoint")["omitted"] == []


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b"ignroe = []", b"ignroe"),
        (b'ignore = "a"', b"ignore must"),
        (b"max_file_size = -1", b"max_file_size"),
        (b"gitignore = 1", b"gitignore"),
        (b"=", b"line 1"),
    ],
)
def test_a_wrong_key_is_named(root, text, named):
    make(root, {"treehold.toml": text})
    assert named in cli(root, "run", "touch", "ran", status=1).stderr
    assert not (root / "ran").exists()


def test_usage_errors_exit_2(root):
    for arguments in (["nope"], ["run"], ["show", "c1"], ["diff", "a", "b", "c"]):
        cli(root, *arguments, status=2)


def test_colour_appears_only_on_a_terminal_and_content_never_acts_on_it(root, monkeypatch):
    cli(root, "checkpoint")
    make(root, {"evil\x1b[2J": b"\x1b]0;title\x07\n"})
    shown = on_a_terminal(root, "diff") + on_a_terminal(root, "status")
    assert b"\x1b[32m+\\x1b]0;title\\x07" in shown
    assert b"\x1b[2J" not in shown
    assert b"\x1b" not in cli(root, "status").stdout
    monkeypatch.setitem(os.environ, "NO_COLOR", "1")
    assert b"\x1b" not in on_a_terminal(root, "diff")


@pytest.mark.sampled
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_apply_takes_a_patch_however_it_was_saved(root, encoding):
    make(root, {"a": "é\n".encode()})
    patch = "--- a/a\r\n+++ b/a\r\n@@ -1 +1 @@\r\n-é\r\n+è\r\n".encode(encoding)
    cli(root, "apply", "--dry-run", input=patch)
    assert b"Applied as s1: 1 modified" in cli(root, "apply", input=patch).stdout
    assert contents(root) == {"a": "è\n".encode()}
    assert b"already" in cli(root, "apply", input=patch, status=1).stderr


def test_apply_passes_on_the_bytes_of_a_patch_that_is_not_utf8(root):
    make(root, {"latin": b"caf\xe9\n", "cyrillic": "привет\n".encode("cp1251"), "utf8": "é\n".encode()})
    cli(root, "checkpoint")
    before = contents(root)
    after = {"latin": b"th\xe9\n", "cyrillic": "пока\n".encode("cp1251"), "utf8": "è\n".encode()}
    make(root, after)
    patch = cli(root, "diff").stdout
    make(root, before)
    cli(root, "apply", input=patch)
    assert contents(root) == after


def test_apply_refuses_a_damaged_utf16_patch(root):
    make(root, {"a": b"1\n"})
    patch = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+\ud800\n".encode("utf-16", "surrogatepass")
    assert b"Traceback" not in cli(root, "apply", input=patch, status=1).stderr
    assert contents(root) == {"a": b"1\n"}


@pytest.mark.parametrize("path", ["build", "build/", "build/out", "build/*"])
def test_grep_in_an_ignored_directory_says_how_to_include_it(root, path):
    make(root, {".gitignore": b"build/\n", "build/out": b"X\n"})
    refused = cli(root, "grep", "X", path, status=1)
    assert refused.stdout == b""
    assert b"not covered (ignored): build\n" in refused.stderr
    assert b"--ignored" in refused.stderr
    assert cli(root, "grep", "X", path, "--ignored").stdout == b"build/out:1:1:X\n"


def test_grep_does_not_suggest_a_flag_that_was_given(root):
    make(root, {".gitignore": b"build/\n", "build/out": b"X\n"})
    cli(root, "checkpoint")
    remarks = cli(root, "grep", "X", "build", "--at", "c1", "--ignored", status=1).stderr
    assert remarks == b"  not covered (ignored): build\n"


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("given", "written"),
    [
        pytest.param("é both\n".encode(), b"\xe9 both\n", id="text is converted to the file's encoding"),
        pytest.param("é both\n".encode("utf-8-sig"), b"\xe9 both\n", id="a byte order mark is dropped"),
        pytest.param(b"\xe8 both\n", b"\xe8 both\n", id="a legacy encoding is kept"),
        pytest.param("éé".encode() + b"\xff", "éé".encode() + b"\xff", id="a stray byte is kept"),
        pytest.param("é".encode("utf-16"), "é".encode("utf-16"), id="UTF-16 is kept"),
    ],
)
def test_resolve_takes_utf8_as_text_and_anything_else_as_bytes(root, given, written):
    make(root, {"a": b"caf\xe9\n"})
    cli(root, "run", "--draft", "d", "--", "sh", "-c", "echo draft >> a")
    make(root, {"a": b"caf\xe9\nparent\n"})
    cli(root, "draft", "rebase", "d", status=3)
    cli(root, "draft", "resolve", "d", "a", "--file", "-", input=given)
    cli(root, "draft", "commit", "d")
    assert contents(root) == {"a": written}


def test_replace_starts_at_the_current_directory(root):
    make(
        root,
        empty_repository()
        | {"top.py": b"old", "[d]/a.py": b"old", "[d]/e/b.py": b"old", "[d]/c.txt": b"old"},
    )

    def paths(*arguments):
        return [
            change["path"]
            for change in cli_json(root / "[d]", "replace", "--dry-run", "old", "new", *arguments)["changes"]
        ]

    assert paths() == ["[d]/a.py", "[d]/c.txt", "[d]/e/b.py"]
    assert paths("**/*.py", "--exclude", "e") == ["[d]/a.py"]
    assert paths("../*.py", "c.txt") == ["[d]/c.txt", "top.py"]
    cli(root, "replace", "--regex", "o(l)d", r"\1", "top.py")
    assert contents(root)["top.py"] == b"l"
    cli(root, "replace", "absent", "x", status=1)


def test_compact_verify_and_stores(root):
    for n in range(3):
        make(root, {"a": b"content %d" % n})
        cli(root, "checkpoint")
    assert cli_json(root, "compact", "--keep-latest", "1")["checkpoints"] == ["c1", "c2"]
    assert b"sound" in cli(root, "verify").stdout
    sql(root, "DELETE FROM objects WHERE size = 9")
    assert b"Checkpoints affected: c3" in cli(root, "verify", status=1).stdout
    assert [store["root"] for store in cli_json(root, "stores")["stores"]] == [str(root)]
    cli(root, "stores", "--delete", ".")
    assert cli(root, "stores").stdout == b""


def test_a_large_store_is_compacted_unasked_but_not_below_the_retention(root):
    with Workspace.open(root) as ws:
        ws.write_text("treehold.toml", 'compact_above = "1 KiB"')
        for _ in range(52):
            ws.checkpoint()
    assert b"Dropped 3 checkpoints, 0 steps" in cli(root, "checkpoint").stderr
    assert cli(root, "checkpoint").stderr == b""


def test_a_closed_stdout_is_no_error(root):
    sh(root, f"{shlex.join(TREEHOLD)} checkpoint >&-")
    assert b"c1" in cli(root, "log").stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("lines", [1, 10_000])
def test_a_full_stdout_is_reported_once(ws, root, lines):
    ws.write_text("a", "line\n" * lines)
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*TREEHOLD, "diff"], cwd=root, stdout=full, stderr=subprocess.PIPE)
    assert done.stderr == b"treehold: [Errno 28] No space left on device\n"
    assert done.returncode == 1


@pytest.mark.parametrize("command", [["diff"], ["grep", "line"]])
def test_a_closed_pipe_has_the_status_of_sigpipe(ws, root, command):
    ws.write_text("a", "line\n" * 10_000)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        done = subprocess.run([*TREEHOLD, *command], cwd=root, stdout=closed, stderr=subprocess.PIPE)
    assert done.stderr == b""
    assert done.returncode == 141


def test_the_log_keeps_outside_changes_on_their_side_of_a_checkpoint(ws, root):
    ws.checkpoint("start")
    for name in ("first", "second"):
        make(root, {f"{name}.txt": b"by hand\n"})
        ws.checkpoint(name)
    described = re.findall(r"ago  (.*?)  ", cli(root, "log").stdout.decode())
    assert described == [
        "checkpoint second",
        "outside any step: second.txt",
        "checkpoint first",
        "outside any step: first.txt",
        "checkpoint start",
    ]


def test_a_moved_directory_is_told_how_to_find_its_history(root):
    cli(root, "checkpoint", "before")
    moved = root.rename(root.with_name("moved"))
    assert b"treehold stores --attach OLD NEW" in cli(moved, "log", status=1).stderr
    cli(moved, "status")
    cli(moved, "stores", "--attach", root, moved)
    assert b"checkpoint before" in cli(moved, "log").stdout


def test_a_count_out_of_range_is_wrong_usage(root):
    assert b"Invalid value for '-n' / '--limit'" in cli(root, "log", "--limit", 1 << 64, status=2).stderr


def test_an_edit_in_a_guessed_encoding_says_so(root):
    text = "// Проверка прав пользователя перед сохранением заказа\n"
    make(root, {"order.c": text.encode("cp1251")})
    output = cli(root, "replace", "заказа", "счёта").stdout
    assert b"written as cp1251, which is a guess: order.c" in output
    notes = cli_json(root, "replace", "счёта", "заказа")["notes"]
    assert notes == [{"path": "order.c", "kind": "guessed_encoding", "encoding": "cp1251"}]
    assert contents(root) == {"order.c": text.encode("cp1251")}
