"""Content search: the same answer from every source, with or without the prefilter and the index."""

import os
import random
import shutil
import subprocess

import pytest
import regex

import treehold._index.background
import treehold._search.prefilter_worker
import treehold._search.scan
import treehold._text.regex
from treehold import MatchCount, TreeholdError, Workspace

from support.filesystems import Watched
from support.processes import cli, cli_json, on_a_terminal
from support.searching import SUBJECTS, VARIED_FILES, pages, set_files_before_workers, subject
from support.trees import empty_repository, git, make, reasons


def places(matches):
    return [(each.path, each.line_number, each.column) for each in matches]


@pytest.mark.parametrize("kind", SUBJECTS)
def test_a_search(root, kind):
    with subject(kind, root, VARIED_FILES) as (files, at):

        def search(pattern, **options):
            return files.search(pattern, at=at, max_file_size=5000, **options)

        page = search("TOKEN", context=1)
        expected = [
            (".ci/job.yml", 1, 1),
            ("crlf", 2, 3),
            ("crlf", 2, 9),
            ("latin", 1, 6),
            ("long", 1, 2001),
            ("wide", 1, 6),
        ]
        assert places(page) == places(search("tOKe.", regex=True, ignore_case=True)) == expected
        assert reasons(page.skipped) == {"blob": "binary", "large": "oversize", "out.log": "ignored"}
        assert search("nowhere at all").skipped == page.skipped
        assert (page[1].before, page[1].line, page[1].after) == (("a",), "b TOKEN TOKEN", ("c",))
        assert len(page[4].line) == 1000 and page[4].line[2001 - page[4].clipped_at :].startswith("TOKEN")
        assert (
            list(search("caf\xe9", output="files"))
            == list(search("CAF\xc9", ignore_case=True, output="files"))
            == ["latin", "wide"]
        )
        assert list(search("TOKEN", output="counts", include="c*")) == [MatchCount("crlf", 2, 1)]
        assert places(search("TOKEN", ignored=True, include="*.log")) == [("out.log", 1, 1)]
        assert places(search("TOKEN$", regex=True, root="crlf")) == [("crlf", 2, 9)]
        assert (
            search("a\nb")[0].line
            == search(r"a\sb", regex=True, multiline=True)[0].line
            == "a\nb TOKEN TOKEN"
        )
        assert not search(r"a\sb", regex=True)
        for limit in ("limit", "max_files", "max_bytes", "max_entries"):
            assert search("TOKEN", **{limit: 1}).limit == limit
            assert places(pages(search, "TOKEN", **{limit: 1})) == expected
        assert not search("TOKEN", limit=6).truncated


def test_a_cursor_rescans_nothing_and_survives_changes_elsewhere(root):
    make(root, {"a": b"x\n", "b": b"x x x\n", "c": b"x\n"})
    with Workspace(filesystem := Watched(root)) as ws:
        first = ws.search("x", limit=2)
        make(root, {"a": b"x x x x\n", "c": b"\nx\n"})
        filesystem.calls.clear()
        assert places(ws.search("x", cursor=first.next_cursor)) == [("b", 1, 3), ("b", 1, 5), ("c", 2, 1)]
        assert filesystem.paths("read") == ["b", "c"]


def test_bad_patterns(ws, root, monkeypatch):
    make(root, {"a": b"a" * 60 + b"!\n"})
    monkeypatch.setattr(treehold._text.regex, "SECONDS_PER_FILE", 0.2)
    for pattern, words in (
        ("(a|aa)+$", "a: .* time limit"),
        ("(", "not a valid"),
        ("", "empty"),
        (r"a\nb", "line feed"),
    ):
        with pytest.raises(TreeholdError, match=words):
            ws.search(pattern, regex=True)


WORDS = [
    *("kiss", "\u212ai\u017fs", "KISS", "\u0130nk", "\u0131nk", "ink", "stra\xdfe"),
    *("STRA\u1e9eE", "\u03c3\u03c2", "\u03a3\u03a3", "colour", "color", "\u65e5\u672c\u8a9e", "a.b"),
    *("{x}", " ", "\n", "\r\n", "ab"),
]
SHAPES = [
    *("{}", "{}{}", "{}|{}", "({})?{}", "({}|{})+{}", "{}.*{}", "^{}"),
    *("{}$", r"\b{}\b", "(?i:{}){}", "({}){{0,2}}{}", "(?!{}){}", "[kK]{}", r"\p{{L}}{}"),
    *("[[:alpha:]]{}", "(?:{}){{s<=1}}", "(?x){} {}", "({}|){}"),
]


def naive(texts, pattern, ignore_case):
    compiled, found = regex.compile(pattern, regex.I * ignore_case), []
    for path, text in sorted(texts.items()):
        lines = text.replace("\r\n", "\n").split("\n")
        for number, line in enumerate(lines[: -1 if not lines[-1] else None], 1):
            matches = list(compiled.finditer(line))
            found += [
                (path, number, each.start() + 1) for each in [m for m in matches if m[0]] or matches[:1]
            ]
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 3))))
def test_indexed_unindexed_and_naive_search_agree(root, tmp_path, seed, monkeypatch):
    rng = random.Random(seed)
    texts = {f"d{n % 3}/f{n}": "".join(rng.choices(WORDS, k=rng.randint(0, 12))) for n in range(40)}
    make(
        root,
        {
            path: text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))
            for path, text in texts.items()
        },
    )
    with (
        Workspace.open(root, watch="always", index=False) as indexed,
        Workspace.open(root, store=tmp_path / "other") as plain,
    ):
        indexed.build_index()
        for attempt in range(150):
            # Now and then the worker processes do the scan.
            set_files_before_workers(monkeypatch, 10**6 if attempt % 4 else 0)
            words = [word[rng.randint(0, 1) :] or word for word in rng.choices(WORDS[:-4], k=3)]
            is_regex, ignore_case = rng.random() < 0.7, rng.random() < 0.5
            pattern = (
                rng.choice(SHAPES).format(*map(regex.escape, words))
                if is_regex
                else "".join(words[: rng.randint(1, 2)])
            )
            expected = naive(texts, pattern if is_regex else regex.escape(pattern), ignore_case)
            for ws in (indexed, plain):
                assert (
                    places(ws.search(pattern, regex=is_regex, ignore_case=ignore_case, limit=None))
                    == expected
                ), pattern


def test_only_four_letters_beyond_ascii_match_an_ascii_one():
    everything = "".join(map(chr, range(0x80, 0x110000)))
    assert regex.findall("(?i)[\0-\x7f]", everything) == list("\u0130\u0131\u017f\u212a")


@pytest.mark.parametrize("peer", ["git", "rg"])
def test_results_equal_the_peers_on_our_own_source(root, peer):
    if shutil.which(peer) is None:
        pytest.skip(f"{peer} is not installed")
    shutil.copytree(os.path.dirname(treehold.__file__), root / "src")
    make(root, {".gitignore": b"__pycache__/\n_cli\n!_cli/x\n*[ux].py\n"})
    git(root, "init")
    command = ["git", "grep", "--untracked", "-InE"] if peer == "git" else ["rg", "--no-config", "-n"]
    with Workspace.open(root) as ws:
        for pattern in ("def _", "^class [A-Z][a-z]+:", "Error|Warning", "tree(s|hold)?[.]"):
            output = subprocess.run(
                [*command, pattern, "src"], cwd=root, capture_output=True, check=True
            ).stdout.decode()
            ours = {
                f"{each.path}:{each.line_number}:{each.line}"
                for each in ws.search(pattern, regex=True, limit=None)
            }
            assert ours == set(output.split("\n")[:-1])


def test_the_commands(root):
    make(root, VARIED_FILES | {"d/a.py": b"one\nTOKEN TOKEN\nthree\n\x1b[2J TOKEN\n"} | empty_repository())
    done = cli(root, "grep", "TOKEN")
    assert done.stdout.startswith(b".ci/job.yml:1:1:TOKEN\ncrlf:2:3:b TOKEN TOKEN\nd/a.py:2:1:")
    assert b"out.log" in done.stderr and b"--ignored" in done.stderr and b"blob" in done.stderr
    assert (
        cli(root / "d", "grep", "-C1", "-iE", "^token").stdout
        == b"a.py-1-one\na.py:2:1:TOKEN TOKEN\na.py-3-three\n"
    )
    assert cli(root / "d", "grep", "-c", "TOKEN", "../crlf", "*.py").stdout == b"../crlf:1\na.py:2\n"
    assert b"\x1b[2J" not in on_a_terminal(root, "grep", "TOKEN", "d")
    (
        cli(root, "grep", "absent", status=1),
        cli(root, "grep", "-E", "(", status=2),
        cli(root, "grep", "x", "typo", status=2),
    )
    cli(root, "glob", "*.rs", status=1), cli(root, "glob", "[", status=2)
    cut = cli_json(root, "glob", "l*", "--limit", "3")
    assert cli(root, "glob", "l*", "--cursor", cut["next_cursor"]).stdout == b"long\n"
    cli(root, "checkpoint"), cli(root, "index"), cli(root, "run", "--draft", "t", "--", "mv", "d", "e")
    shutil.rmtree(root / "d")
    assert cli(root, "grep", "-l", "three", "--at", "c1", "d").stdout == b"d/a.py\n"
    assert cli(root, "glob", "**/*.py", "--draft", "t").stdout == b"e/a.py\n"


def test_grep_takes_a_pattern_in_utf8_in_an_ascii_locale(root, monkeypatch):
    make(root, {"a": "un caf\xe9\n".encode()} | empty_repository())
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    assert cli(root, "grep", "caf\xe9").stdout == "a:1:4:un caf\xe9\n".encode()


@pytest.mark.parametrize("pattern", ["\udce9", "caf\ud83d", "a.*\udce9", "caf\udce9|a\ud83d"])
def test_a_lone_surrogate_matches_nothing(ws, root, pattern):
    make(root, {"a": b"a cafe\n"})
    for _ in range(2):
        assert not ws.search(pattern) and not ws.search(pattern, regex=True) and not ws.glob("**/*\udce9*")
        ws.build_index()


@pytest.mark.parametrize("padding", [0, 131_070, 300_000])
def test_letters_that_fold_to_ascii_are_found_among_other_text(ws, root, padding):
    lines = {"kelvin": "\u212aiss", "long": "ki\u017fs", "plain": "\u00e9\nKISS", "not": "k\u00efss"}
    make(root, {name: f"{'.' * padding}\n{line}\n\u00e9".encode() for name, line in lines.items()})
    assert list(ws.search("kiss", ignore_case=True, output="files")) == ["kelvin", "long", "plain"]
