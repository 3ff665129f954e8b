"""For deepagents: a backend, whose `/` is the root."""

import base64
import functools
import itertools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from treehold import Info, Kind, Transaction, TreeholdError, Workspace
from treehold.integrations import _needing
from treehold.tools import Toolbox

with _needing("deepagents"):
    from deepagents.backends import protocol
    from deepagents.backends.utils import check_empty_content, slice_read_response

P = ParamSpec("P")
T = TypeVar("T")
_TRANSFER_ERRORS = {
    "not_found": "file_not_found",
    "is_a_directory": "is_directory",
    "permission_denied": "permission_denied",
}


def _failing_as(result: Callable[..., T]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Errors are returned, not raised."""

    def decorate(method: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(method)
        def guarded(*arguments: P.args, **keywords: P.kwargs) -> T:
            try:
                return method(*arguments, **keywords)
            except TreeholdError as error:
                return result(error=f"Error: {Toolbox.explain(error)}")

        return guarded

    return decorate


class TreeholdBackend(protocol.BackendProtocol):
    def __init__(self, files: Workspace | Transaction, /, *, author: str | None = None) -> None:
        self._files = Toolbox(files, author=author).files()

    @_failing_as(protocol.LsResult)
    def ls(self, path: str) -> protocol.LsResult:
        return protocol.LsResult(entries=list(map(_file_info, self._files.list(_inner(path)))))

    @_failing_as(protocol.ReadResult)
    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        content = self._files.read(_inner(file_path))
        if content.text is None:
            return protocol.ReadResult(
                file_data={"content": base64.b64encode(content.data).decode(), "encoding": "base64"}
            )
        if remark := check_empty_content(content.text):
            return protocol.ReadResult(file_data={"content": remark, "encoding": "utf-8"})
        return slice_read_response(
            {"content": content.text.replace("\r\n", "\n"), "encoding": "utf-8"}, offset, limit
        )

    @_failing_as(protocol.GrepResult)
    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> protocol.GrepResult:
        page = self._files.search(pattern, root=_inner(path), include=glob and _anywhere(glob), limit=None)
        lines = [
            next(group) for _, group in itertools.groupby(page, lambda each: (each.path, each.line_number))
        ]
        matches = [
            protocol.GrepMatch(path="/" + each.path, line=each.line_number, text=each.line) for each in lines
        ]
        return protocol.GrepResult(
            matches=matches[:max_count], truncated=len(matches[:max_count]) < len(matches)
        )

    @_failing_as(protocol.GlobResult)
    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        page = self._files.glob(_anywhere(pattern), root=_inner(path), kind=Kind.FILE)
        matches = [protocol.FileInfo(path="/" + each, is_dir=False) for each in page]
        reason: protocol.GlobTruncationReason | None = "unreadable" if page.incomplete else None
        return protocol.GlobResult(matches=matches, truncated=bool(reason), truncation_reason=reason)

    @_failing_as(protocol.WriteResult)
    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        self._files.write_text(_inner(file_path), content)
        return protocol.WriteResult(path=file_path)

    @_failing_as(protocol.EditResult)
    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        path = _inner(file_path)
        count = self._files.read_text(path).replace("\r\n", "\n").count(old_string) if replace_all else 1
        self._files.replace(path, old_string, new_string, all=replace_all)
        return protocol.EditResult(path=file_path, occurrences=max(count, 1))

    @_failing_as(protocol.DeleteResult)
    def delete(self, file_path: str) -> protocol.DeleteResult:
        self._files.remove(_inner(file_path), recursive=True)
        return protocol.DeleteResult(path=file_path)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        return [
            protocol.FileUploadResponse(
                path, _attempt(functools.partial(self._files.write_bytes, _inner(path), data))[1]
            )
            for path, data in files
        ]

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        return [
            protocol.FileDownloadResponse(
                path, *_attempt(functools.partial(self._files.read_bytes, _inner(path)))
            )
            for path in paths
        ]


def _attempt(work: Callable[[], T]) -> tuple[T | None, str | None]:
    try:
        return work(), None
    except TreeholdError as error:
        return None, _TRANSFER_ERRORS.get(error.code, error.code)


def _inner(path: str | None) -> str:
    return (path or "").lstrip("/") or "."


def _anywhere(pattern: str) -> str:
    return pattern if "/" in pattern else f"**/{pattern}"


def _file_info(info: Info) -> protocol.FileInfo:
    is_dir = info.kind is Kind.DIRECTORY
    return {"path": f"/{info.path}" + "/" * is_dir, "is_dir": is_dir, "size": info.size}
