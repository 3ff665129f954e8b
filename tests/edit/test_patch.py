"""git applies what we write."""

import random
import shutil
import sys

import pytest

from support.trees import DIRECTORY, Link, clear, effects, git, make, random_tree, snapshot


def as_git_sees(root):
    return {
        path: value if isinstance(value, Link) else (value[0], bool(value[1] & 0o100))
        for path, value in snapshot(root).items()
        if isinstance(value, Link) or value[0] != DIRECTORY
    }


def check_git_applies(ws, root, old, new):
    clear(root)
    make(root, old)
    checkpoint, copy = ws.checkpoint(), root.with_name("copy")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(root, copy, symlinks=True)
    clear(root)
    make(root, new)
    patch = ws.diff(checkpoint).patch().encode("utf-8", "surrogateescape")
    git(copy, "apply", "--allow-empty", "--whitespace=nowarn", input=patch)
    assert as_git_sees(copy) == as_git_sees(root), patch


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"a\n", (b"a\n", 0o755)),
        ((b"a\n", 0o755), b"b\n"),
        (b"a", b"a\n"),
        (b"a\nb", b"A\nb"),
        (b"a\r\nb\r\n", b"a\r\nB\r\n"),
        (b"a\r\n", b"a\n"),
        (b"a\rb\x0cc\n", b"a\rB\x0cc\n"),
        (b"caf\xe9\n", b"th\xe9\n"),
        (b"\xef\xbb\xbfa\n", b"a\n"),
        ("a\nb\n".encode("utf-16"), "a\nc\n".encode("utf-16")),
        (b"-- a\n", b"++ b\n"),
        (None, b""),
        (b"", None),
        (b"", b"a"),
        (Link("x"), Link("y")),
        (Link("x"), b"x"),
        (b"x\n", Link("x")),
    ],
)
@pytest.mark.parametrize("name", ["plain", 'odd "name"\t\\\né', "a b"])
def test_git_applies_every_kind_of_change(root, ws, name, old, new):
    check_git_applies(ws, root, *({} if side is None else {name: side} for side in (old, new)))


@pytest.mark.parametrize("name", ["b", "d/with space", "é", *["\udcff"] * (sys.platform == "linux")])
def test_git_applies_a_move(root, ws, name):
    check_git_applies(ws, root, {"a x": b"\0binary"}, {name: (b"\0binary", 0o755)})


def test_git_applies_random_line_edits(root, ws):
    rng = random.Random(0)
    old = {f"f{n}": rng.choices([b"a\n", b"b\n", b"\n", b"c\r\n"], k=60) for n in range(40)}
    new = {
        path: [b"new\n" * rng.randrange(3) if rng.random() < 0.07 else line for line in lines]
        for path, lines in old.items()
    }
    check_git_applies(
        ws, root, *({path: b"".join(lines) for path, lines in side.items()} for side in (old, new))
    )


def test_git_applies_random_trees(root, ws):
    rng = random.Random(0)
    for _ in range(30):
        trees = (random_tree(rng, "ab") for _ in range(2))
        text = (
            {p: v for p, v in tree.items() if isinstance(v, Link) or v[0] not in (b"\0\xff", DIRECTORY)}
            for tree in trees
        )
        check_git_applies(ws, root, *text)


def test_exact_moves_are_detected_and_prefer_the_same_name(root, ws):
    make(root, {"old/a": b"same", "old/b": b"same", "empty": b""})
    checkpoint = ws.checkpoint()
    (root / "old").rename(root / "new")
    (root / "empty").rename(root / "unrelated")
    changes = ws.diff(checkpoint)
    assert {each.path: each.moved_from for each in changes if each.moved_from} == {
        "new/a": "old/a",
        "new/b": "old/b",
    }
    assert (changes.statistics.moved, effects(changes)["empty"]) == (2, "deleted")


def test_a_change_with_no_text_diff_says_why(root, ws):
    make(root, {"binary": b"\0", "large": b"x\n" * 500_001, "mode": b"m", "text": b"1\n2\n"})
    checkpoint = ws.checkpoint()
    make(root, {"binary": b"\0\0", "large": b"y\n", "mode": (b"m", 0o600), "text": b"1\n3\n4\n"})
    changes = ws.diff(checkpoint)
    omissions = {"binary": "binary", "large": "too_large", "mode": "metadata_only", "text": None}
    assert {change.path: change.omission for change in changes} == omissions
    assert (changes.statistics.lines_added, changes.statistics.lines_removed) == (2, 1)
    assert changes.patch().startswith("Binary files a/binary and b/binary differ\nLarge files a/large")
    git(root, "apply", "--reverse", input=changes.patch().encode())
    assert (root / "text").read_bytes() == b"1\n2\n"
    assert ws.diff(checkpoint, paths=["large"], max_text_bytes=2_000_000)[0].lines_removed == 500_001
    assert not ws.diff(checkpoint, paths=[])
