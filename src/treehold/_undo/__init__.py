"""Undo, redo and restore.

An undo starts in `undo.py`. `select_steps.py` picks the steps to reverse, `renamed_files.py` finds the files
that have been renamed since, `git_head.py` checks git's HEAD, and `plan_undo.py` works out what to write.
`databases.py` keeps a SQLite database whole, and `stops.py` keeps undo at a step that it could not finish.
"""
