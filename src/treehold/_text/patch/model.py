"""A parsed patch, whatever its format."""

from dataclasses import dataclass, field

from treehold._errors import InvalidArgumentError


@dataclass
class PatchHunk:
    lines: list[tuple[str, str]] = field(default_factory=list)
    """A space, `-` or `+`, and the line with its ending."""
    start: int | None = None
    """How many lines the patch says come before it."""
    anchors: list[str] = field(default_factory=list)
    """Lines that it comes after, each after the one before."""
    is_at_end: bool = False
    is_short: bool = False
    """The patch ends in the middle of its changes, before the lines that it announced."""

    @property
    def old(self) -> list[str]:
        return [line for tag, line in self.lines if tag != "+"]

    @property
    def new(self) -> list[str]:
        return [line for tag, line in self.lines if tag != "-"]


@dataclass
class FilePatch:
    old_path: str | None
    """None if the file is new."""
    new_path: str | None
    """None if it is deleted."""
    hunks: list[PatchHunk] = field(default_factory=list)
    style: str = "unified"
    """`unified`, `git` or `envelope`."""
    mode: int | None = None
    """As git writes it: 0o100644, 0o100755 or 0o120000."""
    is_copy: bool = False
    is_binary: bool = False
    new_blob: str = ""
    """The start of git's id for the result."""
    is_gone_after: bool = False
    """`diff -N` names a missing file as usual, and dates it at the epoch."""


def malformed(number: int, problem: str) -> InvalidArgumentError:
    """`number` counts from 0."""
    return InvalidArgumentError(f"line {number + 1} of the patch: {problem}")
