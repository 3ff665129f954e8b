"""`BlameLine`: one line of a file, and who wrote it."""

from dataclasses import dataclass

from treehold._plain_data import PlainData


@dataclass(frozen=True)
class BlameLine(PlainData):
    """One line of a file, and the step that wrote it."""

    line_number: int
    """Its number, from 1."""
    line: str
    """Its text, without the line ending."""
    step: str | None
    """The id of the step that wrote it, or None if it was written outside any step or `before_history`."""
    author: str | None
    """That step's author."""
    label: str | None
    """That step's label, which for an agent's turn is the prompt."""
    before_history: bool
    """Whether history does not say how it was written: it is older, or that part has been compacted."""
