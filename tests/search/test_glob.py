"""Globs and listings: the same on every subject, and no more walking than they need."""

import random
import re

import pytest

from treehold import LocalFileSystem, MemoryFileSystem, Mount, Workspace
from treehold._errors import InvalidArgumentError

from support.filesystems import Folding
from support.processes import as_ordinary_user, cli
from support.searching import SUBJECTS, pages, subject
from support.trees import DIRECTORY, Link, make, random_tree, reasons

FILES = dict.fromkeys(
    [
        "a.py",
        "a/b.py",
        "a/src/c.py",
        "a0",
        "b/src/d.py",
        "b/x",
        "l?b/e",
        "lib/f",
        "{a,b}/x",
        ".ci/job.yml",
        "top.yml",
    ],
    b"x",
) | {".gitignore": b"*.log\nout/\n", "run.log": b"x", "out/o.py": b"x", "link": Link("a"), ".git/HEAD": b""}
every_subject = pytest.mark.parametrize("kind", SUBJECTS)


@every_subject
def test_patterns(root, kind):
    with subject(kind, root, FILES) as (files, at):

        def glob(*patterns, **options):
            return list(files.glob(patterns, at=at, **options))

        assert glob("**/*.py") == ["a.py", "a/b.py", "a/src/c.py", "b/src/d.py"]
        assert glob("**/*.yml") == [".ci/job.yml", "top.yml"]
        assert glob("a*") == ["a", "a.py", "a0"] and glob("a*", kind="file") == ["a.py", "a0"]
        assert glob("*/src/*.py", "b/x", exclude="a/**") == ["b/src/d.py", "b/x"]
        assert glob("l?b/*") == ["l?b/e", "lib/f"] and glob(r"l\?b/*") == ["l?b/e"]
        assert glob("{a,b}/x") == ["b/x"] and glob(r"\{a,b\}/x") == glob("x", root="{a,b}") == ["{a,b}/x"]
        assert glob("**", root="a", exclude="src") == ["a/b.py"] and glob("[!a]/{x,s{r,q}c}") == [
            "b/src",
            "b/x",
        ]
        assert glob("A.py") == glob() == glob("missing/**") == glob("a.py/*") == glob("x" * 300 + "/*") == []
        everything = files.glob("**", at=at)
        assert (
            reasons(everything.skipped) == {"out": "ignored", "run.log": "ignored"}
            and not everything.incomplete
        )
        for pattern, region, why in (
            ("out/*.py", "out", "ignored"),
            ("link/*.py", "link", "linked"),
            (".git/*", ".git", "repository"),
        ):
            for page in (
                files.glob(pattern, at=at),
                files.glob("*", root=region, at=at),
                files.glob([pattern, "**/*.zz"], at=at),
            ):
                assert not page and reasons(page.incomplete) == {region: why}
        asked = files.glob("**/*.{py,log}", ignored=True, at=at)
        assert "run.log" in asked and ("out/o.py" in asked) != bool(
            at and reasons(asked.incomplete) == {"out": "ignored"}
        )
        with pytest.raises(FileNotFoundError, match="typo"):
            glob("*", root="typo")


class Listing(LocalFileSystem):
    def __init__(self, root):
        super().__init__(root)
        self.listed = []

    def scan(self, path):
        self.listed.append(path)
        return super().scan(path)

    def _kinds(self, path):
        self.listed.append(path)
        return super()._kinds(path)


@pytest.mark.parametrize(
    "options, listed",
    [
        ({"include": "a/src/*.py"}, ["a/src"]),
        ({"include": "*/src/*.py"}, [".", "a/src", "b/src"]),
        ({"include": "{a,b}/x"}, []),
        ({"include": "missing/**"}, []),
        ({"root": "a", "include": "a0/**"}, []),
        ({"root": "b", "exclude": "src/**"}, ["b"]),
    ],
)
def test_only_directories_that_can_match_are_listed(root, options, listed):
    make(root, FILES)
    with Workspace(filesystem := Listing(root), walk_cap=1) as ws:
        ws.search("x", **options)
    assert filesystem.listed == listed


def test_narrowing_on_a_disk_that_folds_case_and_in_a_mount_of_its_own_name(root, tmp_path):
    make(root, {"src/a.py": b""})
    with Workspace(Folding(root)) as ws:
        assert not ws.glob("SRC/*.py") and list(ws.glob("src/*.py")) == ["src/a.py"]
    make(tmp_path, {"one/docs/in": b"", "two/t": b""})
    with Workspace.open(
        {"docs": Mount(tmp_path / "one"), "x/two": tmp_path / "two", "m": MemoryFileSystem()}
    ) as ws:
        assert list(ws.glob("docs/docs/*")) == list(ws.glob("**/in")) == ["docs/docs/in"]
        (tmp_path / "two").rename(tmp_path / "away")
        assert (
            reasons(ws.glob("x/two/*").incomplete)
            == reasons(ws.glob("**").incomplete)
            == {"x/two": "unavailable"}
        )


@as_ordinary_user
def test_an_unreadable_region_is_named(root):
    make(root, {"shut": (DIRECTORY, 0), "shut/a": b"x", "locked": (b"x", 0), "b": b"x"})
    with Workspace.open(root) as ws:
        for at in (None, ws.checkpoint()):
            page = ws.search("x", at=at)
            assert [each.path for each in page] == ["b"] and reasons(page.skipped) == {"locked": "unreadable"}
            assert (
                reasons(page.incomplete)
                == reasons(ws.glob("shut/a", at=at).incomplete)
                == {"shut": "unreadable"}
            )


@pytest.mark.parametrize("pattern", ["a[", "{a", "../x", "", "{a,b}" * 20, None, 7])
def test_a_bad_pattern_is_an_error(ws, pattern):
    with pytest.raises(Exception) as raised:
        ws.glob(pattern)
    assert raised.value.code in ("invalid_arguments", "limit_exceeded")


@every_subject
def test_pages_add_up_and_narrowing_changes_nothing(root, kind):
    rng = random.Random(5)
    tree = {
        path: value
        for _ in range(3)
        for path, value in random_tree(rng, ["a", "a.b", "a0", "\xe9"], 2, f"t{_}/").items()
    }
    with subject(kind, root, tree) as (files, at):
        paths = [each.path for each in files.tree(at=at)]
        assert paths == sorted([*tree, *{path.partition("/")[0] for path in tree}], key=str.encode)
        for size in (1, 3):
            assert [each.path for each in pages(files.tree, max_entries=size, at=at)] == paths
            assert pages(files.list, "t0", max_entries=size, at=at) == list(files.list("t0", at=at))
        for _ in range(25):
            names = [
                rng.choice(["*", "a", "a*", "**", "t?", "t1", "*.b", "\xe9"])
                for _ in range(rng.randint(1, 4))
            ]
            plain = [
                each.replace(".", r"\.").replace("?", "[^/]").replace("*", "[^/]*") + "/" for each in names
            ]
            expression = "".join(
                "([^/]+/)*" if name == "**" else each for name, each in zip(names, plain, strict=True)
            )
            expected = [
                path
                for path in paths
                if re.fullmatch(expression + "[^/]+/" * (names[-1] == "**"), path + "/")
            ]
            pattern = "/".join(names)
            assert list(files.glob(pattern, at=at)) == expected, pattern
            assert (
                pages(files.glob, pattern, limit=2, at=at)
                == pages(files.glob, pattern, max_entries=4, at=at)
                == expected
            )
        cut = files.glob("**", max_entries=2, at=at)
        assert (len(cut), cut.limit, cut.incomplete[0].reason) == (2, "max_entries", "not_reached")
        with pytest.raises(ValueError, match="cursor"):
            files.glob("*", cursor=cut.next_cursor, at=at)


@every_subject
def test_a_link_that_is_selected_and_gone_through_is_both_listed_and_incomplete(root, kind):
    with subject(kind, root, {"src/a": b"", "ln": Link("src"), "k": b""}) as (files, at):
        for pattern, expected in (
            ("{ln,ln/*}", ["ln"]),
            (["**", "ln/*"], ["k", "ln", "src", "src/a"]),
            ("ln/", []),
        ):
            page = files.glob(pattern, at=at)
            assert (list(page), reasons(page.incomplete)) == (expected, {"ln": "linked"})
            assert pages(files.glob, pattern, limit=1, at=at) == expected


@every_subject
def test_a_trailing_slash_means_directories(root, kind):
    with subject(kind, root, FILES) as (files, at):

        def glob(pattern, **options):
            return list(files.glob(pattern, at=at, **options))

        def search(**options):
            return list(files.search("x", output="files", at=at, **options))

        assert glob("*/") == [".ci", "a", "b", "l?b", "lib", "{a,b}"]
        assert reasons(files.glob("*/", at=at).skipped) == {"out": "ignored"}
        assert glob("**/", root="b") == ["b/src"] and glob("a.py/") == []
        assert glob("{a*/,top.*}") == ["a", "top.yml"]
        assert glob("a*", exclude="a*/") == ["a.py", "a0"]
        assert glob("**", root="b", exclude="**/") == search(root="b", exclude="*/") == ["b/x"]
        assert search(include="a*/") == ["a/b.py", "a/src/c.py"]


@pytest.mark.parametrize(
    "pattern, words",
    [
        ("[[:alpha:]]*", "POSIX class"),
        ("{a,[!_[:digit:]x]}", "POSIX class"),
        ("a\0", "no path can"),
        ("\ud800", "no path can"),
        ("*/\ud800*", "no path can"),
    ],
)
def test_a_glob_that_cannot_work_says_why(ws, pattern, words):
    for ask in (
        lambda: ws.glob(pattern),
        lambda: ws.glob("*", exclude=pattern),
        lambda: ws.search("x", include=pattern),
    ):
        with pytest.raises(InvalidArgumentError, match=words):
            ask()


def test_a_name_of_too_many_bytes_is_merely_absent(ws, root):
    make(root, {"a": b""})
    page = ws.glob(["\xe9" * 200 + "/x", "x" * 5 * 255, "a"])
    assert list(page) == ["a"] and not page.incomplete


def test_the_commands_resolve_links_up_to_the_first_wildcard(root):
    make(root, {"src/a.py": b"needle\n", "ln": Link("src"), "f": b"", ".git/HEAD": b""})
    for arguments in (("grep", "-l", "needle", "ln/a.py"), ("grep", "-l", "needle", "ln"), ("glob", "ln/*")):
        assert cli(root, *arguments).stdout == b"src/a.py\n"
    assert cli(root, "glob", "ln", "*/", "f/").stdout == b"ln\nsrc\n"
    cli(root, "glob", "l*/*", status=1)
