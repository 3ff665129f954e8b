"""git is the oracle."""

import os
import random

import pytest

from treehold import Workspace
from treehold._paths.ignore_patterns import IgnoreRules, literal_pattern

from support.trees import git, make

NAMES = ["a", "b", "ab", "a.c", "B", "a b", "a ", "[a]", "#a", "!a", "*", "ß", "a\nb", "1", "-", "a\\"]
PIECES = [
    *(
        "a",
        "b",
        "a",
        "ab",
        "*",
        "*",
        "?",
        "??",
        "/",
        "/",
        "/**/",
        ".c",
        " ",
        "\\ ",
        "\\*",
        "\\#",
        "\\!",
        "ß",
        "\\",
    ),
    *(
        "[ab]",
        "[!a]",
        "[^a]",
        "[a-c]",
        "[c-a]",
        "[]a]",
        "[[:upper:]]",
        "[[:digit:]-]",
        "[a",
        "\\[a]",
        "[\\\\]",
        "\t",
    ),
]


def random_rules(rng):
    lines = [
        rng.choice(["", "", "", "!", "/", "**/", "#", "!/"])
        + "".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 2, 3])))
        + rng.choice(["", "", "", "/", "/**", "\r"])
        for _ in range(rng.randrange(1, 7))
    ]
    # Some versions of git let a run of stars in the middle of a name cross directories.
    lines = [line for line in lines if not any("**" in name and name != "**" for name in line.split("/"))]
    return "\n".join(lines).encode()


@pytest.mark.parametrize("seed", range(4))
def test_what_is_covered_is_what_git_does_not_ignore(root, seed):
    rng = random.Random(seed)
    git(root, "init")
    make(
        root,
        {
            f"{top}{inner}{name}": b"\0"
            for top in ("", "aa/", "bb/")
            for inner in ("", "aa/")
            for name in NAMES
            if name != "B"
        },
    )
    with Workspace.open(root) as ws:
        for _ in range(40):
            rules = {path: random_rules(rng) for path in (".gitignore", "aa/.gitignore", ".git/info/exclude")}
            make(root, rules)
            by_git = set(os.fsdecode(git(root, "ls-files", "-zo", "--exclude-standard")).split("\0")[:-1])
            saved = {
                each.path for each in ws.tree(at=ws.checkpoint()) if each.kind == "file" and not each.omitted
            }
            assert saved - rules.keys() == by_git - rules.keys(), rules


def test_a_pattern_with_many_stars_does_not_backtrack():
    rules = IgnoreRules(b"*a" * 40 + b"b\n" + b"a/**/" * 30 + b"b\n")
    assert rules.match("a" * 250, False) is None
    assert rules.match("a/" * 200 + "c", False) is None
    assert rules.match("a/" * 200 + "b", False) is True


def test_a_byte_order_mark_is_not_part_of_the_first_pattern():
    assert IgnoreRules(b"\xef\xbb\xbfa\r\n").match("a", False) is True


@pytest.mark.parametrize("path", ["a*", "a?", "[a]", "{a,b}", "a\\b", "a ", "!a", "#a", "d/a"])
def test_a_literal_pattern_matches_only_its_own_path(path):
    rules = IgnoreRules(literal_pattern(path).encode())
    assert rules.match(path, is_directory=False)
    for other in ("a", "ab", f"d/{path}"):
        assert rules.match(other, is_directory=False) is None
