"""Pulling, and cloning, which is the first pull.

All that is needed is downloaded first, with no lock on the tree. Then one batch of the writer changes the files, and
the database transaction that commits it also puts the remote's history in place.
"""

import collections
import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from treehold._context.context import Context
from treehold._disk.progress import ProgressMeter
from treehold._errors import (
    Conflict,
    ConflictError,
    ConflictKind,
    ExistsError,
    InvalidArgumentError,
    LimitError,
)
from treehold._history.result_builder import ResultBuilder
from treehold._history.writing.run_mutation import authorize_plan, retry_on_race
from treehold._objects.diff import diff_trees, flatten
from treehold._objects.entry import Delta, Entry, same_content
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT
from treehold._plan.apply_delta import DeltaApplier, describe_conflicts
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import Plan, make_plan
from treehold._policy.policy import with_approvals
from treehold._remote import drafts
from treehold._remote.access import RemoteAccess
from treehold._remote.files.backend import damage_error
from treehold._remote.files.connection import Connection, Name, diverged_error, retry_if_overtaken
from treehold._remote.first_fill import FirstFill, can_fill
from treehold._remote.ignored import IgnoredPaths
from treehold._remote.incoming import IncomingHistory
from treehold._remote.link import (
    REMOTE_LOCK,
    fetch_everything,
    has_new_history,
    last_numbers,
    manifest_of,
    pointer_of,
    save_link,
)
from treehold._remote.options import adopt_options, match_ignore_rules
from treehold._remote.projection import RowMerger
from treehold._remote.pull_step import PullStep
from treehold._remote.push import check_is_outside
from treehold._remote.results import Pulled
from treehold._remote.rows import body_of, check_entry, decode_state, kept_entries
from treehold._results.skipped import Reason
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, RecordKind, RecordRow
from treehold._store.tables.remote import Link
from treehold._store.tables.transactions import TransactionRow
from treehold._undo.restore import restore

MAX_ENTRIES = 10_000_000
"""A few small trees that name each other many times could otherwise stand for any number of files."""

_EXPLANATIONS = {
    ConflictKind.BOTH_MODIFIED: "has been changed here, and differently on the remote",
    ConflictKind.BOTH_CREATED: "is here already, with content that the remote does not have",
    ConflictKind.MODIFIED_AND_DELETED: "has been changed on one side and deleted on the other",
    ConflictKind.STRUCTURAL: "is a file or a directory that is in the way",
    ConflictKind.IN_USE: "is open for writing in another program",
}


class _Written(NamedTuple):
    """What a pull did to the disk."""

    plan: Plan
    skipped: dict[str, Reason]


def pull(context: Context, access: RemoteAccess, key: str | None, *, full: bool) -> Pulled:
    """Bring a workspace forward to what its name on its remote stands for."""
    store = context.store

    def attempt() -> Pulled:
        state = store.remote.state()
        link = state.link
        if link is None:
            raise InvalidArgumentError(
                "this workspace has no remote yet.", hint="Push it first, or make a clone."
            )
        connection = access.connect(link.url, key)
        target = connection.existing_name(link.name)
        known = pointer_of(link)
        own_revisions = (known.revision, *(() if state.upload is None else state.upload.revisions))
        if target.pointer.revision in own_revisions:
            return Pulled(
                link.url, link.name, changed=False, steps=(), changes=ResultBuilder(context).changes([])
            )
        if target.pointer.lineage != known.lineage:
            raise diverged_error(link.url, link.name, "that name has been given to another history")
        if target.pointer.generation < known.generation:
            raise damage_error(f"{link.name} has gone back to an older state")
        pulling = _Pull(context, access, connection, target, link)
        written = pulling.run()
        changes = ResultBuilder(context).changes(written.plan.deltas, skipped=written.skipped, is_own=True)
        steps = tuple(f"s{number}" for number in pulling.history.new_steps())
        return Pulled(link.url, link.name, changed=True, steps=steps, changes=changes)

    with store.locks.hold(REMOTE_LOCK):
        result = retry_if_overtaken(attempt)
        if full:
            _fetch_rest(context, access)
        return result


def clone(
    context: Context,
    access: RemoteAccess,
    url: str,
    name: str,
    key: str | None,
    *,
    at: str | None,
    full: bool,
) -> None:
    """Make a workspace that has no history of its own the same as one on a remote."""
    check_is_outside(context, url)

    def attempt() -> None:
        if context.store.remote.state().link is not None:
            raise _has_history_error()
        connection = access.connect(url, key)
        cloning = _Pull(context, access, connection, connection.existing_name(name), None)
        cloning.run(also_fetched=None if at is None else cloning.history.tree_of(at))

    with context.store.locks.hold(REMOTE_LOCK):
        retry_if_overtaken(attempt)
        if full:
            _fetch_rest(context, access)
    if at is not None:
        restore(context, at, paths=None, dry_run=False, force=True)


def check_revision(url: str, name: str, key: str | None, revision: str) -> None:
    """Raise unless a workspace on a remote has a revision. Nothing is written on this machine."""

    def attempt() -> None:
        with contextlib.closing(Store(None)) as scratch:
            access = RemoteAccess(scratch.database)
            connection = access.connect(url, key)
            manifest = connection.read_manifest(connection.existing_name(name).pointer.manifest)
            fetcher = access.fetcher(connection)
            fetcher.load_catalog(manifest.index)
            IncomingHistory(scratch, fetcher, manifest, None).tree_of(revision)

    retry_if_overtaken(attempt)


def _fetch_rest(context: Context, access: RemoteAccess) -> None:
    link = context.store.remote.state().link
    assert link is not None
    fetch_everything(context, access, link)


class _Pull:
    """One attempt to pull. With no link it is a clone. The store's remote lock must be held."""

    def __init__(
        self, context: Context, access: RemoteAccess, connection: Connection, target: Name, link: Link | None
    ) -> None:
        """Download the manifest, the indexes and the history."""
        self._context = context
        self._store = context.store
        self._connection = connection
        self._target = target
        self._link = link
        self._check_no_new_history()
        self._manifest = connection.read_manifest(target.pointer.manifest)
        self._state = decode_state(self._manifest.state)
        self._fetcher = access.fetcher(connection)
        self._keeps_catalog = link is not None and pointer_of(link).layout == target.pointer.layout
        known = manifest_of(link).index if link is not None and self._keeps_catalog else None
        self._edition = self._fetcher.load_catalog(self._manifest.index, known=known)
        self.history = IncomingHistory(self._store, self._fetcher, self._manifest, link)

    def run(self, also_fetched: Entry | None = None) -> _Written:
        """Download the tree, and perhaps another. Then write the first."""
        if self._link is None:
            # The options decide which of the files that are here already get saved, and so need no download.
            adopt_options(self._store, self._state)
        found = self._context.snapshotter.snapshot().tree
        will_fill = self._link is None and can_fill(self._context, found)
        self._download([] if also_fetched is None else [also_fetched], with_files=not will_fill)
        return with_approvals(lambda: retry_on_race(self._write))

    def _check_no_new_history(self) -> None:
        if self._link is not None:
            drafts.check_none_is_unnamed(self._context)
        if not has_new_history(self._store, self._link):
            return
        if self._link is None:
            raise _has_history_error()
        raise diverged_error(self._link.url, self._link.name, "each has history that the other lacks")

    def _download(self, other_trees: list[Entry], *, with_files: bool) -> None:
        """Fetch the tree, the open drafts, and the listings that a status or a checkpoint compares with."""
        trees = self._store.trees
        file_ids = self._fetcher.fetch_trees(trees, [self._state.tree])
        _check_tree(trees, self._state.tree)
        for row in self.history.rows("transactions"):
            other_trees = [*other_trees, *kept_entries("transactions", row)]
        other_ids = self._fetcher.fetch_trees(trees, other_trees)
        compared: list[Entry] = []
        for row in collections.deque(self.history.rows("checkpoints"), maxlen=1):
            compared += kept_entries("checkpoints", row)
        for row in self.history.latest_steps() if self._link is None else ():
            compared += itertools.islice(kept_entries("steps", row), 1)
        self._fetcher.fetch_trees(trees, compared)
        wanted = {*file_ids, *other_ids} if with_files else set(other_ids).difference(file_ids)
        if wanted:
            meter = ProgressMeter(self._context.resources.progress, "downloading", len(wanted))
            self._fetcher.fetch(wanted, meter)
            meter.finish()

    def _write(self) -> _Written:
        context = self._context
        drafts.scan_checkouts(context)
        with context.snapshotter.locked_snapshot(complete=True) as now:
            if self._store.steps.intervals():
                raise ConflictError(
                    "a step is being recorded. Nothing was changed.", hint="Pull once it has ended."
                )
            self._check_no_new_history()
            replaced_drafts = self._fit_history(now.tree)
            fill = None
            if self._link is None and can_fill(context, now.tree):
                fill = FirstFill(context, self._fetcher, self._state.tree)
            written = self._plan(now.tree) if fill is None else _Written(fill.plan, {})
            plan = written.plan
            results = ResultBuilder(context)
            authorize_plan(
                context.authorizer, results, plan, dry_run=False, check_quota=context.tree.check_quota
            )

            before, after, apply = context.tree.prepare_write(plan, RecordKind.APPLY, None)
            differences = diff_trees(plan.source.trees, self._state.tree, after)
            own_edits = [delta for delta in differences if delta.is_change and delta.path != ROOT]

            def commit() -> None:
                step = None if self._link is None else PullStep(context, self._link, plan, before, after)
                self._commit(own_edits, {delta.path for delta in plan.deltas}, step)
                match_ignore_rules(
                    context,
                    None if self._link is None else self._link.tree,
                    self._state.tree,
                    after,
                    lacks_index=bool(self._state.heads.keys() - now.heads.keys()),
                )
                for row in replaced_drafts:
                    drafts.release_checkout(context, row)
                if fill is not None:
                    self._store.stat_cache.put(fill.stat_cache_rows())

            has_own_records = (
                self._store.records.last_lasting_sequence() > last_numbers(self._link)["records"]
            )
            apply(commit)
        watcher = context.resources.watcher
        if has_own_records and watcher is not None:
            # Some of the incoming records have numbers that the event streams have passed already.
            watcher.announce(ROOT, Reason.OVERFLOW)
        return written

    def _fit_history(self, present: Entry) -> list[TransactionRow]:
        """Fit the incoming history to the store's own, and return the drafts that it changes or ends."""
        self.history.add_pages_changed_here()
        if self._link is None:
            return []
        is_encrypted = self._connection.sealer.is_encrypted
        self.history.keep_withheld_parts(RowMerger(self._store, is_encrypted=is_encrypted))
        replaced = self.history.replaced_drafts()
        ignored = None if is_encrypted else IgnoredPaths(self._context, present)
        for row in replaced:
            drafts.check_can_replace(self._context, row, ignored)
        return replaced

    def _plan(self, found: Entry) -> _Written:
        """Plan the changes, given the tree that is on the disk."""
        trees = self._store.trees
        if self._link is None:
            deltas = self._deltas_of_clone(found)
        else:
            deltas = list(_changes(trees, self._link.tree, self._state.tree))
        # Usually they are all there. But a compaction may have run, or the directory have ceased to be empty.
        self._fetcher.fetch(new.id for _, _, new in deltas if new is not None and new.id)
        planned = MutableTree(self._context.snapshotter.new_disk_cache())
        applier = DeltaApplier(planned)
        applier.apply(deltas)
        if applier.conflicts:
            raise self._conflict_error(applier.conflicts)
        plan = make_plan(planned)

        # The plan was made under the ignore files that are here now, and the pull may bring others.
        ignored = {
            path: new.exclusion for path, _, new in deltas if new is not None and new.exclusion is not None
        }
        plan.deltas = [
            Delta(
                path, old, new.with_exclusion(ignored[path]) if new is not None and path in ignored else new
            )
            for path, old, new in plan.deltas
        ]
        return _Written(plan, applier.skipped)

    def _commit(self, own_edits: list[Delta], written: set[str], step: PullStep | None) -> None:
        """Put the remote's history in place, followed by the edits by which the disk differs from its tree."""
        store = self._store
        self._check_no_new_history()  # A conversation or a draft can change without the write lock.
        recorded = self.history.install(written, step)
        unrecorded = [delta for delta in own_edits if delta.path not in recorded]
        if unrecorded:
            recording = self._context.resources.recording
            row = RecordRow(RecordKind.OUTSIDE, step=None, author=None, changed=True, recording=recording)
            store.records.add(row, RecordBody(unrecorded, moves=[]))

        state = store.state.get()
        store.state.update(
            dropped=self._state.dropped,
            gc_count=max(state.gc_count, int(self._state.is_compacted)),
            protected=None,  # It accounts for records by their numbers, which have changed.
        )
        edition = self._edition
        if self._link is not None and self._keeps_catalog:
            edition = self._link.edition
        store.remote.keep_editions(edition, [self._edition])
        save_link(store, self._connection, self._target.name, self._target.pointer, self._manifest, edition)

    def _deltas_of_clone(self, found: Entry) -> list[Delta]:
        """Return the changes from what the directory holds to the tree, as far as they destroy nothing unsaved.

        A file is replaced only if the remote has its content, and deleted only if history shows that very version
        at that path. A delta from nothing to a file that is in the way makes a conflict.
        """
        changes = list(_changes(self._store.trees, found, self._state.tree))
        saved = self._store.remote.locate([old.id for _, old, _ in changes if old is not None and old.id])
        extra = {path: old for path, old, new in changes if new is None}
        in_history = set()
        for row in self.history.rows("records") if extra else ():
            for path, old, _ in body_of(row).deltas:
                if old is not None and path in extra and same_content(old, extra[path]):
                    in_history.add(path)

        deltas = []
        for path, old, new in changes:
            is_replaceable = old is None or old.is_directory or old.id in saved or same_content(old, new)
            if new is not None:
                deltas.append(Delta(path, old if is_replaceable else None, new))
            elif is_replaceable and path in in_history:
                deltas.append(Delta(path, old, None))
        return deltas

    def _conflict_error(self, conflicts: dict[str, ConflictKind]) -> ConflictError:
        listed = [Conflict(path, conflicts[path]) for path in sorted(conflicts)]
        hint = "Move those files away, or clone into another directory."
        if self._link is not None:
            hint = "Take back those edits or move those files away, and pull again. Or push under a new name."
        action = "clone" if self._link is None else "pull"
        return ConflictError(
            f"cannot {action}: {describe_conflicts(listed, _EXPLANATIONS)}. Nothing was written.",
            listed,
            hint=hint,
        )


def _changes(trees: Trees, old: Entry, new: Entry) -> Iterator[Delta]:
    """Yield what has to change for one tree to become another. Whatever `new` omits is left as it is."""
    for delta in diff_trees(trees, old, new):
        path, before, after = delta
        if path == ROOT:
            continue
        if delta.is_change:
            yield delta
        elif before is not None and not before.is_saved and after is not None and after.is_saved:
            top = trees.lookup(new, path)
            assert top is not None
            yield from (
                Delta(inner, None, entry) for inner, entry in flatten(trees, top, path) if entry.is_saved
            )


def _check_tree(trees: Trees, root: Entry) -> None:
    """Check each entry of a tree from a remote, and that there are not too many. Each listing is read once."""
    counts: dict[bytes, int] = {}
    stack = [root.id]
    while stack:
        entries = trees.read(stack[-1]).entries.values()
        subtrees = [entry.id for entry in entries if entry.is_directory and entry.id]
        uncounted = {id for id in subtrees if id not in counts}
        if uncounted:
            stack += uncounted
            continue
        for entry in entries:
            check_entry(entry)
        count = counts[stack.pop()] = len(entries) + sum(counts[id] for id in subtrees)
        if count > MAX_ENTRIES:
            raise LimitError(
                f"the workspace on the remote has more than {MAX_ENTRIES:,} files and directories."
            )


def _has_history_error() -> ExistsError:
    return ExistsError(
        "this directory has a history already, which a clone would replace.",
        hint="If it is a clone, pull. Otherwise choose another directory, "
        "or delete its history with `treehold stores --delete DIR`.",
    )
