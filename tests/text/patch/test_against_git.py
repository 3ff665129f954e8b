"""Patches that git wrote are applied, and refused, as `git apply` does."""

import os
import random
import subprocess

import pytest

from treehold import Edit, InvalidArgumentError, NoMatchError, TreeholdError, Workspace

from support.processes import cli, cli_json
from support.trees import Link, clear, commit_all, contents, git, make, snapshot

SEEDS = int(os.environ.get("SEEDS", "2"))
NAMES = ["f", "d/g", "a/b", "with space", "d e/f g", 'quo"te', "tab\there", "é", "back\\slash", "x b/y"]
PREFIXES = [
    ("a/", "b/"),
    ("i/", "w/"),
    ("b/", "a/"),
    ("old tree/", "new/"),
    ("é/", "new/"),
    ("1/", "second/"),
]
APPLIED = "applied already"


def as_text(patch):
    return patch.decode("utf-8", "surrogateescape")


def random_lines(rng, count):
    """Few lines are distinct, so that context is often found in several places."""
    return rng.choices([b"a\n", b"b\n", b"c\n", b"\n", b"-- d\n"], [6, 4, 2, 1, 1], k=count)


def edited(rng, data):
    lines = data.splitlines(keepends=True)
    for _ in range(rng.randint(1, 3)):
        start = rng.choice([0, len(lines), rng.randint(0, len(lines))])
        lines[start : start + rng.randrange(3)] = random_lines(rng, rng.randrange(3))
    return b"".join(lines)


def diff_of(root, old, new, *options):
    """Return git's diff between two sets of files, and leave the old set on disk."""
    git(root, "init")
    trees = []
    for files in (new, old):
        git(root, "rm", "-rf", "--ignore-unmatch", ".")
        make(root, files)
        git(root, "add", "-A")
        trees.append(git(root, "write-tree").decode().strip())
    return git(root, "diff", *options, trees[1], trees[0])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_patches_agree_with_git_however_often_they_are_applied(tmp_path, seed):
    rng = random.Random(seed)
    outcomes = set()
    for number in range(30):
        name = rng.choice(NAMES)
        old = b"".join(random_lines(rng, rng.randrange(1, 30)))
        new = edited(rng, old)
        if rng.random() < 0.15:
            new = new.removesuffix(b"\n")
        source, target = rng.choice(PREFIXES)
        options = [f"-U{rng.choice([1, 2, 3, 5])}", f"--src-prefix={source}", f"--dst-prefix={target}"]
        theirs = tmp_path / str(number)
        theirs.mkdir()
        patch = diff_of(theirs, {name: old}, {name: new}, *options)
        if b"\n " not in patch:
            continue  # Without context, git needs to be told how the patch was made.
        start = old if rng.random() < 0.5 else edited(rng, old)
        make(theirs, {name: start})
        with Workspace() as ws:
            ws.write_bytes(name, start)
            for _ in range(3):
                git_accepts = git(theirs, "apply", input=patch, check=False).returncode == 0
                try:
                    ws.patch(as_text(patch))
                    accepts = True
                except NoMatchError:
                    accepts = False
                assert accepts == git_accepts, (start, patch)
                assert ws.read_bytes(name) == (theirs / name).read_bytes(), (start, patch)
                outcomes.add(accepts)
    assert outcomes == {True, False}


@pytest.mark.parametrize("context", [0, 3])
@pytest.mark.parametrize("prefixes", [*PREFIXES, ("", ""), ("same/", "same/")])
def test_any_prefix_is_removed_from_every_kind_of_change(root, ws, tmp_path, prefixes, context):
    lines = b"".join(b"%d\n" % number for number in range(20))
    old = {name: name.encode() + b"\n" + lines for name in NAMES[:5]} | {"mode": b"m"}
    new = {
        "f": old["f"].replace(b"\n7\n", b"\nseven\n"),
        "d/renamed": old["d/g"] + b"more\n",
        "with space": b"1\n" + old["with space"],
        "mode": (b"m", 0o755),
        **{name: b"new\n" * size for size, name in enumerate(NAMES[5:])},
    }
    theirs = tmp_path / "theirs"
    theirs.mkdir()
    options = [f"-U{context}", f"--src-prefix={prefixes[0]}", f"--dst-prefix={prefixes[1]}"]
    patch = diff_of(theirs, old, new, *options)
    make(root, old)
    ws.patch(as_text(patch))
    make(tmp_path / "expected", new)
    assert snapshot(root) == snapshot(tmp_path / "expected")


def test_a_new_file_with_a_mnemonic_prefix_lands_where_git_puts_it(root, ws):
    commit_all(root)
    make(root, {"new": b"1\n"})
    git(root, "add", "--intent-to-add", "new")
    patch = git(root, "-c", "diff.mnemonicPrefix=true", "diff")
    (root / "new").unlink()
    assert ws.patch(as_text(patch)).paths == ["new"]


@pytest.mark.parametrize("header", ["--- a/f\n+++ b/f\n", "diff --git a/f b/f\nindex 1234567..89abcde\n"])
@pytest.mark.parametrize("hunk", ["@@ -1,2 +1,3 @@\n a\n b\n+c\n", "@@ -1,2 +1,3 @@\n+c\n a\n b\n"])
def test_a_line_added_at_an_edge_is_not_added_twice(root, ws, header, hunk):
    make(root, {"f": b"a\nb\n"})
    ws.patch(header + hunk)
    with pytest.raises(NoMatchError, match=APPLIED):
        ws.patch(header + hunk)
    assert contents(root)["f"].count(b"c") == 1


@pytest.mark.parametrize(
    ("old", "new"), [(b"", b"a\n"), (b"a  \n", b"a\n"), (b"a", b"a\n"), (b"\0", b"\0\1")]
)
def test_a_whole_file_change_is_not_made_twice(root, ws, old, new):
    patch = as_text(diff_of(root, {"f": old}, {"f": new}, "--binary"))
    ws.patch(patch)
    with pytest.raises(NoMatchError, match=APPLIED):
        ws.patch(patch)
    assert (root / "f").read_bytes() == new


def test_a_hunk_that_removes_the_final_newline_needs_one(root, ws):
    make(root, {"f": b"0\na\nb"})
    hunk = "@@ -5,2 +5,2 @@\n a\n-b\n+b\n\\ No newline at end of file\n"
    with pytest.raises(NoMatchError, match=APPLIED):
        ws.patch("diff --git a/f b/f\nindex 1234567..89abcde\n" + hunk)


def test_a_hunk_from_a_model_needs_no_context_after_it(root, ws):
    make(root, {"f": b"0\na\nb\nz\n"})
    ws.patch("--- a/f\n+++ b/f\n@@ -1,2 +1,3 @@\n a\n b\n+c\n")
    assert contents(root) == {"f": b"0\na\nb\nc\nz\n"}


def test_the_nearest_of_several_matches_is_taken_with_a_note(root, ws):
    make(root, {"f": b"0\n0\na\nb\nc\n0\n0\n0\na\nb\nc\n0\n"})
    result = ws.patch("diff --git a/f b/f\nindex 1234567..89abcde\n@@ -2,3 +2,3 @@\n a\n-b\n+B\n c\n")
    assert contents(root) == {"f": b"0\n0\na\nB\nc\n0\n0\n0\na\nb\nc\n0\n"}
    assert [note.kind for note in result.notes] == ["inexact_match"]


@pytest.mark.parametrize("name", ["post image", "post\timage"])
@pytest.mark.parametrize(
    "date",
    [
        "\t2010-07-05 19:41:17.620000023 -0500",
        "\t2010-07-05 19:41:17 +05:30",
        "   2010-07-05 19:41:17",
        " 2010-07-05 19:41:17 -05:00",
        "\t2010-07-05",
    ],
)
def test_a_date_is_no_part_of_a_name(root, ws, name, date):
    make(root, {name: b"a\n"})
    ws.patch(f"--- {name}.orig{date}\n+++ {name}{date}\n@@ -1 +1 @@\n-a\n+b\n")
    assert contents(root) == {name: b"b\n"}


@pytest.mark.parametrize(
    "header",
    [
        "--- d/f\n+++ d/f.new\n",
        "--- x/d/f.orig\n+++ y/d/f\n",
        "--- project/d/f\n+++ project/d/f\n",
        "--- a/d//f\n+++ b/d//f\n",
        "--- a/d/f\tMon Jul  5 19:41:17 2010\n+++ b/d/f\t(working copy)\n",
    ],
)
def test_a_plain_diff_finds_its_file(root, ws, header):
    make(root, {"d/f": b"a\n", "d/f.new": b"a\n"})
    ws.patch(header + "@@ -1 +1 @@\n-a\n+b\n")
    assert contents(root) == {"d/f": b"b\n", "d/f.new": b"a\n"}


@pytest.mark.parametrize(
    "patch",
    [
        "diff --git a/f b/f\nindex 1234567..89abcde 100644\n",
        "diff --git a/g b/g\nnew file mode 100644\n--- /dev/null\n+++ b/h\n@@ -0,0 +1 @@\n+1\n",
    ],
)
def test_headers_that_contradict_the_rest_are_refused(root, ws, patch):
    make(root, {"f": b"a\n"})
    with pytest.raises(InvalidArgumentError, match="line 1 of the patch"):
        ws.patch(patch)


def test_a_directory_that_exists_is_not_taken_for_a_prefix(root, ws):
    make(root, {"f": b"a\n", "src/other": b""})
    with pytest.raises(TreeholdError, match="src/f"):
        ws.patch("--- src/f\n+++ src/f\n@@ -1 +1 @@\n-a\n+b\n")


def test_a_file_that_a_recursive_diff_adds_is_not_added_twice(root, ws, tmp_path):
    make(tmp_path, {"old/same": b"", "new/same": b"", "new/f": b"a\n"})
    patch = subprocess.run(
        ["diff", "-ruN", "old", "new"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    ws.patch(patch)
    with pytest.raises(TreeholdError, match="already exists"):
        ws.patch(patch)
    assert contents(root) == {"f": b"a\n"}


@pytest.mark.parametrize(
    "command",
    [
        ["format-patch", "--stdout", "--no-signature"],
        ["format-patch", "--stdout"],
        ["format-patch", "--stdout", "--signature=+1 from me", "--base=HEAD~3"],
        ["log", "--patch", "--binary", "--reverse"],
    ],
)
def test_a_series_is_applied_commit_by_commit(root, ws, command):
    make(root, {"f": b"1\n2\n3\n"})
    commit_all(root)
    message = "Subject\n\n--force is gone\n+1 for that\n@@ here\n*** Begin Patch\n--- a\n"
    for script in ("echo 4 >> f; printf '\\0' > b", "mv f g; echo new > f", "echo 5 >> g; mv f h"):
        subprocess.run(["sh", "-ec", script], cwd=root, check=True)
        git(root, "add", "-A")
        git(root, "commit", "-m", message)
    patch = git(root, *command, "HEAD~3..")
    last = git(root, "rev-parse", "HEAD^{tree}")
    git(root, "reset", "--hard", "HEAD~3")
    ws.patch(as_text(patch))
    git(root, "add", "-A")
    assert git(root, "write-tree") == last


def binary_trees():
    noise = random.Random(0).randbytes(200_000)
    old = {"delta": noise, "gone": b"\0gone", "to text": b"\0", "to link": b"\0l", "emptied": b"\0e"}
    new = {
        "delta": (noise[:70_000] + b"inserted" + noise[70_100:], 0o755),
        "d/é": b"\0new",
        "to text": b"text\n",
        "to link": Link("delta"),
        "emptied": b"",
    }
    return old, new


def test_binary_patches_from_git_are_applied(root, ws, tmp_path):
    old, new = binary_trees()
    (tmp_path / "theirs").mkdir()
    patch = diff_of(tmp_path / "theirs", old, new, "--binary")
    assert b"\ndelta " in patch
    assert b"\nliteral " in patch
    make(root, old)
    ws.patch(as_text(patch))
    make(tmp_path / "expected", new)
    assert snapshot(root) == snapshot(tmp_path / "expected")


def test_our_binary_patches_are_applied_by_git_and_by_us(root, ws):
    old, new = binary_trees()
    make(root, old)
    before = snapshot(root)
    start = ws.checkpoint()
    clear(root)
    make(root, new | {"large": b"text\n" * 300_000})
    after = snapshot(root)
    patch = ws.diff(start).patch(binary=True)
    git(root, "apply", "--reverse", input=patch.encode())
    assert snapshot(root) == before
    git(root, "apply", input=patch.encode())
    assert snapshot(root) == after
    ws.restore(start)
    ws.patch(patch)
    assert snapshot(root) == after


def test_a_binary_patch_is_refused_for_another_file(root, ws):
    patch = diff_of(root, {"f": b"\0old"}, {"f": b"\0new"}, "--binary")
    make(root, {"f": b"\0mine"})
    with pytest.raises(NoMatchError, match="not the file"):
        ws.patch(as_text(patch))
    assert (root / "f").read_bytes() == b"\0mine"


def test_a_damaged_binary_patch_never_gives_other_bytes(root):
    rng = random.Random(0)
    old_data = b"\0" + rng.randbytes(500)
    new_data = old_data + b"more"
    patch = as_text(diff_of(root, {"f": old_data}, {"f": new_data}, "--binary"))
    refusals = 0
    with Workspace() as ws:
        for position in range(patch.index("\ndelta "), patch.index("\n\n")):
            for damaged in (patch[:position], patch[:position] + rng.choice("0Az~") + patch[position + 1 :]):
                try:
                    ws.apply([Edit.write_bytes("f", old_data), Edit.patch(damaged)])
                    assert ws.read_bytes("f") == new_data
                except InvalidArgumentError:
                    refusals += 1
    assert refusals > 50


def test_the_command_line_carries_binary_changes(root, tmp_path):
    make(root, {"f": b"\0old"})
    make(tmp_path / "copy", {"f": b"\0old"})
    cli(root, "checkpoint")
    make(root, {"f": b"\0new"})
    patch = cli(root, "diff", "--binary").stdout
    cli(tmp_path / "copy", "apply", input=patch)
    assert contents(tmp_path / "copy") == {"f": b"\0new"}
    assert cli_json(root, "diff", "--binary")["patch"] == patch.decode()
