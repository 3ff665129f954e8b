"""`History`: the methods for steps, undo and events, which a workspace and a draft share.

Much of their code is imported on first use, as `workspace.py` explains.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal

import treehold
from treehold._context.context import Context
from treehold._history.find_steps import get_step, list_steps
from treehold._history.log import list_records
from treehold._history.writing.current_step import inside_step
from treehold._paths.names import PathArgument, Paths
from treehold._results.file_change import Effect
from treehold._results.history import Record, Revision, Step
from treehold._results.hunk import Hunk
from treehold._store.tables.records import RecordKind
from treehold._tracing import traced
from treehold._workspace.files import Files, step_listener

_Effect = Effect | Literal["added", "modified", "deleted", "moved"]
_RecordKind = (
    RecordKind | Literal["outside", "apply", "commit", "restore", "undo", "redo", "recovery", "rebase"]
)
EffectFilter = _Effect | Iterable[_Effect] | None


class History(Files):
    """Files with a history: those of a workspace, or of a draft.

    Each has its own steps, whose ids come from one sequence. So any step can be given as a revision.
    """

    # Recording

    @contextlib.contextmanager
    def record(
        self,
        *,
        author: str | None = None,
        label: str | None = None,
        step: str | Step | None = None,
        conversation: "treehold.Conversation | None" = None,
        save: Paths = None,
        protect: bool = False,
    ) -> Iterator[Step]:
        """Record everything that changes in the tree during a `with` block as one step.

        The step holds every change made meanwhile, whichever program made it.

        Args:
            author: Who the step is credited to. By default, this handle's author.
            label: What the step is for, such as a prompt or a command.
            step: Add to this earlier recording, and do not start a new step.
            conversation: The conversation that the step belongs to.
            save: Files to cover during the block even if they are ignored.
            protect: Save ignored data first, up to the `protect` option's budget, so that undo brings it back.
                A draft saves none, but reports what is lost in its checkout.

        Yields:
            The step. Its `changes` are complete once the block has ended.
        """
        from treehold._history.writing.record import record_step

        recording = record_step(
            self._history_context(),
            author=author,
            label=label,
            step=step,
            on_step=step_listener(conversation),
            save=save,
            protect=protect,
        )
        with recording as recorded, inside_step(self._context.resources, recorded.id):
            yield recorded

    def abandon(self, step: str | Step, /) -> None:
        """End a recording whose real end was missed. What changed during it is marked as uncertain."""
        from treehold._history.writing.record import abandon_step

        abandon_step(self._history_context(), step)

    # Reading history

    def steps(
        self,
        *,
        limit: int | None = None,
        by: str | None = None,
        path: PathArgument | None = None,
        since: Revision | datetime = None,
        containing: str | None = None,
        under: str | Step | None = None,
    ) -> list[Step]:
        """Return the steps, oldest first. One that is part of another has a `parent`.

        Args:
            limit: Return only the newest this many of those that match.
            by: Return only this author's steps. `"claude"` also matches every author that starts with `claude:`.
            path: Return only the steps that changed something at or beneath this path.
            since: Return only the steps that began after this revision or this time.
            containing: Return only the steps that changed how often a file holds this text, as `git log -S` does.
            under: Return the steps that this commit brought in from its draft. They are otherwise not listed.
        """
        return list_steps(
            self._history_context(),
            limit=limit,
            by=by,
            path=path,
            since=since,
            containing=containing,
            under=under,
        )

    def step(self, id: str | Step, /) -> Step:
        """Return one step as it is now, be it the workspace's or a draft's.

        Raises:
            RevisionNotFoundError: There is no such step.
        """
        return get_step(self._history_context(), id)

    @traced
    def blame(self, path: PathArgument, /, *, at: Revision = None) -> "treehold.Page[treehold.BlameLine]":
        """Return each line of a text file with the step that wrote it, following renames and undos.

        Args:
            path: The file.
            at: The revision at which to read it. By default, the file as it is now.

        Raises:
            EncodingError: The file is binary.
            LimitError: The file is larger than 32 MiB.
            UnsupportedError: The file is ignored.
        """
        from treehold._history.blame import MAX_BLAME_BYTES, blame

        data = self.read_bytes(path, length=MAX_BLAME_BYTES + 1, at=at)
        return blame(self._history_context(), path, data, at)

    def history(
        self,
        *,
        after: int | None = None,
        before: int | None = None,
        limit: int | None = None,
        path: PathArgument | None = None,
        by: str | None = None,
        step: str | Step | None = None,
        kinds: _RecordKind | Iterable[_RecordKind] | None = None,
        follow: bool = False,
        newest_first: bool = False,
    ) -> list[Record]:
        """Return the records of changes, oldest first.

        Args:
            after: Return only records whose `sequence` is higher than this.
            before: Return only records whose `sequence` is lower than this.
            limit: Return at most this many: the first ones if `after` is given, and otherwise the last.
            path: Return only records that changed something at or beneath this path.
            by: Return only this author's records.
            step: Return only the records of this step, and of the steps that are part of it.
            kinds: Return only records of these kinds.
            follow: Take `path` for one file, and follow it back through its renames to its creation.
            newest_first: Return the same records in the opposite order.
        """
        return list_records(
            self._history_context(),
            after=after,
            before=before,
            limit=limit,
            path=path,
            by=by,
            step=step,
            kinds=kinds,
            follow=follow,
            newest_first=newest_first,
        )

    def events(
        self,
        path: PathArgument = ".",
        *,
        debounce: float = 0.1,
        glob: str | Sequence[str] | None = None,
        effects: EffectFilter = None,
    ) -> "treehold.Events":
        """Return a stream of the changes and checkpoints that any process on the store makes from now on.

        A draft's stream has only the draft's changes, and ends with the draft.

        Args:
            path: Report only changes at or beneath this path.
            debounce: How many seconds of quiet end a batch of changes.
            glob: Report only paths that match. Globs start at `path`.
            effects: Report only changes with these effects.
        """
        from treehold._history.writing.sync import resolve_scope
        from treehold._watch.event_reader import EventFilter
        from treehold._watch.stream import Events

        context = self._history_context()
        wanted = EventFilter(resolve_scope(context, path), glob, effects)
        return Events(context, wanted, debounce, keep_alive=self)

    # Undo

    @traced
    def undo(
        self,
        step: str | Step | None = None,
        /,
        *,
        by: str | None = None,
        since: Revision = None,
        paths: Paths = None,
        skip_conflicts: bool = False,
        dry_run: bool = False,
        force: bool = False,
        hunks: str | Hunk | Iterable[str | Hunk] | None = None,
    ) -> "treehold.Applied":
        """Take back a step, and keep whatever has changed since.

        A draft's step is undone in the draft. Once it has been committed, it can be undone in the workspace too.

        Args:
            step: The step. By default, the latest one that is still in effect.
            by: Take back all the steps of this author instead.
            since: Take back all the steps since this revision instead.
            paths: Take back only the changes to these files and directories.
            skip_conflicts: Leave the paths that conflict with later changes, and take back the rest.
            dry_run: Return what would change, and write nothing.
            force: Go on even if git's HEAD has moved.
            hunks: Take back only these hunks of the step, or the hunks that have these ids.

        Returns:
            What was changed. Its `reverted` is empty if there was nothing to take back.

        Raises:
            ConflictError: A later change is in the way. Nothing was written.
            HeadMovedError: The step moved git's HEAD, or HEAD is on another branch now.
            NotPermittedError: This handle has an author, and the step is somebody else's.
        """
        from treehold._undo.undo import undo

        return undo(
            self._history_context(),
            step,
            by=by,
            since=since,
            paths=paths,
            skip_conflicts=skip_conflicts,
            dry_run=dry_run,
            force=force,
            hunks=hunks,
        )

    @traced
    def redo(
        self, *, paths: Paths = None, skip_conflicts: bool = False, dry_run: bool = False, force: bool = False
    ) -> "treehold.Applied":
        """Take back the latest undo that is still in effect. The arguments are those of `undo`."""
        from treehold._undo.undo import redo

        return redo(
            self._history_context(), paths=paths, skip_conflicts=skip_conflicts, dry_run=dry_run, force=force
        )

    # Export

    @traced
    def export(
        self, branch: str, /, *, since: Revision = None, by: str | None = None, squash: bool = False
    ) -> "treehold.Export":
        """Make a new git branch with one commit for each step that is in effect.

        It starts at the commit that the work started from. Changes made between steps get commits of their own,
        so its tip equals the working tree, or the draft. This runs git, and so the repository's filters.

        Args:
            branch: The name of the new branch.
            since: Export only the steps after this revision.
            by: Export only this author's steps, and nobody else's changes. `"claude"` matches every `claude:ID`.
            squash: Make one commit of it all.

        Raises:
            ExistsError: There is such a branch already.
            NoMatchError: There is nothing to export.
            ConflictError: A step of `by` builds on somebody else's change.
            UnsupportedError: The root is not in a git repository, or git is not installed.
        """
        from treehold._export.export import export

        return export(self._history_context(), branch, since=since, by=by, squash=squash)

    def _history_context(self) -> Context:
        """Return the context in which history is that of these files. A transaction gives one for its draft."""
        return self._context
