"""Tracking which instruction files a model has been given.

A conversation is a log of events in the store, where summarising the model's transcript cannot lose it.
A method that reads files does so outside any database transaction. It then writes its event only
if the log has not grown meanwhile, and otherwise starts again.
"""

import contextlib
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from treehold._arguments import check_count, check_flags, check_text
from treehold._context.context import Context
from treehold._errors import ConflictError, DiskFullError, ExistsError, TreeholdError
from treehold._history.applied import Applied
from treehold._history.effects import Effects
from treehold._instructions import render
from treehold._instructions.files import InstructionFile, InstructionFiles, contents
from treehold._instructions.state import REACHED, READ, SOURCES, ConversationState, with_files
from treehold._paths.names import PathArgument, parent
from treehold._store.tables.conversations import EventKind, EventRow
from treehold._watch.events import ConversationEvent, InstructionsDiscovered, as_discovery


class Conversation:
    """A record of which instruction files, such as `AGENTS.md`, a model has been given.

    Get one from `Workspace.conversation`. It is kept in the store, so it survives a restart, and any
    number of threads and processes can share it.

    Attributes:
        id: The name under which it is stored.
    """

    def __init__(self, context: Context, id: str, files: InstructionFiles, *, keep_alive: object) -> None:
        self.id = id
        self._context = context
        # This is the workspace, whose watcher would end if it were garbage collected.
        self._keep_alive = keep_alive
        self._store = context.store
        self._files = files
        self._cached_state = ConversationState()

    def __repr__(self) -> str:
        return f"<Conversation {self.id!r}>"

    @property
    def directory(self) -> str:
        """The directory in which the conversation works."""
        return self._state().directory

    @property
    def message(self) -> int:
        """The number of the current message, as `at()` or `revert()` last set it. It starts at 0."""
        return self._state().message

    def baseline(self) -> str:
        """Return the instructions for the system prompt.

        They are those of the global file, of the directories from the root down to `directory`, and
        of the files that have been discovered. The text stays the same until `compacted()` or
        `move()`, except that a file which this handle may not read is left out.
        """
        state = self._state()
        while state.baseline is None:
            files = self._read_files(state)
            text = render.render_all(contents(files), self._files.budget)
            self._record_told(state, EventKind.BASELINE, files, text=text)
            state = self._state()
        permitted = self._files.permitted(state.baseline_files)
        if len(permitted) == len(state.baseline_files):
            return state.baseline
        return render.render_all(contents(permitted.values()), self._files.budget)

    def at(self, message: int) -> None:
        """Assign discoveries, updates and steps to this message of the transcript from now on."""
        check_count("a message", message, required=True)
        if message != self.message:
            self._begin_message(EventKind.AT, message)

    def touch(self, path: PathArgument) -> None:
        """Discover the instruction files that apply to a path which is being read, listed or changed.

        The next `update()` returns them. A path that is invalid or unreadable is not an error.
        """
        with contextlib.suppress(TreeholdError, OSError):
            directories = self._files.directories_for(self._context.layout.normalize(path))
            began_in = self.directory
            while True:
                state = self._state()
                # A move clears the discoveries, and this one belongs before it.
                if state.directory != began_in or self._record_discoveries(state, directories):
                    return

    def update(self, *, max_bytes: int | None = None) -> str | None:
        """Return the instructions that have been added, edited or withdrawn since the model was last told.

        The model then counts as told, so the caller must pass the text on.

        Args:
            max_bytes: A limit on this text, if it is to be lower than the conversation's own.

        Returns:
            The text, or None if nothing has changed.
        """
        check_count("max_bytes", max_bytes)
        budget = self._files.budget if max_bytes is None else min(max_bytes, self._files.budget)
        while True:
            state = self._state()
            files = self._read_files(state)
            told = self._files.permitted(state.told)
            changes = render.render_changes(contents(told.values()), contents(files), budget)
            if changes is None:
                return None
            if self._record_told(state, EventKind.TOLD, _files_to_record(files, told, changes.unnamed)):
                return changes.text

    def compacted(self) -> None:
        """Note that the transcript has been summarised.

        The next `baseline()`, or else the next `update()`, restates everything.
        """
        self._append(self._state(), EventKind.COMPACTED)

    def move(self, directory: PathArgument) -> str:
        """Change to another directory, clear the discoveries, and return the new baseline."""
        self._append(self._state(), EventKind.MOVED, directory=self._context.layout.normalize(directory))
        return self.baseline()

    def fork(self, id: str, /, *, at: int | None = None) -> "Conversation":
        """Return a new conversation that knows what this one does.

        It does not inherit this one's steps, so reverting it never undoes them.

        Args:
            id: The name of the new conversation.
            at: Copy only what was known up to and including this message.

        Raises:
            ExistsError: There is a conversation with this id already.
        """
        check_text("an id", id, required=True)
        message = self.message if at is None else at
        check_count("a message", message, required=True)
        table = self._store.conversations
        with self._store.transaction(durable=True):
            if table.events_of(id):
                raise ExistsError(f"there is a conversation {id!r} already.")
            for event in table.events_of(self.id):
                is_in_range = at is None or event.message <= at
                if is_in_range and event.kind not in (EventKind.STEP, EventKind.REVERTED):
                    table.add(replace(event, conversation=id, is_inherited=True))
            fork = Conversation(self._context, id, self._files, keep_alive=self._keep_alive)
            fork.at(message)
        return fork

    def revert(self, to: int, *, files: bool = False, dry_run: bool = False) -> Applied | None:
        """Drop what came after a message.

        Args:
            to: The last message to keep.
            files: First undo the steps that the conversation made after that message, in the workspace and in
                its drafts.
            dry_run: Return what the undo would change, and change and drop nothing.

        Returns:
            The result of the undo, or None without `files`.

        Raises:
            ConflictError: The undo has a conflict, or a step began by that message and went on
                after it. Nothing is dropped.
        """
        check_count("a message", to, required=True)
        check_flags(files=files, dry_run=dry_run)
        events = self._store.conversations.events_of(self.id)
        result = None
        if files:
            # It is imported on first use, to keep start-up quick.
            from treehold._instructions.revert import undo_everywhere

            self._check_no_step_spans(events, to)
            later_steps = [event.step for event in events if event.step and event.message > to]
            result = undo_everywhere(self._context, later_steps, dry_run=dry_run)
        if dry_run:
            return result
        with self._store.transaction(durable=True):
            self._store.conversations.drop_after(self.id, to)
            self._begin_message(EventKind.REVERTED, to)
        return result

    def events(self, *, every: bool = False) -> list[InstructionsDiscovered | ConversationEvent]:
        """Return the discoveries that are in force, in order.

        Args:
            every: Return the whole log from which the conversation's state is rebuilt.
        """
        rows = self._store.conversations.events_of(self.id) if every else self._state().discovered.values()
        events: list[InstructionsDiscovered | ConversationEvent] = []
        for row, files in with_files(row for row in rows if row.kind != READ):
            permitted = {path: file.content for path, file in self._files.permitted(files).items()}
            if row.kind != EventKind.DISCOVERED:
                step = f"s{row.step}" if row.step else None
                events.append(
                    ConversationEvent(self.id, row.kind, row.message, row.directory, permitted, step)
                )
            elif permitted:
                events.append(as_discovery(row))
        return events

    def _start(self, directory: str) -> None:
        """Write the conversation's first event, unless it has one."""
        if self._state().last_event:
            return
        with self._store.transaction(durable=True):
            state = self._state()
            if not state.last_event:  # Somebody else may have begun it meanwhile.
                self._append(state, EventKind.MOVED, directory=directory)

    def _note_step(self, step: int) -> None:
        self._append(self._state(), EventKind.STEP, step=step)

    def _begin_message(self, kind: EventKind, message: int) -> None:
        """Write the event that starts a message.

        Its `order` is the last record of history so far, which tells what message any record was made in.
        """
        with self._store.transaction(durable=True):
            last_record = self._store.records.last_sequence()
            self._append(self._state(), kind, message=message, order=last_record)

    def _check_no_step_spans(self, events: Sequence[EventRow], to: int) -> None:
        """Refuse to revert into the middle of a step, which could be neither kept nor undone whole."""
        starts = [event for event in events if event.kind in (EventKind.AT, EventKind.REVERTED)]
        first_messages = {event.step: event.message for event in events if event.step and event.message <= to}
        for record in self._store.records.of_steps(list(first_messages)):
            message = next((start.message for start in reversed(starts) if start.order < record.sequence), 0)
            if message > to and record.step in first_messages and Effects(self._store).is_in_effect(record):
                raise _spanning_step_error(record.step, first_messages[record.step], message)

    def _read_files(self, state: ConversationState) -> list[InstructionFile]:
        """Read the files that are in force."""
        return self._files.read(state.directories, state.last_read, with_global=True)

    def _record_told(
        self, state: ConversationState, kind: EventKind, files: Sequence[InstructionFile], text: str = ""
    ) -> bool:
        """Record what the model is told. Return False, and write nothing, if `state` is out of date."""
        with self._store.transaction(durable=True):
            if self._state().last_event != state.last_event:
                return False
            sources = {file.path: file.real_path for file in files if file.real_path not in ("", file.path)}
            if sources:
                self._append(state, SOURCES, files=sources)
            self._append(state, kind, files={file.path: file.content for file in files}, text=text)
        return True

    def _record_discoveries(self, state: ConversationState, directories: list[str]) -> bool:
        """Record the new files in some directories. Return False, and write nothing, if `state` is out of date."""
        old_directories = set(state.directories)
        new_directories = [directory for directory in directories if directory not in old_directories]
        if not self._files.read(new_directories, {}):
            return True
        # The old ones are read too, to tell whether a new file is only another name for one of theirs.
        all_files = self._files.read([*state.directories, *new_directories], {})
        new_files = [file for file in all_files if parent(file.path) not in old_directories]
        with self._store.transaction(durable=True):
            if self._state().last_event != state.last_event:
                return False
            order = len(state.discovered)
            for file in new_files:
                if not file.is_repeat:
                    order += 1
                kind = REACHED if file.is_repeat else EventKind.DISCOVERED
                self._append(state, kind, files=contents([file]), text=file.real_path, order=order)
        return True

    def _state(self) -> ConversationState:
        """Return the present state. It is a new object whenever the log has grown, so no thread sees one change."""
        state = self._cached_state
        events = self._store.conversations.events_of(self.id, state.last_event)
        if not events:
            return state
        if any(event.kind == EventKind.REVERTED for event in events):
            # A revert deletes events that the cached state includes.
            state = ConversationState()
            events = self._store.conversations.events_of(self.id)
        else:
            state = state.copy()
        state.replay(events)
        if not self._store.database.is_in_transaction():  # A transaction may yet be rolled back.
            self._cached_state = state
        return state

    def _append(self, state: ConversationState, kind: str, **fields: object) -> None:
        """Add an event to the log. It has the state's message and directory, unless `fields` give others."""
        event = replace(EventRow(self.id, kind, state.message, state.directory), **fields)
        with self._store.transaction(durable=True):
            self._store.conversations.add(event)


def open_conversation(
    context: Context, id: str, files: InstructionFiles, directory: PathArgument, *, keep_alive: object
) -> Conversation:
    """Begin a conversation in `directory`, or go on with the one that has this id."""
    conversation = Conversation(context, id, files, keep_alive=keep_alive)
    conversation._start(context.layout.normalize(directory))
    return conversation


def conversation_through(conversation: Conversation, context: Context) -> Conversation:
    """Return a handle on the same conversation that is bound by the rules of `context` too."""
    files = conversation._files.restricted_by(context.authorizer)
    return Conversation(context, conversation.id, files, keep_alive=conversation._keep_alive)


def conversation_state(conversation: Conversation) -> ConversationState:
    """Return the present state of a conversation. The caller must not change it."""
    return conversation._state()


def log_read(conversation: Conversation, path: str, note: str | None) -> None:
    """Keep a toolbox's note of what its model has read of a file. If a crash loses it, the model reads again."""
    state = conversation._state()
    event = EventRow(conversation.id, READ, state.message, state.directory, files={path: note})
    with contextlib.suppress(DiskFullError):
        conversation._store.conversations.add(event)


def logged_reads(conversation: Conversation) -> list[EventRow]:
    """Return the events that `log_read` has made and no revert has dropped, oldest first."""
    return [
        event for event in conversation._store.conversations.events_of(conversation.id) if event.kind == READ
    ]


def _files_to_record(
    current: Sequence[InstructionFile], told: Mapping[str, InstructionFile], unnamed: frozenset[str]
) -> list[InstructionFile]:
    """Return the files that the model knows after an update, without the content that it had already.

    A file that there was no room to name stays as it was told, and so is news for the next update.
    """
    known = {file.path: file for file in current}
    for path in unnamed:
        if path in told:
            known[path] = told[path]
        else:
            known.pop(path, None)
    old_contents = contents(told.values())
    return [
        file._replace(content=None) if old_contents.get(path) == file.content else file
        for path, file in known.items()
    ]


def _spanning_step_error(step: int, first_message: int, later_message: int) -> ConflictError:
    revert_further = ""
    if first_message > 0:
        revert_further = f"revert to message {first_message - 1} to take back all of it, "
    return ConflictError(
        f"s{step} began in message {first_message} and went on in message {later_message}, "
        "and a step is undone whole.",
        hint=f"Undo s{step} first, {revert_further}or pass files=False.",
    )
