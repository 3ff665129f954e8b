"""Asking a person whether something may be done: the question, the answer, and the handler between them."""

import contextlib
import math
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from treehold._errors import InvalidArgumentError
from treehold._plain_data import PlainData
from treehold._policy.requests import Operation, Request
from treehold._policy.rules import LOG_LENGTH, Decision
from treehold._results.changeset import ChangeSet


@dataclass(frozen=True)
class Question(PlainData):
    """What an approval handler is asked about: one read, or one whole batch of edits."""

    requests: tuple[Request, ...]
    """The requests that need an answer. Those that a rule allows are left out."""
    changes: ChangeSet | None
    """Everything that the batch would do. None for a read."""

    @property
    def operation(self) -> Operation:
        """The operation of the first request."""
        return self.requests[0].operation

    @property
    def paths(self) -> tuple[str, ...]:
        """The paths of all the requests, in order and without repeats."""
        return tuple(dict.fromkeys(path for request in self.requests for path in request.paths))

    @property
    def author(self) -> str | None:
        """The author of the first request."""
        return self.requests[0].author

    @property
    def diff(self) -> str:
        """The diff of all the changes. It is empty for a read."""
        return "".join(change.diff or "" for change in self.changes or ())


@dataclass(frozen=True)
class Answer:
    """An approval handler's reply to a `Question`.

    Make one with a class method. A handler may also return True for `once()`, or False for `deny()`.
    """

    allowed: bool
    """Whether the requests may go ahead."""
    seconds: float = 0
    """For how long the same requests are allowed without another question."""
    message: str | None = None
    """The reason for a denial. It becomes the error's `hint`."""

    @classmethod
    def once(cls) -> "Answer":
        """Allow exactly these changes. If they are different by then, the handler is asked again."""
        return cls(allowed=True)

    @classmethod
    def always(cls) -> "Answer":
        """Allow these operations on these paths by this author, for as long as the workspace is open."""
        return cls(allowed=True, seconds=math.inf)

    @classmethod
    def for_seconds(cls, seconds: float) -> "Answer":
        """Allow these operations on these paths by this author, for a number of seconds."""
        # `not seconds >= 0` refuses NaN too.
        if type(seconds) not in (int, float) or not seconds >= 0:
            raise InvalidArgumentError(f"seconds must be a number, 0 or more, not {seconds!r}.")
        return cls(allowed=True, seconds=seconds)

    @classmethod
    def deny(cls, message: str | None = None) -> "Answer":
        """Refuse the requests. The call raises `DeniedError`, with `message` as its hint."""
        return cls(allowed=False, message=message)


class Approvals:
    """Asks a handler for permission.

    Pass it as the `ask` of `Rules`, or as a workspace's `authorizer` to be asked about everything.

    Args:
        handler: A function that takes a `Question`, and returns an `Answer` or a bool. It may be async.
            No lock is held while it runs.
    """

    def __init__(self, handler: Callable[[Question], Answer | bool | Awaitable[Answer | bool]], /) -> None:
        if not callable(handler):
            raise InvalidArgumentError(f"the handler must be a function, not {handler!r}.")
        self._handler = handler
        self._log: deque[Decision] = deque(maxlen=LOG_LENGTH)

    def __repr__(self) -> str:
        handler = getattr(self._handler, "__qualname__", None) or repr(self._handler)
        return f"Approvals({handler})"

    @property
    def audit_log(self) -> tuple[Decision, ...]:
        """The latest 1,000 decisions, oldest first."""
        return tuple(self._log)


def ask_handler(approvals: Approvals, question: Question) -> Answer:
    """Put a question to the handler, and wait for its answer. A call that was cancelled meanwhile is denied."""
    from treehold._threads.awaiting import current_call, run_awaitable

    call = current_call.get()
    with contextlib.nullcontext() if call is None else call.waiting_for_answer():
        answer: object = approvals._handler(question)
        if isinstance(answer, Awaitable):
            answer = run_awaitable(answer)
    if call is not None and call.is_cancelled:
        return Answer.deny()
    if isinstance(answer, bool):
        return Answer(allowed=answer)
    if not isinstance(answer, Answer):
        raise InvalidArgumentError(f"the handler must return an Answer, not {answer!r}. Nothing was done.")
    return answer


def log_decision(approvals: Approvals, decision: Decision) -> None:
    """Add a decision to the audit log of an `Approvals`."""
    approvals._log.append(decision)
