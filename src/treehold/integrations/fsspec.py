"""For fsspec: a filesystem, whose `/` is the root. Each change is a step."""

import contextlib
import io
import posixpath
import warnings
from typing import Any

from treehold import ABSENT, Edit, Info, Kind, TreeholdError
from treehold.integrations import _needing
from treehold.integrations._files import Files, followed

with _needing("fsspec"):
    import fsspec

__all__ = ["TreeholdFileSystem"]
_BLOCK, _LARGE = 1 << 18, 1 << 20
_TYPES = {Kind.FILE: "file", Kind.DIRECTORY: "directory", Kind.SYMLINK: "link"}


class _OneStep(fsspec.transaction.Transaction):  # type: ignore[misc]
    def complete(self, commit: bool = True) -> None:
        files, edits = self.fs._files, [edit for each in self.files for edit in each.edits()]
        super().complete(commit=False)
        if commit and edits:
            files.apply(edits)


class TreeholdFileSystem(fsspec.AbstractFileSystem):  # type: ignore[misc]
    protocol = "treehold"
    root_marker = "/"
    cachable = False
    transaction_type = _OneStep

    def __init__(self, files: Files, **options: Any) -> None:
        super().__init__(**options)
        self._files = files

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        stripped = super()._strip_protocol(path)
        if isinstance(stripped, list):
            return stripped
        inner = posixpath.normpath(stripped.lstrip("/"))
        return "/" if inner == "." else f"/{inner}"

    def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
        entries = [self.info(path)]
        if entries[0]["type"] == "directory":
            entries = list(map(_described, self._files.list(self._inner(path))))
        return entries if detail else [each["name"] for each in entries]

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        own = self._entry(self._inner(path))
        if own.kind is not Kind.SYMLINK:
            return _described(own)
        return _described(self._entry(followed(self._files, own.path))) | {
            "name": f"/{own.path}",
            "islink": True,
        }

    def mkdir(self, path: str, create_parents: bool = True, **options: Any) -> None:
        if not create_parents:
            self.info(self._parent(path))
        self._files.mkdir(self._inner(path), expect=ABSENT)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        if not (exist_ok and self.isdir(path)):
            self._files.mkdir(self._inner(path), expect=None if exist_ok else ABSENT)

    def rmdir(self, path: str) -> None:
        self._files.list(self._inner(path), max_entries=1)  # It raises for a file.
        self._files.remove(self._inner(path))

    def rm_file(self, path: str) -> None:
        self._files.remove(self._inner(path))

    def rm(self, path: str | list[str], recursive: bool = False, maxdepth: int | None = None) -> None:
        inner_first = sorted(set(self._named(path, maxdepth)), reverse=True)
        self._files.apply([Edit.remove(each, recursive=recursive) for each in inner_first])

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any
    ) -> None:
        """By renaming. The inherited one copies and then removes, even what it has not copied."""
        sources = self._named(path1, maxdepth)
        is_several = isinstance(path1, list) or sources != [self._inner(path1)]
        if path1 == path2:
            return
        if isinstance(path2, list):
            targets = list(map(self._inner, path2))
        elif is_several or str(path2).endswith("/") or self.isdir(path2):
            targets = [self._inner(f"{path2}/{posixpath.basename(each)}") for each in sources]
        else:
            targets = [self._inner(path2)]
        if not len(set(targets)) == len(targets) == len(sources):
            raise ValueError("each source needs a destination of its own.")
        moving = set(sources)
        self._files.apply(
            Edit.move(source, target, overwrite=target not in moving and self.isfile(target))
            for source, target in zip(sources, targets, strict=True)
            if source != target
        )

    def cp_file(self, path1: str, path2: str, **options: Any) -> None:
        if self.isdir(path1):
            self.makedirs(path2, exist_ok=True)
        else:
            source = followed(self._files, self._inner(path1))
            self._files.copy(source, self._inner(path2), overwrite=not self.isdir(path2))

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **options: Any) -> bytes:
        if min(start := start or 0, end or 0) < 0:
            start, end, _ = slice(start, end).indices(self.size(path))
        length = None if end is None else max(end - start, 0)
        return self._files.read_bytes(self._inner(path), offset=start, length=length)

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **options: Any) -> None:
        with self.open(path, "xb" if mode == "create" else "wb") as file:
            file.write(value)

    def open(
        self,
        path: str,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: Any = None,
        compression: str | None = None,
        **options: Any,
    ) -> Any:
        """The inherited wrappers for text and compression would hide from a writer how its block ended."""
        if "r" in mode:
            return super().open(path, mode, block_size, cache_options, compression, **options)
        text = {key: options.pop(key, None) for key in ("encoding", "errors", "newline")}
        codec = fsspec.core.get_compression(self._strip_protocol(path), compression)
        file = super().open(path, mode.replace("t", "").replace("b", "") + "b", codec=codec, **options)
        return file if "b" in mode else _TextWriter(file, write_through=True, **text)

    def _open(self, path: str, mode: str = "rb", block_size: int | None = None, **options: Any) -> Any:
        if mode == "rb":
            self.cat_file(path, 0, 0)  # What cannot be read fails here, as it does on a disk.
            return super()._open(path, mode, block_size or _BLOCK, **options)
        if mode not in ("wb", "xb", "ab"):
            raise ValueError(f"a file cannot be opened as {mode!r}.")
        if mode == "xb" and self.exists(path):
            raise FileExistsError(path)
        return _Writer(self._files, self._inner(path), mode, options["codec"], options["autocommit"])

    def _inner(self, path: str) -> str:
        return str(self._strip_protocol(path)).lstrip("/") or "."

    def _named(self, paths: Any, maxdepth: int | None) -> list[str]:
        """A name that exists, such as `[id].tsx`, is not taken for a pattern."""
        if maxdepth is not None:
            raise ValueError("a directory is moved or removed whole: maxdepth is not supported.")
        return [
            self._inner(each)
            for path in (paths if isinstance(paths, list) else [paths])
            for each in ([path] if self.exists(path) else self.expand_path(path))
        ]

    def _entry(self, path: str) -> Info:
        """`info` reads all of a file, for its version. A listing reads none, but costs more than a small file."""
        with contextlib.suppress(TreeholdError, StopIteration):
            if self._files.read_bytes(path, offset=_LARGE, length=1):
                return next(
                    each for each in self._files.list(posixpath.dirname(path) or ".") if each.path == path
                )
        try:
            return self._files.info(path)
        except NotADirectoryError as error:
            raise FileNotFoundError(path) from error


def _described(info: Info) -> dict[str, Any]:
    return {
        "name": "/" if info.path == "." else f"/{info.path}",
        "size": info.size,
        "type": _TYPES.get(info.kind, "other"),
        "mode": info.mode,
        "islink": info.kind is Kind.SYMLINK,
    }


class _Writer(io.BytesIO):
    """It is written whole when it is closed: not if its block fails, and never by the garbage collector."""

    def __init__(self, files: Files, path: str, mode: str, codec: str | None, autocommit: bool) -> None:
        super().__init__()
        self._mode, self._files, self._path = mode, files, path
        self._codec, self._autocommit = codec, autocommit
        self._data: bytes | None = b""
        """What it held when it was closed. None once it has been written or given up."""

    @property
    def mode(self) -> str:
        return self._mode

    def edits(self) -> list[Edit]:
        if self._data is None:
            return []
        data = _compressed(self._data if self.closed else self.getvalue(), self._codec)
        make = Edit.append_bytes if self._mode == "ab" else Edit.write_bytes
        return [make(self._path, data, expect=ABSENT if self._mode == "xb" else None)]

    def commit(self) -> None:
        edits = self.edits()
        self.discard()
        if edits:
            self._files.apply(edits)

    def discard(self) -> None:
        self._data = None

    def close(self) -> None:
        if self.closed:
            return
        if self._data is not None:
            self._data = self.getvalue()
        super().close()
        if self._autocommit:
            self.commit()

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind is not None:
            self.discard()
        self.close()

    def __del__(self) -> None:
        if self._autocommit and self._data is not None:
            self.discard()
            warnings.warn(
                f"{self._path} was never closed, so it was not written.", RuntimeWarning, stacklevel=1
            )


class _TextWriter(io.TextIOWrapper):
    buffer: _Writer

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind is not None:
            self.buffer.discard()
        self.close()

    def __del__(self) -> None:
        """The inherited one would close the file beneath it."""


def _compressed(data: bytes, codec: str | None) -> bytes:
    if codec is None:
        return data
    sink = _Sink()
    with fsspec.compression.compr[codec](sink, mode="w") as file:
        file.write(data)
    return sink.getvalue()


class _Sink(io.BytesIO):
    def close(self) -> None:
        """Some codecs close what they write to."""
