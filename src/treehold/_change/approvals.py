"""Asking a person."""

import contextlib
import math
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from treehold._change.changeset import ChangeSet
from treehold._change.permissions import LOG_LENGTH, Decision, Operation, Request
from treehold._errors import InvalidArgumentError

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future


@dataclass(frozen=True)
class Question:
    requests: tuple[Request, ...]
    """Those of one read, or one batch, that need an answer."""
    changes: ChangeSet | None
    """All that the batch would do. None for a read."""

    @property
    def operation(self) -> Operation:
        """That of the first request."""
        return self.requests[0].operation

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path for request in self.requests for path in request.paths))

    @property
    def author(self) -> str | None:
        return self.requests[0].author

    @property
    def diff(self) -> str:
        return "".join(change.diff or "" for change in self.changes or ())


@dataclass(frozen=True)
class Answer:
    """Make one with a class method. A handler may also return True for `once()`, or False for `deny()`."""

    allowed: bool
    seconds: float = 0
    message: str | None = None

    @classmethod
    def once(cls) -> "Answer":
        return cls(True)

    @classmethod
    def always(cls) -> "Answer":
        """For the life of the workspace."""
        return cls(True, math.inf)

    @classmethod
    def for_seconds(cls, seconds: float) -> "Answer":
        if type(seconds) not in (int, float) or not seconds >= 0:
            raise InvalidArgumentError(f"seconds must be a number, 0 or more, not {seconds!r}.")
        return cls(True, seconds)

    @classmethod
    def deny(cls, message: str | None = None) -> "Answer":
        return cls(False, 0, message)


class Caller:
    """The event loop that a worker thread works for. An async handler runs on it, and is cancelled with the call."""

    def __init__(self, loop: "asyncio.AbstractEventLoop") -> None:
        self._loop = loop
        self._waiting: Future[Any] | None = None
        self.is_cancelled = False

    def run(self, awaitable: Awaitable[object]) -> object:
        import asyncio
        from concurrent.futures import CancelledError

        self._waiting = asyncio.run_coroutine_threadsafe(_awaited(awaitable), self._loop)
        if self.is_cancelled:
            self._waiting.cancel()
        with contextlib.suppress(CancelledError):
            return self._waiting.result()
        return False

    def cancel(self) -> None:
        self.is_cancelled = True
        if self._waiting is not None:
            self._waiting.cancel()


caller: ContextVar[Caller | None] = ContextVar("treehold_caller", default=None)


class Approvals:
    def __init__(self, handler: Callable[[Question], Answer | bool | Awaitable[Answer | bool]], /) -> None:
        if not callable(handler):
            raise InvalidArgumentError(f"the handler must be a function, not {handler!r}.")
        self._handler = handler
        self._log: deque[Decision] = deque(maxlen=LOG_LENGTH)

    @property
    def audit_log(self) -> tuple[Decision, ...]:
        """The latest decisions, oldest first."""
        return tuple(self._log)

    def _ask(self, question: Question) -> Answer:
        answer: object = self._handler(question)
        if isinstance(answer, Awaitable):
            answer = _run(answer)
        if (waiting := caller.get()) is not None and waiting.is_cancelled:
            return Answer.deny()
        if not isinstance(answer, Answer | bool):
            raise InvalidArgumentError(
                f"the handler must return an Answer, not {answer!r}. Nothing was done."
            )
        return Answer(answer) if isinstance(answer, bool) else answer


def _run(awaitable: Awaitable[object]) -> object:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if (waiting := caller.get()) is not None:
        return waiting.run(awaitable)
    with ThreadPoolExecutor(1) as pool:  # this thread may be running a loop of its own
        return pool.submit(asyncio.run, _awaited(awaitable)).result()


async def _awaited(awaitable: Awaitable[object]) -> object:
    return await awaitable
