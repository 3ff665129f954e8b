"""The events of an agent, in the one form that the state machine takes."""

PROMPT = "prompt"
"""The person has sent a message."""
NOTIFICATION = "notification"
"""The agent is prompted by something other than the person, such as the end of a background task."""
BEFORE_TOOL = "before"
"""A tool is about to run, or to ask for approval."""
AFTER_TOOL = "after"
"""A tool has finished, has failed, or has gone on in the background."""
SUBAGENT_START = "subagent_start"
"""A subagent has started."""
SUBAGENT_STOP = "subagent_stop"
"""A subagent has finished."""
STOP = "stop"
"""The agent has finished its turn."""
INTERRUPT = "interrupt"
"""The person has stopped the turn, and with it the newest tool."""
END = "end"
"""The conversation has ended."""

EDIT_TOOL = "edit"
"""A tool that changes only the files that it names."""
SHELL_TOOL = "shell"
"""A tool that runs a command."""
OTHER_TOOL = "other"
"""A tool that we know nothing about, such as one of an MCP server."""

RAN = "ran"
"""A transcript shows that a tool ran, and has ended."""
STOPPED = "stopped"
"""A transcript shows that a tool ran until the person stopped it."""
REFUSED = "refused"
"""A transcript shows that a tool never ran."""
ENDED = "ended"
"""A transcript shows that a tool is not running, but not whether it ever did."""


class Event:
    """One event. Text that the agent did not give is empty. It is sent to a watcher as the JSON of its `vars()`."""

    kind: str = ""
    agent: str = ""
    """The name of the agent's adapter."""
    agent_pid: int = 0
    conversation: str = ""
    """The agent's id for the conversation."""
    subagent: str = ""
    """The id of the subagent that it comes from."""
    turn_id: str = ""
    """The agent's id for the turn."""
    cwd: str = ""
    """The real path of the agent's working directory."""
    checkout: str = ""
    """The directory that holds the draft's checkout that it is sent for. It is empty for the root itself."""
    transcript: str = ""
    """The file in which the agent notes how each tool call ends."""
    prompt: str = ""
    """The start of the person's latest message, on one line."""
    prompt_key: str = ""
    """Differs for each message, so that a root which did not get the message sees that there has been one."""
    tool_kind: str = ""
    tool_input: object = None
    call_id: str = ""
    task_id: str = ""
    """The background task that a tool has become, or whose end a notification reports."""
    task_pid: int = 0
    """The process of that task, for an agent that says nothing when it ends."""
    is_meant_for_background: bool = False
    """Whether the model asked for that. Otherwise the agent has stopped waiting for a command that was to end."""
    running_tasks: list[str] | None = None
    """The ids of the background tasks and subagents that still run, if the agent lists them."""

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    @property
    def author(self) -> str:
        """The author of the conversation's steps."""
        return f"{self.agent}:{self.conversation}"
