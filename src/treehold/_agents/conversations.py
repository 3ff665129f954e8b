"""What a root's watcher knows of each conversation. It is saved, so that the next watcher can go on with it."""

import contextlib
from pathlib import Path

import msgspec

from treehold._errors import CorruptStoreError
from treehold._paths.names import TEMPORARY_PREFIX
from treehold._store.codec import pack, unpack

ROOT_FILE_NAME = "hooks.json"
"""The file in a store's directory that has the state of the conversations in its root."""
DRAFT_FILE_NAME = f"{TEMPORARY_PREFIX}hooks.json"
"""The same for a draft, in its checkout's slot. The pool deletes files with this prefix without a word."""
_MAX_SAVED_CONVERSATIONS = 100


class Turn(msgspec.Struct, eq=False):
    """All that an agent does for one prompt."""

    label: str = "a turn whose prompt was missed"
    ids: list[str] = []
    """The agent's ids for it. Each notification that continues it brings another."""
    step: int | None = None
    """None until a tool has run."""
    is_over: bool = False


class AgentConversation(msgspec.Struct):
    """What is known of one conversation of an agent."""

    told_through: int
    """The last record of history that its model need not be told about."""
    turn: Turn = msgspec.field(default_factory=Turn)
    """Its latest turn."""
    prompt_key: str = ""
    """The key of the latest prompt that has been handled."""
    agent_pid: int = 0
    """The process that ran the latest hook."""


class HookState(msgspec.Struct):
    """All that is kept from one watcher to the next."""

    conversations: dict[str, AgentConversation] = {}
    """By their authors, with the one that was active last at the end."""
    last_events: dict[str, float] = {}
    """When each agent last sent an event."""
    recording_authors: set[str] = set()
    """The conversations that have a tool recording. The next watcher has lost those recordings."""


def load_state(file: Path) -> HookState:
    """Return the state that is saved in a file, or an empty one if it is missing or damaged."""
    try:
        return unpack(file.read_text("utf-8", "replace"), HookState)
    except (OSError, CorruptStoreError):
        return HookState()


def save_state(file: Path, state: HookState) -> None:
    """Save the state, without the oldest conversations. Losing it costs no history, so no error is raised."""
    for author in list(state.conversations)[:-_MAX_SAVED_CONVERSATIONS]:
        del state.conversations[author]
    temporary = file.with_name(f"{file.name}.new")
    with contextlib.suppress(OSError):
        temporary.write_text(pack(state), "utf-8")
        temporary.replace(file)
