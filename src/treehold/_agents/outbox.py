"""Messages that wait for a conversation's next prompt, such as the comments of a review.

Each message is a file in the store's directory, so the sender and the hooks need no lock and no common process.
"""

import contextlib
import hashlib
import time
from pathlib import Path

_DIRECTORY_NAME = "outbox"


def send_message(store: Path, author: str, text: str) -> str:
    """Leave a message for the conversation that has this author, and return the message's id."""
    directory = store / _DIRECTORY_NAME
    directory.mkdir(exist_ok=True)
    message_id = f"{_prefix_for(author)}{time.time_ns()}"
    temporary = directory / f"new-{message_id}"
    temporary.write_text(text, "utf-8", "backslashreplace")
    temporary.replace(directory / message_id)
    return message_id


def is_waiting(store: Path, message_id: str) -> bool:
    """Return whether a message has yet to be taken."""
    return (store / _DIRECTORY_NAME / message_id).exists()


def withdraw_message(store: Path, message_id: str) -> None:
    """Remove a message, unless it has been taken already."""
    (store / _DIRECTORY_NAME / message_id).unlink(missing_ok=True)


def take_messages(store: Path, author: str) -> list[str]:
    """Remove a conversation's messages, and return them oldest first. One that cannot be read goes on waiting."""
    messages = []
    for path in sorted((store / _DIRECTORY_NAME).glob(f"{_prefix_for(author)}*")):
        with contextlib.suppress(OSError):
            text = path.read_text("utf-8", "replace")
            path.unlink()
            messages.append(text)
    return messages


def _prefix_for(author: str) -> str:
    # The agent chooses a conversation's id, so it is not fit to be a file's name.
    return hashlib.sha256(author.encode("utf-8", "backslashreplace")).hexdigest()[:16] + "-"
