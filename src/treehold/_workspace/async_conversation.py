"""`AsyncConversation`: the same code, in worker threads."""

from treehold._instructions.conversation import Conversation
from treehold._threads import in_thread
from treehold._workspace.async_files import AsyncTwin, awaited


class AsyncConversation(AsyncTwin[Conversation]):
    """Has the methods of `Conversation`, awaited."""

    def __init__(self, conversation: Conversation) -> None:
        self._twin = conversation
        self.id = conversation.id

    baseline = awaited(Conversation.baseline)
    at = awaited(Conversation.at)
    touch = awaited(Conversation.touch)
    update = awaited(Conversation.update)
    compacted = awaited(Conversation.compacted)
    move = awaited(Conversation.move)
    revert = awaited(Conversation.revert)
    events = awaited(Conversation.events)

    async def fork(self, id: str, /, *, at: int | None = None) -> "AsyncConversation":
        return AsyncConversation(await in_thread(lambda: self._twin.fork(id, at=at)))

    @property
    def directory(self) -> str:
        return self._twin.directory

    @property
    def message(self) -> int:
        return self._twin.message

    def _note_step(self, step: int) -> None:
        self._twin._note_step(step)
