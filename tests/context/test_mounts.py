import functools
import os

import pytest

from treehold import (
    Edit,
    LocalFileSystem,
    MemoryFileSystem,
    Mount,
    OverlayFileSystem,
    ReadOnlyFileSystem,
    TreeholdError,
    UnavailableError,
    Workspace,
    stores,
    user_directory,
)

from support.filesystems import Nth, Watched, io_error, mounted
from support.processes import die, was_killed
from support.trees import Link, contents, effects, make, reasons, snapshot
from support.watching import linux_only, next_event


@pytest.fixture
def two(root):
    make(
        root,
        {"one/a": b"A", "one/d/b": b"B", "one/d/x.log": b"L", "one/.gitignore": b"*.log\n", "two/c": b"C"},
    )
    return {"app": root / "one", "lib/docs": root / "two"}


def code(call, *arguments, **keywords):
    with pytest.raises(TreeholdError) as caught:
        call(*arguments, **keywords)
    return caught.value.code


def test_several_directories_are_one_tree(root, two):
    with Workspace.open(two | {"scratch": MemoryFileSystem()}) as ws:
        assert [each.path for each in ws.list()] == ["app", "lib", "scratch"]
        assert ws.read_bytes(root / "two/c") == ws.read_bytes("lib/docs/c") == b"C"
        before, checkpoint = snapshot(root), ws.checkpoint()
        with ws.record():
            make(root, {"one/a": b"2", "two/new": b"1"})
            ws.write_text("scratch/note", "1")
        assert ws.diff(checkpoint).paths == ["app/a", "lib/docs/new", "scratch/note"]
        ws.undo()
        assert snapshot(root) == before and not ws.exists("scratch/note")
        assert code(ws.write_text, "lib/x", "1") == "permission_denied"
        assert (
            code(ws.remove, "app", recursive=True)
            == code(ws.move, "app", "scratch/x")
            == "operation_not_permitted"
        )
        assert code(ws.hardlink, "lib/docs/h", "app/a") == "unsupported"
    assert [(each.root, each.is_root_gone) for each in stores()] == [(root / "one", False)]


def test_each_mount_has_its_own_options(root, two):
    make(root, {"two/d/b": b"B", "two/link": Link("c"), "one/link": Link("a")})
    mounts = {
        "app": Mount(two["app"], ignore=["/d/"], walk_cap=1),
        "docs": Mount(two["lib/docs"], read_only=True, follow_symlinks=False),
    }
    with Workspace.open(mounts) as ws:
        checkpoint = ws.checkpoint()
        assert reasons(checkpoint.omitted) == {"app/d": "ignored"}
        assert ws.read_bytes("app/link") == b"A"
        assert code(ws.read_bytes, "docs/link") == code(ws.write_text, "docs/c", "1") == "permission_denied"
        assert ws.sync().taken == ("app/.gitignore", "docs/c", "docs/link", "docs/d/b")
        make(root, {"one/a": b"2", "two/c": b"2"})
        result = ws.restore(checkpoint)
        assert result.paths == ["app/a"] and reasons(result.skipped)["docs/c"] == "read_only"


def test_over_a_base_that_ignores_the_way_to_a_mount(root):
    make(root, {"base/.gitignore": b"vendor/\n", "base/vendor/junk": b"1", "lib/m": b"1", "deep/m": b"1"})
    with Workspace.open({".": root / "base", "vendor/lib": root / "lib", "x/y": root / "deep"}) as ws:
        checkpoint = ws.checkpoint()
        assert ws.read_bytes("vendor/lib/m", at=checkpoint) == b"1"
        assert reasons(checkpoint.omitted) == {"vendor/junk": "ignored"}
        ws.write_text("x/beside", "1")
        assert code(ws.remove, "x", recursive=True) == "operation_not_permitted"
    assert contents(root)["base/x/beside"] == b"1"


def test_a_mount_inside_another_is_passed_over_by_the_outer_one(root):
    make(root, {"a": b"1", "x/y/manual/m": b"1"})
    with Workspace.open({"all": root, "docs": Mount(root / "x/y/manual", read_only=True)}) as ws:
        assert ws.checkpoint().summary.added == 2 and ws.sync().taken == ("all/a", "docs/m")
        assert "all/x/y/manual" not in [each.path for each in ws.tree()]
        assert ws.info(root / "x/y/manual/m").path == "docs/m"
        for edit in (
            Edit.write_text("all/x/y/manual/m", "2"),
            Edit.remove("all/x", recursive=True),
            Edit.move("all/x", "all/z"),
        ):
            assert code(ws.apply, edit) == "operation_not_permitted"


def test_a_link_means_what_it_does_on_the_host(root, two):
    make(
        root,
        {
            "one/real": Link("../two/c"),
            "one/false": Link("../lib/docs/c"),
            "one/absolute": Link(str(root / "two")),
        },
    )
    with Workspace.open(two) as ws:
        assert ws.read_bytes("app/real") == ws.read_bytes("app/absolute/c") == b"C"
        assert code(ws.read_bytes, "app/false") == "invalid_path"


def test_a_move_to_another_disk_carries_everything_and_is_undone(root, two):
    with mounted(root / "disk", "tmpfs"), Workspace.open(two | {"disk": root / "disk"}) as ws:
        before = snapshot(root)
        assert ws.preview(Edit.move("app/d", "disk/d")) == (result := ws.move("app/d", "disk/d"))
        assert effects(result)["disk/d/b"] == "moved"
        assert contents(root / "disk") == {"d/b": b"B", "d/x.log": b"L"} and not (root / "one/d").exists()
        ws.undo()
        assert snapshot(root) == before


@pytest.mark.sampled
@pytest.mark.parametrize("fault", [io_error, die])
def test_a_batch_across_mounts_is_all_or_nothing(root, two, fault):
    before = snapshot(root)
    edits = [Edit.move("app/d", "lib/docs/d"), Edit.write_text("app/a", "2"), Edit.remove("lib/docs/c")]
    after = {"one/a": b"2", "one/.gitignore": b"*.log\n", "two/d/b": b"B", "two/d/x.log": b"L"}
    outcomes = set()

    def attempt(n):
        hook = Nth(n, fault)
        with Workspace.open({point: Watched(path, hook) for point, path in two.items()}) as ws:
            try:
                ws.apply(edits)
            except TreeholdError:
                assert fault is io_error

    for n in range(1, 32):
        was_killed(functools.partial(attempt, n))
        with Workspace.open(two) as ws:
            ws.checkpoint()
            outcomes.add(has_landed := contents(root) == after)
            has_landed and ws.undo()
        assert snapshot(root) == before
    assert outcomes == {False, True}


@pytest.mark.parametrize("watch", ["never", "always"])
@pytest.mark.parametrize("point", ["docs", "."])
def test_one_unavailable_mount_leaves_the_others_working(root, two, watch, point):
    inner = os.path.normpath(f"{point}/c")
    with Workspace.open({"app": two["app"], point: two["lib/docs"]}, watch=watch) as ws:
        whole = ws.checkpoint()
        (root / "two").rename(root / "away")
        for call in (lambda: ws.read(inner), lambda: ws.exists(inner), lambda: ws.write_text(inner, "2")):
            with pytest.raises(UnavailableError):
                call()
        ws.write_text("app/a", "2")
        partial = ws.checkpoint()
        assert point in reasons(partial.omitted) and ws.diff(whole, partial).paths == ["app/a"]
        assert {each.path: each.available for each in ws.status().mounts} == {"app": True, point: False}
        assert reasons(ws.sync().incomplete) == {point: "unavailable"}
        assert ws.restore(whole).paths == ["app/a"]
        make(root, {"away/c": b"meanwhile"})
        (root / "away").rename(root / "two")
        assert ws.restore(partial).paths == ["app/a"]
        assert [each.changes.paths for each in ws.history(kinds="outside")] == [[inner]]


@pytest.mark.parametrize("point", ["lib/docs", "."])
def test_a_mount_that_is_added_or_left_out_is_never_taken_for_empty(root, two, tmp_path, point):
    before, few = snapshot(root), {"app": two["app"]}
    with Workspace.open(few, store=tmp_path / "store") as ws:
        first = ws.checkpoint()
        with Workspace.open(few | {point: two["lib/docs"]}, store=tmp_path / "store") as wider:
            second = wider.checkpoint()
            assert not wider.restore(first) and not wider.history(kinds="outside")
        assert code(ws.checkpoint) == "unavailable"
    with Workspace.open(few, store=tmp_path / "store") as ws:
        assert not ws.restore(second) and not ws.diff(second)
    assert snapshot(root) == before


@linux_only
@pytest.mark.usefixtures("steady_mounts")
def test_only_the_mounts_without_a_feed_are_walked(root, two):
    watched, walked = Watched(two["app"]), Watched(two["lib/docs"])
    with Workspace.open({"app": Mount(watched, watch="always"), "docs": walked}, poll_interval=1000) as ws:
        with ws.events() as events:
            watched.calls.clear()
            make(root, {"one/d/b": b"2", "two/c": b"2"})
            assert next_event(events).changes.paths == ["app/d/b"]
        assert ws.read_bytes("docs/c", at=ws.checkpoint()) == b"2" and not watched.paths("scan")


@pytest.mark.parametrize(
    "mounts",
    [
        {},
        {"a": "x", "a/": "y"},
        {"a": "x", "b": "x"},
        {"..": "x"},
        {".git": "x"},
        {"a": 3},
        {"a": Mount("x", author="me")},
    ],
)
def test_a_bad_table_is_refused_before_anything_is_made(root, monkeypatch, mounts):
    monkeypatch.chdir(root)
    assert code(Workspace.open, mounts).startswith("invalid") and not os.listdir(root)


def test_an_overlay_keeps_its_changes_to_itself_until_they_are_discarded(root, two):
    before, overlay = snapshot(root), OverlayFileSystem(LocalFileSystem(root))
    with Workspace(overlay) as ws:
        start = ws.checkpoint()
        ws.apply(
            [
                Edit.move("one/d", "moved"),
                Edit.append_text("moved/b", "2"),
                Edit.remove("two", recursive=True),
                Edit.chmod("one/a", 0o700),
            ]
        )
        assert (ws.read_bytes("moved/b"), ws.read_bytes("moved/x.log"), ws.exists("two")) == (
            b"B2",
            b"L",
            False,
        )
        assert snapshot(root) == before
        make(root, {"one/later": b"1"})
        assert ws.exists("one/later")
        overlay.discard()
        assert ws.diff(start).paths == ["one/later"]


def test_a_read_only_backend(root, two):
    with Workspace(ReadOnlyFileSystem(LocalFileSystem(root)), watch="always") as ws:
        assert (
            ws.read_bytes("two/c", at=ws.checkpoint()) == b"C"
            and code(ws.remove, "two/c") == "permission_denied"
        )


@pytest.mark.parametrize("name", ["", ".", "..", "/x", "a/../b"])
def test_a_name_in_a_user_directory_cannot_leave_it(name):
    assert code(user_directory, "cache", name) == "invalid_arguments"


@pytest.mark.parametrize("nth", range(1, 12))
def test_a_mount_that_is_away_after_a_crash_holds_up_only_its_own_part(root, two, tmp_path, nth):
    store = tmp_path / "store"
    edits = [Edit.write_bytes("app/a", b"new"), Edit.write_bytes("lib/docs/c", b"new")]

    def crash():
        hook = Nth(nth, die)
        mounts = {point: Watched(directory, hook) for point, directory in two.items()}
        with Workspace.open(mounts, store=store) as ws:
            ws.apply(edits)

    was_killed(crash)
    os.rename(root / "two", tmp_path / "away")
    with Workspace.open(two, store=store) as ws:
        has_landed = ws.read_bytes("app/a") == b"new"
        ws.write_bytes("app/a", b"new")
        ws.checkpoint()
        ws.compact(keep_latest=0, keep_steps=0, keep_days=0)
        os.rename(tmp_path / "away", root / "two")
        assert ws.read_bytes("lib/docs/c") == (b"new" if has_landed else b"C")
        assert ws.read_bytes("app/a") == b"new"
    assert os.listdir(root / "two") == ["c"]
