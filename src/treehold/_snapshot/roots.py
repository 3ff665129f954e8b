"""Checking that the root of each mount is still the directory that its history belongs to.

A root that is missing or has been replaced, as by an unplugged disk, is *unavailable*. It is never taken for empty,
which would record the deletion of every file in it. Only while nothing has been recorded may another directory take
its place unasked.
"""

from collections.abc import Callable, Collection, Mapping

from treehold._errors import UnavailableError
from treehold._fs.capabilities import host_roots
from treehold._fs.mounted import MountedFileSystem
from treehold._fs.protocol import FileSystem
from treehold._objects.entry import UNAVAILABLE, UNSEEN, Entry
from treehold._objects.tree import TreeBuilder
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, depth, is_within, outermost, self_and_ancestors
from treehold._store.store import Store
from treehold._store.tables.records import Recording
from treehold._store.tables.scope import EVERYTHING


class Root:
    """The root of one mount, and the identity that the store has for it."""

    def __init__(self, filesystem: FileSystem | None, store: Store, point: str = ROOT) -> None:
        """`filesystem` is the mount's backend, or None if the store knows the mount but it was not given."""
        self._filesystem = filesystem
        self._store = store
        self._point = point
        self._state = store.mount(point)
        locations = () if filesystem is None else host_roots(filesystem)
        self._location = locations[0] if locations else None

    def check(self) -> None:
        """Raise `UnavailableError` if the root is missing or replaced.

        One that is new to the store is accepted, and so is a replacement while nothing has been recorded.
        """
        known_identity = self._state.get().identity
        if known_identity is None:
            self.accept()
        elif self._attach(expected=known_identity) != known_identity:
            self._accept_unless_recorded()

    def accept(self) -> None:
        """Take whatever directory is there now as the root. The history stays."""
        identity = self._attach(expected=None)
        with self._store.transaction(durable=True):
            if identity != self._state.get().identity:
                self._store.stat_cache.forget(self._point)
                self._store.sync_cursors.clear(self._point)
                self._store.state.touch([self._point])
            self._state.update(identity=identity, location=self._location)

    def _accept_unless_recorded(self) -> None:
        """Take a replacement as the root, or raise if the store holds anything that belongs to the original."""
        if not _has_recorded(self._store):
            with self._store.transaction(durable=True):
                # Another process may have recorded something meanwhile.
                if not _has_recorded(self._store):
                    self.accept()
                    return
        raise UnavailableError(
            f"{self._description} is not the directory that this history belongs to: it has been replaced.",
            hint="Put the original back, or go on with this one: --accept-root, or accept_root().",
        )

    @property
    def _description(self) -> str:
        if self._point != ROOT:
            return f"the mount {self._point}"
        return "the root" if self._location is None else f"the root {self._location}"

    def _attach(self, *, expected: str | None) -> str:
        """Have the backend find its root afresh, and return that directory's identity."""
        if self._filesystem is None:
            raise UnavailableError(
                f"{self._description} is part of this history, but was not given when it was opened."
            )
        try:
            return self._filesystem.attach(expected)
        except OSError as error:
            raise UnavailableError(
                f"{self._description} is unavailable: {error.strerror or error}.",
                hint="Put it back; or make it again and pass --accept-root, or call accept_root().",
            ) from error


class Roots:
    """The roots of all a workspace's mounts. Work goes on for as long as one of them is available.

    Attributes:
        unavailable: The mounts that failed the last check, each with its error.
    """

    def __init__(
        self, filesystem: FileSystem, layout: Layout, backends: Mapping[str, FileSystem], store: Store
    ) -> None:
        self.unavailable: Mapping[str, UnavailableError] = {}
        self._filesystem = filesystem
        self._store = store
        self._roots = {
            point: Root(backends.get(point), store, point) for point in sorted(layout.mount_points)
        }

    def check(self) -> None:
        """Check every root, and update `unavailable`.

        Raises:
            UnavailableError: No mount is available, or the store has a mount that this handle does not know.
        """
        if len(self._store.state.get().points) > len(self._roots):
            raise UnavailableError("another handle has added a mount to this store.", hint="Open it again.")
        self._for_each_root(Root.check)

    def accept(self) -> None:
        """Take whatever directory is at each root now as that root. Raise only if no mount has one."""
        self._for_each_root(Root.accept)

    def _for_each_root(self, action: Callable[[Root], None]) -> None:
        unavailable = {}
        for point, root in self._roots.items():
            try:
                action(root)
            except UnavailableError as error:
                unavailable[point] = error
        self.unavailable = unavailable
        if isinstance(self._filesystem, MountedFileSystem):
            self._filesystem.unavailable = unavailable
        if len(unavailable) == len(self._roots):
            raise next(iter(unavailable.values()))


def _has_recorded(store: Store) -> bool:
    """Return whether a store has any history, a transaction or a batch in its journal."""
    return bool(
        store.checkpoints.count()
        or store.steps.count()
        or store.records.last_sequence()
        or store.transactions.all()
        or store.journal.phases()
    )


def mask_unavailable(
    trees: TreeBuilder, points: Collection[str], tree: Entry, unavailable: Collection[str]
) -> Entry:
    """Return a tree in which the unavailable mounts are marked as such. `points` are all the mount points."""
    for point in sorted(unavailable, key=depth):
        tree = _replace_mount(trees, points, tree, point, UNAVAILABLE)
    return tree


def keep_last_known(
    trees: TreeBuilder, points: Collection[str], tree: Entry, latest: Entry, unavailable: Collection[str]
) -> Entry:
    """Return a tree in which the unavailable mounts hold what they do in `latest`.

    What changes in a mount while it is unavailable can then be recorded when it returns.
    """
    for point in sorted(unavailable, key=depth):
        tree = _replace_mount(trees, points, tree, point, trees.lookup(latest, point))
    return tree


def add_mounts(store: Store, points: Collection[str]) -> None:
    """Enter mounts in the store, and mark the new ones as never scanned in every tree of its history.

    Otherwise restoring an older state would take a new mount's files for added ones, and delete them.
    """
    with store.write_lock(), store.transaction(durable=True):
        state = store.state.get()
        trees = store.builder()
        new_points = sorted(set(points) - set(state.points))

        def marked(tree: Entry) -> Entry:
            if state.points:  # a store without mounts has no history
                for point in new_points:
                    tree = _mark_unseen(trees, state.points, tree, point)
            return tree

        for checkpoint in store.checkpoints.all():
            checkpoint.tree = marked(checkpoint.tree)
            store.checkpoints.save(checkpoint)
        for step in store.with_scope(EVERYTHING).steps.all():
            if step.recording == Recording.FULL:
                step.before = marked(step.before)
                step.after = marked(step.after)
                store.steps.save(step)
        store.state.update(latest=marked(state.latest), points=(*state.points, *new_points))
        store.state.touch([ROOT])
        trees.buffer.flush()


def _mark_unseen(trees: TreeBuilder, old_points: Collection[str], tree: Entry, point: str) -> Entry:
    """Return an older tree in which a new mount point is marked as never scanned."""
    if point == ROOT:
        return _replace_mount(trees, old_points, tree, ROOT, UNSEEN)
    absent_ancestors = [path for path in self_and_ancestors(point) if trees.lookup(tree, path) is None]
    if absent_ancestors:
        return trees.graft(tree, {absent_ancestors[-1]: UNSEEN})
    if any(is_within(point, old_point) for old_point in old_points):
        return tree  # it was scanned as a part of an older mount
    return _replace_mount(trees, old_points, tree, point, UNSEEN)


def _replace_mount(
    trees: TreeBuilder, points: Collection[str], tree: Entry, point: str, entry: Entry | None
) -> Entry:
    """Return a tree with another entry for one mount, and the same entries for the mounts beneath it."""
    nested_points = outermost([other for other in points if other != point and is_within(other, point)])
    nested_entries = {nested: trees.lookup(tree, nested) for nested in nested_points}
    if nested_entries and entry is UNAVAILABLE:
        entry = UNSEEN  # nothing can be grafted beneath an omitted directory
    tree = trees.graft(tree, {point: entry})
    return trees.graft(tree, nested_entries)
