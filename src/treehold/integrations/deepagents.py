"""A backend for the file tools of deepagents."""

import base64
import functools
import itertools
import posixpath
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

from treehold import Info, Kind, Page, Reason, TreeholdError
from treehold.integrations import _requires_extra
from treehold.integrations._files import Files, target_info
from treehold.tools import Toolbox

with _requires_extra("deepagents"):
    from deepagents.backends import protocol, utils

__all__ = ["TreeholdBackend"]

P = ParamSpec("P")
T = TypeVar("T")

_TRANSFER_ERRORS = {"not_found": "file_not_found", "is_a_directory": "is_directory"}
"""The codes that deepagents has its own names for, in the response to an upload or a download."""
_MIN_SEARCH_PAGE = 1000
_IMAGE_SUFFIXES = {".gif", ".heic", ".heif", ".jpeg", ".jpg", ".png", ".webp"}
_VIDEO_SUFFIXES = {".3gpp", ".avi", ".flv", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}
_AUDIO_SUFFIXES = {".aac", ".aiff", ".flac", ".mp3", ".ogg", ".wav"}
_MEDIA_SUFFIXES = {*_IMAGE_SUFFIXES, *_VIDEO_SUFFIXES, *_AUDIO_SUFFIXES, ".pdf", ".ppt", ".pptx"}
"""deepagents takes the content of these for Base64, whatever `encoding` says. It has no public list of them."""


def _returning_errors_as(result_type: Callable[..., T]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a method return treehold's errors as `result_type(error=message)`, as deepagents expects."""

    def decorate(method: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(method)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return method(*args, **kwargs)
            except TreeholdError as error:
                message = Toolbox.explain(error).replace("pass all=True", "pass replace_all=True")
                return result_type(error=message)

        return wrapper

    return decorate


class TreeholdBackend(protocol.BackendProtocol):
    """A deepagents backend on a toolbox's files, under its author and rules.

    The path `/` is the workspace's root. Errors are returned in the results, and are not raised.
    """

    def __init__(self, toolbox: Toolbox, /) -> None:
        self._toolbox = toolbox

    @_returning_errors_as(protocol.LsResult)
    def ls(self, path: str) -> protocol.LsResult:
        """List a directory. A symlink is described as what it leads to."""
        files = self._files_to_read()
        entries = [_file_info(files, info) for info in files.list(_workspace_path(path))]
        return protocol.LsResult(entries=sorted(entries, key=lambda entry: entry["path"]))

    @_returning_errors_as(protocol.ReadResult)
    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        """Read `limit` lines of a text file after the first `offset`, or all of a media file as Base64."""
        path = _workspace_path(file_path)
        if posixpath.splitext(path)[1].lower() in _MEDIA_SUFFIXES:
            content = base64.b64encode(self._files_to_read().read_bytes(path)).decode()
            return protocol.ReadResult(file_data={"content": content, "encoding": "base64"})
        text = self._files_to_read().read_text(path)
        if empty_notice := utils.check_empty_content(text):
            return protocol.ReadResult(file_data={"content": empty_notice, "encoding": "utf-8"})
        return utils.slice_read_response({"content": text, "encoding": "utf-8"}, offset, limit)

    @_returning_errors_as(protocol.GrepResult)
    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> protocol.GrepResult:
        """Find the lines that hold some literal text. An ignored directory is searched only if it is named."""
        page_size = None if max_count is None else max(max_count + 1, _MIN_SEARCH_PAGE)
        include = _workspace_glob(glob) if glob else None
        lines = _matching_lines(
            self._files_to_read(), pattern, root=_workspace_path(path), include=include, limit=page_size
        )
        matches = list(itertools.islice(lines, max_count))
        has_more = next(lines, None) is not None
        return protocol.GrepResult(matches=matches, truncated=has_more)

    @_returning_errors_as(protocol.GlobResult)
    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        """Find files by a glob. One without a slash matches names at any depth."""
        find = functools.partial(
            self._files_to_read().glob, _workspace_glob(pattern), root=_workspace_path(path), kind=Kind.FILE
        )
        page = find()
        if _names_ignored_directory(page):
            page = find(ignored=True)
        matches = [protocol.FileInfo(path=f"/{found}", is_dir=False) for found in page]
        reason: protocol.GlobTruncationReason | None = "unreadable" if page.incomplete else None
        return protocol.GlobResult(matches=matches, truncated=reason is not None, truncation_reason=reason)

    @_returning_errors_as(protocol.WriteResult)
    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        """Create or overwrite a text file."""
        self._toolbox.files().write_text(_workspace_path(file_path), content)
        return protocol.WriteResult(path=file_path)

    @_returning_errors_as(protocol.EditResult)
    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        """Replace exact text in a file. It must occur once, unless `replace_all` is set."""
        files = self._toolbox.files()
        path = _workspace_path(file_path)
        occurrences = 1
        if replace_all:
            text = files.read_text(path).replace("\r\n", "\n")
            occurrences = max(text.count(old_string.replace("\r\n", "\n")), 1)
        # The result has no field in which to tell the model of a match that was not exact.
        files.replace(path, old_string, new_string, all=replace_all, exact=True)
        return protocol.EditResult(path=file_path, occurrences=occurrences)

    @_returning_errors_as(protocol.DeleteResult)
    def delete(self, file_path: str) -> protocol.DeleteResult:
        """Delete a file, or a directory with everything in it."""
        self._toolbox.files().remove(_workspace_path(file_path), recursive=True)
        return protocol.DeleteResult(path=file_path)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        """Write the bytes of several files. One that fails does not stop the rest."""
        return [self._upload(path, data) for path, data in files]

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        """Read the bytes of several files. One that fails does not stop the rest."""
        return [self._download(path) for path in paths]

    def _upload(self, path: str, data: bytes) -> protocol.FileUploadResponse:
        try:
            self._toolbox.files().write_bytes(_workspace_path(path), data)
        except TreeholdError as error:
            return protocol.FileUploadResponse(path, error=_transfer_error(error))
        return protocol.FileUploadResponse(path)

    def _download(self, path: str) -> protocol.FileDownloadResponse:
        try:
            data = self._files_to_read().read_bytes(_workspace_path(path))
        except TreeholdError as error:
            return protocol.FileDownloadResponse(path, error=_transfer_error(error))
        return protocol.FileDownloadResponse(path, data)

    def _files_to_read(self) -> Files:
        return self._toolbox.files(only_reads=True)


def _transfer_error(error: TreeholdError) -> str:
    return _TRANSFER_ERRORS.get(error.code, error.code)


def _matching_lines(files: Files, pattern: str, **options: Any) -> Iterator[protocol.GrepMatch]:
    """Yield each matching line once, from all the pages of a search, which has a match for each occurrence."""
    page = files.search(pattern, **options)
    if _names_ignored_directory(page):
        options["ignored"] = True
        page = files.search(pattern, **options)
    previous_line = None
    while True:
        for match in page:
            line = (match.path, match.line_number)
            if line != previous_line:
                yield {"path": f"/{match.path}", "line": match.line_number, "text": match.line}
            previous_line = line
        if page.next_cursor is None:
            return
        page = files.search(pattern, cursor=page.next_cursor, **options)


def _names_ignored_directory(page: Page[Any]) -> bool:
    """Return whether a query spelled out an ignored directory. The model has no other means to ask for one."""
    return any(gap.reason is Reason.IGNORED for gap in page.incomplete)


def _workspace_path(path: str | None) -> str:
    return (path or "").lstrip("/") or "."


def _workspace_glob(pattern: str) -> str:
    """Return treehold's form of a glob. In deepagents, one without a slash matches names at any depth."""
    return pattern.lstrip("/") if "/" in pattern else f"**/{pattern}"


def _file_info(files: Files, info: Info) -> protocol.FileInfo:
    target = target_info(files, info)
    is_directory = target.kind is Kind.DIRECTORY
    path = f"/{info.path}/" if is_directory else f"/{info.path}"
    return {"path": path, "is_dir": is_directory, "size": target.size}
