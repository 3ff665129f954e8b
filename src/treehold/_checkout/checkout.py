"""A real directory that holds a draft. Once it has been filled, the draft is written to it only through the journal."""

import contextlib
import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from treehold._checkout.references import References, find_references, update_references
from treehold._checkout.scan import ScanResult, interpret_walk, scan_checkout
from treehold._context.context import Context
from treehold._disk.disk_cache import DiskCache, race_error
from treehold._disk.ignore_rules import Coverage
from treehold._disk.progress import ProgressHandler, ProgressMeter
from treehold._errors import CorruptStoreError, errors_at
from treehold._fs.capabilities import backend_at, host_roots
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem
from treehold._git.repository import Repository
from treehold._git.tips import abandoned_commits
from treehold._objects.blobs import object_id
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Delta, Entry, same_entry
from treehold._objects.tree import Trees
from treehold._paths.ignore_patterns import literal_pattern
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, collapse, enclosing, relocate, split
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import make_plan
from treehold._policy.authorizer import Authorizer
from treehold._posix.filesystem import LocalFileSystem
from treehold._posix.identity import is_same_entry
from treehold._snapshot.snapshotter import Snapshotter
from treehold._store.store import Store
from treehold._store.tables.transactions import CheckoutRow
from treehold._writer.cleanup import remove_all, remove_on_host
from treehold._writer.writer import Writer

if TYPE_CHECKING:
    from treehold._snapshot.checkout_tracker import CheckoutTrackers

_PRIVATE_DIRECTORY_MODE = 0o700


class ParentWorkspace(NamedTuple):
    """What a checkout needs of the workspace that its draft belongs to."""

    store: Store
    filesystem: FileSystem
    layout: Layout
    snapshotter: Snapshotter
    authorizer: Authorizer
    progress: ProgressHandler | None
    checkouts_directory: Callable[[], str]
    """Returns the directory that holds all checkouts. It is a function, because it may have to make one."""
    trackers: "CheckoutTrackers | None"

    @classmethod
    def of(cls, context: Context) -> "ParentWorkspace":
        """Return the parts of a workspace's context that a checkout needs."""
        return cls(
            context.store,
            context.filesystem,
            context.layout,
            context.snapshotter,
            context.authorizer,
            context.resources.progress,
            context.resources.checkouts_directory,
            context.resources.checkout_trackers,
        )

    @property
    def root(self) -> str | None:
        """The real path of the root on this machine, or None if it has none."""
        roots = host_roots(backend_at(self.filesystem, ROOT)[0]) if ROOT in self.layout.mount_points else ()
        return roots[0] if roots else None

    def kept_directory(self) -> str:
        """Return the directory that holds the kept repositories. For a store in memory, it outlives the store."""
        if self.store.directory is None:
            return self.checkouts_directory() + "-repositories"
        return os.path.join(self.store.directory, "repositories")

    def host_path(self, path: str) -> str | None:
        """Return where a workspace path is on this machine, or None if its backend is not a real disk."""
        backend, inner_path = backend_at(self.filesystem, path)
        roots = host_roots(backend)
        if not roots:
            return None
        return os.path.normpath(os.path.join(roots[0], inner_path))


class Checkout:
    """One directory of the pool, and its row in the store.

    `row.tree` is what the directory held when it was last scanned or written. Any difference from that is
    taken for somebody's edit to the draft, so the row and the directory must change together.

    Attributes:
        row: The stored state. Change it with `save()`.
        parent: The workspace that the draft belongs to.
        lock_name: The name of a lock, held shared while somebody works here, and exclusively while the pool does.
        slot: The directory that holds `directory`, with room for temporary files. It is named after the draft.
        directory: The host path of the checkout's top.
        filesystem: A backend whose root is `directory`.
        slot_filesystem: A backend whose root is `slot`.
    """

    def __init__(self, parent: ParentWorkspace, row: CheckoutRow) -> None:
        self.row = row
        self.parent = parent
        self.lock_name = lock_name(row.number)
        self.slot = os.path.join(parent.checkouts_directory(), row.slot or str(row.number))
        self.directory = os.path.join(self.slot, row.name)
        self.filesystem = LocalFileSystem(self.directory)
        self.slot_filesystem = LocalFileSystem(self.slot)
        self._store = parent.store.for_checkout(row.number)
        self._writer = Writer(self.filesystem, self._store, parent.progress)

    @property
    def withheld_paths(self) -> set[str]:
        """The paths of the draft that are not copied here, because they are shared or the rules deny them."""
        return {*self.row.shared, *self.row.hidden}

    def identity(self) -> str | None:
        """Return a token that changes if the directory is replaced, or None if no directory is there.

        A link to a directory is never taken for one.
        """
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.lstat(self.directory).st_mode):
                found = self.filesystem.attach(None)
                known = self.row.identity
                return known if known and is_same_entry(known, found) else found
        return None

    def save(self, **fields: object) -> None:
        """Change these fields of the row, in the store and in memory."""
        row = replace(self.row, **fields)
        self._store.checkouts.save(row)
        self.row = row

    def is_managed(self, path: str) -> bool:
        """Return whether treehold put this entry here, so that deleting it loses nobody's work.

        That is a link to a shared directory, or a repository with no new commit or ref.
        """
        directory, name = split(path)
        if name == ".git" and directory in self.row.heads:
            repository = self.repository(directory)
            head = repository.head()
            if head is None:
                return True
            is_at_given_head = head == self.row.heads[directory]
            return is_at_given_head and work_stamp(repository) == self.row.refs.get(directory)
        return path in self.row.shared and os.path.islink(os.path.join(self.directory, path))

    def repository(self, path: str) -> Repository:
        """Return the repository whose top is at a path. That may be above the directory, and outlast it."""
        return Repository(self.slot_filesystem, self.path_in_slot(path) or self.row.name)

    def path_in_slot(self, path: str) -> str | None:
        """Return the path in the slot for one from the directory, such as `../lib`, or None if it leaves the slot."""
        return None if path.startswith("/") else collapse(f"{self.row.name}/{path}")

    def references_in(self, trees: Trees, tree: Entry) -> References:
        """Return the references in a tree, reading only what differs from the one that the directory holds."""
        if self.row.tree is None or self.row.references is None:
            return find_references(trees, tree, self.parent.root)
        return update_references(trees, self.row.references, self.row.tree, tree, self.parent.root)

    def keep_git_work(self, paths: Iterable[str]) -> None:
        """Keep a copy of each repository with one of these `.git` paths, if it has work that is nowhere else."""
        slot_prefix = os.path.realpath(self.slot) + "/"
        for top, name in map(split, paths):
            if name != ".git":
                continue
            repository = self.repository(top)
            common = repository.common_directory
            is_own = common.has_directory("objects") and common == repository.git_directory
            if not is_own or not os.path.realpath(common.host_path() or "").startswith(slot_prefix):
                continue
            if top in self.row.heads and repository.head() and self.is_managed(f"{top}/.git"):
                continue
            from treehold._checkout import kept_git

            original = Repository(self.parent.filesystem, top)
            stem = self.row.slot or f"checkout.{self.row.number}"
            with errors_at(self.parent.kept_directory()):
                kept = kept_git.keep(repository, original, self.parent.kept_directory(), stem)
            if kept is not None:
                self.save(kept=[*self.row.kept, kept])

    def scan(self, scope: Collection[str], keep: Callable[[ScanResult], None]) -> ScanResult:
        """Find what has changed at and beneath the paths of `scope`, and save it as `row.tree`.

        If anything has changed, `keep` is called to store that in a draft. It runs under the write lock, and
        in the database transaction that saves the row, so a crash cannot lose a change or count it twice.
        """
        store = self._store
        known_tree = self._known_tree()
        if store.journal.phases():
            # A write to this checkout was cut off. Its half must not be taken for somebody's edits.
            with store.write_lock():
                self._writer.recover(Layout(), ())
        while True:
            gc_count = store.state.get().gc_count
            disk = self._disk_cache()
            try:
                with errors_at(None):
                    scanned = self._scan_once(disk, scope)
            except CorruptStoreError:
                if store.state.get().gc_count == gc_count:
                    raise
                continue
            disk.trees.buffer.wait()
            if scanned.tree == known_tree:
                return scanned
            with store.write_lock(), store.transaction(durable=True):
                if store.state.get().gc_count != gc_count:
                    # A garbage collection may have deleted what the scan had stored.
                    continue
                disk.trees.buffer.flush()
                if scanned.deltas:
                    keep(scanned)
                self.save(tree=scanned.tree, references=self.references_in(disk.trees, scanned.tree))
                return scanned

    def deltas_to(self, trees: Trees, tree: Entry) -> list[Delta]:
        """Return what has to be written for the directory to hold `tree`."""
        return list(_deltas_to_write(trees, self._known_tree(), tree, self.withheld_paths))

    def write(self, tree: Entry, commit: Callable[[], None]) -> None:
        """Make the directory hold `tree`, by writing only what differs, all or nothing.

        The write lock must be held, and `tree` must be in the store. `commit` is called in the database
        transaction that makes the write final.
        """
        planned = MutableTree(self._disk_cache())
        deltas = self.deltas_to(planned.trees, tree)
        authorizer = self.parent.authorizer
        denied = [path for path, _, after in deltas if after and is_denied(authorizer, path, after)]
        if denied:
            self.row.hidden = [*self.row.hidden, *denied]
            deltas = self.deltas_to(planned.trees, tree)
        new_tree = planned.trees.graft(self._known_tree(), {path: after for path, _, after in deltas})

        for delta in deltas:
            self._drop_obstacles(delta)
        for delta in deltas:
            _plan_delta(planned, delta)
        plan = make_plan(planned)
        references = self.references_in(planned.trees, new_tree)

        def commit_with_row() -> None:
            commit()
            self.save(tree=new_tree, references=references)

        if plan.actions:
            self._writer.write(plan, "update of a checkout", commit_with_row)
            self._writer.drop_finished_batches()
        else:
            planned.trees.buffer.flush()
            with self._store.transaction(durable=True):
                commit_with_row()

    def fill(self, tree: Entry, commit: Callable[[], None]) -> None:
        """Delete whatever the directory holds, and write all of `tree` to it.

        `tree` must be safe from garbage collection. `commit` is called in the database transaction that
        marks the directory as filled.
        """
        # These are imported on first use, to keep start-up quick.
        from treehold._checkout.populate import Populator, stat_cache_rows
        from treehold._posix.bulk_write import last_past_time_ns, sync_on_exit

        store = self._store
        trees = store.builder()
        file_count = tree.totals[0] if tree.totals else 0
        self.empty()
        with errors_at(self.directory, keep_named=True):
            os.makedirs(self.directory, _PRIVATE_DIRECTORY_MODE)
            identity = self.identity()
            populator = Populator(
                self.parent.store, self.parent.filesystem, self.filesystem, self.withheld_paths
            )
            # After a loss of power, a file that had not reached the disk would look like an edit.
            with sync_on_exit(self.slot):
                meter = ProgressMeter(self.parent.progress, "writing", file_count)
                new_tree = populator.fill(trees, tree, meter)
                cutoff_ns = last_past_time_ns(self.slot)
                rows = stat_cache_rows(self.filesystem, self._coverage(), trees, new_tree, cutoff_ns)
        references = self.references_in(trees, new_tree)
        with store.write_lock(), store.transaction(durable=True):
            trees.buffer.flush()
            store.stat_cache.put(rows)
            commit()
            self.save(tree=new_tree, identity=identity, references=references)

    def empty(self) -> None:
        """Delete the directory and all that it holds.

        The row is cleared first, so that after a crash the missing files are not taken for deletions.
        """
        with self._store.transaction(durable=True):
            self.save(tree=None, owner=None, heads={}, placed={})
            self._store.stat_cache.forget()
            self._store.journal.end(list(self._store.journal.phases()))
        if self.parent.trackers is not None:
            self.parent.trackers.drop(self.row.number)
        with errors_at(self.slot):
            remove_on_host(self.slot)
        self.slot_filesystem = LocalFileSystem(self.slot)

    def drop(self, path: str) -> None:
        """Delete for good something that is no part of any draft. If it is a repository, its work is kept."""
        in_slot = self.path_in_slot(path)
        assert in_slot is not None
        self.keep_git_work([path])
        with errors_at(path):
            self.drop_in_slot(in_slot)

    def drop_in_slot(self, path: str) -> None:
        """Delete what is at a path in the slot, even from a read-only directory."""
        filesystem = self.slot_filesystem
        directory = split(path)[0]
        with contextlib.ExitStack() as restoring:
            found = stat_or_none(filesystem, directory)
            if found is not None and stat.S_ISDIR(found.mode) and not found.mode & stat.S_IWUSR:
                mode = stat.S_IMODE(found.mode)
                filesystem.chmod(directory, mode | stat.S_IWUSR)
                restoring.callback(filesystem.chmod, directory, mode)
            remove_all(filesystem, path)

    def _scan_once(self, disk: DiskCache, scope: Collection[str]) -> ScanResult:
        """Scan the paths of `scope`. For the whole directory, a feed saves the walk if there is one."""
        trackers = self.parent.trackers
        tracker = None
        if trackers is not None and ROOT in scope:
            tracker = trackers.get(self.row.number, self.row.identity, self.filesystem)
        tracked = None if tracker is None else tracker.read(self._store, self._coverage)
        if tracked is None:
            return scan_checkout(self._store, disk, self._known_tree(), scope, self._shared_link_ids())
        walked_tree, hard_linked = tracked
        return interpret_walk(disk, self._known_tree(), walked_tree, hard_linked, self._shared_link_ids())

    def _known_tree(self) -> Entry:
        assert self.row.tree is not None, "the checkout has not been filled"
        return self.row.tree

    def _drop_obstacles(self, delta: Delta) -> None:
        """Delete the ignored entries that would block a delta, and note them so that the user is told."""
        path, before, after = delta
        if before is None:
            obstacles = [path] if self._is_blocked(path, after) else []
        elif before.is_directory and not _is_directory(after):
            obstacles = self._left_out_beneath(path)
        else:
            return
        self.keep_git_work(obstacles)
        for obstacle in obstacles:
            self.drop(obstacle)
        dropped = [obstacle for obstacle in obstacles if not self.is_managed(obstacle)]
        if dropped:
            self.save(dropped=[*self.row.dropped, *dropped])

    def _is_blocked(self, path: str, new_entry: Entry | None) -> bool:
        """Return whether something unsaved is where a new entry must go. A directory may take over another."""
        found = self._disk_cache().entry(path)
        if found is None or found.is_saved:
            return False
        return not (found.is_directory and _is_directory(new_entry))

    def _left_out_beneath(self, directory: str) -> list[str]:
        """Return what a directory holds that is no part of the draft. Raise if it holds an unseen edit."""
        scanned = scan_checkout(
            self._store, self._disk_cache(), self._known_tree(), [directory], self._shared_link_ids()
        )
        if scanned.deltas:
            raise race_error(scanned.deltas[0].path)
        return [path for path in scanned.left_out if enclosing(path, {directory})]

    def _shared_link_ids(self) -> set[bytes]:
        """Return the object ids of the links to shared directories, which identify one even if it is moved."""
        targets = map(self.parent.host_path, self.row.shared)
        return {object_id(os.fsencode(target)) for target in targets if target}

    def _disk_cache(self) -> DiskCache:
        """Return a fresh view of the directory."""
        return DiskCache(self.filesystem, self._store, self._coverage())

    def _coverage(self) -> Coverage:
        """Return the parent's ignore rules, with shared paths ignored too.

        There is no size limit: a file that is made in a checkout is somebody's work, however large it is.
        """
        layout = self.parent.layout
        options_by_mount = {}
        for point, options in self.parent.snapshotter.capture_options().items():
            shared_patterns = [
                literal_pattern(relocate(path, point, ROOT))
                for path in self.row.shared
                if layout.mount_of(path) == point
            ]
            options_by_mount[point] = replace(
                options, max_file_size=None, ignore=(*options.ignore, *shared_patterns)
            )
        return Coverage(self.filesystem, layout, options_by_mount, copy_of=self.parent.filesystem)


def lock_name(number: int) -> str:
    """Return the name of the lock of the checkout that has this number."""
    return f"checkout-{number}"


def work_stamp(repository: Repository) -> str:
    """Return a token that changes with a ref, a new worktree, or a commit that is left on a detached HEAD."""
    directory = repository.git_directory
    return repository.refs_stamp() + "".join([*abandoned_commits(directory), *directory.scan("worktrees")])


def is_denied(authorizer: Authorizer, path: str, entry: Entry) -> bool:
    """Return whether the rules keep an entry out of a checkout, where any program could read it."""
    if authorizer.policy.allows_everything or path == ROOT:
        return False
    if entry.is_directory:
        return not authorizer.may_enter(path)
    return not authorizer.may_read(path, entry.kind)


def _is_directory(entry: Entry | None) -> bool:
    return entry is not None and entry.is_directory


def _deltas_to_write(trees: Trees, old: Entry, new: Entry, withheld: Collection[str]) -> Iterator[Delta]:
    """Yield the deltas that turn a directory holding `old` into one holding `new`.

    A path that `new` did not save, or that is withheld, counts as absent. Of a directory that goes, only
    the top is yielded.
    """
    newly_withheld = []
    for path in withheld:
        if entry := trees.lookup(old, path):
            newly_withheld.append(Delta(path, entry.shallow(), None))

    # The tests for empty sets spare a walk up the ancestors of every path.
    removed_directories: set[str] = set()
    for path, before, after in [*newly_withheld, *diff_trees(trees, old, new)]:
        if after is not None and (not after.is_saved or (withheld and enclosing(path, withheld))):
            after = None
        if same_entry(before, after) or (removed_directories and enclosing(path, removed_directories)):
            continue
        yield Delta(path, before, after)
        if before is not None and before.is_directory and not _is_directory(after):
            removed_directories.add(path)


def _plan_delta(planned: MutableTree, delta: Delta) -> None:
    """Make one delta in the mutable tree. Raise if the disk no longer holds what the delta starts from."""
    path, before, after = delta
    current = planned.save_entry(path)
    keeps_directory = current is not None and current.is_directory and _is_directory(after)
    if before is None and keeps_directory:
        # The checkout has an ignored directory of its own there, which becomes the draft's.
        before = current
    if not same_entry(current, before):
        raise race_error(path)

    if current is not None and (after is None or after.kind is not current.kind):
        planned.detach(path)
    if after is None:
        return
    if current is not None and keeps_directory:
        planned.put(path, current.with_mode(after.mode))
    else:
        planned.put(path, after)
