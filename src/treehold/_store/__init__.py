"""The store: one SQLite database, its locks, and its maintenance."""
