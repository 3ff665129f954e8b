"""Any input to a parser of ours gives a result or a `TreeholdError`. `SEEDS` makes the run longer."""

import contextlib
import io
import os
import random
import tarfile

import pytest

from treehold import Archive, Edit, TreeholdError
from treehold._config import parse_config
from treehold._objects.blobs import CHUNK_SIZE, Objects
from treehold._store.store import Store
from treehold._store.verify import verify

from support.trees import make

pytestmark = pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))

PATCHES = [
    b"--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n\\ No newline at end of file\n",
    b'diff --git a/f "b/\\303\\251"\nold mode 100644\nnew mode 100755\nrename from f\nrename to "\\303\\251"\n',
    b"diff --git a/n b/n\nnew file mode 120000\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+f\n",
    b"*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ a\n-b\n+c\n*** End of File\n*** End Patch\n",
    b"*** Begin Patch\n*** Add File: n\n+x\n*** Delete File: f\n*** End Patch\n",
]
GLOBS = [b"**/{a,b{c,d}}/[!a-z]?*.py", b"d/\\*/[]-a]/**", b"{d,f}/../*"]
CONFIGS = [
    b'ignore = ["a/", "[a-z]"]\nunignore = ["b"]\ngitignore = true\n'
    b'max_file_size = "5 MiB"\nwalk_cap = 5\nshare = ["v"]\n',
    b'default = "allow"\n[[rules]]\neffect = "deny"\noperations = ["read"]\npath = "**/{a,b}"\n',
    b'compact_above = "1.5 GiB"\n[[limits]]\npath = "d"\nmax_total_bytes = "2 GiB"\n',
]
PIECES = [bytes([each]) for each in b'\0\n\r"\\/[]{},-+@*!.= 09\xff'] + [
    b"9" * 5000,
    b"[" * 2000,
    b"{" * 2000,
    b"../",
]
PIECES += [b"\\400", b"\\000", b"\\u0000", b"1e999", b"nan", b"\xed\xa0\x80", "²".encode()]


def mutations(seed, samples, count=300):
    rng = random.Random(seed)
    for _ in range(count):
        data = rng.choice(samples)
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(data) + 1)
            other = rng.randrange(len(data) + 1)
            piece = rng.choice([rng.choice(PIECES), rng.choice(PIECES), b"", data[other : other + 12]])
            data = data[:at] + piece + data[at + rng.choice([0, 1, 3, len(piece)]) :]
        yield data


def check(action, inputs):
    """Some must be accepted and some refused, or the inputs reach too little."""
    inputs = list(inputs)
    accepted = 0
    for each in inputs:
        with contextlib.suppress(TreeholdError):
            action(each)
            accepted += 1
    assert 0 < accepted < len(inputs)


def test_patches(root, ws, seed):
    make(root, {"f": b"a\nb\n"})
    check(lambda data: ws.preview([Edit.patch(os.fsdecode(data))]).patch(), mutations(seed, PATCHES))


def test_globs(root, ws, seed):
    make(root, {"f": b"", "d/a/B.py": b""})
    check(lambda data: ws.glob(os.fsdecode(data)), mutations(seed, GLOBS))


def test_configuration(seed):
    check(parse_config, mutations(seed, CONFIGS, 1000))


def test_archives(root, ws, tmp_path, seed):
    def tar(form, mode):
        with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode, format=form) as archive:
            for name, kind in (("d", b"5"), ("d/" + "é" * 60, b"0"), ("l", b"2"), ("h", b"1")):
                member = tarfile.TarInfo(name)
                member.type, member.linkname = kind, "d/" + "é" * 60
                archive.addfile(member)
        return file.getvalue()[:5000]

    def load(data):
        (tmp_path / "given").write_bytes(data)
        ws.preview([Edit.import_archive(Archive.load(tmp_path / "given"), "in")])

    forms = [tar(tarfile.PAX_FORMAT, "w"), tar(tarfile.GNU_FORMAT, "w"), tar(tarfile.PAX_FORMAT, "w:xz")]
    check(load, mutations(seed, forms))


def test_blocks_and_lists_of_chunks(seed):
    """Whatever one cell of the store holds, a read gives the right bytes or an error."""
    rng = random.Random(seed)
    store = Store(None)
    database = store.database
    buffer = store.builder().buffer
    small = [b"line %d\n" % number * 40 + rng.randbytes(20) for number in range(6)]
    large = rng.randbytes(500) * 100 + bytes(CHUNK_SIZE) + b"end"
    contents = {buffer.add(data): data for data in [*small, b"alone" * 30_000, large]}
    buffer.flush()
    cells = [
        (table, column, rowid, value)
        for table, columns in (("blocks", ["size", "data"]), ("objects", ["size", "form", "data"]))
        for column in columns
        for rowid, value in database.query(f"SELECT rowid, {column} FROM {table}")
    ]
    # There are few blocks and lists, and they have the most to go wrong.
    cells += [cell for cell in cells if isinstance(cell[3], bytes) and len(cell[3]) > 100] * 8
    odd_values = [-1, 0, 1, 2, 3, 4, 5, 1 << 31, (1 << 63) - 1, -(1 << 63), 1e300, "text", b"", b"\xff" * 12]

    def damages():
        for _ in range(200):
            table, column, rowid, old = rng.choice(cells)
            choices = [rng.choice(odd_values), rng.choice(cells)[3]]
            if isinstance(old, bytes):
                flipped = bytearray(old)
                flipped[rng.randrange(len(old))] ^= 1 << rng.randrange(8)
                swapped = old[36:72] + old[:36] + old[72:]
                choices += [bytes(flipped), swapped, *mutations(rng.random(), [old], 2)]
            yield f"UPDATE {table} SET {column} = ? WHERE rowid = {rowid}", old, rng.choice(choices)

    def read_all(damage):
        update, old, new = damage
        database.execute(update, [new])
        objects = Objects(store.object_table)
        try:
            with contextlib.suppress(TreeholdError):
                assert objects.read_small(contents).items() <= contents.items()
            for id, data in contents.items():
                with contextlib.suppress(TreeholdError):
                    assert objects.read_range(id, 100, 70_000) == data[100:70_100]
            store.object_table.block_usage()
            is_whole = not verify(store).damaged
            for id, data in contents.items():
                assert objects.read(id) == data
            assert is_whole
        finally:
            database.execute(update, [old])

    check(read_all, damages())
