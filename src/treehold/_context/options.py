"""The options of a workspace and of its mounts, and the checks on their values."""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Annotated, Any, Literal, TypedDict

import msgspec

from treehold._arguments import MAX_COUNT
from treehold._disk.progress import ProgressHandler
from treehold._errors import InvalidArgumentError
from treehold._policy.approvals import Approvals
from treehold._policy.policy import Rules
from treehold._policy.quota import Limits
from treehold._store.tables.records import Recording
from treehold._store.tables.state import CaptureOptions, ProtectionOptions

DEFAULT_WALK_CAP = 5000
DEFAULT_POLL_INTERVAL = 1.0


class Watch(StrEnum):
    """When a mount is checked for changes that other programs made."""

    NEVER = "never"
    """Only when an operation needs the present state, as a checkpoint does."""
    AFTER_ACTION = "after-action"
    """Also after each mutation, by one bounded pass."""
    ALWAYS = "always"
    """All the time, through a change feed."""


class MountOptions(TypedDict, total=False):
    """The options that each mount can have for itself."""

    ignore: Sequence[str]
    unignore: Sequence[str]
    gitignore: bool
    max_file_size: int | None
    follow_symlinks: bool
    read_only: bool
    watch: Watch | Literal["never", "after-action", "always"]
    walk_cap: int


class Options(MountOptions, total=False):
    """The options of a workspace. The mount options among them are defaults for every mount."""

    author: str | None
    authorizer: Rules | Approvals | None
    limits: Limits | Sequence[Limits] | None
    recording: Recording | Literal["full", "paths", "off"]
    verify_contents: bool
    index: bool
    poll_interval: float
    progress: ProgressHandler | None
    protect: int
    rebuildable: Sequence[str]


class _Requirement(msgspec.Struct, frozen=True):
    """What the value of one option must be."""

    description: str
    is_met_by: Callable[[Any], bool]


def _plain_data(description: str, kind: Any) -> _Requirement:
    """Return the requirement that a value converts to the type `kind`."""

    def converts(value: object) -> bool:
        try:
            msgspec.convert(value, kind)
        except (msgspec.ValidationError, UnicodeError):
            return False
        # msgspec takes a set for a list, but the order of patterns matters.
        return not isinstance(value, set | frozenset)

    return _Requirement(description, converts)


def _are_limits(value: Limits | Sequence[Limits] | None) -> bool:
    return all(isinstance(each, Limits) for each in listed_limits(value))


# The only surrogates that a file name can hold are U+DC80 to U+DCFF, which stand for bytes that are not UTF-8.
_Pattern = Annotated[str, msgspec.Meta(pattern=r"\A[^\n\ud800-\udc7f\udd00-\udfff]*\Z")]
_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_COUNT)]
_Author = Annotated[str, msgspec.Meta(min_length=1)]
_Seconds = Annotated[float, msgspec.Meta(gt=0, lt=1e6)]

_FLAG = _plain_data("true or false", bool)
_PATTERNS = _plain_data("a list of patterns, one line each", list[_Pattern])
_REQUIREMENTS = {
    "ignore": _PATTERNS,
    "unignore": _PATTERNS,
    "gitignore": _FLAG,
    "max_file_size": _plain_data("a whole number, 0 or more", _Count | None),
    "follow_symlinks": _FLAG,
    "read_only": _FLAG,
    "watch": _plain_data(f"one of {', '.join(Watch)}", Watch),
    "walk_cap": _plain_data("a whole number, 1 or more", Annotated[int, msgspec.Meta(ge=1)]),
    "author": _plain_data("a string that is not empty", _Author | None),
    "authorizer": _Requirement(
        "Rules or Approvals", lambda value: isinstance(value, Rules | Approvals | None)
    ),
    "limits": _Requirement("Limits, or a list of them", _are_limits),
    "recording": _plain_data(f"one of {', '.join(Recording)}", Recording),
    "verify_contents": _FLAG,
    "index": _FLAG,
    "poll_interval": _plain_data("a number of seconds, above 0", _Seconds),
    "protect": _plain_data("a number of bytes, 0 or more", _Count),
    "rebuildable": _PATTERNS,
    "progress": _Requirement("a function", lambda value: value is None or callable(value)),
}


def check_options(options: Mapping[str, Any], mount: str | None = None) -> None:
    """Raise `InvalidArgumentError` for an unknown option or a wrong value.

    Args:
        options: The options of the workspace, or of one mount.
        mount: The mount point, if they are a mount's.
    """
    names = Options.__annotations__ if mount is None else MountOptions.__annotations__
    for name, value in options.items():
        if name not in names:
            owner = "a workspace" if mount is None else f"the mount {mount!r}"
            raise InvalidArgumentError(
                f"{owner} has no option {name!r}.", hint=f"The options are {', '.join(names)}."
            )
        requirement = _REQUIREMENTS[name]
        if not requirement.is_met_by(value):
            where = "" if mount is None else f" of the mount {mount!r}"
            raise InvalidArgumentError(f"{name}{where} must be {requirement.description}, not {value!r}.")


def listed_limits(limits: Limits | Sequence[Limits] | None) -> list[Limits]:
    """Return the value of the `limits` option as a list."""
    if limits is None:
        return []
    if isinstance(limits, list | tuple):
        return list(limits)
    return [limits]  # type: ignore[list-item]


def capture_options(stored: CaptureOptions, given: MountOptions) -> CaptureOptions:
    """Return the options that say what is saved. One that is not given keeps its stored value."""
    return CaptureOptions(
        ignore=tuple(given.get("ignore", stored.ignore)),
        unignore=tuple(given.get("unignore", stored.unignore)),
        gitignore=given.get("gitignore", stored.gitignore),
        max_file_size=given.get("max_file_size", stored.max_file_size),
        inherited_ignore=stored.inherited_ignore,
    )


def protection_options(stored: ProtectionOptions, given: Options) -> ProtectionOptions:
    """Return the options that say which ignored data is protected. One that is not given keeps its stored value."""
    return ProtectionOptions(
        budget=given.get("protect", stored.budget),
        rebuildable=tuple(given.get("rebuildable", stored.rebuildable)),
    )
