"""Where a hook event is handled: the state machine that turns the events of every agent into steps.

Each turn is one step, which records only while one of its tools may be running.

- A prompt begins a turn, unless the agent takes it into the turn that is under way.
- A subagent works for the turn that started it, however long it runs, or for the turn that has resumed it.
- A tool records from `BEFORE_TOOL` until there is evidence of its end. Neither a prompt nor `STOP` is such evidence
  for a subagent's tool or a background task.
- When an agent shows that a tool is over without having reported its end, the tool is *abandoned*, and its changes
  are uncertain.
"""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from treehold._agents import events
from treehold._agents.adapters import adapter_for
from treehold._agents.conversations import AgentConversation, Turn, load_state, save_state
from treehold._agents.events import Event
from treehold._agents.evidence import examine_tool
from treehold._agents.notice import notice_of_reverts
from treehold._agents.outbox import take_messages
from treehold._agents.roots import main_worktree
from treehold._agents.setup.installed import has_other_hooks_after_tools
from treehold._agents.tool_call import Phase, ToolCall, call_key
from treehold._context.context import Context
from treehold._errors import UnavailableError
from treehold._posix.processes import is_running

_LOST_CALL = (
    "the watcher ended while a tool was running. What the tool changed is uncertain, or is outside any step. "
    "See `treehold log` before you undo."
)


class Reply(NamedTuple):
    """What the client is told."""

    problem: str = ""
    """Why the turn is not wholly recorded."""
    notice: str = ""
    """What the model should know before it works on a prompt."""
    other_roots: tuple[str, ...] = ()
    """The other projects that a tool is about to work in."""


class EventHandler:
    """The turns and the running tools of every conversation in one root or draft. Only one thread may use it."""

    def __init__(self, context: Context, root: str, state_file: Path) -> None:
        """Go on with the conversations that an earlier watcher saved.

        Args:
            context: Has the history that the turns are added to.
            root: The real path of the directory that the agents work in: the root, or a draft's checkout.
            state_file: Where the state of the conversations is kept.
        """
        self._context = context
        self._root = root
        self._state_file = state_file
        self._state = load_state(state_file)
        self._calls: list[ToolCall] = []
        """The calls that are recording, oldest first."""
        self._subagent_turns: dict[tuple[str, str], Turn] = {}
        """By the conversation's author and the subagent's id."""
        self._agent_pids: dict[str, int] = {}
        """By author, the processes that are known to be agents."""
        self._authors_with_lost_calls = self._state.recording_authors
        """The conversations whose tools an earlier watcher was recording when it ended."""

    @property
    def is_recording(self) -> bool:
        """Whether any conversation has a tool running."""
        return bool(self._calls)

    def handle(self, event: Event) -> Reply:
        """Handle one event. The agent waits meanwhile, so a tool starts only once the tree has been saved."""
        conversation = self._conversation_of(event)
        try:
            self.end_unreported_calls()
            # An agent waits for all its hooks of one event before it sends the next.
            if event.kind != events.AFTER_TOOL:
                self._end_each(self._own_calls(event, Phase.OTHER_HOOKS), ToolCall.finish)
            if event.prompt_key != conversation.prompt_key or event.kind == events.PROMPT:
                self._take_prompt(conversation, event)
            return self._dispatch(conversation, event)
        finally:
            self._state.last_events[event.agent] = time.time()
            self._state.recording_authors = {call.event.author for call in self._calls}
            save_state(self._state_file, self._state)

    def end_unreported_calls(self) -> None:
        """End the calls that are over although no event has said so. Call this often."""
        for call in list(self._calls):
            outcome = call.transcript.outcome() if call.phase is not Phase.OTHER_HOOKS else None
            agent_pid = self._agent_pids.get(call.event.author)
            has_task_exited = call.task_pid and not is_running(call.task_pid)
            if outcome == events.RAN:
                self._end_each([call], self._finish)
            elif outcome == events.STOPPED or has_task_exited or call.is_overdue:
                self._end_each([call], ToolCall.finish)
            elif outcome == events.REFUSED:
                self._end_each([call], ToolCall.disown)
            elif outcome == events.ENDED or (agent_pid is not None and not is_running(agent_pid)):
                self._end_each([call], ToolCall.abandon)

    def close(self) -> None:
        """End every recording that is still open."""
        self._end_each(self._calls, ToolCall.abandon)

    def _dispatch(self, conversation: AgentConversation, event: Event) -> Reply:
        match event.kind:
            case events.PROMPT:
                notices = [
                    self._notice_for(conversation),
                    *take_messages(Path(self._context.store.directory or ""), event.author),
                ]
                return Reply(notice="\n\n".join(filter(None, notices)))
            case events.BEFORE_TOOL:
                return self._before_tool(conversation, event)
            case events.AFTER_TOOL:
                return self._after_tool(event)
            case events.NOTIFICATION:
                self._take_notification(conversation, event)
            case events.SUBAGENT_START:
                self._turn_of(conversation, event)
            case events.SUBAGENT_STOP:
                self._subagent_turns.pop((event.author, event.subagent), None)
                self._stop(event)
            case events.STOP | events.INTERRUPT:
                conversation.turn.is_over = True
                self._stop(event)
            case events.END:
                conversation.turn.is_over = True
                self._end_conversation(event)
        return Reply()

    # Conversations and turns

    def _conversation_of(self, event: Event) -> AgentConversation:
        """Return the event's conversation, and note that it is the one that was active last."""
        conversations = self._state.conversations
        conversation = conversations.pop(event.author, None)
        if conversation is None:
            # It may be a fork, which remembers the same files. So it is told of the undos that no other has been.
            told = [other.told_through for other in conversations.values()]
            conversation = AgentConversation(
                max(told, default=self._context.store.records.last_lasting_sequence())
            )
        conversations[event.author] = conversation

        # A process that has run two hooks is the agent. One that has run only one may be a passing shell.
        if event.agent_pid != conversation.agent_pid:
            self._agent_pids.pop(event.author, None)
        elif event.agent_pid and is_running(event.agent_pid):
            self._agent_pids[event.author] = event.agent_pid
        conversation.agent_pid = event.agent_pid
        return conversation

    def _take_prompt(self, conversation: AgentConversation, event: Event) -> None:
        """Begin a turn, unless the agent has taken the message into the one that is under way."""
        conversation.prompt_key = event.prompt_key
        is_mid_turn = event.turn_id in conversation.turn.ids and not conversation.turn.is_over
        if event.prompt and not is_mid_turn:
            self._authors_with_lost_calls.discard(event.author)
            is_own_id = event.turn_id and not event.subagent
            conversation.turn = Turn(event.prompt, [event.turn_id] if is_own_id else [])

    def _take_notification(self, conversation: AgentConversation, event: Event) -> None:
        """Let the latest turn go on, and end the background task that the notification is about."""
        if event.turn_id and event.turn_id not in conversation.turn.ids:
            conversation.turn.ids.append(event.turn_id)
        if event.task_id:
            calls = [call for call in self._calls_of(event) if call.task_id == event.task_id]
            self._end_each(calls, ToolCall.finish)

    def _turn_of(self, conversation: AgentConversation, event: Event) -> Turn:
        """Return the turn that the sender of an event works for."""
        if event.subagent:
            return self._subagent_turns.setdefault((event.author, event.subagent), conversation.turn)
        turn = conversation.turn
        if event.turn_id and event.turn_id not in turn.ids:
            if turn.ids:  # The person has started a turn in a way that sends no prompt.
                conversation.turn = Turn()
            conversation.turn.ids.append(event.turn_id)
        return conversation.turn

    def _notice_for(self, conversation: AgentConversation) -> str:
        store = self._context.store
        after = conversation.told_through
        conversation.told_through = store.records.last_lasting_sequence()
        return notice_of_reverts(store, self._root, after=after, through=conversation.told_through)

    def _end_conversation(self, event: Event) -> None:
        self._agent_pids.pop(event.author, None)
        self._subagent_turns = {
            key: turn for key, turn in self._subagent_turns.items() if key[0] != event.author
        }
        self._end_each(self._calls_of(event), ToolCall.abandon)

    # Tools

    def _before_tool(self, conversation: AgentConversation, event: Event) -> Reply:
        """Start recording a tool in its turn's step."""
        turn = self._turn_of(conversation, event)
        # An agent finishes with the tools of one turn before it starts those of the next.
        self._leave_behind([call for call in self._own_calls(event, Phase.RUNNING) if call.turn is not turn])

        tool = examine_tool(self._context.tree.disk() or self._context.filesystem, self._root, event)
        # The hooks may be installed twice, for the project and for the user.
        is_repeated = event.call_id and any(call.key == event.call_id for call in self._calls_of(event))
        if not is_repeated:
            try:
                call = ToolCall(self._context, turn, event, tool.evidence, tool.files_to_save)
            except UnavailableError:
                # Agents remove worktrees, and make new ones of the same name.
                if event.checkout or main_worktree(self._root) is None:
                    raise
                with self._context.store.write_lock():
                    self._context.snapshotter.roots.accept()
                call = ToolCall(self._context, turn, event, tool.evidence, tool.files_to_save)
            self._add_call(call)
        return Reply(other_roots=tool.other_roots)

    def _add_call(self, call: ToolCall) -> None:
        """Add a call. Being the newest, it is given the changes of those that are running already."""
        call.has_overlapped = any(other.phase is not Phase.OTHER_HOOKS for other in self._calls)
        self._calls.append(call)

    def _after_tool(self, event: Event) -> Reply:
        """Move the call that has returned on to its next phase, if it is being recorded."""
        call = self._call_ended_by(event)
        if call is None:
            return self._report_lost_call(event)
        with self._dropping_ended_calls():
            if event.task_id and call.phase is Phase.RUNNING:
                call.move_to_background(is_end_awaited=not event.is_meant_for_background)
                call.task_id = event.task_id
                call.task_pid = event.task_pid
            else:
                self._finish(call)
        return Reply()

    def _report_lost_call(self, event: Event) -> Reply:
        """Warn once, if an earlier watcher was recording the tool that has returned."""
        if event.author not in self._authors_with_lost_calls:
            return Reply()
        self._authors_with_lost_calls.remove(event.author)
        # This ends the lost interval, which would otherwise take in what the person does next.
        self._context.tree.snapshot()
        return Reply(problem=_LOST_CALL)

    def _finish(self, call: ToolCall) -> None:
        """End a call whose tool has just returned, unless other hooks may still be at work on its files."""
        adapter = adapter_for(call.event.agent)
        if call.phase is Phase.RUNNING and has_other_hooks_after_tools(adapter, self._root):
            call.wait_for_other_hooks()
        else:
            call.finish()

    def _call_ended_by(self, event: Event) -> ToolCall | None:
        if event.call_id:
            # A task that has an id is ended by its notification, and this event is only a repetition.
            calls = [call for call in self._calls_of(event) if call.phase is not Phase.OTHER_HOOKS]
            return next((call for call in calls if call.key == event.call_id and not call.task_id), None)
        running = self._own_calls(event, Phase.RUNNING)
        matching = [call for call in running if call.key == call_key(event)]
        # Another hook may have rewritten the input, by which alone the call is known.
        alike = [call for call in running if call.event.tool_kind == event.tool_kind]
        return next(iter(matching or alike), None)

    def _stop(self, event: Event) -> None:
        """Deal with the calls that are left when an agent or a subagent stops."""
        running = self._own_calls(event, Phase.RUNNING)
        if event.kind == events.INTERRUPT and running:
            self._interrupt(running.pop())
        self._leave_behind(running)
        if event.running_tasks is None or event.subagent:
            return
        calls = self._calls_of(event)
        # A task that is known by its process is one that the agent does not list.
        listed_tasks = [call for call in calls if call.task_id and not call.task_pid]
        ended_tasks = [call for call in listed_tasks if call.task_id not in event.running_tasks]
        self._end_each(ended_tasks, ToolCall.finish)
        lost = [call for call in calls if call.phase is Phase.RUNNING and not event.running_tasks]
        self._end_each(lost, ToolCall.abandon)

    def _interrupt(self, call: ToolCall) -> None:
        """Deal with the call that the person has stopped just now. All that it has recorded is its own."""
        with self._dropping_ended_calls():
            if _may_still_run(call) and call.transcript.exists:
                call.move_to_background(is_end_awaited=True)
            else:
                call.finish()

    def _leave_behind(self, calls: list[ToolCall]) -> None:
        """Stop waiting for calls whose ends have not been reported. A command that may still run stays recorded."""
        for call in calls:
            with self._dropping_ended_calls():
                if _may_still_run(call):
                    call.move_to_background(is_end_awaited=True)
                    call.mark_uncertain()
                else:
                    call.abandon()

    def _calls_of(self, event: Event) -> list[ToolCall]:
        """Return the calls of the event's conversation, with those of its subagents."""
        return [call for call in self._calls if call.event.author == event.author]

    def _own_calls(self, event: Event, phase: Phase) -> list[ToolCall]:
        """Return the calls in one phase that the event's sender has made itself."""
        return [
            call
            for call in self._calls_of(event)
            if call.event.subagent == event.subagent and call.phase is phase
        ]

    def _end_each(self, calls: Iterable[ToolCall], end: Callable[[ToolCall], None]) -> None:
        """End some calls in one way, all of them even if one fails."""
        with self._dropping_ended_calls(), contextlib.ExitStack() as ending:
            for call in calls:
                ending.callback(end, call)

    @contextlib.contextmanager
    def _dropping_ended_calls(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._calls = [call for call in self._calls if call.phase is not Phase.ENDED]


def _may_still_run(call: ToolCall) -> bool:
    """Return whether a call is a command of an agent that leaves those running when it stops waiting for them."""
    return call.event.tool_kind == events.SHELL_TOOL and adapter_for(call.event.agent).commands_outlive_turn
