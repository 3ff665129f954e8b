"""A parsed patch, whatever its format."""

from dataclasses import dataclass, field

from treehold._errors import InvalidArgumentError


@dataclass
class PatchHunk:
    """One stretch of changes with its context, and what the patch says about where it goes."""

    lines: list[tuple[str, str]] = field(default_factory=list)
    """Each line's tag, which is a space, `-` or `+`, and its text with its ending."""
    start: int | None = None
    """How many lines the patch says come before it."""
    anchors: list[str] = field(default_factory=list)
    """Text from an envelope's `@@` lines. The hunk comes after lines that hold these, in this order."""
    is_at_end: bool = False
    """Whether an envelope says that the hunk reaches the end of the file."""
    is_truncated: bool = False
    """Whether the patch ends in the middle of this hunk's changes, with fewer lines than it announced."""

    @property
    def old(self) -> list[str]:
        """The lines that the hunk expects to find."""
        return [line for tag, line in self.lines if tag != "+"]

    @property
    def new(self) -> list[str]:
        """The lines that the hunk leaves in their place."""
        return [line for tag, line in self.lines if tag != "-"]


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
    new_blob: str = ""
    """The start of git's id for the result."""
    is_deleted_by_date: bool = False
    """Whether it is deleted though `new_path` is set. `diff -N` shows that by dating it at the epoch."""


def syntax_error(index: int, problem: str) -> InvalidArgumentError:
    """Return the error for a problem in a line of a patch. `index` counts from 0."""
    return InvalidArgumentError(f"line {index + 1} of the patch: {problem}")
