"""Finding the author that a short name stands for."""

from typing import TYPE_CHECKING

from treehold import Workspace
from treehold._authors import SHORT_ID_LENGTH, short_name
from treehold._cli.output import report

if TYPE_CHECKING:
    from treehold import Transaction


def full_name(files: "Workspace | Transaction", name: str | None) -> str | None:
    """Return the author that a short name stands for. Any other name, or one that fits several, stays as it is."""
    if name is None or len(name.partition(":")[2]) != SHORT_ID_LENGTH:
        return name
    authors = {step.author for step in files.steps(by=name.partition(":")[0])}
    matches = [author for author in authors if author is not None and short_name(author) == name]
    return matches[0] if len(matches) == 1 else name


def conversations_hint(files: "Workspace | Transaction", name: str | None) -> str | None:
    """Return what to tell somebody who named an agent where one of its conversations is needed, if they did."""
    if name is None:
        return None
    authors = dict.fromkeys(step.author for step in reversed(files.steps(by=name)))
    names = [short_name(author) for author in authors if author is not None and author != name]
    if not names:
        return None
    return f"Name one of its conversations, as `treehold log` does: {report.first_paths(names, report.MAX_NAMED)}"
