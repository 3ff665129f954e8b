"""The root's identity: one that is missing or replaced is unavailable, never empty."""

from treehold._errors import UnavailableError
from treehold._fs.protocol import FileSystem, host_roots
from treehold._store.store import Store


class Root:
    def __init__(self, filesystem: FileSystem, store: Store) -> None:
        self._filesystem = filesystem
        self._store = store
        self._location = next(iter(host_roots(filesystem)), None)

    def check(self) -> None:
        known = self._store.state.get().identity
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
            if identity != self._store.state.get().identity:
                self._store.fingerprints.forget()
                self._store.state.touch(["."])
            self._store.state.update(identity=identity, location=self._location)

    @property
    def _name(self) -> str:
        return "the root" if self._location is None else f"the root {self._location}"

    def _attach(self, expected: str | None) -> str:
        try:
            return self._filesystem.attach(expected)
        except OSError as error:
            raise UnavailableError(
                f"{self._name} is unavailable: {error.strerror or error}.",
                hint="Put it back; or make it again and pass --accept-root, or call accept_root().",
            ) from error
