"""The methods that change the tree."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Concatenate, ParamSpec

from treehold._arguments import check_text, choose
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import TreeView, not_saved_error
from treehold._edit.archive import Archive
from treehold._edit.batch import EditBatch, OnError
from treehold._edit.edit import Edit
from treehold._edit.editor import Editor
from treehold._edit.import_export import make_archive
from treehold._errors import (
    InvalidArgumentError,
    NotFoundError,
    RaceError,
    RollbackError,
    TreeholdError,
    errors_at,
)
from treehold._history.applied import Applied
from treehold._history.mutation import authorize_plan, run_mutation
from treehold._paths.names import PathArgument
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import make_plan
from treehold._policy.policy import with_approvals
from treehold._policy.requests import READ_OPERATIONS, Operation
from treehold._results.file_change import Omission
from treehold._results.history import Revision
from treehold._workspace.handle import Handle

P = ParamSpec("P")


def _twin(make: Callable[P, Edit]) -> "Callable[Concatenate[Editing, P], Applied]":
    """The method that makes one edit and applies it."""

    def method(self: "Editing", /, *arguments: P.args, **keywords: P.kwargs) -> Applied:
        return self.apply([make(*arguments, **keywords)])

    # The function behind the class method has a first parameter, as this one has.
    return functools.wraps(getattr(make, "__func__", make))(method)


class Editing(Handle):
    write_text = _twin(Edit.write_text)
    write_bytes = _twin(Edit.write_bytes)
    write_json = _twin(Edit.write_json)
    append_text = _twin(Edit.append_text)
    append_bytes = _twin(Edit.append_bytes)
    replace = _twin(Edit.replace)
    insert = _twin(Edit.insert)
    replace_across = _twin(Edit.replace_across)
    patch = _twin(Edit.patch)
    mkdir = _twin(Edit.mkdir)
    remove = _twin(Edit.remove)
    copy = _twin(Edit.copy)
    move = _twin(Edit.move)
    symlink = _twin(Edit.symlink)
    hardlink = _twin(Edit.hardlink)
    chmod = _twin(Edit.chmod)
    import_archive = _twin(Edit.import_archive)

    def apply(
        self,
        edits: Edit | Iterable[Edit],
        *,
        on_error: OnError | str = OnError.ROLLBACK,
        author: str | None = None,
        label: str | None = None,
    ) -> Applied:
        """Make edits as one step. Later ones see earlier ones.

        By default a failure changes nothing. With `"stop"` or `"continue"`, what succeeded is kept.
        """
        check_text("author", author)
        check_text("label", label)
        listed, policy = _listed(edits), choose("on_error", OnError, on_error)
        return run_mutation(
            self._core, lambda: self._apply(listed, policy, author, label or _label(listed), dry_run=False)
        )

    def preview(self, edits: Edit | Iterable[Edit], *, on_error: OnError | str = OnError.ROLLBACK) -> Applied:
        """What `apply` would return or raise, with nothing written and no step."""
        listed, policy = _listed(edits), choose("on_error", OnError, on_error)
        return run_mutation(self._core, lambda: self._apply(listed, policy, None, None, dry_run=True))

    def archive(self, path: PathArgument = ".", *, at: Revision = None) -> Archive:
        """What is covered at and beneath a path, in a form that any workspace can import."""
        return with_approvals(lambda: self._archive(path, at))

    def _archive(self, path: PathArgument, at: Revision) -> Archive:
        core, named = self._core, self._layout.normalize(path)
        view = TreeView(core.store.trees, self._tree_at(at))
        with errors_at(os.fspath(path)):
            real = resolve_links(view, named, self._layout, follow_last=True)
            entry = view.entry(real)
            core.authorizer.check_read(
                Operation.LIST if entry and entry.is_directory else Operation.READ_FILE, named, real
            )
            if entry is None:
                raise NotFoundError("no such file or directory.", path=named)
            if not entry.id:
                raise not_saved_error(named, entry)
            return make_archive(view.trees, core.authorizer, real, entry)

    def _apply(
        self,
        edits: Sequence[Edit],
        on_error: OnError,
        author: str | None,
        label: str | None,
        *,
        dry_run: bool,
    ) -> Applied:
        authorizer = self._core.authorizer_for(author)
        doomed: dict[int, TreeholdError] = {}
        with self._planning(edits, dry_run=dry_run) as target:
            while True:
                editor = Editor(MutableTree(target.disk()), authorizer)
                batch = EditBatch(editor, edits, on_error)
                batch.make(doomed)
                try:
                    plan, step = make_plan(editor.tree), None
                    requests = [
                        each for each in editor.requests if target.asks or each.operation in READ_OPERATIONS
                    ]
                    authorize_plan(
                        authorizer, self._present, plan, requests, dry_run=dry_run, predict=target.predict
                    )
                    if plan.actions and not dry_run:
                        step = target.write(plan, editor.requests, label, author)
                    break
                except (RaceError, RollbackError):
                    raise
                except TreeholdError as error:
                    # Nothing was written. If the others are to be kept, they are planned again without this one.
                    index = batch.blame(error)
                    if index is None or on_error is OnError.ROLLBACK:
                        raise
                    doomed[index] = error
        withheld = Omission.DENIED if dry_run and editor.awaits_a_read else None
        return self._present.planned(plan, editor.skipped, step, edits=batch, withheld=withheld)


def _listed(edits: Edit | Iterable[Edit]) -> list[Edit]:
    listed = list(edits) if isinstance(edits, Iterable) else [edits]
    for each in listed:
        if not isinstance(each, Edit):
            raise InvalidArgumentError(
                f"{repr(each)[:80]} is not an Edit.", hint="Make one with Edit.write_text(...), say."
            )
    return listed


def _label(edits: Sequence[Edit]) -> str:
    return f"{len(edits)} edits" if len(edits) != 1 else f"{edits[0].op} {edits[0].path or ''}".rstrip()
