"""The path of every edit: plan it in memory, authorize the plan, and write it.

`_writer/writer.py` tells how the writing is made atomic and durable.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from treehold._arguments import check_text, choose
from treehold._context.context import Context
from treehold._edit.arguments import OnError
from treehold._edit.batch import EditBatch
from treehold._edit.edit import Edit
from treehold._edit.editor import Editor
from treehold._errors import InvalidArgumentError, RaceError, RollbackError, TreeholdError
from treehold._history.applied import Applied
from treehold._history.result_builder import ResultBuilder
from treehold._history.writing.history_writer import HistoryWriter
from treehold._history.writing.run_mutation import authorize_plan, run_mutation
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import Plan, make_plan
from treehold._policy.requests import READ_OPERATIONS
from treehold._results.file_change import Omission
from treehold._store.tables.records import RecordKind
from treehold._store.tables.steps import StepRow
from treehold._workspace.access import FileAccess


def apply_edits(
    access: FileAccess,
    edits: Edit | Iterable[Edit],
    *,
    on_error: OnError | str,
    author: str | None = None,
    label: str | None = None,
    dry_run: bool = False,
) -> Applied:
    """Make a batch of edits in a workspace or a draft, as `Files.apply` describes."""
    check_text("author", author)
    check_text("label", label)
    listed = _listed(edits)
    batch = _ApplyCall(
        access.context,
        listed,
        choose("on_error", OnError, on_error),
        author,
        label or _default_label(listed),
        dry_run,
    )

    def attempt() -> Applied:
        with access.open_for_edits(listed, dry_run=dry_run) as target:
            return batch.apply_to(target)

    return run_mutation(access.context, attempt)


@dataclass(frozen=True)
class _ApplyCall:
    """One call of `apply` or `preview`, with its arguments checked."""

    context: Context
    edits: Sequence[Edit]
    on_error: OnError
    author: str | None
    label: str
    dry_run: bool

    def apply_to(self, target: Context) -> Applied:
        """Plan and write the edits. If one cannot be written and the rest may be kept, plan again without it."""
        authorizer = self.context.authorizer_for(self.author)
        unwritable: dict[int, TreeholdError] = {}
        while True:
            editor = Editor(MutableTree(target.tree.new_disk_cache()), authorizer)
            batch = EditBatch(editor, self.edits, self.on_error)
            batch.make(unwritable)
            try:
                plan = make_plan(editor.tree)
                step = self._write(target, editor, plan)
                break
            except (RaceError, RollbackError):
                raise
            except TreeholdError as error:
                index = batch.attribute(error)
                if index is None or self.on_error is OnError.ROLLBACK:
                    raise
                unwritable[index] = error
        withheld = Omission.DENIED if self.dry_run and editor.needs_read_approval else None
        return ResultBuilder(target).applied(
            plan, editor.skipped, step, edits=batch, withheld=withheld, dry_run=self.dry_run
        )

    def _write(self, target: Context, editor: Editor, plan: Plan) -> StepRow | None:
        requests = [
            request
            for request in editor.requests
            if target.tree.asks_about_writes or request.operation in READ_OPERATIONS
        ]
        authorize_plan(
            editor.authorizer,
            ResultBuilder(self.context),
            plan,
            requests,
            dry_run=self.dry_run,
            check_quota=target.tree.check_quota,
        )
        if self.dry_run or not plan.actions:
            return None
        history = HistoryWriter(target)
        return history.write(plan, RecordKind.APPLY, self.label, author=self.author, requests=editor.requests)


def _listed(edits: Edit | Iterable[Edit]) -> list[Edit]:
    listed = list(edits) if isinstance(edits, Iterable) else [edits]
    for edit in listed:
        if not isinstance(edit, Edit):
            raise InvalidArgumentError(
                f"{repr(edit)[:80]} is not an Edit.", hint="Make one with Edit.write_text(...), say."
            )
    return listed


def _default_label(edits: Sequence[Edit]) -> str:
    if len(edits) != 1:
        return f"{len(edits)} edits"
    return f"{edits[0].op} {edits[0].path or ''}".rstrip()
