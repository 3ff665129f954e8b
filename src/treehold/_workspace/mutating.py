"""What surrounds every mutation."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from treehold._errors import RaceError
from treehold._workspace.core import Core
from treehold._workspace.results import Applied
from treehold._workspace.syncing import after_action

T = TypeVar("T")
_ATTEMPTS = 10


def mutating(core: Core, attempt: Callable[[], Applied]) -> Applied:
    result = retrying(attempt)
    if result.step is not None:
        after_action(core)
    return result


def retrying(attempt: Callable[[], T]) -> T:
    """Plan again if another program changed a path between our plan and our write."""
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(RaceError):
            return attempt()
    return attempt()
