"""Short names for authors, whose conversations have long ids."""

from treehold import Transaction, Workspace

_SHORT_ID_LENGTH = 6
_MAX_WHOLE_ID_LENGTH = 12


def short_name(author: str) -> str:
    """Return an author with only the end of a long id. Some agents' ids all start alike, with the time."""
    agent, colon, conversation = author.partition(":")
    if len(conversation) <= _MAX_WHOLE_ID_LENGTH:
        return author
    return f"{agent}{colon}{conversation[-_SHORT_ID_LENGTH:]}"


def full_name(files: Workspace | Transaction, name: str | None) -> str | None:
    """Return the author that a short name stands for. Any other name, or one that fits several, stays as it is."""
    if name is None or len(name.partition(":")[2]) != _SHORT_ID_LENGTH:
        return name
    authors = {step.author for step in files.steps(by=name.partition(":")[0])}
    matches = [author for author in authors if author is not None and short_name(author) == name]
    return matches[0] if len(matches) == 1 else name
