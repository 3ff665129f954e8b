"""The optional abilities of a backend are found however the backend provides them."""

import stat
import types

import pytest

from treehold import FileSystem, LocalFileSystem, MemoryFileSystem, ReadOnlyFileSystem, Workspace
from treehold._fs import capabilities

from support.trees import make

REQUIRED_METHODS = [name for name in vars(FileSystem) if not name.startswith("_")]


def with_instance_attributes(**optional_members):
    """Return a backend in memory that has these optional members and no others."""
    inner = MemoryFileSystem()
    required = {name: getattr(inner, name) for name in REQUIRED_METHODS}
    return types.SimpleNamespace(**required, **optional_members)


def with_getattr(**optional_members):
    """Return a backend in memory that provides these optional members only through `__getattr__`."""

    class Dynamic(types.SimpleNamespace):
        def __getattr__(self, name):
            if name not in optional_members:
                raise AttributeError(name)
            return optional_members[name]

    return Dynamic(**vars(with_instance_attributes()))


each_kind_of_member = pytest.mark.parametrize("backend_with", [with_instance_attributes, with_getattr])


@each_kind_of_member
def test_optional_members_are_found(backend_with):
    other = MemoryFileSystem()
    backend = backend_with(
        names=lambda path: {"listed": True},
        host_roots=("/somewhere",),
        backend_at=lambda path: (other, f"inner/{path}"),
        open_feed=other.open_feed,
    )
    assert capabilities.list_names(backend, ".") == {"listed": True}
    assert capabilities.host_roots(backend) == ("/somewhere",)
    assert capabilities.backend_at(backend, "a") == (other, "inner/a")
    assert capabilities.is_watchable(backend)


@each_kind_of_member
def test_a_workspace_starts_the_feed_of_a_backend(backend_with):
    backend = backend_with(open_feed=MemoryFileSystem().open_feed)
    with Workspace(backend, store=":memory:", watch="always") as ws:
        ws.checkpoint()
        assert ws.status().mounts[0].walks_because is None


@each_kind_of_member
def test_a_read_only_view_passes_optional_members_on(backend_with):
    view = ReadOnlyFileSystem(backend_with(names=lambda path: {"listed": True}, host_roots=("/somewhere",)))
    assert view.names(".") == {"listed": True}
    assert view.host_roots == ("/somewhere",)
    assert not hasattr(view, "open_feed")


def test_a_backend_without_optional_members_gets_the_fallbacks():
    backend = with_instance_attributes()
    backend.mkdir("d", 0o755)
    backend.create("a", [], 0o644)
    with capabilities.working_in(backend, "."):
        assert capabilities.list_names(backend, ".") == {"d": True, "a": False}
    assert capabilities.list_kinds(backend, ".") == {"d": stat.S_IFDIR, "a": stat.S_IFREG}
    assert capabilities.backend_at(backend, "a") == (backend, "a")
    assert capabilities.host_roots(backend) == ()
    assert capabilities.born_ns(backend, "a") == 0
    assert not capabilities.dictates_modes(backend, "a")
    assert not capabilities.is_watchable(backend)


def test_the_local_backend_has_the_private_abilities(root):
    make(root, {"a": b"1"})
    local = LocalFileSystem(root)
    view = ReadOnlyFileSystem(local)
    assert capabilities.lists_kinds(local)
    for backend in (local, view):
        assert capabilities.keeps_directories_open(backend)
        assert capabilities.is_on_disk(backend)
    assert capabilities.born_ns(view, "a") == capabilities.born_ns(local, "a")
    assert capabilities.dictates_modes(view, "a") == capabilities.dictates_modes(local, "a")
