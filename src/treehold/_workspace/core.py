"""The parts of an open workspace, wired together."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from treehold._change.gate import Gate
from treehold._change.ledger import Attribution, Ledger
from treehold._change.writer import Writer
from treehold._errors import InvalidArgumentError, TreeholdError, UnavailableError, about
from treehold._fs.protocol import FileSystem, host_roots
from treehold._observe.observer import Observer
from treehold._paths.names import PathArgument, beneath_host, collapse, normalize
from treehold._store.location import default_store, stores_directory
from treehold._store.records import Recording, RecordKind
from treehold._store.steps import Interval
from treehold._store.store import Store
from treehold._workspace.options import Options, capture_options

IN_MEMORY = ":memory:"
STEP_VARIABLE = "TREEHOLD_STEP"
_inside: "ContextVar[tuple[tuple[Core, str], ...]]" = ContextVar("treehold_inside", default=())


class Core:
    def __init__(
        self, filesystem: FileSystem, store: PathArgument | None, options: Options, *, make_root: bool
    ) -> None:
        self.filesystem = filesystem
        self.host_roots = host_roots(filesystem)
        self.author = options.get("author")
        self.follow_symlinks = options.get("follow_symlinks", True)
        self.recording = Recording(options.get("recording", Recording.FULL))
        directory = _store_directory(store, self.host_roots)
        stores = _stores_inside(directory, self.host_roots)
        self.store = Store(directory)
        self.gate = Gate(stores, read_only=options.get("read_only", False))
        self.writer = Writer(filesystem, self.store, options.get("progress"))
        self.observer = Observer(
            filesystem,
            self.store,
            stores=stores,
            recover=self.writer.recover,
            is_swept=lambda batch: batch in self.writer.swept,
            verify_contents=options.get("verify_contents", False),
            recording=self.recording,
            progress=options.get("progress"),
        )
        self.ledger = Ledger(self.store, self.observer, self.writer)
        try:
            self._prepare(options, make_root)
        except BaseException:
            self.store.close()
            raise

    def close(self) -> None:
        if self.writer.swept:
            with contextlib.suppress(TreeholdError), self.store.turn():
                self.writer.drop_swept()
        self.store.close()

    def path(self, path: PathArgument) -> str:
        return normalize(path, self.host_roots)

    def paths(self, paths: PathArgument | Iterable[PathArgument] | None) -> set[str] | None:
        if paths is None:
            return None
        if isinstance(paths, str | os.PathLike):
            return {self.path(paths)}
        if not isinstance(paths, Iterable):
            raise InvalidArgumentError(f"paths must be a list of paths, not {paths!r}.")
        return set(map(self.path, paths))

    @contextlib.contextmanager
    def inside(self, step: str) -> Iterator[None]:
        """Note that the code of this thread or task is running within a step."""
        mine = self, step
        _inside.set((*_inside.get(), mine))
        try:
            yield
        finally:
            # Not `reset`: a block may be left in another context than it was entered in.
            _inside.set(tuple(each for each in _inside.get() if each is not mine))

    def enclosing_step(self) -> int | None:
        """The step that this code runs inside: a `record()` of this handle, or a parent process's `run`."""
        names = [step for core, step in reversed(_inside.get()) if core is self]
        step, _, root = os.environ.get(STEP_VARIABLE, "").partition(":")
        names += [step] if root in self.host_roots else []
        recording = {f"s{each.step}": each.step for each in self._live_intervals()} if names else {}
        return next((recording[name] for name in names if name in recording), None)

    def attribution(self, kind: RecordKind, label: str | None, author: str | None = None) -> Attribution:
        """A mutation is part of the step that it runs inside, or else of a recording that may be its author's."""
        author, parent = author or self.author, self.enclosing_step()
        if parent is None and kind not in (RecordKind.UNDO, RecordKind.REDO):
            steps = (self.store.steps.get(each.step) for each in reversed(self._live_intervals()))
            parent = next((step.number for step in steps if step and author in (None, step.author)), None)
        if author is None and parent is not None and (outer := self.store.steps.get(parent)):
            author = outer.author
        return Attribution(kind, label, author, parent, self.recording)

    def _live_intervals(self) -> list[Interval]:
        return [each for each in self.store.steps.intervals() if self.store.locks.is_claimed(each.claim)]

    def _prepare(self, options: Options, make_root: bool) -> None:
        state = self.store.state.get()
        if capture_options(state.options, options) != state.options:
            with self.store.transaction(durable=True):
                self.store.state.update(options=capture_options(self.store.state.get().options, options))
        if state.identity is None:
            if make_root and not options.get("read_only"):
                with about(self.host_roots[0]):
                    os.makedirs(self.host_roots[0], exist_ok=True)
            with contextlib.suppress(UnavailableError):
                self.observer.root.check()


def _store_directory(store: PathArgument | None, roots: tuple[str, ...]) -> str | None:
    if store is None:
        return default_store(roots[0]) if roots else None
    if not isinstance(store, str | os.PathLike) or store == "":
        raise InvalidArgumentError(f"store must be a directory or {IN_MEMORY!r}, not {store!r}.")
    return None if store == IN_MEMORY else os.path.realpath(store)


def _stores_inside(directory: str | None, roots: tuple[str, ...]) -> frozenset[str]:
    """The workspace paths of this store and of the user's other stores, where the tree holds them."""
    if not roots:
        return frozenset()
    if directory is not None and beneath_host(roots[0], (os.path.realpath(directory),)) is not None:
        raise InvalidArgumentError("the store needs a directory of its own, not the root or one above it.")
    places = (os.path.realpath(place) for place in (directory, stores_directory()) if place is not None)
    inside = (beneath_host(place, roots) for place in places)
    return frozenset(path for rest in inside if rest and (path := collapse(rest)))
