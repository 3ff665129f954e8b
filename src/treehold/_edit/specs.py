"""One type for each kind of edit. An `Edit` holds one of these, and `batch.py` dispatches on its type.

Their fields are the arguments of the methods of `Files`, where they are documented.
"""

import msgspec

from treehold._edit.archive import Archive
from treehold._edit.arguments import CellAction, CellType, Expect
from treehold._paths.names import PathArgument


class WriteText(msgspec.Struct, frozen=True):
    """Replace the text of a file, or make the file."""

    path: PathArgument
    text: str
    encoding: str | None
    expect: Expect


class WriteBytes(msgspec.Struct, frozen=True):
    """Replace the bytes of a file, or make the file."""

    path: PathArgument
    data: bytes
    expect: Expect


class AppendText(msgspec.Struct, frozen=True):
    """Add text to the end of a file."""

    path: PathArgument
    text: str
    encoding: str | None
    expect: Expect


class AppendBytes(msgspec.Struct, frozen=True):
    """Add bytes to the end of a file."""

    path: PathArgument
    data: bytes
    expect: Expect


class Replace(msgspec.Struct, frozen=True):
    """Replace literal text in one file."""

    path: PathArgument
    old: str
    new: str
    all: bool
    exact: bool
    encoding: str | None
    expect: Expect


class ReplaceInCells(Replace, frozen=True):
    """Replace literal text in a notebook as the model tools show it, which is as cells and not as JSON."""


class EditCell(msgspec.Struct, frozen=True):
    """Replace, insert or delete a cell of a notebook."""

    path: PathArgument
    cell: int
    text: str
    action: CellAction
    cell_type: CellType | None
    expect: Expect


class Insert(msgspec.Struct, frozen=True):
    """Insert lines into a file."""

    path: PathArgument
    line: int
    text: str
    encoding: str | None
    expect: Expect


class ReplaceAcross(msgspec.Struct, frozen=True):
    """Replace a pattern in many files."""

    pattern: str
    replacement: str
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    root: PathArgument
    regex: bool
    ignore_case: bool
    encoding: str | None


class Patch(msgspec.Struct, frozen=True):
    """Apply a patch."""

    text: str
    root: PathArgument
    encoding: str | None


class MakeDirectory(msgspec.Struct, frozen=True):
    """Make a directory."""

    path: PathArgument
    expect: Expect


class Remove(msgspec.Struct, frozen=True):
    """Remove an entry."""

    path: PathArgument
    recursive: bool
    expect: Expect


class Copy(msgspec.Struct, frozen=True):
    """Copy an entry."""

    source: PathArgument
    destination: PathArgument
    overwrite: bool
    expect: Expect


class Move(msgspec.Struct, frozen=True):
    """Move an entry."""

    source: PathArgument
    destination: PathArgument
    overwrite: bool
    expect: Expect


class Symlink(msgspec.Struct, frozen=True):
    """Make a symlink."""

    path: PathArgument
    target: PathArgument
    expect: Expect


class Hardlink(msgspec.Struct, frozen=True):
    """Give a file another name."""

    path: PathArgument
    existing: PathArgument
    expect: Expect


class Chmod(msgspec.Struct, frozen=True):
    """Set permission bits."""

    path: PathArgument
    mode: int
    expect: Expect


class ImportArchive(msgspec.Struct, frozen=True):
    """Put the entries of an archive into the tree."""

    archive: Archive
    path: PathArgument
    overwrite: bool


EditSpec = (
    WriteText
    | WriteBytes
    | AppendText
    | AppendBytes
    | Replace
    | EditCell
    | Insert
    | ReplaceAcross
    | Patch
    | MakeDirectory
    | Remove
    | Copy
    | Move
    | Symlink
    | Hardlink
    | Chmod
    | ImportArchive
)
