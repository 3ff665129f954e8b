"""The three-way merge, compared with git's."""

import random
from pathlib import Path

import pytest

import treehold
from treehold._text.merge import merge_bytes

from support.trees import git, make

SOURCES = [
    path.read_bytes().splitlines(True) for path in sorted(Path(treehold.__file__).parent.glob("_edit/*.py"))
]


def mutated(rng, lines):
    """Edits as people make them, with copies of nearby lines to make their places ambiguous."""
    lines = list(lines)
    for _ in range(rng.randrange(1, 5)):
        at = rng.randrange(len(lines) + 1)
        copied = lines[max(at - rng.randrange(8), 0) :][: rng.randrange(1, 5)]
        lines[at : at + rng.randrange(4)] = rng.choice(
            [[], [b"new %d\n" % rng.randrange(99)], [b"\n"], copied]
        )
    return b"".join(lines)


def agreement_with_git(root, rng, count):
    """Of the cases that git merges: how many there are, how many we merge alike, and how many otherwise."""
    merged = alike = unlike = 0
    for _ in range(count):
        base = rng.choice(SOURCES)[rng.randrange(20) :][:90]
        sides = {"ours": mutated(rng, base), "base": b"".join(base), "theirs": mutated(rng, base)}
        make(root, sides)
        theirs = git(root, "merge-file", "-p", *sides, check=False)
        ours = merge_bytes(sides["base"], sides["ours"], sides["theirs"])
        if theirs.returncode == 0:
            merged = merged + 1
            alike = alike + (ours == theirs.stdout)
            unlike = unlike + (ours not in (None, theirs.stdout))
    return merged, alike, unlike


@pytest.mark.slow
def test_it_merges_what_git_merges_with_the_same_result(root):
    merged, alike, _ = agreement_with_git(root, random.Random(0), 600)
    assert merged > 250 and alike >= 0.98 * merged


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_encodings_and_line_endings_survive(codec):
    base, ours, theirs, merged = (
        text.encode(codec) for text in ("a\r\n-\nb", "é\r\n-\nb", "a\r\n-\nB", "é\r\n-\nB")
    )
    assert merge_bytes(base, ours, theirs) == merged


@pytest.mark.parametrize(
    "sides",
    [
        (b"a\nb\n", b"A\nb\n", b"a\nB\n"),
        (b"a\n", b"a\nx\n", b"a\ny\n"),
        (b"\0\n-\nb\n", b"\0a\n-\nb\n", b"\0\n-\nB\n"),
        (b"a\n-\nb\n", b"\xe9\n-\nb\n", "a\n-\né\n".encode()),
    ],
)
def test_touching_changes_binaries_and_mixed_encodings_do_not_merge(sides):
    assert merge_bytes(*sides) is None
