"""Small files are compressed together, and large ones are cut by their content."""

import contextlib
import itertools
import os
import random
import threading

import pytest

from treehold import TreeholdError, Workspace
from treehold._objects import blobs
from treehold._objects.blobs import CHUNK_SIZE, object_id
from treehold._objects.chunking import MAX_CHUNK_SIZE, cut
from treehold._store.store import Store
from treehold._store.tables.objects import ObjectTable

from support.filesystems import Watched, mounted
from support.processes import start, wait
from support.trees import contents, make, sql

NOTHING = {"keep_latest": 0, "keep_steps": 0, "keep_days": 0}


def random_files(count, size, per_directory=1000):
    rng = random.Random(0)
    return {f"d{number // per_directory}/{number}": rng.randbytes(size) for number in range(count)}


def keep_only(root, ws, files, kept):
    """Delete all the other files, and compact."""
    for path in files.keys() - kept:
        (root / path).unlink()
    ws.checkpoint("kept")
    return ws.compact(**NOTHING)


@pytest.fixture
def block_reads(monkeypatch):
    """The numbers of the blocks that are read from the database. The cache has room for only four."""
    monkeypatch.setattr(blobs, "_blocks", blobs.LruCache(4))
    numbers = []
    original = ObjectTable.get_block
    monkeypatch.setattr(ObjectTable, "get_block", lambda self, n: numbers.append(n) or original(self, n))
    return numbers


def test_what_small_files_have_in_common_takes_little_space(root, ws):
    header = random.Random(0).randbytes(2000)
    make(root, {f"f{number}": header + b"%d" % number for number in range(1000)})
    before = ws.storage().bytes
    ws.checkpoint()
    assert ws.storage().bytes - before < 1000 * len(header) / 5


@pytest.mark.slow
def test_a_byte_inserted_into_100_mb_stores_under_2_mb(root, ws):
    data = random.Random(0).randbytes(100_000_000)
    make(root, {"f": data})
    ws.checkpoint()
    for position in (0, 50_000_001):
        before = ws.storage().bytes
        data = data[:position] + b"!" + data[position:]
        make(root, {"f": data})
        checkpoint = ws.checkpoint()
        assert ws.storage().bytes - before < 2_000_000
    assert object_id(ws.read_bytes("f", at=checkpoint)) == object_id(data)


@pytest.mark.slow
@pytest.mark.parametrize("through", ["the disk", "treehold"])
def test_a_line_appended_to_20_mb_stores_under_100_kb(root, ws, through):
    """This is the worst case: nothing can be compressed, and the last chunk is as long as a chunk can be."""
    line = b"one more line\n"
    chunks = list(cut([random.Random(0).randbytes(20_100_000)]))
    longest = next(chunk for chunk in chunks if len(chunk) == MAX_CHUNK_SIZE)
    data = b"".join(chunks[:-1]) + longest[: -2 * len(line)]
    make(root, {"f": data})
    ws.checkpoint()
    for _ in range(3):
        before = ws.storage().bytes
        data += line
        if through == "treehold":
            ws.append_bytes("f", line)
        else:
            make(root, {"f": data})
        checkpoint = ws.checkpoint()
        assert ws.storage().bytes - before < 100_000
    assert object_id(ws.read_bytes("f", at=checkpoint)) == object_id(data)


def test_cuts_do_not_depend_on_how_the_content_arrives():
    rng = random.Random(0)
    data = rng.randbytes(1_000_000) + bytes(300_000) + rng.randbytes(100_001)
    whole = list(cut([data]))
    assert b"".join(whole) == data
    at_the_cuts = list(itertools.accumulate(map(len, whole)))
    for ends in [at_the_cuts, *(sorted(rng.choices(range(len(data)), k=60)) for _ in range(10))]:
        pieces = [data[first:last] for first, last in itertools.pairwise([0, 0, *ends, len(data)])]
        assert list(cut(pieces)) == whole


def test_any_range_of_a_large_file_can_be_read_from_a_few_blocks(root, ws, block_reads):
    rng = random.Random(0)
    data = rng.randbytes(2 * CHUNK_SIZE)
    make(root, {"f": data})
    checkpoint = ws.checkpoint()
    cuts = list(itertools.accumulate(map(len, cut([data]))))
    for offset in [0, *rng.sample(cuts, 10), *(each - 1 for each in rng.sample(cuts, 10)), len(data) + 1]:
        for length in (1, 2, 100_000):
            block_reads.clear()
            assert ws.read_bytes("f", offset=offset, length=length, at=checkpoint) == data[offset:][:length]
            assert len(block_reads) <= 2


READERS = {
    "listing": (lambda ws: ws.glob("**/*", at="c1"), 0),
    "one file": (lambda ws: ws.read_bytes("d0/7", at="c1"), 0.1),
    "search": (lambda ws: ws.search("absent", at="c1"), 1.5),
    "index": (lambda ws: ws.build_index(), 1.5),
    "verify": (lambda ws: ws.verify(), 1),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("per_directory", [20, 1000])
def test_readers_decompress_each_block_about_once(root, block_reads, reader, per_directory):
    make(root, random_files(600, 8000, per_directory))
    with Workspace.open(root) as ws:
        ws.checkpoint()
    [(block_count,)] = sql(root, "SELECT count(*) FROM blocks")
    read, reads_per_block = READERS[reader]
    with Workspace.open(root) as ws:
        read(ws)
    assert block_count > 15
    assert len(block_reads) <= reads_per_block * block_count


def test_a_restore_decompresses_each_block_once_to_check_it_and_once_to_write(root, ws, block_reads):
    files = random_files(600, 8000)
    make(root, files)
    checkpoint = ws.checkpoint()
    for path in files:
        (root / path).unlink()
    ws.restore(checkpoint)
    assert contents(root) == files
    assert len(block_reads) <= 2 * len(set(block_reads))


def test_compaction_gives_back_the_unused_part_of_blocks(root, ws):
    files = random_files(400, 10_000)
    make(root, files)
    ws.checkpoint()
    kept = sorted(files)[::4]
    before = ws.storage().bytes
    result = keep_only(root, ws, files, kept)
    assert 3_000_000 < result.bytes < 3_100_000
    assert before - ws.storage().bytes > 2_900_000
    assert [ws.read_bytes(path, at="kept") for path in kept] == [files[path] for path in kept]
    assert ws.verify().ok


def test_compaction_frees_a_full_disk_though_every_block_is_in_use(root, tmp_path):
    files = random_files(600, 10_000)
    make(root, files)
    with mounted(tmp_path / "small", "tmpfs", "size=24m") as disk:
        with Workspace.open(root, store=disk / "store") as ws:
            ws.checkpoint()
            for path in files.keys() - sorted(files)[::4]:
                (root / path).unlink()
            ws.checkpoint("kept")
        with contextlib.suppress(OSError):
            make(disk, {"filler": bytes(24 << 20)})
        with Workspace.open(root, store=disk / "store") as ws:
            ws.compact(**NOTHING)
            assert ws.storage().bytes < 2_000_000
            assert ws.verify().ok


@pytest.mark.parametrize("in_a_batch", [False, True])
def test_a_read_follows_an_object_that_a_compaction_moves_meanwhile(root, ws, monkeypatch, in_a_batch):
    files = random_files(10, 1000)
    make(root, files)
    ws.checkpoint()
    original = ObjectTable.get_block

    def compact_first(table, number):
        monkeypatch.setattr(ObjectTable, "get_block", original)
        keep_only(root, ws, files, ["d0/1", "d0/2"])
        assert original(table, number) is None
        return original(table, number)

    monkeypatch.setattr(ObjectTable, "get_block", compact_first)
    objects = ws._context.store.objects
    id = object_id(files["d0/1"])
    assert (objects.read_small([id])[id] if in_a_batch else objects.read(id)) == files["d0/1"]


def test_a_block_of_a_transaction_that_was_rolled_back_is_forgotten():
    store = Store(None)
    with contextlib.suppress(KeyboardInterrupt), store.transaction():
        store.objects.store({object_id(data): data for data in (b"a", b"b")})
        assert store.objects.read(object_id(b"a")) == b"a"
        raise KeyboardInterrupt
    store.objects.store({object_id(data): data for data in (b"c", b"d")})
    assert store.objects.read(object_id(b"c")) == b"c"


def test_a_child_can_read_though_another_thread_held_the_cache_at_the_fork(root, ws):
    make(root, {"a": b"1", "b": b"2"})
    ws.checkpoint()
    lock = blobs._blocks._lock
    holder = threading.Thread(target=lock.acquire)
    holder.start()
    holder.join()
    try:
        child = start(lambda: ws.read_bytes("a", at="c1"))
    finally:
        lock.release()
    assert wait(child) == 0


BLOCK_DAMAGE = ["DELETE FROM blocks", "UPDATE blocks SET data = x'00'", "UPDATE blocks SET size = 1 << 40"]


@pytest.mark.parametrize("damage", BLOCK_DAMAGE)
def test_verify_finds_a_damaged_block_that_is_cached_and_a_checkpoint_repairs_it(root, damage):
    files = random_files(10, 1000) | {"large": os.urandom(CHUNK_SIZE + 1)}
    make(root, files)
    with Workspace(Watched(root, settled=True)) as ws:
        ws.checkpoint()
        assert {path: ws.read_bytes(path, at="c1") for path in files} == files
        sql(root, damage)
        result = ws.verify()
        assert result.checkpoints == ("c1",)
        assert set(result.damaged) >= {object_id(data).hex() for data in files.values()}
        ws.checkpoint()
        assert ws.verify().ok
        ws.compact()
        assert ws.storage().bytes < 1.2 * CHUNK_SIZE
        assert ws.verify().ok


def test_a_file_is_saved_again_before_it_is_overwritten_if_its_cached_block_is_damaged(root):
    with Workspace.open(root) as ws:
        make(root, {"a": b"old"})
        ws.checkpoint()
        make(root, {"a": b"precious", "b": b"beside it"})
        assert ws.read_bytes("a", at=ws.checkpoint()) == b"precious"
        sql(root, "UPDATE blocks SET data = x'00'")
        ws.restore("c1")
    with Workspace.open(root) as ws:
        ws.undo()
    assert contents(root) == {"a": b"precious", "b": b"beside it"}


def test_compaction_keeps_what_is_whole_in_a_block_with_a_damaged_object(root, ws):
    files = random_files(10, 1000)
    make(root, files)
    ws.checkpoint()
    sql(root, "UPDATE objects SET size = 5 WHERE id = ?", object_id(files["d0/1"]))
    keep_only(root, ws, files, ["d0/1", "d0/2"])
    assert ws.verify().damaged == (object_id(files["d0/1"]).hex(),)
    assert ws.read_bytes("d0/2", at="kept") == files["d0/2"]
    with pytest.raises(TreeholdError, match="damaged"):
        ws.read_bytes("d0/1", at="kept")
