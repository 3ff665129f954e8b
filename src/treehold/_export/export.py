"""Making a git branch with a commit for each stage of the timeline.

git itself says what the working tree is, so the last tree is right even for what treehold does not save. The trees
before it differ only at the paths that the stages change.
"""

import tempfile
from typing import NamedTuple

from treehold._arguments import check_flags, check_text
from treehold._authors import SETUP_AUTHOR
from treehold._context.context import Context
from treehold._errors import (
    ConflictError,
    NoMatchError,
    NotPermittedError,
    RevisionNotFoundError,
    UnsupportedError,
)
from treehold._export import messages
from treehold._export.plumbing import IGNORE_FILE, SUBMODULE_MODE, GitEntry, Plumbing
from treehold._export.result import Export, ExportedCommit
from treehold._git.repository import Heads, start_of
from treehold._history.find_steps import is_by
from treehold._history.revisions import resolve_revision
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Entry, ExclusionReason, is_saved_file
from treehold._objects.tree import TreeBuilder
from treehold._paths.names import ROOT, enclosing, split
from treehold._results.history import Revision
from treehold._timeline.timeline import Stage, Timeline, read_timeline


class _Planned(NamedTuple):
    """A commit that is yet to be made. Its tree is in the repository."""

    tree: str
    message: str
    stage: Stage | None = None


def export(context: Context, branch: str, *, since: Revision, by: str | None, squash: bool) -> Export:
    """Make a new branch from the steps, as `Workspace.export` describes."""
    check_text("a branch", branch, required=True)
    check_text("by", by)
    check_flags(squash=squash)
    store = context.store
    with tempfile.TemporaryDirectory(prefix="treehold-export-") as scratch:
        git = Plumbing(_exportable_root(context), scratch)
        git.check_new_branch(branch)
        revision = None if since is None else resolve_revision(store, since)
        with context.tree.locked_snapshot(complete=True) as now:
            last = store.records.last_sequence()
        # git sees the workspace's files. A draft is those, with its differences from them.
        on_disk = context.snapshotter.snapshot().tree if store.scope.parts else now.tree
        with store.gc_lock(shared=True):
            trees = store.builder()
            timeline = read_timeline(store, trees, now.tree, last=last, since=revision)
            whole = timeline
            # A draft's history starts at its base, and a compaction drops the oldest records.
            is_past_known = not store.scope.parts and not store.state.get().gc_count
            if revision is None:
                timeline = _from_first_step(timeline, by)
                first_step = timeline.stages[0].step
                assert first_step is not None
                heads = first_step.heads_before
                first_tree = first_step.before
            else:
                heads = revision.heads
                first_tree = revision.tree
                # Earlier steps tell which files were ignored, unless their states were not kept.
                try:
                    whole = read_timeline(store, trees, now.tree, last=last, since=None)
                except UnsupportedError:
                    is_past_known = False
            base = _base_commit(git, heads)
            planner = _Planner(context, git, trees, base)
            planner.overlay(on_disk, now.tree)
            planned = planner.plan(timeline, whole, first_tree, now.tree, is_past_known=is_past_known)
        if by is not None:
            planned = _pick(git, base, planner.base_tree, planned, by)
        if not planned:
            raise _nothing_to_export(by)
        if squash:
            stages = [each.stage for each in planned if each.stage is not None]
            planned = [_Planned(planned[-1].tree, messages.squashed_message(stages))]
        commits = _commit(git, base, planned)
        git.create_branch(branch, commits[-1].id)
    return Export(branch, base, tuple(commits))


def _exportable_root(context: Context) -> str:
    """Return the root's directory, if this handle may hand all of it to git."""
    root = context.layout.host_of(ROOT)
    if root is None:
        raise UnsupportedError("only a real directory can be exported to git.")
    if ROOT in context.layout.read_only:
        raise NotPermittedError("the workspace is read-only, and an export adds to its repository.")
    if not context.authorizer.policy.allows_everything:
        raise NotPermittedError(
            "git reads every file, whatever the permission rules say.",
            hint="Export from a handle without rules.",
        )
    return root


def _is_by(stage: Stage | None, by: str) -> bool:
    """Return whether a stage is an author's, or takes back some of their work."""
    if stage is None or stage.step is None:
        return False
    return any(is_by(step.author, by) for step in (stage.step, *stage.reverses))


def _from_first_step(timeline: Timeline, by: str | None) -> Timeline:
    """Return a timeline that begins with the first step to export. All that precedes it is part of its start."""
    start = dict(timeline.start)
    for index, stage in enumerate(timeline.stages):
        is_work = stage.step is not None and stage.step.author != SETUP_AUTHOR
        is_wanted = is_work if by is None else _is_by(stage, by)
        if is_wanted and any(entry is None or entry.exclusion is None for entry in stage.entries.values()):
            return Timeline(start, timeline.stages[index:])
        start.update(stage.entries)
    raise _nothing_to_export(by)


def _nothing_to_export(by: str | None) -> NoMatchError:
    steps = "no step" if by is None else f"no step by {by!r}"
    return NoMatchError(
        f"there is nothing to export: {steps} that is in effect changes what git would commit."
    )


def _base_commit(git: Plumbing, heads: Heads) -> str | None:
    """Return the commit that HEAD was at in the root's repository, or None if there was none."""
    # Of the repositories at or above the root, the nearest has the shortest path.
    nearest = min((path for path in heads if start_of(path) == ROOT), key=len, default=None)
    if nearest is None or not heads[nearest].commit:
        return None
    commit = heads[nearest].commit
    if not git.has_commit(commit):
        raise RevisionNotFoundError(
            f"the work started from commit {commit}, which the repository no longer has.",
            hint="Export only what came after a later revision, with --since.",
        )
    return commit


class _Planner:
    """Writes the tree of each commit to the repository."""

    def __init__(self, context: Context, git: Plumbing, trees: TreeBuilder, base: str | None) -> None:
        self._layout = context.layout
        self._git = git
        self._trees = trees
        # A store inside the tree holds copies of ignored files.
        hidden = context.layout.hidden_directories
        stores = [path for path in hidden if hidden[path] is None and context.layout.mount_of(path) == ROOT]
        self._working = git.read_working_tree(without=stores)
        self._base = git.start_from(base)
        self.base_tree = git.write_tree()
        self._planned: list[_Planned] = []
        self._submodules = {
            path
            for entries in (self._base, self._working.entries)
            for path, entry in entries.items()
            if entry.mode == SUBMODULE_MODE
        }
        self._ignored: set[str] = set()
        self._filtered: set[str] = set()

    def overlay(self, on_disk: Entry, wanted: Entry) -> None:
        """Take another tree for the working tree, where it differs from the snapshot of the disk."""
        entries = {
            delta.path: delta.after for delta in diff_trees(self._trees, on_disk, wanted) if delta.is_change
        }
        if not entries:
            return
        paths = [path for path in entries if self._is_in_repository(path)]
        self._ignored = self._git.ignored(set(paths) - self._working.entries.keys() - self._base.keys())
        self._filtered = self._git.filtered(paths)
        self._git.put(_differences(self._base, self._working.entries))
        self._put_stored(entries)
        self._working = self._working._replace(entries=self._git.start_from(self._git.write_tree()))
        self._git.start_from(self.base_tree)

    def plan(
        self, timeline: Timeline, whole: Timeline, first_tree: Entry, present: Entry, *, is_past_known: bool
    ) -> list[_Planned]:
        """Return the commits that lead from the base to the working tree, without any that would be empty.

        `first_tree` is the stored tree at the timeline's start, and `present` the one at its end. `whole` is all
        that was read of history, of which `timeline` is the end. Unless `is_past_known`, more came before it.
        """
        paths = [path for path in timeline.start if self._is_in_repository(path)]
        absent = {path for path in paths if path not in self._working.entries}
        in_neither_end = absent - self._base.keys()
        self._ignored = self._git.ignored(absent) | self._once_ignored(whole, in_neither_end)
        if not is_past_known:
            self._ignored |= _older_than_history(timeline, whole, in_neither_end)
        self._filtered = self._git.filtered(paths)

        # What differs from the base, and was watched all along without being seen to change, is earlier work.
        self._git.put(
            {
                path: entry
                for path, entry in _differences(self._base, self._working.entries).items()
                if path not in timeline.start
                and not enclosing(path, self._submodules)
                and self._was_covered(first_tree, path)
                and self._was_covered(present, path)
            }
        )
        self._put_stored(timeline.start)
        self._add(messages.EARLIER_WORK)
        for stage in timeline.stages:
            self._put_stored(stage.entries)
            self._add(messages.stage_message(stage), stage)
        reached = self._git.start_from(self._last_tree())
        self._git.put(_differences(reached, self._working.entries))
        self._add(messages.UNRECORDED)
        return self._planned

    def _once_ignored(self, timeline: Timeline, paths: set[str]) -> set[str]:
        """Return those of these files that an earlier `.gitignore` matched while they existed.

        Otherwise a step that deletes `.gitignore`, and a later one that deletes `.env`, would commit the secret.
        """
        ignore_files = {path for path in timeline.start if path != ROOT and split(path)[1] == IGNORE_FILE}
        state = dict(timeline.start)
        ignored: set[str] = set()
        existed = _files_among(state, paths)
        for stage in timeline.stages:
            changes_rules = not ignore_files.isdisjoint(stage.entries)
            if changes_rules and existed:
                contents = {path: self._content(state[path]) for path in ignore_files}
                ignored |= self._git.ignored_under(existed, contents)
            state.update(stage.entries)
            if changes_rules:
                existed = _files_among(state, paths)
            else:
                existed |= _files_among(stage.entries, paths)
        return ignored

    def _content(self, entry: Entry | None) -> bytes:
        return self._trees.objects.read(entry.id) if entry is not None and is_saved_file(entry) else b""

    def _is_in_repository(self, path: str) -> bool:
        """Return whether git looks at the root's own file for this path."""
        if path == ROOT or path in self._working.frozen or enclosing(path, self._submodules):
            return False
        return self._layout.mount_of(path) == ROOT

    def _was_covered(self, tree: Entry, path: str) -> bool:
        entry = self._trees.lookup(tree, path)
        return entry is None or entry.exclusion in (None, ExclusionReason.NOT_REACHED)

    def _put_stored(self, entries: dict[str, Entry | None]) -> None:
        """Put in the index all of these that may be committed."""
        chosen: dict[str, Entry | None] = {}
        for path, entry in entries.items():
            if not self._is_in_repository(path):
                continue
            if entry is None or entry.is_directory:
                chosen[path] = None
            elif entry.exclusion is None and path not in self._ignored:
                chosen[path] = entry
        self._git.put_stored(self._trees.objects, chosen, self._filtered)

    def _last_tree(self) -> str:
        return self._planned[-1].tree if self._planned else self.base_tree

    def _add(self, message: str, stage: Stage | None = None) -> None:
        tree = self._git.write_tree()
        if tree != self._last_tree():
            self._planned.append(_Planned(tree, message, stage))


def _older_than_history(timeline: Timeline, whole: Timeline, paths: set[str]) -> set[str]:
    """Return those of these files whose creation no record shows. A rule that is gone may have ignored them."""
    older = _files_among(whole.start, paths)
    for stage in (*whole.stages, *timeline.stages):
        if not stage.is_recorded:
            older |= paths & stage.entries.keys()
    return older


def _files_among(entries: dict[str, Entry | None], paths: set[str]) -> set[str]:
    """Return those of these paths at which the entries have a file or a link, or may have had one."""
    existing = {path: entry for path, entry in entries.items() if entry is not None and path in paths}
    return {path for path, entry in existing.items() if entry.exclusion or not entry.is_directory}


def _differences(old: dict[str, GitEntry], new: dict[str, GitEntry]) -> dict[str, GitEntry | None]:
    return {path: new.get(path) for path in old | new if old.get(path) != new.get(path)}


def _pick(
    git: Plumbing, base: str | None, base_tree: str, planned: list[_Planned], by: str
) -> list[_Planned]:
    """Return only an author's commits, each merged onto the one before as by a cherry-pick."""
    git.start_from(base)
    picked = []
    previous_tree = base_tree
    picked_tree = base_tree
    for each in planned:
        if _is_by(each.stage, by):
            conflict = git.apply_difference(previous_tree, each.tree)
            if conflict is not None:
                raise ConflictError(
                    f"{_step_id(each)} builds on changes that are not by {by!r}. git says: {conflict}",
                    hint="No branch was made. Export everybody's changes instead, without --by.",
                )
            tree = git.write_tree()
            if tree != picked_tree:
                picked.append(each._replace(tree=tree))
            picked_tree = tree
        previous_tree = each.tree
    return picked


def _commit(git: Plumbing, base: str | None, planned: list[_Planned]) -> list[ExportedCommit]:
    commits = []
    parent = base
    for each in planned:
        parent = git.commit(each.tree, parent, each.message, each.stage.time if each.stage else 0)
        commits.append(ExportedCommit(parent, _step_id(each), each.message.partition("\n")[0]))
    return commits


def _step_id(planned: _Planned) -> str | None:
    if planned.stage is None or planned.stage.step is None:
        return None
    return f"s{planned.stage.step.number}"
