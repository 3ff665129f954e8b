"""Names, garbage collection, and what a push costs."""

import os
import random
from pathlib import Path

import pytest

from treehold import CorruptStoreError, ExistsError, NotFoundError, Remote, UnavailableError, Workspace
from treehold._remote.files import connection

from support.effort import IS_LONG
from support.remotes import backend_of, files_of, history_of, wide_directory
from support.trees import make, snapshot

MB = 1_000_000


def noise(seed, size=MB):
    return random.Random(seed).randbytes(size)


def size_of(url):
    return sum(map(len, files_of(url).values()))


def test_a_fork_copies_nothing_and_goes_its_own_way(ws, url, clone):
    ws.write_bytes("a", noise(1))
    ws.push(url, name="base")
    packs = files_of(url, ["packs"])
    remote = Remote(url)
    assert remote.fork("base", "task").size == MB
    assert files_of(url, ["packs"]) == packs

    task = clone(url, name="task")
    task.write_text("b", "only in the task")
    task.push()
    assert [(each.name, each.files) for each in remote.list()] == [("base", 1), ("task", 2)]
    with pytest.raises(ExistsError):
        remote.fork("task", "base")
    with pytest.raises(NotFoundError):
        remote.fork("nothing", "new")


def test_a_fork_can_be_pushed_to_by_the_workspace_that_it_came_from(ws, url, clone):
    ws.write_bytes("a", noise(1))
    ws.push(url)
    Remote(url).fork("main", "task")
    ws.write_text("b", "b")
    assert ws.push(name="task").bytes < 5000
    assert history_of(clone(url, name="task")) == history_of(ws)


def test_names_share_packs_until_the_last_one_goes(ws, url, clone):
    ws.write_bytes("a", noise(1))
    ws.push(url, name="base")
    for number in range(3):
        copy = clone(url, name="base")
        copy.write_text("b", str(number))
        copy.push(name=f"task-{number}")
    assert size_of(url) < 1.05 * MB

    remote = Remote(url)
    for name in ("base", "task-0", "task-1"):
        remote.delete(name)
    remote.gc(grace_hours=0)
    assert remote.verify().ok
    assert snapshot(clone(url, name="task-2").root) == snapshot(copy.root)
    remote.delete("task-2")
    assert remote.list() == []
    remote.gc(grace_hours=0)
    assert files_of(url, ["packs", "indexes", "manifests"]) == {}


def test_young_files_and_a_dry_run_are_left_alone(ws, url):
    ws.write_bytes("a", noise(1))
    ws.push(url)
    remote = Remote(url)
    remote.delete("main")
    before = files_of(url)
    assert remote.gc().files == 0
    planned = remote.gc(grace_hours=0, dry_run=True)
    assert files_of(url) == before
    assert remote.gc(grace_hours=0) == planned
    assert planned.bytes > MB


def test_compacted_content_is_freed_and_clones_follow_what_has_moved(ws, url, clone):
    ws.write_bytes("dropped", noise(1))
    ws.remove("dropped")
    ws.write_bytes("old", noise(2, 50_000))
    ws.remove("old")
    ws.push(url)
    lazy = clone(url)
    ws.compact(keep_steps=1, keep_days=0)
    ws.push()

    assert Remote(url).gc(grace_hours=0).repacked == ("main",)
    assert size_of(url) < 60_000
    lazy.undo()
    assert (lazy.root / "old").read_bytes() == noise(2, 50_000)

    # The remote no longer has this, although the workspace once pushed it.
    ws.write_bytes("dropped", noise(1))
    ws.push()
    assert Remote(url).verify().ok
    assert snapshot(clone(url).root) == snapshot(ws.root)


def test_a_tree_that_returns_after_a_repack_is_uploaded_whole(ws, root, directory_url, clone):
    """The file has a pack to itself, which goes. Its directory's listing is in the next pack, which stays."""
    make(root, {"d/a": noise(2, 9 * MB), "z/kept": noise(1, 6 * MB)})
    ws.push(directory_url)
    uploaded = files_of(directory_url, ["packs"]).keys()
    ws.remove("d", recursive=True)
    ws.compact(keep_steps=0, keep_days=0)
    ws.push()
    Remote(directory_url).gc(grace_hours=0)
    assert (len(uploaded), len(uploaded & files_of(directory_url, ["packs"]).keys())) == (2, 1)
    make(root, {"d/a": noise(2, 9 * MB)})
    ws.push()
    assert snapshot(clone(directory_url).root) == snapshot(root)


@pytest.mark.parametrize("name", ["main", "new"])
def test_a_push_that_died_before_its_pointer_keeps_nothing_for_ever(ws, url, requests, name):
    def fail_at_the_pointer(number, request):
        if request.startswith("write_if names"):
            raise UnavailableError("the line went dead.")

    ws.push(url)
    ws.write_bytes("a", noise(1))
    requests.before = fail_at_the_pointer
    with pytest.raises(UnavailableError):
        ws.push(name=name)
    requests.reset()
    Remote(url).gc(grace_hours=0)
    assert size_of(url) < 5000
    assert [each.name for each in Remote(url).list()] == ["main"]
    ws.push(name=name)
    assert Remote(url).verify().ok


def test_many_small_packs_are_joined(ws, directory_url, clone, requests):
    for number in range(40):
        ws.write_text(f"f{number}", f"{number}\n" * 50)
        ws.push(directory_url)
    Remote(directory_url).gc(grace_hours=0)
    assert len(files_of(directory_url)) <= 4
    assert history_of(clone(directory_url)) == history_of(ws)


def test_nothing_is_deleted_while_a_manifest_cannot_be_read(ws, url):
    ws.write_text("a", "a")
    ws.push(url)
    (manifest,) = files_of(url, ["manifests"])
    backend_of(url).write(manifest, b"damaged")
    before = files_of(url)
    with pytest.raises(CorruptStoreError, match=manifest):
        Remote(url).gc(grace_hours=0)
    assert files_of(url) == before


def test_other_files_in_the_directory_are_not_deleted(ws, directory_url, tmp_path):
    ws.push(directory_url)
    others = {"notes.txt": b"1", "packs/notes.txt": b"2", "manifests/main/x": b"3", "temporary/d/e": b"4"}
    make(Path(directory_url), others)
    Remote(directory_url).gc(grace_hours=0)
    assert {path: Path(directory_url, path).read_bytes() for path in others} == others

    make(tmp_path, {"outside/" + "ab" * 16: b"not ours"})
    os.symlink(tmp_path / "outside", Path(directory_url, "indexes"))
    with pytest.raises(CorruptStoreError, match="symbolic link"):
        Remote(directory_url).gc(grace_hours=0)
    assert len(os.listdir(tmp_path / "outside")) == 1


def cost_of_an_edit(ws, requests, path="a"):
    ws.append_text(path, "one more line\n")
    requests.reset()
    ws.push()
    return len(requests.made), requests.sent + requests.received


def test_the_cost_of_a_push_does_not_grow_with_history(ws, directory_url, clone, requests, monkeypatch):
    # With these limits, a short test has indexes that list other indexes.
    monkeypatch.setattr(connection, "_MAX_INLINE_OBJECTS", 20)
    monkeypatch.setattr(connection, "_MAX_LISTED_INDEXES", 4)
    ws.write_text("a", "")
    ws.push(directory_url)
    follower = clone(directory_url)
    costs = [cost_of_an_edit(ws, requests) for _ in range(100 if IS_LONG else 60)]
    assert max(count for count, _ in costs) <= 7
    assert max(size for _, size in costs[-20:]) < 1.2 * max(size for _, size in costs[:20])
    follower.pull()
    assert history_of(follower) == history_of(clone(directory_url)) == history_of(ws)
    assert follower.read_text("a", at="s2") == "one more line\n"
    Remote(directory_url).gc(grace_hours=0)
    assert Remote(directory_url).verify().ok


def test_a_push_reads_no_more_of_the_store_as_history_grows(tmp_path, directory_url):
    def instructions_of_a_push():
        ws.write_text("a", str(len(ws.steps())))
        ticks = []
        database = ws._context.store.database._handle.connection
        database.set_progress_handler(lambda: ticks.append(None), 10)
        ws.push(directory_url)
        database.set_progress_handler(None, 0)
        return len(ticks)

    with Workspace() as ws:
        costs = []
        for steps in (32, 1024 if IS_LONG else 320):
            for number in range(len(ws.steps()), steps):
                ws.write_text("b", str(number))
            ws.push(directory_url)
            costs.append(instructions_of_a_push())
    assert costs[1] < 1.5 * costs[0]


def test_other_names_cost_a_push_and_a_clone_nothing(ws, url, clone, requests):
    def kinds_of_request():
        ws.append_text("a", "line\n")
        requests.reset()
        ws.push()
        clone(url)
        return {name.partition("/")[0] for name in requests.made}, [
            name for name in requests.made if "other" in name
        ]

    ws.write_text("a", "")
    ws.push(url)
    alone = kinds_of_request()
    for number in range(5):
        Remote(url).fork("main", f"other-{number}")
    assert kinds_of_request() == alone
    assert not any(name.startswith("list") for name in requests.made)


def test_an_edit_of_a_large_file_or_directory_sends_a_part(ws, root, url, requests):
    wide = wide_directory(1000)
    make(root, {"large": noise(1, 300_000).hex().encode(), **wide})
    ws.push(url)
    for path in ("large", next(iter(wide))):
        count, size = cost_of_an_edit(ws, requests, path)
        assert count <= 8
        assert size < 100_000
