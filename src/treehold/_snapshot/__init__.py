"""Bringing the last known tree up to date with the disk, and recording what changed.

The *last known tree* is the store's picture of the workspace (`MountState.latest`), which all processes share.
An *outside change* is a difference between it and the disk: something that treehold did not write.

Start with `snapshotter`, which runs a `scan` and has `outside_changes` record the result. `attribution` decides whose
each change is.

With a change feed, `change_tracker`, `watches` and `dirty_set` narrow the scan to the paths that can have changed.
`watcher_ipc` shares that benefit with other processes, and `checkout_tracker` gives it to checkouts.

`incremental` is the bounded scan behind `sync`. `roots` checks that each mount is still the same directory, and
`ignored_sizes` keeps what quotas need to know of ignored directories.
"""
