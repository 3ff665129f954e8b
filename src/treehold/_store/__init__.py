"""Objects, trees, checkpoints, history, the journal and locks. All SQL is here."""
