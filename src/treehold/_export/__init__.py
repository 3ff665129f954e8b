"""Export: turning steps into the commits of a new git branch. This is the only package that runs git.

`export.py` decides what each commit holds, `messages.py` what it says, and `plumbing.py` has git make it.
"""
