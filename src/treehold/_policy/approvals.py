"""Asking a person."""

import math
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from treehold._errors import InvalidArgumentError
from treehold._policy.requests import Operation, Request
from treehold._policy.rules import LOG_LENGTH, Decision
from treehold._results.changeset import ChangeSet
from treehold._threads import caller, run_awaitable

if TYPE_CHECKING:
    pass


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
            answer = run_awaitable(answer)
        if (waiting := caller.get()) is not None and waiting.is_cancelled:
            return Answer.deny()
        if not isinstance(answer, Answer | bool):
            raise InvalidArgumentError(
                f"the handler must return an Answer, not {answer!r}. Nothing was done."
            )
        return Answer(answer) if isinstance(answer, bool) else answer
