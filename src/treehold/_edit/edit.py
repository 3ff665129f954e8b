"""`Edit`: one change, described but not yet made."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from treehold._edit.archive import Archive
from treehold._errors import InvalidArgumentError, LimitError, TreeholdError
from treehold._paths.glob import glob_list
from treehold._paths.names import PathArgument


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT
Expect = str | Absent | None
"""A `version` that the file must still have, `ABSENT` if it must not exist, or None for no check."""
Bytes = bytes | bytearray | memoryview

_TYPES: dict[str, Any] = {
    **dict.fromkeys(["path", "source", "destination", "existing", "root", "target"], str | os.PathLike),
    **dict.fromkeys(["text", "old", "new", "pattern", "replacement"], str),
    **dict.fromkeys(["all", "exact", "regex", "ignore_case", "recursive", "overwrite"], bool),
    **dict.fromkeys(["line", "mode"], int),
    "data": Bytes,
    "expect": Expect,
}


@dataclass(frozen=True)
class Edit:
    """Make one with the class method that is named like the workspace's."""

    op: str
    _arguments: Mapping[str, Any] = field(repr=False)
    path: str | None = None
    """The path that it is about, as it was spelled; for a copy or a move, the source."""

    @classmethod
    def write_text(cls, path: PathArgument, text: str, *, expect: Expect = None) -> "Edit":
        """An existing text file keeps its encoding, byte order mark and line endings. A new one is UTF-8."""
        return _edit("write_text", path=path, text=text, expect=expect)

    @classmethod
    def write_bytes(cls, path: PathArgument, data: Bytes, *, expect: Expect = None) -> "Edit":
        return _edit("write_bytes", path=path, data=data, expect=expect)

    @classmethod
    def write_json(
        cls, path: PathArgument, value: object, *, indent: int | None = 2, expect: Expect = None
    ) -> "Edit":
        try:
            text = json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False)
        except RecursionError:
            raise LimitError("the value is nested too deeply for JSON.") from None
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"the value cannot be written as JSON: {error}.") from None
        return _edit("write_json", path=path, text=text + "\n", expect=expect)

    @classmethod
    def append_text(cls, path: PathArgument, text: str, *, expect: Expect = None) -> "Edit":
        return _edit("append_text", path=path, text=text, expect=expect)

    @classmethod
    def append_bytes(cls, path: PathArgument, data: Bytes, *, expect: Expect = None) -> "Edit":
        return _edit("append_bytes", path=path, data=data, expect=expect)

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
    ) -> "Edit":
        """Replace literal text. Unless `exact`, a unique match may differ in indentation and trailing blanks."""
        return _edit("replace", path=path, old=old, new=new, all=all, exact=exact, expect=expect)

    @classmethod
    def insert(cls, path: PathArgument, line: int, text: str, *, expect: Expect = None) -> "Edit":
        """Insert whole lines after `line`; 0 is the top."""
        return _edit("insert", path=path, line=line, text=text, expect=expect)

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
    ) -> "Edit":
        """Replace every match in the covered text files under `root` that the globs select."""
        return _edit(
            "replace_across",
            pattern=pattern,
            replacement=replacement,
            include=glob_list("include", include, ("**",)),
            exclude=glob_list("exclude", exclude, ()),
            root=root,
            regex=regex,
            ignore_case=ignore_case,
        )

    @classmethod
    def patch(cls, text: str, *, root: PathArgument = ".") -> "Edit":
        """Apply a unified diff, a git diff or a `*** Begin Patch` envelope, whose paths start at `root`."""
        return _edit("patch", text=text, root=root)

    @classmethod
    def mkdir(cls, path: PathArgument, *, expect: Expect = None) -> "Edit":
        """A directory that is already there is no error, unless `expect=ABSENT`."""
        return _edit("mkdir", path=path, expect=expect)

    @classmethod
    def remove(cls, path: PathArgument, *, recursive: bool = False, expect: Expect = None) -> "Edit":
        return _edit("remove", path=path, recursive=recursive, expect=expect)

    @classmethod
    def copy(
        cls,
        source: PathArgument,
        destination: PathArgument,
        *,
        overwrite: bool = False,
        expect: Expect = None,
    ) -> "Edit":
        """`destination` is the new path itself, not a directory to copy into. Links are copied as links."""
        return _edit("copy", source=source, destination=destination, overwrite=overwrite, expect=expect)

    @classmethod
    def move(
        cls,
        source: PathArgument,
        destination: PathArgument,
        *,
        overwrite: bool = False,
        expect: Expect = None,
    ) -> "Edit":
        return _edit("move", source=source, destination=destination, overwrite=overwrite, expect=expect)

    @classmethod
    def symlink(cls, path: PathArgument, target: PathArgument, *, expect: Expect = None) -> "Edit":
        """Make `path` a link. `target` is stored as given, so a relative one starts beside the link."""
        return _edit("symlink", path=path, target=target, expect=expect)

    @classmethod
    def hardlink(cls, path: PathArgument, target: PathArgument, *, expect: Expect = None) -> "Edit":
        """Make `path` another name for the workspace path `target`."""
        return _edit("hardlink", path=path, existing=target, expect=expect)

    @classmethod
    def chmod(cls, path: PathArgument, mode: int, *, expect: Expect = None) -> "Edit":
        return _edit("chmod", path=path, mode=mode, expect=expect)

    @classmethod
    def import_archive(cls, archive: Archive, path: PathArgument = ".", *, overwrite: bool = False) -> "Edit":
        """Put an archive's entries beneath `path`, among whatever is there."""
        return _edit("import_archive", archive=archive, path=path, overwrite=overwrite)


@dataclass(frozen=True)
class Failure:
    index: int
    edit: Edit
    error: TreeholdError = field(compare=False)


def _edit(op: str, **arguments: Any) -> Edit:
    for name, value in arguments.items():
        wanted = _TYPES.get(name, object)
        if not isinstance(value, wanted) or (wanted is int and (isinstance(value, bool) or value < 0)):
            raise InvalidArgumentError(f"{op}: {name} cannot be {repr(value)[:80]}.")
    if "data" in arguments:
        arguments["data"] = bytes(arguments["data"])
    path = arguments.get("path", arguments.get("source"))
    return Edit(op, arguments, None if path is None else os.fspath(path))


def only_path(edit: Edit) -> PathArgument | None:
    """Return the one path at or beneath which an edit works, or None if it can involve several."""
    if not edit.path or edit.op in ("copy", "move", "hardlink", "patch", "replace_across"):
        return None
    path: PathArgument = edit._arguments["path"]
    return path
