"""Beginning, editing and ending a transaction."""

import asyncio
import os
import random

import pytest

from treehold import (
    AsyncTransaction,
    AsyncWorkspace,
    CheckpointEvent,
    ConflictError,
    Edit,
    Mount,
    Transaction,
    TransactionBusyError,
    TransactionEndedError,
    TreeholdError,
    Workspace,
)

from support.filesystems import Nth, Watched, io_error
from support.processes import die, start, wait, was_killed
from support.trees import Link, contents, effects, make, random_tree, reasons, sh, snapshot, sql
from support.watching import next_event

FIVE = b"1\n2\n3\n4\n5\n"


def test_a_draft_starts_from_the_files_on_disk_and_merges_back(ws, root):
    make(root, {"m.txt": FIVE, "untracked.txt": b"u\n"})
    tx = ws.begin(label="tidy")
    tx.replace("m.txt", "1", "A")
    (root / "m.txt").write_bytes(FIVE.replace(b"5", b"E"))
    (root / "later.txt").write_bytes(b"l\n")
    assert [each.path for each in tx.list()] == ["m.txt", "untracked.txt"]
    assert tx.read_text("m.txt") == "A\n2\n3\n4\n5\n"
    assert not tx.exists("later.txt")
    assert effects(tx.diff()) == {"m.txt": "modified"}
    with ws.events() as events:
        result = tx.commit()
        assert next_event(events, CheckpointEvent).checkpoint == result.checkpoint
    assert (root / "m.txt").read_bytes() == b"A\n2\n3\n4\nE\n"
    assert (result.checkpoint.origin, result.checkpoint.label, result.step.kind) == (
        "transaction",
        "tidy",
        "commit",
    )
    assert ws.undo().reverted == (result.step,)
    assert (root / "m.txt").read_bytes() == b"1\n2\n3\n4\nE\n"


def test_a_commit_is_a_change_event_of_its_author(root):
    with Workspace.open(root, author="bot") as ws, ws.events() as events:
        with ws.transaction() as tx:
            tx.write_text("a", "1")
        event = next_event(events)
        assert (event.changes.paths, event.author, event.steps) == (["a"], "bot", (tx.result.step.id,))


def test_beginning_copies_nothing(root):
    make(root, {f"d/{n}": b"%d" % n for n in range(20)})
    with Workspace(filesystem := Watched(root, settled=True)) as ws:
        ws.checkpoint()
        objects = sql(root, "SELECT count(*) FROM objects")
        filesystem.calls[:] = []
        ws.begin("a")
        assert not filesystem.paths("read")
        assert sql(root, "SELECT count(*) FROM objects") == objects


def test_a_commit_that_changes_nothing_leaves_no_trace(ws, root):
    tx = ws.begin()
    tx.write_text("a", "same")
    ws.write_text("a", "same")
    result = tx.commit()
    assert (bool(result), result.step, result.checkpoint, ws.checkpoints()) == (False, None, None, [])


def test_deletions_persist_and_discarding_follows_no_link(ws, root):
    make(root, {"gone.txt": b"g\n", "deps/lib.js": b"l\n"})
    before = snapshot(root)

    def draft():
        tx = Workspace.open(root).begin("d")
        tx.remove("gone.txt")
        tx.remove("deps", recursive=True)
        tx.symlink("deps", root / "deps")
        with tx.checkout():
            die()

    assert was_killed(draft)
    tx = ws.resume("d")
    assert not tx.exists("gone.txt")
    assert (tx.directory / "deps/lib.js").exists()
    tx.discard()
    with ws.begin().checkout() as reused:
        assert snapshot(reused) == before
    assert snapshot(root) == before
    assert ws.transactions() == []


def test_a_named_draft_is_safe_from_compaction_and_an_unnamed_one_ends_with_its_process(ws, root):
    make(root, {"a": b"base\n"})

    def drafts():
        other = Workspace.open(root)
        named = other.begin("kept")
        unnamed = other.begin()
        named.write_text("a", "named\n")
        unnamed.write_text("a", "unnamed\n")
        die()

    assert was_killed(drafts)
    alive = ws.begin()
    alive.write_text("b", "alive\n")
    ws.write_text("a", "parent\n")
    ws.compact(keep_latest=0, keep_steps=0, keep_days=0)
    assert [each.name for each in ws.transactions()] == ["kept"]
    assert sql(root, "SELECT count(*) FROM transactions") == [(2,)]
    assert "-base\n+named\n" in ws.resume("kept").diff().patch()
    assert alive.read_text("b") == "alive\n"
    assert ws.verify().ok


def test_verify_names_a_damaged_draft(ws, root):
    ws.begin("d").write_text("a", "only here")
    version = ws.resume("d").info("a").version
    sql(root, "DELETE FROM objects WHERE id = ?", bytes.fromhex(version))
    assert ws.verify().transactions == ("d",)


def test_names(ws):
    ws.begin("it's; a 'name' \udcff")
    with pytest.raises(FileExistsError):
        ws.begin("it's; a 'name' \udcff")
    with pytest.raises(FileNotFoundError):
        ws.resume("other")
    for bad in ("", 7, "x" * 201):
        with pytest.raises(ValueError):
            ws.begin(bad)


IGNORING = {
    ".gitignore": b"out/\n*.o\n.env\n",
    "out/a": FIVE,
    "out/sub/b": b"b",
    "x.o": b"\0",
    ".env": b"K=1\n",
}


def test_omitted_paths_are_the_parents_until_the_draft_edits_them(ws, root):
    make(root, IGNORING)
    tx = ws.begin()
    make(root, {"out/a": b"0\n" + FIVE, "out/new": b"n", "y.o": b"\0y", ".env": b"K=2\n"})
    assert tx.read_bytes("out/a") == b"0\n" + FIVE
    assert tx.read_bytes("y.o") == b"\0y"
    assert tx.read_bytes(".env") == b"K=1\n"
    tx.replace("out/a", "0", "draft")
    tx.write_text("out/made/c", "c")
    tx.remove("x.o")
    make(root, {"out/a": b"0\n1\n2\n3\n4\nparent\n", "out/sub/b": b"B"})
    assert tx.read_bytes("out/a") == b"draft\n" + FIVE
    assert tx.read_bytes("out/sub/b") == b"B"
    assert [each.name for each in tx.list("out")] == ["a", "made", "new", "sub"]
    assert not tx.exists("x.o")
    assert tx.diff().paths == ["out/a", "out/made", "out/made/c", "x.o"]
    before = snapshot(root)
    tx.commit()
    assert (root / "out/a").read_bytes() == b"draft\n1\n2\n3\n4\nparent\n"
    assert (root / "out/made/c").exists()
    assert not (root / "x.o").exists()
    ws.undo()
    assert snapshot(root) == before


def test_a_moved_directory_takes_along_what_is_omitted_in_it(ws, root):
    make(root, {".gitignore": b"deps/\n", "ui/a": FIVE, "ui/deps/lib": b"l", "ui/.git/HEAD": b"ref: x"})
    inode = (root / "ui/deps/lib").stat().st_ino
    tx = ws.begin()
    tx.move("ui", "web")
    tx.move("web", "app/web")
    assert tx.read_bytes("app/web/deps/lib") == b"l"
    assert not tx.exists("ui/deps")
    ws.replace("ui/a", "5", "E")
    tx.commit()
    assert (root / "app/web/deps/lib").stat().st_ino == inode
    assert not (root / "ui").exists()
    assert (root / "app/web/a").read_bytes() == b"1\n2\n3\n4\nE\n"


def test_a_commit_leaves_alone_what_it_never_saved(ws, root):
    make(root, {".gitignore": b"*.o\n", "d/a": b"a", "e/a": b"a"})
    tx = ws.begin()
    tx.apply(
        [Edit.remove("d", recursive=True), Edit.remove("e", recursive=True), Edit.write_text("e", "file")]
    )
    make(root, {"d/late.o": b"\0", "e/late.o": b"\0"})
    with pytest.raises(ConflictError, match="e was removed or replaced"):
        tx.commit()
    tx.resolve("e", "draft")
    assert reasons(tx.commit().skipped) == {"d": "not_empty", "d/late.o": "ignored"}
    assert contents(root) == {".gitignore": b"*.o\n", "d/late.o": b"\0", "e": b"file"}
    ws.undo()
    assert (root / "e/late.o").exists()


def test_hard_links_arrive_as_hard_links(ws, root):
    make(root, {"a": b"1"})
    with ws.transaction() as tx:
        tx.hardlink("b", "a")
        tx.move("b", "c")
    assert (root / "a").samefile(root / "c")


def random_edit(rng):
    def path():
        return "/".join(rng.choice(["a", "b", "c", "i"]) for _ in range(rng.randint(1, 3)))

    return rng.choice(
        [
            Edit.write_bytes(path(), rng.choice([b"x\n", b"\0y", b""])),
            Edit.append_bytes(path(), b"more\n"),
            Edit.mkdir(path()),
            Edit.remove(path(), recursive=True),
            Edit.move(path(), path(), overwrite=True),
            Edit.move(path(), path()),
            Edit.copy(path(), path()),
            Edit.symlink(path(), rng.choice(["a", "../b"])),
            Edit.chmod(path(), rng.choice([0o755, 0o700])),
        ]
    )


def everything(files, path="."):
    """Return what `snapshot` would, but read through a workspace or a transaction."""
    found = {}
    for each in files.list(path):
        if each.kind == "directory":
            found |= {each.path: ("directory", each.mode)} | everything(files, each.path)
        elif each.kind == "symlink":
            found[each.path] = Link(files.read_link(each.path))
        else:
            found[each.path] = files.read_bytes(each.path), each.mode
    return found


@pytest.mark.parametrize("seed", [*range(int(os.environ.get("SEEDS", 22))), 31, 53, 69, 178, 290, 904])
def test_a_transaction_does_what_a_workspace_does(tmp_path, seed):
    rng = random.Random(seed)
    files = random_tree(rng, "abci") | {".gitignore": b"i\n"}
    for name in ("direct", "drafted"):
        make(tmp_path / name, files)
    with Workspace.open(tmp_path / "direct") as direct, Workspace.open(tmp_path / "drafted") as parent:
        tx = parent.begin()
        before = snapshot(tmp_path / "drafted")
        for _ in range(8):
            edits = [random_edit(rng) for _ in range(rng.randint(1, 5))]
            results = [each.apply(edits, on_error="continue") for each in (direct, tx)]
            outcomes = [[(each.index, each.error.code) for each in result.failures] for result in results]
            assert outcomes[0] == outcomes[1]
            assert everything(tx) == snapshot(tmp_path / "direct")
            if rng.random() < 0.15:
                assert not any(each.conflict for each in tx.rebase())
        assert snapshot(tmp_path / "drafted") == before
        result = tx.commit()
        assert snapshot(tmp_path / "drafted") == snapshot(tmp_path / "direct")
        if result.step:
            parent.undo()
        assert snapshot(tmp_path / "drafted") == before


def test_it_is_read_only_while_it_commits_and_unusable_afterwards(root):
    seen = []

    def meddle(progress):
        if progress.activity == "writing" and not seen:
            seen.append(tx.read_text("a"))
            for action in (lambda: tx.write_text("b", ""), tx.commit, tx.discard, tx.rebase):
                with pytest.raises(TransactionBusyError):
                    action()

    with Workspace.open(root, progress=meddle) as ws:
        tx = ws.begin("t")
        other = ws.resume("t")
        tx.write_text("a", "1")
        tx.commit()
        assert seen == ["1"]
        for action in (other.list, other.diff, other.status, other.commit, tx.discard, lambda: tx.mkdir("d")):
            with pytest.raises(TransactionEndedError):
                action()


@pytest.mark.parametrize("fault", [io_error, die])
def test_a_commit_that_fails_at_any_point_can_be_tried_again(ws, root, fault):
    for n in range(1, 100):
        sh(root, "rm -rf ./*")
        make(root, {"a": b"1", "d/b": b"2"})
        before = snapshot(root)
        tx = ws.begin(f"t{n}")
        hook = Nth(n, fault)
        tx.apply([Edit.write_text("a", "one"), Edit.move("d", "e"), Edit.write_text("n/c", "3")])

        def attempt(n=n, hook=hook):
            with Workspace(Watched(root, hook)) as other:
                try:
                    other.resume(f"t{n}").commit()
                except OSError:
                    assert snapshot(root) == before  # noqa: B023

        was_killed(attempt)
        is_open = bool(ws.transactions())
        if is_open:
            ws.status()
            assert snapshot(root) == before
            tx.commit()
        ws.status()
        assert contents(root) == {"a": b"one", "e/b": b"2", "n/c": b"3"}
        if not is_open:
            break
    assert n > 5


def test_the_with_form(ws, root):
    with ws.transaction() as tx:
        tx.write_text("a", "1\n")
    assert tx.result.paths == ["a"]
    with pytest.raises(ZeroDivisionError), ws.transaction("dropped") as tx:
        tx.write_text("b", str(1 / 0))
    with pytest.raises(ConflictError) as raised, ws.transaction() as tx:
        tx.write_text("a", "draft\n")
        ws.write_text("a", "parent\n")
    name = raised.value.transaction
    assert [each.name for each in ws.transactions()] == [name]
    assert name in str(raised.value)
    with pytest.raises(ZeroDivisionError), ws.resume(name):
        raise ZeroDivisionError
    with pytest.raises(ConflictError) as raised, ws.transaction() as tx:
        tx.write_text("a", "second\n")
        ws.write_text("a", "again\n")
        tx.commit()
    ws.close()
    with Workspace.open(root) as again:
        assert again.resume(name).read_text("a") == "draft\n"
        assert again.resume(raised.value.transaction).read_text("a") == "second\n"


@pytest.mark.slow
def test_eight_processes_lose_no_commit(root):
    make(root, {f"f{n}": b"count 0\n\n" + b"".join(b"%d:\n\n" % each for each in range(8)) for n in range(3)})

    def work(number):
        with Workspace.open(root) as ws:
            for count in range(50):
                while True:
                    tx = ws.begin()
                    path = f"f{count % 3}"
                    tx.replace(path, f"\n{number}:", f"\n{number}: {count}")
                    if count % 5 == 0:
                        tx.append_text(path, f"log {number} {count}\n")
                    try:
                        tx.commit()
                        break
                    except ConflictError:
                        tx.discard()

    assert [wait(pid) for pid in [start(lambda n=n: work(n)) for n in range(8)]] == [0] * 8
    for n in range(3):
        lines = (root / f"f{n}").read_text().splitlines()
        counts = range(n, 50, 3)
        for number in range(8):
            assert " ".join([f"{number}:", *map(str, reversed(counts))]) in lines
            assert all(lines.count(f"log {number} {count}") == 1 for count in counts if count % 5 == 0)


def test_mounts_and_memory(tmp_path):
    make(tmp_path, {"app/a": b"1", "docs/d": b"2"})
    mounts = {"app": tmp_path / "app", "docs": Mount(tmp_path / "docs", read_only=True)}
    with Workspace.open(mounts) as ws, ws.transaction() as tx:
        tx.copy("docs/d", "app/d")
        with pytest.raises(PermissionError):
            tx.write_text("docs/d", "no")
    assert contents(tmp_path / "app") == {"a": b"1", "d": b"2"}
    with Workspace() as ws:
        with ws.transaction() as tx, tx.checkout() as directory:
            (directory / "made").write_text("outside")
        assert ws.read_text("made") == "outside"
    assert not directory.exists()


def test_bad_arguments_change_nothing(ws):
    tx = ws.begin()
    tx.write_text("a", "1")
    for action in (
        lambda: tx.commit(paths=["a"]),
        lambda: tx.commit(strategy="theirs"),
        lambda: tx.resolve("a"),
        lambda: tx.resolve("a", "ours"),
        lambda: tx.resolve("a", "draft", content="x"),
        lambda: tx.resolve("typo", "draft"),
        lambda: tx.commit(keep_open=True, paths=["typo"]),
    ):
        with pytest.raises(TreeholdError):
            action()
    assert tx.diff().paths == ["a"]
    assert not ws.exists("a")


def test_the_async_api_has_transactions_too(root):
    async def main():
        async with AsyncWorkspace.open(root) as ws:
            async with ws.transaction("t") as tx:
                await tx.write_text("a", "1")
                async with tx.checkout() as directory:
                    (directory / "b").write_text("2")
                assert [each.name for each in await ws.transactions()] == ["t"]
            return tx.result.paths

    assert asyncio.run(main()) == ["a", "b"]
    assert {name for name in dir(Transaction) if name[0] != "_"} <= set(dir(AsyncTransaction))
