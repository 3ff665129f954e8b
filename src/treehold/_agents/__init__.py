"""Agent hooks, which make each turn of an agent one step that can be undone.

`treehold install` (`setup/`) has the agent run `treehold hook` for each event. From there:

1. `client.py` has the agent's adapter (`adapters/`) turn its JSON into an `Event`, picks the roots that the event
   concerns (`roots.py`), and sends it to each root's watcher.
2. `watcher.py` is that long-lived process. The client starts it if none is running.
3. `event_handler.py` is the state machine that all agents share. It decides when a turn or a tool begins and ends.
4. `tool_call.py` keeps an interval open while a tool runs, with the paths that it names (`tool_paths.py`).

The client runs around every tool call, so it and all that it imports must load quickly. They use neither the rest of
the library nor `dataclasses`, `enum`, `pathlib` or `typing`.
"""
