"""Writing and reading history: checkpoints, steps and records.

To write it, `run_mutation.py` has a plan authorized, and `history_writer.py` applies it as a step. `record.py` and
`sync.py` record the changes that other programs make.

To read it, `revisions.py` finds the state that a name stands for, `effects.py` works out what is left after undos, and
`result_builder.py` turns rows into public values. `log.py`, `find_steps.py` and `blame.py` answer queries with those.
"""
