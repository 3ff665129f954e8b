"""Limits on bytes and entries."""

import os
import random

import pytest

from treehold import Edit, Limits, TreeholdError, Workspace

from support.filesystems import Watched
from support.processes import start, wait
from support.trees import Link, contents, make, sh, snapshot


def fits(handle, *edits):
    """A preview must predict it."""
    outcomes = []
    for method in (handle.preview, handle.apply):
        try:
            outcomes.append(method(edits) is not None)
        except TreeholdError as error:
            assert error.code == "limit_exceeded"
            outcomes.append(False)
    assert outcomes[0] == outcomes[1]
    return outcomes[0]


def write(path, size):
    return Edit.write_bytes(path, b"x" * size)


def test_bytes_entries_and_writes(root):
    make(root, {"a": b"12345", "broken": Link("nowhere")})
    with Workspace.open(root, limits=[Limits(12, 5, 6), Limits(max_total_bytes=1, path="d")]) as ws:
        assert not fits(ws, write("b", 7)) and fits(ws, Edit.hardlink("twin", "a"))
        assert not fits(ws, write("b", 3)) and not fits(ws, write("d/b", 2)) and fits(ws, write("d/b", 1))
        assert not fits(ws, Edit.symlink("sixth", "x")) and not fits(ws, Edit.move("a", "d/a"))
        assert fits(ws, Edit.remove("a"), write("b", 6))
        result = ws.apply([Edit.remove("twin"), write("big", 7)], on_error="continue")
        assert [each.index for each in result.failures] == [1] and not ws.exists("twin")


def test_past_a_limit_only_what_adds_nothing_passes(root):
    make(root, {"a": b"x" * 20, "b": b"x" * 20})
    with Workspace.open(root, limits=Limits(10, max_write_bytes=5)) as ws:
        start_ = ws.checkpoint()
        assert fits(ws, write("a", 15)) and fits(ws, Edit.move("a", "c")) and not fits(ws, write("d", 1))
        ws.remove("b")
        with pytest.raises(TreeholdError, match="limit"):
            ws.restore(start_)
        assert ws.undo() and ws.exists("b")


def test_outside_changes_count_once_observed(root):
    with Workspace.open(root, limits=Limits(10)) as ws:
        assert fits(ws, write("a", 1))
        (root / "outside").write_bytes(b"x" * 9)
        ws.sync()
        assert not fits(ws, write("b", 1))


def test_ignoring_is_no_way_out(root):
    make(root, {".gitignore": b"o/\n", "o/unseen": b"x" * 50, "d/a": b"x" * 10})
    with Workspace.open(root, limits=Limits(30)) as ws:
        assert fits(ws, write("o/deep/a", 10)) and not fits(ws, write("o/b", 8))
        ws.append_text(".gitignore", "d/\np/\n")
        ws.move("o", "p")
        ws.checkpoint()
        ws.compact(keep_latest=0, keep_steps=0, keep_days=0)
    with Workspace.open(root, limits=Limits(30)) as ws:
        assert not fits(ws, write("b", 2)) and fits(ws, write("b", 1))
        sh(root, "rm d/a")
        assert fits(ws, write("p/c", 10)) and not fits(ws, write("c", 1))


def test_an_ignored_directory_is_counted_as_it_is_moved_in(root):
    make(root, {".gitignore": b"o\n", "o/deep/big": b"x" * 50, "d/a": b""})
    with Workspace.open(root, limits=Limits(30, path="d")) as ws:
        assert not fits(ws, Edit.move("o", "d/o")) and not fits(ws, Edit.move("o", "d/p"))


def test_one_move_excuses_one_file(root):
    make(root, {"big": b"x" * 9})
    with Workspace.open(root, limits=Limits(max_write_bytes=5)) as ws:
        assert not fits(ws, Edit.copy("big", "twin"), Edit.move("big", "moved"))


def test_a_limit_follows_a_link(root):
    make(root, {"real/a": b"", "d": Link("real")})
    with Workspace.open(root, limits=Limits(5, path="d")) as ws:
        assert not fits(ws, write("d/b", 6)) and fits(ws, write("d/b", 5))


def test_a_draft_is_bound_at_each_edit_and_at_its_commit(root):
    with Workspace.open(root, limits=Limits(10)) as ws:
        tx = ws.begin()
        assert fits(tx, write("a", 6)) and not fits(tx, write("b", 6)) and fits(ws, write("c", 6))
        with pytest.raises(TreeholdError, match="limit"):
            tx.commit()


def test_one_walk_at_the_start_and_none_per_edit(root):
    make(root, {f"d{n}/f": b"x" for n in range(10)})
    with Workspace(filesystem := Watched(root), limits=Limits(1000, 1000)) as ws:
        for n in range(5):
            ws.write_text("d1/f", str(n))
    assert len(filesystem.paths("scan")) == 11


def test_parallel_writers_cannot_overshoot(root):
    def work(number):
        with Workspace.open(root, limits=Limits(100)) as ws:
            for turn in range(10):
                ws.apply(write(f"{number}-{turn}", 10), on_error="continue")

    assert [wait(pid) for pid in [start(lambda n=n: work(n)) for n in range(4)]] == [0] * 4
    assert len(contents(root)) == 10


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 10))))
def test_the_totals_are_those_of_the_disk(root, seed):
    rng = random.Random(seed)
    make(root, {".gitignore": b"i\n"})

    def path():
        return "/".join(rng.choice("abi") for _ in range(rng.randint(1, 3)))

    with Workspace.open(root) as ws:
        for _ in range(25):
            edit = rng.choice(
                [write(path(), rng.randint(0, 9))] * 2
                + [Edit.move(path(), path()), Edit.copy(path(), path()), Edit.remove(path(), recursive=True)]
            )
            ws.apply(edit, on_error="continue")
            if rng.random() < 0.4:
                ws.checkpoint()
        size, count = sum(map(len, contents(root).values())), len(snapshot(root))
        for room, expected in (((0, 1), False), ((1, 0), False), ((1, 1), True)):
            assert (
                fits(ws.acting(limits=Limits(size + room[0], count + room[1])), write("new", 1)) == expected
            )


def test_the_limit_for_a_write_is_on_the_data_written(root):
    make(root, {"f": b"12345678", "g": b"a\n" + b"middle\n" * 9 + b"z\n"})
    with Workspace.open(root, limits=Limits(max_write_bytes=10)) as ws:
        assert fits(ws, Edit.append_text("f", "abc"))
        assert fits(ws, Edit.append_bytes("f", b"x" * 10))
        assert not fits(ws, Edit.append_bytes("f", b"x" * 11))
        assert not fits(ws, Edit.write_bytes("f", ws.read_bytes("f") + b"x"))
        assert not fits(ws, Edit.write_text("f", ws.read_text("f") + "x"))
        assert not fits(ws, Edit.replace("f", "12345678", "y" * 11))
        assert fits(ws, Edit.insert("g", 0, "top\n"), Edit.replace("g", "z", "end"))
        assert fits(ws, Edit.move("g", "moved"), Edit.append_text("moved", "more\n"))
        with ws.begin() as tx:
            tx.append_text("f", "draft")
            tx.commit()
    assert contents(root)["f"] == b"12345678abc" + b"x" * 10 + b"draft"
