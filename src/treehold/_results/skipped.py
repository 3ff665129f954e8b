"""What an operation passed over and why, and the notes on what it did."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from treehold._objects.entry import Delta, Move
from treehold._paths.names import enclosing
from treehold._plain_data import PlainData, plain_fields


class Reason(StrEnum):
    """Why a path was skipped, left alone or not saved."""

    IGNORED = "ignored"
    """An ignore rule matches it."""
    OVERSIZE = "oversize"
    """It is larger than the limit on file size."""
    UNREADABLE = "unreadable"
    """It could not be read."""
    SPECIAL = "special"
    """It is a device, a socket or a FIFO."""
    NO_ROOM = "no_room"
    """The store's disk had no room for it."""
    NOT_REACHED = "not_reached"
    """No scan has got as far as this path."""
    UNAVAILABLE = "unavailable"
    """Its mount is missing or has been replaced."""
    READ_ONLY = "read_only"
    """Its mount is read-only."""
    STOPPED_AFTER = "stopped_after"
    """It is the last entry that a bounded pass took. The next pass over the same path starts after it."""
    OVERFLOW = "overflow"
    """The change feed dropped notices, so everything beneath this path has been scanned again."""
    KEPT_ASIDE = "kept_aside"
    """It is an ignored file that is saved, such as `.env`. A restore changes it only if it is named."""
    REPOSITORY = "repository"
    """It is a repository's own data, such as `.git`."""
    STORE = "store"
    """It is treehold's store, or a directory that is mounted at another point."""
    BINARY = "binary"
    """It is not text."""
    DENIED = "denied"
    """The rules do not permit it."""
    LINKED = "linked"
    """It is a symlink, and searches follow none."""
    UNRECOVERABLE = "unrecoverable"
    """It was never saved, and now it is gone or has other content."""
    ONLY_COPY = "only_copy"
    """It was added while something unsaved vanished, and it may be all that is left of that."""
    CHANGED_SINCE = "changed_since"
    """Somebody has changed it again since."""
    NOT_EMPTY = "not_empty"
    """The directory holds other entries now, so it was not removed."""
    BLOCKED = "blocked"
    """It was not brought back, because something that is not saved is in its place."""
    IN_USE = "in_use"
    """Another program has it open for writing."""
    CONFLICT = "conflict"
    """It conflicts with a later change, and `skip_conflicts` was set."""
    UNCERTAIN = "uncertain"
    """It changed during a recording whose end was missed, so the change may be somebody else's."""
    COMPACTED = "compacted"
    """Compaction has dropped some of the history that was asked for."""
    DROPPED = "dropped"
    """It was in a checkout but never part of a draft, and has been deleted there."""
    POINTS_INTO_CHECKOUT = "points_into_checkout"
    """A link or a file, in the draft or in a shared directory, names a checkout, which the parent outlives."""
    RESCUED = "rescued"
    """A crash left somebody's content in a temporary file. It is in the state before the recovery step."""
    DATABASE = "database"
    """It is part of a SQLite database whose other files could not be put back too."""
    REBUILDABLE = "rebuildable"
    """It is ignored, and a tool can make it again, so a protected step does not save it."""
    OVER_BUDGET = "over_budget"
    """It is ignored data that does not fit in the budget of the `protect` option."""
    GROWING = "growing"
    """It is an ignored log that is written so often that saving each version would fill the store."""
    LEAVES_ROOT = "leaves_root"
    """A link or a path in it leads out of the root. From a checkout it reaches the same files, with no isolation."""
    DANGLES = "dangles"
    """A link or a path in it leads out of the root, and from the checkout it does not reach the same files."""
    POINTS_INTO_PARENT = "points_into_parent"
    """An absolute link or path in it leads to the parent's files, even from a checkout."""
    OUTSIDE_ROOT = "outside_root"
    """It was written beside a checkout, and not in it, so it is no part of the draft."""


@dataclass(frozen=True)
class Skipped(PlainData):
    """A path that an operation passed over."""

    path: str
    """The path. If it is a directory, all beneath it is meant too."""
    reason: Reason
    """Why it was passed over."""


class NoteKind(StrEnum):
    """What a `Note` is about."""

    INEXACT_MATCH = "inexact_match"
    """The text was found only by forgiving whitespace or, in a patch, punctuation or a wrong line number."""
    SHORT_HUNK = "short_hunk"
    """The patch ended before the lines that its last hunk announced, so it may have been cut off."""
    GUESSED_ENCODING = "guessed_encoding"
    """Non-ASCII text was written in an encoding that had to be guessed. Pass `encoding=` to be sure."""
    HARD_LINK_SPLIT = "hard_link_split"
    """The file had other hard links. They keep its old content."""
    GIT_CHANGED = "git_changed"
    """A step that was undone also changed this repository's branches, stashes or index, which stay as they are."""
    LITERAL_DOLLAR = "literal_dollar"
    r"""A regex replacement wrote text such as `$1` as it stands. A group is written `\1` or `\g<name>`."""
    GIT_KEPT = "git_kept"
    """Commits, branches, tags or stashes were made in a checkout's repository. They are kept, and can be fetched."""


@dataclass(frozen=True)
class Note(PlainData):
    """Something to know about an edit or an undo that succeeded."""

    path: str
    """The file that it is about."""
    kind: NoteKind
    """What there is to know."""
    encoding: str | None = None
    """For `GUESSED_ENCODING`, the name of the encoding."""
    detail: str | None = None
    """For `GIT_CHANGED`, what the step did, in words. For `LITERAL_DOLLAR`, the text, such as `$1`.

    For `GIT_KEPT`, what was kept and where.
    """
    commands: tuple[str, ...] = ()
    """For `GIT_CHANGED`, the shell commands that put that back, if they are run in order from the root.

    For `GIT_KEPT`, those that fetch the work.
    """

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain values, without the fields that its kind does not use."""
        absent = ("encoding",) if self.encoding is None else ()
        return plain_fields(self, without=(*absent, "detail", "commands") if self.detail is None else absent)


def as_skipped(reasons: Mapping[str, Reason]) -> tuple[Skipped, ...]:
    """Return the `Skipped` values for some paths, in path order."""
    return tuple(Skipped(path, reasons[path]) for path in sorted(reasons, key=os.fsencode))


def skip_reasons(deltas: Iterable[Delta], moves: Iterable[Move] | None) -> dict[str, Reason]:
    """Return the omitted entries that differ between two states, each with the reason to report.

    An entry that was only moved is left out. If `moves` is None, an entry that has gone may have been moved
    too, so none is reported as unrecoverable.
    """
    omitted = [delta for delta in deltas if not delta.is_known and delta.before != delta.after]
    move_ends = {end for move in moves or () for end in move}
    arrived = {delta.after.identity for delta in omitted if delta.after is not None and delta.after.identity}
    reasons = {}
    for delta in omitted:
        entry = delta.after if delta.after is not None and not delta.after.is_saved else delta.before
        assert entry is not None and entry.exclusion is not None
        is_under_a_move = enclosing(delta.path, move_ends) is not None
        if is_under_a_move and (delta.path in move_ends or entry.identity in arrived):
            continue
        if moves is not None and (
            delta.has_vanished or delta.is_overwritten or delta.is_omitted_directory_replaced
        ):
            reasons[delta.path] = Reason.UNRECOVERABLE
        elif not entry.is_internal or delta.changes_omitted:
            reasons[delta.path] = Reason(entry.exclusion)
    return reasons
