"""Applying patches, both from programs and as models write them."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treehold import Edit, TreeholdError, Workspace

from support.trees import DIRECTORY, Link, clear, commit_all, contents, git, make, random_tree, snapshot

NAMES = "--- a/f\n+++ b/f\n"
TEN = b"".join(b"%d\n" % n for n in range(10))


def envelope(body):
    return f"*** Begin Patch\n{body}*** End Patch\n"


def update(body):
    return envelope("*** Update File: f\n" + body)


@pytest.mark.parametrize(
    ("data", "patch", "expected"),
    [
        (TEN, NAMES + "@@ -90,1 +90,7 @@\n 4\n-5\n+five\n 6\n", TEN.replace(b"5", b"five")),
        (TEN, NAMES + "@@ -5,1 +5,1 @@\n-4\n+four\n-5\n+five\n", TEN.replace(b"4\n5", b"four\nfive")),
        (
            TEN,
            "Here:\n```diff\n--- f\n+++ f\n@@\n-8\n+E\n@@ ... @@\n-1\n+O\n```\n- and so on\n",
            TEN.replace(b"8", b"E").replace(b"1", b"O"),
        ),
        (
            TEN,
            "--- old/f\t2020-01-01\n+++ new/f\t2020-01-02\n@@ -2,0 +3 @@\n+x\n",
            TEN.replace(b"2", b"x\n2"),
        ),
        (b"a\n\nb\n", NAMES + "@@ -1,3 +1,3 @@\n a\n\n-b\n+B\n\n\n", b"a\n\nB\n"),
        (b"x\nx\nx\n", NAMES + "@@ -2 +2 @@\n-x\n+y\n", b"x\ny\nx\n"),
        (b"a\r\nb\r\n", NAMES + "@@ -1,2 +1,3 @@\n a\n+n\n b\n", b"a\r\nn\r\nb\r\n"),
        (b"a\nb\n", (NAMES + "@@ -1,2 +1,2 @@\n a\n-b\n+B\n").replace("\n", "\r\n"), b"a\nB\n"),
        (b"a\nb", NAMES + "@@ -1,2 +1,2 @@\n a\n-b\n+B\n", b"a\nB"),
        (b"a\nb", update(" b\n+c\n"), b"a\nb\nc"),
        (b"a\nb", update(" a\n-b\n"), b"a"),
        (b"a\r\nb", NAMES + "@@ -2 +2 @@\n-b\n\\ No newline at end of file\n+b\n", b"a\r\nb\r\n"),
        (b"\xef\xbb\xbfa\n", NAMES + "@@ -1 +1 @@\n-a\n+b\n", b"\xef\xbb\xbfb\n"),
        (b"el a\xf1o que viene\na\n", NAMES + "@@ -2 +2 @@\n-a\n+é\n", b"el a\xf1o que viene\n\xe9\n"),
        ("a\r\n".encode("utf-16"), update("-a\n+é\n"), "é\r\n".encode("utf-16")),
        (b"a  \nb\n", update(" a\n-b\n+B\n"), b"a  \nB\n"),
        (b"[one]\nx=1\n[two]\ny=1\n", update("@@ [one]\n+w=0\n"), b"[one]\nw=0\nx=1\n[two]\ny=1\n"),
        (b"A\n f\n  x\nB\n f\n  x\n", update("@@ B\n@@  f\n-  x\n+  y\n"), b"A\n f\n  x\nB\n f\n  y\n"),
        (b"x\nx\n", update("-x\n+y\n*** End of File\n"), b"x\ny\n"),
        (b"a\n", update("@@\n+z\n\n"), b"a\nz\n"),
    ],
)
def test_patches_as_models_write_them(data, patch, expected):
    with Workspace() as ws:
        ws.write_bytes("f", data)
        ws.patch(patch)
        assert ws.read_bytes("f") == expected


@pytest.mark.parametrize(
    ("patch", "code"),
    [
        (NAMES + "@@ -9 +9 @@\n-x\n+y\n", "ambiguous_match"),
        (update("-x\n+y\n"), "ambiguous_match"),
        (NAMES + "@@ -1 +1 @@\n-nothing\n+y\n", "no_match"),
        (update("@@ nowhere\n+y\n"), "no_match"),
        ("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n", "no_match"),
        (NAMES + "@@ -1,3 +1,3 @@\n-x\n+y\nlost its space\n-x\n+z\n", "invalid_arguments"),
        ("*** Begin Patch\n*** Delete File: f\n", "invalid_arguments"),
        ("just words", "invalid_arguments"),
        (envelope("*** Add File: f\n+new\n"), "already_exists"),
        (envelope("*** Delete File: f\n*** Delete File: missing\n"), "not_found"),
        (envelope("*** Add File: ../out\n+x\n"), "invalid_path"),
        (envelope("*** Add File: .git/hooks/x\n+x\n"), "operation_not_permitted"),
    ],
)
def test_a_patch_that_does_not_fit_changes_nothing(root, ws, patch, code):
    make(root, {"f": b"x\nlost its space\nx\n"})
    before = snapshot(root)
    with pytest.raises(TreeholdError) as caught:
        ws.patch(patch)
    assert (caught.value.code, snapshot(root)) == (code, before)


def test_an_envelope_adds_moves_and_deletes(root, ws):
    make(root, {"old": (b"a\n", 0o755), "gone": b""})
    ws.patch(
        envelope(
            f"*** Add File: {root}/d/new\n+1\n+\n"
            "*** Update File: old\n*** Move to: e/moved\n@@\n-a\n+b\n*** Delete File: gone\n"
        )
    )
    assert contents(root) == {"d/new": b"1\n\n", "e/moved": b"b\n"}
    assert snapshot(root)["e/moved"][1] == 0o755


def git_like(rng):
    def simplified(value):
        return (
            value
            if isinstance(value, Link)
            else (value[0].replace(b"\0", b"many\nlines\n" * 9), 0o755 if value[1] & 0o100 else 0o644)
        )

    tree = random_tree(rng, ["a", "b c", 'é"'], depth=2)
    return {
        path: simplified(value)
        for path, value in tree.items()
        if isinstance(value, Link) or value[0] != DIRECTORY
    }


@pytest.mark.parametrize("writer", ["git", "treehold"])
def test_patches_between_random_trees_round_trip(root, ws, tmp_path, writer):
    rng = random.Random(0)
    repository = ["--git-dir", tmp_path / "repository/.git", "--work-tree", root]
    (tmp_path / "repository").mkdir()
    commit_all(tmp_path / "repository")
    for _ in range(25):
        states = []
        for tree in (git_like(rng), git_like(rng)):
            clear(root)
            make(root, tree)
            git(root, *repository, "add", "-A")
            states.append(
                (ws.checkpoint(), git(root, *repository, "write-tree").decode().strip(), snapshot(root))
            )
        (old, old_tree, _), (new, new_tree, expected) = states
        by_git = git(root, *repository, "diff", "-C", old_tree, new_tree).decode("utf-8", "surrogateescape")
        patch = by_git if writer == "git" else ws.diff(old, new).patch()
        ws.restore(old)
        ws.patch(patch)
        assert snapshot(root) == expected, ascii(patch)


PIECES = [
    b"a\n",
    b"b\n",
    b"\n",
    b"a\r\n",
    b"\r",
    b"-- x\n",
    b"++ y\n",
    b"@@\n",
    b"\xe9",
    "é".encode(),
    b"\xef\xbb\xbf",
    b"z",
    b"\\",
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join) | st.text("a\r\n", max_size=6).map(
    lambda t: t.encode("utf-16")
)


@given(st.none() | texts, st.none() | texts)
def test_our_own_patch_gives_the_same_bytes(old, new):
    with Workspace() as ws:
        ws.apply([] if old is None else [Edit.write_bytes("f", old)])
        start = ws.checkpoint()
        edits = [Edit.write_bytes("f", new or b"")]
        if new is None:
            edits.append(Edit.remove("f"))
        ws.apply(edits)
        patch = ws.diff(start).patch()
        ws.restore(start)
        ws.patch(patch)
        assert (ws.read_bytes("f") if ws.exists("f") else None) == new


LINES = [
    "diff --git a/f b/f",
    "--- a/f",
    "+++ b/f",
    "--- /dev/null",
    "+++ /dev/null",
    "@@ -1 +1 @@",
    "@@",
    "@@ -0,0 +1 @@",
    "-x",
    "+y",
    " x",
    "",
    "\\",
    "rename from f",
    "rename to g",
    "new file mode 120000",
    "new mode 100755",
    "deleted file mode 100644",
    "*** Begin Patch",
    "*** End Patch",
    "*** Update File: f",
    "*** Add File: g",
    "*** End of File",
    '--- "\\',
    "+\udcff",
    "+\ud800",
]


def test_any_patch_gives_a_result_or_a_treehold_error():
    rng = random.Random(0)
    accepted = 0
    with Workspace() as ws:
        ws.write_text("f", "x\n")
        for _ in range(4000):
            lines = rng.choice([[], LINES[:3], LINES[:1], LINES[18:21:2]]) + rng.choices(
                LINES, k=rng.randrange(7)
            )
            try:
                accepted += bool(ws.preview(Edit.patch("\n".join([*lines, *rng.choice([[], LINES[19:20]])]))))
            except TreeholdError:
                continue
    assert accepted > 30
