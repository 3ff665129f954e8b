"""Writing and reading history: checkpoints, steps and records."""
