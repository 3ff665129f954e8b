"""Any input to a parser of ours gives a result or a `TreeholdError`. `SEEDS` makes the run longer."""

import base64
import contextlib
import hashlib
import io
import json
import os
import random
import string
import tarfile
import zlib

from treehold import Archive, Edit, TreeholdError
from treehold._config import parse_config
from treehold._objects.blobs import CHUNK_SIZE, Objects
from treehold._store.maintenance.verify import verify
from treehold._store.store import Store
from treehold.integrations import _tar_parts
from treehold.tools import Toolbox

from support.mutations import mutated_json, mutations, seeds
from support.notebooks import SALES
from support.trees import contents, empty_repository, make, snapshot

pytestmark = seeds

PATCHES = [
    b"--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n\\ No newline at end of file\n",
    b'diff --git a/f "b/\\303\\251"\nold mode 100644\nnew mode 100755\nrename from f\nrename to "\\303\\251"\n',
    b"diff --git a/n b/n\nnew file mode 120000\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+f\n",
    b"*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ a\n-b\n+c\n*** End of File\n*** End Patch\n",
    b"*** Begin Patch\n*** Add File: n\n+x\n*** Delete File: f\n*** End Patch\n",
]
ENVELOPES = [
    b"*** Begin Patch\n*** Update File: f\n@@ class A:\n@@ def g():\n         a\n-        b\n+        c\n"
    b"*** Update File: d/e\n*** Move to: n/e\n@@\n one\n-two\n+three\n*** End of File\n*** End Patch\n",
    b"apply_patch <<'EOF'\n*** Begin Patch\n*** Delete File: gone\n*** Add File: d/n\n+x\n*** End Patch\nEOF\n",
]
GLOBS = [b"**/{a,b{c,d}}/[!a-z]?*.py", b"d/\\*/[]-a]/**", b"{d,f}/../*"]
GIT_FILES = {
    ".git/config": b'[core]\n\tautocrlf = input\n\tignorecase\n\texcludesFile = "a\\tb" ; c\n[include]\npath = more\n'
    b'[includeIf "gitdir:**/{a,b}/"]\npath = more\n[extensions]\nobjectFormat = sha1\n',
    ".git/HEAD": b"ref: refs/heads/main\n",
    ".git/packed-refs": b"# pack-refs with: peeled\n%s refs/heads/main\n^%s\n" % (b"1" * 40, b"2" * 40),
    ".git/logs/HEAD": b"%s %s A <a@example.com> 1 +0000\tcommit: one\n" % (b"0" * 40, b"1" * 40),
    ".gitattributes": b'[attr]m -text\n"\\303\\251" m\n*.[t]xt text=auto eol=crlf working-tree-encoding=utf-8\n',
}
CONFIGS = [
    b'ignore = ["a/", "[a-z]"]\nunignore = ["b"]\ngitignore = true\n'
    b'max_file_size = "5 MiB"\nwalk_cap = 5\nshare = ["v"]\n',
    b'default = "allow"\n[[rules]]\neffect = "deny"\noperations = ["read"]\npath = "**/{a,b}"\n',
    b'compact_above = "1.5 GiB"\n[[limits]]\npath = "d"\nmax_total_bytes = "2 GiB"\n',
]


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


def test_envelopes_are_applied_wholly_or_not_at_all_and_can_be_undone(root, ws, tmp_path, seed):
    make(root, {"f": b"class A:\n    def g():\n        a\n        b\n", "d/e": b"one\r\ntwo", "gone": b"x\n"})
    before = snapshot(root)
    beside = set(os.listdir(tmp_path))

    def apply_and_undo(data):
        try:
            step = ws.patch(os.fsdecode(data)).step
            if step is not None:
                ws.undo(step)
        finally:
            assert snapshot(root) == before
            assert set(os.listdir(tmp_path)) == beside

    check(apply_and_undo, mutations(seed, ENVELOPES, 100))


def test_binary_patches(root, ws, seed):
    """The data is changed before it is deflated too, so that zlib's checksum hides nothing."""
    rng = random.Random(seed)
    old = bytes(range(100))
    new = old[50:] + b"new" + old[:10]
    delta = bytes([len(old), len(new), 0x91, 50, 50, 3]) + b"new" + bytes([0x90, 10])
    make(root, {"f": old})

    def blob_id(data):
        return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()

    def patch(kind, data):
        deflated = zlib.compress(data)
        lines = ["diff --git a/f b/f", f"index {blob_id(old)}..{blob_id(new)} 100644", "GIT binary patch"]
        lines.append(f"{kind} {len(data)}")
        for start in range(0, len(deflated), 26):
            piece = deflated[start : start + 26]
            lines.append(string.ascii_uppercase[len(piece) - 1] + base64.b85encode(piece, pad=True).decode())
        return "\n".join([*lines, "", ""]).encode()

    def apply(data):
        if ws.preview([Edit.patch(os.fsdecode(data))]) and data.startswith(header):
            with ws.transaction() as draft:
                draft.patch(os.fsdecode(data))
                assert draft.read_bytes("f") == new
                draft.write_bytes("f", old)

    whole = [patch("delta", delta), patch("literal", new)]
    header = whole[0].partition(b"delta")[0]
    flipped = [delta[:at] + rng.randbytes(1) + delta[at + 1 :] for at in rng.choices(range(len(delta)), k=60)]
    beneath = [patch("delta", data) for data in [*flipped, *mutations(seed, [delta], 60)]]
    beneath += [patch("literal", data) for data in mutations(seed, [new], 10)]
    check(apply, [*whole, *beneath, *mutations(seed, whole, 150)])
    assert contents(root) == {"f": old}


def test_notebooks(root, ws, seed):
    rng = random.Random(seed)
    toolbox = Toolbox(ws)

    def read_and_edit(data):
        make(root, {"a.ipynb": data})
        toolbox.call("workspace_read", {"path": "a.ipynb"})
        action = rng.choice(["replace", "insert", "delete"])
        text = None if action == "delete" else "new"
        ws.preview([Edit.edit_cell("a.ipynb", rng.randint(1, 4), text, action=action)]).patch()

    changed = [json.dumps(mutated_json(rng, json.loads(SALES)), indent=1).encode() for _ in range(70)]
    check(read_and_edit, [*changed, *mutations(seed, [SALES], 30)])


def test_globs(root, ws, seed):
    make(root, {"f": b"", "d/a/B.py": b""})
    check(lambda data: ws.glob(os.fsdecode(data)), mutations(seed, GLOBS))


def test_configuration(seed):
    check(parse_config, mutations(seed, CONFIGS, 1000))


def test_the_text_files_of_git_fail_no_step(root, ws, seed):
    rng = random.Random(seed)
    make(root, empty_repository() | GIT_FILES)
    for number in range(40):
        path = rng.choice(sorted(GIT_FILES))
        (damaged,) = mutations(rng.random(), [GIT_FILES[path]], 1)
        with ws.record(protect=True):
            make(root, {path: damaged})
        ws.write_text("a.txt", f"{number}\n")
        ws.status()
        checkpoint = ws.checkpoint()
        make(root, {path: GIT_FILES[path]})
        assert ws.read_text("a.txt", at=checkpoint.id) == f"{number}\n"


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


def test_any_archive_of_a_sandbox_is_put_together_as_it_was(tmp_path, seed):
    def tar(form):
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=form) as archive:
            for name, size in (("é" * 60, 700), ("empty", 0), ("a", 512), ("a", 3)):
                member = tarfile.TarInfo(name)
                member.size = size
                member.pax_headers = {"size": str(size)}
                archive.addfile(member, io.BytesIO(random.Random(size).randbytes(size)))
        return file.getvalue().rstrip(b"\0")

    content_sizes = set()
    for data in mutations(seed, [tar(tarfile.PAX_FORMAT), tar(tarfile.GNU_FORMAT)], 150):
        _tar_parts.split(io.BytesIO(data), tmp_path)
        _tar_parts.join(tmp_path, joined := io.BytesIO())
        assert joined.getvalue() == data
        content_sizes.add((tmp_path / "contents").stat().st_size)
    assert {0, 1215} <= content_sizes


def test_blocks_and_lists_of_chunks(seed):
    """Whatever one cell of the store holds, a read gives the right bytes or an error."""
    rng = random.Random(seed)
    store = Store(None)
    database = store.database
    buffer = store.builder().buffer
    small = [b"line %d\n" % number * 40 + rng.randbytes(20) for number in range(6)]
    large = rng.randbytes(500) * 100 + bytes(CHUNK_SIZE) + b"end"
    stored = {buffer.add(data): data for data in [*small, b"alone" * 30_000, large]}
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
                assert objects.read_small(stored).items() <= stored.items()
            for id, data in stored.items():
                with contextlib.suppress(TreeholdError):
                    assert objects.read_range(id, 100, 70_000) == data[100:70_100]
            store.object_table.block_usage()
            is_whole = not verify(store).damaged
            for id, data in stored.items():
                assert objects.read(id) == data
            assert is_whole
        finally:
            database.execute(update, [old])

    check(read_all, damages())
