"""For fsspec: a filesystem, whose `/` is the root. Each change is a step."""

import io
from typing import Any

from treehold import ABSENT, Edit, Info, Kind, Transaction, Workspace
from treehold.integrations import _needing
from treehold.integrations._files import leads_to_directory

with _needing("fsspec"):
    from fsspec import AbstractFileSystem


class TreeholdFileSystem(AbstractFileSystem):  # type: ignore[misc]
    protocol = "treehold"
    root_marker = "/"
    cachable = False

    def __init__(self, files: Workspace | Transaction, **options: Any) -> None:
        super().__init__(**options)
        self._files = files

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        stripped = super()._strip_protocol(path)
        return stripped if isinstance(stripped, list) else "/" + stripped.lstrip("/")

    def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
        own = self.info(path)
        entries = (
            list(map(self._describe, self._files.list(self._inner(path))))
            if own["type"] == "directory"
            else [own]
        )
        return entries if detail else [each["name"] for each in entries]

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        try:
            described = self._describe(info := self._files.info(self._inner(path)))
        except NotADirectoryError as error:
            raise FileNotFoundError(path) from error
        if info.kind is Kind.SYMLINK:
            described["type"] = "directory" if leads_to_directory(self._files, info.path) else "file"
        return described

    def mkdir(self, path: str, create_parents: bool = True, **options: Any) -> None:
        if not create_parents:
            self.info(self._parent(path))
        self._files.mkdir(self._inner(path), expect=ABSENT)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        self._files.mkdir(self._inner(path), expect=None if exist_ok else ABSENT)

    def rmdir(self, path: str) -> None:
        self._files.list(self._inner(path), max_entries=1)
        self._files.remove(self._inner(path))

    def rm_file(self, path: str) -> None:
        self._files.remove(self._inner(path))

    def rm(self, path: str | list[str], recursive: bool = False, maxdepth: int | None = None) -> None:
        paths = self.expand_path(path, recursive=recursive and maxdepth is not None, maxdepth=maxdepth)
        self._files.apply(
            [
                Edit.remove(self._inner(each), recursive=recursive and maxdepth is None)
                for each in reversed(paths)
            ]
        )

    def cp_file(self, path1: str, path2: str, **options: Any) -> None:
        if self.isdir(path1):
            self._files.mkdir(self._inner(path2))
        else:
            self._files.copy(self._inner(path1), self._inner(path2), overwrite=True)

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **options: Any) -> bytes:
        return self._files.read_bytes(self._inner(path))[start:end]

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **options: Any) -> None:
        self._files.write_bytes(self._inner(path), value, expect=ABSENT if mode == "create" else None)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> io.BytesIO:
        if mode == "rb":
            return _Reader(self.cat_file(path))
        if mode not in ("wb", "xb", "ab"):
            raise ValueError(f"a file cannot be opened as {mode!r}.")
        if mode == "xb" and self.exists(path):
            raise FileExistsError(path)
        return _Writer(self._files, self._inner(path), mode, autocommit=options.get("autocommit", True))

    def _inner(self, path: str) -> str:
        return str(self._strip_protocol(path)).lstrip("/") or "."

    @staticmethod
    def _describe(info: Info) -> dict[str, Any]:
        kind = {Kind.FILE: "file", Kind.DIRECTORY: "directory", Kind.SYMLINK: "link"}.get(info.kind, "other")
        name = "/" if info.path == "." else f"/{info.path}"
        return {
            "name": name,
            "size": info.size,
            "type": kind,
            "mode": info.mode,
            "islink": info.kind is Kind.SYMLINK,
        }


class _Reader(io.BytesIO):
    @property
    def size(self) -> int:
        return len(self.getvalue())


class _Writer(io.BytesIO):
    """It is written whole when it is closed, unless its block has failed."""

    def __init__(self, files: Workspace | Transaction, path: str, mode: str, *, autocommit: bool) -> None:
        super().__init__()
        self._write = files.append_bytes if mode == "ab" else files.write_bytes
        self._path, self._expect, self._autocommit = path, ABSENT if mode == "xb" else None, autocommit
        self._data = b""

    def close(self) -> None:
        if not self.closed:
            self._data = self.getvalue()
            super().close()
            if self._autocommit:
                self.commit()

    def commit(self) -> None:
        self._write(self._path, self._data, expect=self._expect)

    def discard(self) -> None:
        self._autocommit = False

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        self._autocommit &= kind is None
        self.close()
