"""Input that is nearly right is either understood or refused, never half applied."""

import subprocess
import tarfile

import pytest

from treehold import Edit, TreeholdError, Workspace, store_for

from support.processes import cli
from support.trees import contents, make, reasons

HEADER = "--- a/f\n+++ b/f\n"
LETTERS = b"a\nb\nc\nd\ne\nf\ng\n"


@pytest.mark.parametrize(
    "data",
    [
        "id,name\n1,ﾔﾏﾀﾞ ﾀﾛｳ,山田太郎,能登に住んでいるお客様です,C:\\x\n".encode("cp932"),
        "// 予定表を表示する。担当: ".encode("cp932")
        + b"\xfb\xfc\x87\x9a"
        + '橋\np = "C:\\x"\n'.encode("cp932"),
        'print("予定表を開いています。しばらくお待ちください", "C:\\x")\n'.encode("cp932"),
    ],
)
def test_the_second_byte_of_a_kanji_is_no_backslash(root, ws, data):
    make(root, {"f": data})
    assert ws.read_text("f") == data.decode("cp932")
    ws.replace("f", "\\", "/", all=True)
    assert contents(root)["f"] == data.replace(b"C:\\x", b"C:/x")


@pytest.mark.parametrize(
    "text",
    [
        "it\u2019s here",
        "\u201cquoted\u201d",
        "Copyright ©2024. Keep it below 25°C.",
        "The cache\u2014if there is one\u2014is emptied first.",
    ],
)
def test_western_punctuation_is_not_japanese(root, ws, text):
    make(root, {"f": text.encode("cp1252")})
    assert ws.read_text("f") == text


def test_undo_merges_though_the_guessed_encoding_differs(root, ws):
    make(root, {"f": b"// \xe9\x5c\n1\n2\n3\n4\n5\n"})
    ws.replace("f", "1", "A")
    later = "こんにちは、こんにちは".encode("cp932")
    make(root, {"f": contents(root)["f"].replace(b"5", later)})
    ws.undo()
    assert contents(root)["f"] == b"// \xe9\x5c\n1\n2\n3\n4\n" + later + b"\n"


@pytest.mark.parametrize(
    ("data", "edit", "code"),
    [
        *(
            (LETTERS, Edit.patch(text), "invalid_arguments")
            for text in (
                HEADER + "@@ -1,7 +1,7 @@\n a\n-b\n+B\nc\n\n-f\n+F\n",
                HEADER + "@@ -1,7 +1,7 @@\n a\n-b\n+B\n...\n\n e\n-f\n+F\n",
                HEADER + "@@\n a\n-b\n+B\n```\n-d\n+D\n",
                "--- /dev/null\n+++ b/n\n@@ -0,0 +1,4 @@\n+a\n+b\nc\nd\n",
                HEADER + "a\n-b\n+B\n",
                HEADER + "Here is the change:\n\n-b\n+B\n",
                HEADER,
                "*** Begin Patch\n*** Add File: n\n+1\n*** End Patch\n*** Delete File: f\n*** End Patch\n",
                "*** Begin Patch\n*** Add File: n\n+1\n*** End Patch\n" + HEADER + "@@\n-a\n+A\n",
                HEADER + "@@\n-a\n+A\n\n*** Begin Patch\n*** Delete File: f\n*** End Patch\n",
            )
        ),
        (
            b"def get_all():\n    return 1\n\ndef get():\n    return 1\n",
            Edit.patch(
                "*** Begin Patch\n*** Update File: f\n@@ def get\n-    return 1\n+    return 2\n*** End Patch"
            ),
            "ambiguous_match",
        ),
        (b"\tx = 1.5\n", Edit.replace("f", "    x = 1", "    x = 2"), "no_match"),
        (b"\tif a <= b\n", Edit.replace("f", "    if a <", "    if a !"), "no_match"),
        (b"a\r\n", Edit.replace("f", "\r\n", "\n", all=True), "invalid_arguments"),
        (b"a\r\n", Edit.replace("f", "\r", "", all=True), "invalid_arguments"),
        (b"a\n", Edit.replace("f", "\n", "\r\n", all=True), "invalid_arguments"),
        ("これは 100 です".encode("euc_jp"), Edit.replace("f", "100", "¥100"), "illegal_byte_sequence"),
        (b"ab ab\n", Edit.replace_across("(?r)a", "X", regex=True), "invalid_arguments"),
        (b"foo", Edit.replace_across("foo", "\\U00110000", regex=True), "invalid_arguments"),
        (b"foo", Edit.replace_across("foo", "\\U99999999", regex=True), "invalid_arguments"),
    ],
)
def test_it_is_refused_whole(root, ws, data, edit, code):
    make(root, {"f": data})
    with pytest.raises(TreeholdError) as caught:
        ws.apply(edit)
    assert (caught.value.code, contents(root)) == (code, {"f": data})


@pytest.mark.parametrize(
    "text",
    [
        "diff --git a/f b/f\n--- f\n+++ b/f\n@@ -1 +1 @@\n-a\n+A\n",
        "--- a/f 2024-01-01 10:00:00\n+++ b/f 2024-01-01 10:00:01.5 +0100\n@@ -1 +1 @@\n-a\n+A\n",
        "--- a/f \n+++ b/f \n@@ -1 +1 @@\n-a\n+A\n",
        "```diff\n" + HEADER + "@@ -1 +1 @@\n-a\n+A\n```\n\nThis does:\n- one thing\n\n---\n",
    ],
)
def test_it_is_understood(root, ws, text):
    make(root, {"f": b"a\n"})
    ws.patch(text)
    assert contents(root) == {"f": b"A\n"}


def test_stacked_anchors_pick_one_of_two_equal_methods(root, ws):
    make(root, {"f": b"class A:\n def f():\n  1\nclass B:\n def f():\n  1\n"})
    ws.patch("*** Begin Patch\n*** Update File: f\n@@ class A:\n@@ def f():\n-  1\n+  2\n*** End Patch")
    assert contents(root)["f"] == b"class A:\n def f():\n  2\nclass B:\n def f():\n  1\n"


def test_a_patch_that_ends_early_says_so(root, ws):
    make(root, {"f": LETTERS})
    assert [note.kind for note in ws.patch(HEADER + "@@ -1,4 +1,4 @@\n a\n-b\n-c\n").notes] == ["short_hunk"]


def test_a_recursive_diff_adds_and_deletes(root, tmp_path, ws):
    old = {"gone": b"1\n", "d/kept": b"1\n"}
    new = {"added": b"2\n", "d/kept": b"2\n"}
    for directory, files in ((root, old), (tmp_path / "old", old), (tmp_path / "new", new)):
        make(directory, files)
    ws.patch(
        subprocess.run(["diff", "-ruN", "old", "new"], cwd=tmp_path, capture_output=True, text=True).stdout
    )
    assert contents(root) == new


def test_undo_by_author_confesses_what_compaction_dropped(ws):
    start = ws.checkpoint("start")
    for name in "abc":
        ws.apply(Edit.write_text(name, "1"), author="A")
    ws.compact(keep_steps=1, keep_days=0)
    assert reasons(ws.undo(by="A", since=start).skipped) == {".": "compacted"}
    assert not ws.undo(by="B").skipped


def test_undo_by_author_tries_again_what_it_skipped(root, ws):
    make(root, {"f": b"1\n"})
    ws.apply(Edit.write_text("f", "2\n"), author="A")
    make(root, {"f": b"3\n"})
    ws.undo(by="A", skip_conflicts=True)
    make(root, {"f": b"2\n"})
    ws.undo(by="A")
    assert contents(root) == {"f": b"1\n"}


def test_an_emptied_database_is_damage_and_can_be_deleted(root):
    cli(root, "checkpoint")
    (store_for(root) / "store.db").write_bytes(b"")
    assert b"stores --delete" in cli(root, "verify", status=1).stderr
    cli(root, "stores", "--delete", ".")
    cli(root, "checkpoint")


def test_the_command_line_refuses_what_is_surely_a_mistake(root, tmp_path):
    make(tmp_path, {"root/a.py": b"foo", "other/b": b""})
    assert b"a.py" in cli(root, "replace", "foo", "bar", "A.py", status=1).stderr
    assert b"empty" in cli(root, "apply", status=1).stderr
    assert b"still" in cli(root, "stores", "--attach", ".", "../other", status=1).stderr


def test_an_archive_of_one_file_is_a_tar_file_that_others_can_read(tmp_path):
    with Workspace() as ws:
        ws.write_text("d/a.txt", "1")
        ws.archive("d/a.txt").save(tmp_path / "one.tar")
    with tarfile.open(tmp_path / "one.tar") as tar:
        assert tar.getnames() == ["a.txt"]


@pytest.mark.parametrize("tail", ["   \n", "\n \n\n", "\t\n", " \r\n"])
@pytest.mark.parametrize("more", ["", "@@ -6,2 +6,2 @@\n f\n-g\n+G\n"])
def test_a_line_of_spaces_after_a_whole_hunk_is_no_context(root, ws, tail, more):
    make(root, {"f": LETTERS})
    ws.patch(HEADER + "@@ -1,2 +1,2 @@\n-a\n+A\n b\n" + tail + more)
    assert contents(root)["f"] == b"A\nb\nc\nd\ne\nf\n" + (b"G\n" if more else b"g\n")
