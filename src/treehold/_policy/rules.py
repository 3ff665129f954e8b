"""One permission rule, and the record of one decision."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from treehold._errors import InvalidArgumentError
from treehold._paths.glob import Globs
from treehold._paths.names import ROOT, collapse
from treehold._paths.wildcards import escape
from treehold._plain_data import PlainData
from treehold._policy.requests import READ_OPERATIONS, Operation, Request

ALLOW = "allow"
DENY = "deny"
ASK = "ask"

LOG_LENGTH = 1000
"""How many decisions an audit log keeps."""
OPERATION_NAMES: dict[str, frozenset[Operation]] = {
    **{operation: frozenset({operation}) for operation in Operation},
    "read": READ_OPERATIONS,
    "write": frozenset(Operation) - READ_OPERATIONS,
}
"""The operations that each name in a rule stands for."""

_GLOB_CHARACTERS = frozenset("*?[{")


@dataclass(frozen=True)
class Decision(PlainData):
    """One entry of an audit log."""

    request: Request
    """What was asked for."""
    allowed: bool
    """Whether it was allowed."""
    made_by: "Rule | str"
    """The rule that decided, or else `"default"`, `"handler"` or `"remembered"` (an earlier answer)."""
    message: str | None = None
    """The message of the handler's answer, if it had one."""
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When it was decided."""


@dataclass(frozen=True)
class Rule:
    """An effect for some operations on some paths, such as `Rule("deny", "write", "**/.env")`."""

    effect: str
    """One of `"allow"`, `"deny"` and `"ask"`."""
    operations: str | Iterable[str]
    """One or more names of an `Operation`, or the groups `"read"` and `"write"`. It is stored as a tuple."""
    path: str = ROOT
    """A prefix of whole names, or a glob. A glob that denies or asks also covers all beneath its matches."""

    def __post_init__(self) -> None:
        check_effect(self.effect)
        object.__setattr__(self, "operations", _operation_names(self.operations))
        if not isinstance(self.path, str) or not self.path or collapse(self.path) is None:
            raise InvalidArgumentError(
                f"a rule's path must be a path or a glob under the root, not {self.path!r}."
            )
        Globs(globs_of(self))  # This raises if the glob is malformed.


def globs_of(rule: Rule) -> list[str]:
    """Return the globs that together match the paths to which a rule applies."""
    path = collapse(rule.path) or ROOT
    if path == ROOT:
        return ["**"]
    # A name such as `[id].tsx` looks like a glob, so the path always matches literally too.
    globs = [escape(path), escape(path) + "/**"]
    if not _GLOB_CHARACTERS.isdisjoint(path):
        globs.append(path)
        if rule.effect != ALLOW:
            globs.append(path + "/**")
    return globs


def check_effect(effect: object) -> None:
    """Raise `InvalidArgumentError` unless a value is the name of an effect."""
    if effect not in (ALLOW, DENY, ASK):
        raise InvalidArgumentError(f"an effect must be allow, deny or ask, not {effect!r}.")


def _operation_names(given: object) -> tuple[str, ...]:
    """Check a rule's `operations`, and return them as a tuple."""
    names: tuple[str, ...] = ()
    if isinstance(given, str):
        names = (given,)
    elif isinstance(given, Iterable):
        names = tuple(given)
    if not names or not all(isinstance(name, str) and name in OPERATION_NAMES for name in names):
        raise InvalidArgumentError(f"operations must be among {', '.join(OPERATION_NAMES)}, not {given!r}.")
    return names
