"""Reading the disk: which paths are covered, and what each one holds.

A path is *covered* if snapshots save it and undo can bring it back. Any other path is *omitted*: its tree
entry has an exclusion reason, and no content. A small ignored text file is between the two. It is *kept aside*,
which means that its content is saved although the path counts as ignored.

`ignore_rules` decides what is covered, and `capture` turns one path into a tree entry. `walk` does that for a
whole directory, helped by `stat_cache` and `seals`, while `disk_cache` does it lazily for the paths that a plan asks
about. `view` and `symlinks` read and resolve paths without storing anything.
"""
