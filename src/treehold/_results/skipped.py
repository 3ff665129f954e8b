"""What an operation passed over, and why."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from treehold._objects.entry import Delta, Move
from treehold._paths.names import enclosing


class Reason(StrEnum):
    IGNORED = "ignored"
    OVERSIZE = "oversize"
    UNREADABLE = "unreadable"
    SPECIAL = "special"
    NO_ROOM = "no_room"
    NOT_REACHED = "not_reached"
    UNAVAILABLE = "unavailable"
    READ_ONLY = "read_only"
    STOPPED_AFTER = "stopped_after"
    """The last entry that a bounded pass took. The next pass over that scope goes on from it."""
    OVERFLOW = "overflow"
    """The change feed dropped notices, so all of this has been looked at again."""
    KEPT_ASIDE = "kept_aside"
    REPOSITORY = "repository"
    STORE = "store"
    BINARY = "binary"
    DENIED = "denied"
    LINKED = "linked"
    """It is a symlink, and searches follow none."""
    UNRECOVERABLE = "unrecoverable"
    """It was omitted, and now it is gone."""
    ONLY_COPY = "only_copy"
    """It was added while something omitted vanished, and may be all that is left of that."""
    CHANGED_SINCE = "changed_since"
    NOT_EMPTY = "not_empty"
    BLOCKED = "blocked"
    """It was not brought back, because something that is not saved is in its place."""
    IN_USE = "in_use"
    CONFLICT = "conflict"
    UNCERTAIN = "uncertain"
    COMPACTED = "compacted"
    """Compaction has dropped some of the history that was asked for."""
    DROPPED = "dropped"
    """It was in a checkout but never part of a draft, and has been deleted there."""
    POINTS_INTO_CHECKOUT = "points_into_checkout"
    """A file in a shared directory names a checkout, so the parent would run that checkout's code."""
    RESCUED = "rescued"
    """A crash left somebody's content in a temporary file. It is in the state before the recovery step."""


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: Reason


class NoteKind(StrEnum):
    INEXACT_MATCH = "inexact_match"
    """The text was found only by forgiving indentation or trailing whitespace."""
    SHORT_HUNK = "short_hunk"
    """The patch ended before the lines that its last hunk announced, so it may have been cut off."""
    HARD_LINK_SPLIT = "hard_link_split"
    """The file had other names. They keep what it held."""


@dataclass(frozen=True)
class Note:
    path: str
    kind: NoteKind


def as_skipped(reasons: Mapping[str, Reason]) -> tuple[Skipped, ...]:
    return tuple(Skipped(path, reasons[path]) for path in sorted(reasons, key=os.fsencode))


def skip_reasons(deltas: Iterable[Delta], moves: Iterable[Move] | None) -> dict[str, Reason]:
    """The omitted entries that differ between two states. With `moves` unknown, none is called lost."""
    deltas = [delta for delta in deltas if not delta.is_known and delta.before != delta.after]
    ends = {end for move in moves or () for end in move}
    arrived = {delta.after.identity for delta in deltas if delta.after is not None and delta.after.identity}
    reasons = {}
    for delta in deltas:
        side = delta.after if delta.after is not None and not delta.after.is_saved else delta.before
        assert side is not None and side.exclusion is not None
        was_carried = enclosing(delta.path, ends) is not None
        if was_carried and (delta.path in ends or side.identity in arrived):
            continue
        if moves is not None and (delta.has_vanished or delta.is_supplanted):
            reasons[delta.path] = Reason.UNRECOVERABLE
        elif not side.is_internal:
            reasons[delta.path] = Reason(side.exclusion)
    return reasons
