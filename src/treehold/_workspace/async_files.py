"""The awaited twins of the methods that a workspace and a transaction both have."""

import copy
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from treehold._search.query import Searching
from treehold._threads import in_thread
from treehold._workspace.editing import Editing
from treehold._workspace.handle import Handle
from treehold._workspace.read import Reading

P = ParamSpec("P")
H = TypeVar("H", bound=Handle)
S = TypeVar("S")
T = TypeVar("T")


def awaited(
    method: Callable[Concatenate[Any, P], T],
) -> "Callable[Concatenate[AsyncTwin[Any], P], Coroutine[Any, Any, T]]":
    async def twin(self: "AsyncTwin[Any]", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await in_thread(lambda: method(self._twin, *arguments, **keywords))

    functools.update_wrapper(twin, method)
    return twin


class AsyncTwin(Generic[S]):
    _twin: S


class AsyncFiles(AsyncTwin[H]):
    @functools.wraps(Handle.acting)
    def acting(self, **options: Any) -> Self:
        other = copy.copy(self)
        other._twin = self._twin.acting(**options)
        return other

    read = awaited(Reading.read)
    read_bytes = awaited(Reading.read_bytes)
    read_text = awaited(Reading.read_text)
    read_json = awaited(Reading.read_json)
    read_link = awaited(Reading.read_link)
    exists = awaited(Reading.exists)
    info = awaited(Reading.info)
    list = awaited(Reading.list)
    tree = awaited(Reading.tree)
    glob = awaited(Searching.glob)
    search = awaited(Searching.search)
    write_text = awaited(Editing.write_text)
    write_bytes = awaited(Editing.write_bytes)
    write_json = awaited(Editing.write_json)
    append_text = awaited(Editing.append_text)
    append_bytes = awaited(Editing.append_bytes)
    replace = awaited(Editing.replace)
    insert = awaited(Editing.insert)
    replace_across = awaited(Editing.replace_across)
    patch = awaited(Editing.patch)
    mkdir = awaited(Editing.mkdir)
    remove = awaited(Editing.remove)
    copy = awaited(Editing.copy)
    move = awaited(Editing.move)
    symlink = awaited(Editing.symlink)
    hardlink = awaited(Editing.hardlink)
    chmod = awaited(Editing.chmod)
    import_archive = awaited(Editing.import_archive)
    apply = awaited(Editing.apply)
    preview = awaited(Editing.preview)
    archive = awaited(Editing.archive)
