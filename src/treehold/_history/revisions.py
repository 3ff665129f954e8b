"""Finding the state that a revision names."""

import re
from datetime import UTC, datetime

import msgspec

from treehold._arguments import check_text
from treehold._errors import InvalidArgumentError, RevisionNotFoundError, UnsupportedError
from treehold._git.repository import Heads
from treehold._history.backfill import backfill
from treehold._objects.entry import Entry
from treehold._results.history import Checkpoint, Step
from treehold._store.store import Store
from treehold._store.tables.records import Recording
from treehold._store.tables.steps import StepKind, StepRow

_ID = re.compile(r"c(?P<checkpoint>[0-9]+)|s(?P<step>[0-9]+)(?P<before>\^)?")
_MAX_ID_LENGTH = 18
"""A longer id would overflow SQLite's integers, and so names nothing."""


class ResolvedRevision(msgspec.Struct, frozen=True):
    """The state that a revision names."""

    name: str
    """Its id. A label has been replaced by the id of its checkpoint."""
    tree: Entry
    heads: Heads
    sequence: int
    """The last record before this state."""
    checkpoint: int | None = None
    """The checkpoint's number, if it is a checkpoint."""
    step: StepRow | None = None
    """The step, if it is the state before or after one."""


def check_label(label: str | None) -> None:
    """Raise unless a label is None, or is text that cannot be taken for an id."""
    check_text("a label", label)
    if label is not None and _ID.fullmatch(label):
        raise InvalidArgumentError(f"the label {label!r} would be read as an id.", hint="Choose another.")


def resolve_revision(store: Store, revision: str | Checkpoint | Step) -> ResolvedRevision:
    """Return the state that a checkpoint, a label or a step such as `s7` or `s7^` names.

    Paths that a step's tree had not reached are filled in from later records. Do not call this inside a database
    transaction, or while holding the lock of garbage collection.
    """
    name = _name_of(revision)
    match = _ID.fullmatch(name)
    if match is not None and match["step"]:
        step = find_step(store, revision if isinstance(revision, Step) else "s" + match["step"])
        return _resolve_step(store, name, step, before=bool(match["before"]))

    row = None
    if match is None:
        row = store.checkpoints.labelled(name)
    elif len(name) <= _MAX_ID_LENGTH:
        row = store.checkpoints.get(int(match["checkpoint"]))
    if row is None:
        raise _not_found_error("checkpoint", name)
    return ResolvedRevision(f"c{row.number}", row.tree, row.heads, row.sequence, row.number)


def find_step(store: Store, step: str | Step) -> StepRow:
    """Return the row of the step that has this id."""
    name = _name_of(step)
    if not re.fullmatch("s[0-9]+", name):
        raise InvalidArgumentError(f"{name!r} is not a step.", hint="A step's id looks like s7.")
    row = store.steps.get(int(name[1:])) if len(name) <= _MAX_ID_LENGTH else None
    if row is None:
        raise _not_found_error("step", name)
    is_another = isinstance(step, Step) and step.time != datetime.fromtimestamp(row.time, UTC)
    if is_another and store.remote.state().last_pull is not None:
        raise RevisionNotFoundError(
            f"a pull has dropped this step, and {name} is now another.",
            hint="The log lists those that there are.",
        )
    return row


def latest_revision(store: Store) -> str | None:
    """Return the latest checkpoint or the start of the latest step, whichever is newer."""
    checkpoint = store.checkpoints.newest()
    step = store.steps.latest_outermost()
    if checkpoint is None:
        return None if step is None else f"s{step.number}^"
    if step is not None and (step.sequence, step.time) > (checkpoint.sequence, checkpoint.time):
        return f"s{step.number}^"
    return f"c{checkpoint.number}"


def _resolve_step(store: Store, name: str, step: StepRow, *, before: bool) -> ResolvedRevision:
    if step.recording != Recording.FULL:
        raise UnsupportedError(
            f"{name} was made with recording={step.recording!r}, so its states were not kept."
        )
    if before:
        tree = _known_tree(store, step, step.before, step.sequence)
        return ResolvedRevision(name, tree, step.heads_before, step.sequence, step=step)
    records = store.records.of_steps(store.steps.with_descendants(step.number))
    last = max((record.sequence for record in records), default=step.sequence)
    return ResolvedRevision(
        name, _known_tree(store, step, step.after, last), step.heads_after, last, step=step
    )


def _known_tree(store: Store, step: StepRow, tree: Entry, sequence: int) -> Entry:
    """Return all that is known of one of a step's trees. `sequence` is the last record before that tree."""
    # A recording, like a checkpoint, has whole snapshots. They lack only the mounts that were unavailable or were
    # added later, and no record can say what those held at the time.
    if step.kind == StepKind.RECORDING:
        return tree
    return backfill(store, tree, sequence)


def _name_of(revision: object) -> str:
    if not isinstance(revision, str | Checkpoint | Step):
        raise InvalidArgumentError(
            f"{revision!r} is not a revision.", hint="Give an id such as c12, or a label."
        )
    return str(revision)


def _not_found_error(what: str, name: str) -> RevisionNotFoundError:
    return RevisionNotFoundError(f"there is no {what} {name!r}.", hint="The log lists those that there are.")
