"""The store: one SQLite database, its locks, and its maintenance.

Start with `store`, which holds one object for each of the `tables`. `database` has the connection and its
transactions, and `schema` the format.
"""
