"""Checkouts: the real directories that hold drafts, so that any program can work on one.

`pool.py` hands out a directory, which `populate.py` fills the first time. `checkout.py` keeps it in step
with its draft, and uses `scan.py` to find what programs have changed there. `managed_entries.py` adds links
to shared directories and private git repositories, whose new commits `kept_git.py` saves. `references.py` finds the
paths that leave the root, and `surroundings.py` makes them work. `environment.py` makes Python import its code.
"""
