"""`Edit`: one change, described but not yet made."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import msgspec

from treehold._edit import specs
from treehold._edit.archive import Archive
from treehold._edit.arguments import Bytes, CellAction, CellType, Expect
from treehold._edit.specs import EditSpec
from treehold._errors import InvalidArgumentError, LimitError, TreeholdError
from treehold._paths.glob import glob_list
from treehold._paths.names import PathArgument
from treehold._plain_data import PlainData
from treehold._text.encoding import check_encoding

_ARGUMENT_TYPES: dict[str, Any] = {
    **dict.fromkeys(["path", "source", "destination", "existing", "root", "target"], str | os.PathLike),
    **dict.fromkeys(["text", "old", "new", "pattern", "replacement"], str),
    **dict.fromkeys(["all", "exact", "regex", "ignore_case", "recursive", "overwrite"], bool),
    **dict.fromkeys(["line", "cell", "mode"], int),
    "data": bytes,
    "expect": Expect,
}


@dataclass(frozen=True)
class Edit:
    """One change, to be passed to `Workspace.apply` or `Workspace.preview` together with others.

    Make one with a class method. Each takes the arguments of the workspace's method of the same name.
    """

    op: str
    """The name of the class method that made it."""
    _spec: EditSpec = field(repr=False)
    path: str | None = None
    """The path that it is about, as it was spelled. For a copy or a move, this is the source."""

    @classmethod
    def write_text(
        cls, path: PathArgument, text: str, *, expect: Expect = None, encoding: str | None = None
    ) -> "Edit":
        """Return an edit that writes a text file."""
        return _checked("write_text", specs.WriteText(path, text, encoding, expect), path)

    @classmethod
    def write_bytes(cls, path: PathArgument, data: Bytes, *, expect: Expect = None) -> "Edit":
        """Return an edit that writes exactly these bytes to a file."""
        return _checked("write_bytes", specs.WriteBytes(path, _frozen(data), expect), path)

    @classmethod
    def write_json(
        cls,
        path: PathArgument,
        value: object,
        *,
        indent: int | None = 2,
        expect: Expect = None,
        encoding: str | None = None,
    ) -> "Edit":
        """Return an edit that writes a value as JSON."""
        try:
            text = json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False)
        except RecursionError:
            raise LimitError("the value is nested too deeply for JSON.") from None
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"the value cannot be written as JSON: {error}.") from None
        return _checked("write_json", specs.WriteText(path, text + "\n", encoding, expect), path)

    @classmethod
    def append_text(
        cls, path: PathArgument, text: str, *, expect: Expect = None, encoding: str | None = None
    ) -> "Edit":
        """Return an edit that adds text to the end of a file."""
        return _checked("append_text", specs.AppendText(path, text, encoding, expect), path)

    @classmethod
    def append_bytes(cls, path: PathArgument, data: Bytes, *, expect: Expect = None) -> "Edit":
        """Return an edit that adds bytes to the end of a file."""
        return _checked("append_bytes", specs.AppendBytes(path, _frozen(data), expect), path)

    @classmethod
    def replace(
        cls,
        path: PathArgument,
        old: str,
        new: str,
        *,
        all: bool = False,
        exact: bool = False,
        expect: Expect = None,
        encoding: str | None = None,
    ) -> "Edit":
        """Return an edit that replaces literal text in one file."""
        return _checked("replace", specs.Replace(path, old, new, all, exact, encoding, expect), path)

    @classmethod
    def insert(
        cls, path: PathArgument, line: int, text: str, *, expect: Expect = None, encoding: str | None = None
    ) -> "Edit":
        """Return an edit that inserts whole lines after line number `line`."""
        return _checked("insert", specs.Insert(path, line, text, encoding, expect), path)

    @classmethod
    def edit_cell(
        cls,
        path: PathArgument,
        cell: int,
        text: str | None = None,
        *,
        action: CellAction = "replace",
        cell_type: CellType | None = None,
        expect: Expect = None,
    ) -> "Edit":
        """Return an edit that replaces, inserts or deletes a cell of a Jupyter notebook."""
        if action not in get_args(CellAction):
            raise InvalidArgumentError(f"edit_cell: action must be one of {', '.join(get_args(CellAction))}.")
        if cell_type is not None and cell_type not in get_args(CellType):
            raise InvalidArgumentError(
                f"edit_cell: cell_type must be one of {', '.join(get_args(CellType))}."
            )
        if action == "delete" and text:
            raise InvalidArgumentError("edit_cell takes no text when it deletes a cell.")
        if action != "delete" and text is None:
            raise InvalidArgumentError("edit_cell needs text, unless action is delete.")
        spec = specs.EditCell(path, cell, "" if text is None else text, action, cell_type, expect)
        return _checked("edit_cell", spec, path)

    @classmethod
    def replace_across(
        cls,
        pattern: str,
        replacement: str,
        *,
        include: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        root: PathArgument = ".",
        regex: bool = False,
        ignore_case: bool = False,
        encoding: str | None = None,
    ) -> "Edit":
        """Return an edit that replaces every match of a pattern in many text files."""
        spec = specs.ReplaceAcross(
            pattern,
            replacement,
            include=glob_list("include", include, ("**",)),
            exclude=glob_list("exclude", exclude, ()),
            root=root,
            regex=regex,
            ignore_case=ignore_case,
            encoding=encoding,
        )
        return _checked("replace_across", spec)

    @classmethod
    def patch(cls, text: str, *, root: PathArgument = ".", encoding: str | None = None) -> "Edit":
        """Return an edit that applies a unified diff, a git diff or a `*** Begin Patch` envelope."""
        return _checked("patch", specs.Patch(text, root, encoding))

    @classmethod
    def mkdir(cls, path: PathArgument, *, expect: Expect = None) -> "Edit":
        """Return an edit that makes a directory."""
        return _checked("mkdir", specs.MakeDirectory(path, expect), path)

    @classmethod
    def remove(cls, path: PathArgument, *, recursive: bool = False, expect: Expect = None) -> "Edit":
        """Return an edit that removes a file, a symlink or a directory."""
        return _checked("remove", specs.Remove(path, recursive, expect), path)

    @classmethod
    def copy(
        cls,
        source: PathArgument,
        destination: PathArgument,
        *,
        overwrite: bool = False,
        expect: Expect = None,
    ) -> "Edit":
        """Return an edit that copies a file or a directory."""
        return _checked("copy", specs.Copy(source, destination, overwrite, expect), source)

    @classmethod
    def move(
        cls,
        source: PathArgument,
        destination: PathArgument,
        *,
        overwrite: bool = False,
        expect: Expect = None,
    ) -> "Edit":
        """Return an edit that moves or renames a file or a directory."""
        return _checked("move", specs.Move(source, destination, overwrite, expect), source)

    @classmethod
    def symlink(cls, path: PathArgument, target: PathArgument, *, expect: Expect = None) -> "Edit":
        """Return an edit that makes `path` a symlink to `target`."""
        return _checked("symlink", specs.Symlink(path, target, expect), path)

    @classmethod
    def hardlink(cls, path: PathArgument, target: PathArgument, *, expect: Expect = None) -> "Edit":
        """Return an edit that makes `path` another name for the file at `target`."""
        return _checked("hardlink", specs.Hardlink(path, target, expect), path)

    @classmethod
    def chmod(cls, path: PathArgument, mode: int, *, expect: Expect = None) -> "Edit":
        """Return an edit that sets the permission bits of a file or a directory."""
        return _checked("chmod", specs.Chmod(path, mode, expect), path)

    @classmethod
    def import_archive(cls, archive: Archive, path: PathArgument = ".", *, overwrite: bool = False) -> "Edit":
        """Return an edit that puts an archive's entries beneath `path`."""
        return _checked("import_archive", specs.ImportArchive(archive, path, overwrite), path)


@dataclass(frozen=True)
class Failure(PlainData):
    """An edit that failed in a batch whose other edits were kept."""

    index: int
    """Its place in the batch, counting from 0."""
    edit: Edit
    """The edit itself."""
    error: TreeholdError = field(compare=False)
    """What it would have raised alone."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain values, with the name of the edit in place of the edit."""
        return {"index": self.index, "op": self.edit.op, **self.error.to_dict()}


def only_path(edit: Edit) -> PathArgument | None:
    """Return the one path at or beneath which an edit works, or None if it can involve several."""
    spec = edit._spec
    if isinstance(spec, specs.Copy | specs.Move | specs.Hardlink | specs.Patch | specs.ReplaceAcross):
        return None
    return spec.path


def in_cells(edit: Edit) -> Edit:
    """Return a `replace` that looks in the sources of a notebook's cells before it looks in the JSON."""
    return Edit(edit.op, specs.ReplaceInCells(*msgspec.structs.astuple(edit._spec)), edit.path)


def _frozen(data: Bytes) -> bytes:
    """Copy a mutable buffer, so that the edit cannot change later. A wrong type is left for `_checked`."""
    return bytes(data) if isinstance(data, Bytes) else data


def _checked(op: str, spec: EditSpec, path: PathArgument | None = None) -> Edit:
    """Return the edit for a spec, once the types of its arguments have been checked."""
    arguments = msgspec.structs.asdict(spec)
    for name, value in arguments.items():
        wanted = _ARGUMENT_TYPES.get(name, object)
        is_right = isinstance(value, wanted)
        if is_right and wanted is int:
            is_right = not isinstance(value, bool) and value >= 0
        if not is_right:
            raise InvalidArgumentError(f"{op}: {name} cannot be {repr(value)[:80]}.")
    check_encoding(arguments.get("encoding"))
    return Edit(op, spec, None if path is None else os.fspath(path))
