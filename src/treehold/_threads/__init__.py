"""The threads that all the workspaces of a process share.

`timer` makes calls later, and `pool` runs jobs. `task` joins the two, for background work that recurs. `call_order`
and `awaiting` run synchronous calls for event loops. No thread exists until it has work, or long after that.
"""
