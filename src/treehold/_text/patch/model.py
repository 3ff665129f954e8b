"""A parsed patch, whatever its format."""

from dataclasses import dataclass, field
from typing import NamedTuple

from treehold._errors import InvalidArgumentError


@dataclass
class PatchHunk:
    """One stretch of changes with its context, and what the patch says about where it goes."""

    lines: list[tuple[str, str]] = field(default_factory=list)
    """Each line's tag, which is a space, `-` or `+`, and its text with its ending."""
    start: int | None = None
    """How many lines the patch says come before it."""
    anchors: list[str] = field(default_factory=list)
    """Text from its `@@` lines. Each names a block within the one before, and the hunk is in the last."""
    is_at_end: bool = False
    """Whether an envelope says that the hunk reaches the end of the file."""
    is_truncated: bool = False
    """Whether the patch ends in the middle of this hunk's changes, with fewer lines than it announced."""
    has_right_counts: bool = False
    """Whether its range gives the numbers of lines that it has."""

    @property
    def old(self) -> list[str]:
        """The lines that the hunk expects to find."""
        return [line for tag, line in self.lines if tag != "+"]

    @property
    def new(self) -> list[str]:
        """The lines that the hunk leaves in their place."""
        return [line for tag, line in self.lines if tag != "-"]


class BinaryHunk(NamedTuple):
    """The data of a git binary patch."""

    is_delta: bool
    """Whether it is a delta against the old content, rather than the new content itself."""
    size: int
    """Its size once it is inflated."""
    deflated: bytes


@dataclass
class FilePatch:
    """What a patch does to one file."""

    old_path: str | None
    """None if the file is new."""
    new_path: str | None
    """None if the file is deleted."""
    hunks: list[PatchHunk] = field(default_factory=list)
    style: str = "unified"
    """`unified`, `git` or `envelope`."""
    mode: int | None = None
    """The new mode, as git writes it: 0o100644, 0o100755 or 0o120000."""
    is_copy: bool = False
    """Whether the file at `old_path` stays."""
    is_binary: bool = False
    """Whether the patch says only that the file differs, and not how."""
    binary_hunk: BinaryHunk | None = None
    """How the content changes, if git's binary format is used in place of `hunks`."""
    old_blob: str = ""
    """The start of git's id for the file that the patch was made from."""
    new_blob: str = ""
    """The start of git's id for the result."""
    is_deleted_by_date: bool = False
    """Whether it is deleted though `new_path` is set. `diff -N` shows that by dating it at the epoch."""
    is_created_by_date: bool = False
    """Whether it is new though `old_path` is set, which `diff -N` shows in the same way."""
    is_dated: bool = False
    """Whether its names are followed by dates, as `diff -u` writes them."""
    may_have_prefix: bool = False
    """Whether its paths may still start with a directory, such as `old/`, that is not part of them."""
    prefixes: tuple[str, ...] = ()
    """The prefixes that have been removed from the paths of a git diff."""
    has_indented_marker: bool = False
    """Whether an envelope's marker for it was recognized only by forgiving blanks before it."""
    commit: int = 0
    """In a series of commits, which one it belongs to."""

    @property
    def changes_content(self) -> bool:
        """Whether it has hunks of either kind."""
        return bool(self.hunks) or self.binary_hunk is not None


def syntax_error(index: int, problem: str) -> InvalidArgumentError:
    """Return the error for a problem in a line of a patch. `index` counts from 0."""
    return InvalidArgumentError(f"line {index + 1} of the patch: {problem}")
