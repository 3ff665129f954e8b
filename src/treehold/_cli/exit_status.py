"""The program's own exit statuses. click exits with 2 for a usage error."""

SUCCESS = 0
FAILURE = 1
NO_MATCH = 1
SEARCH_FAILURE = 2
"""What `glob` and `grep` fail with. Like the system's grep, they keep 1 for finding nothing."""
CONFLICT = 3
INTERRUPTED = 130
BROKEN_PIPE = 141
