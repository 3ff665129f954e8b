"""The author that treehold itself uses, and short names for authors whose conversations have long ids."""

SETUP_AUTHOR = "treehold"
"""The author of treehold's own set-up, such as `install`. A plain undo passes over its steps."""
SHORT_ID_LENGTH = 6
_MAX_WHOLE_ID_LENGTH = 12


def short_name(author: str) -> str:
    """Return an author with only the end of a long id. Some agents' ids all start alike, with the time."""
    agent, colon, conversation = author.partition(":")
    if len(conversation) <= _MAX_WHOLE_ID_LENGTH:
        return author
    return f"{agent}{colon}{conversation[-SHORT_ID_LENGTH:]}"
