import gc
import gzip

import pytest
from fsspec.core import OpenFile
from fsspec.tests import abstract

from treehold import Rule, Rules, Workspace
from treehold.integrations.fsspec import TreeholdFileSystem

from support.filesystems import Watched
from support.trees import Link, contents, make, snapshot


@pytest.fixture
def fs(ws):
    return TreeholdFileSystem(ws)


@pytest.mark.slow
class TestAbstractSuite(
    abstract.AbstractCopyTests,
    abstract.AbstractGetTests,
    abstract.AbstractPutTests,
    abstract.AbstractOpenTests,
    abstract.AbstractPipeTests,
    abstract.AbstractFixtures,
):
    @pytest.fixture
    def fs(self, request, root):
        """The many glob cases build the same tree each time, which is slow on a disk."""
        is_glob_case = request.node.originalname.endswith("glob_edge_cases")
        with Workspace() if is_glob_case else Workspace.open(root) as ws:
            yield TreeholdFileSystem(ws)

    @pytest.fixture
    def fs_path(self):
        return "/"

    @pytest.fixture
    def local_path(self, tmp_path):
        (tmp_path / "local").mkdir()
        return str(tmp_path / "local")


WAYS = pytest.mark.parametrize(
    ("mode", "data", "compression"),
    [
        ("wb", b"new", None),
        ("w", "new", None),
        ("a", "new", None),
        ("wb", b"new", "gzip"),
        ("wt", "new", "gzip"),
    ],
)


@WAYS
def test_a_file_is_written_when_it_is_closed(root, ws, fs, mode, data, compression):
    make(root, {"a": b"old"})
    with fs.open("a", mode, compression=compression) as file:
        file.write(data)
        file.flush()
        assert contents(root) == {"a": b"old"}
    written = (gzip.decompress if compression else bytes)(contents(root)["a"])
    assert written == (b"oldnew" if mode == "a" else b"new")
    ws.undo()
    assert contents(root) == {"a": b"old"}


@WAYS
def test_a_block_that_fails_writes_nothing(root, fs, mode, data, compression):
    make(root, {"a": b"old"})
    with pytest.raises(KeyError), fs.open("a", mode, compression=compression) as file:
        file.write(data)
        raise KeyError
    del file
    assert contents(root) == {"a": b"old"}


@WAYS
def test_a_file_that_is_collected_warns_and_writes_nothing(root, fs, mode, data, compression):
    make(root, {"a": b"old"})
    with pytest.warns(RuntimeWarning, match="a was never closed"):
        fs.open("a", mode, compression=compression).write(data)
        gc.collect(0)
    assert contents(root) == {"a": b"old"}


@pytest.mark.parametrize("compression", ["gzip", "bz2", "xz", "zip", "zstd"])
def test_what_is_compressed_reads_back(fs, compression):
    with fs.open("a", "wb", compression=compression) as file:
        file.write(b"text")
    with fs.open("a", "rb", compression=compression) as file:
        assert file.read() == b"text" != fs.cat("a")


def test_a_wrapper_that_closes_the_file_writes_it_undoably(root, ws, fs):
    make(root, {"a": b"old"})
    with pytest.raises(KeyError), OpenFile(fs, "a", "w") as file:
        file.write("part")
        raise KeyError
    assert contents(root) == {"a": b"part"}
    ws.undo()
    assert contents(root) == {"a": b"old"}


def test_exclusive_creation_yields_to_a_file_made_meanwhile(root, fs):
    with pytest.raises(FileExistsError), fs.open("a", "xb") as file:
        file.write(b"ours")
        make(root, {"a": b"theirs"})
    assert contents(root) == {"a": b"theirs"}


def test_a_transaction_is_one_step_and_takes_files_that_are_still_open(root, ws, fs):
    make(root, {"b": b"old"})
    with fs.transaction:
        fs.pipe("a", b"1")
        file = fs.open("b", "w")
        file.write("2")
        assert contents(root) == {"b": b"old"}
    assert contents(root) == {"a": b"1", "b": b"2"}
    ws.undo()
    assert contents(root) == {"b": b"old"}


def test_a_transaction_that_fails_writes_nothing(root, fs):
    make(root, {"file": b""})
    with pytest.raises(KeyError), fs.transaction:
        fs.pipe("a", b"1")
        raise KeyError
    with pytest.raises(NotADirectoryError), fs.transaction:
        fs.pipe({"a": b"1", "file/b": b"2"})
    fs.pipe("c", b"3")
    assert contents(root) == {"file": b"", "c": b"3"}


def test_bytes_pass_unchanged(root, fs, encoded):
    for name, data in encoded.items():
        assert fs.cat(name) == contents(root)[name]
        fs.pipe(name, data)
    assert contents(root) == encoded


def test_ranges_are_slices(root, fs):
    make(root, {"a": b"0123456789", "link": Link("a")})
    for start in (None, 0, 3, -3, 20, -20):
        for end in (None, 0, 2, 5, -1, 20, -20):
            assert fs.cat_file("a", start, end) == fs.cat_file("link", start, end) == b"0123456789"[start:end]


def test_parts_of_a_large_file_are_read_alone(root):
    with (root / "big").open("wb") as file:
        file.seek(64 << 20)
        file.write(b"end")
    (root / "link").symlink_to("big")
    lengths = []
    disk = Watched(root, lambda name, path, *rest: lengths.append(rest[1]) if name == "read" else None)
    with Workspace(disk) as ws:
        fs = TreeholdFileSystem(ws)
        lengths.clear()
        assert fs.size("big") == fs.size("link") == (64 << 20) + 3
        assert fs.cat_file("big", 5, 7) == b"\0\0" and fs.cat_file("big", -3) == b"end"
        with fs.open("link") as file:
            assert file.read(2) == b"\0\0" and file.seek(-3, 2) and file.read() == b"end"
    assert 0 < sum(lengths) < 1 << 20


def test_what_cannot_be_read_cannot_be_opened(root, fs):
    make(root, {"d/a": b""})
    for path, mode, error in [
        ("d", "rb", IsADirectoryError),
        ("b", "r", FileNotFoundError),
        ("d/a", "r+b", ValueError),
    ]:
        with pytest.raises(error):
            fs.open(path, mode)


@pytest.mark.parametrize(
    ("source", "target", "after"),
    [
        ("a", "/a", "a d/a d/e/b"),
        ("d", "d", "a d/a d/e/b"),
        ("d/a", "d", "a d/a d/e/b"),
        ("a", "new/", "new/a d/a d/e/b"),
        ("d", "x", "a x/a x/e/b"),
        ("d/*", "x", "a x/a x/e/b"),
        (["d/e/b", "a"], ["x", "y"], "y d/a x"),
    ],
)
def test_moves_keep_every_file(root, fs, source, target, after):
    make(root, {"a": b"0", "d/a": b"1", "d/e/b": b"2"})
    fs.mv(source, target, recursive=True)
    assert contents(root) == dict(zip(after.split(), [b"0", b"1", b"2"], strict=True))


@pytest.mark.parametrize(
    "attempt",
    [
        lambda fs: fs.mv("d", "x", recursive=True, maxdepth=1),
        lambda fs: fs.mv(["a", "d/a"], "x"),
        lambda fs: fs.mv(["a", "d/a"], ["d/a", "x"]),
        lambda fs: fs.mv("d", "d/e"),
        lambda fs: fs.mv("e", "d"),
        lambda fs: fs.cp_file("a", "d"),
        lambda fs: fs.rm(["a", "d"]),
        lambda fs: fs.rm("/", recursive=True),
        lambda fs: fs.rmdir("a"),
        lambda fs: fs.pipe("../beside", b""),
    ],
)
def test_what_would_lose_a_file_is_refused_whole(root, fs, attempt):
    make(root, {"a": b"0", "d/a": b"1", "d/e/b": b"2", "e": b"3"})
    before = snapshot(root)
    with pytest.raises((OSError, ValueError)):
        attempt(fs)
    assert snapshot(root) == before


def test_a_move_onto_itself_through_a_link_keeps_the_file(root, fs):
    make(root, {"d/a": b"1", "link": Link("d")})
    fs.mv("d/a", "link/a")
    assert contents(root) == {"d/a": b"1"}


def test_a_name_that_exists_is_not_a_pattern(root, fs):
    make(root, {"[id].ts": b"page", "i.ts": b"other", "[ab]": b"", "a": b""})
    fs.mv("[id].ts", "page.ts")
    fs.rm("[ab]")
    assert contents(root) == {"page.ts": b"page", "i.ts": b"other", "a": b""}


def test_links_are_followed_to_read_but_not_to_remove(root, fs):
    make(root, {"d/a": b"text", "to_d": Link("d"), "to_a": Link("d/a"), "broken": Link("gone")})
    assert (
        fs.isdir("to_d")
        and fs.ls("to_d", detail=False) == ["/to_d/a"]
        and fs.info("broken")["type"] == "link"
    )
    fs.cp("to_a", "e/copy")
    fs.rm(["to_d", "to_a", "broken"], recursive=True)
    assert contents(root) == {"d/a": b"text", "e/copy": b"text"} and fs.ls(".", detail=False) == ["/d", "/e"]


def test_it_has_the_rules_of_the_handle_that_it_is_given(root, ws):
    make(root, {"a": b"old"})
    fs = TreeholdFileSystem(ws.acting(authorizer=Rules([Rule("allow", "read")])))
    with pytest.raises(PermissionError):
        fs.write_text("a", "new")
    assert fs.read_text("a") == "old"


def test_it_works_in_a_draft(root, ws):
    draft = ws.begin()
    TreeholdFileSystem(draft).write_text("treehold://d/a", "1")
    assert contents(root) == {}
    draft.commit()
    assert contents(root) == {"d/a": b"1"}
