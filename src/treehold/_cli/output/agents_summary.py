"""What `treehold status` and `treehold doctor` say about each agent."""

import time

from treehold._agents.setup.agent_checks import AgentStatus, check_agents
from treehold._cli.output import report


def agents_summary(root: str) -> str:
    """Return one line that says which agents are recorded for a root."""
    phrases = []
    for status in check_agents(root):
        if status.problem is not None:
            phrases.append(f"{status.adapter.name} is NOT recorded (see `treehold doctor`)")
        elif status.hook_files:
            phrases.append(f"{status.adapter.name} ({last_event(status)})")
    return ", ".join(phrases) or "none has hooks here (see `treehold doctor`)"


def last_event(status: AgentStatus) -> str:
    """Return a phrase that says when an agent last sent an event."""
    if status.last_event is None:
        return "no event yet"
    return f"last event {report.time_ago(time.time() - status.last_event)}"
