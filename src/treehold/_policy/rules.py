"""One permission rule, and the record of one decision."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from treehold._errors import InvalidArgumentError
from treehold._paths.glob import Globs
from treehold._paths.names import ROOT, collapse
from treehold._paths.wildcards import escape
from treehold._policy.requests import READ_OPERATIONS, Operation, Request

if TYPE_CHECKING:
    pass


LOG_LENGTH = 1000
OPERATION_NAMES: dict[str, frozenset[Operation]] = {
    **{each: frozenset({each}) for each in Operation},
    "read": READ_OPERATIONS,
    "write": frozenset(Operation) - READ_OPERATIONS,
}
ALLOW, DENY, ASK = _EFFECTS = "allow", "deny", "ask"


@dataclass(frozen=True)
class Decision:
    request: Request
    allowed: bool
    made_by: "Rule | str"
    """A rule, or else `default`, `handler` or `remembered`."""
    message: str | None = None
    time: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True)
class Rule:
    """`path` is a prefix of whole names, or a glob. A glob that denies or asks also holds all beneath its matches."""

    effect: str
    operations: str | Iterable[str]
    path: str = ROOT

    def __post_init__(self) -> None:
        check_effect(self.effect)
        given = self.operations
        names = (given,) if isinstance(given, str) or not isinstance(given, Iterable) else tuple(given)
        if not names or not all(isinstance(name, str) and name in OPERATION_NAMES for name in names):
            raise InvalidArgumentError(
                f"operations must be among {', '.join(OPERATION_NAMES)}, not {given!r}."
            )
        object.__setattr__(self, "operations", names)
        if not isinstance(self.path, str) or not self.path or collapse(self.path) is None:
            raise InvalidArgumentError(
                f"a rule's path must be a path or a glob under the root, not {self.path!r}."
            )
        Globs(self._globs())

    def _globs(self) -> list[str]:
        if (path := collapse(self.path) or ROOT) == ROOT:
            return ["**"]
        globs = [escape(path), escape(path) + "/**"]
        if not set(path).isdisjoint("*?[{"):
            globs += [path] if self.effect == ALLOW else [path, path + "/**"]
        return globs


def check_effect(effect: object) -> None:
    if effect not in _EFFECTS:
        raise InvalidArgumentError(f"an effect must be allow, deny or ask, not {effect!r}.")
