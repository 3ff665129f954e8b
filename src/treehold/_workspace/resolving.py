"""Settling one path of a draft against the parent."""

from enum import StrEnum

from treehold._change.permissions import Operation
from treehold._change.text_edits import utf8
from treehold._drafts import settling
from treehold._errors import ConflictKind, InvalidArgumentError, NotFoundError
from treehold._observe.live import Live
from treehold._paths.names import is_within
from treehold._store.entries import Entry, Kind, is_file
from treehold._store.transactions import Dispute
from treehold._store.trees import TreeBuilder
from treehold._text.document import Document
from treehold._workspace.drafting import Drafting
from treehold._workspace.merging import Strategy, merged_with


class Side(StrEnum):
    DRAFT = "draft"
    PARENT = "parent"


def resolve(draft: Drafting, path: str, choice: Side | str | bytes) -> None:
    """`choice` is a side, or else content."""
    core = draft.core
    with core.observer.observed() as now:
        live = core.observer.live()
        dispute = _find(draft, path, now.tree, live)
        core.gate.check_writable(dispute.path)
        if not isinstance(choice, Side):
            core.gate.refuse(Operation.WRITE_FILE, dispute.path)
        for source in dispute.paths - {dispute.path}:
            core.gate.refuse(Operation.READ_FILE, source)
        own = live.trees.lookup(draft.row.tree, dispute.draft_path)
        if isinstance(choice, Side):
            chosen = own if choice is Side.DRAFT else dispute.parent
        else:
            chosen = _with_content(live.trees, choice, dispute.base, own, dispute.parent)
        draft.save(settling.resolved(live.trees, draft.row, dispute, chosen), live.trees)


def _find(draft: Drafting, path: str, now: Entry, live: Live) -> Dispute:
    """The conflict as the caller was told of it; or else as it is now; or else the path's three sides."""
    row = draft.row
    parent, merged = merged_with(draft, row, now, live, Strategy.MERGE)
    for dispute in merged.disputes:
        if path in dispute.paths:
            told = (
                each
                for each in reversed(row.disputes)
                if (each.paths, each.is_standing) == (dispute.paths, dispute.is_standing)
            )
            return next(told, dispute)
    for dispute in merged.disputes:
        if is_within(path, dispute.path) or is_within(dispute.path, path):
            raise InvalidArgumentError(
                f"the conflict is at {dispute.path}.", path=path, hint="Resolve that path."
            )
    base, theirs, own = (live.trees.lookup(tree, path) for tree in (row.base, parent, row.tree))
    if not any(side and side.is_saved for side in (base, theirs, own)):
        raise NotFoundError("it is neither in the draft nor in the parent.", path=path)
    if any(side and not side.is_saved for side in (theirs, own)):
        raise InvalidArgumentError("it is not in conflict.", path=path)
    return Dispute(path, ConflictKind.PARENT_CHANGED, base, theirs, own, path, path, path)


def _with_content(
    trees: TreeBuilder, content: str | bytes, base: Entry | None, *sides: Entry | None
) -> Entry:
    """Text takes the encoding and the line endings of the file. A mode that either side has changed is kept."""
    files = [side for side in (*sides, base) if side and is_file(side)]
    if isinstance(content, str):
        document = Document.of(trees.objects.read(files[0].id)) if files and files[0].size else None
        content = utf8(content) if document is None else document.rewritten(content)
    modes = [file.mode for file in files if not base or file.mode != base.mode] + [
        file.mode for file in files
    ]
    return Entry(
        Kind.FILE,
        [*modes, 0o644][0],
        len(content),
        trees.intake.add(content),
        files[0].cover if files else None,
    )
