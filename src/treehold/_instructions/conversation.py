"""`Conversation`: which instructions a model has been given, kept where no compaction of its transcript can reach."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from treehold._arguments import check_count, check_flags, check_text
from treehold._context.context import Context, StepListener
from treehold._errors import ConflictError, ExistsError, TreeholdError
from treehold._history.applied import Applied
from treehold._history.effects import Effects
from treehold._instructions import render
from treehold._instructions.files import File, InstructionFiles, contents
from treehold._instructions.state import REACHED, SOURCES, ConversationState, with_files
from treehold._paths.names import PathArgument, parent
from treehold._store.tables.conversations import EventKind, EventRow
from treehold._undo.undo import undo_steps
from treehold._watch.events import ConversationEvent, InstructionsDiscovered, as_discovery


class Conversation:
    """From `Workspace.conversation`. Any number of threads and processes can share one."""

    def __init__(self, context: Context, id: str, files: InstructionFiles, *, keep_alive: object) -> None:
        """`keep_alive` is the workspace, whose watcher would end if it were garbage collected."""
        self.id = id
        self._context = context
        self._keep_alive = keep_alive
        self._store = context.store
        self._files = files
        self._known = ConversationState()

    def __repr__(self) -> str:
        return f"<Conversation {self.id!r}>"

    @property
    def directory(self) -> str:
        return self._state().directory

    @property
    def message(self) -> int:
        return self._state().message

    def baseline(self) -> str:
        """Text for the system prompt. It stays the same until a compaction or a move."""
        while (text := (state := self._state()).baseline) is None:
            files = self._current(state)
            whole = render.render_all(contents(files), self._files.budget)
            self._tell(state, EventKind.BASELINE, files, text=whole)
        if len(shown := self._files.showable(state.in_baseline)) == len(state.in_baseline):
            return text
        return render.render_all(contents(shown.values()), self._files.budget)

    def at(self, message: int) -> None:
        """Discoveries, updates and steps belong to this message from now on."""
        _check_message(message)
        if message != self.message:
            self._begin_message(EventKind.AT, message)

    def touch(self, path: PathArgument) -> None:
        """Discover the files that govern a path which is being read, listed or changed. It never fails."""
        with contextlib.suppress(TreeholdError, OSError):
            directories = self._files.above(self._context.layout.normalize(path))
            began_in = self.directory
            while (state := self._state()).directory == began_in and not self._discover(state, directories):
                pass

    def update(self, *, max_bytes: int | None = None) -> str | None:
        """What has changed since the model was last told. The caller must pass it on."""
        check_count("max_bytes", max_bytes)
        budget = self._files.budget if max_bytes is None else min(max_bytes, self._files.budget)
        while True:
            files = self._current(state := self._state())
            told = self._files.showable(state.told)
            telling = render.render_changes(old := contents(told.values()), contents(files), budget)
            if telling is None:
                return None
            # What there was no room to name stays as it was told, and so is news for the next update.
            held = {file.path: file for file in files} | {path: told.get(path) for path in telling.unnamed}
            news = [
                file._replace(content=None) if old.get(file.path) == file.content else file
                for file in filter(None, held.values())
            ]
            if self._tell(state, EventKind.TOLD, news):
                return telling.text

    def compacted(self) -> None:
        """The transcript has been summarised. The next baseline, or else the next update, restates everything."""
        self._append(self._state(), EventKind.COMPACTED)

    def move(self, directory: PathArgument) -> str:
        """Work in another directory. Discoveries are cleared. Returns the new baseline."""
        self._append(self._state(), EventKind.MOVED, directory=self._context.layout.normalize(directory))
        return self.baseline()

    def fork(self, id: str, /, *, at: int | None = None) -> "Conversation":
        """A new conversation that knows what this one did up to and including message `at`, by default all."""
        check_text("an id", id or "")
        _check_message(last := self.message if at is None else at)
        with self._store.transaction(durable=True):
            if self._store.conversations.of(id):
                raise ExistsError(f"there is a conversation {id!r} already.")
            for event in self._store.conversations.of(self.id):
                if (at is None or event.message <= at) and event.kind not in (
                    EventKind.STEP,
                    EventKind.REVERTED,
                ):
                    self._store.conversations.add(replace(event, conversation=id, is_inherited=True))
            (other := Conversation(self._context, id, self._files, keep_alive=self._keep_alive)).at(last)
        return other

    def revert(self, to: int, *, files: bool = False) -> Applied | None:
        """Drop what came after message `to`. With `files` its later steps are undone first, and that is returned."""
        _check_message(to)
        check_flags(files=files)
        events = self._store.conversations.of(self.id)
        if files:
            self._check_no_step_spans(events, to)
        later = [event.step for event in events if event.step and event.message > to]
        result = undo_steps(self._context, later) if files else None
        with self._store.transaction(durable=True):
            self._store.conversations.drop_after(self.id, to)
            self._begin_message(EventKind.REVERTED, to)
        return result

    def events(self, *, every: bool = False) -> list[InstructionsDiscovered | ConversationEvent]:
        """The discoveries in force, in order. With `every`, the whole log that its state is rebuilt from."""
        rows = self._store.conversations.of(self.id) if every else self._state().discovered.values()
        return [event for row, files in with_files(rows) for event in self._public(row, files)]

    def _public(
        self, row: EventRow, read: Mapping[str, File]
    ) -> Iterator[InstructionsDiscovered | ConversationEvent]:
        files = {path: file.content for path, file in self._files.showable(read).items()}
        if row.kind != EventKind.DISCOVERED:
            yield ConversationEvent(
                self.id, row.kind, row.message, row.directory, files, f"s{row.step}" if row.step else None
            )
        elif files:
            yield as_discovery(row)

    def _start(self, directory: str) -> None:
        if not self._state().last:
            with self._store.transaction(durable=True):
                if not (state := self._state()).last:  # somebody else may have begun it meanwhile
                    self._append(state, EventKind.MOVED, directory=directory)

    def _note_step(self, step: int) -> None:
        self._append(self._state(), EventKind.STEP, step=step)

    def _begin_message(self, kind: EventKind, message: int) -> None:
        """Its `order` is the last record so far, which tells what message any record was made in."""
        with self._store.transaction(durable=True):
            last = self._store.records.last_sequence()
            self._append(self._state(), kind, message=message, order=last)

    def _check_no_step_spans(self, events: Sequence[EventRow], to: int) -> None:
        """A step is undone whole, so one that went on after message `to` can be neither kept nor taken back."""
        starts = [event for event in events if event.kind in (EventKind.AT, EventKind.REVERTED)]
        began = {event.step: event.message for event in events if event.step and event.message <= to}
        for record in self._store.records.of_steps(list(began)):
            message = next((each.message for each in reversed(starts) if each.order < record.sequence), 0)
            if message > to and record.step in began and Effects(self._store).is_in_effect(record):
                first = began[record.step]
                earlier = f"revert to message {first - 1} to take back all of it, " * (first > 0)
                raise ConflictError(
                    f"s{record.step} began in message {first} and went on in message {message}, "
                    "and a step is undone whole.",
                    hint=f"Undo s{record.step} first, {earlier}or pass files=False.",
                )

    def _current(self, state: ConversationState) -> list[File]:
        return self._files.of(state.directories, state.known, with_global=True)

    def _tell(self, state: ConversationState, kind: EventKind, files: Sequence[File], text: str = "") -> bool:
        """False if somebody else has changed the state meanwhile."""
        with self._store.transaction(durable=True):
            if self._state().last != state.last:
                return False
            if sources := {file.path: file.real for file in files if file.real not in ("", file.path)}:
                self._append(state, SOURCES, files=sources)
            told = {file.path: file.content for file in files}
            self._append(state, kind, files=told, text=text)
        return True

    def _discover(self, state: ConversationState, directories: list[str]) -> bool:
        """False if somebody else has changed the state meanwhile."""
        old = set(state.directories)
        new = [each for each in directories if each not in old]
        if not self._files.of(new, {}):
            return True
        found = [
            file for file in self._files.of([*state.directories, *new], {}) if parent(file.path) not in old
        ]
        with self._store.transaction(durable=True):
            if self._state().last != state.last:
                return False
            order = len(state.discovered)
            for file in found:
                order += not file.is_repeat
                self._append(
                    state,
                    REACHED if file.is_repeat else EventKind.DISCOVERED,
                    files=contents([file]),
                    text=file.real,
                    order=order,
                )
        return True

    def _state(self) -> ConversationState:
        """A new object whenever the log has grown, so that no thread sees one change."""
        known, table = self._known, self._store.conversations
        if events := table.of(self.id, known.last):
            if any(event.kind == EventKind.REVERTED for event in events):
                known, events = ConversationState(), table.of(self.id)
            known = dataclasses.replace(
                known, discovered=dict(known.discovered), known=dict(known.known), reverts=list(known.reverts)
            )
            known.add(events)
            if not self._store.database.is_in_transaction():  # which may yet be rolled back
                self._known = known
        return known

    def _append(self, state: ConversationState, kind: str, **fields: object) -> None:
        with self._store.transaction(durable=True):
            self._store.conversations.add(
                replace(EventRow(self.id, kind, state.message, state.directory), **fields)
            )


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


def step_listener(conversation: Conversation | None) -> StepListener | None:
    """Return the function that notes a new step in a conversation, if there is a conversation."""
    return None if conversation is None else conversation._note_step


def _check_message(message: object) -> None:
    check_count("a message", -1 if message is None else message)
