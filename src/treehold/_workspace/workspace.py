"""`Workspace`: a tree of files and its history.

This file has the methods that only a workspace has. Those that read, search and edit are in `files.py`, and
those for steps and undo in `history.py`.

To keep start-up quick, these three files import the code behind a method when that is first called, unless the most
common commands need it. They name its classes as `treehold.NAME`, which is imported on first use too, and which
`typing.get_type_hints` can resolve.
"""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Self, Unpack

import treehold
from treehold._arguments import check_text
from treehold._context.context import Actor, Context
from treehold._context.mounts import MountSource, mount_table
from treehold._context.options import Options, Watch, listed_limits
from treehold._context.resources import Resources
from treehold._errors import InvalidArgumentError
from treehold._fs.protocol import FileSystem
from treehold._history.log import LATEST, diff_revisions
from treehold._history.result_builder import ResultBuilder
from treehold._history.writing.checkpoints import list_checkpoints, take_checkpoint
from treehold._instructions.defaults import DEFAULT_BUDGET, DEFAULT_NAMES
from treehold._paths.names import ROOT, PathArgument, Paths
from treehold._policy.policy import Policy
from treehold._policy.quota import Quota
from treehold._remote.access import RemoteAccess
from treehold._results.changeset import ChangeSet
from treehold._results.file_change import MAX_TEXT_BYTES
from treehold._results.history import Checkpoint, Record, Revision, Step
from treehold._results.skipped import Note
from treehold._tracing import operation, traced
from treehold._workspace.history import History
from treehold._workspace.maintenance import (
    Storage,
    build_search_index,
    compact_store,
    describe_storage,
    verify_store,
)

_SAVE_EVERYTHING: Options = {"gitignore": False, "max_file_size": None}


class Workspace(History):
    """A tree of files and its history.

    Threads can share one workspace, and processes can share one store.

    Example:
        ```python
        with Workspace.open("project") as ws:
            ws.write_text("greeting.txt", "hello")
            ws.undo()
        ```
    """

    # Opening and closing

    def __init__(
        self,
        filesystem: FileSystem | None = None,
        /,
        *,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> None:
        """Open a workspace on a backend. To open a directory, use `Workspace.open`.

        Args:
            filesystem: The backend. By default, an empty tree in memory in which every file is saved.
            store: As for `open`.
            **options: As for `open`.
        """
        if filesystem is None:
            from treehold._fs.memory import MemoryFileSystem

            filesystem = MemoryFileSystem()
            options = _SAVE_EVERYTHING | options
        elif not isinstance(filesystem, FileSystem):
            raise InvalidArgumentError(
                f"{filesystem!r} is not a FileSystem.", hint="For a directory, use Workspace.open(directory)."
            )
        self._start(filesystem, store, options)

    @classmethod
    def open(
        cls,
        root: MountSource | Mapping[str, MountSource],
        /,
        *,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Open a directory, or several directories as one tree.

        Args:
            root: The directory, or a mapping from mount points to directories, in which `.` is the base. A
                missing directory is made, unless it has a history.
            store: The directory that holds the history, or `":memory:"`. By default, one for this root in
                the user's data directory.
            **options: Any of `ignore`, `unignore`, `gitignore`, `max_file_size`, `follow_symlinks`,
                `read_only`, `watch`, `walk_cap`, `author`, `authorizer`, `limits`, `recording`,
                `verify_contents`, `index`, `poll_interval`, `progress`, `protect` and `rebuildable`.

        Raises:
            InvalidArgumentError: An option is unknown, or has a wrong value.
            UnsupportedError: The store was written by a newer treehold.
        """
        workspace = cls.__new__(cls)
        workspace._start(root, store, options)
        return workspace

    def close(self) -> None:
        """Stop watching, and close the store. On a handle from `acting` it does nothing."""
        if self._origin is None:
            self._context.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        layout = self._context.layout
        if layout.mount_points != {ROOT}:
            where = f"mounts={sorted(layout.mount_points)!r}"
        elif self.root is None:
            where = f"on {type(self._context.filesystem).__name__}"
        else:
            where = repr(str(self.root))
        author = self._context.actor.author
        return f"<Workspace {where}>" if author is None else f"<Workspace {where} author={author!r}>"

    @property
    def root(self) -> Path | None:
        """The directory on this machine that is mounted at `.`, if there is one."""
        host = self._context.layout.host_of(ROOT)
        return None if host is None else Path(host)

    @property
    def read_only(self) -> bool:
        """Whether every mount is read-only."""
        return self._context.layout.read_only == self._context.layout.mount_points

    @property
    def recoveries(self) -> tuple[Record, ...]:
        """What this workspace has done about writes that a crash cut off. They are in its history too."""
        results = ResultBuilder(self._context)
        return tuple(results.record(row) for row in self._context.resources.recoveries)

    def accept_root(self) -> None:
        """Go on with whatever directory is at each root now, after the old one was lost or replaced."""
        with self._context.store.write_lock():
            self._context.snapshotter.roots.accept()

    # Checkpoints and revisions

    @traced
    def checkpoint(self, label: str | None = None, /) -> Checkpoint:
        """Save the tree as it is now. The checkpoint is durable when this returns.

        Args:
            label: A name that can stand for the checkpoint. Compaction keeps labelled checkpoints.
        """
        return take_checkpoint(self._context, label)

    def checkpoints(self, *, limit: int | None = None) -> list[Checkpoint]:
        """Return all checkpoints, or the newest `limit`, oldest first."""
        return list_checkpoints(self._context, limit)

    @traced
    def diff(
        self,
        old: Revision = LATEST,
        new: Revision = None,
        /,
        *,
        step: str | Step | None = None,
        paths: Paths = None,
        max_text_bytes: int = MAX_TEXT_BYTES,
        by: str | None = None,
    ) -> ChangeSet:
        """Return the changes between two revisions, or those that one step made.

        Args:
            old: The revision to start from. By default, the latest checkpoint or the start of the latest
                step, whichever is newer.
            new: The revision to end at. By default, the tree as it is now.
            step: Return what this step changed. Give no revisions with it.
            paths: Compare only these files and directories.
            max_text_bytes: A file that is larger than this gets no text diff.
            by: Return the net change of this author's steps, as far as it has not been undone. Give no revisions
                with it.

        Raises:
            RevisionNotFoundError: There is no such checkpoint or step.
        """
        return diff_revisions(
            self._context, old, new, step=step, by=by, paths=paths, max_text_bytes=max_text_bytes
        )

    @traced
    def status(self) -> "treehold.Status":
        """Return what has changed lately, what is not covered, and what is being watched or recorded.

        While there is nothing to compare with, it does not make the first walk of the tree.
        """
        from treehold._workspace.status import workspace_status

        return workspace_status(self._context)

    @traced
    def restore(
        self,
        revision: str | Checkpoint | Step,
        *,
        paths: Paths = None,
        dry_run: bool = False,
        force: bool = False,
    ) -> "treehold.Applied":
        """Make the files on disk match an earlier revision.

        The restore is a step of its own, so `undo()` brings back what it replaced.

        Args:
            revision: A checkpoint, a label, or a step such as `"s7^"`, which is the state before `s7`.
            paths: Restore only these files and directories. By default, the whole tree.
            dry_run: Return what would change, and write nothing.
            force: Go on even if git's HEAD has moved.

        Raises:
            HeadMovedError: git's HEAD has moved since that revision.
            RevisionNotFoundError: There is no such checkpoint or step.
        """
        from treehold._undo.restore import restore

        return restore(self._context, revision, paths=paths, dry_run=dry_run, force=force)

    @traced
    def bisect(
        self, check: "Callable[[treehold.Transaction], bool | None]", /, *, good: Revision = None
    ) -> "treehold.Bisection":
        """Find the first step in effect, or outside change, at which a check fails. The tree is not touched.

        Args:
            check: Gets a transaction that holds one state, and returns True if that is good, False if it is bad,
                or None to skip it. Its `checkout()` is the same directory each time. Do not commit or discard it.
            good: A revision at which the check passes. By default, the start of history.

        Raises:
            NoMatchError: The check passes now, or fails already at the start.
            AmbiguousMatchError: Skipped states leave several suspects.
        """
        from treehold._bisect.bisect import bisect

        draft = self.begin()
        try:
            return bisect(self._context, draft._load(), lambda: check(draft), good)
        finally:
            draft.discard()

    # Transactions

    @traced
    def begin(
        self, name: str | None = None, /, *, label: str | None = None, at: Revision = None
    ) -> "treehold.Transaction":
        """Start a transaction from the tree as it is now.

        Args:
            name: With a name it is a draft that outlives this process, and any process can `resume` it.
            label: The label of its commit's step and checkpoint.
            at: Start from this revision instead. A commit merges only the transaction's own changes.

        Raises:
            ExistsError: There is a draft with this name already.
        """
        from treehold._transaction.begin import begin_transaction
        from treehold._workspace.transaction import Transaction

        row, claim = begin_transaction(self._context, name, label, at)
        return Transaction(self, row, claim=claim, is_new=True)

    def transaction(self, name: str | None = None, /, *, label: str | None = None) -> "treehold.Transaction":
        """Start a transaction for a `with` block, which commits it at the end or discards it on an error."""
        return self.begin(name, label=label)

    def resume(self, name: str, /) -> "treehold.Transaction":
        """Return the open draft that has this name.

        Raises:
            NotFoundError: There is no such draft.
        """
        from treehold._transaction.begin import find_transaction
        from treehold._workspace.transaction import Transaction

        return Transaction(self, find_transaction(self._context, name))

    def undiscard(self, name: str, /, *, new_name: str | None = None) -> "treehold.Transaction":
        """Bring back a discarded draft, with its steps. It is kept until the next compaction.

        Args:
            name: The name that it had. Of several, this is the one that was discarded last.
            new_name: The name to give it, if the old one has been taken.

        Raises:
            NotFoundError: There is no such draft.
            ExistsError: An open draft has the name.
        """
        from treehold._transaction.begin import undiscard_transaction
        from treehold._workspace.transaction import Transaction

        return Transaction(self, undiscard_transaction(self._context, name, new_name))

    def transactions(self) -> "list[treehold.Transaction]":
        """Return the open transactions that have names, oldest first."""
        from treehold._workspace.transaction import Transaction

        return [Transaction(self, row) for row in self._context.store.transactions.all() if row.name]

    def kept_git(self) -> tuple[Note, ...]:
        """Return a note for each repository that was kept from a checkout, with the commands that fetch its work."""
        from treehold._transaction.checkout import all_kept_git

        return all_kept_git(self._context)

    # Watching

    @traced
    def sync(self, path: PathArgument = ".", /, *, resume: bool = True) -> "treehold.SyncReport":
        """Make one bounded pass over the files, and record the outside changes that it finds.

        A pass takes at most `walk_cap` entries of each mount. The cap does not bound the names that are
        listed, the directories that are entered or the bytes that are read.

        Args:
            path: The mount, directory or file to scan.
            resume: Start where the last pass over this path stopped, and note where this one stops.
        """
        from treehold._history.writing.sync import sync as sync_mounts

        return sync_mounts(self._context, path, resume=resume)

    # Directory instructions

    def conversation(
        self,
        id: str,
        /,
        *,
        directory: PathArgument = ".",
        names: Sequence[str] = DEFAULT_NAMES,
        global_file: PathArgument | None = None,
        max_bytes: int = DEFAULT_BUDGET,
    ) -> "treehold.Conversation":
        """Begin a conversation that tracks which instructions a model has been given, or go on with one.

        Args:
            id: The conversation's id.
            directory: The directory that a new conversation works in. An existing one stays where it is.
            names: The names of instruction files. In each directory, the first that exists is used.
            global_file: A file on this machine whose instructions apply everywhere.
            max_bytes: The most text that is returned at a time.
        """
        from treehold._instructions.conversation import open_conversation
        from treehold._instructions.files import InstructionFiles

        check_text("an id", id, required=True)
        files = InstructionFiles(self._context, names, global_file, max_bytes)
        return open_conversation(self._context, id, files, directory, keep_alive=self)

    def instructions(
        self,
        path: PathArgument = ".",
        /,
        *,
        names: Sequence[str] = DEFAULT_NAMES,
        global_file: PathArgument | None = None,
        max_bytes: int = DEFAULT_BUDGET,
    ) -> str:
        """Return the instructions that apply to a path now. Nothing is remembered.

        The keyword arguments are those of `conversation`.
        """
        from treehold._instructions.files import InstructionFiles, render_instructions

        files = InstructionFiles(self._context, names, global_file, max_bytes)
        return render_instructions(self._context, files, path)

    # Remotes

    @traced
    def push(
        self,
        url: PathArgument | None = None,
        /,
        *,
        name: str | None = None,
        key: str | None = None,
        overwrite: bool = False,
    ) -> "treehold.Pushed":
        """Save the tree, its history, its named drafts and its conversations on a remote, wholly or not at all.

        Only what the remote lacks is sent. `.git` never is, and ignored files such as `.env` only with a key.

        Args:
            url: A directory, or `s3://`, `gs://` or `az://` with a bucket and perhaps a prefix. By default, that of
                the last push or of the clone.
            name: The workspace's name there. By default the last one, or `main`.
            key: Encrypts everything. The first push to a remote sets it for good. By default, `$TREEHOLD_KEY`.
            overwrite: Replace whatever the name stands for, even though its history is then lost.

        Raises:
            ConflictError: The name has history that this workspace lacks. Pull, or push under a new name.
            DeniedError: The key does not fit, or the server refuses access.
            NotPermittedError: There is no key, and a file would be sent only because its ignore rule was undone.
            UnavailableError: The remote cannot be reached. The next push goes on where this one stopped.
            UnsupportedError: The remote has a newer format, or its server ignores conditional writes.
        """
        from treehold._remote.push import push

        return push(self._context, self._remote, url, name, key, overwrite=overwrite)

    @traced
    def pull(self, *, key: str | None = None, full: bool = False) -> "treehold.Pulled":
        """Bring the files and the history forward to what has been pushed since, wholly or not at all.

        Edits that other programs have made here are kept, and merged line by line where need be. The pull is a step
        of its own, so `undo()` takes back all that it wrote.

        Args:
            key: The remote's key. By default the one that this workspace last used, or `$TREEHOLD_KEY`.
            full: Fetch all old content too, so that the remote is no longer needed.

        Raises:
            ConflictError: The histories have diverged, or an edit here is in the way. Nothing was written.
        """
        from treehold._remote.pull import pull

        return pull(self._context, self._remote, key, full=full)

    @classmethod
    def clone(
        cls,
        url: PathArgument,
        directory: PathArgument,
        /,
        *,
        name: str = "main",
        at: str | None = None,
        key: str | None = None,
        full: bool = False,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Make a directory the same as a workspace on a remote, with all its history, and open it.

        Old content stays on the remote until it is needed. What the directory holds already is not downloaded.

        Args:
            url: The remote.
            directory: Where to put the files. It is made if it is missing.
            name: The workspace's name on the remote.
            at: Then restore this revision, as a step of its own.
            key: The remote's key. By default, `$TREEHOLD_KEY`.
            full: Fetch all old content too, so that the remote is no longer needed.
            store: As for `open`.
            **options: As for `open`. Those that say what is saved default to the pushed workspace's.

        Raises:
            NotFoundError: There is no such remote, or no such workspace on it.
            ConflictError: A file is in the way, and the remote does not have its content. Nothing was written.
            ExistsError: The directory has a history already.
        """
        from treehold._remote.pull import check_revision, clone
        from treehold._remote.remote import Remote

        # A wrong URL, name, key or revision must not leave an empty directory and a store behind.
        remote = Remote(url, key=key)
        remote.info(name)
        if at is not None:
            check_revision(remote.url, name, key, at)
        workspace = cls.open(directory, store=store, **options)
        try:
            with operation("clone", workspace._trace_attributes()):
                clone(workspace._context, workspace._remote, remote.url, name, key, at=at, full=full)
        except BaseException:
            workspace.close()
            raise
        return workspace

    # Looking after the store

    @traced
    def compact(
        self,
        *,
        keep_latest: int | None = 50,
        keep_steps: int | None = 200,
        keep_days: float = 14,
        keep: Iterable[str | Checkpoint] = (),
        dry_run: bool = False,
    ) -> "treehold.Compaction":
        """Drop old checkpoints and old history, and give their space back. Labelled checkpoints stay.

        Args:
            keep_latest: How many of the newest checkpoints to keep. None keeps all.
            keep_steps: How many of the newest steps to keep. None keeps all.
            keep_days: Keep all the steps and records of this many days too.
            keep: Further checkpoints to keep.
            dry_run: Return what would be dropped, and drop nothing.
        """
        return compact_store(
            self._context,
            keep_latest=keep_latest,
            keep_steps=keep_steps,
            keep_days=keep_days,
            keep=keep,
            dry_run=dry_run,
        )

    @traced
    def build_index(self) -> int:
        """Index the tree and the drafts for searching, and return how many contents were new to the index."""
        return build_search_index(self._context)

    @traced
    def verify(self) -> "treehold.Verification":
        """Check every object in the store. If any is damaged, the next checkpoint saves the whole tree afresh."""
        return verify_store(self._context, self._remote)

    def storage(self) -> Storage:
        """Return where the store is, how large it is, and when it was last compacted."""
        return describe_storage(self._context)

    def _start(
        self, root: MountSource | Mapping[str, MountSource], store: PathArgument | None, options: Options
    ) -> None:
        resources = Resources(mount_table(root, options), store, options)
        actor = Actor(
            options.get("author"),
            Policy().with_rules(options.get("authorizer")),
            Quota(listed_limits(options.get("limits"))),
        )
        self._context = Context(resources, actor)
        self._remote = RemoteAccess(resources.store.database)
        resources.store.fallback.fetch = self._remote.fetch_missing
        if resources.mounts_watched(Watch.ALWAYS):
            from treehold._watch.watcher import ensure_watcher

            # The watcher refers to the resources, so it would keep them for ever if nobody closed them.
            weakref.finalize(self, ensure_watcher(resources).abandon).atexit = False
