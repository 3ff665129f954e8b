"""The tests that every `FileSystem` backend must pass. They do not import pytest."""

import contextlib
import errno
import stat
from collections.abc import Callable, Iterator

from treehold import FileSystem, Workspace

_LINK_NOT_FOLLOWED = (errno.ELOOP, errno.ENOTDIR)
_WHOLE_FILE = 1 << 40


@contextlib.contextmanager
def _raises_errno(*numbers: int) -> Iterator[None]:
    """Assert that a `with` block raises an `OSError` with one of these error numbers."""
    wanted = " or ".join(errno.errorcode[number] for number in numbers)
    try:
        yield
    except OSError as error:
        assert error.errno in numbers, f"expected {wanted}, got {error!r}"
    else:
        raise AssertionError(f"expected {wanted}, but the call succeeded")


def _content(filesystem: FileSystem, path: str) -> bytes:
    return filesystem.read(path, 0, _WHOLE_FILE)


class FileSystemConformance:
    """A pytest suite that checks a backend against the contract of `FileSystem`.

    Subclass it under a name that starts with `Test`, and define a `filesystem` fixture that returns a new, empty
    backend.

    Example:
        ```python
        class TestMine(FileSystemConformance):
            @pytest.fixture
            def filesystem(self):
                return MyFileSystem()
        ```
    """

    def test_the_root_is_an_empty_directory_with_a_steady_identity(self, filesystem: FileSystem) -> None:
        """Check that the root starts empty, and keeps its identity when its entries change."""
        identity = filesystem.attach(None)
        assert stat.S_ISDIR(filesystem.stat(".").mode)
        assert filesystem.scan(".") == {}
        filesystem.create("a", [], 0o644)
        assert filesystem.attach(identity) == identity

    def test_a_file_has_the_bytes_and_the_mode_that_it_was_given(self, filesystem: FileSystem) -> None:
        """Check that `create` translates no bytes and applies no umask, and that the file is then closed."""
        filesystem.create("a", [b"\0\r\n", b"", b"\xff"], 0o666)
        filesystem.sync("a")
        filesystem.sync(".")
        assert _content(filesystem, "a") == b"\0\r\n\xff"
        assert filesystem.stat("a").mode == stat.S_IFREG | 0o666
        assert filesystem.stat("a").size == 4
        assert filesystem.may_write("a")
        assert not filesystem.is_being_written("a")

    def test_a_read_takes_a_range(self, filesystem: FileSystem) -> None:
        """Check `read` within a file, across its end, beyond its end, and for no bytes."""
        filesystem.create("a", [b"0123456789"], 0o644)
        assert filesystem.read("a", 2, 3) == b"234"
        assert filesystem.read("a", 8, 5) == b"89"
        assert filesystem.read("a", 10, 1) == b""
        assert filesystem.read("a", 99, 1) == b""
        assert filesystem.read("a", 0, 0) == b""

    def test_a_scan_agrees_with_stat(self, filesystem: FileSystem) -> None:
        """Check that `scan` gives the same metadata as `stat`, also for unusual names."""
        names = ["plain", ".dot", "with space", "new\nline", "-dash", "back\\slash", "日本"]
        filesystem.mkdir("d", 0o777)
        for name in names:
            filesystem.create(f"d/{name}", [name.encode()], 0o644)
        assert filesystem.scan("d") == {name: filesystem.stat(f"d/{name}") for name in names}
        assert filesystem.stat("d").mode == stat.S_IFDIR | 0o777

    def test_nothing_is_made_over_something(self, filesystem: FileSystem) -> None:
        """Check that `create`, `mkdir`, `symlink` and `rename` raise `EEXIST` and replace nothing."""
        filesystem.create("a", [b"A"], 0o644)
        filesystem.create("b", [b"B"], 0o644)
        filesystem.mkdir("d", 0o755)
        filesystem.symlink("broken", "nowhere")
        for taken in ("a", "d", "broken"):
            with _raises_errno(errno.EEXIST):
                filesystem.create(taken, [b"new"], 0o644)
            with _raises_errno(errno.EEXIST):
                filesystem.mkdir(taken, 0o755)
            with _raises_errno(errno.EEXIST):
                filesystem.symlink(taken, "b")
            with _raises_errno(errno.EEXIST):
                filesystem.rename("b", taken)
        assert sorted(filesystem.scan(".")) == ["a", "b", "broken", "d"]
        assert _content(filesystem, "a") == b"A"

    def test_errors_name_their_causes(self, filesystem: FileSystem) -> None:
        """Check the `errno` for a missing path, and for an entry of the wrong kind."""
        filesystem.create("a", [], 0o644)
        filesystem.mkdir("d", 0o755)
        for call in (filesystem.stat, filesystem.scan, filesystem.remove, filesystem.read_link):
            with _raises_errno(errno.ENOENT):
                call("missing")
            with _raises_errno(errno.ENOTDIR):
                call("a/inner")
        with _raises_errno(errno.ENOENT):
            filesystem.create("missing/a", [], 0o644)
        with _raises_errno(errno.ENOTDIR):
            filesystem.scan("a")
        with _raises_errno(errno.EISDIR):
            _content(filesystem, "d")
        with _raises_errno(errno.EINVAL):
            filesystem.read_link("a")

    def test_no_method_follows_a_link(self, filesystem: FileSystem) -> None:
        """Check that a symlink is followed neither in the middle of a path nor at its end."""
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
            with _raises_errno(*_LINK_NOT_FOLLOWED):
                call()
        filesystem.remove("to-d")
        assert list(filesystem.scan("d")) == ["a"]

    def test_a_path_cannot_climb(self, filesystem: FileSystem) -> None:
        """Check that `..` and absolute paths cannot reach outside the root."""
        filesystem.mkdir("d", 0o755)
        for path in ("..", "d/../..", "/"):
            with _raises_errno(errno.EINVAL, errno.ENOENT):
                filesystem.scan(path)

    def test_a_rename_carries_the_entry_itself(self, filesystem: FileSystem) -> None:
        """Check that a renamed directory keeps its identity, its inode number and its entries."""
        filesystem.mkdir("d", 0o755)
        filesystem.mkdir("e", 0o755)
        filesystem.create("d/a", [b"A"], 0o644)
        identity = filesystem.identify("d")
        inode = filesystem.stat("d").inode
        filesystem.rename("d", "e/moved")
        assert filesystem.identify("e/moved") == identity
        assert filesystem.stat("e/moved").inode == inode
        assert filesystem.identify("e") != identity
        assert _content(filesystem, "e/moved/a") == b"A"
        assert list(filesystem.scan(".")) == ["e"]

    def test_an_exchange_swaps_or_is_refused_whole(self, filesystem: FileSystem) -> None:
        """Check that `exchange` either swaps both entries, or raises `ENOTSUP` and changes neither."""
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
        """Check that `remove` refuses a directory until its entries are gone."""
        filesystem.mkdir("d", 0o755)
        filesystem.create("d/a", [], 0o644)
        with _raises_errno(errno.ENOTEMPTY, errno.EEXIST):
            filesystem.remove("d")
        filesystem.remove("d/a")
        filesystem.remove("d")
        assert filesystem.scan(".") == {}

    def test_hard_links_share_a_file(self, filesystem: FileSystem) -> None:
        """Check that two names share a mode and a link count, and that each outlives the other."""
        filesystem.create("a", [b"A"], 0o644)
        filesystem.hardlink("b", "a")
        filesystem.chmod("b", 0o600)
        assert filesystem.stat("a").links == 2
        assert stat.S_IMODE(filesystem.stat("a").mode) == 0o600
        filesystem.remove("a")
        assert _content(filesystem, "b") == b"A"

    def test_a_write_is_later_than_the_settled_time(self, filesystem: FileSystem) -> None:
        """Check that a new file's `ctime_ns` is later than what `settled_ns` returned before the write."""
        cutoff_ns = filesystem.settled_ns()
        filesystem.create("a", [b"A"], 0o644)
        assert filesystem.stat("a").ctime_ns > cutoff_ns

    def test_a_workspace_on_it_can_undo(self, filesystem: FileSystem) -> None:
        """Check the backend end to end, by recording changes in a `Workspace` and undoing them."""
        filesystem.mkdir("d", 0o755)
        filesystem.create("d/a", [b"A"], 0o755)
        with Workspace(filesystem, store=":memory:") as workspace:
            with workspace.record():
                filesystem.remove("d/a")
                filesystem.create("d/a", [b"B"], 0o644)
                filesystem.symlink("link", "d")
            assert workspace.undo().paths == ["d/a", "link"]
        assert list(filesystem.scan(".")) == ["d"]
        assert list(filesystem.scan("d")) == ["a"]
        assert _content(filesystem, "d/a") == b"A"
        assert stat.S_IMODE(filesystem.stat("d/a").mode) == 0o755
