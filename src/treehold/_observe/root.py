"""Each root's identity: one that is missing or replaced is unavailable, never empty."""

from collections.abc import Callable, Mapping

from treehold._errors import UnavailableError
from treehold._fs.mounted import MountedFileSystem
from treehold._fs.protocol import FileSystem, host_roots
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT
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
                self._store.fingerprints.forget(self._point)
                self._store.places.clear(self._point)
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
        self._roots = {point: Root(backends.get(point), store, point) for point in sorted(layout.points)}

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
