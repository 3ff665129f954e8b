"""A real directory that holds a draft. Once it has been filled, only the journaled writer changes what it holds."""

import contextlib
import os
import stat
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from treehold._change.draft import Draft
from treehold._change.gate import Gate
from treehold._change.plan import make_plan
from treehold._change.sweeping import remove_all, remove_on_host
from treehold._change.writer import Writer
from treehold._drafts.sight import Sight, look
from treehold._errors import about
from treehold._fs.git import Repository
from treehold._fs.git_mirror import literal_pattern
from treehold._fs.local import LocalFileSystem
from treehold._fs.protocol import FileSystem, backend_at, host_roots
from treehold._observe.capture import stat_or_none
from treehold._observe.live import Live, stale
from treehold._observe.observer import Observer
from treehold._observe.progress import Meter, ProgressHandler
from treehold._observe.rules import Coverage
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, enclosing, relocate, split
from treehold._store.compare import differences
from treehold._store.entries import Delta, Entry, same
from treehold._store.objects import object_id
from treehold._store.store import Store
from treehold._store.transactions import CheckoutRow
from treehold._store.trees import Trees


class Parent(NamedTuple):
    """What a checkout needs of its workspace."""

    store: Store
    filesystem: FileSystem
    layout: Layout
    observer: Observer
    gate: Gate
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
        self._store = parent.store.of_checkout(row.number)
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

    def look(self, scope: Collection[str], keep: Callable[[Sight], None]) -> Sight:
        """`keep` takes the changes, if there are any, under the turn and in the transaction that notes them."""
        store, held = self._store, self.row.held
        assert held is not None
        if store.journal.phases():
            with store.turn():
                self._writer.recover(Layout(), ())
        while True:
            sweeps, live = store.state.get().sweeps, self._live()
            with about(None):
                sight = look(store, live, held, scope, self._link_ids())
            live.trees.intake.settle()
            if sight.held == held:
                return sight
            with store.turn(), store.transaction(durable=True):
                # A compaction meanwhile may have taken what the look had stored.
                if store.state.get().sweeps == sweeps:
                    live.trees.intake.flush()
                    if sight.deltas:
                        keep(sight)
                    self.save(held=sight.held)
                    return sight

    def missing(self, trees: Trees, tree: Entry) -> list[Delta]:
        """What has to be written for it to hold `tree`."""
        assert self.row.held is not None
        return list(_saved_differences(trees, self.row.held, tree, self.absent))

    def write(self, tree: Entry, commit: Callable[[], None]) -> None:
        """Make it hold `tree`, which is in the store, and `commit` in the same transaction. The turn must be held."""
        assert self.row.held is not None
        draft = Draft(self._live())
        deltas = self.missing(draft.trees, tree)
        if denied := [
            path for path, _, after in deltas if after and is_denied(self.parent.gate, path, after)
        ]:
            self.row.hidden = [*self.row.hidden, *denied]
            deltas = self.missing(draft.trees, tree)
        held = draft.trees.graft(self.row.held, {path: after for path, _, after in deltas})
        for delta in deltas:
            self._clear_the_way(delta)
        for path, before, after in deltas:
            _change(draft, path, before, after)
        plan = make_plan(draft)

        def decide() -> None:
            commit()
            self.save(held=held)

        if plan.actions:
            self._writer.write(plan, "update of a checkout", decide)
            self._writer.drop_swept()
        else:
            draft.trees.intake.flush()
            with self._store.transaction(durable=True):
                decide()

    def fill(self, tree: Entry, commit: Callable[[], None]) -> None:
        """Whatever it held is deleted. `tree` must be safe from compaction."""
        from treehold._drafts.filling import Filler
        from treehold._fs.bulk import durably

        store, trees = self._store, self._store.builder()
        self.empty()
        with about(self.directory, keep_named=True):
            os.makedirs(self.directory, 0o700)
            identity = self.identity()
            filler = Filler(self.parent.store, self.parent.filesystem, self.filesystem, self.absent)
            # After a loss of power, a file that had not reached the disk would look like an edit.
            with durably(self.slot):
                held, rows = filler.fill(
                    trees, tree, Meter(self.parent.progress, "writing", (tree.totals or (0,))[0])
                )
        with store.turn(), store.transaction(durable=True):
            trees.intake.flush()
            store.fingerprints.put(rows)
            commit()
            self.save(held=held, identity=identity)

    def empty(self) -> None:
        with self._store.transaction(durable=True):
            self.save(held=None, owner=None, heads={})
            self._store.fingerprints.forget()
            self._store.journal.end(list(self._store.journal.phases()))
        with about(self.slot):
            remove_on_host(self.slot)

    def drop(self, path: str) -> None:
        """Delete something that is no part of any draft."""
        with about(path), contextlib.ExitStack() as opened:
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
        held = self.row.held
        assert held is not None
        live = self._live()
        if before is not None:
            sight = look(self._store, live, held, [path], self._link_ids())
            if sight.deltas:
                raise stale(sight.deltas[0].path)
            doomed = [each for each in sight.left_out if enclosing(each, {path})]
        else:
            found = live.entry(path)
            is_in_the_way = (
                found and not found.is_saved and not (after and after.is_directory and found.is_directory)
            )
            doomed = [path] if is_in_the_way else []
        for each in doomed:
            self.drop(each)
        if named := [each for each in doomed if not self.is_furniture(each)]:
            self.save(dropped=[*self.row.dropped, *named])

    def is_furniture(self, path: str) -> bool:
        """Whether treehold put it there: a link to a shared directory, or a repository with no new commit or ref."""
        directory, name = split(path)
        if name == ".git" and directory in self.row.heads:
            repository, given = Repository(self.filesystem, directory), self.row.heads[directory]
            head = repository.head()
            return head is None or (head, repository.refs_stamp()) == (given, self.row.refs.get(directory))
        return path in self.row.shared and os.path.islink(os.path.join(self.directory, path))

    def _link_ids(self) -> set[bytes]:
        return {object_id(os.fsencode(each)) for each in map(self.parent.host_path, self.row.shared) if each}

    def _live(self) -> Live:
        """A file that is made in a checkout is somebody's work however large it is."""
        layout, options = self.parent.layout, {}
        for point, each in self.parent.observer.options().items():
            shared = [
                relocate(path, point, ROOT) for path in self.row.shared if layout.mount_of(path) == point
            ]
            options[point] = replace(
                each, max_file_size=None, ignore=(*each.ignore, *map(literal_pattern, shared))
            )
        return Live(self.filesystem, self._store, Coverage(self.filesystem, layout, options))


def is_denied(gate: Gate, path: str, entry: Entry) -> bool:
    if gate.policy.is_open or path == ROOT:
        return False
    return not (gate.may_enter(path) if entry.is_directory else gate.may_read(path, entry.kind))


def _saved_differences(trees: Trees, held: Entry, tree: Entry, shared: Collection[str]) -> Iterator[Delta]:
    """What `tree` omits or shares counts as absent. Of a directory that goes, only the top is listed."""
    gone: set[str] = set()
    newly_shared = [
        Delta(path, entry.shallow(), None) for path in shared if (entry := trees.lookup(held, path))
    ]
    for path, before, after in [*newly_shared, *differences(trees, held, tree)]:
        if after is not None and (not after.is_saved or (shared and enclosing(path, shared))):
            after = None
        if not same(before, after) and not (gone and enclosing(path, gone)):
            yield Delta(path, before, after)
            if before is not None and before.is_directory and not (after and after.is_directory):
                gone.add(path)


def _change(draft: Draft, path: str, before: Entry | None, after: Entry | None) -> None:
    current = draft.saved(path)
    if current is not None and current.is_directory and before is None and after and after.is_directory:
        before = current  # an ignored directory of its own
    if not same(current, before):
        raise stale(path)
    if current is not None and (after is None or after.kind is not current.kind):
        draft.detach(path)
    if after is not None:
        draft.put(
            path,
            after
            if not (current and current.is_directory and after.is_directory)
            else current.with_mode(after.mode),
        )
