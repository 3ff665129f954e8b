"""Work on a whole store: compaction and verification."""
