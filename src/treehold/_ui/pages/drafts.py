"""The list of drafts, and resolving a draft's conflicts. A draft's diff is a review like any other."""

import hashlib
import re
from typing import Literal, NamedTuple

import msgspec
from markupsafe import Markup
from starlette.responses import Response

from treehold import (
    Conflict,
    ConflictError,
    InvalidArgumentError,
    Kind,
    Resolution,
    Side,
    Transaction,
    TreeholdError,
    Workspace,
)
from treehold._text.markers import parse_markers
from treehold._text.merge import LineConflict
from treehold._ui.diffs.highlight import line_html, tokenize
from treehold._ui.diffs.rows import PIECE_ROWS, FileDiff, Segment
from treehold._ui.errors import OutdatedError
from treehold._ui.reading import count_lines, is_covered, listed_changes
from treehold._ui.visit import Visit, as_json
from treehold._ui.wording import HIDDEN_FILE, plural

_CONTEXT_LINES = 3


class _Decision(msgspec.Struct):
    draft: str
    conflict: str
    """The digest of the conflict as it was shown."""
    choices: list[Literal["draft", "parent", "both"]]


class Part(NamedTuple):
    """One conflicting part of a file, ready to be drawn."""

    line_number: int
    above: list[Markup]
    draft: list[Markup]
    parent: list[Markup]
    below: list[Markup]


class WholeSide(NamedTuple):
    """What one side did to a file that can only be decided as a whole."""

    remark: str
    rows: list[Segment]


class ShownConflict(NamedTuple):
    """A conflict. If it has no parts, it can only be decided as a whole."""

    conflict: Conflict
    digest: str
    parts: list[Part]
    sides: dict[str, WholeSide]
    """For one without parts, what `parent` and `draft` each did."""


def list_page(visit: Visit) -> Response:
    """List the drafts, newest first."""
    drafts = visit.workspace.transactions()[::-1] if visit.project.has_store else []
    return visit.html("drafts.html", drafts=drafts)


def state(visit: Visit) -> Response:
    """Give a draft's size, and whether it would merge. This tries its commit."""
    draft = _draft(visit)
    changes = draft.diff()
    conflicts: list[Conflict] = []
    problem = None
    try:
        conflicts = _conflicts(draft)
    except TreeholdError as error:
        problem = error.message
    return visit.html(
        "draft_state.html",
        draft=draft,
        file_count=len(listed_changes(changes)),
        totals=count_lines(changes),
        conflicts=conflicts,
        problem=problem,
    )


def conflicts_page(visit: Visit) -> Response:
    """Show both sides of each of a draft's conflicts."""
    draft = _draft(visit)
    shown = [_shown(visit, draft, conflict) for conflict in _conflicts(draft)]
    return visit.html("conflicts.html", draft=draft, conflicts=shown)


def resolve(visit: Visit) -> Response:
    """End one file's conflict in the draft, with a choice for each part."""
    decision = visit.body(_Decision)
    draft = visit.workspace.resume(decision.draft)
    matching = [item for item in _conflicts(draft) if _digest(visit, draft, item) == decision.conflict]
    if not matching:
        raise OutdatedError("this file has changed, in the draft or on the disk, since this page was drawn.")
    conflict = matching[0]
    if len(decision.choices) != max(len(_shown(visit, draft, conflict).parts), 1):
        raise InvalidArgumentError("not every part has been decided.", hint="Choose a side for each.")
    is_hidden = _is_hidden(visit, draft, conflict)
    resolution = _resolve(draft, conflict, decision)
    return as_json(
        {
            "go": visit.url("conflicts", draft=draft.name),
            "message": f"Resolved {resolution.path} in the draft.",
            "details": [
                f"A change of the {item.side} was left out: {item.path if is_hidden else item.diff or item.path}"
                for item in resolution.dropped
            ],
        }
    )


def _resolve(draft: Transaction, conflict: Conflict, decision: _Decision) -> Resolution:
    if set(decision.choices) in ({"draft"}, {"parent"}):
        return draft.resolve(conflict.path, prefer=Side(decision.choices[0]))
    stretches = _stretches(conflict)
    if not stretches:
        raise InvalidArgumentError("only one side of this file can be kept.", path=conflict.path)
    choices = iter(decision.choices)
    lines: list[str] = []
    for stretch in stretches:
        if isinstance(stretch, LineConflict):
            sides = {
                "draft": stretch.ours,
                "parent": stretch.theirs,
                "both": [*stretch.theirs, *stretch.ours],
            }
            lines += sides[next(choices)]
        else:
            lines += stretch
    last = conflict.hunks[-1]
    sides_at_end = {"draft": last.draft, "parent": last.parent, "both": last.draft or last.parent}
    end = sides_at_end[decision.choices[-1]]
    if end and not end.endswith("\n") and not stretches[-1]:
        # The file's last line had no ending, and was given one for the sake of the marker after it.
        lines[-1] = end.rpartition("\n")[2]
    return draft.resolve(conflict.path, content="".join(lines))


def _draft(visit: Visit) -> Transaction:
    return visit.workspace.resume(visit.query.get("draft", ""))


def _conflicts(draft: Transaction) -> list[Conflict]:
    try:
        draft.commit(dry_run=True)
    except ConflictError as error:
        return list(error.conflicts)
    return []


def _is_hidden(visit: Visit, draft: Transaction, conflict: Conflict) -> bool:
    """Return whether a conflict is in a file that either side ignores."""
    changes = draft.diff(paths=[conflict.path])
    if not all(change.covered for change in (*changes, *changes.kept_aside)):
        return True
    return visit.workspace.exists(conflict.path) and not is_covered(visit.workspace, conflict.path, None)


def _shown(visit: Visit, draft: Transaction, conflict: Conflict) -> ShownConflict:
    is_hidden = _is_hidden(visit, draft, conflict)

    def side(files: Workspace | Transaction, diff: str | None) -> WholeSide:
        if not files.exists(conflict.path):
            return WholeSide("There is no such file.", [])
        if is_hidden:
            return WholeSide(HIDDEN_FILE, [])
        rows = FileDiff(conflict.path, re.split(r"(?m)^(?=@@ )", diff or "")[1:], lambda is_new: None)
        if not rows.row_count:
            info = files.info(conflict.path)
            size = f" of {plural(info.size, 'byte')}" if info.kind is Kind.FILE else ""
            return WholeSide(f"A {info.kind}{size}.", [])
        rest = rows.row_count - PIECE_ROWS
        return WholeSide(f"And {plural(rest, 'more line')}." if rest > 0 else "", rows.piece(0))

    parts = [] if is_hidden else _parts(conflict)
    sides = {}
    if not parts:
        sides["parent"] = side(visit.workspace, conflict.parent_diff)
        sides["draft"] = side(draft, conflict.draft_diff)
    return ShownConflict(conflict, _digest(visit, draft, conflict), parts, sides)


def _digest(visit: Visit, draft: Transaction, conflict: Conflict) -> str:
    """Return a name for a conflict that changes when either side does."""
    path = conflict.path
    versions = [
        files.info(path).version if files.exists(path) else None for files in (visit.workspace, draft)
    ]
    return hashlib.sha256(ascii([path, conflict.kind, conflict.merged, versions]).encode()).hexdigest()


def _stretches(conflict: Conflict) -> list[list[str] | LineConflict]:
    """Return a file's ordinary lines and conflicts, or nothing if its own text has markers that blur them."""
    stretches = parse_markers(conflict.merged or "") or []
    count = sum(isinstance(stretch, LineConflict) for stretch in stretches)
    return stretches if count and count == len(conflict.hunks) else []


def _parts(conflict: Conflict) -> list[Part]:
    def drawn(lines: list[str]) -> list[Markup]:
        return [
            line_html(tokens) for tokens in tokenize(conflict.path, [line.rstrip("\r\n") for line in lines])
        ]

    stretches = _stretches(conflict)
    plain = [stretch for stretch in stretches if not isinstance(stretch, LineConflict)]
    conflicting = [stretch for stretch in stretches if isinstance(stretch, LineConflict)]
    return [
        Part(
            conflict.hunks[index].line_number,
            above=drawn(plain[index][-_CONTEXT_LINES:]),
            draft=drawn(list(part.ours)),
            parent=drawn(list(part.theirs)),
            below=drawn(plain[index + 1][:_CONTEXT_LINES]),
        )
        for index, part in enumerate(conflicting)
    ]
