import contextlib
import os
import random
import shutil

import pytest

from treehold import Mount, TreeholdError, Workspace

from support.filesystems import Watched
from support.processes import as_ordinary_user, cli_json
from support.trees import DIRECTORY, Link, effects, make, random_tree, reasons, snapshot

TREE = dict.fromkeys(["a", "z", "b/1", "b/2", "b/c/1", "b.x/1"], b"1")
ORDER = ("a", "z", "b/1", "b/2", "b/c/1", "b.x/1")


def test_each_pass_resumes_after_the_last_across_restarts(root):
    make(root, TREE)
    for start in range(0, 12, 4):
        with Workspace.open(root, walk_cap=4) as ws:
            assert ws.status().mounts[0].covered == (start == 8)
            report = ws.sync()
            assert report.taken == (ORDER * 3)[start : start + 4]
            assert not report.changes
            assert report.incomplete[0].path == report.taken[-1]


def test_incomplete_names_what_is_left_and_is_empty_only_after_full_coverage(root):
    make(root, TREE | {"zz": DIRECTORY})
    with Workspace.open(root, walk_cap=3) as ws:
        left = dict.fromkeys(["b", "b/c", "b.x", "zz"], "not_reached")
        assert reasons(ws.sync().incomplete) == {"b/1": "stopped_after"} | left
    with Workspace.open(root, walk_cap=6) as ws:
        first = ws.sync()
        assert (first.taken, first.incomplete) == ((ORDER * 2)[3:9], ())
        assert ws.sync().taken == ORDER


def test_each_scope_has_one_cursor_however_it_is_spelled(root):
    make(root, TREE | {"link": Link("b")})
    with Workspace.open(root, walk_cap=1) as ws:
        assert ws.sync().taken == ("a",)
        spellings = ["b", "/b/", "./b/c/..", root / "b", "link"]
        assert [ws.sync(each).taken[0] for each in spellings] == ["b/1", "b/2", "b/c/1", "b/1", "b/2"]
        assert ws.sync("b", resume=False).taken == ("b/1",)
        assert [ws.sync("z").taken for _ in range(2)] == [("z",)] * 2
        (root / "b/2").unlink()
        assert (ws.sync("b").taken, ws.sync().taken) == (("b/c/1",), ("link",))


def test_the_cursor_is_cleared_when_the_directory_goes_or_a_new_root_is_accepted(root):
    make(root, TREE)
    with Workspace.open(root, walk_cap=1) as ws:
        ws.checkpoint()
        ws.sync("b")
        ws.sync()
        (root / "b").rename(root.parent / "b")
        assert effects(ws.sync("b").changes)["b/c/1"] == "deleted"
        (root.parent / "b").rename(root / "b")
        assert ws.sync("b").taken == ("b/1",)
        shutil.copytree(root.rename(root.with_name("old")), root)
        ws.accept_root()
        assert ws.sync().taken == ("a",)


@as_ordinary_user
def test_the_cursor_stands_when_the_scope_cannot_be_listed(root):
    make(root, TREE)
    with Workspace.open(root, walk_cap=1) as ws:
        ws.checkpoint()
        ws.sync("b")
        (root / "b").chmod(0)
        report = ws.sync("b")
        assert (report.taken, reasons(report.incomplete), report.changes.paths) == (
            (),
            {"b": "unreadable"},
            [],
        )
        (root / "b").chmod(0o755)
        assert ws.sync("b").taken == ("b/2",)


def test_the_cap_bounds_what_is_examined_and_not_what_is_listed(root):
    make(root, {f"{n:03}": b"1" for n in range(300)})
    with Workspace(filesystem := Watched(root, settled=True), walk_cap=5) as ws:
        assert ws.checkpoint().summary.added == 300
        (root / "250").unlink()
        make(root, {"200": b"2"})
        filesystem.calls.clear()
        assert effects(ws.sync().changes) == {"250": "deleted"}
        assert len(filesystem.paths("stat")) < 20
        assert not filesystem.paths("scan") + filesystem.paths("read")


def test_what_a_pass_has_read_is_not_read_again(root):
    make(root, TREE)
    with Workspace(filesystem := Watched(root, settled=True), walk_cap=4) as ws:
        for _ in range(4):
            ws.sync()
        assert not ws.diff(ws.checkpoint())
        assert sorted(filesystem.paths("read")) == sorted(TREE)


@pytest.mark.parametrize("value", [0, -1, True, 1.0, "5", None])
def test_a_bad_cap_names_its_mount_and_its_value(root, value):
    with pytest.raises(TreeholdError) as caught:
        Workspace.open({"docs": Mount(root, walk_cap=value)})
    assert "'docs'" in str(caught.value)
    assert repr(value) in str(caught.value)


@pytest.mark.parametrize("stand_in", ["nothing", "empty", "link", "file in its place"])
@pytest.mark.parametrize("moved", ["b", "b/c"])
def test_a_directory_that_is_away_for_any_one_call_proves_nothing_absent(root, stand_in, moved):
    make(root, TREE)
    aside = root.parent / "aside"
    calls_left = -1

    def come_back():
        if aside.exists():
            with contextlib.suppress(FileNotFoundError):
                remove = shutil.rmtree if stand_in == "empty" else os.unlink
                remove(root / moved)
            aside.rename(root / moved)

    def meddle(*_):
        nonlocal calls_left
        come_back()
        calls_left -= 1
        if calls_left == 0:
            (root / moved).rename(aside)
            if stand_in != "nothing":
                make(root, {moved: {"empty": DIRECTORY, "link": Link(".")}.get(stand_in, b"1")})

    class Meddling(Watched):
        def names(self, path):
            meddle()
            return super().names(path)

    with Workspace(Meddling(root, meddle)) as ws:
        ws.checkpoint()
        for call in range(1, 1000):
            calls_left = call
            changes = ws.sync().changes
            has_fired = calls_left <= 0
            calls_left = -1
            come_back()
            assert not changes
            if not has_fired:
                break
        assert 10 < call < 999


def pass_order(root):
    """Return the paths in the order of a pass, worked out independently."""
    paths = []
    for directory, names, files in os.walk(root):
        links = [name for name in names if os.path.islink(os.path.join(directory, name))]
        names[:] = sorted(set(names) - set(links))
        paths += [os.path.relpath(os.path.join(directory, name), root) for name in sorted(files + links)]
    return paths


def comes_after(path, cursor):
    ours, theirs = path.split("/"), cursor.split("/")
    while len(ours) > 1 and len(theirs) > 1 and ours[0] == theirs[0]:
        ours, theirs = ours[1:], theirs[1:]
    return ours[0] > theirs[0] if (len(ours) > 1) == (len(theirs) > 1) else len(ours) > 1


@pytest.mark.parametrize("seed", range(25))
def test_against_a_model(root, seed):
    rng = random.Random(seed)
    names = ["a", "a.b", "b", "c"]
    make(root, random_tree(rng, names))
    cap = rng.randint(1, 9)
    cursor = None
    with Workspace.open(root, walk_cap=cap) as ws:
        if seed % 2:
            ws.checkpoint()
        for _ in range(15):
            present = sorted(snapshot(root))
            for victim in (root / path for path in rng.sample(present, min(len(present), rng.randrange(3)))):
                with contextlib.suppress(OSError):
                    remove = os.unlink if victim.is_symlink() or victim.is_file() else shutil.rmtree
                    remove(victim)
                    make(victim.parent, random_tree(rng, [victim.name], 2))
            order = pass_order(root)
            later = [path for path in order if cursor and comes_after(path, cursor)]
            window = (later + [path for path in order if path not in later])[:cap]
            report = ws.sync()
            cursor = window[-1] if len(order) > cap else None
            assert (list(report.taken), bool(report.incomplete)) == (window, cursor is not None)
            gone = [
                each.moved_from or each.path for each in report.changes if each.effect in ("deleted", "moved")
            ]
            assert not set(gone) & set(snapshot(root))
        for _ in range(len(pass_order(root)) // cap + 2):
            ws.sync()
        recorded = len(ws.history())
        assert ws._context.store.state.get().latest == ws._context.snapshotter.snapshot().tree
        assert len(ws.history()) == recorded


def test_the_command(root):
    make(root, TREE | {"treehold.toml": b"walk_cap = 2"})
    assert cli_json(root, "sync")["taken"] == ["a", "treehold.toml"]
    assert not cli_json(root, "status")["mounts"][0]["covered"]
    assert cli_json(root, "sync", "--walk-cap", 9)["incomplete"] == []
    assert cli_json(root, "status")["mounts"][0]["covered"]
