"""Writing and reading history: checkpoints, steps and records. The writing is in `writing/`.

To read it, `revisions.py` finds the state that a name stands for, `effects.py` works out what is left after undos, and
`result_builder.py` turns rows into public values. `log.py`, `find_steps.py` and `blame.py` answer queries with those.
"""
