"""Protecting ignored data during a recorded step.

Snapshots omit ignored paths and oversize files. Those that are not rebuildable are *data*, and a step that is
recorded with `protect=True` saves them before it starts. Three trees are kept for that:

- The *inventory* has the `stat` of every data file, and no content. It tells cheaply what has changed.
- The *data tree* has the same paths, with the content of the files that fit in the budget.
- The *whole tree* is the last known tree with the data tree grafted in. A protected step's changes are the
  differences between two whole trees.

Start with `protector`, which records those differences. `inventory` and `saving` make the first two trees,
`rebuildable` decides what is not data, and `data_watches` spares the walk when there is a change feed.
"""
