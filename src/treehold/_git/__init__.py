"""Reading git repositories, and mirroring one for a checkout."""
