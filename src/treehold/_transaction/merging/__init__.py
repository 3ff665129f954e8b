"""Merging a draft with its parent, and what follows from that: conflicts, their resolution, and rebases.

Start with `merge.py`, which has `merge_trees.py` merge the three trees. `rebase.py` makes the result the new draft.
`conflicts.py` describes what could not be merged, `markers.py` writes that into files, and `resolve.py` ends it.
"""
