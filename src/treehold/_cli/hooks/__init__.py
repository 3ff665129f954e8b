"""Agent hooks, which make each turn of an agent one step that can be undone.

`treehold install` (`commands/install.py`) has the agent run `treehold hook` for each event. From there:

1. `client.py` reads the event, translates its name with `agents.py`, and sends it over a socket.
2. `watcher.py` is the long-lived process that listens there. The client starts it if none is running.
3. `event_handler.py` handles the event, by starting or ending a recording.
4. `tool_paths.py` finds the files that a tool names, so that even ignored ones are saved before it runs.
"""
