"""The async API. Each class wraps its synchronous counterpart, and runs the same code in worker threads."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    Unpack,
    cast,
    overload,
)

from treehold._context.mounts import MountSource
from treehold._context.options import Options
from treehold._disk.progress import ProgressHandler
from treehold._fs.protocol import FileSystem
from treehold._history.applied import Applied
from treehold._history.log import LATEST
from treehold._history.writing.current_step import inside_step
from treehold._history.writing.record import record_step
from treehold._instructions.conversation import Conversation
from treehold._instructions.defaults import DEFAULT_BUDGET, DEFAULT_NAMES
from treehold._paths.names import PathArgument, Paths
from treehold._policy.approvals import Approvals
from treehold._policy.policy import Rules
from treehold._policy.quota import Limits
from treehold._remote.remote import Remote
from treehold._results.changeset import ChangeSet
from treehold._results.file_change import MAX_TEXT_BYTES
from treehold._results.history import Record, Revision, Step
from treehold._results.page import Page
from treehold._results.skipped import Note
from treehold._search.arguments import Output
from treehold._search.match import Match, MatchCount
from treehold._threads.awaiting import in_thread
from treehold._threads.call_order import Access, CallOrder
from treehold._watch.stream import AsyncEvents
from treehold._workspace.files import Files, OutputName, SearchOptions, second_handle, step_listener
from treehold._workspace.history import EffectFilter, History
from treehold._workspace.transaction import Transaction
from treehold._workspace.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
F = TypeVar("F", bound=Files)
H = TypeVar("H", bound=History)


class AwaitedMethod(Protocol[P, T_co]):
    """An async method as it is seen on an instance, with `self` bound already."""

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> Coroutine[Any, Any, T_co]:
        """Return a coroutine that runs the method."""


def awaited(method: Callable[Concatenate[Any, P], T], access: Access = Access.CHANGE) -> AwaitedMethod[P, T]:
    """Return an async method that calls `method` on the wrapped object, in a worker thread and in order."""

    @functools.wraps(method)
    async def call(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await _in_order(self._wrapped, lambda: method(self._wrapped, *arguments, **keywords), access)

    return cast(AwaitedMethod[P, T], call)


def _awaited_in_any_order(method: Callable[Concatenate[Any, P], T]) -> AwaitedMethod[P, T]:
    """Return an async method as `awaited` does, for an object that belongs to no workspace."""

    @functools.wraps(method)
    async def call(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await in_thread(lambda: method(self._wrapped, *arguments, **keywords))

    return cast(AwaitedMethod[P, T], call)


def call_order_of(handle: Files | Conversation) -> CallOrder:
    """Return the order of the awaited calls on a handle's workspace, which its drafts and conversations share."""
    return handle._context.resources.call_order


async def _in_order(handle: Files | Conversation, work: Callable[[], T], access: Access = Access.CHANGE) -> T:
    """Run `work` in a worker thread, after the earlier calls on a handle's workspace."""
    return await in_thread(work, call_order_of(handle), access, is_cleanup=access is Access.CLOSE)


class AsyncConversation:
    """The awaited form of `Conversation`. Get one from `AsyncWorkspace.conversation`."""

    def __init__(self, conversation: Conversation) -> None:
        self._wrapped = conversation
        self.id: str = conversation.id

    def __repr__(self) -> str:
        return f"<AsyncConversation {self.id!r}>"

    baseline = awaited(Conversation.baseline)
    at = awaited(Conversation.at)
    touch = awaited(Conversation.touch)
    update = awaited(Conversation.update)
    compacted = awaited(Conversation.compacted)
    move = awaited(Conversation.move)
    revert = awaited(Conversation.revert)
    events = awaited(Conversation.events, Access.READ)

    async def fork(self, id: str, /, *, at: int | None = None) -> "AsyncConversation":
        """Return a new conversation that knows what this one did, as `Conversation.fork` does."""
        return AsyncConversation(await _in_order(self._wrapped, lambda: self._wrapped.fork(id, at=at)))

    @property
    def directory(self) -> str:
        """The directory that the conversation works in."""
        return self._wrapped.directory

    @property
    def message(self) -> int:
        """The number of the current message."""
        return self._wrapped.message


def unwrap_conversation(conversation: Conversation | AsyncConversation | None) -> Conversation | None:
    """Return the synchronous form of a conversation that is given in either form."""
    return conversation._wrapped if isinstance(conversation, AsyncConversation) else conversation


class AsyncFiles(Generic[F]):
    """The awaited form of the methods that a workspace and a transaction share."""

    _wrapped: F

    def __repr__(self) -> str:
        return repr(self._wrapped).replace("<", "<Async", 1)

    def acting(
        self,
        *,
        author: str | None = None,
        authorizer: Rules | Approvals | None = None,
        limits: Limits | Sequence[Limits] | None = None,
        conversation: Conversation | AsyncConversation | None = None,
    ) -> Self:
        """Return a handle for another author or with further rules, as `Workspace.acting` does."""
        wrapped = self._wrapped.acting(
            author=author,
            authorizer=authorizer,
            limits=limits,
            conversation=unwrap_conversation(conversation),
        )
        return second_handle(self, _wrapped=wrapped)

    read = awaited(Files.read, Access.READ)
    read_bytes = awaited(Files.read_bytes, Access.READ)
    read_text = awaited(Files.read_text, Access.READ)
    read_json = awaited(Files.read_json, Access.READ)
    read_link = awaited(Files.read_link, Access.READ)
    exists = awaited(Files.exists, Access.READ)
    info = awaited(Files.info, Access.READ)
    list = awaited(Files.list, Access.READ)
    tree = awaited(Files.tree, Access.LONG)
    archive = awaited(Files.archive, Access.LONG)
    glob = awaited(Files.glob, Access.LONG)
    apply = awaited(Files.apply)
    preview = awaited(Files.preview, Access.READ)
    write_text = awaited(Files.write_text)
    write_bytes = awaited(Files.write_bytes)
    write_json = awaited(Files.write_json)
    append_text = awaited(Files.append_text)
    append_bytes = awaited(Files.append_bytes)
    replace = awaited(Files.replace)
    insert = awaited(Files.insert)
    edit_cell = awaited(Files.edit_cell)
    replace_across = awaited(Files.replace_across)
    patch = awaited(Files.patch)
    mkdir = awaited(Files.mkdir)
    remove = awaited(Files.remove)
    copy = awaited(Files.copy)
    move = awaited(Files.move)
    symlink = awaited(Files.symlink)
    hardlink = awaited(Files.hardlink)
    chmod = awaited(Files.chmod)
    import_archive = awaited(Files.import_archive)

    if TYPE_CHECKING:
        # A `ParamSpec` cannot carry overloads, so these are spelled out.
        @overload
        async def search(
            self,
            pattern: str,
            *,
            output: Literal[Output.MATCHES, "matches"] = ...,
            **options: Unpack[SearchOptions],
        ) -> Page[Match]: ...
        @overload
        async def search(
            self, pattern: str, *, output: Literal[Output.FILES, "files"], **options: Unpack[SearchOptions]
        ) -> Page[str]: ...
        @overload
        async def search(
            self, pattern: str, *, output: Literal[Output.COUNTS, "counts"], **options: Unpack[SearchOptions]
        ) -> Page[MatchCount]: ...
        @overload
        async def search(
            self, pattern: str, *, output: Output | OutputName, **options: Unpack[SearchOptions]
        ) -> Page[Match | str | MatchCount]: ...
        async def search(self, pattern: str, **options: Any) -> Page[Any]:
            """Search the text files, as `Workspace.search` does."""

    else:
        search = awaited(Files.search, Access.LONG)


class AsyncHistory(AsyncFiles[H]):
    """The awaited form of the methods for steps, undo and events."""

    abandon = awaited(History.abandon)
    steps = awaited(History.steps, Access.READ)
    step = awaited(History.step, Access.READ)
    blame = awaited(History.blame, Access.LONG)
    history = awaited(History.history, Access.READ)
    undo = awaited(History.undo)
    redo = awaited(History.redo)
    export = awaited(History.export, Access.LONG)

    @contextlib.asynccontextmanager
    async def record(
        self,
        *,
        author: str | None = None,
        label: str | None = None,
        step: str | Step | None = None,
        conversation: AsyncConversation | None = None,
        save: Paths = None,
        protect: bool = False,
    ) -> AsyncIterator[Step]:
        """Record everything that changes during an `async with` block, as `Workspace.record` does."""
        context = self._wrapped._history_context()
        on_step = step_listener(unwrap_conversation(conversation))
        recording = record_step(
            context, author=author, label=label, step=step, on_step=on_step, save=save, protect=protect
        )
        async with _entered_in_thread(self._wrapped, recording) as recorded:
            # This is entered here and not in the worker thread, so that it marks the caller's task.
            with inside_step(context.resources, recorded.id):
                yield recorded

    def events(
        self,
        path: PathArgument = ".",
        *,
        debounce: float = 0.1,
        glob: str | Sequence[str] | None = None,
        effects: EffectFilter = None,
    ) -> AsyncEvents:
        """Return a stream of changes and checkpoints, as `Workspace.events` does."""
        return AsyncEvents(
            self._wrapped._context,
            lambda: self._wrapped.events(path, debounce=debounce, glob=glob, effects=effects),
        )


class AsyncTransaction(AsyncHistory[Transaction]):
    """The awaited form of `Transaction`. Get one from `AsyncWorkspace.begin` or `AsyncWorkspace.resume`."""

    def __init__(self, transaction: Transaction) -> None:
        self._wrapped = transaction
        self.label: str | None = transaction.label
        self.author: str | None = transaction.author
        self.time: datetime = transaction.time

    is_in_use = awaited(Transaction.is_in_use, Access.READ)
    status = awaited(Transaction.status, Access.READ)
    commit = awaited(Transaction.commit)
    rebase = awaited(Transaction.rebase)
    resolve = awaited(Transaction.resolve)
    bisect = awaited(Transaction.bisect, Access.LONG)
    discard = awaited(Transaction.discard)
    environment = awaited(Transaction.environment)

    @property
    def name(self) -> str | None:
        """The name that it can be resumed by."""
        return self._wrapped.name

    @property
    def parent(self) -> "AsyncWorkspace":
        """A handle on its workspace, with the same author and rules. Closing that handle does nothing."""
        return AsyncWorkspace._wrapping(self._wrapped.parent)

    @property
    def result(self) -> Applied | None:
        """The result of this handle's last commit."""
        return self._wrapped.result

    @property
    def kept_git(self) -> tuple[Note, ...]:
        """Once this handle has ended it, a note for each repository of its checkout whose work was kept."""
        return self._wrapped.kept_git

    @property
    def directory(self) -> Path | None:
        """The directory of its checkout, if it has one."""
        return self._wrapped.directory

    async def fork(self, name: str | None = None, /, *, label: str | None = None) -> "AsyncTransaction":
        """Start another transaction with this one's base and changes, as `Transaction.fork` does."""
        return AsyncTransaction(await _in_order(self._wrapped, lambda: self._wrapped.fork(name, label=label)))

    async def diff(
        self,
        old: Revision = LATEST,
        new: Revision = None,
        /,
        *,
        paths: Paths = None,
        max_text_bytes: int = MAX_TEXT_BYTES,
        against: "AsyncTransaction | str | None" = None,
        step: str | Step | None = None,
        by: str | None = None,
    ) -> ChangeSet:
        """Return the changes from the draft's base, or from another draft, as `Transaction.diff` does."""
        other = against._wrapped if isinstance(against, AsyncTransaction) else against
        return await _in_order(
            self._wrapped,
            lambda: self._wrapped.diff(
                old, new, paths=paths, max_text_bytes=max_text_bytes, against=other, step=step, by=by
            ),
            Access.READ,
        )

    @contextlib.asynccontextmanager
    async def checkout(self, *, share: Sequence[PathArgument] | None = None) -> AsyncIterator[Path]:
        """Give the draft as a real directory, as `Transaction.checkout` does."""
        async with _entered_in_thread(
            self._wrapped, self._wrapped.checkout(share=share), Access.LONG
        ) as directory:
            yield directory

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        leave = functools.partial(self._wrapped.__exit__, kind, error, traceback)
        await in_thread(leave, call_order_of(self._wrapped), is_cleanup=True)


class AsyncWorkspace(AsyncHistory[Workspace]):
    """The awaited form of `Workspace`. It can be awaited itself, or used in `async with`."""

    def __init__(
        self,
        filesystem: FileSystem | None = None,
        /,
        *,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> None:
        """Open a workspace on a backend, as `Workspace` does."""
        self._wrapped = Workspace(filesystem, store=store, **options)

    @classmethod
    def open(
        cls,
        root: MountSource | Mapping[str, MountSource],
        /,
        *,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Open a directory, or several as one tree, as `Workspace.open` does."""
        return cls._wrapping(Workspace.open(root, store=store, **options))

    @classmethod
    async def clone(
        cls,
        url: PathArgument,
        directory: PathArgument,
        /,
        *,
        name: str = "main",
        at: str | None = None,
        key: str | None = None,
        full: bool = False,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Make a directory the same as a workspace on a remote, and open it, as `Workspace.clone` does."""

        def clone() -> Workspace:
            workspace = Workspace.clone(
                url, directory, name=name, at=at, key=key, full=full, store=store, **options
            )
            return cleanup.enter_context(workspace)

        # If the caller is cancelled, nobody else gets the workspace to close it.
        with contextlib.ExitStack() as cleanup:
            workspace = await in_thread(clone)
            cleanup.pop_all()
        return cls._wrapping(workspace)

    close = awaited(Workspace.close, Access.CLOSE)
    accept_root = awaited(Workspace.accept_root)
    checkpoint = awaited(Workspace.checkpoint)
    checkpoints = awaited(Workspace.checkpoints, Access.READ)
    diff = awaited(Workspace.diff, Access.READ)
    status = awaited(Workspace.status, Access.READ)
    restore = awaited(Workspace.restore)
    bisect = awaited(Workspace.bisect, Access.LONG)
    sync = awaited(Workspace.sync)
    push = awaited(Workspace.push, Access.LONG)
    pull = awaited(Workspace.pull)
    kept_git = awaited(Workspace.kept_git)
    instructions = awaited(Workspace.instructions, Access.READ)
    compact = awaited(Workspace.compact, Access.LONG)
    build_index = awaited(Workspace.build_index, Access.LONG)
    verify = awaited(Workspace.verify, Access.LONG)
    storage = awaited(Workspace.storage, Access.READ)

    @property
    def root(self) -> Path | None:
        """The directory on this machine that is mounted at `.`, if there is one."""
        return self._wrapped.root

    @property
    def read_only(self) -> bool:
        """Whether every mount is read-only."""
        return self._wrapped.read_only

    @property
    def recoveries(self) -> tuple[Record, ...]:
        """What this workspace has done about writes that a crash cut off."""
        return self._wrapped.recoveries

    async def begin(
        self, name: str | None = None, /, *, label: str | None = None, at: Revision = None
    ) -> AsyncTransaction:
        """Start a transaction from the tree as it is now, as `Workspace.begin` does."""
        return AsyncTransaction(
            await _in_order(self._wrapped, lambda: self._wrapped.begin(name, label=label, at=at))
        )

    @contextlib.asynccontextmanager
    async def transaction(
        self, name: str | None = None, /, *, label: str | None = None
    ) -> AsyncIterator[AsyncTransaction]:
        """Start a transaction for an `async with` block, which commits it or discards it on an error."""

        @contextlib.contextmanager
        def begun() -> Iterator[Transaction]:
            with self._wrapped.transaction(name, label=label) as transaction:
                yield transaction

        async with _entered_in_thread(self._wrapped, begun()) as transaction:
            yield AsyncTransaction(transaction)

    async def resume(self, name: str, /) -> AsyncTransaction:
        """Return the open draft that has this name."""
        return AsyncTransaction(await _in_order(self._wrapped, lambda: self._wrapped.resume(name)))

    async def undiscard(self, name: str, /, *, new_name: str | None = None) -> AsyncTransaction:
        """Bring back a discarded draft, as `Workspace.undiscard` does."""
        return AsyncTransaction(
            await _in_order(self._wrapped, lambda: self._wrapped.undiscard(name, new_name=new_name))
        )

    async def transactions(self) -> Sequence[AsyncTransaction]:
        """Return the open transactions that have names, oldest first."""
        return [
            AsyncTransaction(each)
            for each in await _in_order(self._wrapped, self._wrapped.transactions, Access.READ)
        ]

    async def conversation(
        self,
        id: str,
        /,
        *,
        directory: PathArgument = ".",
        names: Sequence[str] = DEFAULT_NAMES,
        global_file: PathArgument | None = None,
        max_bytes: int = DEFAULT_BUDGET,
    ) -> AsyncConversation:
        """Begin a conversation or go on with one, as `Workspace.conversation` does."""
        conversation = await _in_order(
            self._wrapped,
            lambda: self._wrapped.conversation(
                id, directory=directory, names=names, global_file=global_file, max_bytes=max_bytes
            ),
        )
        return AsyncConversation(conversation)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.close()

    @classmethod
    def _wrapping(cls, workspace: Workspace) -> Self:
        wrapper = cls.__new__(cls)
        wrapper._wrapped = workspace
        return wrapper


class AsyncRemote:
    """The awaited form of `Remote`."""

    def __init__(
        self, url: PathArgument, /, *, key: str | None = None, progress: ProgressHandler | None = None
    ) -> None:
        self._wrapped = Remote(url, key=key, progress=progress)
        self.url: str = self._wrapped.url

    def __repr__(self) -> str:
        return f"<AsyncRemote {self.url!r}>"

    list = _awaited_in_any_order(Remote.list)
    info = _awaited_in_any_order(Remote.info)
    fork = _awaited_in_any_order(Remote.fork)
    delete = _awaited_in_any_order(Remote.delete)
    verify = _awaited_in_any_order(Remote.verify)
    gc = _awaited_in_any_order(Remote.gc)


def sync_files(files: Workspace | Transaction | AsyncWorkspace | AsyncTransaction) -> Workspace | Transaction:
    """Return the synchronous form of a workspace or a transaction that is given in either form."""
    return files._wrapped if isinstance(files, AsyncWorkspace | AsyncTransaction) else files


@contextlib.asynccontextmanager
async def _entered_in_thread(
    handle: Files, manager: contextlib.AbstractContextManager[T], access: Access = Access.CHANGE
) -> AsyncIterator[T]:
    """Enter and leave a context manager in worker threads. It is left even if entering is cancelled."""
    stack = contextlib.ExitStack()
    try:
        yield await _in_order(handle, lambda: stack.enter_context(manager), access)
    except BaseException as error:
        leave = functools.partial(stack.__exit__, type(error), error, error.__traceback__)
        await in_thread(leave, call_order_of(handle), access, is_cleanup=True)
        raise
    await in_thread(stack.close, call_order_of(handle), access, is_cleanup=True)
