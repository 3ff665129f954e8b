"""Transactions: their state, and how they are merged, rebased and committed.

A transaction has three trees. The *base* is the workspace as the transaction last took it in, the *draft* is the
base with the transaction's changes, and the *parent* is the workspace as it is now. The first two are stored in
its row, which `state.py` loads and saves.

`update.py` changes the draft, and `filesystem.py` reads it. `draft_tree.py` gives it to the code that keeps history,
so that it has steps and undo as a workspace does. `merging/` merges the three trees, and `committing/` writes the
result to the workspace.
"""
