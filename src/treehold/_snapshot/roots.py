"""Each root's identity: one that is missing or replaced is unavailable, never empty."""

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


class Root:
    def __init__(self, filesystem: FileSystem | None, store: Store, point: str = ROOT) -> None:
        """`filesystem` is None for a mount that the store knows, and that this handle was not given."""
        self._filesystem = filesystem
        self._store = store
        self._point = point
        self._state = store.mount(point)
        self._location = None if filesystem is None else next(iter(host_roots(filesystem)), None)

    def check(self) -> None:
        known = self._state.get().identity
        if known is None:
            self.accept()
        elif self._attach(known) != known:
            raise UnavailableError(
                f"{self._name} is not the directory that this history belongs to: it has been replaced.",
                hint="Put the original back, or go on with this one: --accept-root, or accept_root().",
            )

    def accept(self) -> None:
        """Take whatever is at the root now as the root. The history stays."""
        identity = self._attach(None)
        with self._store.transaction(durable=True):
            if identity != self._state.get().identity:
                self._store.stat_cache.forget(self._point)
                self._store.sync_cursors.clear(self._point)
                self._store.state.touch([self._point])
            self._state.update(identity=identity, location=self._location)

    @property
    def _name(self) -> str:
        if self._point != ROOT:
            return f"the mount {self._point}"
        return "the root" if self._location is None else f"the root {self._location}"

    def _attach(self, expected: str | None) -> str:
        if self._filesystem is None:
            raise UnavailableError(
                f"{self._name} is part of this history, but was not given when it was opened."
            )
        try:
            return self._filesystem.attach(expected)
        except OSError as error:
            raise UnavailableError(
                f"{self._name} is unavailable: {error.strerror or error}.",
                hint="Put it back; or make it again and pass --accept-root, or call accept_root().",
            ) from error


class Roots:
    """Fails only when no mount is left to work with."""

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
        if len(self._store.state.get().points) > len(self._roots):
            raise UnavailableError("another handle has added a mount to this store.", hint="Open it again.")
        self._each(Root.check)

    def accept(self) -> None:
        self._each(Root.accept)

    def _each(self, action: Callable[[Root], None]) -> None:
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


def _replacing(
    trees: TreeBuilder, points: Collection[str], tree: Entry, point: str, entry: Entry | None
) -> Entry:
    """`tree` with another entry for one mount, and the same ones for the mounts beneath it."""
    beneath = outermost([each for each in points if each != point and is_within(each, point)])
    kept = {each: trees.lookup(tree, each) for each in beneath}
    return trees.graft(trees.graft(tree, {point: UNSEEN if kept and entry is UNAVAILABLE else entry}), kept)


def mask_unavailable(
    trees: TreeBuilder, points: Collection[str], tree: Entry, unavailable: Collection[str]
) -> Entry:
    for point in sorted(unavailable, key=depth):
        tree = _replacing(trees, points, tree, point, UNAVAILABLE)
    return tree


def as_last_known(
    trees: TreeBuilder, points: Collection[str], tree: Entry, latest: Entry, unavailable: Collection[str]
) -> Entry:
    """What changes in a mount while it is away can then be told when it returns."""
    for point in sorted(unavailable, key=depth):
        tree = _replacing(trees, points, tree, point, trees.lookup(latest, point))
    return tree


def add_mounts(store: Store, points: Collection[str]) -> None:
    """Enter mounts in the store. Otherwise restoring an older state would take a new one for added, and empty it."""
    with store.write_lock(), store.transaction(durable=True):
        state, trees = store.state.get(), store.builder()
        added = sorted(set(points) - set(state.points))

        def before_them(tree: Entry) -> Entry:
            for point in added if state.points else ():
                if point == ROOT:
                    tree = _replacing(trees, state.points, tree, ROOT, UNSEEN)
                elif absent := [
                    above for above in self_and_ancestors(point) if trees.lookup(tree, above) is None
                ]:
                    tree = trees.graft(tree, {absent[-1]: UNSEEN})
                elif not any(is_within(point, old) for old in state.points):
                    tree = _replacing(trees, state.points, tree, point, UNSEEN)
            return tree

        for checkpoint in store.checkpoints.all():
            checkpoint.tree = before_them(checkpoint.tree)
            store.checkpoints.save(checkpoint)
        for step in store.steps.all():
            if step.recording == "full":
                step.before, step.after = before_them(step.before), before_them(step.after)
                store.steps.save(step)
        store.state.update(latest=before_them(state.latest), points=(*state.points, *added))
        store.state.touch([ROOT])
        trees.buffer.flush()
