import contextlib
import itertools
import os
import random
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from treehold import (
    ABSENT,
    ConflictError,
    Edit,
    LocalFileSystem,
    MemoryFileSystem,
    RollbackError,
    TreeholdError,
    Workspace,
)

from support.filesystems import Folding, Nth, Watched, io_error, once
from support.processes import as_ordinary_user, die, start, wait, was_killed
from support.trees import DIRECTORY, Link, contents, effects, make, reasons, sh, snapshot


def test_a_late_failure_leaves_nothing_behind(root, ws):
    make(root, {"a.txt": b"a\n", "b.txt": b"b\n"})
    before, first = snapshot(root), [Edit.remove("a.txt"), Edit.write_bytes("new/c.txt", b"c\n")]
    with pytest.raises(TreeholdError, match=r"edit 3: \./b\.txt") as caught:
        ws.apply([*first, Edit.replace("./b.txt", "zzz", "y")])
    assert (caught.value.edit, snapshot(root)) == (2, before)
    hook = once(lambda name, *_: name == "exchange", io_error)
    with Workspace(Watched(root, hook)) as failing, pytest.raises(OSError, match=r"edit 3: \./b\.txt"):
        failing.apply([*first, Edit.replace("./b.txt", "b", "y")])
    assert (snapshot(root), ws.steps()) == (before, [])


@pytest.mark.parametrize(
    ("on_error", "made", "failed"), [("stop", ["a"], [1]), ("continue", ["a", "c"], [1, 2])]
)
def test_stop_and_continue_keep_what_succeeded(root, on_error, made, failed):
    half_good = Edit.patch(
        "*** Begin Patch\n*** Add File: d/half\n+x\n*** Delete File: missing\n*** End Patch"
    )
    edits = [Edit.write_text("a", ""), half_good, Edit.write_text("unwritable", ""), Edit.write_text("c", "")]
    with Workspace(Watched(root, lambda *call: call[::2] == ("rename", "unwritable") and io_error())) as ws:
        result = ws.apply(edits, on_error=on_error)
    assert (result.paths, sorted(snapshot(root)), [each.index for each in result.failures]) == (
        made,
        made,
        failed,
    )
    assert result.failures[0].error.code == "not_found"


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        (Edit.move("s", "d"), "already_exists"),
        (Edit.copy("s", "d"), "already_exists"),
        (Edit.write_text("d", "", expect=ABSENT), "already_exists"),
        (Edit.symlink("d", "s"), "already_exists"),
        (Edit.mkdir("s"), "already_exists"),
        (Edit.move("s", "dir", overwrite=True), "is_a_directory"),
        (Edit.write_text("dir", ""), "is_a_directory"),
        (Edit.hardlink("new", "dir"), "is_a_directory"),
        (Edit.write_text("s/x", ""), "not_a_directory"),
        (Edit.move("dir", "dir/inner"), "invalid_path"),
        (Edit.move("dir/f", "dir", overwrite=True), "invalid_path"),
        (Edit.write_text("out/x", ""), "invalid_path"),
        (Edit.write_text("new/" + "n" * 256, ""), "invalid_path"),
        (Edit.write_text("a/" * 9000, ""), "limit_exceeded"),
        (Edit.remove("dir"), "directory_not_empty"),
        (Edit.remove("missing"), "not_found"),
        (Edit.remove(".", recursive=True), "operation_not_permitted"),
        (Edit.remove("repo", recursive=True), "operation_not_permitted"),
        (Edit.remove("odd", recursive=True), "operation_not_permitted"),
        (Edit.write_text("repo/.git/HEAD", ""), "operation_not_permitted"),
        (Edit.write_text("into-git/HEAD", ""), "operation_not_permitted"),
        (Edit.mkdir("dir/.GIT"), "operation_not_permitted"),
        (Edit.move("repo/.git", "x"), "operation_not_permitted"),
        (Edit.move("s", ".jj"), "operation_not_permitted"),
        (Edit.hardlink("x", "repo/.git/HEAD"), "operation_not_permitted"),
        (Edit.write_text("odd/pipe", ""), "unsupported"),
        (Edit.chmod("s", 0o100644), "invalid_arguments"),
        (Edit.symlink("x", ""), "invalid_arguments"),
    ],
)
def test_refusals_change_nothing_and_are_foreseen(root, ws, edit, code):
    make(
        root,
        {
            "s": b"S",
            "d": b"D",
            "dir/f": b"",
            "odd": DIRECTORY,
            "repo/.git/HEAD": b"h",
            "out": Link(".."),
            "into-git": Link("repo/.git"),
        },
    )
    os.mkfifo(root / "odd/pipe")
    before = snapshot(root)
    for method in (ws.preview, ws.apply):
        with pytest.raises(TreeholdError) as caught:
            method([edit])
        assert (caught.value.code, snapshot(root)) == (code, before)


def test_new_entries_follow_the_umask(root, ws):
    os.umask(0o027)
    ws.write_text("d/e/f", "")
    assert snapshot(root) == {"d": (DIRECTORY, 0o750), "d/e": (DIRECTORY, 0o750), "d/e/f": (b"", 0o640)}


def test_a_move_is_one_rename_and_carries_ignored_content(root):
    make(root, {".gitignore": b"deps/\n", "d/a": b"1", "d/deps/x": b"2", "d/.hg/x": b""})
    filesystem, before = Watched(root), snapshot(root)
    with Workspace(filesystem) as ws:
        assert {each.path: each.moved_from for each in ws.move("d", "e")} == {"e": "d", "e/a": "d/a"}
        assert (filesystem.paths("rename"), filesystem.paths("create"), contents(root)["e/deps/x"]) == (
            ["d"],
            [],
            b"2",
        )
        ws.undo()
    assert snapshot(root) == before


def test_writing_through_a_link_changes_its_target(root, ws):
    make(root, {"real": (b"1", 0o600), "link": Link("real"), "dangling": Link("d/new")})
    assert ws.write_text("link", "2", expect=ws.info("link").version).paths == ["real"]
    ws.write_text("dangling", "3")
    assert (
        snapshot(root).items()
        >= {"real": (b"2", 0o600), "link": Link("real"), "d/new": (b"3", 0o644)}.items()
    )
    ws.remove("link")
    assert contents(root)["real"] == b"2"


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (Edit.replace("run.sh", "1", "2"), (b"echo 2\n", 0o755)),
        (Edit.chmod("run.sh", 0o700), (b"echo 1\n", 0o700)),
    ],
)
def test_a_file_is_split_from_its_hard_links_and_the_result_says_so(root, ws, edit, expected):
    make(root, {"run.sh": (b"echo 1\n", 0o755)})
    os.link(root / "run.sh", root / "twin.sh")
    assert [(note.path, note.kind) for note in ws.apply([edit]).notes] == [("run.sh", "hard_link_split")]
    assert snapshot(root) == {"run.sh": expected, "twin.sh": (b"echo 1\n", 0o755)}


def test_hard_links_are_real_also_to_new_files_and_to_symlinks(root, ws):
    make(root, {"old": b"1", "link": Link("old")})
    pairs = {"d/a": "old", "b": "new/f", "c": "link"}
    ws.apply([Edit.write_text("new/f", "2"), *itertools.starmap(Edit.hardlink, pairs.items())])
    assert all((root / one).lstat().st_ino == (root / other).lstat().st_ino for one, other in pairs.items())


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="needs root, to give a file away")
def test_the_owner_and_extended_attributes_survive(root, ws):
    make(root, {"a": b"1"})
    os.chown(root / "a", 123, 456)
    (root / "a").chmod(0o4755)
    try:
        os.setxattr(root / "a", "user.tag", b"kept")
    except OSError:
        pytest.skip("this disk has no extended attributes")
    ws.write_text("a", "2")
    found = (root / "a").stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o7777, os.getxattr(root / "a", "user.tag")) == (
        123,
        456,
        0o4755,
        b"kept",
    )


@as_ordinary_user
def test_read_only_things_are_not_written_until_they_are_made_writable(root):
    make(root, {"f": (b"1", 0o444), "d/a": b"", "d": (DIRECTORY, 0o555), "e/secret": (b"s", 0)})
    with Workspace.open(root) as ws:
        for edit in (
            Edit.write_text("f", "2"),
            Edit.write_text("d/b", ""),
            Edit.remove("d/a"),
            Edit.remove("e", recursive=True),
        ):
            with pytest.raises(PermissionError):
                ws.apply(edit)
        ws.apply(
            [
                Edit.chmod("f", 0o644),
                Edit.write_text("f", "2"),
                Edit.chmod("d", 0o755),
                Edit.remove("d/a"),
                Edit.chmod("e/secret", 0o600),
            ]
        )
    assert contents(root) == {"f": b"2", "e/secret": b"s"}


def test_expect_goes_by_content_and_not_by_time(root, ws):
    make(root, {"a": b"1"})
    version = ws.read("a").version
    sh(root, "rm a; printf 1 > a")
    ws.write_text("a", "2", expect=version)
    for stale in (lambda: ws.write_text("a", "3", expect=version), lambda: ws.remove("a", expect=version)):
        with pytest.raises(ConflictError, match="changed since"):
            stale()
    assert contents(root) == {"a": b"2"}


def test_an_edit_is_planned_again_around_an_outside_write(root):
    make(root, {"a": b"1\n"})
    with Workspace(
        Watched(root, once(lambda name, *_: name == "exchange", lambda: sh(root, "echo 2 >> a")))
    ) as ws:
        ws.replace("a", "1", "one")
        assert contents(root) == {"a": b"one\n2\n"}
        ws.undo()
    assert contents(root) == {"a": b"1\n2\n"}


def test_parallel_edits_from_threads_and_processes_all_land(root, ws):
    make(root, {"z.cfg": b"".join(b"k%d=0\n" % n for n in range(40))})

    def set_keys(first):
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(lambda n: ws.replace("z.cfg", f"k{n}=0", f"k{n}=1"), range(first, first + 10)))

    children = [start(lambda first=first: set_keys(first)) for first in (10, 20, 30)]
    set_keys(0)
    assert [wait(child) for child in children] == [0, 0, 0]
    assert contents(root) == {"z.cfg": b"".join(b"k%d=1\n" % n for n in range(40))}
    assert [record.kind for record in ws.history()] == ["apply"] * 40


@pytest.mark.parametrize("look_between", [False, True])
def test_ignored_and_oversize_files_can_be_edited_and_that_can_be_undone(root, look_between):
    make(
        root,
        {".gitignore": b"deps/\n.env\n", ".env": b"A=1", "deps/a": b"1", "deps/d/b": b"\0", "big": b"x" * 99},
    )
    with Workspace.open(root, max_file_size=50) as ws:
        ws.checkpoint()
        states = []
        edits = [
            Edit.replace(".env", "1", "2"),
            Edit.append_text("deps/a", "2"),
            Edit.append_bytes("big", b"y"),
            Edit.write_text("deps/new/c", "3"),
            Edit.chmod("deps/d", 0o700),
            Edit.remove("deps", recursive=True),
        ]
        for edit in edits:
            states.append(snapshot(root))
            assert edit.path in ws.apply([edit]).paths
            look_between and ws.checkpoint()
        for state in reversed(states):
            ws.undo()
            look_between and ws.checkpoint()
            assert snapshot(root) == state
        assert "outside" not in [record.kind for record in ws.history()]


def test_an_edit_looks_only_at_its_own_paths_and_first_records_outside_changes_there(root):
    make(root, {"d/a": b"1", "d/other": b"1", "far/b": b"1"})
    filesystem = Watched(root)
    with Workspace(filesystem) as ws:
        ws.checkpoint()
        make(root, {"d/a": b"2", "far/b": b"2"})
        filesystem.calls.clear()
        ws.write_text("d/a", "3")
        assert not filesystem.paths("scan") and not [
            path for _, path in filesystem.calls if "far" in path or "other" in path
        ]
        assert [(record.kind, record.changes.paths) for record in ws.history()] == [
            ("outside", ["d/a"]),
            ("apply", ["d/a"]),
        ]


def test_edits_and_shell_changes_inside_a_recording_are_one_step(root, ws):
    with ws.record(author="agent") as step:
        make(root, {"new/a": b"1", "new/b": b"1"})
        assert ws.replace("new/a", "1", "2").step.parent == step.id
    assert effects(step.changes) == dict.fromkeys(["new", "new/a", "new/b"], "added")
    ws.undo()
    assert snapshot(root) == {}


def test_on_a_disk_that_folds_names(root):
    make(root, {"Readme": b"1", "Dir/a": b"2"})
    before = snapshot(root)
    with Workspace(Folding(root)) as ws:
        for path in ("README", "dir/a"):
            with pytest.raises(FileNotFoundError, match="Did you mean"):
                ws.read_bytes(path)
            with pytest.raises(FileExistsError):
                ws.preview(Edit.write_text(path, "x"))
        with pytest.raises(FileExistsError):
            ws.apply([Edit.write_text("new", ""), Edit.write_text("NEW", "")])
        for edit in (
            Edit.write_text("caf\xe9", ""),
            Edit.write_text("d/caf\xe9", ""),
            Edit.move("Readme", "caf\xe9"),
        ):
            with pytest.raises(TreeholdError) as caught:
                ws.apply(edit)
            assert (caught.value.code, snapshot(root)) == ("illegal_byte_sequence", before)
        ws.apply(
            [
                Edit.move("Readme", "README"),
                Edit.move("Dir", "dir"),
                Edit.write_text(unicodedata.normalize("NFD", "\xe9"), ""),
            ]
        )
        assert sorted(contents(root)) == ["README", "dir/a", "e\u0301"]
        ws.undo()
    assert snapshot(root) == before


def test_a_look_alike_name_gets_a_hint(root, ws):
    make(root, {"shot 9.00\u202fAM.txt": b"hi\n"})
    for call in (ws.read_text, ws.remove):
        with pytest.raises(FileNotFoundError) as caught:
            call("shot 9.00 AM.txt")
        assert r"'shot 9.00\u202fAM.txt'" in caught.value.hint


def test_replace_across_selects_skips_and_keeps_each_files_form(root, ws):
    files = {
        "a.py": b"Old(1)\r\n",
        "d/b.py": "old(2)\n".encode("utf-16"),
        "d/c.txt": b"old(3)",
        "v/x.py": b"old(4)",
        "bin.py": b"\0old(5)",
        "out/y.py": b"old(6)",
    }
    make(root, files | {".gitignore": b"out/\n", "link.py": Link("a.py")})
    result = ws.replace_across(
        r"^old\((\d)\)$", r"new[\1]\n#", include=["**/*.py"], exclude=["v"], regex=True, ignore_case=True
    )
    assert (result.paths, reasons(result.skipped)) == (
        ["a.py", "d/b.py"],
        {"bin.py": "binary", "out": "ignored"},
    )
    assert (
        contents(root).items()
        >= (files | {"a.py": b"new[1]\r\n#\r\n", "d/b.py": "new[2]\n#\n".encode("utf-16")}).items()
    )
    assert ws.replace_across("old(", r"\1", root="out").paths == ["out/y.py"]
    assert contents(root)["out/y.py"] == rb"\16)"


@pytest.mark.parametrize(
    ("pattern", "replacement", "code"),
    [
        ("(", "", "invalid_arguments"),
        ("(a)", r"\2", "invalid_arguments"),
        ("(a|aa)+$", "", "limit_exceeded"),
        ("((a{999}){999}){999}", "", "limit_exceeded"),
    ],
)
def test_a_bad_or_endless_regex_is_a_clear_error(root, ws, monkeypatch, pattern, replacement, code):
    monkeypatch.setattr("treehold._text.regex.SECONDS_PER_FILE", 0.1)
    make(root, {"a": b"a" * 80 + b"!"})
    with pytest.raises(TreeholdError) as caught:
        ws.replace_across(pattern, replacement, regex=True)
    assert caught.value.code == code


def random_edit(rng):
    def path():
        return "/".join(rng.choices(["a", "b", "c.log"], [4, 4, 1], k=rng.choice([1, 1, 2, 2, 3])))

    text, overwrite = rng.choice(["1\n", "2\n", "1\r\n2"]), rng.random() < 0.5
    return rng.choice(
        [
            *(
                Edit.write_text(path(), text),
                Edit.write_bytes(path(), b"\0"),
                Edit.append_text(path(), text),
                Edit.mkdir(path()),
            ),
            *(Edit.move(path(), path(), overwrite=overwrite) for _ in range(4)),
            *(Edit.copy(path(), path(), overwrite=overwrite), Edit.remove(path(), recursive=overwrite)),
            *(
                Edit.symlink(path(), path()),
                Edit.chmod(path(), rng.choice([0o700, 0o755])),
                Edit.hardlink(path(), path()),
            ),
            *(Edit.replace(path(), "1", "one"), Edit.insert(path(), 1, text), Edit.replace_across("2", "22")),
        ]
    )


def state_of(filesystem):
    found, waiting = {}, ["."]
    while waiting:
        directory = waiting.pop()
        for name, each in filesystem.scan(directory).items():
            path, kind = f"{directory}/{name}".removeprefix("./"), each.mode >> 12
            waiting += [path] * (kind == 4)
            found[path] = (
                filesystem.read_link(path)
                if kind == 10
                else (each.mode, kind == 8 and filesystem.read(path, 0, 1 << 30))
            )
    return found


@pytest.mark.parametrize("backend", ["memory", "local"])
@pytest.mark.parametrize("seed", range(3))
def test_preview_equals_apply_a_batch_equals_its_edits_and_undo_gives_the_exact_bytes(root, backend, seed):
    rng, filesystem = (
        random.Random(seed),
        MemoryFileSystem() if backend == "memory" else LocalFileSystem(root),
    )
    model, states = MemoryFileSystem(), []
    with Workspace(filesystem) as ws, Workspace(model) as one_by_one:
        for each in (ws, one_by_one):
            each.write_text(".gitignore", "*.log\n")
        for _ in range(60):
            edits, before = [random_edit(rng) for _ in range(rng.randrange(1, 12))], state_of(filesystem)
            preview = ws.preview(edits, on_error="continue")
            assert state_of(filesystem) == before
            result = ws.apply(edits, on_error="continue")
            assert result == preview and result.patch() == preview.patch()
            if not any(edit.op == "hardlink" for edit in edits):
                failed = [
                    n
                    for n, edit in enumerate(edits)
                    if one_by_one.apply([edit], on_error="continue").failures
                ]
                assert ([each.index for each in result.failures], state_of(filesystem)) == (
                    failed,
                    state_of(model),
                )
            else:
                # Links made in a batch share a later chmod, where a chmod on its own would split them.
                one_by_one.apply(edits, on_error="continue")
            states += [before] * (result.step is not None)
            rng.random() < 0.3 and ws.checkpoint()
        assert "outside" not in [record.kind for record in ws.history()]
        for state in reversed(states):
            ws.undo()
            assert state_of(filesystem) == state


@pytest.mark.slow
def test_random_batches_survive_faults_and_death(root):
    rng = random.Random(1)
    for round in range(120):
        edits, before = [random_edit(rng) for _ in range(14)], snapshot(root)
        with Workspace(filesystem := Watched(root)) as ws:
            result = ws.apply(edits, on_error="continue")
            after, calls = (
                snapshot(root),
                sum(
                    name in ("rename", "exchange", "chmod", "create", "sync") for name, _ in filesystem.calls
                ),
            )
            result.step and ws.undo()
        good = [edit for n, edit in enumerate(edits) if n not in [each.index for each in result.failures]]
        faulty = Watched(
            root, Nth(rng.randrange(calls + 1) + 1, die if round % 2 else io_error, persistent=round % 4 == 0)
        )

        def attempt(faulty=faulty, good=good):
            with contextlib.suppress(OSError, RollbackError), Workspace(faulty) as ws:
                ws.apply(good)

        was_killed(attempt) if round % 2 else attempt()
        with Workspace.open(root) as ws:
            ws.exists("a")
            assert snapshot(root) in (before, after) and not any(
                each.changes.skipped for each in ws.recoveries
            )
            snapshot(root) == after or ws.apply(good)


def test_replace_across_takes_a_glob_with_a_slash_for_what_a_directory_holds(ws, root):
    make(root, dict.fromkeys(["src/a", "src/gen/b", "other/src"], b"old"))
    assert ws.replace_across("old", "new", include=["**/src/"], exclude=["**/gen/"]).paths == ["src/a"]
