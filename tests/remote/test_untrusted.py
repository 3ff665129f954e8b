"""Whatever a remote holds gives a result or a `TreeholdError`, and nothing is written outside the tree or to `.git`.

The remotes here have no key, so the tests can seal what they have changed. `SEEDS` makes the fuzzers run longer.
"""

import contextlib
import itertools
import json
import os
import random
import shutil

import msgspec
import pytest
import zstandard

from treehold import CorruptStoreError, LimitError, Remote, TreeholdError, UnsupportedError, Workspace
from treehold._objects.blobs import object_id
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind
from treehold._remote.files import packs, sealing
from treehold._remote.files.connection import Connection
from treehold._remote.files.format import CONFIG, BlockKind
from treehold._remote.projection import RowProjector
from treehold._remote.rows import decode_state
from treehold._store.codec import pack
from treehold._store.tables.records import RecordBody, encode_body

from support.effort import IS_LONG
from support.mutations import mutated_json, mutated_part, mutations, seeds
from support.remotes import backend_of, files_of
from support.trees import contents, make, snapshot

EVIL = b"evil"
FILE = Entry(Kind.FILE, 0o644, len(EVIL), object_id(EVIL))
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    1 << 40,
    (1 << 64) - 1,
    1e300,
    "",
    "..",
    "x" * 32,
    b"",
    bytes(32),
    [],
    {},
    [[]],
]


class Forger:
    """Publishes trees that no disk has given."""

    def __init__(self, url):
        Workspace().push(url)
        self.connection = Connection.open(backend_of(url), None)
        self.objects = [(EVIL, BlockKind.CONTENT)]

    def tree(self, entries):
        data = msgspec.msgpack.encode(("\0".join(entries).encode(), list(entries.values()), None))
        self.objects.append((data, BlockKind.TREE))
        return Entry(Kind.DIRECTORY, 0o755, 0, object_id(data), totals=(0, 0, 0))

    def publish(self, tree, **fields):
        with packs.PackWriter(self.connection) as writer:
            for data, kind in self.objects:
                writer.add(object_id(data), data, kind, is_metadata=False)
        target = self.connection.existing_name("main")
        manifest = self.connection.read_manifest(target.pointer.manifest)
        state = msgspec.structs.replace(decode_state(manifest.state), tree=tree)
        index, _ = self.connection.extend_index(manifest.index, writer.packs)
        manifest = msgspec.structs.replace(manifest, state=pack(state), index=index, **fields)
        self.connection.publish(target, manifest, target.pointer, new_files=(), source=None)


def test_a_forged_tree_that_is_harmless_is_cloned(directory_url, clone):
    forger = Forger(directory_url)
    forger.publish(forger.tree({"d": forger.tree({"a": FILE})}))
    assert (clone(directory_url).root / "d/a").read_bytes() == EVIL


@pytest.mark.parametrize("name", ["..", ".", "../outside", "/outside", ".git", ".GIT", ".hg"])
def test_a_name_cannot_lead_outside_or_into_a_repository(directory_url, clone, tmp_path, name):
    forger = Forger(directory_url)
    forger.publish(forger.tree({"d": forger.tree({name: forger.tree({"config": FILE})})}))
    with pytest.raises(CorruptStoreError):
        clone(directory_url, tmp_path / "box/copy")
    assert list(snapshot(tmp_path / "box")) == ["copy"]


@pytest.mark.parametrize("mode", [0o4755, 0o2755, -1, 1 << 40])
def test_a_file_cannot_be_setuid(directory_url, clone, mode):
    forger = Forger(directory_url)
    forger.publish(forger.tree({"a": FILE.with_mode(mode)}))
    with pytest.raises(CorruptStoreError, match="the remote is damaged"):
        clone(directory_url)


def test_a_setuid_file_is_pushed_without_that_bit(ws, root, directory_url, clone):
    make(root, {"a": (b"a", 0o4755)})
    ws.push(directory_url)
    assert snapshot(clone(directory_url).root) == {"a": (b"a", 0o755)}


def test_a_few_trees_cannot_stand_for_endless_files(directory_url, clone):
    forger = Forger(directory_url)
    entry = FILE
    for _ in range(40):
        entry = forger.tree({"a": entry, "b": entry})
    forger.publish(entry)
    with pytest.raises(LimitError, match="more than 10,000,000"):
        clone(directory_url)


def test_a_newer_store_format_is_refused(directory_url, clone):
    forger = Forger(directory_url)
    forger.publish(forger.tree({}), store_format=99)
    with pytest.raises(UnsupportedError, match="store of format 99"):
        clone(directory_url)


def test_a_small_file_cannot_ask_for_endless_memory(ws, directory_url, clone):
    ws.push(directory_url)
    (path,) = files_of(directory_url, ["manifests"])
    frame = zstandard.compress(bytes(65 << 20))
    backend_of(directory_url).write(path, frame + sealing._checksum(frame, path, 0))
    with pytest.raises(CorruptStoreError, match="too large"):
        clone(directory_url)


def with_data(**fields):
    return lambda row: row | {"data": json.dumps(json.loads(row["data"]) | fields)}


def with_delta(path):
    return lambda row: row | {"body": encode_body(RecordBody([Delta(path, FILE, None)], []))}


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("records", with_delta("../outside")),
        ("records", with_delta("/outside")),
        ("records", with_delta("d/.git/config")),
        ("steps", with_data(parent=1)),
        ("transactions", with_data(claim="../../store.db")),
        ("transactions", with_data(moves=[["a", "../outside"]])),
    ],
)
def test_history_cannot_name_what_it_should_not(
    ws, directory_url, clone, monkeypatch, tmp_path, table, change
):
    ws.write_text("a", "a")
    ws.begin("idea")
    project = RowProjector.project
    monkeypatch.setattr(
        RowProjector,
        "project",
        lambda self, name, row: change(row) if name == table else project(self, name, row),
    )
    ws.push(directory_url)
    with pytest.raises(CorruptStoreError, match="the remote is damaged"):
        clone(directory_url, tmp_path / "copy")
    assert snapshot(tmp_path / "copy") == {}


def mutate_bytes(rng, data):
    at = rng.randrange(len(data) + 1)
    piece = rng.choice([b"", rng.randbytes(1), rng.randbytes(4), b"\xff" * 9, b"\x91" * 3000, data[:at][-8:]])
    return data[:at] + piece + data[at + rng.choice([0, 1, len(piece), len(data)]) :]


def other_value(rng, value):
    """Return something to put in place of a part of a decoded structure, so that the result still decodes."""
    if isinstance(value, str) and value.startswith("{"):
        return json.dumps(mutated_part(rng, json.loads(value), other_value), default=list)
    if isinstance(value, bytes) and rng.random() < 0.7:
        return mutate_bytes(rng, value)
    if type(value) is int and rng.random() < 0.5:
        return value + rng.choice([-1, 1])
    return rng.choice(ODD_VALUES)


def mutate(rng, data):
    with contextlib.suppress(msgspec.DecodeError):
        if rng.random() < 0.8:
            return msgspec.msgpack.encode(mutated_part(rng, msgspec.msgpack.decode(data), other_value))
    return mutate_bytes(rng, data)


@pytest.fixture
def sample(ws, root):
    make(root, {"d/a": b"one\n", "large": random.Random(0).randbytes(120_000)})
    ws.checkpoint("start")
    ws.append_text("d/a", "two\n")
    ws.undo()
    ws.begin("idea").write_text("b", "draft")
    ws.conversation("chat").at(1)
    return ws


def use(url):
    """Read a remote in every way. Return the clone's files, or None if it was refused."""
    for call in (Remote(url).verify, Remote(url).list, lambda: Remote(url).gc(grace_hours=0, dry_run=True)):
        with contextlib.suppress(TreeholdError):
            call()
    directory = url + "-copy"
    try:
        with Workspace.clone(url, directory, store=":memory:", full=True) as copy:
            files = snapshot(directory)
            for call in (copy.steps, copy.checkpoints, copy.history, copy.transactions, copy.redo):
                with contextlib.suppress(TreeholdError):
                    call()
            return files
    except TreeholdError:
        return None
    finally:
        shutil.rmtree(directory, ignore_errors=True)


@seeds
def test_fuzzed_files_never_give_wrong_content(sample, root, directory_url, monkeypatch, seed):
    """Pointers, manifests and indexes are changed under their seals, and packs over them."""
    monkeypatch.setattr("treehold._remote.files.connection._MAX_INLINE_OBJECTS", 5)
    sample.push(directory_url)
    rng = random.Random(seed)
    backend = backend_of(directory_url)
    sealer = Connection.open(backend, None).sealer
    originals = files_of(directory_url)
    outcomes = set()
    for _ in range(80 if IS_LONG else 15):
        path = rng.choice(sorted(originals))
        if path.startswith("packs"):
            backend.write(path, mutate_bytes(rng, originals[path]))
        else:
            backend.write(
                path, sealer.seal(mutate(rng, sealer.unseal(originals[path], path, limit=1 << 20)), path)
            )
        files = use(directory_url)
        assert files in (None, snapshot(root))
        outcomes.add(files is None)
        backend.write(path, originals[path])
    assert outcomes == {True, False}


@seeds
def test_fuzzed_objects_in_packs(sample, directory_url, monkeypatch, seed):
    """Pages and nodes of history are changed before they are hashed, and other objects after."""
    from treehold._remote.upload import Uploader

    rng = random.Random(seed)
    add_metadata = Uploader.add_metadata
    add = packs.PackWriter.add

    def sometimes_mutated(data, chance):
        return mutate(rng, data) if rng.random() < chance else data

    monkeypatch.setattr(
        Uploader, "add_metadata", lambda self, data: add_metadata(self, sometimes_mutated(data, 0.06))
    )
    monkeypatch.setattr(
        packs.PackWriter,
        "add",
        lambda self, id, data, *rest, **more: add(self, id, sometimes_mutated(data, 0.01), *rest, **more),
    )
    outcomes = set()
    for number in range(40 if IS_LONG else 12):
        sample.push(f"{directory_url}/{number}")
        outcomes.add(use(f"{directory_url}/{number}") is None)
    assert outcomes == {True, False}


@seeds
@pytest.mark.parametrize("key", [None, "a key"])
def test_fuzzed_config(ws, root, directory_url, monkeypatch, seed, key):
    if key is not None:
        monkeypatch.setenv("TREEHOLD_KEY", key)
    make(root, {"a": b"a"})
    ws.push(directory_url)
    rng = random.Random(seed)
    backend = backend_of(directory_url)
    original, _ = backend.read(CONFIG, 1 << 20)
    changed = [json.dumps(mutated_json(rng, json.loads(original))).encode() for _ in range(12)]
    outcomes = set()
    for data in [original, *changed, *mutations(seed, [original], 6)]:
        backend.write(CONFIG, data)
        files = use(directory_url)
        assert files in (None, snapshot(root))
        outcomes.add(files is None)
        for call in (ws.push, lambda: Remote(directory_url).gc(grace_hours=0)):
            with contextlib.suppress(TreeholdError):
                call()
    backend.write(CONFIG, original)
    assert use(directory_url) == snapshot(root)
    assert outcomes == {True, False}


@seeds
def test_fuzzed_trees(directory_url, tmp_path, seed):
    """Trees are changed before they are hashed. A clone that is accepted must be a sound workspace."""
    rng = random.Random(seed)
    link = Entry(Kind.SYMLINK, 0o777, len(b"../.."), object_id(b"../.."))
    omitted = Entry(Kind.FILE, 0o644, 5, exclusion=ExclusionReason.IGNORED)
    outcomes = set()
    for number in range(30 if IS_LONG else 12):
        url = f"{directory_url}/{number}"
        forger = Forger(url)
        forger.objects.append((b"../..", BlockKind.CONTENT))
        entries = {"a": FILE, "d": forger.tree({"b": FILE}), "link": link, "omitted": omitted}
        forger.tree(entries)
        data, _ = forger.objects.pop()
        data = mutate(rng, data) if number else data
        forger.objects.append((data, BlockKind.TREE))
        inner = Entry(Kind.DIRECTORY, 0o755, 0, object_id(data), totals=(0, 0, 0))
        forger.publish(forger.tree({"top": inner}))
        box = tmp_path / f"box-{number}"
        try:
            copy = Workspace.clone(url, box / "copy", store=":memory:")
        except TreeholdError:
            outcomes.add(False)
        else:
            with copy:
                copy.checkpoint()
                assert copy.verify().ok
            outcomes.add(True)
        assert set(contents(box).values()) <= {EVIL}
        assert os.listdir(box) == ["copy"]
    assert outcomes == {True, False}


@seeds
def test_a_pull_of_fuzzed_history_loses_nothing(ws, root, directory_url, clone, monkeypatch, seed):
    """The pull is refused and changes no file, or else it gives the right files. Unsaved work stays either way."""
    from treehold._remote.upload import Uploader

    rng = random.Random(seed)
    add_metadata = Uploader.add_metadata

    def add_mutated(uploader, data):
        return add_metadata(uploader, mutate(rng, data) if rng.random() < 0.15 else data)

    outcomes = set()
    # Most seeds give both outcomes in the first few rounds.
    for number in itertools.takewhile(lambda number: number < 6 or len(outcomes) < 2, range(60)):
        url = f"{directory_url}/{number}"
        ws.push(url)
        other = clone(url, store=":memory:")
        make(other.root, {"mine": b"unsaved"})
        before = contents(other.root)
        ws.write_text("a", str(number))
        ws.checkpoint()
        ws.begin(f"idea{number}").write_text("b", "draft")
        with monkeypatch.context() as patch:
            patch.setattr(Uploader, "add_metadata", add_mutated)
            ws.push()
        try:
            other.pull()
        except TreeholdError:
            outcomes.add(False)
            assert contents(other.root) == before
        else:
            outcomes.add(True)
            assert contents(other.root) == contents(root) | {"mine": b"unsaved"}
        for call in (other.checkpoint, other.steps, other.history, other.undo, other.verify, other.compact):
            with contextlib.suppress(TreeholdError):
                call()
        assert (other.root / "mine").read_bytes() == b"unsaved"
    assert outcomes == {True, False}
