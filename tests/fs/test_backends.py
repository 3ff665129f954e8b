"""Every backend passes the conformance suite, and the local one never leaves its root."""

import functools
import os
import subprocess
import sys
import types

import pytest

from treehold import (
    LocalFileSystem,
    MemoryFileSystem,
    OverlayFileSystem,
    ReadOnlyFileSystem,
    TreeholdError,
    Workspace,
    user_directory,
)
from treehold._fs.mounted import MountedFileSystem
from treehold._paths.layout import Layout
from treehold.testing import FileSystemConformance

from support.containers import in_image
from support.filesystems import MUTATING, Watched, once
from support.trees import Link, contents, make, snapshot


class TestMemory(FileSystemConformance):
    @pytest.fixture
    def filesystem(self):
        return MemoryFileSystem()


class TestLocal(FileSystemConformance):
    @pytest.fixture
    def filesystem(self, root):
        return LocalFileSystem(root)


class TestLocalOnOverlayfs(FileSystemConformance):
    """The root is a directory of the lower layer, which the first write copies up."""

    @pytest.fixture(params=[None, "size=4m"], ids=["one-filesystem", "two-filesystems"])
    def filesystem(self, root, request):
        (root / "project").mkdir()
        with in_image(root, upper_tmpfs=request.param):
            yield LocalFileSystem(root / "project")


class TestOverlay(FileSystemConformance):
    @pytest.fixture
    def filesystem(self, root):
        yield OverlayFileSystem(LocalFileSystem(root))
        assert not os.listdir(root)


class TestMounted(FileSystemConformance):
    @pytest.fixture
    def filesystem(self, root):
        return MountedFileSystem(Layout(), {".": LocalFileSystem(root)})


class TestReadOnly(FileSystemConformance):
    """Every read goes through the wrapper. Every write is refused by it, and then made behind it."""

    @pytest.fixture
    def filesystem(self, root):
        inner = LocalFileSystem(root)
        wrapper = ReadOnlyFileSystem(inner)

        def refuse_then_write(name, *arguments):
            with pytest.raises(OSError, match="Read-only"):
                getattr(wrapper, name)(*arguments)
            getattr(inner, name)(*arguments)

        members = {name: getattr(wrapper, name) for name in dir(wrapper) if not name.startswith("_")}
        for name in set(MUTATING) - {"sync"}:
            members[name] = functools.partial(refuse_then_write, name)
        members["may_write"] = lambda path: not wrapper.may_write(path)
        return types.SimpleNamespace(**members)


class TestUserDirectories(FileSystemConformance):
    @pytest.fixture(params=["data", "cache", "documents", "temporary"])
    def filesystem(self, request, tmp_path, monkeypatch):
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
        directory = user_directory(request.param, "my-agent")
        assert directory.is_relative_to(tmp_path)
        Workspace.open(directory).close()
        return LocalFileSystem(directory)


def test_the_suite_fails_a_backend_whose_rename_replaces(root):
    class Careless(LocalFileSystem):
        def rename(self, source, destination):
            os.rename(root / source, root / destination)

    with pytest.raises(AssertionError, match="EEXIST"):
        FileSystemConformance().test_nothing_is_made_over_something(Careless(root))


@pytest.mark.parametrize("call", ["create", "exchange"])
def test_a_directory_swapped_for_a_link_does_not_lead_a_write_outside(root, tmp_path, call):
    make(tmp_path, {"root/d/a": b"old", "outside/a": b"new"})
    filesystem = Watched(root)
    outside = snapshot(tmp_path / "outside")
    with Workspace(filesystem) as ws:
        checkpoint = ws.checkpoint()
        make(root, {"d/a": b"new"})

        def swap():
            (root / "d").rename(root / "aside")
            (root / "d").symlink_to(tmp_path / "outside")

        filesystem.before = once(lambda name, *_: name == call, swap)
        try:
            ws.restore(checkpoint)
        except TreeholdError as error:
            assert error.code in ("conflict", "not_a_directory")
    assert snapshot(tmp_path / "outside") == outside


def test_outward_links_are_kept_as_links_and_never_gone_through(root, tmp_path, ws):
    make(tmp_path, {"outside/secret": b"s"})
    make(root, {"relative": Link("../outside"), "absolute": Link(str(tmp_path / "outside/secret"))})
    before = snapshot(root)
    checkpoint = ws.checkpoint()
    for at in (None, checkpoint):
        assert [entry.kind for entry in ws.list(at=at)] == ["symlink", "symlink"]
        for path in ("relative/secret", "absolute"):
            with pytest.raises(TreeholdError) as caught:
                ws.read_bytes(path, at=at)
            assert caught.value.code == "invalid_path"
            assert caught.value.path == path
    (root / "relative").unlink()
    ws.restore(checkpoint)
    assert snapshot(root) == before
    assert contents(tmp_path / "outside") == {"secret": b"s"}


def test_no_link_is_followed_at_any_depth(root, tmp_path):
    make(
        tmp_path,
        {
            "root/a/b/c/real/d/f": b"1",
            "root/a/b/c/in": Link("real"),
            "root/a/b/c/out": Link(str(root / "a/b/c/real")),
        },
    )
    filesystem = LocalFileSystem(root)
    assert filesystem.read("a/b/c/real/d/f", 0, 9) == b"1"
    for path in ("a/b/c/in/d/f", "a/b/c/out/d/f", "a/b/c/in/d"):
        with pytest.raises(NotADirectoryError):
            filesystem.stat(path)


def test_forty_links_are_followed_and_no_more(root, ws):
    make(root, {"0": b"end", **{str(n): Link(str(n - 1)) for n in range(1, 42)}})
    assert ws.read_bytes("40") == b"end"
    with pytest.raises(TreeholdError) as caught:
        ws.read_bytes("41")
    assert caught.value.code == "symlink_loop"


def test_a_walk_leaks_no_descriptor(root, ws):
    make(root, {f"d{n}/e/f": b"x" for n in range(20)})
    ws.checkpoint()
    before = len(os.listdir("/dev/fd"))
    ws.checkpoint()
    assert len(os.listdir("/dev/fd")) <= before


def test_without_posix_modules_the_package_imports_and_points_to_wsl():
    code = """
import sys, click, msgspec, blake3, sqlite3, zstandard, json, pathlib, shutil, concurrent.futures.thread
sys.platform = "win32"
sys.modules["fcntl"] = None
import treehold
treehold.Workspace().checkpoint()
treehold.Workspace.open(".")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "WSL" in done.stderr
