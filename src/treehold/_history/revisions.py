"""Finding the state that a revision names."""

import re
from typing import NamedTuple

from treehold._arguments import check_text
from treehold._errors import InvalidArgumentError, RevisionNotFoundError, UnsupportedError
from treehold._git.repository import Heads
from treehold._objects.entry import Entry
from treehold._results.history import Checkpoint, Step
from treehold._store.store import Store
from treehold._store.tables.records import Recording
from treehold._store.tables.steps import StepRow

_ID = re.compile(r"c(?P<checkpoint>[0-9]+)|s(?P<step>[0-9]+)(?P<before>\^)?")
_MAX_DIGITS = 18


class ResolvedRevision(NamedTuple):
    name: str
    tree: Entry
    heads: Heads
    sequence: int
    """The last record before it."""
    checkpoint: int | None = None


def check_label(label: str | None) -> None:
    check_text("a label", label)
    if label is not None and _ID.fullmatch(label):
        raise InvalidArgumentError(f"the label {label!r} would be read as an id.", hint="Choose another.")


def resolve_revision(store: Store, revision: str | Checkpoint | Step) -> ResolvedRevision:
    name = _name(revision)
    match = _ID.fullmatch(name)
    if match is not None and match["step"]:
        step = find_step(store, "s" + match["step"])
        if step.recording != Recording.FULL:
            raise UnsupportedError(
                f"{name} was made with recording={step.recording!r}, so its states were not kept."
            )
        sequences = [
            each.sequence for each in store.records.of_steps(store.steps.with_descendants(step.number))
        ]
        if match["before"]:
            return ResolvedRevision(name, step.before, step.heads_before, step.sequence)
        return ResolvedRevision(name, step.after, step.heads_after, max(sequences, default=step.sequence))
    if match is None:
        row = store.checkpoints.labelled(name)
    else:
        row = store.checkpoints.get(int(match["checkpoint"])) if len(name) <= _MAX_DIGITS else None
    if row is None:
        raise _not_found("checkpoint", name)
    return ResolvedRevision(f"c{row.number}", row.tree, row.heads, row.sequence, row.number)


def find_step(store: Store, step: str | Step) -> StepRow:
    name = _name(step)
    if not re.fullmatch("s[0-9]+", name):
        raise InvalidArgumentError(f"{name!r} is not a step.", hint="A step's id looks like s7.")
    row = store.steps.get(int(name[1:])) if len(name) <= _MAX_DIGITS else None
    if row is None:
        raise _not_found("step", name)
    return row


def latest_revision(store: Store) -> str | None:
    """The newer of the latest checkpoint and the start of the latest step."""
    checkpoint, step = store.checkpoints.newest(), store.steps.latest_outermost()
    if step is not None and (
        checkpoint is None or (step.sequence, step.time) > (checkpoint.sequence, checkpoint.time)
    ):
        return f"s{step.number}^"
    return None if checkpoint is None else f"c{checkpoint.number}"


def _name(revision: object) -> str:
    if not isinstance(revision, str | Checkpoint | Step):
        raise InvalidArgumentError(
            f"{revision!r} is not a revision.", hint="Give an id such as c12, or a label."
        )
    return str(revision)


def _not_found(what: str, name: str) -> RevisionNotFoundError:
    return RevisionNotFoundError(f"there is no {what} {name!r}.", hint="The log lists those that there are.")
