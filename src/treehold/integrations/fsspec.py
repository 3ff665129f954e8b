"""An fsspec filesystem on a workspace or a draft."""

import contextlib
import io
import posixpath
import warnings
from typing import Any

from treehold import ABSENT, Edit, Info, Kind, TreeholdError
from treehold.integrations import _requires_extra
from treehold.integrations._files import Files, follow_link

with _requires_extra("fsspec"):
    import fsspec

__all__ = ["TreeholdFileSystem"]

_READ_BLOCK_SIZE = 1 << 18
_LARGE_FILE_SIZE = 1 << 20
_TYPES = {Kind.FILE: "file", Kind.DIRECTORY: "directory", Kind.SYMLINK: "link"}


class _OneStepTransaction(fsspec.transaction.Transaction):  # type: ignore[misc]
    """An fsspec transaction that writes all of its files as one step."""

    def complete(self, commit: bool = True) -> None:
        files = self.fs._files
        edits = [edit for writer in self.files for edit in writer.edits()]
        super().complete(commit=False)  # With `commit`, it would write each file as a step of its own.
        if commit and edits:
            files.apply(edits)


class TreeholdFileSystem(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """An fsspec filesystem whose `/` is the root of a workspace or a draft.

    Each change is a step that can be undone. The files that are written in a `with fs.transaction` block
    are one step together.

    Args:
        files: The workspace or the transaction.
        **options: Passed on to `fsspec.AbstractFileSystem`.
    """

    protocol = "treehold"
    """The scheme that a path may start with, as in `treehold://src/a.py`."""
    root_marker = "/"
    """The path of the root."""
    cachable = False
    """fsspec must not reuse instances, because each belongs to one open workspace."""
    transaction_type = _OneStepTransaction
    """The class of `fs.transaction`."""

    def __init__(self, files: Files, **options: Any) -> None:
        super().__init__(**options)
        self._files = files

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        """Return a path, or each of a list of paths, normalized and with a leading slash."""
        stripped = super()._strip_protocol(path)
        if isinstance(stripped, list):
            return stripped
        return _fsspec_path(posixpath.normpath(stripped.lstrip("/")))

    def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
        """Return the entries of a directory, or only their names without `detail`. A file lists itself."""
        entry = self.info(path)
        if entry["type"] == "directory":
            entries = [_details(info) for info in self._files.list(self._workspace_path(path))]
        else:
            entries = [entry]
        return entries if detail else [entry["name"] for entry in entries]

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        """Return a path's `name`, `size`, `type`, `mode` and `islink`. A symlink is followed."""
        info = self._stat(self._workspace_path(path))
        if info.kind is not Kind.SYMLINK:
            return _details(info)
        target = self._stat(follow_link(self._files, info.path))
        return _details(target) | {"name": f"/{info.path}", "islink": True}

    def mkdir(self, path: str, create_parents: bool = True, **options: Any) -> None:
        """Make a directory, which must not exist yet."""
        if not create_parents:
            self.info(self._parent(path))  # This raises if the parent is missing.
        self._files.mkdir(self._workspace_path(path), expect=ABSENT)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        """Make a directory and its missing parents."""
        if exist_ok and self.isdir(path):
            return
        self._files.mkdir(self._workspace_path(path), expect=None if exist_ok else ABSENT)

    def rmdir(self, path: str) -> None:
        """Remove an empty directory."""
        directory = self._workspace_path(path)
        self._files.list(directory, max_entries=1)  # This raises for a file.
        self._files.remove(directory)

    def rm_file(self, path: str) -> None:
        """Remove one file."""
        self._files.remove(self._workspace_path(path))

    def rm(self, path: str | list[str], recursive: bool = False, maxdepth: int | None = None) -> None:
        """Remove paths or the matches of globs, all as one step. `maxdepth` is not supported."""
        deepest_first = sorted(set(self._expand(path, maxdepth)), reverse=True)
        self._files.apply([Edit.remove(found, recursive=recursive) for found in deepest_first])

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any
    ) -> None:
        """Rename paths or the matches of globs, all as one step. `maxdepth` is not supported.

        A directory always moves whole. fsspec's own method copies and then removes, even what it has not
        copied.
        """
        sources = self._expand(path1, maxdepth)
        is_several = isinstance(path1, list) or sources != [self._workspace_path(path1)]
        if path1 == path2:
            return
        if isinstance(path2, list):
            destinations = [self._workspace_path(path) for path in path2]
        elif is_several or str(path2).endswith("/") or self.isdir(path2):
            destinations = [self._workspace_path(f"{path2}/{posixpath.basename(path)}") for path in sources]
        else:
            destinations = [self._workspace_path(path2)]
        if len(destinations) != len(sources) or len(set(destinations)) != len(destinations):
            raise ValueError("each source needs a destination of its own.")

        moving = set(sources)
        edits = []
        for source, destination in zip(sources, destinations, strict=True):
            if source != destination:
                # A file that is itself to be moved must never be overwritten first.
                overwrite = destination not in moving and self.isfile(destination)
                edits.append(Edit.move(source, destination, overwrite=overwrite))
        self._files.apply(edits)

    def cp_file(self, path1: str, path2: str, **options: Any) -> None:
        """Copy a file, or what a symlink leads to. For a directory, only make the new directory."""
        if self.isdir(path1):
            self.makedirs(path2, exist_ok=True)
        else:
            source = follow_link(self._files, self._workspace_path(path1))
            self._files.copy(source, self._workspace_path(path2), overwrite=not self.isdir(path2))

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **options: Any) -> bytes:
        """Return a file's bytes from `start` up to `end`. Negative offsets count from the end of the file."""
        start = start or 0
        if start < 0 or (end is not None and end < 0):
            start, end, _ = slice(start, end).indices(self.size(path))
        length = None if end is None else max(end - start, 0)
        return self._files.read_bytes(self._workspace_path(path), offset=start, length=length)

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **options: Any) -> None:
        """Write a file's bytes. With `mode="create"`, the file must not exist yet."""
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
        """Open a file to read, write, create or append to.

        What is written stays in memory, and reaches the file all at once when it is closed. If its `with`
        block raises, or if it is never closed, the file is left as it was.
        """
        if "r" in mode:
            return super().open(path, mode, block_size, cache_options, compression, **options)
        # fsspec's own wrappers for text and compression would hide from the writer that its block raised.
        text_options = {key: options.pop(key, None) for key in ("encoding", "errors", "newline")}
        codec = fsspec.core.get_compression(self._strip_protocol(path), compression)
        binary_mode = mode.replace("t", "").replace("b", "") + "b"
        writer = super().open(path, binary_mode, codec=codec, **options)
        return writer if "b" in mode else _TextWriter(writer, write_through=True, **text_options)

    def _open(self, path: str, mode: str = "rb", block_size: int | None = None, **options: Any) -> Any:
        """Return the binary file object, when fsspec's `open` asks for it."""
        if mode == "rb":
            self.cat_file(path, start=0, end=0)  # What cannot be read fails here, as it does on a disk.
            return super()._open(path, mode, block_size or _READ_BLOCK_SIZE, **options)
        if mode not in ("wb", "xb", "ab"):
            raise ValueError(f"a file cannot be opened as {mode!r}.")
        if mode == "xb" and self.exists(path):
            raise FileExistsError(path)
        return _Writer(
            self._files,
            self._workspace_path(path),
            mode,
            codec=options["codec"],
            autocommit=options["autocommit"],
        )

    def _workspace_path(self, path: str) -> str:
        return str(self._strip_protocol(path)).lstrip("/") or "."

    def _expand(self, paths: Any, maxdepth: int | None) -> list[str]:
        """Return the workspace paths for one or more paths or globs.

        A name that exists, such as `[id].tsx`, is not taken for a glob.
        """
        if maxdepth is not None:
            raise ValueError("a directory is moved or removed whole: maxdepth is not supported.")
        given = paths if isinstance(paths, list) else [paths]
        expanded: list[str] = []
        for path in given:
            expanded += [path] if self.exists(path) else self.expand_path(path)
        return [self._workspace_path(path) for path in expanded]

    def _stat(self, path: str) -> Info:
        """Return a path's `Info` by the cheaper of two means.

        `info` reads all of a file to find its version. Listing the parent directory reads no file, but
        costs more than reading a small one.
        """
        with contextlib.suppress(TreeholdError):
            is_large = bool(self._files.read_bytes(path, offset=_LARGE_FILE_SIZE, length=1))
            if is_large:
                for info in self._files.list(posixpath.dirname(path) or "."):
                    if info.path == path:
                        return info
        try:
            return self._files.info(path)
        except NotADirectoryError as error:
            raise FileNotFoundError(path) from error


def _fsspec_path(workspace_path: str) -> str:
    return "/" if workspace_path == "." else f"/{workspace_path}"


def _details(info: Info) -> dict[str, Any]:
    """Return an entry in the form that fsspec's `ls` and `info` give."""
    return {
        "name": _fsspec_path(info.path),
        "size": info.size,
        "type": _TYPES.get(info.kind, "other"),
        "mode": info.mode,
        "islink": info.kind is Kind.SYMLINK,
    }


class _Writer(io.BytesIO):
    """A buffer that is written to its file, whole, when it is closed.

    It is not written if its `with` block raises, and never by the garbage collector. Without `autocommit`
    it belongs to an fsspec transaction, which writes it.
    """

    def __init__(self, files: Files, path: str, mode: str, *, codec: str | None, autocommit: bool) -> None:
        super().__init__()
        self._files = files
        self._path = path
        self._mode = mode
        self._codec = codec
        self._autocommit = autocommit
        self._is_pending = True
        """False once it has been written or discarded."""
        self._data_at_close = b""

    @property
    def mode(self) -> str:
        return self._mode

    def edits(self) -> list[Edit]:
        """Return the one edit that writes the file, or none if it has been written or discarded."""
        if not self._is_pending:
            return []
        data = _compress(self._data_at_close if self.closed else self.getvalue(), self._codec)
        if self._mode == "ab":
            return [Edit.append_bytes(self._path, data)]
        return [Edit.write_bytes(self._path, data, expect=ABSENT if self._mode == "xb" else None)]

    def commit(self) -> None:
        edits = self.edits()
        self.discard()
        if edits:
            self._files.apply(edits)

    def discard(self) -> None:
        self._is_pending = False
        self._data_at_close = b""

    def close(self) -> None:
        if self.closed:
            return
        if self._is_pending:
            self._data_at_close = self.getvalue()
        super().close()
        if self._autocommit:
            self.commit()

    def __exit__(self, error_type: type[BaseException] | None, *rest: object) -> None:
        if error_type is not None:
            self.discard()
        self.close()

    def __del__(self) -> None:
        if self._autocommit and self._is_pending:
            self.discard()
            warnings.warn(
                f"{self._path} was never closed, so it was not written.", RuntimeWarning, stacklevel=1
            )


class _TextWriter(io.TextIOWrapper):
    """A text layer over a `_Writer`, which keeps its promises about errors and the garbage collector."""

    buffer: _Writer

    def __exit__(self, error_type: type[BaseException] | None, *rest: object) -> None:
        if error_type is not None:
            self.buffer.discard()
        self.close()

    def __del__(self) -> None:
        """Do nothing. The inherited method would close the buffer, and so write the file."""


def _compress(data: bytes, codec: str | None) -> bytes:
    if codec is None:
        return data
    buffer = _UnclosableBuffer()
    with fsspec.compression.compr[codec](buffer, mode="w") as file:
        file.write(data)
    return buffer.getvalue()


class _UnclosableBuffer(io.BytesIO):
    """A buffer that stays readable, because some codecs close what they write to."""

    def close(self) -> None:
        pass
