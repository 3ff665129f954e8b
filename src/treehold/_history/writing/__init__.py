"""Adding to history.

`run_mutation.py` has a plan authorized, and `history_writer.py` applies it as a step. `record.py` and `sync.py` record
the changes that other programs make.
"""
