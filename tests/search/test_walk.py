"""What `tree`, `glob`, `search` and `replace_across` make of the same ignore rules."""

import pytest

from treehold import Edit, Page, Reason, Skipped

from support.processes import cli
from support.searching import pages
from support.trees import Link, contents, make, reasons

FILES = {
    ".gitignore": b"build/\n*.log\n",
    ".git/HEAD": b"",
    "a.txt": b"old\n",
    "run.log": b"old\n",
    "build/b.txt": b"old\n",
    "build/deep/c.txt": b"old\n",
    "src/build/d.txt": b"old\n",
    "src/e.txt": b"old\n",
}


@pytest.fixture(autouse=True)
def _files(root):
    make(root, FILES)


def holding_new(root):
    return sorted(path for path, data in contents(root).items() if data == b"new\n")


def test_all_of_them_leave_out_the_same_paths(ws, root):
    ignored = {"build": "ignored", "run.log": "ignored", "src/build": "ignored"}
    assert reasons(ws.tree().incomplete) == {".git": "repository", "build": "ignored", "src/build": "ignored"}
    assert reasons(ws.glob("**").skipped) == ignored
    found = ws.search("old", output="files")
    assert reasons(found.skipped) == ignored
    assert reasons(ws.replace_across("old", "new").skipped) == ignored
    assert holding_new(root) == list(found) == ["a.txt", "src/e.txt"]


def test_replace_across_and_tree_enter_an_ignored_root(ws, root):
    assert [info.path for info in ws.tree("build")] == ["build/b.txt", "build/deep", "build/deep/c.txt"]
    assert not ws.replace_across("old", "new", root="build").skipped
    assert holding_new(root) == ["build/b.txt", "build/deep/c.txt"]


def test_search_says_how_to_include_an_ignored_root(ws, root):
    for page in (ws.search("old", root="build"), ws.glob("**", root="build")):
        assert not page
        assert reasons(page.incomplete) == {"build": "ignored"}
        assert "Left out as ignored: build." in page.hint
        assert "ignored=True" in page.hint
    included = ws.search("old", root="build", ignored=True, output="files")
    assert included.hint is None
    ws.replace_across("old", "new", root="build")
    assert list(included) == holding_new(root)


def test_grep_says_how_to_include_an_ignored_directory(root):
    done = cli(root, "grep", "old", "build", status=1)
    assert b"build" in done.stderr
    assert b"--ignored" in done.stderr


def test_the_hint_names_only_a_few_ignored_paths():
    gaps = tuple(Skipped(name, Reason.IGNORED) for name in "abcde")
    assert "a, b, c and 2 more." in Page((), incomplete=gaps).hint
    assert Page((), skipped=gaps, incomplete=(Skipped("f", Reason.DENIED),)).hint is None


def test_replace_across_sees_the_earlier_edits_of_its_batch(ws, root):
    ws.apply(
        [
            Edit.write_text("made/f.txt", "old\n"),
            Edit.move("build/deep", "moved"),
            Edit.remove("a.txt"),
            Edit.replace_across("old", "new"),
        ]
    )
    assert holding_new(root) == ["made/f.txt", "moved/c.txt", "src/e.txt"]


def test_a_listing_through_a_link_keeps_the_name_that_was_given(ws, root):
    make(root, {"link": Link("src")})
    assert reasons(ws.tree("link").incomplete) == {"link/build": "ignored"}
    assert [info.path for info in pages(ws.tree, "link", max_entries=1)] == ["link/build", "link/e.txt"]


def test_replace_across_reads_every_file_in_a_given_encoding(ws, root):
    make(root, {"wide/text": "old\n".encode("utf-16-le"), "wide/odd": b"o\0l\0d\0\n"})
    assert reasons(ws.replace_across("old", "new", root="wide").skipped) == {
        "wide/odd": "binary",
        "wide/text": "binary",
    }
    result = ws.replace_across("old", "new", root="wide", encoding="utf-16-le")
    assert reasons(result.skipped) == {"wide/odd": "binary"}
    assert (root / "wide/text").read_bytes() == "new\n".encode("utf-16-le")
