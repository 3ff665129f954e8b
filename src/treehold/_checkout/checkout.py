"""A real directory that holds a draft. Once it has been filled, only the journaled writer changes what it holds."""

import contextlib
import os
import stat
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from treehold._checkout.scan import ScanResult, scan_checkout
from treehold._disk.disk_cache import DiskCache, race_error
from treehold._disk.ignore_rules import Coverage
from treehold._disk.progress import ProgressHandler, ProgressMeter
from treehold._errors import errors_at
from treehold._fs.capabilities import backend_at, host_roots
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem
from treehold._git.mirror import literal_pattern
from treehold._git.repository import Repository
from treehold._objects.blobs import object_id
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Delta, Entry, same_entry
from treehold._objects.tree import Trees
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, enclosing, relocate, split
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import make_plan
from treehold._policy.authorizer import Authorizer
from treehold._posix.filesystem import LocalFileSystem
from treehold._snapshot.snapshotter import Snapshotter
from treehold._store.store import Store
from treehold._store.tables.transactions import CheckoutRow
from treehold._writer.cleanup import remove_all, remove_on_host
from treehold._writer.writer import Writer


class Parent(NamedTuple):
    """What a checkout needs of its workspace."""

    store: Store
    filesystem: FileSystem
    layout: Layout
    snapshotter: Snapshotter
    authorizer: Authorizer
    progress: ProgressHandler | None
    checkouts_directory: Callable[[], str]

    def host_path(self, path: str) -> str | None:
        backend, inner = backend_at(self.filesystem, path)
        return os.path.normpath(os.path.join(roots[0], inner)) if (roots := host_roots(backend)) else None


class Checkout:
    def __init__(self, parent: Parent, row: CheckoutRow) -> None:
        self.row = row
        self.parent = parent
        self.lock = f"checkout-{row.number}"
        """Shared while somebody works in it; exclusive while the pool does."""
        self.slot = os.path.join(parent.checkouts_directory(), str(row.number))
        self.directory = os.path.join(self.slot, row.name)
        self.filesystem = LocalFileSystem(self.directory)
        self._store = parent.store.for_checkout(row.number)
        self._writer = Writer(self.filesystem, self._store, parent.progress)

    @property
    def absent(self) -> set[str]:
        """The paths of the draft that it does not hold."""
        return {*self.row.shared, *self.row.hidden}

    def identity(self) -> str | None:
        """None if no directory is there. A link is never taken for one."""
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.lstat(self.directory).st_mode):
                return self.filesystem.attach(None)
        return None

    def save(self, **fields: object) -> None:
        self._store.checkouts.save(row := replace(self.row, **fields))
        self.row = row

    def scan(self, scope: Collection[str], keep: Callable[[ScanResult], None]) -> ScanResult:
        """`keep` takes the changes, if there are any, under the turn and in the transaction that notes them."""
        store, held = self._store, self.row.tree
        assert held is not None
        if store.journal.phases():
            with store.write_lock():
                self._writer.recover(Layout(), ())
        while True:
            sweeps, disk = store.state.get().gc_count, self._disk()
            with errors_at(None):
                scanned = scan_checkout(store, disk, held, scope, self._link_ids())
            disk.trees.buffer.wait()
            if scanned.tree == held:
                return scanned
            with store.write_lock(), store.transaction(durable=True):
                # A compaction meanwhile may have taken what the look had stored.
                if store.state.get().gc_count == sweeps:
                    disk.trees.buffer.flush()
                    if scanned.deltas:
                        keep(scanned)
                    self.save(tree=scanned.tree)
                    return scanned

    def missing(self, trees: Trees, tree: Entry) -> list[Delta]:
        """What has to be written for it to hold `tree`."""
        assert self.row.tree is not None
        return list(_saved_differences(trees, self.row.tree, tree, self.absent))

    def write(self, tree: Entry, commit: Callable[[], None]) -> None:
        """Make it hold `tree`, which is in the store, and `commit` in the same transaction. The turn must be held."""
        assert self.row.tree is not None
        draft = MutableTree(self._disk())
        deltas = self.missing(draft.trees, tree)
        if denied := [
            path for path, _, after in deltas if after and is_denied(self.parent.authorizer, path, after)
        ]:
            self.row.hidden = [*self.row.hidden, *denied]
            deltas = self.missing(draft.trees, tree)
        held = draft.trees.graft(self.row.tree, {path: after for path, _, after in deltas})
        for delta in deltas:
            self._clear_the_way(delta)
        for path, before, after in deltas:
            _change(draft, path, before, after)
        plan = make_plan(draft)

        def decide() -> None:
            commit()
            self.save(tree=held)

        if plan.actions:
            self._writer.write(plan, "update of a checkout", decide)
            self._writer.end_cleaned_up()
        else:
            draft.trees.buffer.flush()
            with self._store.transaction(durable=True):
                decide()

    def fill(self, tree: Entry, commit: Callable[[], None]) -> None:
        """Whatever it held is deleted. `tree` must be safe from compaction."""
        from treehold._checkout.populate import Populator
        from treehold._posix.bulk_write import sync_on_exit

        store, trees = self._store, self._store.builder()
        self.empty()
        with errors_at(self.directory, keep_named=True):
            os.makedirs(self.directory, 0o700)
            identity = self.identity()
            filler = Populator(self.parent.store, self.parent.filesystem, self.filesystem, self.absent)
            # After a loss of power, a file that had not reached the disk would look like an edit.
            with sync_on_exit(self.slot):
                held, rows = filler.fill(
                    trees, tree, ProgressMeter(self.parent.progress, "writing", (tree.totals or (0,))[0])
                )
        with store.write_lock(), store.transaction(durable=True):
            trees.buffer.flush()
            store.stat_cache.put(rows)
            commit()
            self.save(tree=held, identity=identity)

    def empty(self) -> None:
        with self._store.transaction(durable=True):
            self.save(tree=None, owner=None, heads={})
            self._store.stat_cache.forget()
            self._store.journal.end(list(self._store.journal.phases()))
        with errors_at(self.slot):
            remove_on_host(self.slot)

    def drop(self, path: str) -> None:
        """Delete something that is no part of any draft."""
        with errors_at(path), contextlib.ExitStack() as opened:
            holder = stat_or_none(self.filesystem, directory := split(path)[0])
            if holder is not None and stat.S_ISDIR(holder.mode) and not holder.mode & stat.S_IWUSR:
                self.filesystem.chmod(directory, stat.S_IMODE(holder.mode) | stat.S_IWUSR)
                opened.callback(self.filesystem.chmod, directory, stat.S_IMODE(holder.mode))
            remove_all(self.filesystem, path)

    def _clear_the_way(self, delta: Delta) -> None:
        """Ignored things are dropped where they stand in the way of a new file, or lie in a directory that goes."""
        path, before, after = delta
        if (before and after and before.is_directory == after.is_directory) or (
            before and not before.is_directory
        ):
            return
        held = self.row.tree
        assert held is not None
        disk = self._disk()
        if before is not None:
            scanned = scan_checkout(self._store, disk, held, [path], self._link_ids())
            if scanned.deltas:
                raise race_error(scanned.deltas[0].path)
            doomed = [each for each in scanned.left_out if enclosing(each, {path})]
        else:
            found = disk.entry(path)
            is_in_the_way = (
                found and not found.is_saved and not (after and after.is_directory and found.is_directory)
            )
            doomed = [path] if is_in_the_way else []
        for each in doomed:
            self.drop(each)
        if named := [each for each in doomed if not self.is_managed(each)]:
            self.save(dropped=[*self.row.dropped, *named])

    def is_managed(self, path: str) -> bool:
        """Whether treehold put it there: a link to a shared directory, or a repository with no new commit or ref."""
        directory, name = split(path)
        if name == ".git" and directory in self.row.heads:
            repository, given = Repository(self.filesystem, directory), self.row.heads[directory]
            head = repository.head()
            return head is None or (head, repository.refs_stamp()) == (given, self.row.refs.get(directory))
        return path in self.row.shared and os.path.islink(os.path.join(self.directory, path))

    def _link_ids(self) -> set[bytes]:
        return {object_id(os.fsencode(each)) for each in map(self.parent.host_path, self.row.shared) if each}

    def _disk(self) -> DiskCache:
        """A file that is made in a checkout is somebody's work however large it is."""
        layout, options = self.parent.layout, {}
        for point, each in self.parent.snapshotter.options().items():
            shared = [
                relocate(path, point, ROOT) for path in self.row.shared if layout.mount_of(path) == point
            ]
            options[point] = replace(
                each, max_file_size=None, ignore=(*each.ignore, *map(literal_pattern, shared))
            )
        return DiskCache(self.filesystem, self._store, Coverage(self.filesystem, layout, options))


def is_denied(authorizer: Authorizer, path: str, entry: Entry) -> bool:
    if authorizer.policy.allows_everything or path == ROOT:
        return False
    return not (authorizer.may_enter(path) if entry.is_directory else authorizer.may_read(path, entry.kind))


def _saved_differences(trees: Trees, held: Entry, tree: Entry, shared: Collection[str]) -> Iterator[Delta]:
    """What `tree` omits or shares counts as absent. Of a directory that goes, only the top is listed."""
    gone: set[str] = set()
    newly_shared = [
        Delta(path, entry.shallow(), None) for path in shared if (entry := trees.lookup(held, path))
    ]
    for path, before, after in [*newly_shared, *diff_trees(trees, held, tree)]:
        if after is not None and (not after.is_saved or (shared and enclosing(path, shared))):
            after = None
        if not same_entry(before, after) and not (gone and enclosing(path, gone)):
            yield Delta(path, before, after)
            if before is not None and before.is_directory and not (after and after.is_directory):
                gone.add(path)


def _change(draft: MutableTree, path: str, before: Entry | None, after: Entry | None) -> None:
    current = draft.save_entry(path)
    if current is not None and current.is_directory and before is None and after and after.is_directory:
        before = current  # an ignored directory of its own
    if not same_entry(current, before):
        raise race_error(path)
    if current is not None and (after is None or after.kind is not current.kind):
        draft.detach(path)
    if after is not None:
        draft.put(
            path,
            after
            if not (current and current.is_directory and after.is_directory)
            else current.with_mode(after.mode),
        )
