"""Transactions: their state, and how they are merged, rebased and committed.

A transaction has three trees. The *base* is the workspace as the transaction last took it in, the *draft* is the
base with the transaction's changes, and the *parent* is the workspace as it is now. The first two are stored in
its row, which `state.py` loads and saves.

`update.py` changes the draft. `merge_trees.py` merges the three trees, and `commit.py` writes the result to the
workspace, whereas `rebase.py` makes it the new draft. `conflicts.py` describes what could not be merged,
and `resolve.py` ends such a conflict. `draft_tree.py` gives a draft to the code that keeps history, so that it has
steps and undo as a workspace does.
"""
