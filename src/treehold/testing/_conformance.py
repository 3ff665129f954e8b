import contextlib
import errno
import stat
from collections.abc import Callable, Iterator

from treehold import FileSystem, Workspace

_NOT_FOLLOWED = (errno.ELOOP, errno.ENOTDIR)


@contextlib.contextmanager
def _fails(*numbers: int) -> Iterator[None]:
    wanted = " or ".join(errno.errorcode[number] for number in numbers)
    try:
        yield
    except OSError as error:
        assert error.errno in numbers, f"expected {wanted}, got {error!r}"
    else:
        raise AssertionError(f"expected {wanted}, but the call succeeded")


def _content(filesystem: FileSystem, path: str) -> bytes:
    return filesystem.read(path, 0, 1 << 40)


class FileSystemConformance:
    """Subclass this under a name that starts with `Test`, and give pytest a `filesystem` fixture that is empty."""

    def test_the_root_is_an_empty_directory_with_a_steady_identity(self, filesystem: FileSystem) -> None:
        identity = filesystem.attach(None)
        assert stat.S_ISDIR(filesystem.stat(".").mode)
        assert filesystem.scan(".") == {}
        filesystem.create("a", [], 0o644)
        assert filesystem.attach(identity) == identity

    def test_a_file_has_the_bytes_and_the_mode_that_it_was_given(self, filesystem: FileSystem) -> None:
        filesystem.create("a", [b"\0\r\n", b"", b"\xff"], 0o666)
        filesystem.sync("a")
        filesystem.sync(".")
        assert _content(filesystem, "a") == b"\0\r\n\xff"
        assert (filesystem.stat("a").mode, filesystem.stat("a").size) == (stat.S_IFREG | 0o666, 4)
        assert filesystem.may_write("a") and not filesystem.is_being_written("a")

    def test_a_read_takes_a_range(self, filesystem: FileSystem) -> None:
        filesystem.create("a", [b"0123456789"], 0o644)
        ranges = [(2, 3), (8, 5), (10, 1), (99, 1), (0, 0)]
        assert [filesystem.read("a", *each) for each in ranges] == [b"234", b"89", b"", b"", b""]

    def test_a_scan_agrees_with_stat(self, filesystem: FileSystem) -> None:
        names = ["plain", ".dot", "with space", "new\nline", "-dash", "back\\slash", "日本"]
        filesystem.mkdir("d", 0o777)
        for name in names:
            filesystem.create(f"d/{name}", [name.encode()], 0o644)
        assert filesystem.scan("d") == {name: filesystem.stat(f"d/{name}") for name in names}
        assert filesystem.stat("d").mode == stat.S_IFDIR | 0o777

    def test_nothing_is_made_over_something(self, filesystem: FileSystem) -> None:
        filesystem.create("a", [b"A"], 0o644)
        filesystem.create("b", [b"B"], 0o644)
        filesystem.mkdir("d", 0o755)
        filesystem.symlink("broken", "nowhere")
        for taken in ("a", "d", "broken"):
            with _fails(errno.EEXIST):
                filesystem.create(taken, [b"new"], 0o644)
            with _fails(errno.EEXIST):
                filesystem.mkdir(taken, 0o755)
            with _fails(errno.EEXIST):
                filesystem.symlink(taken, "b")
            with _fails(errno.EEXIST):
                filesystem.rename("b", taken)
        assert sorted(filesystem.scan(".")) == ["a", "b", "broken", "d"]
        assert _content(filesystem, "a") == b"A"

    def test_errors_name_their_causes(self, filesystem: FileSystem) -> None:
        filesystem.create("a", [], 0o644)
        filesystem.mkdir("d", 0o755)
        for call in (filesystem.stat, filesystem.scan, filesystem.remove, filesystem.read_link):
            with _fails(errno.ENOENT):
                call("missing")
            with _fails(errno.ENOTDIR):
                call("a/inner")
        with _fails(errno.ENOENT):
            filesystem.create("missing/a", [], 0o644)
        with _fails(errno.ENOTDIR):
            filesystem.scan("a")
        with _fails(errno.EISDIR):
            _content(filesystem, "d")
        with _fails(errno.EINVAL):
            filesystem.read_link("a")

    def test_no_method_follows_a_link(self, filesystem: FileSystem) -> None:
        filesystem.mkdir("d", 0o755)
        filesystem.create("d/a", [b"A"], 0o644)
        filesystem.symlink("to-d", "d")
        filesystem.symlink("to-a", "d/a")
        assert stat.S_ISLNK(filesystem.stat("to-a").mode)
        assert filesystem.read_link("to-a") == "d/a"
        calls: tuple[Callable[[], object], ...] = (
            lambda: filesystem.scan("to-d"),
            lambda: filesystem.stat("to-d/a"),
            lambda: _content(filesystem, "to-a"),
            lambda: filesystem.create("to-d/b", [], 0o644),
            lambda: filesystem.remove("to-d/a"),
            lambda: filesystem.rename("to-d/a", "out"),
            lambda: filesystem.chmod("to-a", 0o600),
        )
        for call in calls:
            with _fails(*_NOT_FOLLOWED):
                call()
        filesystem.remove("to-d")
        assert list(filesystem.scan("d")) == ["a"]

    def test_a_path_cannot_climb(self, filesystem: FileSystem) -> None:
        filesystem.mkdir("d", 0o755)
        for path in ("..", "d/../..", "/"):
            with _fails(errno.EINVAL, errno.ENOENT):
                filesystem.scan(path)

    def test_a_rename_carries_the_entry_itself(self, filesystem: FileSystem) -> None:
        filesystem.mkdir("d", 0o755)
        filesystem.mkdir("e", 0o755)
        filesystem.create("d/a", [b"A"], 0o644)
        identity, inode = filesystem.identify("d"), filesystem.stat("d").inode
        filesystem.rename("d", "e/moved")
        assert (filesystem.identify("e/moved"), filesystem.stat("e/moved").inode) == (identity, inode)
        assert filesystem.identify("e") != identity
        assert _content(filesystem, "e/moved/a") == b"A"
        assert list(filesystem.scan(".")) == ["e"]

    def test_an_exchange_swaps_or_is_refused_whole(self, filesystem: FileSystem) -> None:
        filesystem.create("a", [b"A"], 0o644)
        filesystem.create("b", [b"B"], 0o644)
        try:
            filesystem.exchange("a", "b")
            expected = b"B", b"A"
        except OSError as error:
            assert error.errno == errno.ENOTSUP
            expected = b"A", b"B"
        assert (_content(filesystem, "a"), _content(filesystem, "b")) == expected

    def test_only_an_empty_directory_is_removed(self, filesystem: FileSystem) -> None:
        filesystem.mkdir("d", 0o755)
        filesystem.create("d/a", [], 0o644)
        with _fails(errno.ENOTEMPTY, errno.EEXIST):
            filesystem.remove("d")
        filesystem.remove("d/a")
        filesystem.remove("d")
        assert filesystem.scan(".") == {}

    def test_hard_links_share_a_file(self, filesystem: FileSystem) -> None:
        filesystem.create("a", [b"A"], 0o644)
        filesystem.hardlink("b", "a")
        filesystem.chmod("b", 0o600)
        assert (filesystem.stat("a").links, stat.S_IMODE(filesystem.stat("a").mode)) == (2, 0o600)
        filesystem.remove("a")
        assert _content(filesystem, "b") == b"A"

    def test_a_write_is_later_than_the_settled_time(self, filesystem: FileSystem) -> None:
        settled = filesystem.settled_ns()
        filesystem.create("a", [b"A"], 0o644)
        assert filesystem.stat("a").ctime_ns > settled

    def test_a_workspace_on_it_can_undo(self, filesystem: FileSystem) -> None:
        filesystem.mkdir("d", 0o755)
        filesystem.create("d/a", [b"A"], 0o755)
        with Workspace(filesystem, store=":memory:") as workspace:
            with workspace.record():
                filesystem.remove("d/a")
                filesystem.create("d/a", [b"B"], 0o644)
                filesystem.symlink("link", "d")
            assert workspace.undo().paths == ["d/a", "link"]
        assert (list(filesystem.scan(".")), list(filesystem.scan("d"))) == (["d"], ["a"])
        assert (_content(filesystem, "d/a"), stat.S_IMODE(filesystem.stat("d/a").mode)) == (b"A", 0o755)
