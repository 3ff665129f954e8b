"""For deepagents: a backend, whose `/` is the root."""

import base64
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

from treehold import Info, Kind, Page, Reason, TreeholdError
from treehold.integrations import _needing
from treehold.integrations._files import Files, followed
from treehold.tools import Toolbox

with _needing("deepagents"):
    from deepagents.backends import protocol, utils

__all__ = ["TreeholdBackend"]
P = ParamSpec("P")
T = TypeVar("T")
_TRANSFER_ERRORS = {"not_found": "file_not_found", "is_a_directory": "is_directory"}


def _failing_as(result: Callable[..., T]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Errors are returned, not raised."""

    def decorate(method: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(method)
        def guarded(*arguments: P.args, **keywords: P.kwargs) -> T:
            try:
                return method(*arguments, **keywords)
            except TreeholdError as error:
                return result(error=Toolbox.explain(error).replace("pass all=True", "pass replace_all=True"))

        return guarded

    return decorate


class TreeholdBackend(protocol.BackendProtocol):
    def __init__(self, toolbox: Toolbox, /) -> None:
        self._writing = toolbox.files
        self._reading = functools.partial(toolbox.files, only_reads=True)

    @_failing_as(protocol.LsResult)
    def ls(self, path: str) -> protocol.LsResult:
        files = self._reading()
        entries = [_file_info(files, each) for each in files.list(_inner(path))]
        return protocol.LsResult(entries=sorted(entries, key=lambda each: each["path"]))

    @_failing_as(protocol.ReadResult)
    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        # The middleware takes the content of such a name for Base64, whatever `encoding` says.
        if utils._get_backend_read_file_type(file_path) != "text":
            content = base64.b64encode(self._reading().read_bytes(_inner(file_path))).decode()
            return protocol.ReadResult(file_data={"content": content, "encoding": "base64"})
        text = self._reading().read_text(_inner(file_path))
        if remark := utils.check_empty_content(text):
            return protocol.ReadResult(file_data={"content": remark, "encoding": "utf-8"})
        return utils.slice_read_response({"content": text, "encoding": "utf-8"}, offset, limit)

    @_failing_as(protocol.GrepResult)
    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> protocol.GrepResult:
        limit = None if max_count is None else max(max_count + 1, 1000)
        include = _glob(glob) if glob else None
        lines = _lines(self._reading(), pattern, root=_inner(path), include=include, limit=limit)
        matches = list(itertools.islice(lines, max_count))
        return protocol.GrepResult(matches=matches, truncated=next(lines, None) is not None)

    @_failing_as(protocol.GlobResult)
    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        find = functools.partial(self._reading().glob, _glob(pattern), root=_inner(path), kind=Kind.FILE)
        if _names_ignored(page := find()):
            page = find(ignored=True)
        matches = [protocol.FileInfo(path="/" + each, is_dir=False) for each in page]
        reason: protocol.GlobTruncationReason | None = "unreadable" if page.incomplete else None
        return protocol.GlobResult(matches=matches, truncated=bool(reason), truncation_reason=reason)

    @_failing_as(protocol.WriteResult)
    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        self._writing().write_text(_inner(file_path), content)
        return protocol.WriteResult(path=file_path)

    @_failing_as(protocol.EditResult)
    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        files, path, count = self._writing(), _inner(file_path), 1
        if replace_all:
            count = files.read_text(path).replace("\r\n", "\n").count(old_string.replace("\r\n", "\n"))
        # The result has no room to tell the model of a match that was not exact.
        files.replace(path, old_string, new_string, all=replace_all, exact=True)
        return protocol.EditResult(path=file_path, occurrences=max(count, 1))

    @_failing_as(protocol.DeleteResult)
    def delete(self, file_path: str) -> protocol.DeleteResult:
        self._writing().remove(_inner(file_path), recursive=True)
        return protocol.DeleteResult(path=file_path)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        def upload(path: str, data: bytes) -> protocol.FileUploadResponse:
            _, error = _attempt(lambda: self._writing().write_bytes(_inner(path), data))
            return protocol.FileUploadResponse(path, error)

        return list(itertools.starmap(upload, files))

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        def download(path: str) -> protocol.FileDownloadResponse:
            data, error = _attempt(lambda: self._reading().read_bytes(_inner(path)))
            return protocol.FileDownloadResponse(path, data, error)

        return list(map(download, paths))


def _attempt(work: Callable[[], T]) -> tuple[T | None, str | None]:
    try:
        return work(), None
    except TreeholdError as error:
        return None, _TRANSFER_ERRORS.get(error.code, error.code)


def _lines(files: Files, pattern: str, **options: Any) -> Iterator[protocol.GrepMatch]:
    """A search gives each occurrence, and grep each line."""
    page, last = files.search(pattern, **options), None
    if _names_ignored(page):
        options["ignored"] = True
        page = files.search(pattern, **options)
    while True:
        for match in page:
            if (place := (match.path, match.line_number)) != last:
                yield {"path": f"/{match.path}", "line": match.line_number, "text": match.line}
            last = place
        if page.next_cursor is None:
            return
        page = files.search(pattern, cursor=page.next_cursor, **options)


def _names_ignored(page: Page[Any]) -> bool:
    """The model has no flag for ignored files, so spelling out their directory counts as one."""
    return any(each.reason is Reason.IGNORED for each in page.incomplete)


def _inner(path: str | None) -> str:
    return (path or "").lstrip("/") or "."


def _glob(pattern: str) -> str:
    """Without a slash it matches names at any depth."""
    return pattern.lstrip("/") if "/" in pattern else f"**/{pattern}"


def _file_info(files: Files, info: Info) -> protocol.FileInfo:
    real = files.info(followed(files, info.path)) if info.kind is Kind.SYMLINK else info
    is_dir = real.kind is Kind.DIRECTORY
    return {"path": f"/{info.path}" + "/" * is_dir, "is_dir": is_dir, "size": real.size}
