"""The output of `draft list`: what a person needs to choose among several drafts."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from treehold import ChangeSet, ConflictError, Note, Transaction, TransactionEndedError, TreeholdError
from treehold._authors import short_name
from treehold._cli.drafts.status import draft_json
from treehold._cli.output import report, terminal
from treehold._plain_data import plain


class _Overview(NamedTuple):
    draft: Transaction
    fields: terminal.Json
    """What every command's JSON says of a draft."""
    is_in_use: bool
    changes: ChangeSet | None
    """None if the draft cannot be read."""
    conflicts: list[str] | None
    """The paths at which a commit would conflict, or None if it would fail for another reason."""
    problem: str | None


def show(drafts: Iterable[Transaction], kept_git: Sequence[Note], *, as_json: bool) -> None:
    """Print each draft with its author, age and size, whether it is in use, and whether it would conflict."""
    overviews = list(_overviews(drafts))
    if as_json:
        terminal.print_json(
            {"drafts": [_json(overview) for overview in overviews], "kept_git": plain(kept_git)}
        )
    else:
        terminal.say(*(line for overview in overviews for line in _lines(overview)))
        terminal.say(*report.kept_git_lines(kept_git))


def _overviews(drafts: Iterable[Transaction]) -> Iterator[_Overview]:
    for draft in drafts:
        try:
            yield _overview(draft)
        except TransactionEndedError:
            continue


def _overview(draft: Transaction) -> _Overview:
    """Try a draft's commit. A draft that is in trouble is still listed, so that it can be found and discarded."""
    changes = None
    conflicts: list[str] | None = []
    problem = None
    try:
        changes = draft.diff()
        draft.commit(dry_run=True)
    except TreeholdError as error:
        if isinstance(error, ConflictError) and error.conflicts:
            conflicts = [conflict.path for conflict in error.conflicts]
        else:
            conflicts = None
            problem = error.message
    return _Overview(draft, draft_json(draft), draft.is_in_use(), changes, conflicts, problem)


def _json(overview: _Overview) -> terminal.Json:
    return {
        **overview.fields,
        "in_use": overview.is_in_use,
        "statistics": None if overview.changes is None else overview.changes.statistics.to_dict(),
        "conflicts": overview.conflicts,
        "problem": overview.problem,
    }


def _lines(overview: _Overview) -> Iterator[terminal.Line]:
    draft = overview.draft
    columns = [str(draft.name), report.time_ago(time.time() - draft.time.timestamp())]
    if draft.label:
        columns.append(draft.label)
    if draft.author:
        columns.append(f"by {short_name(draft.author)}")
    if overview.changes is not None:
        columns.append(report.file_and_line_counts(overview.changes))
    if overview.is_in_use:
        columns.append("in use")
    yield "  ".join(columns)

    if overview.conflicts:
        yield f"  would conflict: {report.first_paths(overview.conflicts, report.MAX_NAMED)}", "yellow"
    if overview.problem:
        yield f"  cannot be committed now: {overview.problem}", "yellow"
    if directory := overview.fields["directory"]:
        yield f"  in {directory}", "dim"
