"""Reading the disk: which paths are covered, and what each one holds."""
